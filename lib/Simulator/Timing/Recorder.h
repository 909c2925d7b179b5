//===- Recorder.h - The tracks of one block's timeline --------------------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_RECORDER_H
#define TILECORE_LIB_SIMULATOR_TIMING_RECORDER_H

#include "Timing/Tracer.h"

namespace tilecore::sim::timing {

/// An interval in cycles. `cause` names why a warp is stalled, and is null
/// while it runs and on a unit's track.
struct Slice {
  double begin, end;
  uint32_t pc;
  const char *cause = nullptr;
};

/// Consecutive warps that execute mostly the same instructions.
struct Role {
  unsigned firstWarp, warpCount;
  /// The warp that is recorded: the one that executes most instructions.
  unsigned recordedWarp;
  std::vector<Slice> slices;
  /// The total of all stalls, by pc and cause.
  std::map<std::pair<uint32_t, const char *>, double> stallCycles;
};

/// Records the first block of a cluster, and the units of its multiprocessor.
/// Of the units that each partition has, it records the first partition's.
class Recorder {
public:
  Recorder(const ClusterTrace &trace, unsigned warpsPerBlock,
           size_t operationCount);

  /// Records that the warp of `role` stalls from `begin` until it issues `pc`
  /// at `end`. `stalledPc` is the instruction to which the stall is attributed.
  static void recordIssue(Role &role, double begin, double end, uint32_t pc,
                          uint32_t stalledPc, const char *cause);
  void recordBusy(Resource resource, double begin, double end, uint32_t pc);

  std::vector<Role> roles;
  PerResource<std::vector<Slice>> units;
  /// The duration of the recorded cluster.
  double cycles = 0;
};

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_RECORDER_H
