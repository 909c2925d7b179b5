//===- StageStores.cpp - Staging stores in shared memory ------------------===//

#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "tilecore/Analysis/MemoryPlan.h"

namespace tilecore {
#define GEN_PASS_DEF_STAGESTORES
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
/// Recomputes a column range of a tile from the same columns of its inputs, so
/// that only one subtile is in registers at a time.
class SubtileBuilder {
public:
  SubtileBuilder(TileBuilder &b, const DenseSet<Operation *> &reloadable,
                 int64_t firstColumn, int64_t width)
      : b(b), reloadable(reloadable), firstColumn(firstColumn), width(width) {}

  Value get(Value tile) {
    if (Value cached = subtiles.lookup(tile))
      return cached;
    Value subtile = build(tile);
    return subtiles[tile] = subtile;
  }

private:
  Value build(Value tile);
  Value reload(LoadOp load, RankedTensorType type);

  TileBuilder &b;
  const DenseSet<Operation *> &reloadable;
  int64_t firstColumn, width;
  DenseMap<Value, Value> subtiles;
};
} // namespace

/// Returns the ops on the ring of `acquireOp`, from the publish or release of
/// its slot up to `end`, which is in the same block.
static SmallVector<Operation *> findRingOpsBefore(Operation *acquireOp,
                                                  Operation *end) {
  SmallVector<Operation *> ops;
  for (Operation *op = getReleaseOp(acquireOp); op->isBeforeInBlock(end);
       op = op->getNextNode())
    if (getRing(op) == getRing(acquireOp))
      ops.push_back(op);
  return ops;
}

/// Returns true if each column of the global `load` has the same value until
/// `store` writes that column.
static bool isUnchangedUntil(LoadOp load, Operation *store) {
  if (load->getBlock() != store->getBlock() || !load->isBeforeInBlock(store))
    return false;
  for (Operation *op = load; op != store; op = op->getNextNode())
    if (isWrittenIn(op, load.getView()) || synchronizesBlocks(op))
      return false;
  auto update = dyn_cast<StoreOp>(store);
  return !isWrittenIn(store, load.getView()) ||
         (update && update.getView() == load.getView() &&
          getAsOpFoldResult(update.getOrigin().back()) ==
              getAsOpFoldResult(load.getOrigin().back()));
}

/// Returns true if `load` would have the same result immediately before
/// `store`, provided that its slot is held until then.
static bool isReloadable(LoadOp load, Operation *store) {
  Value view = load.getView();
  if (load.getView().getType().isGlobal())
    return !isWrittenIn(load->getParentOfType<LaunchOp>(), view) ||
           isUnchangedUntil(load, store);
  Operation *acquireOp = view.getDefiningOp();
  Operation *end = load->getBlock()->findAncestorOpInBlock(*store);
  if (!load.getView().getType().isTmem() || !getRing(acquireOp) ||
      acquireOp->getBlock() != load->getBlock() || !end)
    return false;
  for (Access access : findAccesses(acquireOp->getParentOp(), view))
    if (access.isWrite && access.getOp() != store &&
        load->isBeforeInBlock(
            acquireOp->getBlock()->findAncestorOpInBlock(*access.getOp())))
      return false;
  return llvm::all_of(findRingOpsBefore(acquireOp, end), [&](Operation *op) {
    return op->getResults().drop_front(op->getNumResults() != 0).use_empty() &&
           (op->getNumResults() == 0 || getReleaseOp(op)->isBeforeInBlock(end));
  });
}

static DenseSet<Operation *> findReloadableLoads(Operation *store) {
  DenseSet<Operation *> reloadable;
  for (LoadOp load : collectOps<LoadOp>(store->getParentOfType<LaunchOp>()))
    if (isReloadable(load, store))
      reloadable.insert(load);
  return reloadable;
}

Value SubtileBuilder::reload(LoadOp load, RankedTensorType type) {
  auto subtile =
      LoadOp::create(b, load.getLoc(), type, load.getView(),
                     b.offsetOrigin(load.getOrigin(), {0, firstColumn}));
  if (load.getView().getType().isTmem()) {
    Operation *acquireOp = load.getView().getDefiningOp();
    Operation *end = acquireOp->getBlock()->findAncestorOpInBlock(*subtile);
    for (Operation *op : findRingOpsBefore(acquireOp, end))
      op->moveAfter(std::exchange(end, op));
  }
  return subtile;
}

/// Returns true if each result column of `op` depends only on the same column
/// of its operands.
static bool isColumnwise(Operation *op) {
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return llvm::is_contained({int64_t{1}, broadcast.getType().getDimSize(1)},
                              broadcast.getSource().getType().getDimSize(1));
  return (op->hasTrait<OpTrait::Elementwise>() && !readsMutableElements(op)) ||
         isa<SplatOp>(op);
}

Value SubtileBuilder::build(Value tile) {
  auto fullType = dyn_cast<RankedTensorType>(tile.getType());
  if (!fullType || fullType.getDimSize(1) == 1)
    return tile;
  Coord shape(fullType.getDimSize(0), width);
  auto type = RankedTensorType::get(shape, fullType.getElementType());
  Operation *op = fullType.getEncoding() ? nullptr : tile.getDefiningOp();
  auto operands = [&] {
    return llvm::map_to_vector(op->getOperands(),
                               [&](Value v) { return get(v); });
  };

  if (SplatElementsAttr constant; op && matchPattern(op, m_Constant(&constant)))
    return arith::ConstantOp::create(b, constant.resizeSplat(type));
  if (op && isColumnwise(op))
    return cloneElementwise(b, op, operands(), shape)
        ->getResult(cast<OpResult>(tile).getResultNumber());
  if (auto iota = dyn_cast_if_present<IotaOp>(op))
    return b.apply<arith::AddIOp>(
        IotaOp::create(b, type, iota.getDim()),
        b.createOrFold<SplatOp>(
            type, b.createI32(iota.getDim() == 1 ? firstColumn : 0)));
  if (reloadable.contains(op))
    return reload(cast<LoadOp>(op), type);
  if (width == fullType.getDimSize(1))
    return tile;
  return ExtractOp::create(b, type, tile, Coord(0, firstColumn));
}

static Value getUnclampedView(const Access &store) {
  auto shrink = store.getView().getDefiningOp<ShrinkOp>();
  return shrink ? shrink.getView() : store.getView();
}

/// Returns a condition that is true if `store` crosses the clamped bound of its
/// view, which TMA would ignore. Returns null if the view is not clamped.
static Value buildIsClipped(TileBuilder &b, const Access &store) {
  auto shrink = store.getView().getDefiningOp<ShrinkOp>();
  if (!shrink)
    return {};
  size_t dim = shrink.getDim(), fromEnd = store.origin.size() - dim;
  int64_t extent = fromEnd > 2 ? 1 : store.shape[2 - fromEnd];
  ExprValue end = maximum({b, shrink.getSize()}, 0);
  return (end - extent < ExprValue(b, store.origin[dim])) &
         (end < ExprValue(b, b.createOrFold<DimOp>(shrink.getView(), dim)));
}

/// Returns true if `store` can be an asynchronous TMA store from `buffer`: its
/// view is 16-byte aligned, and nothing in the launch needs it to be complete.
static bool canUseTma(const Access &store, ViewType buffer) {
  auto launch = store.getOp()->getParentOfType<LaunchOp>();
  ViewType view = store.getType();
  return view.isAligned() &&
         isHostComputable(getUnclampedView(store), launch) &&
         isVectorAligned(store) && planTma(view, buffer) &&
         llvm::all_of(store.origin, isNonNegative) &&
         !store.getOp()->getParentOfType<LoopLikeOpInterface>() &&
         findAccesses(launch, store.getView()).size() == 1 &&
         !synchronizesExternally(launch);
}

/// Returns true if `op` is an atomic that TMA's `add` can perform.
static bool isTmaReduction(Operation *op) {
  auto atomic = dyn_cast<AtomicOp>(op);
  return atomic && atomic.use_empty() && atomic.getKind() == AtomicKind::Add &&
         atomic.getOrder() == MemoryOrder::Relaxed &&
         atomic.getScope() != MemoryScope::System &&
         getElementBytes(atomic.getType()) <= 4;
}

/// Splits an in-place update of tensor memory into subtiles, to limit register
/// pressure.
static void splitTmemUpdate(StoreOp store) {
  int64_t columns = store.getValue().getType().getDimSize(1);
  int64_t width = std::gcd<int64_t>(columns, 64);
  DenseSet<Operation *> reloadable;
  for (Operation *op : findReloadableLoads(store))
    if (auto load = cast<LoadOp>(op); load.getView() == store.getView() &&
                                      getConstantOrigin(load.getOrigin()) ==
                                          getConstantOrigin(store.getOrigin()))
      reloadable.insert(op);
  if (reloadable.empty() || width == columns ||
      width % (2 * getWarpRange(store).warps) != 0)
    return;
  TileBuilder b(store);
  for (int64_t firstColumn = 0; firstColumn < columns; firstColumn += width) {
    Value subtile =
        SubtileBuilder(b, reloadable, firstColumn, width).get(store.getValue());
    StoreOp::create(b, subtile, store.getView(),
                    b.offsetOrigin(store.getOrigin(), {0, firstColumn}));
  }
  store.erase();
}

/// Splits a scatter of an accumulator in tensor memory into subtiles, to limit
/// register pressure.
static void splitScatter(ScatterOp scatter) {
  int64_t columns = getTileShape(scatter.getValue())[1];
  int64_t width = std::gcd<int64_t>(columns, 64);
  if (width == columns || width % (2 * getWarpRange(scatter).warps) != 0)
    return;
  DenseSet<Operation *> reloadable = findReloadableLoads(scatter);
  TileBuilder b(scatter);
  for (int64_t firstColumn = 0; firstColumn < columns; firstColumn += width) {
    SubtileBuilder subtiles(b, reloadable, firstColumn, width);
    auto operands =
        llvm::map_to_vector(scatter->getOperands(), [&](Value operand) {
          return subtiles.get(operand);
        });
    b.clone(*scatter)->setOperands(operands);
  }
  scatter.erase();
}

/// The rows or columns per offloaded store: a multiple of every swizzle period.
static constexpr int64_t kOffloadSliceSize = 8;

/// Passes the stored tile through a ring, so that the role `role` can write it
/// while the compute role starts the next tile.
static void offloadStore(StoreOp store, const DenseSet<Operation *> &reloadable,
                         int64_t width, unsigned contiguousDim,
                         StringAttr role) {
  RankedTensorType tile = store.getValue().getType();
  Coord subtileShape(tile.getDimSize(0), width);
  Type type = ViewType::getLocal(
      tile.getElementType(),
      getSwizzledLayout(subtileShape, contiguousDim, getElementBytes(tile)));
  TileBuilder allocBuilder = getLaunchStartBuilder(store), b(store);
  SmallVector<Type> bufferTypes(tile.getDimSize(1) / width, type);
  Value ring =
      RingOp::create(allocBuilder, RingType::get(b.getContext(), bufferTypes),
                     b.getI64IntegerAttr(1));
  auto acquire = AcquireOp::create(b, ring);
  for (auto [index, buffer] : llvm::enumerate(acquire.getBuffers()))
    b.store(SubtileBuilder(b, reloadable, int64_t(index) * width, width)
                .get(store.getValue()),
            buffer);
  PublishOp::create(b, acquire.getSlot());

  // Store whole contiguous rows or columns: partial sector writes are slow in
  // L2.
  auto wait = WaitOp::create(b, ring);
  setScheduleField(wait, &OpSchedule::role, role);
  unsigned outerDim = 1 - contiguousDim;
  Coord sliceShape =
      Coord::along(outerDim, kOffloadSliceSize, subtileShape[contiguousDim]);
  auto loop =
      scf::ForOp::create(b, b.createI32(0), b.createI32(subtileShape[outerDim]),
                         b.createI32(kOffloadSliceSize));
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> inner(2, b.createI32(0)), outer = store.getOrigin();
  inner[outerDim] = b.apply<arith::AndIOp>(
      loop.getInductionVar(), subtileShape[outerDim] - kOffloadSliceSize);
  Value &coordinate = outer[outer.size() - 2 + outerDim];
  coordinate = b.apply<arith::AddIOp>(coordinate, inner[outerDim]);
  for (auto [index, buffer] : llvm::enumerate(wait.getBuffers()))
    StoreOp::create(
        b,
        LoadOp::create(b, tile.clone(sliceShape).dropEncoding(), buffer, inner),
        store.getView(), b.offsetOrigin(outer, {0, int64_t(index) * width}));
  b.setInsertionPointAfter(loop);
  ReleaseOp::create(b, wait.getSlot());
  store.erase();
}

/// `store` is a `tile.store`, or satisfies `isTmaReduction`.
static void stageStore(Operation *store, const Target &target,
                       DenseMap<Type, std::array<Value, 2>> &buffers) {
  Access access = getAccesses(store).front();
  ViewType view = access.getType();
  Coord shape = access.shape;
  std::optional<unsigned> contiguousDim = view.getContiguousTileDim();
  OpSchedule schedule = OpSchedule::get(store);
  bool isOffloaded =
      !access.isAtomic && schedule.role && schedule.role != kComputeRoleName;
  constexpr int64_t kMaxSubtile = 256;
  bool isStoredFromRegisters = schedule.engine == TransferEngine::Threads &&
                               schedule.subtile == kMaxSubtile && !isOffloaded;
  if (!view.isGlobal() || !contiguousDim || isStoredFromRegisters ||
      shape[0] % 64 != 0 || shape[1] % (2 * getWarpRange(store).warps) != 0)
    return;
  // A subtile is at most one swizzle atom wide, unless warpgroups split the
  // columns.
  int64_t width = std::gcd(std::gcd(shape[1], schedule.subtile),
                           128 / view.getElementBytes());
  if (target.hasTmem() ? width % (2 * getWarpRange(store).warps) != 0
                       : target.mmaUnit == MmaUnit::Warpgroup &&
                             shape[0] % (16 * getWarpRange(store).warps) != 0)
    width = shape[1];
  auto type =
      ViewType::getLocal(view.getElementType(),
                         getSwizzledLayout({shape[0], width}, *contiguousDim,
                                           view.getElementBytes()));
  bool useTma =
      schedule.engine != TransferEngine::Threads && canUseTma(access, type);
  // Four lanes already store a whole 32-byte sector of an f32 row.
  if (!useTma && !isOffloaded && target.mmaUnit == MmaUnit::Warpgroup &&
      view.isAligned() && view.getElementBytes() == 4 && *contiguousDim == 1 &&
      isVectorAligned(access))
    return;
  int64_t warps = getWarpRange(store).warps;
  bool isPerWarp =
      shape[0] == 16 * warps && schedule.engine == TransferEngine::TmaPerWarp;
  DenseSet<Operation *> reloadable = findReloadableLoads(store);
  // Accumulators that stay live until the store cannot share tensor memory.
  if (MemoryPlan(store->getParentOfType<LaunchOp>()).getTmemColumns() >
      target.tmemColumns)
    reloadable.clear();

  TileBuilder b(store);
  if (int64_t outerExtent = *contiguousDim == 1 ? shape[0] : width;
      isOffloaded && llvm::isPowerOf2_64(outerExtent) &&
      outerExtent >= kOffloadSliceSize)
    return offloadStore(cast<StoreOp>(store), reloadable, width, *contiguousDim,
                        schedule.role);
  if (isOffloaded)
    emitRemark(store->getLoc(), "cannot give this store the role ")
        << schedule.role
        << ": the non-contiguous extent of its subtiles must be a power of two";
  Value isClipped = useTma ? buildIsClipped(b, access) : Value();
  // A warp's 32 rows of tensor memory are a whole cache line of an f32 column.
  bool isCoalesced = !useTma && !access.isAtomic && target.hasTmem() &&
                     *contiguousDim == 0 && view.getElementBytes() == 4;
  for (int64_t firstColumn = 0; firstColumn < shape[1]; firstColumn += width) {
    Value source =
        SubtileBuilder(b, reloadable, firstColumn, width).get(access.tile);
    SmallVector<Value> origin = b.offsetOrigin(access.origin, {0, firstColumn});
    if (isCoalesced) {
      StoreOp::create(b, source, access.getView(), origin);
      continue;
    }
    Value &buffer = buffers[type][firstColumn / width % 2];
    if (!buffer) {
      TileBuilder allocBuilder = getLaunchStartBuilder(store);
      buffer = AllocOp::create(allocBuilder, type);
    }
    b.store(source, buffer);
    auto storeByThreads = [&] {
      Value subtile = b.load(buffer);
      if (access.isAtomic)
        AtomicOp::create(b, AtomicKind::Add, subtile, access.getView(), origin,
                         /*expected=*/Value());
      else
        StoreOp::create(b, subtile, access.getView(), origin);
    };
    if (!useTma) {
      storeByThreads();
      continue;
    }
    // A conditional TMA store would invalidate the count of stores in flight.
    SmallVector<Value> tmaOrigin = origin;
    if (isClipped)
      tmaOrigin[0] = b.select(isClipped, b.createI32(kOutOfBoundsCoordinate),
                              tmaOrigin[0]);
    auto copy =
        TmaStoreOp::create(b, buffer, getUnclampedView(access), tmaOrigin);
    copy.setAdd(access.isAtomic);
    copy.setEachWarp(isPerWarp && copy.canPartitionRows(warps));
    if (isClipped)
      b.createIf(isClipped, storeByThreads);
  }
  store->erase();
}

namespace {
struct StageStoresPass
    : LaunchPass<tilecore::impl::StageStoresBase<StageStoresPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    if (!target.hasTma() || !containsMma(launch) || getRoles(launch))
      return success();
    DenseMap<Type, std::array<Value, 2>> buffers;
    for (Operation *op : collectOps<Operation *>(launch)) {
      auto store = dyn_cast<StoreOp>(op);
      if (store && store.getView().getType().isTmem())
        splitTmemUpdate(store);
      else if (store || isTmaReduction(op))
        stageStore(op, target, buffers);
      else if (isa<ScatterOp>(op) && target.hasTmem())
        splitScatter(cast<ScatterOp>(op));
    }
    eraseDeadOps(launch);
    return success();
  }
};
} // namespace
