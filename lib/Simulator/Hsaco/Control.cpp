//===- Control.cpp - Branches, waits, barriers, traps and the mode --------===//

#include "Amdgpu/Operations.h"
#include "Engine/Assertion.h"
#include "Hsaco/Decoder.h"

namespace tilecore::sim::hsaco {

using Kind = Operand::Kind;

/// Returns the index of the instruction that a relative branch goes to.
static uint32_t getBranchTarget(Decoder &decoder) {
  uint64_t address = decoder.instruction->getEnd() +
                     4 * extendBits(decoder.getImmediate(), 16, true);
  auto target = decoder.indices->find(address & UINT32_MAX);
  if (target == decoder.indices->end())
    decoder.fail(formatText(
        "the branch target {0:x} is not an instruction of the kernel",
        address));
  return target->second;
}

static bool decodeBranch(Decoder &decoder, StringRef name) {
  Operand condition{Kind::Null};
  if (name.consume_front("cbranch_scc"))
    condition = {Kind::Scalar, kScc};
  else if (name.consume_front("cbranch_vcc"))
    condition = decoder.getMaskOperand(kVcc);
  else if (name.consume_front("cbranch_exec"))
    condition = decoder.getMaskOperand(kExec);
  else if (name != "branch")
    return false;
  decoder.emit([value = decoder.readMask(condition),
                isTakenIfSet = name == "1" || name == "nz",
                target = getBranchTarget(decoder)](Warp &warp, LaneMask) {
    if ((warp.read(value, 0) != 0) == isTakenIfSet)
      warp.jump(target);
  });
  return true;
}

static bool decodeProgramCounterAccess(Decoder &decoder, StringRef name) {
  bool isSwap = name == "swappc_b64", isCall = name == "call_b64";
  bool savesAddress = isSwap || isCall || name == "getpc_b64";
  if (!savesAddress && name != "setpc_b64")
    return false;
  uint64_t base = decoder.module.getLoadAddress();
  Reg result =
      savesAddress ? decoder.write(decoder.takeOperand()) : Reg{kSinkSlot};
  if (isCall)
    decoder.emit([target = getBranchTarget(decoder)](Warp &warp, LaneMask) {
      warp.jump(target);
    });
  else if (name != "getpc_b64")
    decoder.emit([base, indices = decoder.indices,
                  source = decoder.read(decoder.takeOperand(), kU64)](
                     Warp &warp, LaneMask) {
      uint64_t address = warp.read(source, 0);
      auto target =
          indices->find(std::min<uint64_t>(address - base, UINT32_MAX));
      if (target == indices->end())
        warp.fail("out-of-bounds",
                  formatText("the branch target {0:x} is not an instruction "
                             "of the kernel or of a function",
                             address));
      warp.jump(target->second);
    });
  decoder.emit([result, next = base + decoder.instruction->getEnd()](
                   Warp &warp, LaneMask) { writeScalar(warp, result, next); });
  return true;
}

static Action makeWriteBackCompletion(Reg isPending) {
  return [isPending](Warp &warp, LaneMask) {
    if (warp.read(isPending, 0))
      warp.waitCounters.releaseCompleted(warp, /*includesGlobal=*/false);
    warp.write(isPending, 0, false);
  };
}

static bool decodeWait(Decoder &decoder, StringRef name) {
  using enum WaitCounter;
  uint32_t immediate = decoder.getImmediate();
  auto emitWait = [&](std::initializer_list<WaitCounter> counters,
                      unsigned maxPending) {
    for (WaitCounter counter : counters)
      decoder.emit([counter, maxPending](Warp &warp, LaneMask) {
        warp.waitCounters.wait(warp, counter, maxPending);
      });
  };
  if (name.starts_with("waitcnt_") && name != "waitcnt_depctr" &&
      decoder.takeOperand().kind != Kind::Null)
    decoder.fail("the register operand of a wait must be null");
  if (name == "wait_idle" ||
      (name == "waitcnt" && decoder.family == Family::Rdna4)) {
    emitWait({Load, Store, Lds, Scalar}, 0);
  } else if (name == "waitcnt" && isCdna(decoder.family)) {
    unsigned maxLoads = extractBits(immediate, 0, 4) | immediate >> 14 << 4;
    emitWait({Load}, maxLoads);
    emitWait({Lds, Scalar}, extractBits(immediate, 8, 4));
    if (!maxLoads)
      decoder.emit(makeWriteBackCompletion(decoder.isWriteBackPending));
  } else if (name == "waitcnt") {
    emitWait({Load}, immediate >> 10);
    emitWait({Lds, Scalar}, extractBits(immediate, 4, 6));
  } else if (name == "wait_loadcnt_dscnt" || name == "wait_storecnt_dscnt") {
    emitWait({name.contains("load") ? Load : Store}, immediate >> 8);
    emitWait({Lds}, immediate & 0xFF);
  } else if (name == "wait_loadcnt" || name == "waitcnt_vmcnt") {
    emitWait({Load}, immediate);
  } else if (name == "wait_storecnt" || name == "waitcnt_vscnt") {
    emitWait({Store}, immediate);
  } else if (name == "wait_dscnt" || name == "wait_kmcnt") {
    emitWait({name == "wait_dscnt" ? Lds : Scalar}, immediate);
  } else if (name == "waitcnt_lgkmcnt") {
    emitWait({Lds, Scalar}, immediate);
  } else {
    return false;
  }
  decoder.ignoreModifiers();
  return true;
}

// On RDNA, a completed store is in L2, which all workgroups share.
Action makeRelease(const Decoder &decoder) {
  return [sharesCache = decoder.state.sharesVectorCache,
          writesThrough = !isCdna(decoder.family)](Warp &warp, LaneMask) {
    if (!sharesCache || (writesThrough && warp.program.hasGlobalAtomics))
      warp.waitCounters.releaseCompleted(warp, /*includesGlobal=*/false);
    if (sharesCache)
      warp.waitCounters.releaseCompleted(warp, /*includesGlobal=*/true);
  };
}

static bool decodeBarrier(Decoder &decoder, StringRef name) {
  bool isSplit = name == "barrier_signal" || name == "barrier_wait";
  if (!isSplit && name != "barrier")
    return false;
  if (isSplit && extractBits(decoder.takeOperand().value, 0, 16) != 0xFFFF)
    decoder.fail("a split barrier requires the barrier id -1");
  if (name != "barrier_wait") {
    decoder.emit(makeRelease(decoder));
    decoder.emit(
        [](Warp &warp, LaneMask) { amdgpu::signalBarrier(warp, warp.live); });
  }
  if (name != "barrier_signal")
    decoder.emit(amdgpu::waitForBarrier);
  return true;
}

static bool decodeModeAccess(Decoder &decoder, StringRef name) {
  constexpr unsigned kModeRegisterId = 1;
  uint32_t immediate = decoder.getImmediate();
  unsigned offset = extractBits(immediate, 6, 5), width = (immediate >> 11) + 1;
  Reg mode = decoder.mode, value;
  if (name == "round_mode" || name == "denorm_mode") {
    offset = name == "round_mode" ? 0 : 4;
    width = 4;
    value = decoder.program.getConstant(immediate);
  } else if (!name.starts_with("setreg_") && name != "getreg_b32") {
    return false;
  } else if (extractBits(immediate, 0, 6) != kModeRegisterId) {
    decoder.fail("of the hardware registers, only MODE is supported");
  } else if (name == "getreg_b32") {
    decoder.emit([=, result = decoder.write(decoder.takeOperand())](Warp &warp,
                                                                    LaneMask) {
      writeScalar(warp, result, extractBits(warp.read(mode, 0), offset, width));
    });
    return true;
  } else {
    value =
        name == "setreg_b32"
            ? decoder.read(decoder.getOperand(1), kU32)
            : decoder.program.getConstant(decoder.instruction->words.back());
  }
  decoder.emit([=, mask = getLowMask(width) << offset](Warp &warp, LaneMask) {
    writeScalar(warp, mode,
                (warp.read(mode, 0) & ~mask) |
                    (warp.read(value, 0) << offset & mask));
  });
  return true;
}

/// The clocks count instructions, and other messages return the same.
static bool decodeClock(Decoder &decoder, StringRef name) {
  if (name != "memtime" && name != "memrealtime" &&
      !name.starts_with("sendmsg_rtn_"))
    return false;
  decoder.execution.counters.add(WaitCounter::Scalar);
  decoder.execution.counters.isOrdered = false;
  decoder.emit(
      [result = decoder.write(decoder.takeOperand())](Warp &warp, LaneMask) {
        writeScalar(warp, result, warp.executed);
      });
  return true;
}

static void emitTrap(Decoder &decoder) {
  decoder.ignoreExec();
  decoder.emit(
      [&messages = decoder.module.trapMessages, marker = decoder.trapMarker,
       exec = decoder.readMask(decoder.getMaskOperand(kExec))](Warp &warp,
                                                               LaneMask) {
        auto message = messages.find(warp.read(marker, 0));
        reportAssertion(warp, getFirstLane(warp.read(exec, 0)) % kMaxLanes,
                        message == messages.end() ? "" : message->second);
      });
}

bool decodeControl(Decoder &decoder) {
  // These affect only timing, caches, or hazards that are not modelled.
  static constexpr std::array<StringRef, 23> kNoOps{
      "nop",          "sleep",          "sleep_var",
      "wakeup",       "setprio",        "clause",
      "delay_alu",    "wait_alu",       "waitcnt_depctr",
      "wait_expcnt",  "waitcnt_expcnt", "wait_samplecnt",
      "wait_bvhcnt",  "sendmsg",        "set_inst_prefetch_distance",
      "icache_inv",   "dcache_inv",     "dcache_wb",
      "gl1_inv",      "version",        "incperflevel",
      "decperflevel", "ttracedata"};
  StringRef name = decoder.statement.name.drop_front(2);
  if (llvm::is_contained(kNoOps, name) || name.starts_with("prefetch_")) {
    decoder.ignoreModifiers();
  } else if (name == "endpgm") {
    decoder.program.code.back().flow = Flow::Exit;
  } else if (llvm::is_contained({"trap", "sethalt", "code_end", "illegal"},
                                name)) {
    emitTrap(decoder);
  } else if (name == "set_gpr_idx_off") {
    decoder.indexedOperands = 0;
  } else if (name == "set_gpr_idx_on") {
    decoder.indexedOperands = decoder.getImmediate() >> 8;
    Reg index = decoder.read(decoder.takeOperand(), kU32);
    decoder.emit(
        makeCopy({decoder.write({Kind::Scalar, kM0}).low}, {index.low}));
  } else {
    return decodeBranch(decoder, name) || decodeWait(decoder, name) ||
           decodeBarrier(decoder, name) ||
           decodeProgramCounterAccess(decoder, name) ||
           decodeModeAccess(decoder, name) || decodeClock(decoder, name);
  }
  return true;
}

} // namespace tilecore::sim::hsaco
