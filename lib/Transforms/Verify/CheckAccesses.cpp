//===- CheckAccesses.cpp - Verification of memory accesses ----------------===//

#include "CheckAccesses.h"

#include "tilecore/Layout/Access.h"

using namespace mlir;
using namespace tilecore;

/// Describes the value of `coordinate`, for a diagnostic.
static std::string describeCoordinate(Value coordinate) {
  std::optional<int64_t> constant = getConstantIntValue(coordinate);
  return constant ? std::to_string(*constant) : "a run-time value";
}

static LogicalResult checkTmemAccess(const Access &access) {
  Operation *op = access.getOp();
  WarpRange warpRange = getWarpRange(op);
  Type tile = access.tile.getType();
  ViewType view = access.getType();
  // This load represents the scale operand of a `tile.mma` until selection.
  if (view.hasScaleLayout() && !access.isWrite &&
      llvm::all_of(op->getUsers(), [](Operation *user) {
        return isa<MmaOp>(user) ||
               (isa<arith::SelectOp>(user) &&
                llvm::all_of(user->getUsers(), llvm::IsaPred<MmaOp>));
      }))
    return success();
  std::optional<Layout> layout =
      getLayout(tile)
          ? *getLayout(tile)
          : getTensorMemoryRegisterLayout(view.getLayout(), access.shape,
                                          warpRange.warps,
                                          view.getElementBytes());
  Coord origin = *getConstantOrigin(access.origin);
  if (warpRange.firstWarp % kWarpsPerGroup != 0 || !layout ||
      !planTmemAccess(*layout, view.getLayout(), origin,
                      view.getElementBytes()))
    return op->emitOpError("accesses ")
           << access.shape[0] << "x" << access.shape[1]
           << " elements of tensor memory at [" << origin[0] << ", "
           << origin[1] << "] with " << describeWarps(op)
           << ", but requires whole warpgroups, all rows of a 64-row buffer or "
              "whole blocks of 128 rows, and a multiple of 8 columns per "
              "warpgroup; change the tile or the warp count";
  return success();
}

/// Returns true if `store` is the fallback that runs where the origin of `copy`
/// is moved out of bounds, as `tile-stage-stores` emits for a clamped view.
static bool isFallbackStore(const Access &store, const Access &copy) {
  auto shrink = store.getView().getDefiningOp<ShrinkOp>();
  if (!isa<StoreOp, AtomicOp>(store.getOp()) ||
      !isa<TmaStoreOp>(copy.getOp()) || !shrink ||
      shrink.getView() != copy.getView())
    return false;
  auto select = copy.origin.front().getDefiningOp<arith::SelectOp>();
  return llvm::any_of(
      select ? ValueRange(select->getOperands()) : copy.origin.take_front(),
      [](Value first) {
        return isConstantIntValue(first, kOutOfBoundsCoordinate);
      });
}

/// Checks the rules that are specific to `load`, whose global access is
/// `access`.
static LogicalResult checkTmaLoad(TmaLoadOp load, const Access &access,
                                  LaunchOp launch) {
  int64_t blockCount = load.getPartitionCount(launch.getClusterSize());
  std::optional<TmaPlan> plan =
      planTma(access.getType(), load.getBuffer().getType(), blockCount);
  if (!plan)
    return load.emitOpError("multicasts to ")
           << blockCount << " blocks, but its buffer of " << access.shape[0]
           << "x" << access.shape[1] << " elements cannot be split into "
           << blockCount
           << " equal sets of TMA boxes; use a smaller cluster or a larger "
              "tile";
  unsigned dim = access.getType().getContiguousDim();
  if (plan->packing == TmaPlan::Packing::SpreadFp4 &&
      !isMultipleOf(access.origin[dim], 64))
    return load.emitOpError("loads padded fp4, so origin coordinate #")
           << dim << " (K) must provably be a multiple of 64, but is "
           << describeCoordinate(access.origin[dim])
           << "; compute it as a product with 64";
  if ((load.getPair() || load.getMulticastPairs()) && !isPaired(launch))
    return load.emitOpError("has `")
           << (load.getPair() ? "pair" : "multicast_pairs")
           << "`, but no tile.umma of the launch has `pair`; remove it, or "
              "pair the MMAs";
  return success();
}

/// Checks that no other op of `launch` conflicts with the asynchronous
/// `access`.
static LogicalResult checkNoConflict(const Access &access, LaunchOp launch) {
  Operation *op = access.getOp();
  for (Access other : findAccesses(launch, access.getView())) {
    if ((!access.isWrite && !other.isWrite) || isFallbackStore(other, access) ||
        (other.getOp()->getName() == op->getName() &&
         other.getView() == access.getView()))
      continue;
    InFlightDiagnostic error =
        op->emitOpError() << (access.isWrite ? "writes" : "reads")
                          << " its view asynchronously, but '"
                          << other.getOp()->getName() << "' in the same launch "
                          << (other.isWrite ? "writes" : "reads")
                          << " the same array; use tile.load and tile.store "
                             "for both, or move one to another launch";
    error.attachNote(other.getOp()->getLoc())
        << "the conflicting access is here";
    return error;
  }
  return success();
}

/// Checks the `access` to global memory of a TMA op or a `tile.async_copy`.
static LogicalResult checkGlobalCopy(const Access &access, LaunchOp launch) {
  Operation *op = access.getOp();
  if (!isHostComputable(access.getView(), launch))
    return op->emitOpError("requires a host-computable view, but its view "
                           "depends on a value computed on the device; use ")
           << (access.isWrite ? "tile.store" : "tile.load");
  unsigned contiguousDim = access.getType().getContiguousDim();
  if (!isVectorAligned(access))
    return op->emitOpError("origin coordinate #")
           << contiguousDim
           << " (the contiguous dimension) must provably be a multiple of "
           << kVectorBytes / access.getType().getElementBytes() << ", but is "
           << describeCoordinate(access.origin[contiguousDim])
           << "; align it, or use "
           << (access.isWrite ? "tile.store" : "tile.load");
  if (access.isWrite)
    for (auto [dim, coordinate] : llvm::enumerate(access.origin))
      if (!isNonNegative(coordinate))
        return op->emitOpError("origin coordinate #")
               << dim << " must provably be non-negative, but is "
               << describeCoordinate(coordinate)
               << "; apply arith.maxsi with 0, or use tile.store";
  if (access.isWrite && synchronizesExternally(launch))
    return op->emitOpError("completes asynchronously, so the atomics of this "
                           "launch cannot order it; use tile.store");
  if (failed(checkNoConflict(access, launch)))
    return failure();
  if (auto store = dyn_cast<TmaStoreOp>(op);
      store && store.getEachWarp() &&
      (getWarpRange(op).solo ||
       !store.canPartitionRows(getWarpRange(op).warps)))
    return op->emitOpError("has `each_warp`, which requires a role that is not "
                           "solo and whole TMA boxes per warp, but stores ")
           << access.shape[0] << " rows with " << describeWarps(op)
           << "; remove `each_warp`";
  auto load = dyn_cast<TmaLoadOp>(op);
  return load ? checkTmaLoad(load, access, launch) : success();
}

LogicalResult tilecore::checkAccesses(Operation *op, LaunchOp launch) {
  for (Access access : getAccesses(op)) {
    if (access.isWrite && getRootView(access.getView()).getDefiningOp<DataOp>())
      return op->emitOpError("writes a view of tile.data, which is read-only; "
                             "write to a tile.alloc or an argument instead");
    // One thread can access single elements.
    if (access.isIndexed())
      continue;
    if (getWarpRange(op).solo && !access.isAsync)
      return op->emitOpError("requires all threads of a role, but is in solo ")
             << describeRole(op) << "; move it into a role that is not solo";
    if (access.tile && access.getType().isTmem() &&
        failed(checkTmemAccess(access)))
      return failure();
    if (!access.tile && access.getType().isGlobal() &&
        failed(checkGlobalCopy(access, launch)))
      return failure();
  }
  return success();
}
