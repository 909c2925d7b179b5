//===- OverlappedSlots.h - Accumulators that share columns ----------------===//

#ifndef TILECORE_TRANSFORMS_LOWER_OVERLAPPEDSLOTS_H
#define TILECORE_TRANSFORMS_LOWER_OVERLAPPEDSLOTS_H

#include "tilecore/Dialect/TileBuilder.h"

namespace tilecore {

/// Makes `loads`, the subtiles of a slot, read the `overlap` columns that it
/// shares with the other slot first, and moves `release` directly after that.
/// `slotIndex` is 0 or 1.
void releaseAfterOverlap(llvm::ArrayRef<LoadOp> loads, int64_t overlap,
                         mlir::Value slotIndex, mlir::Operation *release);

/// If only the MMAs of one loop access the slot of `acquireOp`, calls
/// `emitWait` before the first of them and returns true. The loop's first
/// operands and scales are then ready when the consumer releases the overlap.
bool waitBeforeFirstMma(mlir::Operation *acquireOp,
                        llvm::function_ref<void(TileBuilder &)> emitWait);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_LOWER_OVERLAPPEDSLOTS_H
