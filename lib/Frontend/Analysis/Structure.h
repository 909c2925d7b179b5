//===- Structure.h - Classification of linalg ops -------------------------===//

#ifndef TILECORE_FRONTEND_ANALYSIS_STRUCTURE_H
#define TILECORE_FRONTEND_ANALYSIS_STRUCTURE_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// The name of a unit attribute that lowers a linalg contraction as an ordinary
/// reduction, without the tensor cores.
constexpr llvm::StringLiteral kNoMmaAttrName = "tile.no_mma";
/// Marks a contraction of a matrix with a few vectors, which runs as a
/// reduction. Its value is the index of the factor that is the matrix.
constexpr llvm::StringLiteral kMatvecAttrName = "tile.matvec";
/// Marks a contraction that takes two-level accumulation, because the tensor
/// cores truncate their sums. Its value has a weight for each index of the
/// first reduction loop, by which the terms are multiplied.
constexpr llvm::StringLiteral kPromotedAttrName = "tile.promoted";
/// Marks a reduction in which one thread computes each result.
constexpr llvm::StringLiteral kSequentialAttrName = "tile.sequential";
/// Marks an op whose result is materialized, in row-major order.
constexpr llvm::StringLiteral kMaterializeAttrName = "tile.materialize";
/// Marks a `tensor.extract` that stays a gather even if its indices are linear.
constexpr llvm::StringLiteral kGatherAttrName = "tile.gathered";

/// Returns true if a result of `map` is neither a loop nor a constant.
bool hasWindow(mlir::AffineMap map);
/// Returns true if `op` is an associative and commutative op of `arith`.
bool isCombiner(mlir::Operation *op);
/// Builds `combiner` for two scalars or tiles, of any width.
mlir::Value applyCombiner(mlir::OpBuilder &builder, mlir::Operation *combiner,
                          mlir::Value lhs, mlir::Value rhs);

/// A result of a linalg op that is `combiner(out, term)`.
struct Reduction {
  mlir::Operation *combiner;
  /// A value in the op's body that does not depend on its outputs.
  mlir::Value term;
  /// The two operands of `term` if it is a multiplication in which each has a
  /// parallel loop that the other lacks, as in a matmul. Otherwise null.
  std::array<mlir::Value, 2> contractionOperands;
  /// Whether all reduction loops have size 1. The op is then elementwise, like
  /// an outer product written as a matmul.
  bool hasUnitExtent = false;

  /// Whether `term` has that form, even if the op cannot use the tensor cores.
  bool isMatmul = false;
  /// The value of `kMatvecAttrName`.
  std::optional<unsigned> matrixIndex;

  /// Returns true if the op runs on the tensor cores.
  bool isContraction() const { return contractionOperands[0] && !matrixIndex; }
  /// Returns the identity element of `combiner` in `type`, which has 32 or 64
  /// bits.
  mlir::TypedAttr getIdentity(mlir::Type type) const;
  /// Returns the `tile.reduce` kind, if there is one. For `arith.minnumf`, it
  /// applies to negated values.
  std::optional<ReduceKind> getKind() const;

  /// Returns nullopt unless `tensor` is a reduction with a supported combiner.
  static std::optional<Reduction> match(mlir::Value tensor);
};

/// Returns the source of any `arith.extf` and `arith.extsi` ops that define
/// `scalar`.
mlir::Value stripExtensions(mlir::Value scalar);

/// Returns true if each element of the result of `op` is an element of one
/// operand, at most extended or, as an f32, scaled. Materializing such a result
/// is never profitable.
bool isViewLike(mlir::Operation *op);

/// Returns the destination of the `tensor.insert_slice` or the scatter that
/// defines `tensor`, or null.
mlir::Value getUpdatedTensor(mlir::Value tensor);

/// How an op uses the elements of a tensor.
struct ElementUse {
  enum Kind : uint8_t {
    Once,
    /// In a concatenation or a scatter, which a launch with MMAs cannot fuse.
    Rearranged,
    /// Several times, or in a loop.
    Repeated,
    /// As an operand of the tensor cores.
    MmaOperand,
    /// As an MMA operand that many tiles read, because the other operand's M or
    /// N extent is large.
    SharedMmaOperand,
  };
  mlir::Value tensor;
  Kind kind;
};

/// Returns the tensors whose elements `op` reads, without operands that provide
/// only their sizes.
llvm::SmallVector<ElementUse> getElementUses(mlir::Operation *op);

/// Returns true if each element of `tensor` reads `operand` only at its own
/// index.
bool readsSameElement(mlir::Value tensor, mlir::Value operand);

} // namespace tilecore

#endif // TILECORE_FRONTEND_ANALYSIS_STRUCTURE_H
