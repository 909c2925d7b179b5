//===- Export.cpp - A function as an object file and a C header -----------===//

#include "tilecore/Compiler/Export.h"
#include "ExportHeader.h"

#include "tilecore/Runtime/Bundle.h"
#include "tilecore/Target/Target.h"
#include "llvm/ObjectYAML/yaml2obj.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/YAMLTraits.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <deque>

using namespace mlir;
using namespace tilecore;

// With only data in the object, no back end for the host is needed. The empty
// note tells the linker that the stack need not be executable.
static constexpr char kObject[] = R"(--- !ELF
FileHeader: {{Class: ELFCLASS64, Data: ELFDATA2LSB, Type: ET_REL, Machine: EM_{0}}
Sections:
  - {{Name: .rodata, Type: SHT_PROGBITS, Flags: [SHF_ALLOC], AddressAlign: 16, Offset: {3}, Size: {2}}
  - {{Name: .note.GNU-stack, Type: SHT_PROGBITS}
Symbols:
  - {{Name: {1}, Type: STT_OBJECT, Section: .rodata, Binding: STB_GLOBAL, Size: {2}}
)";

/// The contents follow the ELF header.
static constexpr size_t kContentsOffset = 64;

static FailureOr<std::string> writeObject(StringRef symbol, StringRef contents,
                                          std::string host, Location location) {
  if (host.empty())
    host = llvm::Triple(llvm::sys::getProcessTriple()).getArchName();
  if (host != "x86_64" && host != "aarch64")
    return emitError(location) << "cannot export for the host '" << host
                               << "'; choose x86_64 or aarch64";
  std::string description =
      llvm::formatv(kObject, StringRef(host).upper(), symbol, contents.size(),
                    kContentsOffset);
  llvm::yaml::Input input(description);
  std::string object;
  llvm::raw_string_ostream os(object);
  if (!llvm::yaml::convertYAML(input, os, [&](const Twine &message) {
        emitError(location, message);
      }))
    return failure();
  llvm::copy(contents, object.begin() + kContentsOffset);
  return object;
}

/// Returns true if one C header can declare the operands of both `a` and `b`.
static bool haveSameOperands(const runtime::Manifest &a,
                             const runtime::Manifest &b) {
  auto isSameOperand = [](const runtime::Operand &x,
                          const runtime::Operand &y) {
    return x.type == y.type && x.shape == y.shape &&
           x.contiguousDim == y.contiguousDim;
  };
  return std::ranges::equal(a.arguments, b.arguments, isSameOperand) &&
         std::ranges::equal(a.results, b.results, isSameOperand);
}

FailureOr<ExportedFunction>
tilecore::exportFunction(ArrayRef<CompiledFunction> functions,
                         const ExportOptions &options, Location location) {
  if (functions.empty())
    return emitError(location, "there is no target to export for");
  const runtime::Manifest &first = functions.front().manifest;
  StringRef name = options.name.empty() ? first.name : options.name;
  if (!llvm::Regex("^[A-Za-z_][A-Za-z0-9_]*$").match(name))
    return emitError(location) << "cannot export under the name '" << name
                               << "'; choose a name that is a C identifier";

  // The runtime selects the first compatible target, so sort the newest first.
  auto sorted = llvm::to_vector(llvm::make_pointer_range(functions));
  llvm::sort(sorted, [](const CompiledFunction *a, const CompiledFunction *b) {
    return StringRef(a->manifest.target).compare_numeric(b->manifest.target) >
           0;
  });
  SmallVector<StringRef> targets;
  std::deque<std::string> fields;
  SmallVector<runtime::BundleEntry> entries;
  for (const CompiledFunction *function : sorted) {
    const auto &[manifest, code] = *function;
    if (!findTarget(manifest.target))
      return emitError(location, describeUnknownTarget(manifest.target));
    if (llvm::is_contained(targets, manifest.target))
      return emitError(location) << manifest.target << " is listed twice";
    if (!haveSameOperands(manifest, first))
      return emitError(location)
             << "the function has other operands for " << manifest.target
             << " than for " << first.target;
    targets.push_back(manifest.target);
    entries.push_back(
        {manifest.target,
         fields.emplace_back(manifest.toJson(/*embedsData=*/false)), code.text,
         code.binary, fields.emplace_back(manifest.joinData())});
  }
  FailureOr<std::string> object =
      writeObject(getBundleSymbol(name), runtime::writeBundle(entries),
                  options.host, location);
  if (failed(object))
    return failure();
  return ExportedFunction{std::move(*object),
                          writeExportHeader(name, first, targets)};
}
