//===- kernel-compile.cpp - Compiles or exports a function ----------------===//

#include "JsonDiagnostics.h"
#include "Linker.h"
#include "Reports.h"
#include "tilecore/Compiler/Dispatcher.h"
#include "tilecore/Compiler/Export.h"
#include "tilecore/Compiler/Stages.h"
#include "tilecore/Runtime/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/SystemUtils.h"

#include <set>

using namespace mlir;
using namespace tilecore;
namespace cl = llvm::cl;

namespace {
enum class Emit : uint8_t {
  Mlir,
  Llvm,
  Asm,
  Code,
  Binary,
  Object,
  Stages,
  Plan,
  Resources,
  Dispatch
};

struct Flags {
  cl::OptionCategory category{"kernel-compile options"};
  cl::opt<std::string> input{cl::Positional, cl::Required,
                             cl::desc("FILE.mlir"), cl::cat(category)};
  cl::opt<std::string> target{
      "target",
      cl::desc("The GPU, such as sm_100a or gfx1100; "
               "for --emit object, a comma-separated list"),
      cl::cat(category)};
  cl::opt<Emit> emit{
      "emit", cl::desc("The kind of output"), cl::init(Emit::Asm),
      cl::cat(category),
      cl::values(
          clEnumValN(Emit::Mlir, "mlir", "The NVVM or ROCDL dialect"),
          clEnumValN(Emit::Llvm, "llvm", "Optimised LLVM IR"),
          clEnumValN(Emit::Asm, "asm", "PTX or AMD assembly (the default)"),
          clEnumValN(Emit::Code, "code",
                     "PTX or LLVM IR, which the simulator executes"),
          clEnumValN(Emit::Binary, "binary", "A cubin or an AMD code object"),
          clEnumValN(Emit::Object, "object",
                     "An object file to link into a program"),
          clEnumValN(Emit::Stages, "stages", "The IR after each pass, as JSON"),
          clEnumValN(Emit::Plan, "plan",
                     "Each launch's shared and tensor memory, field by field"),
          clEnumValN(Emit::Resources, "resources",
                     "Each kernel's registers and memory, as JSON"),
          clEnumValN(
              Emit::Dispatch, "dispatch",
              "The manifest with the guard of each variant; lowers none"))};
  cl::opt<unsigned> variant{
      "variant", cl::desc("Compile only this variant of --emit dispatch"),
      cl::cat(category)};
  cl::opt<std::string> output{"o", cl::desc("The output file"), cl::init("-"),
                              cl::cat(category)};
  cl::opt<std::string> manifest{
      "manifest", cl::desc("Also write the launch manifest, as JSON"),
      cl::cat(category)};
  cl::opt<std::string> data{
      "data",
      cl::desc(
          "Write the constants to this file, instead of into the manifest"),
      cl::cat(category)};
  cl::opt<std::string> header{
      "header", cl::desc("With --emit object: also write its C header"),
      cl::cat(category)};
  cl::opt<std::string> name{
      "name",
      cl::desc("With --emit object: the prefix of its symbols; by default "
               "the function's name"),
      cl::cat(category)};
  cl::opt<std::string> host{
      "host",
      cl::desc(
          "With --emit object: x86_64 or aarch64; by default this machine"),
      cl::cat(category)};
  cl::opt<std::string> entry{"entry",
                             cl::desc("The function, if the file has several"),
                             cl::cat(category)};
  cl::opt<std::string> options{
      "options",
      cl::desc("Options of tile-lower, such as \"tile=128,128,64 stages=3\""),
      cl::cat(category)};
  cl::opt<bool> remarks{"remarks",
                        cl::desc("Print missed-optimization remarks"),
                        cl::cat(category)};
  cl::opt<bool> jsonDiagnostics{
      "json-diagnostics", cl::desc("Print each diagnostic as one line of JSON"),
      cl::cat(category)};
  cl::opt<bool> lineInfo{"line-info", cl::desc("Emit source line information"),
                         cl::cat(category)};

  bool hasVariant() const { return variant.getNumOccurrences() > 0; }
  CompileOptions getCompileOptions(StringRef targetName) const {
    return {targetName.str(), entry, options, /*assemble=*/true, lineInfo};
  }
};

struct Output {
  std::string path, contents;
};
using Outputs = SmallVector<Output, 2>;
} // namespace

static FailureOr<std::string> emitOutput(ModuleOp lowered, Emit emit,
                                         StringRef target) {
  if (emit == Emit::Mlir) {
    std::string text;
    llvm::raw_string_ostream(text) << lowered << '\n';
    return text;
  }
  if (emit == Emit::Resources)
    return reportResources(lowered);
  if (emit == Emit::Llvm || emit == Emit::Asm)
    return emitText(lowered,
                    emit == Emit::Llvm ? TextKind::Llvm : TextKind::Assembly);
  FailureOr<std::string> text = emitText(lowered, TextKind::Code);
  if (failed(text) || emit == Emit::Code)
    return text;
  runtime::Code code{target.str(), *text};
  if (failed(assemble(code, lowered.getBody()->front().getLoc())))
    return failure();
  return code.binary;
}

/// Returns the main output `contents`, and `manifest` if it is requested.
static FailureOr<Outputs> collectOutputs(FailureOr<std::string> contents,
                                         const runtime::Manifest &manifest,
                                         const Flags &flags) {
  if (failed(contents))
    return failure();
  Outputs outputs{{flags.output, std::move(*contents)}};
  if (!flags.manifest.empty())
    outputs.push_back({flags.manifest, manifest.toJson(flags.data.empty())});
  if (!flags.data.empty())
    outputs.push_back({flags.data, manifest.joinData()});
  return outputs;
}

static FailureOr<Outputs> compileOnDemand(ModuleOp source, const Flags &flags) {
  std::unique_ptr<Dispatcher> dispatcher =
      Dispatcher::create(source, flags.getCompileOptions(flags.target));
  if (!dispatcher)
    return failure();
  if (flags.emit == Emit::Dispatch)
    return collectOutputs(dispatcher->getManifest().toJson(flags.data.empty()),
                          dispatcher->getManifest(), flags);
  OwningOpRef<ModuleOp> module = dispatcher->lowerVariant(flags.variant);
  if (!module)
    return failure();
  FailureOr<runtime::Manifest> manifest =
      dispatcher->buildVariantManifest(*module);
  if (failed(manifest))
    return failure();
  return collectOutputs(emitOutput(*module, flags.emit, manifest->target),
                        *manifest, flags);
}

static FailureOr<Outputs> compileForTarget(ModuleOp source,
                                           const Flags &flags) {
  CompileOptions options = flags.getCompileOptions(flags.target);
  OwningOpRef<ModuleOp> module = lower(source, options);
  if (!module)
    return failure();
  FailureOr<runtime::Manifest> manifest = buildManifest(*module);
  if (failed(manifest))
    return failure();
  FailureOr<std::string> contents =
      flags.emit == Emit::Stages ? reportStages(source, options)
      : flags.emit == Emit::Plan
          ? reportPlans(source, options)
          : emitOutput(*module, flags.emit, manifest->target);
  return collectOutputs(std::move(contents), *manifest, flags);
}

static FailureOr<Outputs> exportForTargets(ModuleOp source,
                                           const Flags &flags) {
  std::vector<CompiledFunction> functions;
  for (StringRef target : llvm::split(flags.target, ',')) {
    FailureOr<CompiledFunction> compiled =
        compile(source, flags.getCompileOptions(target));
    if (failed(compiled))
      return failure();
    functions.push_back(std::move(*compiled));
  }
  FailureOr<ExportedFunction> exported =
      exportFunction(functions, {flags.name, flags.host},
                     findEntry(source, flags.entry)->getLoc());
  if (failed(exported))
    return failure();
  Outputs outputs{{flags.output, std::move(exported->object)}};
  if (!flags.header.empty())
    outputs.push_back({flags.header, std::move(exported->header)});
  return outputs;
}

/// Writes `outputs` atomically: either every file or none.
static LogicalResult writeOutputs(const Outputs &outputs, Location location) {
  try {
    runtime::OutputFiles files;
    for (const auto &[path, contents] : outputs)
      if (path != "-")
        files.add(path, contents);
    files.commit();
  } catch (const std::runtime_error &error) {
    return emitError(location, error.what());
  }
  for (const auto &[path, contents] : outputs)
    if (path == "-")
      llvm::outs() << contents;
  return success();
}

static LogicalResult checkFlags(const Flags &flags, Location location) {
  bool isExport = flags.emit == Emit::Object;
  for (const auto *flag : {&flags.header, &flags.name, &flags.host})
    if (!isExport && !flag->empty())
      return emitError(location)
             << "--" << flag->ArgStr << " needs --emit object";
  if (!isExport && StringRef(flags.target).contains(','))
    return emitError(location, "several targets need --emit object");
  if (isExport && !flags.manifest.empty())
    return emitError(location, "--manifest cannot be combined with --emit "
                               "object, which embeds the manifests");
  if (!flags.data.empty() && flags.manifest.empty() &&
      flags.emit != Emit::Dispatch)
    return emitError(location, "--data needs --manifest or --emit dispatch");
  if (flags.hasVariant() && llvm::is_contained({Emit::Object, Emit::Stages,
                                                Emit::Plan, Emit::Dispatch},
                                               flags.emit.getValue()))
    return emitError(location, "--variant cannot be combined with --emit "
                               "object, stages, plan or dispatch");

  std::set<std::filesystem::path> files;
  for (const auto *flag : {&flags.input, &flags.output, &flags.manifest,
                           &flags.data, &flags.header}) {
    std::error_code ignored;
    std::filesystem::path file = std::filesystem::weakly_canonical(
        std::filesystem::absolute(flag->getValue(), ignored), ignored);
    if (*flag != "-" && !file.empty() &&
        !std::filesystem::is_other(file, ignored) && !files.insert(file).second)
      return emitError(location)
             << flag->getValue()
             << " is named twice; each output needs a file of its own";
  }
  return failure((isExport || flags.emit == Emit::Binary) &&
                 flags.output == "-" &&
                 llvm::CheckBitcodeOutputToConsole(llvm::outs()));
}

static LogicalResult runCompiler(const Flags &flags) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler printer(sources, &context);
  ScopedDiagnosticHandler jsonPrinter(&context, [&](Diagnostic &diagnostic) {
    if (flags.jsonDiagnostics)
      printAsJson(diagnostic, llvm::errs());
    return success(flags.jsonDiagnostics);
  });
  ScopedDiagnosticHandler filter(&context, [&](Diagnostic &diagnostic) {
    return success(!flags.remarks &&
                   diagnostic.getSeverity() == DiagnosticSeverity::Remark);
  });

  Location unknownLocation = UnknownLoc::get(&context);
  if (failed(checkFlags(flags, unknownLocation)))
    return failure();
  OwningOpRef<ModuleOp> source = parseFile(flags.input, sources, context);
  if (!source)
    return failure();
  FailureOr<Outputs> outputs =
      flags.emit == Emit::Object ? exportForTargets(*source, flags)
      : flags.emit == Emit::Dispatch || flags.hasVariant()
          ? compileOnDemand(*source, flags)
          : compileForTarget(*source, flags);
  if (failed(outputs) || failed(writeOutputs(*outputs, unknownLocation)))
    return failure();
  // Destroying the context would add 5% to a small kernel's compile time, but
  // leak detection requires it.
  if (LLVM_ADDRESS_SANITIZER_BUILD)
    return success();
  llvm::outs().flush();
  llvm::sys::Process::Exit(llvm::outs().has_error(), /*NoCleanup=*/true);
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  if (std::optional<int> status = runLinkerIfRequested({argv, argv + argc}))
    return *status;
  Flags flags;
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv, "TileCore's compiler\n");
  return failed(runCompiler(flags));
}
