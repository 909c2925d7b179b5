//===- LaunchPlan.h - The loops of one launch -----------------------------===//

#ifndef TILECORE_FRONTEND_FUSION_LAUNCHPLAN_H
#define TILECORE_FRONTEND_FUSION_LAUNCHPLAN_H

#include "../Emit/Buffers.h"
#include "../Emit/ExpansionHost.h"
#include "tilecore/Dialect/TmTensor.h"

namespace tilecore {

/// The tensors of the function that is being expanded.
class TensorMaterializer : public ExpansionHost {
public:
  virtual bool isMaterialized(mlir::Value tensor) const = 0;
  /// Returns the buffer of `tensor`, materializing it if necessary.
  virtual Buffer getBuffer(mlir::Value tensor) = 0;
  /// Computes the elements of `tensor` at `index`, or 0 out of bounds. Returns
  /// null if a launch that gathers `gatherCount` should read them from memory.
  virtual mlir::Value computeSparseGather(mlir::Value tensor,
                                          llvm::ArrayRef<ExprValue> index,
                                          double gatherCount,
                                          TileBuilder &b) = 0;
};

/// A reduction or a contraction that a launch computes.
struct FusedReduction {
  mlir::Value leaf;
  ReductionBody body;
  /// The reduction loops; at least one.
  llvm::SmallVector<Loop, 1> loops;
  /// The free axes of each operand of a contraction, or those of a reduction's
  /// leaf.
  std::array<Axes, 2> freeAxes;

  /// Returns true if operand `lhs` can be A and the other operand B, for a tile
  /// over `rows` and `columns`.
  bool matchesTileLoops(unsigned lhs, const Loop &rows,
                        const Loop &columns) const {
    return !columns.iteratesAnyOf(freeAxes[lhs]) &&
           !rows.iteratesAnyOf(freeAxes[1 - lhs]);
  }
};

/// Elements that a launch stores.
struct LaunchOutput {
  /// The index in the computed tensor.
  Polynomials index;
  mlir::Value expr;
  StridedAccess access;
  /// For a scatter, what is added to each coordinate of `access`, or null.
  llvm::SmallVector<mlir::Value, 0> offsets;
};

/// The loop structure of one launch that computes a tensor into a strided
/// access. A launch has contractions or reductions, never both; those that
/// cannot be fused are materialized first.
class LaunchPlan {
public:
  /// `getResultAccess` maps an index of `tensor` to its destination. If
  /// `isCopy`, a materialized `tensor` is read instead of recomputed.
  /// `consumer` is a scan, a sort or a scatter of `tensor` that the launch
  /// applies.
  LaunchPlan(
      mlir::Value tensor, Sizes &sizes, TensorMaterializer &materializer,
      llvm::function_ref<StridedAccess(const Polynomials &)> getResultAccess,
      bool isCopy, mlir::Operation *consumer);

  StridedAccess getAccess(mlir::Value read) const;
  /// Returns the `Read` leaves of the outputs and of the reduction bodies.
  llvm::SmallVector<mlir::Value> getReads() const;
  bool hasContraction() const { return hasLeafKind(Leaf::Contraction); }
  bool hasReduction() const { return !reductions.empty() && !hasContraction(); }
  bool hasMatvec() const {
    return !reductions.empty() && reductions.back().body.matrixIndex;
  }

  IndexAnalysis analysis;
  tm_tensor::OpView consumer;
  /// There is one, unless short axes are unrolled so that a matrix is read once
  /// for all their indices.
  llvm::SmallVector<LaunchOutput, 1> outputs;
  /// Those of the first output.
  mlir::Value expr;
  StridedAccess result;
  /// The last two are the rows and the columns of the tiles.
  llvm::SmallVector<Loop> loops;
  /// In topological order.
  llvm::SmallVector<FusedReduction, 2> reductions;

private:
  bool hasLeafKind(Leaf::Kind kind) const {
    return !reductions.empty() && analysis.isLeaf(reductions[0].leaf, kind);
  }
  llvm::SmallVector<mlir::Value> findReductions(mlir::Value subexpr) const;
  void addReduction(mlir::Value leaf);
  void addReductions(mlir::Value tensor);
  void traceOutputs(const Element &element, llvm::ArrayRef<Symbol> unrolled,
                    bool isCopy);
  Axes findAxesToUnroll() const;
  void foldLinearOffsets(LaunchOutput &output);
  void chooseLoops();
  bool shouldMerge(Symbol outer, const Loop &inner, bool isReduced,
                   bool isInnermost) const;
  llvm::SmallVector<Loop> mergeAxes(llvm::ArrayRef<Symbol> axes,
                                    bool isReduced) const;
  Loop extractLongestLoop(llvm::function_ref<bool(const Loop &)> isEligible);
  void chooseMatmulLoops();
  void chooseReductionLoops();
  void chooseElementwiseLoops();
  void limitRank(mlir::Value tensor, bool isCopy);
  void requireMaterialization(mlir::Value leaf);

  TensorMaterializer &materializer;
  llvm::SmallVector<StridedAccess> accesses;
  llvm::SmallSetVector<mlir::Value, 2> toMaterialize;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_FUSION_LAUNCHPLAN_H
