//===- GlobalShadow.cpp - Race detection in global memory -----------------===//

#include "Engine/GlobalShadow.h"

#include "Engine/Machine.h"

namespace tilecore::sim {

/// Bounds the cost of a byte that many blocks read or update atomically. The
/// oldest access is evicted, which can hide a race but cannot invent one.
constexpr size_t kMaxAccessesPerHistory = 8;

void GlobalShadow::beginAccess(Accessor &accessor) {
  for (uint32_t index : successors)
    dropReference(index);
  successors.clear();
  accessor.globalStamp = ++currentStamp;
  current = GlobalAccess::create(accessor);
}

GlobalShadow::Page &GlobalShadow::getPage(uint64_t index, size_t minCellCount) {
  if (!lastPage || index != lastPageIndex) {
    lastPage = &pages[index];
    lastPageIndex = index;
  }
  Page &page = *lastPage;
  size_t oldCount = page.size();
  if (oldCount >= minCellCount)
    return page;
  page.resize(minCellCount);
  for (size_t i = minCellCount - 1; oldCount && i > 0; --i) {
    size_t factor = minCellCount / oldCount;
    page[i] = page[i / factor];
    histories[page[i].history].referenceCount += i % factor != 0;
  }
  return page;
}

uint32_t GlobalShadow::allocateHistory(const Warp &user) {
  if (!freeHistories.empty()) {
    uint32_t index = freeHistories.back();
    freeHistories.pop_back();
    return index;
  }
  if (histories.size() >> kHistoryBits)
    user.fail("limit", formatText("global memory has more than {0} distinct "
                                  "access histories, the simulator's limit",
                                  histories.size()));
  histories.emplace_back();
  return histories.size() - 1;
}

void GlobalShadow::dropReference(uint32_t index) {
  if (index && !--histories[index].referenceCount)
    freeHistories.push_back(index);
}

void GlobalShadow::computeSuccessor(uint32_t index, const Accessor &accessor,
                                    uint64_t address) {
  uint32_t successorIndex = allocateHistory(accessor.warp);
  successors.push_back(successorIndex);
  History &history = histories[index];
  History &successor = histories[successorIndex];
  successor.accesses.clear();
  successor.referenceCount = 1;
  successor.stamp = 0;
  history.successor = successorIndex;
  history.stamp = currentStamp;
  history.writeHazard = nullptr;

  GlobalAccessChecker checker(accessor, current);
  llvm::ArrayRef<GlobalAccess> accesses = history.accesses;
  for (; !accesses.empty(); accesses = accesses.drop_front()) {
    const GlobalAccess &earlier = accesses.front();
    const Hazard *hazard = checker.findHazard(earlier, accesses.drop_front());
    if (earlier.isWeakWrite())
      history.writeHazard = hazard;
    else if (hazard)
      checker.report(*hazard, earlier, address);
    if (!checker.supersedes(earlier))
      successor.accesses.push_back(earlier);
  }
  if (successor.accesses.size() == kMaxAccessesPerHistory)
    successor.accesses.erase(successor.accesses.begin() +
                             successor.accesses.front().isWeakWrite());
  successor.accesses.push_back(current);
}

void GlobalShadow::updateCell(Cell &cell, const Accessor &accessor,
                              uint64_t address) {
  uint32_t index = cell.history;
  if (histories[index].stamp != currentStamp)
    computeSuccessor(index, accessor, address);
  const History &history = histories[index];
  if (const Hazard *hazard = history.writeHazard) {
    const GlobalAccess &write = history.accesses.front();
    bool isSameLane =
        hazard == &kUnsyncedLanes && cell.lane == accessor.access.tag;
    bool isReplicated = accessor.isRedundant &&
                        write.cluster == current.cluster &&
                        write.unit == current.unit;
    if (!isSameLane && !isReplicated)
      GlobalAccessChecker(accessor, current).report(*hazard, write, address);
  }
  cell.history = history.successor;
  if (current.isWeakWrite())
    cell.lane = accessor.access.tag;
  ++histories[history.successor].referenceCount;
  dropReference(index);
}

void GlobalShadow::access(Accessor &accessor, uint64_t address,
                          uint64_t bytes) {
  if (!accessor.globalStamp || accessor.globalStamp != currentStamp)
    beginAccess(accessor);
  for (uint64_t end = address + bytes; address < end;) {
    uint64_t pageIndex = address / kPageBytes;
    uint64_t stop = std::min(end, (pageIndex + 1) * kPageBytes);
    Page &page = getPage(
        pageIndex, kPageBytes >> std::countr_zero(address | stop | kPageBytes));
    unsigned shift =
        std::countr_zero(kPageBytes) - std::countr_zero(page.size());
    for (; address < stop; address += uint64_t{1} << shift)
      updateCell(page[address % kPageBytes >> shift], accessor, address);
  }
}

Footprint GlobalShadow::getFootprint(unsigned warpsPerBlock) const {
  Footprint footprint;
  for (const auto &[pageIndex, page] : pages) {
    uint64_t cellBytes = kPageBytes / page.size();
    for (size_t first = 0, end = 0; first < page.size(); first = end) {
      uint32_t index = page[first].history;
      while (end < page.size() && page[end].history == index)
        ++end;
      if (!index)
        continue;
      // Without atomics, a write is weak and so is the first of its history.
      const GlobalAccess &access = histories[index].accesses.front();
      uint64_t base = pageIndex * kPageBytes;
      footprint.addRange({base + first * cellBytes, base + end * cellBytes,
                          access.cluster, access.pc,
                          static_cast<uint16_t>(access.warp / warpsPerBlock),
                          access.isWrite});
    }
  }
  return footprint;
}

} // namespace tilecore::sim
