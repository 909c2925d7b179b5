//===- PipelineLoops.cpp - Applying stages and ordered sections -----------===//

#include "Pipeliner.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/Lookahead.h"
#include "tilecore/Transforms/LaunchPass.h"

#include "mlir/IR/IRMapping.h"

#include <map>

namespace tilecore {
#define GEN_PASS_DEF_PIPELINELOOPS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Removes the `stage` of `op` and returns it.
static int64_t consumeStage(Operation *op) {
  int64_t stage = OpSchedule::get(op).stage.value_or(0);
  setScheduleField(op, &OpSchedule::stage, std::nullopt);
  return stage;
}

/// If the `delayed` MMAs read the slot of `wait` after other tcgen05 MMAs do,
/// gives those a wait of their own that does not consume the slot.
static void splitSharedSlot(WaitOp wait, const OpList &delayed) {
  SmallVector<Access> accesses;
  for (Value buffer : wait.getBuffers())
    accesses.append(findAccesses(wait->getParentOp(), buffer));
  auto current = llvm::filter_to_vector(accesses, [&](const Access &access) {
    return !llvm::is_contained(delayed, access.getOp());
  });
  LaunchSchedule schedule =
      LaunchSchedule::get(wait->getParentOfType<LaunchOp>());
  if (current.empty() || current.size() == accesses.size() ||
      getRing(wait).getDepth() < 2 || schedule.replicas > 1 ||
      schedule.slices > 1 || llvm::any_of(current, [&](const Access &access) {
        Operation *op = access.getOp();
        return !isa<UmmaOp>(op) || op->getBlock() != wait->getBlock() ||
               !op->isBeforeInBlock(delayed.front());
      }))
    return;
  TileBuilder b(wait);
  IRMapping mapping;
  Operation *lookahead = b.clone(*wait, mapping), *last = wait;
  setLookahead(lookahead, 0);
  for (const Access &access : current) {
    SmallVector<Operation *> viewOps;
    for (Operation *op = access.getView().getDefiningOp(); op != wait;
         op = op->getOperand(0).getDefiningOp())
      viewOps.push_back(op);
    b.setInsertionPoint(access.getOp());
    for (Operation *op : llvm::reverse(viewOps))
      b.clone(*op, mapping);
    access.operand->set(mapping.lookup(access.operand->get()));
    for (Operation *op : viewOps)
      if (op->use_empty())
        op->erase();
    last = last->isBeforeInBlock(access.getOp()) ? access.getOp() : last;
  }
  b.setInsertionPointAfter(last);
  b.clone(*getReleaseOp(wait), mapping);
}

static void delayMmas(scf::ForOp loop) {
  OpList mmas;
  for (Operation *mma : getAsyncMmas(loop))
    if (consumeStage(mma) > 0)
      mmas.push_back(mma);
  if (mmas.empty())
    return;
  for (WaitOp wait : llvm::to_vector(loop.getOps<WaitOp>()))
    splitSharedSlot(wait, mmas);
  auto plan = planDelay(loop, mmas);
  if (!plan)
    emitRemark(mmas.front()->getLoc(), "cannot run this MMA in stage 1: ")
        << plan.error();
  for (Operation *mma : getAsyncMmas(loop))
    setScheduleField(mma, &OpSchedule::order, std::nullopt);
  if (plan)
    applyDelay(*plan);
}

static void advanceMarkedLoads(scf::ForOp loop) {
  // The longest distance comes last, as such loads may feed the others.
  std::map<int64_t, OpList> loadsByDistance;
  for (Operation &op : *loop.getBody())
    if (int64_t stage = isa<LoadOp, GatherOp>(op) ? consumeStage(&op) : 0;
        stage < 0)
      loadsByDistance[-stage].push_back(&op);
  for (auto &[distance, loads] : loadsByDistance) {
    // Advancing erases the loads that only computed addresses.
    llvm::erase_if(loads, [&](Operation *load) {
      return !llvm::is_contained(llvm::make_pointer_range(*loop.getBody()),
                                 load);
    });
    if (loads.empty())
      continue;
    if (!findAdvanceableSlice(loop, loads).empty())
      loop = advanceLoads(loop, loads, distance);
    else
      emitRemark(loads.front()->getLoc(), "cannot run this load in stage ")
          << -distance << ": its address depends on an earlier iteration";
  }
}

/// Puts each sequence of `ordered` MMAs in `block` that no await interrupts
/// into one ordered section.
static void insertOrderedSections(Block *block) {
  Operation *sectionEnd = nullptr;
  for (Operation &op : llvm::make_early_inc_range(*block)) {
    if (isa<AwaitOp>(op) || op.getNumRegions() != 0)
      sectionEnd = nullptr;
    BoolAttr ordered = OpSchedule::get(&op).ordered;
    if (!ordered)
      continue;
    setScheduleField(&op, &OpSchedule::ordered, {});
    if (!ordered.getValue() || !isa<WgmmaOp>(op) ||
        getWarpRange(&op).warps <= kWarpsPerGroup)
      continue;
    if (!sectionEnd) {
      TileBuilder b(&op);
      TakeTurnOp::create(b);
      sectionEnd = PassTurnOp::create(b);
    }
    sectionEnd->moveAfter(&op);
  }
}

namespace {
struct PipelineLoopsPass
    : LaunchPass<tilecore::impl::PipelineLoopsBase<PipelineLoopsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &) override {
    for (auto transform : {delayMmas, advanceMarkedLoads}) {
      SmallVector<scf::ForOp> innermostFirst;
      launch.walk([&](scf::ForOp loop) { innermostFirst.push_back(loop); });
      llvm::for_each(innermostFirst, transform);
    }
    llvm::for_each(collectOps<RingOp>(launch), advanceProducer);
    launch.walk(insertOrderedSections);
    return success();
  }
};
} // namespace
