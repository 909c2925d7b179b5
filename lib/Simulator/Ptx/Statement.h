//===- Statement.h - A parsed PTX instruction -----------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_PTX_STATEMENT_H
#define TILECORE_LIB_SIMULATOR_PTX_STATEMENT_H

#include "Engine/Arithmetic.h"
#include "Ptx/Lexer.h"

#include "llvm/ADT/ArrayRef.h"

namespace tilecore::sim::ptx {

/// `count` values of `format` in one register.
struct Type {
  unsigned getBits() const { return format.bits * count; }

  Format format;
  unsigned count = 1;
};

/// Returns the type for `name`, which has no leading dot.
std::optional<Type> findType(StringRef name);

struct Operand {
  enum class Kind : uint8_t {
    Register,
    /// A special register, or the address of a variable.
    ReadOnly,
    Integer,
    /// A decimal literal, or one in "0d" form: `value` holds a double.
    Double,
    /// A literal in "0f" form.
    Single,
    /// In braces; also a 128-bit register, as its halves.
    Vector,
    /// "a|b".
    Pair,
    /// In brackets: `reg` plus `value`, and any coordinates in `elements`.
    Address,
  };

  Kind kind = Kind::Integer;
  Reg reg;
  /// The width of a register.
  unsigned bits = 0;
  bool negated = false;
  uint64_t value = 0;
  /// The state space of the variable, if the operand names one.
  Space space = Space::Generic;
  std::vector<Operand> elements;
};

/// Parses a number.
Operand parseLiteral(Cursor &cursor);
/// Returns the bits of `literal` as a value of `format`.
uint64_t getLiteralBits(const Operand &literal, Format format);

/// A predicate operand, which may be negated.
struct Condition {
  bool read(Warp &warp, unsigned lane) const {
    return (warp.read(reg, lane) & 1) != negated;
  }

  Reg reg;
  bool negated = false;
};

/// The compute capability of `.target`, as in 90, and whether a letter follows.
struct Target {
  unsigned version = 0;
  bool isSpecific = false;
};

/// A decoder consumes the qualifiers in any order, and the operands in source
/// order. An unconsumed qualifier or operand is an error.
class Statement {
public:
  Statement(Program &program, Instruction &instruction, Target target,
            Cursor start, std::vector<Operand> operands);

  bool hasQualifier(StringRef qualifier) const;
  bool hasFloatType() const;
  bool takeQualifier(StringRef qualifier);
  /// Consumes the first qualifier that is in `choices`, and returns its index
  /// there.
  std::optional<unsigned> takeAny(llvm::ArrayRef<StringRef> choices);
  unsigned takeOne(llvm::ArrayRef<StringRef> choices);
  void requireQualifier(StringRef qualifier) { takeOne({qualifier}); }
  /// Consumes the first qualifier that starts with `prefix`, and returns its
  /// suffix.
  std::optional<StringRef> takePrefixed(StringRef prefix);
  /// Consumes a shape such as "m16n8k16"; `k` may be absent.
  std::array<unsigned, 3> takeShape();
  Type takeType();
  /// Consumes an integer type of 16, 32 or 64 bits.
  Format takeIntegerType();
  std::optional<Space> takeSpace();
  /// Consumes `.sem` and `.scope`. `defaults` supplies each that is absent.
  Semantics takeSemantics(Semantics defaults);
  bool hasSemantics() const;
  /// Discards the cache qualifiers and the cache policy operand.
  void dropCacheHints();
  bool hasQualifiers() const { return !qualifiers.empty(); }

  bool hasOperand() const { return nextOperand < operands.size(); }
  size_t countOperandsLeft() const { return operands.size() - nextOperand; }
  const Operand &peekOperand() const;
  const Operand &takeOperand();
  Reg takeSource(Format format = kU32) {
    return getSource(takeOperand(), format);
  }
  Reg takeResult() { return getResult(takeOperand()); }
  /// Consumes "d" or "d|p". Without `p`, the second register is the sink.
  std::pair<Reg, Reg> takeResultPair();
  /// Consumes a vector of `count` operands. The braces are optional if `count`
  /// is 1.
  std::vector<Reg> takeSources(size_t count, Format format = kU32);
  std::vector<Reg> takeResults(size_t count);
  Condition takeCondition();
  int64_t takeImmediate();
  Address takeAddress(Space space);

  Reg getSource(const Operand &operand, Format format);
  Reg getResult(const Operand &operand);

  /// Consumes `.sync.aligned`, which requires the whole warp to converge.
  void takeAligned();
  /// Consumes the membermask operand, whose lanes must converge.
  Reg takeMemberMask();
  void requireTarget(unsigned version);
  /// Checks that all qualifiers and operands have been consumed.
  void finish() const;
  [[noreturn]] void fail(const std::string &message) const;

  Program &program;
  Instruction &instruction;
  const Target target;
  StringRef opcode;

private:
  llvm::ArrayRef<Operand> takeVector(size_t count);

  Cursor start;
  llvm::SmallVector<StringRef, 8> qualifiers;
  std::vector<Operand> operands;
  size_t nextOperand = 0;
};

} // namespace tilecore::sim::ptx

#endif // TILECORE_LIB_SIMULATOR_PTX_STATEMENT_H
