//===- KernelModel.cpp - The cost of each instruction of a kernel ---------===//

#include "Timing/KernelModel.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::timing {

const char *getResourceName(Resource resource, const Chip &chip) {
  static constexpr std::array<const char *, PerResource<int>::kCount> kNames{
      "instruction issue",     "FMA pipe", "integer pipe",
      "special function unit", "f64 pipe", "scalar unit",
      "tensor core",           "TMEM",     "shared memory",
      "copy engine",           "L2 port",  "L2",
      "Infinity Cache",        "DRAM",     "out-of-bounds fill"};
  if (chip.isAmd && resource == Resource::Issue)
    return "vector ALU";
  if (chip.isAmd && resource == Resource::CopyEngine)
    return "vector memory";
  return kNames[static_cast<size_t>(resource)];
}

llvm::StringRef getMnemonic(const Program &program, uint32_t pc) {
  llvm::StringRef text = program.sites[program.code[pc].site].text;
  if (text.starts_with("@"))
    text = text.split(' ').second;
  return text.take_until([](char c) { return c == ' ' || c == '\t'; });
}

/// Returns the first pc of each basic block, followed by the code size.
static std::vector<uint32_t> findBasicBlocks(const Program &program) {
  std::vector<uint32_t> begins{0};
  for (auto [pc, instruction] : llvm::enumerate(program.code)) {
    llvm::append_range(begins, instruction.targets);
    if (instruction.flow != Flow::Next)
      begins.push_back(pc + 1);
  }
  llvm::sort(begins);
  begins.erase(llvm::unique(begins), begins.end());
  return begins;
}

unsigned countLiveRegisters(const Program &program,
                            const std::vector<Operation> &operations,
                            const std::vector<bool> &isUniform) {
  std::vector<uint32_t> begins = findBasicBlocks(program);
  std::vector liveIn(begins.size(), llvm::BitVector(program.slotCount));
  unsigned maxLiveCount = 0;
  auto updateBlock = [&](size_t block) {
    const Instruction &last = program.code[begins[block + 1] - 1];
    llvm::BitVector live(program.slotCount);
    if (last.flow == Flow::Next || last.guard)
      live = liveIn[block + 1];
    for (uint32_t target : last.targets)
      live |= liveIn[llvm::lower_bound(begins, target) - begins.begin()];
    unsigned liveCount = live.count();
    for (uint32_t pc = begins[block + 1]; pc-- > begins[block];) {
      for (Slot slot : operations[pc].writes) {
        liveCount -= live.test(slot);
        live.reset(slot);
      }
      for (Slot slot : operations[pc].reads) {
        if (!isUniform[slot] && !live.test(slot)) {
          ++liveCount;
          live.set(slot);
        }
      }
      maxLiveCount = std::max(maxLiveCount, liveCount);
    }
    return std::exchange(liveIn[block], live) != live;
  };
  for (bool hasChanged = true; hasChanged;) {
    hasChanged = false;
    for (size_t block = begins.size() - 1; block-- > 0;)
      hasChanged |= updateBlock(block);
  }
  return maxLiveCount;
}

/// Returns the register count that ptxas would allocate, approximately.
static unsigned estimateRegisters(const Program &program, unsigned liveCount) {
  constexpr unsigned kReservedRegisters = 8, kMaxRegisters = 255;
  unsigned limit = program.maxRegisters ? program.maxRegisters : kMaxRegisters;
  uint64_t threadCount = std::max<uint64_t>(program.maxThreads,
                                            uint64_t{program.requiredBlock[0]} *
                                                program.requiredBlock[1] *
                                                program.requiredBlock[2]);
  if (threadCount)
    limit = std::min<uint64_t>(
        limit, 65536 / (threadCount * std::max(program.minBlocks, 1U)) / 8 * 8);
  for (uint32_t pc = 0; pc < program.code.size(); ++pc)
    if (getMnemonic(program, pc).starts_with("setmaxnreg"))
      return limit;
  return std::min(limit, liveCount + kReservedRegisters);
}

KernelModel buildKernelModel(const Program &program, const Chip &chip) {
  KernelModel model{chip.isAmd ? classifyAmd(program, chip)
                               : classifyPtx(program, chip)};
  std::vector<Operation> &operations = model.operations;
  if (chip.isAmd) {
    model.registerCount = program.maxRegisters;
  } else {
    for (uint32_t begin : llvm::drop_begin(findBasicBlocks(program)))
      operations[begin - 1].endsRegion = true;
    std::vector<bool> isUniform = foldPtx(program, chip, operations);
    model.registerCount = estimateRegisters(
        program, countLiveRegisters(program, operations, isUniform));
  }
  for (uint32_t pc = 0, begin = 0; pc < operations.size(); ++pc) {
    model.regionBegins.push_back(begin);
    if (operations[pc].endsRegion) {
      scheduleRegion(std::span(operations).subspan(begin, pc + 1 - begin));
      begin = pc + 1;
    }
  }
  model.operationIndices.resize(operations.size());
  for (auto [index, operation] : llvm::enumerate(operations))
    model.operationIndices[operation.pc] = index;
  return model;
}

} // namespace tilecore::sim::timing
