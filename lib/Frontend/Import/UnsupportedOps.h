//===- UnsupportedOps.h - Diagnostics for unsupported ops -----------------===//

#ifndef TILECORE_FRONTEND_IMPORT_UNSUPPORTEDOPS_H
#define TILECORE_FRONTEND_IMPORT_UNSUPPORTEDOPS_H

#include "../Analysis/Sizes.h"

namespace tilecore {

/// The name of a result attribute: the index of the argument whose memory
/// receives that result.
constexpr llvm::StringLiteral kWritesAttrName = "tile.writes";

/// The maximum length of a chain of dependent scalar ops in a function.
constexpr unsigned kMaxScalarChainLength = 1000;

struct UnsupportedOp {
  /// The queried op, or an op in its body.
  mlir::Operation *op;
  std::string message;

  mlir::LogicalResult emit() const { return op->emitOpError(message); }
};

/// Returns a diagnostic if `op`, considered in isolation, cannot be expanded.
std::optional<UnsupportedOp> findUnsupportedOp(mlir::Operation *op);
/// Returns a diagnostic if a size or offset of `op` is not host-computable.
std::optional<UnsupportedOp> findUnsupportedSize(mlir::Operation *op,
                                                 const Sizes &sizes);

/// Returns true if `function` has a body, and tensors among its arguments or
/// results; or if it is public, and returns scalars for scalars.
bool isTensorFunction(mlir::func::FuncOp function);
/// Returns true if an argument or a result can have `type`.
bool isLegalInSignature(mlir::Type type);
/// Emits an error unless `function` has exactly one block.
mlir::LogicalResult checkSingleBlock(mlir::func::FuncOp function);
/// Emits an error if the signature of `function`, or any of its ops considered
/// in isolation, cannot be expanded.
mlir::LogicalResult checkTensorFunction(mlir::func::FuncOp function);

/// Returns the type in which workspace and constants store elements of `type`.
mlir::Type getStorageType(mlir::Type type);
/// Like `getStorageType`, for arguments and results, where an index is an i32.
mlir::Type getSignatureType(mlir::Type type);

} // namespace tilecore

#endif // TILECORE_FRONTEND_IMPORT_UNSUPPORTEDOPS_H
