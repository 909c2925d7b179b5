//===- Float.cpp - Float instructions -------------------------------------===//

#include "Amdgpu/Operations.h"
#include "Engine/Lanewise.h"
#include "Hsaco/Alu.h"

#include "llvm/ADT/APFloat.h"

#include <cmath>
#include <numbers>

namespace tilecore::sim::hsaco {

namespace {
/// `second(first(a, b), c)`, or `first` of all sources.
struct FloatChain {
  void operator()(Alu &alu) const;

  FloatOp first;
  /// A letter for each source: 'a' for an operand, or 'd' for the destination.
  /// "ba" swaps two operands.
  StringRef sources = "aa";
  std::optional<FloatOp> second;
};

/// A function of up to three sources, which is rounded once.
struct FloatFunction {
  void operator()(Alu &alu) const;

  unsigned sourceCount;
  double (*compute)(Format type, double a, double b, double c);
};
} // namespace

void FloatChain::operator()(Alu &alu) const {
  Format type = alu.opcode.getResultType();
  Reg result = alu.takeResult(type);
  Operands operands;
  for (auto [operand, code] : llvm::zip(operands, sources))
    operand = code == 'd' ? alu.readAccumulator(type) : alu.takeSource(type);
  if (sources == "ba")
    std::swap(operands[0], operands[1]);
  // The transcendental unit has no f32 subnormals.
  bool alwaysFlushes = sources.size() == 1 && type == kF32;
  auto emit = [&](FloatOp op, Reg to) {
    alu.emitFloat(type, [=](FloatMode mode) {
      mode.flush |= alwaysFlushes;
      return makeFloat(op, type, false, mode, to, operands);
    });
  };
  if (second) {
    Reg partial = alu.decoder.addTemporary(type.bits);
    emit(first, partial);
    operands = {partial, operands[2]};
  }
  emit(second.value_or(first), result);
}

void FloatFunction::operator()(Alu &alu) const {
  Format type = alu.opcode.getResultType();
  Reg result = alu.takeResult(type);
  Operands operands;
  for (Reg &operand : std::span(operands).first(sourceCount))
    operand = alu.takeSource(type);
  alu.decoder.emit(makeLanewise<uint64_t, uint64_t, uint64_t>(
      result, operands,
      [type, compute = compute](uint64_t a, uint64_t b, uint64_t c) {
        return encodeFloat(compute(type, decodeFloat(a, type),
                                   decodeFloat(b, type), decodeFloat(c, type)),
                           type);
      }));
}

static void decodeLdexp(Alu &alu) {
  Format type = alu.opcode.getResultType();
  Reg result = alu.takeResult(type);
  std::array operands{
      alu.takeSource(type),
      alu.takeSource(getSignedType(std::min<unsigned>(type.bits, 32)))};
  alu.emitFloat(type, [=](FloatMode mode) {
    return makeLanewise<uint64_t, int32_t>(
        result, operands, [=](uint64_t x, int32_t exponent) {
          double value = std::ldexp(decodeFloat(x, type), exponent);
          return Conversion{type, kF64, mode}(encodeFloat(value, kF64));
        });
  });
}

/// An f32 FMA whose sources may be f16, and whose result may be a half.
static void decodeMixedFma(Alu &alu) {
  Decoder &decoder = alu.decoder;
  Format type = alu.opcode.getResultType();
  if (type == kF16) {
    decoder.statement.operands.front().half = alu.opcode.stem == "fma_mixhi"
                                                  ? Operand::Half::High
                                                  : Operand::Half::Low;
  }
  Reg result = alu.takeResult(type);
  unsigned isHalf = decoder.takeBits("op_sel_hi");
  Operands operands;
  for (auto [index, operand] : llvm::enumerate(operands)) {
    Format from = extractBits(isHalf, index, 1) ? kF16 : kF32;
    Reg source = alu.takeSource(from);
    operand = from == kF32 ? source : decoder.compute(32, [&](Reg wide) {
      return makeConvert({kF32, kF16}, wide, source);
    });
  }
  Reg sum = type == kF32 ? result : decoder.addTemporary();
  alu.emitFloat(kF32, [=](FloatMode mode) {
    return makeFloat(FloatOp::Fma, kF32, false, mode, sum, operands);
  });
  if (type == kF16)
    alu.emitFloat(kF16, [=](FloatMode mode) {
      mode.flush = false;
      return makeConvert({kF16, kF32, mode}, result, sum);
    });
}

static int getBiasedExponent(double value, Format type) {
  return static_cast<int>(extractBits(encodeFloat(value, type),
                                      type.mantissaBits, type.exponentBits));
}

/// Returns the exponent by which `v_div_scale` scales.
static int getDivisionScale(Format type) { return type == kF64 ? 128 : 64; }

/// Returns the result of `v_div_scale`, and whether it scales the quotient.
static std::pair<double, bool> scaleForDivision(Format type, double value,
                                                double denominator,
                                                double numerator) {
  if (numerator == 0 || denominator == 0)
    return {NAN, false};
  auto isTiny = [&](long double x) {
    return std::abs(x) < getPowerOfTwo(1 - type.getBias());
  };
  auto scaleIf = [&](bool condition, int direction) {
    return std::ldexp(value, condition * direction * getDivisionScale(type));
  };
  int numeratorExponent = getBiasedExponent(numerator, type);
  bool isQuotientTiny =
      isTiny(static_cast<long double>(numerator) / denominator);
  if (numeratorExponent - getBiasedExponent(denominator, type) >=
      (type == kF64 ? 768 : 96))
    return {scaleIf(value == denominator, 1), true};
  if (isTiny(denominator))
    return {scaleIf(true, 1), false};
  // The manuals scale up for a tiny quotient here, which would overflow.
  if (isTiny(1.0L / denominator))
    return {scaleIf(!isQuotientTiny || value == denominator, -1),
            isQuotientTiny};
  if (isQuotientTiny)
    return {scaleIf(value == numerator, 1), true};
  return {scaleIf(numeratorExponent <= (type == kF64 ? 53 : 23), 1), false};
}

static void decodeDivisionScale(Alu &alu) {
  Format type = alu.opcode.getResultType();
  Reg result = alu.takeResult(type);
  Reg flag = alu.writeLaneBits(alu.decoder.takeOperand());
  Operands operands{alu.takeSource(type), alu.takeSource(type),
                    alu.takeSource(type)};
  alu.decoder.emit(forEachLane([=](Warp &warp, unsigned lane) {
    auto get = [&](size_t i) {
      return decodeFloat(warp.read(operands[i], lane), type);
    };
    auto [value, isScaled] = scaleForDivision(type, get(0), get(1), get(2));
    warp.write(result, lane, encodeFloat(value, type));
    warp.write(flag, lane, isScaled);
  }));
}

/// Returns a * b + c, with the scaling of `v_div_scale` undone before rounding.
/// The manuals give one factor, but a small quotient needs its reciprocal.
static uint64_t unscaleQuotient(Format type, std::array<double, 3> sources) {
  constexpr auto kRounding = llvm::APFloat::rmNearestTiesToEven;
  bool isInexact = false;
  auto widen = [&](double source) {
    llvm::APFloat value(source);
    value.convert(llvm::APFloat::IEEEquad(), kRounding, &isInexact);
    return value;
  };
  llvm::APFloat sum = widen(sources[0]);
  sum.fusedMultiplyAdd(widen(sources[1]), widen(sources[2]), kRounding);
  sum =
      scalbn(sum, (std::abs(sources[2]) >= 2 ? 1 : -1) * getDivisionScale(type),
             kRounding);
  sum.convert(type == kF64 ? llvm::APFloat::IEEEdouble()
                           : llvm::APFloat::IEEEsingle(),
              kRounding, &isInexact);
  return sum.bitcastToAPInt().getZExtValue();
}

static void decodeDivisionFma(Alu &alu) {
  Format type = alu.opcode.getResultType();
  Reg result = alu.takeResult(type);
  Operands operands{alu.takeSource(type), alu.takeSource(type),
                    alu.takeSource(type)};
  alu.decoder.emit(
      [=, vcc = alu.decoder.readMask(alu.decoder.getMaskOperand(kVcc)),
       fma = makeFloat(FloatOp::Fma, type, false, {}, result, operands)](
          Warp &warp, LaneMask lanes) {
        LaneMask scaledLanes = lanes & warp.read(vcc, 0);
        fma(warp, lanes & ~scaledLanes);
        for (unsigned lane : SetBits(scaledLanes)) {
          std::array<double, 3> sources;
          for (auto [source, operand] : llvm::zip(sources, operands))
            source = decodeFloat(warp.read(operand, lane), type);
          warp.write(result, lane, unscaleQuotient(type, sources));
        }
      });
}

static double fixQuotient(Format type, double quotient, double denominator,
                          double numerator) {
  if (!std::isfinite(numerator) || !std::isfinite(denominator) ||
      numerator == 0 || denominator == 0)
    return numerator / denominator;
  if (getBiasedExponent(numerator, type) -
          getBiasedExponent(denominator, type) <
      -type.getBias() - type.mantissaBits)
    quotient = 0;
  else if (std::isnan(quotient))
    quotient = HUGE_VAL;
  return std::copysign(quotient, numerator / denominator);
}

/// Returns the sine of `revolutions` plus `phase`.
static double getSine(double revolutions, double phase) {
  double angle = std::remainder(std::remainder(revolutions, 1) + phase, 1);
  if (std::abs(angle) > 0.25)
    angle = std::copysign(0.5, angle) - angle;
  return std::sin(2 * std::numbers::pi * angle);
}

#define TILECORE_OP(expression)                                                \
  [](Format type, double a, double b, double c) { return (expression); }

static llvm::StringMap<AluHandler> createFloatHandlers() {
  using enum FloatOp;
  llvm::StringMap<AluHandler> handlers{
      {"add", FloatChain{Add}},
      {"sub", FloatChain{Sub}},
      {"subrev", FloatChain{Sub, "ba"}},
      {"mul", FloatChain{Mul}},
      {"fma", FloatChain{Fma, "aaa"}},
      {"fmac", FloatChain{Fma, "aad"}},
      {"mad", FloatChain{Mul, "aaa", Add}},
      {"mac", FloatChain{Mul, "aad", Add}},
      {"min", FloatChain{Min}},
      {"max", FloatChain{Max}},
      {"min3", FloatChain{Min, "aaa", Min}},
      {"max3", FloatChain{Max, "aaa", Max}},
      {"minmax", FloatChain{Min, "aaa", Max}},
      {"maxmin", FloatChain{Max, "aaa", Min}},
      {"minimum", FloatChain{MinNan}},
      {"maximum", FloatChain{MaxNan}},
      {"minimum3", FloatChain{MinNan, "aaa", MinNan}},
      {"maximum3", FloatChain{MaxNan, "aaa", MaxNan}},
      {"minimummaximum", FloatChain{MinNan, "aaa", MaxNan}},
      {"maximumminimum", FloatChain{MaxNan, "aaa", MinNan}},
      {"rcp", FloatChain{Reciprocal, "a"}},
      {"sqrt", FloatChain{Sqrt, "a"}},
      {"rsq", FloatChain{Rsqrt, "a"}},
      {"exp", FloatChain{Exp2, "a"}},
      {"log", FloatChain{Log2, "a"}},
      {"sin", FloatFunction{1, TILECORE_OP(a == 0 ? a : getSine(a, 0))}},
      {"cos", FloatFunction{1, TILECORE_OP(getSine(a, 0.25))}},
      {"med3", FloatFunction{3, TILECORE_OP(amdgpu::getMedian(a, b, c))}},
      {"frexp_mant", FloatFunction{1, TILECORE_OP(amdgpu::getMantissa(a))}},
      {"fract", FloatFunction{1, TILECORE_OP(decodeFloat(
                                     amdgpu::encodeFraction(a, type), type))}},
      {"mul_dx9_zero",
       FloatFunction{2, TILECORE_OP(a == 0 || b == 0 ? 0.0 : a * b)}},
      {"ldexp", decodeLdexp},
      {"fma_mix", decodeMixedFma},
      {"div_scale", decodeDivisionScale},
      {"div_fmas", decodeDivisionFma},
      {"div_fixup", FloatFunction{3, fixQuotient}},
  };
  for (auto [alias, stem] :
       std::initializer_list<std::pair<StringRef, StringRef>>{
           {"fmaak", "fma"},
           {"fmamk", "fma"},
           {"fma_legacy", "fma"},
           {"madak", "mad"},
           {"madmk", "mad"},
           {"mad_legacy", "mad"},
           {"mul_legacy", "mul_dx9_zero"},
           {"rcp_iflag", "rcp"},
           {"fma_mixlo", "fma_mix"},
           {"fma_mixhi", "fma_mix"},
           {"div_fixup_legacy", "div_fixup"}})
    handlers.try_emplace(alias, handlers.lookup(stem));
  return handlers;
}

#undef TILECORE_OP

const AluHandler *findFloatHandler(const Opcode &opcode) {
  static const llvm::StringMap<AluHandler> kHandlers = createFloatHandlers();
  auto entry = kHandlers.find(opcode.stem);
  return entry == kHandlers.end() || !opcode.getSourceType().isFloat()
             ? nullptr
             : &entry->second;
}

} // namespace tilecore::sim::hsaco
