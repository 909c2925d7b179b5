//===- WorkPlan.h - Dividing attention into work items --------------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_WORKPLAN_H
#define TILECORE_FRONTEND_ATTENTION_WORKPLAN_H

#include "Sequences.h"

namespace tilecore {

inline constexpr int64_t kMaxKvSplits = 32;

/// The parameters of a plan, as host values.
struct WorkSizes {
  ExprValue tileRows;
  /// The power of two to which each sequence's query count is rounded up.
  ExprValue queryAlignment;
  /// The slices of V's columns.
  int64_t sliceCount = 1;
  /// The rows of partial results that a tile of the merge covers.
  ExprValue mergeRows;
};

/// A work item, or a tile of the merge.
struct WorkItem {
  /// The batch, varlen sequence or gap, and the item's index within it.
  ExprValue sequence, index;
  ExprValue splitCount;
  /// The partial result of a split, a query and a head is in row
  /// `firstPartialRow + (split * queries + query) * heads + head`.
  ExprValue firstPartialRow;
};

/// The KV splits of each sequence. A work item is one split of one tile of
/// packed rows. Either the host gives all sequences the same split count, or a
/// launch computes a table from their lengths.
class WorkPlan {
public:
  /// Builds the host's arithmetic, and the launch that computes the table.
  WorkPlan(TileBuilder &b, const AttentionProblem &problem,
           const Target &target, WorkSizes sizes);

  /// If `index` is less than the item count, builds `body` with that item.
  void enterItem(ExprValue index,
                 llvm::function_ref<void(WorkItem)> body) const;
  /// In a launch, returns the number of tiles that the merge has.
  ExprValue getMergeTileCount() const;
  WorkItem locateMergeTile(ExprValue index) const;
  /// Returns the tiles of each key head and slice of a sequence.
  ExprValue countRowTiles(ExprValue queries) const;

  /// Host values. If the plan has a table, that launch checks the sequences.
  ExprValue hasTable, maySplit;
  /// Upper bounds, on the host.
  ExprValue maxItemCount, maxMergeTileCount, partialRowCount;

private:
  /// The rows of the table. The last three are exclusive prefix sums.
  enum Field : uint8_t {
    kSequence,
    kSplitCount,
    kFirstItem,
    kFirstMergeTile,
    kFirstPartialRow,
    kFieldCount
  };
  struct SequenceWork;

  SequenceWork measureWork(ExprValue entry) const;
  ExprValue countSplits(ExprValue keyBlocks, ExprValue splitSize) const;
  llvm::SmallVector<ExprValue>
  reduceEntries(llvm::ArrayRef<ReduceKind> kinds, int64_t rowCount,
                llvm::function_ref<llvm::SmallVector<ExprValue>(SequenceWork)>
                    getTerms) const;
  ExprValue chooseSplitSize() const;
  void writeTable(ExprValue splitSize) const;
  void launchPlanning();
  ExprValue readField(Field field, ExprValue position) const;
  WorkItem locate(Field firstIndex, ExprValue countPerSequence,
                  ExprValue index) const;

  TileBuilder &b;
  const AttentionProblem &problem;
  WorkSizes sizes;
  ExprValue multiprocessorCount, maxSplitCount;
  /// Without a table, for each sequence.
  ExprValue uniformSplitCount, uniformItemCount, uniformMergeTileCount;
  /// The table has an entry for each sequence and gap, and then the totals. It
  /// is null if `hasTable` is never true.
  mlir::Value table;
  ExprValue entryCount;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_WORKPLAN_H
