//===- LowerRings.cpp - From rings to buffers and mbarriers ---------------===//

#include "OverlappedSlots.h"
#include "tilecore/Analysis/Barriers.h"
#include "tilecore/Analysis/FixedOffsets.h"
#include "tilecore/Analysis/MemoryPlan.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/Lookahead.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "llvm/ADT/MapVector.h"

namespace tilecore {
#define GEN_PASS_DEF_LOWERRINGS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Returns true if one thread arrives for `endpoint`, instead of each warp.
static bool arrivesOnce(const RingEndpoint &endpoint, const Target &target) {
  return endpoint.completion == Completion::Copies ||
         (endpoint.completion == Completion::Mma &&
          target.getDefaultAtom().completion == MmaCompletion::Mbarrier);
}

static bool hasTmaRead(const RingEndpoint &endpoint) {
  return endpoint.hasAccessBy<TmaLoadOp>() ||
         endpoint.hasAccessBy<TmaGatherOp>();
}

/// Returns the number of arrivals with which one block completes `endpoint`.
static int64_t countArrivals(const RingEndpoint &endpoint,
                             const Target &target) {
  WarpRange warpRange = endpoint.getWarpRange();
  if (endpoint.hasAccessBy<AsyncGatherOp>())
    return warpRange.warps * target.warpSize + hasTmaRead(endpoint);
  return arrivesOnce(endpoint, target) || warpRange.solo ? 1 : warpRange.warps;
}

namespace {
/// The index of the next slot of a ring endpoint, and the phase parity to
/// await.
struct PipelineState {
  Value slot, parity;
};

/// The memory of one ring, or of two aliased rings.
struct RingStorage {
  SmallVector<Value> buffers;
  int64_t stageCount = 0;
};

/// The barriers on which an endpoint publishes or releases its slots, if any.
struct Signal {
  Value barriers;
  bool byMma = false;
};

/// Lowers the producer or the consumer of one ring.
class EndpointLowering {
public:
  EndpointLowering(const RingUse &use, bool isProducer,
                   const RingStorage &storage, Signal awaited, Signal signalled,
                   const Target &target)
      : use(use), endpoint(isProducer ? use.producer : use.consumer),
        opposite(isProducer ? use.consumer : use.producer),
        paired(endpoint.isPaired()), isOppositePaired(opposite.isPaired()),
        isProducer(isProducer), stageCount(storage.stageCount),
        buffers(storage.buffers), awaited(awaited.barriers),
        signalled(signalled.barriers), awaitsMma(awaited.byMma), target(target),
        overlap(getSlotOverlap(use.ring)),
        crossesBlocks(use.consumer.isPaired() &&
                      llvm::any_of(use.producer.accesses,
                                   [](const Access &access) {
                                     return !access.isAsync &&
                                            access.getType().isShared();
                                   })),
        isLeaderOnlyWait(arrivesOnce(endpoint, target) &&
                         !endpoint.hasThreadAccess() &&
                         !endpoint.hasAccessBy<TmaGatherOp>()),
        usesTma(hasTmaRead(endpoint)),
        usesAsyncGather(endpoint.hasAccessBy<AsyncGatherOp>()) {
    if (overlap != 0 && !isProducer)
      subtileLoads = findSubtileLoads(use);
  }

  void run();

private:
  PipelineState lowerBlock(Block &block, PipelineState state);
  PipelineState lowerLoop(scf::ForOp loop, PipelineState state);
  PipelineState lowerWhile(scf::WhileOp loop, PipelineState state);
  PipelineState lowerBranch(scf::IfOp branch, PipelineState state);
  PipelineState advanceState(TileBuilder &b, PipelineState state) const;
  void emitWait(TileBuilder &b, PipelineState state) const;
  PipelineState lowerAcquire(Operation *acquireOp, PipelineState state);
  void lowerRelease(Operation *releaseOp, Value slot);
  void signalCopies(Operation *publish, Value slot);
  bool deferRelease(Operation *release, Value slot);
  void emitArrive(TileBuilder &b, Value slot);
  Value getPreviousSlot(TileBuilder &b, Value slot) const;
  Value selectBuffer(TileBuilder &b, AllocOp copies, PipelineState state) const;
  void waitForScaleReaders(TileBuilder &b, PipelineState state) const;

  const RingUse &use;
  const RingEndpoint &endpoint, &opposite;
  /// Whether this endpoint and the opposite one have paired MMAs.
  bool paired, isOppositePaired;
  bool isProducer;
  int64_t stageCount;
  ArrayRef<Value> buffers;
  /// Null if the same threads keep the slot.
  Value awaited, signalled;
  bool awaitsMma;
  const Target &target;
  /// If the slots overlap, their common columns and the consumer's loads.
  int64_t overlap;
  /// Whether the odd block's threads write shared memory for the even block's
  /// MMAs, so that the full barriers need cluster scope.
  bool crossesBlocks;
  /// Whether only the leader waits. A thread that the opposite endpoint does
  /// not wait for could miss a phase.
  bool isLeaderOnlyWait;
  bool usesTma, usesAsyncGather;
  SmallVector<LoadOp> subtileLoads;
  DenseSet<Operation *> opsToLower;
  /// The bodies of loops that still hold their last slot when they exit.
  DenseSet<Block *> deferredReleaseBodies;
};
} // namespace

/// Builds `body` for the even block of each CTA pair if `paired`, and otherwise
/// for all blocks.
static void buildInEvenBlock(TileBuilder &b, bool paired,
                             function_ref<void()> body) {
  if (!paired)
    return body();
  Value rankInPair =
      b.apply<arith::AndIOp>(IdOp::create(b, IdKind::ClusterRank), 1);
  b.createIf(b.compare(arith::CmpIPredicate::eq, rankInPair, b.createI32(0)),
             body);
}

Value EndpointLowering::getPreviousSlot(TileBuilder &b, Value slot) const {
  Value wraps = b.compare(arith::CmpIPredicate::eq, slot, b.createI32(0));
  return b.select(wraps, b.createI32(stageCount - 1),
                  b.apply<arith::SubIOp>(slot, 1));
}

void EndpointLowering::emitWait(TileBuilder &b, PipelineState state) const {
  if (awaited)
    buildInEvenBlock(b, paired, [&] {
      auto wait = BarrierWaitOp::create(
          b, SelectBufferOp::create(b, awaited, state.slot), state.parity,
          isLeaderOnlyWait);
      if (crossesBlocks && !isProducer)
        wait->setAttr(kClusterScopeAttrName, b.getUnitAttr());
    });
}

PipelineState EndpointLowering::advanceState(TileBuilder &b,
                                             PipelineState state) const {
  if (stageCount == 1)
    return {state.slot, b.apply<arith::XOrIOp>(state.parity, 1)};
  Value next = b.apply<arith::AddIOp>(state.slot, 1);
  Value wraps =
      b.compare(arith::CmpIPredicate::eq, next, b.createI32(stageCount));
  return {
      stageCount == 2 ? b.apply<arith::XOrIOp>(state.slot, 1)
                      : b.select(wraps, b.createI32(0), next),
      b.select(wraps, b.apply<arith::XOrIOp>(state.parity, 1), state.parity)};
}

void EndpointLowering::emitArrive(TileBuilder &b, Value slot) {
  auto arrive = BarrierArriveOp::create(
      b, SelectBufferOp::create(b, signalled, slot),
      !isProducer && use.isMulticast(), isOppositePaired);
  if (crossesBlocks && isProducer)
    for (StringRef name : {kClusterScopeAttrName, kSharedOnlyAttrName})
      arrive->setAttr(name, b.getUnitAttr());
}

/// Releases the previous iteration's slot instead, so that this iteration's
/// wgmma keeps running while the next one starts.
bool EndpointLowering::deferRelease(Operation *release, Value slot) {
  auto loop = dyn_cast<scf::ForOp>(release->getParentOp());
  Block *body = release->getBlock();
  int64_t wgmmaCount = std::count_if(body->begin(), release->getIterator(),
                                     llvm::IsaPred<WgmmaOp>);
  if (!loop || isProducer || stageCount == 1 || wgmmaCount == 0 ||
      endpoint.acquireOps.size() != 1)
    return false;
  TileBuilder b(release);
  // Awaiting a wgmma of this iteration completes those of the previous one.
  auto awaits = body->getOps<AwaitOp>();
  auto await = llvm::find_if(awaits, [&](AwaitOp op) {
    auto source = op.getPending().getDefiningOp<WgmmaOp>();
    return source && source->getBlock() == body && op->isBeforeInBlock(release);
  });
  if (await != awaits.end())
    b.setInsertionPointAfter(*await);
  else
    WgmmaWaitOp::create(b, wgmmaCount);
  b.createIf(b.compare(arith::CmpIPredicate::ne, loop.getInductionVar(),
                       loop.getLowerBound()),
             [&] { emitArrive(b, getPreviousSlot(b, slot)); });
  deferredReleaseBodies.insert(body);
  return true;
}

/// Makes the full barrier of `slot` wait for the copies that precede `publish`.
void EndpointLowering::signalCopies(Operation *publish, Value slot) {
  TileBuilder b(publish);
  b.setInsertionPointAfterValue(publish->getOperand(0));
  Value barrier = SelectBufferOp::create(b, signalled, slot);
  int64_t bytes = 0;
  for (OpOperand &signal :
       llvm::make_early_inc_range(publish->getOperand(0).getUses())) {
    if (!isTmaRead(signal.getOwner()))
      continue;
    ViewType buffer = getAccesses(signal.getOwner()).front().getType();
    bytes += ShapedType::getNumElements(buffer.getShape()) *
             buffer.getElementBytes();
    if (auto load = dyn_cast<TmaLoadOp>(signal.getOwner()))
      load.setPair(isOppositePaired);
    signal.set(barrier);
  }
  // With the expected byte count set early, the last byte completes the phase.
  if (endpoint.hasThreadAccess())
    b.setInsertionPoint(publish);
  if (usesAsyncGather)
    AsyncArriveOp::create(b, barrier);
  if (usesTma)
    buildInEvenBlock(b, isOppositePaired, [&] {
      BarrierExpectOp::create(b, barrier, isOppositePaired ? 2 * bytes : bytes);
    });
}

void EndpointLowering::lowerRelease(Operation *releaseOp, Value slot) {
  TileBuilder b(releaseOp);
  if (endpoint.completion == Completion::Copies) {
    signalCopies(releaseOp, slot);
  } else if (arrivesOnce(endpoint, target)) {
    UmmaCommitOp::create(b, SelectBufferOp::create(b, signalled, slot),
                         !isProducer && use.isMulticast());
  } else if (endpoint.completion == Completion::Threads) {
    emitArrive(b, slot);
  } else if (!deferRelease(releaseOp, slot)) {
    WgmmaWaitOp::create(b, 0);
    emitArrive(b, slot);
  }
}

/// Returns the buffer among `copies` for the slot of `state`. If there are two
/// rather than one for each stage, the uses of the ring alternate between them.
Value EndpointLowering::selectBuffer(TileBuilder &b, AllocOp copies,
                                     PipelineState state) const {
  if (int64_t(copies.getCount()) == stageCount)
    return SelectBufferOp::create(b, copies, state.slot);
  // A producer's parity starts at 1.
  ExprValue rounds(b, b.apply<arith::XOrIOp>(state.parity, isProducer));
  return SelectBufferOp::create(
      b, copies, (rounds * stageCount + ExprValue(b, state.slot)) & 1);
}

/// Waits for the consumer's own release of the slot before the previous one.
void EndpointLowering::waitForScaleReaders(TileBuilder &b,
                                           PipelineState state) const {
  ExprValue slot(b, state.slot), parity(b, state.parity);
  ExprValue wraps = slot < 2;
  Value barrier = SelectBufferOp::create(
      b, signalled, wraps.select(slot + (stageCount - 2), slot - 2));
  parity = wraps.select({b, b.apply<arith::XOrIOp>(parity, 1)}, parity);
  buildInEvenBlock(b, paired, [&] {
    BarrierWaitOp::create(b, barrier, parity, /*leader=*/true);
  });
}

PipelineState EndpointLowering::lowerAcquire(Operation *acquireOp,
                                             PipelineState state) {
  TileBuilder b(acquireOp);
  if (isa<SkipSlotOp>(acquireOp)) {
    state = advanceState(b, state);
    acquireOp->erase();
    return state;
  }
  if (!isProducer && llvm::any_of(buffers, [&](Value copies) {
        return int64_t(copies.getDefiningOp<AllocOp>().getCount()) < stageCount;
      }))
    waitForScaleReaders(b, state);
  PipelineState initial = state;
  std::optional<int64_t> lookahead = getLookahead(acquireOp);
  if (lookahead == 1)
    state = advanceState(b, state);
  auto waitForSlot = [&](TileBuilder &builder) { emitWait(builder, state); };
  if (overlap == 0 || !isProducer ||
      !waitBeforeFirstMma(acquireOp, waitForSlot))
    waitForSlot(b);
  PipelineState next = advanceState(b, state);
  for (auto [result, slotBuffers] :
       llvm::zip_first(acquireOp->getResults().drop_front(), buffers)) {
    Value buffer = selectBuffer(b, slotBuffers.getDefiningOp<AllocOp>(), state);
    if (buffer.getType() != result.getType())
      buffer = AliasOp::create(b, result.getType(), buffer);
    result.replaceAllUsesWith(buffer);
  }
  Operation *releaseOp = getReleaseOp(acquireOp);
  if (!subtileLoads.empty())
    releaseAfterOverlap(subtileLoads, overlap, state.parity, releaseOp);
  if (retainsSlot(releaseOp) || lookahead)
    next = initial;
  else if (signalled)
    lowerRelease(releaseOp, state.slot);
  releaseOp->erase();
  acquireOp->erase();
  return next;
}

PipelineState EndpointLowering::lowerLoop(scf::ForOp loop,
                                          PipelineState state) {
  IRRewriter rewriter(loop.getContext());
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, {state.slot, state.parity}, false,
      [](OpBuilder &, Location, ArrayRef<BlockArgument> arguments) {
        return SmallVector<Value>(arguments);
      }));
  auto carried = loop.getRegionIterArgs().take_back(2);
  state = lowerBlock(*loop.getBody(), {carried[0], carried[1]});
  Operation *yield = loop.getBody()->getTerminator();
  yield->setOperands(yield->getNumOperands() - 2, 2,
                     {state.slot, state.parity});

  ValueRange results = loop.getResults().take_back(2);
  if (deferredReleaseBodies.contains(loop.getBody())) {
    Operation *end = loop;
    while (isa_and_present<AwaitOp, PassTurnOp>(end->getNextNode()))
      end = end->getNextNode();
    TileBuilder b(end);
    b.setInsertionPointAfter(end);
    if (!isa<AwaitOp>(end))
      WgmmaWaitOp::create(b, 0);
    b.createIf(b.createLoopEntryCondition(loop),
               [&] { emitArrive(b, getPreviousSlot(b, results[0])); });
  }
  return {results[0], results[1]};
}

PipelineState EndpointLowering::lowerWhile(scf::WhileOp loop,
                                           PipelineState state) {
  TileBuilder b(loop);
  SmallVector<Value> inits = loop.getInits();
  inits.append({state.slot, state.parity});
  SmallVector<Type> resultTypes(loop.getResultTypes());
  resultTypes.append(2, b.getI32Type());
  auto extended = scf::WhileOp::create(b, resultTypes, inits);
  for (auto [from, to] :
       llvm::zip_equal(loop->getRegions(), extended->getRegions())) {
    to.takeBody(from);
    Block &block = to.front();
    PipelineState end =
        lowerBlock(block, {block.addArgument(b.getI32Type(), b.getLoc()),
                           block.addArgument(b.getI32Type(), b.getLoc())});
    Operation *yield = block.getTerminator();
    yield->insertOperands(yield->getNumOperands(), {end.slot, end.parity});
  }
  loop.replaceAllUsesWith(extended.getResults().drop_back(2));
  loop.erase();
  ValueRange results = extended.getResults().take_back(2);
  return {results[0], results[1]};
}

PipelineState EndpointLowering::lowerBranch(scf::IfOp branch,
                                            PipelineState state) {
  TileBuilder b(branch);
  SmallVector<Type> types(branch.getResultTypes());
  types.append(2, b.getI32Type());
  auto extended =
      scf::IfOp::create(b, types, branch.getCondition(),
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  for (auto [from, to] :
       llvm::zip_equal(branch->getRegions(), extended->getRegions())) {
    to.takeBody(from);
    scf::IfOp::ensureTerminator(to, b, b.getLoc());
    PipelineState end = lowerBlock(to.front(), state);
    Operation *yield = to.front().getTerminator();
    yield->insertOperands(yield->getNumOperands(), {end.slot, end.parity});
  }
  branch.replaceAllUsesWith(extended.getResults().drop_back(2));
  branch.erase();
  ValueRange results = extended.getResults().take_back(2);
  return {results[0], results[1]};
}

PipelineState EndpointLowering::lowerBlock(Block &block, PipelineState state) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (!opsToLower.erase(op))
      continue;
    if (auto loop = dyn_cast<scf::ForOp>(op))
      state = lowerLoop(loop, state);
    else if (auto tileLoop = dyn_cast<scf::WhileOp>(op))
      state = lowerWhile(tileLoop, state);
    else if (auto branch = dyn_cast<scf::IfOp>(op))
      state = lowerBranch(branch, state);
    else
      state = lowerAcquire(op, state);
  }
  return state;
}

void EndpointLowering::run() {
  Block *roleBody = nullptr;
  SmallVector<Operation *> slotOps = endpoint.acquireOps;
  if (!isProducer)
    llvm::append_range(slotOps,
                       llvm::make_filter_range(use.ring->getUsers(),
                                               llvm::IsaPred<SkipSlotOp>));
  for (Operation *op : slotOps) {
    for (; !isa<RoleOp, LaunchOp>(op); op = op->getParentOp()) {
      opsToLower.insert(op);
      roleBody = op->getBlock();
    }
  }
  // The first producer starts with parity 1, so every slot is initially free.
  bool isFirstProducer = isProducer && !RingOp(use.ring).getAlias();
  TileBuilder b(use.ring->getLoc(), roleBody, roleBody->begin());
  PipelineState state =
      lowerBlock(*roleBody, {b.createI32(0), b.createI32(isFirstProducer)});

  // A block must not exit before the outstanding arrivals of its MMAs.
  if (isFirstProducer && awaitsMma) {
    b.setInsertionPointToEnd(roleBody);
    auto drain = scf::ForOp::create(b, b.createI32(0), b.createI32(stageCount),
                                    b.createI32(1),
                                    ValueRange{state.slot, state.parity});
    b.setInsertionPointToStart(drain.getBody());
    state = {drain.getRegionIterArg(0), drain.getRegionIterArg(1)};
    emitWait(b, state);
    state = advanceState(b, state);
    scf::YieldOp::create(b, ValueRange{state.slot, state.parity});
  }
}

/// Each slot cycles through the producer and the consumer of `ring`, and then
/// those of its alias. Each endpoint waits for its predecessor.
static void lowerRing(RingOp ring, LaunchOp launch, const Target &target) {
  SmallVector<RingUse, 2> uses{RingUse(ring)};
  if (RingOp alias = uses.front().getSuccessor(); alias != ring)
    uses.emplace_back(alias);
  TileBuilder b(ring);
  // Only one of two overlapping slots is full at a time, so they share
  // barriers.
  TileDialect::OverlapAttrHelper overlapHelper(b.getContext());
  IntegerAttr overlap = overlapHelper.getAttr(ring);
  RingStorage storage{{}, overlap ? 1 : int64_t(*ring.getDepth())};
  for (Type type : ring.getType().getBuffers()) {
    auto copies = AllocOp::create(b, type, ValueRange(),
                                  getBufferCount(ring, type), IntegerAttr());
    if (overlap)
      overlapHelper.setAttr(copies, overlap);
    if (std::optional<int64_t> offset =
            getFixedOffset(ring, storage.buffers.size()))
      setFixedOffsets(copies, *offset);
    storage.buffers.push_back(copies);
  }

  auto allocateBarriers = [&](const RingEndpoint &endpoint,
                              int64_t blocks) -> Signal {
    return {BarrierAllocOp::create(b, countArrivals(endpoint, target) * blocks,
                                   storage.stageCount, IntegerAttr()),
            arrivesOnce(endpoint, target)};
  };
  SmallVector<Signal, 4> signals;
  for (const RingUse &use : uses) {
    // Paired MMAs wait for the threads of two blocks, and arrive once for both.
    int64_t arrivingBlocks = use.isMulticast() ? launch.getClusterSize() : 1;
    if (use.consumer.isPaired())
      arrivingBlocks = llvm::divideCeilSigned(arrivingBlocks, 2);
    bool bothBlocksProduce = use.consumer.isPaired() &&
                             use.producer.completion == Completion::Threads;
    signals.push_back(
        use.isLocal()
            ? Signal()
            : allocateBarriers(use.producer, bothBlocksProduce ? 2 : 1));
    signals.push_back(
        use.isLocal() || use.reacquiresReleasedSlots()
            ? Signal()
            : allocateBarriers(use.consumer,
                               use.producer.isPaired() ? 2 : arrivingBlocks));
  }
  // Lowering an endpoint erases ops that the constructors of the others
  // inspect.
  std::vector<EndpointLowering> endpoints;
  for (auto [index, signal] : llvm::enumerate(signals))
    endpoints.emplace_back(
        uses[index / 2], /*isProducer=*/index % 2 == 0, storage,
        index == 0 ? signals.back() : signals[index - 1], signal, target);
  for (EndpointLowering &endpoint : endpoints)
    endpoint.run();
  for (RingUse &use : llvm::reverse(uses))
    use.ring.erase();
}

/// Returns true if threads write shared memory that a paired MMA reads. The
/// even block issues that MMA, so the odd block's writes cross blocks.
static bool threadsWritePairedOperands(LaunchOp launch) {
  if (!isPaired(launch))
    return false;
  DenseSet<Value> operandBuffers, threadWrittenBuffers;
  launch.walk([&](Operation *op) {
    for (const Access &access : getAccesses(op)) {
      if (!access.getType().isShared())
        continue;
      if (isa<UmmaOp, CopyScalesOp>(op))
        operandBuffers.insert(getRootView(access.getView()));
      else if (access.isWrite && !isa<TmaLoadOp>(op))
        threadWrittenBuffers.insert(getRootView(access.getView()));
    }
  });
  return llvm::any_of(operandBuffers, [&](Value buffer) {
    return threadWrittenBuffers.contains(buffer);
  });
}

/// Gives cluster scope to the explicit barriers of `launch`. Each ring
/// determines the scope of its own.
static void widenBarrierScopes(LaunchOp launch) {
  launch.walk([](Operation *op) {
    if (isa<BarrierArriveOp, BarrierWaitOp>(op))
      op->setAttr(kClusterScopeAttrName, UnitAttr::get(op->getContext()));
  });
}

namespace {
struct LowerRingsPass
    : LaunchPass<tilecore::impl::LowerRingsBase<LowerRingsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    if (threadsWritePairedOperands(launch))
      widenBarrierScopes(launch);
    for (RingOp ring :
         llvm::filter_to_vector(collectOps<RingOp>(launch),
                                [](RingOp ring) { return !ring.getAlias(); })) {
      if (!ring.getDepth() || !collectOps<ForTilesOp>(launch).empty())
        return ring.emitOpError(
            "requires tile-size-rings and tile-lower-tile-loops to run first");
      lowerRing(ring, launch, target);
    }
    return success();
  }
};
} // namespace
