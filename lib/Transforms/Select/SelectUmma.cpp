//===- SelectUmma.cpp - Selection of tcgen05.mma --------------------------===//

#include "MmaSelection.h"
#include "StageScales.h"
#include "tilecore/Dialect/ScaleOffset.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/ScaleAtoms.h"

#include "tilecore/Dialect/ExprValue.h"

using namespace mlir;
using namespace tilecore;
using namespace tilecore::mma_selection;

/// Returns the tensor memory buffer in which `tile-stage-operands` staged the
/// scales of operand `index`, or null. Defers its release until MMA completion.
static Value consumeScales(MmaOp mma, unsigned index) {
  if (!mma.getScale(index))
    return {};
  Value buffer = getScaleAlternatives(mma.getScale(index))
                     .front()
                     .getDefiningOp<LoadOp>()
                     .getView();
  if (auto wait = getRootView(buffer).getDefiningOp<WaitOp>())
    cast<ReleaseOp>(getReleaseOp(wait)).setAfter(Completion::Mma);
  return buffer;
}

/// Returns the loop-carried value that `mma` updates, if it has no later use.
static BlockArgument findUpdatedValue(MmaOp mma) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  if (!loop || !mma->hasOneUse() ||
      *mma->user_begin() != loop.getBody()->getTerminator() ||
      getLayout(mma.getType()))
    return {};
  BlockArgument value =
      loop.getRegionIterArg(mma->use_begin()->getOperandNumber());
  bool usedBefore = llvm::all_of(value.getUsers(), [&](Operation *user) {
    return !mma->isBeforeInBlock(loop.getBody()->findAncestorOpInBlock(*user));
  });
  return usedBefore && dependsOn(mma.getAcc(), value) ? value : BlockArgument();
}

static Value createTmemRing(MmaOp mma, RankedTensorType tile) {
  TileBuilder b = getLaunchStartBuilder(mma);
  Type buffer = ViewType::getLocal(
      tile.getElementType(), *getTensorMemoryLayout(Coord(tile.getShape())),
      MemorySpace::Tmem);
  return RingOp::create(b, RingType::get(b.getContext(), buffer),
                        IntegerAttr());
}

/// Waits for a slot of `ring` and releases it on MMA completion. Leaves `b`
/// between the wait and the release, and returns the buffer.
static Value consumeSlotInMma(TileBuilder &b, Value ring) {
  auto wait = WaitOp::create(b, ring);
  b.setInsertionPoint(ReleaseOp::create(b, wait.getSlot(), Completion::Mma));
  return wait.getBuffers().front();
}

/// Acquires a slot of `ring`, calls `use` with its buffer, and publishes it.
static PublishOp produceSlot(TileBuilder &b, Value ring,
                             function_ref<void(Value)> use) {
  auto acquire = AcquireOp::create(b, ring);
  use(acquire.getBuffers().front());
  return PublishOp::create(b, acquire.getSlot());
}

/// Calls `use` with the buffer of the one-slot `ring` between two MMAs.
static void accessBetweenMmas(TileBuilder &b, Value ring,
                              function_ref<void(Value)> use) {
  PublishOp publish = produceSlot(b, ring, use);
  // Each warp of one warpgroup has its own lanes. The accesses of more warps
  // are ordered by passing the slot to the consumer and back.
  if (getWarpRange(publish).warps == kWarpsPerGroup)
    TileDialect::RetainAttrHelper(b.getContext())
        .setAttr(publish, b.getUnitAttr());
  else
    consumeSlotInMma(b, ring);
}

/// Publishes the acquired accumulator to the threads, and returns it plus
/// `init`. If `written` is non-null and false, no MMA has run.
static Value readAccumulator(TileBuilder &b, AcquireOp acquire, Value init,
                             Value written) {
  PublishOp::create(b, acquire.getSlot(), Completion::Mma);
  auto wait = WaitOp::create(b, acquire.getRing());
  Value buffer = wait.getBuffers().front();
  auto type = cast<RankedTensorType>(init.getType());
  if (written)
    b.createIf(b.apply<arith::XOrIOp>(written, -1),
               [&] { b.store(b.createZeros(type.dropEncoding()), buffer); });
  Value acc = b.load(buffer);
  acc.setType(type);
  ReleaseOp::create(b, wait.getSlot());
  if (matchPattern(init, m_AnyZeroFloat()) || matchPattern(init, m_Zero()))
    return acc;
  return ExprValue(b, init) + ExprValue(b, acc);
}

/// Keeps the loop-carried `acc` in a one-slot ring, which the threads update
/// and the MMA then accumulates into. Returns the ring, published for the MMA.
static Value keepInTensorMemory(MmaOp mma, BlockArgument acc) {
  auto loop = cast<scf::ForOp>(mma->getParentOp());
  Value ring = createTmemRing(mma, mma.getType());
  ring.getDefiningOp<RingOp>().setDepth(1);
  TileBuilder b(mma.getLoc(), loop);
  accessBetweenMmas(b, ring, [&](Value buffer) {
    b.store(loop.getTiedLoopInit(acc)->get(), buffer);
  });

  b.setInsertionPointAfter(loop);
  accessBetweenMmas(b, ring, [&](Value buffer) {
    loop.getTiedLoopResult(acc).replaceAllUsesWith(b.load(buffer));
  });

  Operation *firstUse = mma;
  for (Operation *user : acc.getUsers())
    if (Operation *op = loop.getBody()->findAncestorOpInBlock(*user);
        op->isBeforeInBlock(firstUse))
      firstUse = op;
  b.setInsertionPoint(firstUse);
  bool updated = mma.getAcc() != acc;
  produceSlot(b, ring, [&](Value buffer) {
    acc.replaceAllUsesWith(b.load(buffer));
    b.setInsertionPoint(mma);
    if (updated)
      b.store(mma.getAcc(), buffer);
  });
  return ring;
}

/// Stores a computed A to a new ring in tensor memory, and returns the ring.
static Value stageInTensorMemory(MmaOp mma) {
  Value ring = createTmemRing(mma, mma.getA().getType());
  TileBuilder b(mma);
  if (mma.getA().getParentBlock() == mma->getBlock())
    b.setInsertionPointAfterValue(mma.getA());
  produceSlot(b, ring, [&](Value buffer) { b.store(mma.getA(), buffer); });
  return ring;
}

/// Creates the `tile.umma` for `mma` at the insertion point of `b`.
static void issueUmma(TileBuilder &b, MmaOp mma, Value lhs, Value rhs,
                      Value acc, Value accumulate) {
  if (isa<RingType>(lhs.getType()))
    lhs = consumeSlotInMma(b, lhs);
  auto createUmma = [&](Value bScales) {
    auto umma =
        UmmaOp::create(b, lhs, rhs, acc, accumulate, consumeScales(mma, 0),
                       consumeScales(mma, 1), /*pair=*/false, InstrDescAttr());
    umma.setInstructionAttr(umma.getEffectiveInstruction());
    if (bScales &&
        !matchPattern(bScales.getDefiningOp<LoadOp>().getOrigin()[0], m_Zero()))
      umma->setAttr(kScaleOffsetAttrName, b.getUnitAttr());
    OpSchedule::get(mma).setOn(umma);
  };
  Value bScales = mma.getBScale();
  auto select =
      bScales ? bScales.getDefiningOp<arith::SelectOp>() : arith::SelectOp();
  if (!select)
    return createUmma(bScales);
  auto branch =
      scf::IfOp::create(b, select.getCondition(), /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  for (auto [region, alternative] :
       llvm::zip_equal(branch->getRegions(), getScaleAlternatives(bScales))) {
    b.setInsertionPointToStart(&region.front());
    createUmma(alternative);
  }
}

FailureOr<Value> mma_selection::selectUmma(MmaOp mma, const Target &target) {
  if (failed(checkWholeWarpgroups(mma, target)))
    return failure();
  auto [m, n, k] = mma.getShape();
  int64_t warps = getWarpRange(mma).warps, stepN = getUmmaStepN(mma, warps);
  int64_t instructionK = findTableRow(mma, target)->getK();
  if (!isSameShape(findNearestShape(mma, target, warps), {m, n, k}))
    return emitShapeError(
        mma, target,
        "M must be 64 or a multiple of 128, N a multiple of " + Twine(stepN) +
            " up to 256, and K a multiple of " + Twine(instructionK));
  if (!llvm::all_of(mma->getOperands().drop_front(3), isInTensorMemory))
    return mma.emitOpError("requires tile-stage-operands to run first");
  Value lhs = findDescriptorBuffer(mma, 0), rhs = findDescriptorBuffer(mma, 1);
  bool lhsInTmem =
      !lhs && n % 16 == 0 && !mma.getAScale() &&
      getTensorMemoryRegisterLayout({m, k}, getWarpRange(mma).warps,
                                    getElementBytes(mma.getA().getType()));
  bool operandsInRings =
      (lhsInTmem || findRelease(mma, 0)) && findRelease(mma, 1);
  scf::ForOp loop = findAccumulationLoop(mma, operandsInRings);
  // The next op may wait for the MMA, so its slots are released before that.
  SmallVector<ReleaseOp, 2> adjacent;
  for (unsigned index : {0, 1})
    if (ReleaseOp release = findRelease(mma, index);
        operandsInRings && release && release->getPrevNode() == mma)
      adjacent.push_back(release);
  if (operandsInRings || mma.getAScale())
    releaseAfterMma(mma);
  BlockArgument updated =
      operandsInRings && !loop ? findUpdatedValue(mma) : BlockArgument();
  lhs = lhsInTmem ? stageInTensorMemory(mma) : createDescriptor(mma, 0, lhs);
  rhs = createDescriptor(mma, 1, rhs);

  TileBuilder b(mma);
  if (updated) {
    Value buffer = consumeSlotInMma(b, keepInTensorMemory(mma, updated));
    issueUmma(b, mma, lhs, rhs, buffer, arith::ConstantIntOp::create(b, 1, 1));
    return Value(updated);
  }
  Value ring = createTmemRing(mma, mma.getType());
  b.setInsertionPoint(loop ? loop.getOperation() : mma);
  auto acquire = AcquireOp::create(b, ring);
  b.setInsertionPoint(mma);
  issueUmma(b, mma, lhs, rhs, acquire.getBuffers().front(),
            loop ? b.compare(arith::CmpIPredicate::ne, loop.getInductionVar(),
                             loop.getLowerBound())
                 : arith::ConstantIntOp::create(b, 0, 1));
  if (!loop) {
    for (ReleaseOp release : adjacent)
      release->moveBefore(mma);
    b.setInsertionPoint(mma);
    return readAccumulator(b, acquire, mma.getAcc(), /*written=*/{});
  }

  // The loop now forwards its initial value, which has no other use.
  auto acc = cast<BlockArgument>(Value(mma.getAcc()));
  b.setInsertionPointAfter(loop);
  loop.getTiedLoopResult(acc).replaceAllUsesWith(
      readAccumulator(b, acquire, loop.getTiedLoopInit(acc)->get(),
                      b.createLoopEntryCondition(loop)));
  return Value(acc);
}
