//===- LoadStore.cpp - Pointers, memory and buffer resources --------------===//

#include "Amdgpu/Translator.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/MemoryModelRelaxationAnnotations.h"

namespace tilecore::sim::amdgpu {

static void definePointerOffset(Translator &translator,
                                const llvm::GetElementPtrInst &gep) {
  Format type = translator.getFormat(gep.getType());
  translator.defineElements([&](unsigned i, Reg result) {
    Reg sum = translator.getElement(gep.getPointerOperand(), i);
    uint64_t constant = 0;
    for (auto step = llvm::gep_type_begin(gep); step != llvm::gep_type_end(gep);
         ++step) {
      const llvm::Value *index = step.getOperand();
      if (llvm::StructType *structType = step.getStructTypeOrNull()) {
        constant += translator.layout.getStructLayout(structType)
                        ->getElementOffset(translator.getImmediate(index));
        continue;
      }
      uint64_t stride =
          step.getSequentialElementStride(translator.layout).getKnownMinValue();
      Format indexType = translator.getFormat(index->getType(), true);
      if (llvm::isa<llvm::ConstantInt>(index)) {
        constant +=
            extendBits(translator.getImmediate(index), indexType.bits, true) *
            stride;
        continue;
      }
      Reg wide = translator.getElement(index, i);
      if (indexType.bits < type.bits)
        wide = translator.compute(type.bits, [&](Reg to) {
          return makeConvert({kU64, indexType}, to, wide);
        });
      sum = translator.compute(
          IntegerOp::MulAdd, type,
          {wide, translator.program.getConstant(stride, 64), sum});
    }
    return makeInteger(IntegerOp::Add, type, result,
                       {sum, translator.program.getConstant(constant, 64)});
  });
}

static void defineSpaceCast(Translator &translator,
                            const llvm::Instruction &cast) {
  const llvm::Value *pointer = cast.getOperand(0);
  uint64_t shift = getWindow(translator.getSpace(pointer->getType())) -
                   getWindow(translator.getSpace(cast.getType()));
  translator.defineElements([&](unsigned i, Reg result) {
    return makeInteger(IntegerOp::Add, kU64, result,
                       {translator.getElement(pointer, i),
                        translator.program.getConstant(shift, 64)});
  });
}

static unsigned getStoreBytes(Translator &translator, llvm::Type *type) {
  unsigned bits = translator.getBits(type);
  if (type->isVectorTy() && !std::has_single_bit(bits))
    translator.fail(formatText("the element width of a vector in memory must "
                               "be a power of two, but is {0}",
                               bits));
  return translator.layout.getTypeStoreSize(type);
}

/// Splits `transfer` into the accesses that the hardware would issue, and emits
/// them.
static void emitTransfer(Translator &translator, const Transfer &transfer,
                         bool isStore) {
  unsigned step = transfer.address.space == Space::Shared
                      ? std::clamp(transfer.alignment, 4U, 16U)
                      : 16;
  for (unsigned at = 0; at < transfer.bytes; at += step) {
    Transfer slice = transfer;
    slice.address.offset += at;
    slice.bytes = std::min(step, transfer.bytes - at);
    slice.alignment = at ? 1 : transfer.alignment;
    slice.elements =
        llvm::ArrayRef(transfer.elements).slice(at / 4, (slice.bytes + 3) / 4);
    translator.emit(isStore ? makeStore(std::move(slice))
                            : makeLoad(std::move(slice)));
  }
}

static Transfer describeAccess(Translator &translator,
                               const llvm::Value *pointer, llvm::Type *type,
                               llvm::Align alignment) {
  return {
      {translator.getSpace(pointer->getType()), translator.getElement(pointer)},
      getStoreBytes(translator, type),
      static_cast<unsigned>(std::min<uint64_t>(alignment.value(), 256))};
}

/// Returns the name of the synchronization scope of `instruction`, which is
/// empty for the system scope and for a volatile access.
static StringRef getScopeName(const llvm::Instruction &instruction) {
  return instruction.getContext()
      .getSyncScopeName(llvm::getAtomicSyncScopeID(&instruction)
                            .value_or(llvm::SyncScope::System))
      .value_or("");
}

static bool isWithinWave(StringRef scope) {
  return scope.starts_with("wavefront") || scope.starts_with("singlethread");
}

static Semantics getSemantics(const llvm::Instruction &instruction,
                              llvm::AtomicOrdering ordering) {
  StringRef scope = getScopeName(instruction);
  // The lanes of a wave execute in lockstep.
  if (isWithinWave(scope))
    return {};
  // Without hardware clusters, the cluster scope is the agent's.
  return {llvm::isAcquireOrStronger(ordering),
          llvm::isReleaseOrStronger(ordering),
          scope.starts_with("workgroup") ? MemoryScope::Block
                                         : MemoryScope::Device};
}

static void makeStrong(Translator &translator, Transfer &transfer,
                       const llvm::Instruction &instruction,
                       llvm::AtomicOrdering ordering) {
  transfer.semantics = getSemantics(instruction, ordering);
  translator.program.hasGlobalAtomics |=
      transfer.address.space <= Space::Global;
}

template <typename Access>
static Transfer describeAccess(Translator &translator, const Access &access,
                               llvm::Type *type) {
  Transfer transfer = describeAccess(translator, access.getPointerOperand(),
                                     type, access.getAlign());
  if (!access.isSimple())
    makeStrong(translator, transfer, access, access.getOrdering());
  return transfer;
}

/// Returns `words`, a value of up to 64 bits, as one register.
static Reg joinWords(Translator &translator, const std::vector<Reg> &words) {
  if (words.size() > 2)
    translator.fail("atomics of more than 64 bits are unsupported");
  return {words[0].low, words.size() > 1 ? words[1].low : kZeroSlot};
}

/// `name` is the operation as `atomicrmw` or a buffer intrinsic spells it.
static Action makeUpdate(Translator &translator, Transfer transfer,
                         StringRef name, const llvm::Value *operand) {
  auto op = llvm::StringSwitch<std::optional<AtomicOp>>(name)
                .Cases({"add", "fadd"}, AtomicOp::Add)
                .Cases({"sub", "fsub"}, AtomicOp::Sub)
                .Cases({"min", "smin", "umin", "fmin"}, AtomicOp::Min)
                .Cases({"max", "smax", "umax", "fmax"}, AtomicOp::Max)
                .Case("and", AtomicOp::And)
                .Case("or", AtomicOp::Or)
                .Case("xor", AtomicOp::Xor)
                .Cases({"inc", "uinc_wrap"}, AtomicOp::Increment)
                .Cases({"dec", "udec_wrap"}, AtomicOp::Decrement)
                .Cases({"xchg", "swap"}, AtomicOp::Exchange)
                .Default(std::nullopt);
  llvm::Type *type = operand->getType();
  if (!op || Translator::countElements(type) > 2)
    translator.fail("this atomic operation is unsupported");
  Reg value = joinWords(translator, translator.getWords(operand));
  transfer.elements = {joinWords(translator, translator.defineWords())};
  transfer.elementBytes = transfer.bytes;
  return makeAtomic(
      std::move(transfer), {value}, {},
      getAtomicUpdate(*op, translator.getFormat(type, name.front() != 'u'),
                      Translator::countElements(type) == 2));
}

static void defineCompareAndSwap(Translator &translator,
                                 const llvm::AtomicCmpXchgInst &swap) {
  llvm::Type *type = swap.getCompareOperand()->getType();
  Transfer transfer = describeAccess(translator, swap.getPointerOperand(), type,
                                     swap.getAlign());
  makeStrong(translator, transfer, swap, swap.getMergedOrdering());
  Format format = translator.getFormat(type);
  Reg expected = translator.getExtended(swap.getCompareOperand(), 0, false);
  Reg old = translator.program.addRegister(64);
  transfer.elements = {old};
  transfer.elementBytes = transfer.bytes;
  translator.emit(makeAtomic(
      transfer, {expected}, translator.getElement(swap.getNewValOperand()),
      getAtomicUpdate(AtomicOp::CompareAndSwap, format)));
  Reg succeeded = translator.compute(1, [&](Reg result) {
    return makeCompare(kEqual, kU64, false, result, old, expected);
  });
  Fields fields{{old.low, 0, std::min<uint8_t>(format.bits, 32)}};
  if (format.bits > 32)
    fields.push_back({old.high});
  fields.push_back({succeeded.low, 0, 1});
  translator.define(std::move(fields));
}

static void emitFence(Translator &translator, const llvm::FenceInst &fence) {
  Semantics semantics = getSemantics(fence, fence.getOrdering());
  llvm::MMRAMetadata annotations(fence);
  semantics.isSharedOnly =
      annotations.hasTag("amdgpu-synchronize-as", "local") &&
      !annotations.hasTag("amdgpu-synchronize-as", "global");
  translator.emit([semantics](Warp &warp, LaneMask lanes) {
    warp.ordering.fence(lanes, semantics);
  });
}

bool translateMemory(Translator &translator,
                     const llvm::Instruction &instruction) {
  if (const auto *gep = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction)) {
    definePointerOffset(translator, *gep);
  } else if (llvm::isa<llvm::AddrSpaceCastInst>(instruction)) {
    defineSpaceCast(translator, instruction);
  } else if (const auto *load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
    Transfer transfer = describeAccess(translator, *load, load->getType());
    transfer.elements = translator.defineWords();
    emitTransfer(translator, transfer, false);
  } else if (const auto *store =
                 llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    const llvm::Value *value = store->getValueOperand();
    Transfer transfer = describeAccess(translator, *store, value->getType());
    // The back end stores an i1 as a byte that is 0 or 1.
    transfer.elements =
        value->getType()->isIntegerTy(1)
            ? std::vector{translator.getExtended(value, 0, false)}
            : translator.getWords(value);
    emitTransfer(translator, transfer, true);
  } else if (const auto *update =
                 llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    Transfer transfer = describeAccess(translator, update->getPointerOperand(),
                                       update->getType(), update->getAlign());
    makeStrong(translator, transfer, *update, update->getOrdering());
    translator.emit(makeUpdate(
        translator, transfer,
        llvm::AtomicRMWInst::getOperationName(update->getOperation()),
        update->getValOperand()));
  } else if (const auto *swap =
                 llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
    defineCompareAndSwap(translator, *swap);
  } else if (const auto *fence =
                 llvm::dyn_cast<llvm::FenceInst>(&instruction)) {
    emitFence(translator, *fence);
  } else if (const auto *local =
                 llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
    std::optional<llvm::TypeSize> size =
        local->getAllocationSize(translator.layout);
    if (!size)
      translator.fail("the size of an alloca must be constant");
    uint64_t offset = translator.program.addLocal(size->getKnownMinValue(),
                                                  local->getAlign().value());
    bool isFlat = translator.getSpace(local->getType()) == Space::Generic;
    translator.define(translator.program.getConstant(
        offset + (isFlat ? kLocalWindow : 0), 64));
  } else {
    return false;
  }
  return true;
}

/// A resource has the hardware's layout: 48 bits of base and 16 of stride, the
/// number of bytes, and flags.
static void defineResource(Translator &translator, const llvm::CallInst &call) {
  if (translator.getBits(call.getType()) != 128)
    translator.fail("only resources in address space 8 are supported");
  auto get = [&](unsigned i) {
    return translator.getElement(call.getArgOperand(i));
  };
  Reg base = get(0);
  Reg baseHighAndStride = translator.compute(
      IntegerOp::MulAdd, kU32,
      {get(1), translator.program.getConstant(1 << 16), Reg{base.high}});
  translator.define(
      Fields{{base.low}, {baseHighAndStride.low}, {get(2).low}, {get(3).low}});
}

/// Returns an action that runs `access` at `address` for the lanes in which
/// `bytes` bytes at `wordOffset` past the lane's offset are within the buffer.
/// The other lanes get zero in `result`.
static Action applyRangeCheck(Translator &translator,
                              const llvm::CallInst &call, unsigned first,
                              Reg address, unsigned wordOffset, unsigned bytes,
                              Reg result, Action access) {
  std::vector<Reg> resource = translator.getWords(call.getArgOperand(first));
  Reg laneOffset = translator.getElement(call.getArgOperand(first + 1));
  Reg waveOffset = translator.getElement(call.getArgOperand(first + 2));
  return [=, access = std::move(access)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : SetBits(lanes)) {
      uint64_t base =
          warp.read({resource[0].low, resource[1].low}, lane) & getLowMask(48);
      // The range check excludes the scalar offset.
      uint64_t offset = warp.read(laneOffset, lane) + wordOffset;
      warp.write(address, lane, base + offset + warp.read(waveOffset, lane));
      if (offset + bytes <= warp.read(resource[2], lane))
        continue;
      lanes &= ~(LaneMask{1} << lane);
      warp.write(result, lane, 0);
    }
    if (lanes)
      access(warp, lanes);
  };
}

static bool translateBufferAccess(Translator &translator,
                                  const llvm::CallInst &call, StringRef name) {
  bool isLoad = name == "load";
  llvm::Type *type = isLoad ? call.getType() : call.getArgOperand(0)->getType();
  Transfer transfer{{Space::Global, translator.program.addRegister(64)}};
  if (name.consume_front("atomic.")) {
    transfer.bytes = transfer.alignment = getStoreBytes(translator, type);
    makeStrong(translator, transfer, call, llvm::AtomicOrdering::Monotonic);
    Action update =
        makeUpdate(translator, transfer, name, call.getArgOperand(0));
    translator.emit(applyRangeCheck(
        translator, call, 1, transfer.address.base, 0, transfer.bytes,
        joinWords(translator, translator.getWords(&call)), std::move(update)));
    return true;
  }
  if (!isLoad && name != "store")
    return false;
  // Each word is checked on its own.
  unsigned total = getStoreBytes(translator, type);
  unsigned wordOffset = 0;
  for (Reg word : isLoad ? translator.defineWords()
                         : translator.getWords(call.getArgOperand(0))) {
    transfer.bytes = std::min(total - wordOffset, 4U);
    transfer.elements = {word};
    translator.emit(applyRangeCheck(
        translator, call, isLoad ? 0 : 1, transfer.address.base, wordOffset,
        transfer.bytes, isLoad ? word : Reg{kSinkSlot},
        isLoad ? makeLoad(transfer) : makeStore(transfer)));
    wordOffset += 4;
  }
  return true;
}

static void translateMaskedAccess(Translator &translator,
                                  const llvm::CallInst &call, bool isStore) {
  unsigned first = isStore ? 1 : 0;
  llvm::Type *type =
      isStore ? call.getArgOperand(0)->getType() : call.getType();
  Transfer transfer = describeAccess(translator, call.getArgOperand(first),
                                     type->getScalarType(), llvm::Align());
  transfer.elementBytes = transfer.bytes;
  auto makeAccess = [&](unsigned i, Reg element) -> Action {
    Transfer elementTransfer = transfer;
    elementTransfer.address.offset = int64_t{i} * elementTransfer.bytes;
    elementTransfer.elements = {element};
    return [mask = translator.getElement(call.getArgOperand(first + 1), i),
            access = isStore ? makeStore(elementTransfer)
                             : makeLoad(elementTransfer)](Warp &warp,
                                                          LaneMask lanes) {
      access(warp, lanes & warp.getTrueLanes(mask.low));
    };
  };
  if (!isStore)
    return translator.defineElements([&](unsigned i, Reg result) {
      translator.emit(
          makeConvert({kU64, kU64}, result,
                      translator.getElement(call.getArgOperand(2), i)));
      return makeAccess(i, result);
    });
  for (unsigned i = 0; i < Translator::countElements(type); ++i)
    translator.emit(
        makeAccess(i, translator.getElement(call.getArgOperand(0), i)));
}

/// `memcpy` and `memset`, a byte at a time.
static void translateMemcpyOrMemset(Translator &translator,
                                    const llvm::CallInst &call, bool isCopy) {
  auto getAddress = [&](unsigned i) {
    const llvm::Value *pointer = call.getArgOperand(i);
    return Address{translator.getSpace(pointer->getType()),
                   translator.getElement(pointer)};
  };
  Address to = getAddress(0);
  Address from =
      isCopy ? getAddress(1)
             : Address{.base = translator.getElement(call.getArgOperand(1))};
  Reg size = translator.getExtended(call.getArgOperand(2), 0, false);
  translator.emit(forEachLane([=](Warp &warp, unsigned lane) {
    for (uint64_t at = 0; at < warp.read(size, lane); ++at) {
      uint64_t source = from.read(warp, lane);
      std::byte value = isCopy ? *MemoryPort(warp, false, 1)
                                      .read(lane, from.space, source + at, 1)
                               : static_cast<std::byte>(source);
      MemoryPort(warp, true, 1)
          .write(lane, to.space, to.read(warp, lane) + at, {&value, 1});
    }
  }));
}

bool translateMemoryIntrinsic(Translator &translator,
                              const llvm::CallInst &call, StringRef name) {
  if (name.consume_front("raw.ptr.buffer.") ||
      name.consume_front("raw.buffer."))
    return translateBufferAccess(translator, call, name);
  if (name == "make.buffer.rsrc")
    defineResource(translator, call);
  else if (name == "masked.load" || name == "masked.store")
    translateMaskedAccess(translator, call, name == "masked.store");
  else if (name == "memcpy" || name == "memset")
    translateMemcpyOrMemset(translator, call, name == "memcpy");
  else
    return false;
  return true;
}

} // namespace tilecore::sim::amdgpu
