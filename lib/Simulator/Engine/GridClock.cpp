//===- GridClock.cpp - Vector clocks over all clusters of a launch --------===//

#include "Engine/GridClock.h"

#include <algorithm>
#include <array>

namespace tilecore::sim {

constexpr unsigned kDigitBits = 2;
constexpr unsigned kFanOut = 1 << kDigitBits;

struct GridClock::Node {
  bool operator==(const Node &) const = default;

  /// The position of the digit of the cluster index that selects a child.
  unsigned shift = 0;
  std::array<NodePointer, kFanOut> children;
  /// Empty except in a leaf.
  std::vector<Time> times;
};

GridClock::GridClock(uint64_t cluster, uint64_t clusterCount,
                     std::vector<Time> times) {
  while (!times.empty() && !times.back())
    times.pop_back();
  if (times.empty())
    return;
  root = std::make_shared<Node>(Node{.times = std::move(times)});
  for (unsigned shift = 0; (clusterCount - 1) >> shift; shift += kDigitBits) {
    Node parent{shift};
    parent.children[(cluster >> shift) % kFanOut] = std::move(root);
    root = std::make_shared<Node>(std::move(parent));
  }
}

Time GridClock::findTime(uint64_t cluster, Agent agent) const {
  const Node *node = root.get();
  while (node && node->times.empty())
    node = node->children[(cluster >> node->shift) % kFanOut].get();
  return node && agent < node->times.size() ? node->times[agent] : 0;
}

GridClock::NodePointer GridClock::joinNodes(const NodePointer &a,
                                            const NodePointer &b) {
  if (!a || !b || a == b)
    return a ? a : b;
  Node joined{.shift = a->shift, .times = a->times};
  joined.times.resize(std::max(a->times.size(), b->times.size()));
  for (size_t agent = 0; agent < b->times.size(); ++agent)
    joined.times[agent] = std::max(joined.times[agent], b->times[agent]);
  for (unsigned digit = 0; digit < kFanOut; ++digit)
    joined.children[digit] = joinNodes(a->children[digit], b->children[digit]);
  // Choosing between equal nodes by address makes all clocks converge on one.
  auto [first, second] = std::minmax(a, b);
  if (joined == *first)
    return first;
  return joined == *second ? second : std::make_shared<Node>(std::move(joined));
}

} // namespace tilecore::sim
