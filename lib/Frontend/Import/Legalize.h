//===- Legalize.h - Rewrites into the forms that launches compute ---------===//
//
// These run in `tile-expand-linalg`, because their results carry attributes and
// read out of bounds, which has a meaning only there.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_FRONTEND_IMPORT_LEGALIZE_H
#define TILECORE_FRONTEND_IMPORT_LEGALIZE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// Marks a `tm_tensor.sort` of keys and their indices that sorts each segment
/// of `kSortSegmentLength` elements separately. Only its indices may be used.
constexpr llvm::StringLiteral kSegmentedAttrName = "tile.segmented";
constexpr int64_t kSortSegmentLength = 1024;

/// Makes the signed and unsigned integers of the signature signless, returns
/// scalars as tensors of rank 0, and merges leading dimensions beyond the
/// maximum rank.
void legalizeSignature(mlir::func::FuncOp function);
/// Gives an elementwise op to each result of a `linalg.generic` that lacks a
/// parallel loop, if its value depends only on its own indices.
void splitInvariantResults(mlir::func::FuncOp function);

/// The other functions require that `checkTensorFunction` has succeeded.

/// Replaces each input whose indexing map has sums, such as that of a
/// convolution or of a pooling, with a gather.
void legalizeWindows(mlir::func::FuncOp function);
/// Splits each argmax and argmin into two ordinary reductions.
void legalizeArgmaxes(mlir::func::FuncOp function);
/// Leaves inclusive scans of 32 or 64 bits, segmented sorts, and scatters that
/// are atomic updates or have unique indices.
void legalizeTmTensorOps(mlir::func::FuncOp function);
/// Selects how each contraction runs. With `allowsMatvec`, one with few rows
/// may run without the tensor cores.
void legalizeContractions(mlir::func::FuncOp function, bool allowsMatvec);

/// Returns the atomic update that a scatter's `combiner` is, if any.
std::optional<AtomicKind> getAtomicKind(mlir::Operation *combiner);

} // namespace tilecore

#endif // TILECORE_FRONTEND_IMPORT_LEGALIZE_H
