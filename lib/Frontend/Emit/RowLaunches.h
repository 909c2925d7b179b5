//===- RowLaunches.h - Launches whose blocks iterate over rows ------------===//

#ifndef TILECORE_FRONTEND_EMIT_ROWLAUNCHES_H
#define TILECORE_FRONTEND_EMIT_ROWLAUNCHES_H

#include "Launches.h"

namespace tilecore {

/// The base of launches in which a block visits the columns of its rows in
/// chunks: reductions, scans and sorts.
class RowLaunchBuilder : protected LaunchBuilder {
protected:
  using Values = llvm::SmallVector<mlir::Value>;
  using StepBuilder =
      llvm::function_ref<Values(ExprValue step, mlir::ValueRange carried)>;

  explicit RowLaunchBuilder(const LaunchBuilder &base) : LaunchBuilder(base) {}

  /// Chooses `maxWidth` and `height` for chunks along each of `columnLoops`.
  void chooseTile(llvm::ArrayRef<Loop> columnLoops);
  int64_t chooseWidth(const Loop &loop) const;
  /// Returns the number of chunks of `nest`, whose last loop is the columns.
  ExprValue countSteps(llvm::ArrayRef<Loop> nest);
  /// Returns an emitter for chunk `step` of `nest` in the rows of `rows`.
  TileEmitter getChunk(TileEmitter rows, llvm::ArrayRef<Loop> nest,
                       ExprValue step);
  /// Builds a loop from `first` to `end`, or only its body for one constant
  /// step, and returns the last carried values.
  Values buildSteps(ExprValue first, ExprValue end, mlir::ValueRange inits,
                    StepBuilder buildStep);
  /// Builds a launch with a block for each `height` rows, and for each index
  /// below `count` unless that is null.
  void launchRows(
      ExprValue count,
      llvm::function_ref<void(TileEmitter &rows, ExprValue index)> buildBlock);
  /// Adds a block to `region` that applies `combiner` to two of `element`.
  void buildCombinerRegion(mlir::Region &region, mlir::Operation *combiner,
                           mlir::Type element);

  /// Rows stay in registers from one reduction to the next, so a tile has fewer
  /// elements than an elementwise one.
  static constexpr int64_t kRowTileElements = 2048;
  int64_t height = 1, maxWidth = kTileElements, maxDynamicWidth = 512;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_EMIT_ROWLAUNCHES_H
