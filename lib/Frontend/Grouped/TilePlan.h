//===- TilePlan.h - Dividing groups of rows into tiles --------------------===//
//
// Each group's last tile is partly empty, so the best tile depends on the sizes
// of the groups, which are in device memory. The host therefore launches up to
// three candidates. One block selects among them and lists the selected one's
// row tiles; the other launches then have no tile.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_FRONTEND_GROUPED_TILEPLAN_H
#define TILECORE_FRONTEND_GROUPED_TILEPLAN_H

#include "../Matmul/TileSelection.h"
#include "Groups.h"

namespace tilecore {

/// Returns the rows of a group that one cluster of `tile` computes.
inline int64_t getClusterRows(const TileConfig &tile) {
  return tile.swapped ? tile.n : tile.m * tile.cluster;
}

/// Returns the index of the fastest of `tiles` for `problem`, whose K extent is
/// the mean of its groups.
ExprValue selectTileForMeanK(TileBuilder &b, const Target &target,
                             llvm::ArrayRef<TileConfig> tiles,
                             const MatmulProblem &problem);

/// The rows of one group that a cluster computes, up to the group's end.
struct RowTile {
  ExprValue group;
  RowRange rows;
};

class TilePlan {
public:
  /// Builds the host's choice of candidates. The sizes of `problem` are the row
  /// count of all groups and N. A weight takes `weightBits` in memory.
  TilePlan(TileBuilder &b, const Target &target, const TileRequest &request,
           const MatmulProblem &problem, const Groups &groups,
           int64_t weightBits);

  llvm::ArrayRef<TileConfig> getTiles() const { return tiles; }
  /// Returns the host's condition for launching tile `index`.
  ExprValue isCandidate(size_t index) const;

  /// In one block, selects a candidate and lists its row tiles.
  void write() const;
  /// In a later launch, returns the number of row tiles of tile `index`.
  ExprValue readRowTileCount(size_t index) const;
  RowTile readRowTile(ExprValue position) const;

  /// The host's values for one tile. The counts and the time are i64.
  struct Candidate {
    /// Negative if the candidate is not launched.
    ExprValue index;
    ExprValue rows, blocksPerRowTile, blockTime;
  };

private:
  void chooseCandidates(const Target &target, const MatmulProblem &problem,
                        int64_t weightBits);
  ExprValue countRowTiles(RowRange rows, ExprValue tileRows) const;
  void listRowTiles(ExprValue tileRows) const;

  TileBuilder &b;
  Groups groups;
  TileConfigs tiles;
  llvm::SmallVector<Candidate, 3> candidates;
  ExprValue multiprocessorCount;
  /// The index of the selected tile, and the number of its row tiles.
  mlir::Value selection;
  /// A column for each row tile: its group, its first row and the group's end.
  mlir::Value table;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_GROUPED_TILEPLAN_H
