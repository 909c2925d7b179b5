//===- PrepareLinalg.cpp - Normalization of the tensor level --------------===//

#include "Inliner.h"
#include "MathPatterns.h"
#include "Memrefs.h"
#include "UnsupportedOps.h"
#include "tilecore/Frontend/Passes.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace tilecore {
#define GEN_PASS_DEF_PREPARELINALG
#include "tilecore/Frontend/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

static LogicalResult decomposeSoftmax(linalg::SoftmaxOp op,
                                      PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics() ||
      !isa<FloatType>(op.getInputOperandType().getElementType()) ||
      op.getInput().getType() != op.getOutput().getType())
    return failure();
  rewriter.replaceOp(op, *op.decomposeOperation(rewriter));
  return success();
}

static LogicalResult expandGenerate(tensor::GenerateOp op,
                                    PatternRewriter &rewriter) {
  return linalg::rewriteInDestinationPassingStyle(rewriter, op);
}

static LogicalResult decomposePack(linalg::PackOp op,
                                   PatternRewriter &rewriter) {
  return success(op.hasPureTensorSemantics() &&
                 succeeded(linalg::lowerPack(
                     rewriter, op, /*lowerPadLikeWithInsertSlice=*/false)));
}

static LogicalResult decomposeUnpack(linalg::UnPackOp op,
                                     PatternRewriter &rewriter) {
  return success(op.hasPureTensorSemantics() &&
                 succeeded(linalg::lowerUnPack(
                     rewriter, op, /*lowerUnpadLikeWithExtractSlice=*/false)));
}

/// Applies `patterns` to the ops of `function` that are `OpTs` or unsupported
/// math ops, and to the ops that the patterns create.
template <typename... OpTs>
static void applyPatterns(func::FuncOp function,
                          const FrozenRewritePatternSet &patterns) {
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if ((isa<OpTs>(op) || ...) ||
        (isa_and_present<math::MathDialect>(op->getDialect()) &&
         !isSupportedOnDevice(op)))
      ops.push_back(op);
  });
  (void)applyOpPatternsGreedily(
      ops, patterns,
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
          .enableFolding(false));
}

namespace {
struct PrepareLinalgPass
    : tilecore::impl::PrepareLinalgBase<PrepareLinalgPass> {
  void runOnOperation() override {
    if (failed(inlineCalls(getOperation())))
      return signalPassFailure();
    RewritePatternSet set(&getContext()), elementwise(&getContext());
    set.add(decomposeSoftmax).add(expandGenerate);
    set.add(decomposePack).add(decomposeUnpack);
    set.add<linalg::DecomposePadOpPattern>(&getContext());
    populateAffineToStdConversionPatterns(set);
    linalg::populateElementwiseToLinalgConversionPatterns(elementwise);
    populateMathPatterns(set);
    FrozenRewritePatternSet patterns(std::move(set)),
        toLinalg(std::move(elementwise));

    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      bool hasMemrefs = llvm::any_of(function.getArgumentTypes(),
                                     llvm::IsaPred<BaseMemRefType>) ||
                        llvm::any_of(function.getResultTypes(),
                                     llvm::IsaPred<BaseMemRefType>);
      if (hasMemrefs && failed(convertMemrefs(function)))
        return signalPassFailure();
      if (!isTensorFunction(function))
        continue;
      applyPatterns<math::PowFOp>(function, toLinalg);
      applyPatterns<linalg::SoftmaxOp, linalg::PackOp, linalg::UnPackOp,
                    tensor::PadOp, tensor::GenerateOp, affine::AffineApplyOp,
                    affine::AffineMinOp, affine::AffineMaxOp, math::PowFOp>(
          function, patterns);
    }
    for (auto global :
         llvm::make_early_inc_range(getOperation().getOps<memref::GlobalOp>()))
      if (global.symbolKnownUseEmpty(getOperation()))
        global.erase();
  }
};
} // namespace
