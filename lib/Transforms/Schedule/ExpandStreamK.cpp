//===- ExpandStreamK.cpp - K loops that several blocks share --------------===//
//
// Consecutive blocks take consecutive ranges of a tile's K loop. Each adds the
// partial accumulators of its predecessor to its own, and either passes the sum
// on through workspace or runs the epilogue. The summation order is thus fixed.
//
//===----------------------------------------------------------------------===//

#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Dialect/SchedulerOps.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

#include <expected>

namespace tilecore {
#define GEN_PASS_DEF_EXPANDSTREAMK
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Returns true if `loop` only adds to its loop-carried `value`, and nothing
/// else in the loop uses the running sum.
static bool isAccumulator(scf::ForOp loop, BlockArgument value) {
  for (Value sum = value; sum.hasOneUse();) {
    OpOperand &use = *sum.use_begin();
    Operation *user = use.getOwner();
    if (user->getBlock() != loop.getBody())
      return false;
    if (isa<scf::YieldOp>(user))
      return &use == loop.getTiedLoopYieldedValue(value);
    if (auto inner = dyn_cast<scf::ForOp>(user)) {
      if (!isAccumulator(inner, inner.getTiedLoopRegionIterArg(&use)))
        return false;
      sum = inner.getTiedLoopResult(&use);
      continue;
    }
    if (!isa<arith::AddFOp, arith::AddIOp>(user) &&
        !(isa<MmaOp, math::FmaOp>(user) && use.getOperandNumber() == 2))
      return false;
    sum = user->getResult(0);
  }
  return false;
}

/// Returns true if running `root` twice is the same as running it once.
static bool isRepeatable(Operation *root) {
  return llvm::all_of(collectOps<Operation *>(root), [](Operation *op) {
    return isa<cf::AssertOp>(op) || op->getNumRegions() != 0 ||
           op->hasTrait<OpTrait::IsTerminator>() || wouldOpBeTriviallyDead(op);
  });
}

/// Returns the K loop of `tiles`, or the requirement that it does not meet.
static std::expected<scf::ForOp, StringRef> findKLoop(ForTilesOp tiles,
                                                      LaunchOp launch) {
  if (tiles->getParentOp() != launch || synchronizesBlocks(launch) ||
      !collectOps<IdOp>(launch).empty() || !collectOps<AllocOp>(launch).empty())
    return std::unexpected("the launch must have no roles, buffers, 'tile.id', "
                           "'tile.poll' or ordered atomics");
  SmallVector<MmaOp> mmas = collectOps<MmaOp>(tiles);
  auto loop = dyn_cast_if_present<scf::ForOp>(
      mmas.empty() ? nullptr
                   : tiles.getBody()->findAncestorOpInBlock(*mmas.front()));
  if (!loop || collectOps<MmaOp>(loop).size() != mmas.size())
    return std::unexpected("one loop of the tile's body must hold all MMAs");
  if (getConstantIntValue(loop.getStep()).value_or(0) <= 0 ||
      loop.getUnsignedCmp() || !loop.getStep().getType().isInteger(32) ||
      !isHostComputable(loop.getLowerBound(), launch) ||
      !isHostComputable(loop.getUpperBound(), launch))
    return std::unexpected("the K loop must have a positive constant step, "
                           "and signed i32 bounds that the host can compute");
  for (BlockArgument value : loop.getRegionIterArgs())
    if (!isTileType(value.getType()) || getLayout(value.getType()) ||
        !isAccumulator(loop, value))
      return std::unexpected(
          "the K loop must carry only tiles that it adds to");
  for (Operation *op = loop; op; op = op->getPrevNode())
    if (!isRepeatable(op))
      return std::unexpected(
          "the K loop, and the ops before it, must not write or print");
  return loop;
}

/// Returns the number of iterations of `loop`, computed before `launch`.
static Value countStepsOnHost(scf::ForOp loop, LaunchOp launch) {
  TileBuilder b(launch);
  auto getBound = [&](Value bound) {
    return ExprValue(b, computeOnHost(bound, launch)).widen();
  };
  ExprValue extent =
      getBound(loop.getUpperBound()) - getBound(loop.getLowerBound());
  return ceilDiv(maximum(extent, 0), *getConstantIntValue(loop.getStep()))
      .resize(32);
}

/// Limits `loop` to the steps of `range`. Only the first range of a tile keeps
/// the initial values.
static void restrictLoop(scf::ForOp loop, StreamKRangeOp range) {
  TileBuilder b(loop);
  ExprValue first(b, range.getFirst()), end(b, range.getEnd());
  auto getBound = [&](ExprValue steps) {
    return maximum(steps, 0) * *getConstantIntValue(loop.getStep()) +
           ExprValue(b, loop.getLowerBound());
  };
  loop.setUpperBound(b.select(end < ExprValue(b, range.getCount()),
                              getBound(end), loop.getUpperBound()));
  loop.setLowerBound(getBound(first));
  for (OpOperand &init : loop.getInitArgsMutable())
    if (!matchPattern(init.get(), m_AnyZeroFloat()) &&
        !matchPattern(init.get(), m_Zero()))
      init.set(b.select(first > 0,
                        b.createZeros(getTileType(init.get().getType())),
                        init.get()));
}

/// Returns `value`, or a copy of it, before `branch`. Returns null if that
/// would move an op that can overflow or has an effect.
static Value hoistBefore(Value value, Operation *branch) {
  if (!branch->isAncestor(value.getParentRegion()->getParentOp()))
    return value;
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::ConstantOp, arith::CmpIOp, arith::AndIOp,
                       arith::OrIOp, arith::SelectOp, arith::MaxSIOp,
                       MultiprocessorCountOp>(op))
    return {};
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return hoistBefore(operand, branch);
  });
  if (llvm::is_contained(operands, Value()))
    return {};
  Operation *copy = OpBuilder(branch).clone(*op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

/// Moves `b` out of the branches around its insertion point, where launches can
/// share workspace. Returns `size` there, or 0 if the branches are not taken.
static Value hoistSize(TileBuilder &b, Value size) {
  while (auto branch = dyn_cast<scf::IfOp>(b.getBlock()->getParentOp())) {
    Value hoisted = hoistBefore(size, branch);
    if (!hoisted || b.getBlock() != branch.thenBlock())
      break;
    b.setInsertionPoint(branch);
    size = b.select(branch.getCondition(), hoisted, b.createI32(0));
  }
  return size;
}

namespace {
/// The workspace through which a block passes its accumulators on.
struct Workspace {
  Workspace(LaunchOp launch, scf::ForOp loop, const Target &target);

  /// Returns `tiles` plus the partial accumulators of the block `source`.
  SmallVector<Value> addPartials(TileBuilder &b, ValueRange tiles,
                                 Value source) const;
  /// Stores `tiles` as the partial accumulators of `block`, and sets its flag.
  void publishPartials(TileBuilder &b, ValueRange tiles, Value block) const;

  /// An i32 for each block, which is 1 once its partials are written.
  Value flags;
  /// For each accumulator, a tile for each block.
  SmallVector<Value> partials;
};
} // namespace

Workspace::Workspace(LaunchOp launch, scf::ForOp loop, const Target &target) {
  TileBuilder b(launch), allocBuilder(launch);
  Value blockCount = launch.getBlocks();
  if (!blockCount)
    blockCount = MultiprocessorCountOp::create(b, target.multiprocessors);
  blockCount = hoistSize(allocBuilder,
                         maximum({b, blockCount}, launch.getClusterSize()));
  auto allocate = [&](ViewType type) -> Value {
    return AllocOp::create(allocBuilder, type, ValueRange(blockCount));
  };
  auto createI64 = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 64);
  };

  // Each flag has a sector of its own.
  constexpr int64_t kFlagStride = 8;
  flags = assumeAligned(
      b, allocate(ViewType::getGlobal({ShapedType::kDynamic, kFlagStride},
                                      b.getI32Type(), 1)));
  // The lanes of a warp hold consecutive rows of tensor memory.
  unsigned contiguousDim = target.hasTmem() ? 0 : 1;
  for (Type tile : loop.getResultTypes()) {
    Coord shape(getTileType(tile).getShape());
    auto type =
        ViewType::getGlobal({ShapedType::kDynamic, shape[0], shape[1]},
                            getElementTypeOrSelf(tile), 1 + contiguousDim);
    Value view = allocate(type);
    // With constant strides, the accesses need no registers for addresses.
    Coord strides = Coord::along(contiguousDim, 1, shape[contiguousDim]);
    view = ReinterpretOp::create(b, type, view, createI64(0), b.getSizes(view),
                                 ValueRange{createI64(shape[0] * shape[1]),
                                            createI64(strides[0]),
                                            createI64(strides[1])});
    bool isAligned =
        shape[contiguousDim] * type.getElementBytes() % kVectorBytes == 0;
    partials.push_back(isAligned ? assumeAligned(b, view) : view);
  }

  Coord shape(kWarpsPerGroup * target.warpSize, kFlagStride);
  LaunchOp clear =
      b.createTiledLaunch(b.getSizes(flags), shape, [&](ValueRange origin) {
        StoreOp::create(
            b, b.createZeros(RankedTensorType::get(shape, b.getI32Type())),
            flags, origin);
      });
  (void)LaunchSchedule{.warps = kWarpsPerGroup,
                       .cluster = 1,
                       .group = 1,
                       .persistent = b.getBoolAttr(false)}
      .setOn(clear);
}

SmallVector<Value> Workspace::addPartials(TileBuilder &b, ValueRange tiles,
                                          Value source) const {
  SmallVector<Value> sums;
  Value zero = b.createI32(0);
  for (auto [tile, view] : llvm::zip_equal(tiles, partials)) {
    Value partial =
        LoadOp::create(b, tile.getType(), view, ValueRange{source, zero, zero});
    sums.push_back(ExprValue(b, tile) + ExprValue(b, partial));
  }
  return sums;
}

void Workspace::publishPartials(TileBuilder &b, ValueRange tiles,
                                Value block) const {
  Value zero = b.createI32(0);
  for (auto [tile, view] : llvm::zip_equal(tiles, partials))
    StoreOp::create(b, tile, view, ValueRange{block, zero, zero});
  AtomicOp::create(
      b, AtomicKind::Add, ExprValue::createI32(b, 1).broadcastTo({1, 1}), flags,
      ValueRange{block, zero}, /*expected=*/Value(), MemoryOrder::Release);
}

/// Makes the ops after `loop` run only for the last range of a tile, on the sum
/// of all ranges.
static void combineRanges(scf::ForOp loop, StreamKRangeOp range,
                          const Workspace &workspace, const Target &target) {
  Block *body = loop->getBlock();
  auto epilogue = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(std::next(loop->getIterator()), body->end())));
  TileBuilder b(loop.getLoc(), body, body->end());
  Value source = range.getPredecessor();
  PollOp::create(b, workspace.flags, ValueRange{source, b.createI32(0)},
                 b.createI32(1));

  // Tensor memory is read in subtiles, so there each store does the addition.
  // Registers are updated in place, and only if there is a predecessor.
  SmallVector<Value> tiles = loop.getResults();
  auto getSums = [&] {
    return target.hasTmem() ? workspace.addPartials(b, tiles, source) : tiles;
  };
  if (!target.hasTmem()) {
    auto branch = scf::IfOp::create(b, loop.getResultTypes(),
                                    ExprValue(b, range.getFirst()) > 0,
                                    /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(b, workspace.addPartials(b, tiles, source));
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, tiles);
    b.setInsertionPointAfter(branch);
    tiles = branch.getResults();
  }

  auto branch = scf::IfOp::create(
      b, ExprValue(b, range.getEnd()) < ExprValue(b, range.getCount()),
      /*withElseRegion=*/true);
  b.setInsertionPoint(branch.thenYield());
  workspace.publishPartials(b, getSums(), range.getBlock());
  b.setInsertionPoint(branch.elseYield());
  IRMapping mapping;
  mapping.map(loop.getResults(), getSums());
  for (Operation *op : epilogue)
    b.clone(*op, mapping);
  for (Operation *op : llvm::reverse(epilogue))
    op->erase();
}

namespace {
struct ExpandStreamKPass
    : LaunchPass<tilecore::impl::ExpandStreamKBase<ExpandStreamKPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    if (!collectOps<StreamKRangeOp>(launch).empty())
      return success();
    for (ForTilesOp tiles : collectOps<ForTilesOp>(launch)) {
      if (getSchedulerKind(tiles) != SchedulerKind::StreamK)
        continue;
      std::expected<scf::ForOp, StringRef> loop = findKLoop(tiles, launch);
      if (!loop) {
        emitRemark(tiles.getLoc(), "uses the scheduler 'persistent', as for "
                                   "'stream_k' ")
            << loop.error();
        setSchedulerKind(tiles, SchedulerKind::Persistent);
        continue;
      }
      Value stepCount = countStepsOnHost(*loop, launch);
      Workspace workspace(launch, *loop, target);
      TileBuilder b(*loop);
      auto range =
          StreamKRangeOp::create(b, stepCount, tiles.getOrigin().back());
      restrictLoop(*loop, range);
      combineRanges(*loop, range, workspace, target);
    }
    return success();
  }
};
} // namespace
