//===- Utils.cpp - Helpers that the passes share --------------------------===//

#include "tilecore/Transforms/Utils.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "tilecore/Dialect/Schedule.h"

#include <format>

using namespace mlir;
using namespace tilecore;

TileBuilder tilecore::getLaunchStartBuilder(Operation *op) {
  Block *body = op->getParentOfType<LaunchOp>().getBody();
  return TileBuilder(op->getLoc(), body, body->begin());
}

static void cloneToHost(Value value, LaunchOp launch, IRMapping &mapping) {
  if (isDefinedOutside(value, launch) || mapping.contains(value))
    return;
  for (Value operand : value.getDefiningOp()->getOperands())
    cloneToHost(operand, launch, mapping);
  OpBuilder(launch).clone(*value.getDefiningOp(), mapping);
}

Value tilecore::computeOnHost(Value value, LaunchOp launch) {
  IRMapping mapping;
  cloneToHost(value, launch, mapping);
  return mapping.lookupOrDefault(value);
}

LaunchOp tilecore::guardWithFallback(LaunchOp launch, Value condition) {
  TileBuilder b(launch);
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/true);
  launch->moveBefore(branch.thenYield());
  b.setInsertionPoint(branch.elseYield());
  return cast<LaunchOp>(b.clone(*launch));
}

ViewType tilecore::getAlignedType(Value view, int64_t alignment) {
  auto type = cast<ViewType>(view.getType());
  return ViewType::getGlobal(type.getShape(), type.getElementType(),
                             type.getContiguousDim(), alignment);
}

Value tilecore::assumeAligned(TileBuilder &b, Value view, int64_t alignment) {
  return AssumeAlignedOp::create(b, getAlignedType(view, alignment), view);
}

void tilecore::buildCopy(TileBuilder &b, Value from, Value to) {
  auto type = cast<ViewType>(to.getType());
  unsigned source = getViewType(from.getType()).getContiguousDim();
  auto order = llvm::to_vector(llvm::seq<int64_t>(type.getRank()));
  for (unsigned dim : {source, type.getContiguousDim()}) {
    llvm::erase(order, dim);
    order.push_back(dim);
  }
  Coord tile = type.getRank() == 1 ? Coord(1, 1024) : Coord(16, 256);
  // With this tile, each thread transposes a square block of 16 bytes per side.
  if (int64_t bytes = type.getElementBytes(); source != type.getContiguousDim())
    tile = {128 / bytes, 256 / bytes};
  from = b.permute(from, order);
  to = b.permute(to, order);
  LaunchOp launch =
      b.createTiledLaunch(b.getSizes(to), tile, [&](ValueRange origin) {
        auto tileType = RankedTensorType::get(tile, type.getElementType());
        StoreOp::create(b, LoadOp::create(b, tileType, from, origin), to,
                        origin);
      });
  if (source != type.getContiguousDim())
    (void)LaunchSchedule{.warps = kWarpsPerGroup}.setOn(launch);
}

ExprValue tilecore::countStreamKClusters(ExprValue items, ExprValue steps,
                                         ExprValue clusters) {
  // The additions of one tile's partial accumulators are serial.
  constexpr int64_t kMinStepsPerCluster = 16, kMaxClustersPerItem = 8;
  ExprValue clustersPerItem =
      maximum(minimum(steps / kMinStepsPerCluster, kMaxClustersPerItem), 1);
  ExprValue used =
      minimum(minimum(items, clusters) * clustersPerItem, clusters);
  // If all tiles are split at the same steps, they share operands in L2.
  ExprValue aligned = used - used % maximum(items, 1);
  return (aligned * 8 >= used * 7).select(aligned, used);
}

void tilecore::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

SmallVector<Value> tilecore::getParallelOperands(Operation *op) {
  if (!isa<ScatterOp, AtomicOpInterface, PrintOp, GenericReduceOp, ScanOp>(op))
    return {};
  return llvm::filter_to_vector(op->getOperands(), [](Value operand) {
    return isTileType(operand.getType());
  });
}

Value tilecore::createOrFoldTranspose(TileBuilder &b, Value tile) {
  auto transpose = tile.getDefiningOp<TransposeOp>();
  return transpose ? Value(transpose.getSource())
                   : ExprValue(b, tile).transpose();
}

Value tilecore::buildSlice(TileBuilder &b, Value tile, Coord origin,
                           Coord shape) {
  if (shape == getTileShape(tile))
    return tile;
  auto type = RankedTensorType::get(shape, getElementTypeOrSelf(tile));
  if (auto transpose = tile.getDefiningOp<TransposeOp>())
    return createOrFoldTranspose(b, buildSlice(b, transpose.getSource(),
                                               {origin[1], origin[0]},
                                               {shape[1], shape[0]}));
  if (auto load = tile.getDefiningOp<LoadOp>();
      load && !load.getView().getType().isTmem()) {
    TileBuilder loadBuilder(load);
    return LoadOp::create(loadBuilder, type, load.getView(),
                          loadBuilder.offsetOrigin(load.getOrigin(), origin));
  }
  return ExtractOp::create(b, type, tile, origin);
}

Operation *tilecore::cloneElementwise(OpBuilder &builder, Operation *op,
                                      ValueRange operands, Coord shape) {
  Operation *clone = builder.clone(*op);
  clone->setOperands(operands);
  for (Value result : clone->getResults())
    result.setType(RankedTensorType::get(shape, getElementTypeOrSelf(result)));
  return clone;
}

std::string tilecore::describeWarps(Operation *op) {
  WarpRange warpRange = getWarpRange(op);
  if (warpRange.solo)
    return "the single thread of solo " + describeRole(op);
  return std::format("{} warps starting at warp {}", warpRange.warps,
                     warpRange.firstWarp);
}

std::string tilecore::describeRole(Operation *op) {
  auto role =
      isa<RoleOp>(op) ? cast<RoleOp>(op) : op->getParentOfType<RoleOp>();
  return role ? ("role \"" + role.getName() + "\"").str() : "the launch";
}
