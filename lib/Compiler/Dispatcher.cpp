//===- Dispatcher.cpp - Compiling one variant at a time -------------------===//

#include "tilecore/Compiler/Dispatcher.h"
#include "ManifestBuilder.h"
#include "Pipeline.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tilecore;

Dispatcher::Dispatcher(OwningOpRef<ModuleOp> module, CompileOptions options)
    : module(std::move(module)), options(std::move(options)),
      builder(std::make_unique<ManifestBuilder>()) {}

Dispatcher::~Dispatcher() = default;

std::unique_ptr<Dispatcher> Dispatcher::create(ModuleOp module,
                                               const CompileOptions &options) {
  OwningOpRef<ModuleOp> formed = formVariants(module, options);
  if (!formed)
    return nullptr;
  int64_t bufferCount = 0;
  formed->walk([&](AllocOp alloc) {
    alloc->setAttr(kBufferIdAttrName,
                   Builder(alloc).getI64IntegerAttr(bufferCount++));
  });
  std::unique_ptr<Dispatcher> dispatcher(
      new Dispatcher(std::move(formed), options));
  if (failed(dispatcher->builder->translate(*dispatcher->module)))
    return nullptr;
  return dispatcher;
}

const runtime::Manifest &Dispatcher::getManifest() const {
  return builder->getManifest();
}

OwningOpRef<ModuleOp> Dispatcher::lowerVariant(size_t index) const {
  ArrayRef<LaunchOp> variants = builder->getVariants();
  if (index >= variants.size()) {
    emitError(module.get().getLoc())
        << "the variant index must be in [0, " << variants.size()
        << "), but is " << index;
    return nullptr;
  }
  // The host code stays, as the passes analyse the values that a launch
  // captures. The kernel is then the same as among the other variants.
  IRMapping mapping;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(module.get()->clone(mapping));
  for (LaunchOp launch : variants)
    if (launch != variants[index])
      mapping.lookup(launch.getOperation())->erase();
  // Kernels are named after the function, and profilers tell them apart by
  // name.
  auto function = *findEntry(*copy, "");
  function.setName((function.getName() + "_v" + Twine(index)).str());
  if (failed(lowerLaunches(*copy, options)))
    return nullptr;
  return copy;
}

FailureOr<runtime::Manifest>
Dispatcher::buildVariantManifest(ModuleOp lowered) const {
  ManifestBuilder extension = *builder;
  if (failed(extension.translate(lowered)))
    return failure();
  // A variant uses the data of the dispatch manifest.
  runtime::Manifest manifest = extension.getManifest();
  manifest.data = std::vector<std::string>(manifest.data.size());
  return manifest;
}

FailureOr<CompiledFunction> Dispatcher::compileVariant(size_t index) const {
  OwningOpRef<ModuleOp> lowered = lowerVariant(index);
  if (!lowered)
    return failure();
  return generateCode(*lowered, buildVariantManifest(*lowered), options);
}
