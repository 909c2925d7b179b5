//===- PrefetchOps.cpp - Prefetching into the L2 cache --------------------===//

#include "tilecore/Dialect/PrefetchOps.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace tilecore;

#define GET_OP_CLASSES
#include "tilecore/Dialect/PrefetchOps.cpp.inc"
