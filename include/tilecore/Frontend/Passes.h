//===- Passes.h - From linalg to launches ---------------------------------===//

#ifndef TILECORE_FRONTEND_PASSES_H
#define TILECORE_FRONTEND_PASSES_H

#include "mlir/Pass/Pass.h"

namespace tilecore {

/// Returns true if `op` contains values for `tile-expand-complex` to replace.
bool hasComplexValues(mlir::Operation *op);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "tilecore/Frontend/Passes.h.inc"

} // namespace tilecore

#endif // TILECORE_FRONTEND_PASSES_H
