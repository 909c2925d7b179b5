find_library(TILECORE_LLD_ELF liblldELF.a HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(TILECORE_LLD_COMMON liblldCommon.a HINTS ${LLVM_LIBRARY_DIR} REQUIRED)

set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused AMDGPU NVPTX)
list(TRANSFORM unused REPLACE ".+" "TILECORE_UNUSED_BACK_END(\\0)")
list(JOIN unused "\n" unused)
file(CONFIGURE OUTPUT UnusedBackEnds.inc CONTENT "${unused}\n")

tilecore_tool(kernel-compile TileCoreCompiler)
target_sources(kernel-compile PRIVATE JsonDiagnostics.cpp Linker.cpp Reports.cpp)
target_include_directories(kernel-compile PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kernel-compile PRIVATE ${TILECORE_LLD_ELF} ${TILECORE_LLD_COMMON})
# Relocating LLVM's tables would take 10% of a small kernel's compile time.
target_link_options(kernel-compile PRIVATE -no-pie)
