//===- GatherOps.h - Asynchronous gathers of rows -------------------------===//

#ifndef TILECORE_DIALECT_GATHEROPS_H
#define TILECORE_DIALECT_GATHEROPS_H

#include "tilecore/Dialect/TileDialect.h"
#include "tilecore/Layout/Standard.h"

#define GET_OP_CLASSES
#include "tilecore/Dialect/GatherOps.h.inc"

namespace tilecore {

/// Returns true if `op` copies gathered rows to shared memory.
inline bool isGatherCopy(mlir::Operation *op) {
  return llvm::isa<AsyncGatherOp, TmaGatherOp>(op);
}
/// Returns true if `op` reads global memory with TMA.
inline bool isTmaRead(mlir::Operation *op) {
  return llvm::isa<TmaLoadOp, TmaGatherOp>(op);
}
/// Returns true if `op` starts a copy from global to shared memory.
inline bool isCopyToShared(mlir::Operation *op) {
  return llvm::isa<TmaLoadOp, AsyncCopyOp>(op) || isGatherCopy(op);
}
/// Returns true if `scope` contains an op for which `isCopyToShared` is true.
bool containsCopyToShared(mlir::Operation *scope);

/// Returns the elements of `buffer` that each of `threads` copies with
/// `cp.async`, in 16-byte vectors along `dim`.
Layout getAsyncCopyLayout(ViewType buffer, unsigned dim, ThreadGroup threads);
/// Returns the layout that the gather copy `op` requires of its coordinate
/// tiles, if `threads` execute it.
Layout getRowIndexLayout(mlir::Operation *op, ThreadGroup threads);

} // namespace tilecore

#endif // TILECORE_DIALECT_GATHEROPS_H
