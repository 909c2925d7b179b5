//===- RunFunction.cpp - Compiling and running a function -----------------===//

#include "Comparison.h"
#include "DiagnosedContext.h"
#include "Inputs.h"
#include "LaunchDump.h"
#include "Runner.h"
#include "mlir/Pass/PassManager.h"
#include "tilecore/Analysis/Execution.h"
#include "tilecore/Compiler/Stages.h"
#include "tilecore/Dialect/AttentionOps.h"
#include "tilecore/Frontend/Passes.h"
#include "tilecore/Runtime/Function.h"
#include "tilecore/Runtime/Message.h"
#include "tilecore/Runtime/Npy.h"
#include "tilecore/Transforms/Passes.h"

#include <iostream>

using namespace tilecore;
using namespace tilecore::runner;
using namespace tilecore::runtime;

namespace {
/// One call of a compiled function, with the checks and outputs that the
/// options request.
class Run {
public:
  Run(const Options &options, const SelectedDevice &selected,
      mlir::func::FuncOp entry, const CompiledFunction &compiled);
  void execute();

private:
  void allocateOperands();
  void callAndDump();
  const std::vector<interpreter::Array> &getReference();
  void checkOutput(size_t index, const HostArray &actual);
  void checkOperandUnchanged(size_t index, const HostArray &actual);
  void checkRepeatability(const std::vector<HostArray> &first);

  const Options &options;
  const SelectedDevice &selected;
  mlir::func::FuncOp entry;
  const CompiledFunction &compiled;
  const Manifest &manifest;
  Function function;
  /// The operand indices of the results, then of the written arguments.
  std::vector<size_t> outputs;
  Inputs inputs;
  std::vector<DeviceOperand> operands;
  std::vector<OperandValue> values;
  std::optional<std::vector<interpreter::Array>> reference;
};
} // namespace

Run::Run(const Options &options, const SelectedDevice &selected,
         mlir::func::FuncOp entry, const CompiledFunction &compiled)
    : options(options), selected(selected), entry(entry), compiled(compiled),
      manifest(compiled.manifest),
      function(*selected.device, manifest, compiled.code) {
  for (size_t i = 0, count = manifest.getNumOperands(); i < count; ++i)
    if (size_t index = (i + manifest.arguments.size()) % count;
        manifest.getOperand(index).written)
      outputs.push_back(index);
  if (options.outputs.size() > outputs.size())
    throwError(options.outputs.size(), " --output files were given, but '",
               manifest.name, "' has ", outputs.size(), " outputs");
  if (options.check && outputs.empty())
    throwError("--check was given, but '", manifest.name, "' writes nothing");
  inputs = createInputs(options, function.getSignature());
}

void Run::allocateOperands() {
  operands.reserve(manifest.getNumOperands());
  auto allocateOperand = [&](const HostArray &contents) {
    size_t index = operands.size();
    operands.emplace_back(*selected.device, options,
                          manifest.getOperandName(index),
                          manifest.getOperand(index), contents);
    values.push_back(operands.back().value);
  };
  std::vector<std::string> types;
  for (const HostArray &argument : inputs.arguments) {
    allocateOperand(argument);
    types.push_back(formatArrayType(argument.type, argument.shape));
  }
  for (auto [result, shape] :
       llvm::zip_equal(manifest.results, inputs.resultShapes))
    allocateOperand(HostArray::create(result.type, shape));
  std::cout << "call: " << manifest.name << "(" << runtime::join(types, ", ")
            << ")\n"
            << std::flush;
}

/// Returns a module with a copy of `entry` whose values are real, or null.
/// `lastPass`, if any, runs on that.
static mlir::OwningOpRef<mlir::ModuleOp>
prepareEntry(mlir::func::FuncOp entry,
             std::unique_ptr<mlir::Pass> lastPass = nullptr) {
  mlir::OwningOpRef<mlir::ModuleOp> copy = extractEntry(entry);
  // Compiling has reported the same remarks.
  mlir::ScopedDiagnosticHandler silencer(entry.getContext(),
                                         [](mlir::Diagnostic &) {});
  mlir::PassManager passes(entry.getContext());
  passes.addPass(createPrepareLinalg());
  passes.addPass(createExpandComplex());
  if (lastPass)
    passes.addPass(std::move(lastPass));
  if (mlir::failed(passes.run(*copy)))
    return {};
  return copy;
}

/// Returns the least precise operand type of the attentions that the compiler
/// recognizes in `entry`, or null.
static mlir::FloatType findAttentionType(mlir::func::FuncOp entry) {
  mlir::OwningOpRef<mlir::ModuleOp> copy =
      prepareEntry(entry, createRecognizeAttention());
  if (!copy)
    return {};
  auto attentions = collectOps<AttentionOp>(*copy);
  if (attentions.size() == collectOps<AttentionOp>(entry).size())
    return {};
  bool hasBf16 = llvm::any_of(attentions, [](AttentionOp op) {
    return op.getQ().getType().getElementType().isBF16();
  });
  mlir::Builder builder(entry.getContext());
  return hasBf16 ? builder.getBF16Type() : builder.getF16Type();
}

const std::vector<interpreter::Array> &Run::getReference() {
  if (reference)
    return *reference;
  // The interpreter has no complex numbers.
  mlir::OwningOpRef<mlir::ModuleOp> expanded;
  mlir::func::FuncOp real = entry;
  if (hasComplexValues(entry->getParentOp()) &&
      (expanded = prepareEntry(entry)))
    real = expanded->lookupSymbol<mlir::func::FuncOp>(entry.getName());
  reference = interpreter::interpret(
      real, inputs.arguments,
      {.hasReducedFp8Precision =
           findTarget(manifest.target)->fp8PromotionInterval != 0,
       .attentionType = findAttentionType(entry)});
  if (!reference)
    throwError("the reference interpreter cannot run '", manifest.name, "'");
  return *reference;
}

void Run::callAndDump() {
  LaunchDump dump(*selected.device, operands);
  // Write the dump even if the call fails, as it is most useful then.
  std::optional<Error> fault;
  try {
    Function(dump.getDevice(), manifest, compiled.code).call(values);
  } catch (const Error &error) {
    fault = error;
  }
  size_t count = dump.write(options.dumpDirectory, getReference());
  std::cout << "dumped " << count << (count == 1 ? " launch" : " launches")
            << " to " << options.dumpDirectory << "\n";
  if (fault)
    throw Error(*fault);
}

void Run::checkOutput(size_t index, const HostArray &actual) {
  const interpreter::Array &expected = getReference()[index];
  if (expected.shape != actual.shape)
    throwError("check failed: ", operands[index].name, " is ",
               formatArrayType(actual.type, actual.shape), ", but should be ",
               formatArrayType(actual.type, expected.shape));
  compareArrays(operands[index].name, actual, [&](size_t i) {
    return Expectation{expected.elements[i].value, expected.elements[i].error};
  });
}

/// Throws if the reference modifies the operand `index`, which the manifest
/// marks read-only. This detects a store that the compiler dropped.
void Run::checkOperandUnchanged(size_t index, const HostArray &actual) {
  for (auto [i, expected] : llvm::enumerate(getReference()[index].elements))
    if (std::abs(actual.get(i) - expected.value) > expected.error)
      throwError("check failed: the program writes ", operands[index].name,
                 ", but its kernels do not");
}

void Run::checkRepeatability(const std::vector<HostArray> &first) {
  for (int64_t call = 2; call <= options.repeat; ++call) {
    for (size_t index : outputs)
      operands[index].upload();
    function.call(values);
    selected.device->synchronize(nullptr);
    for (size_t index : outputs)
      if (operands[index].readBack().bytes != first[index].bytes)
        throwError("call ", call, " gave a different value of ",
                   operands[index].name, " than call 1");
  }
  if (options.repeat > 1)
    std::cout << options.repeat << " calls gave the same bits\n";
}

void Run::execute() {
  allocateOperands();
  if (options.dumpDirectory.empty())
    function.call(values);
  else
    callAndDump();
  selected.device->synchronize(nullptr);
  if (options.stats)
    selected.printStatistics();

  std::vector<HostArray> arrays;
  for (const DeviceOperand &operand : operands)
    arrays.push_back(operand.value.rank > 0 ? operand.readBack() : HostArray());
  for (size_t index : outputs)
    if (options.check)
      checkOutput(index, arrays[index]);
  for (auto [index, operand] : llvm::enumerate(operands))
    if (options.check && !operand.isWritten && operand.value.rank > 0)
      checkOperandUnchanged(index, arrays[index]);
  checkRepeatability(arrays);
  if (options.bench)
    selected.printTiming([&] { function.call(values); });

  OutputFiles files;
  for (auto [path, index] : llvm::zip(options.outputs, outputs))
    files.add(path, formatNpy(arrays[index], LowPrecisionStorage::Opaque));
  files.commit();
}

void tilecore::runner::runFunction(const Options &options) {
  DiagnosedContext diagnosed(options.remarks);
  mlir::OwningOpRef<mlir::ModuleOp> module =
      parseFile(options.file, diagnosed.sources, diagnosed.context);
  if (!module)
    throw ReportedError();
  mlir::FailureOr<mlir::func::FuncOp> entry = findEntry(*module, options.entry);
  if (mlir::failed(entry))
    throw ReportedError();

  SelectedDevice selected = SelectedDevice::open(options, options.target);
  mlir::FailureOr<CompiledFunction> compiled =
      compile(*module, {options.target, options.entry, options.pipelineOptions,
                        /*assemble=*/!selected.isSimulator ||
                            options.target.starts_with("gfx"),
                        /*lineInfo=*/selected.isSimulator});
  if (mlir::failed(compiled))
    throw ReportedError();
  selected.printDescription(options.target);
  Run(options, selected, *entry, *compiled).execute();
}

void tilecore::runner::assembleCode(Code &code) {
  DiagnosedContext diagnosed(/*printRemarks=*/false);
  if (mlir::failed(assemble(code, mlir::NameLoc::get(mlir::StringAttr::get(
                                      &diagnosed.context, code.name)))))
    throw ReportedError();
}
