//===- Arithmetic.h - Values and their error bounds -----------------------===//

#ifndef TILECORE_LIB_INTERPRETER_ARITHMETIC_H
#define TILECORE_LIB_INTERPRETER_ARITHMETIC_H

#include "Tensor.h"
#include "tilecore/Interpreter/Interpreter.h"

namespace tilecore::interpreter {

/// The relative error of `math.tanh` with `fastmath<afn>`, from PTX's manual.
constexpr double kApproximateTanhError = 0x1p-11;

runtime::FloatFormat getFormat(mlir::FloatType type);
double getSmallestNormal(const runtime::FloatFormat &format);
double toDouble(const llvm::APFloat &value);
/// Returns the value of `type` whose bits are all zero, which is not 0 in e8m0.
Number decodeZeroBits(mlir::Type type);
/// Returns an upper bound on half an ulp of `magnitude` in `format`.
double getRoundingError(double magnitude, const runtime::FloatFormat &format);
/// Adds the rounding error of `format` to the bound of `number`. The value
/// changes only if it overflows.
Number addRoundingError(Number number, const runtime::FloatFormat &format);
/// Rounds the value of `number` and both ends of its error interval, as an
/// explicit cast does.
Number roundRange(Number number, const runtime::FloatFormat &format,
                  bool saturates = false);
/// Truncates `value` to the width of the integer or index `type`, and
/// sign-extends it.
int64_t wrapInteger(int64_t value, mlir::Type type);

/// Runs an op of `arith` or `math` on each element. Scalars are broadcast.
Tensor applyElementwise(mlir::Operation *op, llvm::ArrayRef<Tensor> operands,
                        unsigned resultIndex = 0);
/// Returns the elements of `source` at `indices`, which are scalars or have one
/// shape. Out-of-bounds elements are 0.
Tensor gatherElements(const Tensor &source, llvm::ArrayRef<Tensor> indices);

/// The element in row `i` and column `j` is `data[rows[i] + columns[j]]`.
struct Matrix {
  Number *data;
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;

  /// The rows span `rowDims` of `tensor`, and the columns `columnDims`.
  Matrix(const Tensor &tensor, llvm::ArrayRef<int64_t> rowDims = {0},
         llvm::ArrayRef<int64_t> columnDims = {1})
      : data(tensor.data()), rows(tensor.permute(rowDims).getOffsets()),
        columns(tensor.permute(columnDims).getOffsets()) {}

  Number &at(int64_t row, int64_t column) const {
    return data[rows[row] + columns[column]];
  }
};

/// Sets `result` to `acc + a * b`, with the error bound of a kernel that
/// accumulates in f32 in any order and then rounds to `format`. `result` may be
/// `acc`.
void multiplyAccumulate(const Matrix &a, const Matrix &b, const Matrix &acc,
                        const Matrix &result,
                        const runtime::FloatFormat &format);

/// The element types of a matmul; those of A and B are from before any
/// extension. With a float accumulator, an i8 operand is packed fp4.
struct MatmulTypes {
  /// Returns true if the MMA may accumulate with about 14 bits of precision.
  bool hasReducedPrecision() const;

  mlir::Type a, b, result;
  ErrorModel errorModel;
};

/// As above, with the error bound of `types`. Integers of up to 8 bits
/// accumulate exactly, and wrap. A reduced-precision accumulator must be
/// promoted to f32 after every 128 values of k.
void multiplyAccumulate(const Matrix &a, const Matrix &b, const Matrix &acc,
                        const Matrix &result, const MatmulTypes &types);

/// Returns the relative error of a reduced-precision accumulation of
/// `productCount` products. Each is truncated to 13 fraction bits of the
/// largest.
inline double getReducedPrecisionBias(int64_t productCount) {
  return 0x1p-13 * static_cast<double>(productCount);
}

} // namespace tilecore::interpreter

#endif // TILECORE_LIB_INTERPRETER_ARITHMETIC_H
