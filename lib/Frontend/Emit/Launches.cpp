//===- Launches.cpp - The launch that computes a tensor -------------------===//

#include "Launches.h"

#include "../Import/Legalize.h"

using namespace mlir;
using namespace tilecore;

SmallVector<Value> LaunchBuilder::getSizes() const {
  return llvm::map_to_vector(
      loops, [&](const Loop &loop) { return host.getSize(loop.size); });
}

/// Returns an emitter for a tile of `shape` that spans the loops for which
/// `origin` has coordinates.
TileEmitter LaunchBuilder::createTileEmitter(ValueRange origin, Coord shape) {
  TileEmitter tile(analysis, host, materializer, b);
  tile.shape = shape;
  for (auto [index, start] : llvm::enumerate(origin)) {
    auto tileDim =
        std::max(int64_t(index + 2) - int64_t(loops.size()), int64_t{-1});
    tile.spans.push_back({loops[index], start, Span::Dimension(tileDim)});
  }
  return tile;
}

void LaunchBuilder::storeOutput(TileEmitter &tile, size_t index,
                                ExprValue value) {
  if (Value view = index == 0 ? result : views[index])
    StoreOp::create(b, value, view, tile.getOrigin(view, tile.spans));
  else
    tile.scatter(value, plan.outputs[index],
                 plan.consumer.isScatter()
                     ? getAtomicKind(plan.consumer.getCombiner())
                     : std::nullopt);
}

void LaunchBuilder::storeResultTile(TileEmitter &tile) {
  // All loads precede the stores, as an argument may be updated in place.
  auto values = llvm::map_to_vector(plan.outputs, [&](auto &output) {
    return tile.emitForStore(
        output.expr,
        getViewType(output.access.buffer.view.getType()).getElementType());
  });
  for (auto [index, value] : llvm::enumerate(values))
    storeOutput(tile, index, value);
}

int64_t LaunchBuilder::getCoveringExtent(const Loop &loop, int64_t minExtent,
                                         int64_t maxExtent) {
  int64_t size = std::clamp(loop.size.getConstant().value_or(maxExtent),
                            minExtent, maxExtent);
  return int64_t(llvm::PowerOf2Ceil(size));
}

void LaunchBuilder::buildElementwise() {
  // Each gather is unrolled for every element of a thread, so a window of many
  // takes a smaller tile.
  constexpr int64_t kMaxGatheredElements = 4 * kTileElements,
                    kMinElements = 128;
  int64_t gatherCount = llvm::count_if(
      IndexAnalysis::getSubexpressions(plan.expr), [](Value subexpr) {
        Operation *op = subexpr.getDefiningOp();
        return op && op->hasAttr(kGatherAttrName);
      });
  int64_t elementCount = std::clamp(
      kMaxGatheredElements / int64_t(llvm::PowerOf2Ceil(gatherCount + 1)),
      kMinElements, kTileElements);
  bool isFlat = loops.end()[-2].axes.empty();
  int64_t columns = isFlat ? std::min<int64_t>(elementCount, 1024)
                           : getCoveringExtent(loops.back(), 16, 128);
  Coord shape(isFlat ? 1 : elementCount / columns, columns);
  b.createTiledLaunch(getSizes(), shape, [&](ValueRange origin) {
    TileEmitter tile = createTileEmitter(origin, shape);
    storeResultTile(tile);
  });
}

void LaunchBuilder::build(const Target &target, const TileRequest &request) {
  if (plan.hasContraction())
    buildMatmuls(target, request);
  else if (plan.hasReduction())
    buildReductions(target, request);
  else if (plan.consumer && !plan.consumer.isScatter())
    buildScanOrSort();
  else
    buildElementwise();
}
