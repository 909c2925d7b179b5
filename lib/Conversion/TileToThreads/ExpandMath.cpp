//===- ExpandMath.cpp - Math functions without a library ------------------===//
//
// 16-bit floats are computed in f32. Most f32 functions use upstream's
// polynomial approximations, which do not exist for f64.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "MathBuilder.h"
#include "ScalarOps.h"

#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace tilecore;
using namespace arith;
using enum CmpFPredicate;

static constexpr int kF64FractionBits = 52, kF64Bias = 1023;

namespace {
class FunctionBuilder : public MathBuilder {
public:
  using MathBuilder::MathBuilder;

  Value buildRemainder(Value x, Value y);
  Value buildF32Exp(Value x);
  /// Has a relative error of up to 2^-16 in f32.
  Value buildExpAsExp2(Value x, FastMathFlags flags);
  /// `unit` is the logarithm of 2 in the base of `op`.
  void extendLogToSubnormals(Operation *op, double unit);

  // These functions require f64 operands.
  Value buildExp(Value x);
  Value buildExp2(Value x);
  Value buildExpM1(Value x);
  Value buildLog(Value x, bool isBase2 = false);
  Value buildLog1p(Value x);
  Value buildTanh(Value x);
  Value buildErf(Value x);

private:
  /// Propagates NaN.
  Value clamp(Value x, double low, double high) {
    return apply<MinimumFOp>(apply<MaximumFOp>(x, low), high);
  }
  /// `exp(x) - 1` for `|x| <= ln(2) / 2`.
  Value buildReducedExpM1(Value x);
  /// `exp(x) * 2^exponent`, for such an `x` and an integral `exponent`.
  Value buildScaledExp(Value x, Value exponent);
};
} // namespace

/// C's `fmod`. The back ends compute `x - trunc(x / y) * y` once, which is
/// wrong if the quotient rounds. Each such step is exact with an FMA, so this
/// repeats it until the remainder is smaller than `y`.
Value FunctionBuilder::buildRemainder(Value x, Value y) {
  Value divisor = apply<math::AbsFOp>(y);
  Value initial =
      apply<SelectOp>(compare(UNO, y, y), y, apply<math::AbsFOp>(x));
  auto buildCondition = [&](OpBuilder &nested, Location, ValueRange remainder) {
    OpBuilder::InsertionGuard guard(b);
    b.restoreInsertionPoint(nested.saveInsertionPoint());
    scf::ConditionOp::create(
        b, compare(OGE, apply<math::AbsFOp>(remainder[0]), divisor), remainder);
  };
  auto buildStep = [&](OpBuilder &nested, Location, ValueRange remainder) {
    OpBuilder::InsertionGuard guard(b);
    b.restoreInsertionPoint(nested.saveInsertionPoint());
    // A multiple of the divisor keeps the quotient finite.
    Value multiple = divisor, magnitude = apply<math::AbsFOp>(remainder[0]);
    for (int i = 0; i < 2; ++i) {
      Value larger = apply<MulFOp>(multiple, type.isF64() ? 0x1p800 : 0x1p100);
      multiple =
          apply<SelectOp>(compare(OGT, magnitude, larger), larger, multiple);
    }
    Value quotient =
        apply<math::TruncOp>(apply<DivFOp>(remainder[0], multiple));
    scf::YieldOp::create(
        b, apply<math::FmaOp>(apply<NegFOp>(quotient), multiple, remainder[0]));
  };
  Value remainder =
      scf::WhileOp::create(b, type, initial, buildCondition, buildStep)
          .getResult(0);
  Value isNegative = compare(OLT, remainder, 0.0);
  return apply<math::CopySignOp>(
      apply<SelectOp>(isNegative, apply<AddFOp>(remainder, divisor), remainder),
      x);
}

/// Rounding `x * log2(e)` would cause a relative error of up to `|x| * 2^-23`,
/// so this subtracts the nearest integer within an FMA.
Value FunctionBuilder::buildF32Exp(Value x) {
  // Adding this leaves a biased exponent in the low bits of the sum.
  constexpr double kRoundingOffset = 0x1.8p23 + 127;
  constexpr double kLog2eHigh = std::numbers::log2e_v<float>;
  // Within these bounds the exponent is that of a normal number.
  Value clamped = apply<MaxNumFOp>(apply<MinNumFOp>(x, 88.0), -87.0);
  Value rounded = apply<math::FmaOp>(clamped, kLog2eHigh, kRoundingOffset);
  Value fraction = apply<math::FmaOp>(x, kLog2eHigh,
                                      apply<SubFOp>(kRoundingOffset, rounded));
  fraction = apply<math::FmaOp>(x, std::numbers::log2e - kLog2eHigh, fraction);
  Value power = BitcastOp::create(
      b, type, b.apply<ShLIOp>(toBits(rounded), getFractionBits()));
  Value significand = math::Exp2Op::create(b, fraction, FastMathFlags::afn);
  return apply<MulFOp>(significand, power);
}

Value FunctionBuilder::buildExpAsExp2(Value x, FastMathFlags flags) {
  return math::Exp2Op::create(b, apply<MulFOp>(x, std::numbers::log2e), flags);
}

/// Upstream's approximation treats subnormal numbers as the least normal one.
void FunctionBuilder::extendLogToSubnormals(Operation *op, double unit) {
  Value x = op->getOperand(0), isSubnormal = compare(OLT, x, 0x1p-126);
  op->setOperand(0, apply<SelectOp>(isSubnormal, apply<MulFOp>(x, 0x1p24), x));
  b.setInsertionPointAfter(op);
  Value result = apply<SubFOp>(Value(op->getResult(0)),
                               apply<SelectOp>(isSubnormal, 24 * unit, 0.0));
  op->getResult(0).replaceAllUsesExcept(result, result.getDefiningOp());
}

Value FunctionBuilder::buildReducedExpM1(Value x) {
  return apply<MulFOp>(
      evaluateSeries(13, [](int n) { return 1 / getFactorial(n + 1); }, x), x);
}

Value FunctionBuilder::buildScaledExp(Value x, Value exponent) {
  Value result = apply<AddFOp>(buildReducedExpM1(x), 1.0);
  // Each half of the exponent gives a normal number.
  Value integerExponent = FPToSIOp::create(b, b.getI32Type(), exponent);
  Value half = b.apply<ShRSIOp>(integerExponent, 1);
  for (Value halfExponent : {half, b.apply<SubIOp>(integerExponent, half)}) {
    Value field = ExtUIOp::create(b, b.getI64Type(),
                                  b.apply<AddIOp>(halfExponent, kF64Bias));
    Value power =
        BitcastOp::create(b, type, b.apply<ShLIOp>(field, kF64FractionBits));
    result = apply<MulFOp>(result, power);
  }
  return result;
}

Value FunctionBuilder::buildExp(Value x) {
  // ln(2) minus its nearest f64.
  constexpr double kLn2Low = 2.3190468138462996e-17;
  x = clamp(x, -750, 710);
  Value exponent =
      apply<math::RoundEvenOp>(apply<MulFOp>(x, std::numbers::log2e));
  x = apply<math::FmaOp>(exponent, -std::numbers::ln2, x);
  return buildScaledExp(apply<math::FmaOp>(exponent, -kLn2Low, x), exponent);
}

Value FunctionBuilder::buildExp2(Value x) {
  x = clamp(x, -1080, 1025);
  Value exponent = apply<math::RoundEvenOp>(x);
  return buildScaledExp(
      apply<MulFOp>(apply<SubFOp>(x, exponent), std::numbers::ln2), exponent);
}

Value FunctionBuilder::buildExpM1(Value x) {
  Value isSmall = compare(OLE, apply<math::AbsFOp>(x), std::numbers::ln2 / 2);
  Value smallResult = buildReducedExpM1(x);
  return apply<SelectOp>(isSmall, smallResult, apply<SubFOp>(buildExp(x), 1.0));
}

/// With `x = m * 2^e` and `m` in [sqrt(1/2), sqrt(2)), `log(m)` is
/// `2 * atanh((m - 1) / (m + 1))`.
Value FunctionBuilder::buildLog(Value x, bool isBase2) {
  Value isSubnormal = compare(OLT, x, 0x1p-1022);
  Value bits = BitcastOp::create(
      b, b.getI64Type(),
      apply<SelectOp>(isSubnormal, apply<MulFOp>(x, 0x1p54), x));
  Value field = b.apply<ShRSIOp>(
      b.apply<SubIOp>(bits, std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)),
      kF64FractionBits);
  Value mantissa = BitcastOp::create(
      b, type, b.apply<SubIOp>(bits, b.apply<ShLIOp>(field, kF64FractionBits)));
  Value exponent =
      SIToFPOp::create(b, type, TruncIOp::create(b, b.getI32Type(), field));
  exponent = apply<SubFOp>(exponent, apply<SelectOp>(isSubnormal, 54.0, 0.0));

  Value numerator = apply<SubFOp>(mantissa, 1.0);
  Value ratio = apply<DivFOp>(numerator, apply<AddFOp>(mantissa, 1.0));
  Value series = evaluateSeries(
      11, [](int n) { return 2.0 / (2 * n + 1); }, apply<MulFOp>(ratio, ratio));
  Value result = apply<MulFOp>(series, ratio);
  result = isBase2 ? apply<math::FmaOp>(result, std::numbers::log2e, exponent)
                   : apply<math::FmaOp>(exponent, std::numbers::ln2, result);
  result = apply<SelectOp>(compare(OEQ, x, kInfinity), x, result);
  result = apply<SelectOp>(compare(OEQ, x, 0.0), -kInfinity, result);
  return apply<SelectOp>(compare(ULT, x, 0.0),
                         std::numeric_limits<double>::quiet_NaN(), result);
}

/// Kahan's formula, in which the rounding error of `1 + x` cancels.
Value FunctionBuilder::buildLog1p(Value x) {
  Value rounded = apply<AddFOp>(x, 1.0);
  Value correction = apply<DivFOp>(x, apply<SubFOp>(rounded, 1.0));
  Value result = apply<MulFOp>(buildLog(rounded), correction);
  result = apply<SelectOp>(compare(OEQ, rounded, 1.0), x, result);
  result = apply<SelectOp>(compare(OEQ, x, -kInfinity),
                           std::numeric_limits<double>::quiet_NaN(), result);
  return apply<SelectOp>(compare(OEQ, x, kInfinity), x, result);
}

Value FunctionBuilder::buildTanh(Value x) {
  Value magnitude = apply<MinimumFOp>(apply<math::AbsFOp>(x), 20.0);
  Value expM1 = buildExpM1(apply<MulFOp>(magnitude, 2.0));
  return apply<math::CopySignOp>(
      apply<DivFOp>(expM1, apply<AddFOp>(expM1, 2.0)), x);
}

/// The Taylor series below 1, and `1 - erfc(x)` from there to 6.
Value FunctionBuilder::buildErf(Value x) {
  // A Chebyshev fit of `erfc(x) * exp(x^2)` in `(x - 3) / (x + 3)`, for x in
  // [1, 6]. Its absolute error is 1e-17.
  static constexpr double kScaledErfc[] = {
      1.2801900862962662e-06, 2.023603179641757e-06, -8.008021319412685e-06,
      -1.284889451252353e-05, 6.406182073530546e-05, 4.525472635483354e-05,
      -0.0005970623517093284, 0.0007077464443901538, 0.004269136347508256,
      -0.024392499318273194,  0.07166583719774874,   -0.15011593650078744,
      0.24560380171233195,    -0.32623356004303716,  0.17900115118138996};
  Value magnitude = apply<MinimumFOp>(apply<math::AbsFOp>(x), 6.0);
  Value negatedSquare = apply<NegFOp>(apply<MulFOp>(magnitude, magnitude));
  auto getCoefficient = [](int n) {
    return 2 * std::numbers::inv_sqrtpi / (getFactorial(n) * (2 * n + 1));
  };
  Value smallResult = apply<MulFOp>(
      evaluateSeries(18, getCoefficient, negatedSquare), magnitude);
  Value numerator = apply<SubFOp>(magnitude, 3.0);
  Value scaled = evaluatePolynomial(
      kScaledErfc, apply<DivFOp>(numerator, apply<AddFOp>(magnitude, 3.0)));
  Value largeResult =
      apply<SubFOp>(1.0, apply<MulFOp>(scaled, buildExp(negatedSquare)));
  return apply<math::CopySignOp>(
      apply<SelectOp>(compare(OLT, magnitude, 1.0), smallResult, largeResult),
      x);
}

void tilecore::computeInF32(Operation *op) {
  Value result = op->getResult(0);
  Type original = result.getType(), f32 = Float32Type::get(op->getContext());
  RankedTensorType tile = getTileType(original);
  result.setType(tile ? Type(tile.clone(f32)) : f32);
  TileBuilder b(op);
  b.setInsertionPointAfter(op);
  auto rounded = TruncFOp::create(b, original, result);
  result.replaceAllUsesExcept(rounded, rounded);
}

/// Returns true if `op` had a 16-bit type.
static bool widen16BitOp(Operation *op) {
  Type type = op->getResultTypes()[0];
  if (!type.isF16() && !type.isBF16())
    return false;
  TileBuilder b(op);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(ExtFOp::create(b, b.getF32Type(), operand.get()));
  computeInF32(op);
  return true;
}

/// Returns the replacement of `op`, or null if it needs none.
static Value expandF64Function(Operation *op) {
  FunctionBuilder builder(op);
  Value x = op->getOperand(0);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](math::ExpOp) { return builder.buildExp(x); })
      .Case([&](math::Exp2Op) { return builder.buildExp2(x); })
      .Case([&](math::ExpM1Op) { return builder.buildExpM1(x); })
      .Case([&](math::LogOp) { return builder.buildLog(x); })
      .Case([&](math::Log2Op) { return builder.buildLog(x, /*isBase2=*/true); })
      .Case([&](math::Log1pOp) { return builder.buildLog1p(x); })
      .Case([&](math::TanhOp) { return builder.buildTanh(x); })
      .Case([&](math::ErfOp) { return builder.buildErf(x); })
      .Default(Value());
}

static void replaceOp(Operation *op, Value replacement) {
  if (!replacement)
    return;
  op->getResult(0).replaceAllUsesWith(replacement);
  op->erase();
}

/// Expands the ops that have one implementation for f32 and f64. The ops that
/// this creates may need expansion themselves.
static void expandPowersAndSinusoids(func::FuncOp kernel) {
  SinusoidExpander sinusoids;
  for (Operation *op : collectOps<Operation *>(kernel)) {
    if (!isa<math::PowFOp, math::SinOp, math::CosOp>(op))
      continue;
    widen16BitOp(op);
    auto power = dyn_cast<math::PowFOp>(op);
    replaceOp(op, power ? buildPower(power) : sinusoids.expand(op));
  }
}

LogicalResult tilecore::expandMath(func::FuncOp kernel) {
  expandPowersAndSinusoids(kernel);
  SmallVector<Operation *> remaining;
  for (Operation *op : collectOps<Operation *>(kernel)) {
    if (!isa<math::MathDialect>(op->getDialect()) && !isa<RemFOp>(op))
      continue;
    bool is16Bit = widen16BitOp(op);
    if (is16Bit && isa<math::ExpOp>(op)) {
      // The rounding to 16 bits exceeds the error of the approximation.
      replaceOp(op, FunctionBuilder(op).buildExpAsExp2(op->getOperand(0),
                                                       FastMathFlags::none));
    } else if (isa<RemFOp>(op)) {
      replaceOp(op, FunctionBuilder(op).buildRemainder(op->getOperand(0),
                                                       op->getOperand(1)));
    } else if (op->getResultTypes()[0].isF64()) {
      replaceOp(op, expandF64Function(op));
    } else if (isApproximate(op)) {
      continue;
    } else if (isa<math::ErfOp, math::TanhOp>(op)) {
      replaceOp(op, buildErfOrTanh(op));
    } else {
      if (isa<math::LogOp, math::Log2Op>(op))
        FunctionBuilder(op).extendLogToSubnormals(
            op, isa<math::LogOp>(op) ? std::numbers::ln2 : 1);
      remaining.push_back(op);
    }
  }
  RewritePatternSet patterns(kernel.getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return name != math::ExpOp::getOperationName();
  });
  if (failed(applyOpPatternsGreedily(
          remaining, std::move(patterns),
          GreedyRewriteConfig().setStrictness(
              GreedyRewriteStrictness::ExistingAndNewOps))))
    return failure();
  for (math::ExpOp exp : collectOps<math::ExpOp>(kernel)) {
    FunctionBuilder builder(exp);
    Value x = exp.getOperand();
    replaceOp(exp, bitEnumContainsAll(exp.getFastmath(), FastMathFlags::afn)
                       ? builder.buildExpAsExp2(x, FastMathFlags::afn)
                       : builder.buildF32Exp(x));
  }
  return success();
}
