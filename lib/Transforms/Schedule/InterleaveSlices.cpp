//===- InterleaveSlices.cpp - Unroll-and-jam over slices of rows ----------===//
//
// A block is divided into segments, at the loops and branches that use rings.
// Each segment is repeated for each slice, in which an op that does not depend
// on the slice runs only once. The result is still a sequential program, so its
// roles cannot deadlock.
//
//===----------------------------------------------------------------------===//

#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/IR/IRMapping.h"

namespace tilecore {
#define GEN_PASS_DEF_INTERLEAVESLICES
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
class SliceInterleaver {
public:
  SliceInterleaver(LaunchOp launch, int64_t sliceCount)
      : launch(launch), mappings(sliceCount) {}

  void run();

private:
  void markVarying(Value value);
  void markVarying(Operation *op);
  void cloneBlock(TileBuilder &b, ArrayRef<Operation *> ops);
  void cloneSegment(TileBuilder &b, ArrayRef<Operation *> ops);
  void cloneForSlice(TileBuilder &b, Operation *op, size_t slice);
  void cloneControlFlow(TileBuilder &b, Operation *op);
  SmallVector<Value> expandValues(Operation *op, ValueRange perResult);
  void mapExpanded(Operation *op, ValueRange perResult, ValueRange expanded);
  size_t getCopyCount(Value value) const {
    return varyingValues.contains(value) ? mappings.size() : 1;
  }
  void mapForAll(Value original, Value clone) {
    for (IRMapping &mapping : mappings)
      mapping.map(original, clone);
  }

  LaunchOp launch;
  /// The ops and values that exist once for each slice.
  DenseSet<Operation *> varyingOps;
  DenseSet<Value> varyingValues;
  SmallVector<Value> worklist;
  SmallVector<IRMapping, 2> mappings;
};
} // namespace

static SmallVector<Operation *> getOpsOf(Block &block) {
  return llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
}

/// Returns true if the slices execute `op`, a loop or a branch, together.
static bool isSharedControlFlow(Operation *op) {
  auto visitOp = [](Operation *nested) {
    return WalkResult(failure(isa<ForTilesOp, AcquireOp, WaitOp>(nested)));
  };
  return op->getNumRegions() != 0 && op->walk(visitOp).wasInterrupted();
}

void SliceInterleaver::markVarying(Value value) {
  if (varyingValues.insert(value).second)
    worklist.push_back(value);
}

/// Marks the outermost op around `op` that is cloned as a whole, and the rings
/// that `op` writes.
void SliceInterleaver::markVarying(Operation *op) {
  for (const Access &access : getAccesses(op))
    if (Operation *slotOp = getRootView(access.getView()).getDefiningOp();
        access.isWrite && isa_and_present<AcquireOp, WaitOp>(slotOp))
      markVarying(getRing(slotOp).getResult());
  while (op->getParentOp() != launch && !isSharedControlFlow(op->getParentOp()))
    op = op->getParentOp();
  if (varyingOps.insert(op).second)
    for (Value result : op->getResults())
      markVarying(result);
}

/// Returns the clones of `perResult`: for each slice if the corresponding
/// result of `op` is varying, and else once.
SmallVector<Value> SliceInterleaver::expandValues(Operation *op,
                                                  ValueRange perResult) {
  SmallVector<Value> expanded;
  for (auto [result, value] : llvm::zip_equal(op->getResults(), perResult))
    for (IRMapping &mapping :
         MutableArrayRef(mappings).take_front(getCopyCount(result)))
      expanded.push_back(mapping.lookupOrDefault(value));
  return expanded;
}

/// The inverse of `expandValues`.
void SliceInterleaver::mapExpanded(Operation *op, ValueRange perResult,
                                   ValueRange expanded) {
  for (auto [result, value] : llvm::zip_equal(op->getResults(), perResult)) {
    size_t count = getCopyCount(result);
    for (auto [slice, mapping] : llvm::enumerate(mappings))
      mapping.map(value, expanded[slice % count]);
    expanded = expanded.drop_front(count);
  }
}

void SliceInterleaver::cloneControlFlow(TileBuilder &b, Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  size_t carriedCount = loop ? op->getNumResults() : 0;
  OperationState state(op->getLoc(), op->getName());
  for (Value operand : op->getOperands().drop_back(carriedCount))
    state.operands.push_back(mappings.front().lookupOrDefault(operand));
  if (loop)
    state.addOperands(expandValues(op, loop.getInitArgs()));
  for (Value result : op->getResults())
    state.types.append(getCopyCount(result), result.getType());
  state.addAttributes(op->getAttrDictionary().getValue());

  for (Region &region : op->getRegions()) {
    Region *clone = state.addRegion();
    if (region.empty())
      continue;
    OpBuilder::InsertionGuard guard(b);
    Block *block = b.createBlock(clone);
    for (Value argument : region.getArguments().drop_back(carriedCount))
      mapForAll(argument,
                block->addArgument(argument.getType(), argument.getLoc()));
    if (loop) {
      block->addArguments(state.types,
                          SmallVector(state.types.size(), op->getLoc()));
      mapExpanded(op, loop.getRegionIterArgs(),
                  block->getArguments().drop_front());
    }
    cloneBlock(b, getOpsOf(region.front()));
    if (!isa<ForTilesOp>(op))
      scf::YieldOp::create(
          b, op->getLoc(),
          expandValues(op, region.front().back().getOperands()));
  }
  mapExpanded(op, op->getResults(), b.OpBuilder::create(state)->getResults());
}

void SliceInterleaver::cloneForSlice(TileBuilder &b, Operation *op,
                                     size_t slice) {
  if (isa<IdOp>(op))
    return mappings[slice].map(op->getResult(0), b.createI32(int64_t(slice)));
  TileDialect::SliceAttrHelper helper(b.getContext());
  b.clone(*op, mappings[slice])->walk([&](Operation *clone) {
    if (!wouldOpBeTriviallyDead(clone))
      helper.setAttr(clone, b.getI64IntegerAttr(int64_t(slice)));
  });
}

void SliceInterleaver::cloneSegment(TileBuilder &b, ArrayRef<Operation *> ops) {
  for (size_t slice : llvm::seq(mappings.size())) {
    for (Operation *op : ops) {
      // A shared slot is held from the first slice to the last.
      size_t owner = isa<ReleaseOp>(op) ? mappings.size() - 1 : 0;
      if (varyingOps.contains(op)) {
        cloneForSlice(b, op, slice);
      } else if (slice == owner) {
        Operation *clone = b.clone(*op, mappings.front());
        for (auto [original, result] :
             llvm::zip_equal(op->getResults(), clone->getResults()))
          mapForAll(original, result);
      }
    }
  }
}

void SliceInterleaver::cloneBlock(TileBuilder &b, ArrayRef<Operation *> ops) {
  SmallVector<Operation *> segment;
  for (Operation *op : ops) {
    bool isShared = isSharedControlFlow(op);
    auto releasesRing = [&](Operation *earlier) {
      return isa<ReleaseOp>(earlier) && !varyingOps.contains(earlier) &&
             getRing(earlier) == getRing(op);
    };
    if (isShared || (getRing(op) && llvm::any_of(segment, releasesRing)))
      cloneSegment(b, std::exchange(segment, {}));
    if (isShared)
      cloneControlFlow(b, op);
    else
      segment.push_back(op);
  }
  cloneSegment(b, segment);
}

void SliceInterleaver::run() {
  // A ring has one consumer, so the slices share only rings of engines.
  launch.walk([&](Operation *op) {
    auto id = dyn_cast<IdOp>(op);
    auto ring = dyn_cast<RingOp>(op);
    if (isa<AllocOp>(op) || (id && id.getKind() == IdKind::Slice) ||
        (ring && (RingUse(ring).producer.hasThreadAccess() ||
                  RingUse(ring).consumer.hasThreadAccess())))
      markVarying(op);
  });
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (auto ring = value.getDefiningOp<RingOp>())
      markVarying(ring.getOperation());
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      Operation *carrier = isa<scf::YieldOp>(user) ? user->getParentOp() : user;
      if (!isSharedControlFlow(carrier)) {
        markVarying(user);
        continue;
      }
      unsigned index = use.getOperandNumber() + carrier->getNumResults() -
                       user->getNumOperands();
      markVarying(carrier->getResult(index));
      if (auto loop = dyn_cast<scf::ForOp>(carrier))
        markVarying(loop.getRegionIterArg(index));
    }
  }

  Block *body = launch.getBody();
  SmallVector<Operation *> ops = getOpsOf(*body);
  TileBuilder b(launch.getLoc(), body, body->end());
  cloneBlock(b, ops);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

namespace {
struct InterleaveSlicesPass
    : LaunchPass<tilecore::impl::InterleaveSlicesBase<InterleaveSlicesPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &) override {
    if (llvm::any_of(collectOps<IdOp>(launch),
                     [](IdOp id) { return id.getKind() == IdKind::Slice; }))
      SliceInterleaver(launch, LaunchSchedule::get(launch).slices).run();
    return success();
  }
};
} // namespace
