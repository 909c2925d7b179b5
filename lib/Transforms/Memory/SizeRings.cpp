//===- SizeRings.cpp - Choosing the stage counts of rings -----------------===//

#include "../Select/StageScales.h"
#include "PackBuffers.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "tilecore/Analysis/FixedOffsets.h"
#include "tilecore/Analysis/MemoryPlan.h"

namespace tilecore {
#define GEN_PASS_DEF_SIZERINGS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Gives `rings` the largest depth up to `maxDepth` for which `fits` returns
/// true, or else 1.
static void maximizeDepth(ArrayRef<RingOp> rings, int64_t maxDepth,
                          function_ref<bool()> fits) {
  for (int64_t depth = maxDepth; depth > 0; --depth) {
    for (RingOp ring : rings)
      ring.setDepth(depth);
    if (fits())
      return;
  }
}

/// Gives the ring `accumulator` a second slot, if it fits once the scales of
/// the rings `streamed` have only two slots and its own two overlap.
static void doubleBufferAccumulator(RingOp accumulator,
                                    ArrayRef<RingOp> streamed,
                                    const Target &target) {
  auto launch = accumulator->getParentOfType<LaunchOp>();
  SmallVector<LoadOp> loads = findSubtileLoads(RingUse(accumulator));
  auto scaled = llvm::filter_to_vector(streamed, [](RingOp ring) {
    RingUse use(ring);
    return ring.getDepth() >= 2 && use.consumer.hasAccessBy<CopyScalesOp>() &&
           !use.consumer.hasThreadAccess();
  });
  if (loads.empty() || scaled.empty())
    return;
  Builder builder(launch.getContext());
  TileDialect::ScaleSlotsAttrHelper scaleSlots(launch.getContext());
  for (RingOp ring : scaled)
    scaleSlots.setAttr(ring, builder.getI64IntegerAttr(2));
  accumulator.setDepth(2);
  MemoryPlan plan(launch);
  int64_t width = loads.front().getType().getDimSize(1);
  auto overlap = int64_t(llvm::alignTo(
      std::max<int64_t>(plan.getUsedTmemColumns() - target.tmemColumns, 0),
      std::lcm<int64_t>(width, 32)));
  if (2 * overlap > width * std::ssize(loads) ||
      plan.getSharedBytes() > target.sharedBytes) {
    accumulator.setDepth(1);
    for (RingOp ring : scaled)
      ring->removeDiscardableAttr(scaleSlots.getName());
  } else if (overlap != 0) {
    TileDialect::OverlapAttrHelper(launch.getContext())
        .setAttr(accumulator, builder.getI64IntegerAttr(overlap));
  }
}

namespace {
struct SizeRingsPass
    : LaunchPass<tilecore::impl::SizeRingsBase<SizeRingsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    // Rings that a loop streams through have priority. The others benefit from
    // a second slot only if another role can produce it concurrently.
    SmallVector<RingOp> streamed, rearranged, crossRole;
    for (RingOp ring : collectOps<RingOp>(launch)) {
      if (ring.getDepth() || ring.getAlias())
        continue;
      ring.setDepth(1);
      RingUse use(ring);
      auto role = use.producer.acquireOps.front()->getParentOfType<RoleOp>();
      if (isThreadScaleRing(use) && role && role.getName() == kScaleRoleName)
        rearranged.push_back(ring);
      // A producer that has other work must never block within a chunk.
      else if (isThreadScaleRing(use) && use.producer.acquireOps.size() > 1)
        ring.setDepth(use.producer.acquireOps.size());
      else if ((use.isLocal() ||
                use.producer.completion == Completion::Copies) &&
               llvm::any_of(use.producer.acquireOps, [&](Operation *acquire) {
                 return isa<scf::ForOp>(acquire->getParentOp()) ||
                        (!use.isLocal() &&
                         isa<scf::WhileOp>(acquire->getParentOp()));
               }))
        streamed.push_back(ring);
      else if (use.producer.getWarpRange() != use.consumer.getWarpRange())
        crossRole.push_back(ring);
    }
    auto fits = [&] { return MemoryPlan(launch).fits(target); };
    int64_t stages = launch.getScheduleOrEmpty().getStages();
    if (stages != 0)
      maximizeDepth(streamed, stages, [] { return true; });
    packBuffers(launch, target);
    llvm::erase_if(
        streamed, [](RingOp ring) { return getFixedOffset(ring).has_value(); });
    // The scales' role has no memory latency to hide, so it needs few slots.
    maximizeDepth(rearranged, 2, fits);
    if (stages == 0)
      maximizeDepth(streamed, target.maxUsefulStages, fits);
    maximizeDepth(rearranged, 4, fits);
    streamed.append(rearranged);
    for (RingOp ring : crossRole) {
      maximizeDepth(ring, 2, fits);
      if (ring.getDepth() == 1)
        doubleBufferAccumulator(ring, streamed, target);
    }
    return MemoryPlan(launch).verify(target);
  }
};
} // namespace
