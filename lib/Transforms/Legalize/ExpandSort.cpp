//===- ExpandSort.cpp - Bitonic sorting networks --------------------------===//

#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Transforms/LaunchPass.h"

namespace tilecore {
#define GEN_PASS_DEF_EXPANDSORT
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

static ExprValue createInteger(TileBuilder &b, const APInt &value) {
  return {b, arith::ConstantOp::create(
                 b, b.getIntegerAttr(b.getIntegerType(value.getBitWidth()),
                                     value))};
}

/// Inverts the magnitude bits of negative floats, so that their bits compare as
/// signed integers. It is its own inverse.
static ExprValue flipNegativeMagnitudes(TileBuilder &b, ExprValue bits) {
  unsigned width = bits.getBitWidth();
  ExprValue signs = bits.apply<arith::ShRSIOp>(bits.createConstant(width - 1));
  return bits.apply<arith::XOrIOp>(
      signs & createInteger(b, APInt::getSignedMaxValue(width)));
}

/// Returns integers of 32 or 64 bits that are ordered as `tile` is.
static ExprValue encodeKeys(TileBuilder &b, ExprValue tile) {
  unsigned width = std::max(tile.getBitWidth(), 32U);
  if (getElementTypeOrSelf(tile.getType()).isInteger())
    return tile.resize(width);
  if (width == 32)
    tile = tile.widen();
  // Adding 0 turns -0 into 0.
  ExprValue zeros(b, b.createZeros(cast<RankedTensorType>(tile.getType())));
  ExprValue bits(b, arith::BitcastOp::create(
                        b, tile.getTypeWithElement(b.getIntegerType(width)),
                        tile + zeros));
  return equals(tile, tile)
      .select(flipNegativeMagnitudes(b, bits),
              createInteger(b, APInt::getSignedMaxValue(width)));
}

static Value decodeKeys(TileBuilder &b, ExprValue keys, Type element) {
  if (element.isInteger())
    return keys.resize(element.getIntOrFloatBitWidth());
  Type wide = element.isF64() ? element : b.getF32Type();
  Value floats = arith::BitcastOp::create(b, keys.getTypeWithElement(wide),
                                          flipNegativeMagnitudes(b, keys));
  if (wide == element)
    return floats;
  return arith::TruncFOp::create(b, keys.getTypeWithElement(element), floats);
}

/// Sorts `keys`, whose size in `dim` is a power of two. Unless `indices` is
/// null, it orders equal keys and moves with them.
static void sortAscending(TileBuilder &b, ExprValue &keys, ExprValue &indices,
                          unsigned dim) {
  auto type = cast<RankedTensorType>(keys.getTypeWithElement(b.getI32Type()));
  ExprValue positions(b, IotaOp::create(b, type, dim));
  for (int64_t runLength = 2; runLength <= type.getDimSize(dim);
       runLength *= 2) {
    for (int64_t bit = runLength / 2; bit > 0; bit /= 2) {
      // The first step of a merge pairs mirrored elements, so every run
      // ascends.
      int64_t mask = 2 * bit == runLength ? runLength - 1 : bit;
      ExprValue isUpper = (positions & bit) > 0;
      ExprValue otherKeys(b, ButterflyOp::create(b, keys, dim, mask));
      if (!indices) {
        keys =
            isUpper.select(maximum(keys, otherKeys), minimum(keys, otherKeys));
        continue;
      }
      ExprValue otherIndices(b, ButterflyOp::create(b, indices, dim, mask));
      ExprValue isOtherLess = (otherKeys < keys) | (equals(otherKeys, keys) &
                                                    (otherIndices < indices));
      ExprValue swaps = isOtherLess.apply<arith::XOrIOp>(isUpper);
      keys = swaps.select(otherKeys, keys);
      indices = swaps.select(otherIndices, indices);
    }
  }
}

static Value convertToType(TileBuilder &b, Value tile, Type type) {
  return tile.getType() == type ? tile : ConvertLayoutOp::create(b, type, tile);
}

static void expandSort(SortOp op) {
  TileBuilder b(op);
  unsigned dim = op.getDim();
  RankedTensorType type = op.getSource().getType();
  Coord shape(type.getShape()), paddedShape = shape;
  paddedShape[dim] = int64_t(llvm::PowerOf2Ceil(shape[dim]));
  auto applyDirection = [&](ExprValue keys) {
    return keys.apply<arith::XOrIOp>(
        keys.createConstant(op.getDescending() ? -1 : 0));
  };
  auto removePadding = [&](ExprValue tile) {
    if (paddedShape == shape)
      return tile;
    return ExprValue(b,
                     ExtractOp::create(
                         b, cast<RankedTensorType>(tile.getType()).clone(shape),
                         tile, Coord()));
  };

  ExprValue keys = applyDirection(encodeKeys(
      b, {b, convertToType(b, op.getSource(), type.dropEncoding())}));
  if (paddedShape != shape) {
    ExprValue padding =
        createInteger(b, APInt::getSignedMaxValue(keys.getBitWidth()));
    keys = {b, InsertOp::create(b, keys, padding.broadcastTo(paddedShape),
                                Coord())};
  }
  ExprValue indices;
  if (!op.getIndices().use_empty())
    indices = {b,
               IotaOp::create(b, keys.getTypeWithElement(b.getI32Type()), dim)};
  sortAscending(b, keys, indices, dim);
  Value values =
      decodeKeys(b, applyDirection(removePadding(keys)), type.getElementType());
  op.getValues().replaceAllUsesWith(convertToType(b, values, type));
  if (indices)
    op.getIndices().replaceAllUsesWith(
        convertToType(b, removePadding(indices), op.getIndices().getType()));
  op.erase();
}

namespace {
struct ExpandSortPass : tilecore::impl::ExpandSortBase<ExpandSortPass> {
  void runOnOperation() override {
    llvm::for_each(collectOps<SortOp>(getOperation()), expandSort);
  }
};
} // namespace
