//===- CheckRings.cpp - Verification of ring buffers ----------------------===//

#include "CheckRings.h"

#include "tilecore/Analysis/MemoryPlan.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/Schedule.h"

using namespace mlir;
using namespace tilecore;

/// Returns the `after` clause that requests `completion`, for a diagnostic.
static std::string describeCompletion(Completion completion) {
  return ("`after " + stringifyCompletion(completion) + "`").str();
}

/// Returns the completion that `op` requires of the publish or release of the
/// slot that it accesses, if any. `acquireOp` is the slot's acquire or wait.
static std::optional<Completion> getRequiredCompletion(Operation *op,
                                                       Operation *acquireOp) {
  if (isCopyToShared(op))
    return Completion::Copies;
  if (isa<CopyScalesOp>(op) || (isa<AcquireOp>(acquireOp) && isa<UmmaOp>(op)))
    return Completion::Mma;
  return std::nullopt;
}

/// Checks that the buffers of `acquireOp`, an acquire or a wait, are accessed
/// only while its slot is held, and that the slot's completion covers the
/// accesses.
static LogicalResult checkSlotAccesses(Operation *acquireOp,
                                       const Target &target) {
  Operation *releaseOp = getReleaseOp(acquireOp);
  Completion completion = getCompletion(releaseOp);
  if (completion == Completion::Mma && !target.hasAsyncMma())
    return releaseOp->emitOpError("has `after mma`, but the MMAs of ")
           << target.name << " are synchronous; remove `after mma`";
  for (auto [index, buffer] :
       llvm::enumerate(acquireOp->getResults().drop_front())) {
    for (Access access : findAccesses(acquireOp->getParentOp(), buffer)) {
      Operation *op = access.getOp();
      if (!acquireOp->getBlock()->findAncestorOpInBlock(*op)->isBeforeInBlock(
              releaseOp)) {
        InFlightDiagnostic error =
            op->emitOpError("accesses ring buffer #")
            << index << " after '" << releaseOp->getName()
            << "' of its slot; move the access before that op";
        error.attachNote(releaseOp->getLoc())
            << "ownership of the slot ends here";
        return error;
      }
      if (isa<TmaStoreOp>(op))
        return op->emitOpError("reads ring buffer #")
               << index
               << ", but requires a buffer of tile.alloc; copy the tile to "
                  "one, or use tile.store";
      if (std::optional<Completion> required =
              getRequiredCompletion(op, acquireOp);
          required && required != completion)
        return op->emitOpError("accesses ring buffer #")
               << index << " asynchronously, but '" << releaseOp->getName()
               << "' of its slot completes " << describeCompletion(completion)
               << "; use " << describeCompletion(*required);
    }
  }
  return success();
}

static LogicalResult checkEndpoint(const RingEndpoint &endpoint,
                                   const Target &target) {
  for (Operation *acquireOp : endpoint.acquireOps) {
    if (getWarpRange(acquireOp) != endpoint.getWarpRange())
      return acquireOp->emitOpError("is in ")
             << describeRole(acquireOp) << ", but another '"
             << acquireOp->getName() << "' of the ring is in "
             << describeRole(endpoint.acquireOps.front())
             << "; move both into one role, or use two rings";
    Operation *releaseOp = getReleaseOp(acquireOp);
    if (getCompletion(releaseOp) != endpoint.completion)
      return releaseOp->emitOpError("completes ")
             << describeCompletion(getCompletion(releaseOp))
             << ", but another '" << releaseOp->getName()
             << "' of the ring completes "
             << describeCompletion(endpoint.completion)
             << "; use the same completion for both";
    // Nothing would order the accesses of different warps.
    if (retainsSlot(releaseOp) &&
        (endpoint.getWarpRange().warps != kWarpsPerGroup ||
         endpoint.accesses.empty() ||
         !llvm::all_of(endpoint.accesses, [](const Access &access) {
           return access.getType().isTmem();
         })))
      return releaseOp->emitOpError(
          "has `tile.retain`, which requires a producer of 4 warps that "
          "accesses only tensor memory");
    if (failed(checkSlotAccesses(acquireOp, target)))
      return failure();
  }
  return success();
}

/// The odd block of a CTA pair never waits at the endpoint that has the MMAs,
/// and only a publish by its threads makes their accesses to shared memory
/// visible to the even block.
static LogicalResult checkPairedRing(const RingUse &use) {
  for (auto [endpoint, opposite] : {std::pair(&use.producer, &use.consumer),
                                    {&use.consumer, &use.producer}}) {
    if (!endpoint->isPaired())
      continue;
    RingOp ring = use.ring;
    if (endpoint->hasThreadAccess() || opposite->isPaired())
      return ring.emitOpError("has paired MMAs in its ")
             << (endpoint == &use.producer ? "producer" : "consumer")
             << ", but "
             << (opposite->isPaired() ? "the other endpoint has them too"
                                      : "threads access the buffers there too")
             << "; move those accesses to another ring";
    if (opposite->hasAccessBy<TmaGatherOp>())
      return ring.emitOpError("is used by paired MMAs, so tile.tma_gather "
                              "cannot fill it; remove `pair`");
    if (llvm::any_of(opposite->accesses,
                     [](const Access &access) {
                       return !access.isAsync && access.getType().isShared();
                     }) &&
        (opposite != &use.producer ||
         opposite->completion != Completion::Threads))
      return ring.emitOpError(
          "is used by paired MMAs, so threads may access its shared memory "
          "only in a producer that is published `after threads`; move those "
          "accesses to another ring");
  }
  return success();
}

/// Checks the asynchronous load `op`. `threadLocalRings` are the rings that
/// only the threads of one role access.
static LogicalResult checkAsyncLoad(Operation *op,
                                    const DenseSet<RingOp> &threadLocalRings) {
  auto acquire =
      getRootView(getAccesses(op).front().getView()).getDefiningOp<AcquireOp>();
  if (isTmaRead(op)) {
    Value signal = isa<TmaLoadOp>(op) ? cast<TmaLoadOp>(op).getSignal()
                                      : cast<TmaGatherOp>(op).getSignal();
    if (acquire ? signal != acquire.getSlot() ||
                      op->getBlock() != acquire->getBlock()
                : isa<SlotType>(signal.getType()))
      return op->emitOpError(
          acquire ? "writes a ring buffer, so `signal` must be the slot of the "
                    "same tile.acquire, in the same block"
                  : "signals a slot, but its buffer is not in that slot; use a "
                    "buffer of the same tile.acquire, or signal a barrier");
  } else if (!acquire || (isa<AsyncCopyOp>(op) &&
                          !threadLocalRings.contains(getRing(acquire)))) {
    if (isa<AsyncGatherOp>(op))
      return op->emitOpError("requires a buffer from tile.acquire; use a ring, "
                             "or tile.gather and tile.store");
    return op->emitOpError("requires a buffer of a ring whose producer and "
                           "consumer are the threads of one role, but ")
           << (acquire ? "its ring spans roles or has an asynchronous consumer"
                       : "its buffer is not from tile.acquire")
           << "; use such a ring, or tile.load and tile.store";
  }
  return success();
}

static LogicalResult checkAlias(const RingUse &use, const Target &target) {
  RingOp ring = use.ring;
  if (use.getSuccessor() == ring)
    return success();
  if (!target.hasTma())
    return ring.emitOpError("cannot share its memory on ")
           << target.name << ", which has no mbarriers; remove `alias`";
  // A consumer signals the block in which its own ring's producer waits.
  if (use.isMulticast() || use.consumer.isPaired() ||
      use.producer.isPaired() !=
          RingUse(use.getSuccessor()).producer.isPaired())
    return ring.emitOpError("cannot share its memory, because other blocks "
                            "access it through ")
           << (use.isMulticast() ? "multicast" : "paired MMAs")
           << "; remove `alias`";
  return success();
}

/// Checks the attributes with which the slots of a ring share tensor memory.
static LogicalResult checkSharedColumns(const RingUse &use) {
  RingOp ring = use.ring;
  if (int64_t overlap = getSlotOverlap(ring)) {
    SmallVector<LoadOp> loads = findSubtileLoads(use);
    int64_t width = loads.empty() ? 0 : loads.front().getType().getDimSize(1);
    if (ring.getDepth() != 2 || loads.empty() || overlap % width != 0 ||
        overlap % 32 != 0 || 2 * overlap > width * std::ssize(loads))
      return ring.emitOpError("has `tile.overlap` = ")
             << overlap
             << ", which requires depth 2, and a consumer that loads an "
                "accumulator in equal subtiles, from left to right; the "
                "overlap must be a multiple of their width and of 32, and at "
                "most half of the accumulator";
  }
  if (TileDialect::ScaleSlotsAttrHelper(ring.getContext())
          .isAttrPresent(ring) &&
      (ring.getDepth() < 2 || use.getSuccessor() != ring ||
       !use.consumer.hasAccessBy<CopyScalesOp>() ||
       use.consumer.hasThreadAccess() ||
       llvm::any_of(use.producer.accesses, [](const Access &access) {
         return access.getType().isTmem();
       })))
    return ring.emitOpError(
        "has `tile.scale_slots`, which requires a depth of at least 2, and "
        "tensor memory that only tile.copy_scales and MMAs access");
  return success();
}

LogicalResult tilecore::checkRings(LaunchOp launch, const Target &target) {
  DenseSet<RingOp> threadLocalRings;
  for (RingOp ring : collectOps<RingOp>(launch)) {
    RingUse use(ring);
    if (use.producer.acquireOps.empty() || use.consumer.acquireOps.empty())
      return ring.emitOpError("requires at least one tile.acquire and one "
                              "tile.wait, but has ")
             << use.producer.acquireOps.size() << " and "
             << use.consumer.acquireOps.size()
             << "; add the missing op, or remove the ring";
    if (failed(checkEndpoint(use.producer, target)) ||
        failed(checkEndpoint(use.consumer, target)) ||
        failed(checkPairedRing(use)))
      return failure();
    if (use.producer.completion == Completion::Copies &&
        llvm::none_of(use.producer.getOps(), isCopyToShared))
      return ring.emitOpError(
          "is published `after copies`, but no tile.tma_load or "
          "tile.async_copy writes it; remove `after copies`");
    if (failed(checkAlias(use, target)) || failed(checkSharedColumns(use)))
      return failure();
    if (use.isLocal() && !use.consumer.hasAsyncAccess())
      threadLocalRings.insert(ring);
  }
  for (Operation *op : collectOps<Operation *>(launch))
    if (isCopyToShared(op) && failed(checkAsyncLoad(op, threadLocalRings)))
      return failure();
  return success();
}
