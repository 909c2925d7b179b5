//===- MergeLaunches.cpp - Horizontal fusion ------------------------------===//
//
// A group of launches moves down to its last member, so it stays open until an
// op depends on it.
//
//===----------------------------------------------------------------------===//

#include "MergeLaunches.h"

#include "tilecore/Analysis/Accesses.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Transforms/Utils.h"

using namespace mlir;
using namespace tilecore;

/// Bounds the size of a kernel.
static constexpr size_t kMaxMembers = 8;
/// A launch with more blocks hides its own start and tail.
static constexpr int64_t kMaxBlocksPerMultiprocessor = 32;

namespace {
/// The arrays that an op of the host accesses.
struct Effects {
  Operation *op;
  llvm::SmallDenseSet<Value> reads, writes;
  /// See `MergeableLaunches`.
  Value concat;

  bool conflictsWith(const Effects &other) const {
    auto isAnyOf = [](const auto &lhs, const auto &rhs) {
      return llvm::any_of(lhs, [&](Value x) { return rhs.contains(x); });
    };
    return isAnyOf(writes, other.reads) || isAnyOf(reads, other.writes) ||
           (isAnyOf(writes, other.writes) &&
            (!concat || concat != other.concat));
  }
};

using Group = SmallVector<Effects, 2>;
} // namespace

/// Adds the arrays that `view` may be a view of.
static void addRoots(Value view, llvm::SmallDenseSet<Value> &roots) {
  view = getRootView(view);
  if (auto branch = view.getDefiningOp<scf::IfOp>()) {
    for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()})
      addRoots(yield.getOperand(cast<OpResult>(view).getResultNumber()), roots);
  } else if (auto select = view.getDefiningOp<arith::SelectOp>()) {
    addRoots(select.getTrueValue(), roots);
    addRoots(select.getFalseValue(), roots);
  } else {
    roots.insert(view);
  }
}

static Effects findEffects(Operation *hostOp) {
  Effects effects{hostOp};
  hostOp->walk([&](Operation *op) {
    for (const Access &access : getAccesses(op))
      addRoots(access.getView(),
               access.isWrite ? effects.writes : effects.reads);
  });
  return effects;
}

static ForTilesOp getTileLoop(Operation *launch) {
  return dyn_cast<ForTilesOp>(cast<LaunchOp>(launch).getBody()->front());
}

static bool isMergeable(LaunchOp launch, const Target &target) {
  ForTilesOp tiles = getTileLoop(launch);
  if (!tiles || !llvm::hasSingleElement(*launch.getBody()) ||
      launch.getSchedule() || containsMma(launch) || synchronizesBlocks(launch))
    return false;
  double minBlockCount = 1;
  for (auto [bound, step] :
       llvm::zip_equal(tiles.getBounds(), tiles.getSteps()))
    minBlockCount *= double(
        llvm::divideCeilSigned(getConstantIntValue(bound).value_or(1), step));
  // One unaligned array would select the slow variant for all members, and rows
  // of a dynamic length are often unaligned.
  WalkResult walk = launch.walk([](Operation *op) {
    for (const Access &access : getAccesses(op))
      if (ViewType type = access.getType();
          !access.isIndexed() &&
          ShapedType::isDynamic(type.getShape()[type.getContiguousDim()]) &&
          !type.isAligned())
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return !walk.wasInterrupted() &&
         minBlockCount <=
             double(kMaxBlocksPerMultiprocessor * target.multiprocessors);
}

/// Moves the body of `tiles`, which has `counts` tiles, to the insertion point
/// of `b`, where it runs tile number `index`.
static void inlineTile(TileBuilder &b, ForTilesOp tiles,
                       ArrayRef<ExprValue> counts, ExprValue index) {
  for (size_t dim : llvm::reverse(llvm::seq(counts.size()))) {
    ExprValue count = maximum(counts[dim], 1);
    tiles.getOrigin()[dim].replaceAllUsesWith(
        index.apply<arith::RemUIOp>(count) * tiles.getSteps()[dim]);
    index = index.apply<arith::DivUIOp>(count);
  }
  b.getBlock()->getOperations().splice(b.getInsertionPoint(),
                                       tiles.getBody()->getOperations());
}

static void mergeGroup(const Group &group) {
  if (group.size() < 2)
    return;
  TileBuilder b(group.back().op);
  SmallVector<SmallVector<ExprValue>> counts;
  SmallVector<ExprValue> starts{ExprValue::createI32(b, 0)};
  for (const Effects &member : group) {
    ForTilesOp tiles = getTileLoop(member.op);
    ExprValue total = ExprValue::createI32(b, 1);
    counts.emplace_back();
    for (auto [bound, step] :
         llvm::zip_equal(tiles.getBounds(), tiles.getSteps()))
      total = counts.back().emplace_back(ceilDiv({b, bound}, step)) * total;
    starts.push_back(total + starts.back());
  }
  b.createTiledLaunch(Value(starts.back()), {1, 1}, [&](ValueRange origin) {
    ExprValue block(b, origin[0]);
    for (auto [index, member] : llvm::enumerate(group))
      b.createIf((block >= starts[index]) & (block < starts[index + 1]), [&] {
        inlineTile(b, getTileLoop(member.op), counts[index],
                   block - starts[index]);
      });
  });
  for (const Effects &member : group)
    member.op->erase();
}

void tilecore::mergeLaunches(Block &body, const MergeableLaunches &launches,
                             const Target &target) {
  SmallVector<Group> groups(1);
  for (Operation &op : body) {
    if (op.getNumRegions() == 0)
      continue;
    Effects effects = findEffects(&op);
    effects.concat = launches.lookup(&op);
    if (groups.back().size() == kMaxMembers ||
        llvm::any_of(groups.back(), [&](const Effects &member) {
          return member.conflictsWith(effects);
        }))
      groups.emplace_back();
    if (launches.contains(&op) && isMergeable(cast<LaunchOp>(op), target))
      groups.back().push_back(std::move(effects));
  }
  llvm::for_each(groups, mergeGroup);
}
