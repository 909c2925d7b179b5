//===- SelectWarpMma.cpp - Selection of mma.sync, WMMA and MFMA -----------===//

#include "MmaSelection.h"
#include "OperandLayouts.h"
#include "tilecore/Dialect/QuantizedOps.h"

using namespace mlir;
using namespace tilecore;
using namespace tilecore::mma_selection;

/// Returns the global load of A, if it can be split into loads of fragments.
static LoadOp findUnstagedA(MmaOp mma) {
  auto load = mma.getA().getDefiningOp<LoadOp>();
  return load && load->hasOneUse() && load.getView().getType().isGlobal() &&
                 load.getView().getType().getRank() > 1 &&
                 !getLayout(load.getType())
             ? load
             : LoadOp();
}

/// Every warp that multiplies a row of A dequantizes it, which costs several
/// times as much as loading a column of B. This gives each warp fewer rows.
static void reduceRedundantDequantization(WarpTiling &tiling, MmaShape shape) {
  constexpr int64_t kRowCost = 4;
  auto getCost = [&](Coord warps) {
    return kRowCost * shape.m / warps[0] + shape.n / warps[1];
  };
  while (tiling.warps[1] % 2 == 0 && shape.m % (2 * tiling.getStep().m) == 0) {
    Coord next(2 * tiling.warps[0], tiling.warps[1] / 2);
    if (getCost(next) >= getCost(tiling.warps))
      return;
    tiling.warps = next;
  }
}

FailureOr<Value> mma_selection::selectWarpMma(MmaOp mma, const Target &target,
                                              bool partitionsAlongM) {
  LoadOp source = findUnstagedA(mma);
  MmaShape shape = mma.getShape();
  const Atom &atom =
      *target.findAtom(mma.getOperandFormat(0), mma.getOperandFormat(1));
  int64_t warps = getWarpRange(mma).warps;
  std::optional<WarpTiling> tiling = WarpTiling::choose(atom, shape, warps);
  if (!tiling) {
    return emitShapeError(
        mma, target,
        "the tile of each warp must be a multiple of the instruction shape " +
            Twine(atom.getM()) + "x" + Twine(atom.getN()) + "x" +
            Twine(atom.getK()));
  }

  if (Operation *producer = mma.getA().getDefiningOp();
      producer && isDequantization(producer))
    reduceRedundantDequantization(*tiling, shape);

  TileBuilder b(mma);
  auto createMma = [&](Value lhs, Value rhs, Value acc) -> Value {
    return TiledMmaOp::create(b, lhs, rhs, acc, atom.name,
                              ArrayRef<int64_t>(tiling->warps),
                              tiling->groupSize, tiling->swapped);
  };
  Value lhs = findSharedBuffer(mma.getA(), mma),
        rhs = findSharedBuffer(mma.getB(), mma);
  if (partitionsAlongM && shape.m % (warps * atom.getM()) == 0) {
    tiling->warps = {warps, 1};
    // Every warp then reads all of B, which does not fit in registers at once.
    OperandTile tile{{shape.k, shape.n}, /*kDim=*/0, atom.operandBytes};
    if (!rhs && !getLayout(mma.getB().getType()))
      rhs = storeToSharedMemory(
          mma.getB(), mma,
          target.usesLdmatrix && atom.operandBytes == 2
              ? getSwizzledLayout(tile.shape, 1, atom.operandBytes)
              : getKMajorOperandLayout(tile, atom));
  }
  // With swapped operands, each result row is in the lanes that the A operand
  // of the next MMA requires.
  tiling->swapped |= partitionsAlongM && atom.getM() == atom.getN();
  // The registers of an MMA result are in the K order of single steps.
  if (partitionsAlongM && !lhs && !source &&
      !mma.getA().getDefiningOp<GatherOp>())
    tiling->groupSize = 1;
  if (!rhs)
    return createMma(mma.getA(), mma.getB(), mma.getAcc());
  // One group of k-steps at a time keeps few fragments in registers.
  Value acc = mma.getAcc();
  int64_t step = tiling->getStep().k;
  auto buildSliceOfA = [&](int64_t k) -> Value {
    if (lhs)
      return b.load(lhs, {0, k}, {shape.m, step});
    RankedTensorType type = mma.getA().getType().clone({shape.m, step});
    if (!source)
      return ExtractOp::create(b, type, mma.getA(), Coord(0, k));
    TileBuilder loadBuilder(source);
    return LoadOp::create(loadBuilder, type, source.getView(),
                          loadBuilder.offsetOrigin(source.getOrigin(), {0, k}));
  };
  for (int64_t k = 0; k < shape.k; k += step) {
    Value lhsSlice = buildSliceOfA(k);
    acc = createMma(lhsSlice, b.load(rhs, {k, 0}, {step, shape.n}), acc);
  }
  return acc;
}
