//===- PartialReductions.cpp - Moving reductions across control flow ------===//

#include "PartialReductions.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;

/// Returns the only user of `sum` in `loop`, if it adds a reduction to `sum`.
static math::FmaOp findUpdate(scf::ForOp loop, BlockArgument sum) {
  auto update =
      loop.getTiedLoopYieldedValue(sum)->get().getDefiningOp<math::FmaOp>();
  if (!update || !update->hasOneUse() || update.getA() != sum ||
      !sum.hasOneUse() ||
      !bitEnumContainsAll(update.getFastmath(), arith::FastMathFlags::reassoc))
    return {};
  auto reduce = update.getC().getDefiningOp<ReduceOp>();
  return reduce && reduce->hasOneUse() && reduce.getKind() == ReduceKind::Add &&
                 reduce.getType().getDimSize(reduce.getDim()) == 1 &&
                 getLayout(reduce.getType())
             ? update
             : math::FmaOp();
}

/// Returns partial sums of `type`: `total` at index 0 of `dim`, and 0
/// elsewhere.
static Value buildInitialPartials(TileBuilder &b, Value total,
                                  RankedTensorType type, unsigned dim) {
  RankedTensorType indices = type.clone(b.getI32Type());
  Value index = IotaOp::create(b, indices, dim);
  Value isFirst =
      b.compare(arith::CmpIPredicate::eq, index, b.createZeros(indices));
  Value broadcast = BroadcastOp::create(b, type, total);
  return b.select(isFirst, broadcast, b.createZeros(type));
}

void tilecore::deferCrossLaneReductions(scf::ForOp loop) {
  for (BlockArgument sum : loop.getRegionIterArgs()) {
    math::FmaOp update = findUpdate(loop, sum);
    if (!update)
      continue;
    auto reduce = update.getC().getDefiningOp<ReduceOp>();
    unsigned dim = reduce.getDim();
    RankedTensorType totalType = reduce.getType();
    Layout layout =
        getLayout(reduce.getSource().getType())->collapseDim(dim, Axis::Lane);
    if (layout.getShape()[dim] == 1)
      continue;
    auto partialType = cast<RankedTensorType>(cloneWithLayout(
        totalType.dropEncoding().clone(layout.getShape()), layout));

    TileBuilder b(loop);
    OpOperand *init = loop.getTiedLoopInit(sum);
    init->set(buildInitialPartials(b, init->get(), partialType, dim));
    b.setInsertionPoint(update);
    update.getBMutable().assign(
        BroadcastOp::create(b, partialType, update.getB()));
    Value result = loop.getTiedLoopResult(sum);
    for (Value value : {Value(sum), Value(reduce), Value(update), result})
      value.setType(partialType);
    b.setInsertionPointAfter(loop);
    auto total = ReduceOp::create(b, totalType, result, ReduceKind::Add, dim);
    result.replaceAllUsesExcept(total, total);
  }
}

void tilecore::sinkReductionIntoBranch(ReduceOp reduce) {
  auto result = dyn_cast<OpResult>(reduce.getSource());
  auto branch = result ? dyn_cast<scf::IfOp>(result.getOwner()) : scf::IfOp();
  if (!branch)
    return;
  unsigned index = result.getResultNumber();
  std::array yields{branch.thenYield(), branch.elseYield()};
  if (llvm::none_of(yields, [&](scf::YieldOp yield) {
        auto load = yield.getOperand(index).getDefiningOp<LoadOp>();
        return load && load.getView().getType().isTmem();
      }))
    return;
  for (scf::YieldOp yield : yields) {
    Operation *clone = OpBuilder(yield).clone(*reduce);
    clone->setOperand(0, yield.getOperand(index));
    yield.getResultsMutable().append(clone->getResult(0));
  }
  TileBuilder b(branch);
  auto extended =
      scf::IfOp::create(b, yields[0].getOperandTypes(), branch.getCondition(),
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  for (auto [from, to] :
       llvm::zip_equal(branch->getRegions(), extended->getRegions()))
    to.takeBody(from);
  reduce.replaceAllUsesWith(extended.getResults().back());
  reduce.erase();
  branch.replaceAllUsesWith(extended.getResults().drop_back());
  branch.erase();
}
