//===- Units.h - The execution units and the memory system ----------------===//
//
// Each unit is a first-in first-out server, represented by the time at which it
// becomes free. Only the multiprocessors of one cluster are modelled; they get
// an equal share of L2 and DRAM among the clusters that are still running.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_UNITS_H
#define TILECORE_LIB_SIMULATOR_TIMING_UNITS_H

#include "Timing/Recorder.h"

namespace tilecore::sim::timing {

/// The fractions of a buffer's traffic that reach each level.
struct BufferProfile {
  double l2MissRatio = 1, dramReadRatio = 1, dramWriteRatio = 1;
  double latency = 0;
};

/// The conditions under which clusters run.
struct Environment {
  const Chip &chip;
  const KernelModel &model;
  unsigned slotCount, clusterSize;
  /// By region of global memory.
  const llvm::DenseMap<unsigned, BufferProfile> &buffers;
  double clockGhz;
  /// The clusters that run at once on one group of `clusterSize`
  /// multiprocessors, and the groups that are active.
  unsigned residentClusters = 1;
  double activeGroups = 1;
  /// If no cluster replaces one that exits: the total global traffic of each
  /// sampled cluster, sorted. Otherwise empty.
  std::vector<double> waveBytes;
  /// The sampled clusters' mean of out-of-bounds lines, over their maximum.
  double fillingFraction = 1;
  /// The fraction of their time by which out-of-bounds lines delay DRAM.
  double exposedFillFraction = 1;

  /// Returns the bytes per cycle that L2 delivers to the whole chip.
  double getL2Rate() const {
    return chip.l2GbPerSecond > 0
               ? std::min<double>(chip.l2Rate, chip.l2GbPerSecond / clockGhz)
               : chip.l2Rate.value;
  }
};

/// Returns the lines of `event` that pass the chip's unit for out-of-bounds
/// lines.
inline double countSlowLines(const Event &event, const Chip &chip) {
  return event.filledLines + event.excessLines * chip.excessLineCost;
}

/// One execution of an operation.
struct Request {
  const Operation &operation;
  /// Null unless `operation.hasEvent()`.
  const Event *event;
  unsigned rank, partition;
  /// Accumulates the cycles for which the whole chip's units would be busy.
  PerResource<double> &usage;
};

class Units {
public:
  /// The cycle at which an operation can issue, and the unit that determines
  /// it.
  struct Availability {
    double time;
    Resource resource;
  };
  /// When an operation's result is ready, and when a store is globally visible.
  struct Completion {
    double time, storeTime = 0;
  };

  explicit Units(const Environment &environment);

  Availability getAvailability(const Request &request) const;
  /// Occupies the units of `request`, which issues at `now`.
  Completion execute(const Request &request, double now);

  /// May be null.
  Recorder *recorder = nullptr;

private:
  struct Partition {
    PerResource<double> freeTimes;
    /// When shared memory would have served all threads and this tensor core.
    /// Threads have priority, so only MMAs wait for this.
    double sharedDrainTime = 0;
    double wgmmaEndTime = 0;
  };
  struct Multiprocessor {
    std::array<Partition, kPartitionCount> partitions;
    PerResource<double> freeTimes;
    double storePortFreeTime = 0;
  };

  /// Occupies `resource` for `cycles` from `earliest` on, and returns the end.
  double reserve(const Request &request, Resource resource, double earliest,
                 double cycles);
  double reserveChipLevel(const Request &request, Resource resource, double now,
                          double chipCycles);
  double countActiveGroups() const;
  double transferGlobal(const Request &request, double now);
  Completion executeMemory(const Request &request, double now);
  Completion executeBulkCopy(const Request &request, double now);
  Completion executeAsyncMma(const Request &request, double now);

  const Environment &environment;
  const Chip &chip;
  std::vector<Multiprocessor> multiprocessors;
  PerResource<double> chipFreeTimes;
  /// The reciprocal of the number of instances of each unit in the chip.
  PerResource<double> usageScales;
  /// For all ports together, as multicast loads occupy several.
  double portsFreeTime = 0;
  /// When DRAM would have served all reads and writes. L2 buffers the writes,
  /// so they delay other accesses only once it is full.
  double dramDrainTime = 0;
  /// The global traffic before the current request.
  double transferredBytes = 0;
};

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_UNITS_H
