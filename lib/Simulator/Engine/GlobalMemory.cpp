//===- GlobalMemory.cpp - The device's allocations ------------------------===//

#include "Engine/GlobalMemory.h"

namespace tilecore::sim {

constexpr size_t kFirstRegion = 16;
/// Keeps addresses within the 48 bits of an AMD buffer resource.
constexpr size_t kRegionCount = 4096;
/// Just below a multiple of 2^32, so that a missing carry into the upper
/// address word causes a fault.
constexpr uint64_t kOffsetInRegion = (uint64_t{1} << 33) - 256;
constexpr uint64_t kMaxAllocationBytes = uint64_t{1} << (kRegionBits - 1);

uint64_t GlobalMemory::allocate(size_t bytes) {
  regions.resize(kRegionCount);
  // Regions are reused as late as possible, so that stale pointers fault.
  for (size_t attempt = 0;
       attempt < kRegionCount && bytes <= kMaxAllocationBytes; ++attempt) {
    size_t region = nextRegion++ % kRegionCount;
    Allocation &allocation = regions[region];
    if (region < kFirstRegion || allocation.data)
      continue;
    allocation.written.reset(static_cast<std::byte *>(calloc(bytes + 1, 1)));
    if (allocation.written)
      allocation.data.reset(static_cast<std::byte *>(calloc(bytes + 1, 1)));
    if (!allocation.data)
      break;
    if (isZeroInitialized)
      allocation.written.reset();
    allocation.base = (uint64_t{region} << kRegionBits) + kOffsetInRegion;
    allocation.size = bytes;
    return allocation.base;
  }
  throw Error(
      formatText("the simulator cannot allocate {0} more bytes", bytes));
}

void GlobalMemory::free(uint64_t address) {
  Allocation *allocation = findAllocation(address, 0);
  if (!allocation || allocation->base != address)
    throw Error(
        formatText("cannot free {0}: it is not the start of an allocation",
                   describe(address)));
  *allocation = {};
}

GlobalMemory::Allocation *GlobalMemory::findAllocation(uint64_t address,
                                                       size_t bytes) {
  size_t region = address >> kRegionBits;
  if (region >= regions.size())
    return nullptr;
  Allocation &allocation = regions[region];
  uint64_t offset = address - allocation.base;
  return allocation.data && offset <= allocation.size &&
                 bytes <= allocation.size - offset
             ? &allocation
             : nullptr;
}

GlobalMemory::Allocation &GlobalMemory::getHostCopyAllocation(uint64_t address,
                                                              size_t bytes) {
  if (Allocation *allocation = findAllocation(address, bytes))
    return *allocation;
  throw Error(formatText("out-of-bounds: the host copies {0} bytes at {1}",
                         bytes, describe(address)));
}

void GlobalMemory::copyIn(uint64_t to, std::span<const std::byte> from) {
  if (from.empty())
    return;
  Allocation &allocation = getHostCopyAllocation(to, from.size());
  if (from.size() == allocation.size)
    allocation.written.reset();
  std::memcpy(getForWrite(to, from.size()), from.data(), from.size());
}

void GlobalMemory::copyOut(std::span<std::byte> to, uint64_t from) {
  if (to.empty())
    return;
  Allocation &allocation = getHostCopyAllocation(from, to.size());
  size_t offset = from - allocation.base;
  std::memcpy(to.data(), allocation.data.get() + offset, to.size());
  if (const std::byte *written = allocation.written.get())
    for (size_t i = 0; i < to.size(); ++i)
      if (written[offset + i] == std::byte{0})
        to[i] = std::byte{0xFF};
}

const std::byte *GlobalMemory::getForRead(uint64_t address, size_t bytes) {
  Allocation *allocation = findAllocation(address, bytes);
  if (!allocation)
    return nullptr;
  size_t offset = address - allocation->base;
  if (allocation->written &&
      std::memchr(allocation->written.get() + offset, 0, bytes))
    return nullptr;
  return allocation->data.get() + offset;
}

const std::byte *GlobalMemory::getUnchecked(uint64_t address, size_t bytes) {
  Allocation *allocation = findAllocation(address, bytes);
  return allocation ? allocation->data.get() + (address - allocation->base)
                    : nullptr;
}

std::byte *GlobalMemory::getForWrite(uint64_t address, size_t bytes) {
  Allocation *allocation = findAllocation(address, bytes);
  if (!allocation)
    return nullptr;
  size_t offset = address - allocation->base;
  if (allocation->written)
    std::memset(allocation->written.get() + offset, 1, bytes);
  return allocation->data.get() + offset;
}

std::string GlobalMemory::describe(uint64_t address) const {
  size_t region = address >> kRegionBits;
  if (region >= regions.size() || !regions[region].data)
    return formatText("global address {0:x}, which is in no buffer", address);
  const Allocation &allocation = regions[region];
  return formatText("offset {0} of a global buffer of {1} bytes",
                    static_cast<int64_t>(address - allocation.base),
                    allocation.size);
}

} // namespace tilecore::sim
