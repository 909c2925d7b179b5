//===- GroupedBuilder.cpp - The launches of grouped matmuls ---------------===//

#include "GroupedBuilder.h"

using namespace mlir;
using namespace tilecore;

GroupedBuilderBase::GroupedBuilderBase(const LaunchBuilder &base,
                                       const Target &target)
    : LaunchBuilder(base), target(target) {
  if (!plan.reductions[0].matchesTileLoops(0, loops.end()[-2], loops.back()))
    transposeResult();
}

void GroupedBuilderBase::transposeResult() {
  std::swap(loops.end()[-2], loops.back());
  auto order = llvm::to_vector(
      llvm::seq<int64_t>(getViewType(result.getType()).getRank()));
  std::swap(order.end()[-2], order.back());
  result = b.permute(result, order);
}

MatmulProblem GroupedBuilderBase::describeResult() const {
  auto conversion = plan.expr.getDefiningOp<arith::TruncFOp>();
  MatmulProblem problem{.sizes = getSizes()};
  problem.hasEpilogue = (conversion ? Value(conversion.getIn()) : plan.expr) !=
                        plan.reductions[0].leaf;
  problem.hasEpilogueTileLoad = llvm::any_of(plan.getReads(), [&](Value read) {
    StridedAccess access = plan.getAccess(read);
    return access.dependsOnLoop(loops.end()[-2]) &&
           access.dependsOnLoop(loops.back());
  });
  return problem;
}

Value GroupedBuilderBase::getOptionalView(Value tensor) const {
  return tensor ? materializer.getView(tensor) : Value();
}

ExprValue GroupedBuilderBase::getSize(Value tensor, unsigned dim) const {
  return {b, b.createOrFold<DimOp>(materializer.getView(tensor), dim)};
}

void GroupedBuilderBase::assertSize(Value tensor, unsigned dim, ExprValue size,
                                    const Twine &requirement) const {
  if (!tensor)
    return;
  Operation *op =
      analysis.getLeaf(plan.reductions[0].leaf)->element.tensor.getDefiningOp();
  if (Value equal = equals(getSize(tensor, dim), size);
      !matchPattern(equal, m_One()))
    cf::AssertOp::create(
        b, op->getLoc(), equal,
        (op->getName().getStringRef() + " needs " + requirement).str());
}
