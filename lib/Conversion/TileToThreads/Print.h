//===- Print.h - Lowering of tile.print -----------------------------------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_PRINT_H
#define TILECORE_CONVERSION_TILETOTHREADS_PRINT_H

#include "ThreadBuilder.h"

namespace tilecore {

/// Emits a call of `printf`. Each argument is an i64, which may hold the bits
/// of an f64.
using PrintfEmitter = void (*)(ThreadBuilder &, llvm::StringRef format,
                               mlir::ValueRange arguments);

void addPrintLowering(Lowerings &lowerings, PrintfEmitter emitPrintf);

/// Calls CUDA's `vprintf`.
void emitVprintf(ThreadBuilder &b, llvm::StringRef format,
                 mlir::ValueRange arguments);
/// Sends the message to ROCm's runtime, in hostcall packets.
void emitHostcallPrintf(ThreadBuilder &b, llvm::StringRef format,
                        mlir::ValueRange arguments);

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_PRINT_H
