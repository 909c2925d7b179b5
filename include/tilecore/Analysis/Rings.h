//===- Rings.h - The producer and consumer of a ring ----------------------===//

#ifndef TILECORE_ANALYSIS_RINGS_H
#define TILECORE_ANALYSIS_RINGS_H

#include "tilecore/Analysis/Accesses.h"
#include "tilecore/Analysis/Execution.h"

namespace tilecore {

/// The producer's or the consumer's use of a ring.
struct RingEndpoint {
  /// The `tile.acquire` or `tile.wait` ops.
  llvm::SmallVector<mlir::Operation *> acquireOps;
  /// The accesses to the buffers that those ops return.
  llvm::SmallVector<Access> accesses;
  Completion completion = Completion::Threads;

  WarpRange getWarpRange() const {
    return tilecore::getWarpRange(acquireOps.front());
  }
  /// Returns the acquire ops, their release ops and the accessing ops.
  llvm::SmallVector<mlir::Operation *> getOps() const;
  /// Returns true if the even block of a CTA pair acts for both at this
  /// endpoint.
  bool isPaired() const;
  bool hasAsyncAccess() const;
  bool hasThreadAccess() const;
  template <typename OpT>
  bool hasAccessBy() const {
    return llvm::any_of(accesses, [](const Access &access) {
      return llvm::isa<OpT>(access.getOp());
    });
  }
};

struct RingUse {
  explicit RingUse(RingOp ring);

  /// Returns true if the same warps produce and consume synchronously, so that
  /// `tile.sync` orders them and no mbarrier is needed.
  bool isLocal() const;
  /// Returns true if the blocks of a cluster fill each other's slots.
  bool isMulticast() const;
  bool hasTmemBuffer() const;
  /// Returns the ring that acquires each slot that this one releases: the one
  /// that it shares its memory with, or else itself.
  RingOp getSuccessor() const;
  /// Returns true if the threads that release a slot acquire it next for the
  /// successor, so that it needs no empty barrier.
  bool reacquiresReleasedSlots() const;

  RingOp ring;
  RingEndpoint producer, consumer;
};

/// Returns the ring that provides the memory and stage count of `ring`: itself,
/// unless it is an alias.
RingOp getMemoryOwner(RingOp ring);
/// Returns true if each acquire of `next` follows a distinct release of
/// `first`, in the same block.
bool acquiresAfterReleases(const RingUse &first, const RingUse &next);

/// If the slots of `use` can overlap, returns the loads that read a slot, in
/// program order: subtiles of one shape, which follow all its stores. Otherwise
/// returns an empty list.
llvm::SmallVector<LoadOp> findSubtileLoads(const RingUse &use);

/// Returns the ring of an acquire, wait, publish or release; null for other
/// ops.
RingOp getRing(mlir::Operation *op);
/// Returns the op that ends the use of `acquireOp`'s slot: the `tile.publish`
/// of a `tile.acquire`, or the `tile.release` of a `tile.wait`.
mlir::Operation *getReleaseOp(mlir::Operation *acquireOp);
Completion getCompletion(mlir::Operation *releaseOp);

} // namespace tilecore

#endif // TILECORE_ANALYSIS_RINGS_H
