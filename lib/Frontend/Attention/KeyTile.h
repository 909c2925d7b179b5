//===- KeyTile.h - Loading a tile of keys and values ----------------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_KEYTILE_H
#define TILECORE_FRONTEND_ATTENTION_KEYTILE_H

#include "Kernel.h"

namespace tilecore {

/// Returns how many of a tile's `keyCount` keys each load reads: a segment,
/// which lies within one page. Returns 1 if the rows are gathered.
int64_t getSegmentSize(AttentionOp op, int64_t keyCount);

/// Returns a tile that consists of `count` tiles of `loadSegment`, from top to
/// bottom.
mlir::Value stackRows(TileBuilder &b, int64_t count,
                      llvm::function_ref<mlir::Value(int64_t)> loadSegment);

/// Returns the view of V for `KeyTile`. Where a clamped tile could reach
/// another sequence or an unlisted block, element [first, head, key, column] of
/// a batch is that of row `first + key`. A negative key is out of its bounds,
/// and reads zeros. With `kv_offsets`, the view has no batch dimension.
mlir::Value viewFromFirstRow(TileBuilder &b, const AttentionProblem &problem,
                             mlir::Value values);

/// The rows of k and v that one iteration reads.
///
/// A probability of 0 does not cancel a NaN in V, so no row past the end of the
/// sequence is loaded. The origin of the last segment is clamped to end at the
/// length, and its rows before the page or the sequence read as zeros.
class KeyTile {
public:
  KeyTile() = default;
  /// The tile has the keys from `start` on. No row attends to a key before
  /// `firstUsedKey`, which may be null.
  KeyTile(TileBuilder &b, const AttentionProblem &problem,
          const AttentionRows &rows, ExprValue start, ExprValue firstUsedKey);

  /// Returns the key that offsets are relative to, which is at most `start`.
  ExprValue getOrigin() const { return origin; }
  /// Returns a row with the offset of each score's key. That of a padding
  /// column is past the length.
  ExprValue getOffsets() const;
  ExprValue getIndices() const { return origin + getOffsets(); }
  /// Returns true if the tile may have keys before `start`.
  bool isClamped() const { return mlir::Value(origin) != mlir::Value(start); }

  mlir::Value loadKeys();
  mlir::Value loadValues();

private:
  /// The coordinates of dimensions 0 and 2 of k and v. If rows are gathered,
  /// they are columns.
  struct Segment {
    ExprValue batch, row;
    /// The first row that V may be read from, if its view has that dimension.
    ExprValue firstRow;
  };

  Segment locateInPage(ExprValue offset) const;
  mlir::Value load(mlir::Value view, llvm::ArrayRef<Segment> loaded,
                   ExprValue firstColumn, int64_t columnCount,
                   bool isFromFirstRow = false) const;

  TileBuilder *b = nullptr;
  const AttentionProblem *problem = nullptr;
  const AttentionRows *rows = nullptr;
  ExprValue start, origin, firstUsedKey;
  int64_t keyCount = 0, segmentSize = 0;
  /// Set by `loadKeys`.
  llvm::SmallVector<Segment, 0> segments;
  mlir::Value keys;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_KEYTILE_H
