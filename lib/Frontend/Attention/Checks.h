//===- Checks.h - Validation of attention's tables and indices ------------===//
//
// The kernels that compute attention clamp what they read from tables, and hold
// no assertion, which would make ptxas serialize their wgmmas. These checks run
// on the host, or in launches without MMAs.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_CHECKS_H
#define TILECORE_FRONTEND_ATTENTION_CHECKS_H

#include "Kernel.h"

namespace tilecore {

/// Makes the host reject a call, as one that needs `message`, unless
/// `condition` is true.
void assertOnHost(TileBuilder &b, ExprValue condition,
                  const llvm::Twine &message);
/// Sets the sizes of `problem`, and makes the host check the operands' shapes.
void readAndCheckSizes(TileBuilder &b, AttentionProblem &problem);

/// Returns true if a mask determines which pages are used. Pages are then
/// checked for each query and key, and not by `assertValidSequence`.
bool masksPages(AttentionOp op);
/// Returns a table with the shape of the page table, filled with -1.
mlir::Value allocateUsedPages(TileBuilder &b, const AttentionProblem &problem);
/// In a launch, asserts that the entries `indices` in row `sequence` of the
/// page table are pages of `k` wherever `isUsed`, and copies those entries to
/// `usedPages`.
void recordUsedPages(TileBuilder &b, const AttentionProblem &problem,
                     ExprValue sequence, ExprValue indices, ExprValue isUsed,
                     mlir::Value usedPages);
/// In a launch, asserts that the offsets, the length and the pages of the batch
/// or varlen sequence `sequence` are valid.
void assertValidSequence(TileBuilder &b, const AttentionProblem &problem,
                         ExprValue sequence);
/// Builds a launch of `assertValidSequence`, if there are lengths or offsets.
void launchSequenceChecks(TileBuilder &b, const AttentionProblem &problem);
/// Builds a launch that asserts that the block lists in use are valid.
void launchBlockListChecks(TileBuilder &b, const AttentionProblem &problem);

/// The index operands of the modifiers' reads that the host cannot check from
/// shapes.
struct DeviceCheckedIndices {
  llvm::SmallVector<mlir::OpOperand *> operands;
  /// A host i1: whether any of `operands` may be out of range in this call.
  ExprValue mayBeOutOfRange;
};

/// Makes the host reject calls whose shapes put an index of a modifier out of
/// range, and returns the indices that are left to the device.
DeviceCheckedIndices checkIndicesOnHost(TileBuilder &b,
                                        const AttentionProblem &problem);
std::string formatIndexError(mlir::OpOperand &index);

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_CHECKS_H
