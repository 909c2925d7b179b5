//===- Derivatives.cpp - Reference derivatives of scalar regions ----------===//
//
// The derivatives are difference quotients of the ops, so that they do not
// repeat the compiler's rules.
//
//===----------------------------------------------------------------------===//

#include "Derivatives.h"
#include "Arithmetic.h"
#include "Softmax.h"
#include "tilecore/Dialect/DerivativeOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

/// Returns the derivative of the owner of `operand` by it.
static Tensor computePartial(const Frame &frame, OpOperand &operand,
                             const Shape &shape) {
  Operation *op = operand.getOwner();
  unsigned index = operand.getOperandNumber();
  auto makeConstant = [&](double x) {
    return Tensor::splat(Number::ofReal(x), shape);
  };
  // A difference quotient of these would be lost in rounding, or infinite.
  if (isa<arith::AddFOp, arith::SubFOp, arith::TruncFOp>(op) ||
      (isa<math::FmaOp>(op) && index == 2))
    return makeConstant(isa<arith::SubFOp>(op) && index == 1 ? -1 : 1);
  if (isa<math::CeilOp, math::FloorOp, math::RoundEvenOp, math::TruncOp>(op))
    return makeConstant(0);
  SmallVector<Tensor> operands = frame.getTensors(op->getOperands());
  if (isa<arith::SelectOp>(op))
    return applyElementwise(op, {operands[0].broadcast(shape),
                                 makeConstant(index == 1),
                                 makeConstant(index == 2)});
  Tensor center = operands[index].broadcast(shape).makeDense();
  auto getStep = [&](int64_t i) {
    return std::max(1e-5 * std::abs(center.data()[i].real), 1e-12);
  };
  auto evaluate = [&](double direction) {
    operands[index] = Tensor::create(shape);
    for (int64_t i = 0; i < center.size(); ++i)
      operands[index].data()[i] =
          Number::ofReal(center.data()[i].real + direction * getStep(i));
    return applyElementwise(op, operands).makeDense();
  };
  Tensor upper = evaluate(1), lower = evaluate(-1);
  Tensor partial = Tensor::create(shape);
  for (int64_t i = 0; i < center.size(); ++i) {
    double quotient =
        (upper.data()[i].real - lower.data()[i].real) / (2 * getStep(i));
    // A kernel's operands may have only the precision of f16.
    partial.data()[i] =
        Number::ofReal(quotient, 0x1p-10 * std::abs(quotient) + 0x1p-20);
  }
  return partial;
}

/// Differentiates `region` at the values that it has in `frame`.
static Derivatives backpropagate(const Frame &frame, Region &region,
                                 const Shape &shape) {
  Derivatives derivatives;
  derivatives[region.front().getTerminator()->getOperand(0)] =
      Tensor::create(shape, Number::ofReal(1));
  for (Operation &op : llvm::reverse(region.front().without_terminator())) {
    if (!derivatives.contains(op.getResult(0)))
      continue;
    Tensor outer = derivatives.at(op.getResult(0));
    for (OpOperand &operand : op.getOpOperands()) {
      if (!isa<FloatType>(operand.get().getType()))
        continue;
      Tensor partial = computePartial(frame, operand, shape).makeDense();
      Tensor &sum =
          derivatives.try_emplace(operand.get(), Tensor::create(shape))
              .first->second;
      for (int64_t i : llvm::seq(sum.size()))
        sum.data()[i] = sum.data()[i] + outer.data()[i] * partial.data()[i];
    }
  }
  return derivatives;
}

Derivatives interpreter::differentiate(const Frame &frame, Region &region,
                                       const Tensor &argument,
                                       function_ref<void(const Tensor &)> run) {
  Tensor center = argument.makeDense();
  auto differentiateAt = [&](double direction) {
    Tensor point = Tensor::create(center.shape);
    for (int64_t i : llvm::seq(center.size())) {
      Number x = center.data()[i];
      point.data()[i] = Number::ofReal(x.real + direction * x.error, x.error);
    }
    run(point);
    return backpropagate(frame, region, center.shape);
  };
  std::array ends{differentiateAt(-1), differentiateAt(1)};
  Derivatives derivatives = differentiateAt(0);
  for (auto &[value, derivative] : derivatives)
    for (const Derivatives &end : ends)
      for (int64_t i : llvm::seq(derivative.size()))
        derivative.data()[i].error +=
            std::abs(end.at(value).data()[i].real - derivative.data()[i].real);
  return derivatives;
}

bool interpreter::runDerivativeOp(Frame &frame, Operation *op) {
  auto derivativeOp = dyn_cast<DerivativeOp>(op);
  if (!derivativeOp)
    return false;
  Region &body = derivativeOp.getBody();
  // In the body of a linalg op, a value is a scalar or has the loops' shape.
  Shape shape;
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands())
      if (shape.empty() && !body.isAncestor(operand.getParentRegion()))
        shape = frame.getTensor(operand).shape;
  });
  auto getElements = [&](Value value) {
    return frame.getTensor(value).broadcast(shape).makeDense();
  };
  Frame inner(&frame);
  Derivatives derivatives =
      differentiate(inner, body, getElements(derivativeOp.getArgument()),
                    [&](const Tensor &point) { inner.run(body, {point}); });
  Tensor gradient = getElements(derivativeOp.getGradient());
  Tensor result = Tensor::create(shape);
  if (auto it = derivatives.find(body.getArgument(0)); it != derivatives.end())
    for (int64_t i : llvm::seq(result.size()))
      result.data()[i] = gradient.data()[i] * it->second.data()[i];
  frame.set(derivativeOp, result);
  return true;
}
