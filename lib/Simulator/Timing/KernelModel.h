//===- KernelModel.h - The cost of each instruction of a kernel -----------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_KERNELMODEL_H
#define TILECORE_LIB_SIMULATOR_TIMING_KERNELMODEL_H

#include "Engine/Program.h"
#include "Timing/Chip.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <span>

namespace tilecore::sim::timing {

/// A unit with a limited throughput.
enum class Resource : uint8_t {
  /// Those up to `Tmem` exist in each partition. On AMD, `Issue` is the vector
  /// ALU, and instructions of other types issue in parallel with it.
  Issue,
  Float,
  Integer,
  Special,
  Double,
  Scalar,
  Tensor,
  Tmem,
  /// Those up to `Port` exist in each multiprocessor.
  Shared,
  CopyEngine,
  Port,
  L2,
  L3,
  Dram,
  /// Generates the out-of-bounds elements of tensor loads.
  Fill,
  None,
};

/// One value for each resource, and one for `Resource::None`.
template <typename T>
struct PerResource {
  static constexpr size_t kCount = static_cast<size_t>(Resource::None);

  T &operator[](Resource key) { return values[static_cast<size_t>(key)]; }
  const T &operator[](Resource key) const {
    return values[static_cast<size_t>(key)];
  }

  std::array<T, kCount + 1> values{};
};

const char *getResourceName(Resource resource, const Chip &chip);

/// A warp's queues of asynchronous operations, which complete in order.
enum Queue : uint8_t {
  kLoadQueue,
  kStoreQueue,
  kLdsQueue,
  kScalarQueue,
  kBulkQueue,
  kMmaQueue,
  kTmemLoadQueue,
  kTmemStoreQueue,
  kQueueCount,
};

/// One instruction of a `Program`, as the hardware would execute it.
struct Operation {
  enum class Kind : uint8_t {
    /// The assembler removes it, or fuses it into its user.
    Folded,
    Compute,
    /// The kinds from here on have an `Event` for each execution.
    Memory,
    /// The kinds from here on end a scheduling region.
    Synchronize,
    BulkCopy,
    WarpgroupMma,
    TensorMma,
    TensorCopy,
    /// Signals when the earlier operations of `signalQueue` have completed.
    DeferredSignal,
  };
  struct Wait {
    Queue queue;
    /// Zero also waits for the operations that are in no group yet.
    uint8_t maxPendingGroups;
  };

  bool hasEvent() const { return kind >= Kind::Memory; }
  void setCost(Resource unit, double occupancy, double resultLatency) {
    resource = unit;
    cycles = static_cast<float>(occupancy);
    latency = static_cast<float>(resultLatency);
  }

  Kind kind = Kind::Compute;
  Resource resource = Resource::None;
  /// The occupancy of `Resource::Issue`, and of `resource`.
  float issueCycles = 1, cycles = 0;
  /// The minimum interval until the warp's next instruction.
  float warpCycles = 1;
  float latency = 0;
  /// For an MMA: its duration at the chip's peak rate, and the transactions in
  /// which it reads shared memory.
  float peakCycles = 0, sharedTransactions = 0;
  /// For an asynchronous MMA: those in flight at which it blocks its warp.
  uint8_t mmaQueueDepth = 0;

  /// Bit masks of the queues that it joins, and in which it closes a group.
  uint8_t joinedQueues = 0, committedQueues = 0;
  Queue signalQueue = kMmaQueue;
  /// The queues that must drain before it issues.
  llvm::SmallVector<Wait, 2> waits;
  llvm::SmallVector<Slot, 4> reads, writes;

  /// The tracer zeroes its results instead of executing it.
  bool isSkipped = false;
  /// Whether each lane's results depend only on that lane's operands.
  bool isLanewise = false;
  bool isStore = false, bypassesL1 = false, usesTensorMap = false;
  /// Whether it is a `gather4` or a `scatter4`.
  bool isGatherOrScatter = false;
  /// Whether a loop may repeat it until another warp makes progress.
  bool isPoll = false;
  /// Whether it returns what another block may have written during the launch.
  bool observesOtherBlocks = false;
  /// Whether it is the last instruction of a scheduling region.
  bool endsRegion = false;
  /// Its index in `Program::code`.
  uint32_t pc = 0;
};

struct KernelModel {
  /// In issue order, which differs from program order only within regions.
  std::vector<Operation> operations;
  /// For each pc, the index of its operation, and the first pc of its region.
  std::vector<uint32_t> operationIndices, regionBegins;
  /// Per thread.
  unsigned registerCount = 0;
};

/// Returns the opcode of the instruction at `pc`, with its qualifiers.
llvm::StringRef getMnemonic(const Program &program, uint32_t pc);

/// Return one operation per instruction, in program order.
std::vector<Operation> classifyPtx(const Program &program, const Chip &chip);
std::vector<Operation> classifyAmd(const Program &program, const Chip &chip);

/// Approximates the peephole optimizations of ptxas, and its use of the uniform
/// datapath. Returns the slots that need no vector register.
std::vector<bool> foldPtx(const Program &program, const Chip &chip,
                          std::vector<Operation> &operations);
/// Returns the maximum number of simultaneously live slots that are not in
/// `isUniform`.
unsigned countLiveRegisters(const Program &program,
                            const std::vector<Operation> &operations,
                            const std::vector<bool> &isUniform);
/// Reorders the operations of one region as a list scheduler would.
void scheduleRegion(std::span<Operation> region);

KernelModel buildKernelModel(const Program &program, const Chip &chip);

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_KERNELMODEL_H
