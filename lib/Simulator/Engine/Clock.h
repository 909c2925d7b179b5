//===- Clock.h - Vector clocks --------------------------------------------===//
//
// An agent is a sequence of accesses that complete in order: those of a warp to
// shared or to global memory, one of its asynchronous queues, or the phases of
// an mbarrier. For each agent of a cluster and each `View` of the
// happens-before relation, a clock holds the time of the last access that
// precedes the clock's owner.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_CLOCK_H
#define TILECORE_LIB_SIMULATOR_ENGINE_CLOCK_H

#include "Engine/GridClock.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace tilecore::sim {

enum class View : uint8_t {
  /// Known to have executed. Relaxed synchronization propagates this view too.
  Executed,
  /// Ordered by a release and an acquire, of any scope.
  Ordered,
  /// As `Ordered`, with cluster scope wherever the order crosses blocks.
  Scoped,
  /// Released to the cluster by another block, and not yet acquired from it.
  ClusterReleased,
  /// Followed by `fence.proxy.async`.
  ProxyFenced,
  /// Followed by `tcgen05.fence::before_thread_sync` or a commit.
  TensorFenced,
  /// Followed by `fence.mbarrier_init`.
  InitFenced,
  /// Followed by a release fence of GPU scope, in any thread.
  DeviceFenced,
  /// In AMD machine code, which has no proxies: followed by a wait for LDS.
  Waited = ProxyFenced,
};

/// The views of accesses that were acquired with GPU scope, from any cluster.
struct GridViews {
  void join(const GridViews &other) {
    ordered.join(other.ordered);
    proxyFenced.join(other.proxyFenced);
    deviceFenced.join(other.deviceFenced);
  }
  bool operator==(const GridViews &) const = default;

  GridClock ordered, proxyFenced, deviceFenced;
};

class Clock {
public:
  bool operator==(const Clock &) const = default;
  /// Returns one more than the highest agent that has an entry.
  Agent getAgentCount() const { return entries.size(); }

  Time get(Agent agent, View view) const {
    return agent < entries.size() ? entries[agent][getViewIndex(view)] : 0;
  }

  void set(Agent agent, View view, Time time) {
    if (agent >= entries.size())
      entries.resize(agent + 1);
    entries[agent][getViewIndex(view)] = time;
  }
  void raise(Agent agent, View view, Time time) {
    set(agent, view, std::max(get(agent, view), time));
  }

  /// Marks the accesses of `agent` up to `time` as complete and ordered.
  void complete(Agent agent, Time time) {
    for (View view : {View::Executed, View::Ordered, View::Scoped})
      raise(agent, view, time);
  }

  void join(const Clock &other) {
    grid.join(other.grid);
    growToMatch(other);
    for (size_t agent = 0; agent < other.entries.size(); ++agent)
      for (size_t view = 0; view < Entry().size(); ++view)
        entries[agent][view] =
            std::max(entries[agent][view], other.entries[agent][view]);
  }

  /// Joins view `from` of `other`, which may be this clock, into view `to`.
  void join(const Clock &other, View from, View to) {
    growToMatch(other);
    for (size_t agent = 0; agent < other.entries.size(); ++agent) {
      Time &entry = entries[agent][getViewIndex(to)];
      entry = std::max(entry, other.entries[agent][getViewIndex(from)]);
    }
  }

  /// Joins the views that propagate without a release and an acquire.
  void joinRelaxed(const Clock &other) {
    for (View view : {View::Executed, View::TensorFenced, View::InitFenced,
                      View::DeviceFenced})
      join(other, view, view);
    grid.deviceFenced.join(other.grid.deviceFenced);
  }

  GridViews grid;

private:
  using Entry = std::array<Time, 8>;

  static size_t getViewIndex(View view) { return static_cast<size_t>(view); }
  void growToMatch(const Clock &other) {
    if (entries.size() < other.entries.size())
      entries.resize(other.entries.size());
  }

  std::vector<Entry> entries;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_CLOCK_H
