//===- ChooseOpSchedules.cpp - Default stages and store engines -----------===//

#include "ChooseSchedule.h"
#include "Pipeliner.h"

#include "tilecore/Analysis/MemoryPlan.h"
#include "tilecore/Dialect/GatherOps.h"

using namespace mlir;
using namespace tilecore;

/// Sets `field` of the schedule of `op`, unless the program has set it.
template <typename T>
static void setDefault(Operation *op, T OpSchedule::*field,
                       std::type_identity_t<T> value) {
  if (OpSchedule::get(op).*field == T())
    setScheduleField(op, field, value);
}

/// If threads compute the A of the last MMA in `loop`, delays that MMA, so that
/// the tensor cores work during the computation.
static void chooseMmaStages(scf::ForOp loop) {
  OpList mmas = getAsyncMmas(loop);
  if (mmas.size() < 2 ||
      isa<DescriptorType>(mmas.back()->getOperandTypes()[0]) ||
      llvm::any_of(mmas,
                   [](Operation *mma) { return OpSchedule::get(mma).stage; }))
    return;
  if (auto plan = planDelay(loop, {mmas.back()}); !plan) {
    emitRemark(mmas.back()->getLoc(),
               "this MMA does not overlap the computation of its A: ")
        << plan.error();
    return;
  }
  setScheduleField(mmas.back(), &OpSchedule::stage, 1);
  // One warpgroup then computes while another uses the tensor cores.
  if (isa<WgmmaOp>(mmas.back()) &&
      loop->getParentOfType<LaunchOp>().getScheduleOrEmpty().getReplicas() <= 1)
    for (Operation *mma : {mmas.front(), mmas.back()})
      setDefault(mma, &OpSchedule::ordered,
                 BoolAttr::get(loop.getContext(), true));
}

/// Returns true if other warps should execute `store`, which TMA cannot. That
/// needs shared memory for the whole tile beside three stages, and registers
/// for those warps. With tensor memory or replicas, MMAs already run ahead.
static bool shouldOffloadStore(StoreOp store, const Target &target) {
  constexpr int64_t kMinStages = 3, kMinTileElements = 128 * 128,
                    kMaxAccumulatorRegistersWithEpilogue = 96,
                    kReservedBytes = 8192;
  auto launch = store->getParentOfType<LaunchOp>();
  LaunchSchedule schedule = LaunchSchedule::get(launch);
  SmallVector<WgmmaOp> mmas = collectOps<WgmmaOp>(launch);
  SmallVector<RingOp> rings = collectOps<RingOp>(launch);
  int64_t warps = getWarpRange(store).warps;
  RankedTensorType tile = store.getValue().getType();
  if (store.getView().getType().isAligned() || mmas.size() != 1 ||
      !isa<BlockArgument>(mmas[0].getAcc()) || rings.size() != 1 ||
      rings[0].getDepth() || warps > 2 * kWarpsPerGroup ||
      llvm::any_of(collectOps<Operation *>(launch), isGatherCopy) ||
      schedule.replicas > 1 || !launch.isPersistent() ||
      synchronizesBlocks(launch) || !isa<ForTilesOp>(store->getParentOp()) ||
      tile.getNumElements() < kMinTileElements ||
      !store.getView().getType().getContiguousTileDim() ||
      tile.getDimSize(1) % (2 * warps) != 0 ||
      findAccesses(launch, store.getView()).size() != 1)
    return false;
  // Without register budgets, a large accumulator leaves enough only for a
  // cast.
  Value stored = store.getValue();
  if (auto cast = stored.getDefiningOp<arith::TruncFOp>())
    stored = cast.getIn();
  int64_t registers = mmas[0].getShape().m * mmas[0].getShape().n / warps / 32;
  if (registers > (stored.getDefiningOp<AwaitOp>()
                       ? target.accumulatorRegisters
                       : kMaxAccumulatorRegistersWithEpilogue))
    return false;

  int64_t bytes = MemoryPlan(launch).getSharedBytes() +
                  tile.getNumElements() * getElementBytes(tile);
  for (Type buffer : rings[0].getType().getBuffers())
    bytes +=
        (std::max(schedule.stages, kMinStages) - 1) * getBufferStride(buffer);
  return bytes + kReservedBytes <= target.sharedBytes;
}

static TransferEngine chooseStoreEngine(StoreOp store, LaunchOp launch) {
  size_t wgmmaCount = collectOps<WgmmaOp>(launch).size();
  size_t mmaCount = wgmmaCount + collectOps<UmmaOp>(launch).size();
  // TMA cannot stop at a clamped extent, so such tiles need a second path. They
  // are frequent under a condition other than stream-K's, and after a chain of
  // MMAs.
  auto tiles = store->getParentOfType<ForTilesOp>();
  bool runsForEachTile =
      tiles && (store->getParentOp() == tiles ||
                getSchedulerKind(tiles) == SchedulerKind::StreamK);
  if (store.getView().getDefiningOp<ShrinkOp>() &&
      (mmaCount != 1 || !runsForEachTile))
    return TransferEngine::Threads;
  // Warpgroups in ping-pong must not synchronize with each other. Other kernels
  // gain nothing, and lose where rows are not whole cache lines.
  return wgmmaCount > 1 && isPartitionedByRows(launch)
             ? TransferEngine::TmaPerWarp
             : TransferEngine::Auto;
}

/// Returns true if two accumulators of a block-scaled MMA in `launch` leave no
/// tensor memory for its scales, so that they must overlap.
static bool needsOverlappedAccumulators(LaunchOp launch, const Target &target) {
  return llvm::any_of(collectOps<UmmaOp>(launch), [&](UmmaOp mma) {
    return mma.getAScale() &&
           2 * getBufferStride(mma.getAcc().getType()) == target.tmemColumns;
  });
}

void tilecore::chooseOpSchedules(LaunchOp launch, const Target &target) {
  if (getRoles(launch) || !target.hasTma() || !containsMma(launch))
    return;
  launch.walk(chooseMmaStages);
  bool hasOffloadedStore = false;
  for (StoreOp store : collectOps<StoreOp>(launch)) {
    if (!store.getView().getType().isGlobal())
      continue;
    setDefault(store, &OpSchedule::engine, chooseStoreEngine(store, launch));
    // Each slice has its own buffers, which together take 128 bytes per row.
    if (int64_t slices = launch.getScheduleOrEmpty().getSlices(); slices > 1)
      setDefault(
          store, &OpSchedule::subtile,
          std::max<int64_t>(128 / int64_t(llvm::PowerOf2Ceil(slices)) /
                                store.getView().getType().getElementBytes(),
                            8));
    // The MMAs wait while the epilogue reads the overlap, in whole subtiles.
    if (needsOverlappedAccumulators(launch, target))
      setDefault(store, &OpSchedule::subtile, 32);
    if (!hasOffloadedStore && shouldOffloadStore(store, target)) {
      setDefault(store, &OpSchedule::role,
                 StringAttr::get(launch.getContext(), "store"));
      hasOffloadedStore = true;
    }
  }
}

/// Returns true if `load` is small, and its address needs no other load.
static bool shouldPrefetch(Operation *load, scf::ForOp loop) {
  // A prefetched tile occupies its registers twice.
  constexpr int64_t kMaxBytes = 4096;
  auto tile = dyn_cast<RankedTensorType>(load->getResultTypes()[0]);
  return getAccesses(load).front().getType().isGlobal() &&
         (!tile ||
          tile.getNumElements() * getElementBytes(tile) <= kMaxBytes) &&
         llvm::none_of(load->getUsers(), llvm::IsaPred<StoreOp>) &&
         llvm::count_if(findAdvanceableSlice(loop, load),
                        [](Operation *op) { return !isPure(op); }) == 1;
}

/// Returns the scalar gathers of `loop` on which the coordinates of its first
/// TMA loads depend. Later gathers mostly read the same cache lines.
static SmallVector<Operation *> findCoordinateGathers(scf::ForOp loop) {
  SmallVector<Value> coordinates;
  for (Operation &op : *loop.getBody()) {
    if (isa<PublishOp>(op) && !coordinates.empty())
      break;
    if (auto load = dyn_cast<TmaLoadOp>(op))
      llvm::append_range(coordinates, load.getOrigin());
  }
  llvm::SetVector<Value> dependencies = collectDependencies(coordinates);
  SmallVector<Operation *> gathers;
  for (GatherOp gather : loop.getOps<GatherOp>())
    if (dependencies.contains(gather) && !isTileType(gather.getType()))
      gathers.push_back(gather);
  return gathers;
}

void tilecore::choosePrefetches(LaunchOp launch) {
  // In a loop that consumes a ring, a direct load would stall every iteration.
  launch.walk([](scf::ForOp loop) {
    if (loop.getOps<WaitOp>().empty())
      return;
    // Without roles, the row indices of a gather run ahead with its producer.
    DenseSet<Operation *> producerOps;
    if (!lookupTarget(loop)->hasTma())
      for (AcquireOp acquire : loop.getOps<AcquireOp>())
        producerOps.insert_range(findAdvanceableSlice(
            loop, RingUse(getRing(acquire)).producer.getOps()));
    SmallVector<Operation *> loads = findCoordinateGathers(loop);
    llvm::append_range(loads, loop.getOps<LoadOp>());
    for (Operation *load : loads)
      if (!producerOps.contains(load) && shouldPrefetch(load, loop))
        setDefault(load, &OpSchedule::stage, -1);
  });
}
