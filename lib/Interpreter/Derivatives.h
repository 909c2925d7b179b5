//===- Derivatives.h - Reference derivatives of scalar regions ------------===//

#ifndef TILECORE_LIB_INTERPRETER_DERIVATIVES_H
#define TILECORE_LIB_INTERPRETER_DERIVATIVES_H

#include "Frame.h"

namespace tilecore::interpreter {

/// For values of a region, the derivative of its result at each element.
using Derivatives = llvm::DenseMap<mlir::Value, Tensor>;

/// Differentiates `region` at `argument`, with bounds that cover the error
/// interval of `argument`. `run` executes the region in `frame`, which ends
/// with the values for `argument`.
Derivatives differentiate(const Frame &frame, mlir::Region &region,
                          const Tensor &argument,
                          llvm::function_ref<void(const Tensor &)> run);

/// Returns false, having done nothing, unless `op` is a `tile.derivative`.
bool runDerivativeOp(Frame &frame, mlir::Operation *op);

} // namespace tilecore::interpreter

#endif // TILECORE_LIB_INTERPRETER_DERIVATIVES_H
