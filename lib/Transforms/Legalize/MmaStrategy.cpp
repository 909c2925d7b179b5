//===- MmaStrategy.cpp - Lowering strategies for MMA operand formats ------===//

#include "tilecore/Transforms/MmaStrategy.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace tilecore;

MmaSignature MmaSignature::get(Type a, Type b, Type acc) {
  auto describe = [&](Type type) {
    return MmaOperandInfo{
        .format = *getFormat(type, acc),
        .isFnuz = isa<Float8E4M3FNUZType>(getElementTypeOrSelf(type))};
  };
  return {{describe(a), describe(b)}};
}

MmaSignature MmaSignature::get(MmaOp mma) {
  MmaSignature signature =
      get(mma.getA().getType(), mma.getB().getType(), mma.getType());
  auto [m, n, k] = mma.getShape();
  for (auto [index, operand] : llvm::enumerate(signature.operands)) {
    if (Value scales = mma.getScale(index)) {
      RankedTensorType type = getTileType(scales.getType());
      operand.scale = type.getElementType();
      operand.block = {(index == 0 ? m : n) / type.getDimSize(0),
                       k / type.getDimSize(1)};
    }
  }
  return signature;
}

/// Returns true if the target has an instruction for the formats of `a` and
/// `b`.
static bool multipliesDirectly(const Target &target, const MmaOperandInfo &a,
                               const MmaOperandInfo &b) {
  const Atom *atom = target.findAtom(a.format, b.format);
  return atom && (atom->usesFnuz || !(a.isFnuz || b.isFnuz));
}

/// With small blocks, scaling partial accumulators is slower than dequantizing
/// the operands.
static bool hasLargeBlocks(const MmaOperandInfo &operand) {
  return !operand.scale || !isLowPrecision(operand.format) ||
         operand.block[1] % 64 == 0;
}

/// Describes the weights `b`, which have the scales of `codes`, as the MMA gets
/// them. `b` is fp4 on entry.
static void decodeWeights(MmaSignature &signature, CodeFormat codes,
                          const Target &target) {
  auto &[a, b] = signature.operands;
  if (!codes.isInteger) {
    MmaStrategy strategy =
        MmaStrategy::chooseWithoutHardwareScaling(target, signature, false);
    if (strategy.scalesDuringConversion[1])
      b = {};
    b.format = *strategy.commonFormat;
    return;
  }
  // e4m3 represents every difference of 4-bit integers. Promotion, which fp8
  // needs anyway, applies the scales.
  b.format = Format::E4M3;
  if (codes.bits == 4 && target.hasFp8Conversion &&
      target.fp8PromotionInterval != 0 && multipliesDirectly(target, a, b) &&
      hasLargeBlocks(a) && hasLargeBlocks(b)) {
    b.scale = b.scale ? Float32Type::get(b.scale.getContext()) : Type();
    return;
  }
  bool usesF16 =
      isa_and_present<Float16Type>(b.scale) && (!a.scale || a.scale.isF32());
  b = {!isFp8(a.format) ? a.format : usesF16 ? Format::F16 : Format::BF16};
}

MmaSignature MmaSignature::get(ScaledMatmulLike op, const Target &target) {
  std::optional<CodeFormat> codes = op.getCodeFormat(1);
  MmaSignature signature =
      get(op.getOperandType(0),
          codes ? Type(IntegerType::get(op.getContext(), 8))
                : Type(op.getOperandType(1)),
          op->getResultTypes()[0]);
  for (auto [index, operand] : llvm::enumerate(signature.operands)) {
    // Scales that are constant along K are applied to the final accumulator.
    if (!op.getScale(index) ||
        (op.getScaleBlock(index)[1] == 0 &&
         (operand.format != Format::E2M1 || op.getCodeFormat(index))))
      continue;
    operand.scale = getElementTypeOrSelf(op.getScale(index));
    operand.block = op.getScaleBlock(index);
    for (int64_t &size : operand.block)
      size = size == 0 ? int64_t{1} << 30 : size;
  }
  if (codes) {
    decodeWeights(signature, *codes, target);
    signature.operands[1].codeBits = codes->bits;
  }
  return signature;
}

bool tilecore::scalesNatively(const Target &target,
                              const MmaSignature &signature) {
  auto [a, b] = signature.operands;
  return a.scale && a.scale == b.scale && a.block == b.block &&
         a.block[0] == 1 && !a.isFnuz && !b.isFnuz &&
         target.findAtom(a.format, b.format,
                         getBlockScale(a.scale, a.block[1]));
}

/// Conversion to f16 takes the fewest instructions, but bf16 has the range for
/// more scale types.
static Format chooseCommonFormat(const MmaSignature &signature) {
  for (const MmaOperandInfo &operand : signature.operands)
    if (operand.format == Format::F16 || operand.format == Format::BF16)
      return operand.format;
  bool needsBf16Range =
      llvm::any_of(signature.operands, [](const MmaOperandInfo &operand) {
        return operand.format == Format::S8 ||
               (operand.scale && !operand.scale.isF32() &&
                !DequantizeOp::canRepresent(
                    Float16Type::get(operand.scale.getContext()),
                    operand.format, operand.scale));
      });
  return needsBf16Range ? Format::BF16 : Format::F16;
}

MmaStrategy
MmaStrategy::chooseWithoutHardwareScaling(const Target &target,
                                          const MmaSignature &signature,
                                          bool fastAccumulation) {
  auto [a, b] = signature.operands;
  MmaStrategy strategy;
  if (!multipliesDirectly(target, a, b) || !hasLargeBlocks(a) ||
      !hasLargeBlocks(b))
    strategy.commonFormat = chooseCommonFormat(signature);
  else if (isFp8(a.format) && !fastAccumulation)
    strategy.promotionInterval = target.fp8PromotionInterval;
  // f32 represents every sum of this many i8 products exactly.
  if (strategy.commonFormat && a.format == Format::S8)
    strategy.promotionInterval = 1024;

  for (auto [index, operand] : llvm::enumerate(signature.operands)) {
    if (!operand.scale)
      continue;
    Builder builder(operand.scale.getContext());
    Type commonType = strategy.commonFormat == Format::F16
                          ? builder.getF16Type()
                          : builder.getBF16Type();
    strategy.scalesDuringConversion[index] =
        strategy.commonFormat && isLowPrecision(operand.format) &&
        DequantizeOp::canRepresent(commonType, operand.format, operand.scale);
    if (!strategy.scalesDuringConversion[index])
      strategy.promotionInterval =
          std::gcd(strategy.promotionInterval, operand.block[1]);
  }
  return strategy;
}

MmaStrategy MmaStrategy::choose(const Target &target,
                                const MmaSignature &signature,
                                bool fastAccumulation) {
  return scalesNatively(target, signature)
             ? MmaStrategy{.usesHardwareScaling = true}
             : chooseWithoutHardwareScaling(target, signature,
                                            fastAccumulation);
}
