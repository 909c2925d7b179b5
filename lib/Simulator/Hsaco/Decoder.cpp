//===- Decoder.cpp - Statements, operands and steps -----------------------===//

#include "Hsaco/Decoder.h"

#include "Engine/Assertion.h"

#include "llvm/ADT/StringExtras.h"

namespace tilecore::sim::hsaco {

using Kind = Operand::Kind;

void Execution::operator()(Warp &warp, LaneMask) const {
  LaneMask lanes = mask ? warp.read(*mask, 0) : getLowMask(warp.width);
  if (lanes) {
    warp.waitCounters.checkAccess(warp, reads, false);
    warp.waitCounters.checkAccess(warp, writes, true, counters);
  }
  Time startTime = warp.ordering.getCommonTime();
  LaneMask enabledLanes = filter ? filter(warp, lanes) : lanes;
  for (const Action &step : steps)
    step(warp, enabledLanes);
  // An operation with no active lane is still counted.
  if (counters.mask)
    warp.waitCounters.issue(warp, counters, startTime,
                            std::span(writes).first(lanes ? writes.size() : 0));
}

std::optional<Format> parseType(StringRef word, Family family) {
  if (word == "fp8" || word == "bf8")
    return amdgpu::getFp8Format(family, word == "bf8");
  for (auto [name, type] : {std::pair("f16", kF16), std::pair("bf16", kBf16),
                            std::pair("f32", kF32), std::pair("f64", kF64)})
    if (word == name)
      return type;
  bool isSigned = word.consume_front("i");
  bool hasPrefix = word.consume_front("u") || word.consume_front("b");
  unsigned bits = 0;
  if ((!isSigned && !hasPrefix) || word.getAsInteger(10, bits) || bits > 64)
    return std::nullopt;
  return Format{static_cast<uint8_t>(bits), isSigned};
}

Opcode Opcode::parse(StringRef name, Family family) {
  llvm::SmallVector<StringRef> words;
  name.split('_').second.split(words, '_');
  // "No carry" and IEEE 754's "number" only rename older instructions.
  llvm::erase(words, "nc");
  llvm::erase(words, "num");
  Opcode opcode;
  for (; words.size() > 1; words.pop_back()) {
    std::optional<Format> type = parseType(words.back(), family);
    if (!type)
      break;
    opcode.types.insert(opcode.types.begin(), *type);
  }
  if (opcode.types.empty())
    opcode.types.push_back(kU32);
  opcode.stem = llvm::join(words, "_");
  return opcode;
}

Decoder::Decoder(Module &module, Program &program, const KernelState &state)
    : module(module), program(program), family(module.family), state(state),
      mode(program.addSpecial([initial = state.initialMode](
                                  const Warp &, unsigned) { return initial; })),
      trapMarker(program.addRegister(32)),
      isWriteBackPending(
          program.addSpecial([](const Warp &, unsigned) { return 0U; })),
      indices(std::make_shared<llvm::DenseMap<uint64_t, uint32_t>>()),
      firstSlot(program.slotCount) {
  program.slotCount = getVectorSlot(state.vectorCount);
}

void Decoder::fail(const std::string &message) const {
  throw Error(formatText("{0}: error: {1}",
                         program.describeSite(program.sites.size() - 1),
                         message));
}

std::optional<StringRef> Decoder::takeModifier(StringRef name) {
  for (Statement::Modifier &modifier : statement.modifiers) {
    if (modifier.name == name) {
      modifier.isUsed = true;
      return modifier.value;
    }
  }
  return std::nullopt;
}

int64_t Decoder::takeNumber(StringRef name, int64_t defaultValue) {
  std::optional<StringRef> text = takeModifier(name);
  if (text && text->getAsInteger(0, defaultValue))
    fail(formatText("'{0}' must be an integer, but is '{1}'", name, *text));
  return defaultValue;
}

unsigned Decoder::takeBits(StringRef name, unsigned defaultValue) {
  std::optional<StringRef> text = takeModifier(name);
  if (!text)
    return defaultValue;
  unsigned bits = 0;
  for (size_t at = 1; at < text->size(); at += 2)
    bits |= ((*text)[at] == '1') << at / 2;
  return bits;
}

const Operand &Decoder::getOperand(size_t index) const {
  if (index >= statement.operands.size() ||
      statement.operands[index].kind == Kind::Unknown)
    fail(formatText("operand {0} is missing or unsupported", index));
  return statement.operands[index];
}

std::vector<Reg> Decoder::accessWords(const Operand &operand, Halves halves,
                                      std::vector<RegisterHalf> &accesses) {
  unsigned index = operand.index;
  unsigned limit = std::min(state.vectorCount, state.accumulatorOffset);
  if (operand.kind == Kind::Scalar)
    limit = kScalarCount;
  else if (operand.kind == Kind::Accumulator)
    limit = state.vectorCount - limit;
  else if (operand.kind != Kind::Vector)
    fail("an operand must be a register");
  if (index + operand.count > limit)
    fail(formatText("register {0} is accessed, but the kernel descriptor "
                    "allocates only {1}",
                    index + operand.count - 1, limit));
  if (operand.kind == Kind::Accumulator)
    index += state.accumulatorOffset;
  Slot first = operand.kind == Kind::Scalar ? getScalarSlot(index)
                                            : getVectorSlot(index);
  std::vector<Reg> words;
  for (Slot slot = first; slot < first + operand.count; ++slot) {
    words.push_back({slot});
    for (unsigned half : SetBits(std::to_underlying(halves)))
      accesses.push_back(2 * slot + half);
  }
  return words;
}

std::vector<Reg> Decoder::readWords(const Operand &operand, Halves halves) {
  std::vector<Reg> words = accessWords(operand, halves, execution.reads);
  if (words.front().low == overwrittenSlot)
    words.front().low = savedSlot;
  return words;
}

std::vector<Reg> Decoder::writeWords(const Operand &operand, Halves halves) {
  return accessWords(operand, halves, execution.writes);
}

static Reg joinWords(const std::vector<Reg> &words) {
  return {words[0].low, words.size() > 1 ? words[1].low : kZeroSlot};
}

Reg Decoder::read(const Operand &operand, Format type, Halves halves) {
  if (operand.kind == Kind::Null)
    return {};
  if (!operand.isConstant())
    return joinWords(readWords(operand, halves));
  uint64_t value = operand.value;
  if (operand.kind == Kind::Float) {
    Format format = type.bits == 64 ? kF64 : kF32;
    if (type.bits == 16)
      format = type.isFloat() ? type : kF16;
    value = encodeFloat(std::bit_cast<double>(value), format);
  } else if (operand.kind == Kind::Literal) {
    value = type == kF64 ? value << 32 : extendBits(value, 32, type.isSigned);
  }
  return program.getConstant(value, type.bits);
}

Reg Decoder::write(const Operand &operand, Halves halves) {
  return operand.kind == Kind::Null ? Reg{kSinkSlot}
                                    : joinWords(writeWords(operand, halves));
}

Reg Decoder::addTemporary(unsigned bits) {
  auto takeSlot = [&] {
    if (temporaryCount == temporaries.size())
      temporaries.push_back(program.addSlot());
    return temporaries[temporaryCount++];
  };
  Slot low = takeSlot();
  return {low, bits > 32 ? takeSlot() : kZeroSlot};
}

Reg Decoder::compute(unsigned bits, llvm::function_ref<Action(Reg)> build) {
  Reg result = addTemporary(bits);
  emit(build(result));
  return result;
}

Reg Decoder::compute(IntegerOp op, Format type, Operands operands) {
  return compute(type.bits, [&](Reg result) {
    return makeInteger(op, type, result, operands);
  });
}

void Decoder::decodeStatement(StringRef text) {
  statement = Statement::parse(text);
  nextOperand = 0;
  bool isKnown = false;
  if (statement.name.starts_with("v_")) {
    isKnown = decodeMatrix(*this) || decodeCrossLane(*this) ||
              decodeVector(*this) || decodeControl(*this);
  } else if (statement.name.starts_with("s_")) {
    ignoreExec();
    isKnown = decodeControl(*this) || decodeMemory(*this) ||
              decodeScalar(*this) || decodeCrossLane(*this);
  } else {
    isKnown = decodeCrossLane(*this) || decodeMemory(*this);
  }
  if (!isKnown)
    fail("unknown instruction");
  for (const Statement::Modifier &modifier : statement.modifiers)
    if (!modifier.isUsed)
      fail(formatText("the modifier '{0}' is unsupported", modifier.name));
}

// Both halves read their operands before either writes.
void Decoder::decodeDualIssue(StringRef first, StringRef second) {
  Operand result = Statement::parse(first).operands.front();
  Slot slot = getVectorSlot(result.index);
  bool isRead = llvm::any_of(
      Statement::parse(second).operands, [&](const Operand &operand) {
        return operand.kind == Kind::Vector && operand.index == result.index;
      });
  if (isRead)
    savedSlot =
        compute(32, [&](Reg copy) { return makeCopy({copy.low}, {slot}); }).low;
  decodeStatement(first);
  if (isRead)
    overwrittenSlot = slot;
  decodeStatement(second);
  overwrittenSlot = kSinkSlot;
}

void Decoder::addSite() {
  auto next = module.sourceLocations.upper_bound(instruction->address);
  program.sites.push_back(
      {instruction->text, static_cast<unsigned>(instruction->address),
       next == module.sourceLocations.begin() ? "" : std::prev(next)->second});
}

static std::vector<Slot> getSlots(const std::vector<RegisterHalf> &halves) {
  std::vector<Slot> slots;
  for (RegisterHalf half : halves)
    if (slots.empty() || slots.back() != half / 2)
      slots.push_back(half / 2);
  return slots;
}

void Decoder::decode(llvm::ArrayRef<MachineInstruction> code) {
  for (auto [index, entry] : llvm::enumerate(code)) {
    StringRef text = entry.text;
    (*indices)[entry.address] = index;
    writesMode |= text.starts_with("s_setreg") ||
                  text.starts_with("s_denorm_mode") ||
                  text.starts_with("s_round_mode");
  }
  Reg exec = readMask(getMaskOperand(kExec));
  program.code.reserve(code.size() + 1);
  for (const MachineInstruction &entry : code) {
    instruction = &entry;
    execution = {.mask = exec};
    temporaryCount = 0;
    program.code.emplace_back().site = program.sites.size();
    addSite();
    if (module.trapMessages.contains(entry.address))
      emit([exec, marker = trapMarker, address = entry.address](Warp &warp,
                                                                LaneMask) {
        if (warp.read(exec, 0))
          warp.write(marker, 0, address);
      });
    auto [first, second] = StringRef(entry.text).split(" :: ");
    if (second.empty())
      decodeStatement(first);
    else
      decodeDualIssue(first, second);
    Instruction &decoded = program.code.back();
    decoded.reads = getSlots(execution.reads);
    decoded.writes = getSlots(execution.writes);
    decoded.action = std::move(execution);
  }
  if (code.empty())
    module.fail("the kernel has no instructions");
  program.code.push_back({.action = makeAssertionFailure(
                              "the kernel runs past its last instruction"),
                          .flow = Flow::Trap,
                          .site = program.code.back().site});
}

} // namespace tilecore::sim::hsaco
