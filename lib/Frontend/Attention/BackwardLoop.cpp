//===- BackwardLoop.cpp - One tile of the gradients of attention ----------===//
//
// With P = exp(S - lse), dP = dO V^T and dS = P * (dP - delta):
//
//   dQ = dS K      dK = dS^T Q      dV = P^T dO
//
//===----------------------------------------------------------------------===//

#include "BackwardLoop.h"
#include "Derivatives.h"
#include "Dropout.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Dialect/Schedule.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace tilecore;

using std::numbers::log2e;

namespace {
/// The order in which the MMAs of a step, and the delayed ones of the previous
/// step, are issued. Each of the latter runs while threads load a result.
enum MmaOrder : uint8_t {
  kScores,
  kValueGradient,
  kProbabilityGradients,
  kScoreOperandGradient
};
} // namespace

bool tilecore::delaysMmas(AttentionOp op, const Target &target) {
  constexpr int64_t kMaxWidth = 128;
  return target.hasTmem() && getTileWidth(op.getQ()) <= kMaxWidth &&
         getTileWidth(op.getV()) <= kMaxWidth;
}

bool tilecore::mayHaveLargeLse(AttentionOp op) {
  FloatAttr cap = op.getSoftcapAttr();
  return !op.getScoreMod().empty() || !cap ||
         cap.getValueAsDouble() > kMaxExactLse;
}

ExprValue tilecore::isLargeLse(ExprValue negatedLse) {
  constexpr double kLimit = kMaxExactLse * log2e;
  return (negatedLse > kLimit) |
         ((negatedLse < -kLimit) & (negatedLse > -HUGE_VAL));
}

int64_t tilecore::getTileWidth(Value tensor) {
  int64_t headDim = cast<ShapedType>(tensor.getType()).getDimSize(3);
  return llvm::divideCeilSigned(headDim, 32) * 32;
}

int64_t BackwardTiling::getSliceWidth(Value tensor) const {
  return llvm::divideCeilSigned(getTileWidth(tensor), 32 * sliceCount) * 32;
}

BackwardLoop::BackwardLoop(TileBuilder &b, const AttentionProblem &problem,
                           const BackwardInputs &inputs, const Target &target,
                           const BackwardTiling &tiling, const OuterTile &tile,
                           const StepList &steps)
    : b(b), problem(problem), inputs(inputs), target(target), tiling(tiling),
      tile(tile), steps(steps), op(problem.op), outer(tiling.outer),
      inner(tiling.getInner()), shape(tiling.config.m, tiling.config.n),
      groupSize(divideByPositive(b, problem.heads, problem.keyHeads)) {
  countSteps();
  if (inputs.hasShifts) {
    ExprValue keyHead = outer == kKeyAxis
                            ? tile.head
                            : divideByPositive(b, tile.head, groupSize);
    hasShifts =
        ExprValue::gather(b, inputs.hasShifts, {tile.batch, keyHead}) > 0;
  }
}

/// Returns an operand with the head dimension of the input `view`.
Value BackwardLoop::getTensor(Value view) {
  return view == inputs.outGradient || view == inputs.v ? op.getV() : op.getQ();
}

/// Along the inner axis, loads only the block's slice of the columns.
Value BackwardLoop::loadRows(Value view, ScoreAxis axis, ExprValue head,
                             ExprValue first) {
  bool isSliced = axis == inner && tiling.sliceCount > 1;
  int64_t width = isSliced ? tiling.getSliceWidth(getTensor(view))
                           : getTileWidth(getTensor(view));
  auto type = RankedTensorType::get({tiling.getExtent(axis), width},
                                    op.getQ().getType().getElementType());
  ExprValue column = isSliced ? tile.slice * width : ExprValue::createI32(b, 0);
  return LoadOp::create(b, type, view,
                        ValueRange{tile.batch, head,
                                   tile.rows[axis].firstInputRow + first,
                                   column});
}

ExprValue BackwardLoop::loadStatistic(Statistic index, ExprValue head,
                                      ExprValue first) {
  auto type =
      RankedTensorType::get({1, tiling.getExtent(kQueryAxis)}, b.getF32Type());
  ExprValue row(
      b,
      LoadOp::create(b, type, inputs.statistics,
                     ValueRange{tile.batch, head, b.createI32(index),
                                tile.rows[kQueryAxis].firstInputRow + first}));
  return outer == kQueryAxis ? row.transpose() : row;
}

void BackwardLoop::loadStatistics(Scores &scores, ExprValue head,
                                  ExprValue first) {
  scores.negatedLse = loadStatistic(kNegatedLse, head, first);
  scores.delta = loadStatistic(kDelta, head, first);
}

/// Returns the transpose of the loaded tile `rows`, with all its columns.
Value BackwardLoop::transposeOperand(Value rows) {
  if (target.usesLdmatrix && tiling.sliceCount == 1)
    return ExprValue(b, rows).transpose();
  // Without transposing reads of shared memory, each orientation of a tile
  // needs its own layout there, and so its own load.
  auto load = rows.getDefiningOp<LoadOp>();
  Value view = TileBuilder(load->getParentOfType<LaunchOp>())
                   .permute(load.getView(), {0, 1, 3, 2});
  SmallVector<Value> origin = load.getOrigin();
  TileBuilder loadBuilder(load);
  origin[3] = std::exchange(origin[2], loadBuilder.createI32(0));
  Coord transposed(getTileWidth(getTensor(load.getView())), shape[1]);
  return LoadOp::create(loadBuilder, load.getType().clone(transposed), view,
                        origin);
}

/// Returns the scores `lhs * rhs^T`. `order` is as in `#tile.op_schedule`.
ExprValue BackwardLoop::multiplyRows(Value lhs, Value rhs, int64_t order) {
  rhs = transposeOperand(rhs);
  auto mma = MmaOp::create(
      b, lhs, rhs, b.createZeros(RankedTensorType::get(shape, b.getF32Type())));
  OpSchedule{.stage = 0, .order = order}.setOn(mma);
  return {b, mma};
}

/// Returns `acc + lhs * rows`. A delayed MMA holds the slot of `rows` in a ring
/// of `slotCount`.
ExprValue BackwardLoop::accumulate(Value lhs, Value rows, Value acc,
                                   int64_t order, int64_t slotCount) {
  auto mma = MmaOp::create(b, lhs, rows, acc);
  // One warpgroup then computes while another uses the tensor cores.
  OpSchedule schedule{.stage = 0, .ordered = b.getBoolAttr(outer == kKeyAxis)};
  if (delaysMmas(op, target)) {
    schedule = {.stage = 1, .order = order};
    setScheduleField(rows.getDefiningOp(), &OpSchedule::stage, 1 - slotCount);
  }
  schedule.setOn(mma);
  return {b, mma};
}

ExprValue BackwardLoop::truncate(ExprValue tile) {
  Type type = tile.getTypeWithElement(op.getQ().getType().getElementType());
  return {b, arith::TruncFOp::create(b, type, tile)};
}

ExprValue BackwardLoop::applyDropout(ExprValue tile, const Scores &scores) {
  return scores.isKept ? scores.isKept.select(tile, tile.createConstant(0))
                       : tile;
}

static ExprValue buildFma(TileBuilder &b, ExprValue x, double factor,
                          ExprValue addend) {
  SmallVector<Value> terms =
      ExprValue::broadcastTogether({x, x.createConstant(factor), addend});
  return {b, math::FmaOp::create(b, terms[0], terms[1], terms[2])};
}

/// Returns the scores before the masks, given `q * k`. They lack
/// `scores.factor`.
ExprValue BackwardLoop::modifyScores(ExprValue products, const Step &step,
                                     Scores &scores) {
  double scale = op.getScoreScale();
  if (FloatAttr cap = op.getSoftcapAttr()) {
    products = scores.tanh = applySoftcap(b, op, products);
    scale = cap.getValueAsDouble();
  }
  if (op.getScoreMod().empty()) {
    // A masked score must stay -inf.
    if (!(scale > 0x1p-100))
      products = products * std::exchange(scale, 1);
    scores.factor = scale;
    return products;
  }
  ExprValue queries = getIndices(step, kQueryAxis);
  ExprValue keys = getIndices(step, kKeyAxis);
  scores.unmodified = products * scale;
  scores.modified = applyModifier(op.getScoreMod(),
                                  {scores.unmodified, tile.sequence, step.head,
                                   queries, keys},
                                  b, problem.host)
                        .broadcastTo(shape);
  allowFusedAdds(scores.unmodified);
  for (Operation &modifierOp : llvm::make_range(
           std::next(Value(scores.unmodified).getDefiningOp()->getIterator()),
           b.getInsertionPoint()))
    scores.modifierOps.push_back(&modifierOp);
  return scores.modified;
}

ExprValue BackwardLoop::shiftScores(ExprValue scores, const Step &step) {
  if (!hasShifts)
    return scores;
  return transformIf(b, hasShifts, scores, [&] {
    ExprValue shifts = ExprValue::gather(
        b, inputs.statistics,
        {tile.batch, step.head, ExprValue::createI32(b, kShift),
         tile.rows[kQueryAxis].firstInputRow + getIndices(step, kQueryAxis)});
    // Another launch may have rounded the maximum differently.
    ExprValue limits = equals(shifts, 0).select(shifts.createConstant(HUGE_VAL),
                                                shifts.createConstant(0));
    return (scores - shifts).apply<arith::MinimumFOp>(limits);
  });
}

static ExprValue buildExp2(TileBuilder &b, ExprValue x) {
  return {b, math::Exp2Op::create(b, x, arith::FastMathFlags::afn)};
}

void BackwardLoop::computeProbabilityGradients(Scores &scores) {
  if (!scores.probabilityGradients)
    scores.probabilityGradients = multiplyRows(
        outerValues.valueOperand, scores.valueOperand, kProbabilityGradients);
}

BackwardLoop::Scores BackwardLoop::computeProbabilities(const Step &step,
                                                        bool needsGradients) {
  Scores scores = outerValues;
  bool isOverKeys = inner == kKeyAxis;
  ExprValue head =
      isOverKeys ? divideByPositive(b, step.head, groupSize) : step.head;
  scores.scoreOperand =
      loadRows(isOverKeys ? inputs.k : inputs.q, inner, head, step.first);
  auto loadValueOperand = [&] {
    scores.valueOperand = loadRows(isOverKeys ? inputs.v : inputs.outGradient,
                                   inner, head, step.first);
  };
  if (!delaysMmas(op, target))
    loadValueOperand();
  if (!isOverKeys)
    loadStatistics(scores, head, step.first);
  ExprValue products =
      multiplyRows(outerValues.scoreOperand, scores.scoreOperand, kScores);
  // A wgmma runs during the soft cap, the masks and the exponentials, but not
  // during reads of global memory.
  bool modifiesEarly = mayHaveLargeLse(op) || steps.table;
  if (modifiesEarly)
    products = shiftScores(modifyScores(products, step, scores), step);
  if (steps.table)
    products = applyMasks(products, step);
  // A later load has its own ring, whose slots the delayed MMA does not hold.
  if (delaysMmas(op, target))
    loadValueOperand();
  if (needsGradients && target.hasAsyncRegisterAccumulator())
    computeProbabilityGradients(scores);
  if (!modifiesEarly)
    products = modifyScores(products, step, scores);
  scores.masked = steps.table ? products : applyMasks(products, step);
  scores.probabilities = buildExp2(
      b, buildFma(b, scores.masked, scores.factor * log2e, scores.negatedLse));
  TileDialect::FiniteAttrHelper(b.getContext())
      .setAttr(Value(scores.probabilities).getDefiningOp(), b.getUnitAttr());
  if (op.getDropoutSeed())
    scores.isKept = buildDropoutMask(b, op, problem.host, tile.sequence,
                                     step.head, getIndices(step, kQueryAxis),
                                     getIndices(step, kKeyAxis));
  return scores;
}

/// Returns the gradients of the scores that the softmax takes.
ExprValue BackwardLoop::computeModifiedGradients(Scores &scores) {
  computeProbabilityGradients(scores);
  ExprValue gradients = applyDropout(scores.probabilityGradients, scores);
  if (scores.isKept)
    gradients = gradients * getDropoutScale(op);
  return scores.probabilities * (gradients - scores.delta);
}

/// A `score_mod` need not have a finite derivative where it is masked.
static ExprValue zeroWhereMasked(ExprValue gradients, ExprValue probabilities) {
  return equals(probabilities, 0)
      .select(gradients.createConstant(0), gradients);
}

/// Returns the gradients of `q * k * scale`, as an MMA operand.
ExprValue BackwardLoop::computeScoreGradients(Scores &scores) {
  ExprValue gradients = computeModifiedGradients(scores);
  if (scores.modified) {
    auto isScore = [&](Value value) {
      return value == Value(scores.unmodified);
    };
    ExprValue propagated = buildGradients(b, scores.modifierOps,
                                          scores.modified, gradients, isScore)
                               .lookup(scores.unmodified);
    if (!propagated)
      gradients = gradients * 0;
    else if (Value(propagated) != Value(gradients))
      gradients = zeroWhereMasked(propagated, scores.probabilities);
  }
  // A NaN in the V of an unlisted block must not reach the listed ones.
  if (std::optional<ArrayRef<int64_t>> size = op.getBlockSize();
      size &&
      ((*size)[outer] % shape[0] != 0 || (*size)[inner] % shape[1] != 0))
    gradients = zeroWhereMasked(gradients, scores.probabilities);
  if (scores.tanh)
    gradients =
        gradients * (scores.tanh.createConstant(1) - scores.tanh * scores.tanh);
  return truncate(gradients);
}

/// Returns zeros for the block's gradient of `tensor`.
Value BackwardLoop::createAccumulator(Value tensor) {
  return b.createZeros(RankedTensorType::get(
      {shape[0], tiling.getSliceWidth(tensor)}, b.getF32Type()));
}

/// Builds the loop that carries `accumulators`, and returns its results.
ValueRange BackwardLoop::buildLoop(
    SmallVector<Value> accumulators, bool needsGradients,
    function_ref<void(Scores &, MutableArrayRef<Value>)> buildStep) {
  bool ownsQueries = outer == kQueryAxis;
  outerValues.scoreOperand =
      loadRows(ownsQueries ? inputs.q : inputs.k, outer, tile.head, tile.first);
  outerValues.valueOperand =
      loadRows(ownsQueries ? inputs.outGradient : inputs.v, outer, tile.head,
               tile.first);
  // A larger operand stays in shared memory, to leave registers for the loop.
  constexpr int64_t kMaxOperandElementsPerLane = 64;
  if (const Atom &atom = target.getDefaultAtom();
      !target.usesLdmatrix &&
      getTileWidth(op.getQ()) / atom.getK() * atom.a.getExtent(Axis::Register) >
          kMaxOperandElementsPerLane)
    setScheduleField(outerValues.scoreOperand.getDefiningOp(),
                     &OpSchedule::stage, 0);
  if (ownsQueries)
    loadStatistics(outerValues, tile.head, tile.first);
  ExprValue zero = ExprValue::createI32(b, 0);
  ExprValue count = steps.table ? readStepList(zero) : stepCount;
  auto loop =
      scf::ForOp::create(b, zero, count, b.createI32(1), accumulators,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Scores scores = computeProbabilities(
      readStep({b, loop.getInductionVar()}, count), needsGradients);
  accumulators.assign(loop.getRegionIterArgs().begin(),
                      loop.getRegionIterArgs().end());
  buildStep(scores, accumulators);
  scf::YieldOp::create(b, accumulators);
  return loop.getResults();
}

StatisticColumns BackwardLoop::buildShiftedStatistics() {
  constexpr double kMaxFloat = std::numeric_limits<float>::max();
  auto createColumn = [&](double value) {
    return ExprValue::createF32(b, value).broadcastTo({shape[0], 1});
  };
  double factor = 1;
  ValueRange results = buildLoop(
      {createColumn(-kMaxFloat), createColumn(0)}, /*needsGradients=*/false,
      [&](Scores &scores, MutableArrayRef<Value> state) {
        factor = scores.factor;
        ExprValue previousMax(b, state[0]);
        ExprValue rowMax = maximum(
            previousMax, scores.masked.reduce(ReduceKind::MaxNumber, 1));
        auto getProbabilities = [&](ExprValue x) {
          return buildExp2(b, (x - rowMax) * (factor * log2e));
        };
        state[0] = rowMax;
        state[1] = getProbabilities(previousMax) * ExprValue(b, state[1]) +
                   getProbabilities(scores.masked).reduce(ReduceKind::Add, 1);
      });
  ExprValue rowMax(b, results[0]), sinkExponent = createColumn(-kMaxFloat);
  Value sinks = problem.getOptionalView(op.getSinks());
  if (sinks) {
    ExprValue sink = ExprValue::gather(b, sinks, tile.head);
    sinkExponent = minimum(
        maximum((sink - rowMax * factor) * log2e, -kMaxFloat), kMaxFloat);
  }
  ExprValue keyExponent(b, math::Log2Op::create(b, results[1]));
  ExprValue larger = maximum(keyExponent, sinkExponent);
  ExprValue sum =
      buildExp2(b, keyExponent - larger) + buildExp2(b, sinkExponent - larger);
  ExprValue lse = larger + ExprValue(b, math::Log2Op::create(b, sum));

  ExprValue isLarge = isLargeLse(outerValues.negatedLse);
  StatisticColumns columns{{kNegatedLse, lse * -1}, {kShift, rowMax}};
  if (sinks)
    columns.emplace_back(kSinkExponent, sinkExponent - lse);
  for (auto &[index, column] : columns)
    column =
        isLarge.select(column, loadStatistic(index, tile.head, tile.first));
  return columns;
}

ExprValue BackwardLoop::buildQueryGradient() {
  ValueRange results =
      buildLoop({createAccumulator(op.getQ())}, /*needsGradients=*/true,
                [&](Scores &scores, MutableArrayRef<Value> accumulators) {
                  accumulators[0] =
                      accumulate(computeScoreGradients(scores),
                                 scores.scoreOperand, accumulators[0],
                                 kScoreOperandGradient, kScoreOperandSlots);
                });
  return ExprValue(b, results[0]) * op.getScoreScale();
}

std::pair<ExprValue, ExprValue> BackwardLoop::buildKeyGradients(bool needsK,
                                                                bool needsV) {
  SmallVector<Value> zeros;
  if (needsK)
    zeros.push_back(createAccumulator(op.getK()));
  if (needsV)
    zeros.push_back(createAccumulator(op.getV()));
  auto buildStep = [&](Scores &scores, MutableArrayRef<Value> accumulators) {
    // With tensor memory, loading dP early frees its slot for the next scores.
    if (needsK)
      computeProbabilityGradients(scores);
    ExprValue probabilities =
        truncate(applyDropout(scores.probabilities, scores));
    ExprValue gradients = needsK ? computeScoreGradients(scores) : ExprValue();
    if (needsV)
      accumulators.back() =
          accumulate(probabilities, scores.valueOperand, accumulators.back(),
                     kValueGradient, kValueOperandSlots);
    if (needsK)
      accumulators.front() =
          accumulate(gradients, scores.scoreOperand, accumulators.front(),
                     kScoreOperandGradient, kScoreOperandSlots);
  };
  ValueRange results = buildLoop(zeros, needsK, buildStep);
  return {needsK ? ExprValue(b, results.front()) * op.getScoreScale()
                 : ExprValue(),
          needsV ? ExprValue(b, results.back()) * getDropoutScale(op)
                 : ExprValue()};
}

void BackwardLoop::buildReadGradients(ArrayRef<Value> views,
                                      ReadVisitor visitRead) {
  auto isRead = [&](Value value) {
    auto read = value.getDefiningOp<GatherOp>();
    return read && llvm::is_contained(views, read.getView());
  };
  buildLoop({}, /*needsGradients=*/true,
            [&](Scores &scores, MutableArrayRef<Value>) {
              for (auto [read, gradients] :
                   buildGradients(b, scores.modifierOps, scores.modified,
                                  computeModifiedGradients(scores), isRead))
                visitRead(read.getDefiningOp<GatherOp>(),
                          zeroWhereMasked(gradients, scores.probabilities));
            });
}
