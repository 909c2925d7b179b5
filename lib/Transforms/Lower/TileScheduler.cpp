//===- TileScheduler.cpp - The order in which blocks get tiles ------------===//

#include "TileScheduler.h"

#include "tilecore/Analysis/MemoryPlan.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/SchedulerOps.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// The grid has a cluster for each work item.
class StaticScheduler : public TileScheduler {
public:
  explicit StaticScheduler(LaunchOp launch)
      : launch(launch), clusterSize(launch.getClusterSize()) {}

  Value getGridSize(TileBuilder &host, Value itemCount) override {
    return host.apply<arith::MulIOp>(itemCount, clusterSize);
  }
  WorkLoop buildLoop(TileBuilder &b, ForTilesOp tiles, Value) override {
    return {toClusters(b, IdOp::create(b, IdKind::Block)), b.createI32(0),
            b.createI32(1), tiles};
  }

protected:
  Value toClusters(TileBuilder &b, Value blocks) const {
    return b.apply<arith::DivUIOp>(blocks, clusterSize);
  }
  /// Returns the number of clusters in the grid.
  Value countClusters(TileBuilder &b) {
    return toClusters(b, launch.isPersistent()
                             ? Value(IdOp::create(b, IdKind::BlockCount))
                             : Value(launch.getBlocks()));
  }

  LaunchOp launch;
  int64_t clusterSize;
};

/// The hardware assigns consecutive blocks to different L2 caches. This gives
/// the blocks of each cache consecutive items, which share their operands.
class CacheAwareScheduler : public StaticScheduler {
public:
  CacheAwareScheduler(LaunchOp launch, int64_t cacheCount)
      : StaticScheduler(launch), cacheCount(cacheCount) {}

  WorkLoop buildLoop(TileBuilder &b, ForTilesOp tiles,
                     Value itemCount) override {
    WorkLoop loop = StaticScheduler::buildLoop(b, tiles, itemCount);
    auto divide = [&](Value value) {
      return std::pair(
          ExprValue(b, b.apply<arith::DivUIOp>(value, cacheCount)),
          ExprValue(b, b.apply<arith::RemUIOp>(value, cacheCount)));
    };
    auto [indexInCache, cache] = divide(loop.index);
    auto [itemsPerCache, extraItems] = divide(itemCount);
    loop.index =
        cache * itemsPerCache + minimum(cache, extraItems) + indexInCache;
    return loop;
  }

private:
  int64_t cacheCount;
};

/// The clusters process the items in waves. The runtime reduces the grid of a
/// persistent launch to the blocks that can be resident.
class PersistentScheduler : public StaticScheduler {
public:
  PersistentScheduler(LaunchOp launch, const Target &target)
      : StaticScheduler(launch), target(target) {}

  Value getGridSize(TileBuilder &host, Value itemCount) override {
    // No multiprocessor holds more blocks of four warps.
    constexpr int64_t kMaxResidentBlocks = 16;
    if (!itemCount)
      itemCount = host.apply<arith::MulIOp>(
          MultiprocessorCountOp::create(host, target.multiprocessors),
          kMaxResidentBlocks);
    return StaticScheduler::getGridSize(host, itemCount);
  }
  WorkLoop buildLoop(TileBuilder &b, ForTilesOp, Value itemCount) override;

private:
  const Target &target;
};

/// The clusters process the items in waves. If the last wave is partial, they
/// divide its K steps and those of the wave before into equal ranges.
///
/// A cluster visits the items of its range backwards. It thus passes a partial
/// accumulator on first, and needs that of its predecessor last. It never waits
/// for a later cluster, so the clusters need not be resident together.
class StreamKScheduler : public StaticScheduler {
public:
  StreamKScheduler(LaunchOp launch, StreamKRangeOp range, const Target &target)
      : StaticScheduler(launch), target(target),
        stepCount(computeOnHost(range.getCount(), launch)) {}

  Value getGridSize(TileBuilder &host, Value itemCount) override {
    ExprValue clusters(host,
                       toClusters(host, MultiprocessorCountOp::create(
                                            host, target.multiprocessors)));
    return countStreamKClusters({host, itemCount}, {host, stepCount},
                                maximum(clusters, 1)) *
           clusterSize;
  }
  WorkLoop buildLoop(TileBuilder &b, ForTilesOp, Value itemCount) override;

private:
  const Target &target;
  Value stepCount;
};

/// The grid has a cluster for each work item. A running cluster processes its
/// own, and then those of the clusters that it succeeds in cancelling.
///
/// The role that loads requests the next item as it starts on one. That is the
/// throttle: a cluster never holds more than one item that it has not begun.
/// If a solo role accesses no memory, it is a scheduler warp and makes the
/// request instead, after its loop body, which can wait on a ring as a
/// throttle.
class LaunchControlScheduler : public StaticScheduler {
public:
  /// Allocates the responses and their barriers.
  LaunchControlScheduler(LaunchOp launch, ArrayRef<ForTilesOp> loops);
  WorkLoop buildLoop(TileBuilder &b, ForTilesOp tiles, Value) override;

private:
  static constexpr int64_t kSlotCount = MemoryPlan::kResponseCount;

  ForTilesOp requester;
  bool hasSchedulerWarp = false;
  Value responses, fullBarriers, emptyBarriers;
};
} // namespace

WorkLoop PersistentScheduler::buildLoop(TileBuilder &b, ForTilesOp,
                                        Value itemCount) {
  auto toIndexType = [&](Value value) {
    return value.getType() == itemCount.getType()
               ? value
               : b.createOrFold<arith::ExtUIOp>(itemCount.getType(), value);
  };
  Value cluster = toIndexType(toClusters(b, IdOp::create(b, IdKind::Block)));
  Value waveSize = toIndexType(countClusters(b));
  Value zero = b.createI32(0);
  auto waves = scf::ForOp::create(b, toIndexType(zero), itemCount, waveSize,
                                  ValueRange{cluster, zero});
  b.setInsertionPointToStart(waves.getBody());
  Value offset = waves.getRegionIterArg(0), ordinal = waves.getRegionIterArg(1);
  Value index = b.apply<arith::AddIOp>(waves.getInductionVar(), offset);
  Value exists = b.compare(arith::CmpIPredicate::slt, index, itemCount);
  auto branch = scf::IfOp::create(b, exists, /*withElseRegion=*/false);
  // Every other wave is assigned in reverse, which balances tiles of decreasing
  // cost.
  Value nextOffset =
      b.apply<arith::SubIOp>(b.apply<arith::SubIOp>(waveSize, 1), offset);
  scf::YieldOp::create(
      b, ValueRange{
             nextOffset,
             b.select(exists, b.apply<arith::AddIOp>(ordinal, 1), ordinal)});
  b.setInsertionPointToStart(branch.thenBlock());
  return {index, ordinal, waves.getResult(1), waves};
}

WorkLoop StreamKScheduler::buildLoop(TileBuilder &b, ForTilesOp,
                                     Value itemCount) {
  auto divide = [&](Value dividend, Value divisor) {
    return divideByPositive<arith::DivUIOp>(b, dividend, divisor);
  };
  ExprValue cluster(b, toClusters(b, IdOp::create(b, IdKind::Block)));
  ExprValue clusters = maximum({b, countClusters(b)}, 1), items(b, itemCount);
  ExprValue waves = divide(items, clusters);
  waves = (waves * clusters < items).select(maximum(waves - 1, 0), waves);
  ExprValue wholeItems = waves * clusters;

  // An item without steps still has an epilogue. Step indices can exceed i32.
  ExprValue steps = maximum({b, stepCount}, 1).widen();
  ExprValue total = (items - wholeItems).widen() * steps;
  // Only the last clusters may have empty ranges.
  ExprValue rangeCount = maximum(minimum(clusters.widen(), total), 1);
  auto getBoundary = [&](ExprValue index) {
    return divide(minimum(index.widen(), rangeCount) * total, rangeCount);
  };
  ExprValue begin = getBoundary(cluster), end = getBoundary(cluster + 1);
  ExprValue firstItem = divide(begin, steps),
            endItem = divide(end + steps - 1, steps);
  ExprValue firstStep = (begin - firstItem * steps).resize(32),
            endStep = (end - (endItem - 1) * steps).resize(32);
  ExprValue count = waves + (endItem - firstItem).resize(32);
  ExprValue lastIndex = wholeItems + endItem.resize(32) - 1;

  Value zero = b.createI32(0);
  auto loop = scf::ForOp::create(b, zero, count, b.createI32(1));
  b.setInsertionPointToStart(loop.getBody());
  ExprValue ordinal(b, loop.getInductionVar());
  return {.index = (ordinal < waves)
                       .select(ordinal * clusters + cluster,
                               lastIndex - (ordinal - waves)),
          .ordinal = ordinal,
          .count = count,
          .end = loop,
          .firstStep = b.select(equals(ordinal + 1, count), firstStep, zero),
          .endStep = b.select(equals(ordinal, waves), endStep, stepCount)};
}

LaunchControlScheduler::LaunchControlScheduler(LaunchOp launch,
                                               ArrayRef<ForTilesOp> loops)
    : StaticScheduler(launch), requester(loops.front()) {
  int64_t readerCount = 0;
  for (ForTilesOp loop : loops) {
    WarpRange range = getWarpRange(loop);
    readerCount += range.solo ? 1 : range.warps * range.replicas;
    if (hasSchedulerWarp)
      continue;
    hasSchedulerWarp =
        range.solo && collectOps<MemoryAccessOpInterface>(loop).empty();
    if (hasSchedulerWarp || (containsCopyToShared(loop) && range.replicas == 1))
      requester = loop;
  }
  TileBuilder b = getLaunchStartBuilder(requester);
  responses = AllocOp::create(b, MemoryPlan::getResponseType(b.getContext()),
                              ValueRange(), kSlotCount, IntegerAttr());
  fullBarriers = BarrierAllocOp::create(b, 1, kSlotCount, IntegerAttr());
  emptyBarriers = BarrierAllocOp::create(b, readerCount * clusterSize,
                                         kSlotCount, IntegerAttr());
}

WorkLoop LaunchControlScheduler::buildLoop(TileBuilder &b, ForTilesOp tiles,
                                           Value) {
  SmallVector<Value, 2> inits{IdOp::create(b, IdKind::Block), b.createI32(0)};
  SmallVector<Location, 2> locations(2, b.getLoc());
  TypeRange types = ValueRange(inits).getTypes();
  auto loop = scf::WhileOp::create(b, types, inits);
  Block *header = b.createBlock(&loop.getBefore(), {}, types, locations);
  scf::ConditionOp::create(b, ExprValue(b, header->getArgument(0)) >= 0,
                           header->getArguments());

  Block *body = b.createBlock(&loop.getAfter(), {}, types, locations);
  ExprValue ordinal(b, body->getArgument(1));
  ExprValue slot = ordinal & (kSlotCount - 1),
            parity = ordinal / kSlotCount & 1;
  Value response = SelectBufferOp::create(b, responses, slot);
  Value full = SelectBufferOp::create(b, fullBarriers, slot);
  Value empty = SelectBufferOp::create(b, emptyBarriers, slot);
  if (tiles == requester) {
    BarrierWaitOp::create(b, empty, b.apply<arith::XOrIOp>(parity, 1),
                          /*leader=*/true);
    BarrierExpectOp::create(b, full, kVectorBytes);
    TryCancelOp::create(b, response, full);
  }
  auto wait = BarrierWaitOp::create(b, full, parity);
  Value nextBlock = CancelledBlockOp::create(b, response);
  BarrierArriveOp::create(b, empty, /*cluster=*/true);
  auto yield = scf::YieldOp::create(b, ValueRange{nextBlock, ordinal + 1});

  // The requesting role processes its tile before waiting on `full`, which
  // hides the try_cancel latency. The other roles read the response first,
  // unless a scheduler warp waits for their progress before its request.
  b.setInsertionPoint(
      tiles == requester || hasSchedulerWarp ? wait.getOperation() : yield);
  if (tiles == requester && hasSchedulerWarp)
    b.setInsertionPointToStart(body);
  return {toClusters(b, body->getArgument(0)), ordinal, loop.getResult(1),
          loop};
}

/// Returns true if no loop in `tiles` has a trip count that depends on the
/// tile.
static bool hasUniformCost(ForTilesOp tiles) {
  if (!collectOps<scf::WhileOp>(tiles).empty())
    return false;
  return llvm::none_of(collectOps<scf::ForOp>(tiles), [&](scf::ForOp loop) {
    return llvm::any_of(tiles.getOrigin(), [&](Value coordinate) {
      return dependsOn(loop.getInductionVar(), coordinate);
    });
  });
}

bool tilecore::mayRepeatInBlock(ForTilesOp loop) {
  auto launch = loop->getParentOfType<LaunchOp>();
  return launch.isPersistent() || launch.getBlocks() ||
         getSchedulerKind(loop) == SchedulerKind::StreamK ||
         !hasHostComputableBounds(loop);
}

std::unique_ptr<TileScheduler> TileScheduler::create(LaunchOp launch,
                                                     ArrayRef<ForTilesOp> loops,
                                                     const Target &target) {
  SchedulerKind kind = getSchedulerKind(loops.front());
  if (kind == SchedulerKind::LaunchControl)
    return std::make_unique<LaunchControlScheduler>(launch, loops);
  if (SmallVector<StreamKRangeOp> ranges = collectOps<StreamKRangeOp>(launch);
      !ranges.empty())
    return std::make_unique<StreamKScheduler>(launch, ranges.front(), target);
  if (kind != SchedulerKind::Static || launch.getBlocks() ||
      !hasHostComputableBounds(loops.front()))
    return std::make_unique<PersistentScheduler>(launch, target);
  // Ranges of tiles of different costs would load the dies unevenly.
  if (target.l2CacheCount > 1 && containsMma(launch) &&
      hasUniformCost(loops.front()))
    return std::make_unique<CacheAwareScheduler>(launch, target.l2CacheCount);
  return std::make_unique<StaticScheduler>(launch);
}
