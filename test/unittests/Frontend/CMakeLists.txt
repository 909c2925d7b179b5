tilecore_unittest(Frontend MLIR RecognitionTest.cpp LINK TileCoreCompiler TileCoreInterpreter)
target_compile_definitions(TileCoreFrontendTests PRIVATE
  TILECORE_ATTENTION_FILE="${PROJECT_SOURCE_DIR}/test/Frontend/attention.mlir")
