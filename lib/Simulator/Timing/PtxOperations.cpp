//===- PtxOperations.cpp - The unit and cost of each PTX instruction ------===//

#include "Timing/KernelModel.h"

#include "Ptx/Statement.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::timing {

using Kind = Operation::Kind;
using llvm::StringRef;

namespace {

class PtxClassifier {
public:
  PtxClassifier(const Program &program, uint32_t pc, const Chip &chip);

  Operation classify();

private:
  bool isOpcode(std::initializer_list<StringRef> opcodes) const {
    return llvm::is_contained(opcodes, opcode);
  }
  bool has(StringRef qualifier) const {
    return llvm::is_contained(qualifiers, qualifier);
  }
  bool hasPrefixed(StringRef prefix) const {
    return llvm::any_of(qualifiers,
                        [&](StringRef q) { return q.starts_with(prefix); });
  }
  /// Returns M, N and K.
  std::array<unsigned, 3> getShape() const;
  /// Makes the operation a sequence of `count` instructions on `resource`.
  void setSequence(Resource resource, unsigned count, double cycles);
  void setSynchronization(double latency);
  /// Handles `commit_group` and `wait_group`. Returns false for others.
  bool classifyGroup(Queue queue);

  void classifyInteger();
  void classifyFloat();
  void classifyConversion();
  void classifyMemory();
  void classifyCopy();
  void classifyWarpMma();
  void classifyWarpgroupMma();
  void classifyTcgen05();
  void classifySynchronization();

  const Chip &chip;
  const Instruction &instruction;
  StringRef text, opcode;
  llvm::SmallVector<StringRef, 8> qualifiers;
  llvm::SmallVector<ptx::Type, 4> types;
  Operation operation;
};

} // namespace

PtxClassifier::PtxClassifier(const Program &program, uint32_t pc,
                             const Chip &chip)
    : chip(chip), instruction(program.code[pc]),
      text(program.sites[instruction.site].text) {
  getMnemonic(program, pc).split(qualifiers, '.');
  opcode = qualifiers.front();
  for (StringRef qualifier : llvm::drop_begin(qualifiers))
    if (std::optional<ptx::Type> type = ptx::findType(qualifier))
      types.push_back(*type);
  operation.pc = pc;
  auto isRegister = [](Slot slot) { return slot > kSinkSlot; };
  llvm::append_range(operation.reads,
                     llvm::make_filter_range(instruction.reads, isRegister));
  llvm::append_range(operation.writes,
                     llvm::make_filter_range(instruction.writes, isRegister));
  if (instruction.guard)
    operation.reads.push_back(*instruction.guard);
  if (isRegister(instruction.selector.low))
    operation.reads.push_back(instruction.selector.low);
}

std::array<unsigned, 3> PtxClassifier::getShape() const {
  for (StringRef rest : qualifiers) {
    std::array<unsigned, 3> shape{};
    if (rest.consume_front("m") && !rest.consumeInteger(10, shape[0]) &&
        rest.consume_front("n") && !rest.consumeInteger(10, shape[1]) &&
        rest.consume_front("k") && !rest.consumeInteger(10, shape[2]))
      return shape;
  }
  return {};
}

void PtxClassifier::setSequence(Resource resource, unsigned count,
                                double cycles) {
  operation.issueCycles = operation.warpCycles = static_cast<float>(count);
  operation.setCost(resource, cycles,
                    resource == Resource::Special
                        ? chip.specialLatency + chip.aluLatency * (count - 1)
                        : chip.aluLatency * count);
}

void PtxClassifier::setSynchronization(double latency) {
  operation.kind = Kind::Synchronize;
  operation.latency = static_cast<float>(latency);
}

void PtxClassifier::classifyInteger() {
  bool isWide = !types.empty() && types.back().getBits() == 64;
  unsigned count = 1;
  if (isOpcode({"div", "rem"})) {
    count = isWide ? 70 : 20;
    setSequence(Resource::Integer, count, count);
  } else if (isOpcode({"popc", "clz", "brev", "bfind"})) {
    setSequence(Resource::Special, 1, chip.specialCycles);
  } else if (isOpcode({"mul", "mad", "madc", "mul24", "mad24", "dp4a"})) {
    count = isWide ? 3 : 1;
    setSequence(Resource::Float, count, count * chip.integerCycles);
  } else {
    // ptxas moves part of these to the FMA pipe, as IMAD.
    double share = isOpcode({"add", "sub", "shl", "mov"}) ? 0.5 : 1;
    count = isWide ? 2 : 1;
    setSequence(Resource::Integer, count, count * share * chip.integerCycles);
  }
}

void PtxClassifier::classifyFloat() {
  ptx::Type type = types.back();
  operation.isLanewise = true;
  bool isApproximate = has("approx") || has("full");
  if (isOpcode({"ex2", "lg2", "sin", "cos", "tanh", "rcp", "rsqrt", "sqrt",
                "div"})) {
    // Subnormals need scaling, and exact results need Newton iterations.
    unsigned count = type.count + isOpcode({"div", "sin", "cos"});
    if (!isApproximate)
      count += type.format.bits == 64 ? 20 : 7;
    else if (type.format == kF32 && !has("ftz") &&
             !isOpcode({"tanh", "sin", "cos"}))
      count += 3;
    setSequence(Resource::Special, count,
                type.count * (opcode == "ex2" ? chip.exponentialCycles
                                              : chip.specialCycles));
  } else if (type.format.bits == 64) {
    setSequence(Resource::Double, 1, chip.doubleCycles);
  } else if (!isOpcode({"add", "sub", "mul", "fma", "mad"})) {
    setSequence(Resource::Integer, 1, chip.integerCycles);
  } else {
    setSequence(Resource::Float, 1,
                type.format.bits == 16 ? chip.halfCycles
                                       : type.count * chip.floatCycles);
  }
}

void PtxClassifier::classifyConversion() {
  Format to = types.front().format, from = types.back().format;
  operation.isLanewise = true;
  bool isBetweenFloats = to.isFloat() && from.isFloat() && to != from;
  bool isBetweenIntegers = !to.isFloat() && !from.isFloat();
  if (isBetweenIntegers && to.bits <= from.bits && !has("sat"))
    operation.kind = Kind::Folded;
  else if (isBetweenFloats && to.bits > from.bits && from.bits == 16)
    setSequence(Resource::Float, 1, chip.floatCycles);
  else if (to == kTf32 && has("rna"))
    setSequence(Resource::Integer, 2, 2 * chip.integerCycles);
  else if (isBetweenIntegers ||
           (isBetweenFloats && to.bits < 64 && from.bits < 64) ||
           (to == kF32 && !from.isFloat() && from.bits == 32))
    setSequence(Resource::Integer, 1, chip.integerCycles);
  else
    setSequence(Resource::Special, 1, chip.specialCycles);
}

void PtxClassifier::classifyMemory() {
  // Parameters are operands from the constant bank.
  if (hasPrefixed("param")) {
    operation.kind = Kind::Folded;
    return;
  }
  bool isShared =
      hasPrefixed("shared") || has("local") || opcode.ends_with("matrix");
  bool isStrong = isOpcode({"atom", "red"}) || has("volatile") ||
                  has("relaxed") || has("acquire");
  operation.kind = has("async") ? Kind::Synchronize : Kind::Memory;
  operation.isStore = operation.writes.empty() || opcode == "atom";
  operation.bypassesL1 = isStrong || has("cg") || has("cv");
  operation.isPoll = isStrong && !operation.writes.empty();
  operation.observesOtherBlocks = operation.isPoll && !isShared;
  operation.endsRegion = operation.isPoll;
  // The scheduler's estimate; the replay uses the actual accesses.
  operation.setCost(Resource::Shared, 4,
                    isShared ? chip.sharedLatency : chip.l2Latency);
  if (operation.writes.empty() && !isShared)
    operation.joinedQueues = 1 << kStoreQueue;
  if ((has("release") || has("acq_rel")) && !isShared && !has("cta")) {
    operation.waits.push_back({kStoreQueue, 0});
    operation.endsRegion = true;
  }
}

bool PtxClassifier::classifyGroup(Queue queue) {
  bool isCommit = has("commit_group");
  if (!isCommit && !has("wait_group") && !has("wait_all"))
    return false;
  setSynchronization(0);
  unsigned maxPendingGroups = 0;
  text.rsplit(' ').second.getAsInteger(0, maxPendingGroups);
  if (isCommit)
    operation.committedQueues = 1 << queue;
  else
    operation.waits.push_back(
        {queue, static_cast<uint8_t>(std::min(maxPendingGroups, 63U))});
  // Without `.read`, a bulk wait includes the writes to global memory.
  if (queue == kBulkQueue && !isCommit && !has("read") && !maxPendingGroups)
    operation.waits.push_back({kStoreQueue, 0});
  return true;
}

void PtxClassifier::classifyCopy() {
  if (classifyGroup(has("bulk") ? kBulkQueue : kLoadQueue) || has("prefetch"))
    return;
  if (has("bulk")) {
    operation.kind = Kind::BulkCopy;
    operation.bypassesL1 = true;
    operation.usesTensorMap = has("tensor");
    operation.isGatherOrScatter = has("tile::gather4") || has("tile::scatter4");
    operation.isStore = has("bulk_group");
    operation.joinedQueues = operation.isStore << kBulkQueue;
    operation.warpCycles = static_cast<float>(chip.bulkCopyCycles / 2);
  } else if (has("mbarrier")) {
    operation.kind = Kind::DeferredSignal;
    operation.signalQueue = kLoadQueue;
  } else {
    operation.kind = Kind::Memory;
    operation.bypassesL1 = has("cg");
    operation.joinedQueues = 1 << kLoadQueue;
    operation.setCost(Resource::Shared, 4, 0);
  }
}

void PtxClassifier::classifyWarpMma() {
  auto [m, n, k] = getShape();
  // The types are those of D, A, B and C; or of D and C if A and B are f16.
  double bits = types.size() < 4 ? 16 : types[1].format.bits;
  double work = kPartitionCount * m * n * k;
  double cycles = work / chip.warpMmaRate *
                  (bits >= 16 ? bits / 16 : bits / 8 / chip.mma8BitSpeedup);
  if (bits == 64)
    cycles = m * n * k / 64.0 * chip.doubleCycles;
  operation.setCost(Resource::Tensor, cycles, cycles + chip.warpMmaLatency);
  operation.peakCycles =
      static_cast<float>(std::min(cycles, work / chip.mmaRate * bits / 16));
  operation.isSkipped = true;
}

void PtxClassifier::classifyWarpgroupMma() {
  if (classifyGroup(kMmaQueue))
    return;
  if (has("fence"))
    return setSynchronization(0);
  // Each warp computes 16 rows, and every type has 32 bytes of K.
  double n = getShape()[1];
  bool hasSharedA = instruction.reads.size() < 6;
  operation.kind = Kind::WarpgroupMma;
  operation.mmaQueueDepth = static_cast<uint8_t>(
      hasSharedA ? chip.mmaQueueDepth : chip.registerMmaQueueDepth);
  operation.isSkipped = true;
  operation.peakCycles =
      static_cast<float>(kPartitionCount * 16 * n * 16 / chip.mmaRate);
  operation.sharedTransactions =
      static_cast<float>((n + (hasSharedA ? 64 : 0)) * 32 / 128);
  operation.joinedQueues = 1 << kMmaQueue;
  llvm::append_range(operation.reads, operation.writes);
  operation.writes.clear();
}

void PtxClassifier::classifyTcgen05() {
  constexpr double kAllocationLatency = 200;
  if (has("ld") || has("st")) {
    bool isStore = operation.isStore = has("st");
    double bytes =
        128.0 *
        static_cast<double>(isStore ? instruction.reads.size() - 1
                                    : instruction.writes.size() - has("red"));
    double cycles = bytes / (isStore ? chip.tmemStoreRate : chip.tmemLoadRate);
    operation.setCost(Resource::Tmem, cycles, cycles + chip.tmemLatency);
    operation.joinedQueues = 1 << (isStore ? kTmemStoreQueue : kTmemLoadQueue);
    operation.isSkipped = true;
  } else if (has("wait::ld") || has("wait::st")) {
    setSynchronization(0);
    operation.waits.push_back(
        {has("wait::st") ? kTmemStoreQueue : kTmemLoadQueue, 0});
  } else if (has("mma")) {
    operation.kind = Kind::TensorMma;
    operation.mmaQueueDepth = static_cast<uint8_t>(chip.mmaQueueDepth);
    operation.joinedQueues = 1 << kMmaQueue;
  } else if (has("cp")) {
    double bytes = has("128x256b")   ? 4096
                   : has("128x128b") ? 2048
                   : has("64x128b")  ? 1024
                                     : 512;
    operation.kind = Kind::TensorCopy;
    operation.cycles = static_cast<float>(bytes / chip.tmemCopyRate);
    operation.sharedTransactions = static_cast<float>(bytes / 128);
    operation.joinedQueues = 1 << kMmaQueue;
    operation.isSkipped = true;
  } else if (has("commit")) {
    operation.latency = static_cast<float>(chip.mbarrierLatency / 2);
    operation.kind = Kind::DeferredSignal;
  } else if (hasPrefixed("fence::")) {
    operation.kind = Kind::Folded;
  } else {
    setSynchronization(0);
    operation.warpCycles = has("alloc") ? kAllocationLatency : 1;
  }
}

void PtxClassifier::classifySynchronization() {
  if (opcode == "mbarrier") {
    operation.isPoll = has("try_wait") || has("test_wait");
    // Half of the latency is the arrival's, and half the wait's.
    setSynchronization(chip.mbarrierLatency / 2);
  } else if (isOpcode({"bar", "barrier"})) {
    if (!has("warp"))
      setSynchronization(chip.barrierLatency / 2 +
                         (has("cluster") ? chip.remoteLatency / 2 : 0));
  } else if (opcode == "clusterlaunchcontrol") {
    setSynchronization(chip.l2Latency);
  } else {
    setSynchronization(0);
    if (!isOpcode({"fence", "membar"}))
      return;
    operation.warpCycles = static_cast<float>(chip.sharedLatency / 2);
    if (has("gpu") || has("sys") || has("gl")) {
      operation.waits.push_back({kStoreQueue, 0});
      operation.warpCycles = static_cast<float>(chip.l2Latency);
    }
  }
}

Operation PtxClassifier::classify() {
  bool isFloat = !types.empty() && types.back().format.isFloat();
  if (instruction.flow != Flow::Next)
    operation.warpCycles = 2;
  else if (isOpcode({"call", "cvta", "createpolicy", "prefetch"}))
    operation.kind = Kind::Folded;
  else if (isOpcode(
               {"ld", "ldu", "st", "atom", "red", "ldmatrix", "stmatrix"}) ||
           (opcode == "wmma" && !has("mma")))
    classifyMemory();
  else if (opcode == "cp")
    classifyCopy();
  else if (isOpcode({"mma", "wmma"}))
    classifyWarpMma();
  else if (opcode == "wgmma")
    classifyWarpgroupMma();
  else if (opcode == "tcgen05")
    classifyTcgen05();
  else if (isOpcode({"mbarrier", "bar", "barrier", "fence", "membar",
                     "setmaxnreg", "griddepcontrol", "tensormap"}) ||
           has("try_cancel"))
    classifySynchronization();
  else if (isOpcode({"shfl", "redux", "match", "movmatrix"}))
    operation.setCost(Resource::Shared, 1, chip.sharedLatency);
  else if (opcode == "cvt")
    classifyConversion();
  else if (isFloat && !isOpcode({"mov", "selp"}))
    classifyFloat();
  else
    classifyInteger();
  operation.endsRegion |= operation.kind >= Kind::Synchronize;
  return std::move(operation);
}

std::vector<Operation> classifyPtx(const Program &program, const Chip &chip) {
  std::vector<Operation> operations;
  operations.reserve(program.code.size());
  for (uint32_t pc = 0; pc < program.code.size(); ++pc)
    operations.push_back(PtxClassifier(program, pc, chip).classify());
  return operations;
}

} // namespace tilecore::sim::timing
