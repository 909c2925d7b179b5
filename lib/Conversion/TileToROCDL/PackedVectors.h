//===- PackedVectors.h - Keeping 16-bit elements packed in words ----------===//

#ifndef TILECORE_CONVERSION_TILETOROCDL_PACKEDVECTORS_H
#define TILECORE_CONVERSION_TILETOROCDL_PACKEDVECTORS_H

#include "../TileToThreads/Kernels.h"

namespace tilecore {

/// Rewrites the per-thread code of `kernel` so that loaded elements stay packed
/// in words until they are stored.
void keepVectorsPacked(mlir::func::FuncOp kernel, const KernelState &state);

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOROCDL_PACKEDVECTORS_H
