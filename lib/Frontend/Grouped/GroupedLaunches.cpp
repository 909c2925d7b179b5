//===- GroupedLaunches.cpp - The launches of tile.grouped_matmul ----------===//
//
// A preparation launch validates the operands, lists the row tiles and writes
// the rows of no group. Every tile of the matmul's launch then has the same K
// loop, so the tile scheduler balances them as in a dense matmul.
//
//===----------------------------------------------------------------------===//

#include "../Matmul/ScaleChecks.h"
#include "../Matmul/ScaledMatmul.h"
#include "GroupedBuilder.h"
#include "TilePlan.h"
#include "tilecore/Layout/Standard.h"
#include "tilecore/Transforms/Assertions.h"
#include "tilecore/Transforms/Utils.h"

using namespace mlir;
using namespace tilecore;

/// The tile of the preparation launch's loops over matrices.
static const Coord kPreparationTile(32, 64);

namespace {
class GroupedBuilder : GroupedBuilderBase {
public:
  GroupedBuilder(const LaunchBuilder &base, const Target &target,
                 GroupedMatmulOp op, ScaledMatmulLike matmul)
      : GroupedBuilderBase(base, target), op(op), matmul(matmul) {}

  void build(const TileRequest &request);

private:
  void checkSizes();
  void permuteRows(TileEmitter &tile, ExprValue indices);
  void storeRows(RowRange rows, ExprValue column, Coord shape,
                 ExprValue accumulator);

  Value createRowCounters();
  void assertPermutation(BlockShare share, Value counters);
  void storeUngroupedRows(BlockShare share);
  Value allocateRowScales();
  void writeRowScales(BlockShare share);

  ExprValue accumulate(const RowTile &rowTile, ExprValue column,
                       const TileConfig &config);
  ExprValue applyAlphaAndBias(ExprValue accumulator, ExprValue group,
                              ExprValue column, Coord shape);
  void launchTile(const TilePlan &tilePlan, size_t index);

  GroupedMatmulOp op;
  /// The batched matmul that describes the operands of `op`.
  ScaledMatmulLike matmul;
  ExprValue columnCount;
  Value gather, scatter, rowScales;
  std::array<Value, 2> scaleViews;
  /// The dimension of `result`, and of its tiles, that has the rows of `a`.
  unsigned rowDim = 0;
};
} // namespace

/// Makes `tile` compute the rows `indices`, in place of consecutive ones.
void GroupedBuilder::permuteRows(TileEmitter &tile, ExprValue indices) {
  auto getIota = [&](unsigned dim) {
    return ExprValue::iota(b, dim, tile.shape[dim]);
  };
  unsigned columnDim = 1 - rowDim;
  for (Value read : plan.getReads()) {
    StridedAccess access = plan.getAccess(read);
    if (!access.dependsOnLoop(loops[rowDim]))
      continue;
    SmallVector<Loop> accessLoops{loops[rowDim]};
    SmallVector<ExprValue> coordinates{indices};
    if (access.dependsOnLoop(loops[columnDim])) {
      accessLoops.push_back(loops[columnDim]);
      coordinates.push_back(ExprValue(b, tile.spans[columnDim].start) +
                            getIota(columnDim));
    }
    Value view = host.getView(access, accessLoops);
    if (getViewType(view.getType()).getRank() > accessLoops.size())
      coordinates.insert(coordinates.begin(), indices.createConstant(0));
    ExprValue value = ExprValue::gather(b, view, coordinates);
    // Memory holds an i1 in a byte.
    tile.emittedValues[read] =
        (read.getType().isInteger(1) ? value.resize(1) : value)
            .broadcastTo(tile.shape);
  }
  // The emitter adds the iota to get a coordinate.
  tile.spans[rowDim].start = indices - getIota(rowDim);
}

/// Computes the epilogue of `accumulator`, a tile of `shape` that starts at
/// `rows.first` and `column`, and stores its rows before `rows.end`.
void GroupedBuilder::storeRows(RowRange rows, ExprValue column, Coord shape,
                               ExprValue accumulator) {
  SmallVector<Value> origin(2, column);
  origin[rowDim] = rows.first;
  TileEmitter tile = createTileEmitter(origin, shape);
  tile.emittedValues[plan.reductions.front().leaf] = accumulator;
  Type element = getViewType(result.getType()).getElementType();
  if (!scatter) {
    Value value = tile.emitForStore(plan.expr, element);
    StoreOp::create(b, value, ShrinkOp::create(b, result, rowDim, rows.end),
                    origin);
    return;
  }
  permuteRows(
      tile,
      rows.readIndices(b, scatter,
                       rows.first + ExprValue::iota(b, rowDim, shape[rowDim])));
  ExprValue value = tile.emitForStore(plan.expr, element);
  // A scatter has vectors only along the columns of its tile.
  Value view = rowDim == 0 ? result : b.permute(result, {1, 0});
  Coord scattered(shape[rowDim], shape[1 - rowDim]);
  ExprValue rowIndices = rows.readIndices(
      b, scatter, rows.first + ExprValue::iota(b, 0, scattered[0]));
  ScatterOp::create(
      b, rowDim == 0 ? value : value.transpose(), view,
      ExprValue::broadcastTogether(
          {rowIndices, column + ExprValue::iota(b, 1, scattered[1])}));
}

//===----------------------------------------------------------------------===//
// Preparation
//===----------------------------------------------------------------------===//

/// Returns a counter of 0 for each row.
Value GroupedBuilder::createRowCounters() {
  Coord shape(1, 1024);
  Value counters =
      b.allocate(ViewType::getGlobal({ShapedType::kDynamic}, b.getI32Type(), 0),
                 {maximum(groups.rowCount, 1)});
  b.createTiledLaunch({groups.rowCount}, shape, [&](ValueRange origin) {
    StoreOp::create(b, ExprValue::createI32(b, 0).broadcastTo(shape), counters,
                    origin);
  });
  return counters;
}

void GroupedBuilder::assertPermutation(BlockShare share, Value counters) {
  RowRange all{ExprValue::createI32(b, 0), groups.rowCount};
  share.forEachVector(b, all, [&](ExprValue rows) {
    ExprValue index = all.readIndices(b, scatter, rows);
    assertNoViolation(b, (rows < all.end) & ((index < 0) | (index >= all.end)),
                      "scatter has an index that is negative or not less than "
                      "the row count of the result");
    ExprValue ones = rows.createConstant(1).broadcastTo(getTileShape(index));
    ExprValue earlierCount(b, AtomicAtOp::create(b, AtomicKind::Add, ones,
                                                 counters, ValueRange{index},
                                                 /*expected=*/Value()));
    assertNoViolation(
        b, earlierCount > 0,
        "scatter must be a permutation of the rows, but has an index twice");
  });
}

void GroupedBuilder::storeUngroupedRows(BlockShare share) {
  RowRange grouped = groups.readAllRows(b);
  ExprValue zero = ExprValue::createI32(b, 0);
  ExprValue leadingTiles = ceilDiv(grouped.first, kPreparationTile[0]);
  ExprValue trailingTiles =
      ceilDiv(groups.rowCount - grouped.end, kPreparationTile[0]);
  share.forEach(b, leadingTiles + trailingTiles, [&](ExprValue index) {
    ExprValue isLeading = index < leadingTiles;
    RowRange rows{isLeading.select(
                      zero, grouped.end - leadingTiles * kPreparationTile[0]) +
                      index * kPreparationTile[0],
                  isLeading.select(grouped.first, groups.rowCount)};
    BlockShare{zero, zero + kPreparationTile[1]}.forEach(
        b, columnCount, [&](ExprValue column) {
          storeRows(rows, column, kPreparationTile,
                    ExprValue::createF32(b, 0).broadcastTo(kPreparationTile));
        });
  });
}

/// A tile can start at any row, so the scales of `a` must be a plain matrix
/// with a row for each row of the groups. Allocates one unless they are.
Value GroupedBuilder::allocateRowScales() {
  if (!op.getAScale())
    return {};
  Coord block = matmul.getScaleBlock(0);
  if (block[0] == 0 || (block[0] == 1 && !gather && !matmul.hasScaleAtoms(0)))
    return {};
  ExprValue columns(b, b.createOrFold<DimOp>(scaleViews[0], 1));
  if (matmul.hasScaleAtoms(0))
    columns = columns * kScaleAtomColumns;
  return b.allocate(
      ViewType::getGlobal({ShapedType::kDynamic, ShapedType::kDynamic},
                          getElementTypeOrSelf(op.getAScale()), 1,
                          kVectorBytes),
      {maximum(groups.rowCount, 1),
       maximum(ceilDiv(columns, kVectorBytes), 1) * kVectorBytes});
}

/// Returns the coordinates of a scale in a view of atoms.
static std::array<ExprValue, 3> findInAtoms(ExprValue row, ExprValue column) {
  return {row / kScaleAtomRows, column / kScaleAtomColumns,
          row % 32 * 16 + row % kScaleAtomRows / 32 * kScaleAtomColumns +
              column % kScaleAtomColumns};
}

void GroupedBuilder::writeRowScales(BlockShare share) {
  int64_t height = kPreparationTile[0], width = kPreparationTile[1];
  ExprValue zero = ExprValue::createI32(b, 0);
  ExprValue scaleCount(b, b.createOrFold<DimOp>(rowScales, 1));
  share.forEach(b, ceilDiv(groups.rowCount, height), [&](ExprValue index) {
    ExprValue rows = index * height + ExprValue::iota(b, 0, height);
    if (gather)
      rows = maximum(ExprValue::gather(b, gather, rows).saturateToI32(), 0);
    BlockShare{zero, zero + width}.forEach(b, scaleCount, [&](ExprValue first) {
      ExprValue columns = first + ExprValue::iota(b, 1, width);
      ExprValue scales =
          matmul.hasScaleAtoms(0)
              ? ExprValue::gather(b, scaleViews[0], findInAtoms(rows, columns))
              : ExprValue::gather(b, scaleViews[0],
                                  {rows / matmul.getScaleBlock(0)[0], columns});
      StoreOp::create(b, scales, rowScales, ValueRange{index * height, first});
    });
  });
}

//===----------------------------------------------------------------------===//
// The matmul
//===----------------------------------------------------------------------===//

ExprValue GroupedBuilder::accumulate(const RowTile &rowTile, ExprValue column,
                                     const TileConfig &config) {
  Coord shape(config.m, config.n);
  ScaledTile tile{matmul,        materializer,  target,
                  scaleViews,    shape,         {rowTile.rows.first, column},
                  rowTile.group, config.swapped};
  if (config.swapped)
    std::swap(tile.origin[0], tile.origin[1]);
  tile.rowScales = rowScales;
  if (gather)
    tile.gatheredRows = rowTile.rows.readIndices(
        b, gather, rowTile.rows.first + ExprValue::iota(b, 0, shape[rowDim]));

  assertScaleSigns(b, tile, config.k);
  auto loop = scf::ForOp::create(
      b, b.createI32(0), ceilDiv(getKExtent(b, materializer, matmul), config.k),
      b.createI32(1),
      b.createZeros(RankedTensorType::get(shape, b.getF32Type())));
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(b,
                       tile.accumulate(b, loop.getRegionIterArg(0),
                                       {b, loop.getInductionVar()}, config.k));
  b.setInsertionPointAfter(loop);
  return tile.applyOuterScales(b, {b, loop.getResult(0)});
}

ExprValue GroupedBuilder::applyAlphaAndBias(ExprValue accumulator,
                                            ExprValue group, ExprValue column,
                                            Coord shape) {
  if (Value alpha = getOptionalView(op.getAlpha()))
    accumulator = accumulator * ExprValue::gather(b, alpha, group);
  Value biases = getOptionalView(op.getBias());
  if (!biases)
    return accumulator;
  auto type = RankedTensorType::get({1, shape[1 - rowDim]},
                                    getElementTypeOrSelf(op.getBias()));
  ExprValue bias(b, LoadOp::create(b, type, biases, ValueRange{group, column}));
  return accumulator +
         (rowDim == 0 ? bias : bias.transpose()).broadcastTo(shape).widen();
}

void GroupedBuilder::launchTile(const TilePlan &tilePlan, size_t index) {
  const TileConfig &config = tilePlan.getTiles()[index];
  if (config.swapped) {
    transposeResult();
    rowDim = 1;
  }
  Coord shape(config.m, config.n);
  int64_t clusterRows = getClusterRows(config);
  auto launch = LaunchOp::create(b, Value(), ScheduleAttr());
  applyTileConfig(launch, config);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&launch.getRegion());

  // The loop covers the rows as if each group were padded to whole row tiles.
  ExprValue rowTileCount = tilePlan.readRowTileCount(index);
  SmallVector<Value> bounds(2, columnCount);
  bounds[rowDim] = rowTileCount * clusterRows;
  ValueRange origin =
      ForTilesOp::createAndEnter(b, b.getLoc(), bounds, {config.m, config.n})
          .getOrigin();
  ExprValue paddedRow(b, origin[rowDim]), column(b, origin[1 - rowDim]);
  RowTile rowTile =
      tilePlan.readRowTile(minimum(paddedRow / clusterRows, rowTileCount - 1));
  if (clusterRows != shape[rowDim])
    rowTile.rows.first = rowTile.rows.first + paddedRow % clusterRows;
  storeRows(rowTile.rows, column, shape,
            applyAlphaAndBias(accumulate(rowTile, column, config),
                              rowTile.group, column, shape));
}

void GroupedBuilder::checkSizes() {
  assertScaledMatmulShapes(b, matmul, [&](Value tensor) {
    return b.getSizes(materializer.getView(tensor));
  });
  assertSize(op.getOffsets(), 0, groups.count + 1,
             "one more offset than b has matrices");
  assertSize(op.getScatter(), 0, groups.rowCount,
             "an index in scatter for each row of the result");
  assertSize(op.getAlpha(), 0, groups.count,
             "an element of alpha for each matrix of b");
  assertSize(op.getBias(), 0, groups.count,
             "a row of bias for each matrix of b");
  assertSize(op.getBias(), 1, columnCount,
             "as many columns in bias as in the result");
}

void GroupedBuilder::build(const TileRequest &request) {
  SmallVector<Value> sizes = getSizes();
  Value weights = materializer.getView(op.getB());
  groups = {materializer.getView(op.getOffsets()),
            getSize(op.getB(), 0),
            {b, sizes[0]}};
  columnCount = {b, sizes[1]};
  checkSizes();
  gather = getOptionalView(op.getGather());
  scatter = getOptionalView(op.getScatter());
  scaleViews = prepareScales(b, materializer, matmul, target, request.forced);

  MatmulProblem problem = describeResult();
  problem.matmuls = {MmaSignature::get(matmul, target)};
  problem.kExtents = {getKExtent(b, materializer, matmul)};
  problem.isRhsNMajor = getViewType(weights.getType()).getContiguousDim() == 1;
  problem.hasComputedOperand = bool(gather);
  problem.hasEpilogue |= scatter || op.getAlpha() || op.getBias() ||
                         op.getAScale() || op.getBScale();
  TilePlan tilePlan(b, target, request, problem, groups,
                    8 * getElementBytes(op.getB().getType()) /
                        matmul.getPackingFactor(1));

  Value counters = scatter ? createRowCounters() : Value();
  rowScales = allocateRowScales();
  auto buildPlan = [&] {
    groups.assertValidOffsets(b);
    tilePlan.write();
  };
  launchPreparation(
      b, target, groups.rowCount, buildPlan, [&](BlockShare share) {
        if (gather)
          groups.assertValidIndices(b, share, gather, "gather",
                                    materializer.getView(op.getA()));
        if (scatter)
          assertPermutation(share, counters);
        if (rowScales)
          writeRowScales(share);
        storeUngroupedRows(share);
      });
  for (size_t index : llvm::seq(tilePlan.getTiles().size()))
    b.createIf(tilePlan.isCandidate(index),
               [&] { GroupedBuilder(*this).launchTile(tilePlan, index); });
}

void tilecore::buildGroupedMatmul(const LaunchBuilder &base, GroupedMatmulOp op,
                                  const Target &target,
                                  const TileRequest &request) {
  OwningOpRef<Operation *> matmul = op.createBatchedMatmul();
  GroupedBuilder(base, target, op, ScaledMatmulLike(*matmul)).build(request);
}
