//===- LowPrecisionFloats.cpp - Conversions to and from fp8, fp4 and tf32 -===//
//
// Low-precision floats are integers in registers. They widen in pairs, to f16
// or bf16: a code's bits, moved to the low end of a wider exponent field and
// the top of its fraction, are the code's value times a power of two,
// subnormals included.
//
//===----------------------------------------------------------------------===//

#include "Dequantization.h"
#include "Kernels.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace arith;

namespace {
class FloatConverter {
public:
  FloatConverter(ThreadBuilder &b, const LowPrecisionInstructions &hardware)
      : b(b), hardware(hardware) {}

  /// Each returns a vector of two 16-bit floats.
  Value widenFp4(Value byte, FloatType to);
  Value widenFp8(Value first, Value second, Type from);
  /// Returns the two values of `byte` divided by 2^126, as bf16.
  Value unpackFp4Unscaled(Value byte);
  /// Like that, for the pair in `slot` of a packed `word`.
  Value unpackFp4Unscaled(Value word, Value slot);
  /// Converts a result of `unpackFp4Unscaled` to the values.
  Value rescaleFp4(Value unscaled, FloatType to);
  Value widenScale(Value byte, Type from);
  Values toFloats(ValueRange codes, Type from);
  Values fromFloats(ValueRange floats, Type to);

private:
  Value extendToWord(Value value) {
    return ExtUIOp::create(b, b.getI32Type(), value);
  }
  Value getBits(Value value) { return b.pack(value, b.getI32Type()); }
  Value createF32(float value) {
    return ConstantOp::create(b, b.getF32FloatAttr(value));
  }
  Value separateNibbles(Value byte) {
    return maskBits(b.apply<MulIOp>(extendToWord(byte), 0x1001), 0x000F000F);
  }
  Value maskBits(Value bits, uint32_t mask) {
    return b.apply<AndIOp>(bits, int32_t(mask));
  }
  Value scalePair(Value bits, FloatType type, int exponent);
  Value shiftRightRounded(Value bits, int64_t count);
  Value narrowToFp8(Value value, Type to);

  ThreadBuilder &b;
  const LowPrecisionInstructions &hardware;
};
} // namespace

static Format getFp8Format(Type type) {
  return isa<Float8E5M2Type>(type) ? Format::E5M2 : Format::E4M3;
}

Value FloatConverter::scalePair(Value bits, FloatType type, int exponent) {
  auto pair = VectorType::get(2, type);
  Value factor = ConstantOp::create(
      b, DenseElementsAttr::get(
             pair, b.getFloatAttr(type, std::ldexp(1.0, exponent))));
  return b.apply<MulFOp>(b.pack(bits, pair), factor);
}

Value FloatConverter::unpackFp4Unscaled(Value byte) {
  // One copy of each code gives the sign, and the other the magnitude.
  return b.pack(
      maskBits(b.apply<MulIOp>(separateNibbles(byte), 0x1040), 0x81C081C0),
      VectorType::get(2, b.getBF16Type()));
}

Value FloatConverter::unpackFp4Unscaled(Value word, Value slot) {
  // A shift moves the bits of the first three slots into place. Those of the
  // last need three shifts, whose results do not overlap, so they are added.
  Value isLast = b.compare(CmpIPredicate::eq, slot, b.createI32(3));
  auto choose = [&](int64_t last, Value others) {
    return b.select(isLast, b.createI32(last), others);
  };
  Value bits =
      b.apply<AndIOp>(b.apply<ShRUIOp>(word, choose(7, b.createI32(0))),
                      choose(0x00D800D8, b.createI32(-1)));
  Value factor =
      choose(0x821, b.apply<ShLIOp>(b.createI32(1), b.apply<MulIOp>(slot, 3)));
  return b.pack(maskBits(b.apply<MulIOp>(bits, factor), 0x81C081C0),
                VectorType::get(2, b.getBF16Type()));
}

Value FloatConverter::rescaleFp4(Value unscaled, FloatType to) {
  if (to.isBF16())
    return scalePair(unscaled, to, 126);
  Value bits = getBits(unscaled);
  return scalePair(
      maskBits(b.apply<OrIOp>(bits, b.apply<ShLIOp>(bits, 3)), 0x8E008E00), to,
      14);
}

Value FloatConverter::widenFp4(Value byte, FloatType to) {
  if (to.isBF16())
    return rescaleFp4(unpackFp4Unscaled(byte), to);
  Value codes = separateNibbles(byte);
  Value copies =
      b.apply<OrIOp>(b.apply<ShLIOp>(codes, 12), b.apply<ShLIOp>(codes, 9));
  return scalePair(maskBits(copies, 0x8E008E00), to, 14);
}

Value FloatConverter::widenFp8(Value first, Value second, Type from) {
  auto pair = VectorType::get(2, b.getF16Type());
  Format format = getFp8Format(from);
  bool isFnuz = isa<Float8E4M3FNUZType>(from);
  if (hardware.widen && !isFnuz)
    return b.pack(
        hardware.widen(b, b.pack({first, second}, b.getI16Type()), format),
        pair);
  Value zero = ConstantIntOp::create(b, 0, 8);
  Value codes = b.pack({zero, first, zero, second}, b.getI32Type());
  if (format == Format::E5M2)
    return b.pack(codes, pair);
  Value magnitudes = maskBits(b.apply<ShRUIOp>(codes, 1), 0x3F803F80);
  if (isFnuz) {
    // NaN is the code of -0. Any other magnitude carries into bit 14.
    Value nans = maskBits(
        b.apply<AndIOp>(
            b.apply<ShRUIOp>(codes, 1),
            b.apply<XOrIOp>(b.apply<AddIOp>(magnitudes, 0x3F803F80), -1)),
        0x40004000);
    Value nanBits = b.apply<MulIOp>(b.apply<ShRUIOp>(nans, 14), 0x7E00);
    return scalePair(b.apply<OrIOp>(b.apply<OrIOp>(magnitudes, nanBits),
                                    maskBits(codes, 0x80008000)),
                     b.getF16Type(), 7);
  }
  // Only NaN carries into the top bit of the exponent.
  Value carries = maskBits(b.apply<AddIOp>(magnitudes, 0x00800080), 0x40004000);
  return scalePair(b.apply<OrIOp>(b.apply<OrIOp>(magnitudes, carries),
                                  maskBits(codes, 0x80008000)),
                   b.getF16Type(), 8);
}

Value FloatConverter::widenScale(Value byte, Type from) {
  if (!isa<Float8E8M0FNUType>(from))
    return toFloats(byte, from).front();
  // Code 0 is subnormal, and multiplying by 0 turns code 255 into NaN.
  Value power = b.pack(
      b.apply<MaxUIOp>(b.apply<ShLIOp>(extendToWord(byte), 23), 0x00400000),
      b.getF32Type());
  return math::FmaOp::create(b, power, createF32(0), power);
}

Values FloatConverter::toFloats(ValueRange codes, Type from) {
  Values floats;
  for (size_t i = 0; i < codes.size(); i = floats.size()) {
    if (from.isTF32()) {
      floats.push_back(b.pack(codes[i], b.getF32Type()));
    } else if (isa<Float8E8M0FNUType>(from)) {
      floats.push_back(widenScale(codes[i], from));
    } else {
      Value pair =
          widenFp8(codes[i], codes[std::min(i + 1, codes.size() - 1)], from);
      for (Value half : b.unpack(pair, b.getF16Type()))
        floats.push_back(ExtFOp::create(b, b.getF32Type(), half));
    }
  }
  floats.truncate(codes.size());
  return floats;
}

/// Shifts the low `count` bits out, to nearest even.
Value FloatConverter::shiftRightRounded(Value bits, int64_t count) {
  Value odd = maskBits(b.apply<ShRUIOp>(bits, count), 1);
  Value biased = b.apply<AddIOp>(
      b.apply<AddIOp>(bits, (int64_t{1} << (count - 1)) - 1), odd);
  return b.apply<ShRUIOp>(biased, count);
}

Value FloatConverter::narrowToFp8(Value value, Type to) {
  auto type = cast<FloatType>(to);
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  int fraction = int(APFloat::semanticsPrecision(semantics)) - 1,
      bias = 1 - APFloat::semanticsMinExponent(semantics);
  Value magnitude = b.apply<MinNumFOp>(
      math::AbsFOp::create(b, value),
      createF32(APFloat::getLargest(semantics).convertToFloat()));
  Value normal =
      b.apply<SubIOp>(shiftRightRounded(getBits(magnitude), 23 - fraction),
                      (127 - bias) << fraction);
  // One ulp of this sum is the smallest subnormal.
  float magicNumber = std::ldexp(1.0F, 24 - bias - fraction);
  Value subnormal = b.apply<SubIOp>(
      getBits(b.apply<AddFOp>(magnitude, createF32(magicNumber))),
      std::bit_cast<int32_t>(magicNumber));
  Value code = b.select(CmpFOp::create(b, CmpFPredicate::OLT, magnitude,
                                       createF32(std::ldexp(1.0F, 1 - bias))),
                        subnormal, normal);
  Value isNan = CmpFOp::create(b, CmpFPredicate::UNO, value, value);
  Value sign = maskBits(b.apply<ShRUIOp>(getBits(value), 24), 0x80);
  if (!isa<Float8E4M3FNUZType>(to))
    return TruncIOp::create(
        b, b.getI8Type(),
        b.apply<OrIOp>(b.select(isNan, b.createI32(0x7F), code), sign));
  // FNUZ uses the code of -0 for NaN.
  code = b.select(b.compare(CmpIPredicate::eq, code, b.createI32(0)), code,
                  b.apply<OrIOp>(code, sign));
  return TruncIOp::create(b, b.getI8Type(),
                          b.select(isNan, b.createI32(0x80), code));
}

Values FloatConverter::fromFloats(ValueRange floats, Type to) {
  Values codes;
  for (size_t i = 0; i < floats.size(); i = codes.size()) {
    if (to.isTF32()) {
      Value isNan = CmpFOp::create(b, CmpFPredicate::UNO, floats[i], floats[i]);
      codes.push_back(b.select(
          isNan, b.createI32(0x7FC00000),
          b.apply<ShLIOp>(shiftRightRounded(getBits(floats[i]), 13), 13)));
    } else if (hardware.narrow && !isa<Float8E4M3FNUZType>(to)) {
      Value pair = hardware.narrow(b, floats[i],
                                   floats[std::min(i + 1, floats.size() - 1)],
                                   getFp8Format(to));
      codes.append(b.unpack(pair, b.getI8Type()));
    } else {
      codes.push_back(narrowToFp8(floats[i], to));
    }
  }
  codes.truncate(floats.size());
  return codes;
}

/// Converts an f64 to f32 with round-to-odd, so that rounding the result to a
/// shorter format equals rounding `value` once.
static Value roundToOdd(ThreadBuilder &b, Value value) {
  Value nearest = TruncFOp::create(b, b.getF32Type(), value);
  Value rounded =
      math::AbsFOp::create(b, ExtFOp::create(b, value.getType(), nearest));
  Value exact = math::AbsFOp::create(b, value);
  auto compare = [&](CmpFPredicate predicate) -> Value {
    return ExtUIOp::create(b, b.getI32Type(),
                           CmpFOp::create(b, predicate, rounded, exact));
  };
  Value bits = b.pack(nearest, b.getI32Type());
  Value truncated = b.apply<SubIOp>(bits, compare(CmpFPredicate::OGT));
  return b.pack(b.apply<OrIOp>(truncated, compare(CmpFPredicate::ONE)),
                b.getF32Type());
}

/// Converts `values` through f32, which represents every storage-only float.
static Values convertFloats(ThreadBuilder &b,
                            const LowPrecisionInstructions &hardware,
                            Operation *op, Values values) {
  FloatConverter converter(b, hardware);
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  if (isStorageOnlyFloat(from))
    values = converter.toFloats(values, from);
  else if (!from.isF32())
    for (Value &value : values)
      value = from.isF64() ? roundToOdd(b, value)
                           : ExtFOp::create(b, b.getF32Type(), value);
  if (isStorageOnlyFloat(to))
    return converter.fromFloats(values, to);
  if (!to.isF32())
    for (Value &value : values)
      value = to.isF64() ? Value(ExtFOp::create(b, to, value))
                         : TruncFOp::create(b, to, value);
  return values;
}

namespace {
/// Builds the dequantization of fp8, or of plain or packed fp4.
class Dequantizer : PairBuilder {
public:
  Dequantizer(ThreadBuilder &b, const LowPrecisionInstructions &hardware,
              Operation *op, DistributedTile codes, DistributedTile scales)
      : PairBuilder(b, op), hardware(hardware), converter(b, hardware),
        codes(codes), scales(scales), isFp4(codes.getElementType().isInteger()),
        usesPackedMath(element.isF16() ||
                       (isFp4 && b.kernel.target.hasPackedBf16Multiply)),
        threadSlot(isa<DequantizeGroupsOp>(op) ? buildThreadSlot() : Value()) {}

  Values build();

private:
  Value unpackFp4Unscaled(Coord position);
  Value widen(Coord position);
  Value applyScale(Value values, Coord position);
  Values buildForAnyScales();
  Values buildForSmallScales();
  Values buildWithScaleBranch();

  const LowPrecisionInstructions &hardware;
  FloatConverter converter;
  DistributedTile codes, scales;
  /// Without `usesPackedMath`, values are scaled in f32.
  bool isFp4, usesPackedMath;
  /// Null unless the codes are packed.
  Value threadSlot;
  DenseMap<Value, Value> factors;
};
} // namespace

Value Dequantizer::unpackFp4Unscaled(Coord position) {
  if (!threadSlot)
    return converter.unpackFp4Unscaled(findRegister(codes, position));
  return converter.unpackFp4Unscaled(
      findPackedWord(codes, position),
      b.apply<AddIOp>(threadSlot, getStaticSlot(position)));
}

/// Returns the pair at `position` without its scale, as f16 unless
/// `usesPackedMath`.
Value Dequantizer::widen(Coord position) {
  FloatType type = usesPackedMath ? element : b.getF16Type();
  if (threadSlot)
    return converter.rescaleFp4(unpackFp4Unscaled(position), type);
  Value code = findRegister(codes, position);
  return isFp4 ? converter.widenFp4(code, type)
               : converter.widenFp8(code,
                                    findRegister(codes, position + Coord(0, 1)),
                                    codes.getElementType());
}

Value Dequantizer::applyScale(Value values, Coord position) {
  if (!scales)
    return values;
  Value byte = findRegister(scales, position);
  Value &factor = factors[byte];
  if (!factor) {
    factor = converter.widenScale(byte, scales.getElementType());
    if (usesPackedMath && element.isBF16())
      factor = packUpperHalves({factor, factor});
    else if (usesPackedMath)
      factor = b.pack(Values(2, TruncFOp::create(b, element, factor)));
  }
  return b.apply<MulFOp>(values, factor);
}

Values Dequantizer::buildForAnyScales() {
  Values pairs;
  for (const auto &[position, registers] : vectors) {
    Value pair = widen(position);
    if (usesPackedMath) {
      pairs.push_back(applyScale(pair, position));
      continue;
    }
    Values floats = b.unpack(pair, b.getF16Type());
    for (Value &value : floats)
      value = applyScale(ExtFOp::create(b, b.getF32Type(), value), position);
    pairs.push_back(packUpperHalves(floats));
  }
  return pairs;
}

/// bf16 represents 2^126 times a scale of at most 1, so one multiplication
/// replaces two.
Values Dequantizer::buildForSmallScales() {
  DenseMap<Value, Value> biasedScales;
  for (Value byte : scales.registers) {
    Value exponent =
        b.apply<AddIOp>(ExtUIOp::create(b, b.getI32Type(), byte), 126);
    biasedScales[byte] = b.pack(b.apply<MulIOp>(exponent, 0x00800080),
                                VectorType::get(2, element));
  }
  return llvm::map_to_vector<6>(vectors, [&](const RegisterVector &vector) {
    return b.apply<MulFOp>(unpackFp4Unscaled(vector.element),
                           biasedScales[findRegister(scales, vector.element)]);
  });
}

Values Dequantizer::buildWithScaleBranch() {
  Value combinedBits = b.createI32(0);
  for (Value byte : scales.registers)
    combinedBits =
        b.apply<OrIOp>(combinedBits, ExtUIOp::create(b, b.getI32Type(), byte));
  Value isLarge = b.compare(CmpIPredicate::ugt, combinedBits, b.createI32(127));
  auto branch = scf::IfOp::create(
      b, SmallVector<Type>(vectors.size(), VectorType::get(2, element)),
      hardware.voteAny(b, isLarge), /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, buildForAnyScales());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, buildForSmallScales());
  return branch.getResults();
}

Values Dequantizer::build() {
  bool hasFastPath = usesPackedMath && scales && hardware.voteAny &&
                     isa<Float8E8M0FNUType>(scales.getElementType());
  return scatterPairs(hasFastPath ? buildWithScaleBranch()
                                  : buildForAnyScales());
}

bool tilecore::convertsStorageFloats(Operation *op) {
  return isa<ExtFOp, TruncFOp>(op) &&
         (isStorageOnlyFloat(getElementTypeOrSelf(op->getOperand(0))) ||
          isStorageOnlyFloat(getElementTypeOrSelf(op->getResult(0))));
}

void tilecore::addLowPrecisionLowerings(Lowerings &lowerings,
                                        LowPrecisionInstructions hardware) {
  auto lower = [hardware](ThreadBuilder &b, auto op, auto in) {
    return convertFloats(b, hardware, op, in.getIn());
  };
  lowerings.add<ExtFOp>(lower);
  lowerings.add<TruncFOp>(lower);
  lowerings.legality.addDynamicallyLegalOp<ExtFOp, TruncFOp>(
      [](Operation *op) { return !convertsStorageFloats(op); });
  lowerings.add<DequantizeOp>(
      [hardware](ThreadBuilder &b, DequantizeOp op, Operands<DequantizeOp> in) {
        return Dequantizer(b, hardware, op, {op.getValues(), in.getValues()},
                           {op.getScales(), in.getScales()})
            .build();
      });
  lowerings.add<DequantizeGroupsOp>(
      [hardware](ThreadBuilder &b, DequantizeGroupsOp op,
                 Operands<DequantizeGroupsOp> in) {
        if (op.getCodeFormat().isInteger)
          return dequantizeIntegers(b, op, in);
        return Dequantizer(b, hardware, op, {op.getCodes(), in.getCodes()},
                           {op.getScales(), in.getScales()})
            .build();
      });
}
