//===- Disassembler.h - From bytes to mnemonics and operands --------------===//
//
// LLVM does not install the tables that name the operands of an MCInst, so each
// instruction is printed, and its text is parsed.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_HSACO_DISASSEMBLER_H
#define TILECORE_LIB_SIMULATOR_HSACO_DISASSEMBLER_H

#include "Engine/Support.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <vector>

namespace tilecore::sim::hsaco {

using llvm::StringRef;

struct MachineInstruction {
  uint64_t getEnd() const { return address + 4 * words.size(); }

  uint64_t address;
  llvm::SmallVector<uint32_t, 3> words;
  /// ".long" and the word if the encoding is invalid.
  std::string text;
};

/// Returns the instructions in `bytes`, which start at `address`.
std::vector<MachineInstruction> disassemble(StringRef processor,
                                            unsigned waveSize,
                                            llvm::ArrayRef<uint8_t> bytes,
                                            uint64_t address);

/// The indices of the scalar registers that follow the SGPRs.
enum ScalarIndex : unsigned {
  kVcc = 106,
  kTtmp = 108,
  kM0 = 125,
  kExec = 126,
  kScc = 128,
  kScalarCount,
};

struct Operand {
  enum class Kind : uint8_t {
    Unknown,
    /// `null` or `off`.
    Null,
    Scalar,
    Vector,
    Accumulator,
    /// An inline constant; a `Float` has the bits of a double.
    Integer,
    Float,
    /// 32 bits from the instruction stream.
    Literal,
  };
  /// The suffix of a 16-bit register.
  enum class Half : uint8_t { None, Low, High };

  bool isConstant() const { return kind >= Kind::Integer; }

  Kind kind = Kind::Unknown;
  unsigned index = 0, count = 1;
  uint64_t value = 0;
  Half half = Half::None;
  bool isNegated = false, isAbsolute = false, isSignExtended = false;
};

/// An instruction, or one half of a VOPD pair.
struct Statement {
  /// Such as `offset:16`, or `clamp` with no value.
  struct Modifier {
    StringRef name, value;
    bool isUsed = false;
  };

  static Statement parse(StringRef text);

  /// The mnemonic without its encoding suffix, such as "_e64".
  StringRef name;
  /// False if the opcode has only one encoding.
  bool hasEncodingSuffix = false;
  bool isDpp = false;
  llvm::SmallVector<Operand, 4> operands;
  llvm::SmallVector<Modifier, 4> modifiers;
};

} // namespace tilecore::sim::hsaco

#endif // TILECORE_LIB_SIMULATOR_HSACO_DISASSEMBLER_H
