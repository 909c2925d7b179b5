//===- Recorder.cpp - The tracks of one block's timeline ------------------===//

#include "Timing/Recorder.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace tilecore::sim::timing {

/// Shorter stalls and idle intervals get no slice of their own.
constexpr double kMinSliceCycles = 24;
/// A track ends after this many slices, which bounds the size of the trace.
constexpr size_t kMaxSliceCount = 4000;

/// The execution count of each operation.
using Profile = std::vector<uint64_t>;

static Profile countExecutions(const WarpTrace &trace, size_t operationCount) {
  Profile counts(operationCount + 1);
  for (auto [begin, end] : trace.segments) {
    ++counts[begin];
    --counts[end];
  }
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return counts;
}

static bool areSimilar(const Profile &first, const Profile &second) {
  uint64_t intersectionCount = 0, unionCount = 0;
  for (auto [a, b] : llvm::zip_equal(first, second)) {
    intersectionCount += std::min(a, b);
    unionCount += std::max(a, b);
  }
  return 2 * intersectionCount >= unionCount;
}

Recorder::Recorder(const ClusterTrace &trace, unsigned warpsPerBlock,
                   size_t operationCount) {
  Profile recordedProfile;
  for (unsigned warp = 0; warp < warpsPerBlock; ++warp) {
    Profile profile = countExecutions(trace.warps[warp], operationCount);
    if (roles.empty() || !areSimilar(profile, recordedProfile)) {
      roles.push_back({warp, 0, warp});
      recordedProfile.clear();
    }
    ++roles.back().warpCount;
    if (llvm::sum_of(profile) > llvm::sum_of(recordedProfile)) {
      roles.back().recordedWarp = warp;
      recordedProfile = std::move(profile);
    }
  }
}

void Recorder::recordIssue(Role &role, double begin, double end, uint32_t pc,
                           uint32_t stalledPc, const char *cause) {
  if (end > begin)
    role.stallCycles[{stalledPc, cause}] += end - begin;
  if (role.slices.size() >= kMaxSliceCount)
    return;
  bool isStalled = end - begin >= kMinSliceCycles;
  if (!role.slices.empty())
    role.slices.back().end = isStalled ? begin : end;
  if (isStalled)
    role.slices.push_back({begin, end, stalledPc, cause});
  if (isStalled || role.slices.empty())
    role.slices.push_back({end, end, pc});
}

void Recorder::recordBusy(Resource resource, double begin, double end,
                          uint32_t pc) {
  std::vector<Slice> &slices = units[resource];
  if (end <= begin)
    return;
  // Arithmetic pipes have short gaps throughout, which the other units do not.
  double minGap = resource < Resource::Tensor ? kMinSliceCycles : 4;
  if (!slices.empty() && begin < slices.back().end + minGap)
    slices.back().end = std::max(slices.back().end, end);
  else if (slices.size() < kMaxSliceCount)
    slices.push_back({begin, end, pc});
}

} // namespace tilecore::sim::timing
