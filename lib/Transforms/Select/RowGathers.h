//===- RowGathers.h - Gathers of whole rows for MMA operands --------------===//

#ifndef TILECORE_TRANSFORMS_SELECT_ROWGATHERS_H
#define TILECORE_TRANSFORMS_SELECT_ROWGATHERS_H

#include "tilecore/Transforms/Utils.h"

namespace tilecore {

/// The gathers of a launch that feed MMAs and can go through a ring: each row
/// of the result is an aligned range of a row of a read-only view.
class RowGathers {
public:
  /// Creates the ops that compute the origins of the rows. Those of gathers
  /// that are not staged remain as dead code.
  explicit RowGathers(LaunchOp launch);

  bool contains(mlir::Operation *op) const { return origins.contains(op); }
  /// Returns true if `op` contributes to the row indices of a gather.
  bool computesIndices(mlir::Operation *op) const {
    return indexOps.contains(op);
  }
  /// Creates a copy of the rows of `gather` to `buffer`, which is in `slot`.
  void createCopy(TileBuilder &b, GatherOp gather, mlir::Value buffer,
                  mlir::Value slot) const;

private:
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value>> origins;
  llvm::DenseSet<mlir::Operation *> indexOps;
};

/// Gives each gather that fills a ring its own copy of the ops that compute its
/// indices, so that their other users do not force a layout conversion into the
/// ring's producer.
void rematerializeRowIndices(LaunchOp launch);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_SELECT_ROWGATHERS_H
