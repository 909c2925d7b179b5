//===- CrossLane.cpp - Cross-lane, indexed and matrix instructions --------===//

#include "Amdgpu/CrossLane.h"
#include "Amdgpu/MatrixOp.h"
#include "Hsaco/Decoder.h"

namespace tilecore::sim::hsaco {

using Kind = Operand::Kind;

/// `v_readlane`, `v_readfirstlane` and `v_writelane`, which ignore EXEC.
static void decodeLaneAccess(Decoder &decoder, StringRef name) {
  decoder.ignoreExec();
  Reg result = decoder.write(decoder.takeOperand());
  Reg source = decoder.read(decoder.takeOperand(), kU32);
  bool isFirst = name == "v_readfirstlane_b32";
  Reg selector = isFirst ? decoder.readMask(decoder.getMaskOperand(kExec))
                         : decoder.read(decoder.takeOperand(), kU32);
  decoder.emit([=, isWrite = name == "v_writelane_b32"](Warp &warp, LaneMask) {
    uint64_t value = warp.read(selector, 0);
    unsigned lane = (isFirst ? getFirstLane(value) : value) % warp.width;
    if (isWrite)
      warp.write(result, lane, warp.read(source, 0));
    else
      writeScalar(warp, result, warp.read(source, lane));
  });
}

/// A move that adds M0 to the index of its source, its destination, or both.
static void decodeIndexedMove(Decoder &decoder, bool indexesSource,
                              bool indexesResult) {
  Reg result = decoder.write(decoder.takeOperand());
  Reg source = decoder.read(decoder.takeOperand(), kU32);
  uint32_t indexMask = isCdna(decoder.family) ? 0xFF : UINT32_MAX;
  bool isScalar = decoder.statement.name.starts_with("s_");
  Slot end = isScalar ? decoder.getScalarSlot(kVcc)
                      : decoder.getVectorSlot(decoder.state.vectorCount);
  decoder.emit([=, m0 = decoder.read({Kind::Scalar, kM0}, kU32)](
                   Warp &warp, LaneMask lanes) {
    uint64_t index = warp.read(m0, 0) & indexMask;
    // An index out of range does not fault, and gives an undefined value.
    auto getRegister = [&](Reg base, bool isIndexed) {
      if (!isIndexed)
        return base;
      return Reg{base.low + index < end ? static_cast<Slot>(base.low + index)
                                        : kSinkSlot};
    };
    Reg from = getRegister(source, indexesSource);
    Reg to = getRegister(result, indexesResult);
    for (unsigned lane : SetBits(lanes))
      warp.write(to, lane, warp.read(from, lane));
  });
}

/// Decodes the instructions whose operands are a result, an optional address,
/// the source, and optional selectors.
static bool decodeExchange(Decoder &decoder, StringRef name) {
  auto readWord = [&](size_t index) {
    return decoder.read(decoder.getOperand(index), kU32);
  };
  amdgpu::LanePattern pattern;
  size_t sourceIndex = 1;
  if (name == "ds_bpermute_b32" || name == "ds_permute_b32") {
    pattern =
        amdgpu::getPermutePattern(decoder.family, name == "ds_bpermute_b32",
                                  readWord(1), decoder.takeNumber("offset"));
    sourceIndex = 2;
  } else if (name == "ds_swizzle_b32") {
    decoder.takeFlag("offset");
    pattern = amdgpu::getSwizzlePattern(decoder.getImmediate());
    if (!pattern)
      decoder.fail("the rotating and FFT modes of ds_swizzle are unsupported");
  } else if (name == "v_permlane16_b32" || name == "v_permlanex16_b32") {
    unsigned flags = decoder.takeBits("op_sel");
    pattern = amdgpu::getRowPattern({readWord(2).low, readWord(3).low},
                                    name == "v_permlanex16_b32",
                                    {(flags & 1) != 0, (flags & 2) != 0});
  } else if (name == "v_permlane64_b32") {
    pattern = amdgpu::getHalfSwapPattern();
  } else {
    return false;
  }
  if (name.starts_with("ds_"))
    decoder.execution.counters.add(WaitCounter::Lds);
  Reg result = decoder.write(decoder.getOperand(0));
  decoder.emit(amdgpu::makeExchange(result, readWord(sourceIndex), result,
                                    std::move(pattern)));
  return true;
}

bool decodeCrossLane(Decoder &decoder) {
  constexpr unsigned kSourceBit = 1, kResultBit = 8;
  StringRef name = decoder.statement.name;
  if (name == "v_readlane_b32" || name == "v_readfirstlane_b32" ||
      name == "v_writelane_b32")
    decodeLaneAccess(decoder, name);
  else if (llvm::is_contained({"movrels_b32", "movreld_b32", "movrelsd_b32"},
                              name.drop_front(2)))
    decodeIndexedMove(decoder, name.contains("rels"), name.contains("d_b32"));
  else if (name == "v_mov_b32" && decoder.indexedOperands)
    decodeIndexedMove(decoder, decoder.indexedOperands & kSourceBit,
                      decoder.indexedOperands & kResultBit);
  else
    return decodeExchange(decoder, name);
  return true;
}

static std::vector<Reg> readAccumulator(Decoder &decoder,
                                        const amdgpu::MatrixOp &op) {
  const Operand &operand = decoder.takeOperand();
  if (!operand.isConstant())
    return decoder.readWords(operand);
  Reg value = decoder.read(operand, op.result);
  if (op.result.bits == 16)
    value = decoder.compute(IntegerOp::Mul, kU32,
                            {value, decoder.program.getConstant(0x10001)});
  return std::vector(op.d.size(), value);
}

/// Applies the NEG and NEG_HI bits of a float WMMA (RDNA4 ISA 7.12). They
/// negate the low and the high halves of A and B, and are `neg` and `abs` of C.
static void applySignModifiers(Decoder &decoder, amdgpu::MatrixOp &op) {
  auto applyMask = [&](std::vector<Reg> &words, IntegerOp maskOp,
                       uint32_t mask) {
    for (Reg &word : words)
      word = decoder.compute(maskOp, kU32,
                             {word, decoder.program.getConstant(mask)});
  };
  unsigned low = decoder.takeBits("neg_lo"), high = decoder.takeBits("neg_hi");
  if (op.typeA.bits != 16 && (low | high) & 3)
    decoder.fail("neg_lo and neg_hi must be 0 for an 8-bit float A or B");
  for (unsigned index : {0, 1})
    if (uint32_t signs = extractBits(low, index, 1) << 15 |
                         extractBits(high, index, 1) << 31)
      applyMask(index ? op.b : op.a, IntegerOp::Xor, signs);
  uint32_t signs = op.result.bits == 16 ? 0x80008000 : 0x80000000;
  if (high & 4)
    applyMask(op.c, IntegerOp::And, ~signs);
  if (low & 4)
    applyMask(op.c, IntegerOp::Xor, signs);
}

bool decodeMatrix(Decoder &decoder) {
  StringRef name = decoder.statement.name;
  bool isWmma = name.consume_front("v_wmma_");
  if (!isWmma && !name.consume_front("v_mfma_"))
    return false;
  std::string dottedName = name.str();
  std::ranges::replace(dottedName, '_', '.');
  amdgpu::MatrixOp op{decoder.family};
  unsigned waveSize = decoder.program.warpSize;
  if (std::optional<std::string> error =
          op.parseName(dottedName, isWmma, waveSize))
    decoder.fail(*error);
  op.d = decoder.writeWords(decoder.takeOperand());
  op.a = decoder.readWords(decoder.takeOperand());
  op.b = decoder.readWords(decoder.takeOperand());
  op.c = readAccumulator(decoder, op);
  if (isWmma && !op.typeA.isFloat()) {
    unsigned signs = decoder.takeBits("neg_lo");
    op.typeA.isSigned = signs & 1;
    op.typeB.isSigned = signs & 2;
    op.saturate = decoder.takeFlag("clamp");
  } else if (isWmma) {
    applySignModifiers(decoder, op);
  }
  if (op.family == Family::Rdna3 && op.result.bits == 16)
    op.resultOffset = 16 * extractBits(decoder.takeBits("op_sel"), 2, 1);
  if (std::optional<std::string> error = op.findOperandError(waveSize))
    decoder.fail(*error);
  decoder.emit([op = std::move(op)](Warp &warp, LaneMask lanes) {
    if (lanes)
      op(warp, lanes);
  });
  return true;
}

} // namespace tilecore::sim::hsaco
