//===- GlobalAccess.cpp - The order of accesses to global memory ----------===//

#include "Engine/GlobalAccess.h"

#include "Engine/CompareAndSwap.h"
#include "Engine/Machine.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim {

constexpr Hazard kNarrowScope{
    "race", "the scope of an atomic access does not include the other block"};
constexpr Hazard kNoDeviceRelease{
    "race", "no release and acquire of GPU scope order the two blocks"};
constexpr Hazard kNoDeviceAcquire{
    "race", "the later block observes a release of the earlier access, but "
            "does not acquire it with GPU scope"};
constexpr Hazard kPendingAtRelease{
    "race", "no wait for the earlier access, followed by a release and an "
            "acquire of GPU scope, precedes the later one"};

GlobalAccess GlobalAccess::create(const Accessor &accessor) {
  const Warp &warp = accessor.warp;
  GlobalAccess access{accessor.access,
                      static_cast<uint32_t>(warp.cluster.index), accessor.scope,
                      accessor.observesWrites};
  if (access.unit == Unit::Thread)
    access.agent = warp.ordering.globalAgent;
  if (access.tag != kUntagged)
    access.tag = 0;
  return access;
}

/// Returns the narrowest scope that includes the blocks of `a` and `b`.
MemoryScope GlobalAccessChecker::getCommonScope(const GlobalAccess &a,
                                                const GlobalAccess &b) const {
  if (a.cluster != b.cluster)
    return MemoryScope::Device;
  size_t warpCount = accessor.warp.block.warps.size();
  return a.warp / warpCount == b.warp / warpCount ? MemoryScope::Block
                                                  : MemoryScope::Cluster;
}

bool GlobalAccessChecker::areMorallyStrong(const GlobalAccess &a,
                                           const GlobalAccess &b) const {
  return a.scope && b.scope && (a.isStrong || b.isStrong) &&
         std::min(*a.scope, *b.scope) >= getCommonScope(a, b);
}

bool GlobalAccessChecker::isInProgramOrder(const GlobalAccess &earlier) const {
  return earlier.cluster == later.cluster && earlier.warp == later.warp &&
         earlier.unit == Unit::Thread;
}

bool GlobalAccessChecker::isInView(const GlobalAccess &earlier,
                                   View view) const {
  return earlier.cluster == later.cluster &&
         earlier.time <= accessor.warp.ordering.clock.get(earlier.agent, view);
}

bool GlobalAccessChecker::isOrdered(const GlobalAccess &earlier) const {
  const Warp &warp = accessor.warp;
  if (isInProgramOrder(earlier) ||
      earlier.time <=
          warp.ordering.clock.grid.ordered.get(earlier.cluster, earlier.agent))
    return true;
  // Within a cluster, the rules are those of shared memory.
  if (!earlier.isWrite) {
    bool needsRelease =
        warp.isStrict() && earlier.unit == Unit::Thread && !earlier.isStrong;
    return isInView(earlier, needsRelease ? View::Ordered : View::Executed);
  }
  // On AMD, a fence for LDS alone leaves global writes out of `Scoped`.
  bool needsScope = warp.program.vendor == Vendor::Amd ||
                    (getCommonScope(earlier, later) != MemoryScope::Block &&
                     (warp.isStrict() || accessor.readsData));
  return isInView(earlier, needsScope ? View::Scoped : View::Ordered);
}

const Hazard *
GlobalAccessChecker::findMissingOrder(const GlobalAccess &earlier) const {
  bool isAsync = earlier.unit != Unit::Thread;
  if (earlier.isStrong && later.isStrong)
    return &kNarrowScope;
  if (earlier.time <=
      accessor.warp.ordering.getUnacquiredTime(earlier.cluster, earlier.agent))
    return &kNoDeviceAcquire;
  if (earlier.cluster != later.cluster)
    return isAsync ? &kPendingAtRelease : &kNoDeviceRelease;
  if (!isInView(earlier, View::Executed))
    return isAsync ? &kPending : &kNoBarrier;
  return isInView(earlier, View::Ordered) &&
                 getCommonScope(earlier, later) != MemoryScope::Block
             ? &kNoClusterScope
             : &kRelaxed;
}

bool GlobalAccessChecker::lacksProxyFence(const GlobalAccess &earlier) const {
  const Warp &warp = accessor.warp;
  return earlier.isWrite && earlier.unit == Unit::Thread &&
         later.unit == Unit::BulkCopy &&
         (warp.isStrict() || accessor.readsData) &&
         !isInView(earlier, View::ProxyFenced) &&
         earlier.time > warp.ordering.clock.grid.proxyFenced.get(
                            earlier.cluster, earlier.agent);
}

/// Returns true if `a` and `b` race by the memory model, but in a way that
/// compilers rely on. The result is not symmetric.
static bool isBenignRace(const GlobalAccess &a, const GlobalAccess &b,
                         const Warp &warp) {
  // A compare-and-swap loop takes its first guess from a weak load.
  if (!a.isWrite && !a.isStrong && a.unit == Unit::Thread)
    return b.isWrite && b.observesWrites &&
           isCompareAndSwap(warp.program, b.pc);
  // Triton's buffer atomics on gfx12 have no scope, but atomics execute in L2.
  return warp.program.isMachineCode && !warp.isStrict() && a.isWrite &&
         b.isWrite && a.isStrong && b.isStrong;
}

const Hazard *
GlobalAccessChecker::findHazard(const GlobalAccess &earlier,
                                llvm::ArrayRef<GlobalAccess> between) const {
  if ((!earlier.isWrite && !later.isWrite) || areMorallyStrong(earlier, later))
    return nullptr;
  // A write precedes whatever follows a read that observed it (PTX 8.9.5).
  auto isOrderedObserver = [&](const GlobalAccess &read) {
    return earlier.isWrite && read.observesWrites &&
           areMorallyStrong(earlier, read) && isOrdered(read);
  };
  if (!isOrdered(earlier) && llvm::none_of(between, isOrderedObserver))
    return isBenignRace(earlier, later, accessor.warp) ||
                   isBenignRace(later, earlier, accessor.warp)
               ? nullptr
               : findMissingOrder(earlier);
  if (lacksProxyFence(earlier))
    return &kNoProxyFence;
  bool dependsOnLane =
      earlier.isWeakWrite() && isInProgramOrder(earlier) &&
      earlier.tag != Access::kUntagged &&
      earlier.time > accessor.warp.ordering.getCommonGlobalTime();
  return dependsOnLane ? &kUnsyncedLanes : nullptr;
}

bool GlobalAccessChecker::supersedes(const GlobalAccess &earlier) const {
  if (later.isWeakWrite() || earlier.isWeakWrite())
    return later.isWeakWrite();
  if (earlier.isWrite != later.isWrite)
    return false;
  if (later.isWrite && later.observesWrites && areMorallyStrong(earlier, later))
    return true;
  if (earlier.scope != later.scope ||
      earlier.observesWrites != later.observesWrites)
    return false;
  // An observer stays, except in a spin loop, because it orders a write.
  return earlier.observesWrites
             ? earlier.pc == later.pc && isInProgramOrder(earlier)
             : isOrdered(earlier);
}

void GlobalAccessChecker::report(const Hazard &hazard,
                                 const GlobalAccess &earlier,
                                 uint64_t address) const {
  const Warp &warp = accessor.warp;
  warp.report(hazard.kind, earlier.pc, [&] {
    return hazard.describe(warp.launch.memory.describe(address),
                           describe(earlier, warp.launch, earlier.cluster),
                           describe(later, warp));
  });
}

} // namespace tilecore::sim
