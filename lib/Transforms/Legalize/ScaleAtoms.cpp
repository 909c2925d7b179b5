//===- ScaleAtoms.cpp - Block scales in atoms -----------------------------===//

#include "tilecore/Transforms/ScaleAtoms.h"

#include "tilecore/Transforms/Assertions.h"

using namespace mlir;
using namespace tilecore;

static constexpr int64_t kDynamic = ShapedType::kDynamic;

std::array<ExprValue, 2> tilecore::locateInAtoms(ExprValue atomRow,
                                                 ExprValue atomColumn,
                                                 ExprValue byte) {
  return {byte / 16 + byte / kScaleAtomColumns % 4 * 32 +
              atomRow * kScaleAtomRows,
          atomColumn * kScaleAtomColumns + byte % kScaleAtomColumns};
}

SmallVector<Value, 2> tilecore::getScaleAlternatives(Value scales) {
  auto select = scales.getDefiningOp<arith::SelectOp>();
  if (!select || !select.getCondition().getType().isInteger(1))
    return {scales};
  return {select.getTrueValue(), select.getFalseValue()};
}

Value tilecore::unpackScales(LaunchOp launch, Value atoms) {
  atoms = computeOnHost(atoms, launch);
  TileBuilder b(launch);
  SmallVector<Value> sizes = b.getSizes(atoms);
  ExprValue columns =
      ceilDiv(ExprValue(b, sizes[1]) * kScaleAtomColumns, kVectorBytes);
  Coord tile(kScaleAtomRows, kVectorBytes);
  SmallVector<Value> matrixSizes{maximum({b, sizes[0]}, 1) * kScaleAtomRows,
                                 maximum(columns, 1) * kVectorBytes};
  Value matrix = b.allocate(
      ViewType::getGlobal({kDynamic, kDynamic},
                          getViewType(atoms.getType()).getElementType(), 1,
                          kVectorBytes),
      matrixSizes);
  b.createTiledLaunch(matrixSizes, tile, [&](ValueRange origin) {
    ExprValue row = ExprValue::iota(b, 0, tile[0]);
    ExprValue scale = ExprValue::iota(b, 1, tile[1]);
    Value scales =
        ExprValue::gather(b, atoms,
                          {ExprValue(b, origin[0]) / kScaleAtomRows,
                           scale / kScaleAtomColumns +
                               ExprValue(b, origin[1]) / kScaleAtomColumns,
                           row % 32 * 16 + row / 32 * kScaleAtomColumns +
                               scale % kScaleAtomColumns});
    StoreOp::create(b, scales, matrix, origin);
  });
  return matrix;
}

ExprValue tilecore::getScaleCodes(TileBuilder &b, ExprValue scales) {
  Value bytes = arith::BitcastOp::create(
      b, scales.getTypeWithElement(b.getI8Type()), scales);
  return {b, arith::ExtUIOp::create(
                 b, scales.getTypeWithElement(b.getI32Type()), bytes)};
}

void tilecore::assertScalesAreNotNegative(
    TileBuilder &b, ExprValue scales, const Twine &name,
    function_ref<ExprValue()> buildIsUsed) {
  auto type = cast<RankedTensorType>(scales.getTypeWithElement(b.getI8Type()));
  Value bytes = arith::BitcastOp::create(b, type, scales);
  Value hasSign =
      b.compare(arith::CmpIPredicate::slt, bytes, b.createZeros(type));
  // Only a sign bit makes the exact test necessary.
  b.createIf(AnyOp::create(b, hasSign), [&] {
    // The sign of -0 and NaN does not affect the result.
    ExprValue codes = getScaleCodes(b, scales);
    ExprValue isNegative = (codes > 0x80) & (codes < 0xFF);
    assertNoViolation(
        b, buildIsUsed ? isNegative & buildIsUsed() : isNegative,
        name + " has a negative float8_e4m3fn scale, which this target's "
               "block-scaled MMA cannot apply");
  });
}
