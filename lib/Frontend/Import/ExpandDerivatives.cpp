//===- ExpandDerivatives.cpp - Expansion of tile.derivative ---------------===//

#include "../Attention/Derivatives.h"
#include "tilecore/Analysis/Accesses.h"
#include "tilecore/Dialect/DerivativeOps.h"
#include "tilecore/Frontend/Passes.h"

namespace tilecore {
#define GEN_PASS_DEF_EXPANDDERIVATIVES
#include "tilecore/Frontend/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

static LogicalResult expandDerivative(DerivativeOp op) {
  Block &body = op.getBody().front();
  Value argument = body.getArgument(0);
  Operation *yield = body.getTerminator();
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  for (Operation *inner : ops)
    if (!isDifferentiable(inner) &&
        llvm::any_of(inner->getOperands(), [&](Value operand) {
          return isa<FloatType>(operand.getType()) &&
                 dependsOn(operand, argument);
        }))
      return inner->emitOpError("has no derivative");

  TileBuilder b(yield);
  ExprValue gradient =
      buildGradients(b, ops, yield->getOperand(0), {b, op.getGradient()},
                     [&](Value value) { return value == argument; })
          .lookup(argument);
  yield->setOperand(0, gradient ? gradient : ExprValue::createF32(b, 0));

  IRRewriter rewriter(op.getContext());
  rewriter.inlineBlockBefore(&body, op, op.getArgument());
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
  return success();
}

namespace {
struct ExpandDerivativesPass
    : tilecore::impl::ExpandDerivativesBase<ExpandDerivativesPass> {
  void runOnOperation() override {
    // In post-order, a nested derivative is expanded before its parent.
    WalkResult result = getOperation().walk(
        [](DerivativeOp op) { return WalkResult(expandDerivative(op)); });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
