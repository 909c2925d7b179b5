tilecore_library(Analysis MLIR
  Accesses.cpp
  Execution.cpp
  IndexVectors.cpp
  Launches.cpp
  MemoryPlan.cpp
  Operands.cpp
  Rings.cpp
  LINK TileCoreDialect)
