tilecore_library(Conversion MLIR
  TileToNVVM/Copies.cpp
  TileToNVVM/Mma.cpp
  TileToNVVM/PredicatedAccess.cpp
  TileToNVVM/Sync.cpp
  TileToNVVM/TileToNVVM.cpp
  TileToROCDL/BufferAccesses.cpp
  TileToROCDL/Hostcall.cpp
  TileToROCDL/MmaScheduler.cpp
  TileToROCDL/PackedVectors.cpp
  TileToROCDL/TileToROCDL.cpp
  TileToThreads/Addressing.cpp
  TileToThreads/Assertions.cpp
  TileToThreads/Distribute.cpp
  TileToThreads/DistributeIndexed.cpp
  TileToThreads/DistributeMemory.cpp
  TileToThreads/DistributeScans.cpp
  TileToThreads/ExpandMath.cpp
  TileToThreads/GlobalAccess.cpp
  TileToThreads/GuardUndefined.cpp
  TileToThreads/Kernels.cpp
  TileToThreads/LowPrecisionFloats.cpp
  TileToThreads/PolynomialExp.cpp
  TileToThreads/Print.cpp
  TileToThreads/Symbols.cpp
  TileToThreads/ThreadBuilder.cpp
  LINK TileCoreAnalysis)
