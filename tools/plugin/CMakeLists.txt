add_library(TileCorePlugin MODULE Plugin.cpp)
target_link_libraries(TileCorePlugin PRIVATE TileCoreCompiler)
# All symbols keep default visibility. GCC and clang spell the name of a trait differently, so its
# TypeID matches that of libMLIR.so only if the dynamic linker unifies the variables that hold it.
target_precompile_headers(TileCorePlugin REUSE_FROM TileCorePrecompiled)
set_source_files_properties(Plugin.cpp PROPERTIES
                            COMPILE_DEFINITIONS TILECORE_VERSION="${PROJECT_VERSION}")
# A second copy of MLIR would crash mlir-opt. An empty DEFINE_SYMBOL keeps the
# flags those of the precompiled header.
set_target_properties(TileCorePlugin PROPERTIES TILECORE_USES_HOST_MLIR ON PREFIX "" DEFINE_SYMBOL "")
