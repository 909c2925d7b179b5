//===- ExpandSinusoids.cpp - math.sin and math.cos from arithmetic --------===//
//
// Three FMAs reduce an angle below 2^20, or below 2^40 in f64. A larger one
// takes a branch to an exact reduction with integers.
//
//===----------------------------------------------------------------------===//

#include "MathBuilder.h"

#include <numbers>

using namespace mlir;
using namespace tilecore;
using namespace arith;
using enum CmpFPredicate;

/// The fraction bits of 2 / pi, most significant first.
static constexpr std::array<uint32_t, 37> kTwoOverPi{
    0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041,
    0xFE5163AB, 0xDEBBC561, 0xB7246E3A, 0x424DD2E0, 0x06492EEA, 0x09D1921C,
    0xFE1DEB1C, 0xB129A73E, 0xE88235F5, 0x2EBB4484, 0xE99C7026, 0xB45F7E41,
    0x3991D639, 0x835339F4, 0x9C845F8B, 0xBDF9283B, 0x1FF897FF, 0xDE05980F,
    0xEF2F118B, 0x5A0A6D1F, 0x6D367ECF, 0x27CB09B7, 0x4F463F66, 0x9E5FEA2D,
    0x7527BAC7, 0xEBE5F17B, 0x3D0739F7, 0x8A5292EA, 0x6BFB5FB1, 0x1F8D5D08,
    0x56033046};

namespace {
/// An angle, as `quadrant * pi / 2 + remainder` modulo 2 pi.
struct ReducedAngle {
  /// An i32, and a float of about pi / 4 in magnitude at most.
  Value quadrant, remainder;
};

class SinusoidBuilder : public MathBuilder {
public:
  using MathBuilder::MathBuilder;

  SinusoidExpander::ReducedSinusoids evaluateReduced(Value angle);
  Value buildSine(SinusoidExpander::ReducedSinusoids reduced, Value angle);
  Value buildCosine(SinusoidExpander::ReducedSinusoids reduced);

private:
  Value testBits(Value integer, int64_t mask) {
    return b.compare(CmpIPredicate::ne, b.apply<AndIOp>(integer, mask),
                     ConstantIntOp::create(b, integer.getType(), 0));
  }
  Value toFloat(Value integer) { return SIToFPOp::create(b, type, integer); }
  Value toI64(Value word) { return ExtUIOp::create(b, b.getI64Type(), word); }
  SmallVector<Value> selectTwoOverPi(Value bitIndex, size_t limbCount,
                                     size_t padding, size_t maxStep);
  SmallVector<Value> multiplyLimbs(ArrayRef<Value> limbs,
                                   ArrayRef<Value> factor);
  ReducedAngle reduceLargeAngle(Value angle);
  ReducedAngle reduceSmallAngle(Value angle);
  ReducedAngle reduceAngle(Value angle);
};
} // namespace

/// Returns `limbCount` 32-bit limbs of 2 / pi starting at `bitIndex`, least
/// significant first, each in an i64. `padding` zero words precede the table,
/// and `bitIndex / 32` must be below `2 * maxStep`.
SmallVector<Value> SinusoidBuilder::selectTwoOverPi(Value bitIndex,
                                                    size_t limbCount,
                                                    size_t padding,
                                                    size_t maxStep) {
  SmallVector<Value> words;
  for (size_t i : llvm::seq(limbCount + 2 * maxStep)) {
    bool isInTable = i >= padding && i - padding < kTwoOverPi.size();
    words.push_back(
        b.createI32(isInTable ? int32_t(kTwoOverPi[i - padding]) : 0));
  }
  // A barrel shifter over the words.
  for (size_t step = maxStep; step != 0; step /= 2) {
    Value isShifted = testBits(bitIndex, int64_t(32 * step));
    for (size_t i : llvm::seq(limbCount + step))
      words[i] = b.select(isShifted, words[i + step], words[i]);
  }
  Value shift = b.apply<AndIOp>(bitIndex, 31);
  SmallVector<Value> limbs;
  for (size_t i = limbCount; i-- > 0;) {
    Value high = b.apply<ShLIOp>(toI64(words[i]), 32);
    Value pair = b.apply<OrIOp>(high, toI64(words[i + 1]));
    limbs.push_back(b.apply<ShRUIOp>(b.apply<ShLIOp>(pair, shift), 32));
  }
  return limbs;
}

/// Returns the low `limbs.size()` limbs of `limbs * factor`.
SmallVector<Value> SinusoidBuilder::multiplyLimbs(ArrayRef<Value> limbs,
                                                  ArrayRef<Value> factor) {
  Value zero = ConstantIntOp::create(b, b.getI64Type(), 0);
  SmallVector<Value> product(limbs.size(), zero);
  for (auto [offset, factorLimb] : llvm::enumerate(factor)) {
    Value carry = zero;
    for (size_t i = offset; i < limbs.size(); ++i) {
      Value sum = b.apply<MulIOp>(limbs[i - offset], factorLimb);
      sum = b.apply<AddIOp>(b.apply<AddIOp>(sum, product[i]), carry);
      product[i] = b.apply<AndIOp>(sum, UINT32_MAX);
      carry = b.apply<ShRUIOp>(sum, 32);
    }
  }
  return product;
}

/// Payne-Hanek reduction of a finite `angle` of at least 1. Its significand
/// times a window of the bits of 2 / pi is a fixed-point count of quadrants,
/// with 2 integer bits. The bits before the window add only multiples of 2 pi.
ReducedAngle SinusoidBuilder::reduceLargeAngle(Value angle) {
  int64_t fractionBits = getFractionBits(), padding = type.isF64() ? 2 : 1,
          implicitBit = int64_t{1} << fractionBits;
  Value bits = type.isF64() ? toBits(angle) : toI64(toBits(angle));
  Value bitIndex =
      b.apply<AddIOp>(b.apply<ShRUIOp>(bits, fractionBits),
                      32 * padding - 2 - getExponentBias() - fractionBits);
  Value significand =
      b.apply<OrIOp>(b.apply<AndIOp>(bits, implicitBit - 1), implicitBit);
  SmallVector<Value> factor{b.apply<AndIOp>(significand, UINT32_MAX)};
  if (type.isF64())
    factor.push_back(b.apply<ShRUIOp>(significand, 32));
  SmallVector<Value> product =
      multiplyLimbs(selectTwoOverPi(bitIndex, 3 * factor.size(), padding,
                                    type.isF64() ? 32 : 4),
                    factor);

  Value count = b.apply<ShLIOp>(product.pop_back_val(), 32);
  count = b.apply<OrIOp>(count, product.pop_back_val());
  Value quadrant =
      b.apply<ShRUIOp>(b.apply<AddIOp>(count, int64_t{1} << 61), 62);
  Value fraction = toFloat(b.apply<ShRSIOp>(b.apply<ShLIOp>(count, 2), 2));
  // The 2 lowest limbs have the error of ending the window.
  for (double unit = 0x1p-32; product.size() > 2; unit *= 0x1p-32)
    fraction =
        apply<math::FmaOp>(toFloat(product.pop_back_val()), unit, fraction);
  Value remainder = apply<MulFOp>(fraction, std::numbers::pi * 0x1p-63);
  // An infinite angle gives NaN.
  return {TruncIOp::create(b, b.getI32Type(), quadrant),
          apply<math::FmaOp>(angle, 0.0, remainder)};
}

/// Cody-Waite reduction, with pi / 2 as the sum of three floats. The first FMA
/// is exact.
ReducedAngle SinusoidBuilder::reduceSmallAngle(Value angle) {
  constexpr std::array kF32Terms{0x1.921fb6p0, -0x1.777a5cp-25,
                                 -0x1.ee59dap-50};
  constexpr std::array kF64Terms{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54,
                                 -0x1.f1976b7ed8fbcp-110};
  // Adding this rounds to an integer, which is then in the low bits.
  double roundingOffset = type.isF64() ? 0x1.8p52 : 0x1.8p23;
  Value rounded =
      apply<math::FmaOp>(angle, 2 * std::numbers::inv_pi, roundingOffset);
  Value count = apply<SubFOp>(rounded, roundingOffset), remainder = angle;
  for (double term : type.isF64() ? kF64Terms : kF32Terms)
    remainder = apply<math::FmaOp>(count, -term, remainder);
  Value quadrant = toBits(rounded);
  if (type.isF64())
    quadrant = TruncIOp::create(b, b.getI32Type(), quadrant);
  return {quadrant, remainder};
}

/// Requires a non-negative `angle`, or NaN.
ReducedAngle SinusoidBuilder::reduceAngle(Value angle) {
  ReducedAngle small = reduceSmallAngle(angle);
  auto branch =
      scf::IfOp::create(b, TypeRange{b.getI32Type(), type},
                        compare(OGE, angle, type.isF64() ? 0x1p40 : 0x1p20),
                        /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, ValueRange{small.quadrant, small.remainder});
  b.setInsertionPointToStart(branch.thenBlock());
  ReducedAngle large = reduceLargeAngle(angle);
  scf::YieldOp::create(b, ValueRange{large.quadrant, large.remainder});
  return {branch.getResult(0), branch.getResult(1)};
}

SinusoidExpander::ReducedSinusoids
SinusoidBuilder::evaluateReduced(Value angle) {
  auto [quadrant, remainder] = reduceAngle(apply<math::AbsFOp>(angle));
  Value square = apply<MulFOp>(remainder, remainder);
  auto buildTaylorSeries = [&](int firstPower) {
    auto getCoefficient = [&](int k) {
      return (k % 2 == 0 ? 1 : -1) / getFactorial(2 * k + firstPower);
    };
    return evaluateSeries((type.isF64() ? 10 : 6) - firstPower, getCoefficient,
                          square);
  };
  return {quadrant, apply<MulFOp>(buildTaylorSeries(1), remainder),
          buildTaylorSeries(0)};
}

Value SinusoidBuilder::buildSine(SinusoidExpander::ReducedSinusoids reduced,
                                 Value angle) {
  auto [quadrant, sine, cosine] = reduced;
  Value result = b.select(testBits(quadrant, 1), cosine, sine);
  result = b.select(testBits(quadrant, 2), apply<NegFOp>(result), result);
  return apply<MulFOp>(result, apply<math::CopySignOp>(1.0, angle));
}

Value SinusoidBuilder::buildCosine(SinusoidExpander::ReducedSinusoids reduced) {
  auto [quadrant, sine, cosine] = reduced;
  Value result = b.select(testBits(quadrant, 1), sine, cosine);
  Value isNegated = testBits(b.apply<AddIOp>(quadrant, 1), 2);
  return b.select(isNegated, apply<NegFOp>(result), result);
}

Value SinusoidExpander::expand(Operation *op) {
  SinusoidBuilder builder(op);
  Value angle = op->getOperand(0);
  ReducedSinusoids &reduced = cache[{op->getBlock(), angle}];
  if (!reduced.quadrant)
    reduced = builder.evaluateReduced(angle);
  return isa<math::SinOp>(op) ? builder.buildSine(reduced, angle)
                              : builder.buildCosine(reduced);
}
