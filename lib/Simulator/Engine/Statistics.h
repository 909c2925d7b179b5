//===- Statistics.h - Execution counters ----------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_STATISTICS_H
#define TILECORE_LIB_SIMULATOR_ENGINE_STATISTICS_H

#include "Engine/Program.h"

#include <array>
#include <map>
#include <span>

namespace tilecore::sim {

enum class Counter : uint8_t {
  Launches,
  Blocks,
  CancelledClusters,
  Instructions,
  Mmas,
  MultiplyAdds,
  GlobalRead,
  GlobalWritten,
  SharedRead,
  SharedWritten,
  TensorRead,
  TensorWritten,
  SharedTransactions,
  BankConflicts,
  /// The counters below are maxima over blocks.
  SharedUsed,
  TensorUsed,
  Count,
};

class Statistics {
public:
  void add(Counter counter, uint64_t amount = 1) {
    uint64_t &count = counts[static_cast<size_t>(counter)];
    count = counter < Counter::SharedUsed ? count + amount
                                          : std::max(count, amount);
  }
  uint64_t get(Counter counter) const {
    return counts[static_cast<size_t>(counter)];
  }
  /// Adds the counters of `other`, but not its per-location conflict counts.
  void add(const Statistics &other);
  void addConflicts(const std::string &location, uint64_t count);
  std::string toString() const;

private:
  std::array<uint64_t, static_cast<size_t>(Counter::Count)> counts{};
  std::map<std::string, uint64_t> conflictsByLocation;
};

/// Counts the transactions and bank conflicts of one shared memory instruction
/// of `warp`, in which each of `lanes` accesses `bytes` at its entry of
/// `offsets`.
void countBankConflicts(Warp &warp, LaneMask lanes,
                        std::span<const uint32_t> offsets, unsigned bytes,
                        bool isWrite);

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_STATISTICS_H
