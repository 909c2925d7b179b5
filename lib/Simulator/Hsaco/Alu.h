//===- Alu.h - The operands and modifiers of an ALU instruction -----------===//
//
// A source passes through DPP, SDWA, half selection, `abs` and `neg`, and a
// result through the output modifiers and into its field of the destination.
// So the tables of operations see only whole values.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_HSACO_ALU_H
#define TILECORE_LIB_SIMULATOR_HSACO_ALU_H

#include "Hsaco/Decoder.h"

namespace tilecore::sim::hsaco {

class Alu {
public:
  Alu(Decoder &decoder, Opcode opcode, bool isScalar)
      : decoder(decoder), opcode(std::move(opcode)), isScalar(isScalar) {}

  /// Returns false if the opcode is unknown.
  bool decode();

  /// Returns the next source. An integer is extended to at least 32 bits.
  Reg takeSource(Format type);
  /// Returns the next source, a word of several elements of `type`.
  Reg takeElements(Format type);
  /// Returns the previous value of the destination.
  Reg readAccumulator(Format type);
  /// Returns a register for the result, which only the last step may write.
  Reg takeResult(Format type);
  /// Return a register with the lane's bit of a scalar mask in bit 0.
  Reg readLaneBits(const Operand &mask);
  Reg writeLaneBits(const Operand &mask);

  /// Emits the step that `build` creates for the wave's current mode for
  /// `type`. `build` may run after decoding.
  void emitFloat(Format type, std::function<Action(FloatMode)> build);

  Decoder &decoder;
  Opcode opcode;
  const bool isScalar;

private:
  /// Of a register.
  struct Field {
    unsigned offset = 0, bits = 32;
  };

  bool decodePacked();
  bool decodeOperation();
  Reg readSource(const Operand &operand, Format type, bool isHigh);
  Reg applyDpp(Reg source);
  Reg extractField(Reg source, Field field, bool isSigned);
  Reg applySignModifiers(Reg source, unsigned bits, bool isAbsolute,
                         bool isNegated);
  std::optional<Field> takeSdwaField(const std::string &name);
  Reg takeDestination(Format type);

  unsigned sourceCount = 0;
  /// In a packed instruction: the element being decoded, and its result.
  std::optional<unsigned> element;
  Reg elementResult;
  /// Steps that follow the operation, last first.
  std::vector<Action> epilogue;
};

using AluHandler = std::function<void(Alu &)>;

/// Return the handler of `opcode`, or null.
const AluHandler *findIntegerHandler(const Opcode &opcode);
const AluHandler *findFloatHandler(const Opcode &opcode);
const AluHandler *findConversionHandler(const Opcode &opcode);

/// Returns the index of the lowest set bit, or -1.
inline int findLowestBit(uint64_t value) {
  return value ? std::countr_zero(value) : -1;
}

/// Returns the number of leading zeros, or of leading bits that equal the sign
/// if `type` is signed, or -1 if that is all of them.
inline int countLeadingBits(uint64_t value, Format type) {
  value = extendBits(value, type.bits, type.isSigned);
  if (type.isSigned && value >> 63)
    value = ~value;
  return value ? type.bits - std::bit_width(value) : -1;
}

} // namespace tilecore::sim::hsaco

#endif // TILECORE_LIB_SIMULATOR_HSACO_ALU_H
