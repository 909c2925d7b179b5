//===- KernelLaunch.h - Another compiler's kernel, on host memory ---------===//

#ifndef TILECORE_PYTHON_NATIVE_KERNELLAUNCH_H
#define TILECORE_PYTHON_NATIVE_KERNELLAUNCH_H

#include "Processor.h"

namespace tilecore::python {

/// Host memory that is copied to the device for a launch.
struct HostBuffer {
  std::string name;
  /// The buffer starts uninitialized if this is 0.
  uint64_t address = 0;
  size_t bytes = 0;
  /// The offset of the copy from an aligned device address.
  size_t deviceOffset = 0;
  bool isReadOnly = false;
};

/// Launches the kernel `entry`, and copies the buffers that it changed back.
/// Returns their indices. The offset in an argument is from the start of its
/// buffer's host memory.
std::vector<size_t>
launchKernel(Processor &processor, const runtime::Code &code,
             std::string_view entry, const runtime::LaunchShape &shape,
             std::span<const HostBuffer> buffers,
             std::span<const runtime::LaunchCase::Argument> arguments);

} // namespace tilecore::python

#endif // TILECORE_PYTHON_NATIVE_KERNELLAUNCH_H
