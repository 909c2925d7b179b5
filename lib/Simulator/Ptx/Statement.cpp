//===- Statement.cpp - A parsed PTX instruction ---------------------------===//

#include "Ptx/Statement.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace tilecore::sim::ptx {

std::optional<Type> findType(StringRef name) {
  unsigned count = name.consume_back("x2") ? 2 : 1;
  auto format = llvm::StringSwitch<std::optional<Format>>(name)
                    .Case("pred", getUnsignedType(1))
                    .Case("f16", kF16)
                    .Case("bf16", kBf16)
                    .Case("tf32", kTf32)
                    .Case("f32", kF32)
                    .Case("f64", kF64)
                    .Case("e4m3", kE4m3)
                    .Case("e5m2", kE5m2)
                    .Case("e3m2", kE3m2)
                    .Case("e2m3", kE2m3)
                    .Case("e2m1", kE2m1)
                    .Case("ue8m0", kUe8m0)
                    .Default(std::nullopt);
  if (format)
    return Type{*format, count};
  unsigned bits = 0;
  if (name.empty() || !StringRef("bsu").contains(name.front()) ||
      name.drop_front().getAsInteger(10, bits) || !std::has_single_bit(bits) ||
      bits < 4 || bits > 128)
    return std::nullopt;
  return Type{name.front() == 's' ? getSignedType(bits) : getUnsignedType(bits),
              count};
}

Operand parseLiteral(Cursor &cursor) {
  Cursor digits = cursor;
  bool negative = digits.accept("-");
  StringRef text = digits.peek();
  Operand literal;
  bool isInvalid = false;
  if (text.consume_front_insensitive("0f")) {
    literal.kind = Operand::Kind::Single;
    isInvalid = text.getAsInteger(16, literal.value);
  } else if (text.consume_front_insensitive("0d")) {
    literal.kind = Operand::Kind::Double;
    isInvalid = text.getAsInteger(16, literal.value);
  } else if (double value = 0; text.contains('.')) {
    literal.kind = Operand::Kind::Double;
    isInvalid = !llvm::to_float(text, value);
    literal.value = std::bit_cast<uint64_t>(value);
  } else {
    literal.value = cursor.parseInteger();
    return literal;
  }
  if (isInvalid)
    cursor.fail(formatText("'{0}' is not a number", digits.peek()));
  literal.value ^= uint64_t{negative}
                   << (literal.kind == Operand::Kind::Single ? 31 : 63);
  digits.next();
  cursor = digits;
  return literal;
}

uint64_t getLiteralBits(const Operand &literal, Format format) {
  Format literalFormat = literal.kind == Operand::Kind::Single ? kF32 : kF64;
  if (literal.kind == Operand::Kind::Integer || !format.isFloat() ||
      format == literalFormat)
    return literal.value;
  return encodeFloat(decodeFloat(literal.value, literalFormat), format);
}

Statement::Statement(Program &program, Instruction &instruction, Target target,
                     Cursor start, std::vector<Operand> operands)
    : program(program), instruction(instruction), target(target), start(start),
      operands(std::move(operands)) {
  start.peek().split(qualifiers, '.');
  opcode = qualifiers.front();
  qualifiers.erase(qualifiers.begin());
}

void Statement::fail(const std::string &message) const {
  start.fail(formatText("'{0}': {1}", start.peek(), message));
}

void Statement::finish() const {
  if (hasQualifiers())
    fail(formatText("the qualifier .{0} is unknown or unsupported here",
                    qualifiers.front()));
  if (hasOperand())
    fail(formatText("expected {0} operands, but found {1}", nextOperand,
                    operands.size()));
}

void Statement::requireTarget(unsigned version) {
  if (target.version < version)
    fail(formatText("requires sm_{0} or later, but the target is sm_{1}",
                    version, target.version));
}

bool Statement::hasQualifier(StringRef qualifier) const {
  return llvm::is_contained(qualifiers, qualifier);
}

bool Statement::hasFloatType() const {
  return llvm::any_of(qualifiers, [](StringRef qualifier) {
    return findType(qualifier).value_or(Type{}).format.isFloat();
  });
}

bool Statement::takeQualifier(StringRef qualifier) {
  auto *match = llvm::find(qualifiers, qualifier);
  if (match == qualifiers.end())
    return false;
  qualifiers.erase(match);
  return true;
}

std::optional<unsigned> Statement::takeAny(llvm::ArrayRef<StringRef> choices) {
  for (StringRef qualifier : qualifiers) {
    if (const auto *match = llvm::find(choices, qualifier);
        match != choices.end()) {
      takeQualifier(qualifier);
      return match - choices.begin();
    }
  }
  return std::nullopt;
}

unsigned Statement::takeOne(llvm::ArrayRef<StringRef> choices) {
  if (std::optional<unsigned> index = takeAny(choices))
    return *index;
  fail(formatText("expected the qualifier .{0}", llvm::join(choices, " or .")));
}

std::optional<StringRef> Statement::takePrefixed(StringRef prefix) {
  for (StringRef qualifier : qualifiers) {
    if (qualifier.starts_with(prefix)) {
      takeQualifier(qualifier);
      return qualifier.drop_front(prefix.size());
    }
  }
  return std::nullopt;
}

std::array<unsigned, 3> Statement::takeShape() {
  for (StringRef qualifier : qualifiers) {
    std::array<unsigned, 3> shape{};
    StringRef rest = qualifier;
    for (auto [letter, size] : llvm::zip(std::array{"m", "n", "k"}, shape))
      if (!rest.consume_front(letter) || rest.consumeInteger(10, size))
        break;
    if (rest.empty() && shape[0] && shape[1]) {
      takeQualifier(qualifier);
      return shape;
    }
  }
  fail("expected a shape");
}

Type Statement::takeType() {
  for (StringRef qualifier : qualifiers) {
    if (std::optional<Type> type = findType(qualifier)) {
      takeQualifier(qualifier);
      return *type;
    }
  }
  fail("a type is missing or unsupported");
}

Format Statement::takeIntegerType() {
  Type type = takeType();
  if (type.format.isFloat() || type.count > 1 || type.format.bits < 16 ||
      type.format.bits > 64)
    fail(formatText("expected a scalar integer type of 16, 32 or 64 bits, but "
                    "the type has {0} {1} element(s) of {2} bits",
                    type.count, type.format.isFloat() ? "float" : "integer",
                    unsigned{type.format.bits}));
  return type.format;
}

std::optional<Space> Statement::takeSpace() {
  static constexpr std::array kSpaces{
      Space::Global,    Space::Global,        Space::Shared,
      Space::Shared,    Space::SharedCluster, Space::Local,
      Space::Parameter, Space::Parameter,     Space::Parameter};
  std::optional<unsigned> index =
      takeAny({"global", "const", "shared", "shared::cta", "shared::cluster",
               "local", "param", "param::entry", "param::func"});
  return index ? std::optional(kSpaces[*index]) : std::nullopt;
}

/// Bit 0 of an index is set for an acquire, and bit 1 for a release.
constexpr StringRef kMemoryOrders[] = {"relaxed", "acquire", "release",
                                       "acq_rel"};

bool Statement::hasSemantics() const {
  return llvm::any_of(kMemoryOrders,
                      [&](StringRef order) { return hasQualifier(order); });
}

Semantics Statement::takeSemantics(Semantics defaults) {
  Semantics semantics = defaults;
  if (std::optional<unsigned> scope = takeAny({"cta", "cluster", "gpu", "sys"}))
    semantics.scope =
        std::min(static_cast<MemoryScope>(*scope), MemoryScope::Device);
  if (std::optional<unsigned> order = takeAny(kMemoryOrders)) {
    semantics.acquire = *order & 1;
    semantics.release = *order & 2;
  }
  return semantics;
}

void Statement::dropCacheHints() {
  if (takeQualifier("L2::cache_hint")) {
    if (!hasOperand())
      fail("the cache policy is missing");
    operands.pop_back();
  }
  while (takePrefixed("L1::") || takePrefixed("L2::") ||
         takeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"})) {
  }
}

const Operand &Statement::peekOperand() const {
  if (!hasOperand())
    fail(formatText("expected more than {0} operands", operands.size()));
  return operands[nextOperand];
}

const Operand &Statement::takeOperand() {
  peekOperand();
  return operands[nextOperand++];
}

static void appendSlots(std::vector<Slot> &slots, Reg reg) {
  for (Slot slot : {reg.low, reg.high})
    if (slot > kSinkSlot)
      slots.push_back(slot);
}

Reg Statement::getSource(const Operand &operand, Format format) {
  if (operand.kind > Operand::Kind::Single || operand.negated)
    fail(formatText("operand {0} must be a register or a number", nextOperand));
  if (operand.kind >= Operand::Kind::Integer)
    return program.getConstant(getLiteralBits(operand, format), format.bits);
  appendSlots(instruction.reads, operand.reg);
  return operand.reg;
}

Reg Statement::getResult(const Operand &operand) {
  if (operand.kind != Operand::Kind::Register || operand.negated)
    fail(formatText("operand {0} is a destination and must be a register",
                    nextOperand));
  appendSlots(instruction.writes, operand.reg);
  return operand.reg;
}

std::pair<Reg, Reg> Statement::takeResultPair() {
  const Operand &operand = takeOperand();
  if (operand.kind != Operand::Kind::Pair)
    return {getResult(operand), {kSinkSlot}};
  return {getResult(operand.elements[0]), getResult(operand.elements[1])};
}

llvm::ArrayRef<Operand> Statement::takeVector(size_t count) {
  const Operand &operand = takeOperand();
  llvm::ArrayRef<Operand> elements = operand;
  if (operand.kind == Operand::Kind::Vector)
    elements = operand.elements;
  if (elements.size() != count)
    fail(formatText("operand {0} must have {1} elements, but has {2}",
                    nextOperand, count, elements.size()));
  return elements;
}

std::vector<Reg> Statement::takeSources(size_t count, Format format) {
  std::vector<Reg> regs;
  for (const Operand &element : takeVector(count))
    regs.push_back(getSource(element, format));
  return regs;
}

std::vector<Reg> Statement::takeResults(size_t count) {
  std::vector<Reg> regs;
  for (const Operand &element : takeVector(count))
    regs.push_back(getResult(element));
  return regs;
}

Condition Statement::takeCondition() {
  Operand operand = takeOperand();
  bool negated = std::exchange(operand.negated, false);
  return {getSource(operand, kU32), negated};
}

int64_t Statement::takeImmediate() {
  const Operand &operand = takeOperand();
  if (operand.kind != Operand::Kind::Integer)
    fail(formatText("operand {0} must be an integer constant", nextOperand));
  return static_cast<int64_t>(operand.value);
}

Address Statement::takeAddress(Space space) {
  const Operand &operand = takeOperand();
  if (operand.kind != Operand::Kind::Address)
    fail(formatText("operand {0} must be an address in brackets", nextOperand));
  appendSlots(instruction.reads, operand.reg);
  // The parameters of an inlined call live in local memory.
  if (space == Space::Generic || operand.space == Space::Local)
    space = operand.space;
  return {space, operand.reg, static_cast<int64_t>(operand.value)};
}

void Statement::takeAligned() {
  requireQualifier("sync");
  requireQualifier("aligned");
  instruction.convergence = Convergence::Warp;
}

Reg Statement::takeMemberMask() {
  instruction.convergence = Convergence::Members;
  return instruction.members = takeSource();
}

} // namespace tilecore::sim::ptx
