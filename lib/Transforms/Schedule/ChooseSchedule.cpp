//===- ChooseSchedule.cpp - Default schedules of launches -----------------===//

#include "ChooseSchedule.h"
#include "RowSlicing.h"
#include "tilecore/Transforms/LaunchPass.h"

namespace tilecore {
#define GEN_PASS_DEF_CHOOSESCHEDULE
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Returns true if `launch` reduces the rows of an MMA's result, or uses it as
/// the A of another. Both need no exchange if each warp holds whole rows.
static bool shouldPartitionByRows(LaunchOp launch) {
  SmallVector<Value> rowwiseOperands;
  launch.walk([&](Operation *op) {
    if (auto mma = dyn_cast<MmaOp>(op))
      rowwiseOperands.push_back(mma.getA());
    else if (auto reduce = dyn_cast<ReduceOp>(op);
             reduce && reduce.getDim() == 1)
      rowwiseOperands.push_back(reduce.getSource());
  });
  return llvm::any_of(collectDependencies(rowwiseOperands),
                      [](Value tile) { return tile.getDefiningOp<MmaOp>(); });
}

/// Returns the slice count for `launch`. With accumulators in tensor memory,
/// each slice keeps one warpgroup busy while the MMAs of the others run.
static int64_t chooseSliceCount(LaunchOp launch, const Target &target,
                                const LaunchSchedule &schedule) {
  int64_t sliceRows = target.getDefaultAtom().maxShape.m;
  if (!target.hasTmem() || schedule.partition != WarpPartition::Rows ||
      schedule.replicas > 1 || schedule.warps > kWarpsPerGroup)
    return 0;
  std::expected<RowSlicing, std::string> slicing = findRowSlicing(launch);
  return slicing && slicing->rowCount == 2 * sliceRows ? 2 : 0;
}

/// Returns the warp count that a layout or an op in `launch` implies, or 0.
static int64_t findImpliedWarpCount(LaunchOp launch) {
  int64_t warps = 0;
  launch.walk([&](Operation *op) {
    if (auto mma = dyn_cast<TiledMmaOp>(op))
      warps = mma.getWarps()[0] * mma.getWarps()[1];
    for (Type type : op->getResultTypes())
      if (const Layout *layout = getLayout(type))
        warps = layout->getExtent(Axis::Warp);
  });
  return warps;
}

/// Returns the registers of all threads that `launch` takes from the budget
/// `Target::accumulatorRegisters`. Operands that pass through registers may
/// take a quarter of that budget besides. Beside a computed operand, or a
/// loaded tile of the accumulators' shape, the accumulators count twice.
static int64_t countBudgetedRegisters(LaunchOp launch, const Target &target) {
  int64_t accumulators = 0, operandBytes = 0;
  bool countsTwice = false;
  launch.walk([&](MmaOp mma) {
    accumulators += mma.getShape().m * mma.getShape().n;
    for (LoadOp load : collectOps<LoadOp>(launch))
      countsTwice |= load.getType().getShape() ==
                     getTileType(mma.getAcc().getType()).getShape();
    for (Value operand : std::array<Value, 2>{mma.getA(), mma.getB()}) {
      RankedTensorType tile = getTileType(operand.getType());
      operandBytes += tile.getNumElements() * getElementBytes(tile);
      if (auto transpose = operand.getDefiningOp<TransposeOp>())
        operand = transpose.getSource();
      countsTwice |= !operand.getDefiningOp<LoadOp>();
    }
  });
  if (target.getDefaultCopyEngine() != CopyEngine::Registers)
    return accumulators;
  return std::max(countsTwice ? 2 * accumulators : accumulators,
                  std::min(operandBytes, 2 * accumulators));
}

/// Returns a warp count with which the largest tile of `launch` takes few
/// enough registers for several blocks to share a multiprocessor.
static int64_t chooseWarpCountForTiles(LaunchOp launch, const Target &target) {
  constexpr int64_t kMaxBytesPerThread = 128, kMaxThreads = 512;
  int64_t warps = kWarpsPerGroup;
  bool isTileLevel = true;
  launch.walk([&](Operation *op) {
    isTileLevel &= !isa<AllocOp, RingOp, BarrierAllocOp>(op);
    for (Type type :
         llvm::make_filter_range(op->getResultTypes(), isTileType)) {
      int64_t count = getTileType(type).getNumElements();
      int64_t bytes = count * std::min<int64_t>(getElementBytes(type), 4);
      for (int64_t threads = warps * target.warpSize;
           threads < kMaxThreads && count % (2 * threads) == 0; threads *= 2) {
        // Whole vectors of 16-bit elements justify twice the registers.
        bool keepsVectors = count % (2 * threads * (kVectorBytes / 2)) == 0;
        if (bytes <= threads * kMaxBytesPerThread * (keepsVectors ? 1 : 2))
          break;
        warps *= 2;
      }
    }
  });
  return isTileLevel ? warps : kWarpsPerGroup;
}

static int64_t chooseWarpCount(LaunchOp launch, const Target &target,
                               const LaunchSchedule &schedule) {
  if (int64_t impliedCount = findImpliedWarpCount(launch))
    return impliedCount;
  SmallVector<MmaShape> shapes;
  launch.walk([&](MmaOp mma) { shapes.push_back(mma.getShape()); });
  launch.walk([&](WgmmaOp mma) { shapes.push_back(mma.getShape()); });
  if (!containsMma(launch))
    return chooseWarpCountForTiles(launch, target);
  if (shapes.empty() || target.tmemColumns != 0 || schedule.replicas > 1)
    return kWarpsPerGroup;

  if (target.hasAsyncRegisterAccumulator()) {
    int64_t rowBlocks = 0;
    for (MmaShape shape : shapes)
      rowBlocks = std::gcd(rowBlocks, shape.m / WarpgroupTiling::kM);
    // More than three warpgroups leave too few registers for each.
    int64_t groups = rowBlocks % 2 == 0 ? 2 : rowBlocks % 3 == 0 ? 3 : 1;
    return groups * kWarpsPerGroup;
  }

  int64_t rowTiles = 0;
  for (MmaShape shape : shapes)
    rowTiles = std::gcd(rowTiles, shape.m / target.atoms.front()->getM());
  if (rowTiles >= 2 && rowTiles * target.warpSize <= 512 &&
      schedule.partition == WarpPartition::Rows)
    return rowTiles;
  int64_t warpCount = std::clamp<int64_t>(
      llvm::divideCeilSigned(countBudgetedRegisters(launch, target),
                             target.warpSize * target.accumulatorRegisters),
      kWarpsPerGroup, 512 / target.warpSize);
  auto isTileable = [&](int64_t warps) {
    return llvm::all_of(shapes, [&](MmaShape shape) {
      return WarpTiling::choose(*target.atoms.front(), shape, warps)
          .has_value();
    });
  };
  for (int64_t warps = warpCount; warps <= 2 * warpCount; ++warps)
    if (warps * target.warpSize <= kMaxBlockThreads && isTileable(warps))
      return warps;
  while (warpCount > 1 && !isTileable(warpCount))
    --warpCount;
  return warpCount;
}

static int64_t chooseRasterizationGroup(LaunchOp launch, const Target &target) {
  SmallVector<ForTilesOp> loops = collectOps<ForTilesOp>(launch);
  if (loops.empty() || loops.front().getSteps().size() < 2 ||
      !containsMma(launch) || !collectOps<PollOp>(launch).empty())
    return 1;
  // Where the cost differs between columns, a group of a quarter wave gives
  // the tiles of each wave similar costs, and four still share a row's data.
  // With a multiple of the cache count, each row stays in one L2 cache.
  for (ForTilesOp tiles : loops)
    for (scf::ForOp loop : collectOps<scf::ForOp>(tiles))
      if (dependsOn(loop.getInductionVar(), tiles.getOrigin().back()))
        return target.multiprocessors / 4 / target.l2CacheCount *
               target.l2CacheCount;
  // Rows with a step of 1 are batches, which share no data.
  ArrayRef<int64_t> steps = loops.front().getSteps().take_back(2);
  if (steps[0] == 1)
    return 1;
  // The tiles that share a cache should cover a square. Each of several caches
  // serves fewer blocks.
  return target.l2CacheCount > 1 || steps[0] >= steps[1] ? 8 : 16;
}

/// Fills in `persistent` and `launch_control`, from the scheduler of the tile
/// loop if it names one.
static void chooseScheduler(LaunchOp launch, const Target &target,
                            LaunchSchedule &schedule) {
  SmallVector<ForTilesOp> loops = collectOps<ForTilesOp>(launch);
  auto setDefault = [&](BoolAttr &field, bool value) {
    if (!field)
      field = BoolAttr::get(launch.getContext(), value);
  };
  if (loops.empty() || launch.getBlocks())
    return setDefault(schedule.persistent, false);
  if (SchedulerAttr scheduler =
          TileDialect::SchedulerAttrHelper(launch.getContext())
              .getAttr(loops.front())) {
    SchedulerKind kind = scheduler.getKind();
    setDefault(schedule.persistent,
               kind != SchedulerKind::Static && target.hasBlockCount);
    return setDefault(schedule.launchControl,
                      kind == SchedulerKind::LaunchControl);
  }
  if (!hasHostComputableBounds(loops.front()))
    return setDefault(schedule.persistent, target.hasBlockCount);
  // Only a role that runs ahead can overlap the start of one tile with the end
  // of another.
  setDefault(schedule.persistent, target.hasTma() && containsMma(launch));
  // A program that reads its block index may depend on a fixed grid, and one
  // that polls depends on the order of its tiles.
  if (target.hasLaunchControl && schedule.persistent.getValue() &&
      collectOps<IdOp>(launch).empty() && collectOps<PollOp>(launch).empty())
    setDefault(schedule.launchControl, true);
}

namespace {
struct ChooseSchedulePass
    : LaunchPass<tilecore::impl::ChooseScheduleBase<ChooseSchedulePass>,
                 /*NeedsCheck=*/false> {
  using LaunchPass::LaunchPass;

  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    if (scope == "launch")
      return chooseLaunchSchedule(launch, target);
    if (scope != "ops" && scope != "roles")
      return emitError(launch.getLoc(),
                       "scope must be launch, ops or roles, not '")
             << scope << "'";
    if (!getAnalysis<CheckedModule>().isValid)
      return failure();
    markAnalysesPreserved<CheckedModule>();
    if (scope == "ops") {
      chooseOpSchedules(launch, target);
      return success();
    }
    choosePrefetches(launch);
    return chooseRoles(launch, target);
  }

  /// Overwrites the fields of `schedule` for which an option is given.
  LogicalResult applyOptions(LaunchOp launch, LaunchSchedule &schedule) {
    bool isTunable = containsMma(launch) && !getRoles(launch);
    // On their own, the options `warps` and `slices` describe the whole compute
    // role.
    if (isTunable && (warps != 0 || slices > 1))
      schedule.replicas = 0;
    for (auto [option, field] : {std::pair(&warps, &schedule.warps),
                                 {&stages, &schedule.stages},
                                 {&cluster, &schedule.cluster},
                                 {&group, &schedule.group},
                                 {&replicas, &schedule.replicas},
                                 {&slices, &schedule.slices}})
      if (isTunable && *option != 0)
        *field = *option;
    for (auto [option, field] : {std::pair(&pair, &schedule.pair),
                                 {&launchControl, &schedule.launchControl}}) {
      StringRef text = option->getValue();
      if (!text.empty() && text != "true" && text != "false")
        return emitError(launch.getLoc(), "expected true or false, not '")
               << text << "'";
      if (isTunable && !text.empty())
        *field = BoolAttr::get(&getContext(), text == "true");
    }
    if (scheduler.empty())
      return success();
    std::optional<SchedulerKind> kind = symbolizeSchedulerKind(scheduler);
    if (!kind)
      return emitError(launch.getLoc(), "scheduler must be static, persistent, "
                                        "launch_control or stream_k, not '")
             << scheduler << "'";
    for (ForTilesOp loop : collectOps<ForTilesOp>(launch))
      if (isTunable)
        setSchedulerKind(loop, *kind);
    return success();
  }

  LogicalResult chooseLaunchSchedule(LaunchOp launch, const Target &target) {
    LaunchSchedule schedule = LaunchSchedule::get(launch);
    if (failed(applyOptions(launch, schedule)))
      return failure();
    if (schedule.partition == WarpPartition::Auto &&
        shouldPartitionByRows(launch))
      schedule.partition = WarpPartition::Rows;
    if (schedule.slices == 0)
      schedule.slices = chooseSliceCount(launch, target, schedule);
    if (getRoles(launch))
      schedule.warps = 0;
    else if (schedule.warps == 0)
      schedule.warps = chooseWarpCount(launch, target, schedule);
    if (schedule.cluster == 0)
      schedule.cluster =
          isPaired(launch) || (schedule.pair && schedule.pair.getValue()) ? 2
                                                                          : 1;
    if (schedule.group == 0)
      schedule.group = chooseRasterizationGroup(launch, target);
    chooseScheduler(launch, target, schedule);
    return schedule.setOn(launch);
  }
};
} // namespace
