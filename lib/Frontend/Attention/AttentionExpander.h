//===- AttentionExpander.h - The launches of tile.attention ---------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_ATTENTIONEXPANDER_H
#define TILECORE_FRONTEND_ATTENTION_ATTENTIONEXPANDER_H

#include "../Matmul/TileSelection.h"
#include "Checks.h"
#include "WorkPlan.h"
#include "tilecore/Transforms/AlignedViews.h"

namespace tilecore {

/// The workspace of split-KV, with a row for each split, query and head. A
/// split's softmax denominator is `exp(maxScore * scale) / maxProbability`. A
/// single log-sum-exp would round the second factor away where scores are
/// large.
struct SplitResults {
  mlir::Value outs, maxScores, maxProbabilities;
};

/// The rows of a tile in a view: an index, scalar or column, for each dimension
/// before the columns. If `end` is set, the rows are adjacent, from the last
/// index up to `end`.
struct RowLocation {
  llvm::SmallVector<ExprValue> indices;
  ExprValue end;
};

/// Locates rows in a view of [batch, query, head]. Those of a query past the
/// sequence are out of bounds.
RowLocation locateRows(ExprValue sequence, const SequenceExtents &extents,
                       ExprValue queries, ExprValue heads);

/// Leaves the quotient in `index`, and returns the remainder.
ExprValue divideIndex(TileBuilder &b, ExprValue &index, ExprValue divisor);

/// Sets the registers of the named roles. The compute role gets the rest.
void setRoleRegisters(
    LaunchOp launch,
    llvm::ArrayRef<std::pair<llvm::StringRef, int64_t>> registers);
/// Schedules `store` so that it needs no shared memory.
void storeFromRegisters(StoreOp store);

/// How the queries of the heads that share a key head form the rows of tiles.
enum class RowPacking : uint8_t {
  /// The heads of the only query, which are one load.
  SingleQuery,
  /// The heads of each query in turn, which are a gather.
  Gathered,
  /// Likewise, but with a segment of adjacent queries for each head. Each
  /// segment is a load.
  Segments
};

/// Builds the launches of one `tile.attention`.
class AttentionExpander {
public:
  AttentionExpander(AttentionOp op, TileBuilder &b, ExpansionHost &host,
                    const Target &target)
      : b(b), op(op), target(target), problem{op, host} {}

  llvm::SmallVector<mlir::Value> run(const TileConfig &request);

protected:
  int64_t getSliceCount() {
    return llvm::divideCeilSigned(op.getValueHeadDim(), problem.valueColumns);
  }

  // Launches.cpp
  bool hasWideKeys();
  llvm::SmallVector<TileConfig> listTiles(const TileConfig &request);
  ExprValue estimateTime(const TileConfig &tile);
  void setUpOperands();
  ExprValue shouldPackRows();
  mlir::Value widenCache(mlir::Value view, int64_t columns);
  void launchUnpacked(llvm::ArrayRef<TileConfig> tiles);
  mlir::Value loadRows(mlir::Value view, mlir::ValueRange origin, int64_t rows);
  mlir::Value truncateForView(mlir::Value view, mlir::Value rows);
  mlir::Value fillMaskedRows(mlir::Value rows, mlir::Value statistic,
                             double maskedValue);
  void storeRows(mlir::Value rows, mlir::Value view,
                 llvm::SmallVector<mlir::Value> origin, ExprValue end,
                 mlir::Value firstColumn = {});
  void storeColumn(mlir::Value column, mlir::Value view,
                   mlir::ValueRange origin, ExprValue end);
  llvm::SmallVector<mlir::Value> completeQueryRows(AttentionRows &rows,
                                                   ExprValue firstRow);
  void buildQueryTile(AttentionRows rows, ExprValue firstRow);
  void budgetRoles(LaunchOp launch);
  void launchQueryTiles(const TileConfig &tile);

  // Varlen.cpp
  /// Adjacent queries of a sequence, whose first row in q is `firstRow`.
  struct VarlenTile {
    AttentionRows rows;
    ExprValue firstRow;
  };
  ExprValue countVarlenTiles(int64_t queryCount);
  VarlenTile locateVarlenTile(ExprValue tileIndex, int64_t queryCount);
  void enterVarlenTile(VarlenTile tile, ExprValue head,
                       llvm::function_ref<void(AttentionRows, ExprValue)> body);
  mlir::Value launchVarlenTable(int64_t queryCount);
  void buildTileOfHeads(AttentionRows rows, ExprValue firstRow,
                        int64_t headCount);
  void launchVarlenTiles(const TileConfig &config, int64_t headCount);
  void launchVarlen(llvm::ArrayRef<TileConfig> tiles);

  // SplitKv.cpp
  void writeRows(mlir::Value tile, mlir::Value view, RowLocation rows,
                 ExprValue firstColumn);
  void writeResults(mlir::Value tile, mlir::Value rowLse,
                    const RowLocation &rows, ExprValue firstColumn);
  void writeSplit(const AttentionAccumulators &accumulators,
                  mlir::Value splitOut, const SplitResults &splits,
                  const RowLocation &rows, ExprValue firstColumn);
  RowLocation readPackedRows(AttentionRows &rows,
                             const SequenceExtents &extents, ExprValue firstRow,
                             RowPacking packing);
  void buildPackedTile(const WorkPlan &plan, WorkItem item,
                       const SplitResults &splits, RowPacking packing);
  void launchPackedTiles(const TileConfig &tile, const WorkPlan &plan,
                         const SplitResults &splits, RowPacking packing);
  void launchSplitKv(const TileConfig &tile);

  // MergeSplits.cpp
  ExprValue getMergeRowCount();
  void mergeSplits(WorkItem tile, const SplitResults &splits, Coord shape,
                   ExprValue firstColumn);
  void launchMergeTiles(const WorkPlan &plan, const SplitResults &splits,
                        Coord shape);
  void launchMerge(const WorkPlan &plan, const SplitResults &splits);

  // CheckLaunches.cpp
  void launchIndexChecks();

  TileBuilder &b;
  AttentionOp op;
  const Target &target;
  AttentionProblem problem;
  mlir::Value out, lse;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_ATTENTIONEXPANDER_H
