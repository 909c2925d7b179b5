//===- QuantizedOps.cpp - Integer and packed weights ----------------------===//

#include "tilecore/Dialect/QuantizedOps.h"

#include "Verification.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace tilecore;

#define GET_OP_CLASSES
#include "tilecore/Dialect/QuantizedOps.cpp.inc"

std::optional<CodeFormat> CodeFormat::parse(StringRef encoding,
                                            uint64_t packing) {
  if (encoding == "e2m1" && packing == 1)
    return CodeFormat{.isInteger = false, .isPacked = true};
  bool isSigned = !encoding.consume_front("u");
  if (encoding == "int4" && packing <= 1)
    return CodeFormat{.isSigned = isSigned, .isPacked = packing == 1};
  if (encoding == "int8" && packing == 0)
    return CodeFormat{.bits = 8, .isSigned = isSigned};
  return std::nullopt;
}

/// Verifies the attributes of `op` against the types of `codes`, and of
/// `scales` and `zeroPoints`, which may be null.
template <typename OpT>
static LogicalResult verifyCodes(OpT op, Value codes, Value scales,
                                 Value zeroPoints) {
  std::optional<CodeFormat> format =
      CodeFormat::parse(op.getEncoding(), op.getPacking());
  if (!format)
    return op.emitOpError("supports the encodings int4 and uint4 with packing "
                          "0 or 1, int8 and uint8 with packing 0, and e2m1 "
                          "with packing 1, but has ")
           << op.getEncodingAttr() << " with packing " << op.getPacking();
  if (!getElementTypeOrSelf(codes).isSignlessInteger(format->isPacked ? 32 : 8))
    return op.emitOpError("codes with packing ")
           << op.getPacking() << " must be "
           << (format->isPacked ? "i32" : "i8") << ", but are "
           << getElementTypeOrSelf(codes);
  if (Type scale = scales ? getElementTypeOrSelf(scales) : Type();
      scale &&
      !(format->isInteger ? isa<Float16Type, BFloat16Type, Float32Type>(scale)
                          : is8BitScale(scale)))
    return op.emitOpError("scales of ")
           << op.getEncoding() << " must be "
           << (format->isInteger ? "f16, bf16 or f32" : "f8E8M0FNU or f8E4M3FN")
           << ", but are " << scale;
  if (zeroPoints && (!format->isInteger ||
                     !getElementTypeOrSelf(zeroPoints).isSignlessInteger(8)))
    return op.emitOpError("zero points must be i8 and require an integer "
                          "encoding, but are ")
           << getElementTypeOrSelf(zeroPoints) << " for " << op.getEncoding();
  if (zeroPoints && scales &&
      failed(verifyCompatibleShape(zeroPoints.getType(), scales.getType())))
    return op.emitOpError("zero points must have the shape of the scales, ")
           << scales.getType() << ", but are " << zeroPoints.getType();
  return success();
}

LogicalResult QuantizedMatmulOp::verify() {
  Type element = getA().getType().getElementType();
  std::optional<Format> format = getFormat(element, getType());
  if (!format || format == Format::E2M1 || format == Format::Tf32)
    return emitOpError("'a' must be f16, bf16 or fp8, but is ") << element;
  if (failed(verifyCodes(*this, getB(), getBScale(), getBZeroPoint())))
    return failure();
  if (getBScale().getType().getRank() != getB().getType().getRank())
    return emitOpError("'b_scale' must have the rank of 'b', ")
           << getB().getType().getRank() << ", but is "
           << getBScale().getType();
  // The range of the dequantized elements is checked only for plain fp4.
  if (!getCodeFormat().isInteger && getAScale() &&
      isa<Float8E8M0FNUType>(getElementTypeOrSelf(getAScale())))
    return emitOpError("'a_scale' cannot be f8E8M0FNU if 'b' is packed e2m1; "
                       "use tile.scaled_matmul with unpacked fp4");
  return verifyScaledMatmul(*this);
}

LogicalResult DequantizeGroupsOp::verify() {
  if (failed(verifyCodes(*this, getCodes(), getScales(), getZeroPoints())))
    return failure();
  CodeFormat format = getCodeFormat();
  Type element = getType().getElementType();
  Type scale = getScales() && !format.isInteger
                   ? getElementTypeOrSelf(getScales())
                   : Type();
  if (!DequantizeOp::canRepresent(element, Format::E2M1, scale))
    return emitOpError("result must be bf16, or f16 unless the scales are "
                       "f8E8M0FNU, but is ")
           << element;
  Coord shape = getTileShape(getCodes());
  shape[1] *= format.getCodesPerElement();
  int64_t multiple = format.isPacked ? CodeFormat::kPackedBlockSize : 2;
  if (getTileShape(getResult()) != shape || shape[1] % multiple != 0)
    return emitOpError("result must have shape ")
           << shape[0] << "x" << shape[1] << " and a multiple of " << multiple
           << " columns, but is " << getType();
  return success(llvm::all_of(getOperands().drop_front(), [&](Value tile) {
    return succeeded(verifyScaleShape(*this, tile.getType(), shape));
  }));
}

std::optional<Layout> tilecore::getExpandedOperandLayout(OpOperand &operand,
                                                         const Layout &result) {
  Coord shape = getTileShape(operand.get());
  auto op = dyn_cast<DequantizeGroupsOp>(operand.getOwner());
  if (!op || operand.getOperandNumber() != 0 || !op.getCodeFormat().isPacked)
    return result.coarsenTo(shape);
  // The digits of k = 32i + 8j + 2t + e. A word spans e and j.
  std::array<Modes, 3> digits;
  Modes remaining = result.getModes(1);
  for (auto [digit, size] : llvm::zip_equal(digits, std::array{2, 4, 4})) {
    auto parts = splitModes(remaining, size);
    if (!parts)
      return std::nullopt;
    std::tie(digit, remaining) = *parts;
  }
  Modes columns = digits[0];
  for (const Modes &modes : {digits[2], digits[1], remaining})
    columns.append(modes);
  return Layout(result.getModes(0), columns, result.getReplicas())
      .coarsenTo(shape);
}

//===----------------------------------------------------------------------===//
// ScaledMatmulLike
//===----------------------------------------------------------------------===//

RankedTensorType ScaledMatmulLike::getOperandType(unsigned index) const {
  return cast<RankedTensorType>((*this)->getOperand(index).getType());
}

Value ScaledMatmulLike::getScale(unsigned index) const {
  if (auto op = dyn_cast<QuantizedMatmulOp>(operator->()))
    return index == 0 ? op.getAScale() : op.getBScale();
  return cast<ScaledMatmulOp>(operator->()).getScale(index);
}

Value ScaledMatmulLike::getZeroPoint(unsigned index) const {
  auto op = dyn_cast<QuantizedMatmulOp>(operator->());
  return op && index == 1 ? op.getBZeroPoint() : Value();
}

Coord ScaledMatmulLike::getScaleBlock(unsigned index) const {
  if (auto op = dyn_cast<QuantizedMatmulOp>(operator->()))
    return Coord(index == 0 ? *op.getABlock() : op.getBBlock());
  return cast<ScaledMatmulOp>(operator->()).getScaleBlock(index);
}

bool ScaledMatmulLike::hasScaleAtoms(unsigned index) const {
  return getScale(index) &&
         cast<ShapedType>(getScale(index).getType()).getRank() ==
             getOperandType(index).getRank() + 1;
}

std::optional<CodeFormat>
ScaledMatmulLike::getCodeFormat(unsigned index) const {
  auto op = dyn_cast<QuantizedMatmulOp>(operator->());
  return op && index == 1 ? std::optional(op.getCodeFormat()) : std::nullopt;
}

int64_t ScaledMatmulLike::getPackingFactor(unsigned index) const {
  if (std::optional<CodeFormat> format = getCodeFormat(index))
    return format->getCodesPerElement();
  return getOperandType(index).getElementType().isInteger() ? 2 : 1;
}
