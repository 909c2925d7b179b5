//===- Launches.cpp - Queries about launches ------------------------------===//

#include "tilecore/Analysis/Launches.h"

#include "mlir/Analysis/SliceWalk.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "tilecore/Analysis/Accesses.h"
#include "tilecore/Analysis/Execution.h"

using namespace mlir;
using namespace tilecore;

bool tilecore::isDefinedOutside(Value value, LaunchOp launch) {
  return !launch.getRegion().isAncestor(value.getParentRegion());
}

bool tilecore::isHostComputable(Value value, LaunchOp launch) {
  auto visitValue = [&](Value dependency) {
    if (isDefinedOutside(dependency, launch))
      return WalkContinuation::skip();
    Operation *op = dependency.getDefiningOp();
    if (!op || !isMemoryEffectFree(op) || op->getNumRegions() != 0 ||
        isa<IdOp, ShrinkOp, ItemOp>(op))
      return WalkContinuation::interrupt();
    return WalkContinuation::advanceTo(op->getOperands());
  };
  return !walkSlice(value, visitValue).wasInterrupted();
}

bool tilecore::isClusterUniform(Operation *op, ValueRange inputs) {
  auto tiles = op->getParentOfType<ForTilesOp>();
  auto launch = op->getParentOfType<LaunchOp>();
  if (!tiles || tiles.getOrigin().size() < 2 ||
      llvm::any_of(collectOps<IdOp>(launch),
                   [](IdOp id) { return id.getKind() != IdKind::Slice; }))
    return false;
  SmallVector<Value> values = inputs;
  for (op = op->getParentOp(); op != tiles; op = op->getParentOp()) {
    // `tile-lower-tile-loops` ends one early in a block that has no tile.
    if (isa<scf::WhileOp>(op))
      return false;
    llvm::append_range(values, op->getOperands().take_front(3));
  }
  // Dividing the row by a multiple of the cluster's rows gives a uniform value.
  Value row = tiles.getOrigin().end()[-2];
  int64_t clusterRows = tiles.getSteps().end()[-2] * launch.getClusterSize();
  auto isUniformQuotient = [&](Value value) {
    Operation *division = value.getDefiningOp();
    return isa_and_present<arith::DivSIOp, arith::DivUIOp>(division) &&
           division->getOperand(0) == row &&
           getConstantIntValue(division->getOperand(1))
               .transform([&](int64_t x) { return x % clusterRows == 0; })
               .value_or(false);
  };
  return llvm::none_of(
      collectDependencies(values, isUniformQuotient), [&](Value source) {
        Operation *definition = source.getDefiningOp();
        return source == row ||
               isa<scf::WhileOp>(source.getParentBlock()->getParentOp()) ||
               (definition && (isa<scf::WhileOp>(definition) ||
                               readsMutableElements(definition)));
      });
}

bool tilecore::containsMma(LaunchOp launch) {
  return launch
      .walk([](Operation *op) {
        return WalkResult(failure(isa<MmaOpInterface>(op)));
      })
      .wasInterrupted();
}

bool tilecore::hasHostComputableBounds(ForTilesOp loop) {
  return llvm::all_of(loop.getBounds(), [&](Value bound) {
    return isHostComputable(bound, loop->getParentOfType<LaunchOp>());
  });
}
