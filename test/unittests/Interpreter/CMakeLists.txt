tilecore_unittest(Interpreter MLIR
  AttentionTest.cpp
  InterpreterTest.cpp
  ScalingTest.cpp
  TensorLevelTest.cpp
  TileLevelTest.cpp
  LINK TileCoreInterpreter)
