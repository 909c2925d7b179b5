//===- PadMmas.cpp - MMAs of any shape ------------------------------------===//

#include "MmaSelection.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/LaunchPass.h"

namespace tilecore {
#define GEN_PASS_DEF_PADMMAS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;
using namespace tilecore::mma_selection;

/// Returns `tile` extended to `shape`. Along `kDim`, the new elements are zero.
/// The others reach only the padding of the result, so they are arbitrary.
static Value padTile(TileBuilder &b, Value tile, Coord shape,
                     std::optional<unsigned> kDim = {}) {
  Coord original = getTileShape(tile);
  if (original == shape)
    return tile;
  if (auto transpose = tile.getDefiningOp<TransposeOp>())
    return createOrFoldTranspose(
        b, padTile(b, transpose.getSource(), {shape[1], shape[0]},
                   kDim.transform([](unsigned dim) { return 1 - dim; })));

  auto type = RankedTensorType::get(shape, getElementTypeOrSelf(tile));
  Value padded;
  if (SplatElementsAttr constant; matchPattern(tile, m_Constant(&constant))) {
    padded = arith::ConstantOp::create(b, constant.resizeSplat(type));
  } else if (auto load = tile.getDefiningOp<LoadOp>();
             load && load.getView().getType().isGlobal() &&
             load.getOrigin().size() > 1 &&
             !isWrittenIn(load->getParentOfType<LaunchOp>(), load.getView())) {
    padded = OpBuilder(load).clone(*load)->getResult(0);
    padded.setType(type);
  } else {
    return InsertOp::create(b, tile, b.createZeros(type), Coord());
  }
  if (!kDim || original[*kDim] == shape[*kDim])
    return padded;
  return (ExprValue::iota(b, *kDim, shape[*kDim]) < original[*kDim])
      .select({b, padded}, {b, b.createZeros(type)});
}

/// Replaces the uses of `tile` by its leading elements, and gives it `type`.
static void growResult(Value tile, RankedTensorType type) {
  TileBuilder b(tile.getDefiningOp());
  b.setInsertionPointAfterValue(tile);
  auto extract = ExtractOp::create(b, tile.getType(), tile, Coord());
  tile.replaceAllUsesExcept(extract, extract);
  tile.setType(type);
}

static void padMma(MmaOp mma, MmaShape shape) {
  auto [m, n, k] = shape;
  TileBuilder b(mma);
  mma.getAMutable().assign(padTile(b, mma.getA(), {m, k}, /*kDim=*/1));
  mma.getBMutable().assign(padTile(b, mma.getB(), {k, n}, /*kDim=*/0));
  if (getTileShape(mma) == Coord(m, n))
    return;
  auto type = RankedTensorType::get({m, n}, getElementTypeOrSelf(mma));
  scf::ForOp loop = findAccumulationLoop(mma, /*operandsInRings=*/true);
  if (!loop) {
    mma.getAccMutable().assign(padTile(b, mma.getAcc(), {m, n}));
    return growResult(mma, type);
  }
  auto acc = cast<BlockArgument>(Value(mma.getAcc()));
  OpOperand *init = loop.getTiedLoopInit(acc);
  b.setInsertionPoint(loop);
  init->set(padTile(b, init->get(), {m, n}));
  growResult(loop.getTiedLoopResult(acc), type);
  acc.setType(type);
  mma->getResult(0).setType(type);
}

/// Replaces `mma` by one MMA for each `width` columns, and returns them.
static SmallVector<MmaOp> splitColumns(MmaOp mma, int64_t width) {
  auto [m, n, k] = mma.getShape();
  TileBuilder b(mma);
  Value result = mma.getAcc();
  SmallVector<MmaOp> parts;
  for (int64_t column = 0; column < n; column += width) {
    int64_t count = std::min(width, n - column);
    Value rhs = buildSlice(b, mma.getB(), {0, column}, {k, count});
    Value acc = buildSlice(b, mma.getAcc(), {0, column}, {m, count});
    parts.push_back(MmaOp::create(b, mma.getA(), rhs, acc));
    result = InsertOp::create(b, parts.back(), result, Coord(0, column));
  }
  mma.replaceAllUsesWith(result);
  mma.erase();
  return parts;
}

static void legalizeShape(MmaOp mma, const Target &target, int64_t warps) {
  MmaShape shape = mma.getShape(),
           nearest = findNearestShape(mma, target, warps);
  if (nearest.n < shape.n) {
    // Equal parts have the least padding.
    int64_t partCount = llvm::divideCeilSigned(shape.n, nearest.n);
    auto width =
        int64_t(llvm::alignTo(llvm::divideCeil(shape.n, partCount), 16));
    for (MmaOp part : splitColumns(mma, width))
      legalizeShape(part, target, warps);
  } else if (!isSameShape(nearest, shape)) {
    padMma(mma, nearest);
  }
}

namespace {
struct PadMmasPass : LaunchPass<tilecore::impl::PadMmasBase<PadMmasPass>,
                                /*NeedsCheck=*/false> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    // The warp count that `tile-choose-schedule` chooses divides the shapes.
    int64_t minWarps = target.hasAsyncMma() ? kWarpsPerGroup : 1;
    bool hasWarpCount =
        getRoles(launch) || launch.getScheduleOrEmpty().getWarps() != 0;
    for (MmaOp mma : collectOps<MmaOp>(launch)) {
      int64_t warps = hasWarpCount ? getWarpRange(mma).warps : minWarps;
      if (warps % minWarps == 0 && findTableRow(mma, target) &&
          !mma.getAScale() && llvm::none_of(mma->getOperandTypes(), getLayout))
        legalizeShape(mma, target, warps);
    }
    eraseDeadOps(launch);
    return success();
  }
};
} // namespace
