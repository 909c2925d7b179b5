//===- RowGathers.cpp - Gathers of whole rows for MMA operands ------------===//

#include "RowGathers.h"

#include "tilecore/Analysis/Operands.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/Schedule.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// The first column of a tile of indices, as a scalar or a tile. The other
/// columns either equal it or count up from it.
struct FirstColumn {
  Value value;
  bool isConsecutive = false;
};

/// Computes the first columns of the index tiles of one gather.
class FirstColumnBuilder {
public:
  explicit FirstColumnBuilder(GatherOp gather)
      : b(gather), shape(getTileShape(gather)[0], 1) {}

  /// Returns nullopt if `tile` does not provably have such a form.
  std::optional<FirstColumn> build(Value tile) {
    if (!cache.contains(tile))
      cache.try_emplace(tile, buildUncached(tile));
    return cache.at(tile);
  }

private:
  std::optional<FirstColumn> buildUncached(Value tile);
  std::optional<FirstColumn> buildElementwise(OpResult tile);
  Value broadcastToRows(Value value) {
    return ExprValue(b, value).broadcastTo(shape);
  }

  TileBuilder b;
  Coord shape;
  DenseMap<Value, std::optional<FirstColumn>> cache;
};
} // namespace

std::optional<FirstColumn> FirstColumnBuilder::buildUncached(Value tile) {
  if (!isTileType(tile.getType()))
    return FirstColumn{tile};
  if (SplatElementsAttr constant; matchPattern(tile, m_Constant(&constant)))
    return FirstColumn{arith::ConstantOp::create(
        b, cast<TypedAttr>(constant.getSplatValue<Attribute>()))};
  if (auto splat = tile.getDefiningOp<SplatOp>())
    return FirstColumn{splat->getOperand(0)};
  Coord tileShape = getTileShape(tile);
  if (getLayout(tile.getType()))
    return std::nullopt;
  if (tileShape[1] == 1)
    return FirstColumn{broadcastToRows(tile)};
  if (auto iota = tile.getDefiningOp<IotaOp>())
    return iota.getDim() == 1
               ? FirstColumn{b.createI32(0), /*isConsecutive=*/true}
               : FirstColumn{
                     broadcastToRows(ExprValue::iota(b, 0, tileShape[0]))};
  if (auto broadcast = tile.getDefiningOp<BroadcastOp>()) {
    std::optional<FirstColumn> source = build(broadcast.getSource());
    bool repeatsColumns = getTileShape(broadcast.getSource())[1] < tileShape[1];
    return source && source->isConsecutive && repeatsColumns ? std::nullopt
                                                             : source;
  }
  Operation *op = tile.getDefiningOp();
  if (!op || !op->hasTrait<OpTrait::Elementwise>() || readsMutableElements(op))
    return std::nullopt;
  return buildElementwise(cast<OpResult>(tile));
}

std::optional<FirstColumn> FirstColumnBuilder::buildElementwise(OpResult tile) {
  Operation *op = tile.getOwner();
  SmallVector<Value> operands;
  bool isConsecutive = false, isScalar = true;
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    std::optional<FirstColumn> column = build(operand);
    bool isAddend =
        isa<arith::AddIOp>(op) || (isa<arith::SubIOp>(op) && index == 0);
    if (!column || (column->isConsecutive && (isConsecutive || !isAddend)))
      return std::nullopt;
    isConsecutive |= column->isConsecutive;
    isScalar &= !isTileType(column->value.getType());
    operands.push_back(column->value);
  }
  for (auto [column, original] : llvm::zip_equal(operands, op->getOperands()))
    if (!isScalar && isTileType(original.getType()))
      column = broadcastToRows(column);
  Operation *clone = cloneElementwise(b, op, operands, shape);
  for (Value result : clone->getResults())
    if (isScalar)
      result.setType(getElementTypeOrSelf(result));
  return FirstColumn{clone->getResult(tile.getResultNumber()), isConsecutive};
}

/// Appends the ops that compute the tiles among `values` to `ops`, operands
/// first. Fails unless they can be repeated in any role, on tiles that are no
/// larger than `values`.
static LogicalResult collectIndexOps(ValueRange values,
                                     llvm::SetVector<Operation *> &ops) {
  for (Value value : values) {
    Operation *op = value.getDefiningOp();
    if (!isTileType(value.getType()) || ops.contains(op))
      continue;
    if (!op || getLayout(value.getType()) ||
        !(op->hasTrait<OpTrait::Elementwise>() ||
          isa<arith::ConstantOp, LoadOp, IotaOp, SplatOp, BroadcastOp,
              TransposeOp, ReshapeOp>(op)) ||
        llvm::any_of(getAccesses(op),
                     [&](const Access &access) {
                       return !access.getType().isGlobal() ||
                              isWrittenIn(op->getParentOfType<LaunchOp>(),
                                          access.getView());
                     }) ||
        failed(collectIndexOps(op->getOperands(), ops)))
      return failure();
    ops.insert(op);
  }
  return success();
}

/// Returns the origins of the rows of `gather`, or an empty list unless each
/// row is a range of elements that starts at the same aligned column.
static SmallVector<Value> buildRowOrigin(GatherOp gather) {
  ViewType view = gather.getView().getType();
  FirstColumnBuilder builder(gather);
  SmallVector<Value> origin;
  for (auto [dim, index] : llvm::enumerate(gather.getIndices())) {
    std::optional<FirstColumn> column = builder.build(index);
    if (!column || column->isConsecutive != (dim + 1 == view.getRank()))
      return {};
    origin.push_back(column->value);
  }
  auto isUnavailableToOtherRoles = [](Value source) {
    Operation *op = source.getDefiningOp();
    return op && (isa<ItemOp>(op) || readsMutableElements(op));
  };
  if (isTileType(origin.back().getType()) ||
      !isMultipleOf(origin.back(), kVectorBytes / view.getElementBytes()) ||
      llvm::any_of(collectDependencies(origin), isUnavailableToOtherRoles))
    return {};
  return origin;
}

RowGathers::RowGathers(LaunchOp launch) {
  // With more, a warpgroup for the copies would leave too few registers.
  constexpr int64_t kMaxComputeWarps = 3 * kWarpsPerGroup;
  LaunchSchedule schedule = LaunchSchedule::get(launch);
  if (lookupTarget(launch)->hasTma() &&
      getBlockWarps(launch) *
              std::max<int64_t>({schedule.replicas, schedule.slices, 1}) >
          kMaxComputeWarps)
    return;
  for (GatherOp gather : collectOps<GatherOp>(launch)) {
    ViewType view = gather.getView().getType();
    if (!isTileType(gather.getType()) || !view.isGlobal() ||
        !view.isAligned() || view.getRank() < 2 ||
        view.getContiguousDim() + 1 != view.getRank() ||
        !isVectorAligned(getAccesses(gather).front()) ||
        findOperandUses(gather).empty() || readsMutableElements(gather) ||
        !isHostComputable(gather.getView(), launch))
      continue;
    SmallVector<Value> origin = buildRowOrigin(gather);
    llvm::SetVector<Operation *> ops;
    if (origin.empty() || failed(collectIndexOps(origin, ops)))
      continue;
    origins[gather] = std::move(origin);
    indexOps.insert_range(ops);
  }
}

void RowGathers::createCopy(TileBuilder &b, GatherOp gather, Value buffer,
                            Value slot) const {
  ArrayRef<Value> origin = origins.at(gather);
  auto type = cast<ViewType>(buffer.getType());
  // The op runs on the present warps, or on a warpgroup of its own.
  int64_t warps = std::lcm(getWarpRange(gather).warps, kWarpsPerGroup);
  if (lookupTarget(gather)->hasTmaRowGather &&
      TmaGatherOp::supportsTypes(gather.getView().getType(), type) &&
      isTileType(origin.front().getType()) &&
      type.getShape()[0] % (TmaGatherOp::kRowsPerInstruction * warps) == 0)
    TmaGatherOp::create(b, gather.getView(), origin, buffer, slot);
  else
    AsyncGatherOp::create(b, gather.getView(), origin, buffer);
}

/// Returns true if `op` is a gather whose result is stored to a ring.
static bool isStoredToRing(Operation *op) {
  auto store = isa<GatherOp>(op) && op->hasOneUse()
                   ? dyn_cast<StoreOp>(*op->user_begin())
                   : StoreOp();
  return store && store.getView().getDefiningOp<AcquireOp>();
}

void tilecore::rematerializeRowIndices(LaunchOp launch) {
  for (Operation *gather : collectOps<Operation *>(launch)) {
    llvm::SetVector<Operation *> ops;
    if (!(isGatherCopy(gather) || isStoredToRing(gather)) ||
        failed(collectIndexOps(gather->getOperands(), ops)))
      continue;
    IRMapping mapping;
    for (Operation *op : ops)
      if (launch->isAncestor(op))
        OpBuilder(op).clone(*op, mapping);
    for (OpOperand &operand : gather->getOpOperands())
      operand.set(mapping.lookupOrDefault(operand.get()));
  }
}
