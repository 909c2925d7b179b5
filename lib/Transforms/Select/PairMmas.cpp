//===- PairMmas.cpp - Executing MMAs on CTA pairs -------------------------===//

#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include <expected>
#include <format>

namespace tilecore {
#define GEN_PASS_DEF_PAIRMMAS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// If `view` is a ring buffer that only one TMA load writes and only MMAs read,
/// returns that load.
static TmaLoadOp findTmaSource(Value view) {
  auto buffer = dyn_cast<OpResult>(getRootView(view));
  if (!buffer || !isa<WaitOp>(buffer.getOwner()))
    return {};
  RingUse use(getRing(buffer.getOwner()));
  if (use.producer.acquireOps.size() != 1 ||
      use.consumer.acquireOps.size() != 1 || use.producer.hasThreadAccess() ||
      use.consumer.hasThreadAccess() ||
      use.consumer.completion != Completion::Mma)
    return {};
  Value producedBuffer =
      use.producer.acquireOps[0]->getResult(buffer.getResultNumber());
  return producedBuffer.hasOneUse()
             ? dyn_cast<TmaLoadOp>(*producedBuffer.user_begin())
             : TmaLoadOp();
}

/// Returns the producer's accesses to the ring buffer `view`, or an empty list
/// if `view` is not a consumer's buffer.
static SmallVector<Access> findProducerAccesses(Value view) {
  auto buffer = dyn_cast<OpResult>(getRootView(view));
  SmallVector<Access> accesses;
  if (buffer && isa<WaitOp>(buffer.getOwner()))
    for (Operation *acquire :
         RingUse(getRing(buffer.getOwner())).producer.acquireOps)
      accesses.append(
          findAccesses(acquire->getParentOp(),
                       acquire->getResult(buffer.getResultNumber())));
  return accesses;
}

/// Returns true if the ring buffer `view` has the same contents in all blocks
/// of a cluster. `maxRingCount` limits the chain of rings that leads to it.
static bool hasUniformContents(Value view, int64_t maxRingCount) {
  auto isUniformLoad = [&](Value dependency) {
    auto load = dependency.getDefiningOp<LoadOp>();
    return !load || load.getView().getType().isGlobal() ||
           hasUniformContents(load.getView(), maxRingCount - 1);
  };
  SmallVector<Access> accesses = findProducerAccesses(view);
  return maxRingCount > 0 && !accesses.empty() &&
         llvm::all_of(accesses, [&](const Access &access) {
           if (auto load = dyn_cast<TmaLoadOp>(access.getOp()))
             return isClusterUniform(load, load.getOrigin());
           auto store = dyn_cast<StoreOp>(access.getOp());
           return store && isClusterUniform(store, store->getOperands()) &&
                  llvm::all_of(collectDependencies(store.getValue()),
                               isUniformLoad);
         });
}

/// Returns the dimension of the buffer of B that is the N dimension of `mma`.
static unsigned findColumnDim(UmmaOp mma) {
  unsigned dim = 1;
  Value view = mma.getB().getDefiningOp<DescriptorOp>().getView();
  for (; auto permute = view.getDefiningOp<PermuteOp>();
       view = permute.getView())
    dim = permute.getOrder()[dim];
  return dim;
}

/// Returns the type of a buffer with half the extent of `fullType` along `dim`,
/// and the same kind of layout.
static ViewType getHalfType(ViewType fullType, unsigned dim) {
  Coord shape(fullType.getShape());
  bool isPaddedFp4 = fullType.getLayout() == getPaddedFp4Layout(shape, 1 - dim);
  shape[dim] /= 2;
  return ViewType::getLocal(
      fullType.getElementType(),
      isPaddedFp4 ? *getPaddedFp4Layout(shape, 1 - dim)
                  : getSwizzledLayout(shape, fullType.getContiguousDim(),
                                      fullType.getElementBytes()));
}

/// Returns true if `other` is an MMA with the same B as `mma`, in the other
/// region of the same `scf.if`.
static bool areAlternatives(UmmaOp mma, Operation *other) {
  auto otherMma = dyn_cast<UmmaOp>(other);
  return otherMma && otherMma.getB() == mma.getB() &&
         other->getParentOp() == mma->getParentOp() &&
         other->getBlock() != mma->getBlock();
}

/// Returns an error message if `mma` cannot run on a CTA pair.
static std::expected<void, std::string> checkPairable(UmmaOp mma) {
  auto [m, n, k] = mma.getShape();
  if (m != 128 || n % 32 != 0 || n > 256)
    return std::unexpected(
        std::format("M per block must be 128 and N a multiple of 32 up to 256, "
                    "but they are {} and {}",
                    m, n));
  auto isInRing = [](Value view) {
    return isa_and_present<AcquireOp, WaitOp>(
        getRootView(view).getDefiningOp());
  };
  TmaLoadOp rhs = findTmaSource(mma.getB());
  bool isLhsInTmem = isa<ViewType>(mma.getA().getType());
  if (!rhs || !isInRing(mma.getAcc()) ||
      !(isLhsInTmem ? isInRing(mma.getA()) : bool(findTmaSource(mma.getA()))))
    return std::unexpected("B must be loaded directly by TMA, and A too "
                           "unless it is in tensor memory");
  auto launch = mma->getParentOfType<LaunchOp>();
  if (!rhs.getMulticast() ||
      !llvm::all_of(findAccesses(launch, mma.getB()),
                    [&](const Access &access) {
                      return access.getOp() == mma ||
                             areAlternatives(mma, access.getOp());
                    }))
    return std::unexpected(
        "both blocks must load the same B, and no other op may use it");
  for (CopyScalesOp copy : collectOps<CopyScalesOp>(launch)) {
    SmallVector<Access> writes = findProducerAccesses(copy.getSource());
    bool isStoredByThreads =
        !writes.empty() && llvm::none_of(writes, [](const Access &access) {
          return access.isAsync;
        });
    if (!isStoredByThreads && !findTmaSource(copy.getSource()))
      return std::unexpected("its scales must be in a ring that either TMA or "
                             "threads write");
    // Plain scales pass through two rings.
    if (copy.getDestination() == mma.getBScale() &&
        !hasUniformContents(copy.getSource(), /*maxRingCount=*/2))
      return std::unexpected("both blocks must load the same scales for B");
  }
  return {};
}

/// Propagates the type of `view` to its permutes and descriptors.
static void retypeUsers(Value view) {
  auto type = cast<ViewType>(view.getType());
  for (Operation *user : view.getUsers()) {
    Value result = user->getResult(0);
    if (auto permute = dyn_cast<PermuteOp>(user)) {
      result.setType(permute.getOrder()[0] == 0
                         ? type
                         : ViewType::getLocal(type.getElementType(),
                                              type.getLayout().transpose()));
      retypeUsers(result);
    } else {
      result.setType(DescriptorType::get(view.getContext(), type, 0));
    }
  }
}

/// Makes each block of a pair load and hold half of the B of `mma`.
static void splitRhs(UmmaOp mma, LaunchOp launch) {
  TmaLoadOp load = findTmaSource(mma.getB());
  unsigned dim = findColumnDim(mma);
  ViewType half = getHalfType(load.getBuffer().getType(), dim);
  auto producedBuffer = cast<OpResult>(Value(load.getBuffer()));
  RingOp ring = getRing(producedBuffer.getOwner());
  SmallVector<Type> buffers(ring.getType().getBuffers());
  buffers[producedBuffer.getResultNumber() - 1] = half;
  ring->getResult(0).setType(RingType::get(mma.getContext(), buffers));
  producedBuffer.setType(half);
  Value consumedBuffer = getRootView(mma.getB());
  consumedBuffer.setType(half);
  retypeUsers(consumedBuffer);

  TileBuilder b(load);
  Value rankInPair =
      b.apply<arith::RemUIOp>(IdOp::create(b, IdKind::ClusterRank), 2);
  OpOperand &first = load.getOriginMutable()[load.getOrigin().size() - 2 + dim];
  first.set(b.apply<arith::AddIOp>(
      first.get(), b.apply<arith::MulIOp>(rankInPair, half.getShape()[dim])));
  int64_t pairCount = launch.getClusterSize() / 2;
  load.setMulticast(false);
  load.setMulticastPairs(pairCount > 1 &&
                         planTma(load.getView().getType(), half, pairCount));
}

namespace {
struct PairMmasPass : LaunchPass<tilecore::impl::PairMmasBase<PairMmasPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &) override {
    BoolAttr requestedPair = launch.getScheduleOrEmpty().getPair();
    SmallVector<UmmaOp> mmas = collectOps<UmmaOp>(launch);
    if ((requestedPair && !requestedPair.getValue()) ||
        launch.getClusterSize() % 2 != 0 || getRoles(launch) ||
        isPaired(launch))
      return success();
    for (UmmaOp mma : mmas) {
      std::expected<void, std::string> status = checkPairable(mma);
      if (!status && requestedPair)
        return emitError(mma.getLoc(), "cannot run this MMA on a CTA pair: ")
               << status.error();
      if (!status)
        return success();
    }
    DenseSet<Value> splitOperands;
    for (UmmaOp mma : mmas) {
      if (splitOperands.insert(mma.getB()).second)
        splitRhs(mma, launch);
      mma.setPair(true);
      mma.removeInstructionAttr();
      mma.setInstructionAttr(mma.getEffectiveInstruction());
    }
    eraseDeadOps(launch);
    return success();
  }
};
} // namespace
