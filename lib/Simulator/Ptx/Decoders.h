//===- Decoders.h - The PTX instructions, by family -----------------------===//

#ifndef TILECORE_LIB_SIMULATOR_PTX_DECODERS_H
#define TILECORE_LIB_SIMULATOR_PTX_DECODERS_H

#include "Ptx/Statement.h"

#include "llvm/ADT/StringMap.h"

namespace tilecore::sim::ptx {

using Decoder = std::function<Action(Statement &)>;
/// Maps an opcode, without its qualifiers, to its decoder.
using DecoderTable = llvm::StringMap<Decoder>;

void addIntegerDecoders(DecoderTable &table);
/// Must be called after `addIntegerDecoders`, whose opcodes it overloads.
void addFloatDecoders(DecoderTable &table);
void addComparisonDecoders(DecoderTable &table);
void addMemoryDecoders(DecoderTable &table);
void addWarpDecoders(DecoderTable &table);
void addSyncDecoders(DecoderTable &table);

Action decodeConvert(Statement &statement);
Action decodeMove(Statement &statement);
Action decodeMbarrier(Statement &statement);
Action decodeCopy(Statement &statement);
Action decodeBulkCopy(Statement &statement, bool isReduction);
Action decodeTensorMap(Statement &statement);
Action decodeLaunchControl(Statement &statement);
Action decodeMma(Statement &statement);
Action decodeMatrixMove(Statement &statement);
Action decodeWmma(Statement &statement);
Action decodeWgmma(Statement &statement);
Action decodeTcgen05(Statement &statement);
Action decodeTcgen05Mma(Statement &statement, unsigned ctas);
/// Decodes a call to `__assertfail`. Errors are reported at `cursor`.
Action decodeAssertFail(Program &program, const Cursor &cursor,
                        llvm::ArrayRef<Operand> arguments);
/// Decodes a call to `vprintf`, likewise.
Action decodePrintf(Program &program, const Cursor &cursor,
                    llvm::ArrayRef<Operand> results,
                    llvm::ArrayRef<Operand> arguments);

/// Consumes the rounding mode, `.ftz`, `.sat`, `.relu` and `.satfinite`.
FloatMode takeFloatMode(Statement &statement);
/// Consumes the operation of `atom`, `red` or `cp.reduce.async.bulk`.
AtomicOp takeAtomicOp(Statement &statement);
/// Returns true if a form of `red` or `cp.reduce.async.bulk` applies `op` to
/// `format`.
bool isReductionDefined(AtomicOp op, Format format);

} // namespace tilecore::sim::ptx

#endif // TILECORE_LIB_SIMULATOR_PTX_DECODERS_H
