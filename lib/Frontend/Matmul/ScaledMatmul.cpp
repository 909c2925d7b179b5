//===- ScaledMatmul.cpp - Tiles of scaled and quantized matmuls -----------===//

#include "ScaledMatmul.h"

#include "tilecore/Dialect/ScaleOffset.h"
#include "tilecore/Transforms/MmaStrategy.h"
#include "tilecore/Transforms/ScaleAtoms.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// Builds the host assertions of one op.
struct ShapeChecker {
  void assertEqual(Value size, Value expected, const Twine &requirement) const;
  ExprValue checkKExtents() const;
  void checkScales(unsigned index, ExprValue kExtent) const;
  ExprValue getSize(Value tensor, unsigned dimFromEnd) const {
    return {host, getSizes(tensor).end()[-int(dimFromEnd)]};
  }

  TileBuilder &host;
  ScaledMatmulLike op;
  function_ref<SmallVector<Value>(Value)> getSizes;
};
} // namespace

void ShapeChecker::assertEqual(Value size, Value expected,
                               const Twine &requirement) const {
  if (Value equal = equals({host, size}, ExprValue(host, expected));
      !matchPattern(equal, m_One()))
    cf::AssertOp::create(
        host, op->getLoc(), equal,
        (op->getName().getStringRef() + " needs " + requirement).str());
}

/// Returns the K extent.
ExprValue ShapeChecker::checkKExtents() const {
  // K may end within the last element of the operand that packs more values.
  unsigned packedIndex =
      op.getPackingFactor(0) > op.getPackingFactor(1) ? 0 : 1;
  ExprValue kExtent = getSize(op->getOperand(1 - packedIndex), 1) *
                      op.getPackingFactor(1 - packedIndex);
  std::optional<CodeFormat> codes = op.getCodeFormat(packedIndex);
  int64_t factor = op.getPackingFactor(packedIndex),
          unit =
              codes && codes->isPacked ? CodeFormat::kPackedBlockSize : factor;
  assertEqual(getSize(op->getOperand(packedIndex), 1),
              ceilDiv(kExtent, unit) * (unit / factor),
              llvm::formatv("the same K extent (dimension {0}, unpacked for "
                            "{1}) in a and b",
                            op.isBatched(packedIndex) ? 2 : 1,
                            codes ? "b" : "fp4"));
  return kExtent;
}

void ShapeChecker::checkScales(unsigned index, ExprValue kExtent) const {
  StringRef name = index == 0 ? "a" : "b";
  SmallVector<Value> sizes = getSizes(op.getScale(index));
  unsigned batchRank = op.isBatched(index);
  if (batchRank != 0)
    assertEqual(sizes[0], getSize(op->getOperand(index), 3),
                "the same batch size in " + name + " and " + name + "_scale");
  std::array extents{getSize(op->getOperand(index), 2), kExtent};
  for (unsigned dim : {0, 1}) {
    int64_t block = op.getScaleBlock(index)[dim];
    if (op.hasScaleAtoms(index))
      block *= dim == 0 ? kScaleAtomRows : kScaleAtomColumns;
    std::string requirement = llvm::formatv(
        "dimension {0} of {1}_scale to be {2}", batchRank + dim, name,
        block == 0
            ? "1"
            : llvm::formatv("{0} / {1}, rounded up",
                            dim == 0 ? "the operand's row count" : "K", block)
                  .str());
    assertEqual(sizes[batchRank + dim],
                block == 0 ? ExprValue::createI32(host, 1)
                           : ceilDiv(extents[dim], block),
                requirement);
  }
  if (Value zeroPoints = op.getZeroPoint(index))
    for (auto [size, expected] : llvm::zip_equal(getSizes(zeroPoints), sizes))
      assertEqual(size, expected, "the same shape in b_zero_point and b_scale");
}

void tilecore::assertScaledMatmulShapes(
    TileBuilder &host, ScaledMatmulLike op,
    function_ref<SmallVector<Value>(Value)> getSizes) {
  ShapeChecker checker{host, op, getSizes};
  if (op.isBatched(0) && op.isBatched(1))
    checker.assertEqual(checker.getSize(op->getOperand(0), 3),
                        checker.getSize(op->getOperand(1), 3),
                        "the same batch size in a and b");
  ExprValue kExtent = checker.checkKExtents();
  for (unsigned index : {0, 1})
    if (op.getScale(index))
      checker.checkScales(index, kExtent);
}

/// Loads a tile of `shape` scales at `firstRow` and K step `step` from `atoms`.
/// If its rows are an odd number of half atoms, every other tile starts in the
/// middle of an atom.
static ExprValue loadPackedScales(TileBuilder &b, Value atoms,
                                  ExprValue firstRow, ExprValue step,
                                  Coord shape) {
  auto type = RankedTensorType::get(
      shape, getViewType(atoms.getType()).getElementType());
  auto paddedRows = int64_t(llvm::alignTo(shape[0], kScaleAtomRows));
  Value scales = LoadScalesOp::create(
      b, type.clone({paddedRows, shape[1]}), atoms,
      ValueRange{firstRow / kScaleAtomRows,
                 step * (shape[1] / kScaleAtomColumns), b.createI32(0)});
  if (paddedRows == shape[0])
    return {b, scales};
  Value startsAtom = equals(firstRow & kHalfAtomRows, 0);
  Value lower = ExtractOp::create(b, type, scales, Coord());
  Value upper = ExtractOp::create(b, type, scales, Coord(kHalfAtomRows, 0));
  return {b, b.select(startsAtom, lower, upper)};
}

/// Returns the 16-bit type that weights are decoded to for an MMA of `format`.
static Type getDecodedType(Builder &b, Format format) {
  return format == Format::BF16 ? b.getBF16Type() : b.getF16Type();
}

void tilecore::widenFp8Activations(func::FuncOp function,
                                   const Target &target) {
  for (auto op : function.getOps<QuantizedMatmulOp>()) {
    auto [a, weights] = MmaSignature::get(op, target).operands;
    // 8-bit scales are applied during the conversion, in the matmul.
    if (!isFp8(a.format) || isFp8(weights.format) ||
        (op.getAScale() && !getElementTypeOrSelf(op.getAScale()).isF32()))
      continue;
    TileBuilder b(op);
    op.getAMutable().assign(arith::ExtFOp::create(
        b, op.getA().getType().clone(getDecodedType(b, weights.format)),
        op.getA()));
  }
}

ExprValue tilecore::getKExtent(TileBuilder &b, ExpansionHost &host,
                               ScaledMatmulLike op) {
  return ExprValue(b, b.createOrFold<DimOp>(host.getView(op->getOperand(0)),
                                            op.isBatched(0) ? 2 : 1)) *
         op.getPackingFactor(0);
}

ExprValue tilecore::getRowCount(TileBuilder &b, ExpansionHost &host,
                                ScaledMatmulLike op, unsigned index) {
  return {b, b.createOrFold<DimOp>(host.getView(op->getOperand(index)),
                                   op.isBatched(index) ? 1 : 0)};
}

ExprValue ScaledTile::loadRows(TileBuilder &b, Value view,
                               std::array<ExprValue, 2> first,
                               Coord tileShape) const {
  ViewType type = getViewType(view.getType());
  SmallVector<Value> coordinates(type.getRank() - 2, batch);
  llvm::append_range(coordinates, first);
  return {b, LoadOp::create(
                 b, RankedTensorType::get(tileShape, type.getElementType()),
                 view, coordinates)};
}

ExprValue ScaledTile::loadBlocks(TileBuilder &b, unsigned dim, Value view,
                                 ExprValue firstRow, ExprValue step,
                                 int64_t tileK) const {
  Coord block = op.getScaleBlock(getOperandIndex(dim)),
        extents(shape[dim], tileK), count;
  if (view == rowScales)
    block[0] = 1;
  std::array first{firstRow, step * tileK};
  bool alignsWithBlocks = true;
  for (unsigned i : {0, 1}) {
    bool spansDimension = block[i] == 0;
    block[i] = spansDimension ? int64_t{1} << 30 : block[i];
    count[i] = spansDimension ? 1 : extents[i] / std::gcd(extents[i], block[i]);
    alignsWithBlocks &= count[i] == 1 || extents[i] % block[i] == 0;
    first[i] = spansDimension ? ExprValue::createI32(b, 0) : first[i];
  }
  if (alignsWithBlocks) {
    // A multiplication exposes the alignment of the origin to analyses, which a
    // division would not.
    ExprValue column =
        tileK % block[1] == 0 ? step * count[1] : first[1] / block[1];
    return loadRows(b, view, {first[0] / block[0], column}, count);
  }
  SmallVector<ExprValue> indices(getViewType(view.getType()).getRank() - 2,
                                 batch);
  for (unsigned i : {0, 1})
    indices.push_back(
        (ExprValue::iota(b, i, count[i]) * (extents[i] / count[i]) + first[i]) /
        block[i]);
  return ExprValue::gather(b, view, indices);
}

ExprValue ScaledTile::getScales(TileBuilder &b, unsigned dim, ExprValue step,
                                int64_t tileK) const {
  unsigned index = getOperandIndex(dim);
  Value view = scaleViews[index];
  ExprValue firstRow = origin[dim];
  if (index == 0 && rowScales)
    return loadBlocks(b, dim, rowScales, firstRow, step, tileK);
  if (!op.hasScaleAtoms(index))
    return loadBlocks(b, dim, view, firstRow, step, tileK);

  // The view has the atoms of all batches in its first dimension.
  if (op.isBatched(index))
    firstRow = batch *
                   ceilDiv(getRowCount(b, host, op, index), kScaleAtomRows) *
                   kScaleAtomRows +
               firstRow;
  // The block-scaled MMA can take B's scales from the middle of an atom.
  bool takesHalfAtoms = scalesNatively(target, MmaSignature::get(op, target)) &&
                        dim == 1 && shape[0] % kScaleAtomRows == 0;
  int64_t blockK = op.getScaleBlock(index)[1];
  if (shape[dim] % (takesHalfAtoms ? kHalfAtomRows : kScaleAtomRows) == 0 &&
      tileK % (blockK * kScaleAtomColumns) == 0)
    return loadPackedScales(b, view, firstRow, step,
                            {shape[dim], tileK / blockK});
  auto launch = b.getBlock()->getParentOp()->getParentOfType<LaunchOp>();
  return loadBlocks(b, dim, unpackScales(launch, view), firstRow, step, tileK);
}

bool ScaledTile::hasOuterScales(unsigned dim) const {
  unsigned index = getOperandIndex(dim);
  return op.getScale(index) && op.getScaleBlock(index)[1] == 0 &&
         !MmaSignature::get(op, target).operands[index].scale;
}

ExprValue ScaledTile::getValues(TileBuilder &b, unsigned dim, ExprValue step,
                                int64_t tileK) const {
  unsigned index = getOperandIndex(dim);
  int64_t columns = llvm::divideCeilSigned(tileK, op.getPackingFactor(index));
  if (index == 0 && gatheredRows)
    return ExprValue::gather(
        b, host.getView(op->getOperand(0)),
        {gatheredRows, step * columns + ExprValue::iota(b, 1, columns)});
  ExprValue values =
      loadRows(b, host.getView(op->getOperand(index)),
               {origin[dim], step * columns}, {shape[dim], columns});
  if (!op.getCodeFormat(index))
    return values;

  MmaOperandInfo info = MmaSignature::get(op, target).operands[index];
  ExprValue scales, zeroPoints;
  if (!info.scale && !hasOuterScales(dim))
    scales = getScales(b, dim, step, tileK);
  if (Value tensor = op.getZeroPoint(index))
    zeroPoints =
        loadBlocks(b, dim, host.getView(tensor), origin[dim], step, tileK);
  auto quantized = cast<QuantizedMatmulOp>(op.operator->());
  auto type = RankedTensorType::get({shape[dim], tileK},
                                    getDecodedType(b, info.format));
  Value decoded = DequantizeGroupsOp::create(
      b, type, values, scales, zeroPoints, quantized.getEncoding(),
      quantized.getPacking());
  if (info.format == Format::E4M3)
    decoded = arith::TruncFOp::create(
        b, type.clone(b.getType<Float8E4M3FNType>()), decoded);
  return {b, decoded};
}

Value ScaledTile::accumulate(TileBuilder &b, Value accumulator, ExprValue step,
                             int64_t tileK) const {
  std::array<ExprValue, 2> values, scales;
  // Loads share a ring only if no dequantization lies between them.
  unsigned firstDim = op.getCodeFormat(getOperandIndex(0)) ? 1 : 0;
  for (unsigned dim : {firstDim, 1 - firstDim}) {
    bool isDecoded = op.getCodeFormat(getOperandIndex(dim)).has_value();
    if (!isDecoded)
      values[dim] = getValues(b, dim, step, tileK);
    Type scale =
        MmaSignature::get(op, target).operands[getOperandIndex(dim)].scale;
    if (scale)
      scales[dim] = getScales(b, dim, step, tileK);
    if (isDecoded)
      values[dim] = getValues(b, dim, step, tileK);
    if (scale && scale.isF32())
      scales[dim] = scales[dim].widen();
  }
  return MmaOp::create(b, values[0], values[1].transpose(), accumulator,
                       scales[0], scales[1]);
}

ExprValue ScaledTile::applyOuterScales(TileBuilder &b,
                                       ExprValue accumulator) const {
  for (unsigned dim : {0, 1}) {
    if (!hasOuterScales(dim))
      continue;
    ExprValue factor =
        getScales(b, dim, ExprValue::createI32(b, 0), /*tileK=*/1).widen();
    accumulator = accumulator * (dim == 0 ? factor : factor.transpose());
  }
  return accumulator;
}
