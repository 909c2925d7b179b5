//===- Footprint.h - Races between clusters in global memory --------------===//
//
// Only atomic and volatile accesses can order two clusters of a launch. In a
// kernel that has none, any byte that one cluster writes and another accesses
// is a race, so comparing their address ranges after the launch is sufficient.
// So each cluster has a `GlobalShadow` of its own, and they run in parallel.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_FOOTPRINT_H
#define TILECORE_LIB_SIMULATOR_ENGINE_FOOTPRINT_H

#include <cstdint>
#include <vector>

namespace tilecore::sim {

struct Launch;

/// The ranges of global memory that some blocks have accessed.
class Footprint {
public:
  struct Range {
    uint64_t begin, end;
    uint64_t cluster;
    uint32_t pc;
    uint16_t rank;
    bool isWrite;
  };

  void addRange(const Range &range);
  /// Moves the ranges of `other` into this footprint.
  void mergeFrom(Footprint &other);
  /// Throws a report on the race at the lowest address, if there is one.
  void checkRaces(const Launch &launch);

private:
  /// Coalesces adjacent or overlapping ranges of the same block and
  /// instruction.
  void coalesceRanges();

  std::vector<Range> ranges;
  std::size_t coalescedSize = 0;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_FOOTPRINT_H
