//===- StageScales.h - Rings for the block scales of MMAs -----------------===//

#ifndef TILECORE_TRANSFORMS_SELECT_STAGESCALES_H
#define TILECORE_TRANSFORMS_SELECT_STAGESCALES_H

#include "tilecore/Transforms/Utils.h"

namespace tilecore {

/// The role that only rearranges plain scales into atoms.
inline constexpr llvm::StringLiteral kScaleRoleName = "scales";

/// Returns true if threads store block scales to `ring` in a loop.
bool isThreadScaleRing(const RingUse &ring);

/// Returns true if all blocks of a cluster have the same origin for the global
/// `load`, and a TMA load into `buffer` can be split among them.
bool canMulticast(mlir::Operation *load, ViewType buffer);

/// Returns the type of a buffer of whole atoms in shared or tensor memory.
ViewType getScaleBufferType(mlir::Type element, Coord shape, MemorySpace space);

/// Creates a ring of `buffers` in the launch of `op`. Each slot has separate
/// tensor memory columns for its scales, so a copy cannot overwrite scales that
/// an MMA still reads.
mlir::Value createOperandRing(mlir::Operation *op,
                              llvm::SmallVector<mlir::Type> buffers);

/// Copies the scales of a slot to tensor memory, and returns the buffers that
/// MMAs read.
llvm::SmallVector<mlir::Value> copyScales(TileBuilder &b, WaitOp wait);

/// Returns true if `op` loads plain scales for which `stagePlainScales` emits
/// one TMA load for several iterations.
bool isChunkedScaleLoad(mlir::Operation *op);

/// Returns true if each alternative of `scales` is a load from tensor memory,
/// which stands for that buffer until `tile-select-mma`.
bool isInTensorMemory(mlir::Value scales);

/// Stages the scales of `mma` that are not yet in tensor memory. Threads store
/// them to shared memory as atoms.
void stagePlainScales(MmaOp mma);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_SELECT_STAGESCALES_H
