//===- Kernels.h - Lowerings that both vendors share ----------------------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_KERNELS_H
#define TILECORE_CONVERSION_TILETOTHREADS_KERNELS_H

#include "ThreadBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace tilecore {

/// Runs `lower` on each outlined kernel of `module`, until one fails.
mlir::LogicalResult forEachKernel(
    mlir::ModuleOp module,
    llvm::function_ref<mlir::LogicalResult(mlir::func::FuncOp, KernelState &)>
        lower);

/// Adds the lowerings of loads and stores that need no matrix or tensor memory
/// instruction.
void addMemoryLowerings(Lowerings &lowerings, mlir::func::FuncOp kernel,
                        const Target &target);

/// Adds the lowerings of gathers, scatters, atomics and `tile.poll`.
void addIndexedLowerings(Lowerings &lowerings, mlir::func::FuncOp kernel,
                         const Target &target);
/// Returns the modes whose elements the `tile.scan` or `tile.generic_reduce`
/// `op` combines, or nullopt if its layouts would move elements between warps.
std::optional<Modes> findCombinedModes(mlir::Operation *op);
/// Adds the lowerings of scans, generic reductions and `tile.butterfly`.
void addScanLowerings(Lowerings &lowerings, const KernelState &kernel);

/// Returns true if `op` is an exp2 or a tanh that the hardware may approximate.
/// The vendor passes lower these ops.
bool isApproximate(mlir::Operation *op);

/// Returns true if `op` is a `tile.reduce` whose result the target's load from
/// tensor memory returns. The vendor passes lower these ops.
bool isComputedByLoad(mlir::Operation *op);

/// Emitters for the target's low-precision instructions; null if it has none.
/// Two fp8 codes are packed in an i16.
struct LowPrecisionInstructions {
  /// Returns an i32 of two f16 values.
  mlir::Value (*widen)(ThreadBuilder &, mlir::Value, Format) = nullptr;
  /// Converts two f32 values, with saturation.
  mlir::Value (*narrow)(ThreadBuilder &, mlir::Value, mlir::Value,
                        Format) = nullptr;
  /// Returns true in all lanes if the condition is true in any lane of the
  /// warp.
  mlir::Value (*voteAny)(ThreadBuilder &, mlir::Value) = nullptr;
};
/// Returns true if `op` converts to or from a storage-only float. The vendor
/// passes lower these ops.
bool convertsStorageFloats(mlir::Operation *op);
/// Adds the lowerings of those conversions and of `tile.dequantize`.
void addLowPrecisionLowerings(Lowerings &lowerings,
                              LowPrecisionInstructions hardware);

/// Sets `kernel.sharedBase` to a value created at the insertion point of `b`.
void declareSharedMemory(TileBuilder &b, KernelState &kernel);
/// Adds the lowerings of view and allocation ops.
void addViewLowerings(Lowerings &lowerings);

/// Returns `c + a * b` for the registers of one atom.
using AtomEmitter = llvm::function_ref<Values(
    mlir::ValueRange a, mlir::ValueRange b, mlir::ValueRange c)>;
/// Adds the product of the operands of `op` to `acc`.
Values lowerTiledMma(TiledMmaOp op, Operands<TiledMmaOp> in, Values acc,
                     AtomEmitter emit);

/// Lowers `kernel`, which must contain only upstream ops, to an `llvm.func`.
mlir::LogicalResult finishKernel(mlir::func::FuncOp kernel);

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_KERNELS_H
