//===- GatherOps.cpp - Asynchronous gathers of rows -----------------------===//

#include "tilecore/Dialect/GatherOps.h"

#include "Verification.h"

using namespace mlir;
using namespace tilecore;

#define GET_OP_CLASSES
#include "tilecore/Dialect/GatherOps.cpp.inc"

template <typename OpT>
static LogicalResult verifyGatherCopy(OpT op) {
  ViewType view = getViewType(op.getView().getType());
  ViewType buffer = op.getBuffer().getType();
  Coord shape(buffer.getShape());
  if (failed(verifyAccess(op, view, op.getOrigin(), shape,
                          buffer.getElementType())))
    return failure();
  for (auto [dim, type] : llvm::enumerate(op.getOrigin().getTypes())) {
    bool isLast = dim + 1 == view.getRank();
    if (isTileType(type) &&
        (isLast || !getElementTypeOrSelf(type).isInteger(32) ||
         Coord(getTileType(type).getShape()) != Coord(shape[0], 1)))
      return op.emitOpError("origin coordinate #")
             << dim << " must be an i32"
             << (isLast ? ""
                        : " or a column of one i32 for each row of 'buffer'")
             << ", but is " << type;
  }
  if (view.getContiguousDim() + 1 != view.getRank() ||
      buffer.getLayout().getMemoryVectorWidth(1) * buffer.getElementBytes() %
              kVectorBytes !=
          0)
    return op.emitOpError("'view' and 'buffer' must have 16-byte vectors along "
                          "their last dimension, but are ")
           << view << " and " << buffer;
  return success();
}

LogicalResult AsyncGatherOp::verify() { return verifyGatherCopy(*this); }

bool TmaGatherOp::supportsTypes(ViewType view, ViewType buffer) {
  // The destination of each instruction must be aligned to 128 bytes.
  constexpr int64_t kRowAlignment = 128 / kRowsPerInstruction;
  std::optional<TmaPlan> plan = planTma(view, buffer);
  return view.getRank() == 2 && plan &&
         plan->packing == TmaPlan::Packing::None &&
         plan->box[0] == buffer.getShape()[0] &&
         plan->box[1] * buffer.getElementBytes() % kRowAlignment == 0;
}

LogicalResult TmaGatherOp::verify() {
  if (failed(verifyGatherCopy(*this)))
    return failure();
  if (!supportsTypes(getViewType(getView().getType()), getBuffer().getType()) ||
      !isTileType(getOrigin().front().getType()))
    return emitOpError("requires a view of rank 2, a tile as origin coordinate "
                       "#0, and a buffer in the default layout with up to 256 "
                       "rows of a multiple of 32 bytes, but has ")
           << getView().getType() << ", " << getOrigin().front().getType()
           << " and " << getBuffer().getType() << "; use tile.async_gather";
  return success();
}

/// Returns the access of `op` to its buffer, and then to its global view.
template <typename OpT>
static SmallVector<Access, 3> getGatherAccesses(OpT op, bool isAsync) {
  Coord shape(op.getBuffer().getType().getShape());
  return {{.operand = &op.getBufferMutable(),
           .shape = shape,
           .isWrite = true,
           .isAsync = isAsync},
          {.operand = &op.getViewMutable(),
           .origin = op.getOrigin(),
           .shape = shape,
           .isAsync = isAsync}};
}

SmallVector<Access, 3> AsyncGatherOp::getAccesses() {
  return getGatherAccesses(*this, /*isAsync=*/false);
}

SmallVector<Access, 3> TmaGatherOp::getAccesses() {
  return getGatherAccesses(*this, /*isAsync=*/true);
}

bool tilecore::containsCopyToShared(Operation *scope) {
  return scope
      ->walk(
          [](Operation *op) { return WalkResult(failure(isCopyToShared(op))); })
      .wasInterrupted();
}

Layout tilecore::getAsyncCopyLayout(ViewType buffer, unsigned dim,
                                    ThreadGroup threads) {
  return getBlockedLayout(Coord(buffer.getShape()), dim,
                          kVectorBytes / buffer.getElementBytes(), threads);
}

Layout tilecore::getRowIndexLayout(Operation *op, ThreadGroup threads) {
  ViewType buffer =
      cast<MemoryAccessOpInterface>(op).getAccesses().front().getType();
  int64_t rowCount = buffer.getShape()[0];
  if (isa<AsyncGatherOp>(op))
    return *getAsyncCopyLayout(buffer, 1, threads).coarsenTo({rowCount, 1});
  // One elected lane issues the instructions for all rows of its warp.
  return {{{rowCount / threads.warps, 1, Axis::Register},
           {threads.warps, 1, Axis::Warp}},
          {},
          Mode{threads.warpSize, 1, Axis::Lane}};
}
