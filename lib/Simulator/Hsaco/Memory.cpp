//===- Memory.cpp - Scalar, vector and LDS memory instructions ------------===//
//
// The HSA runtime enables unaligned accesses, so only atomics and scalar loads
// must be aligned.
//
//===----------------------------------------------------------------------===//

#include "Hsaco/Decoder.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace tilecore::sim::hsaco {

using Kind = Operand::Kind;

namespace {
/// The meaning of the words of a mnemonic.
struct MemoryOpcode {
  enum class Verb : uint8_t { None, Load, Store, Atomic };

  bool parseWord(StringRef word, Family family);
  bool parseType(StringRef word, Family family);
  unsigned getBytes() const {
    return type.bits / 8 * elementCount * (isPacked ? 2 : 1);
  }

  /// "s", "ds", "global", "flat", "scratch" or "buffer".
  StringRef segment;
  Verb verb = Verb::None;
  AtomicOp atomicOp = AtomicOp::Add;
  Format type = kU32;
  unsigned elementCount = 1;
  /// For an LDS access with two addresses: their unit in elements.
  unsigned pairStride = 0;
  /// The access is to one half of a register, and which.
  bool isHalf = false, isHigh = false;
  bool isPacked = false, returnsValue = false, writesLds = false;
};

/// A vector memory instruction that is being decoded.
class VectorAccess {
public:
  VectorAccess(Decoder &decoder, const MemoryOpcode &opcode)
      : decoder(decoder), opcode(opcode) {}

  void decode();

private:
  void takeCachePolicy();
  void countOperation();
  Address takeAddress();
  Address takeBufferAddress();
  void takeData(const Operand &data);
  void takeAtomicData(const Operand &data);
  void emitAccess(const Transfer &access);
  void emitLoadToLds();

  Decoder &decoder;
  MemoryOpcode opcode;
  Transfer transfer;
  /// For a buffer: the number of bytes in range at each lane's address.
  std::optional<Reg> availableBytes;
  /// The operands of an atomic.
  Reg first, second;
};
} // namespace

using Verb = MemoryOpcode::Verb;

bool MemoryOpcode::parseType(StringRef word, Family family) {
  word = llvm::StringSwitch<StringRef>(word)
             .Cases({"byte", "ubyte"}, "u8")
             .Case("sbyte", "i8")
             .Cases({"short", "ushort"}, "u16")
             .Case("sshort", "i16")
             .Case("dword", "u32")
             .Default(word);
  if (std::optional<Format> parsed = hsaco::parseType(word, family)) {
    type = *parsed;
    return true;
  }
  if (word.consume_front("dwordx"))
    return !word.getAsInteger(10, elementCount);
  unsigned bits = 0;
  if (!word.consume_front("b") || word.getAsInteger(10, bits))
    return false;
  elementCount = bits / 32;
  return true;
}

bool MemoryOpcode::parseWord(StringRef word, Family family) {
  auto op =
      llvm::StringSwitch<std::optional<AtomicOp>>(word)
          .Case("add", AtomicOp::Add)
          .Case("sub", AtomicOp::Sub)
          .Cases({"min", "smin", "umin"}, AtomicOp::Min)
          .Cases({"max", "smax", "umax"}, AtomicOp::Max)
          .Case("and", AtomicOp::And)
          .Case("or", AtomicOp::Or)
          .Case("xor", AtomicOp::Xor)
          .Case("inc", AtomicOp::Increment)
          .Case("dec", AtomicOp::Decrement)
          .Cases({"swap", "wrxchg", "storexchg"}, AtomicOp::Exchange)
          .Cases({"cmpswap", "cmpst", "cmpstore"}, AtomicOp::CompareAndSwap)
          .Default(std::nullopt);
  if (op) {
    verb = Verb::Atomic;
    atomicOp = *op;
    type.isSigned = word == "smin" || word == "smax";
    return true;
  }
  bool isLoad = word.consume_front("load") || word.consume_front("read");
  if (isLoad || word.consume_front("store") || word.consume_front("write")) {
    verb = isLoad ? Verb::Load : Verb::Store;
    if (word.empty())
      return true;
  }
  if (word == "2" || word == "2addr")
    pairStride = 1;
  else if (word == "2st64" || word == "stride64")
    pairStride = 64;
  else if (word == "x2")
    type.bits = 64;
  else if (word == "d16")
    isHalf = true;
  else if (word == "hi")
    isHigh = true;
  else if (word == "pk")
    isPacked = true;
  else if (word == "rtn")
    returnsValue = true;
  else if (word == "lds")
    writesLds = true;
  else
    return word == "atomic" || word == "num" || parseType(word, family);
  return true;
}

/// Compilers widen a scalar load to a size that the instruction set has, so the
/// bytes after the first may be past the end of a buffer.
static void readScalarMemory(Warp &warp, uint64_t address,
                             std::span<std::byte> data) {
  size_t size = data.size();
  if (classifyAddress(address) == Space::Global)
    while (size > 1 && !warp.launch.memory.getForRead(address, size))
      --size;
  std::ranges::fill(data, std::byte{0xFF});
  MemoryPort port(warp, false, std::min<size_t>(data.size(), 4));
  std::memcpy(data.data(), port.read(0, Space::Generic, address, size), size);
  warp.recordProgress();
}

static void decodeScalarLoad(Decoder &decoder, const MemoryOpcode &opcode) {
  std::vector<Reg> results = decoder.writeWords(decoder.takeOperand());
  Reg base = decoder.read(decoder.takeOperand(), kU64);
  const Operand &offset = decoder.takeOperand();
  Reg offsetRegister =
      decoder.read(offset, offset.isConstant() ? getSignedType(64) : kU32);
  int64_t immediate = decoder.takeNumber("offset");
  for (StringRef name : {"glc", "dlc", "th", "scope"})
    decoder.takeFlag(name);
  decoder.execution.counters.add(WaitCounter::Scalar);
  decoder.execution.counters.isOrdered = false;
  decoder.emit(
      [=, type = opcode.type, bytes = opcode.getBytes()](Warp &warp, LaneMask) {
        std::array<uint32_t, 16> words{};
        readScalarMemory(
            warp, warp.read(base, 0) + warp.read(offsetRegister, 0) + immediate,
            std::as_writable_bytes(std::span(words)).first(bytes));
        for (auto [result, word] : llvm::zip(results, words))
          writeScalar(warp, result, extendBits(word, type.bits, type.isSigned));
      });
}

/// Returns the scope of the caches that the current instruction bypasses or
/// invalidates, if it has a modifier for one.
static std::optional<MemoryScope> takeScope(Decoder &decoder) {
  bool isSc0 = decoder.takeFlag("sc0"), isSc1 = decoder.takeFlag("sc1");
  std::optional<StringRef> scope = decoder.takeModifier("scope");
  if (isSc1 || scope == "SCOPE_DEV" || scope == "SCOPE_SYS")
    return MemoryScope::Device;
  return isSc0 || scope ? std::optional(MemoryScope::Block) : std::nullopt;
}

/// An access that bypasses a cache is atomic or volatile. The waits before it
/// decide what it releases, and the invalidations after it what it acquires.
void VectorAccess::takeCachePolicy() {
  bool isGlc = decoder.takeFlag("glc"), isSlc = decoder.takeFlag("slc"),
       isDlc = decoder.takeFlag("dlc"), isNt = decoder.takeFlag("nt");
  StringRef hint = decoder.takeModifier("th").value_or("");
  std::optional<MemoryScope> scope = takeScope(decoder);
  bool isLds = opcode.segment == "ds", mayBeWeak = false;
  if (opcode.verb == Verb::Atomic) {
    opcode.returnsValue |=
        isGlc || decoder.takeFlag("sc0") || hint.ends_with("RETURN");
    // Before gfx12, every global atomic executes in L2.
    scope = isLds || decoder.family == Family::Rdna4
                ? scope.value_or(MemoryScope::Block)
                : MemoryScope::Device;
  } else if (opcode.verb == Verb::Load && isGlc) {
    scope = MemoryScope::Device;
  } else if (opcode.verb == Verb::Store && decoder.family == Family::Rdna3 &&
             !isLds) {
    // Stores write through, so an atomic store has no modifier.
    scope = MemoryScope::Device;
    mayBeWeak = !isDlc || isSlc;
  } else if (isNt) {
    scope.reset();
  }
  if (!scope || opcode.segment == "scratch")
    return;
  transfer.semantics =
      Semantics{.acquire = isLds, .scope = *scope, .mayBeWeak = mayBeWeak};
  decoder.program.hasGlobalAtomics |= !isLds && !mayBeWeak;
  if (opcode.verb != Verb::Load)
    decoder.emit([mayBeWeak, release = makeRelease(decoder)](Warp &warp,
                                                             LaneMask lanes) {
      if (!mayBeWeak || warp.program.hasGlobalAtomics)
        release(warp, lanes);
    });
}

static Action makeAcquire(MemoryScope scope) {
  return [scope](Warp &warp, LaneMask) {
    warp.ordering.fence(warp.live, {.acquire = true, .scope = scope});
  };
}

void VectorAccess::countOperation() {
  CounterUse &counters = decoder.execution.counters;
  if (opcode.segment == "ds" || opcode.segment == "flat")
    counters.add(WaitCounter::Lds);
  if (opcode.segment != "ds")
    counters.add(opcode.verb == Verb::Load || opcode.returnsValue ||
                         isCdna(decoder.family)
                     ? WaitCounter::Load
                     : WaitCounter::Store);
  counters.isOrdered =
      opcode.segment != "flat" || decoder.family == Family::Rdna4;
}

/// RDNA4 ISA 9.4.1 and CDNA3 ISA 9.1.5, for buffers that are not swizzled.
Address VectorAccess::takeBufferAddress() {
  bool hasIndex = decoder.takeFlag("idxen"),
       hasOffset = decoder.takeFlag("offen");
  Reg vector = decoder.read(decoder.takeOperand(), kU64);
  Reg index = hasIndex ? Reg{vector.low} : Reg{};
  Reg laneOffset = hasOffset ? Reg{hasIndex ? vector.high : vector.low} : Reg{};
  std::vector<Reg> resource = decoder.readWords(decoder.takeOperand());
  Reg waveOffset = decoder.read(decoder.takeOperand(), kU32);
  Reg address = decoder.addTemporary(64), available = decoder.addTemporary();
  availableBytes = available;
  decoder.emit([=, immediate = decoder.takeNumber("offset"),
                isCdnaBuffer = isCdna(decoder.family)](Warp &warp,
                                                       LaneMask lanes) {
    uint64_t base = warp.read({resource[0].low, resource[1].low}, 0);
    int64_t stride = extractBits(base, 48, 14);
    int64_t recordCount = warp.read(resource[2], 0);
    uint32_t flags = warp.read(resource[3], 0);
    if (lanes && (base >> 62 || extractBits(flags, 23, 1)))
      warp.fail("descriptor", "swizzled buffers and ADD_TID are unsupported");
    int64_t scalarOffset = warp.read(waveOffset, 0);
    unsigned checkMode = extractBits(flags, 28, 2);
    if (isCdnaBuffer)
      checkMode = stride && hasIndex ? 0 : 3;
    for (unsigned lane : SetBits(lanes)) {
      int64_t record = warp.read(index, lane);
      int64_t offset = (warp.read(laneOffset, lane) + immediate) & UINT32_MAX;
      warp.write(address, lane,
                 (base & getLowMask(48)) + scalarOffset + record * stride +
                     offset);
      int64_t bytes = recordCount - offset - (isCdnaBuffer ? 0 : scalarOffset);
      if (checkMode < 3 && (checkMode == 2 ? 0 : record) >= recordCount)
        bytes = 0;
      else if (checkMode < 3)
        bytes = checkMode ? UINT32_MAX : stride - offset;
      warp.write(available, lane, std::max<int64_t>(bytes, 0));
    }
  });
  return {Space::Global, address};
}

/// Takes the vector address, and then the last operand if it is a scalar base.
Address VectorAccess::takeAddress() {
  if (opcode.segment == "buffer")
    return takeBufferAddress();
  // Kernel arguments can be read as global memory.
  Space space = llvm::StringSwitch<Space>(opcode.segment)
                    .Case("ds", Space::Shared)
                    .Case("scratch", Space::Local)
                    .Case("global", opcode.verb == Verb::Load ? Space::Generic
                                                              : Space::Global)
                    .Default(Space::Generic);
  Reg base = decoder.read(decoder.takeOperand(), kU64);
  const Operand &last = decoder.statement.operands.back();
  if (last.kind == Kind::Scalar)
    base =
        decoder.compute(IntegerOp::Add, kU64, {base, decoder.read(last, kU64)});
  else if (opcode.pairStride)
    base = decoder.compute(IntegerOp::Or, kU32, {base});
  return {space, base, decoder.takeNumber("offset")};
}

/// Sets the elements of a load or a store.
void VectorAccess::takeData(const Operand &data) {
  Halves halves = opcode.isHigh ? Halves::High : Halves::Low;
  if (opcode.verb == Verb::Store) {
    llvm::append_range(
        transfer.elements,
        decoder.readWords(data, transfer.bytes < 4 ? halves : Halves::Both));
    if (opcode.isHigh)
      transfer.elements = {decoder.compute(
          IntegerOp::ShiftRight, kU32,
          {transfer.elements.front(), decoder.program.getConstant(16)})};
  } else if (opcode.isHalf) {
    transfer.elements = {decoder.addTemporary()};
  } else {
    transfer.elements = decoder.writeWords(data);
  }
}

void VectorAccess::takeAtomicData(const Operand &data) {
  std::vector<Reg> words = decoder.readWords(data);
  bool isSwap = opcode.atomicOp == AtomicOp::CompareAndSwap;
  if (isSwap && opcode.segment == "ds")
    llvm::append_range(words, decoder.readWords(decoder.takeOperand()));
  size_t count = transfer.bytes / 4;
  auto join = [&](size_t at) {
    return Reg{words[at].low, count > 1 ? words[at + 1].low : kZeroSlot};
  };
  first = join(0);
  if (isSwap)
    second = join(count);
  // Only CDNA's LDS instruction takes the expected value first.
  if (isSwap && !(opcode.segment == "ds" && isCdna(decoder.family)))
    std::swap(first, second);
  Operand result = decoder.getOperand(0);
  result.count = count;
  transfer.elements = {opcode.returnsValue ? decoder.write(result)
                                           : Reg{kSinkSlot}};
  transfer.elementBytes = transfer.alignment = transfer.bytes;
}

/// Returns the lanes of `lanes` in which `reg` is at least `minimum`.
static LaneMask selectLanes(Warp &warp, LaneMask lanes, Reg reg,
                            unsigned minimum) {
  for (unsigned lane : SetBits(lanes))
    lanes &= ~(LaneMask{warp.read(reg, lane) < minimum} << lane);
  return lanes;
}

/// Completes a buffer access for `lanes`, in which it is not wholly in range.
/// Each word is checked on its own, and reads as zero if it is out of range.
static void accessPartially(Warp &warp, LaneMask lanes,
                            const Transfer &transfer, Reg available,
                            Verb verb) {
  for (auto [index, element] : llvm::enumerate(transfer.elements)) {
    if (verb != Verb::Store)
      for (unsigned lane : SetBits(lanes))
        warp.write(element, lane, 0);
    LaneMask inRange = selectLanes(warp, lanes, available, 4 * index + 4);
    if (!inRange || verb == Verb::Atomic)
      continue;
    Transfer word = transfer;
    word.address.offset += 4 * index;
    word.bytes = 4;
    word.elements = {element};
    (verb == Verb::Load ? makeLoad : makeStore)(std::move(word))(warp, inRange);
  }
}

void VectorAccess::emitAccess(const Transfer &access) {
  Action action;
  if (opcode.verb == Verb::Atomic)
    action = makeAtomic(
        access, {first}, second,
        getAtomicUpdate(opcode.atomicOp, opcode.type, opcode.isPacked));
  else
    action = opcode.verb == Verb::Load ? makeLoad(access) : makeStore(access);
  // Waves that share a cache need no invalidation to acquire from one another.
  if (access.semantics && opcode.verb != Verb::Store &&
      decoder.state.sharesVectorCache)
    action = makeSequence({std::move(action), makeAcquire(MemoryScope::Block)});
  if (!availableBytes)
    return decoder.emit(
        [action = std::move(action)](Warp &warp, LaneMask lanes) {
          if (lanes)
            action(warp, lanes);
        });
  decoder.emit([action = std::move(action), access, available = *availableBytes,
                verb = opcode.verb](Warp &warp, LaneMask lanes) {
    LaneMask inRange = selectLanes(warp, lanes, available, access.bytes);
    if (inRange)
      action(warp, inRange);
    if (inRange != lanes)
      accessPartially(warp, lanes & ~inRange, access, available, verb);
  });
}

/// Each lane writes a word at M0 plus the immediate offset plus 4 * its index.
void VectorAccess::emitLoadToLds() {
  decoder.emit([value = transfer.elements.front(),
                m0 = decoder.read({Kind::Scalar, kM0}, kU32),
                offset = decoder.takeNumber("offset")](Warp &warp,
                                                       LaneMask lanes) {
    MemoryPort port(warp, true, 4);
    port.accessor.access.unit = Unit::AsyncCopy;
    port.accessor.access.agent = warp.getAgent(warp.asyncCopies);
    port.accessor.access.time = warp.waitCounters.getNextLoad();
    for (unsigned lane : SetBits(lanes))
      port.write(lane, Space::Shared,
                 warp.read(m0, 0) + offset + uint64_t{4} * lane,
                 std::as_bytes(std::span(warp.getLanes(value.low) + lane, 1)));
    port.finish();
  });
}

void VectorAccess::decode() {
  opcode.writesLds |= decoder.takeFlag("lds");
  takeCachePolicy();
  countOperation();
  transfer.bytes = opcode.getBytes();
  transfer.signExtend = opcode.type.isSigned;
  // A result is the first operand, and so are the data of a buffer instruction.
  bool isLoad = opcode.verb == Verb::Load,
       isBuffer = opcode.segment == "buffer";
  decoder.nextOperand =
      (isLoad || isBuffer || opcode.returnsValue) && !opcode.writesLds;
  transfer.address = takeAddress();
  if (opcode.writesLds) {
    transfer.elements = {decoder.addTemporary()};
    emitAccess(transfer);
    return emitLoadToLds();
  }
  const Operand &data =
      isLoad || isBuffer ? decoder.getOperand(0) : decoder.takeOperand();
  if (opcode.verb == Verb::Atomic)
    takeAtomicData(data);
  else
    takeData(data);
  if (opcode.pairStride) {
    if (!isLoad)
      takeData(decoder.takeOperand());
    for (size_t index : {0, 1}) {
      Transfer part = transfer;
      part.address.offset = decoder.takeNumber(index ? "offset1" : "offset0") *
                            opcode.pairStride * transfer.bytes;
      part.elements =
          llvm::ArrayRef(transfer.elements)
              .slice(index * transfer.bytes / 4, transfer.bytes / 4);
      emitAccess(part);
    }
    return;
  }
  emitAccess(transfer);
  if (!isLoad || !opcode.isHalf)
    return;
  // With ECC, as on CDNA, the other half of the register becomes zero.
  bool preserves = !isCdna(decoder.family);
  Halves half = opcode.isHigh ? Halves::High : Halves::Low;
  Reg result = decoder.write(data, preserves ? half : Halves::Both);
  decoder.emit(forEachLane([=, value = transfer.elements.front(),
                            shift = opcode.isHigh ? 16 : 0](Warp &warp,
                                                            unsigned lane) {
    uint32_t kept =
        preserves ? warp.read(result, lane) & 0xFFFF0000 >> shift : 0;
    warp.write(result, lane, kept | (warp.read(value, lane) & 0xFFFF) << shift);
  }));
}

/// Caches are not modelled. An invalidation is an acquire fence, and CDNA's
/// write-back of L2 is a release fence once a wait has completed it.
static bool decodeCacheControl(Decoder &decoder, StringRef name) {
  if (llvm::is_contained({"global_inv", "buffer_inv", "buffer_wbl2"}, name))
    decoder.execution.counters.add(WaitCounter::Load);
  else if (name == "global_wb" || name == "global_wbinv")
    decoder.execution.counters.add(WaitCounter::Store);
  else if (name != "buffer_gl0_inv" && name != "buffer_gl1_inv")
    return false;
  MemoryScope scope = takeScope(decoder).value_or(
      name == "buffer_gl1_inv" ? MemoryScope::Device : MemoryScope::Block);
  if (name.ends_with("inv"))
    decoder.emit(makeAcquire(scope));
  else if (name == "buffer_wbl2" && scope == MemoryScope::Device)
    decoder.emit([flag = decoder.isWriteBackPending](Warp &warp, LaneMask) {
      warp.write(flag, 0, true);
    });
  decoder.ignoreModifiers();
  return true;
}

bool decodeMemory(Decoder &decoder) {
  if (decodeCacheControl(decoder, decoder.statement.name))
    return true;
  auto [segment, rest] = decoder.statement.name.split('_');
  if (segment == "s"
          ? !rest.starts_with("load_")
          : !llvm::is_contained({"ds", "global", "flat", "scratch", "buffer"},
                                segment))
    return false;
  MemoryOpcode opcode{segment};
  for (StringRef word : llvm::split(rest, '_'))
    if (!opcode.parseWord(word, decoder.family))
      return false;
  if (opcode.verb == Verb::None ||
      (opcode.verb == Verb::Atomic && opcode.pairStride))
    return false;
  if (segment == "s")
    decodeScalarLoad(decoder, opcode);
  else
    VectorAccess(decoder, opcode).decode();
  return true;
}

} // namespace tilecore::sim::hsaco
