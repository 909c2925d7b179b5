//===- MathPatterns.cpp - Expansions of unsupported math ops --------------===//
//
// Upstream's expansions are accurate on part of the domain only: its cosh, for
// one, overflows early. These are accurate for every input.
//
//===----------------------------------------------------------------------===//

#include "MathPatterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;
using namespace tilecore;
using enum CmpFPredicate;

namespace {
/// Builds the replacement of one op on scalars: in f64 if the op is, and else
/// in f32. A `double` argument becomes a constant of that type.
class ScalarBuilder : public ImplicitLocOpBuilder {
public:
  ScalarBuilder(Operation *op, PatternRewriter &rewriter)
      : ImplicitLocOpBuilder(op->getLoc(), rewriter), op(op),
        rewriter(rewriter),
        type(op->getResultTypes()[0].isF64() ? getF64Type() : getF32Type()) {}

  template <typename OpT, typename... Arguments>
  Value emit(Arguments... arguments) {
    // Braces build the constants in order.
    std::array<Value, sizeof...(arguments)> operands{toValue(arguments)...};
    return std::apply(
        [&](auto... values) -> Value { return OpT::create(*this, values...); },
        operands);
  }
  template <typename Rhs>
  Value compareFloats(CmpFPredicate predicate, Value lhs, Rhs rhs) {
    return CmpFOp::create(*this, predicate, lhs, toValue(rhs));
  }
  Value getOperand(unsigned index) {
    return convert(op->getOperand(index), type);
  }
  Value toFloat(Value value) { return convert(value, type); }
  void replaceWith(Value result) {
    rewriter.replaceOp(op, convert(result, op->getResultTypes()[0]));
  }

private:
  static Value toValue(Value value) { return value; }
  Value toValue(double value) {
    return ConstantOp::create(*this, getFloatAttr(type, value));
  }
  Value convert(Value value, Type to) {
    Type from = value.getType();
    if (from == to)
      return value;
    if (from.isInteger())
      return SIToFPOp::create(*this, to, value);
    if (from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
      return ExtFOp::create(*this, to, value);
    return TruncFOp::create(*this, to, value);
  }

  Operation *op;
  PatternRewriter &rewriter;
  Type type;
};
} // namespace

//===----------------------------------------------------------------------===//
// Powers
//===----------------------------------------------------------------------===//

/// Returns `exponent` if it is a small, non-zero, integral constant.
static std::optional<int64_t> getSmallExponent(Value exponent) {
  constexpr int64_t kMaxExponent = 16;
  double value = kMaxExponent + 1;
  if (APInt integer; matchPattern(exponent, m_ConstantInt(&integer)))
    value = integer.signedRoundToDouble();
  if (APFloat real(0.0); matchPattern(exponent, m_ConstantFloat(&real)))
    value = real.convertToDouble();
  if (std::abs(value) <= kMaxExponent && value == std::floor(value) &&
      value != 0)
    return int64_t(value);
  return std::nullopt;
}

/// Returns null for a `math.powf` that kernels should compute as it is.
static Value buildPower(ScalarBuilder &b, Operation *op) {
  Value exponent = op->getOperand(1);
  if (std::optional<int64_t> count = getSmallExponent(exponent)) {
    // Inverting first reaches the subnormal results.
    Value x = b.getOperand(0);
    Value factor = *count > 0 ? x : b.emit<DivFOp>(1.0, x), product = factor;
    for (int64_t factors = std::abs(*count); factors > 1; --factors)
      product = b.emit<MulFOp>(product, factor);
    return product;
  }
  if (isa<math::PowFOp>(op))
    return {};
  if (exponent.getType().isIndex())
    exponent = IndexCastOp::create(b, b.getI64Type(), exponent);
  Value x = b.getOperand(0), magnitude = b.emit<math::AbsFOp>(x);
  Value power = b.emit<math::PowFOp>(magnitude, b.toFloat(exponent));
  // A large integer loses its parity as a float.
  Value isOdd = exponent.getType().isInteger(1)
                    ? exponent
                    : TruncIOp::create(b, b.getI1Type(), exponent).getResult();
  return b.emit<SelectOp>(isOdd, b.emit<math::CopySignOp>(power, x), power);
}

//===----------------------------------------------------------------------===//
// Other functions
//===----------------------------------------------------------------------===//

static Value buildTan(ScalarBuilder &b, Operation *) {
  Value x = b.getOperand(0), sine = b.emit<math::SinOp>(x);
  return b.emit<DivFOp>(sine, b.emit<math::CosOp>(x));
}

/// Squares `exp(|x| / 2)`, since `exp(x)` overflows before the result does.
static Value buildCosh(ScalarBuilder &b, Operation *) {
  Value root = b.emit<math::ExpOp>(
      b.emit<MulFOp>(b.emit<math::AbsFOp>(b.getOperand(0)), 0.5));
  Value half = b.emit<MulFOp>(b.emit<MulFOp>(root, 0.5), root);
  return b.emit<AddFOp>(half, b.emit<DivFOp>(0.25, half));
}

static Value buildRound(ScalarBuilder &b, Operation *) {
  Value x = b.getOperand(0), truncated = b.emit<math::TruncOp>(x);
  Value roundsAway = b.compareFloats(
      OGE, b.emit<math::AbsFOp>(b.emit<SubFOp>(x, truncated)), 0.5);
  return b.emit<SelectOp>(
      roundsAway, b.emit<AddFOp>(truncated, b.emit<math::CopySignOp>(1.0, x)),
      truncated);
}

/// The pattern of MLIR 22.1 swaps the bounds.
static Value buildClamp(ScalarBuilder &b, Operation *) {
  Value x = b.getOperand(0);
  Value raised = b.emit<MaximumFOp>(x, b.getOperand(1));
  return b.emit<MinimumFOp>(raised, b.getOperand(2));
}

template <typename OpT, Value (*build)(ScalarBuilder &, Operation *)>
static LogicalResult expand(OpT op, PatternRewriter &rewriter) {
  Type type = op.getType();
  if (!type.isFloat() || type.getIntOrFloatBitWidth() > 64)
    return failure();
  ScalarBuilder b(op, rewriter);
  Value result = build(b, op);
  if (!result)
    return failure();
  b.replaceWith(result);
  return success();
}

void tilecore::populateMathPatterns(RewritePatternSet &patterns) {
  patterns.add(expand<math::PowFOp, buildPower>)
      .add(expand<math::FPowIOp, buildPower>)
      .add(expand<math::TanOp, buildTan>)
      .add(expand<math::CoshOp, buildCosh>)
      .add(expand<math::RoundOp, buildRound>)
      .add(expand<math::ClampFOp, buildClamp>);
}
