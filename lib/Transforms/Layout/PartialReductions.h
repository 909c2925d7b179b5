//===- PartialReductions.h - Moving reductions across control flow --------===//

#ifndef TILECORE_TRANSFORMS_LAYOUT_PARTIALREDUCTIONS_H
#define TILECORE_TRANSFORMS_LAYOUT_PARTIALREDUCTIONS_H

#include "tilecore/Transforms/Utils.h"

namespace tilecore {

/// Where `loop` updates a value by `fma(value, factor, row or column sum)` with
/// `reassoc`, makes each thread carry a partial sum instead, and reduces the
/// partial sums once after the loop. Tiles must have layouts.
void deferCrossLaneReductions(mlir::scf::ForOp loop);

/// If a branch selects the source of `reduce` and may yield a tile straight
/// from tensor memory, reduces in the branch, where the load can do it.
void sinkReductionIntoBranch(ReduceOp reduce);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_LAYOUT_PARTIALREDUCTIONS_H
