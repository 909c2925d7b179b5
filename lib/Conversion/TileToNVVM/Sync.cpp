//===- Sync.cpp - Barriers, fences and waits in NVVM ----------------------===//

#include "Lowerings.h"

#include "tilecore/Analysis/Barriers.h"

using namespace mlir;
using namespace tilecore;
using namespace tilecore::nvvm;

void nvvm::buildOnLeader(ThreadBuilder &b, function_ref<void()> body) {
  if (b.warpRange.solo)
    return body();
  // `elect.sync` always elects the same lane.
  b.createIf(b.compare(arith::CmpIPredicate::eq, b.getRelativeWarpIndex(),
                       b.createI32(0)),
             [&] {
               b.createIf(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()),
                          body);
             });
}

Value nvvm::getClusterRank(ThreadBuilder &b) {
  if (b.kernel.resources.getCluster() == 1)
    return b.createI32(0);
  return NVVM::ClusterId::create(b, b.getI32Type());
}

Value nvvm::getPairLeaderRank(ThreadBuilder &b) {
  return b.apply<arith::AndIOp>(getClusterRank(b), -2);
}

Value nvvm::mapToBlock(ThreadBuilder &b, Value pointer, Value rank) {
  return NVVM::MapaOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kClusterSpace), pointer,
      rank);
}

void nvvm::buildOnMmaIssuer(ThreadBuilder &b, function_ref<void()> body) {
  if (!b.kernel.paired)
    return buildOnLeader(b, body);
  b.createIf(b.compare(arith::CmpIPredicate::eq, getClusterRank(b),
                       getPairLeaderRank(b)),
             [&] { buildOnLeader(b, body); });
}

NVVM::CTAGroupKind nvvm::getCtaGroup(ThreadBuilder &b) {
  return b.kernel.paired ? NVVM::CTAGroupKind::CTA_2
                         : NVVM::CTAGroupKind::CTA_1;
}

void nvvm::syncWarp(ThreadBuilder &b) {
  NVVM::SyncWarpOp::create(b, b.createI32(-1));
}

Value nvvm::getClusterMask(ThreadBuilder &b) {
  return arith::ConstantIntOp::create(
      b, (1 << b.kernel.resources.getCluster()) - 1, 16);
}

static void lowerSync(ThreadBuilder &b, SyncOp, Operands<SyncOp>) {
  if (b.warpRange.solo)
    return;
  if (!b.warpRange.role) {
    NVVM::BarrierOp::create(b);
    return;
  }
  NVVM::BarrierOp::create(
      b, TypeRange(),
      b.apply<arith::AddIOp>(b.getReplicaIndex(), *b.warpRange.role + 1),
      b.createI32(b.warpRange.warps * 32), {}, Value());
}

namespace {
/// The groups of warps that enter an ordered section in rotation: the replicas
/// of a role, or else its warpgroups. Each waits on its own named barrier.
struct PingPongGroups {
  explicit PingPongGroups(ThreadBuilder &b) : b(b) {
    bool hasReplicas = b.warpRange.replicas > 1;
    warps = hasReplicas ? b.warpRange.warps : kWarpsPerGroup;
    count = b.warpRange.warps * b.warpRange.replicas / warps;
  }

  /// Returns the index of the warp within all the groups.
  Value getWarpIndex() const {
    return b.apply<arith::SubIOp>(b.kernel.warp, b.warpRange.firstWarp);
  }
  /// Returns the named barrier of the group at `offset` from this one.
  Value getBarrier(int64_t offset) const {
    Value group = b.apply<arith::AddIOp>(
        b.apply<arith::DivUIOp>(getWarpIndex(), warps), offset);
    if (offset != 0)
      group = b.apply<arith::RemUIOp>(group, count);
    return b.apply<arith::AddIOp>(
        group, 1 + kMaxRoles + b.warpRange.firstWarp / kWarpsPerGroup);
  }
  /// Returns the threads of the arriving group and of the waiting one.
  int64_t getThreadCount() const { return 2 * warps * 32; }

  ThreadBuilder &b;
  int64_t warps = 0, count = 0;
};
} // namespace

static void emitPingPongWait(ThreadBuilder &b) {
  PingPongGroups groups(b);
  Value barrier = groups.getBarrier(0);
  NVVM::BarrierOp::create(b, TypeRange(), barrier,
                          b.createI32(groups.getThreadCount()), {}, Value());
}

static void emitPingPongArrive(ThreadBuilder &b) {
  PingPongGroups groups(b);
  Value barrier = groups.getBarrier(1);
  b.emitInlineAsm("bar.arrive $0, " + Twine(groups.getThreadCount()) + ";",
                  "r,~{memory}", barrier);
}

void nvvm::emitPingPongPrologueAndEpilogue(func::FuncOp kernel,
                                           const KernelState &state) {
  DenseSet<Block *> visitedBodies;
  kernel.walk([&](TakeTurnOp takeTurn) {
    auto role = takeTurn->getParentOfType<RoleOp>();
    Block *body = role ? role.getBody() : &kernel.front();
    if (!visitedBodies.insert(body).second)
      return;
    ThreadBuilder b(body->findAncestorOpInBlock(*takeTurn), state);
    PingPongGroups groups(b);
    b.createIf(b.compare(arith::CmpIPredicate::uge, groups.getWarpIndex(),
                         b.createI32((groups.count - 1) * groups.warps)),
               [&] { emitPingPongArrive(b); });
    b.setInsertionPoint(body, role ? body->end() : body->back().getIterator());
    b.createIf(b.compare(arith::CmpIPredicate::ult, groups.getWarpIndex(),
                         b.createI32(groups.warps)),
               [&] { emitPingPongWait(b); });
  });
}

static void lowerTakeTurn(ThreadBuilder &b, TakeTurnOp, Operands<TakeTurnOp>) {
  emitPingPongWait(b);
}
static void lowerPassTurn(ThreadBuilder &b, PassTurnOp, Operands<PassTurnOp>) {
  emitPingPongArrive(b);
}

static void lowerFence(ThreadBuilder &b, FenceOp op, Operands<FenceOp>) {
  if (op.getKind() == FenceKind::AsyncProxy)
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        NVVM::SharedSpaceAttr::get(b.getContext(),
                                   NVVM::SharedSpace::shared_cta));
  else
    NVVM::Tcgen05FenceOp::create(
        b, op.getKind() == FenceKind::BeforeSync
               ? NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC
               : NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

static void lowerTmaStoreWait(ThreadBuilder &b, TmaStoreWaitOp op,
                              Operands<TmaStoreWaitOp>) {
  // Threads that have issued no store do not block.
  NVVM::CpAsyncBulkWaitGroupOp::create(b, op.getPending(), b.getUnitAttr());
  if (!b.warpRange.solo &&
      llvm::any_of(collectOps<TmaStoreOp>(op->getParentOfType<func::FuncOp>()),
                   [](TmaStoreOp store) { return store.getEachWarp(); }))
    syncWarp(b);
}

static void lowerWgmmaWait(ThreadBuilder &b, WgmmaWaitOp op,
                           Operands<WgmmaWaitOp>) {
  NVVM::WgmmaWaitGroupSyncOp::create(b, op.getPending());
}

static void lowerAsyncWait(ThreadBuilder &b, AsyncWaitOp op,
                           Operands<AsyncWaitOp>) {
  NVVM::CpAsyncWaitGroupOp::create(b, op.getPending());
}

static void lowerAsyncCommit(ThreadBuilder &b, AsyncCommitOp,
                             Operands<AsyncCommitOp>) {
  // Unlike the intrinsic, this is never copied into both sides of a branch.
  b.emitInlineAsm("cp.async.commit_group;", "~{memory}", {});
}

static Values lowerBarrierAlloc(ThreadBuilder &b, BarrierAllocOp op,
                                Operands<BarrierAllocOp>) {
  return {b.addBytes(b.kernel.sharedBase, int64_t(op.getOffset().value_or(0)))};
}

static void lowerBarrierWait(ThreadBuilder &b, BarrierWaitOp op,
                             Operands<BarrierWaitOp> in) {
  // As one statement, the spin does not split the loop around it for LLVM.
  auto emitSpinLoop = [&] {
    Value address =
        LLVM::PtrToIntOp::create(b, b.getI32Type(), in.getBarrier().front());
    b.emitInlineAsm(
        Twine("{\n\t.reg .pred done;\nretry:\n"
              "\tmbarrier.try_wait.parity") +
            (op->hasAttr(kClusterScopeAttrName) ? ".acquire.cluster" : "") +
            ".shared::cta.b64 done, [$0], $1;\n"
            "\t@!done bra retry;\n\t}",
        "r,r,~{memory}", {address, in.getParity().front()});
  };
  if (op.getLeader())
    return buildOnLeader(b, emitSpinLoop);
  emitSpinLoop();
}

/// A predicate selects the arriving lanes. After a branch, ptxas would not keep
/// the loop's values in uniform registers.
static void lowerBarrierArrive(ThreadBuilder &b, BarrierArriveOp op,
                               Operands<BarrierArriveOp> in) {
  int64_t blocks = op.getCluster() ? b.kernel.resources.getCluster() : 1;
  bool remote = blocks > 1 || op.getPair();
  // Cluster scope flushes all the thread's writes, so it is not the default. A
  // fence can restrict it to the block's shared memory.
  StringRef semantics =
      op->hasAttr(kClusterScopeAttrName) ? ".release.cluster" : "";
  bool usesFence = !semantics.empty() && op->hasAttr(kSharedOnlyAttrName);
  if (usesFence)
    semantics = ".relaxed.cluster";
  auto emitArrive = [&](Value active, Value rank) {
    if (usesFence)
      b.emitInlineAsm("@$0 fence.release.sync_restrict::shared::cta.cluster;",
                      "b,~{memory}", active);
    Value barrier = in.getBarrier().front();
    if (remote)
      barrier =
          mapToBlock(b, barrier, blocks > 1 ? rank : getPairLeaderRank(b));
    b.emitInlineAsm(
        "@$1 mbarrier.arrive" + semantics +
            ".shared::" + (remote ? "cluster" : "cta") + ".b64 _, [$0];",
        "r,b,~{memory}",
        {LLVM::PtrToIntOp::create(b, b.getI32Type(), barrier), active});
  };
  if (b.warpRange.solo) {
    for (int64_t rank : llvm::seq(blocks))
      emitArrive(arith::ConstantIntOp::create(b, 1, 1), b.createI32(rank));
    return;
  }
  syncWarp(b);
  emitArrive(
      b.compare(arith::CmpIPredicate::ult, b.kernel.lane, b.createI32(blocks)),
      b.apply<arith::RemUIOp>(b.kernel.lane, blocks));
}

static void lowerBarrierExpect(ThreadBuilder &b, BarrierExpectOp op,
                               Operands<BarrierExpectOp> in) {
  buildOnLeader(b, [&] {
    NVVM::MBarrierArriveExpectTxOp::create(
        b, b.getI64Type(), in.getBarrier().front(),
        b.createI32(int64_t(op.getBytes())), NVVM::MemScopeKind::CTA,
        /*relaxed=*/false, Value());
  });
}

static void lowerUmmaCommit(ThreadBuilder &b, UmmaCommitOp op,
                            Operands<UmmaCommitOp> in) {
  bool multicast = op.getCluster() && b.kernel.resources.getCluster() > 1;
  buildOnMmaIssuer(b, [&] {
    Value mask = multicast ? getClusterMask(b) : Value();
    if (b.kernel.paired && !multicast)
      mask = arith::TruncIOp::create(
          b, b.getI16Type(),
          b.apply<arith::ShLIOp>(b.createI32(3), getClusterRank(b)));
    NVVM::Tcgen05CommitOp::create(b, in.getBarrier().front(), mask,
                                  getCtaGroup(b));
  });
}

static void lowerTryCancel(ThreadBuilder &b, TryCancelOp,
                           Operands<TryCancelOp> in) {
  bool multicast = b.kernel.resources.getCluster() > 1;
  b.createIf(
      b.compare(arith::CmpIPredicate::eq, getClusterRank(b), b.createI32(0)),
      [&] {
        buildOnLeader(b, [&] {
          b.emitInlineAsm("fence.proxy.async::generic.acquire.sync_restrict::"
                          "shared::cluster.cluster;",
                          "~{memory}", {});
          NVVM::ClusterLaunchControlTryCancelOp::create(
              b, multicast ? b.getUnitAttr() : UnitAttr(),
              in.getResponse().front(), in.getSignal().front());
        });
      });
}

/// The block index of a failed cancellation is undefined, so its query is
/// predicated. The fence pairs with the one before the next request.
static Values lowerCancelledBlock(ThreadBuilder &b, CancelledBlockOp,
                                  Operands<CancelledBlockOp> in) {
  Value address =
      LLVM::PtrToIntOp::create(b, b.getI32Type(), in.getResponse().front());
  return b.emitInlineAsm(
      "{\n\t.reg .b128 response;\n\t.reg .pred found;\n"
      "\tld.shared.b128 response, [$1];\n"
      "\tclusterlaunchcontrol.query_cancel.is_canceled.pred.b128 found, "
      "response;\n\tmov.b32 $0, -1;\n"
      "\t@found clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 "
      "$0, response;\n"
      "\tfence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;"
      "\n\t}",
      "=r,r,~{memory}", address, b.getI32Type());
}

void nvvm::addSyncLowerings(Lowerings &lowerings) {
  lowerings.add<SyncOp>(lowerSync);
  lowerings.add<TakeTurnOp>(lowerTakeTurn);
  lowerings.add<PassTurnOp>(lowerPassTurn);
  lowerings.add<FenceOp>(lowerFence);
  lowerings.add<TmaStoreWaitOp>(lowerTmaStoreWait);
  lowerings.add<WgmmaWaitOp>(lowerWgmmaWait);
  lowerings.add<AsyncWaitOp>(lowerAsyncWait);
  lowerings.add<AsyncCommitOp>(lowerAsyncCommit);
  lowerings.add<BarrierAllocOp>(lowerBarrierAlloc);
  lowerings.add<BarrierWaitOp>(lowerBarrierWait);
  lowerings.add<BarrierArriveOp>(lowerBarrierArrive);
  lowerings.add<BarrierExpectOp>(lowerBarrierExpect);
  lowerings.add<UmmaCommitOp>(lowerUmmaCommit);
  lowerings.add<TryCancelOp>(lowerTryCancel);
  lowerings.add<CancelledBlockOp>(lowerCancelledBlock);
}
