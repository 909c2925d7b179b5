//===- Projection.h - A program restricted to some of its ops -------------===//

#ifndef TILECORE_TRANSFORMS_SCHEDULE_PROJECTION_H
#define TILECORE_TRANSFORMS_SCHEDULE_PROJECTION_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// Returns true if `op` allocates memory that all roles can access.
bool isAllocation(mlir::Operation *op);

/// The ops `roots`, with the values and the control flow inside `scope` that
/// they need. Allocations are shared, and not part of a projection.
class Projection {
public:
  Projection(mlir::Operation *scope, llvm::ArrayRef<mlir::Operation *> roots,
             llvm::ArrayRef<mlir::Operation *> sharedOps = {});

  /// Clones the retained ops of `block`, in their order, at `builder`.
  void cloneBlock(mlir::OpBuilder &builder, mlir::Block &block);

private:
  void retainOp(mlir::Operation *op);
  void retainValue(mlir::Value value);
  void retainWhileValue(mlir::scf::WhileOp loop, mlir::Value value);
  void cloneWhile(mlir::OpBuilder &builder, mlir::scf::WhileOp loop);
  llvm::SmallVector<mlir::Value> selectRetained(mlir::ValueRange keys,
                                                mlir::ValueRange candidates);
  void cloneControlFlow(mlir::OpBuilder &builder, mlir::Operation *op);

  mlir::Operation *scope;
  llvm::DenseSet<mlir::Operation *> sharedOps, ops;
  llvm::DenseSet<mlir::Value> values;
  mlir::IRMapping mapping;
};

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_SCHEDULE_PROJECTION_H
