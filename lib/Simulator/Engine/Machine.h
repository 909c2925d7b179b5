//===- Machine.h - Warps, blocks and clusters -----------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_MACHINE_H
#define TILECORE_LIB_SIMULATOR_ENGINE_MACHINE_H

#include "Engine/GlobalMemory.h"
#include "Engine/GlobalShadow.h"
#include "Engine/Observer.h"
#include "Engine/Ordering.h"
#include "Engine/Program.h"
#include "Engine/Releases.h"
#include "Engine/ReportLog.h"
#include "Engine/Shadow.h"
#include "Engine/Statistics.h"
#include "Engine/WaitCounters.h"
#include "tilecore/Simulator/Simulator.h"

#include <map>

namespace tilecore::sim {

using runtime::Dim3;

class Cluster;
class Hostcall;
class Mbarrier;

inline uint64_t getVolume(const Dim3 &size) {
  return uint64_t{size[0]} * size[1] * size[2];
}
/// Returns the coordinates of the linear `index` in a grid of `size`, with x
/// varying fastest.
Dim3 delinearize(uint64_t index, const Dim3 &size);
std::string describeBlock(const Dim3 &position);

/// The state shared by all clusters of a launch.
struct Launch {
  Dim3 getClusterGrid() const;
  Dim3 getBlockPosition(uint64_t cluster, unsigned rank) const;
  unsigned getWarpsPerBlock() const;
  /// Returns "warp 1 of block (0,0,0) at file:line: text" for the warp with the
  /// index `id` in `cluster`.
  std::string describeWarp(uint64_t cluster, unsigned id, uint32_t pc) const;

  const Program &program;
  const Options &options;
  GlobalMemory &memory;
  runtime::LaunchShape shape;
  std::vector<std::byte> parameters;
  /// Null in a functional run.
  Observer *observer = nullptr;
  /// Null unless an AMD kernel may call `printf`.
  Hostcall *hostcall = nullptr;
};

/// The state of one host thread during a launch.
struct Worker {
  /// Returns the index of the next cluster that has not started, if any.
  std::function<std::optional<uint64_t>()> takeCluster;
  Statistics statistics;
  std::map<uint32_t, uint64_t> conflictsBySite;
  /// The global memory accesses of all clusters if they run interleaved. Else
  /// those of the current cluster, and the footprint of the finished ones.
  GlobalShadow globalShadow;
  Footprint footprint;
  /// The releases of GPU scope.
  ReleaseTable releases;
  ReportLog reports;
  /// The output of `printf`.
  std::string printedText;
  /// Counts the events that could end a spin loop.
  uint64_t progress = 0;
};

/// One phase of a named barrier or of the cluster barrier.
struct BarrierPhase {
  /// The expected warp count, or zero for all warps that have not exited.
  unsigned expected = 0;
  std::vector<const Warp *> arrived;
  bool isComplete = false;
  Clock clock;
  /// For `bar.red`: the participating threads, and those with a true predicate.
  unsigned threads = 0, votes = 0;
};

struct TensorMemory {
  static constexpr uint32_t kLanes = 128, kColumns = 512;

  struct Allocation {
    uint32_t column, columns;
    /// The `tcgen05.alloc` that made the allocation.
    Access access;
  };

  explicit TensorMemory(const Block &block)
      : shadow(block, Shadow::Kind::Tensor) {}

  /// The cells, in column-major order.
  std::vector<uint32_t> cells;
  Shadow shadow;
  std::vector<Allocation> allocations;
  /// Allocations and deallocations that the peer CTA has issued and this CTA
  /// has not yet matched.
  std::deque<Allocation> peerAllocated, peerFreed;
  uint32_t lastRequestedColumns = kColumns;
  bool mayAllocate = true;
  /// One key per distinct accumulator address and MMA shape. Its index is the
  /// `Access::tag` of the MMA.
  std::vector<uint64_t> accumulators;
};

/// Tracks the registers of a warp that pending wgmmas use.
struct WgmmaRegisters {
  struct State {
    /// The last wgmma that used the register.
    Time time = 0;
    uint32_t pc = 0;
    bool isAccumulator = false;
    /// The value of `fenceCount`, and the pc, at the last non-wgmma access.
    uint32_t lastAccessFence = 0, lastAccessPc = 0;
  };

  /// Checks and records the register accesses of an ordinary instruction.
  void checkInstruction(Warp &warp, const Instruction &instruction);

  std::vector<State> states;
  uint32_t fenceCount = 0;
};

class Warp {
public:
  Warp(Block &block, unsigned index);

  /// Returns the thread index of `lane` in its block.
  Dim3 getThread(unsigned lane) const {
    return delinearize(index * width + lane, launch.shape.block);
  }
  uint32_t *getLanes(Slot slot) { return &registers[size_t{slot} * width]; }
  uint64_t read(Reg reg, unsigned lane) const {
    return registers[reg.low * width + lane] |
           uint64_t{registers[reg.high * width + lane]} << 32;
  }
  void write(Reg reg, unsigned lane, uint64_t value) {
    getLanes(reg.low)[lane] = value;
    if (reg.high != kZeroSlot)
      getLanes(reg.high)[lane] = value >> 32;
  }
  /// Returns the value of `reg`, which must be uniform across `lanes`.
  uint64_t readUniform(Reg reg, LaneMask lanes);
  /// Returns the lanes in which bit 0 of `slot` is set.
  LaneMask getTrueLanes(Slot slot);
  void requireAllLanes(LaneMask lanes) const;

  /// Runs at most `budget` instructions.
  void run(unsigned budget);
  bool isRunnable();
  /// Makes `target` the next instruction of the current lanes.
  void jump(uint32_t target) { paths[current].pc = target; }
  /// Resumes the lanes that wait at a reconvergence point. Returns true if
  /// there were any.
  bool abandonReconvergence();
  /// Resumes suspended polling lanes for a limited number of retries, in case
  /// their loop is bounded.
  void resumePolls();

  /// Blocks the warp until `isComplete`, which may have side effects, returns
  /// true.
  void waitUntil(std::function<bool()> isComplete,
                 std::function<std::string()> describe);
  /// Records a poll by the current lanes. `failed` is the mbarrier whose phase
  /// was incomplete, or null if the poll succeeded.
  void recordPoll(std::shared_ptr<const Mbarrier> failed);

  /// Throws a report located at the current instruction.
  [[noreturn]] void fail(const char *kind, const std::string &message) const;
  /// Reports a fault of the current instruction after which execution can
  /// continue. `describe` gives the whole text if there is an `earlierPc`, and
  /// else the text without the location.
  void report(const char *kind, DescribeReport describe) const;
  void report(const char *kind, uint32_t earlierPc,
              DescribeReport describe) const;
  std::string describeAt(uint32_t instructionPc) const;
  /// Describes what each path of the warp is waiting for.
  std::string describeState() const;

  bool isStrict() const { return launch.options.strict; }
  void addCount(Counter counter, uint64_t amount = 1);
  void countMma(const Dim3 &shape) {
    addCount(Counter::Mmas);
    addCount(Counter::MultiplyAdds, getVolume(shape));
  }
  void recordProgress();
  /// Returns the agent of `queue`, and assigns one on first use.
  Agent getAgent(AsyncQueue &queue);

  Block &block;
  Cluster &cluster;
  const Launch &launch;
  const Program &program;
  /// The warp's index in its block, and in its cluster.
  const uint16_t index, id;
  const unsigned width;
  /// The lanes that have not exited.
  LaneMask live;
  /// The index of the current instruction.
  uint32_t pc = 0;
  std::vector<std::byte> localMemory;
  /// Instruction counts: in total, and since the last progress of any warp.
  uint64_t executed = 0, idle = 0;

  Ordering ordering;
  AsyncQueue asyncCopies, bulkCopies, wgmmas, tensorCore, tensorLoads,
      tensorStores;
  /// The global writes of `bulkCopies`, which a `.read` wait does not cover.
  AsyncQueue bulkWrites;
  WgmmaRegisters wgmmaRegisters;
  WaitCounters waitCounters;
  /// For each slot, the time of the last `tcgen05.ld` that wrote it. Empty in
  /// strict mode.
  std::vector<Time> loadedAt;
  /// Split barriers at which the warp has arrived and not yet waited.
  std::shared_ptr<BarrierPhase> clusterPhase, signalledPhase;
  /// The per-thread register count, which `setmaxnreg` changes.
  unsigned registerCount;
  /// Whether the warp has run `griddepcontrol.wait`.
  bool hasWaitedForGridDependency = false;
  /// The FP16_OVFL bit of an AMD wave's mode register.
  bool clampsOverflow = false;

private:
  /// A set of converged lanes and their pc.
  struct Path {
    enum class State : uint8_t { Ready, Joining, Converging, Polling };

    LaneMask lanes;
    uint32_t pc;
    State state = State::Ready;
    /// The number of failed polls allowed before the lanes are suspended.
    unsigned remainingPolls = 1;
    std::shared_ptr<const Mbarrier> polled;
    uint64_t observedPhases = 0;
  };
  struct Join {
    LaneMask lanes;
    uint32_t pc;
  };

  bool selectPath();
  void executeInstruction();
  void completeUsedLoads(const Instruction &instruction);
  void mergeWaitingPaths();
  bool waitsToReconverge();
  bool tryToConverge(const Instruction &instruction);
  LaneMask getActiveLanes(const Instruction &instruction);
  void executeBranch(const Instruction &instruction, LaneMask taken);
  void exitLanes(LaneMask lanes);

  std::vector<uint32_t> registers;
  std::vector<Path> paths;
  size_t current = 0;
  std::vector<Join> joins;
  std::function<bool()> isWaitComplete;
  std::function<std::string()> describeWait;
  uint64_t observedProgress = 0;
};

/// A CTA or workgroup.
class Block {
public:
  static constexpr unsigned kBarriers = 16;
  /// A shared address has the block's rank in the cluster from this bit up.
  static constexpr unsigned kRankShift = 24;

  Block(Cluster &cluster, unsigned rank);

  /// Checks an access to shared memory and returns the bytes.
  std::byte *accessShared(Accessor &accessor, uint32_t offset, uint32_t bytes,
                          const std::byte *newBytes = nullptr);
  /// Checks that the range is in bounds and that the block has not exited.
  void checkShared(const Warp &warp, uint32_t offset, uint32_t bytes) const;
  /// Records an access that must complete before this block exits.
  void recordUse(const Accessor &accessor);
  void recordExit(Warp &warp);

  std::string describe() const { return describeBlock(position); }
  std::string describeShared(uint32_t offset) const;

  Cluster &cluster;
  const unsigned rank;
  /// The block index in the grid.
  const Dim3 position;
  std::vector<Warp *> warps;
  std::vector<std::byte> shared;
  Shadow shadow;
  TensorMemory tensorMemory;
  std::array<std::shared_ptr<BarrierPhase>, kBarriers> barriers;
  std::map<uint32_t, std::shared_ptr<Mbarrier>> mbarriers;
  /// The total over all mbarriers. Suspended polls resume when it changes.
  uint64_t completedPhases = 0;
  /// The sum of the warps' initial per-thread register counts.
  unsigned registerPool = 0;
  /// The instruction at which the block observed a failed `try_cancel`.
  std::optional<Access> failedCancel;
  /// What the block's strong writes have released to its own warps.
  ReleaseTable releases;

private:
  void checkExit(const Warp &last) const;

  /// For each agent, its last access that could outlive the block.
  std::vector<Access> lastUses;
  Clock atExit;
  unsigned exitedWarps = 0;
};

class Cluster {
public:
  Cluster(const Launch &launch, Worker &worker, uint64_t index);

  /// Runs one warp for a time slice or completes one asynchronous operation.
  /// Returns false once all warps have exited.
  bool advance();
  /// Runs `signal` after a delay that the seed determines. Signals with the
  /// same non-zero `queue` run in order.
  void defer(Agent queue, std::function<void()> signal);
  /// Cancels a cluster that has not started, and returns its index. Some seeds
  /// inject spurious failures, as on a GPU that schedules another kernel.
  std::optional<uint64_t> cancelPendingCluster();
  Agent addAgent(const Warp &user);
  /// Throws a report on two instructions, or logs it under `allReports`.
  void report(const char *kind, uint32_t firstPc, uint32_t secondPc,
              DescribeReport describe) const;
  [[noreturn]] void reportDeadlock(const std::string &cause) const;

  const Launch &launch;
  Worker &worker;
  /// The linear index in the grid of clusters.
  const uint64_t index;
  const Dim3 position;
  std::vector<std::unique_ptr<Block>> blocks;
  std::vector<std::unique_ptr<Warp>> warps;
  std::shared_ptr<BarrierPhase> barrier;
  /// What strong writes have released to the other blocks of the cluster.
  ReleaseTable releases;

private:
  enum class Completion : uint8_t { Late, Early, Random };
  struct Signal {
    Agent queue;
    std::function<void()> run;
  };

  uint64_t getRandom(uint64_t bound);
  Warp *selectWarp();
  bool isSignalDue();
  void runSignal();
  bool abandonReconvergence();
  void resolveStall();

  uint64_t randomState;
  Completion completion;
  /// The scheduling weight of each warp. The weights differ widely, so that
  /// some warps run far ahead of others.
  std::vector<uint32_t> weights;
  std::vector<Signal> signals;
  Agent agentCount;
  std::optional<uint64_t> progressAtStall;
};

inline void Warp::addCount(Counter counter, uint64_t amount) {
  cluster.worker.statistics.add(counter, amount);
}

inline void Warp::recordProgress() { ++cluster.worker.progress; }

/// Runs all clusters of `launch`, and throws `ReportError` if any faults.
void runLaunch(const Launch &launch, Statistics &statistics);

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_MACHINE_H
