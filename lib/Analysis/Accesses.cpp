//===- Accesses.cpp - Queries on memory accesses --------------------------===//

#include "tilecore/Analysis/Accesses.h"
#include "IndexVectors.h"

#include "mlir/Analysis/SliceWalk.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tilecore/Analysis/Execution.h"
#include "tilecore/Layout/Standard.h"

using namespace mlir;
using namespace tilecore;

SmallVector<Access, 3> tilecore::getAccesses(Operation *op) {
  auto accessOp = dyn_cast<MemoryAccessOpInterface>(op);
  if (!accessOp)
    return {};
  return accessOp.getAccesses();
}

/// Returns the accesses to `view` in `scope`, unordered. Follows uses, because
/// a walk of `scope` for each buffer would be quadratic.
static SmallVector<Access> collectAccesses(Operation *scope, Value view) {
  SmallVector<Access> accesses;
  for (SmallVector<Value> views{getRootView(view)}; !views.empty();) {
    for (OpOperand &use : views.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      if (auto derived = dyn_cast<ViewLikeOpInterface>(user);
          derived && derived.getViewSource() == use.get())
        views.push_back(derived.getViewDest());
      else if (scope->isAncestor(user))
        llvm::copy_if(
            getAccesses(user), std::back_inserter(accesses),
            [&](const Access &access) { return access.operand == &use; });
    }
  }
  return accesses;
}

SmallVector<Access> tilecore::findAccesses(Operation *scope, Value view) {
  SmallVector<Access> accesses = collectAccesses(scope, view);
  llvm::sort(accesses, [](const Access &lhs, const Access &rhs) {
    return lhs.getOp() == rhs.getOp()
               ? lhs.operand < rhs.operand
               : isBeforeInProgramOrder(lhs.getOp(), rhs.getOp());
  });
  return accesses;
}

bool tilecore::isWrittenIn(Operation *scope, Value view) {
  return llvm::any_of(collectAccesses(scope, view),
                      [](const Access &access) { return access.isWrite; });
}

static bool isSynchronizing(Operation *op) {
  auto atomic = dyn_cast<AtomicOpInterface>(op);
  return atomic ? atomic.getOrder() != MemoryOrder::Relaxed : isa<PollOp>(op);
}

bool tilecore::synchronizesBlocks(Operation *scope) {
  return llvm::any_of(collectOps<Operation *>(scope), isSynchronizing);
}

/// Returns true if `view`, or a view of it, is returned or has its address
/// taken.
static bool mayEscape(Value view) {
  return llvm::any_of(view.getUsers(), [](Operation *user) {
    auto derived = dyn_cast<ViewLikeOpInterface>(user);
    return derived ? mayEscape(derived.getViewDest())
                   : isa<AddressOp>(user) ||
                         user->hasTrait<OpTrait::IsTerminator>();
  });
}

bool tilecore::synchronizesExternally(Operation *scope) {
  return llvm::any_of(collectOps<Operation *>(scope), [](Operation *op) {
    if (!isSynchronizing(op))
      return false;
    Value root = getRootView(getAccesses(op).front().getView());
    return !root.getDefiningOp<AllocOp>() || mayEscape(root);
  });
}

bool tilecore::readsMutableElements(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather)
    return isa<AtomicOpInterface>(op);
  auto launch = op->getParentOfType<LaunchOp>();
  return launch && isWrittenIn(launch, gather.getView());
}

Value tilecore::getRootView(Value view) {
  while (auto derived = view.getDefiningOp<ViewLikeOpInterface>())
    view = derived.getViewSource();
  return view;
}

std::pair<Value, int64_t> tilecore::splitConstant(Value value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return {Value(), *constant};
  if (auto sum = value.getDefiningOp<arith::AddIOp>())
    if (std::optional<int64_t> constant = getConstantIntValue(sum.getRhs())) {
      auto [variable, offset] = splitConstant(sum.getLhs());
      return {variable, offset + *constant};
    }
  return {value, 0};
}

bool tilecore::mayOverlap(const Access &lhs, const Access &rhs) {
  if (getRootView(lhs.getView()) != getRootView(rhs.getView()))
    return false;
  if (lhs.getView() != rhs.getView() || lhs.origin.size() < 2 ||
      rhs.origin.size() < 2)
    return true;
  for (unsigned dim : {0, 1}) {
    auto [lhsBase, lhsStart] = splitConstant(lhs.origin.take_back(2)[dim]);
    auto [rhsBase, rhsStart] = splitConstant(rhs.origin.take_back(2)[dim]);
    // In a loop the accesses may be in different iterations, where the variable
    // has different values.
    bool isInvariant =
        !lhsBase || !lhs.getOp()->getParentOfType<LoopLikeOpInterface>();
    if (lhsBase == rhsBase && isInvariant &&
        (lhsStart + lhs.shape[dim] <= rhsStart ||
         rhsStart + rhs.shape[dim] <= lhsStart))
      return false;
  }
  return true;
}

/// Returns the loop whose induction variable is `value`, or null. Upstream's
/// `getForInductionVarOwner` also accepts the loop's carried values.
static scf::ForOp getInductionLoop(Value value) {
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value ? loop : scf::ForOp();
}

namespace {
/// A value that a loop carries from one iteration to the next.
struct CarriedValue {
  /// Null for an `scf.while`.
  scf::ForOp loop;
  Value argument, initial, yielded;
};
} // namespace

/// Returns the `scf.while` of which `value` is an argument, or null.
static scf::WhileOp getWhileArgumentOwner(Value value) {
  return isa<BlockArgument>(value)
             ? dyn_cast<scf::WhileOp>(value.getParentBlock()->getParentOp())
             : scf::WhileOp();
}

/// If `value` is a result of an `scf.while` or an argument of its body, returns
/// the operand of the `scf.condition` that it equals. Otherwise returns null.
static Value getForwardedValue(Value value) {
  if (auto loop = value.getDefiningOp<scf::WhileOp>())
    value = loop.getAfterArguments()[cast<OpResult>(value).getResultNumber()];
  scf::WhileOp loop = getWhileArgumentOwner(value);
  if (!loop || value.getParentBlock() != loop.getAfterBody())
    return {};
  return loop.getConditionOp()
      .getArgs()[cast<BlockArgument>(value).getArgNumber()];
}

/// Returns the carried value of which `value` is the argument, or the result of
/// an `scf.for`.
static std::optional<CarriedValue> getCarriedValue(Value value) {
  if (scf::WhileOp loop = getWhileArgumentOwner(value);
      loop && value.getParentBlock() == loop.getBeforeBody()) {
    unsigned index = cast<BlockArgument>(value).getArgNumber();
    return CarriedValue{
        {}, value, loop.getInits()[index], loop.getYieldOp().getOperand(index)};
  }
  if (auto loop = value.getDefiningOp<scf::ForOp>())
    value = loop.getTiedLoopRegionIterArg(cast<OpResult>(value));
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  if (!loop || loop.getInductionVar() == value)
    return std::nullopt;
  auto argument = cast<BlockArgument>(value);
  return CarriedValue{loop, argument, loop.getTiedLoopInit(argument)->get(),
                      loop.getTiedLoopYieldedValue(argument)->get()};
}

/// Returns the number of low bits of `value` that are known to be 0.
static unsigned countZeroBits(Value value, DenseMap<Value, unsigned> &cache) {
  constexpr unsigned kMaxBits = 32;
  if (auto cached = cache.find(value); cached != cache.end())
    return cached->second;
  auto countBits = [&](Value operand) { return countZeroBits(operand, cache); };
  auto countConstantBits = [&](int64_t constant) {
    return std::min<unsigned>(llvm::countr_zero<uint64_t>(constant), kMaxBits);
  };

  unsigned bits = 0;
  Operation *op = value.getDefiningOp();
  if (std::optional<int64_t> constant = getConstantIntValue(value)) {
    bits = countConstantBits(*constant);
  } else if (scf::ForOp loop = getInductionLoop(value)) {
    bits = std::min(countBits(loop.getLowerBound()), countBits(loop.getStep()));
  } else if (Value forwarded = getForwardedValue(value)) {
    bits = countBits(forwarded);
  } else if (auto branch = dyn_cast_if_present<scf::IfOp>(op)) {
    unsigned index = cast<OpResult>(value).getResultNumber();
    bits = std::min(countBits(branch.thenYield().getOperand(index)),
                    countBits(branch.elseYield().getOperand(index)));
  } else if (std::optional<CarriedValue> carried = getCarriedValue(value)) {
    // By induction: the maximum count that an iteration preserves.
    for (bits = countBits(carried->initial);;) {
      DenseMap<Value, unsigned> assumed = cache;
      assumed[carried->argument] = bits;
      unsigned yieldedBits = countZeroBits(carried->yielded, assumed);
      if (yieldedBits >= bits)
        break;
      bits = yieldedBits;
    }
  } else if (!op) {
    if (auto tiles =
            dyn_cast<ForTilesOp>(value.getParentBlock()->getParentOp()))
      bits = countConstantBits(
          tiles.getSteps()[cast<BlockArgument>(value).getArgNumber()]);
  } else if (isa<SplatOp, BroadcastOp, ConvertLayoutOp>(op)) {
    bits = countBits(op->getOperand(0));
  } else if (isa<arith::MulIOp>(op)) {
    bits = std::min(countBits(op->getOperand(0)) + countBits(op->getOperand(1)),
                    kMaxBits);
  } else if (isa<arith::AndIOp>(op)) {
    bits = std::max(countBits(op->getOperand(0)), countBits(op->getOperand(1)));
  } else if (isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp,
                 arith::RemSIOp, arith::RemUIOp, arith::SelectOp>(op)) {
    ValueRange operands = op->getOperands().take_back(2);
    bits = std::min(countBits(operands[0]), countBits(operands[1]));
  }
  return cache[value] = bits;
}

bool tilecore::isMultipleOf(Value value, int64_t factor) {
  DenseMap<Value, unsigned> cache;
  return countZeroBits(value, cache) >= llvm::Log2_64(factor);
}

static bool isNonNegative(Value value, DenseMap<Value, bool> &cache) {
  if (auto cached = cache.find(value); cached != cache.end())
    return cached->second;
  auto isOperandNonNegative = [&](Value operand) {
    return isNonNegative(operand, cache);
  };
  Operation *op = value.getDefiningOp();
  bool result = isa_and_present<DimOp, IdOp>(op);
  if (std::optional<int64_t> constant = getConstantIntValue(value)) {
    result = *constant >= 0;
  } else if (scf::ForOp loop = getInductionLoop(value)) {
    result = isOperandNonNegative(loop.getLowerBound());
  } else if (Value forwarded = getForwardedValue(value)) {
    result = isOperandNonNegative(forwarded);
  } else if (std::optional<CarriedValue> carried = getCarriedValue(value)) {
    // By induction.
    DenseMap<Value, bool> assumed = cache;
    assumed[carried->argument] = true;
    result = isOperandNonNegative(carried->initial) &&
             isNonNegative(carried->yielded, assumed);
  } else if (!op) {
    result = isa<ForTilesOp>(value.getParentBlock()->getParentOp());
  } else if (isa<arith::MaxSIOp>(op)) {
    result = llvm::any_of(op->getOperands(), isOperandNonNegative);
  } else if (isa<arith::AddIOp, arith::MulIOp, arith::DivSIOp, arith::DivUIOp,
                 arith::RemSIOp, arith::RemUIOp, arith::MinSIOp,
                 arith::SelectOp>(op)) {
    result = llvm::all_of(op->getOperands().take_back(2), isOperandNonNegative);
  }
  return cache[value] = result;
}

bool tilecore::isNonNegative(Value value) {
  DenseMap<Value, bool> cache;
  return ::isNonNegative(value, cache);
}

int64_t tilecore::getAlignedVectorWidth(const Access &access) {
  ViewType view = access.getType();
  std::optional<unsigned> dim =
      access.isIndexed() ? 1 : view.getContiguousTileDim();
  if (!dim)
    return 1;
  int64_t width =
      std::gcd(access.shape[*dim], kVectorBytes / view.getElementBytes());
  auto isAligned = [&] {
    return access.isIndexed()
               ? addressesVectors(access, width)
               : isMultipleOf(access.origin[view.getContiguousDim()], width);
  };
  while (width > 1 && !isAligned())
    width /= 2;
  return width;
}

bool tilecore::isVectorAligned(const Access &access) {
  return getAlignedVectorWidth(access) * access.getType().getElementBytes() ==
         kVectorBytes;
}

SetVector<Value>
tilecore::collectDependencies(ValueRange values,
                              function_ref<bool(Value)> isLeaf) {
  SetVector<Value> dependencies;
  DenseSet<Operation *> visited;
  walkSlice(values, [&](Value value) {
    dependencies.insert(value);
    if (isLeaf && isLeaf(value))
      return WalkContinuation::skip();
    if (scf::ForOp loop = getInductionLoop(value))
      return WalkContinuation::advanceTo(
          {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    Operation *op = value.getDefiningOp();
    if (scf::WhileOp loop = getWhileArgumentOwner(value))
      op = loop;
    if (std::optional<CarriedValue> carried = getCarriedValue(value);
        carried && !op)
      return WalkContinuation::advanceTo({carried->loop.getInductionVar(),
                                          carried->initial, carried->yielded});
    SmallVector<Value> operands;
    if (op && visited.insert(op).second)
      op->walk([&](Operation *nested) {
        llvm::append_range(operands, nested->getOperands());
      });
    return WalkContinuation::advanceTo(operands);
  });
  return dependencies;
}
