//===- AliasRings.cpp - Sharing memory between rings ----------------------===//

#include "ShareBuffers.h"
#include "tilecore/Transforms/LaunchPass.h"

#include "tilecore/Analysis/MemoryPlan.h"

namespace tilecore {
#define GEN_PASS_DEF_ALIASRINGS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Returns true if the ring has one tensor memory buffer, and neither an
/// explicit `depth` nor an alias.
static bool isAliasCandidate(const RingUse &use) {
  RingOp ring = use.ring;
  return use.hasTmemBuffer() && ring.getType().getBuffers().size() == 1 &&
         !ring.getDepth() && use.getSuccessor() == ring;
}

static int64_t getColumnCount(RingOp ring) {
  return getBufferStride(ring.getType().getBuffers().front());
}

/// Returns the maximum number of slots that `block` holds at once, from an
/// acquire of `first` to a release of `next`, or nullopt if they are
/// unbalanced.
static std::optional<int64_t> countHeldSlots(Block &block, RingOp first,
                                             RingOp next) {
  int64_t held = 0, maxHeld = 0;
  for (Operation &op : block) {
    held += isa<AcquireOp>(op) && getRing(&op) == first;
    held -= isa<ReleaseOp>(op) && getRing(&op) == next;
    maxHeld = std::max(maxHeld, held);
    for (Region &region : op.getRegions()) {
      for (Block &inner : region) {
        std::optional<int64_t> nestedHeld = countHeldSlots(inner, first, next);
        if (!nestedHeld)
          return std::nullopt;
        maxHeld = std::max(maxHeld, held + *nestedHeld);
      }
    }
  }
  return held == 0 ? std::optional(maxHeld) : std::nullopt;
}

/// Makes `next` an alias of `first`, if `held` slots then fit.
static bool tryAlias(RingOp first, RingOp next, int64_t held,
                     function_ref<bool()> fits) {
  next.getAliasMutable().assign(first);
  // With a spare slot, an MMA can start before the previous one completes.
  for (int64_t depth : {held + 1, held}) {
    first.setDepth(depth);
    if (fits()) {
      next->moveAfter(first);
      return true;
    }
  }
  first.removeDepthAttr();
  next.getAliasMutable().clear();
  return false;
}

static void findAlias(const RingUse &first, ArrayRef<RingUse> uses,
                      LaunchOp launch, function_ref<bool()> fits) {
  // If saving this many columns was insufficient, so is saving fewer.
  int64_t insufficientColumns = 0;
  for (const RingUse &next : uses) {
    if (first.ring == next.ring || !isAliasCandidate(next) ||
        !next.producer.hasThreadAccess() ||
        getColumnCount(next.ring) <= insufficientColumns ||
        getColumnCount(next.ring) > getColumnCount(first.ring) ||
        !acquiresAfterReleases(first, next))
      continue;
    std::optional<int64_t> held =
        countHeldSlots(*launch.getBody(), first.ring, next.ring);
    if (!held)
      continue;
    if (tryAlias(first.ring, next.ring, *held, fits))
      return;
    insufficientColumns = getColumnCount(next.ring);
  }
}

/// Makes the accumulators of two MMAs share one slot, if the threads have
/// loaded each before the other's MMA.
static void aliasAccumulators(const RingUse &first, ArrayRef<RingUse> uses,
                              LaunchOp launch) {
  for (const RingUse &next : uses) {
    RingOp owner = first.ring, alias = next.ring;
    if (owner == alias || !isAliasCandidate(next) ||
        owner.getType() != alias.getType() ||
        !next.producer.hasAccessBy<UmmaOp>() ||
        !acquiresAfterReleases(first, next) ||
        countHeldSlots(*launch.getBody(), owner, alias) != 1)
      continue;
    alias.getAliasMutable().assign(owner);
    alias->moveAfter(owner);
    owner.setDepth(1);
    return;
  }
}

namespace {
struct AliasRingsPass
    : LaunchPass<tilecore::impl::AliasRingsBase<AliasRingsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    if (getRoles(launch))
      return success();
    auto uses = llvm::map_to_vector<2>(
        collectOps<RingOp>(launch), [](RingOp ring) { return RingUse(ring); });
    auto fits = [&] { return MemoryPlan(launch).fits(target); };
    // `shareBuffers` merges only rings that have one use.
    for (const RingUse &first : uses)
      if ((launch.getScheduleOrEmpty().getSlices() > 1 ||
           first.producer.acquireOps.size() > 1) &&
          isAliasCandidate(first) && first.producer.hasAccessBy<UmmaOp>() &&
          MemoryPlan(launch).getTmemColumns() > target.tmemColumns)
        aliasAccumulators(first, uses, launch);
    if (isPaired(launch))
      return success();
    for (const RingUse &first : uses)
      if (isAliasCandidate(first) && first.consumer.hasThreadAccess())
        findAlias(first, uses, launch, fits);
    // A ring with several uses is not pipelined, so buffer sharing comes last.
    shareBuffers(launch, fits);
    return success();
  }
};
} // namespace
