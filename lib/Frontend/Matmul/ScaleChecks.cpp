//===- ScaleChecks.cpp - Validation and padding of block scales -----------===//

#include "ScaleChecks.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tilecore/Transforms/Assertions.h"
#include "tilecore/Transforms/MmaStrategy.h"
#include "tilecore/Transforms/ScaleAtoms.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// An operand of `tile.scaled_matmul` with block scales.
struct ScaledOperand {
  static constexpr int64_t kAtomsPerTile = 16;

  MmaOperandInfo info;
  StringRef scaleName;
  /// `scales` is plain or packed, and holds `rowCount` by `columnCount` scales.
  Value elements, scales;
  ExprValue rowCount, columnCount;
  bool isPacked = false, isBatched = false;

  Coord getTileShape() const {
    return isPacked ? Coord(kAtomsPerTile, kScaleAtomBytes) : Coord(64, 64);
  }
};

/// A tile of the view of an operand's scales.
struct ScaleTile {
  ScaleTile(TileBuilder &b, const ScaledOperand &operand, ValueRange origin);

  /// The indices of each element in the view.
  SmallVector<ExprValue> indices;
  /// The position of each element in the plain matrix of scales.
  std::array<ExprValue, 2> position;
  /// Null unless the operand has a batch dimension.
  ExprValue batch;
  /// False for padding.
  ExprValue isUsed;
};
} // namespace

ScaleTile::ScaleTile(TileBuilder &b, const ScaledOperand &operand,
                     ValueRange origin) {
  Coord shape = operand.getTileShape();
  for (unsigned dim : {0, 1})
    position[dim] = ExprValue::iota(b, dim, shape[dim]) +
                    ExprValue(b, origin.take_back(2)[dim]);
  indices.assign(position.begin(), position.end());
  if (origin.size() == 3)
    indices.insert(indices.begin(), {b, origin[0]});
  if (operand.isBatched)
    batch = indices[0];
  if (operand.isPacked) {
    ExprValue atomRow = indices[0];
    if (operand.isBatched) {
      ExprValue count = maximum(ceilDiv(operand.rowCount, kScaleAtomRows), 1);
      batch = atomRow / count;
      atomRow = atomRow % count;
    }
    position = locateInAtoms(atomRow, indices[1], indices[2]);
  }
  isUsed =
      (position[0] < operand.rowCount) & (position[1] < operand.columnCount);
}

/// Builds a launch over the scales of `operand`. `body` gets the values of each
/// tile, the tile, and its origin.
static void launchOverScales(
    TileBuilder &b, const ScaledOperand &operand,
    function_ref<void(ExprValue, const ScaleTile &, ValueRange)> body) {
  auto type = RankedTensorType::get(operand.getTileShape(), operand.info.scale);
  b.createTiledLaunch(
      b.getSizes(operand.scales), operand.getTileShape(),
      [&](ValueRange origin) {
        ScaleTile tile(b, operand, origin);
        body({b, LoadOp::create(b, type, operand.scales, origin)}, tile,
             origin);
      });
}

/// Builds a nest of loops from 0 to `bounds` around `body`.
static void buildLoops(TileBuilder &b, ValueRange bounds,
                       ArrayRef<int64_t> steps,
                       function_ref<void(ValueRange)> body) {
  OpBuilder::InsertionGuard guard(b);
  SmallVector<Value> indices;
  for (auto [bound, step] : llvm::zip_equal(bounds, steps)) {
    auto loop = scf::ForOp::create(b, b.createI32(0), bound, b.createI32(step));
    b.setInsertionPointToStart(loop.getBody());
    indices.push_back(loop.getInductionVar());
  }
  body(indices);
}

// An e8m0 code is an f32's exponent field. bf16 has magnitudes from 2^-133 to
// below 2^128.
static constexpr int64_t kBias = 127, kNanCode = 0xFF, kMinExponent = -133,
                         kOverflowExponent = 128;

/// Returns the exponents of the lowest bit and of the largest finite value of
/// the format of `info`.
static std::pair<int64_t, int64_t>
getExponentRange(const MmaOperandInfo &info) {
  if (info.isFnuz)
    return {-10, 7};
  Format format = info.format;
  return format == Format::E2M1   ? std::pair(-1, 2)
         : format == Format::E4M3 ? std::pair(-9, 8)
                                  : std::pair(-16, 15);
}

/// Returns 2^`exponent`, for an i32 `exponent` in [-126, 127].
static ExprValue buildPowerOfTwo(TileBuilder &b, ExprValue exponent) {
  return {b, arith::BitcastOp::create(
                 b, exponent.getTypeWithElement(b.getF32Type()),
                 (exponent + kBias) * (1 << 23))};
}

/// Returns the magnitude of `elements` as f32. For a pair of fp4, returns the
/// power of two that the larger magnitude rounds down to, or else 1.
static ExprValue getMagnitudes(TileBuilder &b, ExprValue elements,
                               Format format) {
  if (format != Format::E2M1)
    return {b, math::AbsFOp::create(
                   b, arith::ExtFOp::create(
                          b, elements.getTypeWithElement(b.getF32Type()),
                          Value(elements)))};
  ExprValue bytes = elements.resize(32);
  ExprValue exponentField = maximum((bytes & 0x06) / 2, (bytes & 0x60) / 32);
  return buildPowerOfTwo(b, maximum(exponentField - 1, 0));
}

/// Asserts that no scale of `other` can lift the product with an error below
/// bf16's range into the normal range of f32.
static void assertUnderflowIsNegligible(TileBuilder &b,
                                        const ScaledOperand &operand,
                                        const ScaledOperand &other,
                                        ExprValue batch) {
  constexpr int64_t kMinNormalExponent = -126;
  int64_t maxCode = kBias + kMinNormalExponent - kMinExponent -
                    getExponentRange(other.info).second;
  SmallVector<int64_t> steps(other.isPacked || other.isBatched, 1);
  llvm::append_range(steps, other.getTileShape());
  buildLoops(b, b.getSizes(other.scales), steps, [&](ValueRange origin) {
    ScaleTile tile(b, other, origin);
    if (batch && tile.batch)
      tile.isUsed = tile.isUsed & equals(tile.batch, batch);
    ExprValue codes =
        getScaleCodes(b, ExprValue::gather(b, other.scales, tile.indices));
    assertNoViolation(
        b, (codes > maxCode) & (codes < kNanCode) & tile.isUsed,
        operand.scaleName +
            " gives an element bits below 2^-133, which this target's "
            "conversion to bfloat16 drops, and " +
            other.scaleName + " is large enough to make them significant");
  });
}

/// Asserts that dequantizing the elements under `scales` to bf16 does not
/// change the product with `other`. Reads them only where a scale is extreme.
static void assertElementsFitBf16(TileBuilder &b, const ScaledOperand &operand,
                                  const ScaledOperand &other, ExprValue scales,
                                  const ScaleTile &tile) {
  Format format = operand.info.format;
  auto [lowestExponent, highestExponent] = getExponentRange(operand.info);
  ExprValue exponent = getScaleCodes(b, scales) - kBias;
  ExprValue canOverflow = tile.isUsed & (exponent < kNanCode - kBias) &
                          (exponent >= kOverflowExponent - highestExponent);
  ExprValue canUnderflow =
      tile.isUsed & (exponent < kMinExponent - lowestExponent);
  b.createIf(AnyOp::create(b, canOverflow | canUnderflow), [&] {
    SmallVector<Value> blockSizes(
        ArrayRef(b.getSizes(operand.elements)).take_back(2));
    for (unsigned dim : {0, 1})
      blockSizes[dim] =
          minimum({b, blockSizes[dim]},
                  std::min(operand.info.block[dim], Layout::kMaxExtent) /
                      (dim == 1 && format == Format::E2M1 ? 2 : 1));
    buildLoops(b, blockSizes, {1, 1}, [&](ValueRange offset) {
      SmallVector<ExprValue> indices(operand.isBatched, tile.batch);
      for (unsigned dim : {0, 1})
        indices.push_back(tile.position[dim] * ExprValue(b, blockSizes[dim]) +
                          ExprValue(b, offset[dim]));
      ExprValue magnitude = getMagnitudes(
          b, ExprValue::gather(b, operand.elements, indices), format);
      ExprValue isFinite = magnitude < HUGE_VAL;
      ExprValue limit = buildPowerOfTwo(
          b, exponent.createConstant(kOverflowExponent) - exponent);
      assertNoViolation(
          b, canOverflow & isFinite & (magnitude >= limit),
          operand.scaleName +
              " gives an element a magnitude of 2^128 or more, which "
              "this target's conversion to bfloat16 overflows");
      ExprValue units = magnitude * buildPowerOfTwo(b, exponent - kMinExponent);
      ExprValue losesBits =
          canUnderflow &
          (units > ExprValue(b, math::FloorOp::create(b, units)));
      b.createIf(AnyOp::create(b, losesBits), [&] {
        assertUnderflowIsNegligible(b, operand, other, tile.batch);
      });
    });
  });
}

/// Returns the packed scales of `operand` if they have no padding along K, and
/// otherwise a copy with that padding cleared. It multiplies zeros, so a NaN in
/// it would reach the result.
static Value clearPadding(TileBuilder &b, const ScaledOperand &operand) {
  Value atoms = operand.scales;
  ExprValue isPadded = operand.columnCount % kScaleAtomColumns > 0;
  if (matchPattern(isPadded, m_Zero()))
    return atoms;
  SmallVector<Value> sizes = b.getSizes(atoms);
  sizes[1] = isPadded.select({b, sizes[1]}, ExprValue::createI32(b, 0));
  Value copy = b.allocate(cast<ViewType>(atoms.getType()), sizes);
  b.createIf(isPadded, [&] {
    launchOverScales(
        b, operand,
        [&](ExprValue scales, const ScaleTile &tile, ValueRange origin) {
          Value bytes = arith::TruncIOp::create(
              b, scales.getTypeWithElement(b.getI8Type()),
              tile.isUsed.select(getScaleCodes(b, scales),
                                 ExprValue::createI32(b, 0)));
          StoreOp::create(b,
                          arith::BitcastOp::create(b, scales.getType(), bytes),
                          copy, origin);
        });
  });
  return b.select(isPadded, copy, atoms);
}

/// Returns the rank-4 view `atoms` with its first two dimensions merged.
static Value mergeBatches(TileBuilder &b, Value atoms) {
  SmallVector<Value> sizes = b.getSizes(atoms), strides;
  for (int64_t dim : llvm::seq<int64_t>(4))
    strides.push_back(b.createOrFold<StrideOp>(atoms, dim));
  ExprValue batchCount(b, sizes[0]), rowCount(b, sizes[1]),
      batchStride(b, strides[0]), rowStride(b, strides[1]);
  cf::AssertOp::create(
      b,
      (batchCount < 2) | (rowCount < 2) |
          equals(batchStride, rowStride * rowCount.widen()),
      "the batches of packed scales must be adjacent in memory");
  sizes[1] = batchCount * rowCount;
  strides[1] = equals(rowCount, 1).select(batchStride, rowStride);
  ViewType type = getViewType(atoms.getType());
  return ReinterpretOp::create(
      b,
      ViewType::getGlobal(
          {ShapedType::kDynamic, type.getShape()[2], kScaleAtomBytes},
          type.getElementType(), 2),
      atoms, arith::ConstantIntOp::create(b, 0, 64),
      ValueRange(sizes).drop_front(), ValueRange(strides).drop_front());
}

/// Returns the operand `index` of `op`, whose `scales` is null unless the MMA
/// has block scales for it.
static ScaledOperand getScaledOperand(TileBuilder &b, ExpansionHost &host,
                                      ScaledMatmulLike op, const Target &target,
                                      unsigned index, Value scales) {
  MmaOperandInfo info = MmaSignature::get(op, target).operands[index];
  if (!info.scale)
    return {};
  return {info,
          index == 0 ? "a_scale" : "b_scale",
          host.getView(op->getOperand(index)),
          scales,
          ceilDiv(getRowCount(b, host, op, index), info.block[0]),
          ceilDiv(getKExtent(b, host, op), info.block[1]),
          op.hasScaleAtoms(index),
          op.isBatched(index)};
}

static bool usesNativeScaling(const Target &target, const MmaSignature &matmul,
                              const TileConfig &tile) {
  return scalesNatively(target, matmul) && tile.m % kScaleAtomRows == 0 &&
         tile.k % (kScaleAtomColumns * matmul.operands[0].block[1]) == 0;
}

std::array<Value, 2> tilecore::prepareScales(TileBuilder &b,
                                             ExpansionHost &host,
                                             ScaledMatmulLike op,
                                             const Target &target,
                                             const TileConfig &forcedTile) {
  MmaSignature matmul = MmaSignature::get(op, target);
  // Only the other operand's scale can bring an element back into range.
  bool checksRange =
      !usesNativeScaling(target, matmul, forcedTile) &&
      llvm::all_of(matmul.operands, [](const MmaOperandInfo &operand) {
        return isa_and_present<Float8E8M0FNUType>(operand.scale);
      });
  MmaStrategy strategy =
      MmaStrategy::chooseWithoutHardwareScaling(target, matmul, false);

  std::array<Value, 2> views;
  std::array<ScaledOperand, 2> operands;
  for (unsigned index : {0, 1}) {
    if (op.getScale(index))
      views[index] = host.getView(op.getScale(index));
    if (op.hasScaleAtoms(index) && op.isBatched(index))
      views[index] = mergeBatches(b, views[index]);
    operands[index] =
        getScaledOperand(b, host, op, target, index, views[index]);
  }
  for (auto [index, operand] : llvm::enumerate(operands)) {
    if (!operand.scales)
      continue;
    if (operand.isPacked)
      views[index] = clearPadding(b, operand);
    if (checksRange && strategy.scalesDuringConversion[index])
      launchOverScales(
          b, operand, [&](ExprValue scales, const ScaleTile &tile, ValueRange) {
            assertElementsFitBf16(b, operand, operands[1 - index], scales,
                                  tile);
          });
  }
  return views;
}

/// Builds a loop in which each iteration of `tiles` takes an equal share of the
/// tiles of the packed scales of `operand`. `body` gets their origins.
static void distributeScaleTiles(TileBuilder &b, ForTilesOp tiles,
                                 const ScaledOperand &operand,
                                 function_ref<void(ValueRange)> body) {
  ExprValue index = ExprValue::createI32(b, 0), count = index + 1;
  for (auto [origin, bound, step] : llvm::zip_equal(
           tiles.getOrigin(), tiles.getBounds(), tiles.getSteps())) {
    ExprValue extent = maximum(ceilDiv({b, bound}, step), 1);
    index = index * extent + ExprValue(b, origin) / step;
    count = count * extent;
  }
  SmallVector<Value> sizes = b.getSizes(operand.scales);
  ExprValue tilesPerRow =
      maximum(ceilDiv({b, sizes[1]}, ScaledOperand::kAtomsPerTile), 1);
  // All iterations have the same trip count. Tiles past the end read zeros.
  auto loop =
      scf::ForOp::create(b, index, index + tilesPerRow * ExprValue(b, sizes[0]),
                         maximum(count, 1));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  ExprValue position(b, loop.getInductionVar());
  body(ValueRange{position / tilesPerRow,
                  position % tilesPerRow * ScaledOperand::kAtomsPerTile,
                  b.createI32(0)});
}

void tilecore::assertScaleSigns(TileBuilder &b, const ScaledTile &tile,
                                int64_t tileK) {
  if (!usesNativeScaling(tile.target, MmaSignature::get(tile.op, tile.target),
                         {tile.shape[0], tile.shape[1], tileK}))
    return;
  auto tiles = cast<ForTilesOp>(b.getBlock()->getParentOp());
  for (unsigned index : {0, 1}) {
    ScaledOperand operand = getScaledOperand(b, tile.host, tile.op, tile.target,
                                             index, tile.scaleViews[index]);
    // Plain scales are checked by the threads that rearrange them.
    if (!isa_and_present<Float8E4M3FNType>(operand.info.scale) ||
        !operand.isPacked)
      continue;
    auto type =
        RankedTensorType::get(operand.getTileShape(), operand.info.scale);
    distributeScaleTiles(b, tiles, operand, [&](ValueRange origin) {
      ExprValue scales(b, LoadOp::create(b, type, operand.scales, origin));
      assertScalesAreNotNegative(b, scales, operand.scaleName, [&] {
        return ScaleTile(b, operand, origin).isUsed;
      });
    });
  }
}
