//===- Memory.h - Loads, stores and atomics -------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_MEMORY_H
#define TILECORE_LIB_SIMULATOR_ENGINE_MEMORY_H

#include "Engine/Machine.h"

namespace tilecore::sim {

enum class Space : uint8_t {
  Generic,
  Global,
  /// The block's own shared memory.
  Shared,
  /// The shared memory of any block in the cluster.
  SharedCluster,
  Local,
  Parameter,
};

/// Returns the generic address of offset 0 in `space`.
uint64_t getWindow(Space space);
/// Returns the state space that the generic `address` points into.
Space classifyAddress(uint64_t address);
inline Space resolveSpace(Space space, uint64_t address) {
  return space == Space::Generic ? classifyAddress(address) : space;
}

struct Address {
  uint64_t read(Warp &warp, unsigned lane) const {
    return warp.read(base, lane) + offset;
  }

  Space space = Space::Generic;
  Reg base;
  int64_t offset = 0;
};

struct SharedAddress {
  Block *block;
  uint32_t offset;
};

/// Resolves an address that must be in shared memory.
SharedAddress locateShared(Warp &warp, Space space, uint64_t address);
inline SharedAddress locateShared(Warp &warp, const Address &address,
                                  unsigned lane) {
  return locateShared(warp, address.space, address.read(warp, lane));
}
Block &getBlockOfRank(Warp &warp, uint64_t rank);

void checkAlignment(const Warp &warp, uint64_t address, uint64_t alignment,
                    const char *description);
/// Checks that a range of global memory is in bounds and initialized, but not
/// for races, and returns its bytes.
const std::byte *checkGlobalRead(Warp &warp, uint64_t address, size_t bytes);
/// Check the access, record it, and return a pointer to the bytes. `newBytes`,
/// if set, is what the caller will store.
const std::byte *readGlobal(Accessor &accessor, uint64_t address, size_t bytes);
std::byte *writeGlobal(Accessor &accessor, uint64_t address, size_t bytes,
                       const std::byte *newBytes = nullptr);

/// The accesses of one execution of one instruction, lane by lane.
class MemoryPort {
public:
  MemoryPort(Warp &warp, bool isWrite, unsigned alignment);

  const std::byte *read(unsigned lane, Space space, uint64_t address,
                        unsigned bytes);
  void write(unsigned lane, Space space, uint64_t address,
             std::span<const std::byte> data);
  /// Returns the bytes for an atomic read-modify-write.
  std::byte *modify(unsigned lane, Space space, uint64_t address,
                    unsigned bytes);
  /// Records the shared memory accesses and counts their bank conflicts.
  void finish();

  Accessor accessor;
  /// True for a warp-collective access, such as `ldmatrix`.
  bool isCollective = false;

private:
  std::byte *resolveAddress(unsigned lane, Space space, uint64_t address,
                            unsigned bytes, const std::byte *newBytes);

  Warp &warp;
  unsigned alignment;
  LaneMask sharedLanes = 0;
  unsigned sharedBytes = 0;
  std::array<uint32_t, kMaxLanes> sharedOffsets;
};

/// A per-lane transfer between memory and registers.
struct Transfer {
  static constexpr unsigned kMaxBytes = 32;

  Address address;
  unsigned bytes = 0;
  unsigned alignment = 1;
  /// Each register holds `elementBytes`; the last holds the remaining bytes.
  std::vector<Reg> elements;
  unsigned elementBytes = 4;
  bool signExtend = false;
  /// Present if the access is atomic or volatile.
  std::optional<Semantics> semantics;
};

/// Gathers the elements of one lane.
std::array<std::byte, Transfer::kMaxBytes>
packElements(Warp &warp, const Transfer &transfer, unsigned lane);

Action makeLoad(Transfer transfer);
Action makeStore(Transfer transfer);

/// Computes the new value from the old value and two operands.
using AtomicUpdate = std::function<uint64_t(uint64_t, uint64_t, uint64_t)>;

/// Combines each element of `to` with the corresponding element of `from`.
void reduceBytes(const AtomicUpdate &update, unsigned elementBytes,
                 std::byte *to, const std::byte *from, unsigned bytes);

/// The elements of `transfer`, which must have semantics, receive the old
/// values.
Action makeAtomic(Transfer transfer, std::vector<Reg> operands, Reg second,
                  AtomicUpdate update);

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_MEMORY_H
