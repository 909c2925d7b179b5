//===- MathPatterns.h - Expansions of unsupported math ops ----------------===//

#ifndef TILECORE_FRONTEND_IMPORT_MATHPATTERNS_H
#define TILECORE_FRONTEND_IMPORT_MATHPATTERNS_H

#include "mlir/IR/PatternMatch.h"

namespace tilecore {

/// Builds integral powers and some rarer functions from the ops that
/// kernels have. Those on tensors must first become linalg ops.
void populateMathPatterns(mlir::RewritePatternSet &patterns);

} // namespace tilecore

#endif // TILECORE_FRONTEND_IMPORT_MATHPATTERNS_H
