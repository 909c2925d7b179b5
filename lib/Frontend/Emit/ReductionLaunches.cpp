//===- ReductionLaunches.cpp - Launches with reductions -------------------===//
//
// A block computes the reductions of its rows, and then their results. If long
// rows give too few blocks, each pass over them is a launch that writes partial
// results, which the later launches combine in a fixed order.
//
//===----------------------------------------------------------------------===//

#include "RowLaunches.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// Independent reductions over loops of equal sizes, which share a loop.
using Pass = SmallVector<const FusedReduction *, 2>;

class ReductionBuilder : RowLaunchBuilder {
public:
  ReductionBuilder(const LaunchBuilder &base, const Target &target)
      : RowLaunchBuilder(base), target(target) {}

  void build(const TileRequest &request);

private:
  void formPasses();
  void chooseMatvecTile();
  Reduction getMatch(const FusedReduction &reduction) const {
    return *Reduction::match(analysis.getLeaf(reduction.leaf)->element.tensor);
  }
  ExprValue createIdentity(const FusedReduction &reduction);
  Value accumulate(const FusedReduction &reduction, TileEmitter &chunk,
                   Value accumulator);
  ExprValue reduceColumns(const FusedReduction &reduction, Value tile);
  SmallVector<ExprValue> buildPass(const Pass &pass, TileEmitter rows,
                                   ExprValue first, ExprValue end);
  ExprValue buildSequential(const FusedReduction &reduction,
                            const TileEmitter &rows);
  void prefetchMatrices(const TileEmitter &rows);
  void launchUnsplit();

  ExprValue countRowBlocks();
  ExprValue chooseSplitCount();
  ExprValue getPartialsRow(const TileEmitter &rows);
  void combinePartials(TileEmitter &rows, ArrayRef<Pass> finished);
  void allocatePartials();
  void launchSplit();

  const Target &target;
  SmallVector<Pass> passes;
  ExprValue splitCount;
  /// A row for each row of the blocks, and a column for each split.
  DenseMap<const FusedReduction *, Value> partials;
};
} // namespace

//===----------------------------------------------------------------------===//
// One block
//===----------------------------------------------------------------------===//

void ReductionBuilder::formPasses() {
  auto getExtents = [](const FusedReduction &reduction) {
    return llvm::map_to_vector(reduction.loops, std::mem_fn(&Loop::size));
  };
  const Loop &rows = loops.end()[-2];
  DenseMap<Value, size_t> passIndices;
  for (const FusedReduction &reduction : plan.reductions) {
    size_t index = 0;
    for (Value operand : reduction.body.operands)
      for (Value subexpr : IndexAnalysis::getSubexpressions(operand))
        if (passIndices.contains(subexpr))
          index = std::max(index, passIndices[subexpr] + 1);
    while (index < passes.size() &&
           (getExtents(*passes[index][0]) != getExtents(reduction) ||
            rows.iteratesAnyOf(passes[index][0]->freeAxes[0]) !=
                rows.iteratesAnyOf(reduction.freeAxes[0])))
      ++index;
    passes.resize(std::max(passes.size(), index + 1));
    passes[index].push_back(&reduction);
    passIndices[reduction.leaf] = index;
  }
}

/// Taller tiles repeat less work on the vectors, but there must be enough
/// blocks to keep memory busy.
void ReductionBuilder::chooseMatvecTile() {
  // Chosen with the timing model, for decoder layers.
  constexpr int64_t kMaxHeight = 8, kMinBlocksPerMultiprocessor = 2,
                    kAccumulatorElements = 4096, kMinWidth = 128;
  int64_t rowCount = 1;
  for (const Loop &loop : loops)
    rowCount = std::min(rowCount * loop.size.getConstant().value_or(kMaxSize),
                        kMaxSize);
  auto accumulatorCount = int64_t(llvm::PowerOf2Ceil(passes.back().size()));
  height = getCoveringExtent(
      loops.end()[-2], 1,
      std::clamp<int64_t>(int64_t(std::bit_floor(
                              uint64_t(rowCount / (kMinBlocksPerMultiprocessor *
                                                   target.multiprocessors)))),
                          1, kMaxHeight));
  maxWidth = maxDynamicWidth =
      std::clamp<int64_t>(kAccumulatorElements / accumulatorCount / height,
                          kMinWidth, kRowTileElements);
}

ExprValue ReductionBuilder::createIdentity(const FusedReduction &reduction) {
  return {b, arith::ConstantOp::create(
                 b, getMatch(reduction).getIdentity(reduction.leaf.getType()))};
}

/// Returns `accumulator`, which may be null, combined with the terms of
/// `chunk`.
Value ReductionBuilder::accumulate(const FusedReduction &reduction,
                                   TileEmitter &chunk, Value accumulator) {
  if (reduction.body.matrixIndex) {
    auto factors = llvm::map_to_vector(reduction.body.operands, [&](Value x) {
      return chunk.emitPadded(x, Span::Columns, b.getZeroAttr(x.getType()))
          .widen();
    });
    return accumulator ? Value(math::FmaOp::create(b, factors[0], factors[1],
                                                   accumulator))
                       : Value(factors[0] * factors[1]);
  }
  Reduction matched = getMatch(reduction);
  Value term = chunk.emitPadded(reduction.body.operands[0], Span::Columns,
                                matched.getIdentity(reduction.leaf.getType()));
  return accumulator ? applyCombiner(b, matched.combiner, accumulator, term)
                     : term;
}

ExprValue ReductionBuilder::reduceColumns(const FusedReduction &reduction,
                                          Value tile) {
  Reduction matched = getMatch(reduction);
  auto negate = [&](Value value) {
    return ExprValue(b, isa<arith::MinNumFOp>(matched.combiner)
                            ? arith::NegFOp::create(b, value)
                            : value);
  };
  if (std::optional<ReduceKind> kind = matched.getKind())
    return negate(negate(tile).reduce(*kind, 1));
  Type element = reduction.leaf.getType();
  auto op = GenericReduceOp::create(
      b, RankedTensorType::get({getTileShape(tile)[0], 1}, element), tile, 1,
      /*commutative=*/true);
  buildCombinerRegion(op.getCombiner(), matched.combiner, element);
  return {b, op.getResult(0)};
}

/// Reduces the chunks from `first` to `end`. Each thread accumulates its
/// elements of all chunks, and one cross-thread reduction follows.
SmallVector<ExprValue> ReductionBuilder::buildPass(const Pass &pass,
                                                   TileEmitter rows,
                                                   ExprValue first,
                                                   ExprValue end) {
  Values inits;
  for (const FusedReduction *reduction : pass)
    inits.push_back(createIdentity(*reduction)
                        .broadcastTo({rows.shape[0],
                                      chooseWidth(reduction->loops.back())}));
  auto buildStep = [&](ExprValue step, ValueRange carried) {
    Values next;
    for (auto [reduction, accumulator, init] :
         llvm::zip_equal(pass, carried, inits)) {
      TileEmitter chunk = getChunk(rows, reduction->loops, step);
      next.push_back(accumulate(*reduction, chunk,
                                accumulator == init ? Value() : accumulator));
    }
    return next;
  };
  SmallVector<ExprValue> results;
  for (auto [reduction, tile] :
       llvm::zip_equal(pass, buildSteps(first, end, inits, buildStep))) {
    ExprValue reduced = reduceColumns(*reduction, tile);
    double scale = reduction->body.scale;
    results.push_back(scale == 1 ? reduced : reduced * scale);
  }
  return results;
}

/// Runs the body of `reduction` for one index after another, in each row.
ExprValue ReductionBuilder::buildSequential(const FusedReduction &reduction,
                                            const TileEmitter &rows) {
  ArrayRef<Value> carriedLeaves = reduction.body.carried,
                  operands = reduction.body.operands;
  auto emitAll = [&](TileEmitter tile, ArrayRef<Value> exprs) {
    return llvm::map_to_vector(exprs, [&](Value expr) -> Value {
      ExprValue value = tile.emit(expr);
      return (expr.getType().isIndex() ? value.widen() : value)
          .broadcastTo(rows.shape);
    });
  };
  auto buildStep = [&](ExprValue step, ValueRange carried) {
    TileEmitter tile = getChunk(rows, reduction.loops, step);
    tile.spans.back().tileDim = Span::Unspanned;
    for (auto [leaf, value] : llvm::zip_equal(carriedLeaves, carried))
      tile.emittedValues[leaf] = {b, value};
    return emitAll(tile, operands.take_front(carriedLeaves.size()));
  };
  Values results = buildSteps(
      ExprValue::createI32(b, 0), countSteps(reduction.loops),
      emitAll(rows, operands.drop_front(carriedLeaves.size())), buildStep);
  auto tensor =
      cast<OpResult>(analysis.getLeaf(reduction.leaf)->element.tensor);
  return {b, results[tensor.getResultNumber()]};
}

/// Keeps memory busy until the previous kernel has ended, with the first
/// columns of the matrices.
void ReductionBuilder::prefetchMatrices(const TileEmitter &rows) {
  // The resident blocks then fill about a third of L2 at most.
  constexpr int64_t kBytesPerBlock = 8192;
  llvm::SmallMapVector<Value, const FusedReduction *, 4> matrices;
  for (const FusedReduction &reduction : plan.reductions)
    if (std::optional<unsigned> index = reduction.body.matrixIndex;
        index && analysis.isLeaf(reduction.body.operands[*index], Leaf::Read))
      matrices.insert({reduction.body.operands[*index], &reduction});
  for (auto [read, reduction] : matrices)
    getChunk(rows, reduction->loops, ExprValue::createI32(b, 0))
        .prefetch(analysis.getLeaf(read)->element,
                  kBytesPerBlock / height / int64_t(matrices.size()));
}

void ReductionBuilder::launchUnsplit() {
  launchRows({}, [&](TileEmitter &rows, ExprValue) {
    if (target.hasDependentLaunch)
      prefetchMatrices(rows);
    ExprValue zero = ExprValue::createI32(b, 0);
    for (const Pass &pass : passes) {
      ReductionBuilder builder = *this;
      TileEmitter passRows = rows;
      // A reduction that is the same for all rows is computed for one.
      if (height > 1 && !loops.end()[-2].iteratesAnyOf(pass[0]->freeAxes[0])) {
        passRows.shape[0] = 1;
        builder.maxWidth = kRowTileElements;
      }
      SmallVector<ExprValue> results;
      if (analysis.isLeaf(pass[0]->leaf, Leaf::Sequential)) {
        builder.maxWidth = 1;
        for (const FusedReduction *reduction : pass)
          results.push_back(builder.buildSequential(*reduction, rows));
      } else {
        results = builder.buildPass(pass, passRows, zero,
                                    builder.countSteps(pass[0]->loops));
      }
      for (auto [reduction, value] : llvm::zip_equal(pass, results))
        rows.emittedValues[reduction->leaf] = value;
    }
    buildSteps(zero, countSteps(loops.back()), {},
               [&](ExprValue step, ValueRange) {
                 TileEmitter chunk = getChunk(rows, loops.back(), step);
                 storeResultTile(chunk);
                 return Values();
               });
  });
}

//===----------------------------------------------------------------------===//
// Rows that are split over blocks
//===----------------------------------------------------------------------===//

/// Returns the block count of the unsplit launch, or any count above that of
/// the multiprocessors if it is.
ExprValue ReductionBuilder::countRowBlocks() {
  int64_t limit = target.multiprocessors + 1;
  Values sizes = getSizes();
  ExprValue count = minimum(ceilDiv({b, sizes.end()[-2]}, height), limit);
  for (Value size : ArrayRef(sizes).drop_back(2))
    count = minimum(minimum({b, size}, limit) * count, limit);
  return count;
}

/// Returns 1 unless splitting is profitable.
ExprValue ReductionBuilder::chooseSplitCount() {
  // A further launch takes about as long as this many chunks in sequence.
  constexpr int64_t kStepsPerLaunch = 4, kBlocksPerMultiprocessor = 8;
  ExprValue steps = countSteps(passes.back()[0]->loops);
  ExprValue one = ExprValue::createI32(b, 1), isLong = steps > kStepsPerLaunch;
  if (matchPattern(Value(isLong), m_Zero()))
    return one;
  ExprValue rowBlocks = maximum(countRowBlocks(), 1);
  ExprValue count =
      one * (kBlocksPerMultiprocessor * target.multiprocessors) / rowBlocks;
  return (isLong & (rowBlocks < target.multiprocessors + 1))
      .select(minimum(minimum(count, steps), maxWidth), one);
}

void ReductionBuilder::allocatePartials() {
  ExprValue rowCount =
      (splitCount > 1)
          .select(countRowBlocks() * height, ExprValue::createI32(b, 0));
  for (const FusedReduction &reduction : plan.reductions)
    partials[&reduction] =
        b.allocate(ViewType::getGlobal({ShapedType::kDynamic, maxWidth},
                                       reduction.leaf.getType(), 1),
                   {rowCount, b.createI32(maxWidth)});
}

ExprValue ReductionBuilder::getPartialsRow(const TileEmitter &rows) {
  ExprValue row = ExprValue::createI32(b, 0);
  for (const Span &span : rows.spans) {
    ExprValue size(b, host.getSize(span.loop.size));
    if (span.tileDim == Span::Rows)
      size = ceilDiv(size, height) * height;
    row = row * size + ExprValue(b, span.start);
  }
  return row;
}

/// Defines the reductions of the `finished` passes in `rows`.
void ReductionBuilder::combinePartials(TileEmitter &rows,
                                       ArrayRef<Pass> finished) {
  std::optional<int64_t> count = getConstantIntValue(Value(splitCount));
  int64_t width = count ? int64_t(llvm::PowerOf2Ceil(*count)) : maxWidth;
  for (const Pass &pass : finished) {
    for (const FusedReduction *reduction : pass) {
      Value view = ShrinkOp::create(b, partials.at(reduction), 1, splitCount);
      ExprValue tile(
          b,
          LoadOp::create(
              b,
              RankedTensorType::get({height, width}, reduction->leaf.getType()),
              view, ValueRange{getPartialsRow(rows), b.createI32(0)}));
      rows.emittedValues[reduction->leaf] = reduceColumns(
          *reduction, (ExprValue::iota(b, 1, width) < splitCount)
                          .select(tile, createIdentity(*reduction)));
    }
  }
}

void ReductionBuilder::launchSplit() {
  for (auto [index, pass] : llvm::enumerate(passes)) {
    launchRows(splitCount, [&](TileEmitter &rows, ExprValue split) {
      combinePartials(rows, ArrayRef(passes).take_front(index));
      ExprValue steps = countSteps(pass[0]->loops);
      ExprValue stepsPerSplit = ceilDiv(steps, splitCount),
                first = split * stepsPerSplit;
      for (auto [reduction, partial] : llvm::zip_equal(
               pass, buildPass(pass, rows, first,
                               minimum(first + stepsPerSplit, steps))))
        StoreOp::create(b, partial, partials.at(reduction),
                        ValueRange{getPartialsRow(rows), split});
    });
  }
  launchRows(countSteps(loops.back()), [&](TileEmitter &rows, ExprValue step) {
    combinePartials(rows, passes);
    TileEmitter chunk = getChunk(rows, loops.back(), step);
    storeResultTile(chunk);
  });
}

void ReductionBuilder::build(const TileRequest &request) {
  formPasses();
  if (plan.hasMatvec()) {
    chooseMatvecTile();
    return launchUnsplit();
  }
  if (analysis.isLeaf(plan.reductions[0].leaf, Leaf::Sequential)) {
    constexpr int64_t kMaxRows = 128;
    height = getCoveringExtent(loops.end()[-2], 1, kMaxRows);
    maxWidth = kTileElements / kMaxRows;
    return launchUnsplit();
  }
  SmallVector<Loop> columnLoops{loops.back()};
  for (const FusedReduction &reduction : plan.reductions)
    columnLoops.push_back(reduction.loops.back());
  chooseTile(columnLoops);
  if (request.splitCount == 1 ||
      llvm::any_of(plan.reductions, [](const FusedReduction &reduction) {
        return reduction.body.matrixIndex.has_value();
      }))
    return launchUnsplit();

  ReductionBuilder split = *this;
  split.maxWidth = split.maxDynamicWidth = kTileElements / height;
  split.splitCount = split.chooseSplitCount();
  ExprValue isSplit = split.splitCount > 1;
  // Allocated outside the branch, the workspace can be shared.
  if (!matchPattern(Value(isSplit), m_Zero()))
    split.allocatePartials();
  b.createIf(equals(isSplit, 0), [&] { launchUnsplit(); });
  b.createIf(isSplit, [&] { split.launchSplit(); });
}

void LaunchBuilder::buildReductions(const Target &target,
                                    const TileRequest &request) {
  ReductionBuilder(*this, target).build(request);
}
