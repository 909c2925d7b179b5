//===- ExpandLinalg.cpp - From tensors to the tile level ------------------===//

#include "../Import/Legalize.h"
#include "../Import/UnsupportedOps.h"
#include "../Matmul/ScaledMatmul.h"
#include "FunctionExpander.h"
#include "tilecore/Frontend/Passes.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace tilecore {
#define GEN_PASS_DEF_EXPANDLINALG
#include "tilecore/Frontend/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Emits an error unless `values` is empty, or has an entry in [`min`, `max`]
/// for each of the comma-separated `fields`.
static LogicalResult checkListOption(Location location, StringRef name,
                                     ArrayRef<int64_t> values, StringRef fields,
                                     int64_t min, int64_t max) {
  if (values.empty() ||
      (values.size() == fields.count(',') + 1 &&
       *llvm::min_element(values) >= min && *llvm::max_element(values) <= max))
    return success();
  InFlightDiagnostic error = emitError(location);
  error << "the option '" << name << "' takes " << fields << ", each from "
        << min << " to " << max << ", but is ";
  llvm::interleave(
      values, [&](int64_t value) { error << value; }, [&] { error << ","; });
  return error;
}

/// Rewrites `function` into the ops that launches compute.
static LogicalResult legalize(func::FuncOp function, const TileRequest &tile) {
  if (failed(checkSingleBlock(function)))
    return failure();
  legalizeSignature(function);
  splitInvariantResults(function);
  if (failed(checkTensorFunction(function)))
    return failure();
  legalizeWindows(function);
  legalizeArgmaxes(function);
  legalizeTmTensorOps(function);
  legalizeContractions(function, /*allowsMatvec=*/tile.forced.m == 0 &&
                                     tile.splitCount <= 1);
  // The new tensors may exceed the limits.
  return checkTensorFunction(function);
}

namespace {
struct ExpandLinalgPass : tilecore::impl::ExpandLinalgBase<ExpandLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    const Target *target = lookupTarget(getOperation());
    if (!target)
      return signalPassFailure();
    Location location = getOperation().getLoc();
    if (failed(checkListOption(location, "tile", tile, "M,N,K", 1, 512)) ||
        failed(checkListOption(location, "attention-tile", attentionTile,
                               "queries,keys", 16, 256)))
      return signalPassFailure();
    if (split < 0 || split > kMaxSplitCount) {
      emitError(location, "the option 'split' takes 1 to ")
          << kMaxSplitCount << ", but is " << split.getValue();
      return signalPassFailure();
    }
    ExpansionOptions options{
        *target,
        {tile.empty() ? TileConfig() : TileConfig{tile[0], tile[1], tile[2]},
         split, fastAccumulation},
        attentionTile.empty() ? TileConfig()
                              : TileConfig{attentionTile[0], attentionTile[1]},
        fuseProducers};
    // `tile-choose-schedule` rejects a cluster outside this range.
    options.attentionTile.cluster = std::clamp<int64_t>(cluster, 1, 8);
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!isTensorFunction(function))
        continue;
      if (failed(legalize(function, options.tile)))
        return signalPassFailure();
      widenFp8Activations(function, *target);
      if (failed(FunctionExpander(function, options).run()))
        return signalPassFailure();
    }
  }
};
} // namespace
