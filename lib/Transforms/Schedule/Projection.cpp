//===- Projection.cpp - A program restricted to some of its ops -----------===//

#include "Projection.h"

using namespace mlir;
using namespace tilecore;

bool tilecore::isAllocation(Operation *op) {
  return isa<RingOp, AllocOp, BarrierAllocOp>(op);
}

Projection::Projection(Operation *scope, ArrayRef<Operation *> roots,
                       ArrayRef<Operation *> sharedOps)
    : scope(scope), sharedOps(llvm::from_range, sharedOps) {
  for (Operation *op : roots)
    retainOp(op);
}

void Projection::retainOp(Operation *op) {
  if (!scope->isProperAncestor(op) || isAllocation(op) ||
      sharedOps.contains(op) || !ops.insert(op).second)
    return;
  retainOp(op->getParentOp());
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return retainValue(loop.getConditionOp().getCondition());
  auto loop = dyn_cast<scf::ForOp>(op);
  for (Value operand :
       op->getOperands().drop_back(loop ? op->getNumResults() : 0))
    retainValue(operand);
}

/// Retains what `value`, an argument or a result of `loop`, is forwarded from.
void Projection::retainWhileValue(scf::WhileOp loop, Value value) {
  retainOp(loop);
  auto argument = dyn_cast<BlockArgument>(value);
  unsigned index = argument ? argument.getArgNumber()
                            : cast<OpResult>(value).getResultNumber();
  if (argument && argument.getOwner() == loop.getBeforeBody()) {
    retainValue(loop.getInits()[index]);
    retainValue(loop.getYieldOp().getOperand(index));
    return;
  }
  retainValue(loop.getConditionOp().getArgs()[index]);
  retainValue(loop.getAfterArguments()[index]);
  retainValue(loop.getResult(index));
}

void Projection::retainValue(Value value) {
  if (!values.insert(value).second)
    return;
  Operation *owner = value.getDefiningOp();
  if (auto loop = dyn_cast<scf::WhileOp>(
          owner ? owner : value.getParentBlock()->getParentOp());
      loop && scope->isProperAncestor(loop))
    return retainWhileValue(loop, value);
  auto result = dyn_cast<OpResult>(value);
  if (!result) {
    auto argument = cast<BlockArgument>(value);
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (loop && argument != loop.getInductionVar())
      retainValue(loop.getTiedLoopResult(argument));
    return;
  }
  Operation *op = result.getOwner();
  if (!scope->isProperAncestor(op))
    return;
  retainOp(op);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    retainValue(loop.getInitArgs()[result.getResultNumber()]);
  for (Region &region : op->getRegions())
    retainValue(
        region.front().getTerminator()->getOperand(result.getResultNumber()));
}

/// Returns the clones of the values in `candidates` whose counterparts in
/// `keys` are retained.
SmallVector<Value> Projection::selectRetained(ValueRange keys,
                                              ValueRange candidates) {
  SmallVector<Value> retained;
  for (auto [key, value] : llvm::zip_equal(keys, candidates))
    if (values.contains(key))
      retained.push_back(mapping.lookupOrDefault(value));
  return retained;
}

void Projection::cloneWhile(OpBuilder &builder, scf::WhileOp loop) {
  ValueRange carried = loop.getBeforeArguments();
  SmallVector<Value> results =
      selectRetained(loop.getResults(), loop.getResults());
  auto buildBefore = [&](OpBuilder &nested, Location location,
                         ValueRange arguments) {
    mapping.map(selectRetained(carried, carried), arguments);
    cloneBlock(nested, *loop.getBeforeBody());
    scf::ConditionOp condition = loop.getConditionOp();
    scf::ConditionOp::create(
        nested, location, mapping.lookupOrDefault(condition.getCondition()),
        selectRetained(loop.getResults(), condition.getArgs()));
  };
  auto buildAfter = [&](OpBuilder &nested, Location location,
                        ValueRange arguments) {
    mapping.map(selectRetained(loop.getResults(), loop.getAfterArguments()),
                arguments);
    cloneBlock(nested, *loop.getAfterBody());
    scf::YieldOp::create(
        nested, location,
        selectRetained(carried, loop.getYieldOp().getResults()));
  };
  auto clone = scf::WhileOp::create(
      builder, loop.getLoc(), ValueRange(results).getTypes(),
      selectRetained(carried, loop.getInits()), buildBefore, buildAfter);
  mapping.map(results, clone.getResults());
}

void Projection::cloneControlFlow(OpBuilder &builder, Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  SmallVector<Value> results =
      selectRetained(op->getResults(), op->getResults());
  OperationState state(op->getLoc(), op->getName());
  for (Value operand :
       op->getOperands().drop_back(loop ? op->getNumResults() : 0))
    state.operands.push_back(mapping.lookupOrDefault(operand));
  if (loop)
    state.addOperands(selectRetained(op->getResults(), loop.getInitArgs()));
  state.addTypes(ValueRange(results).getTypes());
  state.addAttributes(op->getAttrDictionary().getValue());

  for (Region &region : op->getRegions()) {
    Region *clone = state.addRegion();
    if (region.empty())
      continue;
    OpBuilder::InsertionGuard guard(builder);
    Block *block = builder.createBlock(clone);
    for (BlockArgument argument : region.getArguments())
      if (!loop || argument == loop.getInductionVar() ||
          values.contains(loop.getTiedLoopResult(argument)))
        mapping.map(argument,
                    block->addArgument(argument.getType(), argument.getLoc()));
    cloneBlock(builder, region.front());
    if (!isa<ForTilesOp>(op))
      scf::YieldOp::create(builder, op->getLoc(),
                           selectRetained(op->getResults(),
                                          region.front().back().getOperands()));
  }
  mapping.map(results, builder.create(state)->getResults());
}

void Projection::cloneBlock(OpBuilder &builder, Block &block) {
  for (Operation &op : block) {
    if (!ops.contains(&op))
      continue;
    if (op.getNumRegions() == 0 || op.hasTrait<OpTrait::IsIsolatedFromAbove>())
      builder.clone(op, mapping);
    else if (auto loop = dyn_cast<scf::WhileOp>(op))
      cloneWhile(builder, loop);
    else
      cloneControlFlow(builder, &op);
  }
}
