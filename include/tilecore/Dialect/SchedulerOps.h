//===- SchedulerOps.h - Queries of the tile scheduler ---------------------===//

#ifndef TILECORE_DIALECT_SCHEDULEROPS_H
#define TILECORE_DIALECT_SCHEDULEROPS_H

#include "tilecore/Dialect/TileDialect.h"

#define GET_OP_CLASSES
#include "tilecore/Dialect/SchedulerOps.h.inc"

#endif // TILECORE_DIALECT_SCHEDULEROPS_H
