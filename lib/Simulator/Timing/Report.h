//===- Report.h - The summary and the Chrome trace ------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_REPORT_H
#define TILECORE_LIB_SIMULATOR_TIMING_REPORT_H

#include "Timing/Extrapolation.h"

namespace tilecore::sim::timing {

struct LaunchReport {
  double getTimeUs() const {
    return overheadUs + timing.cycles / timing.clockGhz / 1000;
  }
  double getCycles() const { return getTimeUs() * timing.clockGhz * 1000; }

  std::string kernelName, fileName;
  /// By pc. The report outlives the program.
  std::vector<Site> sites;
  runtime::LaunchShape shape;
  Occupancy occupancy;
  unsigned registerCount;
  size_t sampleCount;
  double overheadUs;
  LaunchTiming timing;
};

Timeline createTimeline(const Chip &chip,
                        std::span<const LaunchReport> launches);

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_REPORT_H
