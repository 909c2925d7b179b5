//===- ExpandPower.cpp - math.powf from math.exp and arithmetic -----------===//

#include "MathBuilder.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace tilecore;
using namespace arith;
using enum CmpFPredicate;

namespace {
class PowerBuilder : public MathBuilder {
public:
  using MathBuilder::MathBuilder;

  Value buildPower(Value x, Value y);

private:
  std::pair<Value, Value> buildExtendedLog(Value x);
  Value buildMagnitudePower(Value x, Value y);
};
} // namespace

/// Returns the natural logarithm of a positive, finite `x`, as the sum of two
/// floats. A power multiplies the logarithm's error by its own logarithm, up to
/// 745.
std::pair<Value, Value> PowerBuilder::buildExtendedLog(Value x) {
  // x = 2^exponent * significand, with the significand in [sqrt(1/2), sqrt(2)).
  Value isSubnormal =
      compare(OLT, x, std::ldexp(1, int(1 - getExponentBias())));
  Value bits =
      toBits(apply<SelectOp>(isSubnormal, apply<MulFOp>(x, 0x1p64), x));
  constexpr double kMinSignificand = std::numbers::sqrt2 / 2;
  int64_t minBits = type.isF64()
                        ? std::bit_cast<int64_t>(kMinSignificand)
                        : std::bit_cast<int32_t>(float(kMinSignificand));
  Value shift =
      b.apply<ShRSIOp>(b.apply<SubIOp>(bits, minBits), getFractionBits());
  Value significand = BitcastOp::create(
      b, type,
      b.apply<SubIOp>(bits, b.apply<ShLIOp>(shift, getFractionBits())));
  Value exponent = SIToFPOp::create(b, type, shift);
  exponent = apply<SubFOp>(exponent, apply<SelectOp>(isSubnormal, 64.0, 0.0));

  // The logarithm of the significand s is 2 atanh(u), with u = (s-1) / (s+1).
  Value numerator = apply<SubFOp>(significand, 1.0);
  Value inverse = apply<DivFOp>(1.0, apply<AddFOp>(significand, 1.0));
  Value u = apply<MulFOp>(numerator, inverse), square = apply<MulFOp>(u, u);
  Value residual = apply<math::FmaOp>(u, -2.0, numerator);
  residual = apply<math::FmaOp>(apply<NegFOp>(u), numerator, residual);
  Value uError = apply<MulFOp>(residual, inverse);
  Value tail = evaluateSeries(
      type.isF64() ? 11 : 5, [](int k) { return 2.0 / (2 * k + 3); }, square);
  tail = apply<MulFOp>(tail, apply<MulFOp>(square, u));
  tail = apply<math::FmaOp>(uError, apply<math::FmaOp>(square, 2.0, 2.0), tail);

  // The product of `kLn2High` and any exponent is exact.
  constexpr double kLn2High = 0x1.62E4p-1, kLn2Low = 1.4286068203094172321e-6;
  auto addExactly = [&](Value larger, Value smaller) {
    Value sum = apply<AddFOp>(larger, smaller);
    return std::pair(sum, apply<AddFOp>(apply<SubFOp>(larger, sum), smaller));
  };
  Value exponentLog = apply<MulFOp>(exponent, kLn2High);
  auto [high, low] = addExactly(exponentLog, apply<AddFOp>(u, u));
  return addExactly(
      high, apply<AddFOp>(low, apply<math::FmaOp>(exponent, kLn2Low, tail)));
}

/// Returns `x` to the power `y`, for a non-negative `x`.
Value PowerBuilder::buildMagnitudePower(Value x, Value y) {
  auto [high, low] = buildExtendedLog(x);
  high = apply<SelectOp>(compare(OLT, x, kInfinity), high, x);
  high = apply<SelectOp>(compare(OEQ, x, 0.0), -kInfinity, high);
  Value product = apply<MulFOp>(y, high);
  Value error = apply<math::FmaOp>(
      y, low, apply<math::FmaOp>(y, high, apply<NegFOp>(product)));
  // Beyond this the power is 0 or infinite, and `error` may be NaN.
  Value isInRange = compare(OLT, apply<math::AbsFOp>(product), 1024.0);
  error = apply<SelectOp>(isInRange, error, 0.0);
  // `exp(product)` can overflow where the power does not.
  Value isLarge = compare(OGT, product, 64.0);
  Value factor = apply<SelectOp>(isLarge, std::numbers::e, 1.0);
  product = apply<SelectOp>(isLarge, apply<SubFOp>(product, 1.0), product);
  Value power = apply<math::ExpOp>(product);
  power = apply<MulFOp>(power, apply<math::FmaOp>(error, factor, factor));
  power = apply<SelectOp>(compare(OEQ, y, 1.0), x, power);
  power = apply<SelectOp>(compare(OEQ, x, 1.0), 1.0, power);
  return apply<SelectOp>(compare(OEQ, y, 0.0), 1.0, power);
}

Value PowerBuilder::buildPower(Value x, Value y) {
  Value power = buildMagnitudePower(apply<math::AbsFOp>(x), y);
  Value half = apply<MulFOp>(y, 0.5);
  Value isOdd =
      compare(OEQ, apply<SubFOp>(half, apply<math::FloorOp>(half)), 0.5);
  power = apply<SelectOp>(isOdd, apply<math::CopySignOp>(power, x), power);
  Value isComplex = compare(UNE, y, apply<math::FloorOp>(y));
  isComplex = apply<AndIOp>(isComplex, compare(OLT, x, 0.0));
  isComplex = apply<AndIOp>(isComplex, compare(OGT, x, -kInfinity));
  return apply<SelectOp>(isComplex, std::numeric_limits<double>::quiet_NaN(),
                         power);
}

Value tilecore::buildPower(math::PowFOp op) {
  return PowerBuilder(op).buildPower(op.getLhs(), op.getRhs());
}
