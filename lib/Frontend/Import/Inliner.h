//===- Inliner.h - Inlining calls at the tensor level ---------------------===//

#ifndef TILECORE_FRONTEND_IMPORT_INLINER_H
#define TILECORE_FRONTEND_IMPORT_INLINER_H

#include "mlir/IR/BuiltinOps.h"

namespace tilecore {

/// Inlines the calls of functions with one block into the functions on tensors
/// or memrefs, and erases the private callees that are then unused. Emits an
/// error for recursion.
mlir::LogicalResult inlineCalls(mlir::ModuleOp module);

} // namespace tilecore

#endif // TILECORE_FRONTEND_IMPORT_INLINER_H
