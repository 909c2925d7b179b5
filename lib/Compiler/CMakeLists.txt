find_program(TILECORE_PTXAS ptxas PATHS /usr/local/cuda/bin DOC "NVIDIA's assembler")
find_program(TILECORE_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR} DOC "Links AMD code objects")

tilecore_library(Compiler MLIR
  Assemble.cpp
  CodeGen.cpp
  Compiler.cpp
  Dispatcher.cpp
  EvictionLimit.cpp
  Export.cpp
  ExportHeader.cpp
  HostExpressions.cpp
  ManifestBuilder.cpp
  Pipeline.cpp
  Resources.cpp
  Source.cpp
  LINK TileCoreConversion TileCoreFrontend TileCoreRuntime)
set_source_files_properties(Assemble.cpp PROPERTIES COMPILE_DEFINITIONS
  "TILECORE_PTXAS=\"${TILECORE_PTXAS}\";TILECORE_LLD=\"${TILECORE_LLD}\"")
