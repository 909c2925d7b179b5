//===- SpeculateSoftmax.cpp - Softmax steps with an unchanged maximum -----===//
//
// A lazy step keeps a row's maximum unless a probability would exceed 256. A
// small sum of the probabilities proves that none does, so the usual step needs
// no maximum, no lane exchange and no correction. Where that would take too
// many registers, each thread's own maximum proves it. The results are bitwise
// identical.
//
//===----------------------------------------------------------------------===//

#include "SpeculateSoftmax.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "tilecore/Analysis/Registers.h"

using namespace mlir;
using namespace tilecore;

/// Up to this magnitude, the rounding error of a row's offset is at most 0.25.
static constexpr double kMaxOffset = 0x1p22;
/// With that error, a probability of this value is still below the threshold.
static constexpr double kMaxSum = 200;
static_assert(kMaxSum * 1.19 < 1 << int(SoftmaxStepOp::kLazyBits));
/// A sum of more probabilities would often exceed `kMaxSum`.
static constexpr int64_t kMaxTermCount = 64;

namespace {
/// The values of a step, as `tile-expand-softmax` computes them.
struct LazyStep {
  Value scores, tileMax, previousMax, rowMax, threshold;
  Value defaultFactor, factor, offset, correction;
  ReduceOp sum;
};
} // namespace

/// Returns the first user of `value` that is an `OpT`, or null.
template <typename OpT>
static OpT findUser(Value value) {
  auto user = llvm::find_if(value.getUsers(), llvm::IsaPred<OpT>);
  return user == value.user_end() ? OpT() : cast<OpT>(*user);
}

/// Returns true if `scores` is an MMA's result, apart from masks. A bias such
/// as ALiBi can raise the maximum in every step, which would then run twice.
static bool isUnbiased(Value scores) {
  if (auto mask = scores.getDefiningOp<arith::SelectOp>())
    return isUnbiased(mask.getTrueValue()) || isUnbiased(mask.getFalseValue());
  if (auto branch = scores.getDefiningOp<scf::IfOp>()) {
    unsigned index = cast<OpResult>(scores).getResultNumber();
    return isUnbiased(branch.thenYield().getOperand(index)) ||
           isUnbiased(branch.elseYield().getOperand(index));
  }
  return isa_and_present<TiledMmaOp, AwaitOp>(scores.getDefiningOp());
}

static std::optional<LazyStep> matchLazyStep(math::Exp2Op probabilities) {
  using matchers::m_Any, matchers::m_Val;
  LazyStep step{.sum = findUser<ReduceOp>(probabilities)};
  if (!TileDialect::FiniteAttrHelper(probabilities.getContext())
           .isAttrPresent(probabilities) ||
      !step.sum || step.sum.getKind() != ReduceKind::Add ||
      !matchPattern(
          probabilities.getOperand(),
          m_Op<math::FmaOp>(
              m_Any(&step.scores), m_Op<BroadcastOp>(m_Any(&step.factor)),
              m_Op<BroadcastOp>(m_Op<arith::NegFOp>(m_Any(&step.offset))))) ||
      !matchPattern(step.offset, m_Op<arith::MulFOp>(m_Any(&step.rowMax),
                                                     m_Val(step.factor))) ||
      !matchPattern(step.factor,
                    m_Op<arith::SelectOp>(m_Any(), m_Any(),
                                          m_Any(&step.defaultFactor))) ||
      !matchPattern(step.rowMax,
                    m_Op<arith::SelectOp>(
                        m_Op<arith::CmpFOp>(m_Any(&step.threshold), m_Any()),
                        m_Any(&step.tileMax), m_Any(&step.previousMax))) ||
      !matchPattern(step.tileMax, m_Op<ReduceOp>(m_Val(step.scores))))
    return std::nullopt;
  if (auto exponent = findUser<arith::SubFOp>(step.offset))
    step.correction = findUser<math::Exp2Op>(exponent);
  return step;
}

/// Returns the ops from the maximum of `step` to its sum that depend on that
/// maximum, or an empty set if they cannot move into a branch.
static SetVector<Operation *> findDependentOps(const LazyStep &step) {
  Operation *first = step.tileMax.getDefiningOp();
  if (first->getBlock() != step.sum->getBlock())
    return {};
  SetVector<Operation *> ops;
  ops.insert(first);
  for (Operation &op : llvm::make_range(first->getIterator(),
                                        std::next(step.sum->getIterator()))) {
    if (op.getNumRegions() != 0 || !isPure(&op))
      return {};
    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return ops.contains(operand.getDefiningOp());
        }))
      ops.insert(&op);
  }
  return ops;
}

static Value createSplat(TileBuilder &b, Type type, double value) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(cast<ShapedType>(type), float(value)));
}

/// Returns true in a warp where an element of `tile` exceeds `limit` or is NaN.
static Value buildAnyExceeds(TileBuilder &b, Value tile, Value limit) {
  return AnyOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::UGT, tile, limit));
}

/// Returns the results of `ops` that other ops use.
static SmallVector<Value> findLiveResults(const SetVector<Operation *> &ops) {
  SmallVector<Value> results;
  for (Operation *op : ops)
    llvm::copy_if(
        op->getResults(), std::back_inserter(results), [&](Value result) {
          return llvm::any_of(result.getUsers(), [&](Operation *user) {
            return !ops.contains(user);
          });
        });
  return results;
}

/// Clones `ops` of `step` for an unchanged maximum and the default factor.
static IRMapping cloneForUnchangedMax(TileBuilder &b, const LazyStep &step,
                                      const SetVector<Operation *> &ops) {
  IRMapping mapping;
  mapping.map(step.rowMax, step.previousMax);
  mapping.map(step.factor, step.defaultFactor);
  if (step.correction)
    mapping.map(step.correction, createSplat(b, step.correction.getType(), 1));
  for (Operation *op : ops)
    if (!mapping.contains(op->getResult(0)))
      b.clone(*op, mapping);
  return mapping;
}

/// Returns true in a warp where a row's offset may be too large for the default
/// factor.
static Value buildHasLargeOffset(TileBuilder &b, const LazyStep &step) {
  // With the offset's only use in the exponents, LLVM folds its negation away.
  return buildAnyExceeds(
      b, math::AbsFOp::create(b, step.previousMax),
      b.apply<arith::DivFOp>(createSplat(b, step.factor.getType(), kMaxOffset),
                             step.defaultFactor));
}

/// Runs `ops` only under `condition`. Otherwise their results are those in
/// `speculated`.
static void moveIntoBranch(TileBuilder &b, Value condition,
                           const SetVector<Operation *> &ops,
                           const IRMapping &speculated) {
  SmallVector<Value> results = findLiveResults(ops);
  auto branch = scf::IfOp::create(b, ValueRange(results).getTypes(), condition,
                                  /*withElseRegion=*/true);
  for (auto [result, merged] : llvm::zip_equal(results, branch.getResults()))
    result.replaceUsesWithIf(
        merged, [&](OpOperand &use) { return !ops.contains(use.getOwner()); });
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, llvm::map_to_vector(results, [&](Value result) {
                         return speculated.lookup(result);
                       }));
  b.setInsertionPointToStart(branch.thenBlock());
  Operation *yield = scf::YieldOp::create(b, results);
  for (Operation *op : ops)
    op->moveBefore(yield);
}

/// Exchanges the maximum between lanes, and updates the rows' offsets, only if
/// a thread's own scores exceed the threshold.
static void guardMaxUpdate(LazyStep step, const SetVector<Operation *> &ops) {
  auto reduce = step.tileMax.getDefiningOp<ReduceOp>();
  Layout layout = getLayout(step.scores.getType())->collapseDim(1, Axis::Lane);
  if (layout.getShape()[1] == 1)
    return;
  SetVector<Operation *> columnOps, tileOps;
  for (Operation *op : ops) {
    bool usesTile = llvm::any_of(op->getOperands(), [&](Value operand) {
      return tileOps.contains(operand.getDefiningOp());
    });
    (usesTile || isa<BroadcastOp>(op) ? tileOps : columnOps).insert(op);
  }
  TileBuilder b(step.sum);
  b.setInsertionPointAfter(step.sum);
  IRMapping speculated = cloneForUnchangedMax(b, step, columnOps);
  Value hasLargeOffset = buildHasLargeOffset(b, step);
  Type type = cloneWithLayout(
      reduce.getType().dropEncoding().clone(layout.getShape()), layout);
  Value threadMax = ReduceOp::create(b, type, step.scores, reduce.getKind(), 1);
  reduce.getSourceMutable().assign(threadMax);
  Value increase = arith::SubFOp::create(
      b, threadMax, BroadcastOp::create(b, type, step.previousMax));
  Value hasLargeIncrease = buildAnyExceeds(
      b, increase, BroadcastOp::create(b, type, step.threshold));
  moveIntoBranch(b, b.apply<arith::OrIOp>(hasLargeOffset, hasLargeIncrease),
                 columnOps, speculated);
  Block::iterator end = b.getInsertionPoint();
  for (Operation *op : tileOps)
    op->moveBefore(b.getInsertionBlock(), end);
}

static void speculateStep(LazyStep step, const SetVector<Operation *> &ops) {
  TileBuilder b(step.sum);
  b.setInsertionPointAfter(step.sum);
  IRMapping speculated = cloneForUnchangedMax(b, step, ops);
  Value hasLargeOffset = buildHasLargeOffset(b, step);
  Value hasLargeSum =
      buildAnyExceeds(b, speculated.lookup(step.sum.getResult()),
                      createSplat(b, step.sum.getType(), kMaxSum));
  moveIntoBranch(b, b.apply<arith::OrIOp>(hasLargeOffset, hasLargeSum), ops,
                 speculated);
}

/// Returns true if a thread has registers for both the scores and the
/// probabilities of `step`, beside those of the wgmmas in flight.
static bool fitsBesideWgmmas(const LazyStep &step, ArrayRef<WgmmaOp> mmas) {
  constexpr int64_t kOtherRegisters = 28;
  auto countRegisters = [](Value tile) {
    return countTileRegisters(cast<OpResult>(tile), *getLayout(tile.getType()));
  };
  int64_t scores = countRegisters(step.scores), inFlight = 0;
  for (WgmmaOp mma : mmas)
    if (!isa<DescriptorType>(mma.getA().getType()))
      inFlight =
          std::max(inFlight, scores / 2 + mma.getShape().m * mma.getShape().n /
                                              (32 * getWarpRange(mma).warps));
  auto role = step.sum->getParentOfType<RoleOp>();
  return role && inFlight != 0 &&
         2 * scores + inFlight + kOtherRegisters <=
             int64_t(role.getRegisters().value_or(0));
}

void tilecore::speculateSoftmaxSteps(LaunchOp launch) {
  constexpr unsigned kUsesOfTileMax = 2;
  SmallVector<WgmmaOp> mmas = collectOps<WgmmaOp>(launch);
  for (math::Exp2Op probabilities : collectOps<math::Exp2Op>(launch)) {
    std::optional<LazyStep> step = matchLazyStep(probabilities);
    SetVector<Operation *> ops;
    // A first step always raises the maximum.
    if (step && !matchPattern(step->previousMax, m_Constant()))
      ops = findDependentOps(*step);
    // With wgmma, nothing is gained where memory limits the loop, which then
    // has one warpgroup, or where another op needs the maximum.
    if (ops.empty() || (!mmas.empty() &&
                        (getWarpRange(probabilities).warps <= kWarpsPerGroup ||
                         step->tileMax.getNumUses() > kUsesOfTileMax)))
      continue;
    if (isUnbiased(step->scores) &&
        step->sum.getSource().getType().getNumElements() <=
            kMaxTermCount * step->sum.getType().getNumElements() &&
        (mmas.empty() || fitsBesideWgmmas(*step, mmas)))
      speculateStep(*step, ops);
    else if (!mmas.empty())
      guardMaxUpdate(*step, ops);
  }
}
