//===- SelectWgmma.cpp - Selection of wgmma -------------------------------===//

#include "MmaSelection.h"
#include "tilecore/Dialect/Schedule.h"

using namespace mlir;
using namespace tilecore;
using namespace tilecore::mma_selection;

/// Returns the op after which the result of `mma` is awaited. The arithmetic
/// that follows `mma` and does not use its result runs during the wgmma.
static Operation *findAwaitPosition(MmaOp mma) {
  Operation *position = mma;
  auto isSharedLoad = [](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    return load && load.getView().getType().isShared();
  };
  auto usesResult = [&](Operation *op) {
    return llvm::any_of(mma->getUsers(),
                        [&](Operation *user) { return op->isAncestor(user); });
  };
  for (Operation *op = mma->getNextNode();
       op && op->getNumResults() == 1 && (isPure(op) || isSharedLoad(op)) &&
       !isa<MmaOp>(op) &&
       (op->getNumRegions() == 0 || collectOps<MmaOp>(op).empty()) &&
       !usesResult(op);
       op = op->getNextNode())
    if (op->hasTrait<OpTrait::Elementwise>() &&
        isTileType(op->getResultTypes()[0]))
      position = op;
  return position;
}

/// Returns true if `mma`, whose A is in registers, can run into the next
/// iteration: that awaits a wgmma before it computes A again. An MMA without an
/// explicit stage 0 is left for the pipeliner to delay.
static bool canKeepRegisterOperand(MmaOp mma) {
  return OpSchedule::get(mma).stage == 0 && !findDescriptorBuffer(mma, 0) &&
         llvm::any_of(mma->getBlock()->getOps<AwaitOp>(), [&](AwaitOp await) {
           return await->isBeforeInBlock(mma) && dependsOn(mma.getA(), await);
         });
}

FailureOr<Value> mma_selection::selectWgmma(MmaOp mma, const Target &target) {
  using Tiling = WarpgroupTiling;
  if (failed(checkWholeWarpgroups(mma, target)))
    return failure();
  MmaShape shape = mma.getShape();
  int64_t warps = getWarpRange(mma).warps;
  std::optional<Tiling> tiling = Tiling::choose({shape.m, shape.n}, warps);
  int64_t instructionK = findTableRow(mma, target)->getK();
  if (!tiling || shape.k % instructionK != 0) {
    return emitShapeError(
        mma, target,
        "the tile of each warpgroup must be a multiple of 64x8x" +
            Twine(instructionK) + ", with N at most 256");
  }

  scf::ForOp loop = findAccumulationLoop(
      mma, (findRelease(mma, 0) || canKeepRegisterOperand(mma)) &&
               findRelease(mma, 1));
  if (loop)
    releaseAfterMma(mma);
  Value lhs = findDescriptorBuffer(mma, 0), rhs = findDescriptorBuffer(mma, 1);
  lhs = lhs ? createDescriptor(mma, 0, lhs) : mma.getA();
  rhs = createDescriptor(mma, 1, rhs);
  TileBuilder b(mma);
  auto createWgmma = [&](Value acc) -> Value {
    auto wgmma = WgmmaOp::create(b, lhs, rhs, acc);
    OpSchedule::get(mma).setOn(wgmma);
    return wgmma;
  };
  auto pending = PendingType::get(b.getContext(), mma.getType());
  if (!loop) {
    Value acc = PendingOp::create(b, pending, mma.getAcc());
    Value running = createWgmma(acc);
    b.setInsertionPointAfter(findAwaitPosition(mma));
    return Value(AwaitOp::create(b, running));
  }

  auto acc = cast<BlockArgument>(Value(mma.getAcc()));
  acc.setType(pending);
  Value nextAcc = createWgmma(acc);
  OpOperand *init = loop.getTiedLoopInit(acc);
  b.setInsertionPoint(loop);
  init->set(PendingOp::create(b, pending, init->get()));
  Value result = loop.getTiedLoopResult(acc);
  result.setType(pending);
  b.setInsertionPointAfter(loop);
  auto finished = AwaitOp::create(b, result);
  result.replaceAllUsesExcept(finished, finished);
  return nextAcc;
}
