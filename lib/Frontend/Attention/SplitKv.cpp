//===- SplitKv.cpp - Attention with packed rows and KV splits -------------===//
//
// A tile packs the queries of all the heads that share a key head, so it reads
// their keys once. If such tiles cannot fill the GPU evenly, their keys are
// split over blocks, and another launch merges the splits.
//
//===----------------------------------------------------------------------===//

#include "AttentionExpander.h"
#include "KeyTile.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Dialect/Schedule.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tilecore;

/// The queries of a segment, which are one period of a buffer's swizzle.
static constexpr int64_t kSegmentQueries = 8;

ExprValue tilecore::divideIndex(TileBuilder &b, ExprValue &index,
                                ExprValue divisor) {
  SmallVector<Value> operands = ExprValue::broadcastTogether({index, divisor});
  ExprValue dividend =
      std::exchange(index, divideByPositive(b, operands[0], operands[1]));
  return dividend - index * divisor;
}

RowLocation tilecore::locateRows(ExprValue sequence,
                                 const SequenceExtents &extents,
                                 ExprValue queries, ExprValue heads) {
  ExprValue rows = extents.firstQuery ? extents.firstQuery + queries : queries;
  return {{extents.firstQuery ? sequence.createConstant(0) : sequence,
           (queries < extents.queries).select(rows, rows.createConstant(-1)),
           heads}};
}

/// Writes `tile` to its rows of `view`, from `firstColumn` on. If that is null,
/// the tile is a column, and the view has one element for each row.
void AttentionExpander::writeRows(Value tile, Value view, RowLocation rows,
                                  ExprValue firstColumn) {
  if (rows.end) {
    auto origin = llvm::to_vector_of<Value>(rows.indices);
    return firstColumn ? storeRows(tile, view, origin, rows.end, firstColumn)
                       : storeColumn(tile, view, origin, rows.end);
  }
  Coord shape = getTileShape(tile);
  if (firstColumn)
    rows.indices.push_back(firstColumn + ExprValue::iota(b, 1, shape[1]));
  ScatterOp::create(
      b, truncateForView(view, tile), view,
      llvm::map_to_vector(rows.indices, [&](ExprValue index) -> Value {
        return index.broadcastTo(shape);
      }));
}

/// Writes final results, and with the first columns their log-sum-exp.
void AttentionExpander::writeResults(Value tile, Value rowLse,
                                     const RowLocation &rows,
                                     ExprValue firstColumn) {
  if (lse)
    b.createIf(equals(firstColumn, 0),
               [&] { writeRows(rowLse, lse, rows, {}); });
  writeRows(tile, out, rows, firstColumn);
}

void AttentionExpander::writeSplit(const AttentionAccumulators &accumulators,
                                   Value splitOut, const SplitResults &splits,
                                   const RowLocation &rows,
                                   ExprValue firstColumn) {
  // The state already includes this score, so a lazy step does not rescale and
  // yields its probability.
  auto step =
      SoftmaxStepOp::create(b, accumulators.maxScore, accumulators.state,
                            problem.getSoftmaxScale(b), /*lazy=*/true);
  Value probability =
      SoftmaxFinishOp::create(b, step.getWeights(), accumulators.state)
          .getOut();
  b.createIf(equals(firstColumn, 0), [&] {
    writeRows(accumulators.maxScore, splits.maxScores, rows, {});
    writeRows(probability, splits.maxProbabilities, rows, {});
  });
  writeRows(splitOut, splits.outs, rows, firstColumn);
}

/// Sets the queries, the heads and q of the tile that starts at `firstRow` of
/// its key head, and returns its location.
RowLocation AttentionExpander::readPackedRows(AttentionRows &rows,
                                              const SequenceExtents &extents,
                                              ExprValue firstRow,
                                              RowPacking packing) {
  int64_t size = problem.tile[0];
  ExprValue group =
      hoistToHost(b, maximum(problem.heads / problem.keyHeads, 1));
  ExprValue firstHead = rows.keyHead * group, zero = firstRow.createConstant(0);
  ExprValue packedRows = firstRow + ExprValue::iota(b, 0, size);
  if (packing == RowPacking::SingleQuery) {
    rows.query = rows.firstQuery = rows.lastQuery = zero;
    rows.head = firstHead + packedRows;
    ExprValue origin = firstHead + firstRow;
    rows.q = loadRows(problem.q, {rows.batch, zero, origin, zero}, size);
    return {{rows.batch, zero, origin}, firstHead + group};
  }
  int64_t segmentRows = packing == RowPacking::Segments ? kSegmentQueries : 1;
  // Returns the first query and the head of the segment with `row`.
  auto locateSegment = [&](ExprValue row) {
    ExprValue index = row / segmentRows;
    ExprValue head = firstHead + divideIndex(b, index, group);
    return std::pair(index * segmentRows, head);
  };
  rows.firstQuery = locateSegment(firstRow).first;
  rows.lastQuery =
      minimum(locateSegment(firstRow + (size - 1)).first + (segmentRows - 1),
              rows.queries - 1);
  std::tie(rows.query, rows.head) = locateSegment(packedRows);
  if (packing == RowPacking::Segments)
    rows.query = rows.query + ExprValue::iota(b, 0, size) % segmentRows;
  RowLocation location = locateRows(rows.batch, extents, rows.query, rows.head);
  if (packing == RowPacking::Gathered) {
    SmallVector<ExprValue> indices = location.indices;
    indices.push_back(ExprValue::iota(b, 1, problem.paddedHeadDim));
    rows.q = ExprValue::gather(b, problem.q, indices);
    return location;
  }
  // Rows past the sequence read those of the next, and are not stored.
  auto [query, head] = locateSegment(firstRow);
  if (extents.firstQuery)
    query = query + extents.firstQuery;
  rows.q = stackRows(b, size / segmentRows, [&](int64_t index) {
    if (index != 0) {
      ExprValue isInGroup = head + 1 < firstHead + group;
      head = isInGroup.select(head + 1, firstHead);
      query = isInGroup.select(query, query + segmentRows);
    }
    return loadRows(problem.q, {location.indices[0], head, query, zero},
                    segmentRows);
  });
  return location;
}

/// Items that read the same keys are adjacent, and the last queries come first.
void AttentionExpander::buildPackedTile(const WorkPlan &plan, WorkItem item,
                                        const SplitResults &splits,
                                        RowPacking packing) {
  SequenceExtents extents = readExtents(b, problem, item.sequence);
  ExprValue rowTiles = maximum(plan.countRowTiles(extents.queries), 1);
  if (!op.getQOffsets())
    rowTiles = hoistToHost(b, rowTiles);
  AttentionRows rows{.batch = item.sequence,
                     .queries = extents.queries,
                     .keys = extents.keys,
                     .firstKey = extents.firstKey,
                     .splitCount = item.splitCount};
  ExprValue index = item.index;
  rows.firstColumn =
      divideIndex(b, index, index.createConstant(getSliceCount())) *
      problem.valueColumns;
  rows.keyHead = divideIndex(b, index, problem.keyHeads);
  ExprValue firstRow =
      (rowTiles - 1 - divideIndex(b, index, rowTiles)) * problem.tile[0];
  rows.splitIndex = index;
  RowLocation location = readPackedRows(rows, extents, firstRow, packing);
  AttentionAccumulators accumulators = buildAttentionLoop(b, problem, rows);
  auto result =
      SoftmaxFinishOp::create(b, accumulators.acc, accumulators.state);
  b.createIf(item.splitCount > 1, [&] {
    ExprValue first =
        item.firstPartialRow +
        (rows.splitIndex * rows.queries + rows.query) * problem.heads;
    ExprValue partialRows = first + location.indices.back();
    RowLocation partials{{partialRows}};
    if (location.end)
      partials.end = first + location.end;
    else
      partials.indices[0] = (rows.query < rows.queries)
                                .select(partialRows, index.createConstant(-1));
    writeSplit(accumulators, result.getOut(), splits, partials,
               rows.firstColumn);
  });
  b.createIf(item.splitCount < 2, [&] {
    writeResults(fillMaskedRows(result.getOut(), result.getLse(), -HUGE_VAL),
                 result.getLse(), location, rows.firstColumn);
  });
}

void AttentionExpander::launchPackedTiles(const TileConfig &tile,
                                          const WorkPlan &plan,
                                          const SplitResults &splits,
                                          RowPacking packing) {
  llvm::SaveAndRestore tileGuard(problem.tile[0], tile.m);
  // In the permuted view the heads of a query are adjacent rows.
  llvm::SaveAndRestore queryGuard(problem.q,
                                  packing == RowPacking::Segments
                                      ? problem.q
                                      : b.permute(problem.q, {0, 2, 1, 3}));
  LaunchOp launch = b.createTiledLaunch(
      {plan.maxItemCount}, {1, 1}, [&](ValueRange blockIndex) {
        plan.enterItem({b, blockIndex[0]}, [&](WorkItem item) {
          buildPackedTile(plan, item, splits, packing);
        });
      });
  // A second slot for q gains more than a third one for large keys and values.
  constexpr int64_t kLargeStageElements = 32 << 10;
  bool hasTwoStages =
      packing == RowPacking::Segments &&
      problem.tile[1] * (problem.paddedHeadDim + problem.valueColumns) >=
          kLargeStageElements;
  // With programmatic dependent launch, the merge takes a microsecond longer.
  (void)LaunchSchedule{.warps = tile.warps,
                       .stages = hasTwoStages ? 2 : 0,
                       .dependentLaunch = b.getBoolAttr(false)}
      .setOn(launch);
  // The copies of q's segments spill with fewer registers. A wide accumulator
  // in registers leaves them the least.
  if (packing == RowPacking::Segments)
    setRoleRegisters(launch, {{"load", target.hasTmem()              ? 64
                                       : problem.valueColumns <= 128 ? 72
                                                                     : 56}});
  budgetRoles(launch);
}

void AttentionExpander::launchSplitKv(const TileConfig &tile) {
  constexpr int64_t kSmallTileRows = 64, kLargeTileRows = 128;
  TileConfig small = tile, large = tile;
  small.m = std::min(kSmallTileRows, tile.m);
  large.m = kLargeTileRows;
  ExprValue rows = problem.queries * (problem.heads / problem.keyHeads);
  ExprValue never = rows.createConstant(0) > 0;
  ExprValue isSingleQuery = op.getQOffsets() ? never : problem.queries < 2;
  // The sequences of a varlen batch may be far longer than their mean.
  ExprValue isLarge = tile.m < kLargeTileRows ? never
                      : op.getQOffsets()
                          ? rows > problem.batches * (kSmallTileRows / 2)
                          : (rows > kSmallTileRows) & (problem.queries > 1);
  ExprValue tileRows = isLarge.select(rows.createConstant(large.m),
                                      rows.createConstant(small.m));

  // TMA can load segments while the previous tile ends. They must not add a
  // tile to a sequence with few queries.
  ExprValue hasSegments =
      !target.hasTma() ? never
                       : isLarge & (problem.heads / problem.keyHeads <
                                    kLargeTileRows / kSegmentQueries + 1);
  if (!op.getQOffsets())
    hasSegments = hasSegments & equals(problem.queries % kSegmentQueries, 0);

  llvm::SaveAndRestore queryGuard(problem.q, buildAlignedView(b, problem.q));
  // In these views the heads of a query are adjacent rows.
  llvm::SaveAndRestore outGuard(out, b.permute(out, {0, 2, 1, 3}));
  llvm::SaveAndRestore lseGuard(lse, lse ? b.permute(lse, {0, 2, 1}) : Value());
  llvm::SaveAndRestore valueGuard(problem.v,
                                  viewFromFirstRow(b, problem, problem.v));
  WorkPlan plan(b, problem, target,
                {tileRows,
                 hasSegments.select(rows.createConstant(kSegmentQueries),
                                    rows.createConstant(1)),
                 getSliceCount(), getMergeRowCount()});
  ExprValue rowCount = maximum(plan.partialRowCount, 1);
  Type f32 = b.getF32Type();
  SplitResults splits{b.allocate(getDynamicView(2, f32, kVectorBytes),
                                 {rowCount, b.createI32(getSliceCount() *
                                                        problem.valueColumns)}),
                      b.allocate(getDynamicView(1, f32), Value(rowCount)),
                      b.allocate(getDynamicView(1, f32), Value(rowCount))};

  b.createIf(equals(plan.hasTable | plan.maySplit, 0),
             [&] { launchSequenceChecks(b, problem); });
  auto launchIf = [&](ExprValue condition, const TileConfig &config,
                      RowPacking packing) {
    b.createIf(condition,
               [&] { launchPackedTiles(config, plan, splits, packing); });
  };
  launchIf(isSingleQuery, small, RowPacking::SingleQuery);
  launchIf(equals(isSingleQuery | isLarge, 0), small, RowPacking::Gathered);
  launchIf(isLarge & equals(hasSegments, 0), large, RowPacking::Gathered);
  launchIf(hasSegments, large, RowPacking::Segments);
  b.createIf(plan.maySplit, [&] { launchMerge(plan, splits); });
}
