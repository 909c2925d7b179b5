//===- CheckLaunches.cpp - Shape checks and validation launches -----------===//

#include "AttentionExpander.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tilecore;

void tilecore::assertOnHost(TileBuilder &b, ExprValue condition,
                            const Twine &message) {
  if (!matchPattern(condition, m_One()))
    cf::AssertOp::create(b, condition,
                         ("tile.attention needs " + message).str());
}

/// Checks that dimension `dim` of `tensor` is 1 or `size`, which is `meaning`.
static void checkBroadcastSize(TileBuilder &b, const AttentionProblem &problem,
                               Value tensor, StringRef name, unsigned dim,
                               ExprValue size, StringRef meaning) {
  ExprValue actual = problem.getSize(b, tensor, dim);
  assertOnHost(b, equals(actual, size) | equals(actual, 1),
               "dimension " + Twine(dim) + " of " + name + " to be 1 or the " +
                   meaning);
}

static void checkScalesAndBlockLists(TileBuilder &b,
                                     const AttentionProblem &problem) {
  using NamedTensor = std::pair<Value, StringRef>;
  AttentionOp op = problem.op;
  for (auto [scale, name] : {NamedTensor(op.getQScale(), "q_scale"),
                             NamedTensor(op.getKScale(), "k_scale"),
                             NamedTensor(op.getVScale(), "v_scale")}) {
    if (!scale)
      continue;
    checkBroadcastSize(b, problem, scale, name, 0, problem.batches,
                       "batch size");
    checkBroadcastSize(b, problem, scale, name, 1, problem.keyHeads,
                       "head count of k");
  }
  if (!op.getBlockSize())
    return;
  for (auto [list, name] :
       {NamedTensor(op.getBlockCounts(), "block_counts"),
        NamedTensor(op.getBlockIndices(), "block_indices")}) {
    checkBroadcastSize(b, problem, list, name, 0, problem.batches,
                       "batch size");
    checkBroadcastSize(b, problem, list, name, 1, problem.heads, "head count");
    if (!op.getQOffsets())
      assertOnHost(b,
                   equals(problem.getSize(b, list, 2),
                          ceilDiv(problem.queries, (*op.getBlockSize())[0])),
                   "dimension 2 of " + name + " to be the query count / " +
                       Twine((*op.getBlockSize())[0]) + ", rounded up");
  }
}

void tilecore::readAndCheckSizes(TileBuilder &b, AttentionProblem &problem) {
  AttentionOp op = problem.op;
  auto getSize = [&](Value tensor, unsigned dim) {
    return problem.getSize(b, tensor, dim);
  };
  Value q = op.getQ(), k = op.getK();
  problem.batches = getSize(q, 0);
  problem.heads = getSize(q, 1);
  problem.queries = getSize(q, 2);
  problem.keyHeads = getSize(k, 1);
  problem.keys = getSize(k, 2);
  for (unsigned dim : {0, 1, 2})
    assertOnHost(b, equals(getSize(k, dim), getSize(op.getV(), dim)),
                 "k and v to be equal in dimension " + Twine(dim));
  assertOnHost(b,
               (problem.keyHeads > 0) &
                   equals(problem.heads % maximum(problem.keyHeads, 1), 0),
               "the head count of q (dimension 1) to be a multiple of that of "
               "k, which must be at least 1");
  problem.keyHeads = maximum(problem.keyHeads, 1);

  StringRef batchSource = "the batch size of q";
  if (Value offsets = op.getQOffsets()) {
    assertOnHost(b, equals(problem.batches, 1),
                 "the batch size of q (dimension 0) to be 1 with q_offsets");
    assertOnHost(b, getSize(offsets, 0) > 0,
                 "the size of q_offsets to be the sequence count plus 1");
    problem.batches = getSize(offsets, 0) - 1;
    batchSource = "the sequence count of q_offsets";
  }
  if (Value table = op.getPageTable()) {
    assertOnHost(b, equals(getSize(table, 0), problem.batches),
                 "dimension 0 of page_table to equal " + batchSource);
    problem.keys = problem.keys * getSize(table, 1);
  } else if (op.getQOffsets() && op.getKvLengths()) {
    assertOnHost(b, equals(getSize(k, 0), problem.batches),
                 "the batch size of k (dimension 0) to equal " + batchSource);
  } else {
    assertOnHost(b, equals(getSize(k, 0), getSize(q, 0)),
                 "the batch size of k (dimension 0) to equal that of q");
  }
  if (Value offsets = op.getKvOffsets())
    assertOnHost(b, equals(getSize(offsets, 0), getSize(op.getQOffsets(), 0)),
                 "q_offsets and kv_offsets to have the same size, the sequence "
                 "count plus 1");
  if (Value lengths = op.getKvLengths())
    assertOnHost(b, equals(getSize(lengths, 0), problem.batches),
                 "the size of kv_lengths to equal " + batchSource);
  if (Value sinks = op.getSinks())
    assertOnHost(b, equals(getSize(sinks, 0), problem.heads),
                 "the size of sinks to equal the head count of q");
  if (Value seed = op.getDropoutSeed())
    assertOnHost(b, equals(getSize(seed, 0), 1),
                 "dropout_seed to have 1 element");
  checkScalesAndBlockLists(b, problem);
}

/// Checks the modifiers' indices on the host, and in a launch where the shapes
/// do not show that they are in range.
void AttentionExpander::launchIndexChecks() {
  constexpr int64_t kCheckRows = 32;
  DeviceCheckedIndices deviceChecked = checkIndicesOnHost(b, problem);
  bool checksPages = masksPages(op);
  if (deviceChecked.operands.empty() && !checksPages)
    return;
  Value usedPages = checksPages ? allocateUsedPages(b, problem) : Value();
  auto indicesUse = [&](unsigned argument) {
    return !op.getScoreMod().empty() &&
           llvm::any_of(deviceChecked.operands, [&](OpOperand *index) {
             return dependsOn(index->get(),
                              op.getScoreMod().getArgument(argument));
           });
  };
  bool needsScores = indicesUse(0);
  // Checking one batch or head suffices if no checked index depends on it.
  auto getExtent = [&](unsigned dim, ExprValue size) {
    bool varies = needsScores || indicesUse(dim + 1) || op.getBlockSize() ||
                  (dim == 0 && op.getKvLengths()) ||
                  (!op.getMaskMod().empty() &&
                   !op.getMaskMod().getArgument(dim).use_empty());
    return varies ? size : minimum(size, 1);
  };
  llvm::SaveAndRestore tileGuard(
      problem.tile,
      Coord(needsScores ? problem.tile[0] : kCheckRows, problem.tile[1]));
  bool isVarlen = bool(op.getQOffsets());
  ExprValue one = ExprValue::createI32(b, 1);
  ExprValue batches = isVarlen ? one : getExtent(0, problem.batches);
  ExprValue heads = getExtent(1, problem.heads);
  ExprValue tiles = isVarlen ? countVarlenTiles(problem.tile[0])
                             : ceilDiv(problem.queries, problem.tile[0]);
  // Block-sparse masks are not split. Otherwise, KV splits compensate for few
  // query tiles.
  ExprValue splitCount = op.getBlockSize()
                             ? one
                             : minimum(getMultiprocessorCount(b, target) * 8 /
                                           maximum(batches * heads * tiles, 1),
                                       problem.keys / problem.tile[1]);
  splitCount = maximum(splitCount, 1);
  auto buildTile = [&](ValueRange blockIndex) {
    auto check = [&](AttentionRows rows, ExprValue firstRow) {
      SmallVector<Value> origin = completeQueryRows(rows, firstRow);
      if (needsScores)
        rows.q = loadRows(problem.q, origin, problem.tile[0]);
      rows.splitIndex = {b, blockIndex[2]};
      rows.splitCount = splitCount;
      buildIndexCheckLoop(b, problem, rows, deviceChecked.operands, usedPages);
    };
    ExprValue batch(b, blockIndex[0]), head(b, blockIndex[1]),
        tileIndex(b, blockIndex[3]);
    if (isVarlen)
      return enterVarlenTile(locateVarlenTile(tileIndex, problem.tile[0]), head,
                             check);
    check({.batch = batch,
           .head = head,
           .firstQuery = tileIndex * problem.tile[0],
           .queries = problem.queries,
           .keys = getKeyCount(b, problem, batch)},
          {});
  };
  b.createIf(checksPages ? one > 0 : deviceChecked.mayBeOutOfRange, [&] {
    b.createTiledLaunch({batches, heads, splitCount, tiles}, {1, 1}, buildTile);
  });
  if (usedPages)
    problem.pageTable = usedPages;
}
