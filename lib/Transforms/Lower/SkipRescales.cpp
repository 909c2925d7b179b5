//===- SkipRescales.cpp - Skipping rescales whose factors are all 1 -------===//

#include "SpeculateSoftmax.h"
#include "tilecore/Target/TileConfigs.h"
#include "tilecore/Transforms/LaunchPass.h"

namespace tilecore {
#define GEN_PASS_DEF_SKIPRESCALES
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Returns the load and the store around `rescale`, if it updates tensor memory
/// in place.
static std::pair<LoadOp, StoreOp> findInPlaceUpdate(arith::MulFOp rescale) {
  auto load = rescale.getLhs().getDefiningOp<LoadOp>();
  auto store = dyn_cast<StoreOp>(rescale->getNextNode());
  if (!load || !store || !load.getView().getType().isTmem() ||
      !load->hasOneUse() || !rescale->hasOneUse() ||
      store.getValue() != rescale || store.getView() != load.getView() ||
      load->getBlock() != rescale->getBlock() ||
      !getConstantOrigin(load.getOrigin()) ||
      getConstantOrigin(load.getOrigin()) !=
          getConstantOrigin(store.getOrigin()) ||
      !std::all_of(std::next(load->getIterator()), rescale->getIterator(),
                   [](Operation &between) { return isPure(&between); }))
    return {};
  return {load, store};
}

static Value buildAnyNotOne(TileBuilder &b, Value column) {
  auto type = cast<RankedTensorType>(column.getType());
  Value ones = arith::ConstantOp::create(b, b.getOneAttr(type));
  return AnyOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, column, ones));
}

static void guardRescale(arith::MulFOp rescale, Value needsRescale) {
  TileBuilder b(rescale);
  if (auto [load, store] = findInPlaceUpdate(rescale); load) {
    Operation *end =
        scf::IfOp::create(b, needsRescale, /*withElseRegion=*/false)
            .thenYield();
    for (Operation *op : std::array<Operation *, 3>{load, rescale, store})
      op->moveBefore(end);
    return;
  }
  auto branch = scf::IfOp::create(b, rescale.getType(), needsRescale,
                                  /*withElseRegion=*/true);
  rescale.replaceAllUsesWith(branch.getResult(0));
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, rescale.getLhs());
  b.setInsertionPointToStart(branch.thenBlock());
  rescale->moveBefore(scf::YieldOp::create(b, rescale.getResult()));
}

namespace {
struct SkipRescalesPass
    : LaunchPass<tilecore::impl::SkipRescalesBase<SkipRescalesPass>,
                 /*NeedsCheck=*/false> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    if (target.tiles->speculatesSoftmax)
      speculateSoftmaxSteps(launch);
    // The subtiles of an accumulator share one vote.
    DenseMap<Operation *, Value> votes;
    for (arith::MulFOp rescale : collectOps<arith::MulFOp>(launch)) {
      auto factors = rescale.getRhs().getDefiningOp<BroadcastOp>();
      if (!rescale->removeAttr(kMostlyOneAttrName) || !factors)
        continue;
      Value &needsRescale = votes[factors];
      if (!needsRescale) {
        TileBuilder b(factors);
        b.setInsertionPointAfterValue(factors.getSource());
        needsRescale = buildAnyNotOne(b, factors.getSource());
      }
      guardRescale(rescale, needsRescale);
    }
    return success();
  }
};
} // namespace
