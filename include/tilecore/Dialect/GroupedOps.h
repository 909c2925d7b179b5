//===- GroupedOps.h - Matmuls over groups of rows -------------------------===//

#ifndef TILECORE_DIALECT_GROUPEDOPS_H
#define TILECORE_DIALECT_GROUPEDOPS_H

#include "tilecore/Dialect/TileDialect.h"

#include "mlir/IR/OwningOpRef.h"

#define GET_OP_CLASSES
#include "tilecore/Dialect/GroupedOps.h.inc"

namespace tilecore {

inline bool isGroupedMatmul(mlir::Operation *op) {
  return llvm::isa_and_present<GroupedMatmulOp, GroupedKMatmulOp>(op);
}

} // namespace tilecore

#endif // TILECORE_DIALECT_GROUPEDOPS_H
