//===- InsertSyncs.cpp - Barriers, fences and waits for hazards -----------===//
//
// Walks the body of each role with the set of accesses that are not yet
// ordered, and inserts the synchronization that the next access requires. Loops
// are iterated to a fixed point.
//
//===----------------------------------------------------------------------===//

#include "TileScheduler.h"
#include "tilecore/Transforms/LaunchPass.h"

#include "tilecore/Analysis/Barriers.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Layout/Access.h"

#include <map>
#include <set>

namespace tilecore {
#define GEN_PASS_DEF_INSERTSYNCS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
/// The slot counts of a ring that is synchronized by `tile.sync`.
struct LocalRingState {
  int64_t free = 0, full = 0;
  /// The slots that became free or full since the last `tile.sync`.
  int64_t newlyFree = 0, newlyFull = 0;

  bool operator==(const LocalRingState &) const = default;
};

struct OutstandingAccesses {
  /// Accesses that are complete in their threads, but not yet visible to
  /// others.
  std::set<Operation *> unsynced;
  /// Thread accesses to shared memory that the async proxy may not observe yet.
  std::set<Operation *> unfenced;
  /// MMAs that may still be running.
  std::set<Operation *> running;
  /// TMA stores that may still be reading, each with the number of later
  /// stores.
  std::map<Operation *, int64_t> stores;
  std::map<Operation *, LocalRingState> rings;

  bool operator==(const OutstandingAccesses &) const = default;
  /// Joins `other`, the state on another control-flow path through `op`.
  LogicalResult merge(OutstandingAccesses other, Operation *op);
};

class HazardWalker {
public:
  explicit HazardWalker(LaunchOp launch);

  LogicalResult run(Block *body);

private:
  LogicalResult walk(Block &block);
  LogicalResult walkRegions(Operation *op);
  LogicalResult walkWhile(scf::WhileOp loop);
  LogicalResult visitAccess(Operation *op);
  LogicalResult visitLocalRing(Operation *op, const RingUse &use);
  LogicalResult checkNoMmaReads(Operation *op);
  void insertRingFences(Operation *op, const RingUse &use);
  void recordEffects(Operation *op);
  template <typename OpT, typename... Args>
  void insertBefore(Operation *op, Args... args) {
    TileBuilder b(op);
    recordEffects(OpT::create(b, args...));
  }
  void insertSync(Operation *op, bool ordersGlobal = false);
  void removeAccesses(function_ref<bool(const Access &)> isOrdered);

  LaunchOp launch;
  std::map<Operation *, RingUse> uses;
  /// Ring ops that already have their fences, commits and waits.
  DenseSet<Operation *> visitedRingOps;
  OutstandingAccesses state;
};
} // namespace

/// Returns true if each element that both accesses cover is accessed by the
/// same thread in both.
static bool isSameThreadAccess(const Access &earlier, const Access &later) {
  if (earlier.isAsync || later.isAsync || earlier.isIndexed() ||
      later.isIndexed())
    return false;
  // Each warp of a warpgroup has its own lanes, and waits for its own accesses.
  if (earlier.getType().isTmem())
    return getWarpRange(later.getOp()).warps == kWarpsPerGroup;
  if (!earlier.tile || !later.tile)
    return false;
  const Layout *layout = getLayout(earlier.tile.getType());
  const Layout *other = getLayout(later.tile.getType());
  // With ldmatrix and stmatrix, a lane's elements move through other lanes.
  if (ViewType view = later.getType();
      layout && view.isShared() && lookupTarget(later.getOp())->usesLdmatrix &&
      planMatrixAccess(*layout, view.getLayout(),
                       getConstantOrigin(later.origin).value_or(Coord()),
                       view.getElementBytes()))
    return false;
  auto isLoopInvariant = [](Value coordinate) {
    return matchPattern(coordinate, m_Constant()) ||
           !coordinate.getParentRegion()
                ->getParentOfType<LoopLikeOpInterface>();
  };
  return layout && other && *layout == *other &&
         layout->getReplicas().empty() &&
         earlier.getView() == later.getView() &&
         llvm::equal(earlier.origin, later.origin) &&
         llvm::all_of(later.origin, isLoopInvariant);
}

static bool isPerWarpStore(Operation *op) {
  auto store = dyn_cast<TmaStoreOp>(op);
  return store && store.getEachWarp();
}

/// Returns true if one op is a per-warp TMA store and each warp stores exactly
/// the rows that it writes in the other op.
static bool isSameWarpAccess(Operation *first, Operation *second) {
  if (isPerWarpStore(first))
    std::swap(first, second);
  auto write = dyn_cast<StoreOp>(first);
  if (!write || !isPerWarpStore(second) ||
      write.getView() != cast<TmaStoreOp>(second).getBuffer())
    return false;
  RankedTensorType tile = write.getValue().getType();
  const Layout *layout = getLayout(tile);
  return layout && tile.getShape() == write.getView().getType().getShape() &&
         !layout->getModes(0).empty() &&
         layout->getModes(0).back() ==
             Mode{getWarpRange(first).warps, 1, Axis::Warp};
}

/// Returns true if `op` is an asynchronous MMA, or a copy of one's operands
/// from shared to tensor memory.
static bool isTensorCoreAccess(Operation *op) {
  SmallVector<Access, 3> accesses = getAccesses(op);
  return !accesses.empty() && llvm::all_of(accesses, [](const Access &access) {
    return access.isAsync && !access.getType().isGlobal();
  });
}

/// Returns true if each thread completes its accesses of `op` before its next
/// op.
static bool isSynchronousAccess(Operation *op) {
  return llvm::any_of(getAccesses(op), [](const Access &access) {
    return access.tile || access.isIndexed();
  });
}

/// Returns true if both ops are atomics whose order cannot be observed.
static bool areCommutingAtomics(Operation *first, Operation *second) {
  auto lhs = dyn_cast<AtomicOpInterface>(first),
       rhs = dyn_cast<AtomicOpInterface>(second);
  return lhs && rhs && lhs.getKind() == rhs.getKind() &&
         lhs.getKind() != AtomicKind::Exchange && !lhs.getExpected() &&
         first->use_empty() && second->use_empty();
}

/// Returns true if the memory order of an atomic relates the two accesses.
static bool isOrderedByAtomic(const Access &earlier, const Access &later) {
  auto first = dyn_cast<AtomicOpInterface>(earlier.getOp()),
       second = dyn_cast<AtomicOpInterface>(later.getOp());
  return ((first && first.isAcquire()) || (second && second.isRelease())) &&
         earlier.getType().isGlobal() && later.getType().isGlobal() &&
         !earlier.isAsync && !later.isAsync;
}

/// Returns the access of `later` that must be ordered after one of `earlier`.
static std::optional<Access> findConflict(Operation *earlier,
                                          Operation *later) {
  for (Access first : getAccesses(earlier))
    for (Access second : getAccesses(later))
      if (isOrderedByAtomic(first, second) ||
          ((first.isWrite || second.isWrite) &&
           !(first.isAsync && second.isAsync && first.getType().isGlobal()) &&
           mayOverlap(first, second) && !isSameThreadAccess(first, second) &&
           !areCommutingAtomics(earlier, later)))
        return second;
  return std::nullopt;
}

HazardWalker::HazardWalker(LaunchOp launch) : launch(launch) {
  for (RingOp ring : collectOps<RingOp>(launch))
    uses.try_emplace(ring, ring);
}

void HazardWalker::removeAccesses(
    function_ref<bool(const Access &)> isOrdered) {
  auto isFullyOrdered = [&](Operation *op) {
    return llvm::all_of(getAccesses(op), [&](const Access &access) {
      return isOrdered(access) ||
             (access.getType().isGlobal() && access.isAsync);
    });
  };
  std::erase_if(state.unsynced, isFullyOrdered);
  std::erase_if(state.unfenced, isFullyOrdered);
}

/// Updates the outstanding accesses with the effect of `op`.
void HazardWalker::recordEffects(Operation *op) {
  if (isa<SyncOp>(op)) {
    // A sync without the fences does not order tensor memory.
    auto fence = dyn_cast_if_present<FenceOp>(op->getPrevNode());
    bool ordersTmem = fence && fence.getKind() == FenceKind::BeforeSync;
    std::erase_if(state.unsynced, [&](Operation *earlier) {
      ViewType view = getAccesses(earlier).front().getType();
      return op->hasAttr(kSharedOnlyAttrName) ? view.isShared()
                                              : ordersTmem || !view.isTmem();
    });
    for (auto &[ring, slots] : state.rings)
      slots.newlyFree = slots.newlyFull = 0;
  } else if (auto fence = dyn_cast<FenceOp>(op)) {
    if (fence.getKind() == FenceKind::AsyncProxy)
      state.unsynced.merge(std::exchange(state.unfenced, {}));
  } else if (auto wait = dyn_cast<TmaStoreWaitOp>(op)) {
    std::erase_if(state.stores, [&](auto store) {
      return store.second >= int64_t(wait.getPending()) &&
             (state.unsynced.insert(store.first), true);
    });
  } else if (auto await = dyn_cast<AwaitOp>(op)) {
    SmallVector<WgmmaOp> later = getLaterWgmmas(await);
    std::set<Operation *> finished =
        std::exchange(state.running, {later.begin(), later.end()});
    for (WgmmaOp mma : later)
      finished.erase(mma);
    state.unsynced.merge(finished);
  } else if (isTensorCoreAccess(op)) {
    state.running.insert(op);
  } else if (auto wait = dyn_cast<WgmmaWaitOp>(op);
             wait && wait.getPending() == 0) {
    state.unsynced.merge(std::exchange(state.running, {}));
  } else if (isa<WaitOp, AcquireOp, BarrierWaitOp>(op)) {
    // Any of these ops may wait for the completion of a tcgen05.mma.
    std::erase_if(state.running, llvm::IsaPred<UmmaOp, CopyScalesOp>);
  } else if (isa<TmaStoreOp>(op)) {
    // A store that only the first warp issues does not count for the other
    // warps.
    for (auto &[store, later] : state.stores)
      if (isPerWarpStore(op) || !isPerWarpStore(store))
        later = std::min<int64_t>(later + 1, 8);
    state.stores[op] = 0;
  } else if (isSynchronousAccess(op)) {
    state.unsynced.insert(op);
    if (getAccesses(op).front().getType().isShared())
      state.unfenced.insert(op);
  }
}

/// Inserts a sync before `op`. Unless `ordersGlobal`, it orders only shared
/// memory on targets where that is cheaper.
void HazardWalker::insertSync(Operation *op, bool ordersGlobal) {
  TileBuilder b(op);
  auto sync = SyncOp::create(b);
  if (!ordersGlobal && !lookupTarget(op)->sharedBarrierWaits.empty())
    sync->setAttr(kSharedOnlyAttrName, b.getUnitAttr());
  recordEffects(sync);
}

LogicalResult HazardWalker::visitAccess(Operation *op) {
  for (Operation *mma : state.running)
    if (!isa<UmmaOp>(op) && findConflict(mma, op))
      return op->emitOpError("accesses a buffer that '")
             << mma->getName()
             << "' may still be using; wait for its completion first";
  std::optional<int64_t> pending;
  for (auto [store, later] : state.stores)
    if (findConflict(store, op))
      pending = std::min(later, pending.value_or(later));
  if (pending)
    insertBefore<TmaStoreWaitOp>(op, *pending);

  if (llvm::any_of(state.unfenced, [&](Operation *earlier) {
        std::optional<Access> conflict = findConflict(earlier, op);
        return conflict && conflict->isAsync;
      }))
    insertBefore<FenceOp>(op, FenceKind::AsyncProxy);

  bool needsSync = false, inTmem = false, inGlobal = false;
  for (Operation *earlier : state.unsynced) {
    if (std::optional<Access> conflict = findConflict(earlier, op);
        conflict && !isSameWarpAccess(earlier, op)) {
      needsSync = true;
      inTmem |= conflict->getType().isTmem();
      inGlobal |= conflict->getType().isGlobal();
    }
  }
  if (inTmem)
    insertBefore<FenceOp>(op, FenceKind::BeforeSync);
  if (needsSync && !getWarpRange(op).solo)
    insertSync(op, inGlobal);
  if (inTmem)
    insertBefore<FenceOp>(op, FenceKind::AfterSync);
  return success();
}

LogicalResult HazardWalker::checkNoMmaReads(Operation *op) {
  if (!isa<PublishOp, ReleaseOp>(op) || getCompletion(op) == Completion::Mma)
    return success();
  for (Operation *mma : state.running)
    for (Access access : getAccesses(mma))
      if (getRootView(access.getView()).getDefiningOp() ==
          op->getOperand(0).getDefiningOp())
        return op->emitOpError("ends ownership of a slot that '")
               << mma->getName() << "' may still be using; add `after mma`";
  return success();
}

/// Returns true if the async proxy reads what `cp.async` writes to a ring. The
/// copies are incomplete when their slot is published, so the consumer fences.
static bool needsFenceAfterCopies(const RingUse &use) {
  return use.producer.hasAccessBy<AsyncGatherOp>() &&
         use.consumer.hasAsyncAccess();
}

/// Inserts the fences that make thread accesses visible to the other endpoint.
void HazardWalker::insertRingFences(Operation *op, const RingUse &use) {
  bool isProducer = isa<AcquireOp, PublishOp>(op);
  const RingEndpoint &endpoint = isProducer ? use.producer : use.consumer;
  const RingEndpoint &opposite = isProducer ? use.consumer : use.producer;
  TileBuilder b(op);
  if (isa<AcquireOp, WaitOp>(op)) {
    b.setInsertionPointAfter(op);
    if (use.hasTmemBuffer())
      FenceOp::create(b, FenceKind::AfterSync);
    if (!isProducer && !use.isLocal() && needsFenceAfterCopies(use))
      FenceOp::create(b, FenceKind::AsyncProxy);
    return;
  }
  if (llvm::all_of(endpoint.accesses, [](const Access &access) {
        return access.isAsync || isCopyToShared(access.getOp());
      }))
    return;
  if (use.hasTmemBuffer())
    FenceOp::create(b, FenceKind::BeforeSync);
  const RingUse &successor = uses.at(use.getSuccessor());
  if ((opposite.hasAsyncAccess() ||
       (!isProducer && successor.producer.hasAsyncAccess())) &&
      llvm::any_of(endpoint.accesses, [](const Access &access) {
        return access.getType().isShared();
      }))
    // The latency of the fence is hidden while a wgmma runs.
    insertBefore<FenceOp>(
        isa_and_present<AwaitOp>(op->getPrevNode()) ? op->getPrevNode() : op,
        FenceKind::AsyncProxy);
  // With asynchronous completion, only the leader thread signals the slot,
  // except that each warp waits for its own wgmma.
  if (endpoint.completion != Completion::Threads && !use.isLocal() &&
      !(endpoint.completion == Completion::Mma &&
        endpoint.hasAccessBy<WgmmaOp>()))
    insertBefore<SyncOp>(op);
}

LogicalResult HazardWalker::visitLocalRing(Operation *op, const RingUse &use) {
  LocalRingState &slots = state.rings[use.ring];
  bool usesAsyncCopies = use.producer.completion == Completion::Copies;
  bool isFirstVisit = !visitedRingOps.contains(op);
  if (isa<AcquireOp>(op)) {
    if (slots.free == 0)
      return op->emitOpError("would deadlock: 0 of the ring's ")
             << RingOp(use.ring).getDepth().value_or(1)
             << " slots are free; release a slot first, or increase `depth`";
    if (slots.newlyFree == slots.free)
      insertSync(op);
    --slots.free;
  } else if (isa<PublishOp>(op)) {
    if (usesAsyncCopies && isFirstVisit)
      insertBefore<AsyncCommitOp>(op);
    ++slots.full;
    ++slots.newlyFull;
  } else if (auto wait = dyn_cast<WaitOp>(op)) {
    if (slots.full == 0)
      return op->emitOpError(
          "would deadlock: 0 slots of the ring are full; publish a slot first");
    bool isUsed = !wait.getBuffers().use_empty();
    // Among consecutive waits with unused buffers, the last one covers all.
    bool isCovered = !isUsed &&
                     isa_and_present<WaitOp>(getReleaseOp(op)->getNextNode()) &&
                     getRing(getReleaseOp(op)->getNextNode()) == use.ring;
    if (usesAsyncCopies && isFirstVisit && !isCovered)
      insertBefore<AsyncWaitOp>(op, slots.full - 1);
    if (isUsed && isFirstVisit && needsFenceAfterCopies(use))
      insertBefore<FenceOp>(op, FenceKind::AsyncProxy);
    if (isUsed &&
        (usesAsyncCopies ? isFirstVisit : slots.newlyFull == slots.full))
      insertSync(op);
    slots.newlyFull = std::min(slots.newlyFull, --slots.full);
  } else {
    ++slots.free;
    ++slots.newlyFree;
  }
  return success();
}

LogicalResult OutstandingAccesses::merge(OutstandingAccesses other,
                                         Operation *op) {
  unsynced.merge(other.unsynced);
  unfenced.merge(other.unfenced);
  running.merge(other.running);
  for (auto [store, later] : other.stores) {
    int64_t &minLaterCount = stores.try_emplace(store, later).first->second;
    minLaterCount = std::min(minLaterCount, later);
  }
  for (auto &[ring, slots] : rings) {
    const LocalRingState &otherSlots = other.rings[ring];
    if (slots.free != otherSlots.free || slots.full != otherSlots.full)
      return op->emitOpError("must publish as many slots of a ring as it "
                             "consumes, but leaves ")
             << slots.full << " full and " << slots.free
             << " free slots on one path, and " << otherSlots.full
             << " full and " << otherSlots.free << " free on another";
    slots.newlyFree = std::max(slots.newlyFree, otherSlots.newlyFree);
    slots.newlyFull = std::max(slots.newlyFull, otherSlots.newlyFull);
  }
  return success();
}

LogicalResult HazardWalker::walkWhile(scf::WhileOp loop) {
  for (;;) {
    OutstandingAccesses atEntry = state;
    if (failed(walk(*loop.getBeforeBody())))
      return failure();
    OutstandingAccesses atExit = state;
    if (failed(walk(*loop.getAfterBody())) ||
        failed(state.merge(atEntry, loop)))
      return failure();
    if (state == atEntry) {
      state = std::move(atExit);
      return success();
    }
  }
}

LogicalResult HazardWalker::walkRegions(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return walkWhile(loop);
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    OutstandingAccesses other = state;
    if (failed(walk(*branch.thenBlock())))
      return failure();
    std::swap(state, other);
    if (branch.elseBlock() && failed(walk(*branch.elseBlock())))
      return failure();
    return state.merge(other, op);
  }
  auto tiles = dyn_cast<ForTilesOp>(op);
  bool repeats = !tiles || mayRepeatInBlock(tiles);
  for (;;) {
    OutstandingAccesses before = state;
    if (failed(walk(op->getRegion(0).front())))
      return failure();
    if (!repeats)
      return OutstandingAccesses(state).merge(before, op);
    if (tiles && op == &op->getBlock()->back())
      removeAccesses(
          [](const Access &access) { return access.getType().isGlobal(); });
    if (failed(state.merge(before, op)))
      return failure();
    if (state == before)
      return success();
  }
}

LogicalResult HazardWalker::walk(Block &block) {
  for (Operation &op : block) {
    if (op.getNumRegions() != 0 && failed(walkRegions(&op)))
      return failure();
    if (!getAccesses(&op).empty() && failed(visitAccess(&op)))
      return failure();
    if (RingOp ring = getRing(&op)) {
      const RingUse &use = uses.at(ring);
      if (failed(checkNoMmaReads(&op)))
        return failure();
      if (!visitedRingOps.contains(&op))
        insertRingFences(&op, use);
      if (use.isLocal() && failed(visitLocalRing(&op, use)))
        return failure();
      visitedRingOps.insert(&op);
      // From here on, the ring orders the accesses to the slot.
      if (isa<PublishOp, ReleaseOp>(op))
        removeAccesses([&](const Access &access) {
          return getRootView(access.getView()).getDefiningOp() ==
                 op.getOperand(0).getDefiningOp();
        });
    }
    recordEffects(&op);
  }
  return success();
}

/// Removes the ping-pong barriers of `body` if a `tile.sync` lies between them,
/// which would deadlock. They affect only performance.
static void removeDeadlockingPingPong(Block *body) {
  SmallVector<Operation *> barrierOps;
  bool inOrderedSection = false, deadlocks = false;
  body->walk([&](Operation *op) {
    if (isa<TakeTurnOp, PassTurnOp>(op)) {
      barrierOps.push_back(op);
      inOrderedSection = isa<TakeTurnOp>(op);
    }
    deadlocks |= inOrderedSection && isa<SyncOp>(op);
  });
  if (!deadlocks)
    return;
  emitRemark(barrierOps.front()->getLoc(),
             "ping-pong scheduling is disabled: a tile.sync is required "
             "between tile.take_turn and tile.pass_turn");
  for (Operation *op : barrierOps)
    op->erase();
}

LogicalResult HazardWalker::run(Block *body) {
  state = {};
  for (auto &[ring, use] : uses)
    if (use.isLocal())
      state.rings[ring].free = int64_t(use.ring.getDepth().value_or(1));
  if (failed(walk(*body)))
    return failure();
  removeDeadlockingPingPong(body);
  // Shared memory is deallocated when the block exits.
  TileBuilder b(launch.getLoc(), body, body->end());
  if (!state.stores.empty())
    TmaStoreWaitOp::create(b, 0);
  // A thread must not exit before its copies have arrived on their barrier.
  if (llvm::any_of(llvm::make_second_range(uses), [&](const RingUse &use) {
        return !use.isLocal() && use.producer.hasAccessBy<AsyncGatherOp>() &&
               body->findAncestorOpInBlock(*use.producer.acquireOps.front());
      })) {
    AsyncCommitOp::create(b);
    AsyncWaitOp::create(b, 0);
  }
  return success();
}

namespace {
struct InsertSyncsPass
    : LaunchPass<tilecore::impl::InsertSyncsBase<InsertSyncsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &) override {
    HazardWalker walker(launch);
    return success(llvm::all_of(getPrograms(launch), [&](Block *body) {
      return succeeded(walker.run(body));
    }));
  }
};
} // namespace
