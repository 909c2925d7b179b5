//===- Scalar.cpp - Scalar integer instructions ---------------------------===//
//
// Comparisons and float instructions are those of the vector unit.
//
//===----------------------------------------------------------------------===//

#include "Amdgpu/Operations.h"
#include "Hsaco/Alu.h"

#include "llvm/Support/MathExtras.h"

namespace tilecore::sim::hsaco {

using Kind = Operand::Kind;

namespace {
/// The sources, extended to 64 bits, and SCC, which an operation may set.
struct Values {
  bool isLess(uint64_t x, uint64_t y) const {
    return type.isSigned ? static_cast<int64_t>(x) < static_cast<int64_t>(y)
                         : x < y;
  }
  /// Sets SCC to the carry or, for a signed type, the overflow.
  uint64_t setCarry(uint64_t result) {
    scc = result != extendBits(result, 32, type.isSigned);
    return result;
  }
  uint64_t select(bool condition) {
    scc = condition;
    return condition ? a : b;
  }
  unsigned getShift(uint64_t amount) const { return amount % type.bits; }

  uint64_t a, b;
  Format type;
  bool scc;
};

enum class Scc : uint8_t { Unused, Read, Set, ReadAndSet, NonZero };

struct ScalarOp {
  uint64_t (*compute)(Values &);
  Scc scc = Scc::Unused;
  /// For each source: 't' for the mnemonic's source type, 'w' for a word, or
  /// 'd' for the previous value of the destination.
  StringRef sources = "tt";
};
} // namespace

template <unsigned Shift>
static uint64_t addShifted(Values &x) {
  return x.setCarry((x.a << Shift) + x.b);
}

template <unsigned ShiftA, unsigned ShiftB>
static uint64_t packHalves(Values &x) {
  return extractBits(x.a, ShiftA, 16) | extractBits(x.b, ShiftB, 16) << 16;
}

static uint64_t replicateBits(Values &x) {
  uint64_t result = 0;
  for (unsigned bit : SetBits(x.a))
    result |= uint64_t{3} << 2 * bit;
  return result;
}

/// Sets `Width` bits of the result for each group of four with a set bit.
template <unsigned Width>
static uint64_t reduceQuads(Values &x) {
  uint64_t result = 0;
  for (unsigned bit : SetBits(x.a))
    result |= getLowMask(Width) << bit / 4 * Width;
  return result;
}

#define TILECORE_OP(expression)                                                \
  [](Values &x) -> uint64_t { return (expression); }

static const llvm::StringMap<ScalarOp> &getScalarOps() {
  using enum Scc;
  static const llvm::StringMap<ScalarOp> kOps{
      {"mov", {TILECORE_OP(x.a), Unused, "t"}},
      {"sext", {TILECORE_OP(x.a), Unused, "t"}},
      {"cmov", {TILECORE_OP(x.scc ? x.a : x.b), Read, "td"}},
      {"cselect", {TILECORE_OP(x.scc ? x.a : x.b), Read}},
      {"add", {addShifted<0>, Set}},
      {"lshl1_add", {addShifted<1>, Set}},
      {"lshl2_add", {addShifted<2>, Set}},
      {"lshl3_add", {addShifted<3>, Set}},
      {"lshl4_add", {addShifted<4>, Set}},
      {"sub", {TILECORE_OP(x.setCarry(x.a - x.b)), Set}},
      {"addc", {TILECORE_OP(x.setCarry(x.a + x.b + x.scc)), ReadAndSet}},
      {"subb", {TILECORE_OP(x.setCarry(x.a - x.b - x.scc)), ReadAndSet}},
      {"mul", {TILECORE_OP(x.a * x.b)}},
      {"mul_hi", {TILECORE_OP(x.a * x.b >> 32)}},
      {"min", {TILECORE_OP(x.select(x.isLess(x.a, x.b))), Set}},
      {"max", {TILECORE_OP(x.select(!x.isLess(x.a, x.b))), Set}},
      {"abs", {TILECORE_OP(x.isLess(x.a, 0) ? -x.a : x.a), NonZero, "t"}},
      {"absdiff",
       {TILECORE_OP((x.a - x.b) >> 31 & 1 ? x.b - x.a : x.a - x.b), NonZero}},
      {"not", {TILECORE_OP(~x.a), NonZero, "t"}},
      {"and", {TILECORE_OP(x.a & x.b), NonZero}},
      {"or", {TILECORE_OP(x.a | x.b), NonZero}},
      {"xor", {TILECORE_OP(x.a ^ x.b), NonZero}},
      {"nand", {TILECORE_OP(~(x.a & x.b)), NonZero}},
      {"nor", {TILECORE_OP(~(x.a | x.b)), NonZero}},
      {"xnor", {TILECORE_OP(~(x.a ^ x.b)), NonZero}},
      {"and_not0", {TILECORE_OP(~x.a & x.b), NonZero}},
      {"and_not1", {TILECORE_OP(x.a & ~x.b), NonZero}},
      {"or_not0", {TILECORE_OP(~x.a | x.b), NonZero}},
      {"or_not1", {TILECORE_OP(x.a | ~x.b), NonZero}},
      {"lshl", {TILECORE_OP(x.a << x.getShift(x.b)), NonZero, "tw"}},
      {"lshr", {TILECORE_OP(x.a >> x.getShift(x.b)), NonZero, "tw"}},
      {"ashr",
       {TILECORE_OP(static_cast<int64_t>(x.a) >> x.getShift(x.b)), NonZero,
        "tw"}},
      {"bfm",
       {TILECORE_OP(getLowMask(x.getShift(x.a)) << x.getShift(x.b)), Unused,
        "ww"}},
      {"bfe",
       {TILECORE_OP(amdgpu::extractField(x.a, x.type, x.getShift(x.b),
                                         extractBits(x.b, 16, 7))),
        NonZero, "tw"}},
      {"brev",
       {TILECORE_OP(llvm::reverseBits(x.a) >> (64 - x.type.bits)), Unused,
        "t"}},
      {"bcnt0", {TILECORE_OP(x.type.bits - std::popcount(x.a)), NonZero, "t"}},
      {"bcnt1", {TILECORE_OP(std::popcount(x.a)), NonZero, "t"}},
      {"ctz", {TILECORE_OP(findLowestBit(x.a)), Unused, "t"}},
      {"ff0",
       {TILECORE_OP(findLowestBit(~x.a & getLowMask(x.type.bits))), Unused,
        "t"}},
      {"clz", {TILECORE_OP(countLeadingBits(x.a, x.type)), Unused, "t"}},
      {"bitset0",
       {TILECORE_OP(x.b & ~(1ULL << x.getShift(x.a))), Unused, "wd"}},
      {"bitset1", {TILECORE_OP(x.b | 1ULL << x.getShift(x.a)), Unused, "wd"}},
      {"bitcmp0",
       {TILECORE_OP(x.select(~x.a >> x.getShift(x.b) & 1)), Set, "tw"}},
      {"bitcmp1",
       {TILECORE_OP(x.select(x.a >> x.getShift(x.b) & 1)), Set, "tw"}},
      {"bitreplicate", {replicateBits, Unused, "t"}},
      {"quadmask", {reduceQuads<1>, NonZero, "t"}},
      {"wqm", {reduceQuads<4>, NonZero, "t"}},
      {"pack_ll", {packHalves<0, 0>, Unused, "ww"}},
      {"pack_lh", {packHalves<0, 16>, Unused, "ww"}},
      {"pack_hl", {packHalves<16, 0>, Unused, "ww"}},
      {"pack_hh", {packHalves<16, 16>, Unused, "ww"}},
  };
  return kOps;
}

#undef TILECORE_OP

/// Returns the stem under which `getScalarOps` lists an instruction that other
/// generations spell differently.
static StringRef getCanonicalStem(StringRef stem) {
  static const llvm::StringMap<StringRef> kStems{
      {"add_co", "add"},     {"add_co_ci", "addc"}, {"sub_co", "sub"},
      {"sub_co_ci", "subb"}, {"andn1", "and_not0"}, {"andn2", "and_not1"},
      {"orn1", "or_not0"},   {"orn2", "or_not1"},   {"ff1", "ctz"},
      {"flbit", "clz"},      {"cls", "clz"}};
  auto entry = kStems.find(stem);
  return entry == kStems.end() ? stem : entry->second;
}

/// Rewrites an instruction with a 16-bit immediate as its general form.
static void expandImmediateForm(Decoder &decoder, Opcode &opcode) {
  StringRef first = StringRef(opcode.stem).split('_').first;
  if (!llvm::is_contained({"movk", "cmovk", "cmpk", "addk", "mulk"}, first))
    return;
  auto &operands = decoder.statement.operands;
  operands.back() = {.kind = Kind::Integer,
                     .value = extendBits(decoder.getImmediate(), 16,
                                         opcode.getSourceType().isSigned)};
  if (first == "addk" || first == "mulk")
    operands.push_back(Operand(operands.front()));
  opcode.stem.erase(first.size() - 1, 1);
}

static void emitScalarOp(Decoder &decoder, ScalarOp op, Format type,
                         unsigned resultBits, Reg result) {
  std::array<Reg, 2> sources;
  for (auto [source, code] : llvm::zip(sources, op.sources))
    source = decoder.read(code == 'd' ? decoder.getOperand(0)
                                      : decoder.takeOperand(),
                          code == 'w' ? kU32 : type);
  // The 64-bit additions have no carry.
  if (op.scc == Scc::Set && op.sources == "tt" && type.bits == 64)
    op.scc = Scc::Unused;
  Operand scc{Kind::Scalar, kScc};
  Reg sccIn = op.scc == Scc::Read || op.scc == Scc::ReadAndSet
                  ? decoder.read(scc, kU32)
                  : Reg{};
  Reg sccOut = op.scc >= Scc::Set ? decoder.write(scc) : Reg{};
  unsigned sourceBits = op.sources == "ww" ? 64 : type.bits;
  decoder.emit([=](Warp &warp, LaneMask) {
    auto readSource = [&](Reg source) {
      return extendBits(warp.read(source, 0), sourceBits, type.isSigned);
    };
    Values values{readSource(sources[0]), readSource(sources[1]), type,
                  (warp.read(sccIn, 0) & 1) != 0};
    uint64_t value = op.compute(values) & getLowMask(resultBits);
    writeScalar(warp, result, value);
    if (op.scc >= Scc::Set)
      writeScalar(warp, sccOut,
                  op.scc == Scc::NonZero ? value != 0 : values.scc);
  });
}

bool decodeScalar(Decoder &decoder) {
  Opcode opcode = Opcode::parse(decoder.statement.name, decoder.family);
  expandImmediateForm(decoder, opcode);
  Format type = opcode.getSourceType();
  StringRef stem = opcode.stem;
  if (stem.starts_with("cmp_") || stem.starts_with("cvt") || type.isFloat())
    return Alu(decoder, opcode, /*isScalar=*/true).decode();
  bool savesExec = stem.consume_back("_saveexec");
  bool writesExec = savesExec || stem.consume_back("_wrexec");
  auto entry = getScalarOps().find(getCanonicalStem(stem));
  if (entry == getScalarOps().end())
    return false;
  unsigned bits = opcode.getResultType().bits;
  Reg result = stem.starts_with("bitcmp")
                   ? Reg{kSinkSlot}
                   : decoder.write(decoder.takeOperand());
  if (!writesExec) {
    emitScalarOp(decoder, entry->second, type, bits, result);
    return true;
  }
  Operand execOperand{Kind::Scalar, kExec, bits / 32};
  decoder.statement.operands.push_back(execOperand);
  Reg exec = decoder.write(execOperand);
  Reg newExec = decoder.addTemporary(bits);
  emitScalarOp(decoder, entry->second, type, bits, newExec);
  decoder.emit([=, saved = savesExec ? exec : newExec](Warp &warp, LaneMask) {
    writeScalar(warp, result, warp.read(saved, 0));
    writeScalar(warp, exec, warp.read(newExec, 0));
  });
  return true;
}

} // namespace tilecore::sim::hsaco
