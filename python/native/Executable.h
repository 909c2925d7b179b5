//===- Executable.h - A function, loaded on a GPU or the simulator --------===//

#ifndef TILECORE_PYTHON_NATIVE_EXECUTABLE_H
#define TILECORE_PYTHON_NATIVE_EXECUTABLE_H

#include "Plan.h"
#include "StagedOperands.h"

namespace tilecore::python {

/// Device memory that the caller has allocated for one call's workspace.
struct WorkspaceBuffer {
  runtime::DeviceAddress address = 0;
  size_t bytes = 0;
};

/// Returns the manifest and the code of each variant in `indices`.
using VariantCompiler =
    std::function<std::vector<std::pair<runtime::Manifest, runtime::Code>>(
        std::span<const size_t> indices)>;

class Executable {
public:
  /// `compileVariants` is called with no lock held, when a call first selects a
  /// variant of the dispatch manifest `manifest`.
  Executable(std::shared_ptr<Processor> processor, runtime::Manifest manifest,
             VariantCompiler compileVariants);
  ~Executable();

  /// Launches the function on `operands`: its arguments, then its results.
  /// Without `workspace`, the device allocates it. A simulator takes operands
  /// in host memory. Does not require the GIL.
  void call(Plan::Operands operands, runtime::Stream stream,
            std::optional<WorkspaceBuffer> workspace) const;
  /// Uses `plan` if that is not null and matches `operands`. A simulator
  /// ignores `workspaceAllocator`.
  void call(Plan::Operands operands, runtime::Stream stream,
            runtime::Allocator &workspaceAllocator, const Plan *plan) const;
  const runtime::Signature &getSignature() const {
    return function->getSignature();
  }
  size_t getWorkspaceBytes(Plan::Operands operands) const {
    return function->getWorkspaceBytes(operands);
  }
  /// Copies `operands` from the host to the device.
  std::unique_ptr<StagedOperands>
  stage(Plan::Operands operands,
        std::span<const size_t> withoutContents = {}) const;
  /// Launches the function on the default stream. `plan` may be null.
  void call(const StagedOperands &staged, const Plan *plan) const;
  Plan createPlan(Plan::Operands operands) const {
    return Plan::create(*function, operands);
  }

private:
  void launch(Plan::Operands operands, runtime::Stream stream,
              runtime::Allocator &allocator, const Plan *plan) const;

  std::shared_ptr<Processor> processor;
  std::unique_ptr<runtime::Device> planningDevice;
  std::unique_ptr<runtime::Function> function;
};

} // namespace tilecore::python

#endif // TILECORE_PYTHON_NATIVE_EXECUTABLE_H
