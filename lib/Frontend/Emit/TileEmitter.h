//===- TileEmitter.h - Expressions on tiles -------------------------------===//

#ifndef TILECORE_FRONTEND_EMIT_TILEEMITTER_H
#define TILECORE_FRONTEND_EMIT_TILEEMITTER_H

#include "../Fusion/LaunchPlan.h"

namespace tilecore {

/// The mapping of a loop to a dimension of the tile being built.
struct Span {
  /// Dimensions that the tile does not span sort first, as in `tile.load`.
  enum Dimension : int8_t { Unspanned = -1, Rows, Columns };
  Loop loop;
  mlir::Value start;
  Dimension tileDim = Unspanned;
};

/// Evaluates expressions for one tile. A copy of the emitter can continue in a
/// nested region.
class TileEmitter {
public:
  TileEmitter(const IndexAnalysis &analysis, HostBuilder &host,
              TensorMaterializer &materializer, TileBuilder &b)
      : analysis(analysis), host(host), materializer(materializer), b(b) {}

  /// Returns `expr` as a scalar, or as a tile that may have size 1 in
  /// dimensions in which it is invariant.
  ExprValue emit(mlir::Value expr);
  /// Returns `expr` as a full tile that is `padding` past the end of the loop
  /// of `tileDim`.
  ExprValue emitPadded(mlir::Value expr, Span::Dimension tileDim,
                       mlir::TypedAttr padding);
  /// Returns `expr` as a full tile of `storageType`.
  ExprValue emitForStore(mlir::Value expr, mlir::Type storageType);
  /// Writes the full tile `value` to `output` element by element, atomically if
  /// there is a `kind`.
  void scatter(ExprValue value, const LaunchOutput &output,
               std::optional<AtomicKind> kind);
  /// Prefetches up to `bytes` of each row of the materialized `element`, if its
  /// columns are contiguous.
  void prefetch(const Element &element, int64_t bytes);
  /// Returns the tile's origin in `view`, whose dimensions are `dims`.
  llvm::SmallVector<mlir::Value> getOrigin(mlir::Value view,
                                           llvm::ArrayRef<Span> dims) const;
  /// Returns the view that `emitPadded` would load the materialized `element`
  /// from, or null if it would gather it.
  mlir::Value getView(const Element &element) const;
  /// Returns the spans, in the order of a view's dimensions.
  llvm::SmallVector<Span> getSortedSpans() const;

  llvm::SmallVector<Span> spans;
  Coord shape;
  /// Whether reads are broadcast immediately, which suits MMA layouts.
  bool broadcastsReads = true;
  /// The value of each emitted expression. The caller provides those of
  /// reduction leaves.
  llvm::DenseMap<mlir::Value, ExprValue> emittedValues;

private:
  ExprValue emitSubexpression(mlir::Value subexpr);
  void emitAssertion(ExprValue condition, llvm::StringRef message);
  std::pair<mlir::Value, llvm::SmallVector<Span>>
  findView(const Element &element, bool keepsUnitLoops) const;
  ExprValue load(const Element &element, bool keepsUnitLoops);
  ExprValue gather(const Buffer &buffer, llvm::SmallVector<ExprValue> index);
  ExprValue emitGather(mlir::Operation *extract,
                       llvm::SmallVector<ExprValue> index);
  ExprValue emitGatheredRows(mlir::Value expr, Span::Dimension kDim);
  void mergeLeadingCoordinates(const Buffer &buffer,
                               llvm::SmallVector<ExprValue> &index);
  llvm::SmallVector<ExprValue> emitCoordinates(const Polynomials &index);
  ExprValue getCoordinate(const Span &span) const;
  ExprValue emitIndex(const Polynomial &index, mlir::Type type);

  const IndexAnalysis &analysis;
  HostBuilder &host;
  TensorMaterializer &materializer;
  TileBuilder &b;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_EMIT_TILEEMITTER_H
