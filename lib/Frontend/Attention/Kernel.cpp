//===- Kernel.cpp - One tile of attention ---------------------------------===//

#include "Kernel.h"
#include "Checks.h"
#include "Dropout.h"
#include "KeyTile.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Transforms/Assertions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// The keys of one loop iteration.
struct KeyBlock {
  /// The first key that the iteration attends to.
  ExprValue start;
  KeyTile tile;
  /// Whether the `mask_mod` may mask any of the keys.
  ExprValue needsMaskMod;
};

class LoopBuilder {
public:
  LoopBuilder(TileBuilder &b, const AttentionProblem &problem,
              const AttentionRows &rows)
      : b(b), problem(problem), rows(rows), op(problem.op), tile(problem.tile),
        diagonal(rows.keys - rows.queries),
        scoreFactor(readScales({op.getQScale(), op.getKScale()})) {}

  AttentionAccumulators build();
  void buildChecks(ArrayRef<OpOperand *> indices, Value usedPages);

private:
  Value startSoftmax();
  std::pair<ExprValue, ExprValue> getBlockRange();
  std::pair<ExprValue, ExprValue> getStepRange(ExprValue &nextBlock);
  ExprValue readBlockList(Value list, ArrayRef<ExprValue> trailingIndices);
  KeyBlock locateKeyBlock(ExprValue step, ExprValue &nextBlock);
  ExprValue readScales(ArrayRef<Value> tensors);
  ExprValue computeScores(KeyBlock &keys);
  ExprValue applyScoreMod(ExprValue scores, const KeyBlock &keys,
                          IndexVisitor visitIndex = nullptr);
  ExprValue applyMaskMod(const KeyBlock &keys,
                         IndexVisitor visitIndex = nullptr);
  ExprValue isInKeyRange(const KeyBlock &keys);
  ExprValue applyMasks(ExprValue scores, const KeyBlock &keys);
  ExprValue getWindow() { return problem.getWindow(b); }
  /// Returns the first key in the window of `query`, which may be negative.
  ExprValue getWindowStart(ExprValue query) {
    return maximum(query + diagonal, 0) - getWindow() + 1;
  }
  Value getZeros(int64_t columns) {
    return b.createZeros(
        RankedTensorType::get({tile[0], columns}, b.getF32Type()));
  }
  MaskSummary::Suffix lookupMaskSummary(ExprValue block) {
    return rows.summary->lookup(b, rows.batch, rows.head,
                                rows.firstQuery / tile[0], block);
  }

  TileBuilder &b;
  const AttentionProblem &problem;
  const AttentionRows &rows;
  AttentionOp op;
  Coord tile;
  /// Query i is aligned with key i + diagonal.
  ExprValue diagonal;
  /// The product of `q_scale` and `k_scale`, or null.
  ExprValue scoreFactor;
};
} // namespace

ViewType tilecore::getDynamicView(unsigned rank, Type element,
                                  int64_t alignment) {
  return ViewType::getGlobal(SmallVector<int64_t>(rank, ShapedType::kDynamic),
                             element, rank - 1, alignment);
}

ExprValue AttentionProblem::getWindow(TileBuilder &b) const {
  return ExprValue::createI32(
      b, std::min<int64_t>(AttentionOp(op).getWindowAttr().getInt(), 1 << 30));
}

/// Returns the factor of the scores after the soft cap's tanh, if there is one.
static double getOuterScale(AttentionOp op) {
  FloatAttr cap = op.getSoftcapAttr();
  return cap ? cap.getValueAsDouble() : op.getScoreScale();
}

/// Returns true if the softmax applies the magnitude of the outer scale.
static bool defersScale(AttentionOp op) {
  return op.getScoreMod().empty() && getOuterScale(op) != 0;
}

Value AttentionProblem::getSoftmaxScale(TileBuilder &b) const {
  return defersScale(op) ? ExprValue::createF32(b, std::abs(getOuterScale(op)))
                         : ExprValue();
}

ExprValue
AttentionProblem::readBlockList(TileBuilder &b, Value list,
                                SmallVector<ExprValue> indices) const {
  for (unsigned dim : {0, 1})
    indices[dim] = minimum(indices[dim], getSize(b, list, dim) - 1);
  return ExprValue::gather(b, getOptionalView(list), indices);
}

static ExprValue maskUnless(ExprValue isUnmasked, ExprValue scores) {
  return isUnmasked.select(
      scores, scores.createConstant(-std::numeric_limits<double>::infinity()));
}

ExprValue tilecore::transformIf(TileBuilder &b, ExprValue condition,
                                ExprValue tile,
                                function_ref<ExprValue()> buildTransformed) {
  auto branch = scf::IfOp::create(b, tile.getType(), condition,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, Value(tile));
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, Value(buildTransformed()));
  return {b, branch.getResult(0)};
}

ExprValue tilecore::maskScores(TileBuilder &b, ExprValue scores,
                               ExprValue isPartial,
                               function_ref<ExprValue()> buildIsUnmasked) {
  return transformIf(b, isPartial, scores,
                     [&] { return maskUnless(buildIsUnmasked(), scores); });
}

Value LoopBuilder::startSoftmax() {
  ExprValue sink;
  if (Value sinks = problem.getOptionalView(op.getSinks())) {
    sink = ExprValue::gather(b, sinks, rows.head);
    if (rows.splitCount)
      sink = maskUnless(rows.splitCount < 2, sink);
    sink = sink.broadcastTo({tile[0], 1});
  }
  return SoftmaxStartOp::create(
      b, SoftmaxType::get(b.getContext(), tile[0], false), sink);
}

/// Returns the range of key blocks outside which all keys are masked.
std::pair<ExprValue, ExprValue> LoopBuilder::getBlockRange() {
  ExprValue begin = ExprValue::createI32(b, 0), end = rows.keys;
  auto [firstQuery, lastQuery] =
      rows.clusterQueries.value_or(std::pair(rows.firstQuery, rows.lastQuery));
  if (op.getCausal())
    end = maximum(minimum(end, lastQuery + diagonal + 1), 0);
  if (op.getWindow())
    begin = maximum(getWindowStart(firstQuery), 0) / tile[1];
  end = maximum(ceilDiv(end, tile[1]), begin);
  if (!rows.splitCount)
    return {begin, end};
  ExprValue blocksPerSplit =
      divideByPositive(b, end - begin + (rows.splitCount - 1), rows.splitCount);
  begin = begin + blocksPerSplit * rows.splitIndex;
  return {begin, minimum(end, begin + blocksPerSplit)};
}

/// Returns the loop bounds, and sets `nextBlock` to the first key block.
std::pair<ExprValue, ExprValue>
LoopBuilder::getStepRange(ExprValue &nextBlock) {
  auto [begin, end] = getBlockRange();
  nextBlock = begin;
  if (op.getBlockSize()) {
    ExprValue count =
        minimum(maximum(readBlockList(op.getBlockCounts(), {}), 0),
                problem.getSize(b, op.getBlockIndices(), 3));
    return {ExprValue::createI32(b, 0),
            count * ((*op.getBlockSize())[1] / tile[1])};
  }
  if (!rows.summary)
    return {begin, end};
  ExprValue totalCount = lookupMaskSummary(begin).count;
  return {ExprValue::createI32(b, 0),
          totalCount - lookupMaskSummary(end).count};
}

ExprValue LoopBuilder::readBlockList(Value list,
                                     ArrayRef<ExprValue> trailingIndices) {
  SmallVector<ExprValue> indices{rows.batch, rows.head,
                                 rows.firstQuery / (*op.getBlockSize())[0]};
  llvm::append_range(indices, trailingIndices);
  return problem.readBlockList(b, list, indices);
}

KeyBlock LoopBuilder::locateKeyBlock(ExprValue step, ExprValue &nextBlock) {
  KeyBlock keys;
  if (op.getBlockSize()) {
    int64_t size = (*op.getBlockSize())[1], steps = size / tile[1];
    ExprValue index = readBlockList(op.getBlockIndices(), step / steps);
    // A block that does not exist becomes the one past the end.
    ExprValue endBlock = ceilDiv(rows.keys, size);
    index = (index < 0).select(endBlock, minimum(index, endBlock));
    keys.start = index * size + step % steps * tile[1];
  } else if (rows.summary) {
    MaskSummary::Suffix next = lookupMaskSummary(nextBlock);
    keys.start = next.first * tile[1];
    keys.needsMaskMod = next.isPartial;
    nextBlock = next.first + 1;
  } else {
    keys.start = step * tile[1];
  }
  if (!op.getMaskMod().empty() && !keys.needsMaskMod)
    keys.needsMaskMod = equals(step, step);
  keys.tile = KeyTile(b, problem, rows, keys.start,
                      op.getWindow() && op.getPageTable()
                          ? getWindowStart(rows.firstQuery)
                          : ExprValue());
  return keys;
}

/// Returns the product of the rows' scales in those of `tensors` that are not
/// null, or null.
ExprValue LoopBuilder::readScales(ArrayRef<Value> tensors) {
  ExprValue product;
  for (Value tensor : tensors) {
    if (!tensor)
      continue;
    ExprValue scale =
        problem.readBlockList(b, tensor, {rows.batch, rows.keyHead});
    product = product ? product * scale : scale;
  }
  return product;
}

void tilecore::allowFusedAdds(Value product) {
  auto multiply = product.getDefiningOp<arith::MulFOp>();
  if (!multiply)
    return;
  multiply.setFastmath(arith::FastMathFlags::contract);
  for (Operation *user : product.getUsers())
    llvm::TypeSwitch<Operation *>(user).Case<arith::AddFOp, arith::SubFOp>(
        [](auto add) {
          add.setFastmath(add.getFastmath() | arith::FastMathFlags::contract);
        });
}

ExprValue tilecore::applySoftcap(TileBuilder &b, AttentionOp op,
                                 ExprValue scores) {
  // A larger cap would magnify the error of the hardware's tanh.
  constexpr double kMaxApproximatedCap = 128;
  constexpr double kMaxFloat = std::numeric_limits<float>::max();
  double cap = getOuterScale(op);
  return {b, math::TanhOp::create(b,
                                  scores * std::clamp(op.getScoreScale() / cap,
                                                      -kMaxFloat, kMaxFloat),
                                  cap <= kMaxApproximatedCap
                                      ? arith::FastMathFlags::afn
                                      : arith::FastMathFlags::none)};
}

/// Returns the scores before the `score_mod` and the softmax's scale.
ExprValue LoopBuilder::computeScores(KeyBlock &keys) {
  Value k = ExprValue(b, keys.tile.loadKeys()).transpose();
  ExprValue scores(b, MmaOp::create(b, rows.q, k, getZeros(tile[1])));
  if (scoreFactor)
    scores = scores * scoreFactor;
  if (op.getSoftcap())
    scores = applySoftcap(b, op, scores);
  double scale = getOuterScale(op);
  if (!defersScale(op))
    return scores * scale;
  return scale < 0 ? ExprValue(b, arith::NegFOp::create(b, scores)) : scores;
}

ExprValue LoopBuilder::applyScoreMod(ExprValue scores, const KeyBlock &keys,
                                     IndexVisitor visitIndex) {
  if (op.getScoreMod().empty())
    return scores;
  ExprValue key = keys.tile.getIndices();
  ExprValue modified = applyModifier(
      op.getScoreMod(), {scores, rows.batch, rows.head, rows.query, key}, b,
      problem.host, visitIndex);
  allowFusedAdds(scores);
  return modified.broadcastTo(tile);
}

ExprValue LoopBuilder::applyMaskMod(const KeyBlock &keys,
                                    IndexVisitor visitIndex) {
  ExprValue key = keys.tile.getIndices();
  return applyModifier(op.getMaskMod(),
                       {rows.batch, rows.head, rows.query, key}, b,
                       problem.host, visitIndex);
}

/// Returns where the length, the causal mask and the window leave a key
/// unmasked.
ExprValue LoopBuilder::isInKeyRange(const KeyBlock &keys) {
  ExprValue offsets = keys.tile.getOffsets(), origin = keys.tile.getOrigin();
  ExprValue endKey = rows.keys, firstKey = keys.start;
  if (op.getCausal())
    endKey = minimum(endKey, rows.query + diagonal + 1);
  if (op.getWindow())
    firstKey = maximum(firstKey, getWindowStart(rows.query));
  ExprValue isUnmasked = offsets < endKey - origin;
  if (op.getWindow() || keys.tile.isClamped())
    isUnmasked = isUnmasked & (offsets >= firstKey - origin);
  return isUnmasked;
}

ExprValue LoopBuilder::applyMasks(ExprValue scores, const KeyBlock &keys) {
  ExprValue end = keys.start + tile[1];
  ExprValue isPartial = end > rows.keys;
  if (op.getCausal())
    isPartial = isPartial | (end > rows.firstQuery + diagonal + 1);
  if (op.getWindow())
    isPartial =
        isPartial | (rows.lastQuery + diagonal - keys.start >= getWindow());
  if (keys.needsMaskMod)
    isPartial = isPartial | keys.needsMaskMod;
  return maskScores(b, scores, isPartial, [&] {
    ExprValue isUnmasked = isInKeyRange(keys);
    return keys.needsMaskMod ? isUnmasked & applyMaskMod(keys) : isUnmasked;
  });
}

AttentionAccumulators LoopBuilder::build() {
  ExprValue nextBlock;
  auto [begin, end] = getStepRange(nextBlock);
  SmallVector<Value> carried{getZeros(problem.valueColumns), startSoftmax(),
                             nextBlock};
  if (rows.splitCount)
    carried.push_back(
        ExprValue::createF32(b, -std::numeric_limits<double>::infinity())
            .broadcastTo({tile[0], 1}));
  auto loop = scf::ForOp::create(b, begin, end, b.createI32(1), carried);
  b.setInsertionPointToStart(loop.getBody());
  nextBlock = {b, loop.getRegionIterArg(2)};
  KeyBlock keys = locateKeyBlock({b, loop.getInductionVar()}, nextBlock);
  ExprValue scores = applyMasks(applyScoreMod(computeScores(keys), keys), keys);
  if (rows.splitCount)
    carried[3] = maximum({b, loop.getRegionIterArg(3)},
                         scores.reduce(ReduceKind::MaxNumber, 1));

  auto step = SoftmaxStepOp::create(b, scores, loop.getRegionIterArg(1),
                                    problem.getSoftmaxScale(b), /*lazy=*/true);
  ExprValue weights(b, step.getWeights());
  if (op.getDropoutSeed())
    weights = buildDropoutMask(b, op, problem.host, rows.batch, rows.head,
                               rows.query, keys.tile.getIndices())
                  .select(weights, weights.createConstant(0));
  Value probabilities = arith::TruncFOp::create(
      b, scores.getTypeWithElement(getElementTypeOrSelf(op.getOut())), weights);
  Value acc = SoftmaxRescaleOp::create(b, loop.getRegionIterArg(0),
                                       step.getCorrection());
  carried[0] = MmaOp::create(b, probabilities, keys.tile.loadValues(), acc);
  carried[1] = step.getNext();
  carried[2] = nextBlock;
  scf::YieldOp::create(b, carried);
  b.setInsertionPointAfter(loop);
  ExprValue result(b, loop.getResult(0));
  if (ExprValue scale = readScales({op.getVScale()}))
    result = result * scale;
  if (op.getDropoutSeed())
    result = result * getDropoutScale(op);
  return {result, loop.getResult(1),
          rows.splitCount ? loop.getResult(3) : Value()};
}

void LoopBuilder::buildChecks(ArrayRef<OpOperand *> indices, Value usedPages) {
  ExprValue nextBlock;
  auto [begin, end] = getStepRange(nextBlock);
  auto loop = scf::ForOp::create(b, begin, end, b.createI32(1));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  KeyBlock keys = locateKeyBlock({b, loop.getInductionVar()}, nextBlock);
  ExprValue isUsed = isInKeyRange(keys) & (rows.query < rows.queries);
  auto checkIndex = [&](OpOperand &index, ExprValue isOutOfRange) {
    if (llvm::is_contained(indices, &index))
      assertNoViolation(b, isUsed & isOutOfRange, formatIndexError(index));
  };
  if (keys.needsMaskMod) {
    ExprValue isUnmasked = applyMaskMod(keys, checkIndex);
    isUsed = isUsed & isUnmasked;
  }
  if (usedPages)
    recordUsedPages(b, problem, rows.batch,
                    keys.tile.getIndices() / op.getK().getType().getDimSize(2),
                    isUsed, usedPages);
  applyScoreMod(rows.q ? computeScores(keys) : ExprValue::createF32(b, 0), keys,
                checkIndex);
}

AttentionAccumulators
tilecore::buildAttentionLoop(TileBuilder &b, const AttentionProblem &problem,
                             const AttentionRows &rows) {
  return LoopBuilder(b, problem, rows).build();
}

void tilecore::buildIndexCheckLoop(TileBuilder &b,
                                   const AttentionProblem &problem,
                                   const AttentionRows &rows,
                                   ArrayRef<OpOperand *> indices,
                                   Value usedPages) {
  LoopBuilder(b, problem, rows).buildChecks(indices, usedPages);
}
