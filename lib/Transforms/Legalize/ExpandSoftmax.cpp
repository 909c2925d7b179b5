//===- ExpandSoftmax.cpp - Online softmax as arithmetic -------------------===//
//
// A state becomes two columns: each row's maximum unscaled score, and its sum
// of probabilities relative to that maximum. If the module has sinks, a third
// column holds the sink, which the first may be unable to represent.
//
//===----------------------------------------------------------------------===//

#include "tilecore/Dialect/Division.h"
#include "tilecore/Transforms/Passes.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/DialectConversion.h"

#include <numbers>

namespace tilecore {
#define GEN_PASS_DEF_EXPANDSOFTMAX
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

using Results = SmallVector<SmallVector<Value>>;
template <typename OpT>
using Operands = typename OpConversionPattern<OpT>::OneToNOpAdaptor;

static constexpr double kInfinity = std::numeric_limits<double>::infinity();
static constexpr double kMaxFloat = std::numeric_limits<float>::max();
/// A scale is applied in the exponent if its magnitude is in [1 / this, this].
static constexpr double kMaxDeferredScale = 0x1p32;
/// Up to this magnitude, rounding an exponent to f32 changes it by at most 8.
/// Above it, the exponents of different scores differ by at least 16.
static constexpr double kMaxRoundedExponent = 0x1p28;

namespace {
/// How the states of one type in one launch relate scores to exponents of 2.
/// The values are f32 scalars.
struct Scaling {
  /// `multiplier * unit` is the scale that all steps share, or 1 if they share
  /// none. `unit` is positive, and `multiplier` is usually 1.
  Value multiplier, unit, inverseUnit;
  /// Converts a score to an exponent of 2.
  Value factor;
  /// `kLazyBits` and `kMaxRoundedExponent`, in units of scores.
  Value rescaleThreshold, maxRoundedScore;
  bool sharesScale = false;
  /// True if each exponent is one fma. All probabilities of a row then have a
  /// common factor in [2^-8, 2^8], which only conditional rescaling allows.
  bool usesFma = false;
};

using ScalingKey = std::pair<Operation *, Type>;
using Scalings = DenseMap<ScalingKey, Scaling>;

/// Builds exponents of 2 relative to each row's maximum.
class ExponentBuilder {
public:
  ExponentBuilder(TileBuilder &b, const Scaling &scaling, ExprValue maxScore);

  ExprValue getForScores(ExprValue scores) const;
  /// Returns the exponent that rescales probabilities relative to
  /// `previousMax`.
  ExprValue getForCorrection(ExprValue previousMax) const;

private:
  TileBuilder &b;
  bool usesFma;
  ExprValue reference, factor, offset;
};
} // namespace

static double getBitsPerUnit(SoftmaxType type) {
  return type.getBase2() ? 1 : std::numbers::log2e;
}

static ExprValue buildExp2(TileBuilder &b, ExprValue x) {
  return {b, math::Exp2Op::create(b, x, arith::FastMathFlags::afn)};
}

static ExprValue buildAbs(TileBuilder &b, ExprValue x) {
  return {b, b.createOrFold<math::AbsFOp>(x)};
}

ExponentBuilder::ExponentBuilder(TileBuilder &b, const Scaling &scaling,
                                 ExprValue maxScore)
    : b(b), usesFma(scaling.usesFma),
      // With a finite reference, a row of only -inf has probabilities of 0, not
      // NaN.
      reference(usesFma ? maxScore : maximum(maxScore, -kMaxFloat)),
      factor(b, scaling.factor) {
  if (!usesFma)
    return;
  // If the rounding error of a row's offset would be too large, only scores
  // that equal the maximum have a nonzero probability. Any factor is then valid
  // that separates the other scores and makes the offset exact and finite. From
  // 2^27 upward, f32 values are at least 16 apart.
  ExprValue magnitude = buildAbs(b, reference),
            exactFactor = factor.createConstant(1);
  if (APFloat constant(0.0F);
      !matchPattern(factor, m_ConstantFloat(&constant)) ||
      constant.convertToFloat() > 2)
    exactFactor =
        (magnitude < 0x1p27).select(factor.createConstant(0x1p64), exactFactor);
  factor = (magnitude > ExprValue(b, scaling.maxRoundedScore))
               .select(exactFactor, factor);
  offset = reference * factor;
}

ExprValue ExponentBuilder::getForScores(ExprValue scores) const {
  if (!usesFma)
    return (scores - reference) * factor;
  SmallVector<Value> terms = ExprValue::broadcastTogether(
      {scores, factor, {b, arith::NegFOp::create(b, offset)}});
  return {b, math::FmaOp::create(b, terms[0], terms[1], terms[2])};
}

ExprValue ExponentBuilder::getForCorrection(ExprValue previousMax) const {
  // The product is rounded, as the earlier offset was.
  return usesFma ? previousMax * factor - offset : getForScores(previousMax);
}

/// Returns `scores * multiplier`, in which -inf stays -inf.
static ExprValue multiplyScores(TileBuilder &b, ExprValue scores,
                                ExprValue multiplier) {
  auto buildProduct = [&] {
    return equals(scores, -kInfinity).select(scores, scores * multiplier);
  };
  ExprValue isOne = equals(multiplier, 1);
  if (std::optional<int64_t> constant = getConstantIntValue(Value(isOne)))
    return *constant != 0 ? scores : buildProduct();
  auto branch =
      scf::IfOp::create(b, scores.getType(), isOne, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, Value(scores));
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, Value(buildProduct()));
  return {b, branch.getResult(0)};
}

/// Returns the score that the scale turns into `sink`, finite if `sink` is.
static ExprValue unscaleSink(TileBuilder &b, const Scaling &scaling,
                             ExprValue sink) {
  ExprValue score = sink * ExprValue(b, scaling.inverseUnit);
  return (buildAbs(b, sink) < kInfinity)
      .select(minimum(maximum(score, -kMaxFloat), kMaxFloat), sink);
}

static Results expandOp(TileBuilder &b, SoftmaxStartOp op,
                        Operands<SoftmaxStartOp> in, const Scaling &scaling) {
  Coord shape(op.getType().getRows(), 1);
  auto createColumn = [&](double value) {
    return ExprValue::createF32(b, value).broadcastTo(shape);
  };
  // Lazy steps start from a finite maximum, which saves each of them a clamp.
  // The others give an exact correction, which is 0 for an empty state.
  double lowestMax = scaling.usesFma ? -kMaxFloat : -kInfinity;
  if (!op.getSink())
    return {
        {createColumn(lowestMax), createColumn(0), createColumn(-kInfinity)}};
  ExprValue sink(b, in.getSink().front());
  ExprValue score = unscaleSink(b, scaling, sink);
  ExprValue rowMax = maximum(score, lowestMax);
  return {
      {rowMax,
       buildExp2(b, ExponentBuilder(b, scaling, rowMax).getForScores(score)),
       sink}};
}

static Results expandOp(TileBuilder &b, SoftmaxStepOp op,
                        Operands<SoftmaxStepOp> in, const Scaling &scaling) {
  ExprValue scores(b, in.getScores().front());
  if (op.getScale())
    scores = multiplyScores(
        b, scores,
        {b, scaling.sharesScale ? scaling.multiplier : in.getScale().front()});
  SmallVector<Value> state = in.getState();
  ExprValue previousMax(b, state[0]),
      rowMax = scores.reduce(ReduceKind::MaxNumber, 1);
  rowMax = op.getLazy()
               ? (rowMax - previousMax > ExprValue(b, scaling.rescaleThreshold))
                     .select(rowMax, previousMax)
               : maximum(previousMax, rowMax);
  ExponentBuilder exponents(b, scaling, rowMax);
  ExprValue correction = buildExp2(b, exponents.getForCorrection(previousMax));
  ExprValue probabilities = buildExp2(b, exponents.getForScores(scores));
  TileDialect::FiniteAttrHelper(b.getContext())
      .setAttr(Value(probabilities).getDefiningOp(), b.getUnitAttr());
  state[0] = rowMax;
  // `reassoc` lets each thread keep a partial sum until the loop ends.
  state[1] = math::FmaOp::create(b, state[1], correction,
                                 probabilities.reduce(ReduceKind::Add, 1),
                                 arith::FastMathFlags::reassoc);
  return {{probabilities}, state, {correction}};
}

static Results expandOp(TileBuilder &b, SoftmaxRescaleOp op,
                        Operands<SoftmaxRescaleOp> in, const Scaling &) {
  Value acc = in.getAcc().front();
  SmallVector<Value> factors =
      ExprValue::broadcastTogether({{b, acc}, {b, in.getCorrection().front()}});
  auto product = arith::MulFOp::create(b, factors[0], factors[1]);
  if (auto step = op.getCorrection().getDefiningOp<SoftmaxStepOp>();
      step && step.getLazy())
    product->setAttr(kMostlyOneAttrName, b.getUnitAttr());
  return {{product}};
}

static Results expandOp(TileBuilder &b, SoftmaxMergeOp,
                        Operands<SoftmaxMergeOp> in, const Scaling &scaling) {
  ExprValue lhs(b, in.getLhs()[0]), rhs(b, in.getRhs()[0]);
  ExprValue rowMax = maximum(lhs, rhs);
  ExponentBuilder exponents(b, scaling, rowMax);
  ExprValue lhsCorrection = buildExp2(b, exponents.getForCorrection(lhs));
  ExprValue rhsCorrection = buildExp2(b, exponents.getForCorrection(rhs));
  ExprValue lhsSum = lhsCorrection * ExprValue(b, in.getLhs()[1]);
  SmallVector<Value> state{rowMax, lhsSum + rhsCorrection *
                                                ExprValue(b, in.getRhs()[1])};
  if (in.getLhs().size() > 2)
    state.push_back(maximum({b, in.getLhs()[2]}, ExprValue(b, in.getRhs()[2])));
  return {state, {lhsCorrection}, {rhsCorrection}};
}

static Results expandOp(TileBuilder &b, SoftmaxFinishOp op,
                        Operands<SoftmaxFinishOp> in, const Scaling &scaling) {
  ExprValue rowMax(b, in.getState()[0]), sum(b, in.getState()[1]);
  ExprValue out =
      ExprValue(b, in.getAcc().front()) * buildReciprocalOrZero(b, sum);

  ExprValue scaledMax = rowMax * ExprValue(b, scaling.unit);
  if (in.getState().size() > 2) {
    ExprValue sink(b, in.getState()[2]);
    scaledMax =
        equals(rowMax, unscaleSink(b, scaling, sink)).select(sink, scaledMax);
  }
  ExprValue logSum(b, math::Log2Op::create(b, sum));
  if (scaling.usesFma)
    logSum = logSum - ExponentBuilder(b, scaling, rowMax).getForScores(rowMax);
  return {{out},
          {scaledMax + logSum * (1 / getBitsPerUnit(op.getState().getType()))}};
}

/// Returns the launch and the state type of `op`. The type is null if `op` is
/// not a softmax op with a state.
static ScalingKey getScalingKey(Operation *op) {
  if (!isa<SoftmaxStartOp, SoftmaxStepOp, SoftmaxMergeOp, SoftmaxFinishOp>(op))
    return {};
  Operation *scope = op->getParentOfType<LaunchOp>();
  return {scope ? scope
                : op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>(),
          isa<SoftmaxStartOp>(op) ? op->getResultTypes()[0]
                                  : op->getOperandTypes()[1]};
}

/// Recomputes `value`, which depends only on values from outside `launch`, at
/// `b`. Adds the clones to `hoisted`, and uses the first of equivalent ones.
static Value hoistScalar(TileBuilder &b, Value value, LaunchOp launch,
                         SmallVectorImpl<Operation *> &hoisted,
                         IRMapping &mapping) {
  auto result = dyn_cast<OpResult>(value);
  if (!result || !launch->isAncestor(result.getOwner()) ||
      mapping.contains(value))
    return mapping.lookupOrDefault(value);
  for (Value operand : result.getOwner()->getOperands())
    hoistScalar(b, operand, launch, hoisted, mapping);
  Operation *clone = b.clone(*result.getOwner(), mapping);
  hoisted.push_back(clone);
  Operation *equivalent = *llvm::find_if(hoisted, [&](Operation *op) {
    return OperationEquivalence::isEquivalentTo(
        op, clone, OperationEquivalence::exactValueMatch, nullptr,
        OperationEquivalence::IgnoreLocations);
  });
  mapping.map(result.getOwner()->getResults(), equivalent->getResults());
  return mapping.lookup(value);
}

/// Computes each launch-invariant scale once, at the start of `launch`, so that
/// steps share it even if each computes it in its own loop.
static void hoistScales(LaunchOp launch) {
  TileBuilder b(launch.getLoc(), launch.getRegion());
  SmallVector<Operation *> hoisted;
  IRMapping mapping;
  for (SoftmaxStepOp step : collectOps<SoftmaxStepOp>(launch))
    if (Value scale = step.getScale(); scale && isHostComputable(scale, launch))
      step.getScaleMutable().assign(
          hoistScalar(b, scale, launch, hoisted, mapping));
}

/// Returns the scale that all steps among `ops` have, if it is constant or is
/// defined before each op that needs it. Otherwise returns null.
static Value findSharedScale(ArrayRef<Operation *> ops) {
  auto steps = llvm::filter_to_vector(ops, llvm::IsaPred<SoftmaxStepOp>);
  Value shared =
      steps.empty() ? Value() : cast<SoftmaxStepOp>(steps.front()).getScale();
  DominanceInfo dominance;
  auto canUseShared = [&](Operation *op) {
    if (auto step = dyn_cast<SoftmaxStepOp>(op))
      return step.getScale() &&
             getAsOpFoldResult(step.getScale()) == getAsOpFoldResult(shared);
    return op->getNumOperands() == 0 || matchPattern(shared, m_Constant()) ||
           dominance.properlyDominates(shared, op);
  };
  return shared && llvm::all_of(ops, canUseShared) ? shared : Value();
}

/// Builds the scaling once, before `ops`, which all have `key`.
static Scaling buildScaling(ScalingKey key, ArrayRef<Operation *> ops) {
  Region &scope = key.first->getRegion(0);
  TileBuilder b(ops.front()->getLoc(), scope);
  ExprValue scale = ExprValue::createF32(b, 1), one = scale;
  Value shared = findSharedScale(ops);
  if (APFloat constant(0.0F);
      shared && matchPattern(shared, m_ConstantFloat(&constant))) {
    scale = ExprValue::createF32(b, constant.convertToFloat());
  } else if (shared) {
    scale = {b, shared};
    if (scope.isAncestor(shared.getParentRegion()) &&
        !(isa<BlockArgument>(shared) && shared.getParentRegion() == &scope))
      b.setInsertionPointAfterValue(shared);
  }
  ExprValue magnitude = buildAbs(b, scale);
  ExprValue isDeferred =
      (magnitude > 1 / kMaxDeferredScale) & (magnitude < kMaxDeferredScale);
  ExprValue unit = isDeferred.select(magnitude, one);
  ExprValue factor = unit * getBitsPerUnit(cast<SoftmaxType>(key.second));
  return {.multiplier = isDeferred.select(
              (scale < 0).select(one.createConstant(-1), one), scale),
          .unit = unit,
          .inverseUnit = one / unit,
          .factor = factor,
          .rescaleThreshold =
              one.createConstant(SoftmaxStepOp::kLazyBits) / factor,
          .maxRoundedScore = one.createConstant(kMaxRoundedExponent) / factor,
          .sharesScale = bool(shared),
          .usesFma = llvm::all_of(ops, [](Operation *op) {
            auto step = dyn_cast<SoftmaxStepOp>(op);
            return !step || step.getLazy();
          })};
}

static Scalings buildScalings(Operation *module) {
  llvm::MapVector<ScalingKey, SmallVector<Operation *>> groups;
  module->walk([&](Operation *op) {
    if (ScalingKey key = getScalingKey(op); key.second)
      groups[key].push_back(op);
  });
  Scalings scalings;
  for (auto &[key, ops] : groups)
    scalings[key] = buildScaling(key, ops);
  return scalings;
}

namespace {
template <typename OpT>
struct SoftmaxExpansion : OpConversionPattern<OpT> {
  SoftmaxExpansion(const TypeConverter &types, const Scalings &scalings,
                   size_t columnCount, MLIRContext *context)
      : OpConversionPattern<OpT>(types, context), scalings(scalings),
        columnCount(columnCount) {}

  LogicalResult
  matchAndRewrite(OpT op, Operands<OpT> operands,
                  ConversionPatternRewriter &rewriter) const override {
    TileBuilder b(op);
    b.setListener(rewriter.getListener());
    Results results =
        expandOp(b, op, operands, scalings.lookup(getScalingKey(op)));
    if (isa<SoftmaxStartOp>(op))
      results.front().truncate(columnCount);
    rewriter.replaceOpWithMultiple(op, std::move(results));
    return success();
  }

  const Scalings &scalings;
  size_t columnCount;
};

struct ExpandSoftmaxPass
    : tilecore::impl::ExpandSoftmaxBase<ExpandSoftmaxPass> {
  template <typename... OpTs>
  LogicalResult expandAll() {
    llvm::for_each(collectOps<LaunchOp>(getOperation()), hoistScales);
    Scalings scalings = buildScalings(getOperation());
    bool hasSinks =
        llvm::any_of(collectOps<SoftmaxStartOp>(getOperation()),
                     [](SoftmaxStartOp op) { return bool(op.getSink()); });
    size_t columnCount = hasSinks ? 3 : 2;
    TypeConverter types;
    types.addConversion([](Type type) { return type; });
    types.addConversion([&](SoftmaxType state, SmallVectorImpl<Type> &columns) {
      columns.append(columnCount, state.getColumnType());
      return success();
    });
    ConversionTarget legality(getContext());
    legality.addIllegalOp<OpTs...>();
    legality.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    RewritePatternSet patterns(&getContext());
    patterns.add<SoftmaxExpansion<OpTs>...>(types, scalings, columnCount,
                                            &getContext());
    scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns,
                                                         legality);
    return applyPartialConversion(getOperation(), legality,
                                  std::move(patterns));
  }

  void runOnOperation() override {
    if (failed(expandAll<SoftmaxStartOp, SoftmaxStepOp, SoftmaxRescaleOp,
                         SoftmaxMergeOp, SoftmaxFinishOp>()))
      signalPassFailure();
  }
};
} // namespace
