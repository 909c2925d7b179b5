//===- Operands.h - Dataflow from loads to MMA operands -------------------===//

#ifndef TILECORE_ANALYSIS_OPERANDS_H
#define TILECORE_ANALYSIS_OPERANDS_H

#include "tilecore/Analysis/Launches.h"

namespace tilecore {

/// A use of a tile, after any transposes, that reaches operand A or B of an
/// MMA.
struct OperandUse {
  mlir::OpOperand *operand = nullptr;
  bool transposed = false;
  /// The tile's dimension that is reduced.
  unsigned kDim = 0;

  /// Returns true if the user is the MMA itself.
  bool isDirect() const { return llvm::isa<MmaOp>(operand->getOwner()); }
};

/// Returns the uses of `tile`, or an empty list unless all reach A or B,
/// possibly through elementwise ops or `tile.dequantize`.
llvm::SmallVector<OperandUse> findOperandUses(mlir::Value tile);

/// If MMAs take the f32 tile of `uses` only after rounding it to tf32, which
/// TMA can do, replaces `uses` by those of the rounded tile and returns true.
bool foldTf32Rounding(llvm::SmallVector<OperandUse> &uses);

/// If `load` reads a small auxiliary operand, such as scales, in each iteration
/// of an MMA loop, returns its shape rounded up to aligned 16-byte vectors.
std::optional<Coord> getAuxiliaryLoadShape(LoadOp load);

/// Returns true if `use` is the fp4 operand of an MMA whose other one is fp8.
bool requiresFp4Padding(mlir::OpOperand &use);
/// Returns true if TMA can load the fp4 operand `use` with padding.
bool canPadFp4WithTma(mlir::OpOperand &use);

/// The alignment in bytes of a view that TMA loads as padded fp4.
inline constexpr int64_t kPaddedFp4Alignment = 64;

} // namespace tilecore

#endif // TILECORE_ANALYSIS_OPERANDS_H
