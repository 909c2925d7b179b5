//===- HostExpressions.h - Integer arithmetic in a manifest ---------------===//
//
// The runtime evaluates signed 64-bit expressions. An i1 is 0 or 1. Any other
// integer of fewer bits is an expression whose low bits are correct, so
// addition and multiplication need no wrapping. An op that reads the sign
// extends its operands first, unless their ranges prove the extension
// redundant.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_COMPILER_HOSTEXPRESSIONS_H
#define TILECORE_COMPILER_HOSTEXPRESSIONS_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tilecore/Runtime/Manifest.h"

#include <map>

namespace tilecore {

/// Builds the expressions of a manifest, and deduplicates them.
class ExpressionBuilder {
public:
  using ExprId = runtime::ExprId;
  using Kind = runtime::Expr::Kind;

  const std::vector<runtime::Expr> &getExpressions() const {
    return expressions;
  }

  ExprId add(Kind kind, int64_t a = 0, int64_t b = 0, int64_t c = 0);
  ExprId getConstant(int64_t value) { return add(Kind::Constant, value); }
  ExprId buildNot(ExprId value) {
    return add(Kind::Equal, value, getConstant(0));
  }
  ExprId select(ExprId condition, ExprId trueValue, ExprId falseValue) {
    return trueValue == falseValue
               ? trueValue
               : add(Kind::Select, condition, trueValue, falseValue);
  }
  /// Returns the scalar argument `index` of `width` bits, signed or unsigned.
  ExprId addScalar(unsigned index, unsigned width);

  /// Returns the low `width` bits of `value`, as a signed or an unsigned
  /// integer.
  ExprId signExtend(ExprId value, unsigned width);
  ExprId zeroExtend(ExprId value, unsigned width);
  /// Returns `value` with either extension, as a kernel parameter of `width`
  /// bits accepts both.
  ExprId truncate(ExprId value, unsigned width);

  /// Returns the result of the integer op `op`, or nullopt if the runtime does
  /// not support it.
  std::optional<ExprId> evaluateInteger(mlir::Operation *op,
                                        llvm::ArrayRef<ExprId> operands);
  /// Like `evaluateInteger`, for an op that takes or gives an f32 or an f64.
  std::optional<ExprId> evaluateFloat(mlir::Operation *op,
                                      llvm::ArrayRef<ExprId> operands);
  /// Returns conditions that are all true unless the computation of `size`
  /// overflows.
  llvm::SmallVector<ExprId> buildOverflowChecks(ExprId size);

private:
  /// Inclusive bounds, wide enough for the product of two.
  struct Range {
    __int128 min = INT64_MIN, max = INT64_MAX;
  };

  Range inferRange(const runtime::Expr &expr) const;
  bool isWithin(ExprId value, __int128 min, __int128 max) const {
    return ranges[value].min >= min && ranges[value].max <= max;
  }
  bool isKnownNonNegative(ExprId value) const { return ranges[value].min >= 0; }

  ExprId buildIsNegative(ExprId value);
  ExprId buildXor(ExprId lhs, ExprId rhs);
  ExprId buildUnsignedLess(ExprId lhs, ExprId rhs);
  ExprId buildUnsignedQuotient(ExprId lhs, ExprId rhs);
  ExprId buildFloorQuotient(ExprId lhs, ExprId rhs);
  ExprId buildPowerOfTwo(ExprId exponent);
  ExprId buildComparison(mlir::arith::CmpIPredicate predicate, ExprId lhs,
                         ExprId rhs, unsigned width);
  ExprId buildFloatComparison(mlir::arith::CmpFPredicate predicate, ExprId lhs,
                              ExprId rhs);
  std::optional<ExprId> evaluateDouble(mlir::Operation *op, ExprId lhs,
                                       ExprId rhs);
  ExprId evaluateSigned(mlir::Operation *op, ExprId lhs, ExprId rhs);
  ExprId evaluateUnsigned(mlir::Operation *op, ExprId lhs, ExprId rhs);
  std::optional<ExprId> evaluateLowBits(mlir::Operation *op,
                                        llvm::ArrayRef<ExprId> operands);

  std::vector<runtime::Expr> expressions;
  std::vector<Range> ranges;
  std::map<std::pair<Kind, std::array<int64_t, 3>>, ExprId> cache;
  /// The operand of each expression that `signExtend` has built.
  std::map<ExprId, ExprId> unwrapped;
};

} // namespace tilecore

#endif // TILECORE_COMPILER_HOSTEXPRESSIONS_H
