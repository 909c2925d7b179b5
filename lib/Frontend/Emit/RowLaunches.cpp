//===- RowLaunches.cpp - Loops over rows, scans and sorts -----------------===//

#include "RowLaunches.h"

#include "../Import/Legalize.h"

using namespace mlir;
using namespace tilecore;

void RowLaunchBuilder::chooseTile(ArrayRef<Loop> columnLoops) {
  // If the row dimension is contiguous in memory, a tile needs many rows for
  // coalesced loads.
  constexpr int64_t kMaxRows = 64;
  const Loop &rows = loops.end()[-2];
  for (Value read : plan.getReads()) {
    StridedAccess access = plan.getAccess(read);
    if (!rows.axes.empty() && access.isContiguousInAny(rows) &&
        access.dependsOnLoop(columnLoops.back()))
      maxWidth = kRowTileElements / kMaxRows;
  }
  int64_t width = 1;
  for (const Loop &loop : columnLoops)
    width = std::max(width, chooseWidth(loop));
  height = getCoveringExtent(
      rows, 1, std::clamp<int64_t>(kRowTileElements / width, 1, kMaxRows));
}

/// A row that fits one tile is read once for all its reductions.
int64_t RowLaunchBuilder::chooseWidth(const Loop &loop) const {
  constexpr int64_t kMinWidth = 32;
  if (loop.axes.empty())
    return 1;
  return getCoveringExtent(
      loop, std::min(kMinWidth, maxWidth),
      loop.size.getConstant() ? maxWidth : std::min(maxWidth, maxDynamicWidth));
}

ExprValue RowLaunchBuilder::countSteps(ArrayRef<Loop> nest) {
  auto getSize = [&](const Polynomial &size) {
    std::optional<int64_t> constant = size.getConstant();
    return constant && *constant <= kMaxSize
               ? ExprValue::createI32(b, *constant)
               : ExprValue(b, host.getSize(size));
  };
  Polynomial outerSize = 1;
  for (const Loop &loop : nest.drop_back())
    outerSize = outerSize * loop.size;
  return ceilDiv(getSize(nest.back().size), chooseWidth(nest.back())) *
         getSize(outerSize);
}

TileEmitter RowLaunchBuilder::getChunk(TileEmitter tile, ArrayRef<Loop> nest,
                                       ExprValue step) {
  size_t position = tile.spans.size();
  int64_t width = tile.shape[1] = chooseWidth(nest.back());
  for (auto [index, loop] :
       llvm::reverse(llvm::to_vector(llvm::enumerate(nest)))) {
    bool isInnermost = index + 1 == nest.size();
    ExprValue coordinate = step;
    if (index != 0) {
      ExprValue count =
          maximum(isInnermost ? countSteps(loop)
                              : ExprValue(b, host.getSize(loop.size)),
                  1);
      coordinate = step % count;
      step = step / count;
    }
    tile.spans.insert(tile.spans.begin() + position,
                      isInnermost
                          ? Span{loop, coordinate * width, Span::Columns}
                          : Span{loop, coordinate});
  }
  return tile;
}

RowLaunchBuilder::Values RowLaunchBuilder::buildSteps(ExprValue first,
                                                      ExprValue end,
                                                      ValueRange inits,
                                                      StepBuilder buildStep) {
  if (matchPattern(Value(first), m_Zero()) && matchPattern(Value(end), m_One()))
    return buildStep(first, inits);
  auto loop = scf::ForOp::create(b, first, end, b.createI32(1), inits);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Values next =
      buildStep({b, loop.getInductionVar()}, loop.getRegionIterArgs());
  if (!inits.empty())
    scf::YieldOp::create(b, next);
  return loop.getResults();
}

void RowLaunchBuilder::launchRows(
    ExprValue count, function_ref<void(TileEmitter &, ExprValue)> buildBlock) {
  Values bounds = getSizes();
  bounds.pop_back();
  if (count)
    bounds.push_back(count);
  b.createTiledLaunch(
      bounds, count ? Coord(height, 1) : Coord(1, height),
      [&](ValueRange origin) {
        TileEmitter rows =
            createTileEmitter(origin.drop_back(bool(count)), {height, 1});
        rows.broadcastsReads = false;
        buildBlock(rows, count ? ExprValue(b, origin.back()) : ExprValue());
      });
}

void RowLaunchBuilder::buildCombinerRegion(Region &region, Operation *combiner,
                                           Type element) {
  OpBuilder::InsertionGuard guard(b);
  Block *block =
      b.createBlock(&region, {}, {element, element}, {b.getLoc(), b.getLoc()});
  YieldOp::create(b, applyCombiner(b, combiner, block->getArgument(0),
                                   block->getArgument(1)));
}

//===----------------------------------------------------------------------===//
// Scans and sorts
//===----------------------------------------------------------------------===//

namespace {
struct ScanAndSortBuilder : RowLaunchBuilder {
  explicit ScanAndSortBuilder(const LaunchBuilder &base)
      : RowLaunchBuilder(base) {}

  void buildScan();
  void buildSort();
};
} // namespace

/// Each chunk is scanned, and combined with the last column of the previous.
void ScanAndSortBuilder::buildScan() {
  const Loop &columns = loops.back();
  maxWidth = kRowTileElements;
  chooseTile(columns);
  Operation *combiner = plan.consumer.getCombiner();
  auto columnType = RankedTensorType::get({height, 1}, plan.expr.getType());
  launchRows({}, [&](TileEmitter &rows, ExprValue) {
    auto buildStep = [&](ExprValue step, ValueRange carried) {
      TileEmitter chunk = getChunk(rows, columns, step);
      Value source = chunk.emit(plan.expr).broadcastTo(chunk.shape);
      auto scan = ScanOp::create(b, source.getType(), source, 1, IntegerAttr());
      buildCombinerRegion(scan.getCombiner(), combiner, plan.expr.getType());
      ExprValue scanned(b, scan.getResult(0));
      Value prefix = ExprValue(b, carried[0]).broadcastTo(chunk.shape);
      scanned = equals(step, 0).select(
          scanned, {b, applyCombiner(b, combiner, prefix, scanned)});
      storeOutput(chunk, 0, scanned);
      return Values{ExtractOp::create(b, columnType, scanned,
                                      Coord(0, chunk.shape[1] - 1))};
    };
    buildSteps(ExprValue::createI32(b, 0), countSteps(columns),
               b.createZeros(columnType), buildStep);
  });
}

/// Each block sorts one segment of its rows, and stores the indices.
void ScanAndSortBuilder::buildSort() {
  const Loop &columns = loops.back();
  maxWidth = maxDynamicWidth = kSortSegmentLength;
  height = getCoveringExtent(loops.end()[-2], 1,
                             kSortSegmentLength / chooseWidth(columns));
  // The sort is stable, so the padding stays after equal keys.
  bool isDescending = plan.consumer.getSortOrder()->isDescending;
  Type type = plan.expr.getType();
  unsigned width = type.getIntOrFloatBitWidth();
  TypedAttr padding =
      type.isInteger()
          ? TypedAttr(IntegerAttr::get(type, isDescending
                                                 ? llvm::minIntN(width)
                                                 : llvm::maxIntN(width)))
          : FloatAttr::get(type, isDescending ? -HUGE_VAL : std::nan(""));
  launchRows(countSteps(columns), [&](TileEmitter &rows, ExprValue segment) {
    TileEmitter chunk = getChunk(rows, columns, segment);
    auto sort =
        SortOp::create(b, chunk.emitPadded(plan.expr, Span::Columns, padding),
                       1, isDescending);
    storeOutput(chunk, 0,
                ExprValue(b, sort.getIndices()) +
                    ExprValue(b, chunk.spans.back().start));
  });
}

void LaunchBuilder::buildScanOrSort() {
  ScanAndSortBuilder builder(*this);
  plan.consumer.isScan() ? builder.buildScan() : builder.buildSort();
}
