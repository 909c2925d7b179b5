//===- ScaleAtoms.h - Block scales in atoms -------------------------------===//

#ifndef TILECORE_TRANSFORMS_SCALEATOMS_H
#define TILECORE_TRANSFORMS_SCALEATOMS_H

#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Transforms/Utils.h"

namespace tilecore {

/// Returns the row and column of the scale at `byte` of the given atom.
std::array<ExprValue, 2> locateInAtoms(ExprValue atomRow, ExprValue atomColumn,
                                       ExprValue byte);

/// Returns the two alternatives of `scales` if it is an `arith.select` of whole
/// tiles, the true one first. Otherwise returns only `scales`.
llvm::SmallVector<mlir::Value, 2> getScaleAlternatives(mlir::Value scales);

/// Copies atoms into a matrix, before `launch`.
mlir::Value unpackScales(LaunchOp launch, mlir::Value atoms);

/// Returns the bits of one-byte `scales`, as i32 from 0 to 255.
ExprValue getScaleCodes(TileBuilder &b, ExprValue scales);

/// In a launch, asserts that `scales` has no negative e4m3 value where the
/// result of `buildIsUsed` is true, or anywhere if that function is null.
/// `tcgen05.mma` ignores their sign.
void assertScalesAreNotNegative(
    TileBuilder &b, ExprValue scales, const llvm::Twine &name,
    llvm::function_ref<ExprValue()> buildIsUsed = nullptr);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_SCALEATOMS_H
