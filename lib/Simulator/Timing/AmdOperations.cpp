//===- AmdOperations.cpp - The unit and cost of each AMD instruction ------===//
//
// A SIMD issues instructions of different types from different waves in one
// cycle, so only vector ALU instructions occupy `Resource::Issue`.
//
//===----------------------------------------------------------------------===//

#include "Timing/KernelModel.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::timing {

using Kind = Operation::Kind;
using llvm::StringRef;

static bool hasAnyPrefix(StringRef text,
                         std::initializer_list<StringRef> prefixes) {
  return llvm::any_of(
      prefixes, [&](StringRef prefix) { return text.starts_with(prefix); });
}

/// `mnemonic` is like "v_wmma_f32_16x16x16_f16".
static void classifyMma(Operation &operation, StringRef mnemonic,
                        const Chip &chip) {
  llvm::SmallVector<StringRef> fields, extents;
  mnemonic.split(fields, '_');
  fields.resize(5);
  fields[3].split(extents, 'x');
  double work = kPartitionCount;
  for (StringRef extent : extents) {
    unsigned size = 1;
    extent.consumeInteger(10, size);
    work *= size;
  }
  StringRef type = fields[4];
  double speedup = type == "f32"           ? 1.0 / 8
                   : type == "xf32"        ? 0.5
                   : type.ends_with("8")   ? chip.mma8BitSpeedup.value
                   : type.ends_with("iu4") ? 2 * chip.mma8BitSpeedup
                                           : 1;
  double cycles = work / (chip.mmaRate * speedup);
  operation.setCost(Resource::Tensor, cycles, cycles + chip.warpMmaLatency);
  operation.peakCycles = operation.cycles;
  operation.issueCycles =
      chip.mmaBlocksAlu > 0 ? operation.cycles : operation.warpCycles;
  operation.isSkipped = true;
}

static void classifyVectorAlu(Operation &operation, StringRef mnemonic,
                              const Chip &chip) {
  double cycles = chip.floatCycles;
  if (mnemonic.contains("_f64"))
    cycles = chip.doubleCycles;
  else if (hasAnyPrefix(mnemonic, {"v_mul_lo_u32", "v_mul_hi_", "v_mad_u64",
                                   "v_mad_i64", "v_mad_co_"}))
    cycles = chip.integerCycles;
  operation.issueCycles = static_cast<float>(cycles);
  operation.latency =
      static_cast<float>(chip.aluLatency + cycles - chip.floatCycles);
  if (hasAnyPrefix(mnemonic, {"v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_",
                              "v_sin_", "v_cos_"}))
    operation.setCost(Resource::Special, chip.specialCycles,
                      chip.specialLatency);
}

/// Parses `s_waitcnt` and gfx12's `s_wait_*cnt`.
static void classifyWait(Operation &operation, StringRef mnemonic,
                         StringRef text) {
  auto addWait = [&](Queue queue, unsigned count) {
    operation.waits.push_back({queue, static_cast<uint8_t>(count % 64)});
  };
  unsigned count = 0;
  for (auto [name, queue] :
       {std::pair("vmcnt(", kLoadQueue), std::pair("lgkmcnt(", kLdsQueue)})
    if (!text.split(name).second.consumeInteger(10, count))
      addWait(queue, count);
  if (text.rsplit(' ').second.getAsInteger(0, count))
    return;
  if (mnemonic.ends_with("dscnt"))
    addWait(kLdsQueue, count);
  if (mnemonic.ends_with("cnt_dscnt"))
    count >>= 8;
  if (mnemonic.contains("loadcnt"))
    addWait(kLoadQueue, count);
  else if (mnemonic.contains("storecnt") || mnemonic.ends_with("vscnt"))
    addWait(kStoreQueue, count);
  else if (mnemonic.ends_with("kmcnt"))
    addWait(kScalarQueue, count);
}

static void classifyMemory(Operation &operation, StringRef mnemonic,
                           StringRef text, const Chip &chip) {
  bool isAtomic = mnemonic.contains("atomic");
  Queue queue = kLoadQueue;
  operation.kind = Kind::Memory;
  operation.resource = Resource::CopyEngine;
  operation.isStore = isAtomic || mnemonic.contains("store");
  if (mnemonic.starts_with("ds_")) {
    queue = kLdsQueue;
    operation.resource = Resource::Shared;
  } else if (mnemonic.starts_with("s_")) {
    queue = chip.canRun("gfx120") ? kScalarQueue : kLdsQueue;
  } else {
    // gfx9 has one counter for loads and stores.
    if (operation.writes.empty() && !chip.canRun("gfx942"))
      queue = kStoreQueue;
    operation.bypassesL1 = isAtomic || text.contains(" glc") ||
                           text.contains(" sc1") || text.contains("scope:");
    operation.isPoll = operation.observesOtherBlocks =
        operation.bypassesL1 && !operation.writes.empty();
  }
  operation.joinedQueues = operation.committedQueues = 1 << queue;
}

static void classifyInstruction(Operation &operation, StringRef mnemonic,
                                StringRef text, const Chip &chip) {
  if (hasAnyPrefix(mnemonic, {"v_wmma_", "v_mfma_"})) {
    classifyMma(operation, mnemonic, chip);
  } else if (mnemonic.starts_with("v_")) {
    classifyVectorAlu(operation, mnemonic, chip);
  } else if (mnemonic.starts_with("s_wait")) {
    classifyWait(operation, mnemonic, text);
  } else if (mnemonic.starts_with("s_barrier")) {
    operation.kind = Kind::Synchronize;
    operation.latency = static_cast<float>(chip.barrierLatency / 2);
  } else if (hasAnyPrefix(mnemonic, {"s_delay_alu", "s_clause"})) {
    // Hints, which the model's scoreboard replaces.
    operation.kind = Kind::Folded;
  } else if (mnemonic == "s_nop") {
    unsigned count = 0;
    text.rsplit(' ').second.getAsInteger(0, count);
    operation.warpCycles *= static_cast<float>(count + 1);
  } else if (mnemonic.starts_with("ds_") || mnemonic.contains("_load") ||
             mnemonic.contains("_store") || mnemonic.contains("_atomic")) {
    classifyMemory(operation, mnemonic, text, chip);
  } else {
    operation.setCost(Resource::Scalar, chip.issueCycles, chip.scalarLatency);
  }
}

std::vector<Operation> classifyAmd(const Program &program, const Chip &chip) {
  std::vector<Operation> operations(program.code.size());
  for (auto [pc, operation] : llvm::enumerate(operations)) {
    const Instruction &instruction = program.code[pc];
    auto isRegister = [](Slot slot) { return slot > kSinkSlot; };
    llvm::append_range(operation.reads,
                       llvm::make_filter_range(instruction.reads, isRegister));
    llvm::append_range(operation.writes,
                       llvm::make_filter_range(instruction.writes, isRegister));
    operation.pc = pc;
    operation.issueCycles = 0;
    operation.warpCycles = static_cast<float>(chip.issueCycles);
    // Machine code is already scheduled.
    operation.endsRegion = true;
    classifyInstruction(operation, getMnemonic(program, pc),
                        program.sites[instruction.site].text, chip);
  }
  return operations;
}

} // namespace tilecore::sim::timing
