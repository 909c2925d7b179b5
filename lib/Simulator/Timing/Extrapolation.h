//===- Extrapolation.h - From sampled clusters to a whole launch ----------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_EXTRAPOLATION_H
#define TILECORE_LIB_SIMULATOR_TIMING_EXTRAPOLATION_H

#include "Timing/Sampling.h"

namespace tilecore::sim::timing {

struct LaunchTiming {
  /// From the first instruction to the completion of the last store.
  double cycles = 0;
  double clockGhz = 0;
  /// The cycles for which the launch keeps the whole chip's units busy.
  PerResource<double> usage;
  /// The first sampled block.
  std::optional<Recorder> recorder;
};

/// Replays `samples`, and schedules the grid of `launch` with their durations.
LaunchTiming extrapolateLaunch(const Launch &launch, const KernelModel &model,
                               const Chip &chip, Occupancy occupancy,
                               const Samples &samples);

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_EXTRAPOLATION_H
