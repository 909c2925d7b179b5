//===- Wave.cpp - Work-item ids, barriers and cross-lane operations -------===//

#include "Amdgpu/CrossLane.h"
#include "Amdgpu/Operations.h"
#include "Amdgpu/Translator.h"

#include "llvm/IR/InlineAsm.h"

namespace tilecore::sim::amdgpu {

static bool translateIdIntrinsic(Translator &translator, StringRef name) {
  auto [stem, component] = name.rsplit('.');
  size_t axis = StringRef("xyz").find(component);
  if (stem == "workitem.id")
    translator.define(
        translator.program.addSpecial([axis](const Warp &warp, unsigned lane) {
          return warp.getThread(lane)[axis];
        }));
  else if (stem == "workgroup.id")
    translator.define(
        translator.program.addSpecial([axis](const Warp &warp, unsigned) {
          return warp.block.position[axis];
        }));
  else if (name == "wave.id")
    translator.define(translator.program.addSpecial(
        [](const Warp &warp, unsigned) { return warp.index; }));
  else if (name == "wavefrontsize")
    translator.define(
        translator.program.getConstant(translator.program.warpSize));
  else
    return false;
  return true;
}

/// Waiting for all LDS accesses is equivalent to a workgroup fence on LDS. On
/// CDNA it covers global memory too, since a workgroup shares one L1 cache.
static Action makeLdsWait(Family family) {
  Semantics semantics = kBlockWide;
  semantics.isSharedOnly = !isCdna(family);
  return [semantics](Warp &warp, LaneMask lanes) {
    warp.ordering.fence(lanes, semantics);
  };
}

static bool translateSync(Translator &translator, const llvm::CallInst &call,
                          StringRef name) {
  if (name == "s.barrier") {
    translator.emit(makeSequence({signalBarrier, waitForBarrier}));
  } else if (name == "s.barrier.signal" || name == "s.barrier.wait") {
    if (translator.module.family != Family::Rdna4 ||
        extractBits(translator.getImmediate(call.getArgOperand(0)), 0, 16) !=
            0xFFFF)
      translator.fail("a split barrier requires gfx12 and the barrier id -1");
    translator.emit(name == "s.barrier.signal" ? signalBarrier
                                               : waitForBarrier);
  } else if (name == "s.waitcnt" || name == "s.wait.dscnt") {
    uint64_t counts = translator.getImmediate(call.getArgOperand(0));
    if (name == "s.waitcnt")
      counts = isCdna(translator.module.family) ? extractBits(counts, 8, 4)
                                                : extractBits(counts, 4, 6);
    if (!counts)
      translator.emit(makeLdsWait(translator.module.family));
  } else if (name == "s.sendmsg") {
    // The simulated host polls for hostcalls, so it needs no interrupt.
    constexpr uint64_t kInterrupt = 1;
    if (translator.getImmediate(call.getArgOperand(0)) != kInterrupt)
      translator.fail("of the messages, only MSG_INTERRUPT is supported");
  } else if (name == "s.setreg") {
    constexpr uint64_t kOverflowBitOfMode = 1 | 23 << 6;
    if (translator.getImmediate(call.getArgOperand(0)) != kOverflowBitOfMode)
      translator.fail(
          "of the hardware registers, only MODE.FP16_OVFL is supported");
    translator.emit([value = translator.getElement(call.getArgOperand(1))](
                        Warp &warp, LaneMask lanes) {
      warp.clampsOverflow = warp.read(value, getFirstLane(lanes)) & 1;
    });
  } else {
    // These affect only instruction scheduling.
    return llvm::is_contained({"sched.barrier", "sched.group.barrier",
                               "iglp.opt", "s.setprio", "s.sleep", "s.nop",
                               "wave.barrier", "s.wait.loadcnt",
                               "s.wait.storecnt", "s.wait.kmcnt"},
                              name);
  }
  return true;
}

void translateInlineAssembly(Translator &translator,
                             const llvm::CallInst &call) {
  const auto *assembly = llvm::cast<llvm::InlineAsm>(call.getCalledOperand());
  for (StringRef line : llvm::split(assembly->getAsmString(), '\n')) {
    line = line.split(';').first.trim();
    if (line == "s_barrier")
      translator.emit(makeSequence({signalBarrier, waitForBarrier}));
    else if (line == "s_barrier_signal -1" || line == "s_barrier_wait -1")
      translator.emit(line.contains("signal") ? signalBarrier : waitForBarrier);
    else if (line.contains("lgkmcnt(0)") || line.starts_with("s_wait_dscnt 0"))
      translator.emit(makeLdsWait(translator.module.family));
    else if (!line.empty() && !line.starts_with("s_wait") &&
             !line.starts_with("s_nop"))
      translator.fail(
          formatText("unknown instruction '{0}' in inline assembly", line));
  }
  if (call.getType()->isVoidTy())
    return;
  // With no instruction to write it, an output is the input tied to it.
  Fields fields;
  unsigned argument = 0;
  for (const llvm::InlineAsm::ConstraintInfo &constraint :
       assembly->ParseConstraints()) {
    if (constraint.Type != llvm::InlineAsm::isInput)
      continue;
    if (llvm::isDigit(constraint.Codes.front().front()))
      llvm::append_range(fields,
                         translator.getFields(call.getArgOperand(argument)));
    ++argument;
  }
  if (fields.size() != translator.getFields(&call).size())
    translator.fail("every output of inline assembly must be tied to an input");
  translator.define(std::move(fields));
}

/// Defines a result in which each lane gets `value` from the lane that
/// `pattern` returns, or `old` or zero.
static void defineExchange(Translator &translator, const llvm::Value *value,
                           const llvm::Value *old, const LanePattern &pattern) {
  std::vector<Reg> sources = translator.getWords(value);
  std::vector<Reg> oldWords = translator.getWords(old);
  for (auto [result, source, fallback] :
       llvm::zip(translator.defineWords(), sources, oldWords))
    translator.emit(makeExchange(result, source, fallback, pattern));
}

static void defineDpp(Translator &translator, const llvm::CallInst &call) {
  unsigned first = call.arg_size() - 4;
  auto get = [&](unsigned i) {
    return translator.getImmediate(call.getArgOperand(first + i));
  };
  LanePattern pattern =
      getDppPattern(get(0), get(1), get(2), {.readsZero = get(3) != 0},
                    translator.program.warpSize);
  if (!pattern)
    translator.fail(
        formatText("the DPP control {0:x} is unsupported with {1} lanes",
                   get(0), translator.program.warpSize));
  defineExchange(translator, call.getArgOperand(first - 1),
                 call.getArgOperand(0), pattern);
}

static void defineRowPermutation(Translator &translator,
                                 const llvm::CallInst &call, bool swapsRows) {
  Reg selectors{translator.getElement(call.getArgOperand(2)).low,
                translator.getElement(call.getArgOperand(3)).low};
  InvalidLanes invalid{translator.getImmediate(call.getArgOperand(4)) != 0,
                       translator.getImmediate(call.getArgOperand(5)) != 0};
  defineExchange(translator, call.getArgOperand(1), call.getArgOperand(0),
                 getRowPattern(selectors, swapsRows, invalid));
}

static void defineSwizzle(Translator &translator, const llvm::CallInst &call) {
  LanePattern pattern =
      getSwizzlePattern(translator.getImmediate(call.getArgOperand(1)));
  if (!pattern)
    translator.fail("the rotating and FFT modes of ds_swizzle are unsupported");
  defineExchange(translator, call.getArgOperand(0), call.getArgOperand(0),
                 pattern);
}

/// Translates the cross-lane operations that take a lane index or an LDS
/// address.
static bool translateIndexedExchange(Translator &translator,
                                     const llvm::CallInst &call,
                                     StringRef name) {
  if (name == "ds.bpermute" || name == "ds.permute") {
    defineExchange(
        translator, call.getArgOperand(1), call.getArgOperand(1),
        getPermutePattern(translator.module.family, name == "ds.bpermute",
                          translator.getElement(call.getArgOperand(0))));
    return true;
  }
  bool isWrite = name == "writelane";
  if (!isWrite && name != "readlane")
    return false;
  defineExchange(
      translator, call.getArgOperand(0), call.getArgOperand(isWrite ? 2 : 0),
      [isWrite, index = translator.getElement(call.getArgOperand(1))](
          Warp &warp, LaneMask lanes, unsigned lane) -> int {
        unsigned selected = warp.read(index, getFirstLane(lanes)) % warp.width;
        if (!isWrite)
          return static_cast<int>(selected);
        return selected == lane ? static_cast<int>(getFirstLane(lanes)) : kOld;
      });
  return true;
}

static bool translateExchange(Translator &translator,
                              const llvm::CallInst &call, StringRef name) {
  if (name.starts_with("permlane") && isCdna(translator.module.family))
    translator.fail("permlane intrinsics require RDNA");
  if (name == "readfirstlane")
    defineExchange(translator, call.getArgOperand(0), call.getArgOperand(0),
                   [](Warp &, LaneMask lanes, unsigned) {
                     return static_cast<int>(getFirstLane(lanes));
                   });
  else if (name == "permlane64")
    defineExchange(translator, call.getArgOperand(0), call.getArgOperand(0),
                   getHalfSwapPattern());
  else if (name == "permlane16" || name == "permlanex16")
    defineRowPermutation(translator, call, name == "permlanex16");
  else if (name == "update.dpp" || name == "mov.dpp")
    defineDpp(translator, call);
  else if (name == "ds.swizzle")
    defineSwizzle(translator, call);
  else
    return translateIndexedExchange(translator, call, name);
  return true;
}

static bool translateLaneCount(Translator &translator,
                               const llvm::CallInst &call, StringRef name) {
  if (name != "ballot" && name != "mbcnt.lo" && name != "mbcnt.hi")
    return false;
  Reg operand = translator.getElement(call.getArgOperand(0));
  Reg base =
      name == "ballot" ? Reg{} : translator.getElement(call.getArgOperand(1));
  translator.defineElements([&](unsigned, Reg result) -> Action {
    if (name == "ballot")
      return [=](Warp &warp, LaneMask lanes) {
        LaneMask trueLanes = lanes & warp.getTrueLanes(operand.low);
        for (unsigned lane : SetBits(lanes))
          warp.write(result, lane, trueLanes);
      };
    return makeMaskedBitCount(name == "mbcnt.hi", result, operand, base);
  });
  return true;
}

bool translateWaveIntrinsic(Translator &translator, const llvm::CallInst &call,
                            StringRef name) {
  if (name == "dispatch.ptr" || name == "implicitarg.ptr") {
    Program &program = translator.program;
    uint32_t offset = name == "dispatch.ptr"
                          ? getDispatchPacketOffset(program.parameterBytes)
                          : getImplicitArgumentOffset(program.parameterBytes);
    translator.define(program.getConstant(kParameterWindow + offset, 64));
    // The offset of hidden_hostcall_buffer in code object version 5.
    constexpr uint32_t kHostcallOffset = 80;
    if (name == "implicitarg.ptr" &&
        !call.getFunction()->hasFnAttribute("amdgpu-no-hostcall-ptr"))
      program.hostcallOffset = offset + kHostcallOffset;
    return true;
  }
  return translateIdIntrinsic(translator, name) ||
         translateSync(translator, call, name) ||
         translateExchange(translator, call, name) ||
         translateLaneCount(translator, call, name);
}

} // namespace tilecore::sim::amdgpu
