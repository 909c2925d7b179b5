//===- ValueOps.cpp - Portable ops on tiles -------------------------------===//

#include "Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tilecore;

std::optional<Coord> tilecore::getConstantOrigin(ValueRange origin) {
  APInt row, column;
  if (origin.size() != 2 || !matchPattern(origin[0], m_ConstantInt(&row)) ||
      !matchPattern(origin[1], m_ConstantInt(&column)))
    return std::nullopt;
  return Coord(row.getSExtValue(), column.getSExtValue());
}

static LogicalResult verifyInBounds(Operation *op, Coord origin, Coord shape,
                                    Coord bounds) {
  for (unsigned dim : {0, 1})
    if (origin[dim] < 0 || origin[dim] > bounds[dim] - shape[dim])
      return op->emitOpError("accesses ")
             << shape[dim] << " elements at offset " << origin[dim]
             << " of dimension " << dim << ", whose size is " << bounds[dim];
  return success();
}

static LogicalResult verifyRankAndElement(Operation *op, ViewType view,
                                          size_t rank, Type element) {
  if (rank != view.getRank())
    return op->emitOpError("requires ")
           << view.getRank() << " coordinates, but has " << rank;
  if (element != view.getElementType())
    return op->emitOpError("accesses elements of type ")
           << element << ", but those of 'view' are " << view.getElementType();
  return success();
}

LogicalResult tilecore::verifyAccess(Operation *op, ViewType view,
                                     ValueRange origin, Coord shape,
                                     Type element) {
  if (failed(verifyRankAndElement(op, view, origin.size(), element)))
    return failure();
  if (view.getRank() == 1 && shape[0] != 1)
    return op->emitOpError(
               "a tile of a view of rank 1 must have 1 row, but has ")
           << shape[0];
  if (view.isGlobal())
    return success();
  // An `arith.andi` mask bounds a coordinate, which must offset the tile by
  // whole periods of the swizzle.
  Coord maxOrigin;
  for (unsigned dim : {0, 1}) {
    Value coordinate = origin[dim];
    auto masked = coordinate.getDefiningOp<arith::AndIOp>();
    const Layout &layout = view.getLayout();
    if (APInt mask; masked && view.isShared() &&
                    layout.getModes(dim).size() == 1 &&
                    matchPattern(masked.getRhs(), m_ConstantInt(&mask))) {
      int64_t step = (int64_t{1} << mask.countr_zero()) *
                     layout.getModes(dim)[0].stride * view.getElementBytes();
      if (step % std::max<int64_t>(8 * layout.getSwizzleBytes(), 1) == 0)
        coordinate = masked.getRhs();
    }
    APInt constant;
    if (!matchPattern(coordinate, m_ConstantInt(&constant)))
      return op->emitOpError("requires a constant origin in shared and tensor "
                             "memory, but coordinate ")
             << dim << " is not constant";
    maxOrigin[dim] = constant.getSExtValue();
  }
  return verifyInBounds(op, maxOrigin, shape, Coord(view.getShape()));
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getView().getType(), getOrigin(),
                      Coord(getType().getShape()), getType().getElementType());
}

LogicalResult StoreOp::verify() {
  RankedTensorType tile = getValue().getType();
  return verifyAccess(*this, getView().getType(), getOrigin(),
                      Coord(tile.getShape()), tile.getElementType());
}

LogicalResult tilecore::verifyIndexedAccess(Operation *op, ViewType view,
                                            ValueRange indices, Type elements) {
  if (failed(verifyRankAndElement(op, view, indices.size(),
                                  getElementTypeOrSelf(elements))))
    return failure();
  for (Value index : indices)
    if (auto tile = dyn_cast<TensorType>(index.getType());
        tile && elements != tile.clone(view.getElementType()))
      return op->emitOpError(isa<GatherOp>(op) ? "result" : "'value'")
             << " must have the shape and layout of 'indices', " << tile
             << ", but is " << elements;
  return success();
}

LogicalResult GatherOp::verify() {
  return verifyIndexedAccess(*this, getView().getType(), getIndices(),
                             getType());
}

LogicalResult ScatterOp::verify() {
  return verifyIndexedAccess(*this, getView().getType(), getIndices(),
                             getValue().getType());
}

LogicalResult PrintOp::verify() {
  // CUDA's printf takes 32 arguments, three of which locate the element.
  constexpr size_t kMaxValues = 29, kMaxLabelBytes = 256;
  if (getValues().size() > kMaxValues)
    return emitOpError("takes at most ")
           << kMaxValues << " values, but has " << getValues().size();
  if (getLabel().size() > kMaxLabelBytes || getLabel().contains('\0'))
    return emitOpError("'label' must have at most ")
           << kMaxLabelBytes << " bytes, none of them NUL";
  RankedTensorType firstTile;
  for (Type type : getValues().getTypes()) {
    Type element = getElementTypeOrSelf(type);
    if (!element.isIntOrFloat() || isStorageOnlyFloat(element) ||
        (type != element && !isTileType(type)))
      return emitOpError("requires scalars or tiles of integers, f16, bf16, "
                         "f32 or f64, but has ")
             << type;
    RankedTensorType tile = getTileType(type);
    firstTile = firstTile ? firstTile : tile;
    if (tile && firstTile.clone(element) != tile)
      return emitOpError("requires tiles of one shape and layout, but has ")
             << firstTile << " and " << tile;
  }
  return success();
}

MmaShape MmaOp::getShape() { return getMmaShape(*this); }

LogicalResult MmaOp::verify() {
  if (failed(verifyMmaOperands(*this)))
    return failure();
  auto [m, n, k] = getShape();
  for (unsigned index : {0, 1}) {
    Format format = getOperandFormat(index);
    Value scale = getScale(index);
    if (!scale && format == Format::E2M1)
      return emitOpError(index == 0 ? "'a'" : "'b'")
             << " holds fp4 pairs (i8 with an f32 accumulator), which require "
                "a scale; integers require an i32 accumulator";
    if (scale && (format == Format::S8 || format == Format::Tf32))
      return emitOpError(index == 0 ? "'a'" : "'b'")
             << " is i8 or tf32, which cannot have a scale; scale the result";
    if (scale && failed(verifyScaleTile(*this, scale.getType(),
                                        {index == 0 ? m : n, k})))
      return failure();
  }
  return success();
}

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  if (!isa_and_present<IntegerAttr, FloatAttr>(adaptor.getValue()))
    return {};
  return SplatElementsAttr::get(getType(), adaptor.getValue());
}

static LogicalResult verifyResultShape(Operation *op, Coord expected) {
  if (Coord(getTileType(op->getResult(0).getType()).getShape()) != expected)
    return op->emitOpError("result must have shape ")
           << expected[0] << "x" << expected[1] << ", but is "
           << op->getResult(0).getType();
  return success();
}

LogicalResult BroadcastOp::verify() {
  Coord shape(getSource().getType().getShape());
  for (unsigned dim : {0, 1})
    if (getType().getDimSize(dim) % shape[dim] == 0)
      shape[dim] = getType().getDimSize(dim);
  return verifyResultShape(*this, shape);
}

LogicalResult TransposeOp::verify() {
  Coord shape(getSource().getType().getShape());
  return verifyResultShape(*this, {shape[1], shape[0]});
}

LogicalResult ExtractOp::verify() {
  return verifyInBounds(*this, Coord(getOrigin()), Coord(getType().getShape()),
                        Coord(getSource().getType().getShape()));
}

LogicalResult InsertOp::verify() {
  return verifyInBounds(*this, Coord(getOrigin()),
                        Coord(getSource().getType().getShape()),
                        Coord(getType().getShape()));
}

LogicalResult ItemOp::verify() {
  if (getSource().getType().getNumElements() != 1)
    return emitOpError("'source' must have shape 1x1, but is ")
           << getSource().getType();
  return success();
}

LogicalResult ReshapeOp::verify() {
  int64_t count = getSource().getType().getNumElements();
  if (getType().getNumElements() != count)
    return emitOpError("result must have ")
           << count << " elements, but is " << getType();
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (getSource().getType() == getType())
    return getSource();
  auto previous = getSource().getDefiningOp<ReshapeOp>();
  if (!previous || getLayout(getType()))
    return {};
  getSourceMutable().assign(previous.getSource());
  return getResult();
}

LogicalResult ConcatOp::verify() {
  Coord half(getLeft().getType().getShape());
  return verifyResultShape(*this, {half[0], 2 * half[1]});
}

LogicalResult ReduceOp::verify() {
  Type element = getType().getElementType();
  if (element.getIntOrFloatBitWidth() < 32 || isStorageOnlyFloat(element))
    return emitOpError("element type must be f32, f64, i32 or i64, but is ")
           << element << "; widen the tile first";
  Coord shape(getSource().getType().getShape());
  const Layout *from = getLayout(getSource().getType());
  for (Axis first : {Axis::Lane, Axis::Warp})
    if (const Layout *to = getLayout(getType());
        from && to && *to == from->collapseDim(getDim(), first))
      return success();
  shape[getDim()] = 1;
  return verifyResultShape(*this, shape);
}

LogicalResult ConvertLayoutOp::verify() {
  return verifyResultShape(*this, Coord(getSource().getType().getShape()));
}
