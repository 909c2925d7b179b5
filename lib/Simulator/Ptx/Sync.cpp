//===- Sync.cpp - Barriers and fences -------------------------------------===//
//
// PTX 9.7.13.1 to 9.7.13.4, 9.7.13.15 and 9.7.19.
//
//===----------------------------------------------------------------------===//

#include "Engine/Barrier.h"
#include "Engine/Mbarrier.h"
#include "Ptx/Decoders.h"

namespace tilecore::sim::ptx {

/// Without `.aligned`, the lanes may arrive at different barrier instructions.
static void takeBarrierConvergence(Statement &statement) {
  statement.instruction.members = statement.program.getConstant(~0U);
  statement.instruction.convergence =
      statement.takeQualifier("aligned") || statement.opcode == "bar"
          ? Convergence::Warp
          : Convergence::Barrier;
}

static Action decodeClusterBarrier(Statement &statement) {
  statement.requireTarget(90);
  takeBarrierConvergence(statement);
  Semantics semantics = statement.takeSemantics(kClusterWide);
  if (statement.takeOne({"arrive", "wait"}))
    return [](Warp &warp, LaneMask) { waitAtClusterBarrier(warp); };
  return [=](Warp &warp, LaneMask) { arriveAtClusterBarrier(warp, semantics); };
}

static Action decodeBarrierReduction(Statement &statement) {
  unsigned op = statement.takeOne({"popc", "and", "or"});
  statement.takeOne({"u32", "pred"});
  statement.instruction.convergence = Convergence::Warp;
  Reg result = statement.takeResult();
  Reg id = statement.takeSource();
  Reg threads =
      statement.countOperandsLeft() > 1 ? statement.takeSource() : Reg{};
  return [=, vote = statement.takeCondition()](Warp &warp, LaneMask lanes) {
    uint64_t barrierId = warp.readUniform(id, lanes);
    std::shared_ptr<BarrierPhase> phase = arriveAtBarrier(
        warp, barrierId, warp.readUniform(threads, lanes), kBlockWide);
    phase->threads += std::popcount(lanes);
    for (unsigned lane : SetBits(lanes))
      phase->votes += vote.read(warp, lane);
    waitAtBarrier(warp, barrierId, phase, kBlockWide, [=, &warp] {
      std::array<unsigned, 3> values{
          phase->votes, phase->votes == phase->threads, phase->votes != 0};
      for (unsigned lane : SetBits(lanes))
        warp.write(result, lane, values[op]);
    });
  };
}

static Action decodeBarrier(Statement &statement) {
  if (statement.takeQualifier("cluster"))
    return decodeClusterBarrier(statement);
  if (statement.takeQualifier("warp")) {
    statement.requireQualifier("sync");
    statement.takeMemberMask();
    statement.instruction.convergence = Convergence::Barrier;
    return [](Warp &warp, LaneMask) { warp.ordering.synchronizeLanes(); };
  }
  statement.takeQualifier("cta");
  takeBarrierConvergence(statement);
  if (statement.takeQualifier("red"))
    return decodeBarrierReduction(statement);
  bool waits = statement.takeOne({"arrive", "sync"});
  Reg id = statement.takeSource();
  Reg threads =
      statement.hasOperand() || !waits ? statement.takeSource() : Reg{};
  return [=](Warp &warp, LaneMask lanes) {
    uint64_t barrierId = warp.readUniform(id, lanes);
    std::shared_ptr<BarrierPhase> phase = arriveAtBarrier(
        warp, barrierId, warp.readUniform(threads, lanes), kBlockWide);
    if (waits)
      waitAtBarrier(warp, barrierId, phase, kBlockWide);
  };
}

/// The accesses that a release proxy fence covers, and that still need an
/// acquire proxy fence. Accesses in the generic proxy have no other use for
/// this view.
constexpr View kProxyReleased = View::TensorFenced;

/// Applies `fence.proxy.async::generic`, whose release and acquire forms
/// order shared memory only as a pair.
static void fenceGenericToAsyncProxy(Warp &warp, LaneMask lanes,
                                     Semantics semantics) {
  Ordering &ordering = warp.ordering;
  Clock &clock = ordering.clock;
  ordering.fence(lanes, semantics);
  if (semantics.release)
    clock.raise(ordering.self, kProxyReleased, ordering.getOwnTime(lanes));
  auto [from, to] = semantics.release
                        ? std::pair(View::Ordered, kProxyReleased)
                        : std::pair(kProxyReleased, View::ProxyFenced);
  for (const auto &other : warp.cluster.warps)
    for (Agent agent : {other->ordering.self, other->asyncCopies.agent})
      clock.raise(agent, to, clock.get(agent, from));
}

static Action decodeProxyFence(Statement &statement) {
  bool isUnidirectional = statement.hasQualifier("async::generic");
  bool isAsync = statement.takeOne({"alias", "tensormap::generic", "async",
                                    "async::generic"}) >= 2;
  if (isAsync)
    statement.requireTarget(90);
  Semantics semantics = statement.takeSemantics({});
  statement.takePrefixed("sync_restrict::");
  std::optional<Space> space = statement.takeSpace();
  if (statement.hasOperand()) {
    statement.takeAddress(Space::Generic);
    statement.takeImmediate();
  }
  // The alias and tensor map proxies are not checked.
  if (!isAsync)
    return makeNop();
  return [=](Warp &warp, LaneMask lanes) {
    if (isUnidirectional && warp.isStrict())
      return fenceGenericToAsyncProxy(warp, lanes, semantics);
    warp.ordering.fenceAsyncProxy(lanes, space != Space::Global,
                                  !space || space == Space::Global);
    warp.ordering.fence(lanes, semantics);
  };
}

static Action decodeFence(Statement &statement) {
  if (statement.takeQualifier("proxy"))
    return decodeProxyFence(statement);
  auto scope = static_cast<MemoryScope>(
      statement.takeOne({"cta", "cluster", "gpu", "sys", "gl"}));
  statement.takeQualifier("sc");
  statement.takePrefixed("sync_restrict::");
  Semantics semantics = statement.takeSemantics(
      {true, true, std::min(scope, MemoryScope::Device)});
  if (statement.takeQualifier("mbarrier_init"))
    return [](Warp &warp, LaneMask lanes) {
      warp.ordering.fenceMbarrierInit(lanes);
    };
  return [semantics](Warp &warp, LaneMask lanes) {
    warp.ordering.fence(lanes, semantics);
  };
}

static Action decodeSetMaxRegisters(Statement &statement) {
  statement.requireTarget(90);
  statement.takeOne({"inc", "dec"});
  statement.requireQualifier("u32");
  statement.takeAligned();
  int64_t count = statement.takeImmediate();
  if (count < 24 || count > 256 || count % 8)
    statement.fail(formatText(
        "the register count must be a multiple of 8 in [24, 256], but is {0}",
        count));
  return [count](Warp &warp, LaneMask) {
    auto countAvailableRegisters = [&warp] {
      int64_t available = warp.block.registerPool + warp.registerCount;
      for (const Warp *other : warp.block.warps)
        available -= other->registerCount;
      return available;
    };
    warp.waitUntil(
        [=, &warp] {
          if (count > countAvailableRegisters())
            return false;
          warp.registerCount = count;
          warp.recordProgress();
          return true;
        },
        [=] {
          return formatText("{0} registers per thread, but the block's pool "
                            "has only {1} available",
                            count, countAvailableRegisters());
        });
  };
}

/// Launches run one after another, and time is not modelled.
static Action decodeScheduling(Statement &statement) {
  if (statement.opcode == "griddepcontrol") {
    statement.requireTarget(90);
    if (statement.takeOne({"launch_dependents", "wait"}))
      return
          [](Warp &warp, LaneMask) { warp.hasWaitedForGridDependency = true; };
  } else {
    statement.takeAny({"u32", "mask"});
    statement.takeSource();
  }
  return makeNop();
}

/// Consumes the mbarrier address and the semantics of the operation.
static std::pair<Address, Semantics> takeMbarrier(Statement &statement) {
  Semantics semantics = statement.takeSemantics(kBlockWide);
  return {statement.takeAddress(statement.takeSpace().value_or(Space::Generic)),
          semantics};
}

static Access getCause(const Warp &warp) {
  return {.pc = warp.pc, .warp = warp.id};
}

static Action decodeArrive(Statement &statement, bool drops) {
  bool expects = statement.takeQualifier("expect_tx");
  statement.takeQualifier("noComplete");
  // The result is optional on sm_90 and later.
  Reg state = statement.peekOperand().kind == Operand::Kind::Address
                  ? Reg{kSinkSlot}
                  : statement.takeResult();
  auto [address, semantics] = takeMbarrier(statement);
  Reg amount = statement.hasOperand() || expects
                   ? statement.takeSource()
                   : statement.program.getConstant(1);
  return [=](Warp &warp, LaneMask lanes) {
    Mbarrier *barrier = nullptr;
    uint64_t previous = 0;
    for (unsigned lane : SetBits(lanes)) {
      if (!barrier || address.read(warp, lane) != previous) {
        previous = address.read(warp, lane);
        barrier = &Mbarrier::find(warp, locateShared(warp, address, lane));
        barrier->release(warp, lanes, semantics);
      }
      uint32_t value = warp.read(amount, lane);
      warp.write(state, lane, barrier->getState());
      if (expects)
        barrier->addTxCount(getCause(warp), value);
      barrier->arrive(getCause(warp), expects ? 1 : value, drops);
    }
  };
}

static Action decodeWait(Statement &statement) {
  statement.takeQualifier("parity");
  Reg result = statement.takeResult();
  auto [address, semantics] = takeMbarrier(statement);
  // A state has its phase's parity in bit 0 too.
  Reg parity = statement.takeSource();
  if (statement.hasOperand())
    statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    const Mbarrier *failed = nullptr;
    std::optional<std::pair<uint64_t, unsigned>> previous;
    bool isComplete = false;
    for (unsigned lane : SetBits(lanes)) {
      std::pair<uint64_t, unsigned> query(address.read(warp, lane),
                                          warp.read(parity, lane) & 1);
      if (std::exchange(previous, query) != query) {
        auto &barrier = Mbarrier::find(warp, locateShared(warp, address, lane));
        isComplete = barrier.testParity(warp, query.second, semantics);
        failed = isComplete ? failed : &barrier;
      }
      warp.write(result, lane, isComplete);
    }
    warp.recordPoll(failed ? failed->shared_from_this() : nullptr);
  };
}

Action decodeMbarrier(Statement &statement) {
  for (const char *qualifier :
       {"try_wait", "expect_tx", "complete_tx", "cluster", "shared::cluster"})
    if (statement.hasQualifier(qualifier))
      statement.requireTarget(90);
  statement.requireQualifier("b64");
  if (std::optional<unsigned> drops =
          statement.takeAny({"arrive", "arrive_drop"}))
    return decodeArrive(statement, *drops);
  if (statement.takeAny({"try_wait", "test_wait"}))
    return decodeWait(statement);
  if (statement.takeQualifier("pending_count")) {
    Reg result = statement.takeResult();
    return makeCopy({result.low}, {statement.takeSource(kU64).high});
  }
  enum Op : uint8_t { Init, Invalidate, Expect, Complete };
  auto op = static_cast<Op>(
      statement.takeOne({"init", "inval", "expect_tx", "complete_tx"}));
  Address address = takeMbarrier(statement).first;
  Reg amount = op == Invalidate ? Reg{} : statement.takeSource();
  return forEachLane([=](Warp &warp, unsigned lane) {
    SharedAddress location = locateShared(warp, address, lane);
    int64_t value = static_cast<uint32_t>(warp.read(amount, lane));
    if (op == Init)
      Mbarrier::initialize(warp, lane, location, value);
    else if (op == Invalidate)
      Mbarrier::find(warp, location).invalidate(warp, lane);
    else
      Mbarrier::find(warp, location)
          .addTxCount(getCause(warp), op == Expect ? value : -value);
  });
}

void addSyncDecoders(DecoderTable &table) {
  table["bar"] = table["barrier"] = decodeBarrier;
  table["fence"] = table["membar"] = decodeFence;
  table["setmaxnreg"] = decodeSetMaxRegisters;
  table["griddepcontrol"] = table["nanosleep"] = table["pmevent"] =
      decodeScheduling;
}

} // namespace tilecore::sim::ptx
