//===- Varlen.cpp - Query tiles of variable-length batches ----------------===//

#include "AttentionExpander.h"
#include "KeyTile.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/Utils.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tilecore;

/// The columns of the table of tiles.
static constexpr size_t kFieldCount = 6;

/// Returns the values of a tile that the table stores. Some may be null.
static std::array<ExprValue *, kFieldCount> getFields(AttentionRows &rows,
                                                      ExprValue &firstRow) {
  return {&rows.batch, &rows.firstQuery, &rows.queries,
          &rows.keys,  &rows.firstKey,   &firstRow};
}

ExprValue AttentionExpander::countVarlenTiles(int64_t queryCount) {
  return problem.queries / queryCount + problem.batches + 2;
}

/// Finds tile `tileIndex` of `countVarlenTiles(queryCount)`, which may lie
/// outside its sequence. Queries in a gap have no keys.
AttentionExpander::VarlenTile
AttentionExpander::locateVarlenTile(ExprValue tileIndex, int64_t queryCount) {
  ExprValue index = tileIndex - 1;
  VarlenSequence queries = findSequence(b, problem, op.getQOffsets(),
                                        problem.queries, queryCount, index);
  SequenceExtents extents = readExtents(b, problem, queries.index);
  return {
      {.batch = queries.index,
       .firstQuery = (index - queries.getFirstTile(queryCount)) * queryCount,
       .queries = queries.length,
       .keys = extents.keys,
       .firstKey = extents.firstKey},
      queries.first};
}

/// If `tile` has queries, runs `body` with them and its first row.
void AttentionExpander::enterVarlenTile(
    VarlenTile tile, ExprValue head,
    function_ref<void(AttentionRows, ExprValue)> body) {
  AttentionRows &rows = tile.rows;
  rows.head = head;
  b.createIf((rows.firstQuery >= 0) & (rows.firstQuery < rows.queries),
             [&] { body(rows, tile.firstRow); });
}

/// Returns a table with a row for each tile, which saves each head a search.
/// Its launch also checks the sequences.
Value AttentionExpander::launchVarlenTable(int64_t queryCount) {
  ExprValue tileCount = countVarlenTiles(queryCount);
  Value table = b.allocate(getDynamicView(2, b.getI32Type()),
                           {tileCount, b.createI32(kFieldCount)});
  b.createTiledLaunch({tileCount}, {1, 1}, [&](ValueRange blockIndex) {
    ExprValue index(b, blockIndex[0]);
    b.createIf(index < problem.batches,
               [&] { assertValidSequence(b, problem, index); });
    VarlenTile tile = locateVarlenTile(index, queryCount);
    for (auto [column, field] :
         llvm::enumerate(getFields(tile.rows, tile.firstRow)))
      if (*field)
        StoreOp::create(b, field->broadcastTo({1, 1}), table,
                        ValueRange{index, b.createI32(int64_t(column))});
  });
  return table;
}

/// Builds a tile with the same queries of `headCount` heads, from `rows.head`
/// on, which share a key head.
void AttentionExpander::buildTileOfHeads(AttentionRows rows, ExprValue firstRow,
                                         int64_t headCount) {
  int64_t queryCount = problem.tile[0] / headCount;
  ExprValue firstHead = rows.head, zero = firstRow.createConstant(0);
  ExprValue row = ExprValue::iota(b, 0, problem.tile[0]);
  rows.keyHead = divideByPositive(
      b, firstHead, hoistToHost(b, problem.heads / problem.keyHeads));
  rows.head = firstHead + row / queryCount;
  rows.query = rows.firstQuery + row % queryCount;
  rows.lastQuery = minimum(rows.firstQuery + queryCount, rows.queries) - 1;
  RowLocation location =
      locateRows(zero, {.queries = rows.queries, .firstQuery = firstRow},
                 rows.query, rows.head);
  std::swap(location.indices[1], location.indices[2]);
  if (target.hasTma()) {
    rows.q = stackRows(b, headCount, [&](int64_t index) {
      return loadRows(
          problem.q,
          {zero, firstHead + index, firstRow + rows.firstQuery, zero},
          queryCount);
    });
  } else {
    SmallVector<ExprValue> indices = location.indices;
    indices.push_back(ExprValue::iota(b, 1, problem.paddedHeadDim));
    rows.q = ExprValue::gather(b, problem.q, indices);
  }
  AttentionAccumulators accumulators = buildAttentionLoop(b, problem, rows);
  auto result =
      SoftmaxFinishOp::create(b, accumulators.acc, accumulators.state);
  writeResults(fillMaskedRows(result.getOut(), result.getLse(), -HUGE_VAL),
               result.getLse(), location, zero);
}

/// Builds the launches in which a tile has the queries of `headCount` heads.
void AttentionExpander::launchVarlenTiles(const TileConfig &config,
                                          int64_t headCount) {
  llvm::SaveAndRestore tileGuard(problem.tile, Coord(config.m, config.n));
  int64_t queryCount = problem.tile[0] / headCount;
  Value table = launchVarlenTable(queryCount);
  ExprValue tileCount = countVarlenTiles(queryCount);
  auto buildTile = [&](AttentionRows rows, ExprValue firstRow) {
    if (headCount == 1)
      return buildQueryTile(rows, firstRow);
    buildTileOfHeads(rows, firstRow, headCount);
  };
  LaunchOp launch = b.createTiledLaunch(
      {problem.heads / headCount, tileCount}, {1, 1},
      [&](ValueRange blockIndex) {
        ExprValue index = tileCount - 1 - ExprValue(b, blockIndex[1]);
        VarlenTile tile;
        for (auto [column, field] :
             llvm::enumerate(getFields(tile.rows, tile.firstRow)))
          if (field != &tile.rows.firstKey || op.getKvOffsets())
            *field = ExprValue::gather(
                b, table, {index, index.createConstant(double(column))});
        enterVarlenTile(tile, ExprValue(b, blockIndex[0]) * headCount,
                        buildTile);
      });
  // Short loops gain more from a second slot for q than from a third for k.
  if ((headCount > 1 || config.stages != 0) &&
      target.hasAsyncRegisterAccumulator() && problem.paddedHeadDim <= 128)
    (void)LaunchSchedule{.stages = 2}.setOn(launch);
}

/// Returns true if memory limits short sequences even in tiles of one head,
/// whose blocks reuse more keys in the caches. With TMA, latency limits them.
static bool isMemoryBound(const Target &target) {
  constexpr int64_t kMinBytesPerAccumulator = 12;
  const TileConfig &tile = target.tiles->matmul.front();
  return !target.hasTma() &&
         target.tiles->bandwidth * tile.cost <
             kMinBytesPerAccumulator * tile.m * tile.n * target.multiprocessors;
}

void AttentionExpander::launchVarlen(ArrayRef<TileConfig> tiles) {
  // With fewer queries in a tile, less of it lies past its sequence's end or
  // under the causal mask. For long sequences that saves too little.
  constexpr int64_t kPackedHeadCount = 4, kMaxPackedTilesPerSequence = 8;
  ExprValue hasRows = minimum(problem.heads, problem.queries) > 0;
  ExprValue packsHeads =
      equals(problem.heads / problem.keyHeads % kPackedHeadCount, 0) &
      (problem.queries / (kMaxPackedTilesPerSequence * problem.tile[0]) <
       problem.batches);
  if (op.getBlockSize() || isMemoryBound(target) ||
      problem.tile[0] % (8 * kPackedHeadCount) != 0)
    packsHeads = ExprValue::createI32(b, 0) > 0;
  const TileConfig &first = tiles.front(), *cheapest = &first, *small = &first;
  for (const TileConfig &tile : tiles) {
    if (tile.m == first.m && tile.cost < cheapest->cost)
      cheapest = &tile;
    if (tile.m < small->m && target.hasTma())
      small = &tile;
  }
  // Several small blocks on a multiprocessor hide each other's prologues.
  ExprValue isShort =
      small == &first ? ExprValue::createI32(b, 0) > 0
                      : maximum(problem.queries, problem.keys) / (2 * first.m) <
                            problem.batches;
  auto launchIf = [&](ExprValue condition, const TileConfig &longTile,
                      int64_t headCount) {
    b.createIf(hasRows & condition & isShort,
               [&] { launchVarlenTiles(*small, headCount); });
    b.createIf(hasRows & condition & equals(isShort, 0),
               [&] { launchVarlenTiles(longTile, headCount); });
  };
  launchIf(packsHeads, first, kPackedHeadCount);
  launchIf(equals(packsHeads, 0), *cheapest, 1);
}
