//===- AttentionBackward.h - The gradients of attention at the tile level -===//

#ifndef TILECORE_FRONTEND_ATTENTION_ATTENTIONBACKWARD_H
#define TILECORE_FRONTEND_ATTENTION_ATTENTIONBACKWARD_H

#include "Attention.h"

namespace tilecore {

/// Emits an error if the attention of `op` cannot be differentiated.
mlir::LogicalResult checkAttentionBackward(AttentionBackwardOp op);

/// Builds the launches of `op` at `b`, and returns a view for each result.
/// `request` has the rows and columns of every launch's score tile, or zeros.
llvm::SmallVector<mlir::Value>
expandAttentionBackward(AttentionBackwardOp op, TileBuilder &b,
                        ExpansionHost &host, const Target &target,
                        const TileConfig &request);

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_ATTENTIONBACKWARD_H
