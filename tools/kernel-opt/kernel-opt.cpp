//===- kernel-opt.cpp - Runs passes on MLIR files -------------------------===//

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "tilecore/Compiler/Compiler.h"
#include "tilecore/Dialect/TmTensor.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;

int main(int argc, char **argv) {
  DialectRegistry registry;
  tilecore::registerDialects(registry);
  tilecore::tm_tensor::registerDialect(registry);
  tilecore::registerPasses();
  auto [inputPath, outputPath] = registerAndParseCLIOptions(
      argc, argv, "TileCore's pass driver\n", registry);
  auto config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));

  llvm::InitLLVM init(argc, argv);
  MLIRContext context(MLIRContext::Threading::DISABLED);
  std::unique_ptr<llvm::MemoryBuffer> input =
      tilecore::readSource(inputPath, context);
  if (!input)
    return 1;
  // An existing output file is replaced only on success.
  std::string text;
  llvm::raw_string_ostream os(text);
  bool isSuccess =
      succeeded(MlirOptMain(os, std::move(input), registry, config));
  if (isSuccess || outputPath == "-")
    llvm::ExitOnError("error: cannot write ")(
        llvm::writeToOutput(outputPath, [&](raw_ostream &file) {
          file << text;
          return llvm::Error::success();
        }));
  return isSuccess ? 0 : 1;
}
