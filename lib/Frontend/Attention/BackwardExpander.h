//===- BackwardExpander.h - The launches of tile.attention_backward -------===//

#ifndef TILECORE_FRONTEND_ATTENTION_BACKWARDEXPANDER_H
#define TILECORE_FRONTEND_ATTENTION_BACKWARDEXPANDER_H

#include "AttentionExpander.h"
#include "BackwardLoop.h"
#include "Sequences.h"

namespace tilecore {

/// Builds the launches of one `tile.attention_backward`. The base class has the
/// attention that it differentiates.
class BackwardExpander : AttentionExpander {
public:
  BackwardExpander(AttentionBackwardOp backward, TileBuilder &b,
                   ExpansionHost &host, const Target &target)
      : AttentionExpander(backward.getForward(), b, host, target),
        backward(backward) {}

  llvm::SmallVector<mlir::Value> buildLaunches(const TileConfig &request);

private:
  /// The rows of `BackwardInputs` that a block prepares.
  static constexpr int64_t kInputTileRows = 32;

  /// A tile of consecutive rows of a view of `BackwardInputs`.
  struct InputTile {
    mlir::Value batch, head, inputRow;
    /// The row of the operand that the tile starts at, and its sequence's end.
    mlir::Value row, endRow;
  };
  using LoopBuilder =
      llvm::function_ref<void(BackwardLoop &, const OuterTile &)>;

  ExprValue getSize(mlir::Value tensor, unsigned dim) {
    return problem.getSize(b, tensor, dim);
  }

  // BackwardLaunches.cpp
  BackwardTiling selectTiling(ScoreAxis outer, const TileConfig &request);
  void checkOperandSizes();
  ExprValue getHeadCount(ScoreAxis axis) const;
  ExprValue getRowCount(ScoreAxis axis) const;
  mlir::Value getOffsets(ScoreAxis axis);
  ExprValue countTiles(ScoreAxis axis, int64_t extent);
  OuterTile locateTile(const BackwardTiling &tiling, ExprValue batch,
                       ExprValue head, ExprValue tileIndex);
  void launchLoops(const BackwardTiling &tiling, mlir::Value stepTable,
                   LoopBuilder buildLoop);
  ExprValue hasRows(const BackwardTiling &tiling, const OuterTile &tile);
  mlir::Value launchStepLists(const BackwardTiling &tiling);
  bool fillsSharedMemory(const BackwardTiling &tiling);
  void storeGradient(ExprValue gradient, mlir::Value view,
                     const BackwardTiling &tiling, const OuterTile &tile);

  // BackwardInputs.cpp
  ExprValue countInputRows(ScoreAxis axis);
  ExprValue getStoredBatchCount();
  void launchInputTiles(ScoreAxis axis,
                        llvm::function_ref<void(const InputTile &)> body);
  ExprValue loadInputRows(mlir::Value tensor, const InputTile &tile);
  mlir::Value allocateInput(mlir::Type element,
                            llvm::ArrayRef<ExprValue> sizes);
  mlir::Value allocatePadded(mlir::Value tensor, ScoreAxis axis);
  void storeInputRows(mlir::Value rows, mlir::Value view,
                      const InputTile &tile);
  void storeStatistics(const StatisticColumns &columns, mlir::Value batch,
                       mlir::Value head, mlir::Value row);
  void storeLargeLseFlag(ExprValue isLarge, const InputTile &tile);
  void prepareQueryInputs();
  void prepareKeyInputs();
  void prepareListedBlocks();
  void launchShifts(const BackwardTiling &tiling, mlir::Value stepTable);

  // BackwardParameters.cpp
  void launchSinkGradient(mlir::Value result);
  void launchCapturedGradients(const BackwardTiling &tiling,
                               mlir::Value stepTable, mlir::ValueRange results);

  AttentionBackwardOp backward;
  BackwardInputs inputs;
  /// In `inputs`, each sequence takes a multiple of this many rows.
  PerAxis<int64_t> rowAlignments{};
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_BACKWARDEXPANDER_H
