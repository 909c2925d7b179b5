//===- TileSelection.cpp - Selecting a tile from the problem size ---------===//

#include "TileSelection.h"
#include "tilecore/Dialect/ScaleOffset.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/Utils.h"

#include "tilecore/Layout/Standard.h"

using namespace mlir;
using namespace tilecore;

static constexpr int64_t kMaxThreadRegisters = 256;

ExprValue tilecore::countBlocks(TileBuilder &b, const TileConfig &tile,
                                ValueRange sizes) {
  SmallVector<int64_t> steps(sizes.size() - 2, 1);
  steps.append({tile.m * tile.cluster, tile.n});
  if (tile.swapped)
    std::swap(steps.back(), steps.end()[-2]);
  ExprValue blocks = ExprValue::createI32(b, tile.cluster).widen();
  for (auto [size, step] : llvm::zip_equal(sizes, steps))
    blocks = ceilDiv(ExprValue(b, size).widen(), step) * blocks;
  return blocks;
}

ExprValue tilecore::getMultiprocessorCount(TileBuilder &b,
                                           const Target &target) {
  return {b, MultiprocessorCountOp::create(b, target.multiprocessors)};
}

ExprValue tilecore::getMultiprocessorCountForTileSelection(
    TileBuilder &b, const Target &target, ExprValue problemSize) {
  ExprValue count = matchPattern(problemSize, m_Constant())
                        ? ExprValue::createI32(b, target.multiprocessors)
                        : getMultiprocessorCount(b, target);
  return count.widen();
}

ExprValue tilecore::buildArgMin(TileBuilder &b, ArrayRef<ExprValue> values) {
  ExprValue index = ExprValue::createI32(b, 0), minValue = values.front();
  for (int64_t i : llvm::seq<int64_t>(1, std::ssize(values))) {
    index = (values[i] < minValue).select(ExprValue::createI32(b, i), index);
    minValue = minimum(values[i], minValue);
  }
  return index;
}

/// Removes the tiles that fail `isPreferred`, unless that would remove all.
static void preferTiles(TileConfigs &tiles,
                        function_ref<bool(const TileConfig &)> isPreferred) {
  if (llvm::any_of(tiles, isPreferred))
    llvm::erase_if(tiles,
                   [&](const TileConfig &tile) { return !isPreferred(tile); });
}

/// Returns the size of an element of `operand` in memory.
static int64_t getBits(const MmaOperandInfo &operand) {
  Format format = operand.format;
  return operand.codeBits != 0                   ? operand.codeBits
         : format == Format::E2M1                ? 4
         : isFp8(format) || format == Format::S8 ? 8
         : format == Format::Tf32                ? 32
                                                 : 16;
}

int64_t tilecore::estimateL2Cost(const Target &target, const TileConfig &tile,
                                 const MmaSignature &matmul) {
  int64_t bandwidth = target.tiles->l2Bandwidth;
  // Swapped tiles were measured to gain nothing from multicast here.
  int64_t sharingBlocks = tile.swapped ? 1 : tile.cluster;
  int64_t bits =
      tile.m * getBits(matmul.operands[tile.swapped]) +
      tile.n * getBits(matmul.operands[!tile.swapped]) / sharingBlocks;
  return bandwidth == 0 ? 0
                        : bits * 1024 / 8 * target.multiprocessors / bandwidth;
}

static TileConfigs listTilesForFormats(const Target &target,
                                       const MmaSignature &matmul,
                                       bool fastAccumulation) {
  auto [a, b] = matmul.operands;
  MmaStrategy strategy = MmaStrategy::choose(target, matmul, fastAccumulation);
  const TileConfigTables &tables = *target.tiles;
  bool usesPromotion =
      strategy.promotionInterval != 0 && !tables.promotedMatmul.empty();
  bool isMixedInput = strategy.commonFormat || b.codeBits != 0;
  bool isDecoded = b.codeBits != 0 && !tables.decodedMatmul.empty();
  TileConfigs tiles = isDecoded       ? tables.decodedMatmul
                      : isMixedInput  ? tables.mixedInputMatmul
                      : usesPromotion ? tables.promotedMatmul
                                      : tables.matmul;
  int64_t bits = std::max(getBits(a), getBits(b));

  for (TileConfig &tile : tiles) {
    // The operand that is dequantized in registers must be the instruction's A.
    if (isMixedInput) {
      tile.swapped = b.codeBits != 0 || strategy.commonFormat != b.format;
    } else {
      tile.k = tile.k * 16 / bits;
      tile.cost = tile.cost * bits / 16;
    }
    // fp8 activations take half the shared memory, and a shorter step would
    // promote more often.
    if (b.codeBits != 0 && isFp8(b.format) && target.hasAsyncMma())
      tile.k = std::max(tile.k, target.fp8PromotionInterval);
    if (strategy.promotionInterval != 0)
      tile.k = std::min(tile.k,
                        std::max<int64_t>(2 * strategy.promotionInterval, 32));
  }
  if (strategy.usesHardwareScaling)
    preferTiles(tiles, [](const TileConfig &tile) {
      return tile.m % kScaleAtomRows == 0 && tile.n % kHalfAtomRows == 0 &&
             tile.n >= kScaleAtomRows;
    });
  // Scales load fastest where blocks and tiles do not straddle each other.
  preferTiles(tiles, [&](const TileConfig &tile) {
    auto alignsWithBlocks = [](const MmaOperandInfo &operand, int64_t extent) {
      return !operand.scale || operand.block[0] > Layout::kMaxExtent ||
             extent % operand.block[0] == 0 || operand.block[0] % extent == 0;
    };
    return alignsWithBlocks(matmul.operands[tile.swapped], tile.m) &&
           alignsWithBlocks(matmul.operands[!tile.swapped], tile.n);
  });
  // Two-level accumulation keeps two accumulators in registers.
  if (strategy.promotionInterval != 0 &&
      !target.hasAsyncRegisterAccumulator()) {
    constexpr int64_t kMaxTileElements = int64_t{128} * 128;
    preferTiles(tiles, [](const TileConfig &tile) {
      return tile.m * tile.n <= kMaxTileElements;
    });
    for (TileConfig &tile : tiles)
      tile.warps = tile.m * tile.n == kMaxTileElements ? 8 : kWarpsPerGroup;
  }
  return tiles;
}

/// Estimates the registers of a thread for `tile`, whose operands pass through
/// registers, in a block with the most threads that a default schedule has.
static int64_t estimateRegisters(const Target &target,
                                 const MatmulProblem &problem,
                                 const TileConfig &tile) {
  constexpr int64_t kThreads = 512, kEpilogueLoadRegisters = 8;
  auto countOperandRegisters = [&](unsigned index, bool isTransposed) {
    int64_t bits = (index == unsigned(tile.swapped) ? tile.m : tile.n) *
                   tile.k * getBits(problem.matmuls[0].operands[index]);
    // A transposition needs a second copy of the prefetched tile.
    return bits / 32 / kThreads * (isTransposed ? 2 : 1);
  };
  int64_t accumulators = tile.m * tile.n / kThreads;
  int64_t fragmentsAndAddresses = target.accumulatorRegisters / 2;
  return accumulators + fragmentsAndAddresses +
         countOperandRegisters(0, problem.isLhsMMajor) +
         countOperandRegisters(1, problem.isRhsNMajor) +
         (problem.hasEpilogueTileLoad ? kEpilogueLoadRegisters : 0);
}

TileConfigs tilecore::listTiles(const Target &target,
                                const TileRequest &request,
                                const MatmulProblem &problem) {
  TileConfigs tiles =
      listTilesForFormats(target, problem.matmuls[0], request.fastAccumulation);
  // A replica has registers for one accumulator, and for no operand or other
  // tile. An epilogue would spill beside a larger accumulator than this.
  constexpr int64_t kMaxReplicaElementsWithEpilogue = int64_t{128} * 128;
  llvm::erase_if(tiles, [&](const TileConfig &tile) {
    return tile.replicas > 1 &&
           (problem.matmuls.size() > 1 || problem.hasComputedOperand ||
            problem.hasEpilogueTileLoad ||
            problem.matmuls[0].operands[0].format == Format::Tf32 ||
            (problem.hasEpilogue &&
             tile.m * tile.n > kMaxReplicaElementsWithEpilogue));
  });
  llvm::erase_if(tiles, [&](const TileConfig &tile) {
    return tile.streamK && (problem.matmuls.size() > 1 || !problem.canSplit ||
                            request.splitCount != 0);
  });
  if (target.getDefaultCopyEngine() == CopyEngine::Registers)
    for (TileConfig &tile : tiles)
      if (estimateRegisters(target, problem, tile) > kMaxThreadRegisters)
        tile.k /= 2;
  if (!llvm::all_equal(problem.matmuls))
    tiles = {{64, 64, 64}};
  if (const TileConfig &forced = request.forced; forced.m != 0)
    tiles = {{forced.m, forced.n, forced.k, 0, 1, 0, tiles[0].swapped}};
  // Each matmul has its own accumulator.
  if (int64_t count = std::ssize(problem.matmuls); count > 1) {
    int64_t maxElements = tiles[0].m * tiles[0].n / count;
    // The matmuls divide the columns of the largest tile, to keep its cluster.
    if (tiles[0].cluster > 1) {
      tiles[0].n /= count;
      tiles[0].cost /= count;
    }
    preferTiles(tiles, [&](const TileConfig &tile) {
      return tile.m * tile.n <= maxElements;
    });
  }
  if (request.splitCount != 0 || !problem.canSplit) {
    bool split = request.splitCount > 1 && problem.canSplit;
    preferTiles(tiles,
                [&](const TileConfig &tile) { return tile.splitK == split; });
    for (TileConfig &tile : tiles)
      tile.splitK = split;
  }
  return tiles;
}

namespace {
/// Estimates run times in nanoseconds. The constants are fitted with Hopper's
/// tile table.
class CostModel {
public:
  /// Models `count` rows of `problem`.
  CostModel(TileBuilder &b, const Target &target, const MatmulProblem &problem,
            Value count);

  struct Candidate {
    ExprValue index, splitCount, time;
  };
  /// Returns the fastest of `tiles` from index `first` on. `splitCount` is 0
  /// unless the user forces it.
  Candidate findBest(ArrayRef<TileConfig> tiles, int64_t splitCount,
                     size_t first) const;

  /// Returns the split count that fills the GPU, with at least one K step per
  /// split.
  ExprValue chooseSplitCount(const TileConfig &tile) const;
  ExprValue estimateTime(const TileConfig &tile, ExprValue splitCount) const;
  /// Returns the maximum number of rows that `tile` covers in full waves.
  ExprValue countRowsInFullWaves(const TileConfig &tile) const;

private:
  /// Returns the rows of a block's operands that TMA is slow on. Each costs the
  /// whole chip's memory system an eighth of a row that it reads.
  ExprValue countSlowRows(const TileConfig &tile) const;
  /// Returns what stream-K adds to the time of `tileCount` tiles, which
  /// `blockCount` blocks share.
  ExprValue estimateStreamKOverhead(const TileConfig &tile, ExprValue tileCount,
                                    ExprValue blockCount,
                                    ExprValue blockTime) const;

  TileBuilder &b;
  const Target &target;
  SmallVector<Value> resultSizes;
  bool isLhsMMajor, isRhsNMajor;
  MmaSignature firstMatmul;
  /// The slow rows for each row of a tile of A, and of B, that is contiguous
  /// along K or N.
  std::array<ExprValue, 2> straddlePenalties;
  /// 1 if threads store the rows of the result, which are unaligned, and else
  /// 0.
  ExprValue hasUnalignedResult;
  ExprValue rows, elements, totalK, memoryTime, multiprocessorCount;
};
} // namespace

/// Returns the slow rows that each row of `extent` elements of `operand` adds,
/// where its boxes straddle cache lines. Unaligned rows are repacked.
static ExprValue getStraddlePenalty(const MmaOperandInfo &operand,
                                    ExprValue extent) {
  ExprValue bytes = extent * getBits(operand) / 8;
  return (minimum(bytes % 128, 1) + minimum(bytes % 64, 1) * 2) *
         (bytes.createConstant(1) - minimum(bytes % 16, 1));
}

CostModel::CostModel(TileBuilder &b, const Target &target,
                     const MatmulProblem &problem, Value count)
    : b(b), target(target), resultSizes(problem.sizes),
      isLhsMMajor(problem.isLhsMMajor), isRhsNMajor(problem.isRhsNMajor),
      firstMatmul(problem.matmuls.front()) {
  resultSizes.end()[-2] = count;
  auto sizes = llvm::map_to_vector(
      resultSizes, [&](Value size) { return ExprValue(b, size).widen(); });
  ExprValue columns = sizes.pop_back_val();
  rows = sizes.pop_back_val();
  ExprValue batches = rows.createConstant(1),
            bits = totalK = rows.createConstant(0);
  for (ExprValue size : sizes)
    batches = size * batches;
  for (auto [matmul, kExtent] :
       llvm::zip_equal(problem.matmuls, problem.kExtents)) {
    auto [lhs, rhs] = matmul.operands;
    totalK = kExtent.widen() + totalK;
    bits =
        (rows * getBits(lhs) + columns * getBits(rhs)) * kExtent.widen() + bits;
  }
  auto [lhs, rhs] = firstMatmul.operands;
  ExprValue kExtent = problem.kExtents.front().widen();
  straddlePenalties.fill(rows.createConstant(0));
  if (target.tiles->isSlowOnStraddlingRows) {
    if (!isLhsMMajor)
      straddlePenalties[0] = getStraddlePenalty(lhs, kExtent);
    straddlePenalties[1] =
        getStraddlePenalty(rhs, isRhsNMajor ? columns : kExtent);
  }
  hasUnalignedResult = minimum(columns % 8, 1);
  elements = rows * columns * batches;
  memoryTime = bits * batches / (8 * target.tiles->bandwidth);
  multiprocessorCount =
      getMultiprocessorCountForTileSelection(b, target, memoryTime);
}

ExprValue CostModel::chooseSplitCount(const TileConfig &tile) const {
  ExprValue count =
      multiprocessorCount / maximum(countBlocks(b, tile, resultSizes), 1);
  return maximum(
      minimum(minimum(count, kMaxSplitCount), ceilDiv(totalK, tile.k)), 1);
}

ExprValue CostModel::countSlowRows(const TileConfig &tile) const {
  if (!target.hasTma())
    return rows.createConstant(0);
  // A box that is narrower than the widest swizzle counts as one of that width.
  auto countNarrowBoxRows = [](int64_t width) {
    return width % 64 != 0 ? width / std::gcd<int64_t>(width, 64) * 64 : 0;
  };
  int64_t tileRows = tile.swapped ? tile.n : tile.m,
          tileColumns = tile.m + tile.n - tileRows;
  ExprValue count = maximum(rows.createConstant(double(tileRows)) - rows, 0);
  // The columns of an M-major A may also start within a sector.
  if (isLhsMMajor)
    count = count * 2 + countNarrowBoxRows(tileRows) +
            minimum(rows % 32, minimum(rows / 17, 1)) * tileRows;
  count = straddlePenalties[0] * tileRows + count;
  ExprValue columnCount = straddlePenalties[1] * tileColumns +
                          (isRhsNMajor ? countNarrowBoxRows(tileColumns) : 0);
  // A cluster loads the operand that it shares once.
  return tile.swapped ? count / tile.cluster + columnCount
                      : columnCount / tile.cluster + count;
}

ExprValue CostModel::estimateStreamKOverhead(const TileConfig &tile,
                                             ExprValue tileCount,
                                             ExprValue blockCount,
                                             ExprValue blockTime) const {
  constexpr int64_t kClearLaunchTime = 1500, kMaxReuseBytes = 24 << 20,
                    kMaxBytesPerK = 12 << 10;
  int64_t handoffTime = 1000 + tile.m * tile.n / 12;
  tileCount = maximum(tileCount, 1);
  // Blocks that share an operand read it up to `skew` values of K apart, and
  // each from memory if L2 does not hold it for that long.
  ExprValue skew =
      (tileCount < blockCount)
          .select(minimum(blockCount % tileCount, 1) * (blockCount - tileCount),
                  tileCount % blockCount) *
      totalK / blockCount;
  ExprValue bytesPerK = minimum(
      memoryTime * target.tiles->bandwidth / maximum(totalK, 1), kMaxBytesPerK);
  return ceilDiv(blockCount, tileCount) * handoffTime + kClearLaunchTime +
         (skew * bytesPerK > kMaxReuseBytes)
             .select(blockTime / 2, blockTime.createConstant(0));
}

ExprValue CostModel::estimateTime(const TileConfig &tile,
                                  ExprValue splitCount) const {
  constexpr int64_t kClusterLaunchTime = 200, kNarrowSubtileTime = 500;
  ExprValue blocks = countBlocks(b, tile, resultSizes) * splitCount;
  // Clusters of over two blocks leave the rest of each GPC idle.
  ExprValue capacity = tile.cluster > 2 ? ceilDiv(multiprocessorCount * 10, 11)
                                        : multiprocessorCount;
  ExprValue waves = ceilDiv(blocks, capacity);
  ExprValue steps = ceilDiv(ceilDiv(totalK, tile.k), splitCount);
  ExprValue blockTime = steps * (tile.k * tile.cost) / 1024;
  // The blocks of a partial wave get a larger share of the power budget and of
  // L2.
  ExprValue occupiedBlocks = waves * capacity, streamKOverhead;
  if (tile.streamK) {
    ExprValue blockCount =
        maximum(countStreamKClusters(blocks / tile.cluster, steps,
                                     multiprocessorCount / tile.cluster),
                1) *
        tile.cluster;
    occupiedBlocks = blocks * multiprocessorCount / blockCount;
    streamKOverhead =
        estimateStreamKOverhead(tile, blocks, blockCount, blockTime);
  }
  ExprValue computeTime =
      (occupiedBlocks * 5 + blocks * 4) * blockTime / (capacity * 9);
  if (int64_t l2Cost = estimateL2Cost(target, tile, firstMatmul);
      l2Cost > tile.cost) {
    ExprValue l2Time =
        blocks * steps * (tile.k * l2Cost) / (1024 * target.multiprocessors);
    computeTime = maximum(
        computeTime, tile.streamK ? l2Time : minimum(waves - 1, 1) * l2Time);
  }
  ExprValue loadTime = countSlowRows(tile) * blocks * steps * tile.k /
                           (4 * target.tiles->bandwidth) +
                       memoryTime;
  // With two accumulators, two thirds of each epilogue overlap the next tile's
  // MMAs.
  bool overlapsEpilogue = tile.replicas > 1 || target.hasTmem();
  int64_t epilogueTime = 100 + tile.m * tile.n * 3 / 40;
  ExprValue time =
      maximum(computeTime, loadTime) + minimum(computeTime, loadTime) * 3 / 8 +
      (tile.cluster > 1 ? kClusterLaunchTime : 0) +
      (overlapsEpilogue ? waves * (tile.m * tile.n / 40) + epilogueTime
                        : waves * epilogueTime);
  if (target.hasTma() && !tile.swapped && tile.n % 64 != 0)
    time = hasUnalignedResult * waves * kNarrowSubtileTime + time;
  if (tile.streamK)
    return time + streamKOverhead;
  if (!tile.splitK)
    return time;
  // The cost of a split-K tile is valid for one wave, and a split count of 1 is
  // never profitable.
  return time + splitCount * elements / 550 + 920 +
         equals(splitCount, 1)
             .select(computeTime, computeTime.createConstant(0));
}

CostModel::Candidate CostModel::findBest(ArrayRef<TileConfig> tiles,
                                         int64_t forced, size_t first) const {
  SmallVector<ExprValue> times, splitCounts;
  for (const TileConfig &tile : tiles.drop_front(first)) {
    splitCounts.push_back(
        tile.splitK && forced == 0
            ? chooseSplitCount(tile)
            : totalK.createConstant(tile.splitK ? double(forced) : 1));
    times.push_back(estimateTime(tile, splitCounts.back()));
  }
  ExprValue index = buildArgMin(b, times);
  Candidate best{index + first, splitCounts.back(), times.front()};
  for (auto [i, tile] : llvm::enumerate(tiles.drop_front(first))) {
    best.time = minimum(times[i], best.time);
    if (tile.splitK)
      best.splitCount =
          equals(index, i).select(splitCounts[i], best.splitCount);
  }
  return best;
}

static ExprValue truncateToI32(TileBuilder &b, ExprValue wide) {
  return {b, b.createOrFold<arith::TruncIOp>(b.getI32Type(), wide)};
}

ExprValue CostModel::countRowsInFullWaves(const TileConfig &tile) const {
  SmallVector<Value> sizes = resultSizes;
  ExprValue fullWaveBlocks =
      countBlocks(b, tile, sizes) / multiprocessorCount * multiprocessorCount;
  sizes.end()[-2] = b.createI32(1);
  ExprValue clusterRows =
      fullWaveBlocks / maximum(countBlocks(b, tile, sizes), 1);
  // The bound proves that the count fits i32, so the host need not check it.
  // The last two ops expose the sign and the alignment of the tail's first row,
  // which its TMA stores require.
  int64_t rowsPerCluster = tile.m * tile.cluster;
  ExprValue count =
      truncateToI32(b, maximum(minimum(clusterRows, rows / rowsPerCluster), 0));
  return maximum(count, 0) * rowsPerCluster;
}

TileSelection tilecore::selectTile(TileBuilder &b, const Target &target,
                                   const TileRequest &request,
                                   const MatmulProblem &problem) {
  // One launch must end before the next has its first operands.
  constexpr int64_t kLaunchGapNanoseconds = 2000;
  TileConfigs tiles = listTiles(target, request, problem);
  ExprValue rows(b, problem.sizes.end()[-2]), zero = ExprValue::createI32(b, 0);
  CostModel model(b, target, problem, rows);
  CostModel::Candidate singleLaunch =
      model.findBest(tiles, request.splitCount, 0);
  if (!problem.canSplitTailWave || tiles.size() == 1 || tiles[0].swapped ||
      tiles[0].splitK)
    return {tiles, singleLaunch.index,
            truncateToI32(b, singleLaunch.splitCount), zero};

  // A mostly idle tail wave is faster with smaller tiles.
  ExprValue fullWaveRows = model.countRowsInFullWaves(tiles[0]);
  CostModel::Candidate tail =
      CostModel(b, target, problem, maximum(rows - fullWaveRows, 0))
          .findBest(tiles, request.splitCount, 1);
  ExprValue time = CostModel(b, target, problem, fullWaveRows)
                       .estimateTime(tiles[0], zero.widen() + 1) +
                   tail.time + kLaunchGapNanoseconds;
  ExprValue splitsTailWave =
      (fullWaveRows > 0) & (fullWaveRows < rows) & (time < singleLaunch.time);

  return {tiles, splitsTailWave.select(tail.index, singleLaunch.index),
          truncateToI32(b, splitsTailWave.select(tail.splitCount,
                                                 singleLaunch.splitCount)),
          splitsTailWave.select(fullWaveRows, zero)};
}

void tilecore::applyTileConfig(LaunchOp launch, const TileConfig &tile) {
  if (tile.cluster > 1 || tile.warps != 0 || tile.stages != 0 ||
      tile.replicas > 1)
    (void)LaunchSchedule{.warps = tile.warps,
                         .stages = tile.stages,
                         .cluster = tile.cluster,
                         .replicas = tile.replicas}
        .setOn(launch);
  if (tile.streamK)
    setSchedulerKind(collectOps<ForTilesOp>(launch).front(),
                     SchedulerKind::StreamK);
}
