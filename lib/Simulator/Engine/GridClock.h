//===- GridClock.h - Vector clocks over all clusters of a launch ----------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_GRIDCLOCK_H
#define TILECORE_LIB_SIMULATOR_ENGINE_GRIDCLOCK_H

#include <cstdint>
#include <memory>
#include <vector>

namespace tilecore::sim {

/// An index within a cluster; see Clock.h.
using Agent = uint32_t;
using Time = uint32_t;

/// A time for each agent of each cluster. It is an immutable trie over the
/// cluster index whose copies share nodes, so a join takes time in proportion
/// to the difference between its operands, not to the size of the grid.
class GridClock {
public:
  GridClock() = default;
  /// Holds `times`, indexed by agent, for `cluster` of `clusterCount`.
  GridClock(uint64_t cluster, uint64_t clusterCount, std::vector<Time> times);

  Time get(uint64_t cluster, Agent agent) const {
    return root ? findTime(cluster, agent) : 0;
  }
  void join(const GridClock &other) {
    if (other.root && other.root != root)
      root = joinNodes(root, other.root);
  }
  bool isEmpty() const { return !root; }
  /// Compares by identity. A join returns an operand that equals its result.
  bool operator==(const GridClock &) const = default;

private:
  struct Node;
  using NodePointer = std::shared_ptr<const Node>;

  Time findTime(uint64_t cluster, Agent agent) const;
  static NodePointer joinNodes(const NodePointer &a, const NodePointer &b);

  NodePointer root;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_GRIDCLOCK_H
