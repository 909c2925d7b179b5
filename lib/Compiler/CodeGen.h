//===- CodeGen.h - Code generation with LLVM ------------------------------===//

#ifndef TILECORE_COMPILER_CODEGEN_H
#define TILECORE_COMPILER_CODEGEN_H

#include "tilecore/Compiler/Stages.h"

namespace tilecore {

/// Ends each diagnostic about spilled registers.
inline constexpr llvm::StringLiteral kSpillAdvice =
    "use smaller tiles or more warps, or keep fewer tiles live at once";

/// Compiles the LLVM IR in `code.text` to a relocatable object.
mlir::FailureOr<std::string> emitObject(const runtime::Code &code,
                                        mlir::Location location);

} // namespace tilecore

#endif // TILECORE_COMPILER_CODEGEN_H
