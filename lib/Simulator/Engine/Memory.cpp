//===- Memory.cpp - Loads, stores and atomics -----------------------------===//

#include "Engine/Memory.h"

#include "Engine/CompareAndSwap.h"
#include "Engine/Hostcall.h"

namespace tilecore::sim {

uint64_t getWindow(Space space) {
  switch (space) {
  case Space::Shared:
  case Space::SharedCluster:
    return kSharedWindow;
  case Space::Local:
    return kLocalWindow;
  case Space::Parameter:
    return kParameterWindow;
  default:
    return 0;
  }
}

Space classifyAddress(uint64_t address) {
  for (Space space : {Space::SharedCluster, Space::Local, Space::Parameter})
    if (address >> kRegionBits == getWindow(space) >> kRegionBits)
      return space;
  return Space::Global;
}

Block &getBlockOfRank(Warp &warp, uint64_t rank) {
  if (rank >= warp.cluster.blocks.size())
    warp.fail(
        "out-of-bounds",
        formatText(
            "the block rank must be less than the cluster size {0}, but is {1}",
            warp.cluster.blocks.size(), rank));
  return *warp.cluster.blocks[rank];
}

SharedAddress locateShared(Warp &warp, Space space, uint64_t address) {
  // Triton passes a shared address where PTX requires a generic one.
  if (space == Space::Generic &&
      classifyAddress(address) != Space::SharedCluster &&
      (address > UINT32_MAX || warp.isStrict()))
    warp.fail("out-of-bounds",
              formatText("the generic address {0:x} is not in shared memory",
                         address));
  uint32_t rank = extractBits(address, Block::kRankShift, 8);
  if (space != Space::Shared)
    return {&getBlockOfRank(warp, rank),
            extractBits(address, 0, Block::kRankShift)};
  // An address that contains another block's rank becomes an out-of-bounds
  // offset.
  if (rank == warp.block.rank)
    address &= getLowMask(Block::kRankShift);
  return {&warp.block, static_cast<uint32_t>(address)};
}

void checkAlignment(const Warp &warp, uint64_t address, uint64_t alignment,
                    const char *description) {
  if (address & (alignment - 1))
    warp.fail(
        "misaligned",
        formatText("{0} must be aligned to {1} bytes, but is misaligned by {2}",
                   description, alignment, address & (alignment - 1)));
}

static std::string describeGlobalAccess(const Warp &warp, uint64_t address,
                                        size_t bytes, const char *verb) {
  return formatText("{0} bytes are {1} at {2}", bytes, verb,
                    warp.launch.memory.describe(address));
}

static void recordGlobalAccess(Accessor &accessor, uint64_t address,
                               size_t bytes) {
  Warp &warp = accessor.warp;
  if (Observer *observer = warp.launch.observer) {
    if (accessor.readsData && accessor.access.isWrite)
      observer->recordGlobalAccess(address, bytes, false);
    return observer->recordGlobalAccess(address, bytes,
                                        accessor.access.isWrite);
  }
  if (isInHostcallBuffer(warp.launch, address))
    return;
  if (warp.launch.shape.overlaps && !warp.hasWaitedForGridDependency)
    warp.report("race", [] {
      return "global memory is accessed before griddepcontrol.wait in a "
             "programmatic dependent launch";
    });
  warp.cluster.worker.globalShadow.access(accessor, address, bytes);
}

const std::byte *checkGlobalRead(Warp &warp, uint64_t address, size_t bytes) {
  GlobalMemory &memory = warp.launch.memory;
  warp.addCount(Counter::GlobalRead, bytes);
  if (const std::byte *data = memory.getForRead(address, bytes))
    return data;
  const std::byte *data = memory.getUnchecked(address, bytes);
  if (!data)
    warp.fail("out-of-bounds",
              describeGlobalAccess(warp, address, bytes, "read"));
  warp.report("uninitialised", [&] {
    return describeGlobalAccess(warp, address, bytes, "read") +
           ", and some have never been written";
  });
  return data;
}

const std::byte *readGlobal(Accessor &accessor, uint64_t address,
                            size_t bytes) {
  const std::byte *data = checkGlobalRead(accessor.warp, address, bytes);
  recordGlobalAccess(accessor, address, bytes);
  return data;
}

std::byte *writeGlobal(Accessor &accessor, uint64_t address, size_t bytes,
                       const std::byte *newBytes) {
  Warp &warp = accessor.warp;
  const Access &access = accessor.access;
  std::byte *data = warp.launch.memory.getForWrite(address, bytes);
  if (!data)
    warp.fail("out-of-bounds",
              describeGlobalAccess(warp, address, bytes, "written"));
  warp.addCount(Counter::GlobalWritten, bytes);
  accessor.isRedundant = newBytes && !std::memcmp(data, newBytes, bytes);
  if (access.unit == Unit::Thread)
    warp.ordering.addGlobalWrite(
        access.tag == Access::kUntagged ? warp.live : LaneMask{1} << access.tag,
        access.time);
  recordGlobalAccess(accessor, address, bytes);
  return data;
}

static uint32_t checkOffset(const Warp &warp, uint32_t offset, unsigned bytes,
                            size_t size, const char *memory) {
  if (uint64_t{offset} + bytes > size)
    warp.fail(
        "out-of-bounds",
        formatText("{0} bytes are accessed at offset {1} of {2} bytes of {3}",
                   bytes, offset, size, memory));
  return offset;
}

// The lane mask is empty: `finish` records the lanes that accessed shared
// memory.
MemoryPort::MemoryPort(Warp &warp, bool isWrite, unsigned alignment)
    : accessor(warp, 0, isWrite), warp(warp), alignment(alignment) {}

std::byte *MemoryPort::resolveAddress(unsigned lane, Space space,
                                      uint64_t address, unsigned bytes,
                                      const std::byte *newBytes) {
  checkAlignment(warp, address, alignment, "the address");
  accessor.access.tag = isCollective ? Access::kUntagged : lane;
  if (space == Space::Global)
    return writeGlobal(accessor, address, bytes, newBytes);
  if (space == Space::Parameter)
    warp.fail("out-of-bounds", "kernel parameters cannot be written");
  if (space == Space::Local) {
    size_t size = warp.program.localBytes;
    return &warp.localMemory[lane * size + checkOffset(warp, address, bytes,
                                                       size, "local memory")];
  }
  auto [block, offset] = locateShared(warp, space, address);
  sharedLanes |= LaneMask{1} << lane;
  sharedOffsets[lane] = offset;
  sharedBytes = bytes;
  return block->accessShared(accessor, offset, bytes, newBytes);
}

const std::byte *MemoryPort::read(unsigned lane, Space space, uint64_t address,
                                  unsigned bytes) {
  space = resolveSpace(space, address);
  if (space != Space::Global && space != Space::Parameter)
    return resolveAddress(lane, space, address, bytes, nullptr);
  checkAlignment(warp, address, alignment, "the address");
  accessor.access.tag = isCollective ? Access::kUntagged : lane;
  if (space == Space::Global)
    return readGlobal(accessor, address, bytes);
  const std::vector<std::byte> &parameters = warp.launch.parameters;
  return &parameters[checkOffset(warp, address, bytes, parameters.size(),
                                 "parameters")];
}

void MemoryPort::write(unsigned lane, Space space, uint64_t address,
                       std::span<const std::byte> data) {
  std::memcpy(resolveAddress(lane, resolveSpace(space, address), address,
                             data.size(), data.data()),
              data.data(), data.size());
}

std::byte *MemoryPort::modify(unsigned lane, Space space, uint64_t address,
                              unsigned bytes) {
  space = resolveSpace(space, address);
  if (space == Space::Global)
    checkGlobalRead(warp, address, bytes);
  accessor.readsData = true;
  return resolveAddress(lane, space, address, bytes, nullptr);
}

void MemoryPort::finish() {
  if (!sharedLanes)
    return;
  bool isWrite = accessor.access.isWrite;
  if (accessor.access.unit == Unit::Thread)
    warp.ordering.tick(isCollective ? warp.live : sharedLanes);
  warp.addCount(isWrite ? Counter::SharedWritten : Counter::SharedRead,
                uint64_t{sharedBytes} * std::popcount(sharedLanes));
  countBankConflicts(warp, sharedLanes, sharedOffsets, sharedBytes, isWrite);
}

/// Returns `transfer.bytes`, unless a compare-and-swap loop accesses the word
/// in which a global buffer ends. Then only the bytes within the buffer are
/// accessed, and the others read as zero.
static unsigned countAccessedBytes(const Accessor &accessor,
                                   const Transfer &transfer, uint64_t address) {
  constexpr unsigned kWordBytes = 4;
  GlobalMemory &memory = accessor.warp.launch.memory;
  if (transfer.bytes != kWordBytes || transfer.elementBytes != kWordBytes ||
      resolveSpace(transfer.address.space, address) != Space::Global ||
      address % kWordBytes || memory.contains(address, kWordBytes) ||
      !memory.contains(address, 1) ||
      !isInCompareAndSwapLoop(accessor.warp.program, accessor.access.pc))
    return transfer.bytes;
  return memory.getAllocationSize(address >> kRegionBits) % kWordBytes;
}

Action makeLoad(Transfer transfer) {
  return [transfer = std::move(transfer)](Warp &warp, LaneMask lanes) {
    // An ordinary global load counts as progress: its loop is not a spin loop.
    if (transfer.semantics)
      AtomicVariables(warp, lanes, transfer).acquire(false);
    else if (transfer.address.space <= Space::Global)
      warp.recordProgress();
    MemoryPort port(warp, false, transfer.alignment);
    port.accessor.setSemantics(transfer.semantics);
    port.accessor.observesWrites = port.accessor.access.isStrong;
    for (unsigned lane : SetBits(lanes)) {
      uint64_t address = transfer.address.read(warp, lane);
      unsigned remainingBytes =
          countAccessedBytes(port.accessor, transfer, address);
      const std::byte *data =
          port.read(lane, transfer.address.space, address, remainingBytes);
      for (Reg element : transfer.elements) {
        unsigned bytes = std::min(remainingBytes, transfer.elementBytes);
        uint64_t value = bytes == 4 ? loadBytes<uint32_t>(data)
                                    : loadBytes<uint64_t>(data, bytes);
        warp.write(element, lane,
                   extendBits(value, 8 * bytes, transfer.signExtend));
        data += bytes;
        remainingBytes -= bytes;
      }
    }
    port.finish();
  };
}

std::array<std::byte, Transfer::kMaxBytes>
packElements(Warp &warp, const Transfer &transfer, unsigned lane) {
  // Each element is written whole, and the next overwrites its excess.
  std::array<std::byte, Transfer::kMaxBytes + sizeof(uint64_t)> data{};
  std::byte *next = data.data();
  for (Reg element : transfer.elements) {
    uint64_t value = warp.read(element, lane);
    std::memcpy(next, &value, sizeof(value));
    next += transfer.elementBytes;
  }
  return loadBytes<std::array<std::byte, Transfer::kMaxBytes>>(data.data());
}

Action makeStore(Transfer transfer) {
  return [transfer = std::move(transfer)](Warp &warp, LaneMask lanes) {
    MemoryPort port(warp, true, transfer.alignment);
    port.accessor.setSemantics(transfer.semantics);
    for (unsigned lane : SetBits(lanes)) {
      auto data = packElements(warp, transfer, lane);
      port.write(lane, transfer.address.space,
                 transfer.address.read(warp, lane),
                 std::span(data).first(transfer.bytes));
    }
    port.finish();
    warp.recordProgress();
    if (transfer.semantics)
      AtomicVariables(warp, lanes, transfer).release();
  };
}

void reduceBytes(const AtomicUpdate &update, unsigned elementBytes,
                 std::byte *to, const std::byte *from, unsigned bytes) {
  for (unsigned offset = 0; offset < bytes; offset += elementBytes) {
    uint64_t value =
        update(loadBytes<uint64_t>(to + offset, elementBytes),
               loadBytes<uint64_t>(from + offset, elementBytes), 0);
    std::memcpy(to + offset, &value, elementBytes);
  }
}

Action makeAtomic(Transfer transfer, std::vector<Reg> operands, Reg second,
                  AtomicUpdate update) {
  return [transfer = std::move(transfer), operands = std::move(operands),
          second, update = std::move(update)](Warp &warp, LaneMask lanes) {
    MemoryPort port(warp, true, transfer.alignment);
    port.accessor.setSemantics(transfer.semantics);
    // A reduction does not form an acquire pattern (PTX 8.11.1).
    port.accessor.observesWrites = transfer.elements.front().low != kSinkSlot;
    AtomicVariables variables(warp, lanes, transfer);
    if (port.accessor.observesWrites)
      variables.acquire(true);
    uint64_t mask = getLowMask(8 * transfer.elementBytes);
    for (unsigned lane : SetBits(lanes)) {
      uint64_t address = transfer.address.read(warp, lane);
      unsigned accessedBytes =
          countAccessedBytes(port.accessor, transfer, address);
      unsigned bytes = std::min(accessedBytes, transfer.elementBytes);
      std::byte *data =
          port.modify(lane, transfer.address.space, address, accessedBytes);
      for (size_t i = 0; i < operands.size(); ++i, data += bytes) {
        auto old = loadBytes<uint64_t>(data, bytes);
        uint64_t value = update(old, warp.read(operands[i], lane) & mask,
                                warp.read(second, lane) & mask) &
                         mask;
        if (value > getLowMask(8 * bytes))
          warp.fail(
              "out-of-bounds",
              describeGlobalAccess(warp, address, transfer.bytes, "written"));
        std::memcpy(data, &value, bytes);
        warp.write(transfer.elements[i], lane, old);
        if (value != old)
          warp.recordProgress();
      }
    }
    port.finish();
    variables.release();
  };
}

} // namespace tilecore::sim
