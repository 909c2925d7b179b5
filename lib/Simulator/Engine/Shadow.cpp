//===- Shadow.cpp - Race detection in shared and tensor memory ------------===//

#include "Engine/Shadow.h"

#include "Engine/Hazard.h"
#include "Engine/Machine.h"

namespace tilecore::sim {

Accessor::Accessor(Warp &warp, LaneMask lanes, bool isWrite)
    : Accessor(warp, lanes, isWrite, Unit::Thread, warp.ordering.self,
               warp.ordering.tick(lanes)) {
  ownTime = warp.ordering.getCommonTime();
}

Accessor::Accessor(Warp &warp, LaneMask lanes, bool isWrite, Unit unit,
                   Agent agent, Time time)
    : warp(warp), access{time,    warp.pc, static_cast<uint16_t>(agent),
                         warp.id, unit,    Access::kUntagged,
                         isWrite},
      ownTime(warp.ordering.getOwnTime(lanes)), readsData(!isWrite) {}

std::string describe(const Access &access, const Launch &launch,
                     uint64_t cluster) {
  return formatText("{0}{1} by {2}",
                    access.unit == Unit::Thread ? "" : "asynchronous ",
                    access.isWrite ? "write" : "read",
                    launch.describeWarp(cluster, access.warp, access.pc));
}

std::string describe(const Access &access, const Warp &anyWarp) {
  return describe(access, anyWarp.launch, anyWarp.cluster.index);
}

constexpr Hazard kNotWaited{
    "race", "the earlier access may still be pending: no wait for it precedes "
            "the barrier between the two"};
constexpr Hazard kNoFenceBeforeSync{
    "fence", "the earlier access needs tcgen05.fence::before_thread_sync "
             "before the barrier"};
constexpr Hazard kNoFenceAfterSync{
    "fence", "the later access needs tcgen05.fence::after_thread_sync after "
             "the barrier"};

static bool happensBefore(const Access &access, const Clock &clock, View view) {
  return access.time <= clock.get(access.agent, view);
}

/// Returns true if `earlier` and `later` are tcgen05 operations of one warp
/// that execute in issue order.
static bool isPipelined(const Access &earlier, const Access &later,
                        bool strict) {
  if (earlier.agent != later.agent || later.unit != Unit::TensorCore)
    return false;
  if (!strict || earlier.time == later.time)
    return true;
  // Section 9.7.18.6.2 of PTX 9.4 orders a read of A before any write, a cp
  // before an mma, and the MMAs on one accumulator.
  if (!earlier.isWrite)
    return earlier.tag != Access::kScaleRead;
  return later.tag != Access::kUntagged &&
         (earlier.tag == Access::kUntagged ||
          (later.isWrite && earlier.tag == later.tag));
}

static const Hazard *findTensorHazard(const Access &earlier,
                                      const Accessor &accessor) {
  const Access &later = accessor.access;
  const Ordering &ordering = accessor.warp.ordering;
  bool strict = accessor.warp.isStrict();
  if (isPipelined(earlier, later, strict))
    return nullptr;
  bool isSameWarpLoadOrStore =
      earlier.warp == later.warp && earlier.unit != Unit::TensorCore;
  if (isSameWarpLoadOrStore && later.unit != Unit::TensorCore && !strict)
    return nullptr;
  if (!happensBefore(earlier, ordering.clock, View::Executed))
    return &kPending;
  if (!strict || isSameWarpLoadOrStore ||
      happensBefore(earlier, ordering.atTensorFence, View::TensorFenced))
    return nullptr;
  return happensBefore(earlier, ordering.clock, View::TensorFenced)
             ? &kNoFenceAfterSync
             : &kNoFenceBeforeSync;
}

static const Hazard *findThreadHazard(const Access &earlier,
                                      const Accessor &accessor) {
  const Access &later = accessor.access;
  const Warp &warp = accessor.warp;
  const Clock &clock = warp.ordering.clock;
  if (earlier.warp == later.warp) {
    bool isSameLane =
        earlier.tag == later.tag &&
        (later.unit == Unit::Thread || later.unit == Unit::AsyncCopy);
    return earlier.time <= accessor.ownTime || isSameLane || earlier.isStrong
               ? nullptr
               : &kUnsyncedLanes;
  }
  if (!happensBefore(earlier, clock, View::Executed))
    return &kNoBarrier;
  // An mbarrier operation is complete once its effect has been observed.
  // Production kernels assume the same of any read, because using its value
  // waits for it.
  if (!earlier.isWrite && (earlier.isStrong || !warp.isStrict()))
    return nullptr;
  if (warp.program.isMachineCode)
    return happensBefore(earlier, clock, View::Waited) ? nullptr : &kNotWaited;
  // Triton overwrites the result of tcgen05.alloc after only a relaxed barrier.
  if (later.unit == Unit::BulkCopy && !accessor.readsData && !warp.isStrict())
    return nullptr;
  return happensBefore(earlier, clock, View::Ordered) ? nullptr : &kRelaxed;
}

/// Returns true if `earlier` is a store or `cp.async` of another block, and
/// only block scope orders it before `accessor`. A `cta_group::2` operation
/// belongs to the block that issues it, whichever shared memory it reads.
static bool lacksClusterScope(const Access &earlier, const Accessor &accessor) {
  const Warp &warp = accessor.warp;
  if (!earlier.isWrite ||
      (earlier.unit != Unit::Thread && earlier.unit != Unit::AsyncCopy))
    return false;
  bool isRequired = accessor.readsData ||
                    (warp.isStrict() && accessor.access.unit == Unit::Thread);
  return isRequired &&
         !happensBefore(earlier, warp.ordering.clock, View::Scoped) &&
         &warp.cluster.warps[earlier.warp]->block != &warp.block;
}

static bool lacksProxyFence(const Access &earlier, const Accessor &accessor) {
  const Access &later = accessor.access;
  if ((!earlier.isWrite && !accessor.needsFenceAfterReads) ||
      earlier.unit >= Unit::BulkCopy || later.unit < Unit::BulkCopy)
    return false;
  bool isNeeded = accessor.warp.isStrict() ||
                  (earlier.unit == Unit::Thread && !later.isWrite);
  return isNeeded && !happensBefore(earlier, accessor.warp.ordering.clock,
                                    View::ProxyFenced);
}

static const Hazard *findSharedHazard(const Access &earlier,
                                      const Accessor &accessor) {
  const Access &later = accessor.access;
  if ((earlier.isStrong && later.isStrong) ||
      (accessor.isRedundant && earlier.isWrite && earlier.unit == later.unit))
    return nullptr;
  if (earlier.unit == Unit::Thread) {
    if (const Hazard *hazard = findThreadHazard(earlier, accessor))
      return hazard;
  } else {
    const Clock &clock = accessor.warp.ordering.clock;
    if (!happensBefore(earlier, clock, View::Executed))
      return &kPending;
    if (earlier.isWrite && !later.isWrite &&
        !happensBefore(earlier, clock, View::Ordered))
      return &kRelaxed;
  }
  if (lacksClusterScope(earlier, accessor))
    return &kNoClusterScope;
  return lacksProxyFence(earlier, accessor) ? &kNoProxyFence : nullptr;
}

std::string Shadow::describeAddress(uint32_t offset) const {
  if (kind == Kind::Shared)
    return block.describeShared(offset);
  uint32_t cell = offset / 4;
  return formatText("lane {0}, column {1} of the tensor memory of {2}",
                    cell % TensorMemory::kLanes, cell / TensorMemory::kLanes,
                    block.describe());
}

void Shadow::reportHazard(const Hazard &hazard, uint32_t offset,
                          const Access &earlier,
                          const Accessor &accessor) const {
  const Warp &warp = accessor.warp;
  warp.report(hazard.kind, earlier.pc, [&] {
    return hazard.describe(describeAddress(offset), describe(earlier, warp),
                           describe(accessor.access, warp));
  });
}

void Shadow::checkOrder(const Access &earlier, const Accessor &accessor,
                        uint32_t offset) const {
  if (const Hazard *hazard = kind == Kind::Shared
                                 ? findSharedHazard(earlier, accessor)
                                 : findTensorHazard(earlier, accessor))
    reportHazard(*hazard, offset, earlier, accessor);
}

void Shadow::updateHistory(History &history, const Accessor &accessor,
                           uint32_t offset) {
  const Access &access = accessor.access;
  if (history.write.unit != Unit::None)
    checkOrder(history.write, accessor, offset);
  else if (accessor.readsData)
    accessor.warp.report("uninitialised", [&] {
      return formatText("{0} is read but has never been written",
                        describeAddress(offset));
    });
  if (access.isWrite) {
    for (const Access &read : history.reads)
      checkOrder(read, accessor, offset);
    history.reads.clear();
    history.write = access;
  } else {
    history.addRead(access);
  }
}

void Shadow::History::addRead(const Access &access) {
  for (Access &read : reads) {
    if (read.agent == access.agent) {
      // The warps of a warpgroup issue the same wgmma at different times.
      if (read.time <= access.time)
        read = access;
      return;
    }
  }
  reads.push_back(access);
}

/// Returns the histories of a range within one cell, and splits the cell if
/// necessary.
std::span<Shadow::History> Shadow::splitCell(uint32_t offset, uint32_t bytes) {
  Cell &cell = cells[offset / kCellBytes];
  if (cell.parts.empty())
    cell.parts.push_back(cell.whole);
  size_t count = kCellBytes >> std::countr_zero(offset | bytes | kCellBytes);
  if (size_t old = cell.parts.size(); count > old) {
    cell.parts.resize(count);
    for (size_t i = count - 1; i > 0; --i)
      cell.parts[i] = cell.parts[i * old / count];
  }
  count = cell.parts.size();
  return std::span(cell.parts)
      .subspan(offset % kCellBytes * count / kCellBytes,
               bytes * count / kCellBytes);
}

void Shadow::recordRead(const Access &read, uint32_t offset, uint32_t bytes) {
  for (History &history : splitCell(offset, bytes))
    history.addRead(read);
}

void Shadow::accessPartialCell(const Accessor &accessor, uint32_t offset,
                               uint32_t bytes) {
  Cell &cell = cells[offset / kCellBytes];
  std::span<History> parts = splitCell(offset, bytes);
  uint32_t step = kCellBytes >> std::countr_zero(cell.parts.size());
  for (History &history : parts) {
    updateHistory(history, accessor, offset);
    offset += step;
  }
  if (bytes == kCellBytes && accessor.access.isWrite) {
    cell.whole = cell.parts.front();
    cell.parts.clear();
  }
}

void Shadow::access(const Accessor &accessor, uint32_t offset, uint32_t bytes) {
  if (accessor.warp.launch.observer)
    return;
  while (bytes) {
    uint32_t step = std::min(bytes, kCellBytes - offset % kCellBytes);
    Cell &cell = cells[offset / kCellBytes];
    if (step == kCellBytes && cell.parts.empty())
      updateHistory(cell.whole, accessor, offset);
    else
      accessPartialCell(accessor, offset, step);
    offset += step;
    bytes -= step;
  }
}

void Shadow::checkIdle(const Accessor &accessor, uint32_t offset,
                       uint32_t bytes) const {
  for (uint32_t at = offset; at < offset + bytes; at += kCellBytes) {
    auto checkComplete = [&](const Access &access) {
      if (!happensBefore(access, accessor.warp.ordering.clock, View::Executed))
        reportHazard(kPending, at, access, accessor);
    };
    auto checkHistory = [&](const History &history) {
      checkComplete(history.write);
      std::ranges::for_each(history.reads, checkComplete);
    };
    const Cell &cell = cells[at / kCellBytes];
    checkHistory(cell.whole);
    std::ranges::for_each(cell.parts, checkHistory);
  }
}

const Access &Shadow::getLastWrite(uint32_t offset) const {
  const Cell &cell = cells[offset / kCellBytes];
  return cell.parts.empty()
             ? cell.whole.write
             : cell.parts[offset % kCellBytes * cell.parts.size() / kCellBytes]
                   .write;
}

} // namespace tilecore::sim
