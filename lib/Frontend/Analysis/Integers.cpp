//===- Integers.cpp - The integers of a function as polynomials -----------===//
//
// Integer ops wrap around and polynomials do not, so an op becomes a polynomial
// only where ranges show that the two agree.
//
//===----------------------------------------------------------------------===//

#include "Sizes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "tilecore/Transforms/HostOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore;
using arith::CmpIPredicate;

//===----------------------------------------------------------------------===//
// Ranges
//===----------------------------------------------------------------------===//

static long double getSignedLimit(unsigned width) {
  return std::ldexp(1.0L, int(width) - 1);
}

Sizes::Range Sizes::getSymbolRange(Symbol symbol) const {
  const Origin &origin = origins[symbol];
  if (!origin.value || isSize(symbol))
    return {0, static_cast<long double>(origin.value ? kMaxSize : origin.max)};
  Type type = origin.value.getType();
  if (type.isInteger(1))
    return {0, 1};
  // A call passes an index as an i32.
  long double limit =
      getSignedLimit(!type.isIndex() ? type.getIntOrFloatBitWidth()
                     : origin.value.getDefiningOp() ? 64
                                                    : 32);
  return {-limit, limit - 1};
}

/// Bounds the product of `factors` if they are sizes of one tensor.
long double Sizes::getProductLimit(ArrayRef<Symbol> factors) const {
  long double limit = HUGE_VALL;
  for (const Polynomial &unresolved : elementCounts) {
    Polynomial count = resolve(unresolved);
    // The terms of a difference of arbitrary integers can exceed it.
    if (count.hasNegativeCoefficient() &&
        !llvm::all_of(count.getSymbols(),
                      [&](Symbol symbol) { return isSize(symbol); }))
      continue;
    for (const auto &[symbols, coefficient] : count.getTerms())
      if (coefficient > 0 && std::ranges::includes(symbols, factors)) {
        int64_t maxProduct = kMaxElementCount / coefficient;
        limit = std::min<long double>(limit, maxProduct);
      }
  }
  return limit;
}

Sizes::Range Sizes::getRange(const Polynomial &value) const {
  auto multiply = [](Range a, Range b) {
    auto [min, max] = std::minmax(
        {a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
    return Range{min, max};
  };
  Range sum;
  for (const auto &[factors, coefficient] : value.getTerms()) {
    Range term{1, 1};
    for (Symbol symbol : factors)
      term = multiply(term, getSymbolRange(symbol));
    if (term.max > kMaxElementCount) {
      long double limit = getProductLimit(factors);
      term = {std::max(term.min, -limit), std::min(term.max, limit)};
    }
    auto scale = static_cast<long double>(coefficient);
    term = multiply(term, {scale, scale});
    sum = {sum.min + term.min, sum.max + term.max};
  }
  return sum;
}

bool Sizes::fitsWidth(const Polynomial &value, unsigned width) const {
  Range range = getRange(value);
  return range.min >= -getSignedLimit(width) &&
         range.max < getSignedLimit(width);
}

/// Returns true if `lhs >= rhs + margin` always holds, without wrapping.
bool Sizes::isAtLeast(const Polynomial &lhs, const Polynomial &rhs,
                      int64_t margin) const {
  // The coefficients of the difference must not wrap either.
  constexpr uint64_t kMaxCoefficient = uint64_t{1} << 61;
  return getRange(lhs).min >= getRange(rhs).max + margin ||
         (std::max(lhs.getMaxCoefficient(), rhs.getMaxCoefficient()) <
              kMaxCoefficient &&
          isNonNegative(lhs - rhs - margin));
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

std::optional<Polynomial> Sizes::foldComparison(CmpIPredicate predicate,
                                                const Polynomial &lhs,
                                                const Polynomial &rhs) const {
  using enum CmpIPredicate;
  if (lhs != rhs &&
      (!fitsWidth(lhs, 64) || !fitsWidth(rhs, 64) ||
       (predicate > sge && !(isNonNegative(lhs) && isNonNegative(rhs)))))
    return std::nullopt;
  // The predicate must have the same result for every possible sign of the
  // difference.
  int low = isAtLeast(lhs, rhs, 1) ? 1 : isAtLeast(lhs, rhs) - 1;
  int high = isAtLeast(rhs, lhs, 1) ? -1 : !isAtLeast(rhs, lhs);
  auto evaluatePredicate = [&](int sign) {
    return arith::applyCmpPredicate(predicate, APInt(8, sign + 1), APInt(8, 1));
  };
  for (int sign = low; sign < high; ++sign)
    if (evaluatePredicate(sign) != evaluatePredicate(high))
      return std::nullopt;
  return Polynomial(evaluatePredicate(high));
}

/// Returns the result of `op` on `operands`, before it wraps around.
std::optional<Polynomial>
Sizes::evaluateArithmetic(Operation *op, const Polynomials &operands) const {
  using namespace arith;
  using Result = std::optional<Polynomial>;
  auto areExact = [&] {
    return llvm::all_of(operands, [&](const Polynomial &operand) {
      return fitsWidth(operand, 64) &&
             (!isa<DivUIOp, RemUIOp>(op) || isNonNegative(operand));
    });
  };
  auto divide = [&] {
    return operands[1] == 1 || areExact() ? operands[0].divide(operands[1])
                                          : Result();
  };
  return TypeSwitch<Operation *, Result>(op)
      .Case<IndexCastOp, ExtSIOp, TruncIOp>([&](auto) { return operands[0]; })
      .Case<IndexCastUIOp, ExtUIOp>([&](auto) {
        return isNonNegative(operands[0]) ? operands[0] : Result();
      })
      .Case([&](AddIOp) { return operands[0] + operands[1]; })
      .Case([&](SubIOp) { return operands[0] - operands[1]; })
      .Case([&](MulIOp) { return operands[0] * operands[1]; })
      .Case<DivSIOp, DivUIOp, CeilDivSIOp, FloorDivSIOp>(
          [&](auto) { return divide(); })
      .Case<RemSIOp, RemUIOp>(
          [&](auto) { return divide() ? Result(0) : Result(); })
      .Case<MinSIOp, MaxSIOp>([&](auto) -> Result {
        for (unsigned larger : {0, 1})
          if (isAtLeast(operands[larger], operands[1 - larger]) && areExact())
            return operands[isa<MaxSIOp>(op) ? larger : 1 - larger];
        return std::nullopt;
      })
      .Default(std::nullopt);
}

std::optional<Polynomial> Sizes::evaluate(Operation *op, Lookup lookup) const {
  using namespace arith;
  using Result = std::optional<Polynomial>;
  Type type = op->getResultTypes()[0];
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return type.isInteger(1) ? Result(constant.getBoolValue())
                             : Result(constant.trySExtValue());
  Polynomials operands;
  for (Value operand : op->getOperands()) {
    Result polynomial =
        operand.getType().isIntOrIndex() ? lookup(operand) : Result();
    if (!polynomial || polynomial->isLarge())
      return std::nullopt;
    operands.push_back(*polynomial);
  }
  if (isa<SelectOp>(op))
    return operands[0] == 1 || operands[1] == operands[2] ? operands[1]
           : operands[0] == 0                             ? operands[2]
                                                          : Result();
  bool hasI1Operand =
      !operands.empty() && op->getOperandTypes()[0].isInteger(1);
  if (hasI1Operand && isa<AndIOp, OrIOp>(op)) {
    Polynomial identity = isa<AndIOp>(op);
    if (operands[0] == identity || operands[1] == 1 - identity)
      return operands[1];
    return operands[1] == identity || operands[0] == 1 - identity ? operands[0]
                                                                  : Result();
  }
  if (hasI1Operand)
    return isa<ExtUIOp, IndexCastUIOp>(op) ? operands[0] : Result();
  if (auto comparison = dyn_cast<CmpIOp>(op))
    return foldComparison(comparison.getPredicate(), operands[0], operands[1]);
  if (!type.isIndex() && !type.isInteger(64) && !type.isInteger(32))
    return std::nullopt;
  Result result = evaluateArithmetic(op, operands);
  auto flags = dyn_cast<ArithIntegerOverflowFlagsInterface>(op);
  bool mayWrap = type.isInteger(32) && !(flags && flags.hasNoSignedWrap());
  return result && mayWrap && !fitsWidth(*result, 32) ? Result() : result;
}

bool Sizes::hasHostOperands(Operation *op) const {
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return operand.getType().isIntOrIndex() ? isHostComputable(get(operand))
                                            : hostFloats.contains(operand);
  });
}

Polynomial Sizes::inferInteger(Operation *op) {
  Origin origin{op->getResult(0)};
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    Polynomials shape = getShape(dim.getSource());
    if (size_t index = dim.getConstantIndex().value_or(-1);
        index < shape.size())
      return shape[index];
  }
  if (!isa_and_present<arith::ArithDialect>(op->getDialect()) ||
      !llvm::all_of(op->getOperandTypes(),
                    [](Type type) { return type.isIntOrIndex(); })) {
    origin.isHostComputable = isHostFloatOp(op) && hasHostOperands(op);
    return Polynomial::fromSymbol(addOrigin(origin));
  }
  if (auto polynomial = evaluate(op, [&](Value value) { return get(value); }))
    return *polynomial;
  for (Value operand : op->getOperands()) {
    origin.operands.push_back(get(operand));
    origin.isHostComputable &= isHostComputable(origin.operands.back());
  }
  // The result type distinguishes casts.
  Attribute identity =
      ArrayAttr::get(op->getContext(), {op->getAttrDictionary(),
                                        TypeAttr::get(origin.value.getType())});
  auto [entry, isNew] = opaqueSymbols.try_emplace(
      {op->getName().getAsOpaquePointer(), identity.getAsOpaquePointer(),
       origin.operands});
  if (isNew)
    entry->second = addOrigin(origin);
  return Polynomial::fromSymbol(entry->second);
}
