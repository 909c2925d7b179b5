//===- BlockState.h - State shared by the roles of one block --------------===//

#ifndef TILECORE_LIB_INTERPRETER_BLOCKSTATE_H
#define TILECORE_LIB_INTERPRETER_BLOCKSTATE_H

#include "Frame.h"

#include <condition_variable>
#include <deque>
#include <exception>
#include <list>
#include <map>
#include <mutex>

namespace tilecore::interpreter {

struct Slot {
  enum class State : uint8_t { Free, Producing, Full, Consuming, OwnedByAlias };

  State state = State::Free;
  RuntimeValues buffers;
  /// The slot of another ring that shares this memory, and owns it while
  /// `state` is `OwnedByAlias`.
  Slot *alias = nullptr;
};

struct Ring {
  std::vector<Slot> slots;
  size_t acquireCount = 0;
  size_t waitCount = 0;
};

/// An mbarrier.
struct Barrier {
  int64_t arrivals = 0;
  int64_t pendingArrivals = 0;
  int64_t pendingBytes = 0;
  int64_t phase = 0;

  void arrive(int64_t count) {
    for (; count > 0; --count) {
      --pendingArrivals;
      addPendingBytes(0);
    }
  }

  void addPendingBytes(int64_t bytes) {
    pendingBytes += bytes;
    if (pendingArrivals == 0 && pendingBytes == 0) {
      pendingArrivals = arrivals;
      ++phase;
    }
  }
};

/// Exchanges the halves of each MMA's B operand between the two blocks of a CTA
/// pair, each of which runs on its own thread.
class PairExchange {
public:
  /// Sends `half` and returns the peer's. Fails at `op` if the peer exits
  /// first.
  Tensor swap(mlir::Operation *op, int64_t rank, Tensor half);
  void notifyExit();

private:
  std::mutex mutex;
  std::condition_variable changed;
  std::array<std::deque<Tensor>, 2> queues;
  bool hasExitedBlock = false;
};

/// Serializes the atomics of one launch, and lets its blocks wait for them.
struct AtomicState {
  /// The operands of the float additions to one element.
  struct Sum {
    int64_t count = 0;
    double magnitude = 0, roundingError = 0;
  };

  std::mutex mutex;
  std::condition_variable changed;
  std::map<Number *, Sum> sums;
  /// The workers that have not finished, and the conditions of the waiting
  /// ones.
  size_t workerCount = 0;
  std::list<llvm::function_ref<bool()>> waitConditions;
};

/// Blocks run independently. Within a cluster, each assumes that its peers run
/// in lockstep with it.
class BlockState {
public:
  BlockState(int64_t index, int64_t count, int64_t clusterSize)
      : index(index), count(count), clusterSize(clusterSize) {}

  /// Runs `task(0)` to `task(count - 1)`, one at a time. A task yields to the
  /// others only in `waitUntil`.
  void runTasks(size_t count, llvm::function_ref<void(size_t)> task);
  /// Blocks until `isReady` returns true. Fails at `op` on deadlock.
  void waitUntil(mlir::Operation *op, llvm::function_ref<bool()> isReady);

  const int64_t index, count, clusterSize;
  /// Null unless the launch's MMAs use CTA pairs.
  PairExchange *pair = nullptr;
  AtomicState *atomics = nullptr;

  // Each op allocates once, however often it runs.
  std::map<mlir::Operation *, Tensor> buffers;
  /// Keyed by an alias's underlying buffer, its offset and its type.
  std::map<std::tuple<Number *, uint64_t, const void *>, Tensor> aliases;
  std::map<mlir::Operation *, Ring> rings;
  std::map<mlir::Operation *, std::vector<Barrier>> barriers;

private:
  /// Held by the running task.
  std::mutex runMutex;
  std::condition_variable_any changed;
  /// The block's top-level program counts as one task.
  size_t liveTaskCount = 1;
  std::list<llvm::function_ref<bool()>> waitConditions;
  std::exception_ptr firstFailure;
};

} // namespace tilecore::interpreter

#endif // TILECORE_LIB_INTERPRETER_BLOCKSTATE_H
