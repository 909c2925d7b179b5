//===- HostExpressions.cpp - Integer arithmetic in a manifest -------------===//

#include "HostExpressions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "tilecore/Transforms/HostOps.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tilecore;
using runtime::ExprId;

//===----------------------------------------------------------------------===//
// Expressions and their ranges
//===----------------------------------------------------------------------===//

ExpressionBuilder::Range
ExpressionBuilder::inferRange(const runtime::Expr &expr) const {
  auto [first, second, third] = expr.operands;
  auto getHull = [](std::initializer_list<__int128> values) {
    auto [min, max] = std::minmax(values);
    return min >= INT64_MIN && max <= INT64_MAX ? Range{min, max} : Range{};
  };
  if (expr.kind == Kind::Constant)
    return {first, first};
  if (expr.kind == Kind::Size)
    return {0, runtime::Manifest::kMaxSize};
  if (expr.kind == Kind::MultiprocessorCount)
    return {0, INT32_MAX};
  if (expr.kind < Kind::Add)
    return {};
  Range a = ranges[first], b = ranges[second];
  switch (expr.kind) {
  case Kind::Add:
    return getHull({a.min + b.min, a.max + b.max});
  case Kind::Sub:
    return getHull({a.min - b.max, a.max - b.min});
  case Kind::Mul:
    return getHull(
        {a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
  case Kind::Div:
  case Kind::CeilDiv:
    if (b.min > 0)
      return getHull(
          {0, a.min / b.min,
           (a.max + (expr.kind == Kind::Div ? 0 : b.min - 1)) / b.min});
    return b.min == 0 ? getHull({0, a.min, a.max})
                      : getHull({a.min, a.max, -a.min, -a.max});
  case Kind::Rem: {
    __int128 limit = std::max(-b.min, b.max);
    return getHull({0, std::max(a.min, -limit), std::min(a.max, limit)});
  }
  case Kind::Min:
    return {std::min(a.min, b.min), std::min(a.max, b.max)};
  case Kind::Max:
    return {std::max(a.min, b.min), std::max(a.max, b.max)};
  case Kind::And:
    if (a.min < 0 && b.min < 0)
      return {};
    return {0, std::min(a.min < 0 ? b.max : a.max, b.min < 0 ? a.max : b.max)};
  case Kind::Or:
    if (a.min < 0 || b.min < 0)
      return {};
    return {0, llvm::NextPowerOf2(uint64_t(a.max | b.max)) - 1};
  case Kind::Select:
    return getHull({b.min, b.max, ranges[third].min, ranges[third].max});
  case Kind::Equal:
  case Kind::Less:
  case Kind::DoubleEqual:
  case Kind::DoubleLess:
    return {0, 1};
  default:
    return {};
  }
}

ExprId ExpressionBuilder::add(Kind kind, int64_t a, int64_t b, int64_t c) {
  auto next = ExprId(expressions.size());
  if (kind != Kind::Workspace)
    if (auto [entry, isNew] = cache.try_emplace({kind, {a, b, c}}, next);
        !isNew)
      return entry->second;
  expressions.push_back({kind, {a, b, c}});
  ranges.push_back(inferRange(expressions.back()));
  return next;
}

ExprId ExpressionBuilder::addScalar(unsigned index, unsigned width) {
  ExprId scalar = add(Kind::Scalar, index);
  if (width < 64)
    ranges[scalar] = {llvm::minIntN(width), llvm::maxUIntN(width)};
  return scalar;
}

ExprId ExpressionBuilder::zeroExtend(ExprId value, unsigned width) {
  if (width == 64 || isWithin(value, 0, llvm::maxUIntN(width)))
    return value;
  return add(Kind::And, value, getConstant(int64_t(llvm::maxUIntN(width))));
}

ExprId ExpressionBuilder::signExtend(ExprId value, unsigned width) {
  if (isWithin(value, llvm::minIntN(width), llvm::maxIntN(width)))
    return value;
  ExprId min = getConstant(llvm::minIntN(width));
  ExprId wrapped =
      add(Kind::Add, zeroExtend(add(Kind::Sub, value, min), width), min);
  if (width > 1)
    unwrapped[wrapped] = value;
  return wrapped;
}

ExprId ExpressionBuilder::truncate(ExprId value, unsigned width) {
  return isWithin(value, llvm::minIntN(width), llvm::maxUIntN(width))
             ? value
             : zeroExtend(value, width);
}

SmallVector<ExprId> ExpressionBuilder::buildOverflowChecks(ExprId size) {
  SmallVector<ExprId> checks;
  llvm::SetVector<ExprId> slice;
  slice.insert(size);
  for (size_t i = 0; i < slice.size(); ++i) {
    runtime::Expr expr = expressions[slice[i]];
    if (auto entry = unwrapped.find(slice[i]); entry != unwrapped.end()) {
      checks.push_back(add(Kind::Equal, entry->first, entry->second));
      slice.insert(entry->second);
    } else if (llvm::is_contained({Kind::Add, Kind::Sub, Kind::Mul, Kind::Div,
                                   Kind::CeilDiv, Kind::Min, Kind::Max},
                                  expr.kind)) {
      slice.insert(expr.operands[0]);
      slice.insert(expr.operands[1]);
    }
  }
  return checks;
}

//===----------------------------------------------------------------------===//
// Operations on 64 bits that the runtime lacks
//===----------------------------------------------------------------------===//

ExprId ExpressionBuilder::buildIsNegative(ExprId value) {
  return add(Kind::Less, value, getConstant(0));
}

ExprId ExpressionBuilder::buildXor(ExprId lhs, ExprId rhs) {
  if (isWithin(lhs, 0, 1) && isWithin(rhs, 0, 1))
    return buildNot(add(Kind::Equal, lhs, rhs));
  ExprId either = add(Kind::Or, lhs, rhs);
  return add(Kind::Sub, either, add(Kind::And, lhs, rhs));
}

ExprId ExpressionBuilder::buildUnsignedLess(ExprId lhs, ExprId rhs) {
  if (!isKnownNonNegative(lhs) || !isKnownNonNegative(rhs)) {
    lhs = add(Kind::Add, lhs, getConstant(INT64_MIN));
    rhs = add(Kind::Add, rhs, getConstant(INT64_MIN));
  }
  return add(Kind::Less, lhs, rhs);
}

/// Returns `lhs / rhs`, unsigned. Twice the quotient of `lhs / 2` is at most 1
/// too small. A divisor of 0 gives 0, as in the runtime's signed division.
ExprId ExpressionBuilder::buildUnsignedQuotient(ExprId lhs, ExprId rhs) {
  if (isKnownNonNegative(lhs) && isKnownNonNegative(rhs))
    return add(Kind::Div, lhs, rhs);
  ExprId zero = getConstant(0), two = getConstant(2);
  ExprId half = add(Kind::Div, add(Kind::And, lhs, getConstant(-2)), two);
  half = add(Kind::And, half, getConstant(INT64_MAX));
  ExprId estimate = add(Kind::Mul, add(Kind::Div, half, rhs), two);
  estimate = select(buildIsNegative(rhs), zero, estimate);
  ExprId remainder = add(Kind::Sub, lhs, add(Kind::Mul, estimate, rhs));
  return select(
      rhs,
      add(Kind::Add, estimate, buildNot(buildUnsignedLess(remainder, rhs))),
      zero);
}

ExprId ExpressionBuilder::buildFloorQuotient(ExprId lhs, ExprId rhs) {
  if (isKnownNonNegative(lhs) && isKnownNonNegative(rhs))
    return add(Kind::Div, lhs, rhs);
  ExprId isInexact = buildNot(buildNot(add(Kind::Rem, lhs, rhs)));
  return add(Kind::Sub, add(Kind::CeilDiv, lhs, rhs), isInexact);
}

/// Returns 2^`exponent`, or 0 if the unsigned `exponent` is 64 or more.
ExprId ExpressionBuilder::buildPowerOfTwo(ExprId exponent) {
  if (Range range = ranges[exponent];
      range.min == range.max && isWithin(exponent, 0, 63))
    return getConstant(int64_t{1} << range.min);
  ExprId power = buildUnsignedLess(exponent, getConstant(64));
  for (int64_t bit = 1; bit < 64; bit *= 2) {
    ExprId product = add(Kind::Mul, power, getConstant(int64_t{1} << bit));
    power = select(add(Kind::And, exponent, getConstant(bit)), product, power);
  }
  return power;
}

//===----------------------------------------------------------------------===//
// The ops of arith
//===----------------------------------------------------------------------===//

ExprId ExpressionBuilder::buildComparison(arith::CmpIPredicate predicate,
                                          ExprId lhs, ExprId rhs,
                                          unsigned width) {
  using enum arith::CmpIPredicate;
  bool isEquality = predicate == eq || predicate == ne;
  bool isUnsigned = predicate > sge || (isEquality && width == 1);
  for (ExprId *operand : {&lhs, &rhs})
    *operand =
        isUnsigned ? zeroExtend(*operand, width) : signExtend(*operand, width);
  if (llvm::is_contained({sgt, sle, ugt, ule}, predicate))
    std::swap(lhs, rhs);
  ExprId result = isEquality   ? add(Kind::Equal, lhs, rhs)
                  : isUnsigned ? buildUnsignedLess(lhs, rhs)
                               : add(Kind::Less, lhs, rhs);
  return llvm::is_contained({ne, sle, sge, ule, uge}, predicate)
             ? buildNot(result)
             : result;
}

/// Evaluates `op` on the sign-extended operands `lhs` and `rhs`.
ExprId ExpressionBuilder::evaluateSigned(Operation *op, ExprId lhs,
                                         ExprId rhs) {
  using namespace arith;
  if (isa<FloorDivSIOp>(op))
    return buildFloorQuotient(lhs, rhs);
  if (isa<ShRSIOp>(op)) {
    // A negative integer shifts as its complement does.
    ExprId sign = add(Kind::Sub, getConstant(0), buildIsNegative(lhs));
    ExprId power = buildPowerOfTwo(rhs);
    return buildXor(add(Kind::Div, buildXor(lhs, sign), power), sign);
  }
  return add(isa<DivSIOp>(op)       ? Kind::Div
             : isa<CeilDivSIOp>(op) ? Kind::CeilDiv
             : isa<RemSIOp>(op)     ? Kind::Rem
             : isa<MinSIOp>(op)     ? Kind::Min
                                    : Kind::Max,
             lhs, rhs);
}

/// Evaluates `op` on the zero-extended operands `lhs` and `rhs`.
ExprId ExpressionBuilder::evaluateUnsigned(Operation *op, ExprId lhs,
                                           ExprId rhs) {
  using namespace arith;
  if (isa<MinUIOp>(op))
    return select(buildUnsignedLess(lhs, rhs), lhs, rhs);
  if (isa<MaxUIOp>(op))
    return select(buildUnsignedLess(lhs, rhs), rhs, lhs);
  if (isa<ShRUIOp>(op))
    return buildUnsignedQuotient(lhs, buildPowerOfTwo(rhs));
  if (isa<DivUIOp>(op))
    return buildUnsignedQuotient(lhs, rhs);
  if (isKnownNonNegative(lhs) && isKnownNonNegative(rhs))
    return add(isa<RemUIOp>(op) ? Kind::Rem : Kind::CeilDiv, lhs, rhs);
  ExprId quotient = buildUnsignedQuotient(lhs, rhs);
  ExprId remainder = add(Kind::Sub, lhs, add(Kind::Mul, quotient, rhs));
  remainder = select(rhs, remainder, getConstant(0));
  return isa<RemUIOp>(op)
             ? remainder
             : add(Kind::Add, quotient, buildNot(buildNot(remainder)));
}

std::optional<ExprId>
ExpressionBuilder::evaluateLowBits(Operation *op, ArrayRef<ExprId> operands) {
  using namespace arith;
  unsigned width = op->getOperandTypes()[0].getIntOrFloatBitWidth();
  ExprId lhs = operands.front(), rhs = operands.back();
  if (isa<AddIOp, SubIOp, MulIOp, AndIOp, OrIOp>(op))
    return add(isa<AddIOp>(op)   ? Kind::Add
               : isa<SubIOp>(op) ? Kind::Sub
               : isa<MulIOp>(op) ? Kind::Mul
               : isa<AndIOp>(op) ? Kind::And
                                 : Kind::Or,
               lhs, rhs);
  if (isa<XOrIOp>(op))
    return buildXor(lhs, rhs);
  if (isa<ShLIOp>(op))
    return add(Kind::Mul, lhs, buildPowerOfTwo(zeroExtend(rhs, width)));
  if (isa<TruncIOp>(op))
    return lhs;
  if (isa<ExtUIOp>(op))
    return zeroExtend(lhs, width);
  if (isa<ExtSIOp>(op))
    return signExtend(lhs, width);
  if (auto comparison = dyn_cast<CmpIOp>(op))
    return buildComparison(comparison.getPredicate(), lhs, rhs, width);
  if (isa<DivSIOp, CeilDivSIOp, FloorDivSIOp, RemSIOp, MinSIOp, MaxSIOp,
          ShRSIOp>(op)) {
    lhs = signExtend(lhs, width);
    return evaluateSigned(op, lhs, signExtend(rhs, width));
  }
  if (isa<DivUIOp, CeilDivUIOp, RemUIOp, MinUIOp, MaxUIOp, ShRUIOp>(op)) {
    lhs = zeroExtend(lhs, width);
    return evaluateUnsigned(op, lhs, zeroExtend(rhs, width));
  }
  return std::nullopt;
}

std::optional<ExprId>
ExpressionBuilder::evaluateInteger(Operation *op, ArrayRef<ExprId> operands) {
  auto isSupported = [](Type type) {
    return type.isSignlessInteger() && type.getIntOrFloatBitWidth() >= 1 &&
           type.getIntOrFloatBitWidth() <= 64;
  };
  if (op->getNumResults() != 1 || !isSupported(op->getResultTypes()[0]) ||
      !llvm::all_of(op->getOperandTypes(), isSupported))
    return std::nullopt;
  bool isBoolean = op->getResultTypes()[0].isInteger(1);
  if (APInt value; matchPattern(op, m_ConstantInt(&value)))
    return getConstant(isBoolean ? value.getBoolValue() : value.getSExtValue());
  std::optional<ExprId> result =
      operands.empty() ? std::nullopt : evaluateLowBits(op, operands);
  return result && isBoolean ? zeroExtend(*result, 1) : result;
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

ExprId ExpressionBuilder::buildFloatComparison(arith::CmpFPredicate predicate,
                                               ExprId lhs, ExprId rhs) {
  ExprId less = add(Kind::DoubleLess, lhs, rhs),
         equal = add(Kind::DoubleEqual, lhs, rhs),
         greater = add(Kind::DoubleLess, rhs, lhs);
  ExprId unordered =
      buildNot(add(Kind::Or, add(Kind::Or, less, equal), greater));
  // Each outcome is paired with a right-hand side that gives it against 0.
  ExprId result = getConstant(0);
  for (auto [outcome, example] :
       {std::pair(less, 1.0), std::pair(equal, 0.0), std::pair(greater, -1.0),
        std::pair(unordered, std::nan(""))})
    if (arith::applyCmpPredicate(predicate, APFloat(0.0), APFloat(example)))
      result = add(Kind::Or, result, outcome);
  return result;
}

/// Evaluates `op` on its first and last operand, with all floats as f64.
std::optional<ExprId>
ExpressionBuilder::evaluateDouble(Operation *op, ExprId lhs, ExprId rhs) {
  using namespace arith;
  auto negate = [&](ExprId value) {
    return add(Kind::Add, value, getConstant(INT64_MIN));
  };
  return TypeSwitch<Operation *, std::optional<ExprId>>(op)
      .Case<ExtFOp, TruncFOp>([&](auto) { return lhs; })
      .Case([&](SIToFPOp cast) {
        return add(
            Kind::IntegerToDouble,
            signExtend(lhs, cast.getIn().getType().getIntOrFloatBitWidth()));
      })
      .Case([&](FPToSIOp) { return add(Kind::DoubleToInteger, lhs); })
      .Case([&](AddFOp) { return add(Kind::DoubleAdd, lhs, rhs); })
      .Case([&](SubFOp) { return add(Kind::DoubleAdd, lhs, negate(rhs)); })
      .Case([&](MulFOp) { return add(Kind::DoubleMul, lhs, rhs); })
      .Case([&](DivFOp) { return add(Kind::DoubleDiv, lhs, rhs); })
      .Case([&](NegFOp) { return negate(lhs); })
      .Case([&](CmpFOp comparison) {
        return buildFloatComparison(comparison.getPredicate(), lhs, rhs);
      })
      .Case([&](math::FloorOp) { return add(Kind::DoubleFloor, lhs); })
      .Case([&](math::CeilOp) {
        return negate(add(Kind::DoubleFloor, negate(lhs)));
      })
      .Case([&](math::SqrtOp) { return add(Kind::DoubleSqrt, lhs); })
      .Default(std::nullopt);
}

/// Computing in f64 and rounding to f32 gives the correctly rounded f32.
std::optional<ExprId>
ExpressionBuilder::evaluateFloat(Operation *op, ArrayRef<ExprId> operands) {
  if (!isHostFloatOp(op))
    return std::nullopt;
  if (APFloat value(0.0); matchPattern(op, m_ConstantFloat(&value)))
    return getConstant(int64_t(value.bitcastToAPInt().getZExtValue()));
  auto widen = [&](ExprId value) {
    return op->getOperandTypes()[0].isF32() ? add(Kind::FloatToDouble, value)
                                            : value;
  };
  ExprId lhs = widen(operands.front()), rhs = widen(operands.back());
  std::optional<ExprId> result = evaluateDouble(op, lhs, rhs);
  Type type = op->getResultTypes()[0];
  if (result && type.isInteger(1))
    return zeroExtend(*result, 1);
  return result && type.isF32() ? add(Kind::DoubleToFloat, *result) : result;
}
