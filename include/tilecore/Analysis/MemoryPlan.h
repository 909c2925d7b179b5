//===- MemoryPlan.h - Shared and tensor memory offsets --------------------===//

#ifndef TILECORE_ANALYSIS_MEMORYPLAN_H
#define TILECORE_ANALYSIS_MEMORYPLAN_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// Every buffer and barrier of a launch, each with its own memory unless it is
/// declared an alias. A ring without `depth` counts as one stage.
class MemoryPlan {
public:
  static constexpr int64_t kBarrierBytes = 8;
  /// The number of cluster launch control response buffers per block.
  static constexpr int64_t kResponseCount = 2;
  static ViewType getResponseType(mlir::MLIRContext *context);

  struct Item {
    mlir::Operation *owner = nullptr;
    /// A view or a barrier.
    mlir::Type type;
    int64_t count = 1;
    /// The buffer's index within a ring's slot.
    size_t index = 0;
    /// In bytes of shared memory, or in columns of tensor memory.
    int64_t offset = 0, size = 0;
  };

  explicit MemoryPlan(LaunchOp launch);

  llvm::ArrayRef<Item> getItems() const { return items; }
  /// Returns the total. With tensor memory in use, the last 4 bytes receive its
  /// address.
  int64_t getSharedBytes() const { return sharedBytes; }
  /// Returns the column count to allocate: a power of two, or 0.
  int64_t getTmemColumns() const { return tmemColumns; }

  /// Returns the column count before it is rounded up.
  int64_t getUsedTmemColumns() const { return usedTmemColumns; }

  bool fits(const Target &target) const;
  /// Emits a remark with a line for each item.
  void report(const Target &target) const;
  /// Emits an error, with a note per item, if the plan exceeds `target`'s
  /// capacity.
  mlir::LogicalResult verify(const Target &target) const;

private:
  LaunchOp launch;
  llvm::SmallVector<Item> items;
  int64_t sharedBytes = 0, tmemColumns = 0, usedTmemColumns = 0;
};

/// Returns the offset between consecutive buffers or barriers of `type`.
int64_t getBufferStride(mlir::Type type);

/// Returns the columns that the two buffers of `op`, a ring or an allocation,
/// share.
int64_t getSlotOverlap(mlir::Operation *op);
/// Returns the number of copies of the buffer `type` that `ring` allocates.
int64_t getBufferCount(RingOp ring, mlir::Type type);

/// Returns the role with replicas that holds every use of `alloc`, if
/// `tile-lower-tile-loops` has yet to give each replica its own buffer.
RoleOp findReplicatedOwner(AllocOp alloc);

} // namespace tilecore

#endif // TILECORE_ANALYSIS_MEMORYPLAN_H
