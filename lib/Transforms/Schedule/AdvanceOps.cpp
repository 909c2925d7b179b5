//===- AdvanceOps.cpp - Running loads for later iterations ----------------===//
//
// An op with a negative stage also runs for iterations past the loop's end.
// That is safe, as loads stop at the edge of their view, and it keeps the body
// free of conditions.
//
//===----------------------------------------------------------------------===//

#include "Pipeliner.h"
#include "tilecore/Dialect/Division.h"

#include "mlir/IR/IRMapping.h"
#include "tilecore/Dialect/GatherOps.h"

using namespace mlir;
using namespace tilecore;

static bool isGlobalLoad(Operation *op) {
  return isa<LoadOp, GatherOp>(op) &&
         cast<ViewType>(op->getOperandTypes()[0]).isGlobal();
}

OpList tilecore::findAdvanceableSlice(scf::ForOp loop,
                                      ArrayRef<Operation *> seeds) {
  auto launch = loop->getParentOfType<LaunchOp>();
  llvm::SetVector<Operation *> ops(llvm::from_range, seeds);
  for (size_t i = 0; i < ops.size(); ++i) {
    Operation *op = ops[i];
    if (op->getBlock() != loop.getBody() || op->getNumRegions() != 0)
      return {};
    for (const Access &access : getAccesses(op))
      if (access.getType().isGlobal()
              ? isWrittenIn(launch, access.getView())
              : !llvm::is_contained(
                    seeds, getRootView(access.getView()).getDefiningOp()))
        return {};
    for (Value operand : op->getOperands()) {
      if (loop.isDefinedOutsideOfLoop(operand) ||
          operand == loop.getInductionVar())
        continue;
      Operation *source = operand.getDefiningOp();
      if (!source ||
          !(isPure(source) || isa<LoadOp, GatherOp>(source) ||
            source->hasAttr(kPositiveDivisorAttrName) || ops.contains(source)))
        return {};
      ops.insert(source);
    }
  }
  OpList slice(ops.begin(), ops.end());
  llvm::sort(slice, [](Operation *lhs, Operation *rhs) {
    return lhs->isBeforeInBlock(rhs);
  });
  return slice;
}

/// Clones `slice` for the iteration `distance` steps after `inductionValue`.
static IRMapping cloneForIteration(TileBuilder &b, scf::ForOp loop,
                                   const OpList &slice, Value inductionValue,
                                   int64_t distance) {
  IRMapping mapping;
  mapping.map(
      loop.getInductionVar(),
      b.apply<arith::AddIOp>(inductionValue,
                             b.apply<arith::MulIOp>(loop.getStep(), distance)));
  for (Operation *op : slice)
    b.clone(*op, mapping);
  return mapping;
}

static void eraseUnused(const OpList &slice) {
  for (Operation *op : llvm::reverse(slice))
    if (op->use_empty())
      op->erase();
}

/// Implements `advanceLoads`, with the loads for later iterations before
/// `position`.
static scf::ForOp advanceLoadsTo(scf::ForOp loop, const OpList &loads,
                                 int64_t distance, Operation *position) {
  OpList slice = findAdvanceableSlice(loop, loads);
  TileBuilder b(loop);
  auto appendTiles = [&](SmallVector<Value> &tiles, Value inductionValue,
                         int64_t offset) {
    IRMapping mapping =
        cloneForIteration(b, loop, slice, inductionValue, offset);
    for (Operation *load : loads)
      tiles.push_back(mapping.lookup(load->getResult(0)));
  };
  SmallVector<Value> initialTiles, newTiles;
  for (int64_t offset : llvm::seq(distance))
    appendTiles(initialTiles, loop.getLowerBound(), offset);
  b.setInsertionPoint(position);
  appendTiles(newTiles, loop.getInductionVar(), distance);

  // The loop carries a queue of `distance` tiles for each load.
  IRRewriter rewriter(b.getContext());
  auto newLoop = loop.replaceWithAdditionalYields(
      rewriter, initialTiles, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> queue) {
        for (auto [load, tile] : llvm::zip_first(loads, queue))
          load->getResult(0).replaceAllUsesWith(tile);
        SmallVector<Value> nextQueue(queue.drop_front(loads.size()));
        nextQueue.append(newTiles);
        return nextQueue;
      });
  eraseUnused(slice);
  return cast<scf::ForOp>(*newLoop);
}

scf::ForOp tilecore::advanceLoads(scf::ForOp loop, const OpList &loads,
                                  int64_t distance) {
  return advanceLoadsTo(loop, loads, distance, &loop.getBody()->front());
}

/// Returns the global loads whose tiles `slice` stores, if each thread can hold
/// them for a whole iteration of `loop`. Otherwise returns an empty list.
static OpList findLoadsToPrefetch(scf::ForOp loop, const OpList &slice,
                                  const Target &target) {
  int64_t threads = getWarpRange(loop).warps * target.warpSize;
  auto countRegisters = [&](ArrayRef<Type> types) {
    int64_t bytes = 0;
    for (Type type : types)
      if (auto tile = dyn_cast<RankedTensorType>(type))
        bytes += tile.getNumElements() * getElementBytes(tile);
    return llvm::divideCeilSigned(bytes, 4 * threads);
  };
  OpList loads = llvm::filter_to_vector<6>(slice, [](Operation *op) {
    return isGlobalLoad(op) &&
           llvm::any_of(op->getUsers(), llvm::IsaPred<StoreOp>);
  });
  auto tiles = llvm::map_to_vector(
      loads, [](Operation *op) { return op->getResult(0).getType(); });
  bool fits = countRegisters(llvm::to_vector(loop.getResultTypes())) <=
                  target.accumulatorRegisters &&
              countRegisters(tiles) <= target.accumulatorRegisters / 4;
  return fits ? loads : OpList();
}

/// Moves `ops` before `end`, except for global loads and their operands.
static void sinkAllButLoads(const OpList &ops, Operation *end) {
  DenseSet<Operation *> unmovedOps;
  for (Operation *op : llvm::reverse(ops)) {
    if (isGlobalLoad(op) || llvm::any_of(op->getUsers(), [&](Operation *user) {
          return unmovedOps.contains(user);
        }))
      unmovedOps.insert(op);
    else
      op->moveBefore(std::exchange(end, op));
  }
}

void tilecore::advanceProducer(RingOp ring) {
  RingUse use(ring);
  if (!ring.getDepth() || !use.isLocal() ||
      use.producer.acquireOps.size() != 1 ||
      use.consumer.acquireOps.size() != 1)
    return;
  Operation *publish = getReleaseOp(use.producer.acquireOps.front());
  Operation *wait = use.consumer.acquireOps.front();
  auto loop = dyn_cast<scf::ForOp>(wait->getParentOp());
  if (!loop || publish->getBlock() != wait->getBlock() ||
      !publish->isBeforeInBlock(wait))
    return;
  OpList slice = findAdvanceableSlice(loop, use.producer.getOps());
  if (slice.empty())
    return;
  const Target &target = *lookupTarget(ring);
  OpList loads = target.getDefaultCopyEngine() == CopyEngine::Registers
                     ? findLoadsToPrefetch(loop, slice, target)
                     : OpList();
  // A producer at the end of the body can refill the only slot.
  int64_t distance =
      std::max<int64_t>(int64_t(*ring.getDepth()) - 1, loads.empty() ? 0 : 1);
  if (distance == 0)
    return;

  TileBuilder b(loop);
  for (int64_t offset : llvm::seq(distance))
    cloneForIteration(b, loop, slice, loop.getLowerBound(), offset);
  // Loads start once the wait's barrier has shown the oldest slot to be free.
  // Those that go through registers are stored after the iteration's work.
  Operation *end = loop.getBody()->getTerminator();
  b.setInsertionPoint(loads.empty() ? wait->getNextNode() : end);
  IRMapping next =
      cloneForIteration(b, loop, slice, loop.getInductionVar(), distance);
  auto getClones = [&](const OpList &ops) {
    return llvm::map_to_vector<6>(
        ops, [&](Operation *op) { return next.lookup(op); });
  };
  loads = getClones(loads);
  OpList indexLoads;
  if (llvm::any_of(slice, isGatherCopy))
    indexLoads = getClones(llvm::filter_to_vector<6>(slice, [](Operation *op) {
      return isGlobalLoad(op) && isTileType(op->getResultTypes()[0]);
    }));
  if (loads.empty() && use.producer.completion == Completion::Threads)
    sinkAllButLoads(getClones(slice), end);
  eraseUnused(slice);
  // The registers are reloaded as soon as they are stored, which gives the
  // loads a whole iteration to complete.
  if (!loads.empty())
    loop = advanceLoadsTo(loop, loads, /*distance=*/1, end);
  if (!indexLoads.empty())
    loop = advanceLoads(loop, indexLoads, /*distance=*/1);

  b.setInsertionPointAfter(loop);
  for (int64_t i = 0; i < distance; ++i)
    ReleaseOp::create(b, WaitOp::create(b, ring).getSlot());
}
