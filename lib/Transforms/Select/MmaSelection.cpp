//===- MmaSelection.cpp - Helpers that the MMA units share ----------------===//

#include "MmaSelection.h"

#include "tilecore/Transforms/MmaStrategy.h"

using namespace mlir;
using namespace tilecore;
using namespace tilecore::mma_selection;

const Atom *mma_selection::findTableRow(MmaOp mma, const Target &target) {
  auto [a, b] = MmaSignature::get(mma).operands;
  if (a.scale != b.scale)
    return nullptr;
  return target.findAtom(a.format, b.format,
                         a.scale ? getBlockScale(a.scale, a.block[1])
                                 : BlockScale());
}

Value mma_selection::findSharedBuffer(Value tile, MmaOp mma) {
  auto load = tile.getDefiningOp<LoadOp>();
  if (!load || load->getBlock() != mma->getBlock() || getLayout(load.getType()))
    return {};
  ViewType view = load.getView().getType();
  if (!view.isShared() || view.getShape() != load.getType().getShape())
    return {};
  // A slot's contents change only through the ops of the role that holds it.
  auto wait = getRootView(load.getView()).getDefiningOp<WaitOp>();
  if (wait && !isWrittenIn(wait->getParentOp(), load.getView()))
    return wait->getBlock()->findAncestorOpInBlock(*mma)->isBeforeInBlock(
               getReleaseOp(wait))
               ? load.getView()
               : Value();
  for (Operation *op = load; op != mma; op = op->getNextNode())
    if (!isa<LoadOp>(op) && !isMemoryEffectFree(op))
      return {};
  return load.getView();
}

/// Returns true if descriptors can address each warpgroup's slice of operand
/// `index` in a buffer with `layout`.
static bool supportsDescriptor(MmaOp mma, unsigned index,
                               const Layout &layout) {
  int64_t bytes = getElementBytes(mma.getMultiplicand(index).get().getType());
  std::optional<SharedDescriptor> fields =
      SharedDescriptor::fromLayout(layout, 1 - index, bytes);
  if (!fields || (!fields->kMajor && bytes != 2))
    return false;
  if (index == 0 || lookupTarget(mma)->mmaUnit != MmaUnit::Warpgroup)
    return true;
  auto tiling = *WarpgroupTiling::choose({mma.getShape().m, mma.getShape().n},
                                         getWarpRange(mma).warps);
  return tiling.groups[1] == 1 || tiling.n % fields->getMnAlignment(bytes) == 0;
}

Value mma_selection::findDescriptorBuffer(MmaOp mma, unsigned index) {
  Value buffer = findSharedBuffer(mma.getMultiplicand(index).get(), mma);
  return buffer && supportsDescriptor(
                       mma, index, cast<ViewType>(buffer.getType()).getLayout())
             ? buffer
             : Value();
}

ReleaseOp mma_selection::findRelease(MmaOp mma, unsigned index) {
  Value buffer = findDescriptorBuffer(mma, index);
  auto wait = buffer ? getRootView(buffer).getDefiningOp<WaitOp>() : WaitOp();
  return wait ? cast<ReleaseOp>(getReleaseOp(wait)) : ReleaseOp();
}

scf::ForOp mma_selection::findAccumulationLoop(MmaOp mma,
                                               bool operandsInRings) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  auto acc = dyn_cast<BlockArgument>(mma.getAcc());
  if (!loop || !acc || acc.getOwner() != loop.getBody() || !acc.hasOneUse() ||
      !mma->hasOneUse() || loop.getTiedLoopYieldedValue(acc)->get() != mma ||
      !operandsInRings)
    return {};
  return loop;
}

void mma_selection::releaseAfterMma(MmaOp mma) {
  for (unsigned index : {0, 1})
    if (ReleaseOp release = findRelease(mma, index))
      release.setAfter(Completion::Mma);
}

Value mma_selection::storeToSharedMemory(Value tile, MmaOp mma,
                                         const Layout &layout) {
  TileBuilder b = getLaunchStartBuilder(mma);
  Value buffer = AllocOp::create(
      b, ViewType::getLocal(getElementTypeOrSelf(tile), layout));
  if (matchPattern(tile, m_Constant()))
    b.setInsertionPoint(mma);
  else
    b.setInsertionPointAfterValue(tile);
  b.store(tile, buffer);
  return buffer;
}

Value mma_selection::createDescriptor(MmaOp mma, unsigned index, Value buffer) {
  if (!buffer) {
    Value tile = mma.getMultiplicand(index).get();
    Coord shape(getTileType(tile.getType()).getShape());
    int64_t bytes = getElementBytes(tile.getType());
    // Threads hold vectors along the rows, unless the tile has been transposed.
    bool kMajor =
        tile.getDefiningOp<TransposeOp>() ||
        !supportsDescriptor(mma, index, getSwizzledLayout(shape, 1, bytes));
    buffer = storeToSharedMemory(
        tile, mma, getSwizzledLayout(shape, kMajor ? 1 - index : 1, bytes));
  }
  TileBuilder b(mma);
  auto view = cast<ViewType>(buffer.getType());
  return DescriptorOp::create(
      b, DescriptorType::get(b.getContext(), view, 1 - index), buffer);
}

/// Rounds each extent of `shape` up to a multiple of that of `step`.
static MmaShape roundUpShape(MmaShape shape, MmaShape step) {
  auto roundUp = [](int64_t size, int64_t unit) {
    return llvm::divideCeilSigned(size, unit) * unit;
  };
  return {roundUp(shape.m, step.m), roundUp(shape.n, step.n),
          roundUp(shape.k, step.k)};
}

int64_t mma_selection::getUmmaStepN(MmaOp mma, int64_t warps) {
  return std::lcm<int64_t>(2 * warps,
                           mma.getOperandFormat(0) == Format::S8 ? 16 : 8);
}

MmaShape mma_selection::findNearestShape(MmaOp mma, const Target &target,
                                         int64_t warps) {
  using Tiling = WarpgroupTiling;
  const Atom &atom = *findTableRow(mma, target);
  MmaShape shape = mma.getShape();
  if (target.mmaUnit == MmaUnit::Warp) {
    shape = roundUpShape(shape, atom.shape);
    while (!WarpTiling::choose(atom, shape, warps))
      shape.n += atom.getN();
    return shape;
  }
  if (target.mmaUnit == MmaUnit::TensorMemory) {
    int64_t stepN = getUmmaStepN(mma, warps);
    shape = roundUpShape(shape, {shape.m > 64 ? 128 : 64, stepN, atom.getK()});
    shape.n = std::min(shape.n, atom.maxShape.n / stepN * stepN);
    return shape;
  }
  shape = roundUpShape(shape, {Tiling::kM, Tiling::kStepN, atom.getK()});
  int64_t groupCount = warps / kWarpsPerGroup;
  shape.n = std::min(shape.n, groupCount /
                                  std::gcd(shape.m / Tiling::kM, groupCount) *
                                  Tiling::kMaxN);
  for (;; shape.n += Tiling::kStepN)
    if (auto tiling = Tiling::choose({shape.m, shape.n}, warps);
        tiling && (mma.getOperandFormat(0) != Format::S8 || tiling->n <= 32 ||
                   tiling->n % 16 == 0))
      return shape;
}

LogicalResult mma_selection::emitShapeError(MmaOp mma, const Target &target,
                                            const Twine &rule) {
  auto [m, n, k] = mma.getShape();
  MmaShape nearest = findNearestShape(mma, target, getWarpRange(mma).warps);
  return emitError(mma.getLoc())
         << target.name << " cannot multiply tiles of " << m << "x" << n << "x"
         << k << " with " << getWarpRange(mma).warps << " warps: " << rule
         << "; the nearest legal shape is " << nearest.m << "x" << nearest.n
         << "x" << nearest.k;
}

LogicalResult mma_selection::checkWholeWarpgroups(MmaOp mma,
                                                  const Target &target) {
  WarpRange warpRange = getWarpRange(mma);
  if (warpRange.warps % kWarpsPerGroup == 0 &&
      warpRange.firstWarp % kWarpsPerGroup == 0)
    return success();
  return emitError(mma.getLoc())
         << target.name
         << " requires whole warpgroups for an MMA, but it runs on "
         << describeWarps(mma) << "; use "
         << llvm::alignTo(warpRange.warps, kWarpsPerGroup)
         << " warps starting at a multiple of 4";
}
