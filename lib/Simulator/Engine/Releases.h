//===- Releases.h - Synchronization through atomic variables --------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_RELEASES_H
#define TILECORE_LIB_SIMULATOR_ENGINE_RELEASES_H

#include "Engine/Ordering.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace tilecore::sim {

class Warp;
struct Transfer;

/// The clocks that strong writes have released to a block, a cluster or the
/// device, by generic address.
class ReleaseTable {
public:
  void join(llvm::ArrayRef<uint64_t> addresses, Clock released);
  void forEachClock(llvm::ArrayRef<uint64_t> addresses,
                    llvm::function_ref<void(const Clock &)> visit) const;

private:
  /// The addresses of one instruction usually share a clock.
  llvm::DenseMap<uint64_t, std::shared_ptr<const Clock>> clocks;
};

/// The release and acquire patterns (PTX 8.8) of one execution of a transfer.
/// A weak transfer has none.
class AtomicVariables {
public:
  /// Reads the addresses, which the transfer's results may overwrite.
  AtomicVariables(Warp &warp, LaneMask lanes, const Transfer &transfer);

  /// `isUpdate` is true for a read-modify-write.
  void acquire(bool isUpdate) const;
  void release() const;

private:
  Warp &warp;
  LaneMask lanes;
  Semantics semantics;
  llvm::SmallVector<uint64_t, kMaxLanes> addresses;
  bool hasSharedAddress = false;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_RELEASES_H
