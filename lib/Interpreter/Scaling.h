//===- Scaling.h - Low-precision operands and block scales ----------------===//
//
// The formats are those of the OCP Microscaling specification. Both A and B are
// passed with K as the last dimension.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_INTERPRETER_SCALING_H
#define TILECORE_LIB_INTERPRETER_SCALING_H

#include "Arithmetic.h"
#include "Frame.h"
#include "tilecore/Dialect/QuantizedOps.h"

namespace tilecore::interpreter {

/// Returns the matrix of scales in `atoms`, starting at the atom at `origin`.
Tensor unpackAtoms(const Tensor &atoms, llvm::ArrayRef<int64_t> origin,
                   llvm::ArrayRef<int64_t> shape, mlir::Type elementType);

/// Returns the dequantized values of `rows`, an operand of an MMA with a float
/// accumulator. `scales` may be null.
Tensor decodeTile(const Frame &frame, const Tensor &rows,
                  mlir::Type elementType, mlir::Value scales,
                  int64_t firstScaleRow = 0);

/// Returns the K extent of `op`, and checks the shapes that depend on it.
int64_t checkScaledShapes(const Frame &frame, ScaledMatmulLike op);
/// Returns the dequantized matrix that operand `index` of `op` has for `batch`.
Tensor decodeOperand(const Frame &frame, ScaledMatmulLike op, unsigned index,
                     int64_t batch, int64_t kExtent);
MatmulTypes getMatmulTypes(const Frame &frame, ScaledMatmulLike op);

} // namespace tilecore::interpreter

#endif // TILECORE_LIB_INTERPRETER_SCALING_H
