//===- GuardUndefined.cpp - Defined results for all operands --------------===//
//
// Poison in a coordinate lets LLVM delete the bounds check of its access, so no
// op may produce it. The results are those of NumPy where it defines them, and
// the reference interpreter's everywhere.
//
//===----------------------------------------------------------------------===//

#include "ScalarOps.h"

#include "tilecore/Analysis/Execution.h"
#include "tilecore/Dialect/Division.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace arith;

static Value createInteger(TileBuilder &b, Type type, int64_t value) {
  return ConstantIntOp::create(b, type, value);
}

/// Replaces the result of `op` with `alternative` where `condition` is true.
/// Returns the select, whose unselected operand may be poison.
static Operation *overrideResult(Operation *op, Value condition,
                                 Value alternative) {
  TileBuilder b(op);
  b.setInsertionPointAfter(op);
  auto select = SelectOp::create(b, condition, alternative, op->getResult(0));
  op->getResult(0).replaceAllUsesExcept(select, select);
  return select;
}

/// An amount outside [0, width) shifts all bits out.
static void guardShift(Operation *op) {
  Value amount = op->getOperand(1);
  Type type = amount.getType();
  int64_t width = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  if (APInt constant;
      matchPattern(amount, m_ConstantInt(&constant)) && constant.ult(width))
    return;
  TileBuilder b(op);
  Value maxAmount = createInteger(b, type, width - 1);
  if (isa<ShRSIOp>(op)) {
    op->setOperand(1, b.apply<MinUIOp>(amount, maxAmount));
    return;
  }
  // LLVM 22.1.8 folds a select of the result into PTX's shift, which reads only
  // the low 32 bits of an i64 amount. So the select is on the operand.
  Value isTooLarge = b.compare(CmpIPredicate::ugt, amount, maxAmount);
  op->setOperand(
      0, b.select(isTooLarge, createInteger(b, type, 0), op->getOperand(0)));
  op->setOperand(1, b.apply<AndIOp>(amount, maxAmount));
}

/// A divisor of 0 gives 0, and the minimum integer divided by -1 wraps.
static void guardDivision(Operation *op) {
  if (op->removeAttr(kPositiveDivisorAttrName))
    return;
  Value divisor = op->getOperand(1);
  Type type = divisor.getType();
  bool isSigned = isa<DivSIOp, CeilDivSIOp, FloorDivSIOp, RemSIOp>(op);
  if (APInt constant; matchPattern(divisor, m_ConstantInt(&constant)) &&
                      !constant.isZero() && !(isSigned && constant.isAllOnes()))
    return;
  TileBuilder b(op);
  Value zero = createInteger(b, type, 0), one = createInteger(b, type, 1);
  Value isSpecial = isSigned ? b.compare(CmpIPredicate::ule,
                                         b.apply<AddIOp>(divisor, one), one)
                             : b.compare(CmpIPredicate::eq, divisor, zero);
  op->setOperand(1, b.select(isSpecial, one, divisor));
  // For divisors of 0 and -1, the remainder is 0 and the quotient the product.
  if (!isa<RemSIOp, RemUIOp>(op))
    overrideResult(op, isSpecial,
                   isSigned ? b.apply<MulIOp>(op->getOperand(0), divisor)
                            : zero);
}

/// A float outside the integer's range saturates, and NaN gives 0.
static void guardConversion(Operation *op) {
  TileBuilder b(op);
  // f16 cannot represent the bounds.
  if (op->getOperandTypes()[0].getIntOrFloatBitWidth() < 32)
    op->setOperand(0, ExtFOp::create(b, b.getF32Type(), op->getOperand(0)));
  Value source = op->getOperand(0);
  Type type = op->getResultTypes()[0];
  unsigned width = type.getIntOrFloatBitWidth();
  bool isSigned = isa<FPToSIOp>(op);
  double limit = std::ldexp(1.0, int(width) - isSigned);
  // LLVM 22 cannot select a conversion of a 16-bit float to i1 for gfx11.
  if (width == 1) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfter(op);
    Value wide = op->getResult(0);
    wide.setType(b.getI32Type());
    op = TruncIOp::create(b, type, wide);
    wide.replaceAllUsesExcept(op->getResult(0), op);
  }
  auto overrideIf = [&](CmpFPredicate predicate, double bound,
                        const APInt &result) {
    Value constant =
        ConstantOp::create(b, b.getFloatAttr(source.getType(), bound));
    Value condition = CmpFOp::create(b, predicate, source, constant);
    op = overrideResult(op, condition,
                        ConstantOp::create(b, b.getIntegerAttr(type, result)));
  };
  overrideIf(CmpFPredicate::OGE, limit,
             isSigned ? APInt::getSignedMaxValue(width)
                      : APInt::getMaxValue(width));
  if (isSigned)
    overrideIf(CmpFPredicate::OLE, -limit, APInt::getSignedMinValue(width));
  overrideIf(isSigned ? CmpFPredicate::UNO : CmpFPredicate::ULE, 0,
             APInt::getZero(width));
}

/// Removes the flags that make a result poison if their assumption is false.
static void dropPoisonFlags(Operation *op) {
  MLIRContext *context = op->getContext();
  if (auto flagged = dyn_cast<ArithIntegerOverflowFlagsInterface>(op);
      flagged && (flagged.hasNoSignedWrap() || flagged.hasNoUnsignedWrap()))
    op->setAttr(
        flagged.getIntegerOverflowAttrName(),
        IntegerOverflowFlagsAttr::get(context, IntegerOverflowFlags::none));
  constexpr FastMathFlags kFinite = FastMathFlags::nnan | FastMathFlags::ninf;
  if (auto flagged = dyn_cast<ArithFastMathInterface>(op))
    if (FastMathFlagsAttr flags = flagged.getFastMathFlagsAttr();
        flags && bitEnumContainsAny(flags.getValue(), kFinite))
      op->setAttr(flagged.getFastMathAttrName(),
                  FastMathFlagsAttr::get(
                      context, bitEnumClear(flags.getValue(), kFinite)));
  llvm::TypeSwitch<Operation *>(op).Case<DivSIOp, DivUIOp, ShRSIOp, ShRUIOp>(
      [](auto exact) { exact.setIsExact(false); });
}

void tilecore::guardUndefinedResults(func::FuncOp kernel) {
  for (Operation *op : collectOps<Operation *>(kernel)) {
    dropPoisonFlags(op);
    if (isa<ShLIOp, ShRSIOp, ShRUIOp>(op))
      guardShift(op);
    else if (isa<DivSIOp, DivUIOp, CeilDivSIOp, CeilDivUIOp, FloorDivSIOp,
                 RemSIOp, RemUIOp>(op))
      guardDivision(op);
    else if (isa<FPToSIOp, FPToUIOp>(op))
      guardConversion(op);
  }
}
