//===- Derivatives.h - Reverse-mode differentiation of elementwise ops ----===//

#ifndef TILECORE_FRONTEND_ATTENTION_DERIVATIVES_H
#define TILECORE_FRONTEND_ATTENTION_DERIVATIVES_H

#include "tilecore/Dialect/ExprValue.h"

#include "llvm/ADT/MapVector.h"

namespace tilecore {

/// Returns true if `buildGradients` supports the `arith` or `math` op `op`.
bool isDifferentiable(mlir::Operation *op);

/// Propagates `gradient`, an f32 tile, from `result` back through `ops`, which
/// are in program order. Returns the gradient of each value that they use and
/// that satisfies `isInput`. All have the shape of `gradient`: the gradient of
/// a value that was broadcast is not reduced.
llvm::MapVector<mlir::Value, ExprValue>
buildGradients(TileBuilder &b, llvm::ArrayRef<mlir::Operation *> ops,
               mlir::Value result, ExprValue gradient,
               llvm::function_ref<bool(mlir::Value)> isInput);

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_DERIVATIVES_H
