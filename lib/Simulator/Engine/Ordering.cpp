//===- Ordering.cpp - The happens-before state of a warp ------------------===//

#include "Engine/Ordering.h"

namespace tilecore::sim {

void Ordering::synchronizeLanes() {
  clock.complete(self, now);
  clock.complete(globalAgent, now);
  unreleasedLanes = globalWriters = 0;
}

Clock Ordering::getSnapshot(LaneMask lanes) const {
  Clock snapshot = clock;
  snapshot.complete(self, getOwnTime(lanes));
  snapshot.complete(globalAgent, getOwnGlobalTime(lanes));
  for (Agent agent : {self, globalAgent})
    snapshot.raise(agent, View::Executed, now);
  return snapshot;
}

void Ordering::release(Clock &into, LaneMask lanes, Semantics semantics,
                       bool isRemote) {
  Clock snapshot = getSnapshot(lanes);
  const Clock &released = semantics.release ? snapshot : atFence;
  into.joinRelaxed(snapshot);
  if (isRemote) {
    for (View view : {View::Ordered, View::ProxyFenced})
      into.join(released, view, view);
    const Clock &clusterReleased =
        semantics.release && semantics.scope >= MemoryScope::Cluster
            ? snapshot
            : atClusterFence;
    into.join(clusterReleased, View::Scoped, View::ClusterReleased);
    into.grid.join(clusterReleased.grid);
  } else {
    into.join(released);
  }
  if (semantics.release) {
    unreleasedLanes &= ~lanes;
    globalWriters &= ~lanes;
  }
}

void Ordering::acquire(const Clock &from, Semantics semantics) {
  if (!semantics.acquire) {
    clock.joinRelaxed(from);
    observed.join(from);
    return;
  }
  clock.join(from);
  if (semantics.scope >= MemoryScope::Cluster)
    clock.join(clock, View::ClusterReleased, View::Scoped);
}

Clock Ordering::releaseToDevice(LaneMask lanes, Semantics semantics,
                                uint64_t cluster, uint64_t clusterCount) const {
  Clock released;
  auto addView = [&](GridClock &to, const GridClock &acquired,
                     const Clock &from, View view) {
    std::vector<Time> times(from.getAgentCount());
    for (Agent agent = 0; agent < times.size(); ++agent)
      times[agent] = from.get(agent, view);
    to = acquired;
    to.join(GridClock(cluster, clusterCount, std::move(times)));
  };
  bool isRelease = semantics.release && semantics.scope == MemoryScope::Device;
  const Clock &from = isRelease  ? getSnapshot(lanes)
                      : isStrict ? atDeviceFence
                                 : clock;
  // In production kernels, each thread often runs the fence, and one thread
  // sets the flag after a barrier.
  if (isRelease || isStrict)
    addView(released.grid.ordered, from.grid.ordered, from, View::Scoped);
  else
    addView(released.grid.ordered, from.grid.deviceFenced, from,
            View::DeviceFenced);
  if (!released.grid.ordered.isEmpty())
    addView(released.grid.proxyFenced, from.grid.proxyFenced, from,
            View::ProxyFenced);
  return released;
}

void Ordering::acquireFromDevice(const Clock &from, Semantics semantics) {
  observedFromDevice.join(from.grid);
  if (semantics.acquire && semantics.scope == MemoryScope::Device)
    clock.grid.join(from.grid);
}

void Ordering::fence(LaneMask lanes, Semantics semantics) {
  bool isDeviceWide = semantics.scope == MemoryScope::Device;
  if (semantics.acquire)
    acquire(observed, semantics);
  if (semantics.acquire && isDeviceWide)
    clock.grid.join(observedFromDevice);
  if (!semantics.release)
    return;
  if (semantics.scope >= MemoryScope::Cluster)
    fenceMbarrierInit(lanes);
  Clock snapshot = getSnapshot(lanes);
  if (semantics.isSharedOnly) {
    snapshot.set(globalAgent, View::Scoped,
                 atFence.get(globalAgent, View::Scoped));
    atFence = std::move(snapshot);
    return;
  }
  globalWriters &= ~lanes;
  recordReleaseFence(std::move(snapshot), semantics.scope);
}

void Ordering::recordReleaseFence(Clock released, MemoryScope scope) {
  if (scope == MemoryScope::Device) {
    clock.join(released, View::Scoped, View::DeviceFenced);
    clock.grid.deviceFenced.join(released.grid.ordered);
    atDeviceFence = released;
  }
  if (scope >= MemoryScope::Cluster)
    atClusterFence = released;
  atFence = std::move(released);
}

void Ordering::fenceAsyncProxy(LaneMask lanes, bool coversShared,
                               bool coversGlobal) {
  for (Agent agent = 0; agent < clock.getAgentCount(); ++agent)
    if (agent > warpCount && agent <= 2 * warpCount ? coversGlobal
                                                    : coversShared)
      clock.raise(agent, View::ProxyFenced, clock.get(agent, View::Ordered));
  if (coversShared)
    clock.raise(self, View::ProxyFenced, getOwnTime(lanes));
  if (coversGlobal) {
    clock.raise(globalAgent, View::ProxyFenced, getOwnGlobalTime(lanes));
    clock.grid.proxyFenced.join(clock.grid.ordered);
  }
}

void Ordering::fenceMbarrierInit(LaneMask lanes) {
  clock.join(clock, View::Ordered, View::InitFenced);
  clock.raise(self, View::InitFenced, getOwnTime(lanes));
}

void Ordering::releaseUpTo(Time globalTime, Time sharedTime,
                           MemoryScope scope) {
  clock.raise(self, View::Waited, sharedTime);
  Clock released = clock;
  for (Agent agent : {self, globalAgent})
    released.complete(agent, globalTime);
  recordReleaseFence(std::move(released), scope);
}

Time AsyncQueue::advanceCommitTime(LaneMask lanes) {
  uncommitted &= ~lanes;
  if (!uncommitted)
    covered = issued;
  return covered;
}

void AsyncQueue::commit(LaneMask lanes) {
  LaneMask pendingLanes = uncommitted & lanes;
  groups.push_back({advanceCommitTime(lanes), lanes, pendingLanes});
}

Time AsyncQueue::wait(LaneMask lanes, uint64_t maxPendingGroups) {
  size_t end = groups.size();
  for (; end > 0 && maxPendingGroups > 0; --end)
    maxPendingGroups -= (groups[end - 1].committers & lanes) != 0;
  for (size_t i = 0; i < end; ++i)
    groups[i].pendingLanes &= ~lanes;
  for (; end > 0 && !groups.front().pendingLanes; --end) {
    completed = groups.front().time;
    groups.pop_front();
  }
  return completed;
}

} // namespace tilecore::sim
