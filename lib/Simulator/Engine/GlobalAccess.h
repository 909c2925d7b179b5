//===- GlobalAccess.h - The order of accesses to global memory ------------===//
//
// PTX 8.7 to 8.9, and LLVM's memory model for AMDGPU.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_GLOBALACCESS_H
#define TILECORE_LIB_SIMULATOR_ENGINE_GLOBALACCESS_H

#include "Engine/Hazard.h"
#include "Engine/Shadow.h"

#include "llvm/ADT/ArrayRef.h"

namespace tilecore::sim {

/// An access that may outlive its cluster. Its `tag` is `kUntagged` for a
/// collective access, and else zero.
struct GlobalAccess : Access {
  static GlobalAccess create(const Accessor &accessor);

  bool isWeakWrite() const { return isWrite && !isStrong; }

  uint32_t cluster = 0;
  /// See `Accessor`.
  std::optional<MemoryScope> scope;
  bool observesWrites = false;
};

/// Compares the access in progress, `later`, with earlier ones to one byte.
class GlobalAccessChecker {
public:
  GlobalAccessChecker(const Accessor &accessor, const GlobalAccess &later)
      : accessor(accessor), later(later) {}

  /// Returns why `earlier` races with the access, or null. `between` holds the
  /// accesses since `earlier`. `kUnsyncedLanes` applies only if the lanes
  /// differ.
  const Hazard *findHazard(const GlobalAccess &earlier,
                           llvm::ArrayRef<GlobalAccess> between) const;
  /// Returns true if future accesses need not be compared with `earlier`.
  bool supersedes(const GlobalAccess &earlier) const;
  void report(const Hazard &hazard, const GlobalAccess &earlier,
              uint64_t address) const;

private:
  MemoryScope getCommonScope(const GlobalAccess &a,
                             const GlobalAccess &b) const;
  bool areMorallyStrong(const GlobalAccess &a, const GlobalAccess &b) const;
  bool isInProgramOrder(const GlobalAccess &earlier) const;
  bool isInView(const GlobalAccess &earlier, View view) const;
  bool isOrdered(const GlobalAccess &earlier) const;
  const Hazard *findMissingOrder(const GlobalAccess &earlier) const;
  bool lacksProxyFence(const GlobalAccess &earlier) const;

  const Accessor &accessor;
  const GlobalAccess &later;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_GLOBALACCESS_H
