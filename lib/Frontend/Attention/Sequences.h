//===- Sequences.h - The rows and keys of each sequence -------------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_SEQUENCES_H
#define TILECORE_FRONTEND_ATTENTION_SEQUENCES_H

#include "Kernel.h"

namespace tilecore {

/// Recomputes `value`, which depends only on host values, before the launch
/// that `b` is in. As a kernel parameter it takes no register across the tile
/// loop.
ExprValue hoistToHost(TileBuilder &b, ExprValue value);

/// The rows of one sequence of a varlen batch. With tiles of `size` rows,
/// sequence s owns the tiles from `first / size + s` on, which suffice for any
/// offsets. The rows before the first offset and after the last are gaps:
/// sequences -1 and `batches`.
struct VarlenSequence {
  ExprValue index, first, length;

  ExprValue getFirstTile(int64_t size) const { return first / size + index; }
};

/// Reads sequence `index` of the operand `offsets`, clamped to `rows` rows.
VarlenSequence readSequence(TileBuilder &b, const AttentionProblem &problem,
                            mlir::Value offsets, ExprValue index,
                            ExprValue rows);
/// Returns the sequence or the gap that owns a tile of `size` rows.
VarlenSequence findSequence(TileBuilder &b, const AttentionProblem &problem,
                            mlir::Value offsets, ExprValue rows, int64_t size,
                            ExprValue tileIndex);
/// Returns the key count of `batch`, if there are no `kv_offsets`.
ExprValue getKeyCount(TileBuilder &b, const AttentionProblem &problem,
                      ExprValue batch);

/// The queries and the keys of a batch element, a varlen sequence or a gap.
struct SequenceExtents {
  ExprValue queries, keys;
  /// The first row in q and in k. Each is null without its offsets.
  ExprValue firstQuery, firstKey;
};
/// `index` is a scalar or a tile.
SequenceExtents readExtents(TileBuilder &b, const AttentionProblem &problem,
                            ExprValue index);

/// Returns the mean count of the keys that `causal` and `window` leave unmasked
/// for a query, approximately.
ExprValue estimateKeyCount(TileBuilder &b, const AttentionProblem &problem,
                           ExprValue queries, ExprValue keys);

/// Returns the last index in [0, `count`) that satisfies `predicate`, or -1, by
/// binary search. `count` is a host value. `predicate` may also be evaluated
/// for larger indices.
ExprValue findLastIndex(TileBuilder &b, ExprValue count,
                        llvm::function_ref<ExprValue(ExprValue)> predicate);

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_SEQUENCES_H
