//===- Decoder.h - From machine instructions to the engine's program ------===//
//
// Each machine instruction becomes one `Instruction`, which runs a list of
// steps. A wave never diverges in the engine's sense: vector steps receive EXEC
// as their lanes. A scalar register is a slot with the same value in all lanes.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_HSACO_DECODER_H
#define TILECORE_LIB_SIMULATOR_HSACO_DECODER_H

#include "Engine/Arithmetic.h"
#include "Hsaco/Disassembler.h"
#include "Hsaco/Module.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::hsaco {

using amdgpu::Family;

/// FP16_OVFL in the MODE register.
constexpr unsigned kOverflowModeBit = 23;

/// The settings of the kernel descriptor that instructions depend on.
struct KernelState {
  /// The allocated VGPRs and AGPRs, and the index of the first AGPR among them.
  unsigned vectorCount = 0, accumulatorOffset = 0;
  uint32_t initialMode = 0;
  /// True if all waves of a workgroup access global memory through one cache,
  /// and so in issue order.
  bool sharesVectorCache = false;
};

/// The 16-bit halves of a register that an instruction accesses.
enum class Halves : uint8_t { Low = 1, High = 2, Both = 3 };

/// The action of one machine instruction.
struct Execution {
  void operator()(Warp &warp, LaneMask) const;

  std::vector<Action> steps;
  /// EXEC, unless the instruction ignores it.
  std::optional<Reg> mask;
  /// For DPP: runs first, and returns the lanes that remain enabled.
  std::function<LaneMask(Warp &, LaneMask)> filter;
  std::vector<RegisterHalf> reads, writes;
  CounterUse counters;
};

/// Sets a scalar register in all lanes.
inline void writeScalar(Warp &warp, Reg reg, uint64_t value) {
  std::fill_n(warp.getLanes(reg.low), warp.width, value);
  if (reg.high != kZeroSlot)
    std::fill_n(warp.getLanes(reg.high), warp.width, value >> 32);
}

/// A mnemonic without its first word, such as "v_", split at its types.
struct Opcode {
  static Opcode parse(StringRef name, Family family);

  Format getResultType() const { return types.front(); }
  Format getSourceType() const { return types.back(); }

  std::string stem;
  /// Holds u32 if the mnemonic has no type.
  llvm::SmallVector<Format, 3> types;
};

/// Returns the type that a word of a mnemonic names, such as "u24" or "bf16".
std::optional<Format> parseType(StringRef word, Family family);

class Decoder {
public:
  Decoder(Module &module, Program &program, const KernelState &state);

  void decode(llvm::ArrayRef<MachineInstruction> code);
  [[noreturn]] void fail(const std::string &message) const;

  /// A modifier that is never taken is an error.
  std::optional<StringRef> takeModifier(StringRef name);
  bool takeFlag(StringRef name) { return takeModifier(name).has_value(); }
  int64_t takeNumber(StringRef name, int64_t defaultValue = 0);
  /// Returns a list such as "op_sel:[1,0]" as a mask, with its first entry in
  /// bit 0.
  unsigned takeBits(StringRef name, unsigned defaultValue = 0);
  void ignoreModifiers() { statement.modifiers.clear(); }

  const Operand &getOperand(size_t index) const;
  const Operand &takeOperand() { return getOperand(nextOperand++); }
  /// Returns the 16-bit immediate in the first word of the encoding.
  uint32_t getImmediate() const { return instruction->words[0] & 0xFFFF; }

  /// These record the access. A constant is encoded as a value of `type`.
  Reg read(const Operand &operand, Format type, Halves halves = Halves::Both);
  Reg write(const Operand &operand, Halves halves = Halves::Both);
  std::vector<Reg> readWords(const Operand &operand,
                             Halves halves = Halves::Both);
  std::vector<Reg> writeWords(const Operand &operand,
                              Halves halves = Halves::Both);
  /// Returns the operand for EXEC or VCC, which has one bit per lane.
  Operand getMaskOperand(ScalarIndex index) const {
    return {Operand::Kind::Scalar, index, program.warpSize / 32};
  }
  Reg readMask(const Operand &operand) {
    return read(operand, getUnsignedType(program.warpSize));
  }
  Slot getScalarSlot(unsigned index) const { return firstSlot + index; }
  Slot getVectorSlot(unsigned index) const {
    return getScalarSlot(kScalarCount) + index;
  }

  /// Returns a register that lives until the end of the instruction.
  Reg addTemporary(unsigned bits = 32);
  void emit(Action step) { execution.steps.push_back(std::move(step)); }
  /// Emits the step that `build` creates, and returns its result register.
  Reg compute(unsigned bits, llvm::function_ref<Action(Reg)> build);
  Reg compute(IntegerOp op, Format type, Operands operands);
  /// Makes the instruction apply to all lanes, whatever EXEC is.
  void ignoreExec() { execution.mask.reset(); }

  Module &module;
  Program &program;
  const Family family;
  const KernelState state;
  /// The MODE register, and the address of the last trap message passed.
  const Reg mode, trapMarker;
  /// Set from CDNA's `buffer_wbl2` until the wait that completes it.
  const Reg isWriteBackPending;
  /// True if any instruction of the kernel writes the MODE register.
  bool writesMode = false;
  /// The index of each instruction by its address.
  std::shared_ptr<llvm::DenseMap<uint64_t, uint32_t>> indices;
  /// Between `s_set_gpr_idx_on` and `off`: the mask of the indexed operands.
  unsigned indexedOperands = 0;

  const MachineInstruction *instruction = nullptr;
  Statement statement;
  size_t nextOperand = 0;
  Execution execution;

private:
  void addSite();
  void decodeStatement(StringRef text);
  void decodeDualIssue(StringRef first, StringRef second);
  std::vector<Reg> accessWords(const Operand &operand, Halves halves,
                               std::vector<RegisterHalf> &accesses);

  const Slot firstSlot;
  std::vector<Slot> temporaries;
  size_t temporaryCount = 0;
  /// In the second half of a VOPD pair: the first half's result, and the copy
  /// of its previous value.
  Slot overwrittenSlot = kSinkSlot, savedSlot = kSinkSlot;
};

/// Each returns false if it does not handle the current statement.
bool decodeControl(Decoder &decoder);
bool decodeScalar(Decoder &decoder);
bool decodeMemory(Decoder &decoder);
bool decodeCrossLane(Decoder &decoder);
bool decodeMatrix(Decoder &decoder);
bool decodeVector(Decoder &decoder);

/// Returns a step that releases the wave's memory accesses, each to the widest
/// scope in which it is visible.
Action makeRelease(const Decoder &decoder);

} // namespace tilecore::sim::hsaco

#endif // TILECORE_LIB_SIMULATOR_HSACO_DECODER_H
