//===- BackwardParameters.cpp - Gradients of sinks and captured tensors ---===//
//
// Any score may contribute to any element of a tensor that a `score_mod` reads.
// Atomic float additions would give a different sum on each run, so the terms
// are added as 64-bit fixed-point numbers. A first pass bounds the sum of their
// magnitudes, which determines the unit.
//
//===----------------------------------------------------------------------===//

#include "BackwardExpander.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;

/// The tile of the launches that only visit each element.
static constexpr int64_t kElementsPerTile = 512;
/// The fixed-point value of the bound, which leaves a factor of 4 for rounding.
static constexpr double kFixedPointBound = 0x1p61;

void BackwardExpander::launchSinkGradient(Value result) {
  ExprValue tileCount = ceilDiv(countInputRows(kQueryAxis), kElementsPerTile);
  b.createTiledLaunch({problem.heads}, {1, 1}, [&](ValueRange head) {
    auto type = RankedTensorType::get({1, kElementsPerTile}, b.getF32Type());
    auto loop =
        scf::ForOp::create(b, b.createI32(0), getStoredBatchCount() * tileCount,
                           b.createI32(1), b.createZeros(type));
    b.setInsertionPointToStart(loop.getBody());
    ExprValue index(b, loop.getInductionVar());
    auto loadStatistic = [&](int64_t field) {
      return ExprValue(
          b, LoadOp::create(b, type, inputs.statistics,
                            ValueRange{index / tileCount, head[0],
                                       b.createI32(field),
                                       index % tileCount * kElementsPerTile}));
    };
    // Past the last row, all statistics are 0.
    ExprValue probability(
        b, math::Exp2Op::create(b, loadStatistic(kSinkExponent)));
    scf::YieldOp::create(b, Value(ExprValue(b, loop.getRegionIterArg(0)) -
                                  probability * loadStatistic(kDelta)));
    b.setInsertionPointAfter(loop);
    StoreOp::create(b,
                    ExprValue(b, loop.getResult(0)).reduce(ReduceKind::Add, 1),
                    result, head);
  });
}

/// Builds a launch that stores the tile `compute(origin)` throughout `view`.
static void launchFill(TileBuilder &b, Value view,
                       function_ref<ExprValue(ValueRange)> compute) {
  b.createTiledLaunch(
      b.getSizes(view), {1, kElementsPerTile}, [&](ValueRange origin) {
        StoreOp::create(b, compute(origin).broadcastTo({1, kElementsPerTile}),
                        view, origin);
      });
}

/// Sums `tile` along each dimension in which `shape` has extent 1.
static ExprValue reduceTo(ExprValue tile, Coord shape) {
  for (unsigned dim : {1, 0})
    if (shape[dim] == 1)
      tile = tile.reduce(ReduceKind::Add, dim);
  return tile;
}

static Coord getReadShape(GatherOp read) {
  auto type = dyn_cast<RankedTensorType>(read.getType());
  return type ? Coord(type.getShape()) : Coord(1, 1);
}

static ExprValue bitcast(TileBuilder &b, ExprValue x, Type element) {
  return {b, arith::BitcastOp::create(b, x.getTypeWithElement(element), x)};
}

void BackwardExpander::launchCapturedGradients(const BackwardTiling &tiling,
                                               Value stepTable,
                                               ValueRange results) {
  auto allocateZeros = [&](ValueRange sizes, unsigned width) {
    Value view = b.allocate(
        getDynamicView(sizes.size(), b.getIntegerType(width)), sizes);
    launchFill(b, view, [&](ValueRange) {
      return ExprValue::createI32(b, 0).resize(width);
    });
    return view;
  };
  SmallVector<Value> views, sums;
  for (Value tensor : backward.getCaptured()) {
    views.push_back(problem.getOptionalView(tensor));
    sums.push_back(allocateZeros(b.getSizes(views.back()), 64));
  }
  auto findTensor = [&](Value view) {
    return llvm::find(views, view) - views.begin();
  };
  // For each tensor, the bits of the largest sum of magnitudes of one read in
  // one step. As integers, they order NaN last.
  Value maxima = allocateZeros(b.createI32(std::ssize(views)), 32);
  int64_t readCount = 0;
  launchLoops(tiling, stepTable, [&](BackwardLoop &loop, const OuterTile &) {
    loop.buildReadGradients(views, [&](GatherOp read, ExprValue gradients) {
      ++readCount;
      ExprValue sum = reduceTo({b, math::AbsFOp::create(b, gradients)}, {1, 1});
      AtomicOp::create(b, AtomicKind::Max,
                       bitcast(b, sum, b.getI32Type()) & INT32_MAX, maxima,
                       b.createI32(findTensor(read.getView())),
                       /*expected=*/Value());
    });
  });
  // Returns the maximum of the tensor `view`, and its fixed-point value.
  auto readScale = [&](Value view) {
    ExprValue units = ExprValue::createF32(
        b, kFixedPointBound / double(std::max<int64_t>(readCount, 1)));
    for (ExprValue count : {getStoredBatchCount() * problem.heads,
                            countTiles(kQueryAxis, tiling.config.m),
                            ceilDiv(problem.keys, tiling.config.n)})
      units = units / ExprValue(b, arith::SIToFPOp::create(b, b.getF32Type(),
                                                           maximum(count, 1)));
    constexpr int32_t kMinNormalBits = 1 << 23;
    ExprValue bits =
        ExprValue::gather(b, maxima, ExprValue::createI32(b, findTensor(view)));
    return std::pair(bitcast(b, maximum(bits, kMinNormalBits), b.getF32Type()),
                     units);
  };
  launchLoops(tiling, stepTable, [&](BackwardLoop &loop, const OuterTile &) {
    SmallVector<std::pair<ExprValue, ExprValue>> factors;
    for (auto [max, units] : llvm::map_to_vector(views, readScale))
      factors.emplace_back(max.createConstant(1) / max, units);
    loop.buildReadGradients(views, [&](GatherOp read, ExprValue gradients) {
      Coord shape = getReadShape(read);
      auto [inverseMax, units] = factors[findTensor(read.getView())];
      ExprValue terms = reduceTo(gradients, shape) * inverseMax * units;
      AtomicAtOp::create(
          b, AtomicKind::Add,
          arith::FPToSIOp::create(b, terms.getTypeWithElement(b.getI64Type()),
                                  terms),
          sums[findTensor(read.getView())], read.getIndices(),
          /*expected=*/Value());
    });
  });
  for (auto [view, result] : llvm::zip_equal(views, results))
    launchFill(b, result, [&](ValueRange origin) {
      auto type = RankedTensorType::get({1, kElementsPerTile}, b.getI64Type());
      Value sum = LoadOp::create(b, type, sums[findTensor(view)], origin);
      auto [max, units] = readScale(view);
      return ExprValue(b, arith::SIToFPOp::create(b, type.clone(b.getF32Type()),
                                                  sum)) /
             units * max;
    });
}
