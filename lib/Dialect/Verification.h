//===- Verification.h - Verifiers that several ops share ------------------===//

#ifndef TILECORE_DIALECT_VERIFICATION_H
#define TILECORE_DIALECT_VERIFICATION_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

class ScaledMatmulLike;

/// Verifies an access of `shape` and `element` at `origin` in `view`.
mlir::LogicalResult verifyAccess(mlir::Operation *op, ViewType view,
                                 mlir::ValueRange origin, Coord shape,
                                 mlir::Type element);

/// Verifies an access to `view` at `indices`. `elements` is a tile or a scalar.
mlir::LogicalResult verifyIndexedAccess(mlir::Operation *op, ViewType view,
                                        mlir::ValueRange indices,
                                        mlir::Type elements);

/// Verifies the shapes and element types of A, B and the accumulator of `op`.
mlir::LogicalResult verifyMmaOperands(MmaOpInterface op);
/// Returns the shape of `op` as its operand types give it.
MmaShape getMmaShape(MmaOpInterface op);
/// Returns true if both formats have 16 bits and are the same, or can be
/// converted to one that does.
bool areConvertible(Format a, Format b);
bool is8BitScale(mlir::Type element);
/// Verifies the scales of `op`, and the shape of its result.
mlir::LogicalResult verifyScaledMatmul(ScaledMatmulLike op);
/// Verifies that `scales` has an element for each block of a tile of `shape`.
mlir::LogicalResult verifyScaleShape(mlir::Operation *op, mlir::Type scales,
                                     Coord shape);
/// Also verifies that the element type is one that an MMA accepts.
mlir::LogicalResult verifyScaleTile(mlir::Operation *op, mlir::Type scales,
                                    Coord shape);
/// Verifies an access to `shape` scales at `origin` in the view `atoms`.
mlir::LogicalResult verifyAtomAccess(mlir::Operation *op, ViewType atoms,
                                     mlir::ValueRange origin, Coord shape,
                                     mlir::Type element);
/// Verifies that `alias` fits in `buffer` at `offset`.
mlir::LogicalResult verifyAlias(mlir::Operation *op, ViewType alias,
                                ViewType buffer, int64_t offset);

} // namespace tilecore

#endif // TILECORE_DIALECT_VERIFICATION_H
