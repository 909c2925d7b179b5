//===- MathBuilder.h - Building math functions from arithmetic ------------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_MATHBUILDER_H
#define TILECORE_CONVERSION_TILETOTHREADS_MATHBUILDER_H

#include "mlir/Dialect/Math/IR/Math.h"
#include "tilecore/Dialect/TileBuilder.h"

namespace tilecore {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Builds scalar arithmetic before an op, in the op's result type, which is f32
/// or f64. A `double` argument becomes a constant of that type.
class MathBuilder {
public:
  explicit MathBuilder(mlir::Operation *op)
      : b(op), type(op->getResultTypes()[0]) {}

protected:
  static mlir::Value toValue(mlir::Value value) { return value; }
  mlir::Value toValue(double number) {
    return mlir::arith::ConstantOp::create(b, b.getFloatAttr(type, number));
  }
  /// The braces fix the order in which constants are created.
  template <typename OpT>
  mlir::Value apply(auto... operands) {
    std::array values{toValue(operands)...};
    return std::apply(
        [&](auto... x) -> mlir::Value { return OpT::create(b, x...); }, values);
  }
  mlir::Value compare(mlir::arith::CmpFPredicate predicate, mlir::Value lhs,
                      auto rhs) {
    return mlir::arith::CmpFOp::create(b, predicate, lhs, toValue(rhs));
  }

  int64_t getFractionBits() const { return type.isF64() ? 52 : 23; }
  int64_t getExponentBias() const { return type.isF64() ? 1023 : 127; }
  mlir::Value toBits(mlir::Value x) {
    return mlir::arith::BitcastOp::create(
        b, b.getIntegerType(type.getIntOrFloatBitWidth()), x);
  }

  static double getFactorial(int n) {
    return n <= 1 ? 1 : n * getFactorial(n - 1);
  }
  /// `coefficients` starts with that of the highest power.
  mlir::Value evaluatePolynomial(llvm::ArrayRef<double> coefficients,
                                 mlir::Value x) {
    mlir::Value result = toValue(coefficients.front());
    for (double coefficient : coefficients.drop_front())
      result = apply<mlir::math::FmaOp>(result, x, coefficient);
    return result;
  }
  /// The first `count` terms of the series with `getCoefficient(n) * x^n`.
  mlir::Value evaluateSeries(int count,
                             llvm::function_ref<double(int)> getCoefficient,
                             mlir::Value x) {
    return evaluatePolynomial(
        llvm::map_to_vector(llvm::reverse(llvm::seq(count)), getCoefficient),
        x);
  }

  TileBuilder b;
  mlir::Type type;
};

/// Returns C's `pow` of the operands of `op`, which uses `math.exp`.
mlir::Value buildPower(mlir::math::PowFOp op);

/// Returns the replacement of `op`, a `math.erf` or a `math.tanh` of an f32.
mlir::Value buildErfOrTanh(mlir::Operation *op);

/// Builds `math.sin` and `math.cos`. Those of one angle in one block share
/// their argument reduction and their polynomials.
class SinusoidExpander {
public:
  /// The sine and the cosine of a remainder of about pi / 4 at most, and the
  /// i32 count of quadrants that separates it from an angle's magnitude.
  struct ReducedSinusoids {
    mlir::Value quadrant, sine, cosine;
  };

  /// Returns the replacement of `op`. Requires calls in program order.
  mlir::Value expand(mlir::Operation *op);

private:
  llvm::DenseMap<std::pair<mlir::Block *, mlir::Value>, ReducedSinusoids> cache;
};

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_MATHBUILDER_H
