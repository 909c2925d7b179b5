//===- Module.cpp - A module of AMDGPU LLVM IR ----------------------------===//

#include "Amdgpu/Module.h"

#include "Amdgpu/Translator.h"

#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/AsmParser/LLParser.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/SourceMgr.h"

namespace tilecore::sim::amdgpu {

/// The sizes of pointers, for a module that states no data layout.
constexpr const char *kDataLayout =
    "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:"
    "256:256:32-p8:128:128-i64:64-A5-G1";

Module::Module(std::string text, std::string fileName, Family family,
               GlobalMemory &memory)
    : text(std::move(text)), fileName(std::move(fileName)), family(family),
      context(std::make_unique<llvm::LLVMContext>()),
      module(std::make_unique<llvm::Module>(this->fileName, *context)) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(this->text, this->fileName), {});
  llvm::SMDiagnostic diagnostic;
  // Upgrading the debug information would abort on a module that is invalid.
  if (llvm::LLParser(this->text, sources, diagnostic, module.get(), nullptr,
                     *context)
          .Run(/*UpgradeDebugInfo=*/false,
               [](llvm::StringRef, llvm::StringRef layout) {
                 return layout.empty() ? kDataLayout : layout.str();
               }))
    throw Error(formatText("{0}:{1}: error: {2}", this->fileName,
                           diagnostic.getLineNo(), diagnostic.getMessage()));
  std::string errorMessage;
  llvm::raw_string_ostream stream(errorMessage);
  bool hasBrokenDebugInfo = false;
  if (llvm::verifyModule(*module, &stream, &hasBrokenDebugInfo))
    throw Error(formatText("{0}: error: invalid IR: {1}", this->fileName,
                           errorMessage));
  if (hasBrokenDebugInfo)
    llvm::StripDebugInfo(*module);
  allocateGlobals(memory);
}

Module::~Module() = default;

void Module::allocateGlobals(GlobalMemory &memory) {
  const llvm::DataLayout &layout = module->getDataLayout();
  for (llvm::GlobalVariable &variable : module->globals()) {
    if (variable.getAddressSpace() == kLdsSpace || !variable.hasInitializer() ||
        variable.getName().starts_with("llvm."))
      continue;
    uint64_t size = layout.getTypeAllocSize(variable.getValueType());
    uint64_t address = globals[&variable] = memory.allocate(size);
    std::byte *bytes = memory.getForWrite(address, size);
    for (uint64_t at = 0;
         !variable.getInitializer()->isNullValue() && at < size; ++at)
      if (auto *byte = llvm::dyn_cast_or_null<llvm::ConstantInt>(
              llvm::ConstantFoldLoadFromConst(variable.getInitializer(),
                                              llvm::Type::getInt8Ty(*context),
                                              llvm::APInt(64, at), layout)))
        bytes[at] = static_cast<std::byte>(byte->getZExtValue());
  }
}

Program Module::decodeKernel(std::string_view name) const {
  const llvm::Function *kernel = module->getFunction(name);
  if (!kernel || kernel->isDeclaration())
    throw Error(
        formatText("{0}: error: there is no kernel '{1}'", fileName, name));
  Program program;
  program.fileName = fileName;
  program.vendor = Vendor::Amd;
  bool requestsWave64 = kernel->getFnAttribute("target-features")
                            .getValueAsString()
                            .contains("+wavefrontsize64");
  program.warpSize = isCdna(family) || requestsWave64 ? 64 : 32;
  program.sharedLimit = kMaxLdsBytes;
  kernel->getFnAttribute("amdgpu-flat-work-group-size")
      .getValueAsString()
      .split(',')
      .second.getAsInteger(10, program.maxThreads);
  Translator(*this, program, module->getDataLayout()).translateKernel(*kernel);
  program.findReconvergencePoints();
  return program;
}

} // namespace tilecore::sim::amdgpu
