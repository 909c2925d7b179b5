//===- MergeSplits.cpp - Merging the results of KV splits -----------------===//
//
// The merge is an online softmax over each split's maximum score. With few
// rows, the threads of a block divide the splits of one row, which minimizes
// latency. With many, each thread iterates over the splits of its own elements.
//
//===----------------------------------------------------------------------===//

#include "AttentionExpander.h"
#include "tilecore/Dialect/Division.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;

/// The columns of a tile of one row.
static constexpr int64_t kRowTileColumns = 32;
static constexpr int64_t kMaxResidentBlocks = 16, kMaxResidentWideBlocks = 6;

/// Returns the shape of a tile of several rows: two vectors for each thread.
static Coord getWideTile(AttentionOp op) {
  constexpr int64_t kElements = 1024;
  auto columns = std::clamp<int64_t>(
      int64_t(llvm::PowerOf2Ceil(op.getValueHeadDim())), 32, 128);
  return {kElements / columns, columns};
}

namespace {
/// The weighted sum of the splits, the sum of their weights and of the sink's,
/// and the softmax state.
struct MergeState {
  ExprValue sum, total;
  Value softmax;
};

/// Merges the splits of `rows`, a scalar or a column, in `columns`.
struct TileMerger {
  ExprValue locateSplits(ExprValue indices) const;
  std::pair<ExprValue, ExprValue> readStatistics(ExprValue partialRows) const;
  ExprValue readValues(ExprValue partialRows) const {
    return ExprValue::gather(b, splits.outs, {partialRows, columns});
  }
  MergeState mergeAcrossThreads(Value start) const;
  MergeState mergeInLoop(Value start, Coord shape) const;

  TileBuilder &b;
  const AttentionProblem &problem;
  const SplitResults &splits;
  WorkItem tile;
  ExprValue rowsPerSplit, rows, columns;
};
} // namespace

/// Returns the partial rows of the splits `indices`, or -1 where there is none.
ExprValue TileMerger::locateSplits(ExprValue indices) const {
  return ((indices < tile.splitCount) & (rows < rowsPerSplit))
      .select(tile.firstPartialRow + indices * rowsPerSplit + rows,
              rows.createConstant(-1));
}

/// Returns the maximum scores, and their probabilities.
std::pair<ExprValue, ExprValue>
TileMerger::readStatistics(ExprValue partialRows) const {
  ExprValue scores = ExprValue::gather(b, splits.maxScores, partialRows);
  return {(partialRows < 0).select(scores.createConstant(-HUGE_VAL), scores),
          ExprValue::gather(b, splits.maxProbabilities, partialRows)};
}

MergeState TileMerger::mergeAcrossThreads(Value start) const {
  ExprValue values =
      readValues(locateSplits(ExprValue::iota(b, 0, kMaxKvSplits)));
  auto [scores, probabilities] =
      readStatistics(locateSplits(ExprValue::iota(b, 1, kMaxKvSplits)));
  auto step =
      SoftmaxStepOp::create(b, scores, start, problem.getSoftmaxScale(b));
  ExprValue weights =
      ExprValue(b, step.getWeights()) * buildReciprocalOrZero(b, probabilities);
  // The correction is the probability of the sink.
  ExprValue total =
      weights.reduce(ReduceKind::Add, 1) + ExprValue(b, step.getCorrection());
  return {(weights.transpose() * values).reduce(ReduceKind::Add, 0), total,
          step.getNext()};
}

MergeState TileMerger::mergeInLoop(Value start, Coord shape) const {
  // The loads of this many splits are in flight together.
  constexpr int64_t kSplitsPerStep = 4;
  // The first correction turns a total of 1 into the probability of the sink.
  auto loop = scf::ForOp::create(
      b, b.createI32(0), tile.splitCount, b.createI32(kSplitsPerStep),
      ValueRange{ExprValue::createF32(b, 0).broadcastTo(shape),
                 ExprValue::createF32(b, 1).broadcastTo({shape[0], 1}), start});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<std::array<ExprValue, 3>> partials;
  for (int64_t offset : llvm::seq(kSplitsPerStep)) {
    ExprValue partialRows =
        locateSplits(ExprValue(b, loop.getInductionVar()) + offset);
    auto [score, probability] = readStatistics(partialRows);
    partials.push_back({score, probability, readValues(partialRows)});
  }
  MergeState state{{b, loop.getRegionIterArg(0)},
                   {b, loop.getRegionIterArg(1)},
                   loop.getRegionIterArg(2)};
  for (auto [score, probability, values] : partials) {
    auto step = SoftmaxStepOp::create(b, score, state.softmax,
                                      problem.getSoftmaxScale(b));
    ExprValue correction(b, step.getCorrection());
    ExprValue weight =
        ExprValue(b, step.getWeights()) * buildReciprocalOrZero(b, probability);
    state = {state.sum * correction + values * weight,
             state.total * correction + weight, step.getNext()};
  }
  scf::YieldOp::create(b, ValueRange{state.sum, state.total, state.softmax});
  return {{b, loop.getResult(0)}, {b, loop.getResult(1)}, loop.getResult(2)};
}

/// Returns the rows of a tile of the merge, as a host value.
ExprValue AttentionExpander::getMergeRowCount() {
  ExprValue rows = problem.queries * problem.heads;
  if (!op.getQOffsets())
    rows = rows * problem.batches;
  int64_t maxRows =
      target.multiprocessors * kMaxResidentBlocks /
      llvm::divideCeilSigned(op.getValueHeadDim(), kRowTileColumns);
  return (rows > maxRows)
      .select(rows.createConstant(getWideTile(op)[0]), rows.createConstant(1));
}

void AttentionExpander::mergeSplits(WorkItem tile, const SplitResults &splits,
                                    Coord shape, ExprValue firstColumn) {
  SequenceExtents extents = readExtents(b, problem, tile.sequence);
  ExprValue rows =
      shape[0] == 1 ? tile.index
                    : tile.index * shape[0] + ExprValue::iota(b, 0, shape[0]);
  ExprValue queries = rows, sink;
  ExprValue heads = divideIndex(b, queries, maximum(problem.heads, 1));
  if (Value sinks = problem.getOptionalView(op.getSinks()))
    sink = ExprValue::gather(b, sinks, heads).broadcastTo({shape[0], 1});
  Value start = SoftmaxStartOp::create(
      b, SoftmaxType::get(b.getContext(), shape[0], false), sink);
  TileMerger merger{b,
                    problem,
                    splits,
                    tile,
                    extents.queries * problem.heads,
                    rows,
                    firstColumn + ExprValue::iota(b, 1, shape[1])};
  auto [sum, total, softmax] = shape[0] == 1 ? merger.mergeAcrossThreads(start)
                                             : merger.mergeInLoop(start, shape);
  // The state has summed only each split's maximum. This finds by what factor
  // `total` exceeds that sum.
  auto maximaResult = SoftmaxFinishOp::create(b, total, softmax);
  ExprValue logFactor(b, math::LogOp::create(b, maximaResult.getOut()));
  writeResults(fillMaskedRows(sum * buildReciprocalOrZero(b, total), total, 0),
               ExprValue(b, maximaResult.getLse()) + logFactor,
               locateRows(tile.sequence, extents, queries, heads), firstColumn);
}

/// If the plan has no table, additional blocks check the lengths and the pages.
void AttentionExpander::launchMergeTiles(const WorkPlan &plan,
                                         const SplitResults &splits,
                                         Coord shape) {
  int64_t tilesPerRow = llvm::divideCeilSigned(op.getValueHeadDim(), shape[1]);
  // Tiles of one row are few enough to have a block each.
  bool isWide = shape[0] > 1;
  ExprValue blockCount = maximum(plan.maxMergeTileCount * tilesPerRow, 1);
  if (isWide)
    blockCount = minimum(blockCount, getMultiprocessorCount(b, target) *
                                         kMaxResidentWideBlocks);
  ExprValue checkCount = blockCount.createConstant(0);
  if (op.getKvLengths())
    checkCount = plan.hasTable.select(checkCount, problem.batches);
  b.createTiledLaunch(
      {blockCount + checkCount}, {1, 1}, [&](ValueRange blockIndex) {
        ExprValue first = ExprValue(b, blockIndex[0]) - checkCount;
        if (!matchPattern(checkCount, m_Zero()))
          b.createIf(first < 0, [&] {
            assertValidSequence(b, problem, {b, blockIndex[0]});
          });
        ExprValue end =
            (first < 0).select(first, plan.getMergeTileCount() * tilesPerRow);
        auto mergeTile = [&](ExprValue index) {
          ExprValue firstColumn = index % tilesPerRow * shape[1];
          mergeSplits(plan.locateMergeTile(index / tilesPerRow), splits, shape,
                      firstColumn);
        };
        if (!isWide)
          return b.createIf(first < end, [&] { mergeTile(first); });
        auto loop = scf::ForOp::create(b, first, end, blockCount);
        b.setInsertionPointToStart(loop.getBody());
        mergeTile({b, loop.getInductionVar()});
      });
}

void AttentionExpander::launchMerge(const WorkPlan &plan,
                                    const SplitResults &splits) {
  ExprValue isWide = getMergeRowCount() > 1;
  b.createIf(equals(isWide, 0),
             [&] { launchMergeTiles(plan, splits, {1, kRowTileColumns}); });
  b.createIf(isWide, [&] { launchMergeTiles(plan, splits, getWideTile(op)); });
}
