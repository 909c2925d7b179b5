//===- BackwardLaunches.cpp - The launches of tile.attention_backward -----===//

#include "AttentionBackward.h"
#include "BackwardExpander.h"
#include "Derivatives.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace tilecore;

static constexpr int64_t kMaxHeadDim = 256;
/// Above this sum of head dimensions, a block has no registers or tensor memory
/// for the gradients of both k and v.
static constexpr int64_t kMaxAccumulatorColumns = 256;
/// With a `splitK` tile, a block accumulates at most this many columns.
static constexpr int64_t kMaxSplitColumns = 128;

static int64_t getMaxTileWidth(AttentionOp op) {
  return std::max(getTileWidth(op.getQ()), getTileWidth(op.getV()));
}

LogicalResult tilecore::checkAttentionBackward(AttentionBackwardOp op) {
  AttentionOp forward = op.getForward();
  if (failed(checkAttention(forward)))
    return failure();
  if (getMaxTileWidth(forward) > kMaxHeadDim)
    return op.emitOpError("supports head dimensions up to ")
           << kMaxHeadDim << ", but 'q' is " << forward.getQ().getType()
           << " and 'v' is " << forward.getV().getType();
  Region &scoreMod = forward.getScoreMod();
  if (scoreMod.empty())
    return success();
  DenseSet<Value> dependents{scoreMod.getArgument(0)};
  for (Operation &inner : scoreMod.front().without_terminator()) {
    auto read = dyn_cast<tensor::ExtractOp>(inner);
    if (read ? !llvm::is_contained(op.getCaptured(), read.getTensor())
             : llvm::none_of(inner.getOperands(), [&](Value operand) {
                 return dependents.contains(operand);
               }))
      continue;
    if (!read && !isDifferentiable(&inner))
      return inner.emitOpError("has no derivative, but the score_mod applies "
                               "it to a value whose gradient is required");
    if (isa<FloatType>(inner.getResultTypes()[0]))
      dependents.insert(inner.getResult(0));
  }
  return success();
}

BackwardTiling BackwardExpander::selectTiling(ScoreAxis outer,
                                              const TileConfig &request) {
  if (request.m != 0)
    return {outer, {request.m, request.n}};
  auto candidates = llvm::filter_to_vector(
      target.tiles->attentionBackward, [&](const TileConfig &tile) {
        return tile.swapped == (outer == kKeyAxis) &&
               tile.k >= getMaxTileWidth(op);
      });
  // These keep more values for each score in registers.
  bool needsRegisters = !op.getScoreMod().empty() || op.getSoftcap() ||
                        op.getDropoutSeed() || !op.getMaskMod().empty();
  bool hasAlternative =
      candidates.size() > 1 && candidates[1].k == candidates[0].k;
  const TileConfig &tile = candidates[needsRegisters && hasAlternative];
  return {outer, tile,
          tile.splitK
              ? llvm::divideCeilSigned(getMaxTileWidth(op), kMaxSplitColumns)
              : 1};
}

void BackwardExpander::checkOperandSizes() {
  readAndCheckSizes(b, problem);
  for (auto [name, operand] :
       {std::pair<StringRef, Value>("out", backward.getOut()),
        {"out_gradient", backward.getOutGradient()},
        {"lse", backward.getLse()},
        {"lse_gradient", backward.getLseGradient()}})
    for (unsigned dim : {0, 1, 2})
      if (operand)
        assertOnHost(b, equals(getSize(operand, dim), getSize(op.getQ(), dim)),
                     name + " and q to be equal in dimension " + Twine(dim));
}

ExprValue BackwardExpander::getHeadCount(ScoreAxis axis) const {
  return axis == kQueryAxis ? problem.heads : problem.keyHeads;
}

ExprValue BackwardExpander::getRowCount(ScoreAxis axis) const {
  return axis == kQueryAxis ? problem.queries : problem.keys;
}

Value BackwardExpander::getOffsets(ScoreAxis axis) {
  return axis == kQueryAxis ? op.getQOffsets() : op.getKvOffsets();
}

/// Returns the tile count of one head, which for a varlen batch includes the
/// gaps.
ExprValue BackwardExpander::countTiles(ScoreAxis axis, int64_t extent) {
  return getOffsets(axis) ? getRowCount(axis) / extent + problem.batches + 2
                          : ceilDiv(getRowCount(axis), extent);
}

/// For a varlen batch, the tile may lie outside its sequence.
OuterTile BackwardExpander::locateTile(const BackwardTiling &tiling,
                                       ExprValue batch, ExprValue head,
                                       ExprValue tileIndex) {
  ScoreAxis outer = tiling.outer, inner = tiling.getInner();
  int64_t extent = tiling.config.m;
  ExprValue zero = ExprValue::createI32(b, 0);
  if (!getOffsets(outer))
    return {batch,
            batch,
            head,
            tileIndex * extent,
            {{{problem.queries, zero, zero},
              {getKeyCount(b, problem, batch), zero, zero}}}};
  PerAxis<VarlenSequence> sequences;
  sequences[outer] = findSequence(b, problem, getOffsets(outer),
                                  getRowCount(outer), extent, tileIndex - 1);
  ExprValue index = sequences[outer].index;
  sequences[inner] =
      readSequence(b, problem, getOffsets(inner), index, getRowCount(inner));
  sequences[inner].length = ((index < 0) | (index >= problem.batches))
                                .select(zero, sequences[inner].length);
  OuterTile tile{zero, index, head,
                 (tileIndex - 1 - sequences[outer].getFirstTile(extent)) *
                     extent};
  for (auto [rows, sequence, alignment] :
       llvm::zip_equal(tile.rows, sequences, rowAlignments))
    rows = {sequence.length, sequence.first,
            (sequence.getFirstTile(alignment) + 1) * alignment};
  return tile;
}

/// Builds a launch that calls `buildLoop` for each outer tile. If `stepTable`
/// is not null, it has their step lists.
void BackwardExpander::launchLoops(const BackwardTiling &tiling,
                                   Value stepTable, LoopBuilder buildLoop) {
  ExprValue heads = getHeadCount(tiling.outer);
  ExprValue tileCount = countTiles(tiling.outer, tiling.config.m);
  auto buildTile = [&](ValueRange blockIndex) {
    // The longest causal tiles start first.
    ExprValue tileIndex = ExprValue(b, blockIndex[1]) / tiling.sliceCount;
    if (op.getCausal() && tiling.outer == kQueryAxis)
      tileIndex = maximum(tileCount - 1 - tileIndex, 0);
    ExprValue batch = divideByPositive(b, blockIndex[0], heads);
    ExprValue head = divideByPositive<arith::RemSIOp>(b, blockIndex[0], heads);
    StepList steps{stepTable, {batch, head, tileIndex}};
    for (unsigned dim : {0, 1})
      if (stepTable)
        steps.coordinates[dim] =
            minimum(steps.coordinates[dim],
                    ExprValue(b, b.createOrFold<DimOp>(stepTable, dim)) - 1);
    OuterTile tile = locateTile(tiling, batch, head, tileIndex);
    tile.slice = ExprValue(b, blockIndex[1]) % tiling.sliceCount;
    b.createIf(hasRows(tiling, tile), [&] {
      BackwardLoop loop(b, problem, inputs, target, tiling, tile, steps);
      buildLoop(loop, tile);
    });
  };
  LaunchOp launch = b.createTiledLaunch(
      {getStoredBatchCount() * heads, tileCount * tiling.sliceCount}, {1, 1},
      buildTile);
  applyTileConfig(launch, tiling.config);
  // This leaves 208 registers to each of 8 compute warps, which spill with 200.
  if (target.hasTmem())
    setRoleRegisters(launch, {{"mma", 56}});
}

/// Returns whether the results have any of the rows of `tile`.
ExprValue BackwardExpander::hasRows(const BackwardTiling &tiling,
                                    const OuterTile &tile) {
  return getOffsets(tiling.outer)
             ? (tile.first >= 0) & (tile.first < tile.rows[tiling.outer].length)
             : ExprValue::createI32(b, 1) > 0;
}

/// Returns the table of step lists, or null if the attention needs none.
Value BackwardExpander::launchStepLists(const BackwardTiling &tiling) {
  Region &mask = op.getMaskMod();
  if (mask.empty() && !op.getBlockSize())
    return {};
  // Batches or heads with equal masks share their lists.
  auto getExtent = [&](unsigned dim, ExprValue size) {
    if ((dim == 0 && op.getKvLengths()) ||
        (!mask.empty() && !mask.getArgument(dim).use_empty()))
      return size;
    return minimum(size,
                   inputs.listedBlocks
                       ? ExprValue(b, b.getSizes(inputs.listedBlocks)[dim])
                       : size.createConstant(1));
  };
  ExprValue maxStepCount =
      ceilDiv(getRowCount(tiling.getInner()), tiling.config.n);
  if (tiling.outer == kKeyAxis)
    maxStepCount = maxStepCount * (problem.heads / problem.keyHeads);
  SmallVector<Value> shape{getExtent(0, getStoredBatchCount()),
                           getExtent(1, getHeadCount(tiling.outer)),
                           countTiles(tiling.outer, tiling.config.m),
                           maxStepCount + 1};
  Value table = b.allocate(getDynamicView(4, b.getI32Type()), shape);
  b.createTiledLaunch(
      ValueRange(shape).drop_back(), {1, 1}, [&](ValueRange blockIndex) {
        ExprValue batch(b, blockIndex[0]), head(b, blockIndex[1]),
            tileIndex(b, blockIndex[2]);
        StepList steps{table, {batch, head, tileIndex}};
        OuterTile tile = locateTile(tiling, batch, head, tileIndex);
        b.createIf(hasRows(tiling, tile), [&] {
          BackwardLoop(b, problem, inputs, target, tiling, tile, steps)
              .buildStepList();
        });
      });
  return table;
}

/// Returns true if the operands' rings leave no shared memory to stage results.
bool BackwardExpander::fillsSharedMemory(const BackwardTiling &tiling) {
  constexpr int64_t kStagingBytes = 36 << 10;
  int64_t scoreRows = tiling.config.m + kScoreOperandSlots * tiling.config.n,
          valueRows = tiling.config.m + kValueOperandSlots * tiling.config.n;
  int64_t bytes = 2 * (scoreRows * getTileWidth(op.getQ()) +
                       valueRows * getTileWidth(op.getV()));
  return delaysMmas(op, target) && bytes + kStagingBytes > target.sharedBytes;
}

/// Does nothing if `gradient` is null.
void BackwardExpander::storeGradient(ExprValue gradient, Value view,
                                     const BackwardTiling &tiling,
                                     const OuterTile &tile) {
  if (!gradient)
    return;
  const SequenceRows &rows = tile.rows[tiling.outer];
  if (getOffsets(tiling.outer))
    view = ShrinkOp::create(b, view, 2, rows.firstRow + rows.length);
  auto store = StoreOp::create(
      b, truncateForView(view, gradient), view,
      ValueRange{tile.batch, tile.head, rows.firstRow + tile.first,
                 tile.slice * getTileShape(gradient)[1]});
  if (fillsSharedMemory(tiling))
    storeFromRegisters(store);
}

/// `tile-align-views` updates a result with unaligned rows in a copy, so it
/// reads the result first.
static void initializeUnalignedResult(TileBuilder &b, Value result) {
  auto view = cast<ViewType>(result.getType());
  if (view.getShape().back() * view.getElementBytes() % kVectorBytes == 0)
    return;
  Coord tile(32, 32);
  b.createTiledLaunch(b.getSizes(result), tile, [&](ValueRange origin) {
    auto type = RankedTensorType::get(tile, view.getElementType());
    StoreOp::create(b, b.createZeros(type), result, origin);
  });
}

SmallVector<Value> BackwardExpander::buildLaunches(const TileConfig &request) {
  checkOperandSizes();
  SmallVector<Value> results;
  for (auto [tensor, result] : llvm::zip_equal(
           backward.getDifferentiatedTensors(), backward->getResults())) {
    auto type = cast<RankedTensorType>(result.getType());
    results.push_back(
        b.allocate(ViewType::getGlobal(type.getShape(), type.getElementType(),
                                       type.getRank() - 1),
                   b.getSizes(problem.getOptionalView(tensor))));
  }
  for (Value result : ArrayRef(results).take_front(3))
    initializeUnalignedResult(b, result);
  BackwardTiling byQueries = selectTiling(kQueryAxis, request);
  BackwardTiling byKeys = selectTiling(kKeyAxis, request);
  for (ScoreAxis axis : {kQueryAxis, kKeyAxis})
    rowAlignments[axis] =
        std::lcm(std::lcm(byQueries.getExtent(axis), byKeys.getExtent(axis)),
                 kInputTileRows);
  prepareQueryInputs();
  prepareKeyInputs();
  if (op.getBlockSize())
    prepareListedBlocks();

  Value querySteps = launchStepLists(byQueries);
  if (inputs.hasLargeLse)
    launchShifts({kQueryAxis, byQueries.config}, querySteps);

  Value keySteps = launchStepLists(byKeys);
  auto launchKeyGradients = [&](bool needsK, bool needsV) {
    launchLoops(byKeys, keySteps,
                [&](BackwardLoop &loop, const OuterTile &tile) {
                  auto [k, v] = loop.buildKeyGradients(needsK, needsV);
                  storeGradient(v, results[2], byKeys, tile);
                  storeGradient(k, results[1], byKeys, tile);
                });
  };
  bool holdsBoth = !byKeys.config.splitK &&
                   getTileWidth(op.getK()) + getTileWidth(op.getV()) <=
                       kMaxAccumulatorColumns;
  launchKeyGradients(/*needsK=*/true, /*needsV=*/holdsBoth);
  if (!holdsBoth)
    launchKeyGradients(/*needsK=*/false, /*needsV=*/true);

  launchLoops(
      byQueries, querySteps, [&](BackwardLoop &loop, const OuterTile &tile) {
        storeGradient(loop.buildQueryGradient(), results[0], byQueries, tile);
      });
  if (op.getSinks())
    launchSinkGradient(results[3]);
  if (size_t count = backward.getCaptured().size())
    launchCapturedGradients({kQueryAxis, byQueries.config}, querySteps,
                            ValueRange(results).take_back(count));
  return results;
}

SmallVector<Value>
tilecore::expandAttentionBackward(AttentionBackwardOp op, TileBuilder &b,
                                  ExpansionHost &host, const Target &target,
                                  const TileConfig &request) {
  return BackwardExpander(op, b, host, target).buildLaunches(request);
}
