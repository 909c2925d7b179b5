//===- Utils.h - Helpers that the passes share ----------------------------===//

#ifndef TILECORE_TRANSFORMS_UTILS_H
#define TILECORE_TRANSFORMS_UTILS_H

#include "mlir/IR/BuiltinOps.h"
#include "tilecore/Analysis/Launches.h"
#include "tilecore/Analysis/Rings.h"
#include "tilecore/Dialect/ExprValue.h"

namespace tilecore {

/// A coordinate that is out of bounds for every view.
constexpr int64_t kOutOfBoundsCoordinate = int64_t{1} << 30;

/// Marks a multiplication by a broadcast column whose elements are usually 1.
constexpr llvm::StringLiteral kMostlyOneAttrName = "mostly_one";

/// Returns a builder at the start of the launch that contains `op`, which is
/// the insertion point for allocations.
TileBuilder getLaunchStartBuilder(mlir::Operation *op);

/// Recomputes a host-computable `value` before `launch`.
mlir::Value computeOnHost(mlir::Value value, LaunchOp launch);

/// Moves `launch` into a host branch on `condition`, and returns a copy of it
/// that runs otherwise.
LaunchOp guardWithFallback(LaunchOp launch, mlir::Value condition);

/// Returns the type of `view` with an assumed `alignment` in bytes.
ViewType getAlignedType(mlir::Value view, int64_t alignment);
mlir::Value assumeAligned(TileBuilder &b, mlir::Value view,
                          int64_t alignment = kVectorBytes);

/// Builds a launch that writes all of `to`: the elements of `from`, and zeros
/// beyond the bounds of `from`.
void buildCopy(TileBuilder &b, mlir::Value from, mlir::Value to);

/// Returns how many of `clusters` share `items` tiles of `steps` K steps each
/// under stream-K. All three have one integer type.
ExprValue countStreamKClusters(ExprValue items, ExprValue steps,
                               ExprValue clusters);

/// Returns true if `op` is allowed in a launch, ignoring its types and the
/// target.
bool isSupportedOnDevice(mlir::Operation *op);
/// Erases the ops in `root` that have no effect and no use.
void eraseDeadOps(mlir::Operation *root);
/// Returns the tile operands of `op` that correspond element for element, if it
/// is a scatter, an atomic or a print, or has a combiner.
llvm::SmallVector<mlir::Value> getParallelOperands(mlir::Operation *op);
/// Returns the slice of `tile` at `origin`. A slice of a load becomes a
/// separate load, so that it can be staged.
mlir::Value buildSlice(TileBuilder &b, mlir::Value tile, Coord origin,
                       Coord shape);
/// Returns the transpose of `tile`, or its source if it is a transpose.
mlir::Value createOrFoldTranspose(TileBuilder &b, mlir::Value tile);
/// Clones an elementwise op for tiles of `shape`.
mlir::Operation *cloneElementwise(mlir::OpBuilder &builder, mlir::Operation *op,
                                  mlir::ValueRange operands, Coord shape);

/// Describes the warps that execute `op`, for a diagnostic.
std::string describeWarps(mlir::Operation *op);
/// Describes the role that is or contains `op`, or else the launch, for a
/// diagnostic.
std::string describeRole(mlir::Operation *op);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_UTILS_H
