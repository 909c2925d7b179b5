//===- Float.cpp - Floating-point instructions and conversions ------------===//
//
// PTX 9.7.3 to 9.7.5, and 9.7.9.21.
//
//===----------------------------------------------------------------------===//

#include "Engine/Lanewise.h"
#include "Ptx/Decoders.h"

#include <cmath>

namespace tilecore::sim::ptx {

FloatMode takeFloatMode(Statement &statement) {
  return {static_cast<Rounding>(
              statement.takeAny({"rn", "rz", "rm", "rp", "rna"}).value_or(0)),
          statement.takeQualifier("ftz"), statement.takeQualifier("sat"),
          statement.takeQualifier("relu"),
          statement.takeQualifier("satfinite")};
}

/// Consumes `count` sources. In the mixed-precision forms, such as
/// "add.f32.f16", all but the last are first converted to f32.
static Operands takeFloatSources(Statement &statement, unsigned count,
                                 Type type, std::vector<Action> &actions) {
  std::optional<unsigned> sourceType = statement.takeAny({"f16", "bf16"});
  Operands operands;
  for (unsigned i = 0; i < count; ++i) {
    operands[i] = statement.takeSource(type.count > 1 ? kU64 : type.format);
    if (!sourceType || i + 1 == count)
      continue;
    Reg wide = statement.program.addRegister(32);
    actions.push_back(
        makeConvert({kF32, *sourceType ? kBf16 : kF16}, wide, operands[i]));
    operands[i] = wide;
  }
  return operands;
}

static Action decodeArithmetic(Statement &statement, FloatOp op,
                               unsigned count) {
  statement.takeAny({"approx", "full"});
  FloatMode mode = takeFloatMode(statement);
  Type type = statement.takeType();
  if (!type.format.isFloat() || type.format.bits < 16 || type.getBits() > 64)
    statement.fail(
        "expected f16, bf16, f32 or f64, or a pair of the first three");
  if (type.format == kF32 && type.count > 1) {
    statement.requireTarget(100);
    if (!llvm::is_contained({"add", "sub", "mul", "fma"}, statement.opcode) ||
        mode.saturate || mode.relu)
      statement.fail(
          "only add, sub, mul and fma take .f32x2, and without .sat or .relu");
  }
  Reg result = statement.takeResult();
  std::vector<Action> actions;
  Operands operands = takeFloatSources(statement, count, type, actions);
  actions.push_back(
      makeFloat(op, type.format, type.count > 1, mode, result, operands));
  return makeSequence(std::move(actions));
}

static Action decodeMinMax(Statement &statement, bool isMin) {
  FloatOp op = isMin ? FloatOp::Min : FloatOp::Max;
  if (statement.takeQualifier("NaN"))
    op = isMin ? FloatOp::MinNan : FloatOp::MaxNan;
  FloatMode mode{.flush = statement.takeQualifier("ftz")};
  bool takesMagnitudes = statement.takeQualifier("abs");
  bool combinesSigns = statement.takeQualifier("xorsign");
  Type type = statement.takeType();
  bool isPair = type.count > 1;
  Reg result = statement.takeResult();
  std::vector<Reg> sources{statement.takeSource(type.format),
                           statement.takeSource(type.format)};
  if (type.format == kF32 && isPair)
    statement.fail("min and max do not take .f32x2");
  if (statement.hasOperand()) {
    statement.requireTarget(100);
    if (type.format != kF32 || combinesSigns)
      statement.fail("three inputs require .f32, and exclude .xorsign");
    sources.push_back(statement.takeSource(type.format));
  }

  std::vector<Action> actions;
  auto emit = [&](FloatOp step, Operands operands, bool isLast = false) {
    Reg to = isLast ? result : statement.program.addRegister(type.getBits());
    actions.push_back(makeFloat(step, type.format, isPair, mode, to, operands));
    return to;
  };
  std::vector<Reg> values = sources;
  if (takesMagnitudes)
    for (Reg &value : values)
      value = emit(FloatOp::Abs, {value});
  if (values.size() == 3)
    values[1] = emit(op, {values[1], values[2]});
  Reg selected = emit(op, {values[0], values[1]}, !combinesSigns);
  if (combinesSigns)
    actions.push_back(makeLanewise<uint32_t, uint32_t, uint32_t>(
        result, {selected, sources[0], sources[1]},
        [type](uint32_t value, uint32_t a, uint32_t b) {
          for (unsigned at = 0; at < type.getBits(); at += type.format.bits)
            if (!std::isnan(decodeFloat(value >> at, type.format)))
              value |= (a ^ b) & 1U << (at + type.format.bits - 1);
          return value;
        }));
  return makeSequence(std::move(actions));
}

static Action decodeCopySign(Statement &statement) {
  Format type = statement.takeOne({"f32", "f64"}) ? kF64 : kF32;
  Reg result = statement.takeResult();
  return makeLanewise<uint64_t, uint64_t>(
      result, {statement.takeSource(type), statement.takeSource(type)},
      [rest = getLowMask(type.bits - 1)](uint64_t sign, uint64_t magnitude) {
        return (sign & ~rest) | (magnitude & rest);
      });
}

static Action decodeTestp(Statement &statement) {
  unsigned test = statement.takeOne(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Format type = statement.takeOne({"f32", "f64"}) ? kF64 : kF32;
  Reg result = statement.takeResult();
  return makeLanewise<uint64_t>(
      result, {statement.takeSource(type)}, [=](uint64_t bits) {
        double x = decodeFloat(bits, type);
        bool isSubnormal = x != 0 && flushSubnormal(x, type) == 0;
        return std::array{std::isfinite(x),
                          std::isinf(x),
                          !std::isnan(x),
                          std::isnan(x),
                          std::isfinite(x) && !isSubnormal,
                          isSubnormal}[test];
      });
}

/// Decodes `cvt.pack.sat`: packs two saturated integers. For types below 16
/// bits, a third operand fills the remaining bits.
static Action decodePack(Statement &statement) {
  statement.requireQualifier("sat");
  Conversion convert{statement.takeType().format,
                     statement.takeType().format,
                     {.saturate = true}};
  unsigned bits = convert.to.bits;
  if (convert.to.isFloat() || bits > 16 || convert.from != kS32)
    statement.fail("expected integers of at most 16 bits from s32");
  Reg result = statement.takeResult();
  Operands operands{statement.takeSource(), statement.takeSource()};
  if (statement.takeQualifier("b32"))
    operands[2] = statement.takeSource();
  return makeLanewise<uint32_t, uint32_t, uint64_t>(
      result, operands, [=](uint32_t a, uint32_t b, uint64_t c) -> uint32_t {
        return (c << bits | extractBits(convert(a), 0, bits)) << bits |
               extractBits(convert(b), 0, bits);
      });
}

Action decodeConvert(Statement &statement) {
  if (statement.takeQualifier("pack"))
    return decodePack(statement);
  FloatMode mode = takeFloatMode(statement);
  std::optional<unsigned> integral =
      statement.takeAny({"rni", "rzi", "rmi", "rpi"});
  if (integral)
    mode.rounding = static_cast<Rounding>(*integral);
  Type to = statement.takeType();
  Type from = statement.takeType();
  if (to.getBits() > 64 || from.getBits() > 64 || from.count > to.count)
    statement.fail(formatText(
        "cannot convert {0} element(s) of {1} bits to {2} of {3} bits",
        from.count, unsigned{from.format.bits}, to.count,
        unsigned{to.format.bits}));
  for (Format format : {to.format, from.format})
    if (format.isFloat() && format.bits <= 8)
      statement.requireTarget(format == kE4m3 || format == kE5m2 ? 89 : 100);
  Conversion convert{to.format, from.format, mode, integral.has_value()};
  Reg result = statement.takeResult();
  Reg first = statement.takeSource(from.format);
  if (to.count == 1)
    return makeConvert(convert, result, first);
  // The first operand, or the upper half of a packed one, gives the upper
  // element.
  Reg second = from.count == 1 ? statement.takeSource(from.format) : first;
  unsigned fromShift = from.count == 1 ? 0 : std::bit_ceil(from.format.bits);
  unsigned toShift = std::bit_ceil(to.format.bits);
  return makeLanewise<uint64_t, uint64_t>(
      result, {first, second}, [=](uint64_t a, uint64_t b) {
        return convert(a >> fromShift) << toShift | convert(b);
      });
}

void addFloatDecoders(DecoderTable &table) {
  auto addOverload = [&](StringRef opcode, const Decoder &forFloats) {
    table[opcode] = [forFloats,
                     forIntegers = table.lookup(opcode)](Statement &statement) {
      return forIntegers && !statement.hasFloatType() ? forIntegers(statement)
                                                      : forFloats(statement);
    };
  };
  auto addArithmetic = [&](StringRef opcode, FloatOp op, unsigned count) {
    addOverload(opcode, [=](Statement &statement) {
      return decodeArithmetic(statement, op, count);
    });
  };
  addArithmetic("add", FloatOp::Add, 2);
  addArithmetic("sub", FloatOp::Sub, 2);
  addArithmetic("mul", FloatOp::Mul, 2);
  addArithmetic("div", FloatOp::Div, 2);
  addArithmetic("fma", FloatOp::Fma, 3);
  addArithmetic("mad", FloatOp::Fma, 3);
  addArithmetic("abs", FloatOp::Abs, 1);
  addArithmetic("neg", FloatOp::Neg, 1);
  addArithmetic("rcp", FloatOp::Reciprocal, 1);
  addArithmetic("sqrt", FloatOp::Sqrt, 1);
  addArithmetic("rsqrt", FloatOp::Rsqrt, 1);
  addArithmetic("ex2", FloatOp::Exp2, 1);
  addArithmetic("lg2", FloatOp::Log2, 1);
  addArithmetic("sin", FloatOp::Sin, 1);
  addArithmetic("cos", FloatOp::Cos, 1);
  addArithmetic("tanh", FloatOp::Tanh, 1);
  addOverload("min", [](Statement &statement) {
    return decodeMinMax(statement, true);
  });
  addOverload("max", [](Statement &statement) {
    return decodeMinMax(statement, false);
  });
  table["copysign"] = decodeCopySign;
  table["testp"] = decodeTestp;
}

} // namespace tilecore::sim::ptx
