//===- Attention.h - Attention at the tile level --------------------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_ATTENTION_H
#define TILECORE_FRONTEND_ATTENTION_ATTENTION_H

#include "../Emit/ExpansionHost.h"
#include "tilecore/Dialect/AttentionOps.h"
#include "tilecore/Target/TileConfigs.h"

namespace tilecore {

/// Marks a `tensor.extract` in a modifier whose indices are in [0, size) for
/// every query and key, so that they need no check.
inline constexpr llvm::StringLiteral kInBoundsAttrName = "tile.in_bounds";

/// Marks a `tile.attention` that gives NaN for a row whose keys are all masked,
/// as a softmax of only -inf does. A row with no keys still gives 0.
inline constexpr llvm::StringLiteral kNanForMaskedRowsAttrName =
    "tile.nan_for_masked_rows";

/// Emits an error if a region of `op` contains an unsupported op.
mlir::LogicalResult checkAttention(AttentionOp op);

/// Builds the launches of `op` at `b`, and returns a view for each result.
/// `request` has the cluster size, and the query and key count of a tile or
/// zeros for the target's default.
llvm::SmallVector<mlir::Value> expandAttention(AttentionOp op, TileBuilder &b,
                                               ExpansionHost &host,
                                               const Target &target,
                                               const TileConfig &request);

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_ATTENTION_H
