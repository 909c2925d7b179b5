//===- WorkPlan.cpp - Dividing attention into work items ------------------===//

#include "WorkPlan.h"
#include "../Emit/PrefixSums.h"
#include "../Matmul/TileSelection.h"
#include "Checks.h"
#include "tilecore/Dialect/Division.h"

using namespace mlir;
using namespace tilecore;

/// The entries that are processed, and sorted, together.
static constexpr int64_t kEntriesPerStep = 128;
/// For each multiprocessor, the items that splits may add, and the full tiles
/// of partial results.
static constexpr int64_t kMaxExtraItems = 6, kMaxPartialTiles = 4;

/// Each field is a row with a value for each of several entries.
struct WorkPlan::SequenceWork {
  ExprValue sequence, tiles, rows;
  /// The mean of a tile.
  ExprValue keyBlocks;
};

static ExprValue convertToF32(TileBuilder &b, ExprValue integer) {
  return {b, b.createOrFold<arith::SIToFPOp>(
                 integer.getTypeWithElement(b.getF32Type()), integer)};
}

static ExprValue ceilDivByPositive(TileBuilder &b, ExprValue dividend,
                                   ExprValue divisor) {
  SmallVector<Value> operands =
      ExprValue::broadcastTogether({dividend + (divisor - 1), divisor});
  return divideByPositive(b, operands[0], operands[1]);
}

WorkPlan::WorkPlan(TileBuilder &b, const AttentionProblem &problem,
                   const Target &target, WorkSizes sizes)
    : b(b), problem(problem), sizes(sizes),
      multiprocessorCount(getMultiprocessorCount(b, target)) {
  // Fewer or shorter tiles take too little time to justify another launch.
  constexpr int64_t kMinPlannedTiles = 64, kMinPlannedKeys = 1024;
  AttentionOp op = problem.op;
  bool isVarlen = bool(op.getQOffsets());
  ExprValue rows = problem.queries * problem.heads;
  ExprValue headTiles = problem.keyHeads * sizes.sliceCount;
  ExprValue sequenceTiles = countRowTiles(problem.queries) * headTiles;
  // Each varlen sequence and gap may add a partial tile, and its alignment
  // another.
  entryCount = problem.batches + (isVarlen ? 2 : 0);
  ExprValue tiles = isVarlen
                        ? sequenceTiles + entryCount * headTiles *
                                              minimum(sizes.queryAlignment, 2)
                        : sequenceTiles * problem.batches;
  ExprValue totalRows = isVarlen ? rows : rows * problem.batches;
  maxSplitCount =
      minimum(maximum(ceilDiv(problem.keys, problem.tile[1]), 1), kMaxKvSplits);

  // Use enough splits to fill the GPU, or to balance unequal lengths.
  ExprValue waveCount = ExprValue::createI32(b, 1);
  if (op.getKvLengths())
    waveCount =
        (problem.batches > 1).select(waveCount.createConstant(4), waveCount);
  uniformSplitCount =
      minimum(maximum(multiprocessorCount * waveCount / maximum(tiles, 1), 1),
              maxSplitCount);
  uniformItemCount = sequenceTiles * uniformSplitCount;
  uniformMergeTileCount = ceilDiv(rows, sizes.mergeRows);

  hasTable = ExprValue::createI32(b, isVarlen) > 0;
  if (!isVarlen && op.getKvLengths())
    hasTable = (problem.batches > 1) & (tiles >= kMinPlannedTiles) &
               (problem.keys >= kMinPlannedKeys);
  maySplit = hasTable.select(maxSplitCount, uniformSplitCount) > 1;
  ExprValue rowLimit = multiprocessorCount * sizes.tileRows * kMaxPartialTiles;
  partialRowCount = maySplit.select(
      minimum(minimum(totalRows, rowLimit) *
                  hasTable.select(maxSplitCount, uniformSplitCount),
              rowLimit),
      rows.createConstant(0));
  maxItemCount =
      hasTable.select(minimum(tiles, multiprocessorCount * kMaxExtraItems) *
                          (maxSplitCount - 1),
                      tiles * (uniformSplitCount - 1));
  maxItemCount =
      tiles + minimum(maxItemCount, multiprocessorCount * kMaxExtraItems);
  maxMergeTileCount = uniformMergeTileCount *
                      (isVarlen ? rows.createConstant(1) : problem.batches);
  if (!matchPattern(hasTable, m_Zero()))
    launchPlanning();
}

ExprValue WorkPlan::countRowTiles(ExprValue queries) const {
  ExprValue alignment = sizes.queryAlignment;
  queries = (queries + (alignment - 1)) & (alignment * -1);
  return ceilDivByPositive(
      b, queries * hoistToHost(b, problem.heads / problem.keyHeads),
      sizes.tileRows);
}

WorkPlan::SequenceWork WorkPlan::measureWork(ExprValue entry) const {
  ExprValue sequence = entry - (entryCount - problem.batches) / 2;
  SequenceExtents extents = readExtents(b, problem, sequence);
  ExprValue zero = entry.createConstant(0);
  ExprValue queries = (entry < entryCount).select(extents.queries, zero);
  ExprValue keys = estimateKeyCount(b, problem, queries, extents.keys);
  return {sequence,
          countRowTiles(queries) * (problem.keyHeads * sizes.sliceCount),
          queries * problem.heads,
          (queries > 0).select(ceilDiv(keys, problem.tile[1]), zero)};
}

ExprValue WorkPlan::countSplits(ExprValue keyBlocks,
                                ExprValue splitSize) const {
  return minimum(maximum(ceilDivByPositive(b, keyBlocks, splitSize), 1),
                 maxSplitCount);
}

/// Reduces each of the non-negative f32 tiles of `getTerms`, which have
/// `rowCount` rows, over all entries.
SmallVector<ExprValue> WorkPlan::reduceEntries(
    ArrayRef<ReduceKind> kinds, int64_t rowCount,
    function_ref<SmallVector<ExprValue>(SequenceWork)> getTerms) const {
  SmallVector<Value> results(
      kinds.size(),
      ExprValue::createF32(b, 0).broadcastTo({rowCount, kEntriesPerStep}));
  auto loop = scf::ForOp::create(b, b.createI32(0), entryCount,
                                 b.createI32(kEntriesPerStep), results);
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<ExprValue> terms =
      getTerms(measureWork(ExprValue(b, loop.getInductionVar()) +
                           ExprValue::iota(b, 1, kEntriesPerStep)));
  for (auto [index, term] : llvm::enumerate(terms)) {
    ExprValue previous(b, loop.getRegionIterArg(index));
    results[index] = kinds[index] == ReduceKind::Add ? previous + term
                                                     : maximum(previous, term);
  }
  scf::YieldOp::create(b, results);
  b.setInsertionPointAfter(loop);
  for (auto [index, kind] : llvm::enumerate(kinds))
    terms[index] = ExprValue(b, loop.getResult(index)).reduce(kind, 1);
  return terms;
}

/// Returns the maximum key blocks of an item. The candidates are no limit, and
/// fractions of a multiprocessor's share of all key blocks. The estimated time
/// is that of the longest item, and of a mean item for each further wave.
ExprValue WorkPlan::chooseSplitSize() const {
  constexpr int64_t kCandidateCount = 8, kUnlimited = 1 << 28;
  // In key blocks: an item's prologue and epilogue, and the store and the merge
  // of each 128 rows of partial results.
  constexpr double kItemCost = 1.5, kPartialRowCost = 3.0 / 128;
  // With this margin, equal sequences have no remainder for another split.
  constexpr double kShareMargin = 1.04;
  using enum ReduceKind;
  auto toF32 = [&](ExprValue integer) { return convertToF32(b, integer); };
  auto toI32 = [&](ExprValue number) {
    return ExprValue(
        b, arith::FPToSIOp::create(b, number.getTypeWithElement(b.getI32Type()),
                                   number));
  };
  ExprValue totalBlocks = reduceEntries(Add, 1, [&](SequenceWork work) {
    return SmallVector{toF32(work.tiles) * toF32(work.keyBlocks)};
  })[0];
  ExprValue waveSize = toF32(multiprocessorCount);
  ExprValue share =
      ExprValue(b, ItemOp::create(b, totalBlocks)) * kShareMargin / waveSize;
  ExprValue candidate = ExprValue::iota(b, 0, kCandidateCount);
  ExprValue splitSizes =
      (candidate > 0)
          .select(
              toI32(minimum(share / toF32(maximum(candidate, 1)), kUnlimited)) +
                  1,
              candidate.createConstant(kUnlimited));

  SmallVector<ExprValue> totals = reduceEntries(
      {Add, Add, Add, MaxNumber}, kCandidateCount, [&](SequenceWork work) {
        ExprValue splitCount = countSplits(work.keyBlocks, splitSizes);
        ExprValue splits = toF32(splitCount), tiles = toF32(work.tiles);
        return SmallVector{
            tiles * splits, tiles * (splits - 1),
            (splitCount > 1)
                .select(toF32(work.rows) * splits, splits.createConstant(0)),
            toF32(ceilDivByPositive(b, work.keyBlocks, splitCount))};
      });
  ExprValue items = maximum(totals[0], 1), partialRows = totals[2];
  ExprValue meanCost =
      (share * waveSize + partialRows * kPartialRowCost) / items + kItemCost;
  ExprValue waves =
      toF32(ceilDivByPositive(b, toI32(items), multiprocessorCount));
  ExprValue time =
      (waves - 1) * meanCost + maximum(totals[3] + kItemCost, meanCost);
  ExprValue fits = (toF32(multiprocessorCount * kMaxExtraItems) >= totals[1]) &
                   (toF32(partialRowCount) >= partialRows);
  time = fits.select(time, time.createConstant(HUGE_VAL));
  ExprValue best = equals(time, time.reduce(Min, 0))
                       .select(splitSizes, splitSizes.createConstant(1));
  return {b, ItemOp::create(b, best.reduce(Max, 0))};
}

/// Within each step, the sequences with the longest items come first, so that
/// short items balance the tail wave.
void WorkPlan::writeTable(ExprValue splitSize) const {
  SmallVector<Value> totals(kFieldCount - kFirstItem,
                            ExprValue::createI32(b, 0).broadcastTo({1, 1}));
  auto loop = scf::ForOp::create(b, b.createI32(0), entryCount + 1,
                                 b.createI32(kEntriesPerStep), totals);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  ExprValue first(b, loop.getInductionVar());
  ExprValue keyBlocks =
      measureWork(first + ExprValue::iota(b, 1, kEntriesPerStep)).keyBlocks;
  // The sort is stable, so the positions past the entries stay last.
  auto sort = SortOp::create(
      b, ceilDivByPositive(b, keyBlocks, countSplits(keyBlocks, splitSize)), 1,
      /*descending=*/true);
  SequenceWork work = measureWork(first + ExprValue(b, sort.getIndices()));
  ExprValue splitCount = countSplits(work.keyBlocks, splitSize);
  ExprValue splitRows =
      (splitCount > 1).select(work.rows, first.createConstant(0));
  std::array<ExprValue, kFieldCount> fields{
      work.sequence, splitCount, work.tiles * splitCount,
      ceilDivByPositive(b, splitRows, sizes.mergeRows), splitRows * splitCount};
  for (auto [index, total] : llvm::enumerate(totals)) {
    ExprValue previous(b, loop.getRegionIterArg(index));
    ExprValue &field = fields[kFirstItem + index];
    total = previous + field.reduce(ReduceKind::Add, 1);
    field = buildPrefixSums(b, field) - field + previous;
  }
  for (auto [index, field] : llvm::enumerate(fields))
    StoreOp::create(b, field, table,
                    ValueRange{b.createI32(int64_t(index)), first});
  scf::YieldOp::create(b, totals);
}

/// The first block computes the table, and each other block checks a sequence.
void WorkPlan::launchPlanning() {
  // The offset of a field is then a constant, and takes no register.
  table = b.permute(
      b.allocate(getDynamicView(2, b.getI32Type()),
                 {(entryCount / kEntriesPerStep + 1) * kEntriesPerStep,
                  b.createI32(kFieldCount)}),
      {1, 0});
  b.createIf(hasTable, [&] {
    b.createTiledLaunch(
        {problem.batches + 1}, {1, 1}, [&](ValueRange blockIndex) {
          ExprValue index(b, blockIndex[0]);
          b.createIf(index < 1, [&] { writeTable(chooseSplitSize()); });
          b.createIf(index > 0,
                     [&] { assertValidSequence(b, problem, index - 1); });
        });
  });
}

/// Returns 0 if the plan has no table.
ExprValue WorkPlan::readField(Field field, ExprValue position) const {
  return ExprValue::gather(
      b, table,
      {hoistToHost(b, hasTable.select(position.createConstant(field),
                                      position.createConstant(-1))),
       position});
}

/// Locates `index` in the prefix sums `firstIndex`, or else among sequences
/// that have `countPerSequence` indices each.
WorkItem WorkPlan::locate(Field firstIndex, ExprValue countPerSequence,
                          ExprValue index) const {
  ExprValue sequence =
      divideByPositive(b, index, hoistToHost(b, maximum(countPerSequence, 1)));
  WorkItem item{sequence, index - sequence * countPerSequence,
                uniformSplitCount,
                sequence * hoistToHost(b, problem.queries * problem.heads *
                                              uniformSplitCount)};
  if (!table)
    return item;
  ExprValue position = findLastIndex(
      b, hoistToHost(b, hasTable.select(entryCount, index.createConstant(0))),
      [&](ExprValue probe) { return index >= readField(firstIndex, probe); });
  return {hasTable.select(readField(kSequence, position), item.sequence),
          hasTable.select(index - readField(firstIndex, position), item.index),
          hasTable.select(readField(kSplitCount, position), item.splitCount),
          hasTable.select(readField(kFirstPartialRow, position),
                          item.firstPartialRow)};
}

void WorkPlan::enterItem(ExprValue index,
                         function_ref<void(WorkItem)> body) const {
  auto enter = [&] { body(locate(kFirstItem, uniformItemCount, index)); };
  if (!table)
    return enter();
  b.createIf(
      index < hasTable.select(readField(kFirstItem, entryCount), maxItemCount),
      enter);
}

ExprValue WorkPlan::getMergeTileCount() const {
  ExprValue count = uniformMergeTileCount * problem.batches;
  return table ? hasTable.select(readField(kFirstMergeTile, entryCount), count)
               : count;
}

WorkItem WorkPlan::locateMergeTile(ExprValue index) const {
  return locate(kFirstMergeTile, uniformMergeTileCount, index);
}
