//===- ScaledMatmul.h - Tiles of scaled and quantized matmuls -------------===//

#ifndef TILECORE_FRONTEND_MATMUL_SCALEDMATMUL_H
#define TILECORE_FRONTEND_MATMUL_SCALEDMATMUL_H

#include "../Emit/ExpansionHost.h"
#include "tilecore/Dialect/QuantizedOps.h"

namespace tilecore {

/// Builds host assertions that the shapes of the operands and scales of `op`
/// are consistent.
void assertScaledMatmulShapes(
    TileBuilder &host, ScaledMatmulLike op,
    llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::Value)> getSizes);

/// Extends the fp8 `a` of each `tile.quantized_matmul` of `function` that
/// `target` multiplies in 16 bits. One launch then converts each element once,
/// and the MMA reads it from shared memory like any other.
void widenFp8Activations(mlir::func::FuncOp function, const Target &target);

/// Returns the K extent of `op`.
ExprValue getKExtent(TileBuilder &b, ExpansionHost &host, ScaledMatmulLike op);
/// Returns the row count of each matrix of operand `index` of `op`.
ExprValue getRowCount(TileBuilder &b, ExpansionHost &host, ScaledMatmulLike op,
                      unsigned index);

/// A tile of the result of `op`, or of its transpose.
struct ScaledTile {
  ScaledMatmulLike op;
  ExpansionHost &host;
  const Target &target;
  /// The result of `prepareScales`.
  std::array<mlir::Value, 2> scaleViews;
  Coord shape;
  /// Multiples of the tile's sizes, unless the operand has no scales or a plain
  /// one for each row.
  std::array<ExprValue, 2> origin;
  /// The leading coordinate of the operands that have a batch dimension.
  ExprValue batch;
  bool transposed = false;
  /// If set, a column with the row of `a` for each of the tile's rows of it.
  ExprValue gatheredRows;
  /// If set, a plain matrix with a row for each row of the result, which
  /// replaces the scales of `a`.
  mlir::Value rowScales;

  /// Returns `accumulator` plus the MMA over `tileK` values of K, starting at
  /// `step * tileK`.
  mlir::Value accumulate(TileBuilder &b, mlir::Value accumulator,
                         ExprValue step, int64_t tileK) const;
  /// Applies the scales that are invariant in K to `accumulator`.
  ExprValue applyOuterScales(TileBuilder &b, ExprValue accumulator) const;

private:
  unsigned getOperandIndex(unsigned dim) const {
    return dim ^ unsigned(transposed);
  }
  /// Returns true if the operand of `dim` has scales that apply to the final
  /// accumulator.
  bool hasOuterScales(unsigned dim) const;
  /// Loads a tile of `tileShape` at `first` from the matrix of `view`, which
  /// belongs to this tile's batch.
  ExprValue loadRows(TileBuilder &b, mlir::Value view,
                     std::array<ExprValue, 2> first, Coord tileShape) const;
  /// Loads the scales or zero points of the operand of `dim` from the plain
  /// `view`, whose rows start at `firstRow`.
  ExprValue loadBlocks(TileBuilder &b, unsigned dim, mlir::Value view,
                       ExprValue firstRow, ExprValue step, int64_t tileK) const;
  ExprValue getScales(TileBuilder &b, unsigned dim, ExprValue step,
                      int64_t tileK) const;
  ExprValue getValues(TileBuilder &b, unsigned dim, ExprValue step,
                      int64_t tileK) const;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_MATMUL_SCALEDMATMUL_H
