//===- MmaSelection.h - Instruction selection for each MMA unit -----------===//

#ifndef TILECORE_TRANSFORMS_SELECT_MMASELECTION_H
#define TILECORE_TRANSFORMS_SELECT_MMASELECTION_H

#include "tilecore/Transforms/Utils.h"

namespace tilecore::mma_selection {

/// Emits `tile.tiled_mma` ops for `mma`, and returns its replacement.
/// `partitionsAlongM` requests that warps split only the M dimension.
mlir::FailureOr<mlir::Value> selectWarpMma(MmaOp mma, const Target &target,
                                           bool partitionsAlongM);

/// Emits a `tile.wgmma` for `mma`, and returns its replacement.
mlir::FailureOr<mlir::Value> selectWgmma(MmaOp mma, const Target &target);

/// Emits a `tile.umma` for `mma`, and returns its replacement.
mlir::FailureOr<mlir::Value> selectUmma(MmaOp mma, const Target &target);

/// Returns the row of the MMA table that `target` uses for the operand formats
/// and the block scales of `mma`, or null.
const Atom *findTableRow(MmaOp mma, const Target &target);

/// Returns the shared buffer that `tile` is a complete load of, if the buffer
/// is unchanged at `mma`.
mlir::Value findSharedBuffer(mlir::Value tile, MmaOp mma);

/// Returns the shared buffer of operand `index`, if a descriptor supports it.
mlir::Value findDescriptorBuffer(MmaOp mma, unsigned index);

/// Returns the release of the ring slot that holds operand `index`, or null.
ReleaseOp findRelease(MmaOp mma, unsigned index);

/// Returns the loop whose loop-carried accumulator is used only by `mma`.
/// Returns null unless `operandsInRings`, as only rings keep the operands valid
/// until the MMA completes.
mlir::scf::ForOp findAccumulationLoop(MmaOp mma, bool operandsInRings);

/// Defers the releases of the operand slots of `mma` until it completes.
void releaseAfterMma(MmaOp mma);

/// Stores `tile` to a new shared buffer immediately after its definition.
mlir::Value storeToSharedMemory(mlir::Value tile, MmaOp mma,
                                const Layout &layout);

/// Creates a descriptor of `buffer` for operand `index`. If `buffer` is null,
/// first stores the operand to a new one.
mlir::Value createDescriptor(MmaOp mma, unsigned index, mlir::Value buffer);

/// Returns the smallest shape that contains that of `mma`, and that `warps`
/// warps can multiply. Its N is smaller if that of `mma` exceeds the maximum.
MmaShape findNearestShape(MmaOp mma, const Target &target, int64_t warps);

inline bool isSameShape(MmaShape lhs, MmaShape rhs) {
  return lhs.m == rhs.m && lhs.n == rhs.n && lhs.k == rhs.k;
}

/// Reports that the shape of `mma` violates `rule`, and suggests the nearest.
mlir::LogicalResult emitShapeError(MmaOp mma, const Target &target,
                                   const llvm::Twine &rule);

/// Returns the multiple that N of a `tile.umma` for `mma` must be.
int64_t getUmmaStepN(MmaOp mma, int64_t warps);

/// Checks that whole, aligned warpgroups execute `mma`.
mlir::LogicalResult checkWholeWarpgroups(MmaOp mma, const Target &target);

} // namespace tilecore::mma_selection

#endif // TILECORE_TRANSFORMS_SELECT_MMASELECTION_H
