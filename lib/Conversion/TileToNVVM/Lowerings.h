//===- Lowerings.h - Shared declarations of the lowering to NVVM ----------===//

#ifndef TILECORE_CONVERSION_TILETONVVM_LOWERINGS_H
#define TILECORE_CONVERSION_TILETONVVM_LOWERINGS_H

#include "../TileToThreads/Kernels.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace tilecore::nvvm {

namespace NVVM = mlir::NVVM;

inline constexpr unsigned kTmemSpace = 6, kClusterSpace = 7;

/// Builds `body` for the elected thread, which issues a role's asynchronous
/// ops.
void buildOnLeader(ThreadBuilder &b, llvm::function_ref<void()> body);
/// Like `buildOnLeader`, but only in the even block of a CTA pair, which issues
/// the tcgen05 ops.
void buildOnMmaIssuer(ThreadBuilder &b, llvm::function_ref<void()> body);
NVVM::CTAGroupKind getCtaGroup(ThreadBuilder &b);
/// Return the cluster rank of this block, and of the even block of its CTA
/// pair.
mlir::Value getClusterRank(ThreadBuilder &b);
mlir::Value getPairLeaderRank(ThreadBuilder &b);
/// Maps the shared memory `pointer` to the block `rank` of the cluster.
mlir::Value mapToBlock(ThreadBuilder &b, mlir::Value pointer, mlir::Value rank);
/// Returns the PTX name of `format`.
llvm::StringRef getPtxName(Format format);
/// Emits one PTX instruction as inline assembly without side effects.
mlir::Value emitPureAsm(ThreadBuilder &b, const llvm::Twine &text,
                        llvm::StringRef constraints, mlir::ValueRange operands,
                        mlir::Type result);
/// Returns `count` operands of inline assembly from index `first`, as a vector.
std::string formatOperandList(size_t first, size_t count);
void syncWarp(ThreadBuilder &b);
/// Returns a mask with one bit per block of the cluster.
mlir::Value getClusterMask(ThreadBuilder &b);
mlir::Value getTmemPointer(ThreadBuilder &b, mlir::Value address);

/// In each role that uses ping-pong barriers, emits the initial arrive for the
/// first warpgroup, and a final wait that consumes the last arrive.
void emitPingPongPrologueAndEpilogue(mlir::func::FuncOp kernel,
                                     const KernelState &state);

void addSyncLowerings(Lowerings &lowerings);
void addCopyLowerings(Lowerings &lowerings);
void addMmaLowerings(Lowerings &lowerings);

} // namespace tilecore::nvvm

#endif // TILECORE_CONVERSION_TILETONVVM_LOWERINGS_H
