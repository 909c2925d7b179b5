//===- CheckSchedule.cpp - The rules of schedules and tile loops ----------===//

#include "CheckSchedule.h"

#include "../Schedule/Pipeliner.h"
#include "CheckAccesses.h"
#include "tilecore/Analysis/MemoryPlan.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/SchedulerOps.h"

using namespace mlir;
using namespace tilecore;

static LogicalResult checkTileLoops(LaunchOp launch) {
  SmallVector<ForTilesOp> loops = collectOps<ForTilesOp>(launch);
  DenseSet<Block *> bodies;
  for (ForTilesOp loop : loops) {
    if (!bodies.insert(loop->getBlock()).second)
      return loop.emitOpError("is one of ")
             << llvm::range_size(loop->getBlock()->getOps<ForTilesOp>())
             << " tile loops in " << describeRole(loop)
             << ", but at most 1 is allowed; move this loop to another "
                "tile.launch";
    ForTilesOp firstLoop = loops.front();
    if (loop.getSteps() != firstLoop.getSteps())
      return loop.emitOpError("has steps [")
             << loop.getSteps() << "], but the tile loop of "
             << describeRole(firstLoop) << " has [" << firstLoop.getSteps()
             << "]; use the same steps in every role";
    for (auto [index, bound] : llvm::enumerate(loop.getBounds())) {
      if (getAsOpFoldResult(bound) !=
          getAsOpFoldResult(firstLoop.getBounds()[index]))
        return loop.emitOpError("bound #")
               << index << " differs from that of the tile loop of "
               << describeRole(firstLoop)
               << "; use the same value in every role";
    }
  }
  if (launch.isPersistent() && loops.empty() && !launch.getBlocks())
    return launch.emitOpError(
        "has `persistent = true`, which requires a tile.for_tiles or `blocks`, "
        "but has neither; add one, or remove `persistent`");
  return success();
}

static LogicalResult checkClusterFeatures(LaunchOp launch,
                                          const Target &target) {
  auto emitLaunchError = [&] { return emitError(launch.getLoc()); };
  BoolAttr requestedPair = launch.getScheduleOrEmpty().getPair();
  bool paired = isPaired(launch);
  if (paired || (requestedPair && requestedPair.getValue())) {
    if (!target.hasCtaPairs())
      return emitLaunchError() << target.name
                               << " does not support CTA pairs; remove `pair`, "
                                  "or compile for sm_100a";
    if (launch.getClusterSize() % 2 != 0)
      return emitLaunchError()
             << "CTA pairs require an even `cluster`, but it is "
             << launch.getClusterSize()
             << "; change `cluster`, or remove `pair`";
  }
  for (UmmaOp mma : collectOps<UmmaOp>(launch))
    if (mma.getPair() != paired)
      return mma.emitOpError(
          "has no `pair`, but another tile.umma of the launch does; set `pair` "
          "on all of them or on none");
  if (!launch.usesLaunchControl())
    return success();
  if (!target.hasLaunchControl)
    return emitLaunchError() << target.name
                             << " has no cluster launch control; remove "
                                "`launch_control`, or compile for sm_100a";
  if (!launch.isPersistent())
    return emitLaunchError()
           << "`launch_control` requires `persistent = true` and a tile loop, "
              "but the launch is not persistent";
  if (launch.getBlocks() && !collectOps<ForTilesOp>(launch).empty())
    return emitLaunchError()
           << "`launch_control` determines the block count, but the launch has "
              "`blocks`; remove one of them";
  return success();
}

static LogicalResult checkScheduler(ForTilesOp loop, LaunchOp launch) {
  SchedulerKind kind = getSchedulerKind(loop);
  if ((kind == SchedulerKind::LaunchControl) != launch.usesLaunchControl() ||
      (kind == SchedulerKind::Static && launch.isPersistent()))
    return loop.emitOpError("has the scheduler '")
           << stringifySchedulerKind(kind) << "', which contradicts "
           << launch.getScheduleOrEmpty();
  if (!collectOps<PollOp>(loop).empty() &&
      collectOps<StreamKRangeOp>(loop).empty() &&
      (launch.usesLaunchControl() || launch.getClusterSize() > 1 ||
       launch.getScheduleOrEmpty().getGroup() > 1))
    return loop.emitOpError("has a 'tile.poll', which requires tiles in "
                            "row-major order; remove `launch_control`, "
                            "`cluster` and `group` from ")
           << launch.getScheduleOrEmpty();
  if (hasHostComputableBounds(loop))
    return success();
  if (kind != SchedulerKind::Persistent &&
      (kind == SchedulerKind::LaunchControl ||
       loop->hasAttr(TileDialect::SchedulerAttrHelper::getNameStr())))
    return loop.emitOpError("has bounds from device memory, which require the "
                            "scheduler 'persistent', not '")
           << stringifySchedulerKind(kind) << "'";
  for (Value source : collectDependencies(loop.getBounds()))
    if (Operation *op = source.getDefiningOp();
        op && launch->isProperAncestor(op) &&
        (isa<IdOp>(op) || op->getParentOp() != launch ||
         readsMutableElements(op) || getTileType(source.getType())))
      return loop.emitOpError("has a bound that depends on '")
          .append(op->getName(),
                  "', but bounds must be computed from host "
                  "values and scalar 'tile.gather' ops of read-only views, "
                  "directly in the launch")
          .attachNote(op->getLoc())
          .append("the dependence is here");
  return success();
}

static LogicalResult checkStreamKRange(StreamKRangeOp range, LaunchOp launch) {
  auto loop = range->getParentOfType<ForTilesOp>();
  if (!loop || getSchedulerKind(loop) != SchedulerKind::StreamK ||
      range.getCoordinate() != loop.getOrigin().back())
    return range.emitOpError("requires the last coordinate of a tile loop with "
                             "the scheduler 'stream_k'");
  if (!isHostComputable(range.getCount(), launch) ||
      getAsOpFoldResult(range.getCount()) !=
          getAsOpFoldResult(
              collectOps<StreamKRangeOp>(launch).front().getCount()))
    return range.emitOpError("requires a host-computable count that is the "
                             "same throughout the launch");
  return success();
}

/// Checks that no dependence contradicts the `stage` of `op`, in `loop`.
static LogicalResult checkStage(Operation *op, int64_t stage, scf::ForOp loop) {
  if (stage < 0 && isa<LoadOp, GatherOp>(op) &&
      findAdvanceableSlice(loop, op).empty())
    return op->emitOpError("has stage ")
           << stage
           << ", so it must read a global view that the launch does not "
              "write, at an origin that does not depend on earlier iterations";
  if (stage <= 0 || !isa<MmaOp>(op))
    return success();
  for (Operation *user : op->getUsers())
    if (user != loop.getBody()->getTerminator())
      return op
          ->emitOpError("has stage 1, so only the next iteration can use "
                        "its result, but '")
          .append(user->getName(), "' uses it in the same one")
          .attachNote(user->getLoc())
          .append("the use is here");
  return success();
}

static LogicalResult checkOpSchedules(scf::ForOp loop) {
  // Within a stage, MMAs are issued in program order.
  std::array<std::optional<int64_t>, 2> previousOrders;
  for (Operation &op : *loop.getBody()) {
    OpSchedule schedule = OpSchedule::get(&op);
    int64_t stage = schedule.stage.value_or(0);
    if (failed(checkStage(&op, stage, loop)))
      return failure();
    if (!schedule.order)
      continue;
    std::optional<int64_t> &previous = previousOrders[stage > 0];
    if (previous && *schedule.order <= *previous)
      return op.emitOpError("has order ")
             << *schedule.order << ", but must have more than " << *previous
             << ", the order of an earlier MMA in stage " << stage;
    previous = schedule.order;
  }
  return success();
}

/// Returns what keeps `op` out of a role with replicas, or an empty string.
static StringRef findReplicaError(Operation *op, RoleOp role) {
  if (isa<AcquireOp>(op))
    return "which can consume rings but not fill them";
  if (isa<TakeTurnOp, BarrierWaitOp, BarrierArriveOp, BarrierExpectOp,
          UmmaCommitOp>(op))
    return "which can synchronize only through rings";
  bool isInTileLoop = op->getParentOfType<ForTilesOp>() != nullptr;
  if (isa<WaitOp>(op) && !isInTileLoop)
    return "outside its 'tile.for_tiles'";
  for (const Access &access : getAccesses(op)) {
    if (access.isWrite && access.getType().isGlobal() && !isInTileLoop)
      return "outside its 'tile.for_tiles'";
    auto alloc = getRootView(access.getView()).getDefiningOp<AllocOp>();
    if (alloc && !access.getType().isGlobal() &&
        (findReplicatedOwner(alloc) != role || alloc.getCount() != 1))
      return "unless its buffer has a count of 1 and no use outside the role";
  }
  return {};
}

static LogicalResult checkReplicas(RoleOp role) {
  WarpRange range = getWarpRange(role);
  if (range.replicas == 1)
    return success();
  if (range.solo || range.warps % kWarpsPerGroup != 0 ||
      range.firstWarp % kWarpsPerGroup != 0)
    return role.emitOpError("has replicas, so it must consist of whole "
                            "warpgroups and not be solo, but has ")
           << range.warps << " warps from warp " << range.firstWarp << " on";
  if (collectOps<ForTilesOp>(role).empty()) {
    // `tile-lower-tile-loops` has run if the role reads its replica index.
    if (llvm::any_of(collectOps<IdOp>(role),
                     [](IdOp id) { return id.getKind() == IdKind::Replica; }))
      return success();
    return role.emitOpError("has replicas, which require a 'tile.for_tiles'");
  }
  auto launch = role->getParentOfType<LaunchOp>();
  if (launch.usesLaunchControl() && !containsCopyToShared(launch))
    return role.emitOpError("has replicas, so launch control requires another "
                            "role with a 'tile.tma_load'");
  for (Operation *op : collectOps<Operation *>(role))
    if (StringRef error = findReplicaError(op, role); !error.empty())
      return op->emitOpError("cannot be in a role with ")
             << range.replicas << " replicas, " << error;
  return success();
}

LogicalResult tilecore::checkSchedule(LaunchOp launch, const Target &target) {
  if (failed(checkClusterFeatures(launch, target)) ||
      failed(checkTileLoops(launch)))
    return failure();
  int64_t replicas = launch.getScheduleOrEmpty().getReplicas();
  if (replicas > 1 && !target.hasTma())
    return emitError(launch.getLoc())
           << "replicas = " << replicas << " requires roles, but "
           << target.name << " has no mbarriers";
  int64_t slices = launch.getScheduleOrEmpty().getSlices();
  if (slices > 1 && !target.hasTmem())
    return emitError(launch.getLoc())
           << "slices = " << slices << " requires tensor memory, which "
           << target.name << " does not have; use more `warps` instead";
  WalkResult result = launch.walk([&](Operation *op) -> WalkResult {
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case([&](ForTilesOp loop) { return checkScheduler(loop, launch); })
        .Case([&](StreamKRangeOp op) { return checkStreamKRange(op, launch); })
        .Case([](scf::ForOp loop) { return checkOpSchedules(loop); })
        .Case([](RoleOp role) { return checkReplicas(role); })
        .Default(success());
  });
  return failure(result.wasInterrupted());
}
