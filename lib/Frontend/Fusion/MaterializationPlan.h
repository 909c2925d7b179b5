//===- MaterializationPlan.h - Which tensors are materialized -------------===//

#ifndef TILECORE_FRONTEND_FUSION_MATERIALIZATIONPLAN_H
#define TILECORE_FRONTEND_FUSION_MATERIALIZATIONPLAN_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

namespace tilecore {

/// Partitions a function into launches. Each materialized tensor gets one,
/// which computes all ops between it and the preceding materialized tensors.
struct MaterializationPlan {
  /// Unless `fuseProducers`, computed operands of contractions are materialized
  /// too.
  MaterializationPlan(mlir::func::FuncOp function, bool fuseProducers);

  /// The tensors whose elements the results depend on.
  llvm::DenseSet<mlir::Value> live;
  llvm::DenseSet<mlir::Value> materialized;
  /// The elementwise results of matrix-vector products, and of no MMAs.
  llvm::DenseSet<mlir::Value> matvecResults;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_FUSION_MATERIALIZATIONPLAN_H
