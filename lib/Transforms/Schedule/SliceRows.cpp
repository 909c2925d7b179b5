//===- SliceRows.cpp - The program of one slice of rows -------------------===//

#include "RowSlicing.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

namespace tilecore {
#define GEN_PASS_DEF_SLICEROWS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Adds `firstRow` to the coordinate of the access of `op` along dimension
/// `dim` of its tile.
template <typename OpT>
static void offsetAccess(OpT op, unsigned dim, Value firstRow) {
  TileBuilder b(op);
  OpOperand &coordinate =
      op.getOriginMutable()[op.getOrigin().size() + dim - 2];
  coordinate.set(b.apply<arith::AddIOp>(coordinate.get(), firstRow));
}

/// Restricts `tile` to `rowCount` indices of `dim`, from `firstRow` on.
static void sliceTile(Value tile, unsigned dim, int64_t rowCount,
                      Value firstRow) {
  auto fullType = cast<RankedTensorType>(tile.getType());
  Coord shape(fullType.getShape());
  shape[dim] = rowCount;
  auto type = RankedTensorType::get(shape, fullType.getElementType());
  tile.setType(type);
  if (auto constant = tile.getDefiningOp<arith::ConstantOp>())
    constant.setValueAttr(
        cast<DenseElementsAttr>(constant.getValue()).resizeSplat(type));
  if (auto load = tile.getDefiningOp<LoadOp>())
    offsetAccess(load, dim, firstRow);
  for (Operation *user : tile.getUsers())
    if (auto store = dyn_cast<StoreOp>(user))
      offsetAccess(store, dim, firstRow);
  if (auto iota = tile.getDefiningOp<IotaOp>(); iota && iota.getDim() == dim) {
    TileBuilder b(iota);
    b.setInsertionPointAfter(iota);
    auto sum =
        arith::AddIOp::create(b, tile, SplatOp::create(b, type, firstRow));
    tile.replaceAllUsesExcept(sum, sum);
  }
}

/// Gives each user in `launch` its own copy of a constant tile from outside.
static void sinkConstantTiles(LaunchOp launch) {
  launch.walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (Value tile = operand.get();
          getTileType(tile.getType()) && matchPattern(tile, m_Constant()))
        operand.set(OpBuilder(op).clone(*tile.getDefiningOp())->getResult(0));
  });
}

namespace {
struct SliceRowsPass
    : LaunchPass<tilecore::impl::SliceRowsBase<SliceRowsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &) override {
    LaunchSchedule schedule = LaunchSchedule::get(launch);
    if (schedule.slices <= 1)
      return success();
    sinkConstantTiles(launch);
    std::expected<RowSlicing, std::string> slicing = findRowSlicing(launch);
    if (!slicing)
      return emitError(launch.getLoc(), "cannot apply slices = ")
             << schedule.slices << ": " << slicing.error();
    if (slicing->rowCount % schedule.slices != 0)
      return emitError(launch.getLoc(), "slices = ")
             << schedule.slices << " must divide the MMAs' M extent, which is "
             << slicing->rowCount;
    int64_t rowCount = slicing->rowCount / schedule.slices;
    TileBuilder b(launch.getLoc(), launch.getRegion());
    Value firstRow =
        b.apply<arith::MulIOp>(IdOp::create(b, IdKind::Slice), rowCount);
    for (auto [tile, dim] : slicing->dims)
      sliceTile(tile, dim, rowCount, firstRow);
    return success();
  }
};
} // namespace
