//===- MatmulLaunches.cpp - Launches with contractions --------------------===//
//
// With split-K, for a result that has too few tiles to fill the GPU, each block
// writes a partial accumulator to workspace. A second launch reduces the
// partials in a fixed order, and computes the epilogue.
//
//===----------------------------------------------------------------------===//

#include "../Emit/Launches.h"
#include "../Grouped/GroupedBuilder.h"
#include "../Import/UnsupportedOps.h"
#include "ScaleChecks.h"
#include "ScaledMatmul.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/Utils.h"

#include "tilecore/Layout/Access.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore;

/// Each thread of the split-K reduction reads one vector of each partial.
static const Coord kSplitReductionTile(4, 128);

/// Clamping the origin of a tile with fewer rows is not profitable.
static constexpr int64_t kMinRowsForClampedOrigin = 64;

namespace {
/// A block's range of K: split `index` of `count`.
struct KSplit {
  ExprValue index, count;
};

class MatmulBuilder : LaunchBuilder {
public:
  MatmulBuilder(const LaunchBuilder &base, const Target &target)
      : LaunchBuilder(base), target(target) {}

  void build(const TileRequest &request);

private:
  /// The origin of a tile within the bounds, and the end of the rows that it
  /// stores.
  struct Placement {
    SmallVector<Value> origin;
    /// Null if the tile stores all its rows.
    ExprValue end;
  };

  unsigned getLhsIndex(const FusedReduction &matmul) const;
  ScaledMatmulLike getScaledOp(const FusedReduction &matmul) const;
  /// Returns true if a matmul is scaled. Tile origins must then be multiples of
  /// the tile sizes.
  bool hasScales() const {
    return llvm::any_of(plan.reductions, [&](const FusedReduction &matmul) {
      return getScaledOp(matmul);
    });
  }
  /// Returns null unless each K step of `matmul` has an accumulator of its own.
  DenseF32ArrayAttr getPromotionWeights(const FusedReduction &matmul) const {
    Value tensor = analysis.getLeaf(matmul.leaf)->element.tensor;
    return tensor.getDefiningOp()->getAttrOfType<DenseF32ArrayAttr>(
        kPromotedAttrName);
  }
  ScaledTile getScaledTile(const FusedReduction &matmul,
                           const TileEmitter &tile);
  Operation *findAccumulatorAddition(const FusedReduction &matmul,
                                     const TileEmitter &tile) const;
  ExprValue countSteps(const FusedReduction &matmul, int64_t tileK);
  Value getOperand(const FusedReduction &matmul, const TileEmitter &tile,
                   Span::Dimension tileDim, ExprValue step, int64_t tileK);
  Value buildKStep(const FusedReduction &matmul, const TileEmitter &tile,
                   int64_t tileK, ExprValue step, Value accumulator);
  SmallVector<ArrayRef<FusedReduction>> groupByKLoop() const;
  ValueRange buildKLoop(ArrayRef<FusedReduction> matmuls,
                        const TileEmitter &tile, int64_t tileK, Value init,
                        KSplit split);
  ExprValue applyOuterScales(const FusedReduction &matmul,
                             const TileEmitter &tile, Value accumulator);

  Value transposeView(Value view);
  void transpose();
  MatmulProblem getProblem();
  ExprValue shouldLoadUnaligned();
  Placement clampOrigin(ValueRange origin, const TileConfig &config);
  Value clampRows(Value view, ExprValue end);
  LaunchOp launchUnsplit(const TileConfig &config);
  Value allocatePartials(const FusedReduction &matmul, ExprValue count);
  void launchSplitK(const TileConfig &config, ExprValue count,
                    SmallVector<Value> partials);
  void launchSplitReduction(ArrayRef<Value> partials);
  void launchSelectedTile(const TileRequest &request, ExprValue guard);

  SmallVector<Value> getBounds() const;
  SmallVector<Value> toResultOrigin(ValueRange origin) const;

  const Target &target;
  DenseMap<Operation *, std::array<Value, 2>> scaleViews;
  /// The launch covers `rowCount` rows starting at `firstRow`.
  ExprValue firstRow, rowCount;
  /// The index of the row loop, counted from the end of `loops`.
  size_t rowsFromEnd = 2;
};
} // namespace

//===----------------------------------------------------------------------===//
// One tile
//===----------------------------------------------------------------------===//

/// Returns the index of the operand of `matmul` that is the MMA's A.
unsigned MatmulBuilder::getLhsIndex(const FusedReduction &matmul) const {
  return matmul.matchesTileLoops(0, loops.end()[-2], loops.back()) ? 0 : 1;
}

ScaledMatmulLike
MatmulBuilder::getScaledOp(const FusedReduction &matmul) const {
  Value tensor = analysis.getLeaf(matmul.leaf)->element.tensor;
  return tensor.getDefiningOp<ScaledMatmulLike>();
}

ScaledTile MatmulBuilder::getScaledTile(const FusedReduction &matmul,
                                        const TileEmitter &tile) {
  const Polynomials &index = analysis.getLeaf(matmul.leaf)->element.index;
  bool iteratesBatches = index.size() == 3 && index[0] != 0;
  return {getScaledOp(matmul),
          materializer,
          target,
          scaleViews.at(getScaledOp(matmul)),
          tile.shape,
          {{{b, tile.spans.end()[-2].start}, {b, tile.spans.back().start}}},
          {b, iteratesBatches ? tile.spans.front().start : b.createI32(0)},
          getLhsIndex(matmul) != 0};
}

/// Returns the only user of `matmul` if it adds a full tile that is computable
/// before the K loop, and null otherwise.
Operation *
MatmulBuilder::findAccumulatorAddition(const FusedReduction &matmul,
                                       const TileEmitter &tile) const {
  auto users = llvm::filter_to_vector(
      IndexAnalysis::getSubexpressions(plan.expr), [&](Value subexpr) {
        return llvm::is_contained(IndexAnalysis::getOperands(subexpr),
                                  matmul.leaf);
      });
  Operation *op = users.size() == 1 ? users[0].getDefiningOp() : nullptr;
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(op) ||
      matmul.body.operands.empty() || matmul.body.scale != 1)
    return nullptr;
  Value addend = op->getOperand(op->getOperand(0) == matmul.leaf);
  Axes freeAxes = analysis.getFreeAxes(addend);
  bool isAvailable = llvm::none_of(
      IndexAnalysis::getSubexpressions(addend), [&](Value subexpr) {
        return analysis.isReductionLeaf(subexpr) &&
               !tile.emittedValues.contains(subexpr);
      });
  return isAvailable && loops.back().iteratesAnyOf(freeAxes) &&
                 loops.end()[-2].iteratesAnyOf(freeAxes)
             ? op
             : nullptr;
}

/// Returns the trip count of the K loop, which flattens all reduction loops and
/// tiles the last by `tileK`.
ExprValue MatmulBuilder::countSteps(const FusedReduction &matmul,
                                    int64_t tileK) {
  if (ScaledMatmulLike op = getScaledOp(matmul))
    return ceilDiv(getKExtent(b, materializer, op), tileK);
  ExprValue steps = ceilDiv({b, host.getSize(matmul.loops.back().size)}, tileK);
  for (const Loop &loop : ArrayRef(matmul.loops).drop_back())
    steps = steps * ExprValue(b, host.getSize(loop.size));
  return steps;
}

Value MatmulBuilder::getOperand(const FusedReduction &matmul,
                                const TileEmitter &tile,
                                Span::Dimension tileDim, ExprValue step,
                                int64_t tileK) {
  TileEmitter operand(analysis, host, materializer, b);
  operand.shape = tile.shape;
  operand.shape[tileDim] = tileK;
  operand.spans = tile.spans;
  size_t kSpanIndex = operand.spans.size() + tileDim - 2;
  if (matmul.loops.size() > 1) {
    ExprValue steps =
        ceilDiv({b, host.getSize(matmul.loops.back().size)}, tileK);
    steps = maximum(steps, 1);
    ExprValue outerStep = step / steps;
    step = step % steps;
    for (const Loop &loop : llvm::reverse(ArrayRef(matmul.loops).drop_back())) {
      ExprValue size = maximum({b, host.getSize(loop.size)}, 1);
      operand.spans.push_back({loop, outerStep % size});
      outerStep = outerStep / size;
    }
  }
  operand.spans[kSpanIndex] = {matmul.loops.back(), step * tileK, tileDim};
  Value operandExpr =
      matmul.body.operands[getLhsIndex(matmul) ^ (tileDim == Span::Rows)];
  return operand.emitPadded(operandExpr, tileDim,
                            b.getZeroAttr(operandExpr.getType()));
}

/// Returns the weight of `step`. Each of `weights` has an equal share of the
/// `stepCount` steps.
static ExprValue selectWeight(TileBuilder &b, ArrayRef<float> weights,
                              ExprValue step, ExprValue stepCount) {
  auto createWeight = [&](float weight) {
    return ExprValue(b,
                     arith::ConstantOp::create(b, b.getF32FloatAttr(weight)));
  };
  ExprValue share = stepCount / std::ssize(weights),
            selected = createWeight(weights.front());
  for (int64_t i : llvm::seq<int64_t>(1, std::ssize(weights)))
    selected = (step < share * i).select(selected, createWeight(weights[i]));
  return selected;
}

Value MatmulBuilder::buildKStep(const FusedReduction &matmul,
                                const TileEmitter &tile, int64_t tileK,
                                ExprValue step, Value accumulator) {
  b.setLoc(matmul.leaf.getLoc());
  if (getScaledOp(matmul))
    return getScaledTile(matmul, tile).accumulate(b, accumulator, step, tileK);
  Value rows = getOperand(matmul, tile, Span::Columns, step, tileK);
  Value columns = getOperand(matmul, tile, Span::Rows, step, tileK);
  DenseF32ArrayAttr weights = getPromotionWeights(matmul);
  if (!weights)
    return MmaOp::create(b, rows, columns, accumulator);
  Value zeros = b.createZeros(cast<RankedTensorType>(accumulator.getType()));
  ExprValue product(b, MmaOp::create(b, rows, columns, zeros));
  return product * selectWeight(b, weights, step, countSteps(matmul, tileK)) +
         ExprValue(b, accumulator);
}

/// Returns the matmuls of each K loop. Those that share a loop load a common
/// operand once, and keep all their stages in flight together.
SmallVector<ArrayRef<FusedReduction>> MatmulBuilder::groupByKLoop() const {
  ArrayRef<FusedReduction> matmuls = plan.reductions;
  auto getExtents = [](const FusedReduction &matmul) {
    return llvm::map_to_vector(matmul.loops, std::mem_fn(&Loop::size));
  };
  bool haveEqualSteps = true, shareOperand = false;
  DenseMap<Value, const FusedReduction *> readers;
  for (const FusedReduction &matmul : matmuls) {
    haveEqualSteps &= !getScaledOp(matmul) && !getPromotionWeights(matmul) &&
                      getExtents(matmul) == getExtents(matmuls.front());
    for (Value operand : matmul.body.operands)
      if (const Element *origin = analysis.getOrigin(operand))
        shareOperand |=
            readers.try_emplace(origin->tensor, &matmul).first->second !=
            &matmul;
  }
  // Without a copy engine, each operand in flight takes registers.
  if (haveEqualSteps && (target.hasTma() || shareOperand))
    return {matmuls};
  return llvm::map_to_vector(
      matmuls, [](const FusedReduction &matmul) { return ArrayRef(matmul); });
}

/// Builds one K loop and returns the accumulator of each of `matmuls`. A null
/// `init` means zeros, and an empty `split` means all of K.
ValueRange MatmulBuilder::buildKLoop(ArrayRef<FusedReduction> matmuls,
                                     const TileEmitter &tile, int64_t tileK,
                                     Value init, KSplit split) {
  const FusedReduction &leader = matmuls.front();
  b.setLoc(leader.leaf.getLoc());
  if (getScaledOp(leader))
    assertScaleSigns(b, getScaledTile(leader, tile), tileK);
  ExprValue first = ExprValue::createI32(b, 0), end = countSteps(leader, tileK);
  if (split.count) {
    ExprValue stepsPerSplit = ceilDiv(end, split.count);
    first = split.index * stepsPerSplit;
    end = minimum(first + stepsPerSplit, end);
  }
  auto inits = llvm::map_to_vector(matmuls, [&](const FusedReduction &matmul) {
    return init ? init
                : b.createZeros(
                      RankedTensorType::get(tile.shape, matmul.leaf.getType()));
  });
  auto loop = scf::ForOp::create(b, first, end, b.createI32(1), inits);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> next;
  for (auto [matmul, accumulator] :
       llvm::zip_equal(matmuls, loop.getRegionIterArgs()))
    next.push_back(buildKStep(matmul, tile, tileK, {b, loop.getInductionVar()},
                              accumulator));
  scf::YieldOp::create(b, next);
  return loop.getResults();
}

/// Applies the scales that are invariant in K to `accumulator`.
ExprValue MatmulBuilder::applyOuterScales(const FusedReduction &matmul,
                                          const TileEmitter &tile,
                                          Value accumulator) {
  ExprValue value(b, accumulator);
  if (getScaledOp(matmul))
    return getScaledTile(matmul, tile).applyOuterScales(b, value);
  return matmul.body.scale == 1 ? value : value * matmul.body.scale;
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

Value MatmulBuilder::transposeView(Value view) {
  auto order = llvm::to_vector(
      llvm::seq<int64_t>(cast<ViewType>(view.getType()).getRank()));
  std::swap(order.end()[-2], order.back());
  return b.permute(view, order);
}

/// Swaps the M and N dimensions.
void MatmulBuilder::transpose() {
  std::swap(loops.end()[-2], loops.back());
  result = transposeView(result);
  rowsFromEnd = 3 - rowsFromEnd;
}

SmallVector<Value> MatmulBuilder::getBounds() const {
  SmallVector<Value> bounds = getSizes();
  if (rowCount)
    bounds[bounds.size() - rowsFromEnd] = rowCount;
  return bounds;
}

/// Converts `origin` from launch coordinates to result coordinates.
SmallVector<Value> MatmulBuilder::toResultOrigin(ValueRange origin) const {
  SmallVector<Value> shifted = origin.take_back(loops.size());
  if (Value &row = shifted[shifted.size() - rowsFromEnd]; firstRow)
    row = ExprValue(b, row) + firstRow;
  return shifted;
}

/// TMA is slow on out-of-bounds rows, so this clamps `origin` for the last
/// tiles to end at the last row. The preceding tiles store only the rows before
/// the clamped origin.
MatmulBuilder::Placement MatmulBuilder::clampOrigin(ValueRange origin,
                                                    const TileConfig &config) {
  Placement placement{origin};
  int64_t rows = rowsFromEnd == 1 ? config.n : config.m;
  ExprValue size(b, getBounds()[loops.size() - rowsFromEnd]);
  std::optional<int64_t> staticSize = getConstantIntValue(Value(size));
  auto isResult = [&](Value read) {
    return plan.getAccess(read).buffer.view == plan.result.buffer.view;
  };

  if (!target.hasTma() || rows < kMinRowsForClampedOrigin ||
      (staticSize &&
       (*staticSize < rows || (rows - *staticSize % rows) % rows < rows / 4)) ||
      llvm::any_of(plan.getReads(), isResult) || hasScales() ||
      getViewType(result.getType()).getContiguousDim() + rowsFromEnd ==
          loops.size())
    return placement;

  // Operands that are contiguous along the rows stay aligned.
  int64_t vectorWidth = kVectorBytes / 2;
  for (Value read : plan.getReads())
    if (getElementBytes(getStorageType(read.getType())) == 1)
      vectorWidth = kVectorBytes;
  ExprValue last = ceilDiv(maximum(size - rows, 0), vectorWidth) * vectorWidth;
  // A partial store is slower too, so a few out-of-bounds rows are left
  // unclamped.
  ExprValue missingRows = ceilDiv(size, rows) * rows - size;
  last = (missingRows < rows / 4)
             .select(ExprValue::createI32(b, kOutOfBoundsCoordinate), last);
  Value &first = placement.origin[origin.size() - rowsFromEnd];
  ExprValue unclamped(b, first);
  first = minimum(unclamped, last);

  placement.end = (unclamped < last).select(minimum(last, size), size);
  return placement;
}

Value MatmulBuilder::clampRows(Value view, ExprValue end) {
  unsigned rank = getViewType(view.getType()).getRank();
  return ShrinkOp::create(b, view, rank - rowsFromEnd, end);
}

LaunchOp MatmulBuilder::launchUnsplit(const TileConfig &config) {
  if (config.swapped)
    transpose();
  Coord shape(config.m, config.n);
  LaunchOp launch =
      b.createTiledLaunch(getBounds(), shape, [&](ValueRange tileOrigin) {
        Placement placement = clampOrigin(tileOrigin, config);
        TileEmitter tile =
            createTileEmitter(toResultOrigin(placement.origin), shape);
        for (ArrayRef<FusedReduction> matmuls : groupByKLoop()) {
          // Accumulators in registers leave no registers for the addend, so it
          // initializes the accumulator.
          Operation *addition = !target.hasAsyncMma() && matmuls.size() == 1
                                    ? findAccumulatorAddition(matmuls[0], tile)
                                    : nullptr;
          Value init;
          if (addition)
            init = tile.emit(addition->getOperand(addition->getOperand(0) ==
                                                  matmuls[0].leaf))
                       .broadcastTo(shape);
          for (auto [matmul, accumulator] : llvm::zip_equal(
                   matmuls, buildKLoop(matmuls, tile, config.k, init, {}))) {
            ExprValue scaled = applyOuterScales(matmul, tile, accumulator);
            tile.emittedValues[matmul.leaf] = scaled;
            if (addition)
              tile.emittedValues[addition->getResult(0)] = scaled;
          }
        }
        if (placement.end)
          result = clampRows(result, firstRow ? placement.end + firstRow
                                              : placement.end);
        storeResultTile(tile);
      });
  applyTileConfig(launch, config);
  return launch;
}

/// Allocates workspace for `count` partial accumulators, with aligned rows.
Value MatmulBuilder::allocatePartials(const FusedReduction &matmul,
                                      ExprValue count) {
  SmallVector<Value> sizes{count};
  for (Value size : getBounds())
    sizes.push_back(maximum({b, size}, 1));
  int64_t vectorWidth = kVectorBytes / getElementBytes(matmul.leaf.getType());
  sizes.back() = ceilDiv({b, sizes.back()}, vectorWidth) * vectorWidth;
  return b.allocate(
      ViewType::getGlobal(
          SmallVector<int64_t>(sizes.size(), ShapedType::kDynamic),
          matmul.leaf.getType(), sizes.size() - 1),
      sizes);
}

void MatmulBuilder::launchSplitK(const TileConfig &config, ExprValue count,
                                 SmallVector<Value> partials) {
  if (config.swapped) {
    transpose();
    for (Value &view : partials)
      view = transposeView(view);
  }
  SmallVector<Value> bounds{count};
  bounds.append(getBounds());
  Coord shape(config.m, config.n);
  LaunchOp launch =
      b.createTiledLaunch(bounds, shape, [&](ValueRange tileOrigin) {
        Placement placement = clampOrigin(tileOrigin, config);
        TileEmitter tile =
            createTileEmitter(toResultOrigin(placement.origin), shape);
        const Value *view = partials.begin();
        for (ArrayRef<FusedReduction> matmuls : groupByKLoop()) {
          for (Value partial : buildKLoop(matmuls, tile, config.k, Value(),
                                          {{b, tileOrigin[0]}, count})) {
            StoreOp::create(b, partial,
                            placement.end ? clampRows(*view, placement.end)
                                          : *view,
                            placement.origin);
            ++view;
          }
        }
      });
  applyTileConfig(launch, config);
}

/// Builds the launch that reduces `partials` and computes the epilogue. All
/// loads are issued together; those past the split count read zeros.
void MatmulBuilder::launchSplitReduction(ArrayRef<Value> partials) {
  b.createTiledLaunch(
      getBounds(), kSplitReductionTile, [&](ValueRange tileOrigin) {
        TileEmitter tile =
            createTileEmitter(toResultOrigin(tileOrigin), kSplitReductionTile);
        for (auto [matmul, view] : llvm::zip_equal(plan.reductions, partials)) {
          auto type =
              RankedTensorType::get(kSplitReductionTile, matmul.leaf.getType());
          SmallVector<ExprValue> loaded;
          for (int64_t split : llvm::seq(kMaxSplitCount)) {
            SmallVector<Value> origin{b.createI32(split)};
            llvm::append_range(origin, tileOrigin);
            loaded.emplace_back(b, LoadOp::create(b, type, view, origin));
          }
          ExprValue total = loaded.front();
          for (ExprValue value : llvm::drop_begin(loaded))
            total = total + value;
          tile.emittedValues[matmul.leaf] =
              applyOuterScales(matmul, tile, total);
        }
        storeResultTile(tile);
      });
}

MatmulProblem MatmulBuilder::getProblem() {
  auto conversion = plan.expr.getDefiningOp<arith::TruncFOp>();
  Value unconverted = conversion ? Value(conversion.getIn()) : plan.expr;
  MatmulProblem problem{
      .sizes = getSizes(),
      .hasEpilogue = unconverted != plan.reductions.front().leaf || hasScales(),
      .canSplit = loops.size() < ViewType::kMaxRank,
      .canSplitTailWave = !hasScales()};
  problem.hasEpilogueTileLoad = llvm::any_of(plan.getReads(), [&](Value read) {
    Axes freeAxes = analysis.getFreeAxes(read);
    return loops.back().iteratesAnyOf(freeAxes) &&
           loops.end()[-2].iteratesAnyOf(freeAxes);
  });
  for (const FusedReduction &matmul : plan.reductions) {
    unsigned lhs = getLhsIndex(matmul);
    ScaledMatmulLike op = getScaledOp(matmul);
    problem.matmuls.push_back(
        op ? MmaSignature::get(op, target)
           : MmaSignature::get(matmul.body.operands[lhs].getType(),
                               matmul.body.operands[1 - lhs].getType(),
                               matmul.leaf.getType()));
    problem.kExtents.push_back(countSteps(matmul, /*tileK=*/1));
    // The second accumulator takes the registers of another matmul.
    if (getPromotionWeights(matmul)) {
      problem.matmuls.push_back(problem.matmuls.back());
      problem.kExtents.push_back(ExprValue::createI32(b, 0));
    }
    auto isContiguous = [&](unsigned index, const Loop &loop) {
      return !op && analysis.isLeaf(matmul.body.operands[index], Leaf::Read) &&
             plan.getAccess(matmul.body.operands[index])
                 .isContiguousInAny(loop);
    };
    problem.hasComputedOperand |=
        !op && !llvm::all_of(matmul.body.operands, [&](Value operand) {
          return analysis.isLeaf(operand, Leaf::Read);
        });
    problem.isLhsMMajor |= isContiguous(lhs, loops.end()[-2]);
    problem.isRhsNMajor |= isContiguous(1 - lhs, loops.back());
  }
  return problem;
}

/// Returns the condition for loading an unaligned B in place. Repacking moves B
/// three times, which a small M cannot amortize.
ExprValue MatmulBuilder::shouldLoadUnaligned() {
  constexpr int64_t kMinColumns = 8192;
  ExprValue falseValue = ExprValue::createI32(b, 0) > 0;
  const FusedReduction &matmul = plan.reductions.front();
  if (plan.reductions.size() != 1 || matmul.loops.size() != 1 ||
      getScaledOp(matmul))
    return falseValue;
  Value operandExpr = matmul.body.operands[1 - getLhsIndex(matmul)];
  if (!analysis.isLeaf(operandExpr, Leaf::Read) ||
      getElementBytes(operandExpr.getType()) != 2)
    return falseValue;
  SmallVector<Value> sizes = getSizes();
  TileEmitter operand = createTileEmitter(sizes, {});
  operand.spans.end()[-2] = {matmul.loops.back(), Value(), Span::Rows};
  Value view = operand.getView(analysis.getLeaf(operandExpr)->element);
  if (!view)
    return falseValue;
  ExprValue isAligned(b, b.createOrFold<IsAlignedOp>(view));
  return equals(isAligned, 0) &
         (ExprValue(b, sizes.end()[-2]) <
          target.tiles->unaligned.back().n + 1) &
         (ExprValue(b, sizes.back()) >= kMinColumns);
}

void MatmulBuilder::build(const TileRequest &request) {
  for (const FusedReduction &matmul : plan.reductions)
    if (ScaledMatmulLike op = getScaledOp(matmul))
      scaleViews[op] =
          prepareScales(b, materializer, op, target, request.forced);
  auto launchUnaligned = [&](const TileConfig &config) {
    LaunchOp launch = MatmulBuilder(*this).launchUnsplit(config);
    Operation *load = collectOps<MmaOp>(launch).front().getA().getDefiningOp();
    setScheduleField(load, &OpSchedule::engine, TransferEngine::Threads);
  };

  if (request.forced.m != 0 || request.splitCount != 0)
    return launchSelectedTile(request, ExprValue::createI32(b, 1) > 0);
  ExprValue unaligned = shouldLoadUnaligned();
  MatmulBuilder(*this).launchSelectedTile(request, equals(unaligned, 0));
  b.createIf(unaligned, [&] {
    ExprValue rows(b, getSizes().end()[-2]);
    int64_t minRows = 0;
    for (const TileConfig &config : target.tiles->unaligned) {
      b.createIf((rows >= minRows) & (rows < config.n + 1),
                 [&] { launchUnaligned(config); });
      minRows = config.n + 1;
    }
  });
}

void MatmulBuilder::launchSelectedTile(const TileRequest &request,
                                       ExprValue guard) {
  // Tile selection requires the operands of a scaled matmul in their original
  // order.
  MatmulBuilder ordered = *this;
  if (getScaledOp(plan.reductions.back()) &&
      getLhsIndex(plan.reductions.back()) != 0)
    ordered.transpose();
  TileSelection selection =
      selectTile(b, target, request, ordered.getProblem());
  auto isSelected = [&](size_t index) {
    return equals(selection.index, index);
  };
  ExprValue hasTailLaunch = selection.firstRow > 0,
            rows(b, getSizes().end()[-2]);
  bool mayHaveTailLaunch = !matchPattern(hasTailLaunch, m_Zero());
  ExprValue usesSplitK = ExprValue::createI32(b, 0) > 0;
  for (auto [index, tile] : llvm::enumerate(selection.tiles))
    if (tile.splitK)
      usesSplitK = isSelected(index) | usesSplitK;
  MatmulBuilder fullWaves = ordered;
  if (mayHaveTailLaunch) {
    fullWaves.rowCount = hasTailLaunch.select(selection.firstRow, rows);
    firstRow = ordered.firstRow = selection.firstRow;
    rowCount = ordered.rowCount = rows - firstRow;
  }
  // Allocated outside the branches, the workspace can be shared with other
  // launches.
  SmallVector<Value> partials;
  if (!matchPattern(usesSplitK, m_Zero()))
    for (const FusedReduction &matmul : plan.reductions)
      partials.push_back(
          allocatePartials(matmul, (usesSplitK & guard)
                                       .select(selection.splitCount,
                                               ExprValue::createI32(b, 0))));

  auto launchSplit = [&] {
    for (Value &view : partials)
      view = assumeAligned(b, view);
    for (size_t i : llvm::seq(selection.tiles.size())) {
      TileConfig config = selection.tiles[i];
      config.swapped ^= ordered.result != result;
      if (config.splitK)
        b.createIf(isSelected(i), [&] {
          MatmulBuilder(*this).launchSplitK(config, selection.splitCount,
                                            partials);
        });
    }
    launchSplitReduction(partials);
  };
  b.createIf(guard, [&] {
    for (size_t i : llvm::seq(selection.tiles.size()))
      if (!selection.tiles[i].splitK)
        b.createIf(i == 0 ? isSelected(i) | hasTailLaunch : isSelected(i), [&] {
          MatmulBuilder(i == 0 ? fullWaves : ordered)
              .launchUnsplit(selection.tiles[i]);
        });
    b.createIf(usesSplitK, launchSplit);
  });
}

void LaunchBuilder::buildMatmuls(const Target &target,
                                 const TileRequest &request) {
  llvm::TypeSwitch<Operation *>(
      analysis.getLeaf(plan.reductions[0].leaf)->element.tensor.getDefiningOp())
      .Case<GroupedMatmulOp, GroupedKMatmulOp>(
          [&](auto op) { buildGroupedMatmul(*this, op, target, request); })
      .Default(
          [&](Operation *) { MatmulBuilder(*this, target).build(request); });
}
