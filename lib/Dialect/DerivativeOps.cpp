//===- DerivativeOps.cpp - Derivatives of scalar functions ----------------===//

#include "tilecore/Dialect/DerivativeOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;

#define GET_OP_CLASSES
#include "tilecore/Dialect/DerivativeOps.cpp.inc"

LogicalResult DerivativeOp::verifyRegions() {
  Block &body = getBody().front();
  Type argumentType = getArgument().getType();
  if (body.getArgumentTypes() != TypeRange(argumentType))
    return emitOpError("region must take one ")
           << argumentType << ", but takes (" << body.getArgumentTypes() << ")";
  if (!isa<YieldOp>(body.back()) ||
      body.back().getOperandTypes() != TypeRange(getType()))
    return emitOpError("region must end in a 'tile.yield' of one f32");
  for (Operation &op : body.without_terminator()) {
    bool isArithmetic = isa<DerivativeOp>(op) ||
                        isa_and_present<arith::ArithDialect, math::MathDialect>(
                            op.getDialect());
    if (!isArithmetic || op.getNumResults() != 1 ||
        !op.getResultTypes()[0].isIntOrIndexOrFloat())
      return op.emitOpError("cannot be in a 'tile.derivative', which takes "
                            "'arith' and 'math' ops with one scalar result");
  }
  return success();
}
