//===- Mbarrier.h - Barriers in shared memory (PTX 9.7.13.15) -------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_MBARRIER_H
#define TILECORE_LIB_SIMULATOR_ENGINE_MBARRIER_H

#include "Engine/Memory.h"

namespace tilecore::sim {

class Mbarrier : public std::enable_shared_from_this<Mbarrier> {
public:
  static void initialize(Warp &warp, unsigned lane, SharedAddress address,
                         uint64_t count);
  /// Returns the mbarrier at `address`, after checking that `warp` may use it:
  /// directly or, if `isAsync`, through an asynchronous operation.
  static Mbarrier &find(Warp &warp, SharedAddress address,
                        bool isAsync = false);

  void invalidate(Warp &warp, unsigned lane);
  /// Orders the earlier accesses of `lanes` before the current phase completes.
  void release(Warp &warp, LaneMask lanes, Semantics semantics);
  void arrive(const Access &cause, uint64_t count, bool drop = false);
  void expectArrival() { ++pendingCount; }
  /// Adds `bytes` to the tx-count: positive for expect-tx, and negative for
  /// complete-tx.
  void addTxCount(const Access &cause, int64_t bytes);
  /// Returns true if the last phase with `parity` has completed, and if so
  /// acquires it.
  bool testParity(Warp &warp, unsigned parity, Semantics semantics) const;

  /// Returns the accessor of a copy that signals this mbarrier.
  Accessor getCopyAccessor(Warp &warp, LaneMask lanes, Unit unit,
                           bool isWrite) const;
  /// Schedules a complete-tx of `bytes` for `copy`.
  void scheduleCompleteTx(const Accessor &copy, uint32_t bytes);
  /// Schedules one arrive-on operation that releases `clock`.
  void scheduleArrive(const Accessor &cause, Clock clock);

  std::string describe() const;
  /// Returns the opaque state that an arrive yields: the pending count in the
  /// upper word and the phase in the lower.
  uint64_t getState() const {
    return static_cast<uint64_t>(pendingCount) << 32 | phase;
  }

  Mbarrier(SharedAddress address, uint64_t count)
      : block(*address.block), offset(address.offset),
        expectedCount(static_cast<int64_t>(count)),
        pendingCount(expectedCount) {}

private:
  void checkInitialization(const Warp &warp, bool isAsync) const;
  bool acceptsSignal(const Access &cause) const;
  void tryToCompletePhase();
  /// Returns the key of the phase that precedes the current one by `age`.
  Observer::PhaseKey getPhaseKey(unsigned age) const {
    return {&block, uint64_t{offset} << 32 | (firstTime + phase - age)};
  }
  [[noreturn]] void fail(const char *kind, const std::string &message,
                         const Access &cause) const;
  /// As `fail`, for a fault after which execution can continue.
  void report(const char *kind, const char *message, const Access &cause) const;
  std::string describeFault(const std::string &message,
                            const Access &cause) const;

  Block &block;
  uint32_t offset;
  Access initialization;
  bool isValid = true;
  /// Its time counts the phases, across initialisations at this address.
  Agent agent = 0;
  Time firstTime = 1;
  uint32_t phase = 0;
  int64_t expectedCount, pendingCount, txCount = 0;
  unsigned copiesInFlight = 0;
  Access lastCopy;
  /// The joined releases so far, and up to the last completed phase.
  Clock releasedClock, completedClock;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_MBARRIER_H
