//===- kernel-lsp.cpp - A language server for MLIR files ------------------===//

#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "tilecore/Compiler/Compiler.h"
#include "tilecore/Dialect/TmTensor.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  tilecore::registerDialects(registry);
  tilecore::tm_tensor::registerDialect(registry);
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
