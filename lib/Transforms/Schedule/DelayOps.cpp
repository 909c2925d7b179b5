//===- DelayOps.cpp - Running MMAs one iteration late ---------------------===//
//
// In a loop that multiplies, computes on the result and multiplies again, the
// tensor cores idle during the computation. With stage 1, the second MMA of
// each iteration is issued in the next:
//
//   first(j); second(j - 1); compute(j)
//
// The first iteration is peeled, so that no MMA is under a condition.
//
//===----------------------------------------------------------------------===//

#include "Pipeliner.h"
#include "tilecore/Dialect/Lookahead.h"

#include "mlir/IR/IRMapping.h"

#include <format>

using namespace mlir;
using namespace tilecore;

using OpSet = llvm::SetVector<Operation *>;
using ErrorMessage = std::optional<std::string>;

OpList tilecore::getAsyncMmas(scf::ForOp loop) {
  return llvm::filter_to_vector<6>(llvm::make_pointer_range(*loop.getBody()),
                                   llvm::IsaPred<WgmmaOp, UmmaOp>);
}

/// Returns true if MMAs that are not delayed read the slots of `ring` too.
static bool hasLookahead(RingOp ring) {
  return ring && llvm::any_of(ring->getUsers(), [](Operation *user) {
           return getLookahead(user).has_value();
         });
}

/// If `producer` fills its buffers in segments, adds their aliases, and the
/// scalar ops that only they use. The loop could not carry all their results.
static void addSegmentOperands(scf::ForOp loop, const RingEndpoint &producer,
                               OpSet &delayed) {
  bool hasSegments = false;
  for (const Access &copy : producer.accesses)
    if (auto alias = copy.getView().getDefiningOp<AliasOp>())
      hasSegments |= delayed.insert(alias);
  if (!hasSegments)
    return;
  for (Operation &op : llvm::reverse(loop.getBody()->without_terminator()))
    if (op.getNumResults() == 1 && op.getResultTypes()[0].isInteger() &&
        op.getNumRegions() == 0 && !op.use_empty() &&
        (isPure(&op) || (isa<GatherOp>(op) && !readsMutableElements(&op))) &&
        llvm::all_of(op.getUsers(),
                     [&](Operation *user) { return delayed.contains(user); }))
      delayed.insert(&op);
}

/// Adds the ops that give `mma` its ring slots, and the copies that fill those.
static ErrorMessage addSlots(scf::ForOp loop, Operation *mma, OpSet &delayed) {
  for (const Access &access : getAccesses(mma)) {
    Value root = getRootView(access.getView());
    if (root.getDefiningOp<AcquireOp>() && loop.isDefinedOutsideOfLoop(root))
      continue;
    auto wait = root.getDefiningOp<WaitOp>();
    if (!wait)
      return std::format("its operand #{} is not in a consumed ring slot",
                         access.operand->getOperandNumber());
    if (wait->getParentOp() != loop)
      continue;
    RingUse use(getRing(wait));
    for (Value view = access.getView(); view.getDefiningOp() != wait;
         view = view.getDefiningOp()->getOperand(0))
      delayed.insert(view.getDefiningOp());
    delayed.insert_range(std::array{wait.getOperation(), getReleaseOp(wait)});
    if (use.producer.completion != Completion::Copies ||
        hasLookahead(use.ring) ||
        use.producer.getWarpRange() != use.consumer.getWarpRange())
      continue;
    if (use.producer.acquireOps.size() != 1 ||
        use.producer.acquireOps[0]->getBlock() != wait->getBlock())
      return std::format("the ring of its operand #{} is also filled elsewhere",
                         access.operand->getOperandNumber());
    delayed.insert_range(use.producer.getOps());
    addSegmentOperands(loop, use.producer, delayed);
  }
  return std::nullopt;
}

/// Adds the ops that the accumulator of `mma` passes through in an iteration.
static ErrorMessage addAccumulator(DelayPlan &plan, WgmmaOp mma,
                                   OpSet &delayed) {
  auto await = dyn_cast<AwaitOp>(*mma->user_begin());
  if (!await || !await->hasOneUse() || !isa<scf::YieldOp>(*await->user_begin()))
    return "its result is used in the same iteration";
  BlockArgument accumulator =
      plan.loop.getRegionIterArg(await->use_begin()->getOperandNumber());
  plan.accumulators.push_back(accumulator);
  OpSet path(llvm::from_range, accumulator.getUsers());
  for (size_t i = 0; i < path.size(); ++i) {
    Operation *op = path[i];
    if (op == await)
      continue;
    if (op->getBlock() != mma->getBlock() ||
        !(op->hasTrait<OpTrait::Elementwise>() || isa<PendingOp>(op) ||
          op == mma))
      return std::format("'{}' uses its accumulator, and is not elementwise",
                         op->getName().getStringRef().str());
    path.insert_range(op->getUsers());
  }
  if (!path.contains(await))
    return "it does not add to its previous result";
  delayed.insert_range(path);
  // A column takes fewer registers to carry than its broadcast.
  for (auto broadcast : plan.loop.getOps<BroadcastOp>())
    if (llvm::all_of(broadcast->getUsers(),
                     [&](Operation *user) { return delayed.contains(user); }))
      delayed.insert(broadcast);
  return std::nullopt;
}

/// Returns the MMA among `candidates` that `mma` follows: the last with a lower
/// `order`, or the first if `mma` has no `order`.
static Operation *findPredecessor(Operation *mma, const OpList &candidates) {
  std::optional<int64_t> order = OpSchedule::get(mma).order;
  if (!order)
    return candidates.empty() ? nullptr : candidates.front();
  for (Operation *candidate : llvm::reverse(candidates))
    if (OpSchedule::get(candidate).order.value_or(*order) < *order)
      return candidate;
  return nullptr;
}

/// Fills in the op lists and the carried values of `plan`.
static ErrorMessage splitBody(DelayPlan &plan, const OpSet &delayed) {
  DenseSet<Operation *> delayedRings;
  for (Operation *op : delayed)
    if (RingOp ring = getRing(op); ring && !hasLookahead(ring))
      delayedRings.insert_range(std::array{ring, RingUse(ring).getSuccessor()});
  auto precedesDelayedMma = [&](Operation &op) {
    return llvm::any_of(llvm::make_second_range(plan.mmas),
                        [&](Operation *predecessor) {
                          return predecessor && op.isBeforeInBlock(predecessor);
                        });
  };
  for (Operation &op : plan.loop.getBody()->without_terminator()) {
    if (!delayed.contains(&op)) {
      if (delayedRings.contains(getRing(&op)) && precedesDelayedMma(op))
        return "an earlier op would wait for a ring slot that it still holds";
      plan.currentOps.push_back(&op);
      continue;
    }
    plan.delayedOps.push_back(&op);
    if (!isa<AwaitOp>(op) && !llvm::all_of(op.getUsers(), [&](Operation *user) {
          return delayed.contains(user);
        }))
      return std::format("it shares a '{}' with an op that is not delayed",
                         op.getName().getStringRef().str());
    for (Value operand : op.getOperands())
      if (!plan.loop.isDefinedOutsideOfLoop(operand) &&
          !llvm::is_contained(plan.accumulators, operand) &&
          !delayed.contains(operand.getDefiningOp()))
        plan.carriedValues.insert(operand);
  }
  if (llvm::any_of(plan.carriedValues, [](Value value) {
        return isa<TileDialect>(value.getType().getDialect());
      }))
    return "it uses a view or a descriptor that the loop cannot carry";
  return std::nullopt;
}

std::expected<DelayPlan, std::string> tilecore::planDelay(scf::ForOp loop,
                                                          const OpList &mmas) {
  if (llvm::any_of(loop.getResultTypes(), llvm::IsaPred<PendingType>))
    return std::unexpected("the loop carries a pending accumulator");
  DelayPlan plan{loop};
  OpSet delayed(llvm::from_range, mmas);
  OpList currentMmas = getAsyncMmas(loop);
  llvm::erase_if(currentMmas,
                 [&](Operation *mma) { return delayed.contains(mma); });
  for (Operation *mma : mmas) {
    plan.mmas.emplace_back(mma, findPredecessor(mma, currentMmas));
    ErrorMessage error = addSlots(loop, mma, delayed);
    if (!error && isa<WgmmaOp>(mma))
      error = addAccumulator(plan, cast<WgmmaOp>(mma), delayed);
    if (error)
      return std::unexpected(*error);
  }
  if (ErrorMessage error = splitBody(plan, delayed))
    return std::unexpected(*error);
  return plan;
}

namespace {
/// Clones one part of the body for one iteration, piece by piece.
struct OpCloner {
  void cloneUntil(function_ref<bool(Operation *)> isEnd) {
    for (; !remaining.empty() && !isEnd(remaining.front());
         remaining = remaining.drop_front())
      b.clone(*remaining.front(), mapping);
  }
  void cloneRest() {
    cloneUntil([](Operation *) { return false; });
  }
  /// Clones up to `mma`, and the publishes and releases directly after it.
  void cloneThrough(Operation *mma) {
    if (!llvm::is_contained(remaining, mma))
      return;
    cloneUntil([&](Operation *op) {
      return mma->isBeforeInBlock(op) && !isa<PublishOp, ReleaseOp>(op);
    });
  }

  TileBuilder &b;
  ArrayRef<Operation *> remaining;
  IRMapping mapping;
};
} // namespace

// A state holds the original loop's iteration arguments, and then the carried
// values.

static OpCloner cloneCurrentOps(TileBuilder &b, const DelayPlan &plan,
                                Value inductionValue, ValueRange state) {
  scf::ForOp loop = plan.loop;
  OpCloner cloner{b, plan.currentOps};
  cloner.mapping.map(loop.getInductionVar(), inductionValue);
  cloner.mapping.map(loop.getRegionIterArgs(), state);
  return cloner;
}

static OpCloner cloneDelayedOps(TileBuilder &b, const DelayPlan &plan,
                                ValueRange state) {
  OpCloner cloner{b, plan.delayedOps};
  cloner.mapping.map(plan.carriedValues,
                     state.take_back(plan.carriedValues.size()));
  for (BlockArgument accumulator : plan.accumulators)
    cloner.mapping.map(accumulator, state[accumulator.getArgNumber() - 1]);
  return cloner;
}

static void updateAccumulators(const DelayPlan &plan, const OpCloner &delayed,
                               SmallVectorImpl<Value> &state) {
  for (BlockArgument accumulator : plan.accumulators)
    state[accumulator.getArgNumber() - 1] = delayed.mapping.lookup(
        scf::ForOp(plan.loop).getTiedLoopYieldedValue(accumulator)->get());
}

static SmallVector<Value> getNextState(const DelayPlan &plan,
                                       const OpCloner &current) {
  SmallVector<Value> state = scf::ForOp(plan.loop).getYieldedValues();
  llvm::append_range(state, plan.carriedValues);
  for (Value &value : state)
    value = current.mapping.lookupOrDefault(value);
  return state;
}

static void buildSteadyState(TileBuilder &b, const DelayPlan &plan,
                             scf::ForOp loop) {
  OpCloner current = cloneCurrentOps(b, plan, loop.getInductionVar(),
                                     loop.getRegionIterArgs());
  OpCloner delayed = cloneDelayedOps(b, plan, loop.getRegionIterArgs());
  for (auto [mma, predecessor] : plan.mmas) {
    current.cloneThrough(predecessor);
    delayed.cloneThrough(mma);
  }
  delayed.cloneUntil(llvm::IsaPred<AwaitOp>);
  // The next A can reuse the registers of this one once the MMA has completed.
  current.cloneUntil([&](Operation *op) {
    return llvm::any_of(llvm::make_first_range(plan.mmas), [&](Operation *mma) {
      return op == mma->getOperand(0).getDefiningOp();
    });
  });
  delayed.cloneRest();
  current.cloneRest();
  // Until the delayed wait, the previous iteration's slot is next in its ring.
  for (WaitOp wait : loop.getOps<WaitOp>())
    if (getLookahead(wait))
      setLookahead(wait, llvm::any_of(loop.getOps<WaitOp>(), [&](WaitOp other) {
                     return other.getRing() == wait.getRing() &&
                            wait->isBeforeInBlock(other);
                   }));

  SmallVector<Value> state = getNextState(plan, current);
  updateAccumulators(plan, delayed, state);
  scf::YieldOp::create(b, state);
}

void tilecore::applyDelay(const DelayPlan &plan) {
  scf::ForOp original = plan.loop;
  TileBuilder b(original);
  Value isEntered = b.createLoopEntryCondition(original);
  auto guard = scf::IfOp::create(b, original.getResultTypes(), isEntered,
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  b.setInsertionPointToStart(guard.elseBlock());
  scf::YieldOp::create(b, original.getInitArgs());

  b.setInsertionPointToStart(guard.thenBlock());
  OpCloner prologue = cloneCurrentOps(b, plan, original.getLowerBound(),
                                      original.getInitArgs());
  prologue.cloneRest();
  SmallVector<Value> state = getNextState(plan, prologue);
  for (BlockArgument accumulator : plan.accumulators)
    state[accumulator.getArgNumber() - 1] =
        original.getTiedLoopInit(accumulator)->get();

  auto loop = scf::ForOp::create(
      b, b.apply<arith::AddIOp>(original.getLowerBound(), original.getStep()),
      original.getUpperBound(), original.getStep(), state,
      [](OpBuilder &, Location, Value, ValueRange) {},
      original.getUnsignedCmp());
  b.setInsertionPointToStart(loop.getBody());
  buildSteadyState(b, plan, loop);

  b.setInsertionPointAfter(loop);
  OpCloner epilogue = cloneDelayedOps(b, plan, loop.getResults());
  epilogue.cloneRest();
  state = loop.getResults().take_front(original.getNumResults());
  updateAccumulators(plan, epilogue, state);
  scf::YieldOp::create(b, state);
  original.replaceAllUsesWith(guard);
  original.erase();
}
