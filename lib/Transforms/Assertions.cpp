//===- Assertions.cpp - Device-side assertions ----------------------------===//

#include "tilecore/Transforms/Assertions.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tilecore;

void tilecore::assertNoViolation(TileBuilder &b, Value violation,
                                 const Twine &message) {
  if (matchPattern(violation, m_Zero()))
    return;
  if (isa<RankedTensorType>(violation.getType()))
    violation = AnyOp::create(b, violation);
  cf::AssertOp::create(b, b.apply<arith::XOrIOp>(violation, -1), message.str());
}

/// Returns true if `op` is a branch whose only effects are assertions. It has
/// no barrier, so warps may diverge at it.
static bool isBranchOfAssertions(Operation *op) {
  auto isAllowed = [](Operation *nested) {
    return WalkResult(success(
        isa<scf::IfOp, scf::ForOp, cf::AssertOp, AnyOp, GatherOp>(nested) ||
        isMemoryEffectFree(nested)));
  };
  return isa<scf::IfOp>(op) && op->getNumResults() == 0 &&
         !op->walk(isAllowed).wasInterrupted();
}

bool tilecore::isUsedOnlyByAssertions(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<cf::AssertOp>(user) || isBranchOfAssertions(user) ||
           (isa<arith::XOrIOp>(user) && isUsedOnlyByAssertions(user));
  });
}
