//===- Sizes.h - The sizes of a function's tensors ------------------------===//
//
// Front ends express one size in many ways, such as `b * t * 64 / (b * 64)`. As
// polynomials in the sizes of the arguments, equal sizes compare equal.
//
// The polynomial of an index or an i64 equals it modulo 2^64. That of a
// narrower integer is its signed value, and that of an i1 is 0 or 1.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_FRONTEND_ANALYSIS_SIZES_H
#define TILECORE_FRONTEND_ANALYSIS_SIZES_H

#include "Polynomial.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <set>

namespace tilecore {

/// Kernels hold coordinates in 32 bits.
constexpr int64_t kMaxSize = int64_t{1} << 30;
/// The limit on the elements of one tensor.
constexpr int64_t kMaxElementCount = int64_t{1} << 48;

/// A precondition on the sizes of a call.
struct SizeCheck {
  mlir::Operation *op;
  /// Must be 0, or at least 0 if `isInequality`.
  Polynomial value;
  bool isInequality;
  std::string message;

  /// Builds the `cf.assert`. `computed` is the run-time result of `value`.
  void build(TileBuilder &b, mlir::Value computed) const;
};

/// If `index` is `size == 1 ? 0 : i`, as in a dynamic broadcast, returns `size`
/// and `i`.
std::optional<std::pair<mlir::Value, mlir::Value>>
matchBroadcast(mlir::Value index);

/// The symbolic shapes and integers of a single-block function, assuming that
/// all of `getChecks()` pass.
class Sizes {
public:
  /// The definition of a symbol: an integer, or a dimension of a tensor.
  struct Origin {
    mlir::Value value;
    unsigned dim = 0;
    /// The operands of the op that defines an integer, if all are integers.
    Polynomials operands;
    /// Whether the symbol depends only on the arguments' sizes and integers.
    bool isHostComputable = true;
    /// The upper bound of a symbol that has no `value`.
    int64_t max = INT64_MAX;
  };
  using Lookup = llvm::function_ref<std::optional<Polynomial>(mlir::Value)>;

  /// With `forbidsBroadcasts`, a dynamic size of 1 must not be broadcast.
  explicit Sizes(mlir::func::FuncOp function, bool forbidsBroadcasts = false);

  Polynomials getShape(mlir::Value tensor) const;
  Polynomial getLoopSize(mlir::linalg::LinalgOp op, unsigned loop) const;
  /// Returns the polynomial of an index or integer of the function's block.
  Polynomial get(mlir::OpFoldResult integer) const;
  llvm::ArrayRef<SizeCheck> getChecks() const { return checks; }
  const Origin &getOrigin(Symbol symbol) const { return origins[symbol]; }
  /// Returns a new symbol in [0, `max`] that has no IR value.
  Symbol addSymbol(int64_t max = INT64_MAX) { return addOrigin({.max = max}); }

  /// Returns true if `symbol` is the size of a dimension.
  bool isSize(Symbol symbol) const {
    mlir::Value value = origins[symbol].value;
    return value && llvm::isa<mlir::TensorType>(value.getType());
  }
  /// Returns true if `value` is provably non-negative.
  bool isNonNegative(const Polynomial &value) const;
  bool isHostComputable(const Polynomial &value) const;
  /// Returns true if `value` always fits a signed integer of `width` bits.
  bool fitsWidth(const Polynomial &value, unsigned width) const;

  /// Returns the result of the `arith` op `op` if it is a polynomial. An i1 is
  /// 0 or 1.
  std::optional<Polynomial> evaluate(mlir::Operation *op, Lookup lookup) const;
  /// Builds `value` as an index. The values of its symbols must dominate the
  /// insertion point.
  mlir::Value buildIndex(TileBuilder &b, const Polynomial &value) const;

private:
  /// Inclusive bounds. A `long double` holds every i64 exactly.
  struct Range {
    long double min = 0, max = 0;
  };

  Range getSymbolRange(Symbol symbol) const;
  long double getProductLimit(llvm::ArrayRef<Symbol> factors) const;
  Range getRange(const Polynomial &value) const;
  bool isAtLeast(const Polynomial &lhs, const Polynomial &rhs,
                 int64_t margin = 0) const;
  std::optional<Polynomial>
  evaluateArithmetic(mlir::Operation *op, const Polynomials &operands) const;
  Symbol addOrigin(Origin origin);
  Polynomial resolve(Polynomial value) const;
  std::optional<Polynomial> foldComparison(mlir::arith::CmpIPredicate predicate,
                                           const Polynomial &lhs,
                                           const Polynomial &rhs) const;
  void requireEqual(const Polynomial &lhs, const Polynomial &rhs,
                    mlir::Operation *op, const llvm::Twine &requirement);
  void requireNonNegative(const Polynomial &value, mlir::Operation *op,
                          const llvm::Twine &requirement);
  void requireSameShape(mlir::Operation *op, const Polynomials &shape,
                        mlir::Value tensor, int64_t exceptDim = -1);

  void visit(mlir::Operation *op);
  void defineShape(mlir::Value value, std::optional<Polynomials> shape);
  bool hasHostOperands(mlir::Operation *op) const;
  Polynomial inferInteger(mlir::Operation *op);
  std::optional<Polynomials> inferShape(mlir::OpResult result);
  std::optional<Polynomials> inferReshape(mlir::Operation *op);
  void checkLoopSizes(mlir::Operation *op);
  void forbidBroadcasts(mlir::Operation *op);
  Polynomials checkSlice(mlir::Operation *op, mlir::Value source);
  Polynomials getAll(llvm::ArrayRef<mlir::OpFoldResult> integers) const;

  std::vector<Origin> origins;
  llvm::DenseMap<mlir::Value, Polynomials> shapes;
  llvm::DenseMap<mlir::Value, Polynomial> integers;
  /// The floats that the host can compute.
  llvm::DenseSet<mlir::Value> hostFloats;
  /// The symbols that the equality checks so far have solved for.
  std::map<Symbol, Polynomial> solvedSymbols;
  /// The symbols of ops that are not polynomials, by name, attributes and
  /// operands.
  std::map<std::tuple<const void *, const void *, Polynomials>, Symbol>
      opaqueSymbols;
  std::vector<SizeCheck> checks;
  /// The element counts of the function's tensors, which bound products of
  /// their sizes.
  std::set<Polynomial> elementCounts;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_ANALYSIS_SIZES_H
