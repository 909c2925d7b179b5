//===- LowerTileLoops.cpp - From tile loops to blocks ---------------------===//

#include "Replicas.h"
#include "tilecore/Transforms/LaunchPass.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Dialect/SchedulerOps.h"

namespace tilecore {
#define GEN_PASS_DEF_LOWERTILELOOPS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
/// The iteration space of a tile loop, in work items.
struct WorkSpace {
  SmallVector<Value> counts;
  Value total;
  /// The dimension along which the blocks of a cluster take adjacent tiles.
  size_t clusterDim = 0;
};
} // namespace

/// Counts before `launch` if the host can compute the bounds of `loop`, and
/// otherwise before `loop`. The host rejects a count that overflows i32, which
/// the device cannot do, so it counts in i64.
static WorkSpace countWorkItems(ForTilesOp loop, LaunchOp launch) {
  bool isOnHost = hasHostComputableBounds(loop);
  TileBuilder b(isOnHost ? launch.getOperation() : loop);
  Type type = b.getIntegerType(isOnHost ? 32 : 64);
  WorkSpace space{{},
                  arith::ConstantIntOp::create(b, type, 1),
                  std::max<size_t>(loop.getSteps().size(), 2) - 2};
  for (const auto &[dim, bound, step] :
       llvm::enumerate(loop.getBounds(), loop.getSteps())) {
    int64_t blocks = dim == space.clusterDim ? launch.getClusterSize() : 1;
    Value size = b.apply<arith::MaxSIOp>(
        isOnHost ? computeOnHost(bound, launch)
                 : b.createOrFold<arith::ExtSIOp>(type, bound),
        0);
    space.counts.push_back(b.apply<arith::CeilDivSIOp>(size, step * blocks));
    space.total = b.apply<arith::MulIOp>(space.total, space.counts.back());
  }
  return space;
}

/// Splits `index` into a coordinate for each count. The last two dimensions are
/// traversed in groups of `groupSize` rows, column by column, so that
/// concurrent tiles share their operands in L2.
static SmallVector<Value> delinearize(TileBuilder &b, Value index,
                                      ArrayRef<Value> counts,
                                      int64_t groupSize) {
  // Leaves the quotient in `value`, and returns the remainder. No count is 0,
  // as there is a tile with this index.
  auto divide = [&](Value &value, Value divisor) {
    Value remainder = divideByPositive<arith::RemUIOp>(b, value, divisor);
    value = divideByPositive<arith::DivUIOp>(b, value, divisor);
    return remainder;
  };
  SmallVector<Value> result(counts.size());
  size_t dim = counts.size();
  if (dim >= 2 && groupSize > 1) {
    dim -= 2;
    Value rows = counts[dim], columns = counts[dim + 1];
    Value group =
        dim == 0 ? index : divide(index, b.apply<arith::MulIOp>(rows, columns));
    Value column = divide(group, b.apply<arith::MulIOp>(columns, groupSize));
    Value firstRow = b.apply<arith::MulIOp>(group, groupSize);
    Value height = b.apply<arith::MinUIOp>(
        b.apply<arith::SubIOp>(rows, firstRow), groupSize);
    result[dim] = b.apply<arith::AddIOp>(firstRow, divide(column, height));
    result[dim + 1] = column;
  }
  while (dim-- > 0)
    result[dim] = dim == 0 ? index : divide(index, counts[dim]);
  for (Value &coordinate : result)
    if (!coordinate.getType().isInteger(32))
      coordinate = b.createOrFold<arith::TruncIOp>(b.getI32Type(), coordinate);
  return result;
}

/// Where `valid` is false, disables the assertions and prints of `loop`, and
/// moves its global writes out of bounds.
static void predicateSideEffects(ForTilesOp loop, Value valid) {
  for (cf::AssertOp assertion : collectOps<cf::AssertOp>(loop)) {
    TileBuilder b(assertion);
    assertion.getArgMutable().assign(b.apply<arith::OrIOp>(
        assertion.getArg(), b.apply<arith::XOrIOp>(valid, -1)));
  }
  for (PrintOp print : collectOps<PrintOp>(loop)) {
    TileBuilder b(print);
    b.createIf(valid, [&] { b.clone(*print); });
    print.erase();
  }
  loop.walk([&](Operation *op) {
    for (Access access : getAccesses(op)) {
      if (!access.isWrite || !access.getType().isGlobal())
        continue;
      TileBuilder b(op);
      ValueRange coordinates =
          access.isIndexed() ? access.indices : access.origin;
      OpOperand &first = *cast<OpOperand *>(coordinates.getBase());
      Value outside = b.createI32(kOutOfBoundsCoordinate);
      if (Type type = first.get().getType(); isTileType(type))
        outside = SplatOp::create(b, type, outside);
      first.set(b.select(valid, first.get(), outside));
    }
  });
}

/// Where `valid` is false, ends each `scf.while` in `loop`, as it might wait
/// for a predicated write. Exempting some would make the roles disagree, since
/// each has only a part of the loop.
static void predicateWhileLoops(ForTilesOp loop, Value valid) {
  for (scf::ConditionOp op : collectOps<scf::ConditionOp>(loop))
    op.getConditionMutable().assign(
        TileBuilder(op).apply<arith::AndIOp>(op.getCondition(), valid));
}

/// Checks that no block depends on another in a loop that
/// `predicateWhileLoops` may end.
static LogicalResult checkWhileLoops(ForTilesOp loop) {
  for (scf::WhileOp whileLoop : collectOps<scf::WhileOp>(loop)) {
    for (TmaLoadOp load : collectOps<TmaLoadOp>(whileLoop))
      if (load.getMulticast() || load.getMulticastPairs())
        return load.emitOpError("cannot multicast inside an scf.while");
    for (UmmaOp mma : collectOps<UmmaOp>(whileLoop))
      if (mma.getPair())
        return mma.emitOpError("cannot be paired inside an scf.while");
  }
  return success();
}

/// Replaces the `tile.stream_k_range` ops of `loop`. `valid` is null or tells
/// whether the block has a tile.
static void lowerStreamKRanges(TileBuilder &b, ForTilesOp loop,
                               const WorkLoop &work, int64_t clusterSize,
                               Value valid) {
  for (StreamKRangeOp range : collectOps<StreamKRangeOp>(loop)) {
    ExprValue block(b, IdOp::create(b, IdKind::Block));
    ExprValue hasPredecessor = ExprValue(b, work.firstStep) > 0;
    if (valid)
      hasPredecessor = hasPredecessor & ExprValue(b, valid);
    range->replaceAllUsesWith(ValueRange{
        work.firstStep, work.endStep, block,
        hasPredecessor.select(block - clusterSize,
                              block.createConstant(kOutOfBoundsCoordinate))});
    range.erase();
  }
}

static void lowerTileLoop(ForTilesOp loop, LaunchOp launch,
                          const WorkSpace &space, TileScheduler &scheduler) {
  TileBuilder b(loop);
  int64_t cluster = launch.getClusterSize();
  WorkLoop work = scheduler.buildLoop(b, loop, space.total);
  SmallVector<Value> origin =
      delinearize(b, work.index, space.counts,
                  launch.getScheduleOrEmpty().getGroup() / cluster);
  Value &row = origin[space.clusterDim];
  if (cluster > 1)
    row = b.apply<arith::AddIOp>(b.apply<arith::MulIOp>(row, cluster),
                                 IdOp::create(b, IdKind::ClusterRank));
  for (auto [coordinate, step] : llvm::zip_equal(origin, loop.getSteps()))
    coordinate = b.apply<arith::MulIOp>(coordinate, step);
  Value valid;
  if (cluster > 1) {
    valid = b.compare(arith::CmpIPredicate::slt, row,
                      loop.getBounds()[space.clusterDim]);
    predicateSideEffects(loop, valid);
    predicateWhileLoops(loop, valid);
  }
  lowerStreamKRanges(b, loop, work, cluster, valid);
  if (getWarpRange(loop).replicas > 1)
    distributeOverReplicas(loop, work);

  IRRewriter rewriter(b.getContext());
  rewriter.inlineBlockBefore(loop.getBody(), b.getBlock(),
                             b.getInsertionPoint(), origin);
  loop.erase();
}

namespace {
struct LowerTileLoopsPass
    : LaunchPass<tilecore::impl::LowerTileLoopsBase<LowerTileLoopsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    SmallVector<ForTilesOp> loops = collectOps<ForTilesOp>(launch);
    TileBuilder host(launch);
    if (loops.empty()) {
      if (!launch.getBlocks())
        launch.getBlocksMutable().assign(
            host.createI32(launch.getClusterSize()));
      return success();
    }
    for (ForTilesOp loop : loops)
      if (failed(checkWhileLoops(loop)))
        return failure();
    for (RoleOp role : collectOps<RoleOp>(launch))
      replicateBuffers(role);
    std::unique_ptr<TileScheduler> scheduler =
        TileScheduler::create(launch, loops, target);
    std::optional<WorkSpace> hostSpace;
    if (hasHostComputableBounds(loops.front()))
      hostSpace = countWorkItems(loops.front(), launch);
    if (!launch.getBlocks())
      launch.getBlocksMutable().assign(
          scheduler->getGridSize(host, hostSpace ? hostSpace->total : Value()));
    for (ForTilesOp loop : loops)
      lowerTileLoop(loop, launch,
                    hostSpace ? *hostSpace : countWorkItems(loop, launch),
                    *scheduler);
    return success();
  }
};
} // namespace
