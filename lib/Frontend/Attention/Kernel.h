//===- Kernel.h - One tile of attention -----------------------------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_KERNEL_H
#define TILECORE_FRONTEND_ATTENTION_KERNEL_H

#include "Modifiers.h"
#include "tilecore/Dialect/AttentionOps.h"

namespace tilecore {

/// The state that the launches of one attention share. All values are host
/// values.
struct AttentionProblem {
  AttentionOp op;
  ExpansionHost &host;
  /// `v` is the result of `viewFromFirstRow`.
  mlir::Value q, k, v;
  /// If `masksPages`, a copy of `page_table` with -1 for each unused page.
  mlir::Value pageTable;
  /// `keys` is the maximum key count of any batch.
  ExprValue batches, heads, keyHeads, queries, keys;
  /// The row and key count of a tile.
  Coord tile;
  int64_t paddedHeadDim = 0;
  /// The columns of a tile of V. A larger head dimension has several slices.
  int64_t valueColumns = 0;
  /// Whether a tile of V is taken from the tile of K, and not loaded.
  bool extractsValues = false;

  /// Returns the view of an optional operand, or null.
  mlir::Value getOptionalView(mlir::Value tensor) const {
    return tensor ? host.getView(tensor) : mlir::Value();
  }
  ExprValue getSize(TileBuilder &b, mlir::Value tensor, unsigned dim) const {
    return {b, b.createOrFold<DimOp>(getOptionalView(tensor), dim)};
  }
  /// Returns the `window` attribute, limited so that i32 arithmetic cannot
  /// overflow.
  ExprValue getWindow(TileBuilder &b) const;
  /// Returns the scale that the softmax applies, or null if the scores include
  /// it.
  mlir::Value getSoftmaxScale(TileBuilder &b) const;
  /// Reads a block list or a scale at `indices`, whose batch and head become 0
  /// in a dimension of size 1.
  ExprValue readBlockList(TileBuilder &b, mlir::Value list,
                          llvm::SmallVector<ExprValue> indices) const;
};

/// Returns a global view type of dynamic sizes, with a contiguous last
/// dimension.
ViewType getDynamicView(unsigned rank, mlir::Type element,
                        int64_t alignment = 1);

/// Returns the `softcap` of the products `scores` of q and k, before its factor
/// `softcap`.
ExprValue applySoftcap(TileBuilder &b, AttentionOp op, ExprValue scores);

/// A tile of rows, and the keys that it attends to. Rows are adjacent queries
/// of one head, or of all the heads of one key head.
struct AttentionRows {
  mlir::Value q;
  /// Scalars, or columns with a value for each row.
  ExprValue batch, head, query;
  /// Scalars.
  ExprValue keyHead, firstQuery, lastQuery;
  /// The lengths of the sequence.
  ExprValue queries, keys;
  /// With `kv_offsets`, the first row of the sequence in k.
  ExprValue firstKey;
  /// The first column of the slice of V, or null for 0.
  ExprValue firstColumn;
  /// With split-KV, the rows attend only to split `splitIndex` of `splitCount`,
  /// and include their sinks only if `splitCount` is 1.
  ExprValue splitIndex, splitCount;
  const MaskSummary *summary = nullptr;
  /// If the blocks of a cluster iterate over the same keys, the first and the
  /// last of all their queries.
  std::optional<std::pair<ExprValue, ExprValue>> clusterQueries;
};

/// The results of the loop over the keys.
struct AttentionAccumulators {
  /// The output accumulator, and the softmax state.
  mlir::Value acc, state;
  /// With split-KV, each row's maximum score before the softmax's scale.
  mlir::Value maxScore;
};

/// Allows `product` and its additions to be contracted to FMAs.
void allowFusedAdds(mlir::Value product);
/// Returns `buildTransformed()` if the scalar `condition` is true, or `tile`.
ExprValue transformIf(TileBuilder &b, ExprValue condition, ExprValue tile,
                      llvm::function_ref<ExprValue()> buildTransformed);
/// Returns `scores`, with -inf outside `buildIsUnmasked()` if `isPartial`.
ExprValue maskScores(TileBuilder &b, ExprValue scores, ExprValue isPartial,
                     llvm::function_ref<ExprValue()> buildIsUnmasked);

AttentionAccumulators buildAttentionLoop(TileBuilder &b,
                                         const AttentionProblem &problem,
                                         const AttentionRows &rows);

/// Builds a loop over the same keys which asserts that `indices`, operands of
/// the modifiers' reads, are in range for each pair that is not masked. If
/// `usedPages` is set, calls `recordUsedPages` too. Computes scores only if
/// `rows.q` is set.
void buildIndexCheckLoop(TileBuilder &b, const AttentionProblem &problem,
                         const AttentionRows &rows,
                         llvm::ArrayRef<mlir::OpOperand *> indices,
                         mlir::Value usedPages);

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_KERNEL_H
