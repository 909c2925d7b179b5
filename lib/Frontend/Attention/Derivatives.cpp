//===- Derivatives.cpp - Reverse-mode differentiation of elementwise ops --===//
//
// Where a function has no derivative, the rules are those of PyTorch.
//
//===----------------------------------------------------------------------===//

#include "Derivatives.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace tilecore;

static bool isFloat(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

static bool isPiecewiseConstant(Operation *op) {
  return isa<math::CeilOp, math::FloorOp, math::RoundEvenOp, math::TruncOp>(op);
}

bool tilecore::isDifferentiable(Operation *op) {
  using namespace arith;
  using namespace math;
  return isPiecewiseConstant(op) ||
         isa<AbsFOp, AddFOp, CmpFOp, CopySignOp, CosOp, DivFOp, ErfOp, Exp2Op,
             ExpM1Op, ExpOp, ExtFOp, FmaOp, FPToSIOp, FPToUIOp, Log1pOp, Log2Op,
             LogOp, MaximumFOp, MaxNumFOp, MinimumFOp, MinNumFOp, MulFOp,
             NegFOp, PowFOp, RemFOp, RsqrtOp, SelectOp, SinOp, SqrtOp, SubFOp,
             TanhOp, TruncFOp>(op);
}

static ExprValue convertToF32(TileBuilder &b, Value value) {
  ExprValue x(b, value);
  if (x.getBitWidth() <= 32)
    return x.widen();
  return {b,
          arith::TruncFOp::create(b, x.getTypeWithElement(b.getF32Type()), x)};
}

template <typename OpT>
static ExprValue applyUnary(TileBuilder &b, ExprValue x) {
  return {b, OpT::create(b, x)};
}

static ExprValue buildSign(ExprValue x) {
  return (x > 0).select(
      x.createConstant(1),
      (x < 0).select(x.createConstant(-1), x.createConstant(0)));
}

/// Returns the derivative of `op` at `x`, where it has the result `y`.
static ExprValue buildUnaryDerivative(TileBuilder &b, Operation *op,
                                      ExprValue x, ExprValue y) {
  using namespace math;
  ExprValue one = x.createConstant(1);
  return llvm::TypeSwitch<Operation *, ExprValue>(op)
      .Case([&](arith::NegFOp) { return x.createConstant(-1); })
      .Case([&](AbsFOp) { return buildSign(x); })
      .Case([&](CosOp) { return applyUnary<SinOp>(b, x) * -1; })
      .Case([&](SinOp) { return applyUnary<CosOp>(b, x); })
      .Case([&](ErfOp) {
        return applyUnary<ExpOp>(b, x * x * -1) *
               (2 * std::numbers::inv_sqrtpi);
      })
      .Case([&](ExpOp) { return y; })
      .Case([&](Exp2Op) { return y * std::numbers::ln2; })
      .Case([&](ExpM1Op) { return y + 1; })
      .Case([&](LogOp) { return one / x; })
      .Case([&](Log2Op) { return one / (x * std::numbers::ln2); })
      .Case([&](Log1pOp) { return one / (x + 1); })
      .Case([&](SqrtOp) { return one / (y * 2); })
      .Case([&](RsqrtOp) { return y * y * y * -0.5; })
      .Case([&](TanhOp) { return one - y * y; });
}

/// Returns the derivative of `op` by its operand `x`, which is the first if
/// `isFirst`. `other` is the other operand, and `y` the result.
static ExprValue buildBinaryDerivative(TileBuilder &b, Operation *op,
                                       bool isFirst, ExprValue x,
                                       ExprValue other, ExprValue y) {
  using namespace arith;
  ExprValue zero = x.createConstant(0), one = x.createConstant(1);
  return llvm::TypeSwitch<Operation *, ExprValue>(op)
      .Case([&](SubFOp) { return x.createConstant(isFirst ? 1 : -1); })
      .Case<MulFOp, math::FmaOp>([&](auto) { return other; })
      .Case([&](DivFOp) { return isFirst ? one / other : y / x * -1; })
      .Case([&](RemFOp) {
        return isFirst ? one : applyUnary<math::TruncOp>(b, other / x) * -1;
      })
      .Case<MaximumFOp, MaxNumFOp, MinimumFOp, MinNumFOp>([&](auto) {
        return equals(x, other).select(x.createConstant(0.5),
                                       equals(x, y).select(one, zero));
      })
      .Case([&](math::CopySignOp) {
        return isFirst ? buildSign(x) * buildSign(y) : zero;
      })
      .Case([&](math::PowFOp) {
        return equals(other, 0).select(
            zero, isFirst ? x.apply<math::PowFOp>(other - 1) * other
                          : y * applyUnary<math::LogOp>(b, other));
      });
}

/// Returns the gradient of `operand`, given that of its owner's result.
static ExprValue buildOperandGradient(TileBuilder &b, OpOperand &operand,
                                      ExprValue gradient) {
  Operation *op = operand.getOwner();
  unsigned index = operand.getOperandNumber();
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    ExprValue condition(b, select.getCondition());
    ExprValue zero = gradient.createConstant(0);
    return index == 1 ? condition.select(gradient, zero)
                      : condition.select(zero, gradient);
  }
  if (isa<SplatOp, BroadcastOp, arith::ExtFOp, arith::TruncFOp, arith::AddFOp>(
          op) ||
      (isa<math::FmaOp>(op) && index == 2))
    return gradient;
  ExprValue x = convertToF32(b, operand.get());
  ExprValue y = convertToF32(b, op->getResult(0));
  if (op->getNumOperands() == 1)
    return gradient * buildUnaryDerivative(b, op, x, y);
  ExprValue other = convertToF32(b, op->getOperand(1 - index));
  return gradient * buildBinaryDerivative(b, op, index == 0, x, other, y);
}

llvm::MapVector<Value, ExprValue>
tilecore::buildGradients(TileBuilder &b, ArrayRef<Operation *> ops,
                         Value result, ExprValue gradient,
                         function_ref<bool(Value)> isInput) {
  DenseSet<Value> dependents;
  auto isActive = [&](Value value) {
    return isInput(value) || dependents.contains(value);
  };
  for (Operation *op : ops)
    if (isFloat(op->getResult(0)) && !isPiecewiseConstant(op) &&
        llvm::any_of(op->getOperands(), isActive))
      dependents.insert(op->getResult(0));

  llvm::MapVector<Value, ExprValue> gradients;
  gradients[result] = gradient;
  for (Operation *op : llvm::reverse(ops)) {
    ExprValue resultGradient = gradients.lookup(op->getResult(0));
    if (!resultGradient || !dependents.contains(op->getResult(0)))
      continue;
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isActive(operand.get()))
        continue;
      ExprValue term = buildOperandGradient(b, operand, resultGradient);
      ExprValue &sum = gradients[operand.get()];
      sum = sum ? sum + term : term;
    }
  }
  gradients.remove_if([&](const auto &entry) { return !isInput(entry.first); });
  return gradients;
}
