//===- SchedulerOps.cpp - Queries of the tile scheduler -------------------===//

#include "tilecore/Dialect/SchedulerOps.h"

#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "tilecore/Dialect/SchedulerOps.cpp.inc"
