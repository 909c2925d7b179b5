//===- Hazard.h - The causes of races -------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_HAZARD_H
#define TILECORE_LIB_SIMULATOR_ENGINE_HAZARD_H

#include <string>

namespace tilecore::sim {

/// Why two accesses to the same byte are not ordered.
struct Hazard {
  /// Returns the report without its kind, from the descriptions of the address
  /// and of the accesses.
  std::string describe(const std::string &address, const std::string &earlier,
                       const std::string &later) const {
    return "at " + address + ", " + cause + "\n  earlier: " + earlier +
           "\n  later: " + later;
  }

  const char *kind;
  const char *cause;
};

// These apply to both shared and global memory.
inline constexpr Hazard kNoBarrier{"race",
                                   "no barrier orders the two accesses"};
inline constexpr Hazard kUnsyncedLanes{
    "race", "lanes of one warp need bar.warp.sync between their accesses"};
inline constexpr Hazard kRelaxed{
    "race",
    "the barrier between the two accesses lacks a release or an acquire fence"};
inline constexpr Hazard kNoClusterScope{
    "race", "a write is visible to another block only after a release and an "
            "acquire of cluster scope"};
inline constexpr Hazard kPending{
    "race", "the earlier access may still be pending: no wait for it precedes "
            "the later one"};
inline constexpr Hazard kNoProxyFence{
    "fence", "the two accesses race without a fence.proxy.async between them"};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_HAZARD_H
