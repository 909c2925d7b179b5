//===- Ordering.h - The happens-before state of a warp --------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_ORDERING_H
#define TILECORE_LIB_SIMULATOR_ENGINE_ORDERING_H

#include "Engine/Clock.h"
#include "Engine/Support.h"

#include <deque>

namespace tilecore::sim {

/// The threads that an operation synchronizes with. The system scope is the
/// same as `Device`, since the host does not run during a launch.
enum class MemoryScope : uint8_t { Block, Cluster, Device };

/// The memory semantics of an operation.
struct Semantics {
  bool acquire = false;
  bool release = false;
  MemoryScope scope = MemoryScope::Block;
  /// For a fence on AMD: it does not release writes to global memory.
  bool isSharedOnly = false;
  /// For a store whose encoding does not say whether it is atomic: it
  /// synchronizes with strong accesses, and races with all others.
  bool mayBeWeak = false;
};

constexpr Semantics kBlockWide{true, true, MemoryScope::Block};
constexpr Semantics kClusterWide{true, true, MemoryScope::Cluster};

/// The lanes of a warp share one clock. Its entry for the warp itself covers
/// the accesses that are ordered before all lanes, and lags `now` until the
/// lanes synchronize.
class Ordering {
public:
  /// For the warp `id` of a cluster of `warpCount` warps. With `lockstep`, the
  /// lanes are always synchronized with one another.
  Ordering(unsigned id, unsigned warpCount, bool isStrict, bool lockstep)
      : self(id + 1), globalAgent(self + warpCount), warpCount(warpCount),
        isStrict(isStrict), lockstep(lockstep) {}

  /// Advances the time for a new access by `lanes`, and returns it.
  Time tick(LaneMask lanes) {
    unreleasedLanes |= lanes;
    return ++now;
  }
  /// Returns the time up to which the warp's accesses precede every lane.
  Time getCommonTime() const {
    return lockstep ? now : clock.get(self, View::Ordered);
  }
  /// Returns the time up to which the warp's accesses precede a collective
  /// operation of `lanes`.
  Time getOwnTime(LaneMask lanes) const {
    return unreleasedLanes & ~lanes ? getCommonTime() : now;
  }

  /// Records that `lanes` wrote to global memory at `time`.
  void addGlobalWrite(LaneMask lanes, Time time) {
    if (!globalWriters)
      beforeGlobalWrites = time - 1;
    globalWriters |= lanes;
  }
  /// As `getCommonTime`, for accesses to global memory.
  Time getCommonGlobalTime() const {
    return lockstep ? now : clock.get(globalAgent, View::Ordered);
  }
  /// Returns the time up to which the accesses of `agent` of `cluster` were
  /// released to the device and then observed, with no acquire of GPU scope.
  Time getUnacquiredTime(uint64_t cluster, Agent agent) const {
    return observedFromDevice.ordered.get(cluster, agent);
  }
  bool hasReleaseFence() const { return atFence.getAgentCount(); }

  void synchronizeLanes();
  /// Joins the accesses that `lanes` release into `into`. `isRemote` is true if
  /// other blocks will acquire it.
  void release(Clock &into, LaneMask lanes, Semantics semantics,
               bool isRemote = false);
  void acquire(const Clock &from, Semantics semantics);
  /// Returns what a strong write by `lanes` of `cluster` releases to the
  /// device. Only its `grid` is set.
  Clock releaseToDevice(LaneMask lanes, Semantics semantics, uint64_t cluster,
                        uint64_t clusterCount) const;
  void acquireFromDevice(const Clock &from, Semantics semantics);
  void fence(LaneMask lanes, Semantics semantics);
  /// These add the accesses that precede `lanes` to the fence's view.
  void fenceMbarrierInit(LaneMask lanes);
  void fenceAsyncProxy(LaneMask lanes, bool coversShared, bool coversGlobal);
  /// Applies a release fence of `scope` that covers the warp's own accesses
  /// only up to `globalTime` in global memory, and `sharedTime` in shared
  /// memory.
  void releaseUpTo(Time globalTime, Time sharedTime,
                   MemoryScope scope = MemoryScope::Device);

  /// The agents of the warp's own accesses to shared and to global memory.
  const Agent self, globalAgent;
  Clock clock;
  /// The clock at the last `tcgen05.fence::after_thread_sync`.
  Clock atTensorFence;

private:
  Clock getSnapshot(LaneMask lanes) const;
  void recordReleaseFence(Clock released, MemoryScope scope);
  Time getOwnGlobalTime(LaneMask lanes) const {
    return !lockstep && globalWriters & ~lanes ? beforeGlobalWrites : now;
  }

  const unsigned warpCount;
  const bool isStrict, lockstep;
  Time now = 0;
  /// The lanes with accesses that are not yet ordered before the other lanes.
  LaneMask unreleasedLanes = 0;
  /// The same for global writes, and the time before the first of those.
  LaneMask globalWriters = 0;
  Time beforeGlobalWrites = 0;
  /// The clocks at the last release fences, which later relaxed operations
  /// release.
  Clock atFence, atClusterFence, atDeviceFence;
  /// The clocks that relaxed operations observed, which a later acquire fence
  /// acquires.
  Clock observed;
  GridViews observedFromDevice;
};

/// Asynchronous operations that are committed in groups and complete in order.
class AsyncQueue {
public:
  /// Records a new operation by `lanes`, and returns its time.
  Time issue(LaneMask lanes) {
    uncommitted |= lanes;
    return ++issued;
  }
  /// Returns the time of the last operation that a commit by `lanes` covers.
  Time advanceCommitTime(LaneMask lanes);
  void commit(LaneMask lanes);
  /// Retires all but the last `maxPendingGroups` groups of `lanes`, and returns
  /// the time up to which operations are complete.
  Time wait(LaneMask lanes, uint64_t maxPendingGroups);

  /// Zero until the first use.
  Agent agent = 0;
  Time issued = 0, completed = 0;

private:
  struct Group {
    Time time;
    LaneMask committers;
    /// The issuing lanes that have not waited for the group.
    LaneMask pendingLanes;
  };

  std::deque<Group> groups;
  LaneMask uncommitted = 0;
  Time covered = 0;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_ORDERING_H
