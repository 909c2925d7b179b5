//===- Tracer.h - Records what the warps of a cluster execute -------------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_TRACER_H
#define TILECORE_LIB_SIMULATOR_TIMING_TRACER_H

#include "Engine/Machine.h"
#include "Timing/KernelModel.h"

#include "llvm/ADT/DenseMap.h"

namespace tilecore::sim::timing {

/// The data-dependent part of one execution of an operation.
struct Event {
  static constexpr uint32_t kNoPhase = ~0U;

  /// The bytes that it moves to or from L2. For `tcgen05.mma`, the bytes that
  /// it reads from shared memory.
  uint32_t bytes = 0;
  /// The bytes that a copy delivers, over all multicast destinations. For
  /// `tcgen05.mma`, the accumulator elements in a block.
  uint32_t volume = 0;
  /// The barrier phase that it waits for.
  uint32_t awaitedPhase = kNoPhase;
  /// Transactions of 128 bytes in shared memory, and in L1.
  uint16_t sharedTransactions = 0, l1Transactions = 0;
  /// The bytes of a tensor load that are out of bounds, in lines of 128.
  uint16_t filledLines = 0;
  /// The further cache lines that the rows of a tensor load straddle.
  uint16_t excessLines = 0;
  /// The region of global memory that it accesses, or zero.
  uint16_t buffer = 0;
  /// The number of its entries in `WarpTrace::signals`.
  uint8_t signalCount = 0;
  /// The lanes that issue a `gather4` or a `scatter4`, one after another.
  uint8_t copyCount = 1;
  /// The blocks whose tensor cores it uses; zero if its guard was false.
  uint8_t blockCount : 2 = 0;
  bool isHalfRate : 1 = false;
  bool isStore : 1 = false;
};

struct WarpTrace {
  /// A range of `KernelModel::operations`. A taken branch precedes each.
  struct Segment {
    uint32_t begin, end;
  };
  struct Signal {
    uint32_t phase;
    bool isRemote;
  };

  std::vector<Segment> segments;
  std::vector<Event> events;
  std::vector<Signal> signals;
};

struct ClusterTrace {
  /// Returns the sum of `getValue` over the events of all warps.
  template <typename Function>
  double sumEvents(Function getValue) const {
    double sum = 0;
    for (const WarpTrace &warp : warps)
      for (const Event &event : warp.events)
        sum += std::invoke(getValue, event);
    return sum;
  }

  uint64_t index = 0;
  /// Ordered by block rank, then by warp.
  std::vector<WarpTrace> warps;
  /// For each barrier phase, the number of signals that complete it.
  std::vector<uint32_t> signalCounts;
  uint64_t instructionCount = 0;
  unsigned tmemColumns = 0;
  /// The addresses of the first sectors that it read from L2.
  std::vector<uint64_t> firstSectors;
  /// Whether it read a location that other blocks may write, and whether it did
  /// so repeatedly, as a spin loop or a work queue does.
  bool observesOtherBlocks = false, dependsOnOtherBlocks = false;
};

class Tracer : public Observer {
public:
  /// Each trace keeps at most `maxFirstSectors` in `firstSectors`.
  Tracer(const KernelModel &model, const Chip &chip, GlobalMemory &memory,
         size_t maxFirstSectors);
  ~Tracer() override;

  /// Records the later instructions of `cluster` in `trace`.
  void attachCluster(const Cluster &cluster, ClusterTrace &trace);
  void detachCluster(const Cluster &cluster);
  /// Saves the previous contents of every later write to global memory.
  void enableUndo() { isUndoEnabled = true; }
  /// Restores those contents, and stops saving them.
  void undoWrites();

  bool beginInstruction(Warp &warp, LaneMask lanes) override;
  void recordGlobalAccess(uint64_t address, size_t bytes,
                          bool isWrite) override;
  void recordSharedAccess(unsigned transactionCount) override;
  void recordDelivery(uint32_t bytes) override;
  void recordTensorMma(const TensorMma &mma) override;
  void recordSignal(PhaseKey phase, unsigned rank, bool isNewPhase) override;
  void recordWait(PhaseKey phase) override;

private:
  struct WarpState;
  struct ClusterState;
  /// The last execution of an instruction with equal operands in all lanes.
  struct Memo {
    llvm::SmallVector<uint32_t, 6> operands, results;
  };

  void appendRegion(WarpState &state, WarpTrace &trace, uint32_t lastPc);
  void appendPoll(WarpState &state, WarpTrace &trace);
  void finishGlobalAccess();
  bool executeIfUniform(LaneMask lanes);

  const KernelModel &model;
  const Chip &chip;
  GlobalMemory &memory;
  const size_t maxFirstSectors;
  const unsigned sectorShift;
  /// By pc.
  std::vector<Memo> memos;
  llvm::DenseMap<const Cluster *, std::unique_ptr<ClusterState>> clusters;

  /// The current instruction.
  ClusterState *cluster = nullptr;
  Warp *warp = nullptr;
  const Operation *operation = nullptr;
  Event *event = nullptr;
  std::vector<uint64_t> sectors;
  /// The bytes of global memory that it accesses, before coalescing.
  size_t accessedBytes = 0;
  /// Receives the callbacks of an operation that has no event.
  Event ignoredEvent;

  bool isUndoEnabled = false;
  std::vector<std::pair<uint64_t, size_t>> undoRanges;
  std::vector<std::byte> undoBytes;
};

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_TRACER_H
