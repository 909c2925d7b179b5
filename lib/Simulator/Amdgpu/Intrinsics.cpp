//===- Intrinsics.cpp - Per-lane intrinsics -------------------------------===//

#include "Amdgpu/Arithmetic.h"
#include "Amdgpu/Operations.h"

#include "llvm/ADT/StringSwitch.h"

#include <cmath>

namespace tilecore::sim::amdgpu {

static bool translateFloatIntrinsic(Translator &translator,
                                    const llvm::CallInst &call,
                                    StringRef name) {
  auto op = llvm::StringSwitch<std::optional<FloatOp>>(name)
                .Cases({"fma", "fmuladd"}, FloatOp::Fma)
                .Cases({"minnum", "minimumnum"}, FloatOp::Min)
                .Cases({"maxnum", "maximumnum"}, FloatOp::Max)
                .Case("minimum", FloatOp::MinNan)
                .Case("maximum", FloatOp::MaxNan)
                .Case("rcp", FloatOp::Reciprocal)
                .Case("sqrt", FloatOp::Sqrt)
                .Case("rsq", FloatOp::Rsqrt)
                .Case("exp2", FloatOp::Exp2)
                .Case("log2", FloatOp::Log2)
                .Case("exp", FloatOp::Exp)
                .Case("log", FloatOp::Log)
                .Case("sin", FloatOp::Sin)
                .Case("cos", FloatOp::Cos)
                .Case("tanh", FloatOp::Tanh)
                .Case("pow", FloatOp::Power)
                .Default(std::nullopt);
  // The hardware instructions flush f32 subnormals, use base-2 logarithms, and
  // measure angles in revolutions.
  bool isNative = call.getCalledFunction()->isTargetIntrinsic();
  if (!op || (isNative && (op == FloatOp::Sin || op == FloatOp::Cos)))
    return false;
  defineFloat(
      translator, call, isNative && op == FloatOp::Log ? FloatOp::Log2 : *op,
      call.arg_size(),
      {.flush = isNative && translator.getFormat(call.getType()) == kF32});
  return true;
}

static bool translateIntegerIntrinsic(Translator &translator,
                                      const llvm::CallInst &call,
                                      StringRef name) {
  auto op = llvm::StringSwitch<std::optional<IntegerOp>>(name)
                .Cases({"smin", "umin"}, IntegerOp::Min)
                .Cases({"smax", "umax"}, IntegerOp::Max)
                .Cases({"sadd.sat", "uadd.sat"}, IntegerOp::AddSaturate)
                .Cases({"ssub.sat", "usub.sat"}, IntegerOp::SubSaturate)
                .Case("abs", IntegerOp::Abs)
                .Case("ctpop", IntegerOp::CountOnes)
                .Case("ctlz", IntegerOp::CountLeadingZeros)
                .Case("cttz", IntegerOp::CountTrailingZeros)
                .Case("bitreverse", IntegerOp::ReverseBits)
                .Default(std::nullopt);
  if (op)
    defineInteger(translator, call, *op, name.front() == 's' || name == "abs",
                  name.front() == 's' || name.front() == 'u' ? 2 : 1);
  return op.has_value();
}

static bool translateBitIntrinsic(Translator &translator,
                                  const llvm::CallInst &call, StringRef name) {
  auto define = [&](auto function) {
    defineBitwise(translator, call, call.arg_size(),
                  [function, bits = translator.getBits(call.getType())](
                      auto x) { return function(x, bits); });
    return true;
  };
  if (name == "fabs")
    return define(
        [](auto x, unsigned bits) { return x[0] & getLowMask(bits - 1); });
  if (name == "copysign")
    return define([](auto x, unsigned bits) {
      return (x[0] & getLowMask(bits - 1)) | (x[1] & ~getLowMask(bits - 1));
    });
  if (name == "fshl" || name == "fshr")
    return define([isLeft = name == "fshl"](auto x, unsigned bits) {
      auto concatenated = static_cast<unsigned __int128>(x[0]) << bits | x[1];
      return concatenated >> (isLeft ? bits - x[2] % bits : x[2] % bits);
    });
  if (name == "scmp" || name == "ucmp")
    return define(
        [type = translator.getFormat(call.getArgOperand(0)->getType(),
                                     name == "scmp")](auto x, unsigned) {
          // Flipping the sign bit orders signed values as unsigned ones.
          uint64_t flip = uint64_t{type.isSigned} << (type.bits - 1);
          return x[0] == x[1] ? 0 : (x[0] ^ flip) < (x[1] ^ flip) ? -1 : 1;
        });
  if (name == "bswap")
    return define([](auto x, unsigned bits) {
      return llvm::byteswap(x[0]) >> (64 - bits);
    });
  if (name == "perm")
    return define(
        [](auto x, unsigned) { return permuteBytes(x[0], x[1], x[2]); });
  if (name == "ubfe" || name == "sbfe")
    return define(
        [isSigned = name == "sbfe"](auto x, unsigned bits) -> uint64_t {
          return extractField(x[0], {static_cast<uint8_t>(bits), isSigned},
                              x[1] % bits, x[2] % bits);
        });
  if (name == "mul.i24" || name == "mul.u24")
    return define([isSigned = name == "mul.i24"](auto x, unsigned) {
      return extendBits(x[0], 24, isSigned) * extendBits(x[1], 24, isSigned);
    });
  if (name == "alignbyte")
    return define(
        [](auto x, unsigned) { return (x[0] << 32 | x[1]) >> x[2] % 4 * 8; });
  if (name == "ptrmask")
    return define([](auto x, unsigned) { return x[0] & x[1]; });
  if (name == "expect")
    return define([](auto x, unsigned) { return x[0]; });
  return false;
}

static bool translateValueIntrinsic(Translator &translator,
                                    const llvm::CallInst &call,
                                    StringRef name) {
  if (!llvm::is_contained(
          {"ldexp", "fmed3", "is.fpclass", "class", "canonicalize"}, name))
    return false;
  Format type = translator.getFormat(call.getArgOperand(0)->getType());
  if (name == "ldexp")
    defineBitwise(
        translator, call, 2,
        [type,
         bits = translator.getBits(call.getArgOperand(1)->getType())](auto x) {
          return encodeFloat(
              std::ldexp(decodeFloat(x[0], type),
                         static_cast<int>(extendBits(x[1], bits, true))),
              type);
        });
  else if (name == "fmed3")
    defineBitwise(translator, call, 3, [type](auto x) {
      return encodeFloat(getMedian(decodeFloat(x[0], type),
                                   decodeFloat(x[1], type),
                                   decodeFloat(x[2], type)),
                         type);
    });
  else if (name == "canonicalize")
    defineConversion(translator, call, false);
  else
    defineBitwise(translator, call, 2, [type](auto x) {
      return extractBits(x[1], getFloatClass(x[0], type), 1);
    });
  return true;
}

/// The conversions between f32 and packed f16, fp8 ("e4m3") or bf8 ("e5m2").
static bool translatePackedConversion(Translator &translator,
                                      const llvm::CallInst &call,
                                      StringRef name) {
  bool isPair = name.consume_front("cvt.pk");
  if (!isPair && !name.consume_front("cvt"))
    return false;
  if (translator.module.family == Family::Rdna3 &&
      (name.contains("fp8") || name.contains("bf8")))
    translator.fail("gfx11 has no fp8 conversions");
  Format fp8Format =
      getFp8Format(translator.module.family, name.contains("bf8"));
  auto get = [&](unsigned i) {
    return translator.getElement(call.getArgOperand(i));
  };
  if (name == "rtz") {
    translator.defineElements([&](unsigned i, Reg result) {
      return makeConvert({kF16, kF32, {Rounding::Zero}}, result, get(i));
    });
  } else if (name == ".f32.fp8" || name == ".f32.bf8") {
    unsigned first =
        translator.getImmediate(call.getArgOperand(1)) * (isPair ? 2 : 1);
    translator.defineElements([&](unsigned i, Reg result) {
      return makeLanewise<uint32_t>(result, {get(0)}, [=](uint32_t word) {
        return static_cast<float>(
            decodeFloat(word >> 8 * ((first + i) % 4), fp8Format));
      });
    });
  } else if (isPair && (name == ".fp8.f32" || name == ".bf8.f32")) {
    unsigned shift = 16 * translator.getImmediate(call.getArgOperand(3));
    translator.defineElements([&](unsigned, Reg result) {
      return applyOverflowMode(fp8Format, {}, [&](FloatMode mode) {
        return makeLanewise<uint32_t, uint32_t, uint32_t>(
            result, {get(0), get(1), get(2)},
            [shift, convert = Conversion{fp8Format, kF32, mode}](
                uint32_t a, uint32_t b, uint32_t old) -> uint32_t {
              return (old & ~(0xFFFFU << shift)) |
                     (convert(a) | convert(b) << 8) << shift;
            });
      });
    });
  } else {
    return false;
  }
  return true;
}

/// Translates `frexp`, `fract` and `fptrunc.round`.
static bool translateFractionIntrinsic(Translator &translator,
                                       const llvm::CallInst &call,
                                       StringRef name) {
  if (name == "fptrunc.round") {
    const auto *text = llvm::cast<llvm::MetadataAsValue>(call.getArgOperand(1));
    defineConversion(
        translator, call, false,
        llvm::StringSwitch<Rounding>(
            llvm::cast<llvm::MDString>(text->getMetadata())->getString())
            .Case("round.towardzero", Rounding::Zero)
            .Case("round.downward", Rounding::Down)
            .Case("round.upward", Rounding::Up)
            .Case("round.tonearestaway", Rounding::NearestAway)
            .Default(Rounding::NearestEven));
    return true;
  }
  if (!name.starts_with("frexp") && name != "fract")
    return false;
  Format type = translator.getFormat(call.getArgOperand(0)->getType());
  auto fraction = [type](auto x) {
    return encodeFloat(getMantissa(decodeFloat(x[0], type)), type);
  };
  auto exponent = [type](auto x) {
    return getExponent(decodeFloat(x[0], type));
  };
  if (name == "frexp")
    translator.defineMembers(
        {[&] { defineBitwise(translator, call, 1, fraction); },
         [&] { defineBitwise(translator, call, 1, exponent); }});
  else if (name == "frexp.mant")
    defineBitwise(translator, call, 1, fraction);
  else if (name == "frexp.exp")
    defineBitwise(translator, call, 1, exponent);
  else
    defineBitwise(translator, call, 1, [type](auto x) {
      return encodeFraction(decodeFloat(x[0], type), type);
    });
  return true;
}

static bool translateOverflowIntrinsic(Translator &translator,
                                       const llvm::CallInst &call,
                                       StringRef name) {
  if (!name.consume_back(".with.overflow"))
    return false;
  Format type = translator.getFormat(call.getArgOperand(0)->getType(),
                                     name.front() == 's');
  auto compute = [type, op = name[1]](auto x) {
    llvm::APInt a(129, extendBits(x[0], type.bits, type.isSigned),
                  type.isSigned);
    llvm::APInt b(129, extendBits(x[1], type.bits, type.isSigned),
                  type.isSigned);
    if (op == 'm')
      return a * b;
    return op == 'a' ? a + b : a - b;
  };
  translator.defineMembers({[&] {
                              defineBitwise(translator, call, 2, [=](auto x) {
                                return compute(x).getRawData()[0];
                              });
                            },
                            [&] {
                              defineBitwise(translator, call, 2, [=](auto x) {
                                return type.isSigned
                                           ? !compute(x).isSignedIntN(type.bits)
                                           : !compute(x).isIntN(type.bits);
                              });
                            }});
  return true;
}

/// The dot products of the two or four values in a word.
static bool translateDot(Translator &translator, const llvm::CallInst &call,
                         StringRef name) {
  bool isMixed = name == "sudot4";
  if (!name.starts_with("fdot2") && name != "sdot4" && name != "udot4" &&
      !isMixed)
    return false;
  auto getOperand = [&](unsigned i) {
    const llvm::Value *operand = call.getArgOperand(isMixed ? 2 * i + 1 : i);
    Format type = name.ends_with("bf16") ? kBf16 : kF16;
    if (name.front() != 'f')
      type = {8, isMixed
                     ? translator.getImmediate(call.getArgOperand(2 * i)) != 0
                     : name == "sdot4"};
    return std::pair(translator.getWords(operand).front(), type);
  };
  auto [a, typeA] = getOperand(0);
  auto [b, typeB] = getOperand(1);
  Reg c = translator.getElement(call.getArgOperand(isMixed ? 4 : 2));
  bool clamps =
      call.arg_size() > 3 &&
      translator.getImmediate(call.getArgOperand(call.arg_size() - 1));
  Format type = translator.getFormat(call.getType(), name != "udot4");
  translator.defineElements([&](unsigned, Reg result) {
    return makeDot(type, typeA, typeB, clamps, result, {a, b, c});
  });
  return true;
}

static bool translateReduction(Translator &translator,
                               const llvm::CallInst &call, StringRef name) {
  if (!name.consume_front("vector.reduce."))
    return false;
  auto op = llvm::StringSwitch<std::optional<AtomicOp>>(name)
                .Cases({"add", "fadd"}, AtomicOp::Add)
                .Cases({"smin", "umin", "fmin"}, AtomicOp::Min)
                .Cases({"smax", "umax", "fmax"}, AtomicOp::Max)
                .Case("and", AtomicOp::And)
                .Case("or", AtomicOp::Or)
                .Case("xor", AtomicOp::Xor)
                .Default(std::nullopt);
  if (!op)
    return false;
  AtomicUpdate combine = getAtomicUpdate(
      *op, translator.getFormat(call.getType(), name.front() == 's'));
  std::vector<Reg> elements;
  for (const llvm::Value *operand : call.args())
    for (unsigned i = 0; i < Translator::countElements(operand->getType()); ++i)
      elements.push_back(translator.getExtended(operand, i, false));
  translator.defineElements([&](unsigned, Reg result) {
    return forEachLane([=](Warp &warp, unsigned lane) {
      uint64_t total = warp.read(elements.front(), lane);
      for (Reg element : llvm::drop_begin(elements))
        total = combine(total, warp.read(element, lane), 0);
      warp.write(result, lane, total);
    });
  });
  return true;
}

bool translateMathIntrinsic(Translator &translator, const llvm::CallInst &call,
                            StringRef name) {
  auto rounding =
      llvm::StringSwitch<std::optional<Rounding>>(name)
          .Cases({"rint", "nearbyint", "roundeven"}, Rounding::NearestEven)
          .Cases({"trunc", "fptosi.sat", "fptoui.sat"}, Rounding::Zero)
          .Case("floor", Rounding::Down)
          .Case("ceil", Rounding::Up)
          .Case("round", Rounding::NearestAway)
          .Default(std::nullopt);
  if (rounding)
    defineConversion(translator, call, name == "fptosi.sat", *rounding, true);
  return rounding || translateFloatIntrinsic(translator, call, name) ||
         translateIntegerIntrinsic(translator, call, name) ||
         translateBitIntrinsic(translator, call, name) ||
         translateValueIntrinsic(translator, call, name) ||
         translateFractionIntrinsic(translator, call, name) ||
         translateOverflowIntrinsic(translator, call, name) ||
         translateDot(translator, call, name) ||
         translatePackedConversion(translator, call, name) ||
         translateReduction(translator, call, name);
}

} // namespace tilecore::sim::amdgpu
