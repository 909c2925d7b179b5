//===- ScanOps.cpp - Scans, reductions with a combiner, and sorting -------===//
//
// A combiner runs in index order, but a kernel may associate it in any way. If
// it adds floats, cancellation can make another order less accurate. For one
// that only adds, multiplies and selects floats, each term of a total of n
// elements passes at most once through each rounding of the n - 1 combinations.
// The error of any order is thus at most that many unit roundoffs of the total
// of the elements' magnitudes. Other combiners have the bounds of index order.
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"
#include "Frame.h"
#include "tilecore/Dialect/TileDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

/// Returns `tile` with `dim` as its columns.
static Tensor getRows(const Tensor &tile, unsigned dim) {
  return dim == 1 ? tile : tile.permute({1, 0});
}

/// Returns the element `index` of each segment of `length` along `dim`.
static Tensor getSegmentElements(const Tensor &tile, unsigned dim,
                                 int64_t length, int64_t index) {
  Tensor elements = tile.shift(index * tile.strides[dim]);
  elements.shape[dim] /= length;
  elements.strides[dim] *= length;
  return elements;
}

/// Returns the sum of the unit roundoffs of the ops of `combiner`, if it adds
/// floats and otherwise only multiplies and selects them. Returns 0 otherwise.
static double sumUnitRoundoffs(Block &combiner) {
  double sum = 0;
  bool hasAddition = false;
  for (Operation &op : combiner.without_terminator()) {
    if (isa<arith::AddFOp, arith::MulFOp, math::FmaOp>(op)) {
      hasAddition |= !isa<arith::MulFOp>(op);
      sum += getRoundingError(
          1, getFormat(cast<FloatType>(op.getResult(0).getType())));
    } else if (!isa<arith::SelectOp>(op) &&
               llvm::any_of(
                   llvm::concat<Value>(op.getOperands(), op.getResults()),
                   [](Value value) { return value.getType().isFloat(); })) {
      return 0;
    }
  }
  return hasAddition ? sum : 0;
}

/// Returns copies of `tiles`, which correspond to the sources of `op`. Calls
/// `update` with each float element, its tile's index, its row and its column.
static RuntimeValues
mapFloats(Operation *op, RuntimeValues tiles,
          function_ref<void(Number &, size_t, int64_t, int64_t)> update) {
  for (auto [index, tile] : llvm::enumerate(tiles)) {
    if (!getElementTypeOrSelf(op->getOperand(index)).isFloat())
      continue;
    Tensor copy = Tensor::create(std::get<Tensor>(tile).shape);
    assign(op, copy, std::get<Tensor>(tile));
    for (int64_t row : llvm::seq(copy.shape[0]))
      for (int64_t column : llvm::seq(copy.shape[1]))
        update(copy.at(row, column), index, row, column);
    tile = copy;
  }
  return tiles;
}

/// Applies the combiner of `op`. Empty `totals` mean that `elements` are first.
static RuntimeValues combine(Frame &frame, Operation *op, RuntimeValues totals,
                             const RuntimeValues &elements) {
  if (totals.empty())
    return elements;
  totals.append(elements);
  RuntimeValues next = frame.run(op->getRegion(0), totals);
  // A combiner may yield a constant.
  for (auto [total, element] : llvm::zip_equal(next, elements))
    total = std::get<Tensor>(total).broadcast(std::get<Tensor>(element).shape);
  return next;
}

/// Combines the elements of each segment of the sources of `op`. Calls `visit`
/// with each index, and with the totals before and after it.
static RuntimeValues accumulate(
    Frame &frame, Operation *op, unsigned dim, int64_t length, bool isReversed,
    function_ref<void(int64_t, const RuntimeValues &, const RuntimeValues &)>
        visit = nullptr) {
  double roundoff = sumUnitRoundoffs(op->getRegion(0).front());
  RuntimeValues totals, magnitudes, results;
  for (int64_t step : llvm::seq(length)) {
    int64_t index = isReversed ? length - 1 - step : step;
    RuntimeValues elements;
    for (const Tensor &source : frame.getTensors(op->getOperands()))
      elements.emplace_back(getSegmentElements(source, dim, length, index));
    RuntimeValues next = totals = combine(frame, op, totals, elements);
    if (roundoff != 0) {
      magnitudes =
          combine(frame, op, magnitudes,
                  mapFloats(op, elements, [](Number &element, auto...) {
                    element.real = std::abs(element.real);
                  }));
      next =
          mapFloats(op, totals,
                    [&](Number &total, size_t i, int64_t row, int64_t column) {
                      double magnitude =
                          std::get<Tensor>(magnitudes[i]).at(row, column).real;
                      if (std::isfinite(magnitude))
                        total.error += roundoff * double(step) * magnitude;
                    });
    }
    if (visit)
      visit(index, step == 0 ? next : results, next);
    results = next;
  }
  return results;
}

static void runScan(Frame &frame, ScanOp op) {
  unsigned dim = op.getDim();
  int64_t length = op.getSegmentLength();
  for (Value output : op.getOutputs())
    frame.set(output, Tensor::create(getTileShape(output)));
  accumulate(frame, op, dim, length, op.getReverse(),
             [&](int64_t index, const RuntimeValues &before,
                 const RuntimeValues &after) {
               for (auto [output, total] : llvm::zip_equal(
                        op.getOutputs(), op.getExclusive() ? before : after))
                 assign(op,
                        getSegmentElements(frame.getTensor(output), dim, length,
                                           index),
                        std::get<Tensor>(total));
             });
}

static void runSort(Frame &frame, SortOp op) {
  bool isReal = op.getSource().getType().getElementType().isFloat();
  auto isLess = [&](Number lhs, Number rhs) {
    if (op.getDescending())
      std::swap(lhs, rhs);
    return isReal ? !std::isnan(lhs.real) && !(lhs.real >= rhs.real)
                  : lhs.integer < rhs.integer;
  };
  for (Value result : op.getResults())
    frame.set(result, Tensor::create(getTileShape(result)));
  auto getTile = [&](Value tile) {
    return getRows(frame.getTensor(tile), op.getDim());
  };
  Tensor source = getTile(op.getSource()), values = getTile(op.getValues()),
         indices = getTile(op.getIndices());
  for (int64_t row : llvm::seq(source.shape[0])) {
    auto order = llvm::to_vector(llvm::seq(source.shape[1]));
    llvm::stable_sort(order, [&](int64_t lhs, int64_t rhs) {
      return isLess(source.at(row, lhs), source.at(row, rhs));
    });
    // No value moves further than the largest error, but any index may change.
    double error = 0;
    for (int64_t index : order)
      error = std::max(error, source.at(row, index).error);
    for (auto [column, index] : llvm::enumerate(order)) {
      (values.at(row, int64_t(column)) = source.at(row, index)).error = error;
      indices.at(row, int64_t(column)) =
          Number::ofInteger(index, error == 0 ? 0 : kInfinity);
    }
  }
}

static void runButterfly(Frame &frame, ButterflyOp op) {
  Tensor result = Tensor::create(op.getType().getShape());
  Tensor from = getRows(frame.getTensor(op.getSource()), op.getDim()),
         to = getRows(result, op.getDim());
  for (int64_t row : llvm::seq(to.shape[0]))
    for (int64_t column : llvm::seq(to.shape[1]))
      to.at(row, column) = from.at(row, column ^ int64_t(op.getMask()));
  frame.set(op, result);
}

bool tilecore::interpreter::runScanOp(Frame &frame, Operation *op) {
  bool isHandled = true;
  TypeSwitch<Operation *>(op)
      .Case([&](GenericReduceOp op) {
        unsigned dim = op.getDim();
        int64_t length = getTileShape(op.getSources()[0])[dim] /
                         getTileShape(op.getOutputs()[0])[dim];
        frame.setAll(op.getOutputs(),
                     accumulate(frame, op, dim, length, /*isReversed=*/false));
      })
      .Case([&](ScanOp op) { runScan(frame, op); })
      .Case([&](SortOp op) { runSort(frame, op); })
      .Case([&](ButterflyOp op) { runButterfly(frame, op); })
      .Default([&](Operation *) { isHandled = false; });
  return isHandled;
}
