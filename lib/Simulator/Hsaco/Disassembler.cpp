//===- Disassembler.cpp - From bytes to mnemonics and operands ------------===//

#include "Hsaco/Disassembler.h"

#include "Engine/GlobalMemory.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

namespace tilecore::sim::hsaco {

using Kind = Operand::Kind;

static const llvm::Target &getTarget(const llvm::Triple &triple) {
  static const llvm::Target *target = [&] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUDisassembler();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(triple, error);
  }();
  return *target;
}

std::vector<MachineInstruction> disassemble(StringRef processor,
                                            unsigned waveSize,
                                            llvm::ArrayRef<uint8_t> bytes,
                                            uint64_t address) {
  llvm::Triple triple("amdgcn-amd-amdhsa");
  const llvm::Target &target = getTarget(triple);
  // With true16, the text names the half of each 16-bit VGPR operand.
  std::string features =
      processor.starts_with("gfx9")
          ? ""
          : formatText("+real-true16,+wavefrontsize{0}", waveSize);
  llvm::MCTargetOptions options;
  std::unique_ptr<llvm::MCRegisterInfo> registers(
      target.createMCRegInfo(triple));
  std::unique_ptr<llvm::MCAsmInfo> syntax(
      target.createMCAsmInfo(*registers, triple, options));
  std::unique_ptr<llvm::MCSubtargetInfo> subtarget(
      target.createMCSubtargetInfo(triple, processor, features));
  std::unique_ptr<llvm::MCInstrInfo> opcodes(target.createMCInstrInfo());
  llvm::MCContext context(triple, syntax.get(), registers.get(),
                          subtarget.get());
  std::unique_ptr<llvm::MCDisassembler> disassembler(
      target.createMCDisassembler(*subtarget, context));
  std::unique_ptr<llvm::MCInstPrinter> printer(
      target.createMCInstPrinter(triple, 0, *syntax, *opcodes, *registers));

  std::vector<MachineInstruction> instructions;
  std::string text;
  llvm::raw_string_ostream stream(text);
  while (bytes.size() >= 4) {
    llvm::MCInst decoded;
    uint64_t size = 0;
    text.clear();
    if (disassembler->getInstruction(decoded, size, bytes, address,
                                     llvm::nulls()) ==
        llvm::MCDisassembler::Success) {
      printer->printInst(&decoded, address, "", *subtarget, stream);
    } else {
      size = 4;
      text = formatText(".long {0:x8}", loadBytes<uint32_t>(bytes.data()));
    }
    MachineInstruction &instruction = instructions.emplace_back(address);
    instruction.text = StringRef(text).trim();
    instruction.words.resize(size / 4);
    std::memcpy(instruction.words.data(), bytes.data(), size);
    bytes = bytes.drop_front(size);
    address += size;
  }
  return instructions;
}

static bool consumeEnclosing(StringRef &text, StringRef prefix,
                             StringRef suffix) {
  return text.ends_with(suffix) && text.consume_front(prefix) &&
         text.consume_back(suffix);
}

static Operand parseNumber(StringRef text) {
  double real = 0;
  int64_t integer = 0;
  if (text.contains('.') && !text.getAsDouble(real))
    return {.kind = Kind::Float, .value = std::bit_cast<uint64_t>(real)};
  uint64_t literal = 0;
  if (text.starts_with("0x") && !text.getAsInteger(0, literal))
    return {.kind = Kind::Literal, .value = literal};
  if (text.getAsInteger(0, integer))
    return {};
  return {.kind = Kind::Integer, .value = static_cast<uint64_t>(integer)};
}

static Operand parseNamedRegister(StringRef text) {
  auto getAperture = [](uint64_t address) {
    return Operand{.kind = Kind::Integer, .value = address};
  };
  return llvm::StringSwitch<Operand>(text)
      .Cases({"null", "off"}, {Kind::Null})
      .Case("vcc", {Kind::Scalar, kVcc, 2})
      .Case("vcc_lo", {Kind::Scalar, kVcc})
      .Case("vcc_hi", {Kind::Scalar, kVcc + 1})
      .Case("exec", {Kind::Scalar, kExec, 2})
      .Case("exec_lo", {Kind::Scalar, kExec})
      .Case("exec_hi", {Kind::Scalar, kExec + 1})
      .Case("m0", {Kind::Scalar, kM0})
      .Case("src_scc", {Kind::Scalar, kScc})
      .Case("src_shared_base", getAperture(kSharedWindow))
      .Case("src_shared_limit", getAperture(kSharedWindow + UINT32_MAX))
      .Case("src_private_base", getAperture(kLocalWindow))
      .Case("src_private_limit", getAperture(kLocalWindow + UINT32_MAX))
      .Default({});
}

/// Parses a register such as "v1", "v1.h" or "s[4:7]".
static Operand parseRegister(StringRef text) {
  StringRef file = text.take_while(llvm::isAlpha);
  StringRef range = text.drop_front(file.size());
  Operand operand{llvm::StringSwitch<Kind>(file)
                      .Case("v", Kind::Vector)
                      .Case("a", Kind::Accumulator)
                      .Cases({"s", "ttmp"}, Kind::Scalar)
                      .Default(Kind::Unknown)};
  if (operand.kind == Kind::Unknown)
    return parseNamedRegister(text);
  if (range.consume_back(".l"))
    operand.half = Operand::Half::Low;
  else if (range.consume_back(".h"))
    operand.half = Operand::Half::High;
  auto [firstText, lastText] = range.trim("[]").split(':');
  unsigned last = 0;
  if (firstText.getAsInteger(10, operand.index) ||
      (lastText.empty() ? firstText : lastText).getAsInteger(10, last))
    return {};
  operand.count = last - operand.index + 1;
  if (file == "ttmp")
    operand.index += kTtmp;
  return operand;
}

static Operand parseOperand(StringRef text) {
  auto isNumber = [&] { return llvm::isDigit(*text.ltrim('-').bytes_begin()); };
  bool isNegated = consumeEnclosing(text, "neg(", ")") ||
                   (!isNumber() && text.consume_front("-"));
  bool isAbsolute = consumeEnclosing(text, "|", "|");
  bool isSignExtended = consumeEnclosing(text, "sext(", ")");
  consumeEnclosing(text, "lit(", ")");
  Operand operand = isNumber() ? parseNumber(text) : parseRegister(text);
  operand.isNegated = isNegated;
  operand.isAbsolute = isAbsolute;
  operand.isSignExtended = isSignExtended;
  return operand;
}

/// Removes and returns the text up to a comma or a space outside brackets.
static StringRef takeToken(StringRef &text) {
  text = text.ltrim();
  int depth = 0;
  StringRef token = text.take_while([&](char character) {
    depth += (character == '(' || character == '[') -
             (character == ')' || character == ']');
    return depth || (character != ',' && character != ' ');
  });
  text = text.drop_front(token.size());
  return token;
}

Statement Statement::parse(StringRef text) {
  Statement statement{takeToken(text)};
  StringRef &name = statement.name;
  size_t mnemonicLength = name.size();
  statement.isDpp = name.consume_back("_dpp");
  for (StringRef suffix : {"_e32", "_e64", "_sdwa"})
    name.consume_back(suffix);
  statement.hasEncodingSuffix = name.size() != mnemonicLength;
  while (!text.empty()) {
    bool followsComma = text.consume_front(",");
    StringRef token = takeToken(text);
    auto [modifierName, value] = token.split(':');
    // An instruction without operands starts with a modifier.
    bool isOperand = followsComma || text.starts_with(",") ||
                     (statement.operands.empty() &&
                      parseOperand(token).kind != Kind::Unknown);
    if (isOperand)
      statement.operands.push_back(parseOperand(token));
    else
      statement.modifiers.push_back({modifierName, value});
  }
  return statement;
}

} // namespace tilecore::sim::hsaco
