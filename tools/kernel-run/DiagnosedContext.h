//===- DiagnosedContext.h - A context that prints its diagnostics ---------===//

#ifndef TILECORE_TOOLS_KERNEL_RUN_DIAGNOSEDCONTEXT_H
#define TILECORE_TOOLS_KERNEL_RUN_DIAGNOSEDCONTEXT_H

#include "mlir/IR/Diagnostics.h"
#include "tilecore/Compiler/Compiler.h"
#include "llvm/Support/SourceMgr.h"

namespace tilecore::runner {

struct DiagnosedContext {
  explicit DiagnosedContext(bool printRemarks)
      : printer(sources, &context),
        filter(&context, [=](mlir::Diagnostic &diagnostic) {
          return mlir::success(!printRemarks &&
                               diagnostic.getSeverity() ==
                                   mlir::DiagnosticSeverity::Remark);
        }) {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.printOpOnDiagnostic(false);
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  llvm::SourceMgr sources;
  mlir::SourceMgrDiagnosticHandler printer;
  mlir::ScopedDiagnosticHandler filter;
};

} // namespace tilecore::runner

#endif // TILECORE_TOOLS_KERNEL_RUN_DIAGNOSEDCONTEXT_H
