//===- Assemble.cpp - Running ptxas and ld.lld ----------------------------===//

#include "Assemble.h"
#include "CodeGen.h"

#include "tilecore/Runtime/Files.h"
#include "tilecore/Target/Target.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace tilecore;

namespace {
struct Tool {
  StringRef name;
  /// Overrides `configuredPath`, which CMake found.
  StringRef environmentVariable;
  StringRef configuredPath;
};

struct ToolResult {
  std::string output, log;
};
} // namespace

static constexpr Tool kPtxas{"ptxas", "TILECORE_PTXAS", TILECORE_PTXAS};
static constexpr Tool kLinker{"ld.lld", "TILECORE_LLD", TILECORE_LLD};

/// Returns the programs to try, in order of preference.
static SmallVector<std::string> findCandidates(const Tool &tool) {
  if (std::optional<std::string> path =
          llvm::sys::Process::GetEnv(tool.environmentVariable))
    return {*path};
  SmallVector<std::string> paths;
  if (llvm::sys::fs::can_execute(tool.configuredPath))
    paths.push_back(tool.configuredPath.str());
  std::string searchPath = llvm::sys::Process::GetEnv("PATH").value_or("");
  for (StringRef directory : llvm::split(searchPath, ':'))
    if (llvm::ErrorOr<std::string> path =
            llvm::sys::findProgramByName(tool.name, directory))
      paths.push_back(*path);
  return paths;
}

/// Returns true if `log` rejects the PTX version or the target.
static bool isPtxasTooOld(StringRef log) {
  return log.contains("Unsupported .version") ||
         log.contains("is not defined for option 'gpu-name'");
}

/// Runs `tool FLAGS INPUT -o OUTPUT`.
static FailureOr<ToolResult> runTool(const Tool &tool,
                                     ArrayRef<StringRef> flags, StringRef input,
                                     Location location) {
  SmallVector<std::string> programs = findCandidates(tool);
  if (programs.empty())
    return emitError(location)
           << "cannot find " << tool.name << "; put it on PATH or set "
           << tool.environmentVariable;
  SmallString<128> directory;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("tilecore", directory))
    return emitError(location)
           << "cannot create a temporary directory: " << error.message();
  llvm::scope_exit removeDirectory(
      [&] { (void)llvm::sys::fs::remove_directories(directory); });
  std::string inputPath = (directory + "/input").str(),
              outputPath = (directory + "/output").str();
  std::string log = (directory + "/log").str();
  SmallVector<StringRef> arguments{tool.name};
  llvm::append_range(arguments, flags);
  arguments.append({inputPath, "-o", outputPath});
  try {
    // LLVM's writers would install signal handlers in the host's process.
    runtime::OutputFiles files;
    files.add(inputPath, input);
    files.commit();
    std::string output;
    for (const std::string &program : programs) {
      runtime::OutputFiles emptyLog;
      emptyLog.add(log, "");
      emptyLog.commit();
      std::string errorMessage;
      int status = llvm::sys::ExecuteAndWait(
          program, arguments, std::nullopt,
          {StringRef(), StringRef(log), StringRef(log)}, 0, 0, &errorMessage);
      output = StringRef(runtime::readFile(log) + errorMessage).trim().str();
      if (status == 0)
        return ToolResult{runtime::readFile(outputPath), output};
      if (!isPtxasTooOld(output))
        return emitError(location) << tool.name << " failed: " << output;
    }
    return emitError(location)
           << "ptxas must be from CUDA 12.9 or later, but " << programs.back()
           << " is older; put a newer one on PATH or set "
           << tool.environmentVariable << "\n"
           << output;
  } catch (const std::runtime_error &error) {
    return emitError(location, error.what());
  }
}

FailureOr<std::string> tilecore::getPtxasReport(StringRef target, StringRef ptx,
                                                Location location) {
  FailureOr<ToolResult> result =
      runTool(kPtxas, {"--gpu-name", target, "--verbose"}, ptx, location);
  if (failed(result))
    return failure();
  return result->log;
}

LogicalResult tilecore::assemble(runtime::Code &code, Location location) {
  const Target *target = findTarget(code.target);
  if (!target)
    return emitError(location, describeUnknownTarget(code.target));
  FailureOr<ToolResult> result = failure();
  // ptxas splits by kernel, and its idle threads cost CPU time.
  StringRef threadCount = StringRef(code.text).count(".entry ") > 1 ? "4" : "1";
  SmallVector<StringRef> flags{"--gpu-name", target->name, "--split-compile",
                               threadCount, "--warn-on-spills"};
  // `vprintf` takes its arguments in local memory.
  if (!StringRef(code.text).contains("vprintf"))
    flags.push_back("--warn-on-local-memory-usage");
  if (target->vendor == Vendor::Nvidia)
    result = runTool(kPtxas, flags, code.text, location);
  else if (FailureOr<std::string> object = emitObject(code, location);
           succeeded(object))
    // With a flavour, lld links ELF files regardless of its executable's name.
    result = runTool(kLinker, {"-flavor", "gnu", "-shared", "--no-undefined"},
                     *object, location);
  if (failed(result))
    return failure();
  if (StringRef(result->log).contains("spill"))
    emitWarning(location) << result->log << "; " << kSpillAdvice;
  else if (!result->log.empty())
    emitWarning(location, result->log);
  code.binary = std::move(result->output);
  return success();
}
