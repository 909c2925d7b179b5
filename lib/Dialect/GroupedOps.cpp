//===- GroupedOps.cpp - Matmuls over groups of rows -----------------------===//

#include "tilecore/Dialect/GroupedOps.h"

#include "mlir/IR/Verifier.h"
#include "tilecore/Dialect/QuantizedOps.h"

using namespace mlir;
using namespace tilecore;

#define GET_OP_CLASSES
#include "tilecore/Dialect/GroupedOps.cpp.inc"

OwningOpRef<Operation *> GroupedMatmulOp::createBatchedMatmul() {
  OpBuilder builder(getContext());
  RankedTensorType b = getB().getType();
  Type type = getType().clone(
      {b.getDimSize(0), getA().getType().getDimSize(0), b.getDimSize(1)});
  if (!getEncoding())
    return ScaledMatmulOp::create(builder, getLoc(), type, getA(), getB(),
                                  getAScale(), getBScale(), getABlockAttr(),
                                  getBBlockAttr())
        .getOperation();
  return QuantizedMatmulOp::create(builder, getLoc(), type, getA(), getB(),
                                   getAScale(), getBScale(), getBZeroPoint(),
                                   getABlockAttr(), getBBlockAttr(),
                                   getEncodingAttr(), getPackingAttr())
      .getOperation();
}

LogicalResult GroupedMatmulOp::verify() {
  if (getEncoding() && !getBScale())
    return emitOpError("has 'encoding', which requires 'b_scale'");
  if (!getEncoding() && (getBZeroPoint() || getPacking() != 0))
    return emitOpError(
        "has 'b_zero_point' or 'packing', which require 'encoding'");
  if (failed(mlir::verify(createBatchedMatmul().get())))
    return emitOpError("requires operands that a batched matmul accepts");
  return success();
}
