//===- Rings.cpp - The producer and consumer of a ring --------------------===//

#include "tilecore/Analysis/Rings.h"

using namespace mlir;
using namespace tilecore;

SmallVector<Operation *> RingEndpoint::getOps() const {
  SmallVector<Operation *> ops;
  for (Operation *acquireOp : acquireOps)
    ops.append({acquireOp, getReleaseOp(acquireOp)});
  for (const Access &access : accesses)
    ops.push_back(access.getOp());
  return ops;
}

bool RingEndpoint::isPaired() const {
  return completion == Completion::Mma &&
         tilecore::isPaired(acquireOps.front()->getParentOfType<LaunchOp>());
}

bool RingEndpoint::hasAsyncAccess() const {
  return llvm::any_of(accesses, [](const Access &a) { return a.isAsync; });
}

bool RingEndpoint::hasThreadAccess() const {
  return llvm::any_of(accesses, [](const Access &a) { return !a.isAsync; });
}

RingUse::RingUse(RingOp ring) : ring(ring) {
  auto users = llvm::filter_to_vector(ring->getUsers(),
                                      llvm::IsaPred<AcquireOp, WaitOp>);
  llvm::sort(users, isBeforeInProgramOrder);
  for (Operation *op : users) {
    RingEndpoint &endpoint = isa<AcquireOp>(op) ? producer : consumer;
    endpoint.acquireOps.push_back(op);
    endpoint.completion = getCompletion(getReleaseOp(op));
    for (Value buffer : op->getResults().drop_front())
      endpoint.accesses.append(findAccesses(op->getParentOp(), buffer));
  }
}

bool RingUse::isLocal() const {
  return producer.getWarpRange() == consumer.getWarpRange() &&
         !hasTmemBuffer() && getSuccessor() == ring &&
         !producer.hasAsyncAccess() && producer.completion != Completion::Mma &&
         consumer.completion != Completion::Mma;
}

bool RingUse::isMulticast() const {
  return llvm::any_of(producer.accesses, [](const Access &access) {
    auto load = dyn_cast<TmaLoadOp>(access.getOp());
    return load && load.getPartitionCount(
                       load->getParentOfType<LaunchOp>().getClusterSize()) > 1;
  });
}

bool RingUse::hasTmemBuffer() const {
  return llvm::any_of(RingOp(ring).getType().getBuffers(), [](Type buffer) {
    return cast<ViewType>(buffer).isTmem();
  });
}

RingOp RingUse::getSuccessor() const {
  for (Operation *user : ring->getUsers())
    if (auto alias = dyn_cast<RingOp>(user))
      return alias;
  return getMemoryOwner(ring);
}

bool RingUse::reacquiresReleasedSlots() const {
  if (getSuccessor() == ring || RingOp(ring).getAlias())
    return false;
  RingUse next(getSuccessor());
  // Each warp of a warpgroup has lanes of tensor memory to itself.
  auto isWarpLocal = [](const RingEndpoint &endpoint) {
    return endpoint.completion == Completion::Threads &&
           endpoint.getWarpRange().warps == kWarpsPerGroup &&
           llvm::all_of(endpoint.accesses, [](const Access &access) {
             return !access.isAsync && access.getType().isTmem();
           });
  };
  return isWarpLocal(consumer) && isWarpLocal(next.producer) &&
         acquiresAfterReleases(*this, next);
}

RingOp tilecore::getMemoryOwner(RingOp ring) {
  return ring.getAlias() ? ring.getAlias().getDefiningOp<RingOp>() : ring;
}

bool tilecore::acquiresAfterReleases(const RingUse &first,
                                     const RingUse &next) {
  return llvm::equal(first.consumer.acquireOps, next.producer.acquireOps,
                     [](Operation *wait, Operation *acquire) {
                       return wait->getBlock() == acquire->getBlock() &&
                              getReleaseOp(wait)->isBeforeInBlock(acquire);
                     });
}

SmallVector<LoadOp> tilecore::findSubtileLoads(const RingUse &use) {
  RingOp ring = use.ring;
  if (ring.getType().getBuffers().size() != 1 || !use.hasTmemBuffer() ||
      use.getSuccessor() != ring || use.consumer.acquireOps.size() != 1 ||
      use.producer.hasThreadAccess() || use.consumer.hasAsyncAccess() ||
      use.consumer.getWarpRange().replicas > 1)
    return {};
  Operation *wait = use.consumer.acquireOps.front();
  auto buffer = cast<ViewType>(wait->getResult(1).getType());
  if (buffer.getShape()[0] > 128 || buffer.getElementBytes() != 4)
    return {};
  SmallVector<LoadOp> loads;
  int64_t column = 0;
  for (const Access &access : use.consumer.accesses) {
    if (access.isWrite && loads.empty())
      continue;
    auto load = dyn_cast<LoadOp>(access.getOp());
    if (!load || load->getBlock() != wait->getBlock() ||
        load.getView() != wait->getResult(1) ||
        getConstantOrigin(load.getOrigin()) != Coord(0, column) ||
        (!loads.empty() && load.getType() != loads.front().getType()))
      return {};
    loads.push_back(load);
    column += access.shape[1];
  }
  return column == buffer.getShape()[1] ? loads : SmallVector<LoadOp>();
}

RingOp tilecore::getRing(Operation *op) {
  if (isa<PublishOp, ReleaseOp>(op))
    op = op->getOperand(0).getDefiningOp();
  if (!isa<AcquireOp, WaitOp>(op))
    return {};
  return op->getOperand(0).getDefiningOp<RingOp>();
}

Operation *tilecore::getReleaseOp(Operation *acquireOp) {
  return *llvm::find_if(acquireOp->getResult(0).getUsers(),
                        llvm::IsaPred<PublishOp, ReleaseOp>);
}

Completion tilecore::getCompletion(Operation *releaseOp) {
  if (auto publish = dyn_cast<PublishOp>(releaseOp))
    return publish.getAfter();
  return cast<ReleaseOp>(releaseOp).getAfter();
}
