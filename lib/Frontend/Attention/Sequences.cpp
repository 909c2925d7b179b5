//===- Sequences.cpp - The rows and keys of each sequence -----------------===//

#include "Sequences.h"
#include "tilecore/Transforms/Utils.h"

using namespace mlir;
using namespace tilecore;

ExprValue tilecore::hoistToHost(TileBuilder &b, ExprValue value) {
  auto launch = b.getBlock()->getParent()->getParentOfType<LaunchOp>();
  return launch ? ExprValue(b, computeOnHost(value, launch)) : value;
}

VarlenSequence tilecore::readSequence(TileBuilder &b,
                                      const AttentionProblem &problem,
                                      Value offsets, ExprValue index,
                                      ExprValue rows) {
  auto readOffset = [&](ExprValue entry) {
    ExprValue offset =
        ExprValue::gather(b, problem.getOptionalView(offsets), entry);
    return (entry > problem.batches)
        .select(rows, minimum(maximum(offset, 0), rows));
  };
  ExprValue begin = readOffset(index);
  ExprValue end = readOffset(index + 1);
  return {index, begin, maximum(end - begin, 0)};
}

ExprValue
tilecore::findLastIndex(TileBuilder &b, ExprValue count,
                        function_ref<ExprValue(ExprValue)> predicate) {
  ExprValue stepCount = count.createConstant(30);
  for (int64_t bits : {16, 12, 8, 6, 4, 2})
    stepCount =
        (count < (1 << bits)).select(count.createConstant(bits), stepCount);
  stepCount = hoistToHost(b, stepCount);
  auto search = scf::ForOp::create(b, b.createI32(0), stepCount, b.createI32(1),
                                   b.createI32(-1));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(search.getBody());
  ExprValue lowerBound(b, search.getRegionIterArg(0));
  ExprValue exponent = stepCount - 1 - ExprValue(b, search.getInductionVar());
  ExprValue probe =
      lowerBound + count.createConstant(1).apply<arith::ShLIOp>(exponent);
  ExprValue isSatisfied = predicate(probe);
  scf::YieldOp::create(
      b, Value(((probe < count) & isSatisfied).select(probe, lowerBound)));
  return {b, search.getResult(0)};
}

VarlenSequence tilecore::findSequence(TileBuilder &b,
                                      const AttentionProblem &problem,
                                      Value offsets, ExprValue rows,
                                      int64_t size, ExprValue tileIndex) {
  ExprValue index = findLastIndex(b, problem.batches + 1, [&](ExprValue probe) {
    VarlenSequence candidate{
        probe, ExprValue::gather(b, problem.getOptionalView(offsets), probe)};
    return tileIndex >= candidate.getFirstTile(size);
  });
  return readSequence(b, problem, offsets, index, rows);
}

ExprValue tilecore::getKeyCount(TileBuilder &b, const AttentionProblem &problem,
                                ExprValue batch) {
  Value lengths =
      problem.getOptionalView(AttentionOp(problem.op).getKvLengths());
  if (!lengths)
    return problem.keys;
  return minimum(maximum(ExprValue::gather(b, lengths, batch), 0),
                 problem.keys);
}

SequenceExtents tilecore::readExtents(TileBuilder &b,
                                      const AttentionProblem &problem,
                                      ExprValue index) {
  AttentionOp op = problem.op;
  // The length of a gap is outside `kv_lengths`, so it reads as 0.
  SequenceExtents extents{problem.queries, getKeyCount(b, problem, index)};
  if (op.getQOffsets()) {
    VarlenSequence queries =
        readSequence(b, problem, op.getQOffsets(), index, problem.queries);
    extents.queries = queries.length;
    extents.firstQuery = queries.first;
  }
  if (op.getKvOffsets()) {
    VarlenSequence keys =
        readSequence(b, problem, op.getKvOffsets(), index, problem.keys);
    ExprValue isGap = (index < 0) | (index >= problem.batches);
    extents.keys = isGap.select(index.createConstant(0), keys.length);
    extents.firstKey = keys.first;
  }
  return extents;
}

ExprValue tilecore::estimateKeyCount(TileBuilder &b,
                                     const AttentionProblem &problem,
                                     ExprValue queries, ExprValue keys) {
  AttentionOp op = problem.op;
  if (op.getCausal())
    keys = keys - minimum(queries, keys) / 2;
  return op.getWindow() ? minimum(keys, problem.getWindow(b)) : keys;
}
