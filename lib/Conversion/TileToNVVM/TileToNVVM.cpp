//===- TileToNVVM.cpp - Kernels for NVIDIA GPUs ---------------------------===//

#include "../TileToThreads/Assertions.h"
#include "../TileToThreads/Print.h"
#include "Lowerings.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "tilecore/Analysis/MemoryPlan.h"
#include "tilecore/Conversion/Passes.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Dialect/PrefetchOps.h"

namespace tilecore {
#define GEN_PASS_DEF_CONVERTTILETONVVM
#include "tilecore/Conversion/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;
using namespace tilecore::nvvm;

static Value emitShuffle(ThreadBuilder &b, Value value, int64_t lane,
                         NVVM::ShflKind kind) {
  return NVVM::ShflOp::create(b, b.getI32Type(), b.createI32(-1), value,
                              b.createI32(lane), b.createI32(31), kind,
                              UnitAttr());
}

static Values lowerShuffle(ThreadBuilder &b, ShuffleOp op,
                           Operands<ShuffleOp> in) {
  return {emitShuffle(b, in.getValue().front(), int64_t(op.getMask()),
                      NVVM::ShflKind::bfly)};
}

static Values lowerAny(ThreadBuilder &b, AnyOp, Operands<AnyOp> in) {
  return {NVVM::VoteSyncOp::create(b, b.getI1Type(), b.createI32(-1),
                                   in.getValue().front(),
                                   NVVM::VoteSyncKind::any)};
}

Value nvvm::emitPureAsm(ThreadBuilder &b, const Twine &text,
                        StringRef constraints, ValueRange operands,
                        Type result) {
  return LLVM::InlineAsmOp::create(b, result, operands, text.str(), constraints,
                                   /*has_side_effects=*/false,
                                   /*is_align_stack=*/false,
                                   LLVM::tailcallkind::TailCallKind::None,
                                   LLVM::AsmDialectAttr(), ArrayAttr())
      .getRes();
}

template <typename OpT>
static Values lowerApproximation(ThreadBuilder &b, OpT, Operands<OpT> in) {
  StringRef name = std::is_same_v<OpT, math::Exp2Op> ? "ex2.approx.ftz.f32"
                                                     : "tanh.approx.f32";
  return {emitPureAsm(b, name + " $0, $1;", "=f,f", in.getOperand(),
                      b.getF32Type())};
}

static Value widenFp8(ThreadBuilder &b, Value codes, Format format) {
  return emitPureAsm(b, "cvt.rn.f16x2." + getPtxName(format) + "x2 $0, $1;",
                     "=r,h", codes, b.getI32Type());
}

static Value narrowToFp8(ThreadBuilder &b, Value first, Value second,
                         Format format) {
  return emitPureAsm(
      b, "cvt.rn.satfinite." + getPtxName(format) + "x2.f32 $0, $1, $2;",
      "=h,f,f", {second, first}, b.getI16Type());
}

static Value emitVoteAny(ThreadBuilder &b, Value condition) {
  return NVVM::VoteSyncOp::create(b, b.getI1Type(), b.createI32(-1), condition,
                                  NVVM::VoteSyncKind::any);
}

static Values lowerId(ThreadBuilder &b, IdOp op, Operands<IdOp>) {
  switch (op.getKind()) {
  case IdKind::Lane:
    return {b.kernel.lane};
  case IdKind::Warp:
    return {b.kernel.warp};
  case IdKind::Block:
    return {NVVM::BlockIdXOp::create(b, b.getI32Type())};
  case IdKind::BlockCount:
    return {NVVM::GridDimXOp::create(b, b.getI32Type())};
  case IdKind::Replica:
    return {b.getReplicaIndex()};
  case IdKind::ClusterRank:
    return {getClusterRank(b)};
  case IdKind::Slice:
    break;
  }
  llvm_unreachable("unknown index");
}

/// Passes tensor maps by value, in constant memory that TMA can address.
static Values retypeTensorMaps(ThreadBuilder &b, func::FuncOp kernel) {
  Values maps;
  for (BlockArgument argument : kernel.getArguments()) {
    Type type = argument.getType();
    if (!isa<TensorMapType>(type))
      continue;
    argument.setType(LLVM::LLVMPointerType::get(b.getContext()));
    auto cast = UnrealizedConversionCastOp::create(b, type, argument);
    argument.replaceAllUsesExcept(cast.getResult(0), cast);
    kernel.setArgAttrs(
        argument.getArgNumber(),
        {{LLVM::LLVMDialect::getByValAttrName(),
          TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), 128))},
         {LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(64)},
         {NVVM::NVVMDialect::getGridConstantAttrName(), b.getUnitAttr()}});
    maps.push_back(argument);
  }
  kernel.setType(b.getFunctionType(kernel.front().getArgumentTypes(), {}));
  return maps;
}

/// Returns true if blocks of the cluster access each other's shared memory.
static bool accessesRemoteSharedMemory(func::FuncOp kernel,
                                       KernelAttr resources) {
  return resources.getCluster() > 1 &&
         (isPaired(kernel) || !collectOps<TryCancelOp>(kernel).empty() ||
          llvm::any_of(collectOps<TmaLoadOp>(kernel),
                       [](auto op) { return op.getMulticast(); }) ||
          llvm::any_of(
              collectOps<BarrierArriveOp>(kernel),
              [](auto op) { return op.getCluster() || op.getPair(); }) ||
          llvm::any_of(collectOps<UmmaCommitOp>(kernel),
                       [](auto op) { return op.getCluster(); }));
}

/// Synchronizes the block or the cluster. Without `releases`, a cluster barrier
/// orders only what a fence has released.
static void emitFullBarrier(ThreadBuilder &b, bool acrossCluster,
                            bool releases) {
  bool tmem = b.kernel.resources.getTmemColumns() != 0;
  if (tmem)
    NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  if (acrossCluster) {
    if (releases)
      NVVM::ClusterArriveOp::create(b, UnitAttr());
    else
      NVVM::ClusterArriveRelaxedOp::create(b, UnitAttr());
    NVVM::ClusterWaitOp::create(b, UnitAttr());
  } else {
    // The idle lanes of a solo role must reconverge before the barrier.
    syncWarp(b);
    NVVM::BarrierOp::create(b);
  }
  if (tmem)
    NVVM::Tcgen05FenceOp::create(b, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

static void buildOnFirstWarp(ThreadBuilder &b, function_ref<void()> body) {
  b.createIf(b.compare(arith::CmpIPredicate::eq, b.kernel.warp, b.createI32(0)),
             body);
}

/// Emits programmatic dependent launch. Earlier code accesses no global memory,
/// and can overlap the previous kernel. The next kernel may then start its
/// prologue.
static void emitDependentLaunch(ThreadBuilder &b, func::FuncOp kernel) {
  if (!b.kernel.target.hasDependentLaunch)
    return;
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
  if (!kernel->hasAttr(kNoDependentLaunchAttrName))
    NVVM::GriddepcontrolOp::create(b,
                                   NVVM::GridDepActionKind::launch_dependents);
}

/// Like `emitDependentLaunch`, but on each path after the prefetches that no
/// other side effect precedes.
static void emitDependentLaunchAfterPrefetches(ThreadBuilder &b,
                                               func::FuncOp kernel) {
  for (Operation &op : llvm::make_early_inc_range(
           llvm::make_range(b.getInsertionPoint(), b.getBlock()->end()))) {
    if (isa<scf::IfOp>(op) && !collectOps<PrefetchOp>(&op).empty()) {
      for (Region &branch : op.getRegions())
        for (Block &block : branch) {
          b.setInsertionPointToStart(&block);
          emitDependentLaunchAfterPrefetches(b, kernel);
        }
      b.setInsertionPointAfter(&op);
    } else if (isa<PrefetchOp>(op)) {
      b.setInsertionPointAfter(&op);
    } else if (!isa<AllocOp>(op) && !isMemoryEffectFree(&op)) {
      break;
    }
  }
  emitDependentLaunch(b, kernel);
}

/// The threads of the role take the cache lines in rotation.
static void lowerPrefetch(ThreadBuilder &b, PrefetchOp op,
                          Operands<PrefetchOp>) {
  constexpr int64_t kLineBytes = 128;
  ExprValue rowLines = ceilDiv(maximum({b, op.getBytes()}, 0), kLineBytes);
  ExprValue thread =
      ExprValue(b, b.getRelativeWarpIndex()) * 32 + ExprValue(b, b.kernel.lane);
  auto lines =
      scf::ForOp::create(b, thread, ExprValue(b, op.getRows()) * rowLines,
                         b.createI32(b.warpRange.warps * 32));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(lines.getBody());
  ExprValue line(b, lines.getInductionVar());
  Value address = ExprValue(b, op.getAddress()) +
                  (line / rowLines).widen() * ExprValue(b, op.getStride()) +
                  (line % rowLines * kLineBytes).widen();
  b.emitInlineAsm("prefetch.global.L2 [$0];", "l", address);
}

/// Initializes barriers and tensor memory before any role starts, and delays
/// the block's exit until its warps and the other blocks no longer use them.
static void buildEntryAndExit(func::FuncOp kernel, KernelState &state) {
  ThreadBuilder b(&kernel.front().front(), state);
  Value thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
  state.lane = b.apply<arith::RemUIOp>(thread, 32);
  state.warp = b.apply<arith::DivUIOp>(thread, 32);
  // After a shuffle, ptxas keeps what depends on the warp in uniform registers.
  if (state.target.hasTma())
    state.warp = emitShuffle(b, state.warp, 0, NVVM::ShflKind::idx);
  declareSharedMemory(b, state);

  Values maps = retypeTensorMaps(b, kernel);
  SmallVector<BarrierAllocOp> barriers = collectOps<BarrierAllocOp>(kernel);
  int64_t columns = state.resources.getTmemColumns();
  if (barriers.empty() && columns == 0)
    return emitDependentLaunchAfterPrefetches(b, kernel);
  buildOnLeader(b, [&] {
    for (Value map : maps)
      b.emitInlineAsm("prefetch.tensormap [$0];", "l", map);
    for (BarrierAllocOp op : barriers)
      for (uint64_t i : llvm::seq(op.getCount()))
        NVVM::MBarrierInitOp::create(
            b,
            b.addBytes(state.sharedBase,
                       int64_t(op.getOffset().value_or(0) +
                               i * MemoryPlan::kBarrierBytes)),
            b.createI32(int64_t(op.getArrivals())), Value());
    NVVM::FenceMbarrierInitOp::create(b);
  });
  Value tmemSlot;
  if (columns != 0) {
    // A CTA pair allocates collectively, so both blocks must have started.
    if (state.paired)
      emitFullBarrier(b, /*acrossCluster=*/true, /*releases=*/false);
    tmemSlot =
        b.addBytes(state.sharedBase, state.resources.getSharedBytes() - 4);
    buildOnFirstWarp(b, [&] {
      NVVM::Tcgen05AllocOp::create(b, tmemSlot, b.createI32(columns),
                                   getCtaGroup(b));
      NVVM::Tcgen05RelinquishAllocPermitOp::create(b, getCtaGroup(b));
    });
  }
  bool accessesRemote = accessesRemoteSharedMemory(kernel, state.resources);
  emitFullBarrier(b, accessesRemote, /*releases=*/columns != 0);
  if (columns != 0)
    state.tmemBase = LLVM::LoadOp::create(b, b.getI32Type(), tmemSlot, 4);
  emitDependentLaunch(b, kernel);

  b.setInsertionPoint(kernel.front().getTerminator());
  if (accessesRemote || columns != 0)
    emitFullBarrier(b, accessesRemote, /*releases=*/true);
  if (columns != 0)
    buildOnFirstWarp(b, [&] {
      NVVM::Tcgen05DeallocOp::create(b, getTmemPointer(b, state.tmemBase),
                                     b.createI32(columns), getCtaGroup(b));
    });
}

/// Turns roles into one chain of branches, as `setmaxnreg` needs.
static void lowerRoles(RolesOp roles, const KernelState &state,
                       bool readsResponses) {
  ThreadBuilder b(roles, state);
  int64_t initial = getLaunchRegisters(state.resources.getWarps());
  for (RoleOp role : roles.getOps<RoleOp>()) {
    b.setLoc(role.getLoc());
    b.warpRange = getWarpRange(role);
    // A solo role elects its thread below.
    b.warpRange.solo = false;
    scf::IfOp branch;
    if (role->getNextNode()) {
      Value isInRole =
          b.compare(arith::CmpIPredicate::ult, state.warp,
                    b.createI32(b.warpRange.firstWarp +
                                b.warpRange.warps * b.warpRange.replicas));
      branch = scf::IfOp::create(b, isInRole, /*withElseRegion=*/true);
      b.setInsertionPointToStart(branch.thenBlock());
    }
    if (auto registers = int64_t(role.getRegisters().value_or(initial));
        registers != initial)
      NVVM::SetMaxRegisterOp::create(
          b, registers,
          registers > initial ? NVVM::SetMaxRegisterAction::increase
                              : NVVM::SetMaxRegisterAction::decrease);
    auto moveBody = [&] {
      b.getBlock()->getOperations().splice(b.getInsertionPoint(),
                                           role.getBody()->getOperations());
    };
    // The elected lane then releases the reads of its whole warp.
    if (role.getSolo() && state.resources.getTmemColumns() != 0 &&
        readsResponses)
      syncWarp(b);
    if (role.getSolo())
      buildOnLeader(b, moveBody);
    else
      moveBody();
    if (branch)
      b.setInsertionPointToStart(branch.elseBlock());
  }
  roles.erase();
}

static LogicalResult convertKernel(func::FuncOp kernel, KernelState &state) {
  if (state.target.vendor != Vendor::Nvidia)
    return success();
  state.paired = isPaired(kernel);
  bool readsResponses = !collectOps<CancelledBlockOp>(kernel).empty();
  buildEntryAndExit(kernel, state);
  emitPingPongPrologueAndEpilogue(kernel, state);
  Lowerings lowerings(kernel.getContext(), state);
  lowerings.add<math::Exp2Op>(lowerApproximation<math::Exp2Op>);
  lowerings.add<math::TanhOp>(lowerApproximation<math::TanhOp>);
  addViewLowerings(lowerings);
  bool hasFp8Conversions = state.target.hasFp8Conversion;
  addLowPrecisionLowerings(
      lowerings, {hasFp8Conversions ? widenFp8 : nullptr,
                  hasFp8Conversions ? narrowToFp8 : nullptr, emitVoteAny});
  addPrintLowering(lowerings, emitVprintf);
  addSyncLowerings(lowerings);
  addCopyLowerings(lowerings);
  addMmaLowerings(lowerings);
  lowerings.add<PrefetchOp>(lowerPrefetch);
  lowerings.add<IdOp>(lowerId);
  lowerings.add<AnyOp>(lowerAny);
  lowerings.add<ShuffleOp>(lowerShuffle);
  if (failed(lowerings.apply(kernel)))
    return failure();
  lowerAssertions(kernel, emitAssertFail);
  for (RolesOp roles : collectOps<RolesOp>(kernel))
    lowerRoles(roles, state, readsResponses);

  using Dialect = NVVM::NVVMDialect;
  Builder b(kernel);
  auto createDim3 = [&](int64_t x) {
    return b.getDenseI32ArrayAttr({int32_t(x), 1, 1});
  };
  kernel->setAttr(Dialect::getKernelFuncAttrName(), b.getUnitAttr());
  kernel->setAttr(Dialect::getReqntidAttrName(),
                  createDim3(state.resources.getWarps() * 32));
  kernel->setAttr(Dialect::getMinctasmAttrName(), b.getI32IntegerAttr(1));
  if (state.resources.getCluster() > 1)
    kernel->setAttr(Dialect::getClusterDimAttrName(),
                    createDim3(state.resources.getCluster()));
  return finishKernel(kernel);
}

namespace {
struct ConvertTileToNVVMPass
    : tilecore::impl::ConvertTileToNVVMBase<ConvertTileToNVVMPass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), convertKernel)))
      signalPassFailure();
  }
};
} // namespace
