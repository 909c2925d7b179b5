//===- TileSelection.h - Selecting a tile from the problem size -----------===//

#ifndef TILECORE_FRONTEND_MATMUL_TILESELECTION_H
#define TILECORE_FRONTEND_MATMUL_TILESELECTION_H

#include "tilecore/Analysis/Execution.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Target/TileConfigs.h"
#include "tilecore/Transforms/MmaStrategy.h"

namespace tilecore {

/// The maximum split-K count.
inline constexpr int64_t kMaxSplitCount = 8;

/// Returns the number of blocks that cover a result of `sizes`, as an i64.
ExprValue countBlocks(TileBuilder &b, const TileConfig &tile,
                      mlir::ValueRange sizes);

/// Returns the multiprocessor count of the device that runs the call, as an
/// i32.
ExprValue getMultiprocessorCount(TileBuilder &b, const Target &target);

/// Returns the multiprocessor count as an i64, or the target's nominal count if
/// `problemSize` is constant. The selection then folds, and only one tile is
/// compiled.
ExprValue getMultiprocessorCountForTileSelection(TileBuilder &b,
                                                 const Target &target,
                                                 ExprValue problemSize);

/// Returns the index of the first minimum of `values`.
ExprValue buildArgMin(TileBuilder &b, llvm::ArrayRef<ExprValue> values);

/// Returns the least `cost` of `tile` that L2 allows in a launch of several
/// waves, or 0 if the target has no such limit.
int64_t estimateL2Cost(const Target &target, const TileConfig &tile,
                       const MmaSignature &matmul);

/// The user's options for a launch's matmuls.
struct TileRequest {
  /// The only tile, unless it is empty.
  TileConfig forced;
  /// The split-K count, or 0 to select it automatically.
  int64_t splitCount = 0;
  bool fastAccumulation = false;
};

/// The matmuls of one launch.
struct MatmulProblem {
  llvm::SmallVector<MmaSignature, 2> matmuls;
  /// The sizes of the result, ending with M and N.
  llvm::SmallVector<mlir::Value> sizes;
  /// The K extent of each matmul.
  llvm::SmallVector<ExprValue, 2> kExtents;
  /// Whether any A is contiguous along M, and whether any B is contiguous along
  /// N.
  bool isLhsMMajor = false, isRhsNMajor = false;
  /// Whether threads compute any operand, instead of loading it.
  bool hasComputedOperand = false;
  /// Whether the epilogue does more than convert the accumulator.
  bool hasEpilogue = false;
  /// Whether the epilogue reads an array that varies along both M and N.
  bool hasEpilogueTileLoad = false;
  bool canSplit = false;
  /// Whether a launch can start at any row, so that the tail wave can use
  /// another tile.
  bool canSplitTailWave = false;
};

/// Returns the tiles that can compute `problem`.
TileConfigs listTiles(const Target &target, const TileRequest &request,
                      const MatmulProblem &problem);

/// The candidate tiles, and the host's selection for each call.
struct TileSelection {
  TileConfigs tiles;
  ExprValue index;
  /// The split-K count, if the selected tile is `split`.
  ExprValue splitCount;
  /// The selected tile starts at this row. If it is not 0, the preceding rows
  /// are full waves of `tiles[0]`, and the selected tile is another.
  ExprValue firstRow;
};
TileSelection selectTile(TileBuilder &b, const Target &target,
                         const TileRequest &request,
                         const MatmulProblem &problem);

/// Sets the schedule of `launch` from `tile`.
void applyTileConfig(LaunchOp launch, const TileConfig &tile);

} // namespace tilecore

#endif // TILECORE_FRONTEND_MATMUL_TILESELECTION_H
