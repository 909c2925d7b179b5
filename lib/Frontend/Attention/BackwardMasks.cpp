//===- BackwardMasks.cpp - The steps and masks of a gradient's loop -------===//

#include "BackwardLoop.h"
#include "tilecore/Dialect/Division.h"

using namespace mlir;
using namespace tilecore;

/// Returns the indices along `axis` within the sequence, as a column or a row.
ExprValue BackwardLoop::getIndices(const Step &step, ScoreAxis axis) {
  return axis == outer ? tile.first + ExprValue::iota(b, 0, shape[0])
                       : step.first + ExprValue::iota(b, 1, shape[1]);
}

/// Returns the range along the inner axis that the length, the causal mask and
/// the window leave unmasked for `outerIndex`. Both ends ascend with it.
std::pair<ExprValue, ExprValue>
BackwardLoop::getInnerRange(ExprValue outerIndex) {
  ExprValue begin = ExprValue::createI32(b, 0), end = tile.rows[inner].length;
  if (!op.getCausal())
    return {begin, end};
  ExprValue diagonal = outerIndex + (end - tile.rows[outer].length);
  if (inner == kQueryAxis) {
    if (op.getWindow())
      end = diagonal + minimum(end - diagonal, problem.getWindow(b));
    return {maximum(diagonal, 0), end};
  }
  if (op.getWindow())
    begin = maximum(maximum(diagonal, 0) - problem.getWindow(b) + 1, 0);
  return {begin, minimum(end, diagonal + 1)};
}

void BackwardLoop::countSteps() {
  ExprValue length = tile.rows[outer].length;
  ExprValue beginTile = getInnerRange(tile.first).first / shape[1];
  ExprValue end =
      getInnerRange(minimum(tile.first + shape[0], length) - 1).second;
  endTile = ceilDiv(maximum(end, 0), shape[1]);
  stepsPerHead = maximum(endTile - beginTile, 0);
  if (op.getKvLengths())
    stepsPerHead =
        (tile.first < length).select(stepsPerHead, length.createConstant(0));
  stepReciprocal =
      divideByPositive(b, b.createI32(INT32_MAX), maximum(stepsPerHead, 1))
          .widen();
  stepCount = outer == kKeyAxis ? stepsPerHead * groupSize : stepsPerHead;
}

BackwardLoop::Step BackwardLoop::locateStep(ExprValue index) {
  if (outer == kQueryAxis)
    return {tile.head, (endTile - stepsPerHead + index) * shape[1]};
  // A division in each step would delay its MMAs. This quotient is at most 1
  // too small.
  ExprValue product = index.widen() * stepReciprocal;
  ExprValue member =
      product.apply<arith::ShRUIOp>(product.createConstant(31)).resize(32);
  ExprValue position = index - member * stepsPerHead;
  ExprValue isNextHead = position >= stepsPerHead;
  // Under a causal mask all key tiles have the same last query tile. Starting
  // there lets concurrent blocks share their loads in L2.
  return {tile.head * groupSize + isNextHead.select(member + 1, member),
          (endTile - 1 - isNextHead.select(position - stepsPerHead, position)) *
              shape[1]};
}

ExprValue BackwardLoop::readStepList(ExprValue index) {
  SmallVector<ExprValue, 4> coordinates = steps.coordinates;
  coordinates.push_back(index);
  return ExprValue::gather(b, steps.table, coordinates);
}

BackwardLoop::Step BackwardLoop::readStep(ExprValue iteration,
                                          ExprValue count) {
  if (!steps.table)
    return locateStep(iteration);
  // Loads may be issued for iterations past the end, which have no entry.
  ExprValue entry = readStepList(minimum(iteration + 1, count));
  Step step = locateStep(entry / 2);
  step.isPartiallyListed = (entry & 1) > 0;
  return step;
}

/// Returns where the block-sparse mask and the `mask_mod` leave a score
/// unmasked.
ExprValue BackwardLoop::isListed(const Step &step) {
  ExprValue isUnmasked;
  if (std::optional<ArrayRef<int64_t>> blockSize = op.getBlockSize()) {
    SmallVector<ExprValue> indices;
    for (auto [dim, index] :
         llvm::enumerate(ArrayRef{tile.sequence, step.head}))
      indices.push_back(minimum(
          index,
          ExprValue(b, b.createOrFold<DimOp>(inputs.listedBlocks, dim)) - 1));
    for (ScoreAxis axis : {kQueryAxis, kKeyAxis}) {
      int64_t size = (*blockSize)[axis];
      ExprValue first = axis == outer ? tile.first : step.first;
      bool isInOneBlock = size % tiling.getExtent(axis) == 0;
      indices.push_back((isInOneBlock ? first : getIndices(step, axis)) / size);
    }
    isUnmasked = ExprValue::gather(b, inputs.listedBlocks, indices) > 0;
  }
  if (op.getMaskMod().empty())
    return isUnmasked;
  ExprValue result =
      applyModifier(op.getMaskMod(),
                    {tile.sequence, step.head, getIndices(step, kQueryAxis),
                     getIndices(step, kKeyAxis)},
                    b, problem.host);
  return isUnmasked ? isUnmasked & result : result;
}

void BackwardLoop::buildStepList() {
  ExprValue zero = ExprValue::createI32(b, 0), one = zero + 1;
  auto writeEntry = [&](ExprValue index, ExprValue entry) {
    SmallVector<Value> origin(steps.coordinates.begin(),
                              steps.coordinates.end());
    origin.push_back(index);
    StoreOp::create(b, entry.broadcastTo({1, 1}), steps.table, origin);
  };
  auto loop = scf::ForOp::create(b, zero, stepCount, one, ValueRange{zero});
  b.setInsertionPointToStart(loop.getBody());
  ExprValue index(b, loop.getInductionVar()),
      count(b, loop.getRegionIterArg(0));
  ExprValue unmaskedCount = isListed(locateStep(index)).select(one, zero);
  int64_t elementCount = 1;
  if (auto type = dyn_cast<RankedTensorType>(unmaskedCount.getType())) {
    elementCount = type.getNumElements();
    for (unsigned dim : {1, 0})
      if (type.getDimSize(dim) > 1)
        unmaskedCount = unmaskedCount.reduce(ReduceKind::Add, dim);
    unmaskedCount = {b, ItemOp::create(b, b.getI32Type(), unmaskedCount)};
  }
  b.createIf(unmaskedCount > 0, [&] {
    writeEntry(count + 1,
               index * 2 + (unmaskedCount < elementCount).select(one, zero));
  });
  scf::YieldOp::create(b, Value(count + minimum(unmaskedCount, 1)));
  b.setInsertionPointAfter(loop);
  writeEntry(zero, {b, loop.getResult(0)});
}

/// Returns `scores` with -inf where they are masked.
ExprValue BackwardLoop::applyMasks(ExprValue scores, const Step &step) {
  ExprValue length = tile.rows[outer].length, outerEnd = tile.first + shape[0];
  ExprValue isPartial =
      (step.first < getInnerRange(minimum(outerEnd, length) - 1).first) |
      (step.first + shape[1] > getInnerRange(tile.first).second);
  // Otherwise, rows past the length affect nothing that is stored.
  bool masksRows = op.getKvLengths() || !op.getScoreMod().empty();
  if (masksRows)
    isPartial = isPartial | (outerEnd > length);
  if (steps.table)
    isPartial = isPartial | step.isPartiallyListed;
  return maskScores(b, scores, isPartial, [&] {
    ExprValue rows = getIndices(step, outer);
    ExprValue columns = ExprValue::iota(b, 1, shape[1]);
    auto [begin, end] = getInnerRange(rows);
    if (masksRows)
      end = (rows < length).select(end, end.createConstant(0));
    ExprValue isUnmasked = columns < end - step.first;
    if (inner == kQueryAxis ? op.getCausal() : op.getWindow().has_value())
      isUnmasked = isUnmasked & (columns >= begin - step.first);
    return steps.table ? isUnmasked & isListed(step) : isUnmasked;
  });
}
