//===- Peepholes.h - Rewrites that save vector instructions ---------------===//

#ifndef TILECORE_CONVERSION_TILETOROCDL_PEEPHOLES_H
#define TILECORE_CONVERSION_TILETOROCDL_PEEPHOLES_H

#include "../TileToThreads/Kernels.h"

namespace tilecore {

/// Rewrites the distributed `kernel` before its tile ops are lowered.
void applyPeepholes(mlir::func::FuncOp kernel, const KernelState &state);

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOROCDL_PEEPHOLES_H
