//===- TableChecks.cpp - Lengths, offsets, pages and block lists ----------===//

#include "Checks.h"
#include "Sequences.h"
#include "tilecore/Transforms/Assertions.h"

using namespace mlir;
using namespace tilecore;

static constexpr int64_t kPagesPerStep = 512;

/// Builds a loop over [`begin`, `end`) in tiles of `size` along `dim`. `body`
/// receives the indices, which are -1 from `end` on so that they read nothing.
static void forEachIndexTile(TileBuilder &b, ExprValue begin, ExprValue end,
                             unsigned dim, int64_t size,
                             function_ref<void(ExprValue)> body) {
  auto loop = scf::ForOp::create(b, begin, end, b.createI32(size));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  ExprValue indices =
      ExprValue(b, loop.getInductionVar()) + ExprValue::iota(b, dim, size);
  body((indices < end).select(indices, indices.createConstant(-1)));
}

static ExprValue isOutside(ExprValue value, ExprValue end) {
  return (value < 0) | (value >= end);
}

bool tilecore::masksPages(AttentionOp op) {
  return op.getPageTable() && (op.getBlockSize() || !op.getMaskMod().empty());
}

/// Returns the pages at `indices` of the table of `sequence`, and asserts that
/// those in use are pages of k.
static ExprValue readValidPages(TileBuilder &b, const AttentionProblem &problem,
                                ExprValue sequence, ExprValue indices,
                                ExprValue isUsed) {
  AttentionOp op = problem.op;
  ExprValue pages = ExprValue::gather(
      b, problem.getOptionalView(op.getPageTable()), {sequence, indices});
  ExprValue pageCount = problem.getSize(b, op.getK(), 0);
  assertNoViolation(
      b, isUsed & isOutside(pages, pageCount),
      "page_table has a page in use that is negative or not less than "
      "the page count of k");
  return pages;
}

Value tilecore::allocateUsedPages(TileBuilder &b,
                                  const AttentionProblem &problem) {
  SmallVector<Value> sizes = b.getSizes(problem.pageTable);
  Value table = b.allocate(getDynamicView(2, b.getI32Type()), sizes);
  Coord tile(1, kPagesPerStep);
  b.createTiledLaunch(sizes, tile, [&](ValueRange origin) {
    StoreOp::create(b, ExprValue::createI32(b, -1).broadcastTo(tile), table,
                    origin);
  });
  return table;
}

void tilecore::recordUsedPages(TileBuilder &b, const AttentionProblem &problem,
                               ExprValue sequence, ExprValue indices,
                               ExprValue isUsed, Value usedPages) {
  ExprValue pages = readValidPages(b, problem, sequence, indices, isUsed);
  pages =
      isUsed.select(pages, pages.createConstant(-1)).reduce(ReduceKind::Max, 0);
  AtomicAtOp::create(b, AtomicKind::Max, pages, usedPages,
                     ExprValue::broadcastTogether({sequence, indices}),
                     /*expected=*/Value());
}

static void assertValidOffsets(TileBuilder &b, Value offsets,
                               ExprValue sequence, ExprValue rowCount,
                               StringRef name) {
  ExprValue begin = ExprValue::gather(b, offsets, sequence);
  ExprValue end = ExprValue::gather(b, offsets, sequence + 1);
  assertNoViolation(
      b, (begin < 0) | (end < begin) | (end > rowCount),
      name + "_offsets must ascend from at least 0 to at most the length of " +
          name.take_front());
}

void tilecore::assertValidSequence(TileBuilder &b,
                                   const AttentionProblem &problem,
                                   ExprValue sequence) {
  AttentionOp op = problem.op;
  if (op.getQOffsets())
    assertValidOffsets(b, problem.getOptionalView(op.getQOffsets()), sequence,
                       problem.queries, "q");
  if (op.getKvOffsets())
    return assertValidOffsets(b, problem.getOptionalView(op.getKvOffsets()),
                              sequence, problem.keys, "kv");
  ExprValue length = ExprValue::gather(
      b, problem.getOptionalView(op.getKvLengths()), sequence);
  assertNoViolation(
      b, (length < 0) | (length > problem.keys),
      Twine("kv_lengths has a length that is negative or exceeds the "
            "key capacity of ") +
          (op.getPageTable() ? "page_table" : "k"));
  if (!op.getPageTable() || masksPages(op))
    return;
  int64_t pageSize = op.getK().getType().getDimSize(2);
  ExprValue queries = readExtents(b, problem, sequence).queries;
  ExprValue zero = ExprValue::createI32(b, 0);
  ExprValue firstKey =
      op.getWindow() ? maximum(length - queries + 1 - problem.getWindow(b), 0)
                     : zero;
  ExprValue endPage = (queries > 0).select(ceilDiv(length, pageSize), zero);
  forEachIndexTile(b, firstKey / pageSize, endPage, 1, kPagesPerStep,
                   [&](ExprValue indices) {
                     readValidPages(b, problem, sequence, indices,
                                    indices >= 0);
                   });
}

void tilecore::launchSequenceChecks(TileBuilder &b,
                                    const AttentionProblem &problem) {
  AttentionOp op = problem.op;
  if (!op.getKvLengths() && !op.getQOffsets())
    return;
  b.createIf(minimum(problem.heads, problem.queries) > 0, [&] {
    b.createTiledLaunch({problem.batches}, {1, 1}, [&](ValueRange blockIndex) {
      assertValidSequence(b, problem, {b, blockIndex[0]});
    });
  });
}

/// Asserts that the block list at `list` (batch, head, query block) is valid.
static void assertValidBlockList(TileBuilder &b,
                                 const AttentionProblem &problem,
                                 ArrayRef<ExprValue> list) {
  constexpr int64_t kTileSize = 32;
  AttentionOp op = problem.op;
  ExprValue count =
      problem.readBlockList(b, op.getBlockCounts(), llvm::to_vector(list));
  assertNoViolation(
      b, (count < 0) | (count > problem.getSize(b, op.getBlockIndices(), 3)),
      "block_counts has a count that is negative or exceeds dimension 3 of "
      "block_indices");
  auto readBlocks = [&](ExprValue indices) {
    return problem.readBlockList(b, op.getBlockIndices(),
                                 {list[0], list[1], list[2], indices});
  };
  ExprValue zero = ExprValue::createI32(b, 0);
  ExprValue blockCount = ceilDiv(problem.keys, (*op.getBlockSize())[1]);
  forEachIndexTile(b, zero, count, 0, kTileSize, [&](ExprValue indices) {
    ExprValue blocks = readBlocks(indices);
    assertNoViolation(
        b, (indices >= 0) & isOutside(blocks, blockCount),
        "block_indices lists a block that is negative or not less than "
        "the number of key blocks");
    forEachIndexTile(b, zero, count, 1, kTileSize, [&](ExprValue otherIndices) {
      assertNoViolation(b,
                        (otherIndices >= 0) & (otherIndices < indices) &
                            equals(blocks, readBlocks(otherIndices)),
                        "block_indices has a list with the same block twice");
    });
  });
}

void tilecore::launchBlockListChecks(TileBuilder &b,
                                     const AttentionProblem &problem) {
  AttentionOp op = problem.op;
  Value counts = op.getBlockCounts(), indices = op.getBlockIndices();
  auto getExtent = [&](unsigned dim, ExprValue limit) {
    return minimum(limit, maximum(problem.getSize(b, counts, dim),
                                  problem.getSize(b, indices, dim)));
  };
  // Varlen sequences use different prefixes of the lists that they share.
  Value offsets = problem.getOptionalView(op.getQOffsets());
  ExprValue batches = offsets ? problem.batches : getExtent(0, problem.batches);
  ExprValue listCount =
      minimum(problem.getSize(b, counts, 2), problem.getSize(b, indices, 2));
  b.createTiledLaunch(
      {batches, getExtent(1, problem.heads), maximum(listCount, 1)}, {1, 1},
      [&](ValueRange blockIndex) {
        ExprValue batch(b, blockIndex[0]), queryBlock(b, blockIndex[2]),
            queries = problem.queries;
        if (offsets)
          queries = ExprValue::gather(b, offsets, batch + 1) -
                    ExprValue::gather(b, offsets, batch);
        ExprValue usedCount = ceilDiv(queries, (*op.getBlockSize())[0]);
        assertNoViolation(
            b, usedCount > listCount,
            "block_counts and block_indices need a list for each block "
            "of queries");
        b.createIf(queryBlock < usedCount, [&] {
          assertValidBlockList(b, problem,
                               {batch, {b, blockIndex[1]}, queryBlock});
        });
      });
}
