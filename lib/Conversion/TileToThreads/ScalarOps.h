//===- ScalarOps.h - Expanding the arith and math ops of a thread ---------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_SCALAROPS_H
#define TILECORE_CONVERSION_TILETOTHREADS_SCALAROPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tilecore {

class ThreadBuilder;

/// Changes the result type of `op` to f32, and rounds that result to the
/// original type.
void computeInF32(mlir::Operation *op);

/// Marks, for `expandMath`, an op that needs only a small absolute error.
inline constexpr llvm::StringLiteral kAddedToOneAttrName = "added_to_one";

/// Sets that marker. An op's uses are easiest to see before distribution.
void markFunctionsAddedToOne(mlir::func::FuncOp kernel);

/// Expands the math ops that the vendor back ends cannot compile without a
/// library.
mlir::LogicalResult expandMath(mlir::func::FuncOp kernel);

/// Returns the approximate powers of 2 of the f32 `exponents`, none of which
/// exceeds 127. The target's share of them are polynomials.
llvm::SmallVector<mlir::Value> buildFiniteExp2(ThreadBuilder &b,
                                               mlir::ValueRange exponents);

/// Gives a defined result to each scalar op that LLVM would treat as poison or
/// as undefined behaviour for some operands.
void guardUndefinedResults(mlir::func::FuncOp kernel);

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_SCALAROPS_H
