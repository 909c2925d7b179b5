//===- SparseGathers.cpp - Computing only the elements that are gathered --===//

#include "FunctionExpander.h"

using namespace mlir;
using namespace tilecore;

/// A gather from a tensor with at least this many elements for each gathered
/// one does not justify materializing it.
static constexpr double kMinSparsity = 8;

Value FunctionExpander::computeSparseGather(Value tensor,
                                            ArrayRef<ExprValue> index,
                                            double gatherCount,
                                            TileBuilder &b) {
  Polynomials shape = sizes.getShape(tensor);
  if (isMaterialized(tensor) ||
      estimateElementCount(shape) < kMinSparsity * gatherCount)
    return {};
  IndexAnalysis analysis = makeAnalysis();
  Element element{tensor, analysis.makeIndex(shape)};
  Value expr =
      traceWithoutReductions(analysis, [&] { return analysis.trace(element); });
  if (analysis.isLeaf(expr, Leaf::Read))
    return {};

  TileEmitter emitter(analysis, host, *this, b);
  ExprValue zero = ExprValue::createI32(b, 0), isInBounds = zero >= 0;
  for (auto [gathered, coordinate, size] :
       llvm::zip_equal(index, element.index, shape)) {
    ExprValue position = gathered.saturateToI32().resize(32);
    ExprValue isValid =
        (position >= 0) & (position < ExprValue(b, host.getSize(size)));
    emitter.spans.push_back({Loop(analysis, analysis.getAxes(coordinate)),
                             isValid.select(position, zero)});
    isInBounds = isValid & isInBounds;
  }
  ExprValue value = emitter.emit(expr);
  TypedAttr padding = b.getZeroAttr(getElementTypeOrSelf(value.getType()));
  return isInBounds.select(value, {b, arith::ConstantOp::create(b, padding)});
}
