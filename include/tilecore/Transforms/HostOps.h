//===- HostOps.h - The float arithmetic of the host -----------------------===//

#ifndef TILECORE_TRANSFORMS_HOSTOPS_H
#define TILECORE_TRANSFORMS_HOSTOPS_H

#include "mlir/IR/Operation.h"

namespace tilecore {

/// Returns true if `op` takes or gives a float, and a manifest can express it.
bool isHostFloatOp(mlir::Operation *op);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_HOSTOPS_H
