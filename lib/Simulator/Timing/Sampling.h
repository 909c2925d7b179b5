//===- Sampling.h - Traces a sample of the clusters of a launch -----------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_SAMPLING_H
#define TILECORE_LIB_SIMULATOR_TIMING_SAMPLING_H

#include "Timing/Units.h"

#include "llvm/ADT/DenseSet.h"

namespace tilecore::sim::timing {

/// How many clusters of a launch run at once.
struct Occupancy {
  unsigned getSlotCount() const { return groupCount * clustersPerGroup; }

  /// A group has one multiprocessor for each block of a cluster.
  unsigned groupCount, clustersPerGroup;
};

Occupancy computeOccupancy(const Program &program, const KernelModel &model,
                           const runtime::LaunchShape &shape, const Chip &chip);

struct Samples {
  /// In these, every `try_cancel` fails.
  std::vector<ClusterTrace> traces;
  /// With cluster launch control: a cluster that cancels its share of the grid,
  /// and the total `instructionCount` of those clusters in `traces`.
  std::optional<ClusterTrace> worker;
  double workerInstructionCount = 0;
  /// For each cluster of the grid, if all had to run.
  std::vector<uint64_t> instructionCounts;
  /// An estimate of the out-of-bounds lines that the whole grid loads.
  double filledLines = 0;
  llvm::DenseMap<unsigned, BufferProfile> buffers;
  /// The regions of global memory that the samples write.
  llvm::DenseSet<unsigned> writtenBuffers;
};

/// Runs a sample of the clusters of `launch`. `cachedBuffers` were written by
/// the previous launch. Reduces `occupancy` if tensor memory limits it.
Samples sampleLaunch(const Launch &launch, const KernelModel &model,
                     const Chip &chip, Occupancy &occupancy,
                     const llvm::DenseSet<unsigned> &cachedBuffers);

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_SAMPLING_H
