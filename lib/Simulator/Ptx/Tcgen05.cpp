//===- Tcgen05.cpp - Tensor memory transfers and synchronization ----------===//
//
// PTX 9.7.16.7 to 9.7.16.9, 9.7.16.11 and 9.7.16.12.
//
//===----------------------------------------------------------------------===//

#include "Engine/Mbarrier.h"
#include "Ptx/Decoders.h"
#include "Ptx/SharedMatrix.h"
#include "Ptx/TensorMemory.h"

namespace tilecore::sim::ptx {

namespace {

/// `tcgen05.ld` or `tcgen05.st`.
struct TensorLoadStore {
  enum Shape : uint8_t { S32x32, S16x32x2, S16x64, S16x128, S16x256 };

  /// Returns the lane and column of register `r` of thread `t`, before packing.
  std::pair<unsigned, unsigned> getLaneAndColumn(unsigned t, unsigned r) const {
    switch (shape) {
    case S32x32:
      return {t, r};
    case S16x32x2:
      return {t % 16, r + t / 16 * regs.size()};
    case S16x64:
      return {t / 4 + t % 2 * 8, 2 * r + t / 2 % 2};
    case S16x128:
      return {t / 4 + r % 2 * 8, r / 2 * 4 + t % 4};
    case S16x256:
      break;
    }
    return {t / 4 + r / 2 % 2 * 8, r / 4 * 8 + t % 4 * 2 + r % 2};
  }

  std::vector<uint32_t *> accessColumns(Warp &warp, LaneMask lanes) const;
  void operator()(Warp &warp, LaneMask lanes) const;

  bool isStore;
  Shape shape;
  /// If true, a register corresponds to the low 16 bits of two columns.
  bool isPacked;
  Address address;
  /// The `immHalfSplitoff` operand: the column offset of the second half of
  /// `.16x32bx2`.
  uint32_t halfSplitOffset = 0;
  std::vector<Reg> regs;
  /// The `redval` operand of `tcgen05.ld.red`.
  Reg reduced{kSinkSlot};
};

} // namespace

std::vector<uint32_t *> TensorLoadStore::accessColumns(Warp &warp,
                                                       LaneMask lanes) const {
  TensorAddress base(warp.readUniform(address.base, lanes) + address.offset);
  uint32_t laneCount = shape == S32x32 ? 32 : 16;
  uint32_t first = warp.index % 4 * 32;
  if (base.lane < first || base.lane + laneCount > first + 32)
    warp.fail("lanes", formatText("the warp can access only lanes {0} to {1} "
                                  "of tensor memory, but accesses {2} to {3}",
                                  first, first + 31, base.lane,
                                  base.lane + laneCount - 1));
  if (base.lane % laneCount)
    warp.fail("misaligned",
              formatText("the first lane must be a multiple of {1}, but is {0}",
                         base.lane, laneCount));
  AsyncQueue &queue = isStore ? warp.tensorStores : warp.tensorLoads;
  Accessor accessor(warp, lanes, isStore,
                    isStore ? Unit::TensorStore : Unit::TensorLoad,
                    warp.getAgent(queue), queue.issue(lanes));
  uint32_t count = regs.size() * (32 / laneCount) * (1 + isPacked);
  std::vector<uint32_t *> columns(count);
  for (uint32_t i = 0; i < count; ++i) {
    uint32_t offset = shape == S16x32x2 && i >= count / 2
                          ? i - count / 2 + halfSplitOffset
                          : i;
    columns[i] = accessTensor(warp.block, accessor, base.lane, laneCount,
                              base.column + offset);
  }
  return columns;
}

void TensorLoadStore::operator()(Warp &warp, LaneMask lanes) const {
  warp.requireAllLanes(lanes);
  std::vector<uint32_t *> columns = accessColumns(warp, lanes);
  auto recordLoad = [&](Slot slot) {
    if (isStore || warp.isStrict())
      return;
    warp.loadedAt.resize(std::max<size_t>(warp.loadedAt.size(), slot + 1));
    warp.loadedAt[slot] = warp.tensorLoads.issued;
  };
  recordLoad(reduced.low);
  for (unsigned r = 0; r < regs.size(); ++r) {
    Slot slot = regs[r].low;
    recordLoad(slot);
    uint32_t *words = warp.getLanes(slot);
    for (unsigned t = 0; t < 32; ++t) {
      auto [lane, column] = getLaneAndColumn(t, r);
      uint32_t &low = columns[column << isPacked][lane];
      uint32_t &high = columns[(column << isPacked) + isPacked][lane];
      if (!isStore) {
        words[t] = isPacked ? (low & 0xFFFF) | high << 16 : low;
      } else if (isPacked) {
        low = words[t] & 0xFFFF;
        high = words[t] >> 16;
      } else {
        low = words[t];
      }
    }
  }
}

/// Returns the reduction that follows the load of `tcgen05.ld.red`, and sets
/// `access.reduced`.
static Action decodeRowReduction(Statement &statement,
                                 TensorLoadStore &access) {
  statement.requireTarget(101);
  if (access.shape > TensorLoadStore::S16x32x2 || access.isPacked ||
      access.regs.size() < 2)
    statement.fail(".red requires the shape .32x32b or .16x32bx2, a .num of at "
                   "least .x2, and no .pack::16b");
  bool isMax = statement.takeOne({"min", "max"});
  Format type =
      std::array{kU32, kS32, kF32}[statement.takeOne({"u32", "s32", "f32"})];
  bool takesMagnitudes = type == kF32 && statement.takeQualifier("abs");
  FloatOp op = isMax ? FloatOp::Max : FloatOp::Min;
  if (type == kF32 && statement.takeQualifier("NaN"))
    op = isMax ? FloatOp::MaxNan : FloatOp::MinNan;
  access.reduced = statement.takeResult();

  std::vector<Action> actions;
  Reg scratch = statement.program.addRegister(32);
  std::optional<Reg> total;
  for (Reg value : access.regs) {
    if (takesMagnitudes) {
      Reg magnitude = total ? scratch : access.reduced;
      actions.push_back(
          makeFloat(FloatOp::Abs, kF32, false, {}, magnitude, {value}));
      value = magnitude;
    }
    if (total)
      actions.push_back(
          type == kF32
              ? makeFloat(op, type, false, {}, access.reduced, {*total, value})
              : makeInteger(isMax ? IntegerOp::Max : IntegerOp::Min, type,
                            access.reduced, {*total, value}));
    total = total ? access.reduced : value;
  }
  return makeSequence(std::move(actions));
}

static Action decodeTensorLoadStore(Statement &statement, bool isStore) {
  statement.takeAligned();
  TensorLoadStore access{
      isStore,
      static_cast<TensorLoadStore::Shape>(statement.takeOne(
          {"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"})),
      statement.takeQualifier(isStore ? "unpack::16b" : "pack::16b")};
  unsigned count = 1U << (statement.takeOne({"x1", "x2", "x4", "x8", "x16",
                                             "x32", "x64", "x128"}) +
                          std::max(access.shape - TensorLoadStore::S16x64, 0));
  if (count > 128)
    statement.fail(formatText("at most 128 registers can be transferred, but "
                              "the shape and .num require {0}",
                              count));
  if (!isStore)
    access.regs = statement.takeResults(count);
  Action reduction;
  if (!isStore && statement.takeQualifier("red"))
    reduction = decodeRowReduction(statement, access);
  else
    statement.requireQualifier("b32");
  access.address = statement.takeAddress(Space::Generic);
  if (access.shape == TensorLoadStore::S16x32x2)
    access.halfSplitOffset = statement.takeImmediate();
  if (isStore)
    access.regs = statement.takeSources(count);
  return reduction ? makeSequence({access, reduction}) : access;
}

static Action decodeSharedCopy(Statement &statement, unsigned ctas) {
  // Each `laneBlock` lanes receive the next `rowBlock` rows, in a cycle.
  struct Shape {
    unsigned rows, columns, rowBlock, laneBlock;
  };
  Shape shape =
      std::array<Shape, 5>{
          {{128, 8, 128, 128},
           {128, 4, 128, 128},
           {64, 4, 64, 64},
           {32, 4, 32, 32},
           {4, 8, 1, 32}}}[statement.takeOne({"128x256b", "128x128b", "64x128b",
                                              "32x128b", "4x256b"})];
  if (shape.rows == 32)
    statement.requireQualifier("warpx4");
  if (shape.rows == 64 && statement.takeOne({"warpx2::02_13", "warpx2::01_23"}))
    shape.rowBlock = 32;
  Address address = statement.takeAddress(Space::Generic);
  Reg descriptor = statement.takeSource(kU64);
  return forEachLane([=](Warp &warp, unsigned issuer) {
    warp.tensorCore.issue(LaneMask{1} << issuer);
    Accessor reader = getTensorCoreAccessor(warp, issuer, false);
    Accessor writer = getTensorCoreAccessor(warp, issuer, true);
    TensorAddress base(address.read(warp, issuer));
    SharedMatrix source(warp, warp.read(descriptor, issuer),
                        SharedMatrix::Generation::Tcgen05, false);
    unsigned step = shape.rows == 4 ? 32 : shape.rowBlock;
    for (Block *block : getGroupBlocks(warp, ctas)) {
      MatrixOperand words(kU32, shape.rows, shape.columns);
      source.read(*block, reader, 0, shape.rows, 4, words, 0);
      warp.addCount(Counter::SharedRead, 4 * words.codes.size());
      for (unsigned column = 0; column < shape.columns; ++column)
        for (unsigned lane = 0; lane < TensorMemory::kLanes; lane += step)
          std::copy_n(
              &words.at(lane / shape.laneBlock * shape.rowBlock % shape.rows,
                        column),
              shape.rowBlock,
              accessTensor(*block, writer, base.lane + lane, shape.rowBlock,
                           base.column + column));
    }
  });
}

static Action decodeCommit(Statement &statement) {
  statement.requireQualifier("mbarrier::arrive::one");
  statement.requireQualifier("b64");
  Address address =
      statement.takeAddress(statement.takeSpace().value_or(Space::Generic));
  std::optional<Reg> blockMask;
  if (statement.takeQualifier("multicast::cluster"))
    blockMask = statement.takeSource();
  return forEachLane([=](Warp &warp, unsigned lane) {
    // The commit is an entry in the queue, so that its own completion can be
    // tracked.
    LaneMask issuer = LaneMask{1} << lane;
    warp.tensorCore.issue(issuer);
    Accessor cause = getTensorCoreAccessor(warp, lane, true);
    Time time = warp.tensorCore.advanceCommitTime(issuer);
    Clock clock;
    warp.ordering.release(clock, issuer, kBlockWide);
    clock.complete(cause.access.agent, time);
    // A commit implies tcgen05.fence::before_thread_sync.
    for (const auto &other : warp.cluster.warps)
      for (Agent agent : {other->tensorCore.agent, other->tensorLoads.agent,
                          other->tensorStores.agent})
        clock.raise(agent, View::TensorFenced,
                    clock.get(agent, View::Executed));
    auto [addressedBlock, offset] = locateShared(warp, address, lane);
    for (unsigned rank :
         SetBits(blockMask ? warp.read(*blockMask, lane) & 0xFFFF
                           : 1U << addressedBlock->rank)) {
      Block &block = getBlockOfRank(warp, rank);
      block.recordUse(cause);
      Mbarrier::find(warp, {&block, offset}, true).scheduleArrive(cause, clock);
    }
  });
}

static Action decodeAllocation(Statement &statement, unsigned ctas) {
  statement.takeAligned();
  if (statement.takeQualifier("relinquish_alloc_permit"))
    return [](Warp &warp, LaneMask) {
      warp.block.tensorMemory.mayAllocate = false;
    };
  statement.requireQualifier("b32");
  if (statement.takeOne({"alloc", "dealloc"})) {
    Reg address = statement.takeSource();
    return [=, columns = statement.takeSource()](Warp &warp, LaneMask lanes) {
      freeTensorMemory(warp, ctas, warp.readUniform(address, lanes),
                       warp.readUniform(columns, lanes));
    };
  }
  Address result =
      statement.takeAddress(statement.takeSpace().value_or(Space::Generic));
  return [=, columns = statement.takeSource()](Warp &warp, LaneMask lanes) {
    allocateTensorMemory(warp, ctas, warp.readUniform(columns, lanes),
                         locateShared(warp, result, getFirstLane(lanes)));
  };
}

static Action makeWait(AsyncQueue Warp::*queue) {
  return [queue](Warp &warp, LaneMask) {
    warp.ordering.clock.complete(warp.getAgent(warp.*queue),
                                 (warp.*queue).issued);
  };
}

static void fenceBeforeThreadSync(Warp &warp, LaneMask) {
  Clock &clock = warp.ordering.clock;
  for (const AsyncQueue *queue : {&warp.tensorLoads, &warp.tensorStores})
    clock.raise(queue->agent, View::TensorFenced, queue->issued);
}

Action decodeTcgen05(Statement &statement) {
  if (statement.target.version < 100 || statement.target.version >= 120 ||
      !statement.target.isSpecific)
    statement.fail(formatText("requires a target such as sm_100a or sm_103a, "
                              "but the target is sm_{0}{1}",
                              statement.target.version,
                              statement.target.isSpecific ? "a" : ""));
  if (std::optional<unsigned> isStore = statement.takeAny({"ld", "st"}))
    return decodeTensorLoadStore(statement, *isStore);
  if (std::optional<unsigned> isStore =
          statement.takeAny({"wait::ld", "wait::st"})) {
    statement.takeAligned();
    return makeWait(*isStore ? &Warp::tensorStores : &Warp::tensorLoads);
  }
  if (statement.takeQualifier("fence::before_thread_sync"))
    return fenceBeforeThreadSync;
  if (statement.takeQualifier("fence::after_thread_sync"))
    return [](Warp &warp, LaneMask) {
      warp.ordering.atTensorFence = warp.ordering.clock;
    };
  unsigned ctas = 1 + statement.takeOne({"cta_group::1", "cta_group::2"});
  if (std::exchange(statement.program.ctaGroup, ctas) == 3 - ctas)
    statement.fail(
        "all tcgen05 instructions of a kernel must have the same .cta_group");
  if (statement.takeQualifier("mma"))
    return decodeTcgen05Mma(statement, ctas);
  if (statement.takeQualifier("cp"))
    return decodeSharedCopy(statement, ctas);
  if (statement.takeQualifier("shift"))
    statement.fail("tcgen05.shift is unsupported");
  return statement.takeQualifier("commit") ? decodeCommit(statement)
                                           : decodeAllocation(statement, ctas);
}

} // namespace tilecore::sim::ptx
