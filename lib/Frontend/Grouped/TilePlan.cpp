//===- TilePlan.cpp - Dividing groups of rows into tiles ------------------===//

#include "TilePlan.h"

#include "../Emit/PrefixSums.h"
#include "tilecore/Dialect/Division.h"

using namespace mlir;
using namespace tilecore;
using Candidate = TilePlan::Candidate;

static constexpr int64_t kTableFieldCount = 3;

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

/// Adds swapped tiles, whose N extent runs along the rows of a group. An MMA
/// has more choices for N than for M, so they can fit the groups more closely.
static void addSwappedTiles(TileConfigs &tiles, const Target &target,
                            const MmaStrategy &strategy) {
  TileConfig largest = tiles.front();
  auto addTile = [&](int64_t m, int64_t n, int64_t k, int64_t cost,
                     int64_t cluster) {
    TileConfig tile{m, n, k, cost, cluster};
    tile.swapped = true;
    tiles.push_back(tile);
  };
  if (strategy.commonFormat || largest.swapped)
    return;
  if (!target.hasAsyncMma())
    return addTile(64, 16, 4 * largest.k, largest.cost * 16 / 100, 1);
  if (strategy.promotionInterval != 0)
    return;
  int64_t m = largest.n / largest.cluster;
  SmallVector<int64_t> extents{144, 176};
  if (target.hasTmem())
    extents = {64, 128, 160, 192, 256};
  for (int64_t n : extents) {
    // A smaller tile is limited by its loads, which take 85% of the time of the
    // largest.
    int64_t mmaCost = largest.cost * m * n / (largest.m * largest.n);
    int64_t loadCost = largest.cost * 85 / 100 * (m + n / largest.cluster) /
                       (largest.m + largest.n / largest.cluster);
    addTile(m, n, largest.k, std::max(mmaCost, loadCost), largest.cluster);
  }
}

/// Returns the nanoseconds that a block of `tile` takes for `kExtent`.
static ExprValue estimateBlockTime(const Target &target, const TileConfig &tile,
                                   ExprValue kExtent) {
  bool overlapsEpilogue = tile.replicas > 1 || target.hasTmem();
  return ceilDiv(kExtent.widen(), tile.k) * (tile.k * tile.cost) / 1024 +
         (100 + tile.m * tile.n * (overlapsEpilogue ? 1 : 3) / 40);
}

/// Returns the nanoseconds that `blockCount` blocks take. Those of a partial
/// wave get a larger share of the bandwidth and of the power budget.
static ExprValue estimateTime(ExprValue blockCount, ExprValue blockTime,
                              ExprValue multiprocessorCount) {
  ExprValue paddedCount =
      ceilDiv(blockCount, multiprocessorCount) * multiprocessorCount;
  return (paddedCount * 3 + blockCount) * blockTime / (multiprocessorCount * 4);
}

ExprValue tilecore::selectTileForMeanK(TileBuilder &b, const Target &target,
                                       ArrayRef<TileConfig> tiles,
                                       const MatmulProblem &problem) {
  ExprValue kExtent = problem.kExtents.front();
  ExprValue multiprocessorCount = getMultiprocessorCountForTileSelection(
      b, target,
      countBlocks(b, tiles.front(), problem.sizes) * kExtent.widen());
  return buildArgMin(b, llvm::map_to_vector(tiles, [&](const TileConfig &tile) {
                       return estimateTime(
                           countBlocks(b, tile, problem.sizes),
                           estimateBlockTime(target, tile, kExtent),
                           multiprocessorCount);
                     }));
}

static Candidate selectCandidate(ExprValue condition, const Candidate &lhs,
                                 const Candidate &rhs) {
  return {condition.select(lhs.index, rhs.index),
          condition.select(lhs.rows, rhs.rows),
          condition.select(lhs.blocksPerRowTile, rhs.blocksPerRowTile),
          condition.select(lhs.blockTime, rhs.blockTime)};
}

/// Returns the first of `candidates` with the least `getTime`.
static Candidate
findFastest(ArrayRef<Candidate> candidates,
            function_ref<ExprValue(const Candidate &)> getTime) {
  Candidate best = candidates.front();
  ExprValue minTime = getTime(best);
  for (const Candidate &candidate : candidates.drop_front()) {
    ExprValue time = getTime(candidate);
    best = selectCandidate(time < minTime, candidate, best);
    minTime = minimum(time, minTime);
  }
  return best;
}

/// The candidates are the best tiles for groups of similar sizes, for groups of
/// arbitrary sizes, and for a single group with all rows.
void TilePlan::chooseCandidates(const Target &target,
                                const MatmulProblem &problem,
                                int64_t weightBits) {
  // Several times the duration of a launch that has no tile.
  constexpr int64_t kMinGainNanoseconds = 12000;
  constexpr int64_t kExcludedTime = int64_t{1} << 52;
  ExprValue rows = groups.rowCount.widen(), kExtent = problem.kExtents.front();
  ExprValue groupCount = maximum(minimum(groups.count.widen(), rows), 1);
  ExprValue weightCount =
      ExprValue(b, problem.sizes.back()).widen() * kExtent.widen() * groupCount;
  multiprocessorCount =
      getMultiprocessorCountForTileSelection(b, target, weightCount);
  SmallVector<Candidate> all;
  for (auto [index, tile] : llvm::enumerate(tiles))
    all.push_back({ExprValue::createI32(b, int64_t(index)),
                   rows.createConstant(double(getClusterRows(tile))),
                   countBlocks(b, tile, {b.createI32(1), problem.sizes.back()}),
                   estimateBlockTime(target, tile, kExtent)});

  auto getTime = [&](const Candidate &tile, ExprValue rowTileCount) {
    return estimateTime(rowTileCount * tile.blocksPerRowTile, tile.blockTime,
                        multiprocessorCount);
  };
  ExprValue mean = ceilDiv(rows, groupCount), spread = ceilDiv(mean, 8);
  auto getSimilarTime = [&](const Candidate &tile) {
    ExprValue sampleTiles = ceilDiv(mean - spread, tile.rows) +
                            ceilDiv(mean, tile.rows) +
                            ceilDiv(mean + spread, tile.rows);
    return getTime(tile, maximum(sampleTiles * groupCount / 3, groupCount));
  };
  auto getArbitraryTime = [&](const Candidate &tile) {
    return getTime(tile,
                   maximum(rows / tile.rows + groupCount / 2, groupCount));
  };
  auto getSingleTime = [&](const Candidate &tile) {
    return getTime(tile, ceilDiv(rows, tile.rows));
  };
  Candidate first = findFastest(all, getSimilarTime);
  candidates = {first};
  if (tiles.size() == 1)
    return;

  Candidate second = findFastest(all, [&](const Candidate &tile) {
    return equals(tile.rows, first.rows)
        .select(rows.createConstant(kExcludedTime), getArbitraryTime(tile));
  });
  ExprValue time = getArbitraryTime(first);
  ExprValue memoryTime =
      weightCount * weightBits / (8 * target.tiles->bandwidth);
  ExprValue unused = ExprValue::createI32(b, -1);
  second.index = ((time > memoryTime) &
                  (time - getSingleTime(first) > kMinGainNanoseconds) &
                  (getArbitraryTime(second) < time + time / 8))
                     .select(second.index, unused);

  Candidate third = findFastest(all, getSingleTime);
  ExprValue singleTime = getSingleTime(third);
  third.index =
      (getSingleTime(first) > singleTime + singleTime / 8 + kMinGainNanoseconds)
          .select(third.index, unused);
  for (const Candidate &candidate : {second, third})
    if (getConstantIntValue(Value(candidate.index)) != -1)
      candidates.push_back(candidate);
}

TilePlan::TilePlan(TileBuilder &b, const Target &target,
                   const TileRequest &request, const MatmulProblem &problem,
                   const Groups &groups, int64_t weightBits)
    : b(b), groups(groups), tiles(listTiles(target, request, problem)) {
  if (request.forced.m == 0)
    addSwappedTiles(tiles, target,
                    MmaStrategy::choose(target, problem.matmuls.front(),
                                        request.fastAccumulation));
  for (TileConfig &tile : tiles)
    tile.cost = std::max(tile.cost,
                         estimateL2Cost(target, tile, problem.matmuls.front()));
  chooseCandidates(target, problem, weightBits);
  int64_t minRows =
      *llvm::min_element(llvm::map_to_vector(tiles, getClusterRows));
  selection =
      b.allocate(ViewType::getGlobal({2}, b.getI32Type(), 0), {b.createI32(2)});
  table = b.allocate(
      ViewType::getGlobal({kTableFieldCount, ShapedType::kDynamic},
                          b.getI32Type(), 1),
      {b.createI32(kTableFieldCount),
       groups.rowCount / minRows + minimum(groups.count, groups.rowCount) + 1});
}

ExprValue TilePlan::isCandidate(size_t index) const {
  ExprValue result = equals(candidates.front().index, index);
  for (const Candidate &candidate : llvm::drop_begin(candidates))
    result = result | equals(candidate.index, index);
  return result;
}

//===----------------------------------------------------------------------===//
// The table
//===----------------------------------------------------------------------===//

ExprValue TilePlan::countRowTiles(RowRange rows, ExprValue tileRows) const {
  SmallVector<Value> operands = ExprValue::broadcastTogether(
      {rows.end - rows.first + (tileRows - 1), tileRows});
  return divideByPositive(b, operands[0], operands[1]);
}

void TilePlan::listRowTiles(ExprValue tileRows) const {
  constexpr int64_t kTilesPerStep = 8;
  groups.sumOverGroups(
      b, {1, 1}, [&](ExprValue group, ExprValue precedingCount) {
        RowRange rows = groups.readRows(b, group);
        ExprValue counts = countRowTiles(rows, tileRows);
        ExprValue firstPosition =
            buildPrefixSums(b, counts) - counts + precedingCount;
        auto loop = scf::ForOp::create(
            b, b.createI32(0),
            ItemOp::create(b, counts.reduce(ReduceKind::Max, 1)),
            b.createI32(kTilesPerStep));
        b.setInsertionPointToStart(loop.getBody());
        for (int64_t offset : llvm::seq(kTilesPerStep)) {
          ExprValue ordinal = ExprValue(b, loop.getInductionVar()) + offset;
          ExprValue position =
              (ordinal < counts)
                  .select(firstPosition + ordinal, ordinal.createConstant(-1));
          std::array<ExprValue, kTableFieldCount> fields{
              group, rows.first + ordinal * tileRows, rows.end};
          for (auto [field, value] : llvm::enumerate(fields))
            ScatterOp::create(
                b, value, table,
                ValueRange{b.createI32(int64_t(field)), position});
        }
        b.setInsertionPointAfter(loop);
        return counts.reduce(ReduceKind::Add, 1);
      });
}

void TilePlan::write() const {
  ExprValue index, tileRows, count, minTime;
  for (const Candidate &candidate : candidates) {
    ExprValue rows = candidate.rows.resize(32);
    ExprValue counts = groups.sumOverGroups(
        b, {1, Groups::kVectorSize}, [&](ExprValue group, ExprValue) {
          return countRowTiles(groups.readRows(b, group), rows);
        });
    ExprValue total(b, ItemOp::create(b, counts.reduce(ReduceKind::Add, 1)));
    ExprValue time = estimateTime(total.widen() * candidate.blocksPerRowTile,
                                  candidate.blockTime, multiprocessorCount);
    auto isFaster = index ? (candidate.index >= 0) & (time < minTime) : index;
    for (auto [best, value] : {std::pair(&index, candidate.index),
                               {&tileRows, rows},
                               {&count, total},
                               {&minTime, time}})
      *best = isFaster ? isFaster.select(value, *best) : value;
  }
  for (auto [field, value] : llvm::enumerate(std::array{index, count}))
    StoreOp::create(b, value.broadcastTo({1, 1}), selection,
                    b.createI32(int64_t(field)));
  listRowTiles(tileRows);
}

ExprValue TilePlan::readRowTileCount(size_t index) const {
  ExprValue zero = ExprValue::createI32(b, 0);
  return equals(ExprValue::gather(b, selection, zero), index)
      .select(ExprValue::gather(b, selection, zero + 1), zero);
}

RowTile TilePlan::readRowTile(ExprValue position) const {
  auto readField = [&](int64_t field) {
    // The maximum proves to later passes that a coordinate is not negative.
    return maximum(
        ExprValue::gather(b, table, {ExprValue::createI32(b, field), position}),
        0);
  };
  return {readField(0), {readField(1), readField(2)}};
}
