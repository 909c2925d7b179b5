tilecore_library(Interpreter MLIR
  Attention.cpp
  AttentionBackward.cpp
  Derivatives.cpp
  Elementwise.cpp
  Frame.cpp
  GroupedOps.cpp
  IndexedOps.cpp
  Interpreter.cpp
  LaunchOps.cpp
  Matmul.cpp
  RearrangingOps.cpp
  Scaling.cpp
  ScanOps.cpp
  Softmax.cpp
  SoftmaxOps.cpp
  StorageOps.cpp
  SyncOps.cpp
  Tensor.cpp
  TensorOps.cpp
  TileOps.cpp
  LINK TileCoreDialect TileCoreRuntime)
