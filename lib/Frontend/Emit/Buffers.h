//===- Buffers.h - Tensors in memory, and views of them -------------------===//

#ifndef TILECORE_FRONTEND_EMIT_BUFFERS_H
#define TILECORE_FRONTEND_EMIT_BUFFERS_H

#include "../Analysis/IndexAnalysis.h"

namespace tilecore {

/// Axes that are merged into one loop. A loop with no axes has size 1.
struct Loop {
  Loop() = default;
  Loop(const IndexAnalysis &analysis, llvm::ArrayRef<Symbol> axes);

  /// Returns true if the loop's innermost axis is in `candidates`.
  bool iteratesAnyOf(llvm::ArrayRef<Symbol> candidates) const {
    return !axes.empty() && llvm::is_contained(candidates, axes.back());
  }

  /// Outermost first.
  Axes axes;
  Polynomials sizes;
  Polynomial size = 1, linearIndex;
};

/// The memory of a materialized tensor.
struct Buffer {
  mlir::Value view;
  Polynomials sizes, strides;
  /// Whether this is an argument or a result, whose strides are dynamic.
  bool isCallerOwned = false;
  /// Whether `view` has the tensor's dimensions.
  bool matchesView = true;
};

/// Elements of a buffer, at an index that is linear in some axes.
struct StridedAccess {
  Buffer buffer;
  Polynomials index;

  /// Whether a single stride can address all axes of a loop.
  enum Mergeability : uint8_t { Never, IfPacked, Always };
  Mergeability getMergeability(const Loop &loop) const;
  Polynomial getStride(Symbol axis) const;
  bool dependsOnLoop(const Loop &loop) const;
  /// Returns true if a view has enough dimensions for `loops`.
  bool fitsView(llvm::ArrayRef<Loop> loops) const {
    return loops.size() + !isContiguousInAny(loops) <= ViewType::kMaxRank;
  }
  /// Returns true if a view can have a dimension for each of `loops`.
  bool hasView(llvm::ArrayRef<Loop> loops) const {
    return fitsView(loops) && llvm::none_of(loops, [&](const Loop &loop) {
             return getMergeability(loop) == Never;
           });
  }
  /// Returns true if a view can have one of `loops` as its contiguous
  /// dimension.
  bool isContiguousInAny(llvm::ArrayRef<Loop> loops) const;
};

/// A view that launches write. It may be of a packed copy, which `finishWrite`
/// copies back.
struct PendingWrite {
  mlir::Value view;
  mlir::Value isPacked, copy, original;
};

/// Builds the host code of a function: sizes, allocations and views.
class HostBuilder {
public:
  HostBuilder(mlir::Location location, Sizes &sizes)
      : b(location, location.getContext()), sizes(sizes) {}

  /// Maps `oldArgument` of the original function to the view or scalar
  /// `argument`.
  void setArgument(mlir::Value oldArgument, mlir::Value argument) {
    arguments[oldArgument] = argument;
  }
  mlir::Value getArgument(mlir::Value oldArgument) const {
    return arguments.at(oldArgument);
  }
  /// Builds `value`, which must contain no axes, in the integer `type`.
  mlir::Value build(const Polynomial &value, mlir::Type type);
  /// Builds `size` as an i32, and asserts that a computed size is at most
  /// `kMaxSize`.
  mlir::Value getSize(const Polynomial &size);
  void assertSizeCheck(const SizeCheck &check);

  /// Returns the view type of an argument or a result of type `tensor`.
  static ViewType getViewType(mlir::Type tensor);
  /// Returns a buffer whose strides are those that `view` has at run time.
  Buffer wrapView(mlir::Value view, Polynomials shape);
  /// Allocates dense workspace.
  Buffer allocate(mlir::Type element, Polynomials shape);
  Buffer makeResult(mlir::Type tensor, Polynomials shape);
  Buffer makeConstant(mlir::ElementsAttr data);
  /// Returns `view` as `type`, which may differ in its static sizes and
  /// alignment.
  mlir::Value castView(mlir::Value view, ViewType type);

  /// Returns a view of `access` with a dimension for each of `loops`, preceded
  /// by a unit dimension if none is contiguous. If merged loops require packed
  /// rows and a call has padded ones, it is a view of a packed copy.
  mlir::Value getView(StridedAccess access, llvm::ArrayRef<Loop> loops);
  /// Returns a view of all of `buffer`, whose leading dimensions beyond the
  /// maximum rank are merged.
  mlir::Value getWholeView(const Buffer &buffer);
  /// Like `getView`, for writing. Call `finishWrite` after building the
  /// launches.
  PendingWrite startWrite(StridedAccess access, llvm::ArrayRef<Loop> loops);
  void finishWrite(const PendingWrite &write);

  TileBuilder b;
  /// Whether an error has been emitted, which leaves the built IR invalid.
  bool hasFailed = false;

private:
  mlir::Value getSymbol(Symbol symbol);
  mlir::Value buildOpaque(const Sizes::Origin &origin);
  mlir::Value buildFloatOp(mlir::Operation *op);
  mlir::Value castInteger(mlir::Value integer, mlir::Type type);
  mlir::Value buildIsPacked(const StridedAccess &access,
                            llvm::ArrayRef<Loop> loops);
  mlir::Value allocateUnlessPacked(mlir::Value isPacked, mlir::Value view);
  void redirectToCopy(StridedAccess &access, mlir::Value isPacked,
                      mlir::Value copy, bool copiesContents);
  mlir::Value buildPermutedView(const StridedAccess &access,
                                llvm::ArrayRef<Loop> loops);
  mlir::Value buildReinterpretedView(const StridedAccess &access,
                                     llvm::ArrayRef<Loop> loops);

  Sizes &sizes;
  llvm::DenseMap<mlir::Value, mlir::Value> arguments, floats;
  std::map<Symbol, mlir::Value> symbols;
  std::map<std::pair<const void *, Polynomial>, mlir::Value> builtValues;
  /// These caches are keyed by the source view and the requested strides.
  std::map<std::pair<const void *, Polynomials>, Buffer> packedBuffers;
  std::map<std::pair<const void *, Polynomials>, mlir::Value> views;
  std::set<Polynomial> checkedSizes;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_EMIT_BUFFERS_H
