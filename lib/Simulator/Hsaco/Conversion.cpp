//===- Conversion.cpp - Conversions, rounding and dot products ------------===//

#include "Amdgpu/Operations.h"
#include "Engine/Lanewise.h"
#include "Hsaco/Alu.h"

#include <cmath>

namespace tilecore::sim::hsaco {

/// Returns `conversion` of `bits`. A NaN converts to the integer zero.
static uint64_t convert(const Conversion &conversion, uint64_t bits) {
  if (conversion.from == kF64 && !conversion.to.isFloat() &&
      std::isnan(decodeFloat(bits, kF64)))
    return 0;
  return conversion(bits);
}

static void emitConversion(Alu &alu, Conversion conversion, Reg result,
                           Reg source) {
  if (!conversion.to.isFloat()) {
    alu.decoder.emit(
        makeLanewise<uint64_t>(result, {source}, [conversion](uint64_t bits) {
          return convert(conversion, bits);
        }));
    return;
  }
  alu.emitFloat(conversion.to, [=](FloatMode mode) {
    mode.flush &= conversion.to == kF32;
    if (conversion.toIntegral)
      mode.rounding = conversion.mode.rounding;
    return makeConvert(
        {conversion.to, conversion.from, mode, conversion.toIntegral}, result,
        source);
  });
}

/// `rounding` is for a conversion to an integral value.
static AluHandler getConversion(std::optional<Rounding> rounding = {}) {
  return [rounding](Alu &alu) {
    Conversion conversion{alu.opcode.getResultType(),
                          alu.opcode.getSourceType(),
                          {rounding.value_or(Rounding::Zero)},
                          rounding.has_value()};
    Decoder &decoder = alu.decoder;
    if (alu.opcode.stem == "cvt_hi")
      decoder.statement.operands.back().half = Operand::Half::High;
    Reg result = alu.takeResult(conversion.to);
    Reg source =
        alu.takeSource(conversion.from.bits == 8 ? kU32 : conversion.from);
    if (int64_t byte = decoder.takeNumber("byte_sel"))
      source = decoder.compute(IntegerOp::ShiftRight, kU32,
                               {source, decoder.program.getConstant(8 * byte)});
    // Conversions to integers always saturate.
    decoder.takeFlag("clamp");
    emitConversion(alu, conversion, result, source);
  };
}

static void decodeByteConversion(Alu &alu) {
  Reg result = alu.takeResult(kF32);
  alu.decoder.emit(makeLanewise<uint32_t>(
      result, {alu.takeSource(kU32)},
      [shift = 8 * (alu.opcode.stem.back() - '0')](uint32_t word) {
        return static_cast<float>(word >> shift & 0xFF);
      }));
}

static void decodeExponent(Alu &alu) {
  Format type = alu.opcode.getSourceType();
  Reg result = alu.takeResult(alu.opcode.getResultType());
  alu.decoder.emit(makeLanewise<uint64_t>(
      result, {alu.takeSource(type)}, [type](uint64_t bits) {
        return amdgpu::getExponent(decodeFloat(bits, type));
      }));
}

static void decodePack(Alu &alu) {
  Reg result = alu.takeResult(kU32);
  alu.decoder.emit(makeLanewise<uint16_t, uint32_t>(
      result, {alu.takeSource(kF16), alu.takeSource(kF16)},
      [](uint16_t low, uint32_t high) { return low | high << 16; }));
}

/// Converts two sources to a packed pair, or a packed pair to two words.
static void decodePairConversion(Alu &alu) {
  Format to = alu.opcode.getResultType(), from = alu.opcode.getSourceType();
  Reg result = alu.takeResult(getUnsignedType(2 * to.bits));
  std::array<Reg, 2> sources;
  if (from.bits == 8) {
    sources[0] = alu.takeSource(getUnsignedType(16));
    sources[1] =
        alu.decoder.compute(IntegerOp::ShiftRight, kU32,
                            {sources[0], alu.decoder.program.getConstant(8)});
  } else {
    sources = {alu.takeSource(from), alu.takeSource(from)};
  }
  bool truncates = alu.opcode.stem.ends_with("rtz");
  alu.emitFloat(to, [=](FloatMode mode) {
    Conversion conversion{
        to,
        from,
        {.rounding = truncates ? Rounding::Zero : Rounding::NearestEven,
         .saturate = !to.isFloat(),
         .clampOverflow = mode.clampOverflow}};
    return makeLanewise<uint32_t, uint32_t>(
        result, sources, [conversion](uint32_t low, uint32_t high) {
          unsigned bits = conversion.to.bits;
          return (conversion(low) & getLowMask(bits)) | conversion(high)
                                                            << bits;
        });
  });
}

static void decodeDot(Alu &alu) {
  Decoder &decoder = alu.decoder;
  Format type = alu.opcode.getResultType();
  Format typeA = alu.opcode.types[1], typeB = alu.opcode.getSourceType();
  if (decoder.statement.name.contains("_iu")) {
    unsigned signs = decoder.takeBits("neg_lo");
    typeA.isSigned = signs & 1;
    typeB.isSigned = signs & 2;
  }
  bool clamps = decoder.takeFlag("clamp");
  Reg result = alu.takeResult(type);
  Operands operands{alu.takeElements(typeA), alu.takeElements(typeB),
                    alu.opcode.stem.ends_with('c') ? alu.readAccumulator(type)
                                                   : alu.takeSource(type)};
  decoder.emit(amdgpu::makeDot(type, typeA, typeB, clamps, result, operands));
}

const AluHandler *findConversionHandler(const Opcode &opcode) {
  static const llvm::StringMap<AluHandler> kHandlers{
      {"cvt", getConversion()},
      {"cvt_hi", getConversion()},
      {"cvt_flr", getConversion(Rounding::Down)},
      {"cvt_floor", getConversion(Rounding::Down)},
      {"floor", getConversion(Rounding::Down)},
      {"ceil", getConversion(Rounding::Up)},
      {"trunc", getConversion(Rounding::Zero)},
      {"rndne", getConversion(Rounding::NearestEven)},
      {"cvt_f32_ubyte0", decodeByteConversion},
      {"cvt_f32_ubyte1", decodeByteConversion},
      {"cvt_f32_ubyte2", decodeByteConversion},
      {"cvt_f32_ubyte3", decodeByteConversion},
      {"cvt_pk", decodePairConversion},
      {"cvt_pkrtz", decodePairConversion},
      {"cvt_pk_rtz", decodePairConversion},
      {"frexp_exp", decodeExponent},
      {"pack", decodePack},
      {"dot2", decodeDot},
      {"dot2c", decodeDot},
      {"dot2acc", decodeDot},
      {"dot4", decodeDot},
      {"dot4c", decodeDot},
      {"dot8", decodeDot},
      {"dot8c", decodeDot},
  };
  auto entry = kHandlers.find(opcode.stem);
  // `v_cvt_pk_u8_f32` inserts a byte, and converts no pair.
  return entry == kHandlers.end() ||
                 opcode.getResultType() == getUnsignedType(8)
             ? nullptr
             : &entry->second;
}

} // namespace tilecore::sim::hsaco
