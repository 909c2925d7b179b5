//===- IndexAnalysis.h - Tensor elements as scalar expressions ------------===//
//
// An element is traced back through elementwise ops, transposes, broadcasts,
// slices and reshapes. Its index is linear in *axes*, symbols that each range
// from 0 to a size. Where a reshape requires division of an axis, the axis is
// split in two, so that indices stay linear and every read is a strided view.
//
// Expressions are scalar ops in a detached block, whose arguments are the
// leaves. They are folded and uniqued.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_FRONTEND_ANALYSIS_INDEXANALYSIS_H
#define TILECORE_FRONTEND_ANALYSIS_INDEXANALYSIS_H

#include "Sizes.h"
#include "Structure.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

#include <deque>

namespace tilecore {

using Axes = llvm::SmallVector<Symbol, 4>;

struct Element {
  mlir::Value tensor;
  Polynomials index;
};

struct Leaf {
  enum Kind : uint8_t {
    /// A load of the element.
    Read,
    /// `index[0]`, as an index or an integer.
    Index,
    /// `tensor` is a scalar argument of the function.
    Argument,
    /// The reduction that defines the element, without its initial value, in 32
    /// or 64 bits.
    Reduce,
    /// Like `Reduce`, for a contraction that runs on the tensor cores.
    Contraction,
    /// The element itself, of a reduction whose body runs for one index after
    /// another.
    Sequential,
  };
  Kind kind;
  Element element;
};

/// The value that a leaf reduces over `axes`: one operand, or for a contraction
/// `scale` times the product of two. `tile.scaled_matmul` has neither axes nor
/// operands.
struct ReductionBody {
  Axes axes;
  llvm::SmallVector<mlir::Value, 2> operands;
  double scale = 1;
  /// For a product that runs as a `Reduce`, the operand that is the matrix.
  std::optional<unsigned> matrixIndex;
  /// For a `Sequential` leaf, the leaves that stand for the op's outputs.
  /// `operands` has their next values, and then their initial ones.
  llvm::SmallVector<mlir::Value, 0> carried;
};

class IndexAnalysis {
public:
  /// Tracing stops with a `Read` leaf at tensors for which `isMaterialized` is
  /// true, and at ops that it cannot trace through.
  IndexAnalysis(mlir::MLIRContext *context, Sizes &sizes,
                std::function<bool(mlir::Value)> isMaterialized);

  /// Returns an index of new axes that span `shape`, with 0 where the size is
  /// 1.
  Polynomials makeIndex(llvm::ArrayRef<Polynomial> shape);
  Symbol makeAxis(const Polynomial &size);
  const Polynomial &getSize(Symbol axis) const { return axisSizes.at(axis); }
  Polynomials getSizes(llvm::ArrayRef<Symbol> axes) const;
  /// Returns `index` with each split axis replaced by its sub-axes.
  Polynomials resolve(Polynomials index) const;
  /// Returns the axes of `index`, those of each dimension from outermost to
  /// innermost.
  Axes getAxes(llvm::ArrayRef<Polynomial> index) const;
  /// Returns the row-major linear index over `axes`.
  Polynomial linearize(llvm::ArrayRef<Symbol> axes) const;

  /// Returns the reshapes and concatenations that have split an axis.
  llvm::ArrayRef<mlir::Value> getAxisSplitters() const { return axisSplitters; }

  /// Calls `traceAll` with an empty cache until a call splits no axis.
  /// Splitting an axis invalidates all expressions.
  void repeatUntilStable(llvm::function_ref<void()> traceAll);
  mlir::Value trace(const Element &element);
  /// Like `trace`, but traces the definition of a materialized tensor too.
  mlir::Value traceDefinition(const Element &element);
  /// Like `trace`, for a scalar defined in the function's block.
  mlir::Value traceScalar(mlir::Value scalar);
  /// Returns the body of a reduction leaf. `reductionIndex`, if
  /// not null, replaces the indices of the op's reduction loops.
  ReductionBody traceReductionBody(mlir::Value leaf,
                                   const Polynomials *reductionIndex = nullptr);
  /// Returns the indices of the reduction loops of the op that defines `leaf`.
  Polynomials getReductionIndex(mlir::Value leaf);

  /// Returns the leaf that `expr` is, or null if it is an op result.
  const Leaf *getLeaf(mlir::Value expr) const;
  bool isLeaf(mlir::Value expr, Leaf::Kind kind) const;
  bool isReductionLeaf(mlir::Value expr) const {
    const Leaf *leaf = getLeaf(expr);
    return leaf && leaf->kind >= Leaf::Reduce;
  }
  /// Returns the earliest tensor that has `expr` as an element, or null.
  const Element *getOrigin(mlir::Value expr) const;
  /// Returns the operands of `expr`, without the tensor of a `tensor.extract`,
  /// which represents a gather.
  static mlir::ValueRange getOperands(mlir::Value expr);
  /// Returns `expr` and its subexpressions in post-order. Does not enter
  /// reduction bodies.
  static llvm::SmallVector<mlir::Value> getSubexpressions(mlir::Value expr);
  Axes getFreeAxes(mlir::Value expr) const;
  std::optional<Polynomial> getPolynomial(mlir::Value expr);

  /// Returns the folded expression for a clone of `op` with `operands` and the
  /// result type `type`.
  mlir::Value apply(mlir::Operation *op, mlir::ValueRange operands,
                    mlir::Type type);
  mlir::Value substitute(mlir::Value expr, mlir::Value from, mlir::Value to);
  mlir::Value getConstant(mlir::TypedAttr value);
  /// Extends or truncates `expr` to `type`. Both must be floats or both
  /// integers.
  mlir::Value convert(mlir::Value expr, mlir::Type type);
  /// If `expr` is `x * c` or `x / c` for a float constant `c`, folds `c` into
  /// `scale` and returns `x`. Otherwise returns `expr`.
  static mlir::Value stripScale(mlir::Value expr, double &scale);
  /// Returns the message of the `cf.assert` that `expr` represents, or null.
  /// Such an expression is `select(condition, value, value)`.
  static mlir::StringAttr getAssertionMessage(mlir::Value expr);
  /// If `expr` is a gather with `kGatherAttrName` whose last index is linear,
  /// returns that index.
  std::optional<Polynomial> getGatheredColumn(mlir::Value expr) const;
  bool isLinear(const Polynomial &value) const;
  bool isNonNegative(const Polynomial &value) const {
    return sizes.isNonNegative(value);
  }
  bool fitsI32(const Polynomial &value) const {
    return sizes.fitsWidth(value, 32);
  }

private:
  class Body;

  mlir::Value getLeaf(Leaf::Kind kind, const Element &element, mlir::Type type);
  mlir::Value createRead(const Element &element);
  mlir::Value intern(mlir::Operation *op);
  mlir::Value narrowInteger(mlir::Value expr);
  mlir::Value narrowFloat(mlir::Value expr);
  mlir::Value addAssertion(mlir::Value expr, mlir::Value condition,
                           mlir::cf::AssertOp op);
  mlir::Value applyNarrowed(mlir::Operation *op, mlir::ValueRange operands,
                            mlir::Type type);
  template <typename OpT, typename... Arguments>
  mlir::Value create(mlir::Location location, Arguments... arguments) {
    return intern(OpT::create(builder, location, arguments...));
  }
  mlir::Value traceStructured(const Element &element);
  mlir::Value traceConcat(const Element &element);
  mlir::Value traceExtract(mlir::Operation *op, mlir::ValueRange indices);
  std::optional<Polynomials> mapToSource(const Element &element);
  Polynomials getLoops(const Element &element);

  Polynomial getMaxIndex(Polynomial index) const;
  bool isWithin(const Polynomial &index, const Polynomial &size) const;
  void splitAxisAt(const Polynomial &index, const Polynomial &size);
  std::optional<Polynomials> delinearize(mlir::Value tensor, Polynomial index,
                                         llvm::ArrayRef<Polynomial> shape);

  Sizes &sizes;
  std::function<bool(mlir::Value)> isMaterialized;
  std::map<Symbol, Polynomial> axisSizes, splits;
  llvm::SmallVector<mlir::Value> axisSplitters;
  llvm::DenseMap<mlir::Operation *, Polynomials> reductionIndices;

  /// The state that each iteration of `repeatUntilStable` resets.
  struct ExprCache {
    mlir::Block block;
    std::deque<Leaf> leaves;
    std::map<std::pair<const void *, Polynomials>, mlir::Value> elements;
    std::map<std::tuple<Leaf::Kind, const void *, Polynomials>, mlir::Value>
        leafValues;
    std::map<llvm::SmallVector<const void *>, mlir::Value> ops;
    llvm::DenseMap<mlir::Value, Element> origins;
    llvm::DenseMap<mlir::Value, std::optional<Polynomial>> polynomials;
  };
  std::unique_ptr<ExprCache> cache;
  /// The current recursion depths.
  unsigned tensorDepth = 0, scalarDepth = 0;
  mlir::OpBuilder builder;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_ANALYSIS_INDEXANALYSIS_H
