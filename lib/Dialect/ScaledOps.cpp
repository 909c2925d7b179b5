//===- ScaledOps.cpp - Low-precision operands and scales ------------------===//

#include "Verification.h"

#include "mlir/IR/Matchers.h"
#include "tilecore/Dialect/QuantizedOps.h"
#include "tilecore/Layout/Standard.h"

using namespace mlir;
using namespace tilecore;

bool tilecore::is8BitScale(Type element) {
  return isa<Float8E8M0FNUType, Float8E4M3FNType>(element);
}

static LogicalResult verifyScaleType(Operation *op, Type element) {
  if (!is8BitScale(element) && !element.isF32())
    return op->emitOpError(
               "scales must be f8E8M0FNU, f8E4M3FN or f32, but are ")
           << element;
  return success();
}

LogicalResult tilecore::verifyScaleShape(Operation *op, Type scales,
                                         Coord shape) {
  Coord blocks(getTileType(scales).getShape());
  if (shape[0] % blocks[0] != 0 || shape[1] % (16 * blocks[1]) != 0)
    return op->emitOpError("each scale must cover whole rows and a multiple of "
                           "16 values along K, but there are ")
           << blocks[0] << "x" << blocks[1] << " scales for " << shape[0] << "x"
           << shape[1] << " values";
  return success();
}

LogicalResult tilecore::verifyScaleTile(Operation *op, Type scales,
                                        Coord shape) {
  return success(succeeded(verifyScaleShape(op, scales, shape)) &&
                 succeeded(verifyScaleType(op, getElementTypeOrSelf(scales))));
}

LogicalResult tilecore::verifyAtomAccess(Operation *op, ViewType atoms,
                                         ValueRange origin, Coord shape,
                                         Type element) {
  if (atoms.getRank() != 3 || atoms.getShape()[2] != kScaleAtomBytes ||
      atoms.getContiguousDim() != 2 || !is8BitScale(atoms.getElementType()))
    return op->emitOpError("'view' must hold scale atoms, as in "
                           "!tile.view<?x?x512xf8E8M0FNU>, but is ")
           << atoms;
  if (failed(verifyAccess(op, atoms, origin, shape, element)))
    return failure();
  if (!matchPattern(origin[2], m_Zero()) || !getSharedScaleLayout(shape) ||
      shape[1] > 256 * kScaleAtomColumns || shape[0] > 256 * kScaleAtomRows)
    return op->emitOpError(
               "requires an origin that ends in 0, and a multiple of 128x4 "
               "scales in at most 256x256 atoms, but the shape is ")
           << shape[0] << "x" << shape[1];
  return success();
}

Format ScaledMatmulOp::getFormat(unsigned index) {
  return *tilecore::getFormat(getOperand(index).getType(), getType());
}

static LogicalResult verifyScales(ScaledMatmulLike op, unsigned index) {
  StringRef name = index == 0 ? "a" : "b";
  Value scales = op.getScale(index);
  if (bool(scales) != op->hasAttr((name + "_block").str()))
    return op.emitOpError("'")
           << name << "_scale' and '" << name
           << "_block' must both be present or both be absent";
  if (!scales && op.getPackingFactor(index) == 2)
    return op.emitOpError("'")
           << name << "' holds fp4 pairs (i8), which require '" << name
           << "_scale'";
  if (!scales)
    return success();
  auto type = cast<RankedTensorType>(scales.getType());
  auto [blockRows, blockK] = std::array<int64_t, 2>(op.getScaleBlock(index));
  if (std::max(blockRows, blockK) > Layout::kMaxExtent ||
      (blockK != 0 && (blockK < 16 || !llvm::isPowerOf2_64(blockK))))
    return op.emitOpError("the block of '")
           << name
           << "' must have at most 2^20 rows, and a K extent of 0 or a power "
              "of two in [16, 2^20], but is ["
           << blockRows << ", " << blockK << "]";
  bool areAtoms = op.hasScaleAtoms(index) &&
                  type.getShape().back() == kScaleAtomBytes && blockRows == 1 &&
                  blockK != 0 && is8BitScale(type.getElementType());
  if (StringRef batch = op.isBatched(index) ? "?x" : "";
      type.getRank() != op.getOperandType(index).getRank() && !areAtoms)
    return op.emitOpError("'")
           << name << "_scale' must be a "
           << (batch.empty() ? "matrix" : "batch of matrices") << ", or "
           << batch << "?x?x512 atoms of 8-bit scales for single rows, but is "
           << type;
  return op.getCodeFormat(index) ? success()
                                 : verifyScaleType(op, type.getElementType());
}

LogicalResult tilecore::verifyScaledMatmul(ScaledMatmulLike op) {
  auto result = cast<RankedTensorType>(op->getResultTypes()[0]);
  int64_t batchRank = op.isBatched(0) || op.isBatched(1);
  if (result.getRank() != batchRank + 2)
    return op.emitOpError("result must have the higher rank of 'a' and 'b', ")
           << batchRank + 2 << ", but is " << result;
  for (unsigned index : {0, 1}) {
    RankedTensorType operand = op.getOperandType(index);
    // The rows, and the batch if the operand has one.
    for (int64_t dim : llvm::seq(operand.getRank() - 1)) {
      int64_t resultDim = dim == operand.getRank() - 2 ? batchRank + index : 0;
      if (result.getDimSize(resultDim) != operand.getDimSize(dim))
        return op.emitOpError("result dimension ")
               << resultDim << " must equal dimension " << dim << " of "
               << (index == 0 ? "'a', " : "'b', ") << operand
               << ", but the result is " << result;
    }
  }
  return success(succeeded(verifyScales(op, 0)) &&
                 succeeded(verifyScales(op, 1)));
}

LogicalResult ScaledMatmulOp::verify() {
  RankedTensorType a = getA().getType(), b = getB().getType();
  std::optional<Format> aFormat = tilecore::getFormat(a, getType()),
                        bFormat = tilecore::getFormat(b, getType());
  if (!aFormat || !bFormat || !areConvertible(*aFormat, *bFormat))
    return emitOpError("cannot multiply ")
           << a.getElementType() << " by " << b.getElementType()
           << "; operands must be fp8, i8 for fp4, or either f16 or bf16";
  return verifyScaledMatmul(*this);
}

LogicalResult LoadScalesOp::verify() {
  return verifyAtomAccess(*this, getView().getType(), getOrigin(),
                          Coord(getType().getShape()),
                          getType().getElementType());
}

bool DequantizeOp::canRepresent(Type result, Format values, Type scale) {
  if (!scale)
    return result.isBF16() || result.isF16();
  return result.isF16() ? values == Format::E2M1 && isa<Float8E4M3FNType>(scale)
                        : result.isBF16() && is8BitScale(scale);
}

Format DequantizeOp::getFormat() {
  return *tilecore::getFormat(getValues().getType(), getType());
}

LogicalResult DequantizeOp::verify() {
  RankedTensorType values = getValues().getType();
  std::optional<Format> format = tilecore::getFormat(values, getType());
  Type scale = getScales() ? getElementTypeOrSelf(getScales()) : Type();
  if (!format || !isLowPrecision(*format) ||
      !canRepresent(getType().getElementType(), *format, scale))
    return emitOpError(
               "requires fp8 or i8 values, 8-bit scales, and a result of bf16 "
               "or of f16 if that represents every product, but has types ")
           << getOperandTypes() << " -> " << getType();
  Coord shape(values.getShape());
  shape[1] *= format == Format::E2M1 ? 2 : 1;
  if (Coord(getType().getShape()) != shape || shape[1] % 2 != 0)
    return emitOpError("result must have shape ")
           << shape[0] << "x" << shape[1]
           << " and an even column count, but is " << getType();
  return scale ? verifyScaleTile(*this, getScales().getType(), shape)
               : success();
}

LogicalResult CopyScalesOp::verify() {
  ViewType from = getSource().getType(), to = getDestination().getType();
  if (!from.hasScaleLayout() || !to.hasScaleLayout() ||
      from.getShape() != to.getShape() ||
      from.getElementType() != to.getElementType())
    return emitOpError(
               "'source' and 'destination' must have one shape and element "
               "type, and the 'scales' and 'tmem_scales' layouts, but are ")
           << from << " and " << to;
  return success();
}
