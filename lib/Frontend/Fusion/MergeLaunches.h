//===- MergeLaunches.h - Horizontal fusion --------------------------------===//

#ifndef TILECORE_FRONTEND_FUSION_MERGELAUNCHES_H
#define TILECORE_FRONTEND_FUSION_MERGELAUNCHES_H

#include "tilecore/Dialect/TileDialect.h"
#include "tilecore/Target/Target.h"

namespace tilecore {

/// The launches that may be merged. Those with the same non-null value write
/// disjoint parts of one buffer.
using MergeableLaunches = llvm::DenseMap<mlir::Operation *, mlir::Value>;

/// Merges independent launches of `body` that have no MMAs and few blocks. Each
/// block of a merged launch runs a tile of one of them.
void mergeLaunches(mlir::Block &body, const MergeableLaunches &launches,
                   const Target &target);

} // namespace tilecore

#endif // TILECORE_FRONTEND_FUSION_MERGELAUNCHES_H
