//===- CrossLane.h - The lane patterns of DPP and the permutes ------------===//

#ifndef TILECORE_LIB_SIMULATOR_AMDGPU_CROSSLANE_H
#define TILECORE_LIB_SIMULATOR_AMDGPU_CROSSLANE_H

#include "Amdgpu/Target.h"
#include "Engine/Program.h"

namespace tilecore::sim::amdgpu {

/// Results of a `LanePattern` that are not lane indices.
enum Source : int { kOld = -1, kZero = -2 };

/// Returns the source of `lane`, given the active lanes.
using LanePattern = std::function<int(Warp &, LaneMask, unsigned lane)>;

/// Gives each lane `source` of the lane that `pattern` returns, or its own
/// `old`, or zero. The registers may be the same.
Action makeExchange(Reg result, Reg source, Reg old, LanePattern pattern);

/// How a pattern treats a source lane that is inactive or out of range.
struct InvalidLanes {
  int resolve(LaneMask lanes, int source) const;

  bool fetchesInactive = false;
  /// The BOUND_CTRL bit: the lane reads zero, and is not disabled.
  bool readsZero = true;
};

/// Return an empty function for an unsupported `control`.
LanePattern getDppPattern(unsigned control, unsigned rowMask, unsigned bankMask,
                          InvalidLanes invalid, unsigned waveSize);
LanePattern getSwizzlePattern(unsigned control);

/// `v_permlane16` and, with `swapsRows`, `v_permlanex16`.
LanePattern getRowPattern(Reg selectors, bool swapsRows, InvalidLanes invalid);
/// `ds_permute` and, with `isBackward`, `ds_bpermute`.
LanePattern getPermutePattern(Family family, bool isBackward, Reg address,
                              uint32_t offset = 0);
/// `v_permlane64`.
LanePattern getHalfSwapPattern();

/// `v_mbcnt_lo` and, with `isHigh`, `v_mbcnt_hi`.
Action makeMaskedBitCount(bool isHigh, Reg result, Reg mask, Reg base);

} // namespace tilecore::sim::amdgpu

#endif // TILECORE_LIB_SIMULATOR_AMDGPU_CROSSLANE_H
