//===- Replay.h - Assigns times to the instructions of traces -------------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_REPLAY_H
#define TILECORE_LIB_SIMULATOR_TIMING_REPLAY_H

#include "Timing/Units.h"

namespace tilecore::sim::timing {

struct ClusterTiming {
  /// From the start of the cluster until its last warp exits, and from then
  /// until its last store completes.
  double cycles = 0, drainCycles = 0;
  /// The cycles for which its work would keep the whole chip's units busy.
  PerResource<double> usage;
};

/// Runs `traces` in order on one group of multiprocessors, with
/// `environment.residentClusters` at a time, and returns the timing of each. If
/// `isSteady`, the sequence repeats until the last has finished. `recorder`, if
/// not null, records the first.
std::vector<ClusterTiming> replayClusters(const Environment &environment,
                                          std::span<const ClusterTrace> traces,
                                          bool isSteady, Recorder *recorder);

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_REPLAY_H
