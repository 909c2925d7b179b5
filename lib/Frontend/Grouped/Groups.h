//===- Groups.h - The offsets and row indices of grouped matmuls ----------===//
//
// The launches with MMAs clamp what they read from these arrays, and hold no
// assertion, which would make ptxas serialize their wgmmas. A preceding launch
// validates the arrays.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_FRONTEND_GROUPED_GROUPS_H
#define TILECORE_FRONTEND_GROUPED_GROUPS_H

#include "tilecore/Analysis/Execution.h"
#include "tilecore/Dialect/ExprValue.h"

namespace tilecore {

/// The half-open range from `first` to `end`.
struct RowRange {
  ExprValue first, end;

  /// Returns `indices[r]` for each r of the tile `rows`, and an out-of-bounds
  /// coordinate where r is outside this range.
  ExprValue readIndices(TileBuilder &b, mlir::Value indices,
                        ExprValue rows) const;
};

/// Block `index` of the `count` blocks that share some loops.
struct BlockShare {
  ExprValue index, count;

  /// Builds a grid-stride loop, which runs `body` for this block's share of the
  /// indices below `end`.
  void forEach(TileBuilder &b, ExprValue end,
               llvm::function_ref<void(ExprValue)> body) const;
  /// Like `forEach`, for vectors of consecutive indices that cover `range`.
  void forEachVector(TileBuilder &b, RowRange range,
                     llvm::function_ref<void(ExprValue)> body) const;
};

/// Builds a launch whose first block runs `buildFirst`, and whose others, as
/// many as suit `rowCount` rows, share `buildShared`.
void launchPreparation(TileBuilder &b, const Target &target, ExprValue rowCount,
                       llvm::function_ref<void()> buildFirst,
                       llvm::function_ref<void(BlockShare)> buildShared);

/// `count` consecutive ranges of `rowCount` rows.
struct Groups {
  /// The groups that a block processes at a time.
  static constexpr int64_t kVectorSize = 128;

  mlir::Value offsets;
  ExprValue count, rowCount;

  /// Returns the rows of group `index`, which may be a tile. They are clamped,
  /// and empty if there is no such group.
  RowRange readRows(TileBuilder &b, ExprValue index) const;
  /// Returns the rows of all groups, clamped.
  RowRange readAllRows(TileBuilder &b) const;
  /// Builds a loop over vectors of group indices that sums the results of
  /// `body`, which are tiles of `shape`. `body` also gets the sum so far.
  ExprValue
  sumOverGroups(TileBuilder &b, Coord shape,
                llvm::function_ref<ExprValue(ExprValue, ExprValue)> body) const;

  void assertValidOffsets(TileBuilder &b) const;
  /// Asserts that the entries of `indices`, the operand `name`, are rows of
  /// `source` in every group.
  void assertValidIndices(TileBuilder &b, BlockShare share, mlir::Value indices,
                          llvm::StringRef name, mlir::Value source) const;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_GROUPED_GROUPS_H
