//===- Ops.td - All ops of the tile dialect -------------------------------===//

#ifndef TILECORE_DIALECT_OPS_TD
#define TILECORE_DIALECT_OPS_TD

include "tilecore/Dialect/AtomicOps.td"
include "tilecore/Dialect/AttentionBackwardOps.td"
include "tilecore/Dialect/AttentionOps.td"
include "tilecore/Dialect/CopyOps.td"
include "tilecore/Dialect/DerivativeOps.td"
include "tilecore/Dialect/GatherOps.td"
include "tilecore/Dialect/GroupedOps.td"
include "tilecore/Dialect/LaunchOps.td"
include "tilecore/Dialect/MmaOps.td"
include "tilecore/Dialect/PrefetchOps.td"
include "tilecore/Dialect/QuantizedOps.td"
include "tilecore/Dialect/ScaledOps.td"
include "tilecore/Dialect/ScanOps.td"
include "tilecore/Dialect/SchedulerOps.td"
include "tilecore/Dialect/SoftmaxOps.td"
include "tilecore/Dialect/SyncOps.td"
include "tilecore/Dialect/ValueOps.td"
include "tilecore/Dialect/ViewOps.td"

#endif // TILECORE_DIALECT_OPS_TD
