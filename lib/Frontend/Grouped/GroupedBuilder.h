//===- GroupedBuilder.h - The launches of grouped matmuls -----------------===//

#ifndef TILECORE_FRONTEND_GROUPED_GROUPEDBUILDER_H
#define TILECORE_FRONTEND_GROUPED_GROUPEDBUILDER_H

#include "../Emit/Launches.h"
#include "Groups.h"
#include "tilecore/Dialect/GroupedOps.h"

namespace tilecore {

/// Each builds the launches of `base`, whose plan has `op` as its only
/// reduction.
void buildGroupedMatmul(const LaunchBuilder &base, GroupedMatmulOp op,
                        const Target &target, const TileRequest &request);
void buildGroupedMatmul(const LaunchBuilder &base, GroupedKMatmulOp op,
                        const Target &target, const TileRequest &request);

/// What the builders of both ops share.
class GroupedBuilderBase : protected LaunchBuilder {
protected:
  /// Orders the last two loops as the dimensions of the op's result.
  GroupedBuilderBase(const LaunchBuilder &base, const Target &target);

  /// Swaps the last two loops, and the dimensions of `result`.
  void transposeResult();
  /// Returns a problem with the sizes and the epilogue of the plan.
  MatmulProblem describeResult() const;
  /// Returns the view of `tensor`, or null if that is null.
  mlir::Value getOptionalView(mlir::Value tensor) const;
  ExprValue getSize(mlir::Value tensor, unsigned dim) const;
  /// Makes the host reject a call unless dimension `dim` of `tensor`, which may
  /// be null, has `size`. `requirement` describes that.
  void assertSize(mlir::Value tensor, unsigned dim, ExprValue size,
                  const llvm::Twine &requirement) const;

  const Target &target;
  Groups groups;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_GROUPED_GROUPEDBUILDER_H
