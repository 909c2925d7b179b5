//===- LoadStore.cpp - Loads, stores, atomics and address conversions -----===//
//
// PTX 9.7.9.8 to 9.7.9.24, and 9.7.13.5 to 9.7.13.7.
//
//===----------------------------------------------------------------------===//

#include "Engine/Lanewise.h"
#include "Engine/Mbarrier.h"
#include "Ptx/Decoders.h"

namespace tilecore::sim::ptx {

/// Consumes the vector size and the type. A 128-bit element counts as two
/// 64-bit elements.
static Type takeElements(Statement &statement, Transfer &transfer) {
  unsigned count =
      1U << (statement.takeAny({"v1", "v2", "v4", "v8"}).value_or(0));
  Type type = statement.takeType();
  transfer.bytes = transfer.alignment = count * type.getBits() / 8;
  transfer.elementBytes = std::min(type.getBits() / 8, 8U);
  transfer.signExtend = !type.format.isFloat() && type.format.isSigned;
  if (type.format.bits < 8 || transfer.bytes > Transfer::kMaxBytes)
    statement.fail(formatText(
        "an access must have elements of at least 8 bits and at most {0} bytes "
        "in total, but has {1} bits and {2} bytes",
        Transfer::kMaxBytes, unsigned{type.format.bits}, transfer.bytes));
  return type;
}

static size_t countElements(const Transfer &transfer) {
  return transfer.bytes / transfer.elementBytes;
}

static Space takeAccessKind(Statement &statement, Transfer &transfer) {
  statement.dropCacheHints();
  statement.takeAny({"weak", "mmio"});
  bool isStrong = statement.takeQualifier("volatile") ||
                  statement.hasSemantics() || statement.opcode == "atom" ||
                  statement.opcode == "red";
  Semantics semantics = statement.takeSemantics({.scope = MemoryScope::Device});
  if (isStrong)
    transfer.semantics = semantics;
  Space space = statement.takeSpace().value_or(Space::Generic);
  statement.program.hasGlobalAtomics |=
      transfer.semantics && space <= Space::Global;
  return space;
}

static Action decodeLoad(Statement &statement) {
  Transfer transfer;
  Space space = takeAccessKind(statement, transfer);
  takeElements(statement, transfer);
  transfer.elements = statement.takeResults(countElements(transfer));
  transfer.address = statement.takeAddress(space);
  return makeLoad(std::move(transfer));
}

/// "st.async" and "red.async": `update`, if any, combines with the old value.
static Action makeAsyncStore(Statement &statement, const Transfer &transfer,
                             const AtomicUpdate &update) {
  statement.requireTarget(90);
  statement.requireQualifier("mbarrier::complete_tx::bytes");
  Address mbarrier = statement.takeAddress(transfer.address.space);
  return forEachLane([=](Warp &warp, unsigned lane) {
    auto [block, offset] = locateShared(warp, transfer.address, lane);
    checkAlignment(warp, offset, transfer.alignment, "the address");
    Mbarrier &barrier =
        Mbarrier::find(warp, locateShared(warp, mbarrier, lane), true);
    Accessor accessor = barrier.getCopyAccessor(warp, LaneMask{1} << lane,
                                                Unit::AsyncStore, true);
    accessor.readsData = accessor.access.isStrong = update != nullptr;
    std::byte *to = block->accessShared(accessor, offset, transfer.bytes);
    auto data = packElements(warp, transfer, lane);
    if (update)
      reduceBytes(update, transfer.elementBytes, to, data.data(),
                  transfer.bytes);
    else
      std::memcpy(to, data.data(), transfer.bytes);
    warp.addCount(Counter::SharedWritten, transfer.bytes);
    barrier.scheduleCompleteTx(accessor, transfer.bytes);
  });
}

/// "st.bulk" zeroes shared memory.
static Action decodeBulkStore(Statement &statement) {
  statement.takeQualifier("weak");
  Address address =
      statement.takeAddress(statement.takeSpace().value_or(Space::Generic));
  Reg size = statement.takeSource(kU64);
  if (int64_t value = statement.takeImmediate())
    statement.fail(formatText("initval must be 0, but is {0}", value));
  return forEachLane([=](Warp &warp, unsigned lane) {
    auto [block, offset] = locateShared(warp, address, lane);
    uint32_t bytes = warp.read(size, lane);
    checkAlignment(warp, offset | bytes, 8, "the address and the size");
    Accessor accessor(warp, LaneMask{1} << lane, true);
    accessor.access.tag = lane;
    std::memset(block->accessShared(accessor, offset, bytes), 0, bytes);
    warp.addCount(Counter::SharedWritten, bytes);
  });
}

static Action decodeStore(Statement &statement) {
  if (statement.takeQualifier("bulk"))
    return decodeBulkStore(statement);
  Transfer transfer;
  Space space = takeAccessKind(statement, transfer);
  Type type = takeElements(statement, transfer);
  transfer.address = statement.takeAddress(space);
  transfer.elements =
      statement.takeSources(countElements(transfer), type.format);
  if (statement.takeQualifier("async"))
    return makeAsyncStore(statement, transfer, {});
  return makeStore(std::move(transfer));
}

AtomicOp takeAtomicOp(Statement &statement) {
  unsigned index = statement.takeOne(
      {"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  // PTX has no `AtomicOp::Sub`.
  return static_cast<AtomicOp>(index + (index > 0));
}

bool isReductionDefined(AtomicOp op, Format format) {
  bool isMinOrMax = op == AtomicOp::Min || op == AtomicOp::Max;
  if (format.isFloat())
    return format.bits >= 16 &&
           (op == AtomicOp::Add || (isMinOrMax && format.bits == 16));
  if (op == AtomicOp::Increment || op == AtomicOp::Decrement)
    return format == kU32;
  if (op == AtomicOp::Add && format == getSignedType(64))
    return false;
  return op < AtomicOp::Exchange && (format.bits == 32 || format.bits == 64);
}

/// Checks the operation, type and vector size of `atom` or `red`.
static void checkAtomicForm(Statement &statement, AtomicOp op, Type type,
                            const Transfer &transfer, Space space) {
  Format format = type.format;
  bool isVector = 8 * transfer.bytes > type.getBits();
  bool isDefined = isReductionDefined(op, format) && format != kTf32;
  if (op >= AtomicOp::Exchange)
    isDefined = statement.opcode == "atom" && !format.isFloat() &&
                format.bits >= (op == AtomicOp::Exchange ? 32 : 16);
  if (format.isFloat() && op != AtomicOp::Add && !isVector)
    statement.fail("the only scalar floating-point operation is .add");
  if (!isDefined ||
      (type.count > 1 && (!format.isFloat() || format.bits != 16)))
    statement.fail("the operation is not defined for the type");
  if (isVector && (!format.isFloat() || format.bits > 32 ||
                   transfer.bytes > 16 || space > Space::Global))
    statement.fail("a vector atomic requires at most 16 bytes of f16, bf16 or "
                   "f32 in global memory");
  if (isVector || format == kBf16 || format.bits == 128)
    statement.requireTarget(90);
}

/// Consumes `.noftz`, and returns true if subnormals are flushed to zero.
static bool takeFlushMode(Statement &statement, Format format, Space space) {
  if (format == kF16 || format == kBf16)
    statement.requireQualifier("noftz");
  if (format != kF32)
    return false;
  if (!statement.takeQualifier("noftz"))
    return space <= Space::Global;
  statement.requireTarget(90);
  return false;
}

/// A 128-bit compare-and-swap is a load and, if that matches, an exchange.
static Action decodeWideCompareAndSwap(Statement &statement,
                                       Transfer transfer) {
  std::vector<Reg> expected = statement.takeSources(2, kU64);
  std::vector<Reg> desired = statement.takeSources(2, kU64);
  // A result register may also be an operand.
  std::vector<Reg> old{statement.program.addRegister(64),
                       statement.program.addRegister(64)};
  std::vector<Reg> results = std::exchange(transfer.elements, old);
  Action exchange = makeAtomic(transfer, desired, {},
                               getAtomicUpdate(AtomicOp::Exchange, kU64));
  return forEachLane([=, load = makeLoad(transfer)](Warp &warp, unsigned lane) {
    auto readValue = [&](Reg reg) { return warp.read(reg, lane); };
    load(warp, LaneMask{1} << lane);
    if (std::ranges::equal(old, expected, {}, readValue, readValue))
      exchange(warp, LaneMask{1} << lane);
    for (unsigned half = 0; half < 2; ++half)
      warp.write(results[half], lane, readValue(old[half]));
  });
}

static Action decodeAtomic(Statement &statement) {
  Transfer transfer;
  Space space = takeAccessKind(statement, transfer);
  AtomicOp op = takeAtomicOp(statement);
  Type type = takeElements(statement, transfer);
  checkAtomicForm(statement, op, type, transfer, space);
  size_t count = countElements(transfer);
  transfer.elements = statement.opcode == "atom"
                          ? statement.takeResults(count)
                          : std::vector(count, Reg{kSinkSlot});
  transfer.address = statement.takeAddress(space);
  if (type.format.bits == 128) {
    if (op == AtomicOp::CompareAndSwap)
      return decodeWideCompareAndSwap(statement, std::move(transfer));
    type.format = kU64;
  }
  std::vector<Reg> operands = statement.takeSources(count, type.format);
  Reg second = op == AtomicOp::CompareAndSwap
                   ? statement.takeSource(type.format)
                   : Reg{};
  AtomicUpdate update =
      getAtomicUpdate(op, type.format, type.count > 1,
                      takeFlushMode(statement, type.format, space));
  if (!statement.takeQualifier("async"))
    return makeAtomic(std::move(transfer), std::move(operands), second, update);
  transfer.elements = operands;
  return makeAsyncStore(statement, transfer, update);
}

static Space takeRequiredSpace(Statement &statement) {
  if (std::optional<Space> space = statement.takeSpace())
    return *space;
  statement.fail("the state space is missing");
}

static Action decodeAddressConversion(Statement &statement) {
  bool toSpace = statement.takeQualifier("to");
  uint64_t window = getWindow(takeRequiredSpace(statement));
  statement.takeOne({"u32", "u64"});
  Reg result = statement.takeResult();
  return makeInteger(
      toSpace ? IntegerOp::Sub : IntegerOp::Add, kU64, result,
      {statement.takeSource(kU64), statement.program.getConstant(window, 64)});
}

static Action decodeSpaceTest(Statement &statement) {
  Space space = takeRequiredSpace(statement);
  Reg result = statement.takeResult();
  Reg pointer = statement.takeSource(kU64);
  return forEachLane([=](Warp &warp, unsigned lane) {
    uint64_t address = warp.read(pointer, lane);
    Space actual = classifyAddress(address);
    bool isLocalBlock =
        actual == Space::SharedCluster &&
        extractBits(address, Block::kRankShift, 8) == warp.block.rank;
    warp.write(result, lane,
               space == Space::Shared ? isLocalBlock : actual == space);
  });
}

static Action decodeRankOfAddress(Statement &statement) {
  statement.requireTarget(90);
  statement.takeQualifier("shared::cluster");
  statement.takeOne({"u32", "u64"});
  Reg result = statement.takeResult();
  Reg pointer = statement.takeSource(kU64);
  if (statement.opcode == "getctarank")
    return makeLanewise<uint32_t>(result, {pointer}, [](uint32_t address) {
      return address >> Block::kRankShift;
    });
  return makeLanewise<uint64_t, uint8_t>(
      result, {pointer, statement.takeSource()},
      [](uint64_t address, uint8_t rank) {
        return (address & ~(uint64_t{0xFF} << Block::kRankShift)) |
               uint64_t{rank} << Block::kRankShift;
      });
}

/// Prefetches and cache policies change no value.
static Action decodeCacheControl(Statement &statement) {
  Action action = makeNop();
  if (statement.opcode == "createpolicy")
    action = makeConvert({kU64, kU64}, statement.takeResult(), {});
  statement.takeSpace();
  while (
      statement.takePrefixed("L") ||
      statement.takeAny({"tensormap", "fractional", "range", "cvt", "b64"})) {
  }
  while (statement.hasOperand())
    statement.takeOperand();
  return action;
}

void addMemoryDecoders(DecoderTable &table) {
  table["ld"] = table["ldu"] = decodeLoad;
  table["st"] = decodeStore;
  table["atom"] = table["red"] = decodeAtomic;
  table["cvta"] = decodeAddressConversion;
  table["isspacep"] = decodeSpaceTest;
  table["mapa"] = table["getctarank"] = decodeRankOfAddress;
  for (const char *opcode :
       {"prefetch", "prefetchu", "createpolicy", "applypriority"})
    table[opcode] = decodeCacheControl;
}

} // namespace tilecore::sim::ptx
