//===- LaunchDump.h - The --dump-launch option ----------------------------===//

#ifndef TILECORE_TOOLS_KERNEL_RUN_LAUNCHDUMP_H
#define TILECORE_TOOLS_KERNEL_RUN_LAUNCHDUMP_H

#include "DeviceOperand.h"
#include "tilecore/Interpreter/Interpreter.h"
#include "tilecore/Runtime/LaunchRecorder.h"

namespace tilecore::runner {

/// The launches of one call.
class LaunchDump {
public:
  /// `operands` are on `device` already.
  LaunchDump(runtime::Device &device, llvm::ArrayRef<DeviceOperand> operands);

  /// Returns the device whose launches are recorded.
  runtime::Device &getDevice() { return recorder; }

  /// Writes the last launch to `directory`, and earlier ones to its
  /// subdirectories. The expected values are `reference` for the last launch
  /// that writes an operand, and the recorded output for any other. Returns the
  /// number of launches.
  size_t write(const std::filesystem::path &directory,
               llvm::ArrayRef<interpreter::Array> reference);

private:
  llvm::ArrayRef<DeviceOperand> operands;
  std::vector<runtime::LaunchCase> launches;
  runtime::LaunchRecorder recorder;
};

} // namespace tilecore::runner

#endif // TILECORE_TOOLS_KERNEL_RUN_LAUNCHDUMP_H
