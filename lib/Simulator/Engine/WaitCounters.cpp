//===- WaitCounters.cpp - The pending memory operations of an AMD wave ----===//

#include "Engine/WaitCounters.h"

#include "Engine/Machine.h"

namespace tilecore::sim {

void WaitCounters::checkPending(const Warp &warp, RegisterHalf half,
                                bool isWrite, CounterUse use) {
  const Load &load = loads[half];
  for (unsigned counter : SetBits(pendingMasks[half])) {
    const Queue &queue = queues[counter];
    if ((load.isOrdered ? queue.completed : queue.drainCount) >=
        load.thresholds[counter])
      pendingMasks[half] &= ~(1 << counter);
  }
  bool isInOrder = use.isOrdered && load.isOrdered &&
                   std::has_single_bit(use.mask) &&
                   use.mask == pendingMasks[half];
  if (!pendingMasks[half] || isInOrder)
    return;
  warp.report("pending", load.pc, [&] {
    return formatText(
        "a register is {0} before a wait for the load that writes it{1}\n"
        "  not waited for: {2}\n  by {3}",
        isWrite ? "overwritten" : "read",
        load.isOrdered
            ? ""
            : ", which completes out of order and requires a count of 0",
        warp.describeAt(load.pc), warp.describeAt(warp.pc));
  });
}

void WaitCounters::issue(const Warp &warp, CounterUse use, Time startTime,
                         std::span<const RegisterHalf> results) {
  Load load{.pc = warp.pc, .isOrdered = use.isOrdered};
  for (unsigned counter : SetBits(use.mask)) {
    Queue &queue = queues[counter];
    if (!use.isOrdered) {
      queue.unorderedStartTime = std::min(queue.unorderedStartTime, startTime);
      load.thresholds[counter] = queue.drainCount + 1;
      continue;
    }
    queue.completed += queue.issued - queue.completed == kMaxPending;
    queue.startTimes[queue.issued % queue.startTimes.size()] = startTime;
    load.thresholds[counter] = ++queue.issued;
  }
  for (RegisterHalf half : results) {
    if (half >= loads.size()) {
      loads.resize(half + 1);
      pendingMasks.resize(half + 1);
    }
    loads[half] = load;
    pendingMasks[half] = use.mask;
  }
}

// If an ordered operation is pending, so are all later ones of its queue. Other
// operations on the same hardware counter can only make the wait longer.
void WaitCounters::wait(Warp &warp, WaitCounter counter, unsigned maxPending) {
  Queue &queue = queues[std::to_underlying(counter)];
  queue.completed =
      queue.issued - std::min(maxPending, queue.issued - queue.completed);
  if (!maxPending) {
    ++queue.drainCount;
    queue.unorderedStartTime = UINT32_MAX;
  }
  // Loads that write LDS have an agent of their own.
  if (counter == WaitCounter::Load && warp.asyncCopies.agent)
    warp.ordering.clock.complete(warp.asyncCopies.agent, queue.completed);
}

Time WaitCounters::Queue::getCompletedTime(Time now) const {
  return std::min(
      unorderedStartTime,
      completed == issued ? now : startTimes[completed % startTimes.size()]);
}

void WaitCounters::releaseCompleted(Warp &warp, bool includesGlobal) const {
  Time now = warp.ordering.getCommonTime();
  auto getTime = [&](WaitCounter counter) {
    return queues[std::to_underlying(counter)].getCompletedTime(now);
  };
  warp.ordering.releaseUpTo(
      includesGlobal
          ? now
          : std::min(getTime(WaitCounter::Load), getTime(WaitCounter::Store)),
      getTime(WaitCounter::Lds),
      includesGlobal ? MemoryScope::Block : MemoryScope::Device);
}

} // namespace tilecore::sim
