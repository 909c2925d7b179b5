//===- Check.cpp - Multi-op and target-dependent rules --------------------===//

#include "CheckAccesses.h"
#include "CheckAliases.h"
#include "CheckRings.h"
#include "CheckSchedule.h"
#include "tilecore/Analysis/Registers.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Transforms/Assertions.h"
#include "tilecore/Transforms/HostOps.h"
#include "tilecore/Transforms/LaunchPass.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tilecore/Layout/Access.h"

namespace tilecore {
#define GEN_PASS_DEF_CHECK
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

static bool isTmem(Type type) {
  if (auto ring = dyn_cast<RingType>(type))
    return llvm::any_of(ring.getBuffers(), isTmem);
  auto view = dyn_cast<ViewType>(type);
  return view && view.isTmem();
}

/// Returns the feature that `op` requires and `target` lacks, followed by an
/// alternative.
static std::optional<std::string> findMissingFeature(Operation *op,
                                                     const Target &target) {
  auto fence = dyn_cast<FenceOp>(op);
  if (!target.hasTmem() &&
      (isa<UmmaOp, UmmaCommitOp, CopyScalesOp>(op) ||
       llvm::any_of(op->getResultTypes(), isTmem) ||
       (fence && fence.getKind() != FenceKind::AsyncProxy)))
    return "tensor memory; use tile.mma, or compile for sm_100a";
  if (auto mma = dyn_cast<UmmaOp>(op);
      mma && !llvm::is_contained(target.atoms, &mma.getTableRow()))
    return ("atom " + mma.getTableRow().name + "; use tile.mma").str();
  if (!target.hasLaunchControl && isa<TryCancelOp, CancelledBlockOp>(op))
    return "cluster launch control; use tile.for_tiles";
  if (auto load = dyn_cast<TmaLoadOp>(op)) {
    if (load.getPair() && !target.hasCtaPairs())
      return "CTA pairs; remove `pair`, or compile for sm_100a";
    if (!target.hasPaddedFp4Tma &&
        planTma(load.getView().getType(), load.getBuffer().getType())
                ->packing == TmaPlan::Packing::SpreadFp4)
      return "padded fp4 TMA loads; use an unpadded buffer layout, or compile "
             "for sm_100a";
  }
  if (!target.hasTmaRowGather && isa<TmaGatherOp>(op))
    return "TMA gathers; use tile.gather, or compile for sm_100a";
  if (!target.hasAsyncRegisterAccumulator() &&
      isa<WgmmaOp, PendingOp, AwaitOp, WgmmaWaitOp>(op))
    return "wgmma; use tile.mma, or compile for sm_90a";
  if (!target.hasTma() &&
      isa<TmaLoadOp, TmaStoreOp, TmaStoreWaitOp, FenceOp, DescriptorOp>(op))
    return "TMA or matrix descriptors; use tile.load and tile.store";
  if (!target.hasTma() &&
      isa<RolesOp, BarrierAllocOp, TakeTurnOp, PassTurnOp>(op))
    return "mbarriers; remove the roles, and produce and consume each ring in "
           "the body of the launch";
  if (!target.hasCopyEngine(CopyEngine::AsyncCopy) &&
      isa<AsyncCopyOp, AsyncGatherOp, AsyncCommitOp, AsyncWaitOp>(op))
    return "asynchronous copies; use tile.load and tile.store";
  if (auto id = dyn_cast<IdOp>(op);
      id && id.getKind() == IdKind::BlockCount && !target.hasBlockCount)
    return "block count register; use the launch's `blocks` value instead";
  if (auto mma = dyn_cast<TiledMmaOp>(op);
      mma && !llvm::is_contained(target.atoms, mma.getTiling().atom))
    return ("atom " + mma.getAtom() + "; use " + target.atoms.front()->name)
        .str();
  return std::nullopt;
}

static bool isSupportedMath(Operation *op) {
  using namespace math;
  return isa<AbsFOp, AbsIOp, CeilOp, CopySignOp, CosOp, ErfOp, Exp2Op, ExpM1Op,
             ExpOp, FloorOp, FmaOp, Log1pOp, Log2Op, LogOp, PowFOp, RoundEvenOp,
             RsqrtOp, SinOp, SqrtOp, TanhOp, TruncOp>(op);
}

bool tilecore::isSupportedOnDevice(Operation *op) {
  if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return false;
  if (isa<arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp>(op) &&
      isa<Float8E8M0FNUType>(getElementTypeOrSelf(op->getResult(0))))
    return false;
  if (auto truncation = dyn_cast<arith::TruncFOp>(op))
    return !truncation.getRoundingmode();
  if (auto alloc = dyn_cast<AllocOp>(op))
    return !alloc.getType().isGlobal();
  if (auto id = dyn_cast<IdOp>(op); id && id.getKind() == IdKind::Slice) {
    auto launch = dyn_cast<LaunchOp>(op->getParentOp());
    return launch && launch.getScheduleOrEmpty().getSlices() > 1;
  }
  if (auto id = dyn_cast<IdOp>(op))
    return id.getKind() == IdKind::Replica
               ? !op->getParentOfType<ForTilesOp>() &&
                     getWarpRange(op).replicas > 1
               : id.getKind() != IdKind::Lane && id.getKind() != IdKind::Warp;
  if (isa<SkipSlotOp>(op))
    return !op->getParentOfType<ForTilesOp>() && getWarpRange(op).replicas > 1;
  if (isa<AnyOp>(op))
    return isUsedOnlyByAssertions(op);
  if (isa<IsAlignedOp, AssumeAlignedOp, MakeViewOp, TensorMapOp, CallOp,
          ShuffleOp, ReinterpretOp, DataOp, MultiprocessorCountOp>(op))
    return false;
  return isa_and_present<TileDialect, arith::ArithDialect>(op->getDialect()) ||
         isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::ConditionOp,
             scf::YieldOp, cf::AssertOp>(op) ||
         isSupportedMath(op);
}

static bool isScalarType(Type type) {
  return type.isF64() || type.isF32() || type.isF16() || type.isBF16() ||
         (type.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                             type.getIntOrFloatBitWidth()));
}

/// Checks the `type` of the operand or result of `op` that `name` identifies.
static LogicalResult checkType(Operation *op, const Twine &name, Type type) {
  auto emitTypeError = [&] {
    return op->emitOpError() << name << " has type " << type;
  };
  if (isStorageOnlyFloat(getElementTypeOrSelf(type)) &&
      isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
      !isa<arith::ExtFOp, arith::TruncFOp, arith::BitcastOp, arith::SelectOp,
           arith::ConstantOp, arith::SIToFPOp, arith::UIToFPOp>(op))
    return emitTypeError() << ", but storage-only types support no arithmetic; "
                              "convert it with arith.extf first";
  if (isScalarType(type) || isStorageOnlyFloat(type) || isTileType(type))
    return success();
  if (type.isIndex())
    return emitTypeError()
           << ", but kernels require fixed-width integers; use i32";
  if (!isa<TileDialect>(type.getDialect()))
    return emitTypeError()
           << ", but kernels support only scalars and tiles with two static "
              "dimensions, of f64, f32, f16, bf16, fp8 or integers up to i64";
  bool isLoopCarried =
      isa<scf::ForOp>(op) ||
      (isa<scf::YieldOp>(op) && isa<scf::ForOp>(op->getParentOp()));
  if (!isa<TileDialect>(op->getDialect()) &&
      !(isLoopCarried && isa<PendingType>(type)))
    return emitTypeError()
           << ", but in a launch this op supports only scalars and tiles; use "
              "the value directly, and branch around the ops that use it";
  return success();
}

/// Checks `result`, the accumulator of a wgmma that may be in flight.
static LogicalResult checkPendingResult(OpResult result) {
  Operation *op = result.getOwner();
  WarpRange warpRange = getWarpRange(op);
  auto emitResultError = [&] {
    return op->emitOpError("pending result #") << result.getResultNumber();
  };
  Coord shape(getTileType(result.getType()).getShape());
  std::optional<WarpgroupTiling> tiling =
      WarpgroupTiling::choose(shape, warpRange.warps);
  if (!tiling || warpRange.firstWarp % kWarpsPerGroup != 0)
    return emitResultError()
           << " has shape " << shape[0] << "x" << shape[1] << " on "
           << describeWarps(op)
           << ", but requires whole warpgroups, each with a multiple of 64 "
              "rows and a multiple of 8 columns up to 256; change the shape or "
              "the warp count";
  if (!result.hasOneUse())
    return emitResultError() << " has " << llvm::range_size(result.getUses())
                             << " uses, but requires exactly 1; use the result "
                                "of one tile.await instead";
  if (result.user_begin()->getBlock() != op->getBlock())
    return emitResultError()
           << " is used by '" << result.user_begin()->getName()
           << "' in a nested region, but must be used in the block that "
              "defines it; move the use, or insert tile.await first";
  Type expected =
      cloneWithLayout(result.getType(), tiling->getAccumulatorLayout());
  if (getLayout(result.getType()) && result.getType() != expected)
    return emitResultError()
           << " has type " << result.getType() << ", but wgmma requires "
           << expected << "; use that layout, or omit the layout";
  return success();
}

static LogicalResult checkTile(OpResult tile, const Target &target) {
  Operation *op = tile.getOwner();
  WarpRange warpRange = getWarpRange(op);
  auto launch = op->getParentOfType<LaunchOp>();
  auto role = op->getParentOfType<RoleOp>();
  auto emitResultError = [&] {
    return op->emitOpError("result #") << tile.getResultNumber();
  };
  if (warpRange.solo || (getRoles(launch) && !role))
    return emitResultError()
           << " is a tile, which requires all threads of a role, but the op is "
           << (role ? "in solo " + describeRole(op)
                    : "outside the launch's roles")
           << "; move it into a role that is not solo";
  if (isa<PendingType>(tile.getType()) && failed(checkPendingResult(tile)))
    return failure();

  const Layout *layout = getLayout(tile.getType());
  if (!layout)
    return success();
  if (layout->getExtent(Axis::Lane) != target.warpSize ||
      layout->getExtent(Axis::Warp) != warpRange.warps)
    return emitResultError()
           << " has a layout for " << layout->getExtent(Axis::Warp)
           << " warps of " << layout->getExtent(Axis::Lane)
           << " lanes, but the op runs on " << warpRange.warps << " warps of "
           << target.warpSize << " lanes; change the layout or the warp count";
  int64_t budget = getRegisterBudget(op),
          registers = countTileRegisters(tile, *layout);
  if (registers > budget)
    return emitResultError() << " requires " << registers
                             << " registers per thread, but the budget is "
                             << budget << "; use a smaller tile or more warps";
  return success();
}

static LogicalResult checkInstruction(Operation *op) {
  int64_t warps = getWarpRange(op).warps;
  if (auto mma = dyn_cast<TiledMmaOp>(op);
      mma && mma.getWarps()[0] * mma.getWarps()[1] != warps)
    return op->emitOpError("has a warp grid of ")
           << mma.getWarps()[0] << "x" << mma.getWarps()[1] << ", but runs on "
           << warps << " warps; choose `warps` whose product is " << warps;
  if (auto mma = dyn_cast<WgmmaOp>(op)) {
    auto tiling =
        *WarpgroupTiling::choose({mma.getShape().m, mma.getShape().n}, warps);
    int64_t step = mma.getB().getType().getFields().getMnAlignment(2);
    if (mma.getOperandFormat(0) == Format::S8 && tiling.n > 32 &&
        tiling.n % 16 != 0)
      return op->emitOpError("has i8 operands, so N per warpgroup must be at "
                             "most 32 or a multiple of 16, but is ")
             << tiling.n << "; change N or the warp count";
    if (tiling.groups[1] > 1 && tiling.n % step != 0)
      return op->emitOpError("splits B among ")
             << tiling.groups[1]
             << " warpgroups, so N per warpgroup must be a multiple of " << step
             << ", but is " << tiling.n << "; use fewer warps";
  }
  if (auto gather = dyn_cast<GatherOp>(op);
      gather && gather.getView().getType().isShared() &&
      !isTileType(gather.getType()))
    return op->emitOpError("reads shared memory, so an index must be a tile; "
                           "use tile.splat and tile.item");
  if (auto gather = dyn_cast<TmaGatherOp>(op)) {
    int64_t rowCount = gather.getBuffer().getType().getShape()[0];
    if (rowCount % (TmaGatherOp::kRowsPerInstruction * warps) != 0)
      return op->emitOpError("gathers ")
             << rowCount << " rows with " << warps
             << " warps, but each warp requires a multiple of 4 rows; change "
                "the warp count, or use tile.async_gather";
  }
  if (isa<PrintOp, AsyncArriveOp>(op) && getWarpRange(op).solo)
    return op->emitOpError("requires a role that is not solo");
  if (isa<TakeTurnOp, PassTurnOp>(op) && getWarpRange(op).replicas == 1 &&
      (warps % kWarpsPerGroup != 0 || warps == kWarpsPerGroup ||
       getWarpRange(op).solo ||
       getWarpRange(op).firstWarp % kWarpsPerGroup != 0))
    return op->emitOpError("requires 2 or more whole warpgroups, but runs on ")
           << describeWarps(op)
           << "; use a multiple of 4 warps, at least 8, starting at a multiple "
              "of 4";
  if (DenseElementsAttr constant;
      matchPattern(op, m_Constant(&constant)) && !constant.isSplat())
    return op->emitOpError("value must be a splat, but has distinct elements; "
                           "load the tile from a view of tile.data instead");
  return success();
}

static LogicalResult checkDeviceOp(Operation *op, LaunchOp launch,
                                   const Target &target) {
  if (!isSupportedOnDevice(op))
    return op->emitOpError("is not supported inside a launch; ")
           << (isa_and_present<TileDialect>(op->getDialect())
                   ? "move it to the host, or use ops of the tile level"
                   : "express it with supported arith and math ops, scf.for, "
                     "scf.while and scf.if");
  if (std::optional<std::string> missingFeature =
          findMissingFeature(op, target))
    return op->emitOpError("cannot run on ")
           << target.name << ", which has no " << *missingFeature;
  for (OpOperand &operand : op->getOpOperands())
    if (failed(checkType(op, "operand #" + Twine(operand.getOperandNumber()),
                         operand.get().getType())))
      return failure();
  for (OpResult result : op->getResults())
    if (failed(checkType(op, "result #" + Twine(result.getResultNumber()),
                         result.getType())))
      return failure();
  if (getRoles(launch) && op->getParentOp() == launch &&
      !isMemoryEffectFree(op) &&
      (!isa<GatherOp, RolesOp, RingOp, AllocOp, BarrierAllocOp>(op) ||
       readsMutableElements(op)))
    return op->emitOpError("has side effects and the launch has roles, so it "
                           "must be inside a role; move it into a tile.role");
  // Constants are rematerialized in each role that uses them.
  if (!matchPattern(op, m_Constant()))
    for (OpResult result : op->getResults())
      if (getTileType(result.getType()) && failed(checkTile(result, target)))
        return failure();
  if (failed(checkAccesses(op, launch)))
    return failure();
  return checkInstruction(op);
}

static LogicalResult checkRegisterBudgets(RolesOp roles, int64_t blockWarps) {
  RoleOp firstRole = *roles.getOps<RoleOp>().begin();
  bool hasBudgets = firstRole.getRegisters().has_value();
  int64_t totalBudget = 0;
  for (RoleOp role : roles.getOps<RoleOp>()) {
    if (role.getRegisters().has_value() != hasBudgets)
      return role.emitOpError()
             << (hasBudgets ? "has no" : "has a") << " register budget, unlike "
             << describeRole(firstRole)
             << "; set `registers` on all roles or on none";
    totalBudget += int64_t(role.getRegisters().value_or(0) * role.getWarps()) *
                   getReplicaCount(role);
  }
  int64_t launchRegisters = getLaunchRegisters(blockWarps);
  if (totalBudget != 0 && launchRegisters == 256)
    return roles.emitOpError("has register budgets, which require more than 8 "
                             "warps, but the block has ")
           << blockWarps << "; remove `registers` from the roles";
  if (totalBudget > launchRegisters * blockWarps)
    return roles.emitOpError("has budgets that average ")
           << llvm::divideCeilSigned(totalBudget, blockWarps)
           << " registers per thread, but a block of " << blockWarps
           << " warps allows at most " << launchRegisters
           << "; reduce `registers` or the warp count";
  return success();
}

static LogicalResult checkLaunch(LaunchOp launch, const Target &target) {
  int64_t warps = getBlockWarps(launch);
  auto emitLimitError = [&](StringRef unit, StringRef field, int64_t actual,
                            int64_t limit) {
    return emitError(launch.getLoc())
           << target.name << " allows at most " << limit << " " << unit
           << ", but the launch has " << actual << "; reduce `" << field << "`";
  };
  if (warps * target.warpSize > kMaxBlockThreads)
    return emitLimitError("warps in a block", "warps", warps,
                          kMaxBlockThreads / target.warpSize);
  if (launch.getClusterSize() > target.maxCluster)
    return emitLimitError("blocks in a cluster", "cluster",
                          launch.getClusterSize(), target.maxCluster);
  if (launch.isPersistent() && !target.hasBlockCount)
    return emitError(launch.getLoc())
           << target.name
           << " does not support `persistent = true`; remove it, or set "
              "`blocks` instead";
  for (Operation *op : collectOps<Operation *>(launch))
    if (op != launch && failed(checkDeviceOp(op, launch, target)))
      return failure();
  if (RolesOp roles = getRoles(launch)) {
    WarpRange last = getWarpRange(&roles.getBody()->back());
    if (int64_t roleCount = *last.role + last.replicas; roleCount > kMaxRoles)
      return roles.emitOpError("has ")
             << roleCount << " roles, but at most " << kMaxRoles
             << " are allowed; merge some roles";
    if (failed(checkRegisterBudgets(roles, warps)))
      return failure();
  }
  return success(succeeded(checkSchedule(launch, target)) &&
                 succeeded(checkAliases(launch)) &&
                 succeeded(checkRings(launch, target)));
}

bool tilecore::isHostFloatOp(Operation *op) {
  using namespace arith;
  auto isSupported = [](Type type) {
    return type.isF32() || type.isF64() || type.isSignlessInteger();
  };
  return isa<arith::ConstantOp, SIToFPOp, FPToSIOp, ExtFOp, TruncFOp, AddFOp,
             SubFOp, MulFOp, DivFOp, NegFOp, CmpFOp, SelectOp, math::FloorOp,
             math::CeilOp, math::SqrtOp>(op) &&
         !op->hasAttr("roundingmode") &&
         llvm::all_of(op->getOperandTypes(), isSupported) &&
         isSupported(op->getResultTypes()[0]) &&
         (isa<FloatType>(op->getResultTypes()[0]) || isa<FPToSIOp, CmpFOp>(op));
}

static LogicalResult checkHostOp(Operation *op) {
  auto alloc = dyn_cast<AllocOp>(op);
  bool isSupported =
      isa<ModuleOp, func::FuncOp, func::ReturnOp, scf::IfOp, scf::YieldOp,
          DimOp, StrideOp, AddressOp, PermuteOp, IsAlignedOp, AssumeAlignedOp,
          ReinterpretOp, DataOp, MultiprocessorCountOp, arith::ConstantOp>(
          op) ||
      (alloc && alloc.getType().isGlobal()) || isa<cf::AssertOp>(op) ||
      isHostFloatOp(op) ||
      (isa_and_present<arith::ArithDialect>(op->getDialect()) &&
       llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>));
  if (!isSupported)
    return op->emitOpError(
        "cannot run on the host, which supports only integer arithmetic, "
        "scf.if, global views and launches; move it into a tile.launch");
  if (auto function = dyn_cast<func::FuncOp>(op))
    for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
      if (auto view = dyn_cast<ViewType>(type);
          view ? !view.isGlobal() : !isScalarType(type))
        return op->emitOpError("argument #")
               << index << " has type " << type
               << ", but must be a global view, a tensor, or a scalar of f64, "
                  "f32, f16, bf16 or an integer type up to i64";
  return success();
}

CheckedModule::CheckedModule(Operation *module) {
  WalkResult hostResult = module->walk<WalkOrder::PreOrder>([](Operation *op) {
    return isa<LaunchOp>(op) ? WalkResult::skip() : WalkResult(checkHostOp(op));
  });
  isValid = !hostResult.wasInterrupted() &&
            succeeded(forEachLaunch(cast<ModuleOp>(module), checkLaunch));
}

namespace {
struct CheckPass : tilecore::impl::CheckBase<CheckPass> {
  void runOnOperation() override {
    // A cached analysis does not cover the ops that earlier passes have added.
    if (!getCachedAnalysis<CheckedModule>()
            ? !getAnalysis<CheckedModule>().isValid
            : !CheckedModule(getOperation()).isValid)
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
