//===- CodeGen.cpp - Code generation with LLVM ----------------------------===//

#include "CodeGen.h"
#include "EvictionLimit.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "tilecore/Analysis/Execution.h"
#include "tilecore/Conversion/Passes.h"
#include "tilecore/Dialect/TileDialect.h"
#include "tilecore/Runtime/Files.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Intrinsics.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// An LLVM context that reports to MLIR. The default handler would print
/// diagnostics and exit on an error.
struct ReportingContext : llvm::LLVMContext {
  explicit ReportingContext(Location location) : location(location) {
    setDiagnosticHandlerCallBack(reportDiagnostic, this,
                                 /*RespectFilters=*/true);
  }

  static void reportDiagnostic(const llvm::DiagnosticInfo *info, void *self) {
    auto &context = *static_cast<ReportingContext *>(self);
    std::string message;
    llvm::raw_string_ostream os(message);
    llvm::DiagnosticPrinterRawOStream printer(os);
    info->print(printer);
    if (auto *stack = dyn_cast<llvm::DiagnosticInfoStackSize>(info)) {
      emitRemark(context.location)
          << stack->getFunction().getName() << " spills "
          << stack->getStackSize() << " bytes in each thread; " << kSpillAdvice;
    } else if (info->getSeverity() == llvm::DS_Error) {
      context.status = mlir::emitError(context.location, message);
    } else if (info->getSeverity() == llvm::DS_Warning) {
      emitWarning(context.location, message);
    }
  }

  Location location;
  LogicalResult status = success();
};

/// Omits optional passes of LLVM 22.1.8 that would be very slow for a module.
/// Some take time quadratic in the length of an AMDGPU basic block, and Nary
/// reassociation exponential in the depth of a sorting network.
class CodeGenPassManager : public llvm::legacy::PassManager {
public:
  explicit CodeGenPassManager(const llvm::Module &module) {
    constexpr size_t kMaxMinMaxDepth = 12;
    constexpr std::pair<StringLiteral, size_t> kMaxBlockLengths[] = {
        {"CodeGen Prepare", 10000},
        {"Machine Instruction Scheduler", 20000},
        {"PostRA Machine Instruction Scheduler", 20000}};
    DenseMap<const llvm::Value *, size_t> depths;
    for (const llvm::Function &function : module) {
      for (const llvm::BasicBlock &block : function)
        for (auto [name, maxLength] : kMaxBlockLengths)
          if (module.getTargetTriple().isAMDGCN() && block.size() > maxLength)
            omittedPasses.insert(name);
      for (const llvm::Instruction &instruction : llvm::instructions(function))
        if (const auto *call = dyn_cast<llvm::MinMaxIntrinsic>(&instruction)) {
          size_t depth = 1 + std::max(depths.lookup(call->getLHS()),
                                      depths.lookup(call->getRHS()));
          depths[call] = depth;
          if (depth > kMaxMinMaxDepth)
            omittedPasses.insert("Nary reassociation");
        }
    }
  }

  void add(llvm::Pass *pass) override {
    std::unique_ptr<llvm::Pass> owner(pass);
    if (!omittedPasses.contains(pass->getPassName()))
      PassManager::add(owner.release());
  }

private:
  llvm::SmallDenseSet<StringRef> omittedPasses;
};
} // namespace

static void initializeBackEnds() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
}

static std::unique_ptr<llvm::TargetMachine>
createTargetMachine(const Target &target) {
  static std::once_flag once;
  std::call_once(once, initializeBackEnds);
  bool isNvidia = target.vendor == Vendor::Nvidia;
  llvm::Triple triple(isNvidia ? "nvptx64-nvidia-cuda" : "amdgcn-amd-amdhsa");
  std::string lookupError;
  llvm::TargetOptions options;
  options.MCOptions.AsmVerbose = !isNvidia;
  // Only a global option gives 32-bit pointers to shared memory. The target
  // machine reads it in its constructor, and those of the host program must not
  // see it.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  auto *shortPointers = static_cast<llvm::cl::opt<bool> *>(
      llvm::cl::getRegisteredOptions().lookup("nvptx-short-ptr"));
  llvm::SaveAndRestore<bool> restore(shortPointers->getValue(), true);
  // PTX 8.8 is the first with all of sm_103a.
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, lookupError)
          ->createTargetMachine(triple, target.name, isNvidia ? "+ptx88" : "",
                                options, llvm::Reloc::PIC_, std::nullopt,
                                llvm::CodeGenOptLevel::Default));
}

/// Replaces calls of declarations that have a trap message with `llvm.trap`.
static void materializeTraps(llvm::Module &module) {
  for (llvm::Function &function : llvm::make_early_inc_range(module)) {
    llvm::Attribute message = function.getFnAttribute(kTrapMessageAttrName);
    if (!message.isValid())
      continue;
    for (llvm::User *user : function.users())
      cast<llvm::CallInst>(user)->addFnAttr(message);
    function.replaceAllUsesWith(llvm::Intrinsic::getOrInsertDeclaration(
        &module, llvm::Intrinsic::trap));
    function.eraseFromParent();
  }
}

/// Runs cleanup passes only, as `module` is already unrolled and scheduled.
/// LLVM's default pipelines take several times as long and do not improve the
/// code.
static void optimizeModule(llvm::Module &module, llvm::TargetMachine &machine) {
  // Inline assembly here is warp-wide, and MLIR cannot mark it convergent.
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = dyn_cast<llvm::CallInst>(&instruction);
          call && call->isInlineAsm())
        call->setConvergent();

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager sccs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(sccs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, sccs, modules);
  auto runPipeline = [&](StringRef pipeline) {
    llvm::ModulePassManager passes;
    llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
    passes.run(module, modules);
  };
  // Hoisting is left to the back ends, which know when it would cause spills.
  runPipeline("function(early-cse,instcombine<no-verify-fixpoint>,"
              "simplifycfg,loop(loop-rotate),early-cse,simplifycfg,adce)");
  if (!machine.getTargetTriple().isAMDGCN())
    return;
  // simplifycfg would end a trap's block with `unreachable`. On gfx11, LLVM
  // 22.1.8 then leaves the pseudo-instructions of later blocks unexpanded.
  materializeTraps(module);
  // Without this, kernels reserve registers for inputs that they never read.
  runPipeline("amdgpu-attributor");
}

/// Records the message of each trap in the section .tilecore.traps, as the
/// address of the trap's code and a string. The section is not loaded.
static void emitTrapMessages(llvm::Module &module) {
  llvm::Function *trap =
      llvm::Intrinsic::getDeclarationIfExists(&module, llvm::Intrinsic::trap);
  if (!trap)
    return;
  for (llvm::User *user : trap->users()) {
    auto *call = cast<llvm::CallInst>(user);
    llvm::Attribute message = call->getFnAttr(kTrapMessageAttrName);
    if (!message.isValid())
      continue;
    std::string bytes;
    for (uint8_t byte : message.getValueAsString())
      bytes += std::to_string(byte) + ",";
    auto *assembly = llvm::InlineAsm::get(
        trap->getFunctionType(),
        ".Ltrap${:uid}:\n.pushsection .tilecore.traps\n.quad .Ltrap${:uid}\n"
        ".byte " +
            bytes + "0\n.popsection",
        /*Constraints=*/"", /*hasSideEffects=*/true);
    llvm::CallInst::Create(assembly, "", call->getIterator())
        ->setDebugLoc(call->getDebugLoc());
  }
}

static FailureOr<std::string> emitFile(llvm::Module &module,
                                       llvm::TargetMachine &machine,
                                       llvm::CodeGenFileType type) {
  SmallString<0> output;
  llvm::raw_svector_ostream os(output);
  CodeGenPassManager passes(module);
  if (machine.getTargetTriple().isAMDGCN()) {
    emitTrapMessages(module);
    addEvictionLimit(passes);
  }
  machine.addPassesToEmitFile(passes, os, nullptr, type);
  passes.run(module);
  if (failed(static_cast<ReportingContext &>(module.getContext()).status))
    return failure();
  return std::string(output);
}

/// Writes `module` to the directory in `TILECORE_DUMP_DIR`, if that is set, as
/// TARGET-HASH.ll.
static LogicalResult dumpModule(const llvm::Module &module,
                                const Target &target, Location location) {
  const char *directory = std::getenv("TILECORE_DUMP_DIR");
  if (!directory || !*directory)
    return success();
  std::string text;
  llvm::raw_string_ostream(text) << module;
  try {
    runtime::OutputFiles files;
    files.add(llvm::formatv("{0}/{1}-{2:x-16}.ll", directory, target.name,
                            llvm::xxh3_64bits(text))
                  .str(),
              text);
    files.commit();
  } catch (const std::runtime_error &error) {
    return emitError(location, "TILECORE_DUMP_DIR: ") << error.what();
  }
  return success();
}

/// Compiles the AMDGPU IR of `code`.
static FailureOr<std::string> compileIr(const runtime::Code &code,
                                        llvm::CodeGenFileType type,
                                        Location location) {
  ReportingContext context(location);
  llvm::SMDiagnostic parseError;
  std::unique_ptr<llvm::Module> module =
      llvm::parseAssemblyString(code.text, parseError, context);
  if (!module)
    return emitError(location) << code.name << ":" << parseError.getLineNo()
                               << ": " << parseError.getMessage();
  std::unique_ptr<llvm::TargetMachine> machine =
      createTargetMachine(*findTarget(code.target));
  module->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *module)
    if (!function.isDeclaration())
      function.addFnAttr("warn-stack-size", "0");
  return emitFile(*module, *machine, type);
}

FailureOr<std::string> tilecore::emitText(ModuleOp lowered, TextKind kind) {
  const Target *target = lookupTarget(lowered);
  if (!target)
    return failure();
  auto kernels = lowered.lookupSymbol<ModuleOp>(kKernelModuleName);
  if (!kernels)
    return emitError(lowered.getLoc(), "the module has not been lowered");
  ReportingContext context(lowered.getBody()->front().getLoc());
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(kernels, context, "tilecore");
  if (!module)
    return failure();
  std::unique_ptr<llvm::TargetMachine> machine = createTargetMachine(*target);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  bool isAmd = target->vendor == Vendor::Amd;
  if (isAmd) {
    module->addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version",
                          500);
    for (llvm::Function &function : *module) {
      if (function.isDeclaration())
        continue;
      function.addFnAttr("target-cpu", target->name);
      // LLVM 22.1.8 can lose a VGPR that holds spilled SGPRs when it spills
      // that VGPR too. With this attribute it never does.
      function.addFnAttr("amdgpu-prealloc-sgpr-spill-vgprs");
      // It selects `v_dot4` for `a * b + (c * d OP e)` of bytes, whatever OP
      // is.
      function.addFnAttr("target-features", "-dot7-insts");
    }
  }
  optimizeModule(*module, *machine);
  if (failed(dumpModule(*module, *target, context.location)))
    return failure();

  if (!isAmd && (kind == TextKind::Assembly || kind == TextKind::Code))
    return emitFile(*module, *machine, llvm::CodeGenFileType::AssemblyFile);
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  if (kind != TextKind::Assembly)
    return text;
  // Parsing reorders use lists, which can change the instructions. The listing
  // therefore starts from the text, as the code object does.
  return compileIr({.target = target->name.str(), .text = std::move(text)},
                   llvm::CodeGenFileType::AssemblyFile, context.location);
}

FailureOr<std::string> tilecore::emitObject(const runtime::Code &code,
                                            Location location) {
  return compileIr(code, llvm::CodeGenFileType::ObjectFile, location);
}
