//===- OverlappedSlots.cpp - Accumulators that share columns --------------===//
//
// The last columns of slot 0 are the first of slot 1. The consumer keeps them
// in registers until it reaches them, so its subtiles stay in their order.
//
//===----------------------------------------------------------------------===//

#include "OverlappedSlots.h"

#include "tilecore/Analysis/Accesses.h"
#include "tilecore/Dialect/ExprValue.h"

using namespace mlir;
using namespace tilecore;

/// Returns `buildValue(index)`, for an `index` of 0 or 1 that `isFirst` selects
/// at run time.
static Value selectBySlot(TileBuilder &b, Value isFirst, Type type,
                          function_ref<Value(size_t)> buildValue) {
  auto branch = scf::IfOp::create(b, type, isFirst, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  for (auto [index, region] : llvm::enumerate(branch->getRegions())) {
    b.setInsertionPointToStart(&region.front());
    scf::YieldOp::create(b, buildValue(index));
  }
  return branch.getResult(0);
}

void tilecore::releaseAfterOverlap(ArrayRef<LoadOp> loads, int64_t overlap,
                                   Value slotIndex, Operation *release) {
  LoadOp first = loads.front();
  RankedTensorType type = first.getType();
  size_t count = overlap / type.getDimSize(1);
  std::array sharedLoads{loads.take_back(count), loads.take_front(count)};
  TileBuilder b(first);
  Value isFirst = equals({b, slotIndex}, 0);
  Value firstSlot = SelectBufferOp::create(
      b, first.getView().getDefiningOp<SelectBufferOp>().getBuffers(),
      b.createI32(0));
  SmallVector<Value> subtiles;
  for (LoadOp load : sharedLoads[0]) {
    subtiles.push_back(b.load(firstSlot, *getConstantOrigin(load.getOrigin()),
                              Coord(type.getShape())));
    subtiles.back().setType(type);
  }
  release->moveAfter(FenceOp::create(b, FenceKind::BeforeSync));

  for (auto [sharingSlot, slotLoads] : llvm::enumerate(sharedLoads)) {
    for (auto [load, subtile] : llvm::zip_equal(slotLoads, subtiles)) {
      Operation *op = load;
      b.setInsertionPoint(op);
      op->getResult(0).replaceAllUsesWith(
          selectBySlot(b, isFirst, type, [&](size_t slot) -> Value {
            return slot == sharingSlot ? subtile : b.clone(*op)->getResult(0);
          }));
      op->erase();
    }
  }
}

bool tilecore::waitBeforeFirstMma(Operation *acquireOp,
                                  function_ref<void(TileBuilder &)> emitWait) {
  SmallVector<Access> accesses =
      findAccesses(acquireOp->getParentOp(), acquireOp->getResult(1));
  auto loop = accesses.size() == 1
                  ? dyn_cast<scf::ForOp>(accesses[0].getOp()->getParentOp())
                  : scf::ForOp();
  auto fence = dyn_cast<FenceOp>(acquireOp->getNextNode());
  if (!loop || loop->getBlock() != acquireOp->getBlock() || !fence)
    return false;
  TileBuilder b(accesses[0].getOp());
  b.createIf(
      equals({b, loop.getInductionVar()}, ExprValue(b, loop.getLowerBound())),
      [&] {
        emitWait(b);
        b.clone(*fence);
      });
  b.setInsertionPoint(loop);
  b.createIf(b.apply<arith::XOrIOp>(b.createLoopEntryCondition(loop), -1),
             [&] { emitWait(b); });
  fence.erase();
  return true;
}
