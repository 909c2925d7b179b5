//===- QuantizedOps.h - Integer and packed weights ------------------------===//

#ifndef TILECORE_DIALECT_QUANTIZEDOPS_H
#define TILECORE_DIALECT_QUANTIZEDOPS_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// The parsed attributes `encoding` and `packing`.
struct CodeFormat {
  /// Packing permutes each aligned block of this many codes, in four words.
  static constexpr int64_t kPackedBlockSize = 32;

  int64_t bits = 4;
  bool isInteger = true, isSigned = false, isPacked = false;

  static std::optional<CodeFormat> parse(llvm::StringRef encoding,
                                         uint64_t packing);
  /// Returns the number of codes in one i8, or in one i32 if they are packed.
  int64_t getCodesPerElement() const { return (isPacked ? 32 : 8) / bits; }
};

} // namespace tilecore

#define GET_OP_CLASSES
#include "tilecore/Dialect/QuantizedOps.h.inc"

namespace tilecore {

/// A `tile.scaled_matmul` or a `tile.quantized_matmul`. Operand 0 is `a`, and
/// operand 1 is `b`.
class ScaledMatmulLike : public mlir::OpState {
public:
  explicit ScaledMatmulLike(mlir::Operation *op = nullptr) : OpState(op) {}
  // NOLINTBEGIN: these convert implicitly.
  ScaledMatmulLike(std::nullptr_t) : OpState(nullptr) {}
  ScaledMatmulLike(ScaledMatmulOp op) : OpState(op) {}
  ScaledMatmulLike(QuantizedMatmulOp op) : OpState(op) {}
  // NOLINTEND
  static bool classof(mlir::Operation *op) {
    return llvm::isa<ScaledMatmulOp, QuantizedMatmulOp>(op);
  }

  mlir::RankedTensorType getOperandType(unsigned index) const;
  bool isBatched(unsigned index) const {
    return getOperandType(index).getRank() == 3;
  }
  /// Each returns null if operand `index` has none.
  mlir::Value getScale(unsigned index) const;
  mlir::Value getZeroPoint(unsigned index) const;
  /// Requires that operand `index` has scales.
  Coord getScaleBlock(unsigned index) const;
  bool hasScaleAtoms(unsigned index) const;
  /// Returns the format of operand `index` if `tile.dequantize_groups` decodes
  /// it.
  std::optional<CodeFormat> getCodeFormat(unsigned index) const;
  /// Returns the number of K values in each element of operand `index`.
  int64_t getPackingFactor(unsigned index) const;
};

/// Returns true if `op` widens and scales its first operand, along whose
/// columns K runs.
inline bool isDequantization(mlir::Operation *op) {
  return llvm::isa<DequantizeOp, DequantizeGroupsOp>(op);
}
/// Returns the layout in which `operand` of such an op, or of a broadcast,
/// gives each thread the elements that it needs for a result with the layout
/// `result`, if one does.
std::optional<Layout> getExpandedOperandLayout(mlir::OpOperand &operand,
                                               const Layout &result);

} // namespace tilecore

#endif // TILECORE_DIALECT_QUANTIZEDOPS_H
