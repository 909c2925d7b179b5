//===- Accesses.h - Queries on memory accesses ----------------------------===//

#ifndef TILECORE_ANALYSIS_ACCESSES_H
#define TILECORE_ANALYSIS_ACCESSES_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// Returns the accesses of `op`, which are empty unless it implements
/// `MemoryAccessOpInterface`.
llvm::SmallVector<Access, 3> getAccesses(mlir::Operation *op);
/// Returns the accesses inside `scope` to any view of the same memory as
/// `view`, in program order.
llvm::SmallVector<Access> findAccesses(mlir::Operation *scope,
                                       mlir::Value view);
bool isWrittenIn(mlir::Operation *scope, mlir::Value view);
/// Returns true if an op in `scope` orders accesses between blocks: a
/// `tile.poll`, or an atomic that is not relaxed.
bool synchronizesBlocks(mlir::Operation *scope);
/// Returns true if such an op may also order accesses with other kernels or the
/// host, because its view is not a temporary of the function.
bool synchronizesExternally(mlir::Operation *scope);
/// Returns true if `op` is an atomic, or a gather from memory that its launch
/// writes. Executing it again, or in another block, may give another result.
bool readsMutableElements(mlir::Operation *op);

/// Returns the allocation, argument or slot buffer that `view` derives from.
mlir::Value getRootView(mlir::Value view);
bool mayOverlap(const Access &lhs, const Access &rhs);

/// Splits `value` into a variable, which may be null, and a constant.
std::pair<mlir::Value, int64_t> splitConstant(mlir::Value value);
/// Returns true if `value` is provably a multiple of `factor`, a power of two.
bool isMultipleOf(mlir::Value value, int64_t factor);
/// Returns true if `value` is provably non-negative, unless it overflows.
bool isNonNegative(mlir::Value value);
/// Returns the maximum vector width, in elements, of the global `access`: a
/// power of two, up to 16 bytes, that divides its origin and extent in the
/// contiguous dimension. The indices of an indexed access must provably address
/// such vectors.
int64_t getAlignedVectorWidth(const Access &access);
/// Returns true if `access` can use 16-byte vectors.
bool isVectorAligned(const Access &access);

/// Returns `values` and their transitive dependencies, including the bounds of
/// the loops that compute them. Omits the dependencies of values that satisfy
/// `isLeaf`.
llvm::SetVector<mlir::Value>
collectDependencies(mlir::ValueRange values,
                    llvm::function_ref<bool(mlir::Value)> isLeaf = nullptr);
inline bool dependsOn(mlir::Value value, mlir::Value source) {
  return collectDependencies(value).contains(source);
}

} // namespace tilecore

#endif // TILECORE_ANALYSIS_ACCESSES_H
