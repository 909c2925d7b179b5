//===- FloatArithmetic.cpp - Float operations and conversions -------------===//
//
// Most operations are computed in double and rounded once. The approximate
// instructions therefore give the nearest result, which is within their error
// bound.
//
//===----------------------------------------------------------------------===//

#include "Engine/Arithmetic.h"
#include "Engine/Lanewise.h"

#include <cfenv>
#include <cmath>

namespace tilecore::sim {

/// Returns a * b + c rounded to odd, so that a second rounding equals a single
/// correct rounding. The product must be exact.
static double fmaRoundToOdd(double a, double b, double c) {
  double product = a * b;
  double sum = product + c;
  double addendPart = sum - product;
  double error = (product - (sum - addendPart)) + (c - addendPart);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<uint64_t>(sum) & 1)
    return sum;
  return std::nextafter(sum, error * HUGE_VAL);
}

template <typename T>
static T selectMinOrMax(T a, T b, bool isMin) {
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) ? b : a;
  bool isLess = a == b ? std::signbit(a) : a < b;
  return isLess == isMin ? a : b;
}

static double computeInDouble(FloatOp op, double a, double b, double c) {
  switch (op) {
  case FloatOp::Add:
    return a + b;
  case FloatOp::Sub:
    return a - b;
  case FloatOp::Mul:
    return a * b;
  case FloatOp::Fma:
    return std::fma(a, b, c);
  case FloatOp::Div:
    return a / b;
  case FloatOp::Min:
  case FloatOp::Max:
    return selectMinOrMax(a, b, op == FloatOp::Min);
  case FloatOp::MinNan:
  case FloatOp::MaxNan:
    return std::isunordered(a, b) ? a + b
                                  : selectMinOrMax(a, b, op == FloatOp::MinNan);
  case FloatOp::Abs:
    return std::isnan(a) ? a + a : std::abs(a);
  case FloatOp::Neg:
    return std::isnan(a) ? a + a : -a;
  case FloatOp::Reciprocal:
    return 1 / a;
  case FloatOp::Sqrt:
    return std::sqrt(a);
  case FloatOp::Rsqrt:
    return 1 / std::sqrt(a);
  case FloatOp::Exp2:
    return std::exp2(a);
  case FloatOp::Log2:
    return std::log2(a);
  case FloatOp::Exp:
    return std::exp(a);
  case FloatOp::Log:
    return std::log(a);
  case FloatOp::Sin:
    return std::sin(a);
  case FloatOp::Cos:
    return std::cos(a);
  case FloatOp::Tanh:
    return std::tanh(a);
  case FloatOp::Remainder:
    return std::fmod(a, b);
  case FloatOp::Power:
    break;
  }
  return std::pow(a, b);
}

static uint64_t encodeResult(double value, Format type, FloatMode mode) {
  if (mode.saturate)
    value = value > 0 ? std::min(value, 1.0) : 0.0;
  if (mode.relu && value <= 0)
    value = 0;
  uint64_t code =
      encodeFloat(value, type, mode.rounding,
                  mode.finite || (mode.clampOverflow && !std::isinf(value)));
  if (mode.flush && !extractBits(code, type.mantissaBits, type.exponentBits))
    code &= ~getLowMask(type.mantissaBits);
  return code;
}

static uint64_t computeBits(FloatOp op, Format type, bool isPair,
                            FloatMode mode, std::array<uint64_t, 3> operands) {
  bool roundsToOdd = op == FloatOp::Fma && type != kF64 &&
                     mode.rounding == Rounding::NearestEven;
  uint64_t result = 0;
  for (unsigned shift = 0; shift <= (isPair ? type.bits : 0U);
       shift += type.bits) {
    std::array<double, 3> x;
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = decodeFloat(operands[i] >> shift, type);
      if (mode.flush)
        x[i] = flushSubnormal(x[i], type);
    }
    double value = roundsToOdd ? fmaRoundToOdd(x[0], x[1], x[2])
                               : computeInDouble(op, x[0], x[1], x[2]);
    result |= encodeResult(value, type, mode) << shift;
  }
  return result;
}

/// Runs `action` with the host's rounding mode set to `rounding`: for directed
/// modes, double rounding equals single rounding.
static Action applyHostRounding(Rounding rounding, Action action) {
  int mode = FE_UPWARD;
  if (rounding == Rounding::Zero)
    mode = FE_TOWARDZERO;
  else if (rounding == Rounding::Down)
    mode = FE_DOWNWARD;
  else if (rounding != Rounding::Up)
    return action;
  return [mode, action = std::move(action)](Warp &warp, LaneMask lanes) {
    std::fesetround(mode);
    action(warp, lanes);
    std::fesetround(FE_TONEAREST);
  };
}

/// Returns a fast path for the common f32 operations, or an empty action.
static Action makeNative(FloatOp op, Reg result, Operands operands) {
  auto makeAction = [&](auto function) {
    return makeLanewise<float, float, float>(
        result, operands, [function](float a, float b, float c) {
          float value = function(a, b, c);
          return std::isnan(value) ? 0x7FFFFFFFU
                                   : std::bit_cast<uint32_t>(value);
        });
  };
  switch (op) {
  case FloatOp::Add:
    return makeAction([](float a, float b, float) { return a + b; });
  case FloatOp::Sub:
    return makeAction([](float a, float b, float) { return a - b; });
  case FloatOp::Mul:
    return makeAction([](float a, float b, float) { return a * b; });
  case FloatOp::Fma:
    return makeAction(
        [](float a, float b, float c) { return std::fma(a, b, c); });
  case FloatOp::Max:
    return makeAction(
        [](float a, float b, float) { return selectMinOrMax(a, b, false); });
  default:
    return {};
  }
}

Action makeFloat(FloatOp op, Format type, bool isPair, FloatMode mode,
                 Reg result, Operands operands) {
  Action action;
  if (type == kF32 && !mode.flush && !mode.saturate && !mode.relu)
    action = makeNative(op, {result.low}, operands);
  if (action && isPair && result.high != kZeroSlot) {
    Operands highHalves = operands;
    for (Reg &half : highHalves)
      half = {half.high};
    action = makeSequence({action, makeNative(op, {result.high}, highHalves)});
  }
  if (!action)
    action = makeLanewise<uint64_t, uint64_t, uint64_t>(
        result, operands, [=](uint64_t a, uint64_t b, uint64_t c) {
          return computeBits(op, type, isPair, mode, {a, b, c});
        });
  return applyHostRounding(mode.rounding, std::move(action));
}

/// Converts `value` to double with round-to-odd, so that rounding it to a lower
/// precision is correct.
static double convertToDoubleRoundToOdd(uint64_t value, bool isSigned) {
  bool negative = isSigned && static_cast<int64_t>(value) < 0;
  uint64_t magnitude = negative ? -value : value;
  if (magnitude >> 53)
    magnitude = (magnitude & ~getLowMask(11)) |
                uint64_t{(magnitude & getLowMask(11)) != 0} << 11;
  return (negative ? -1 : 1) * static_cast<double>(magnitude);
}

static uint64_t convertToInteger(double value, Format to, Format from) {
  // PTX 9.7.9.21: NaN gives zero unless one of the types has 64 bits.
  if (std::isnan(value))
    return to.bits == 64 || from == kF64
               ? extendBits(uint64_t{1} << (to.bits - 1), to.bits, to.isSigned)
               : 0;
  uint64_t maxFinite = getLowMask(to.bits - to.isSigned);
  double limit = getPowerOfTwo(to.bits - to.isSigned);
  if (value >= limit)
    return maxFinite;
  if (value <= (to.isSigned ? -limit : 0))
    return to.isSigned ? ~maxFinite : 0;
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

static uint64_t convertInteger(const Conversion &conversion, uint64_t bits) {
  auto [to, from, mode, toIntegral] = conversion;
  uint64_t value = extendBits(bits, from.bits, from.isSigned);
  bool negative = from.isSigned && static_cast<int64_t>(value) < 0;
  if (to == kF64)
    return encodeResult(negative
                            ? static_cast<double>(static_cast<int64_t>(value))
                            : static_cast<double>(value),
                        to, mode);
  if (to.isFloat())
    return encodeResult(convertToDoubleRoundToOdd(value, from.isSigned), to,
                        mode);
  uint64_t maxFinite = getLowMask(to.bits - to.isSigned);
  if (mode.saturate && negative)
    value = to.isSigned ? std::max(value, ~maxFinite) : 0;
  else if (mode.saturate)
    value = std::min(value, maxFinite);
  return extendBits(value, to.bits, to.isSigned);
}

/// Converts a NaN. PTX leaves the payload unspecified; this matches an H100.
static uint64_t convertNan(const Conversion &conversion, uint64_t bits) {
  auto [to, from, mode, toIntegral] = conversion;
  if (from == kBf16 && to == kF32)
    return extractBits(bits, 0, 16) << 16;
  if (mode.rounding == Rounding::NearestAway && to == kTf32)
    return (bits & 0xFFFFE000) - (mode.finite ? 0x2000 : 0);
  if (from != kF64 && to != kF64)
    return encodeFloat(NAN, to);
  if (mode.flush && from == kF32)
    bits = encodeFloat(NAN, from);
  uint64_t payload = bits << (64 - from.mantissaBits) >> (64 - to.mantissaBits);
  uint64_t sign = extractBits(bits, from.bits - 1, 1);
  return sign << (to.bits - 1) |
         getLowMask(to.exponentBits + 1) << (to.mantissaBits - 1) | payload;
}

uint64_t Conversion::operator()(uint64_t bits) const {
  if (!from.isFloat())
    return convertInteger(*this, bits);
  double value = decodeFloat(bits, from);
  if (std::isnan(value) && to.isFloat() && !mode.saturate)
    return convertNan(*this, bits);
  if (mode.flush && from == kF32)
    value = flushSubnormal(value, from);
  if (toIntegral)
    value = roundToIntegral(value, mode.rounding);
  if (!to.isFloat())
    return convertToInteger(value, to, from);
  FloatMode resultMode = mode;
  resultMode.flush &= to == kF32;
  return encodeResult(value, to, resultMode);
}

Action makeConvert(Conversion conversion, Reg result, Reg operand) {
  Format to = conversion.to;
  Format from = conversion.from;
  if (!to.isFloat() && !from.isFloat() && !conversion.mode.saturate)
    return makeLanewise<uint64_t>(
        result, {operand}, [to, from](uint64_t value) {
          return extendBits(extendBits(value, from.bits, from.isSigned),
                            to.bits, to.isSigned);
        });
  Action action = makeLanewise<uint64_t>(result, {operand}, conversion);
  return from.isFloat()
             ? action
             : applyHostRounding(conversion.mode.rounding, std::move(action));
}

static uint64_t updateInteger(AtomicOp op, Format type, uint64_t old,
                              uint64_t a, uint64_t b) {
  // Flipping the sign bit orders signed values as unsigned ones.
  uint64_t flip = uint64_t{type.isSigned} << (type.bits - 1);
  switch (op) {
  case AtomicOp::Add:
    return old + a;
  case AtomicOp::Sub:
    return old - a;
  case AtomicOp::Min:
    return std::min(old ^ flip, a ^ flip) ^ flip;
  case AtomicOp::Max:
    return std::max(old ^ flip, a ^ flip) ^ flip;
  case AtomicOp::And:
    return old & a;
  case AtomicOp::Or:
    return old | a;
  case AtomicOp::Xor:
    return old ^ a;
  case AtomicOp::Increment:
    return old >= a ? 0 : old + 1;
  case AtomicOp::Decrement:
    return old == 0 || old > a ? a : old - 1;
  case AtomicOp::Exchange:
    return a;
  case AtomicOp::CompareAndSwap:
    break;
  }
  return old == a ? b : old;
}

AtomicUpdate getAtomicUpdate(AtomicOp op, Format type, bool isPair,
                             bool flush) {
  static constexpr std::array kFloatOps{FloatOp::Add, FloatOp::Sub,
                                        FloatOp::Min, FloatOp::Max};
  return [=](uint64_t old, uint64_t a, uint64_t b) {
    if (!type.isFloat() || op > AtomicOp::Max)
      return updateInteger(op, type, old, a, b);
    return computeBits(kFloatOps[static_cast<size_t>(op)], type, isPair,
                       {.flush = flush}, {old, a, 0});
  };
}

} // namespace tilecore::sim
