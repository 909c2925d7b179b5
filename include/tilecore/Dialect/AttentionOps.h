//===- AttentionOps.h - Attention at the tensor level ---------------------===//

#ifndef TILECORE_DIALECT_ATTENTIONOPS_H
#define TILECORE_DIALECT_ATTENTIONOPS_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {
/// `tile.attention_backward` renormalizes a row whose log-sum-exp exceeds this
/// magnitude. Below it, its rounding is at most 2^-15.
inline constexpr double kMaxExactLse = 1024;
} // namespace tilecore

#define GET_OP_CLASSES
#include "tilecore/Dialect/AttentionOps.h.inc"

#endif // TILECORE_DIALECT_ATTENTIONOPS_H
