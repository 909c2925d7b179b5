//===- Releases.cpp - Synchronization through atomic variables ------------===//

#include "Engine/Releases.h"

#include "Engine/Hostcall.h"
#include "Engine/Memory.h"

namespace tilecore::sim {

void ReleaseTable::join(llvm::ArrayRef<uint64_t> addresses, Clock released) {
  auto shared = std::make_shared<const Clock>(std::move(released));
  // The last clock that was replaced, and its replacement.
  std::shared_ptr<const Clock> previous, replacement = shared;
  for (uint64_t address : addresses) {
    std::shared_ptr<const Clock> &clock = clocks[address];
    if (clock != previous) {
      previous = clock;
      Clock joined = *shared;
      if (clock)
        joined.join(*clock);
      replacement = joined == *shared
                        ? shared
                        : std::make_shared<const Clock>(std::move(joined));
    }
    clock = replacement;
  }
}

void ReleaseTable::forEachClock(
    llvm::ArrayRef<uint64_t> addresses,
    llvm::function_ref<void(const Clock &)> visit) const {
  const Clock *previous = nullptr;
  for (uint64_t address : addresses) {
    auto entry = clocks.find(address);
    if (entry == clocks.end() || entry->second.get() == previous)
      continue;
    previous = entry->second.get();
    visit(*previous);
  }
}

AtomicVariables::AtomicVariables(Warp &warp, LaneMask lanes,
                                 const Transfer &transfer)
    : warp(warp), lanes(lanes),
      semantics(transfer.semantics.value_or(Semantics{})) {
  if (!transfer.semantics ||
      (semantics.mayBeWeak && !warp.program.hasGlobalAtomics))
    return;
  std::optional<uint64_t> previous;
  for (unsigned lane : SetBits(lanes)) {
    uint64_t address = transfer.address.read(warp, lane);
    if (std::exchange(previous, address) == address)
      continue;
    Space space = resolveSpace(transfer.address.space, address);
    if (space == Space::Shared || space == Space::SharedCluster) {
      auto [block, offset] = locateShared(warp, space, address);
      address = kSharedWindow + (block->rank << Block::kRankShift) + offset;
      hasSharedAddress = true;
    } else if (space != Space::Global ||
               isInHostcallBuffer(warp.launch, address) ||
               !warp.launch.memory.contains(address, transfer.bytes)) {
      continue;
    }
    // A wide access may cover several flags.
    for (unsigned offset = 0; offset < transfer.bytes; offset += 4)
      addresses.push_back(address + offset);
  }
}

void AtomicVariables::acquire(bool isUpdate) const {
  Ordering &ordering = warp.ordering;
  // CUDA's last-block reduction and CUTLASS's barrier have no fence after the
  // atomic that observes the other blocks.
  Semantics effective = semantics;
  effective.acquire |= isUpdate && !hasSharedAddress && !warp.isStrict();
  for (const ReleaseTable *table :
       {&warp.block.releases, &warp.cluster.releases})
    table->forEachClock(addresses, [&](const Clock &clock) {
      ordering.acquire(clock, effective);
    });
  warp.cluster.worker.releases.forEachClock(addresses, [&](const Clock &clock) {
    ordering.acquireFromDevice(clock, effective);
  });
}

void AtomicVariables::release() const {
  if (addresses.empty())
    return;
  Ordering &ordering = warp.ordering;
  Cluster &cluster = warp.cluster;
  auto releaseTo = [&](ReleaseTable &table, bool isRemote) {
    Clock clock;
    ordering.release(clock, lanes, semantics, isRemote);
    table.join(addresses, std::move(clock));
  };
  // Avoids a clock for each relaxed global counter.
  if (hasSharedAddress || semantics.release || ordering.hasReleaseFence()) {
    releaseTo(warp.block.releases, false);
    if (cluster.blocks.size() > 1)
      releaseTo(cluster.releases, true);
  }
  if (hasSharedAddress)
    return;
  Clock clock = ordering.releaseToDevice(
      lanes, semantics, cluster.index, getVolume(warp.launch.getClusterGrid()));
  if (!clock.grid.ordered.isEmpty())
    cluster.worker.releases.join(addresses, std::move(clock));
}

} // namespace tilecore::sim
