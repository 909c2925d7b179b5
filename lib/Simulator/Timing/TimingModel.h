//===- TimingModel.h - Predicts the time of launches ----------------------===//
//
// A launch is timed in three steps. The functional engine runs a sample of its
// clusters and traces them (Sampling.h), a discrete-event model replays the
// traces (Replay.h), and their durations are scheduled over the whole grid
// (Extrapolation.h).
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_TIMINGMODEL_H
#define TILECORE_LIB_SIMULATOR_TIMING_TIMINGMODEL_H

#include "Engine/Machine.h"

namespace tilecore::sim::timing {

class TimingModel {
public:
  /// Throws if there is no chip `chipName`.
  static std::unique_ptr<TimingModel> create(std::string_view chipName);
  virtual ~TimingModel() = default;

  virtual runtime::DeviceLimits getLimits() const = 0;
  /// Throws if the chip cannot run `code`, or if it is AMDGPU IR.
  virtual void checkCode(const runtime::Code &code) const = 0;
  virtual uint32_t getResidentBlocks(const Program &program,
                                     const runtime::LaunchShape &shape) = 0;
  virtual void addLaunch(const Launch &launch, std::string_view kernelName) = 0;
  virtual Timeline takeTimeline() = 0;
};

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_TIMINGMODEL_H
