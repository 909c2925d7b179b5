//===- Symbols.h - Strings and external functions of a module -------------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_SYMBOLS_H
#define TILECORE_CONVERSION_TILETOTHREADS_SYMBOLS_H

#include "ThreadBuilder.h"

namespace tilecore {

/// Returns `prefix` followed by a hash of `text`.
std::string makeSymbolName(llvm::StringRef prefix, llvm::StringRef text);

/// Returns a generic pointer to a NUL-terminated copy of `text`.
mlir::Value getStringAddress(TileBuilder &b, llvm::StringRef text);

/// Calls the external function `name`, and returns its declaration. A null
/// `resultType` is void.
mlir::LLVM::LLVMFuncOp callExternal(TileBuilder &b, llvm::StringRef name,
                                    mlir::ValueRange arguments,
                                    mlir::Type resultType = {});

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_SYMBOLS_H
