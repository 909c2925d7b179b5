//===- Module.h - A module of AMDGPU LLVM IR ------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_AMDGPU_MODULE_H
#define TILECORE_LIB_SIMULATOR_AMDGPU_MODULE_H

#include "Amdgpu/Target.h"
#include "Engine/GlobalMemory.h"
#include "Engine/Program.h"
#include "tilecore/Runtime/Device.h"

#include <memory>

namespace llvm {
class GlobalVariable;
class LLVMContext;
class Module;
} // namespace llvm

namespace tilecore::sim::amdgpu {

/// Kernels are decoded on demand.
class Module {
public:
  Module(std::string text, std::string fileName, Family family,
         GlobalMemory &memory);
  ~Module();

  Program decodeKernel(std::string_view name) const;

  const std::string text, fileName;
  const Family family;
  /// The addresses of the variables in global memory.
  std::unordered_map<const llvm::GlobalVariable *, uint64_t> globals;

private:
  void allocateGlobals(GlobalMemory &memory);

  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
};

} // namespace tilecore::sim::amdgpu

#endif // TILECORE_LIB_SIMULATOR_AMDGPU_MODULE_H
