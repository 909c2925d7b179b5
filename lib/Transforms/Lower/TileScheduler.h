//===- TileScheduler.h - The order in which blocks get tiles --------------===//

#ifndef TILECORE_TRANSFORMS_LOWER_TILESCHEDULER_H
#define TILECORE_TRANSFORMS_LOWER_TILESCHEDULER_H

#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/Utils.h"

namespace tilecore {

/// The loop over the work items of one cluster. A work item is one tile for
/// each block of the cluster.
struct WorkLoop {
  /// Inside the loop: the index of the item among all items of the launch, and
  /// the number of items that the cluster has processed before it, as an i32.
  mlir::Value index, ordinal;
  /// After the loop: the number of items that the cluster has processed.
  mlir::Value count;
  /// The op after which `count` is available.
  mlir::Operation *end = nullptr;
  /// With stream-K, the range of K steps of the item.
  mlir::Value firstStep, endStep;
};

/// Returns true if a block may run the body of `loop` more than once.
bool mayRepeatInBlock(ForTilesOp loop);

/// Supplies the grid size of a launch, and the next work item of a cluster.
class TileScheduler {
public:
  /// Returns the scheduler of `loops`, the tile loops of the roles of `launch`.
  static std::unique_ptr<TileScheduler> create(LaunchOp launch,
                                               llvm::ArrayRef<ForTilesOp> loops,
                                               const Target &target);
  virtual ~TileScheduler() = default;

  /// Returns the number of blocks to launch. `itemCount` is null if the host
  /// cannot compute it.
  virtual mlir::Value getGridSize(TileBuilder &host, mlir::Value itemCount) = 0;
  /// Builds the loop that replaces `tiles`, and moves `b` into it.
  virtual WorkLoop buildLoop(TileBuilder &b, ForTilesOp tiles,
                             mlir::Value itemCount) = 0;
};

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_LOWER_TILESCHEDULER_H
