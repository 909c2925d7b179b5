//===- MmaStrategy.h - Lowering strategies for MMA operand formats --------===//

#ifndef TILECORE_TRANSFORMS_MMASTRATEGY_H
#define TILECORE_TRANSFORMS_MMASTRATEGY_H

#include "tilecore/Dialect/QuantizedOps.h"

namespace tilecore {

/// The format of one MMA operand, and the scales that apply before
/// accumulation.
struct MmaOperandInfo {
  Format format = Format::F16;
  /// The element type of the scales, or null if the operand has none.
  mlir::Type scale;
  /// The M or N extent and the K extent that one scale covers.
  Coord block;
  /// True if `format` stands for its FNUZ variant.
  bool isFnuz = false;
  /// If nonzero, `tile.dequantize_groups` computes the operand from codes of
  /// this many bits. The other fields describe its result.
  int64_t codeBits = 0;

  bool operator==(const MmaOperandInfo &) const = default;
};

struct MmaSignature {
  std::array<MmaOperandInfo, 2> operands;

  /// `a`, `b` and `acc` must be types that `tile.mma` accepts.
  static MmaSignature get(mlir::Type a, mlir::Type b, mlir::Type acc);
  static MmaSignature get(MmaOp mma);
  /// Returns the signature of the `tile.mma` that `op` becomes on `target`.
  static MmaSignature get(ScaledMatmulLike op, const Target &target);
  bool operator==(const MmaSignature &) const = default;
};

struct MmaStrategy {
  /// True if the tensor cores apply the scales.
  bool usesHardwareScaling = false;
  /// The 16-bit format that the operands are dequantized to in registers, if
  /// any.
  std::optional<Format> commonFormat;
  /// For each operand, true if its scales are applied during dequantization.
  std::array<bool, 2> scalesDuringConversion{};
  /// If nonzero, the K extent of each partial accumulator. The partial
  /// accumulators are multiplied by the remaining scales and added in f32.
  int64_t promotionInterval = 0;

  /// Chooses a strategy that does not use the tensor cores' block scaling.
  static MmaStrategy chooseWithoutHardwareScaling(const Target &target,
                                                  const MmaSignature &signature,
                                                  bool fastAccumulation);
  static MmaStrategy choose(const Target &target, const MmaSignature &signature,
                            bool fastAccumulation);
};

/// Returns true if `tcgen05.mma` supports the formats and scales of
/// `signature`.
bool scalesNatively(const Target &target, const MmaSignature &signature);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_MMASTRATEGY_H
