//===- Elementwise.cpp - The ops of arith and math ------------------------===//

#include "Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace tilecore::interpreter;
using tilecore::runtime::FloatFormat;

/// No op has more than three operands; the rest are zero.
using Inputs = std::array<Number, 3>;
using ElementFunction = std::function<Number(const Inputs &)>;

FloatFormat tilecore::interpreter::getFormat(FloatType type) {
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  APFloat largest = APFloat::getLargest(semantics);
  return {static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1,
          APFloat::semanticsMinExponent(semantics),
          FloatAttr::getValueAsDouble(largest),
          APFloat::semanticsHasInf(semantics)};
}

double tilecore::interpreter::getSmallestNormal(const FloatFormat &format) {
  return std::bit_cast<double>(int64_t{format.minExponent + 1023} << 52);
}

// APFloat in LLVM 22 converts the NaN of e8m0, which has no fraction, to
// infinity.
double tilecore::interpreter::toDouble(const APFloat &value) {
  return value.isNaN() ? std::copysign(NAN, value.isNegative() ? -1.0 : 1.0)
                       : FloatAttr::getValueAsDouble(value);
}

Number tilecore::interpreter::decodeZeroBits(Type type) {
  return Number::ofReal(isa<Float8E8M0FNUType>(type) ? 0x1p-127 : 0);
}

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

int64_t tilecore::interpreter::wrapInteger(int64_t value, Type type) {
  return llvm::SignExtend64(value, getWidth(type));
}

Number tilecore::interpreter::roundRange(Number number,
                                         const FloatFormat &format,
                                         bool saturates) {
  auto roundBound = [&](double x) {
    return format.round(
        saturates ? std::clamp(x, -format.maxValue, format.maxValue) : x);
  };
  double value = roundBound(number.real);
  if (number.error == 0 || std::isinf(number.error))
    return Number::ofReal(value, number.error);
  double low = roundBound(number.real - number.error);
  double high = roundBound(number.real + number.error);
  if (low == high || std::isnan(low) + std::isnan(high) == 2)
    return Number::ofReal(value);
  return Number::ofReal(value, std::isfinite(high - low)
                                   ? std::max(value - low, high - value)
                                   : kInfinity);
}

double tilecore::interpreter::getRoundingError(double magnitude,
                                               const FloatFormat &format) {
  // Subnormal numbers all have the same ulp.
  return magnitude > 0
             ? std::max(magnitude, getSmallestNormal(format)) /
                   static_cast<double>(int64_t{2} << format.fractionBits)
             : 0;
}

Number tilecore::interpreter::addRoundingError(Number number,
                                               const FloatFormat &format) {
  double magnitude = std::abs(number.real) + number.error;
  if (!(magnitude <= format.maxValue))
    return roundRange(number, format);
  number.error += getRoundingError(magnitude, format);
  return number;
}

//===----------------------------------------------------------------------===//
// Floating point
//===----------------------------------------------------------------------===//

namespace {
enum class Accuracy : uint8_t {
  Exact,
  Rounded,
  /// Built from the hardware's approximate instructions.
  Approximate,
  /// As above, with an absolute error bound near the function's zeros.
  ApproximateAbsolute,
  /// Approximate, with an exact argument reduction and a slope of at most 1.
  Sinusoid,
};

struct RealOp {
  StringLiteral name;
  Accuracy accuracy;
  double (*apply)(double, double, double);
};
} // namespace

static double getMaximum(double a, double b) {
  return std::isnan(a) || a > b ? a : b;
}

#define REAL_OP(name, accuracy, expression)                                    \
  {name, Accuracy::accuracy,                                                   \
   [](double a, double b, double c) { return expression; }}
static constexpr RealOp kRealOps[] = {
    REAL_OP("arith.addf", Rounded, a + b),
    REAL_OP("arith.subf", Rounded, a - b),
    REAL_OP("arith.mulf", Rounded, (a * b)),
    REAL_OP("arith.divf", Approximate, a / b),
    REAL_OP("arith.remf", Exact, std::fmod(a, b)),
    REAL_OP("arith.negf", Exact, -a),
    REAL_OP("arith.maximumf", Exact, getMaximum(a, b)),
    REAL_OP("arith.minimumf", Exact, -getMaximum(-a, -b)),
    REAL_OP("arith.maxnumf", Exact, std::fmax(a, b)),
    REAL_OP("arith.minnumf", Exact, std::fmin(a, b)),
    REAL_OP("math.absf", Exact, std::abs(a)),
    REAL_OP("math.copysign", Exact, std::copysign(a, b)),
    REAL_OP("math.clampf", Exact, std::min(std::max(a, b), c)),
    REAL_OP("math.ceil", Exact, std::ceil(a)),
    REAL_OP("math.floor", Exact, std::floor(a)),
    REAL_OP("math.round", Exact, std::round(a)),
    REAL_OP("math.roundeven", Exact, std::nearbyint(a)),
    REAL_OP("math.trunc", Exact, std::trunc(a)),
    REAL_OP("math.fma", Rounded, std::fma(a, b, c)),
    REAL_OP("math.sqrt", Approximate, std::sqrt(a)),
    REAL_OP("math.rsqrt", Approximate, 1 / std::sqrt(a)),
    REAL_OP("math.exp", Approximate, std::exp(a)),
    REAL_OP("math.exp2", Approximate, std::exp2(a)),
    REAL_OP("math.powf", Approximate, std::pow(a, b)),
    REAL_OP("math.expm1", ApproximateAbsolute, std::expm1(a)),
    REAL_OP("math.log", ApproximateAbsolute, std::log(a)),
    REAL_OP("math.log2", ApproximateAbsolute, std::log2(a)),
    REAL_OP("math.log10", ApproximateAbsolute, std::log10(a)),
    REAL_OP("math.log1p", ApproximateAbsolute, std::log1p(a)),
    REAL_OP("math.tanh", ApproximateAbsolute, std::tanh(a)),
    REAL_OP("math.erf", ApproximateAbsolute, std::erf(a)),
    REAL_OP("math.sin", Sinusoid, std::sin(a)),
    REAL_OP("math.tan", ApproximateAbsolute, std::tan(a)),
    REAL_OP("math.cosh", Approximate, std::cosh(a)),
    REAL_OP("math.cos", Sinusoid, std::cos(a)),
};
#undef REAL_OP

/// Applies `function`, and derives the error from the corners of the operands'
/// intervals. Those are small, so every function is nearly monotonic on them.
template <typename Function>
static Number applyToRanges(const Inputs &x, unsigned arity,
                            const Function &function) {
  Number result = Number::ofReal(function(x[0].real, x[1].real, x[2].real));
  double total = x[0].error + x[1].error + x[2].error;
  if (total == 0 || std::isinf(total))
    return Number::ofReal(result.real, total);
  for (unsigned corner = 0; corner < 1u << arity; ++corner) {
    auto getCorner = [&](unsigned i) {
      return x[i].real + (corner >> i & 1 ? x[i].error : -x[i].error);
    };
    // A corner outside the function's domain gives NaN, which `fmax` drops.
    result.error =
        std::fmax(result.error,
                  std::abs(function(getCorner(0), getCorner(1), getCorner(2)) -
                           result.real));
  }
  return result;
}

/// Returns true if the operands' intervals contain a pole of `op`, so that
/// their corners do not bound its result.
static bool containsPole(const RealOp &op, const Inputs &x) {
  auto contains = [](Number number, double pole) {
    return number.error > 0 && std::abs(number.real - pole) <= number.error;
  };
  if (op.name == "arith.divf")
    return contains(x[1], 0);
  if (op.name == "math.powf")
    return contains(x[0], 0) && x[1].real < 0;
  if (op.name == "math.log1p")
    return contains(x[0], -1);
  return (op.name == "math.rsqrt" || op.name.starts_with("math.log")) &&
         contains(x[0], 0);
}

/// Returns the relative error of the approximate `op`. `fastmath<afn>` lets
/// `exp` and `exp2` flush subnormal results, which every bound allows.
static double getRelativeError(Operation *op) {
  auto allowsApproximation = [](auto function) {
    return function && arith::bitEnumContainsAll(function.getFastmath(),
                                                 arith::FastMathFlags::afn);
  };
  if (allowsApproximation(dyn_cast<math::TanhOp>(op)))
    return kApproximateTanhError;
  // `x * log2(e)` has two roundings of 2^-24, and `|x|` is below 89.
  return allowsApproximation(dyn_cast<math::ExpOp>(op)) ? 0x1p-16 : 0x1p-21;
}

static ElementFunction getRealFunction(const RealOp &op, unsigned arity,
                                       FloatFormat format,
                                       double relativeError) {
  return [=](Inputs x) {
    bool approximate = op.accuracy >= Accuracy::Approximate;
    // The bounds below are for f32, and f64 has 29 more bits.
    bool isF64 = format.fractionBits > 23;
    double precision = isF64 ? 0x1p-28 : 1;
    if (op.accuracy == Accuracy::Sinusoid) {
      double value = op.apply(x[0].real, 0, 0);
      double roundingError =
          std::isnan(value) ? 0 : precision * relativeError * std::abs(value);
      return addRoundingError(Number::ofReal(value, x[0].error + roundingError),
                              format);
    }
    if (approximate && containsPole(op, x))
      return Number::ofReal(op.apply(x[0].real, x[1].real, 0), kInfinity);
    // Scaling the argument, as exp does to reach exp2, rounds it.
    for (Number &operand : x)
      if (approximate && std::isfinite(operand.real))
        operand.error += precision * 0x1p-23 * std::abs(operand.real);
    Number result = applyToRanges(x, arity, op.apply);
    if (approximate && std::isfinite(result.real))
      result.error +=
          precision * relativeError * std::abs(result.real) +
          (op.accuracy != Accuracy::Approximate ? precision * 0x1p-20
           : isF64                              ? 0x1p-1022
                                                : 0x1p-126);
    return op.accuracy == Accuracy::Exact ? result
                                          : addRoundingError(result, format);
  };
}

static ElementFunction getRealComparison(arith::CmpFPredicate predicate) {
  return [=](const Inputs &x) {
    Number outcome = applyToRanges(x, 2, [&](double a, double b, double) {
      return static_cast<double>(
          arith::applyCmpPredicate(predicate, APFloat(a), APFloat(b)));
    });
    // Equality can hold inside the ranges and at none of their corners.
    bool mayBeEqual = std::abs(x[0].real - x[1].real) < x[0].error + x[1].error;
    return Number::ofInteger(outcome.real != 0 ? -1 : 0,
                             std::max<double>(outcome.error, mayBeEqual));
  };
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

namespace {
struct IntegerOp {
  StringLiteral name;
  APInt (*apply)(const APInt &, const APInt &);
  unsigned resultIndex = 0;
};
} // namespace

#define INTEGER_OP(name, expression, ...)                                      \
  {name, [](const APInt &a, const APInt &b) -> APInt { return expression; },   \
   __VA_ARGS__}
// As on the host and in kernels, division by zero gives 0.
#define DIVISION_OP(name, expression)                                          \
  INTEGER_OP(name, b.isZero() ? b : (expression))
static constexpr IntegerOp kIntegerOps[] = {
    INTEGER_OP("arith.addi", a + b),
    INTEGER_OP("arith.subi", a - b),
    INTEGER_OP("arith.muli", (a * b)),
    INTEGER_OP("arith.addui_extended", a + b),
    INTEGER_OP("arith.addui_extended", APInt(1, (a + b).ult(a)), 1),
    INTEGER_OP("arith.mulsi_extended", (a * b)),
    INTEGER_OP("arith.mulsi_extended", llvm::APIntOps::mulhs(a, b), 1),
    INTEGER_OP("arith.mului_extended", (a * b)),
    INTEGER_OP("arith.mului_extended", llvm::APIntOps::mulhu(a, b), 1),
    DIVISION_OP("arith.divsi", a.sdiv(b)),
    DIVISION_OP("arith.divui", a.udiv(b)),
    DIVISION_OP("arith.remsi", a.srem(b)),
    DIVISION_OP("arith.remui", a.urem(b)),
    DIVISION_OP("arith.ceildivsi",
                llvm::APIntOps::RoundingSDiv(a, b, APInt::Rounding::UP)),
    DIVISION_OP("arith.ceildivui",
                llvm::APIntOps::RoundingUDiv(a, b, APInt::Rounding::UP)),
    DIVISION_OP("arith.floordivsi",
                llvm::APIntOps::RoundingSDiv(a, b, APInt::Rounding::DOWN)),
    INTEGER_OP("arith.andi", (a & b)),
    INTEGER_OP("arith.ori", a | b),
    INTEGER_OP("arith.xori", a ^ b),
    INTEGER_OP("arith.shli", a.shl(b)),
    INTEGER_OP("arith.shrsi", a.ashr(b)),
    INTEGER_OP("arith.shrui", a.lshr(b)),
    INTEGER_OP("arith.maxsi", llvm::APIntOps::smax(a, b)),
    INTEGER_OP("arith.minsi", llvm::APIntOps::smin(a, b)),
    INTEGER_OP("arith.maxui", llvm::APIntOps::umax(a, b)),
    INTEGER_OP("arith.minui", llvm::APIntOps::umin(a, b)),
    INTEGER_OP("math.absi", a.abs()),
};
#undef DIVISION_OP
#undef INTEGER_OP

/// If an operand is inexact, the result's error is infinite, or 1 for an i1.
template <typename Function>
static ElementFunction getIntegerFunction(unsigned width, Function function) {
  return [=](const Inputs &x) {
    auto read = [&](Number number) {
      return APInt(width, number.integer, /*isSigned=*/true,
                   /*implicitTrunc=*/true);
    };
    APInt result = function(read(x[0]), read(x[1]));
    double uncertainty = result.getBitWidth() == 1 ? 1 : kInfinity;
    return Number::ofInteger(result.getSExtValue(),
                             x[0].error + x[1].error > 0 ? uncertainty : 0);
  };
}

//===----------------------------------------------------------------------===//
// Casts and selection
//===----------------------------------------------------------------------===//

static ElementFunction getBitcast(Type sourceType, Type resultType) {
  return [=](const Inputs &x) {
    auto source = dyn_cast<FloatType>(sourceType),
         target = dyn_cast<FloatType>(resultType);
    APInt bits(getWidth(sourceType), x[0].integer, /*isSigned=*/true,
               /*implicitTrunc=*/true);
    if (source) {
      APFloat value(x[0].real);
      bool inexact = false;
      value.convert(source.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                    &inexact);
      bits = value.bitcastToAPInt();
    }
    double error = x[0].error > 0 ? kInfinity : 0;
    return target
               ? Number::ofReal(
                     toDouble(APFloat(target.getFloatSemantics(), bits)), error)
               : Number::ofInteger(bits.getSExtValue(), error);
  };
}

static ElementFunction getCast(Operation *op, Type sourceType,
                               Type resultType) {
  bool isUnsigned =
      isa<arith::ExtUIOp, arith::IndexCastUIOp, arith::UIToFPOp>(op);
  uint64_t mask =
      llvm::maskTrailingOnes<uint64_t>(isUnsigned ? getWidth(sourceType) : 64);
  if (isa<arith::BitcastOp>(op))
    return getBitcast(sourceType, resultType);
  if (isa<arith::ExtFOp>(op))
    return [](const Inputs &x) { return x[0]; };
  if (auto cast = dyn_cast<arith::TruncFOp>(op)) {
    if (cast.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) !=
        arith::RoundingMode::to_nearest_even)
      fail(op, "the reference interpreter rounds only to nearest even");
    if (isa<Float8E8M0FNUType>(resultType))
      return nullptr;
    return [format = getFormat(llvm::cast<FloatType>(resultType)),
            isFp8 = getWidth(resultType) == 8](const Inputs &x) {
      return roundRange(x[0], format, /*saturates=*/isFp8);
    };
  }
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return
        [=, format = getFormat(cast<FloatType>(resultType))](const Inputs &x) {
          double value = isUnsigned ? static_cast<double>(x[0].integer & mask)
                                    : static_cast<double>(x[0].integer);
          return roundRange(Number::ofReal(value, x[0].error), format);
        };
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return [=](const Inputs &x) {
      Number truncated = applyToRanges(
          x, 1, [](double a, double, double) { return std::trunc(a); });
      // This saturates, and converts NaN to 0.
      APSInt integer(getWidth(resultType), isa<arith::FPToUIOp>(op));
      bool isExact = false;
      APFloat(truncated.real)
          .convertToInteger(integer, APFloat::rmTowardZero, &isExact);
      return Number::ofInteger(integer.getSExtValue(), truncated.error);
    };
  if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, arith::IndexCastOp,
          arith::IndexCastUIOp>(op))
    return [=](const Inputs &x) {
      return Number::ofInteger(
          wrapInteger(static_cast<int64_t>(x[0].integer & mask), resultType),
          x[0].error);
    };
  return nullptr;
}

static ElementFunction getSelect(bool isReal) {
  return [=](const Inputs &x) {
    Number selected = x[0].integer ? x[1] : x[2],
           other = x[0].integer ? x[2] : x[1];
    if (x[0].error > 0) {
      double distance = isReal ? selected.real - other.real
                               : static_cast<double>(selected.integer) -
                                     static_cast<double>(other.integer);
      selected.error =
          std::isnan(distance)
              ? kInfinity
              : std::max(selected.error, std::abs(distance) + other.error);
    }
    return selected;
  };
}

/// Returns null if `op` is not supported.
static ElementFunction getElementFunction(Operation *op, unsigned resultIndex) {
  if (op->getNumResults() == 0 || op->getNumOperands() == 0)
    return nullptr;
  Type sourceType = getElementTypeOrSelf(op->getOperand(0)),
       resultType = getElementTypeOrSelf(op->getResult(resultIndex));
  for (Type type : {sourceType, resultType})
    if (!type.isIntOrIndexOrFloat() || getWidth(type) > 64 ||
        getWidth(type) == 0)
      return nullptr;
  StringRef name = op->getName().getStringRef();
  bool isIntegerPower = name == "math.fpowi";
  for (const RealOp &entry : kRealOps)
    if (isIntegerPower && entry.name == "math.powf")
      return [power = getRealFunction(entry, 2,
                                      getFormat(cast<FloatType>(resultType)),
                                      getRelativeError(op))](Inputs x) {
        x[1] = Number::ofReal(static_cast<double>(x[1].integer));
        return power(x);
      };
  for (const RealOp &entry : kRealOps)
    if (entry.name == name)
      return getRealFunction(entry, op->getNumOperands(),
                             getFormat(cast<FloatType>(resultType)),
                             getRelativeError(op));
  for (const IntegerOp &entry : kIntegerOps)
    if (entry.name == name && entry.resultIndex == resultIndex)
      return getIntegerFunction(getWidth(sourceType), entry.apply);
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return getRealComparison(compare.getPredicate());
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return getIntegerFunction(
        getWidth(sourceType),
        [predicate = compare.getPredicate()](const APInt &a, const APInt &b) {
          return APInt(1, arith::applyCmpPredicate(predicate, a, b));
        });
  if (isa<arith::SelectOp>(op))
    return getSelect(isa<FloatType>(resultType));
  return getCast(op, sourceType, resultType);
}

Tensor tilecore::interpreter::applyElementwise(Operation *op,
                                               ArrayRef<Tensor> operands,
                                               unsigned resultIndex) {
  ElementFunction function = getElementFunction(op, resultIndex);
  if (!function)
    fail(op, "the reference interpreter does not support '",
         op->getName().getStringRef().str(), "' on these types");

  Shape shape;
  SmallVector<Tensor, 3> inputs;
  SmallVector<int64_t, 3> steps;
  for (const Tensor &operand : operands) {
    if (!shape.empty() && !operand.shape.empty() && operand.shape != shape)
      fail(op, "the operands have the shapes ", runtime::join(shape, "x"),
           " and ", runtime::join(operand.shape, "x"));
    if (shape.empty())
      shape = operand.shape;
    steps.push_back(!operand.isSplat());
    inputs.push_back(steps.back() ? operand.makeDense() : operand);
  }

  bool allSplats = !llvm::is_contained(steps, 1);
  Tensor result = Tensor::create(allSplats ? Shape() : shape);
  forEachRange(result.size(), 1 << 16, [&](int64_t begin, int64_t end) {
    Inputs x;
    for (int64_t i = begin; i < end; ++i) {
      for (size_t operand = 0; operand < inputs.size(); ++operand)
        x[operand] = inputs[operand].data()[i * steps[operand]];
      result.data()[i] = function(x);
    }
  });
  return allSplats ? result.broadcast(shape) : result;
}

Tensor tilecore::interpreter::gatherElements(const Tensor &source,
                                             ArrayRef<Tensor> indices) {
  Shape shape;
  for (const Tensor &index : indices)
    if (!index.shape.empty())
      shape = index.shape;
  SmallVector<Tensor> dense =
      llvm::map_to_vector(indices, [&](const Tensor &index) {
        return index.broadcast(shape).makeDense();
      });
  Tensor result = Tensor::create(shape);
  Shape coordinates(indices.size());
  for (auto [i, element] : llvm::enumerate(*result.storage)) {
    double uncertainty = 0;
    for (auto [coordinate, index] : llvm::zip_equal(coordinates, dense)) {
      coordinate = index.data()[i].integer;
      uncertainty += index.data()[i].error;
    }
    element = uncertainty > 0 ? Number::undefined() : source.read(coordinates);
  }
  return result;
}
