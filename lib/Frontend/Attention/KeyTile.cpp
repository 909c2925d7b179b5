//===- KeyTile.cpp - Loading a tile of keys and values --------------------===//

#include "KeyTile.h"
#include "tilecore/Transforms/AlignedViews.h"
#include "tilecore/Transforms/Utils.h"

#include <numeric>

using namespace mlir;
using namespace tilecore;

int64_t tilecore::getSegmentSize(AttentionOp op, int64_t keyCount) {
  // Asynchronous copies write whole periods of the buffer's swizzle.
  constexpr int64_t kSwizzleRows = 8;
  if (!op.getPageTable())
    return keyCount;
  int64_t size = std::gcd(keyCount, op.getK().getType().getDimSize(2));
  return size % kSwizzleRows == 0 ? size : 1;
}

Value tilecore::stackRows(TileBuilder &b, int64_t count,
                          function_ref<Value(int64_t)> loadSegment) {
  Value first = loadSegment(0);
  if (count == 1)
    return first;
  Coord shape = getTileShape(first);
  Value tile = b.createZeros(
      getTileType(first.getType()).clone({count * shape[0], shape[1]}));
  for (int64_t index : llvm::seq(count))
    tile = InsertOp::create(b, index == 0 ? first : loadSegment(index), tile,
                            Coord(index * shape[0], 0));
  return tile;
}

static bool readsFromFirstRow(const AttentionProblem &problem) {
  AttentionOp op = problem.op;
  return op.getKvOffsets() || (op.getKvLengths() && op.getBlockSize() &&
                               getSegmentSize(op, problem.tile[1]) > 1);
}

/// The view's elements past the last row of `values` are never accessed.
Value tilecore::viewFromFirstRow(TileBuilder &b,
                                 const AttentionProblem &problem,
                                 Value values) {
  if (!readsFromFirstRow(problem))
    return values;
  values = buildAlignedView(b, values);
  SmallVector<Value> valueSizes = b.getSizes(values), sizes, strides;
  bool hasBatch = !AttentionOp(problem.op).getKvOffsets();
  for (int64_t dim : llvm::drop_begin(std::array{0, 2, 1, 2}, !hasBatch)) {
    sizes.push_back(valueSizes[dim]);
    strides.push_back(StrideOp::create(b, values, dim));
  }
  sizes.push_back(valueSizes.back());
  strides.push_back(arith::ConstantIntOp::create(b, 1, 64));
  return ReinterpretOp::create(
      b,
      getDynamicView(sizes.size(),
                     getViewType(values.getType()).getElementType(),
                     kVectorBytes),
      values, arith::ConstantIntOp::create(b, 0, 64), sizes, strides);
}

KeyTile::KeyTile(TileBuilder &b, const AttentionProblem &problem,
                 const AttentionRows &rows, ExprValue start,
                 ExprValue firstUsedKey)
    : b(&b), problem(&problem), rows(&rows), start(start), origin(start),
      firstUsedKey(firstUsedKey), keyCount(problem.tile[1]),
      segmentSize(getSegmentSize(problem.op, keyCount)) {
  AttentionOp op = problem.op;
  if (segmentSize == keyCount && (op.getKvLengths() || op.getKvOffsets()))
    origin = minimum(start, rows.keys - keyCount);
}

ExprValue KeyTile::getOffsets() const {
  ExprValue column = ExprValue::iota(*b, 1, keyCount);
  if (segmentSize == keyCount || segmentSize == 1)
    return column;
  ExprValue remainder = rows->keys % segmentSize;
  ExprValue clampedStart = rows->keys - remainder - start;
  // If the shift were loop-invariant, LLVM would keep each column's sum live.
  ExprValue shifted = column + (clampedStart < keyCount)
                                   .select(remainder - segmentSize,
                                           remainder.createConstant(0));
  return (column < clampedStart)
      .select(column, (shifted < clampedStart)
                          .select(column.createConstant(keyCount), shifted));
}

/// Locates the segment that starts at key `start + offset`. The page of one
/// that no row uses may hold anything, so its rows are out of bounds.
KeyTile::Segment KeyTile::locateInPage(ExprValue offset) const {
  AttentionOp op = problem->op;
  int64_t pageSize = op.getK().getType().getDimSize(2);
  // In a tile of whole pages, most of the arithmetic folds.
  ExprValue key = start + offset;
  bool hasWholePages = keyCount % pageSize == 0;
  ExprValue pageIndex =
      hasWholePages ? start / pageSize + offset / pageSize : key / pageSize;
  ExprValue page =
      ExprValue::gather(*b, problem->pageTable, {rows->batch, pageIndex});
  ExprValue firstRow = (hasWholePages ? offset : key) % pageSize;
  ExprValue row =
      firstRow + minimum(rows->keys - start - (offset + segmentSize), 0);
  // A whole page past the length already has only negative rows.
  if (segmentSize == keyCount || (segmentSize == pageSize && !firstUsedKey))
    return {page, row, firstRow};
  ExprValue isUsed = key < rows->keys;
  if (firstUsedKey)
    isUsed = isUsed & (key > firstUsedKey - segmentSize);
  return {page, isUsed.select(row, row.createConstant(-segmentSize)), firstRow};
}

Value KeyTile::load(Value view, ArrayRef<Segment> loaded, ExprValue firstColumn,
                    int64_t columnCount, bool isFromFirstRow) const {
  if (segmentSize == 1)
    return ExprValue::gather(
        *b, view,
        {loaded[0].batch, rows->keyHead, loaded[0].row,
         firstColumn + ExprValue::iota(*b, 1, columnCount)});
  auto type = RankedTensorType::get(
      {keyCount, columnCount}, getViewType(view.getType()).getElementType());
  auto loadSegment = [&](Segment segment) -> Value {
    SmallVector<Value> indices{segment.batch, rows->keyHead, segment.row,
                               firstColumn};
    if (isFromFirstRow) {
      indices = {segment.firstRow, rows->keyHead,
                 segment.row - segment.firstRow, firstColumn};
      if (!rows->firstKey)
        indices.insert(indices.begin(), segment.batch);
    }
    return LoadOp::create(*b, type.clone({segmentSize, columnCount}), view,
                          indices);
  };
  return stackRows(*b, std::ssize(loaded),
                   [&](int64_t index) { return loadSegment(loaded[index]); });
}

Value KeyTile::loadKeys() {
  ExprValue zero = ExprValue::createI32(*b, 0);
  AttentionOp op = problem->op;
  if (rows->firstKey)
    segments = {{zero, origin + rows->firstKey,
                 op.getBlockSize() ? start + rows->firstKey : rows->firstKey}};
  else if (!op.getPageTable())
    segments = {{rows->batch, origin, start}};
  else if (segmentSize == 1)
    segments = {locateInPage(ExprValue::iota(*b, 0, keyCount))};
  else
    for (int64_t offset = 0; offset < keyCount; offset += segmentSize)
      segments.push_back(locateInPage(ExprValue::createI32(*b, offset)));
  return keys = load(problem->k, segments, zero, problem->paddedHeadDim);
}

Value KeyTile::loadValues() {
  int64_t columnCount = problem->valueColumns;
  Value values;
  if (problem->extractsValues) {
    values = ExtractOp::create(
        *b, getTileType(keys.getType()).clone({keyCount, columnCount}), keys,
        Coord());
  } else {
    values = load(problem->v, segments,
                  rows->firstColumn ? rows->firstColumn
                                    : ExprValue::createI32(*b, 0),
                  columnCount, readsFromFirstRow(*problem));
  }
  Type type =
      ExprValue(*b, values)
          .getTypeWithElement(
              AttentionOp(problem->op).getOut().getType().getElementType());
  return type == values.getType()
             ? values
             : DequantizeOp::create(*b, type, values, /*scales=*/Value());
}
