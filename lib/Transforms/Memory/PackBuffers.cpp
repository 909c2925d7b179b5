//===- PackBuffers.cpp - Overlapping shared buffers by lifetime -----------===//

#include "PackBuffers.h"

#include "tilecore/Analysis/FixedOffsets.h"
#include "tilecore/Analysis/MemoryPlan.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tilecore;

/// Eight rows with the widest swizzle have the largest alignment.
static constexpr int64_t kRowBytes = 128, kMaxAlignment = 8 * kRowBytes;

namespace {
/// One value of a buffer, or all slots of one buffer of a ring. It is live from
/// `first` to the end of `last`, which are in the same block.
struct LiveRange {
  ViewType type;
  Operation *first = nullptr, *last = nullptr;
  /// For a value, its accesses.
  SmallVector<OpOperand *> uses;
  RingOp ring;
  int64_t offset = 0;

  int64_t getSize() const {
    return type.getBufferSize() * (ring ? getBufferCount(ring, type) : 1);
  }
  int64_t getEndOffset() const { return offset + getSize(); }
  /// Returns true if this range ends before `other` starts.
  bool precedes(const LiveRange &other) const {
    return !last->isAncestor(other.first) &&
           isBeforeInProgramOrder(last, other.first);
  }
};
using LiveRanges = SmallVector<LiveRange, 0>;

/// The live ranges of one role, and the memory that they take without overlap.
struct Arena {
  LiveRanges ranges;
  int64_t separateBytes = 0;
};
using Arenas = llvm::MapVector<Operation *, Arena>;
} // namespace

/// Returns true if `tile-insert-syncs` can order any later access after `op`.
/// It cannot wait for an MMA, so that must complete before the next access.
static bool completesBeforeNextAccess(Operation *op) {
  if (!isa<WgmmaOp, UmmaOp>(op))
    return isa<LoadOp, StoreOp, GatherOp, TmaStoreOp>(op);
  auto umma = dyn_cast<UmmaOp>(op);
  auto acquire = umma ? umma.getAcc().getDefiningOp<AcquireOp>() : AcquireOp();
  for (Operation *next = op->getNextNode();
       next && next->getNumRegions() == 0 && getAccesses(next).empty();
       next = next->getNextNode()) {
    if (auto await = dyn_cast<AwaitOp>(next))
      return await->getOperand(0).getDefiningOp() == op;
    if (isa<WaitOp>(next))
      return acquire && !umma.getPair() && getRing(next) == getRing(acquire);
  }
  return false;
}

/// Returns true if `store` writes every element that any of `accesses` reads.
static bool overwritesBuffer(const Access &store, AllocOp buffer,
                             ArrayRef<Access> accesses) {
  auto hasSameRegion = [&](const Access &other) {
    return other.getView() == buffer && other.shape == store.shape &&
           getConstantOrigin(other.origin) &&
           getConstantOrigin(other.origin) == getConstantOrigin(store.origin);
  };
  return isa<StoreOp>(store.getOp()) && store.getView() == buffer &&
         (store.shape == Coord(buffer.getType().getShape()) ||
          llvm::all_of(accesses, hasSameRegion));
}

/// Returns the live ranges of `buffer`, or an empty list if they are unknown.
static LiveRanges findLiveRanges(AllocOp buffer, LaunchOp launch) {
  if (buffer.getCount() != 1 || !buffer.getType().isShared())
    return {};
  SmallVector<Access> accesses = findAccesses(launch, buffer);
  LiveRanges ranges;
  for (const Access &access : accesses) {
    Operation *op = access.getOp();
    if (!completesBeforeNextAccess(op) ||
        getWarpRange(op) != getWarpRange(accesses.front().getOp()))
      return {};
    // In a loop that an earlier value reaches, a store may reach that value's
    // readers in the next iteration.
    if (overwritesBuffer(access, buffer, accesses) &&
        (ranges.empty() || !ranges.back().last->isAncestor(op)))
      ranges.push_back({buffer.getType(), op});
    Operation *last =
        ranges.empty()
            ? nullptr
            : ranges.back().first->getBlock()->findAncestorOpInBlock(*op);
    if (!last)
      return {};
    ranges.back().last = last;
    ranges.back().uses.push_back(access.operand);
  }
  return ranges;
}

/// Returns a live range for each buffer of the local ring `use`.
static LiveRanges findLiveRanges(const RingUse &use) {
  Operation *first = use.producer.acquireOps.front();
  // `tile-pipeline-loops` may move the producer to an earlier iteration.
  if (isa<scf::ForOp>(first->getParentOp()))
    first = first->getParentOp();
  Operation *last = first;
  SmallVector<Operation *> ops = use.producer.getOps();
  ops.append(use.consumer.getOps());
  for (Operation *op : ops) {
    while (!first->getBlock()->findAncestorOpInBlock(*op))
      first = last = first->getParentOp();
    op = first->getBlock()->findAncestorOpInBlock(*op);
    first = op->isBeforeInBlock(first) ? op : first;
    last = last->isBeforeInBlock(op) ? op : last;
  }
  LiveRanges ranges;
  for (Type type : RingOp(use.ring).getType().getBuffers())
    ranges.push_back({cast<ViewType>(type), first, last, {}, use.ring});
  return ranges;
}

/// Gives each range the lowest free offset, largest first, and returns the
/// total size.
static int64_t assignOffsets(LiveRanges &ranges) {
  auto bySize = llvm::to_vector(llvm::make_pointer_range(ranges));
  llvm::stable_sort(bySize, [](const LiveRange *lhs, const LiveRange *rhs) {
    return lhs->getSize() > rhs->getSize();
  });
  int64_t bytes = 0;
  for (size_t index : llvm::seq(bySize.size())) {
    LiveRange &range = *bySize[index];
    range.offset = 0;
    SmallVector<std::pair<int64_t, int64_t>> occupied;
    for (const LiveRange *other : ArrayRef(bySize).take_front(index))
      if (!other->precedes(range) && !range.precedes(*other))
        occupied.emplace_back(other->offset, other->getEndOffset());
    llvm::sort(occupied);
    for (auto [begin, end] : occupied)
      if (begin < range.getEndOffset() && range.offset < end)
        range.offset =
            int64_t(llvm::alignTo(end, range.type.getBufferAlignment()));
    bytes = std::max(bytes, range.getEndOffset());
  }
  return int64_t(llvm::alignTo(bytes, kMaxAlignment));
}

/// Derives from `root` the view that `view` is of its own root.
static Value rebuildView(TileBuilder &b, Value view, Value root) {
  auto derived = view.getDefiningOp<ViewLikeOpInterface>();
  if (!derived)
    return root;
  IRMapping mapping;
  mapping.map(derived.getViewSource(),
              rebuildView(b, derived.getViewSource(), root));
  return b.clone(*derived, mapping)->getResult(0);
}

/// Gives the rings among `ranges` their offsets. `tile-insert-syncs` does not
/// know their overlap, so a sync starts and ends each lifetime.
static void fixRingOffsets(const LiveRanges &ranges) {
  llvm::MapVector<Operation *, SmallVector<int64_t>> offsets;
  for (const LiveRange &range : ranges) {
    if (!range.ring)
      continue;
    if (!offsets.contains(range.ring)) {
      TileBuilder b(range.first);
      SyncOp::create(b);
      b.setInsertionPointAfter(range.last);
      SyncOp::create(b);
    }
    offsets[range.ring].push_back(range.offset);
  }
  for (auto &[ring, bufferOffsets] : offsets)
    setFixedOffsets(ring, bufferOffsets);
}

static void applyOffsets(const LiveRanges &ranges, int64_t bytes) {
  TileBuilder b = getLaunchStartBuilder(ranges.front().first);
  auto memory = AllocOp::create(
      b, ViewType::getLocal(
             b.getI8Type(),
             getSwizzledLayout({bytes / kRowBytes, kRowBytes}, 1, 1)));
  fixRingOffsets(ranges);
  for (const LiveRange &range : ranges) {
    if (range.ring) {
      setFixedOffsets(memory, 0);
      continue;
    }
    b.setInsertionPoint(range.first);
    Value alias = AliasOp::create(b, range.type, memory, range.offset);
    for (OpOperand *use : range.uses) {
      b.setInsertionPoint(use->getOwner());
      use->set(rebuildView(b, use->get(), alias));
    }
  }
}

/// Overlaps the ranges of each arena, if that saves `excessBytes` in total.
/// Otherwise changes nothing, so that the error lists the program's buffers.
static LogicalResult tryPacking(Arenas &arenas, int64_t excessBytes) {
  SmallVector<std::pair<const Arena *, int64_t>> sizes;
  for (Arena &arena : llvm::make_second_range(arenas)) {
    int64_t bytes = assignOffsets(arena.ranges);
    if (bytes >= arena.separateBytes)
      continue;
    sizes.emplace_back(&arena, bytes);
    excessBytes -= (arena.separateBytes - bytes) *
                   getWarpRange(arena.ranges.front().first).replicas;
  }
  if (excessBytes > 0)
    return failure();
  for (auto [arena, bytes] : sizes)
    applyOffsets(arena->ranges, bytes);
  return success();
}

void tilecore::packBuffers(LaunchOp launch, const Target &target) {
  int64_t excessBytes =
      MemoryPlan(launch).getSharedBytes() - target.sharedBytes;
  if (excessBytes <= 0)
    return;
  Arenas arenas;
  for (AllocOp buffer : collectOps<AllocOp>(launch)) {
    LiveRanges ranges = findLiveRanges(buffer, launch);
    if (ranges.empty())
      continue;
    Arena &arena = arenas[ranges.front().first->getParentOfType<RoleOp>()];
    arena.separateBytes += buffer.getType().getBufferSize();
    arena.ranges.append(ranges);
  }
  // With mbarriers, a sync would not wait for every access to a ring.
  if (failed(tryPacking(arenas, excessBytes)) && !target.hasTma()) {
    Arena &arena = arenas[nullptr];
    for (RingOp ring : collectOps<RingOp>(launch)) {
      for (const LiveRange &range : findLiveRanges(RingUse(ring))) {
        arena.separateBytes += range.getSize();
        arena.ranges.push_back(range);
      }
    }
    (void)tryPacking(arenas, excessBytes);
  }
  eraseDeadOps(launch);
}
