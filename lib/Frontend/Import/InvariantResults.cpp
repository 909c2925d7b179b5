//===- InvariantResults.cpp - Results that lack a parallel loop -----------===//
//
// torch-mlir's adaptive average pooling writes each window's size from every
// batch and channel. All those writes have one value, so an elementwise op
// computes the result.
//
//===----------------------------------------------------------------------===//

#include "GenericBuilder.h"
#include "Legalize.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using namespace tilecore;
using linalg::GenericOp;

/// Returns the ops of the body that compute `result`, in order, unless they
/// depend on a block argument or on a loop that does not index it.
static std::optional<SmallVector<Operation *>>
getInvariantOps(GenericOp op, OpResult result) {
  AffineMap map = op.getIndexingMapMatchingResult(result);
  Block &body = *op.getBody();
  DenseSet<Value> needed{body.back().getOperand(result.getResultNumber())};
  SmallVector<Operation *> ops;
  for (Operation &inner : llvm::reverse(body)) {
    if (llvm::none_of(inner.getResults(),
                      [&](Value value) { return needed.contains(value); }))
      continue;
    auto index = dyn_cast<linalg::IndexOp>(inner);
    if (inner.getNumRegions() != 0 || !isMemoryEffectFree(&inner) ||
        (index && !map.isFunctionOfDim(index.getDim())))
      return std::nullopt;
    needed.insert_range(inner.getOperands());
    ops.push_back(&inner);
  }
  if (llvm::any_of(body.getArguments(),
                   [&](Value argument) { return needed.contains(argument); }))
    return std::nullopt;
  std::ranges::reverse(ops);
  return ops;
}

/// Returns whether `op` has at least one iteration.
static Value buildHasIterations(GenericBuilder &b, GenericOp op) {
  Value hasIterations = b.createConstant(b.getBoolAttr(true));
  for (Value operand : op.getOperands())
    if (isa<TensorType>(operand.getType()))
      for (OpFoldResult size : b.getShape(operand))
        hasIterations = b.apply<arith::AndIOp>(
            hasIterations,
            b.compare(arith::CmpIPredicate::sgt, b.createIndex(size),
                      b.createIndex(b.getIndexAttr(0))));
  return hasIterations;
}

/// Returns true if it has replaced the uses of `result`.
static bool splitResult(GenericOp op, OpResult result) {
  AffineMap map = op.getIndexingMapMatchingResult(result);
  OpOperand *init = op.getDpsInitOperand(result.getResultNumber());
  if (!map.isProjectedPermutation() ||
      map.getNumResults() >= op.getNumParallelLoops() ||
      op.payloadUsesValueFromOperand(init))
    return false;
  std::optional<SmallVector<Operation *>> ops = getInvariantOps(op, result);
  if (!ops)
    return false;
  GenericBuilder b(op);
  Value hasIterations = buildHasIterations(b, op);
  auto buildBody = [&](ValueRange elements, ValueRange indices) {
    IRMapping mapping;
    for (Operation *inner : *ops) {
      if (auto index = dyn_cast<linalg::IndexOp>(inner))
        mapping.map(index.getResult(),
                    indices[*map.getResultPosition(
                        b.getAffineDimExpr(index.getDim()))]);
      else
        b.clone(*inner, mapping);
    }
    Value yielded = op.getBody()->back().getOperand(result.getResultNumber());
    return Values{
        b.select(hasIterations, mapping.lookupOrDefault(yielded), elements[0])};
  };
  result.replaceAllUsesWith(b.createMap(b.getShape(init->get()),
                                        getElementTypeOrSelf(result),
                                        init->get(), buildBody));
  return true;
}

void tilecore::splitInvariantResults(func::FuncOp function) {
  for (GenericOp op : llvm::to_vector(function.getOps<GenericOp>())) {
    if (!op.hasPureTensorSemantics() ||
        llvm::count_if(op.getResults(), [&](OpResult result) {
          return splitResult(op, result);
        }) == 0)
      continue;
    IRRewriter rewriter(op);
    if (isOpTriviallyDead(op))
      rewriter.eraseOp(op);
    else
      std::ignore = linalg::deduplicateOperandsAndRemoveDeadResults(
          rewriter, op, /*removeOutputs=*/true);
  }
}
