//===- PrefetchOps.h - Prefetching into the L2 cache ----------------------===//

#ifndef TILECORE_DIALECT_PREFETCHOPS_H
#define TILECORE_DIALECT_PREFETCHOPS_H

#include "tilecore/Dialect/TileDialect.h"

#define GET_OP_CLASSES
#include "tilecore/Dialect/PrefetchOps.h.inc"

#endif // TILECORE_DIALECT_PREFETCHOPS_H
