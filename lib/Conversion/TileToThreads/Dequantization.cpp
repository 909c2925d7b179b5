//===- Dequantization.cpp - Dequantization of integers --------------------===//
//
// An unsigned code in the fraction of a power of two, whose last bit weighs 1,
// is a float: that power plus the code. The zero point is converted the same
// way, so one subtraction gives their exact difference. Flipping the top bit
// makes a signed code and its zero point unsigned, with the same difference.
//
//===----------------------------------------------------------------------===//

#include "Dequantization.h"

using namespace mlir;
using namespace tilecore;
using namespace arith;

PairBuilder::PairBuilder(ThreadBuilder &b, Operation *op)
    : b(b), layout(*getLayout(op->getResultTypes()[0])),
      vectors(groupIntoVectors(layout, 1, 2)),
      element(cast<FloatType>(getElementTypeOrSelf(op->getResult(0)))) {}

Value PairBuilder::findRegister(const DistributedTile &operand,
                                Coord position) const {
  const Layout &coarse = *getLayout(operand.tile.getType());
  for (unsigned dim : {0, 1})
    position[dim] /= layout.getShape()[dim] / coarse.getShape()[dim];
  return operand.registers[coarse.locateElement(position)[Axis::Register]];
}

Value PairBuilder::findPackedWord(const DistributedTile &codes,
                                  Coord position) const {
  int64_t k = position[1];
  position[1] = k - k % CodeFormat::kPackedBlockSize + k / 2 % 4 * 8;
  return findRegister(codes, position);
}

Value PairBuilder::buildThreadSlot() {
  for (Axis axis : {Axis::Lane, Axis::Warp})
    for (int64_t index : llvm::seq(layout.getExtent(axis)))
      if (getStaticSlot(layout.getElementAt({axis, index})) != 0)
        return b.apply<AndIOp>(
            b.apply<ShRUIOp>(b.getThreadElement(layout)[1], 3), 3);
  return b.createI32(0);
}

Value PairBuilder::packUpperHalves(ValueRange floats) {
  Values halves = b.unpack(b.pack(floats), b.getBF16Type());
  return b.pack({halves[1], halves[3]});
}

Values PairBuilder::scatterPairs(ValueRange pairs) {
  Values results(layout.getExtent(Axis::Register));
  for (auto [vector, pair] : llvm::zip_equal(vectors, pairs))
    scatter(b.unpack(pair, element), vector.registers, results);
  return results;
}

namespace {
class IntegerDequantizer : PairBuilder {
public:
  IntegerDequantizer(ThreadBuilder &b, DequantizeGroupsOp op,
                     Operands<DequantizeGroupsOp> in)
      : PairBuilder(b, op), format(op.getCodeFormat()),
        codes{op.getCodes(), in.getCodes()},
        scales{op.getScales(), in.getScales()},
        zeroPoints{op.getZeroPoints(), in.getZeroPoints()},
        exactType(b.kernel.target.hasPackedBf16Multiply &&
                          (!scales || scales.getElementType() == element)
                      ? element
                      : b.getF16Type()) {}

  Values build();

private:
  /// Two codes, at bit `shift` of each half of `word`. Its other bits are
  /// arbitrary.
  struct CodePair {
    Value word;
    int64_t shift = 0;
  };

  Value extendToWord(Value byte) {
    return ExtUIOp::create(b, b.getI32Type(), byte);
  }
  Value toPair(Value word) {
    return b.pack(word, VectorType::get(2, exactType));
  }
  /// Returns `word & mask ^ flips`, with the 16-bit constants in both halves.
  Value insertBits(Value word, int64_t mask, int64_t flips) {
    return toPair(
        b.apply<XOrIOp>(b.apply<AndIOp>(word, int32_t(mask * 0x10001)),
                        int32_t(flips * 0x10001)));
  }
  CodePair readPlainNibbles(Coord position);
  CodePair readCodes(Coord position);
  Value convertCodes(CodePair pair);
  Value convertZeroPoint(Coord position, int64_t shift);
  Value multiplyAndRound(Values floats, Value scale);
  Value applyScale(Value pair, Coord position);

  CodeFormat format;
  DistributedTile codes, scales, zeroPoints;
  /// The type in which the zero point is subtracted.
  FloatType exactType;
  Value threadShift;
  DenseMap<std::pair<Value, int64_t>, Value> convertedZeroPoints;
  DenseMap<Value, Value> factors;
};
} // namespace

IntegerDequantizer::CodePair
IntegerDequantizer::readPlainNibbles(Coord position) {
  constexpr int64_t kCodesPerWord = 8;
  if (layout.getThreadVectorWidth(1) % kCodesPerWord != 0)
    return {
        b.apply<MulIOp>(extendToWord(findRegister(codes, position)), 0x1001)};
  // One permutation takes a byte from the word, and the same from its shift.
  int64_t index = position[1] % kCodesPerWord / 2;
  Values bytes;
  for (int64_t i : llvm::seq(kCodesPerWord / 2))
    bytes.push_back(findRegister(codes, position + Coord(0, 2 * (i - index))));
  Value word = b.pack(bytes, b.getI32Type());
  auto type = VectorType::get(4, b.getI8Type());
  auto low = int32_t(index);
  return {
      b.pack(Value(LLVM::ShuffleVectorOp::create(
                 b, b.pack(word, type), b.pack(b.apply<ShRUIOp>(word, 4), type),
                 ArrayRef<int32_t>{low, low, low + 4, low + 4})),
             b.getI32Type())};
}

IntegerDequantizer::CodePair IntegerDequantizer::readCodes(Coord position) {
  if (format.bits == 8) {
    Value low = findRegister(codes, position),
          high = findRegister(codes, position + Coord(0, 1));
    return {b.pack({low, low, high, high}, b.getI32Type())};
  }
  if (!format.isPacked)
    return readPlainNibbles(position);
  // The fraction of f16 covers two codes, so only every other one is shifted.
  int64_t offset = 4 * getStaticSlot(position),
          shift = exactType.isF16() ? offset % 8 : 0;
  Value word = b.apply<ShRUIOp>(findPackedWord(codes, position), threadShift);
  return {b.apply<ShRUIOp>(word, offset - shift), shift};
}

/// Returns the codes plus a constant that depends only on `pair.shift`.
Value IntegerDequantizer::convertCodes(CodePair pair) {
  int64_t fractionBits = exactType.getFPMantissaWidth() - 1;
  int64_t power = llvm::APFloat(exactType.getFloatSemantics(),
                                uint64_t{1} << (fractionBits - pair.shift))
                      .bitcastToAPInt()
                      .getSExtValue();
  int64_t topBit = int64_t{1} << (format.bits - 1 + pair.shift);
  if (format.bits <= fractionBits)
    return insertBits(pair.word, 2 * topBit - (1 << pair.shift),
                      power | (format.isSigned ? topBit : 0));
  // In bf16, bit 7 is the last of the exponent, and selects 128 or 256.
  return b.apply<SubFOp>(
      insertBits(pair.word, topBit - 1, power),
      insertBits(pair.word, topBit, power | (format.isSigned ? 0 : topBit)));
}

Value IntegerDequantizer::convertZeroPoint(Coord position, int64_t shift) {
  Value byte = zeroPoints ? findRegister(zeroPoints, position) : Value();
  Value &converted = convertedZeroPoints[{byte, shift}];
  if (converted)
    return converted;
  Value code = byte ? extendToWord(byte)
                    : b.createI32(format.isSigned ? 0 : 1 << (format.bits - 1));
  return converted = convertCodes(
             {b.apply<MulIOp>(code, int64_t{0x10001} << shift), shift});
}

/// Returns the bf16 pair `floats * scale`, rounded to nearest even. A NaN
/// product has no bits in its lower half, so it needs no special case.
Value IntegerDequantizer::multiplyAndRound(Values floats, Value scale) {
  for (Value &value : floats) {
    Value bits = b.pack(b.apply<MulFOp>(value, scale), b.getI32Type());
    Value lastBit = b.apply<AndIOp>(b.apply<ShRUIOp>(bits, 16), 1);
    value = b.apply<AddIOp>(b.apply<AddIOp>(bits, lastBit), 0x7fff);
  }
  return packUpperHalves(floats);
}

Value IntegerDequantizer::applyScale(Value pair, Coord position) {
  Value scale = scales ? findRegister(scales, position) : Value();
  if (exactType == element && !scale)
    return pair;
  Value &factor = factors[scale];
  if (exactType == element && scale.getType() == element) {
    factor = factor ? factor : b.pack({scale, scale});
    return b.apply<MulFOp>(pair, factor);
  }
  Values floats = b.unpack(pair, exactType);
  for (Value &value : floats)
    value = ExtFOp::create(b, b.getF32Type(), value);
  if (!scale)
    return packUpperHalves(floats);
  if (!factor)
    factor = scale.getType().isF32()
                 ? scale
                 : ExtFOp::create(b, b.getF32Type(), scale).getResult();
  if (scale.getType().isBF16() && element.isBF16())
    return multiplyAndRound(floats, factor);
  for (Value &value : floats)
    value = b.apply<MulFOp>(value, factor);
  return TruncFOp::create(b, VectorType::get(2, element), b.pack(floats));
}

Values IntegerDequantizer::build() {
  if (format.isPacked)
    threadShift = b.apply<MulIOp>(buildThreadSlot(), 4);
  Values pairs;
  for (const RegisterVector &vector : vectors) {
    CodePair pair = readCodes(vector.element);
    Value difference = convertCodes(pair);
    // The two terms of a byte in bf16 already cancel the default zero point.
    if (zeroPoints || format.bits == 4 || exactType.isF16())
      difference = b.apply<SubFOp>(
          difference, convertZeroPoint(vector.element, pair.shift));
    pairs.push_back(applyScale(difference, vector.element));
  }
  return scatterPairs(pairs);
}

Values tilecore::dequantizeIntegers(ThreadBuilder &b, DequantizeGroupsOp op,
                                    Operands<DequantizeGroupsOp> in) {
  return IntegerDequantizer(b, op, in).build();
}
