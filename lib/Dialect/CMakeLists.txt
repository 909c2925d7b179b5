tilecore_library(Dialect MLIR
  AtomicOps.cpp
  AttentionBackwardOps.cpp
  AttentionOps.cpp
  Attributes.cpp
  CopyOps.cpp
  DerivativeOps.cpp
  Division.cpp
  ExprValue.cpp
  GatherOps.cpp
  GroupedOps.cpp
  Interfaces.cpp
  LaunchOps.cpp
  MmaOps.cpp
  QuantizedOps.cpp
  ScaledOps.cpp
  ScanOps.cpp
  Schedule.cpp
  SchedulerOps.cpp
  SoftmaxOps.cpp
  SyncOps.cpp
  TileBuilder.cpp
  TileDialect.cpp
  Types.cpp
  ValueOps.cpp
  ViewOps.cpp
  LINK TileCoreTarget)
