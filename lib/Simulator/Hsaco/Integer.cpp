//===- Integer.cpp - Vector integer instructions and moves ----------------===//

#include "Amdgpu/CrossLane.h"
#include "Amdgpu/Operations.h"
#include "Engine/Lanewise.h"
#include "Hsaco/Alu.h"

namespace tilecore::sim::hsaco {

namespace {
/// `second(first(a, b), c)`, or only `first(a, b)`.
struct IntegerChain {
  void operator()(Alu &alu) const;

  IntegerOp first;
  std::optional<IntegerOp> second;
  /// Swaps a and b.
  bool isReversed = false;
};

/// An addition or subtraction with a carry out, and optionally a carry in.
struct CarryOp {
  void operator()(Alu &alu) const;

  bool subtracts, hasCarryIn, isReversed = false;
};
} // namespace

static bool isShift(IntegerOp op) {
  return op == IntegerOp::ShiftLeft || op == IntegerOp::ShiftRight;
}

void IntegerChain::operator()(Alu &alu) const {
  Decoder &decoder = alu.decoder;
  Format resultType = alu.opcode.getResultType();
  Format sourceType = alu.opcode.getSourceType();
  bool clamps = decoder.takeFlag("clamp");
  Format type = clamps ? getSignedType(64) : sourceType;
  type.bits = std::max<uint8_t>(type.bits, 32);
  auto takeSource = [&](Format from, bool isShiftAmount) {
    if (isShiftAmount)
      return decoder.compute(IntegerOp::And, kU32,
                             {alu.takeSource(from.bits == 64 ? kU32 : from),
                              decoder.program.getConstant(from.bits - 1)});
    Reg source = alu.takeSource(from);
    if (!clamps)
      return source;
    return decoder.compute(
        64, [&](Reg wide) { return makeConvert({type, from}, wide, source); });
  };
  Reg result = alu.takeResult(resultType);
  Reg unclamped = clamps ? decoder.addTemporary(64) : result;
  Operands operands{takeSource(sourceType, isShift(first) && isReversed),
                    takeSource(sourceType, isShift(first) && !isReversed)};
  if (isReversed)
    std::swap(operands[0], operands[1]);
  if (second)
    operands = {decoder.compute(first, type, operands),
                takeSource(resultType, isShift(*second))};
  decoder.emit(makeInteger(second.value_or(first), type, unclamped, operands));
  if (clamps)
    decoder.emit(
        makeConvert({resultType, type, {.saturate = true}}, result, unclamped));
}

void CarryOp::operator()(Alu &alu) const {
  Decoder &decoder = alu.decoder;
  // Bit 32 of a 64-bit result is the carry.
  Reg result{alu.takeResult(kU32).low,
             alu.writeLaneBits(decoder.takeOperand()).low};
  Operands operands{alu.takeSource(kU32), alu.takeSource(kU32),
                    hasCarryIn ? alu.readLaneBits(decoder.takeOperand())
                               : Reg{}};
  if (isReversed)
    std::swap(operands[0], operands[1]);
  auto emit = [&](auto function) {
    decoder.emit(
        makeLanewise<uint32_t, uint32_t, uint32_t>(result, operands, function));
  };
  if (subtracts)
    emit([](uint64_t a, uint64_t b, uint64_t carry) { return a - b - carry; });
  else
    emit([](uint64_t a, uint64_t b, uint64_t carry) { return a + b + carry; });
}

static void decodeWideMultiplyAdd(Alu &alu) {
  Decoder &decoder = alu.decoder;
  Format type = alu.opcode.getResultType();
  Reg result = alu.takeResult(type);
  Reg carry = alu.writeLaneBits(decoder.takeOperand());
  Operands operands{alu.takeSource(kU32), alu.takeSource(kU32),
                    alu.takeSource(type)};
  auto emit = [&](Reg to, unsigned shift) {
    decoder.emit(makeLanewise<uint32_t, uint32_t, uint64_t>(
        to, operands,
        [=, isSigned = type.isSigned](uint32_t a, uint32_t b,
                                      uint64_t c) -> uint64_t {
          auto widen = [&](uint64_t value) {
            return isSigned ? __int128{static_cast<int64_t>(value)} : value;
          };
          uint64_t product =
              extendBits(a, 32, isSigned) * extendBits(b, 32, isSigned);
          return shift ? (widen(product) + widen(c)) >> 64 : product + c;
        }));
  };
  if (carry.low != kSinkSlot)
    emit(carry, 64);
  emit(result, 0);
}

static void decodeMultiplyAdd(Alu &alu) {
  if (alu.opcode.getResultType().bits == 64)
    decodeWideMultiplyAdd(alu);
  else
    IntegerChain{IntegerOp::Mul, IntegerOp::Add}(alu);
}

static void decodeMove(Alu &alu) {
  Format type = alu.opcode.getResultType();
  Reg result = alu.takeResult(type);
  alu.decoder.emit(makeInteger(IntegerOp::Or, type.bits == 64 ? kU64 : kU32,
                               result, {alu.takeSource(type)}));
}

static void decodeSelect(Alu &alu) {
  Decoder &decoder = alu.decoder;
  Format type = alu.opcode.getResultType();
  Reg result = alu.takeResult(type);
  Reg ifFalse = alu.takeSource(type);
  Reg ifTrue = alu.takeSource(type);
  // VOPD does not print its condition.
  Reg condition = alu.readLaneBits(decoder.statement.operands.size() > 3
                                       ? decoder.takeOperand()
                                       : decoder.getMaskOperand(kVcc));
  decoder.emit(makeSelect(result, {ifTrue, ifFalse, condition}));
}

static void decodeSwap(Alu &alu) {
  Decoder &decoder = alu.decoder;
  Format type = alu.opcode.getResultType();
  std::array<Reg, 2> values;
  for (Reg &value : values)
    value = decoder.compute(IntegerOp::Or, kU32, {alu.takeSource(type)});
  decoder.nextOperand = 0;
  for (Reg value : llvm::reverse(values))
    decoder.emit(makeCopy({alu.takeResult(type).low}, {value.low}));
}

/// Returns the handler that applies `function` to the mnemonic's source type
/// and to `count` sources. These are whole words unless `isTyped`.
template <typename Function>
static AluHandler mapWords(unsigned count, Function function,
                           bool isTyped = false) {
  return [=](Alu &alu) {
    Format type = alu.opcode.getSourceType();
    Reg result = alu.takeResult(isTyped ? alu.opcode.getResultType() : kU32);
    Operands operands;
    for (Reg &operand : std::span(operands).first(count))
      operand = alu.takeSource(isTyped ? type : kU32);
    alu.decoder.emit(makeLanewise<uint32_t, uint32_t, uint32_t>(
        result, operands, [=](uint32_t a, uint32_t b, uint32_t c) -> uint32_t {
          return function(type, a, b, c);
        }));
  };
}

static uint32_t getIntegerMedian(Format type, uint32_t a, uint32_t b,
                                 uint32_t c) {
  auto widen = [&](uint32_t value) -> int64_t {
    return extendBits(value, 32, type.isSigned);
  };
  return std::clamp(widen(c), std::min(widen(a), widen(b)),
                    std::max(widen(a), widen(b)));
}

static uint32_t addAbsoluteDifferences(Format type, uint32_t a, uint32_t b,
                                       uint32_t sum) {
  for (unsigned at = 0; at < 32; at += type.bits) {
    uint32_t x = extractBits(a, at, type.bits),
             y = extractBits(b, at, type.bits);
    sum += x > y ? x - y : y - x;
  }
  return sum;
}

/// Saturates two i16 elements to u8, and packs them into 16 bits.
static void decodeSaturatingPack(Alu &alu) {
  Reg result = alu.takeResult(getUnsignedType(16));
  alu.decoder.emit(
      makeLanewise<uint32_t>(result, {alu.takeSource(kU32)}, [](uint32_t pair) {
        auto saturate = [](int16_t x) { return std::clamp<int>(x, 0, 0xFF); };
        return saturate(static_cast<int16_t>(pair)) |
               saturate(static_cast<int16_t>(pair >> 16)) << 8;
      }));
}

static AluHandler getMaskedBitCount(bool isHigh) {
  return [isHigh](Alu &alu) {
    Reg result = alu.takeResult(kU32);
    Reg mask = alu.takeSource(kU32);
    alu.decoder.emit(
        amdgpu::makeMaskedBitCount(isHigh, result, mask, alu.takeSource(kU32)));
  };
}

#define TILECORE_OP(expression)                                                \
  [](Format type, uint32_t a, uint32_t b, uint32_t c) { return (expression); }

static llvm::StringMap<AluHandler> createIntegerHandlers() {
  using enum IntegerOp;
  llvm::StringMap<AluHandler> handlers{
      {"mov", decodeMove},
      {"cndmask", decodeSelect},
      {"swap", decodeSwap},
      {"sat_pk", decodeSaturatingPack},
      {"add", IntegerChain{Add}},
      {"sub", IntegerChain{Sub}},
      {"subrev", IntegerChain{Sub, {}, true}},
      {"mul", IntegerChain{Mul}},
      {"mul_hi", IntegerChain{MulHigh}},
      {"mad", decodeMultiplyAdd},
      {"min", IntegerChain{Min}},
      {"max", IntegerChain{Max}},
      {"and", IntegerChain{And}},
      {"or", IntegerChain{Or}},
      {"xor", IntegerChain{Xor}},
      {"lshlrev", IntegerChain{ShiftLeft, {}, true}},
      {"lshrrev", IntegerChain{ShiftRight, {}, true}},
      {"add3", IntegerChain{Add, Add}},
      {"or3", IntegerChain{Or, Or}},
      {"xor3", IntegerChain{Xor, Xor}},
      {"min3", IntegerChain{Min, Min}},
      {"max3", IntegerChain{Max, Max}},
      {"minmax", IntegerChain{Min, Max}},
      {"maxmin", IntegerChain{Max, Min}},
      {"and_or", IntegerChain{And, Or}},
      {"xad", IntegerChain{Xor, Add}},
      {"lshl_add", IntegerChain{ShiftLeft, Add}},
      {"lshl_or", IntegerChain{ShiftLeft, Or}},
      {"add_lshl", IntegerChain{Add, ShiftLeft}},
      {"add_co", CarryOp{false, false}},
      {"sub_co", CarryOp{true, false}},
      {"subrev_co", CarryOp{true, false, true}},
      {"add_co_ci", CarryOp{false, true}},
      {"sub_co_ci", CarryOp{true, true}},
      {"subrev_co_ci", CarryOp{true, true, true}},
      {"mbcnt_lo", getMaskedBitCount(false)},
      {"mbcnt_hi", getMaskedBitCount(true)},
      {"not", mapWords(1, TILECORE_OP(~a), /*isTyped=*/true)},
      {"med3", mapWords(3, getIntegerMedian, /*isTyped=*/true)},
      {"sad", mapWords(3, addAbsoluteDifferences)},
      {"xnor", mapWords(2, TILECORE_OP(~(a ^ b)))},
      {"bfi", mapWords(3, TILECORE_OP((a & b) | (~a & c)))},
      {"bfm", mapWords(2, TILECORE_OP(getLowMask(a % 32) << b % 32))},
      {"bfe",
       mapWords(3, TILECORE_OP(amdgpu::extractField(a, type, b % 32, c % 32)))},
      {"bfrev", mapWords(1, TILECORE_OP(llvm::reverseBits(a)))},
      {"bcnt", mapWords(2, TILECORE_OP(std::popcount(a) + b))},
      {"clz", mapWords(1, TILECORE_OP(countLeadingBits(a, type)))},
      {"ctz", mapWords(1, TILECORE_OP(findLowestBit(a)))},
      {"alignbit", mapWords(3, TILECORE_OP((uint64_t{a} << 32 | b) >> c % 32))},
      {"alignbyte",
       mapWords(3, TILECORE_OP((uint64_t{a} << 32 | b) >> c % 4 * 8))},
      {"perm", mapWords(3, TILECORE_OP(amdgpu::permuteBytes(a, b, c)))},
  };
  for (auto [alias, stem] :
       std::initializer_list<std::pair<StringRef, StringRef>>{
           {"accvgpr_read", "mov"},
           {"accvgpr_write", "mov"},
           {"accvgpr_mov", "mov"},
           {"mul_lo", "mul"},
           {"mad_co", "mad"},
           {"mad_legacy", "mad"},
           {"ashrrev", "lshrrev"},
           {"addc_co", "add_co_ci"},
           {"subb_co", "sub_co_ci"},
           {"subbrev_co", "subrev_co_ci"},
           {"ffbh", "clz"},
           {"cls", "clz"},
           {"ffbl", "ctz"}})
    handlers.try_emplace(alias, handlers.lookup(stem));
  return handlers;
}

#undef TILECORE_OP

const AluHandler *findIntegerHandler(const Opcode &opcode) {
  static const llvm::StringMap<AluHandler> kHandlers = createIntegerHandlers();
  auto entry = kHandlers.find(opcode.stem);
  return entry == kHandlers.end() || opcode.getSourceType().isFloat()
             ? nullptr
             : &entry->second;
}

} // namespace tilecore::sim::hsaco
