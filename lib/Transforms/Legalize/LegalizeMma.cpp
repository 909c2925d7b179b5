//===- LegalizeMma.cpp - Rewriting MMAs to supported formats --------------===//

#include "tilecore/Analysis/Operands.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Dialect/ScaleOffset.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/MmaStrategy.h"
#include "tilecore/Transforms/ScaleAtoms.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace tilecore {
#define GEN_PASS_DEF_LEGALIZEMMA
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
/// Rewrites one MMA according to a strategy that applies scales in registers.
class MmaRewriter {
public:
  MmaRewriter(MmaOp mma, const MmaStrategy &strategy)
      : b(mma), mma(mma), signature(MmaSignature::get(mma)),
        strategy(strategy) {}

  /// Accumulates the result in `sliceCount` slices along N.
  Value build(int64_t sliceCount);

private:
  /// `origin` and `shape` are (M or N, K) for operand `index`.
  ExprValue getScales(unsigned index, Coord origin, Coord shape);
  ExprValue getOperand(unsigned index, Coord origin, Coord shape);
  ExprValue accumulate(ExprValue acc, ExprValue partial, ExprValue scale);

  TileBuilder b;
  MmaOp mma;
  MmaSignature signature;
  MmaStrategy strategy;
};
} // namespace

ExprValue MmaRewriter::getScales(unsigned index, Coord origin, Coord shape) {
  Coord block = signature.operands[index].block;
  for (unsigned dim : {0, 1}) {
    origin[dim] /= block[dim];
    shape[dim] = std::max<int64_t>(shape[dim] / block[dim], 1);
  }
  Value scales = mma.getScale(index);
  if (shape == getTileShape(scales))
    return {b, scales};
  return {b, ExtractOp::create(
                 b, RankedTensorType::get(shape, getElementTypeOrSelf(scales)),
                 scales, origin)};
}

ExprValue MmaRewriter::getOperand(unsigned index, Coord origin, Coord shape) {
  Format format = signature.operands[index].format;
  int64_t packing = format == Format::E2M1 ? 2 : 1;
  ExprValue tile(b,
                 buildSlice(b, mma.getMultiplicand(index).get(),
                            Coord::along(index, origin[0], origin[1] / packing),
                            Coord::along(index, shape[0], shape[1] / packing)));
  if (!strategy.commonFormat || strategy.commonFormat == format)
    return tile;
  Type commonType =
      strategy.commonFormat == Format::F16 ? b.getF16Type() : b.getBF16Type();
  if (format == Format::S8)
    return {b, arith::SIToFPOp::create(b, tile.getTypeWithElement(commonType),
                                       tile)};
  ExprValue scales = strategy.scalesDuringConversion[index]
                         ? getScales(index, origin, shape)
                         : ExprValue();
  ExprValue dequantized(
      b, DequantizeOp::create(b, RankedTensorType::get(shape, commonType),
                              index == 0 ? Value(tile)
                                         : createOrFoldTranspose(b, tile),
                              scales));
  return index == 0 ? dequantized : dequantized.transpose();
}

ExprValue MmaRewriter::accumulate(ExprValue acc, ExprValue partial,
                                  ExprValue scale) {
  if (partial.getType() != acc.getType())
    partial = {b, arith::FPToSIOp::create(b, acc.getType(), partial)};
  if (!scale)
    return acc + partial;
  return {b, math::FmaOp::create(
                 b, partial, scale.broadcastTo(getTileShape(partial)), acc)};
}

Value MmaRewriter::build(int64_t sliceCount) {
  auto [m, n, k] = mma.getShape();
  if (strategy.promotionInterval == 0) {
    ExprValue lhs = getOperand(0, {}, {m, k});
    auto legalMma =
        MmaOp::create(b, lhs, getOperand(1, {}, {n, k}), mma.getAcc());
    OpSchedule::get(mma).setOn(legalMma);
    return legalMma;
  }

  // Each K step contains whole blocks of all scales, or lies within one block.
  int64_t step = k <= strategy.promotionInterval
                     ? k
                     : std::gcd(k, strategy.promotionInterval);
  for (const MmaOperandInfo &operand : signature.operands)
    if (operand.scale && step % operand.block[1] != 0)
      step = std::gcd(step, operand.block[1]);
  int64_t width = n / sliceCount;
  auto partialType = RankedTensorType::get({m, width}, b.getF32Type());
  auto buildScale = [&](unsigned index, Coord origin, int64_t extent) {
    if (!mma.getScale(index) || strategy.scalesDuringConversion[index])
      return ExprValue();
    ExprValue scale = getScales(index, origin, {extent, step}).widen();
    return index == 0 ? scale : scale.transpose();
  };

  SmallVector<ExprValue, 2> acc;
  for (int64_t column = 0; column < n; column += width)
    acc.emplace_back(b, buildSlice(b, mma.getAcc(), {0, column}, {m, width}));
  for (int64_t kOffset = 0; kOffset < k; kOffset += step) {
    ExprValue lhs = getOperand(0, {0, kOffset}, {m, step});
    ExprValue rowScale = buildScale(0, {0, kOffset}, m);
    for (auto [sliceIndex, total] : llvm::enumerate(acc)) {
      Coord origin(int64_t(sliceIndex) * width, kOffset);
      ExprValue rhs = getOperand(1, origin, {width, step});
      ExprValue scale = buildScale(1, origin, width);
      if (rowScale)
        scale = scale ? rowScale * scale : rowScale;
      Value zeros = b.createZeros(partialType);
      total = accumulate(total, {b, MmaOp::create(b, lhs, rhs, zeros)}, scale);
    }
  }
  if (sliceCount == 1)
    return acc.front();
  return ConcatOp::create(b, mma.getType().dropEncoding(), acc[0], acc[1]);
}

/// Returns true if the block-scaled instruction supports the tile shapes of
/// `mma`.
static bool hasNativeTiles(MmaOp mma) {
  auto [m, n, k] = mma.getShape();
  if (m % kScaleAtomRows != 0 || n % 8 != 0 || n > 256 ||
      getTileShape(mma.getAScale())[1] % kScaleAtomColumns != 0)
    return false;
  return llvm::all_of(mma->getOpOperands().take_front(2), [](OpOperand &use) {
    return !requiresFp4Padding(use) || canPadFp4WithTma(use);
  });
}

/// Returns the number of slices along N. Two accumulators of a large tile would
/// exceed the register budget, so such a tile is accumulated in halves.
static int64_t getSliceCount(MmaOp mma, const Target &target) {
  auto [m, n, k] = mma.getShape();
  int64_t scales = mma.getBScale() ? getTileShape(mma.getBScale())[0] : 1;
  return target.hasAsyncRegisterAccumulator() && m * n > int64_t{128} * 192 &&
                 n % 32 == 0 && (scales == 1 || scales % 2 == 0) &&
                 !getLayout(mma.getType())
             ? 2
             : 1;
}

static LogicalResult legalizeMma(MmaOp mma, const Target &target,
                                 bool fastAccumulation) {
  // The frontend forwards the `tile` option without validating it.
  if (failed(mma.verify()))
    return failure();
  MmaSignature signature = MmaSignature::get(mma);
  Format format = signature.operands[0].format;
  if (format == Format::Tf32 && !target.supportsMma(format, format))
    return emitError(mma.getLoc())
           << target.name
           << " does not multiply tf32 operands; convert them to bf16 or f16";
  if (scalesNatively(target, signature) && hasNativeTiles(mma))
    return success();

  MmaStrategy strategy = MmaStrategy::chooseWithoutHardwareScaling(
      target, signature, fastAccumulation);
  bool fitsPromotionInterval = mma.getShape().k <= strategy.promotionInterval &&
                               matchPattern(mma.getAcc(), m_AnyZeroFloat());
  if (!strategy.commonFormat && !mma.getAScale() && !mma.getBScale() &&
      (strategy.promotionInterval == 0 || fitsPromotionInterval))
    return success();
  mma.replaceAllUsesWith(
      MmaRewriter(mma, strategy).build(getSliceCount(mma, target)));
  mma.erase();
  return success();
}

static bool isScaleOperand(OpOperand &use) {
  auto mma = dyn_cast<MmaOp>(use.getOwner());
  return mma && !mma.findMultiplicandIndex(use) && &use != &mma.getAccMutable();
}

/// Returns the extracts that give B's scales of `mma`, if each takes all but
/// the first or the last half atom of `load`. The MMA can skip those rows.
static SmallVector<Value, 2> findHalfAtomExtracts(MmaOp mma,
                                                  LoadScalesOp load) {
  Value scales = mma.getBScale();
  if (!scales || !scales.hasOneUse() || mma->getBlock() != load->getBlock())
    return {};
  SmallVector<Value, 2> alternatives = getScaleAlternatives(scales);
  bool isSupported = llvm::all_of(alternatives, [&](Value alternative) {
    auto extract = alternative.getDefiningOp<ExtractOp>();
    return extract && extract->hasOneUse() && extract.getSource() == load &&
           getTileShape(extract) + Coord(kHalfAtomRows, 0) ==
               getTileShape(load) &&
           extract.getOrigin()[0] % kHalfAtomRows == 0;
  });
  return isSupported ? alternatives : SmallVector<Value, 2>();
}

/// Returns true if only MMAs use the scales that `load` reads.
static bool isUsedOnlyByMmas(LoadScalesOp load) {
  SmallVector<Value> extracts;
  for (MmaOp mma : load->getBlock()->getOps<MmaOp>())
    extracts.append(findHalfAtomExtracts(mma, load));
  return llvm::all_of(load->getUses(), [&](OpOperand &use) {
    auto extract = dyn_cast<ExtractOp>(use.getOwner());
    return extract ? llvm::is_contained(extracts, Value(extract))
                   : isScaleOperand(use);
  });
}

/// Unpacks the scales of each `tile.load_scales` that threads use.
static LogicalResult unpackScalesForThreads(LaunchOp launch) {
  DenseMap<Value, Value> matrices;
  for (LoadScalesOp load : collectOps<LoadScalesOp>(launch)) {
    if (isUsedOnlyByMmas(load))
      continue;
    Value view = load.getView();
    if (!isHostComputable(view, launch) || isWrittenIn(launch, view))
      return load.emitOpError(
          "must be unpacked for this target, which requires a "
          "host-computable global view that the launch does not write");
    Value &matrix = matrices[view];
    matrix = matrix ? matrix : unpackScales(launch, view);
    TileBuilder b(load);
    ValueRange origin = load.getOrigin();
    load.replaceAllUsesWith(Value(LoadOp::create(
        b, load.getType(), matrix,
        ValueRange{ExprValue(b, origin[0]) * kScaleAtomRows,
                   ExprValue(b, origin[1]) * kScaleAtomColumns})));
  }
  return success();
}

namespace {
struct LegalizeMmaPass
    : LaunchPass<tilecore::impl::LegalizeMmaBase<LegalizeMmaPass>,
                 /*NeedsCheck=*/false> {
  using LaunchPass::LaunchPass;

  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    // The frontend forwards the `tile` option without validating it.
    for (DequantizeGroupsOp op : collectOps<DequantizeGroupsOp>(launch))
      if (failed(op.verify()))
        return failure();
    for (MmaOp mma : collectOps<MmaOp>(launch))
      if (failed(legalizeMma(mma, target, fastAccumulation)))
        return failure();
    eraseDeadOps(launch);
    if (failed(unpackScalesForThreads(launch)))
      return failure();
    eraseDeadOps(launch);
    return success();
  }
};
} // namespace
