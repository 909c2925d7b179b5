//===- GlobalMemory.h - The device's allocations --------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_GLOBALMEMORY_H
#define TILECORE_LIB_SIMULATOR_ENGINE_GLOBALMEMORY_H

#include "Engine/Support.h"

#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

namespace tilecore::sim {

/// The address space is divided into regions. Each holds one allocation or one
/// window of another state space, so an overrun never reaches another
/// allocation.
constexpr unsigned kRegionBits = 36;
constexpr uint64_t kSharedWindow = uint64_t{1} << kRegionBits;
constexpr uint64_t kLocalWindow = uint64_t{2} << kRegionBits;
constexpr uint64_t kParameterWindow = uint64_t{3} << kRegionBits;

class GlobalMemory {
public:
  /// If `isZeroInitialized`, bytes that were never written can be read.
  explicit GlobalMemory(bool isZeroInitialized = false)
      : isZeroInitialized(isZeroInitialized) {}

  uint64_t allocate(size_t bytes);
  void free(uint64_t address);
  void copyIn(uint64_t to, std::span<const std::byte> from);
  /// Uninitialized bytes are copied as 0xFF, which is NaN.
  void copyOut(std::span<std::byte> to, uint64_t from);

  /// Return null if the range is not within one allocation or, for a read, if
  /// it has uninitialized bytes.
  const std::byte *getForRead(uint64_t address, size_t bytes);
  std::byte *getForWrite(uint64_t address, size_t bytes);

  /// As `getForRead`, but the range may have uninitialized bytes.
  const std::byte *getUnchecked(uint64_t address, size_t bytes);

  bool contains(uint64_t address, size_t bytes) {
    return findAllocation(address, bytes) != nullptr;
  }
  /// Returns the size of the allocation in `region`, or zero if there is none.
  size_t getAllocationSize(size_t region) const {
    return region < regions.size() ? regions[region].size : 0;
  }
  /// Describes `address` relative to the allocation in its region.
  std::string describe(uint64_t address) const;

private:
  struct FreeDeleter {
    void operator()(std::byte *bytes) const { std::free(bytes); }
  };
  struct Allocation {
    uint64_t base = 0;
    size_t size = 0;
    /// Allocated with `calloc`, so that pages are committed on first access.
    std::unique_ptr<std::byte, FreeDeleter> data;
    /// Non-zero for each written byte; null once the host has written all.
    std::unique_ptr<std::byte, FreeDeleter> written;
  };

  Allocation *findAllocation(uint64_t address, size_t bytes);
  Allocation &getHostCopyAllocation(uint64_t address, size_t bytes);

  std::vector<Allocation> regions;
  size_t nextRegion = 0;
  bool isZeroInitialized;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_GLOBALMEMORY_H
