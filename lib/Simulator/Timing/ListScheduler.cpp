//===- ListScheduler.cpp - Reorders a region as ptxas would ---------------===//
//
// PTX order is not issue order: ptxas interleaves independent instructions of
// different pipes, and hoists loads. This is a critical-path list scheduler.
//
//===----------------------------------------------------------------------===//

#include "Timing/KernelModel.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::timing {
namespace {

struct Node {
  struct Edge {
    uint32_t successor;
    float latency;
  };

  llvm::SmallVector<Edge, 2> edges;
  uint32_t predecessorCount = 0;
  /// The length of the longest path to the end of the region.
  float height = 0;
  float earliestTime = 0;
  bool isScheduled = false;
};

/// The accesses of one register, or of memory, since its last write.
struct AccessHistory {
  std::optional<uint32_t> write;
  llvm::SmallVector<uint32_t, 2> reads;
};

} // namespace

static std::vector<Node> buildGraph(std::span<const Operation> region) {
  std::vector<Node> nodes(region.size());
  llvm::DenseMap<Slot, AccessHistory> registers;
  AccessHistory memory;
  for (uint32_t index = 0; index < region.size(); ++index) {
    auto addEdge = [&](uint32_t from, float latency) {
      if (from == index)
        return;
      nodes[from].edges.push_back({index, latency});
      ++nodes[index].predecessorCount;
    };
    auto addAccess = [&](AccessHistory &history, bool isWrite) {
      if (history.write)
        addEdge(*history.write, isWrite || &history == &memory
                                    ? 0
                                    : region[*history.write].latency);
      if (!isWrite)
        return history.reads.push_back(index);
      for (uint32_t read : history.reads)
        addEdge(read, 0);
      history = {index};
    };
    const Operation &operation = region[index];
    for (Slot slot : operation.reads)
      addAccess(registers[slot], false);
    for (Slot slot : operation.writes)
      addAccess(registers[slot], true);
    if (operation.hasEvent() || operation.joinedQueues)
      addAccess(memory, operation.isStore);
  }
  // The backlog of an operation's own pipe extends its path, so that the
  // instructions that feed a saturated pipe come first.
  PerResource<float> backlog;
  for (size_t index = region.size(); index-- > 0;) {
    const Operation &operation = region[index];
    Node &node = nodes[index];
    node.height = backlog[operation.resource] += operation.cycles;
    for (auto [successor, latency] : node.edges)
      node.height = std::max(node.height, latency + nodes[successor].height);
  }
  return nodes;
}

void scheduleRegion(std::span<Operation> region) {
  // How far an instruction can be hoisted, which registers limit.
  constexpr uint32_t kWindowSize = 512;
  if (region.size() < 3)
    return;
  // The last operation stays last.
  region = region.first(region.size() - 1);
  std::vector<Node> nodes = buildGraph(region);
  std::vector<uint32_t> ready;
  for (uint32_t index = 0; index < nodes.size(); ++index)
    if (!nodes[index].predecessorCount)
      ready.push_back(index);

  std::vector<Operation> scheduled;
  PerResource<float> freeTimes;
  float now = 0;
  auto getStartTime = [&](uint32_t index) {
    return std::max(
        {now, nodes[index].earliestTime, freeTimes[region[index].resource]});
  };
  for (uint32_t oldest = 0; !ready.empty();) {
    while (nodes[oldest].isScheduled)
      ++oldest;
    auto best = std::ranges::min_element(ready, {}, [&](uint32_t index) {
      bool isFolded = region[index].kind == Operation::Kind::Folded;
      return std::tuple(index >= oldest + kWindowSize,
                        isFolded ? 0 : getStartTime(index),
                        -nodes[index].height, index);
    });
    uint32_t index = *best;
    ready.erase(best);
    const Operation &operation = scheduled.emplace_back(region[index]);
    float startTime = nodes[index].earliestTime;
    if (operation.kind != Operation::Kind::Folded) {
      startTime = getStartTime(index);
      now = startTime + operation.warpCycles;
      if (operation.resource != Resource::None)
        freeTimes[operation.resource] = startTime + operation.cycles;
    }
    nodes[index].isScheduled = true;
    for (auto [successor, latency] : nodes[index].edges) {
      Node &node = nodes[successor];
      node.earliestTime = std::max(node.earliestTime, startTime + latency);
      if (!--node.predecessorCount)
        ready.push_back(successor);
    }
  }
  std::ranges::move(scheduled, region.begin());
}

} // namespace tilecore::sim::timing
