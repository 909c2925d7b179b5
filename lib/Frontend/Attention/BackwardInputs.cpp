//===- BackwardInputs.cpp - The launches that precede the gradients -------===//
//
// A probability of 0 does not cancel a NaN in another sequence's rows, or past
// a length. Such operands are copied, with zeros up to the end of each tile.
//
//===----------------------------------------------------------------------===//

#include "BackwardExpander.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Transforms/Utils.h"

#include <numbers>

using namespace mlir;
using namespace tilecore;
using std::numbers::log2e;

ExprValue BackwardExpander::countInputRows(ScoreAxis axis) {
  return maximum(countTiles(axis, rowAlignments[axis]), 1) *
         rowAlignments[axis];
}

/// Returns dimension 0 of q, which is 1 for a varlen batch.
ExprValue BackwardExpander::getStoredBatchCount() {
  return getSize(op.getQ(), 0);
}

void BackwardExpander::launchInputTiles(
    ScoreAxis axis, function_ref<void(const InputTile &)> body) {
  int64_t alignment = rowAlignments[axis];
  b.createTiledLaunch(
      {getStoredBatchCount(), getHeadCount(axis), countInputRows(axis)},
      {1, kInputTileRows}, [&](ValueRange origin) {
        ExprValue row(b, origin[2]), endRow = problem.queries;
        if (Value offsets = getOffsets(axis)) {
          VarlenSequence sequence =
              findSequence(b, problem, offsets, getRowCount(axis), alignment,
                           row / alignment - 1);
          row = row - (sequence.getFirstTile(alignment) + 1) * alignment +
                sequence.first;
          endRow = sequence.first + sequence.length;
        } else if (axis == kKeyAxis) {
          endRow = getKeyCount(b, problem, {b, origin[0]});
        }
        body({origin[0], origin[1], origin[2], row, endRow});
      });
}

ExprValue BackwardExpander::loadInputRows(Value tensor, const InputTile &tile) {
  auto type = RankedTensorType::get({kInputTileRows, getTileWidth(tensor)},
                                    getElementTypeOrSelf(tensor));
  Value view =
      ShrinkOp::create(b, problem.getOptionalView(tensor), 2, tile.endRow);
  return {b, LoadOp::create(
                 b, type, view,
                 ValueRange{tile.batch, tile.head, tile.row, b.createI32(0)})};
}

/// An aligned view cannot be empty, so sizes below 1 are increased.
Value BackwardExpander::allocateInput(Type element, ArrayRef<ExprValue> sizes) {
  return b.allocate(getDynamicView(sizes.size(), element, kVectorBytes),
                    llvm::map_to_vector(sizes, [](ExprValue size) -> Value {
                      return maximum(size, 1);
                    }));
}

Value BackwardExpander::allocatePadded(Value tensor, ScoreAxis axis) {
  return allocateInput(getElementTypeOrSelf(tensor),
                       {getStoredBatchCount(), getHeadCount(axis),
                        countInputRows(axis),
                        ExprValue::createI32(b, getTileWidth(tensor))});
}

void BackwardExpander::storeInputRows(Value rows, Value view,
                                      const InputTile &tile) {
  storeRows(rows, view, {tile.batch, tile.head, tile.inputRow}, {});
}

void BackwardExpander::storeStatistics(const StatisticColumns &columns,
                                       Value batch, Value head, Value row) {
  for (auto [index, column] : columns)
    storeColumn(column, inputs.statistics,
                {batch, head, b.createI32(index), row}, {});
}

/// The first tile of a head also clears the flag of the key head with the same
/// index, if there is one.
void BackwardExpander::storeLargeLseFlag(ExprValue isLarge,
                                         const InputTile &tile) {
  ExprValue one = ExprValue::createI32(b, 1), row(b, tile.inputRow);
  storeColumn(isLarge.select(one, one - 1).reduce(ReduceKind::Max, 0),
              inputs.hasLargeLse, {tile.batch, tile.head, row / kInputTileRows},
              {});
  b.createIf(row < 1, [&] {
    StoreOp::create(b, (one - 1).broadcastTo({1, 1}), inputs.hasShifts,
                    ValueRange{tile.batch, tile.head});
  });
}

void BackwardExpander::prepareQueryInputs() {
  bool isPadded = bool(op.getQOffsets());
  auto getInput = [&](Value tensor) {
    return isPadded ? allocatePadded(tensor, kQueryAxis)
                    : problem.getOptionalView(tensor);
  };
  inputs.q = getInput(op.getQ());
  inputs.outGradient = getInput(backward.getOutGradient());
  Value sinks = problem.getOptionalView(op.getSinks());
  inputs.statistics = allocateInput(
      b.getF32Type(),
      {getStoredBatchCount(), problem.heads,
       ExprValue::createI32(b, (sinks ? kSinkExponent : kShift) + 1),
       countInputRows(kQueryAxis)});
  if (mayHaveLargeLse(op)) {
    inputs.hasLargeLse =
        b.allocate(getDynamicView(3, b.getI32Type()),
                   ValueRange{getStoredBatchCount(), problem.heads,
                              countInputRows(kQueryAxis) / kInputTileRows});
    inputs.hasShifts =
        b.allocate(getDynamicView(2, b.getI32Type()),
                   ValueRange{getStoredBatchCount(), problem.keyHeads});
  }
  launchInputTiles(kQueryAxis, [&](const InputTile &tile) {
    ExprValue outGradient = loadInputRows(backward.getOutGradient(), tile);
    ExprValue out = loadInputRows(backward.getOut(), tile);
    ExprValue rows =
        ExprValue(b, tile.row) + ExprValue::iota(b, 0, kInputTileRows);
    ExprValue isInSequence = rows < ExprValue(b, tile.endRow);
    auto readRows = [&](Value tensor) {
      return ExprValue::gather(b, problem.getOptionalView(tensor),
                               {{b, tile.batch}, {b, tile.head}, rows});
    };
    ExprValue lse = readRows(backward.getLse());
    ExprValue delta =
        (out.widen() * outGradient.widen()).reduce(ReduceKind::Add, 1);
    if (Value lseGradient = backward.getLseGradient())
      delta = delta - readRows(lseGradient);
    ExprValue zero = lse.createConstant(0), minusInfinity = zero - HUGE_VAL;
    lse = isInSequence.select(lse, minusInfinity);
    ExprValue isEmpty = equals(lse, minusInfinity);
    // A large value is replaced later, but must not overflow to -inf here.
    constexpr double kMaxLse = 1e30;
    ExprValue negatedLse = isEmpty.select(
        lse, (lse > kMaxLse).select(zero + kMaxLse, lse) * -log2e);
    StatisticColumns columns{{kNegatedLse, negatedLse},
                             {kDelta, isEmpty.select(zero, delta)},
                             {kShift, zero.broadcastTo({kInputTileRows, 1})}};
    if (sinks) {
      ExprValue sink = ExprValue::gather(b, sinks, ExprValue(b, tile.head));
      columns.emplace_back(kSinkExponent,
                           isEmpty.select(lse, (sink - lse) * log2e));
    }
    storeStatistics(columns, tile.batch, tile.head, tile.inputRow);
    if (inputs.hasShifts)
      storeLargeLseFlag(isLargeLse(negatedLse), tile);
    if (!isPadded)
      return;
    storeInputRows(loadInputRows(op.getQ(), tile), inputs.q, tile);
    storeInputRows(outGradient, inputs.outGradient, tile);
  });
}

/// Beside a score such as -1e9, the log-sum-exp has no bits left for the row's
/// sum. This launch computes that sum again, for only the tiles that need it.
void BackwardExpander::launchShifts(const BackwardTiling &tiling,
                                    Value stepTable) {
  ExprValue groupSize = problem.heads / problem.keyHeads;
  // This launch writes the flags, so its loop must not read them.
  Value hasShifts = std::exchange(inputs.hasShifts, {});
  int64_t extent = tiling.config.m;
  launchLoops(
      tiling, stepTable, [&](BackwardLoop &loop, const OuterTile &tile) {
        ExprValue row = tile.rows[kQueryAxis].firstInputRow + tile.first;
        auto readFlag = [&](int64_t offset) {
          return ExprValue::gather(
              b, inputs.hasLargeLse,
              {tile.batch, tile.head, (row + offset) / kInputTileRows});
        };
        ExprValue flags = readFlag(extent - 1);
        for (int64_t offset = 0; offset < extent; offset += kInputTileRows)
          flags = flags | readFlag(offset);
        b.createIf(flags > 0, [&] {
          storeStatistics(loop.buildShiftedStatistics(), tile.batch, tile.head,
                          row);
          AtomicOp::create(
              b, AtomicKind::Max, flags.createConstant(1).broadcastTo({1, 1}),
              hasShifts,
              ValueRange{tile.batch, divideByPositive(b, tile.head, groupSize)},
              /*expected=*/Value());
        });
      });
  inputs.hasShifts = hasShifts;
}

void BackwardExpander::prepareKeyInputs() {
  if (!op.getKvOffsets() && !op.getKvLengths()) {
    inputs.k = problem.getOptionalView(op.getK());
    inputs.v = problem.getOptionalView(op.getV());
    return;
  }
  inputs.k = allocatePadded(op.getK(), kKeyAxis);
  inputs.v = allocatePadded(op.getV(), kKeyAxis);
  launchInputTiles(kKeyAxis, [&](const InputTile &tile) {
    storeInputRows(loadInputRows(op.getK(), tile), inputs.k, tile);
    storeInputRows(loadInputRows(op.getV(), tile), inputs.v, tile);
  });
}

/// Converts the block lists to a matrix, which can be read by column too.
void BackwardExpander::prepareListedBlocks() {
  constexpr int64_t kTileSize = 32;
  Value counts = op.getBlockCounts(), indices = op.getBlockIndices();
  SmallVector<Value> shape;
  for (unsigned dim : {0, 1, 2})
    shape.push_back(maximum(getSize(counts, dim), getSize(indices, dim)));
  shape.push_back(ceilDiv(problem.keys, (*op.getBlockSize())[1]));
  inputs.listedBlocks = b.allocate(getDynamicView(4, b.getI32Type()), shape);
  b.createTiledLaunch(shape, {1, kTileSize}, [&](ValueRange origin) {
    SmallVector<ExprValue> list{{b, origin[0]}, {b, origin[1]}, {b, origin[2]}};
    ExprValue count =
        minimum(problem.readBlockList(b, counts, list), getSize(indices, 3));
    ExprValue zero = ExprValue::createI32(b, 0), one = zero + 1;
    auto loop =
        scf::ForOp::create(b, zero, count, b.createI32(kTileSize),
                           Value(zero.broadcastTo({kTileSize, kTileSize})));
    b.setInsertionPointToStart(loop.getBody());
    list.push_back(ExprValue(b, loop.getInductionVar()) +
                   ExprValue::iota(b, 1, kTileSize));
    ExprValue blocks =
        ExprValue(b, origin[3]) + ExprValue::iota(b, 0, kTileSize);
    ExprValue isMatch = (list.back() < count) &
                        equals(problem.readBlockList(b, indices, list), blocks);
    scf::YieldOp::create(
        b, Value(isMatch.select(one, {b, loop.getRegionIterArg(0)})));
    b.setInsertionPointAfter(loop);
    storeColumn(ExprValue(b, loop.getResult(0)).reduce(ReduceKind::Add, 1),
                inputs.listedBlocks, origin, {});
  });
}
