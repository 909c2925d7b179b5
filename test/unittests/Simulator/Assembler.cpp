//===- Assembler.cpp - Compiles a test kernel to a code object ------------===//

#include "Kernels.h"

#include "tilecore/Compiler/Compiler.h"

namespace tilecore::sim {

TestKernel TestKernel::assemble() const {
  // kernel-compile contains the linker, and starts faster than ld.lld.
  setenv("TILECORE_LLD", TILECORE_KERNEL_COMPILE, /*overwrite=*/0);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  runtime::Code code{target, "target triple = \"amdgcn-amd-amdhsa\" " + text};
  EXPECT_TRUE(
      succeeded(tilecore::assemble(code, mlir::UnknownLoc::get(&context))))
      << text;
  TestKernel result = *this;
  result.binary = std::move(code.binary);
  return result;
}

} // namespace tilecore::sim
