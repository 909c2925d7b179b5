//===- FunctionExpander.h - Expansion of one function ---------------------===//

#ifndef TILECORE_FRONTEND_EMIT_FUNCTIONEXPANDER_H
#define TILECORE_FRONTEND_EMIT_FUNCTIONEXPANDER_H

#include "../Fusion/MaterializationPlan.h"
#include "../Fusion/MergeLaunches.h"
#include "Launches.h"
#include "tilecore/Dialect/AttentionOps.h"

namespace tilecore {

/// The options of `tile-expand-linalg`.
struct ExpansionOptions {
  const Target &target;
  TileRequest tile;
  TileConfig attentionTile;
  bool fuseProducers;
};

/// A tensor, and the slice of a destination tensor that it is written to.
struct TensorSlice {
  mlir::Value tensor;
  /// The destination index is `offsets + strides * index`. Dimensions that
  /// `tensor` lacks have a stride of 0.
  Polynomials offsets;
  llvm::SmallVector<int64_t> strides;
  /// A scan, a sort or a scatter that is applied to `tensor`, or null.
  mlir::Operation *consumer = nullptr;

  Polynomials mapIndex(const Polynomials &index) const {
    Polynomials destIndex = offsets;
    // The first dimension of a scatter's updates selects their offsets.
    auto next = index.begin() + tm_tensor::OpView(consumer).isScatter();
    for (auto [coordinate, stride] : llvm::zip_equal(destIndex, strides))
      if (stride != 0)
        coordinate = coordinate + *next++ * stride;
    return destIndex;
  }
};

/// Expands one function. Its original ops are only read, and are erased at the
/// end.
class FunctionExpander : public TensorMaterializer {
public:
  FunctionExpander(mlir::func::FuncOp function, const ExpansionOptions &options)
      : function(function), options(options), oldBody(&function.front()),
        sizes(function), plan(function, options.fuseProducers),
        host(function.getLoc(), sizes) {}

  mlir::LogicalResult run();

  bool isMaterialized(mlir::Value tensor) const override {
    return buffers.contains(tensor) || plan.materialized.contains(tensor);
  }
  Buffer getBuffer(mlir::Value tensor) override;
  mlir::Value getView(mlir::Value tensor) override;
  mlir::Value getScalarInLaunch(mlir::Value scalar, TileBuilder &b) override;
  mlir::Value computeSparseGather(mlir::Value tensor,
                                  llvm::ArrayRef<ExprValue> index,
                                  double gatherCount, TileBuilder &b) override;

private:
  IndexAnalysis makeAnalysis() {
    return {function.getContext(), sizes,
            [this](mlir::Value tensor) { return isMaterialized(tensor); }};
  }
  /// Returns the expression from `trace`, after materializing its reductions.
  mlir::Value traceWithoutReductions(IndexAnalysis &analysis,
                                     llvm::function_ref<mlir::Value()> trace);
  mlir::LogicalResult checkSizes();
  void addArguments(mlir::Block *body);
  mlir::Value getWrittenArgument(mlir::OpOperand &result);
  void buildDetached(mlir::Location location,
                     llvm::function_ref<void(TileBuilder &)> build);
  Buffer allocate(mlir::Value tensor);
  TensorSlice getFullSlice(mlir::Value tensor) const;
  llvm::SmallVector<TensorSlice> getSlices(mlir::Value tensor) const;
  TensorSlice getUpdatedSlice(mlir::Value tensor) const;
  /// `concat` is the concatenation that `slice` is an input of, if any.
  void buildLaunch(const TensorSlice &slice, const Buffer &buffer, bool isCopy,
                   mlir::Value concat = {});
  void buildDeviceAssertion(mlir::cf::AssertOp op);
  bool tryUpdateInPlace(mlir::Value tensor, mlir::Value argument);
  void computeInto(mlir::Value tensor, const Buffer &buffer);
  bool readsOverwritten(const TensorSlice &slice, mlir::Value argument,
                        const llvm::DenseSet<mlir::Value> &overwritten) const;
  void
  writeArguments(llvm::ArrayRef<std::pair<mlir::Value, mlir::Value>> updates);
  std::optional<PendingWrite> tryWriteIntoResult(mlir::Value tensor);
  PendingWrite allocateAttentionResult(mlir::OpResult tensor);
  /// `op` is a `tile.attention` or a `tile.attention_backward`.
  void expandAttentionOp(mlir::Operation *op);

  mlir::func::FuncOp function;
  const ExpansionOptions &options;
  mlir::Block *oldBody;
  Sizes sizes;
  MaterializationPlan plan;
  HostBuilder host;
  llvm::DenseMap<mlir::Value, Buffer> buffers;
  llvm::DenseMap<mlir::Value, mlir::Value> views;
  /// The updates of written arguments that take place in their memory.
  llvm::DenseSet<mlir::Value> inPlaceUpdates;
  MergeableLaunches mergeableLaunches;
  /// The results that no launch has written yet, and their memory.
  llvm::SmallVector<std::pair<mlir::Value, Buffer>> pendingResults;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_EMIT_FUNCTIONEXPANDER_H
