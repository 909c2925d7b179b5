//===- Mbarrier.cpp - Barriers in shared memory (PTX 9.7.13.15) -----------===//

#include "Engine/Mbarrier.h"

#include "Engine/Hazard.h"

namespace tilecore::sim {

constexpr int64_t kMaxCount = (1 << 20) - 1;
constexpr uint32_t kMbarrierBytes = 8;

void Mbarrier::initialize(Warp &warp, unsigned lane, SharedAddress address,
                          uint64_t count) {
  checkAlignment(warp, address.offset, kMbarrierBytes, "an mbarrier");
  if (count < 1 || count > kMaxCount)
    warp.fail("barrier", formatText("the mbarrier's expected arrival count "
                                    "must be in [1, {0}], but is {1}",
                                    kMaxCount, count));
  Accessor accessor(warp, LaneMask{1} << lane, true);
  accessor.access.tag = lane;
  address.block->accessShared(accessor, address.offset, kMbarrierBytes);
  auto barrier = std::make_shared<Mbarrier>(address, count);
  barrier->initialization = accessor.access;
  std::shared_ptr<Mbarrier> &slot = address.block->mbarriers[address.offset];
  if (slot) {
    slot->isValid = false;
    barrier->agent = slot->agent;
    barrier->firstTime = slot->firstTime + slot->phase + 1;
  } else {
    barrier->agent = warp.cluster.addAgent(warp);
  }
  slot = std::move(barrier);
}

void Mbarrier::checkInitialization(const Warp &warp, bool isAsync) const {
  auto happensBefore = [&](View view) {
    return initialization.time <=
           warp.ordering.clock.get(initialization.agent, view);
  };
  auto report = [&](const Hazard &hazard) {
    warp.report(hazard.kind, initialization.pc, [&] {
      return hazard.describe(block.describeShared(offset),
                             sim::describe(initialization, warp),
                             warp.describeAt(warp.pc));
    });
  };
  if (initialization.warp != warp.id && !happensBefore(View::Executed))
    return report({"race", "no barrier orders the mbarrier's use after its "
                           "initialisation"});
  bool isRemote = &warp.block != &block;
  bool isVisible = isAsync ? !isRemote && happensBefore(View::ProxyFenced)
                           : !isRemote || happensBefore(View::Scoped);
  if (warp.isStrict() && !isVisible && !happensBefore(View::InitFenced))
    report({"fence",
            "another block or an asynchronous operation uses the mbarrier "
            "with no fence.mbarrier_init after its initialisation"});
}

Mbarrier &Mbarrier::find(Warp &warp, SharedAddress address, bool isAsync) {
  auto [block, offset] = address;
  block->checkShared(warp, offset, kMbarrierBytes);
  auto entry = block->mbarriers.find(offset);
  if (entry == block->mbarriers.end() || !entry->second->isValid)
    warp.fail("uninitialised", formatText("there is no valid mbarrier at {0}",
                                          block->describeShared(offset)));
  Mbarrier &barrier = *entry->second;
  const Access &write = block->shadow.getLastWrite(offset);
  if ((write.time != barrier.initialization.time ||
       write.agent != barrier.initialization.agent) &&
      !warp.launch.observer)
    warp.fail(
        "barrier",
        formatText("the mbarrier at {0} has been overwritten\n  earlier: {1}",
                   block->describeShared(offset), sim::describe(write, warp)));
  barrier.checkInitialization(warp, isAsync);
  if (!isAsync) {
    // Recorded as a read, so that reusing the memory too early is a race.
    Accessor accessor(warp, 0, false);
    accessor.access.isStrong = true;
    block->shadow.recordRead(accessor.access, offset, kMbarrierBytes);
    block->recordUse(accessor);
  }
  return barrier;
}

void Mbarrier::invalidate(Warp &warp, unsigned lane) {
  Accessor accessor(warp, LaneMask{1} << lane, true);
  accessor.access.tag = lane;
  block.accessShared(accessor, offset, kMbarrierBytes);
  isValid = false;
}

std::string Mbarrier::describeFault(const std::string &message,
                                    const Access &cause) const {
  return formatText("{0}\n  on {1}\n  by {2}", message, describe(),
                    block.cluster.warps[cause.warp]->describeAt(cause.pc));
}

void Mbarrier::fail(const char *kind, const std::string &message,
                    const Access &cause) const {
  throw Error(formatText("{0}: {1}", kind, describeFault(message, cause)));
}

void Mbarrier::report(const char *kind, const char *message,
                      const Access &cause) const {
  block.cluster.report(kind, cause.pc, cause.pc,
                       [&] { return describeFault(message, cause); });
}

void Mbarrier::release(Warp &warp, LaneMask lanes, Semantics semantics) {
  warp.ordering.release(releasedClock, lanes, semantics, &warp.block != &block);
}

void Mbarrier::tryToCompletePhase() {
  ++block.cluster.worker.progress;
  if (Observer *observer = block.cluster.launch.observer)
    observer->recordSignal(getPhaseKey(0), block.rank, false);
  if (pendingCount || txCount)
    return;
  if (copiesInFlight)
    report("race",
           "the phase completes while a copy that signals it is pending: "
           "expect-tx has too few bytes, or the copy was issued too early",
           lastCopy);
  releasedClock.complete(agent, firstTime + phase);
  completedClock = releasedClock;
  ++phase;
  pendingCount = expectedCount;
  ++block.completedPhases;
}

void Mbarrier::arrive(const Access &cause, uint64_t count, bool drop) {
  if (count > static_cast<uint64_t>(pendingCount))
    fail("barrier",
         formatText("the arrival count {0} exceeds the pending count {1}",
                    count, pendingCount),
         cause);
  pendingCount -= static_cast<int64_t>(count);
  if (drop)
    expectedCount -= static_cast<int64_t>(count);
  tryToCompletePhase();
}

void Mbarrier::addTxCount(const Access &cause, int64_t bytes) {
  txCount += bytes;
  if (std::abs(txCount) > kMaxCount)
    fail("barrier",
         formatText("the tx-count must be in [-{0}, {0}], but is {1}",
                    kMaxCount, txCount),
         cause);
  tryToCompletePhase();
}

bool Mbarrier::testParity(Warp &warp, unsigned parity,
                          Semantics semantics) const {
  if (phase % 2 == parity)
    return false;
  if (Observer *observer = warp.launch.observer; observer && phase)
    observer->recordWait(getPhaseKey(1));
  warp.ordering.acquire(completedClock, semantics);
  return true;
}

Accessor Mbarrier::getCopyAccessor(Warp &warp, LaneMask lanes, Unit unit,
                                   bool isWrite) const {
  return {warp, lanes, isWrite, unit, agent, firstTime + phase};
}

bool Mbarrier::acceptsSignal(const Access &cause) const {
  if (!isValid && block.cluster.launch.options.strict)
    report("pending", "the mbarrier is invalidated before a signal reaches it",
           cause);
  return isValid;
}

void Mbarrier::scheduleCompleteTx(const Accessor &copy, uint32_t bytes) {
  block.recordUse(copy);
  if (Observer *observer = block.cluster.launch.observer)
    observer->recordDelivery(bytes);
  ++copiesInFlight;
  lastCopy = copy.access;
  block.cluster.defer(0, [self = shared_from_this(), cause = lastCopy, bytes] {
    --self->copiesInFlight;
    if (self->acceptsSignal(cause))
      self->addTxCount(cause, -int64_t{bytes});
  });
}

void Mbarrier::scheduleArrive(const Accessor &cause, Clock clock) {
  block.cluster.defer(cause.access.agent, [self = shared_from_this(), cause,
                                           clock = std::move(clock)] {
    if (!self->acceptsSignal(cause.access))
      return;
    // A block must outlive a peer's arrival (PTX 2.2.2). PTX does not order the
    // arrivals of commits, so only the end of this phase implies this one.
    if (cause.warp.isStrict() && &cause.warp.block != &self->block) {
      Accessor arrival = cause;
      arrival.access.agent = self->agent;
      arrival.access.time = self->firstTime + self->phase;
      self->block.recordUse(arrival);
    }
    self->releasedClock.join(clock);
    self->arrive(cause.access, 1);
  });
}

std::string Mbarrier::describe() const {
  return formatText("the mbarrier at {0}: phase {1} (parity {2}) has {3} of "
                    "{4} arrivals pending and a tx-count of {5} bytes",
                    block.describeShared(offset), phase, phase % 2,
                    pendingCount, expectedCount, txCount);
}

} // namespace tilecore::sim
