//===- SplitReductions.cpp - Reductions and scans across warps ------------===//

#include "SplitReductions.h"

#include "mlir/IR/IRMapping.h"
#include "tilecore/Transforms/Utils.h"

using namespace mlir;
using namespace tilecore;

using Tiles = SmallVector<Value, 2>;

static RankedTensorType getTypeWithLayout(Value tile, const Layout &layout) {
  return cast<RankedTensorType>(cloneWithLayout(
      RankedTensorType::get(layout.getShape(), getElementTypeOrSelf(tile)),
      layout));
}

static Tiles convertLayouts(TileBuilder &b, ValueRange tiles,
                            const Layout &layout) {
  return llvm::map_to_vector<2>(tiles, [&](Value tile) -> Value {
    Type type = getTypeWithLayout(tile, layout);
    return type == tile.getType() ? tile
                                  : ConvertLayoutOp::create(b, type, tile);
  });
}

/// Returns a layout in which each thread holds whole segments of
/// `segmentLength` elements along `dim`.
static Layout getWholeSegmentLayout(Coord shape, unsigned dim,
                                    int64_t segmentLength,
                                    ThreadGroup threads) {
  shape[dim] /= segmentLength;
  Layout segments = getBlockedLayout(shape, 1, 1, threads);
  std::array<Modes, 2> dims{segments.getModes(0), segments.getModes(1)};
  dims[dim].insert(
      dims[dim].begin(),
      {segmentLength, segments.getExtent(Axis::Register), Axis::Register});
  return {dims[0], dims[1], segments.getReplicas()};
}

/// Returns a layout of the shape of `partial` in which each warp holds whole
/// segments of `segmentLength` elements along `dim`.
static Layout gatherSegments(const Layout &partial, unsigned dim,
                             int64_t segmentLength, ThreadGroup threads) {
  // If the partial results need too many registers, distribute the final
  // reduction across threads too.
  constexpr int64_t kMaxRegisters = 32;
  Layout gathered = partial.gatherIntoWarps(dim);
  Layout distributed = getBlockedLayout(partial.getShape(), 1 - dim, 1, threads)
                           .gatherIntoWarps(dim);
  if (gathered.getExtent(Axis::Register) > kMaxRegisters &&
      splitModes(distributed.getModes(dim), segmentLength))
    gathered = distributed;
  constexpr int64_t kMaxRegistersWithoutSpill = 128;
  if (gathered.getExtent(Axis::Register) <= kMaxRegistersWithoutSpill)
    return gathered;
  // As a last resort, lanes share a segment, or each thread has whole segments.
  Coord shape = partial.getShape();
  for (const Layout &candidate :
       {getBlockedLayout(shape, dim, 1, threads).gatherIntoWarps(dim),
        getWholeSegmentLayout(shape, dim, segmentLength, threads)})
    if (splitModes(candidate.getModes(dim), segmentLength) &&
        candidate.getExtent(Axis::Register) <
            gathered.getExtent(Axis::Register))
      gathered = candidate;
  return gathered;
}

static void splitReduce(ReduceOp reduce, ThreadGroup threads) {
  const Layout *layout = getLayout(reduce.getSource().getType());
  unsigned dim = reduce.getDim();
  if (!layout || layout->gatherIntoWarps(dim) == *layout ||
      reduce.getType().getDimSize(dim) != 1)
    return;
  TileBuilder b(reduce);
  Layout partial = layout->collapseDim(dim, Axis::Warp);
  Value partials = ReduceOp::create(b, getTypeWithLayout(reduce, partial),
                                    reduce.getSource(), reduce.getKind(), dim);
  Layout gathered =
      gatherSegments(partial, dim, partial.getShape()[dim], threads);
  Value total = ReduceOp::create(
      b, getTypeWithLayout(reduce, gathered.collapseDim(dim)),
      convertLayouts(b, partials, gathered).front(), reduce.getKind(), dim);
  reduce.replaceAllUsesWith(
      ConvertLayoutOp::create(b, reduce.getType(), total).getResult());
  reduce.erase();
}

namespace {
/// Rebuilds a `tile.generic_reduce` or a `tile.scan` from ops with its
/// combiner.
class CombinerSplitter {
public:
  CombinerSplitter(Operation *op, unsigned dim, int64_t segmentLength,
                   ThreadGroup threads);

  void splitReduce(GenericReduceOp reduce);
  void splitScan(ScanOp scan);

private:
  Coord getCoarsenedShape(int64_t factor) const {
    Coord shape = layout.getShape();
    shape[dim] /= factor;
    return shape;
  }
  Tiles createReduce(ValueRange tiles, const Layout &result, bool isCommutative,
                     bool swapsArguments = false);
  Tiles createScan(ValueRange tiles, int64_t length, bool isExclusive);
  Tiles applyCombiner(ValueRange lhs, ValueRange rhs);
  Value isInFirstRun(int64_t runLength, int64_t period);
  void replaceOp(ValueRange results);

  TileBuilder b;
  Operation *op;
  unsigned dim;
  int64_t segmentLength;
  ThreadGroup threads;
  /// The sources, in a layout whose modes end at the segments' boundaries.
  Tiles sources;
  Layout layout;
  /// The number of adjacent elements of a segment that one warp holds.
  int64_t warpRunLength = 1;
};
} // namespace

CombinerSplitter::CombinerSplitter(Operation *op, unsigned dim,
                                   int64_t segmentLength, ThreadGroup threads)
    : b(op), op(op), dim(dim), segmentLength(segmentLength), threads(threads),
      layout(*getLayout(op->getOperandTypes()[0])) {
  if (!splitModes(layout.getModes(dim), segmentLength))
    layout = getBlockwiseLayout(layout.getShape(),
                                getCoarsenedShape(segmentLength), 1, threads);
  sources = convertLayouts(b, op->getOperands(), layout);
  for (const Mode &mode :
       Modes(splitModes(layout.getModes(dim), segmentLength)->first)) {
    if (mode.axis == Axis::Warp)
      break;
    warpRunLength *= mode.size;
  }
}

Tiles CombinerSplitter::createReduce(ValueRange tiles, const Layout &result,
                                     bool isCommutative, bool swapsArguments) {
  auto types = llvm::map_to_vector(tiles, [&](Value tile) -> Type {
    return getTypeWithLayout(tile, result);
  });
  auto reduce = GenericReduceOp::create(b, types, tiles, dim, isCommutative);
  Block &combiner = op->getRegion(0).front();
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(
      &reduce.getCombiner(), {}, combiner.getArgumentTypes(),
      SmallVector<Location>(combiner.getNumArguments(), op->getLoc()));
  SmallVector<Value> arguments(body->getArguments());
  if (swapsArguments)
    std::ranges::rotate(arguments, arguments.begin() + tiles.size());
  IRMapping mapping;
  mapping.map(combiner.getArguments(), arguments);
  for (Operation &nested : combiner)
    b.clone(nested, mapping);
  return Tiles(reduce.getOutputs());
}

Tiles CombinerSplitter::createScan(ValueRange tiles, int64_t length,
                                   bool isExclusive) {
  auto scan = cast<ScanOp>(b.clone(*op));
  scan->setOperands(tiles);
  scan.setSegment(length);
  scan.setExclusive(isExclusive);
  for (auto [output, tile] : llvm::zip_equal(scan.getOutputs(), tiles))
    output.setType(tile.getType());
  return Tiles(scan.getOutputs());
}

/// Applies the combiner to each element of tiles with `layout`.
Tiles CombinerSplitter::applyCombiner(ValueRange lhs, ValueRange rhs) {
  Block &combiner = op->getRegion(0).front();
  IRMapping mapping;
  mapping.map(combiner.getArguments().take_front(lhs.size()), lhs);
  mapping.map(combiner.getArguments().take_back(rhs.size()), rhs);
  for (Operation &nested : combiner.without_terminator()) {
    Operation *clone = b.clone(nested, mapping);
    for (auto [original, result] :
         llvm::zip_equal(nested.getResults(), clone->getResults())) {
      Type type = getTypeWithLayout(result, layout);
      if (isa<arith::ConstantOp>(clone))
        mapping.map(original, SplatOp::create(b, type, result).getResult());
      else
        result.setType(type);
    }
  }
  return llvm::map_to_vector<2>(combiner.back().getOperands(), [&](Value tile) {
    return mapping.lookup(tile);
  });
}

/// Returns a mask of the first `runLength` elements, in the scan's direction,
/// of every `period`.
Value CombinerSplitter::isInFirstRun(int64_t runLength, int64_t period) {
  using arith::CmpIPredicate;
  RankedTensorType type = getTypeWithLayout(b.createI32(0), layout);
  auto createSplat = [&](int64_t value) -> Value {
    return SplatOp::create(b, type, b.createI32(value));
  };
  Value indices = IotaOp::create(b, type, dim);
  Value offsets = b.apply<arith::RemUIOp>(indices, createSplat(period));
  return cast<ScanOp>(op).getReverse()
             ? b.compare(CmpIPredicate::uge, offsets,
                         createSplat(period - runLength))
             : b.compare(CmpIPredicate::ult, offsets, createSplat(runLength));
}

void CombinerSplitter::replaceOp(ValueRange results) {
  op->replaceAllUsesWith(
      convertLayouts(b, results, *getLayout(op->getResultTypes()[0])));
  op->erase();
}

void CombinerSplitter::splitReduce(GenericReduceOp reduce) {
  Coord resultShape = getCoarsenedShape(segmentLength);
  bool isCommutative = reduce.getCommutative();
  Tiles tiles = sources;
  Layout current = layout;
  if (warpRunLength < segmentLength) {
    Layout partial = isCommutative && resultShape[dim] == 1
                         ? layout.collapseDim(dim, Axis::Warp)
                         : *layout.coarsenTo(getCoarsenedShape(warpRunLength));
    current = gatherSegments(
        partial, dim, partial.getShape()[dim] / resultShape[dim], threads);
    tiles =
        convertLayouts(b, createReduce(tiles, partial, isCommutative), current);
  }
  replaceOp(
      createReduce(tiles, *current.coarsenTo(resultShape), isCommutative));
}

/// Scans each warp's runs, and then combines them with a scan of their totals.
void CombinerSplitter::splitScan(ScanOp scan) {
  Tiles results = createScan(sources, warpRunLength, scan.getExclusive());
  if (warpRunLength == segmentLength)
    return replaceOp(results);
  int64_t runCount = segmentLength / warpRunLength;
  Layout partial = *layout.coarsenTo(getCoarsenedShape(warpRunLength));
  Tiles totals =
      convertLayouts(b,
                     createReduce(sources, partial, /*isCommutative=*/false,
                                  /*swapsArguments=*/scan.getReverse()),
                     gatherSegments(partial, dim, runCount, threads));
  Tiles carries = convertLayouts(
      b, createScan(totals, runCount, /*isExclusive=*/true), partial);
  for (Value &carry : carries)
    carry = BroadcastOp::create(b, getTypeWithLayout(carry, layout), carry);
  Value hasNoCarry = isInFirstRun(warpRunLength, segmentLength);
  for (auto [result, carry, combined] :
       llvm::zip_equal(results, carries, applyCombiner(carries, results)))
    result =
        b.select(hasNoCarry, result,
                 scan.getExclusive()
                     ? b.select(isInFirstRun(1, warpRunLength), carry, combined)
                     : combined);
  replaceOp(results);
}

void tilecore::splitReductionsAcrossWarps(LaunchOp launch,
                                          const Target &target) {
  for (ReduceOp reduce : collectOps<ReduceOp>(launch))
    splitReduce(reduce, getThreadGroup(reduce, target));
  for (GenericReduceOp reduce : collectOps<GenericReduceOp>(launch)) {
    Value source = reduce.getSources()[0], output = reduce.getOutputs()[0];
    const Layout *from = getLayout(source.getType()),
                 *to = getLayout(output.getType());
    unsigned dim = reduce.getDim();
    if (from && to &&
        !(reduce.getCommutative() && *to == from->collapseDim(dim, Axis::Warp)))
      CombinerSplitter(reduce, dim, from->getShape()[dim] / to->getShape()[dim],
                       getThreadGroup(reduce, target))
          .splitReduce(reduce);
  }
  for (ScanOp scan : collectOps<ScanOp>(launch))
    if (getLayout(scan.getSources()[0].getType()))
      CombinerSplitter(scan, scan.getDim(), scan.getSegmentLength(),
                       getThreadGroup(scan, target))
          .splitScan(scan);
}
