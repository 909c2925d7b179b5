//===- ScanOps.cpp - Scans, reductions with a combiner, and sorting -------===//

#include "Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;

/// Verifies that the tile `types` differ only in their element types.
static LogicalResult verifySameShape(Operation *op, StringRef name,
                                     TypeRange types) {
  for (Type type : types)
    if (getTileType(type).clone(getElementTypeOrSelf(types[0])) != types[0])
      return op->emitOpError("'")
             << name << "' must have one shape and layout, but has " << types[0]
             << " and " << type;
  return success();
}

static LogicalResult verifyCombiner(Operation *op) {
  auto getElementTypes = [](TypeRange types) {
    return llvm::map_to_vector(
        types, [](Type type) { return getElementTypeOrSelf(type); });
  };
  SmallVector<Type> elements = getElementTypes(op->getOperandTypes());
  if (elements.empty() || elements != getElementTypes(op->getResultTypes()))
    return op->emitOpError("requires at least one source, and an output of the "
                           "same element type for each");
  if (failed(verifySameShape(op, "sources", op->getOperandTypes())) ||
      failed(verifySameShape(op, "outputs", op->getResultTypes())))
    return failure();
  if (llvm::any_of(elements, isStorageOnlyFloat))
    return op->emitOpError("cannot combine elements of a storage-only type; "
                           "widen the tile first");
  Block &body = op->getRegion(0).front();
  SmallVector<Type> arguments = elements;
  arguments.append(elements);
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      !llvm::equal(body.getArgumentTypes(), arguments) ||
      !llvm::equal(body.back().getOperandTypes(), elements))
    return op->emitOpError("'combiner' must take the elements ")
           << elements << " twice, and yield them once with 'tile.yield'";
  for (Operation &nested : body.without_terminator())
    if (!isa_and_present<arith::ArithDialect, math::MathDialect>(
            nested.getDialect()) ||
        llvm::any_of(nested.getResultTypes(), llvm::IsaPred<ShapedType>))
      return nested.emitOpError("is in a combiner, which supports only arith "
                                "and math ops on scalars");
  return success();
}

LogicalResult GenericReduceOp::verify() {
  if (failed(verifyCombiner(*this)))
    return failure();
  Type source = getSources()[0].getType(), output = getOutputs()[0].getType();
  const Layout *from = getLayout(source), *to = getLayout(output);
  if (getCommutative() && from && to &&
      *to == from->collapseDim(getDim(), Axis::Warp))
    return success();
  Coord sourceShape(getTileType(source).getShape()),
      outputShape(getTileType(output).getShape());
  if (sourceShape[getDim()] % outputShape[getDim()] != 0 ||
      sourceShape[1 - getDim()] != outputShape[1 - getDim()])
    return emitOpError("an output must have the shape of ")
           << source << ", with a divisor of its size in dimension " << getDim()
           << ", but is " << output;
  return success();
}

int64_t ScanOp::getSegmentLength() {
  return int64_t(getSegment().value_or(
      getTileType(getSources()[0].getType()).getDimSize(getDim())));
}

LogicalResult ScanOp::verify() {
  if (failed(verifyCombiner(*this)))
    return failure();
  Type source = getSources()[0].getType();
  if (getOutputs()[0].getType() != source)
    return emitOpError("an output must have the type of its source, ")
           << source << ", but is " << getOutputs()[0].getType();
  if (int64_t size = getTileType(source).getDimSize(getDim());
      size % getSegmentLength() != 0)
    return emitOpError("'segment' must divide the size ")
           << size << ", but is " << getSegmentLength();
  return success();
}

LogicalResult SortOp::verify() {
  Type element = getSource().getType().getElementType();
  if (element.isInteger(1) || isStorageOnlyFloat(element))
    return emitOpError("cannot sort elements of ")
           << element << "; widen the tile first";
  return success();
}

LogicalResult ButterflyOp::verify() {
  int64_t size = getType().getDimSize(getDim());
  if (!llvm::isPowerOf2_64(size) || getMask() >= uint64_t(size))
    return emitOpError("requires a size that is a power of two above 'mask', ")
           << getMaskAttr().getInt() << ", but the size is " << size;
  return success();
}
