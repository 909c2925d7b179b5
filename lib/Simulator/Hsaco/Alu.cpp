//===- Alu.cpp - Modifiers, packed math and comparisons -------------------===//

#include "Hsaco/Alu.h"

#include "Amdgpu/CrossLane.h"
#include "Amdgpu/Operations.h"
#include "Engine/Lanewise.h"

#include "llvm/ADT/StringSwitch.h"

namespace tilecore::sim::hsaco {

using Kind = Operand::Kind;

static FloatMode getFloatMode(uint32_t mode, Format type) {
  static constexpr std::array kRoundings{Rounding::NearestEven, Rounding::Up,
                                         Rounding::Down, Rounding::Zero};
  unsigned shift = type == kF32 ? 0 : 2;
  return {.rounding = kRoundings[extractBits(mode, shift, 2)],
          .flush = extractBits(mode, 4 + shift, 2) != 3,
          .clampOverflow =
              type.bits <= 16 && extractBits(mode, kOverflowModeBit, 1)};
}

void Alu::emitFloat(Format type, std::function<Action(FloatMode)> build) {
  uint32_t initialMode = decoder.state.initialMode;
  Action initial = build(getFloatMode(initialMode, type));
  if (!decoder.writesMode)
    return decoder.emit(std::move(initial));
  decoder.emit([=, reg = decoder.mode](Warp &warp, LaneMask lanes) {
    uint32_t mode = warp.read(reg, 0);
    if (mode == initialMode)
      initial(warp, lanes);
    else
      build(getFloatMode(mode, type))(warp, lanes);
  });
}

Reg Alu::applyDpp(Reg source) {
  uint32_t word = decoder.instruction->words.back();
  amdgpu::InvalidLanes invalid{.fetchesInactive = decoder.takeFlag("fi")};
  amdgpu::LanePattern pattern;
  if (decoder.takeFlag("dpp8")) {
    pattern = [=](Warp &, LaneMask lanes, unsigned lane) {
      return invalid.resolve(lanes, (lane & ~7U) +
                                        extractBits(word, 8 + lane % 8 * 3, 3));
    };
  } else {
    invalid.readsZero = decoder.takeFlag("bound_ctrl");
    pattern = amdgpu::getDppPattern(
        extractBits(word, 8, 9), decoder.takeNumber("row_mask", 15),
        decoder.takeNumber("bank_mask", 15), invalid, decoder.program.warpSize);
  }
  if (!pattern)
    decoder.fail("the DPP control is unsupported");
  for (Statement::Modifier &modifier : decoder.statement.modifiers)
    modifier.isUsed |= modifier.name.starts_with("row_") ||
                       modifier.name.starts_with("wave_") ||
                       modifier.name == "quad_perm";
  Reg result = decoder.addTemporary(source.high == kZeroSlot ? 32 : 64);
  decoder.execution.filter = [=](Warp &warp, LaneMask lanes) {
    LaneMask enabledLanes = lanes;
    for (unsigned lane : SetBits(lanes)) {
      int from = pattern(warp, lanes, lane);
      warp.write(result, lane, from < 0 ? 0 : warp.read(source, from));
      enabledLanes &= ~(LaneMask{from == amdgpu::kOld} << lane);
    }
    return enabledLanes;
  };
  return result;
}

Reg Alu::extractField(Reg source, Field field, bool isSigned) {
  unsigned left = 32 - field.offset - field.bits, right = 32 - field.bits;
  return decoder.compute(32, [&](Reg result) {
    if (isSigned)
      return makeLanewise<int32_t>(
          result, {source}, [=](int32_t x) { return x << left >> right; });
    return makeLanewise<uint32_t>(
        result, {source}, [=](uint32_t x) { return x << left >> right; });
  });
}

Reg Alu::applySignModifiers(Reg source, unsigned bits, bool isAbsolute,
                            bool isNegated) {
  Format type = bits > 32 ? kU64 : kU32;
  uint64_t sign = uint64_t{1} << (bits - 1);
  if (isAbsolute)
    source =
        decoder.compute(IntegerOp::And, type,
                        {source, decoder.program.getConstant(~sign, bits)});
  if (isNegated)
    source = decoder.compute(IntegerOp::Xor, type,
                             {source, decoder.program.getConstant(sign, bits)});
  return source;
}

std::optional<Alu::Field> Alu::takeSdwaField(const std::string &name) {
  std::optional<StringRef> value = decoder.takeModifier(name);
  if (!value)
    return std::nullopt;
  if (value == "DWORD")
    return Field{};
  unsigned bits = value->starts_with("BYTE") ? 8 : 16;
  return Field{bits * (value->back() - '0'), bits};
}

/// Applies the modifiers that select bits. `isHigh` selects the second element.
Reg Alu::readSource(const Operand &operand, Format type, bool isHigh) {
  bool isPair = element && type.bits == 32;
  Halves halves = Halves::Both;
  if (!isPair && (type.bits <= 16 || operand.half != Operand::Half::None))
    halves = isHigh ? Halves::High : Halves::Low;
  std::optional<Field> sdwaField =
      takeSdwaField("src" + std::to_string(sourceCount) + "_sel");
  // A float constant in packed integer math has 32 bits.
  Reg source = decoder.read(operand, element && !type.isFloat() ? kU32 : type,
                            sdwaField ? Halves::Both : halves);
  if (isPair)
    return {isHigh ? source.high : source.low};
  if (decoder.statement.isDpp && !decoder.execution.filter)
    source = applyDpp(source);
  if (sdwaField && sdwaField->bits < 32)
    source = extractField(source, *sdwaField, operand.isSignExtended);
  if (isHigh && halves == Halves::Both)
    decoder.fail("op_sel is unsupported on an operand of more than 16 bits");
  if (isHigh || (type.bits < 32 && !type.isFloat()))
    source = extractField(
        source,
        {isHigh ? 16U : 0U, std::min<unsigned>(type.bits, isHigh ? 16 : 32)},
        type.isSigned);
  return source;
}

Reg Alu::takeSource(Format type) {
  const Operand &operand = decoder.takeOperand();
  bool isSecond = element.value_or(0);
  unsigned selectors =
      isSecond ? decoder.takeBits("op_sel_hi", 7) : decoder.takeBits("op_sel");
  unsigned negations =
      element ? decoder.takeBits(isSecond ? "neg_hi" : "neg_lo") : 0;
  Reg source = readSource(operand, type,
                          operand.half == Operand::Half::High ||
                              extractBits(selectors, sourceCount, 1));
  return applySignModifiers(source, type.bits, operand.isAbsolute,
                            extractBits(negations, sourceCount++, 1) ||
                                operand.isNegated);
}

Reg Alu::takeElements(Format type) {
  const Operand &operand = decoder.getOperand(decoder.nextOperand);
  if (!operand.isConstant() || !type.isFloat())
    return takeSource(kU32);
  ++sourceCount;
  return decoder.read(decoder.takeOperand(), type);
}

Reg Alu::readAccumulator(Format type) {
  const Operand &operand = decoder.getOperand(0);
  return readSource(operand, type,
                    operand.half == Operand::Half::High || element.value_or(0));
}

/// Returns the register whose low bits go into their field of the destination.
Reg Alu::takeDestination(Format type) {
  const Operand &operand = decoder.takeOperand();
  if (element)
    return elementResult;
  std::optional<Field> field = takeSdwaField("dst_sel");
  StringRef unused = decoder.takeModifier("dst_unused").value_or("");
  bool preserves = unused == "UNUSED_PRESERVE";
  if (!field && type.bits == 16) {
    // The last entry of op_sel belongs to the destination.
    bool isHigh =
        operand.half == Operand::Half::None
            ? decoder.takeModifier("op_sel").value_or("").ends_with("1]")
            : operand.half == Operand::Half::High;
    field = {isHigh ? 16U : 0U, 16};
    // On CDNA, the 16-bit instructions that predate op_sel zero the high half.
    preserves = !isScalar && (isHigh || !isCdna(decoder.family) ||
                              (!decoder.statement.hasEncodingSuffix &&
                               !decoder.statement.name.contains("legacy")));
  } else if (!field || (field->bits == 32 && type.bits >= 32)) {
    return decoder.write(operand);
  }
  field->bits = std::min<unsigned>(field->bits, type.bits);
  Halves halves = field->offset < 16 ? Halves::Low : Halves::High;
  Reg destination = decoder.write(operand, preserves ? halves : Halves::Both);
  Reg value = decoder.addTemporary();
  uint32_t keptMask =
      preserves ? ~(getLowMask(field->bits) << field->offset) : 0;
  uint32_t valueMask = getLowMask(field->bits);
  uint32_t sign = unused == "UNUSED_SEXT" ? 1U << (field->bits - 1) : 0;
  epilogue.push_back(makeLanewise<uint32_t, uint32_t>(
      destination, {value, destination},
      [=, offset = field->offset](uint32_t x, uint32_t old) {
        return (old & keptMask) | (((x & valueMask) ^ sign) - sign) << offset;
      }));
  return value;
}

Reg Alu::takeResult(Format type) {
  Reg result = takeDestination(type);
  if (!type.isFloat())
    return result;
  double factor = static_cast<double>(decoder.takeNumber("mul", 1)) /
                  static_cast<double>(decoder.takeNumber("div", 1));
  bool clamps = decoder.takeFlag("clamp");
  if (factor == 1 && !clamps)
    return result;
  Reg value = decoder.addTemporary(type.bits);
  epilogue.push_back(
      makeFloat(FloatOp::Mul, type, false, {.saturate = clamps}, result,
                {value, decoder.program.getConstant(encodeFloat(factor, type),
                                                    type.bits)}));
  return value;
}

Reg Alu::readLaneBits(const Operand &mask) {
  static constexpr auto kLaneBits = [] {
    detail::LaneVector bits;
    for (unsigned lane = 0; lane < bits.size(); ++lane)
      bits[lane] = 1U << lane;
    return bits;
  }();
  return decoder.compute(32, [source = decoder.readMask(mask)](Reg result) {
    return [=](Warp &warp, LaneMask) {
      for (unsigned base = 0; base < warp.width; base += kLaneBits.size()) {
        uint32_t word = warp.read(source, 0) >> base;
        uint32_t *values = warp.getLanes(result.low) + base;
        for (size_t lane = 0; lane < kLaneBits.size(); ++lane)
          values[lane] = (word & kLaneBits[lane]) != 0;
      }
    };
  });
}

Reg Alu::writeLaneBits(const Operand &mask) {
  if (mask.kind == Kind::Null)
    return {kSinkSlot};
  Reg bits = decoder.addTemporary();
  epilogue.push_back(
      [bits, result = decoder.write(mask)](Warp &warp, LaneMask lanes) {
        writeScalar(warp, result, lanes & warp.getTrueLanes(bits.low));
      });
  return bits;
}

static std::optional<unsigned> parseRelations(StringRef name) {
  constexpr unsigned kOrdered = kLess | kEqual | kGreater;
  constexpr unsigned kAll = kOrdered | kUnordered;
  bool isNegated = name != "ne" && name.consume_front("n");
  auto relations = llvm::StringSwitch<std::optional<unsigned>>(name)
                       .Case("f", 0)
                       .Case("lt", kLess)
                       .Case("eq", kEqual)
                       .Case("le", kLess | kEqual)
                       .Case("gt", kGreater)
                       .Cases({"lg", "ne"}, kLess | kGreater)
                       .Case("ge", kGreater | kEqual)
                       .Case("o", kOrdered)
                       .Case("u", kUnordered)
                       .Cases({"t", "tru"}, kAll)
                       .Default(std::nullopt);
  return relations && isNegated ? *relations ^ kAll : relations;
}

static bool decodeComparison(Alu &alu, StringRef name) {
  Decoder &decoder = alu.decoder;
  bool writesExec = name.consume_front("cmpx_");
  if (!writesExec && !name.consume_front("cmp_"))
    return false;
  std::optional<unsigned> relations = parseRelations(name);
  if (!relations && name != "class")
    return false;
  Operand exec = decoder.getMaskOperand(kExec);
  Reg result;
  if (alu.isScalar)
    result = decoder.write({Kind::Scalar, kScc});
  else if (writesExec && !isCdna(decoder.family))
    result = alu.writeLaneBits(exec);
  else
    result = alu.writeLaneBits(decoder.takeOperand());
  Format type = alu.opcode.getSourceType();
  Reg left = alu.takeSource(type);
  if (!relations)
    decoder.emit(makeLanewise<uint64_t, uint32_t>(
        result, {left, alu.takeSource(kU32)},
        [type](uint64_t x, uint32_t mask) {
          return extractBits(mask, amdgpu::getFloatClass(x, type), 1);
        }));
  else
    alu.emitFloat(type, [=, right = alu.takeSource(type)](FloatMode mode) {
      return makeCompare(*relations, type, mode.flush, result, left, right);
    });
  if (writesExec && isCdna(decoder.family))
    decoder.emit(makeCopy({alu.writeLaneBits(exec).low}, {result.low}));
  return true;
}

bool Alu::decodeOperation() {
  for (auto findHandler :
       {findIntegerHandler, findFloatHandler, findConversionHandler}) {
    if (const AluHandler *handler = findHandler(opcode)) {
      (*handler)(*this);
      return true;
    }
  }
  return decodeComparison(*this, opcode.stem);
}

/// Decodes the operation once for each of the two elements.
bool Alu::decodePacked() {
  std::array results{decoder.addTemporary(), decoder.addTemporary()};
  Reg destination = decoder.write(decoder.getOperand(0));
  unsigned bits = opcode.getResultType().bits;
  epilogue.push_back(makeLanewise<uint32_t, uint32_t>(
      destination, results, [bits](uint32_t low, uint32_t high) {
        return (low & getLowMask(bits)) | uint64_t{high} << bits;
      }));
  for (unsigned index : {0, 1}) {
    decoder.nextOperand = sourceCount = 0;
    element = index;
    elementResult = results[index];
    if (opcode.stem == "mov") {
      // Each element comes from its own source, and op_sel selects both.
      Reg source =
          readSource(decoder.getOperand(1 + index), kU32,
                     extractBits(decoder.takeBits("op_sel"), index, 1));
      decoder.takeFlag("op_sel_hi");
      decoder.emit(makeCopy({elementResult.low}, {source.low}));
    } else if (!decodeOperation()) {
      return false;
    }
  }
  return true;
}

bool Alu::decode() {
  bool isPacked = opcode.stem.starts_with("pk_");
  if (isPacked)
    opcode.stem.erase(0, 3);
  if (!(isPacked ? decodePacked() : decodeOperation()))
    return false;
  for (Action &step : llvm::reverse(epilogue))
    decoder.emit(std::move(step));
  return true;
}

bool decodeVector(Decoder &decoder) {
  StringRef name = decoder.statement.name;
  // `Opcode::parse` drops the first word.
  bool isScalar = name.starts_with("v_s_");
  if (isScalar || name.starts_with("v_dual_"))
    name = name.drop_front(2);
  if (isScalar)
    decoder.ignoreExec();
  if (decoder.indexedOperands)
    decoder.fail("only v_mov_b32 is supported after s_set_gpr_idx_on");
  return Alu(decoder, Opcode::parse(name, decoder.family), isScalar).decode();
}

} // namespace tilecore::sim::hsaco
