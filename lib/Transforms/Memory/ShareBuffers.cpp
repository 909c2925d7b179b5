//===- ShareBuffers.cpp - Merging buffers with disjoint lifetimes ---------===//

#include "ShareBuffers.h"
#include "tilecore/Dialect/Schedule.h"

#include <set>

using namespace mlir;
using namespace tilecore;

namespace {
/// The range of ops in one block during which a ring or a buffer is live.
struct Lifetime {
  Value storage;
  Operation *first, *last;
  /// For a ring, the completion and the accessing op names of each endpoint,
  /// which determine its role and its barriers.
  std::array<std::pair<Completion, std::set<StringRef>>, 2> endpoints;
  bool isMulticast = false;

  bool canPrecede(const Lifetime &next) const {
    // Each slice becomes a role, and a ring has one role at each end.
    TileDialect::SliceAttrHelper slice(first->getContext());
    return storage.getType() == next.storage.getType() &&
           slice.getAttr(first) == slice.getAttr(next.first) &&
           endpoints == next.endpoints && isMulticast == next.isMulticast &&
           last->isBeforeInBlock(next.first);
  }
};
using Lifetimes = SmallVector<Lifetime, 0>;
} // namespace

static std::optional<Lifetime> findLifetime(RingOp ring) {
  RingUse use(ring);
  if (ring.getDepth() || ring->getNumOperands() != 0 ||
      llvm::range_size(ring->getUses()) != 2)
    return std::nullopt;
  Operation *acquire = use.producer.acquireOps.front();
  Operation *wait = use.consumer.acquireOps.front();
  if (acquire->getBlock() != wait->getBlock() ||
      !getReleaseOp(acquire)->isBeforeInBlock(wait))
    return std::nullopt;
  Lifetime lifetime{ring, acquire, getReleaseOp(wait), {}, use.isMulticast()};
  for (auto [endpoint, kind] : llvm::zip(
           std::array{&use.producer, &use.consumer}, lifetime.endpoints)) {
    kind.first = endpoint->completion;
    for (Operation *op : endpoint->getOps()) {
      kind.second.insert(op->getName().getStringRef());
      if (StringAttr role = OpSchedule::get(op).role)
        kind.second.insert(role);
    }
  }
  return lifetime;
}

/// Returns the op after which `op` is known to have read its operands, or null.
/// `tile-insert-syncs` tracks all ops except `tile.umma` exactly.
static Operation *findCompletionPoint(Operation *op) {
  auto mma = dyn_cast<UmmaOp>(op);
  if (!mma)
    return isa<LoadOp, StoreOp, WgmmaOp, TmaStoreOp>(op) ? op : nullptr;
  auto acquire = mma.getAcc().getDefiningOp<AcquireOp>();
  if (!acquire || llvm::range_size(acquire.getRing().getUses()) != 2)
    return nullptr;
  return RingUse(getRing(acquire)).consumer.acquireOps.front();
}

static std::optional<Lifetime> findLifetime(AllocOp buffer, LaunchOp launch) {
  SmallVector<Access> accesses = findAccesses(launch, buffer);
  if (accesses.empty() || buffer.getCount() != 1 ||
      !buffer.getType().isShared() ||
      !llvm::all_of(buffer->getUsers(), [](Operation *user) {
        return isa<DescriptorOp, PermuteOp>(user) ||
               isa<MemoryAccessOpInterface>(user);
      }))
    return std::nullopt;
  auto initialStore = dyn_cast<StoreOp>(accesses.front().getOp());
  if (!initialStore || initialStore.getView() != buffer ||
      initialStore.getValue().getType().getShape() !=
          buffer.getType().getShape())
    return std::nullopt;
  Lifetime lifetime{buffer, initialStore, initialStore};
  for (const Access &access : accesses) {
    Operation *end = findCompletionPoint(access.getOp());
    if (!end || !(end = initialStore->getBlock()->findAncestorOpInBlock(*end)))
      return std::nullopt;
    if (lifetime.last->isBeforeInBlock(end))
      lifetime.last = end;
  }
  return lifetime;
}

/// Returns the lifetimes of the storage that remains.
static Lifetimes shareWithinBlock(Lifetimes lifetimes, LaunchOp launch) {
  llvm::sort(lifetimes, [](const Lifetime &lhs, const Lifetime &rhs) {
    return lhs.first->isBeforeInBlock(rhs.first);
  });
  Lifetimes remaining;
  for (Lifetime &next : lifetimes) {
    Lifetime *earlier = llvm::find_if(remaining, [&](const Lifetime &other) {
      return other.canPrecede(next);
    });
    if (earlier == remaining.end()) {
      remaining.push_back(next);
      continue;
    }
    earlier->last = next.last;
    earlier->storage.getDefiningOp()->moveBefore(&launch.getBody()->front());
    next.storage.replaceAllUsesWith(earlier->storage);
    next.storage.getDefiningOp()->erase();
  }
  return remaining;
}

static Lifetimes shareWithinBlocks(ArrayRef<Lifetime> lifetimes,
                                   LaunchOp launch) {
  llvm::MapVector<Block *, Lifetimes> blocks;
  for (const Lifetime &lifetime : lifetimes)
    blocks[lifetime.first->getBlock()].push_back(lifetime);
  Lifetimes remaining;
  for (auto &[block, blockLifetimes] : blocks)
    remaining.append(shareWithinBlock(std::move(blockLifetimes), launch));
  return remaining;
}

/// Extends the most deeply nested lifetimes to their parent ops. Fails if all
/// lifetimes are in the body of the launch.
static LogicalResult widenInnermost(Lifetimes &lifetimes) {
  auto getNestingDepth = [](const Lifetime &lifetime) {
    int64_t depth = 0;
    for (Operation *op = lifetime.first; !isa<LaunchOp>(op->getParentOp());
         op = op->getParentOp())
      ++depth;
    return depth;
  };
  int64_t maxDepth = 0;
  for (const Lifetime &lifetime : lifetimes)
    maxDepth = std::max(maxDepth, getNestingDepth(lifetime));
  if (maxDepth == 0)
    return failure();
  for (Lifetime &lifetime : lifetimes)
    if (getNestingDepth(lifetime) == maxDepth)
      lifetime.first = lifetime.last = lifetime.first->getParentOp();
  return success();
}

void tilecore::shareBuffers(LaunchOp launch, function_ref<bool()> fits) {
  if (fits())
    return;
  Lifetimes lifetimes;
  launch.walk([&](Operation *op) {
    std::optional<Lifetime> lifetime;
    if (auto ring = dyn_cast<RingOp>(op))
      lifetime = findLifetime(ring);
    else if (auto buffer = dyn_cast<AllocOp>(op))
      lifetime = findLifetime(buffer, launch);
    if (lifetime)
      lifetimes.push_back(*lifetime);
  });
  do
    lifetimes = shareWithinBlocks(lifetimes, launch);
  while (!fits() && succeeded(widenInnermost(lifetimes)));
}
