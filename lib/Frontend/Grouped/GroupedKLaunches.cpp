//===- GroupedKLaunches.cpp - The launches of tile.grouped_k_matmul -------===//
//
// The last K step of a group must not read the rows after it, which may be
// NaN. Masking them would send the operands through registers. Instead, each
// operand is viewed as overlapping *windows* of rows, one starting at each row,
// and a step loads a tile that extends past one end of a window. The copy
// engine then supplies the zeros.
//
//===----------------------------------------------------------------------===//

#include "GroupedBuilder.h"
#include "TilePlan.h"
#include "tilecore/Dialect/Division.h"
#include "tilecore/Transforms/AlignedViews.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// The tile that starts at `offset` within the window at row `window`. Its
/// in-bounds rows are `rows`.
struct KStep {
  RowRange rows;
  ExprValue window, offset;
};

class GroupedKBuilder : GroupedBuilderBase {
public:
  GroupedKBuilder(const LaunchBuilder &base, const Target &target,
                  GroupedKMatmulOp op)
      : GroupedBuilderBase(base, target), op(op) {}

  void build(const TileRequest &request);

private:
  Value createWindows(Value matrix, ExprValue windowSize);
  KStep locateStep(ExprValue first, ExprValue end, ExprValue windowSize,
                   int64_t tileK);
  ExprValue loadOperand(unsigned index, const KStep &step, ExprValue column,
                        Coord shape);
  void launchTile(const TileConfig &config);

  GroupedKMatmulOp op;
  /// The operands for the tile's rows and columns, and their indices or null.
  std::array<Value, 2> operands, gathers;
};
} // namespace

/// Returns the view whose element (i, j, c) is `matrix[i + j, c]`.
Value GroupedKBuilder::createWindows(Value matrix, ExprValue windowSize) {
  ViewType type = getViewType(matrix.getType());
  Value stride = StrideOp::create(b, matrix, 0);
  ExprValue zero = windowSize.createConstant(0).widen();
  return ReinterpretOp::create(
      b,
      ViewType::getGlobal(SmallVector<int64_t>(3, ShapedType::kDynamic),
                          type.getElementType(), 2, kVectorBytes),
      matrix, zero,
      ValueRange{maximum(groups.rowCount - windowSize + 1, 1), windowSize,
                 b.createOrFold<DimOp>(matrix, 1)},
      ValueRange{stride, stride, zero + 1});
}

/// Locates the rows from `first` up to `end`, at most a window of them. They
/// start a window if one starts there, and otherwise end one.
KStep GroupedKBuilder::locateStep(ExprValue first, ExprValue end,
                                  ExprValue windowSize, int64_t tileK) {
  ExprValue count = minimum(end - first, windowSize);
  ExprValue startsWindow = groups.rowCount - windowSize >= first;
  return {{first, first + count},
          startsWindow.select(first, first + count - windowSize),
          startsWindow.select(count - tileK, windowSize - count)};
}

ExprValue GroupedKBuilder::loadOperand(unsigned index, const KStep &step,
                                       ExprValue column, Coord shape) {
  if (gathers[index]) {
    ExprValue rows =
        step.window + step.offset + ExprValue::iota(b, 0, shape[0]);
    return ExprValue::gather(b, operands[index],
                             {step.rows.readIndices(b, gathers[index], rows),
                              column + ExprValue::iota(b, 1, shape[1])});
  }
  auto type = RankedTensorType::get(shape, getElementTypeOrSelf(op.getA()));
  return {b, LoadOp::create(b, type, operands[index],
                            ValueRange{step.window, step.offset, column})};
}

void GroupedKBuilder::launchTile(const TileConfig &config) {
  if (config.swapped) {
    transposeResult();
    std::swap(operands[0], operands[1]);
    std::swap(gathers[0], gathers[1]);
  }
  // With at most half of the rows in a window, one starts or ends at each step.
  ExprValue windowSize = minimum(groups.rowCount / 2 + 1, config.k);
  for (auto [operand, gather] : llvm::zip_equal(operands, gathers))
    if (!gather)
      operand = createWindows(operand, windowSize);

  Coord shape(config.m, config.n);
  LaunchOp launch =
      b.createTiledLaunch(getSizes(), shape, [&](ValueRange origin) {
        RowRange rows = groups.readRows(
            b, {b, origin.size() == 3 ? origin.front() : b.createI32(0)});
        auto loop = scf::ForOp::create(
            b, b.createI32(0),
            divideByPositive(b, rows.end - rows.first + windowSize - 1,
                             windowSize),
            b.createI32(1),
            b.createZeros(RankedTensorType::get(shape, b.getF32Type())));
        b.setInsertionPointToStart(loop.getBody());
        KStep step = locateStep(
            rows.first + ExprValue(b, loop.getInductionVar()) * windowSize,
            rows.end, windowSize, config.k);
        std::array<ExprValue, 2> tiles;
        for (unsigned dim : {0, 1})
          tiles[dim] = loadOperand(dim, step, {b, origin.take_back(2)[dim]},
                                   {config.k, shape[dim]});
        scf::YieldOp::create(
            b, Value(MmaOp::create(b, tiles[0].transpose(), tiles[1],
                                   loop.getRegionIterArg(0))));
        b.setInsertionPointAfter(loop);
        TileEmitter tile = createTileEmitter(origin, shape);
        tile.emittedValues[plan.reductions.front().leaf] = {b,
                                                            loop.getResult(0)};
        storeResultTile(tile);
      });
  applyTileConfig(launch, config);
}

void GroupedKBuilder::build(const TileRequest &request) {
  groups = {materializer.getView(op.getOffsets()),
            getSize(op.getOffsets(), 0) - 1, getSize(op.getRowSource(0), 0)};
  assertSize(op.getRowSource(1), 0, groups.rowCount,
             "the same K extent in a and b, after any gather");
  for (unsigned index : {0, 1}) {
    operands[index] = materializer.getView(op.getOperand(index));
    gathers[index] = getOptionalView(op.getGather(index));
  }
  launchPreparation(
      b, target,
      gathers[0] || gathers[1] ? groups.rowCount : ExprValue::createI32(b, 0),
      [&] { groups.assertValidOffsets(b); },
      [&](BlockShare share) {
        for (unsigned index : {0, 1})
          if (gathers[index])
            groups.assertValidIndices(b, share, gathers[index],
                                      index == 0 ? "a_gather" : "b_gather",
                                      operands[index]);
      });
  // A copy of the windows would repeat each row.
  for (Value &operand : operands)
    operand = buildAlignedView(b, operand);

  MatmulProblem problem = describeResult();
  Type element = getElementTypeOrSelf(op.getA());
  problem.matmuls = {MmaSignature::get(element, element, b.getF32Type())};
  problem.kExtents = {groups.rowCount / maximum(groups.count, 1)};
  problem.isLhsMMajor = problem.isRhsNMajor = true;
  problem.hasComputedOperand = gathers[0] || gathers[1];
  TileConfigs tiles = listTiles(target, request, problem);
  // TMA is slow on the narrow boxes that other extents need in these operands.
  if (target.hasTma() && tiles.size() > 1)
    llvm::erase_if(tiles,
                   [](const TileConfig &tile) { return tile.n % 64 != 0; });
  ExprValue selected = selectTileForMeanK(b, target, tiles, problem);
  for (auto [index, config] : llvm::enumerate(tiles))
    b.createIf(equals(selected, index),
               [&] { GroupedKBuilder(*this).launchTile(config); });
}

void tilecore::buildGroupedMatmul(const LaunchBuilder &base,
                                  GroupedKMatmulOp op, const Target &target,
                                  const TileRequest &request) {
  GroupedKBuilder(base, target, op).build(request);
}
