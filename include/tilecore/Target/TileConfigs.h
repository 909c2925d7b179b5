//===- TileConfigs.h - Tile configurations for each GPU -------------------===//

#ifndef TILECORE_TARGET_TILECONFIGS_H
#define TILECORE_TARGET_TILECONFIGS_H

#include "llvm/ADT/SmallVector.h"

namespace tilecore {

/// A tile shape with its schedule parameters and estimated cost.
struct TileConfig {
  int64_t m = 0, n = 0, k = 0;
  /// For a matmul, the nanoseconds that a block takes for a K extent of 1024.
  int64_t cost = 0;
  int64_t cluster = 1;
  /// 0 selects the schedule's default.
  int64_t warps = 0;
  /// Whether the tile is of the transposed matmul, with `m` along N.
  bool swapped = false;
  /// Whether it uses split-K, with a second launch for the reduction.
  bool splitK = false;
  /// With fewer stages than fit, several blocks share a multiprocessor.
  int64_t stages = 0;
  /// The copies of the compute role, each with `warps` warps; 0 for one.
  int64_t replicas = 0;
  /// Whether it uses the scheduler `stream_k`.
  bool streamK = false;
};

using TileConfigs = llvm::SmallVector<TileConfig>;

/// These tables affect only performance. The matmul lists start with the tile
/// that is best for large problems.
struct TileConfigTables {
  /// `m` queries by `n` keys, for head dimensions above the `k` of the
  /// preceding rows and up to the row's own. `cost` is the time per score. The
  /// first row for a head dimension supports every variant of attention.
  TileConfigs attention;
  /// For the gradients of attention. A block owns `m` queries, or if `swapped`
  /// `m` keys, and takes `n` of the others in each step. With `splitK`, the
  /// gradients of k and v have separate launches. A second row for a head
  /// dimension is for variants that need more registers.
  TileConfigs attentionBackward;
  /// For 16-bit operands. Other types keep the size of `k` in bytes.
  TileConfigs matmul;
  /// For a low-precision A that is dequantized in registers, and a 16-bit B.
  TileConfigs mixedInputMatmul;
  /// If not empty, replaces `mixedInputMatmul` if A is the result of
  /// `tile.dequantize_groups`.
  TileConfigs decodedMatmul;
  /// If not empty, replaces `matmul` under two-level accumulation.
  TileConfigs promotedMatmul;
  /// For a 16-bit B that threads read from unaligned rows, and at most `n`
  /// rows. They are swapped, and the smallest comes first.
  TileConfigs unaligned;
  /// The global memory bandwidth, in bytes per nanosecond.
  int64_t bandwidth = 0;
  /// If not 0, that of L2 for a launch of several waves. Their blocks drift
  /// apart, so that their requests no longer coalesce.
  int64_t l2Bandwidth = 0;
  /// Whether a lazy softmax step first assumes that no row's maximum changes.
  bool speculatesSoftmax = false;
  /// Whether TMA was measured to be slow on rows that straddle cache lines.
  bool isSlowOnStraddlingRows = false;
};

TileConfigTables makeBlackwellTileConfigs();
TileConfigTables makeHopperTileConfigs();
TileConfigTables makeAmpereTileConfigs();
TileConfigTables makeGeForceTileConfigs();
TileConfigTables makeCdnaTileConfigs();

} // namespace tilecore

#endif // TILECORE_TARGET_TILECONFIGS_H
