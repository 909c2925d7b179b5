//===- Executable.cpp - A function, loaded on a GPU or the simulator ------===//

#include "Executable.h"

#include "tilecore/Runtime/Message.h"

#include <ranges>

using namespace tilecore::python;
using namespace tilecore::runtime;

namespace {
/// Divides a `WorkspaceBuffer` among the allocations of one call.
class BumpAllocator final : public Allocator {
public:
  explicit BumpAllocator(WorkspaceBuffer buffer) : remaining(buffer) {}

  DeviceAddress allocate(size_t bytes, Stream) override {
    bytes = alignSize(bytes);
    if (bytes > remaining.bytes)
      throwError("the call requires ", bytes, " more bytes of workspace, but ",
                 remaining.bytes, " remain");
    remaining.bytes -= bytes;
    return std::exchange(remaining.address, remaining.address + bytes);
  }
  void free(DeviceAddress, Stream) override {}

private:
  WorkspaceBuffer remaining;
};
} // namespace

Executable::Executable(std::shared_ptr<Processor> processor, Manifest manifest,
                       VariantCompiler compileVariants)
    : processor(std::move(processor)),
      planningDevice(createPlanningDevice(this->processor->getDevice())) {
  auto loadVariants = [this, compileVariants = std::move(compileVariants)](
                          std::span<const size_t> indices,
                          const Function::VariantLoader &loadVariant) {
    auto variants = compileVariants(indices);
    std::scoped_lock lock(this->processor->mutex);
    for (auto &&[index, variant] : std::views::zip(indices, variants))
      loadVariant(index, std::move(variant.first), variant.second);
  };
  std::scoped_lock lock(this->processor->mutex);
  function = std::make_unique<Function>(Function::createOnDemand(
      *planningDevice, std::move(manifest), std::move(loadVariants)));
}

Executable::~Executable() {
  std::scoped_lock lock(processor->mutex);
  function.reset();
}

void Executable::launch(Plan::Operands operands, Stream stream,
                        Allocator &allocator, const Plan *plan) const {
  if (plan && plan->matches(operands))
    plan->launch(allocator, operands, stream);
  else
    function->call(operands, stream, &allocator);
}

std::unique_ptr<StagedOperands>
Executable::stage(Plan::Operands operands,
                  std::span<const size_t> withoutContents) const {
  // Rejects invalid operands before any of them is copied, and loads the
  // variants before the lock is taken.
  std::ignore = getWorkspaceBytes(operands);
  return std::make_unique<StagedOperands>(
      processor, getSignature().getManifest(), operands, withoutContents);
}

void Executable::call(const StagedOperands &staged, const Plan *plan) const {
  // A GPU may still have to load a variant for the staged alignment.
  std::unique_lock lock(processor->mutex, std::defer_lock);
  if (processor->isSimulator())
    lock.lock();
  launch(staged.getOperands(), nullptr, processor->getDevice(), plan);
}

void Executable::call(Plan::Operands operands, Stream stream,
                      Allocator &workspaceAllocator, const Plan *plan) const {
  if (!processor->isSimulator())
    return launch(operands, stream, workspaceAllocator, plan);
  std::unique_ptr<StagedOperands> staged = stage(operands);
  call(*staged, plan);
  staged->copyToHost();
}

void Executable::call(Plan::Operands operands, Stream stream,
                      std::optional<WorkspaceBuffer> workspace) const {
  if (!workspace)
    return call(operands, stream, processor->getDevice(), nullptr);
  BumpAllocator allocator(*workspace);
  call(operands, stream, allocator, nullptr);
}
