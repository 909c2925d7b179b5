//===- Runner.h - The two modes of kernel-run -----------------------------===//
//
// Every function throws `runtime::Error` or `Diagnosed` on failure.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_TOOLS_KERNEL_RUN_RUNNER_H
#define TILECORE_TOOLS_KERNEL_RUN_RUNNER_H

#include "Options.h"
#include "tilecore/Runtime/Device.h"

#include <functional>

namespace tilecore::runner {

/// A failure that the compiler has already printed.
struct ReportedError {};

/// The device that the options select.
struct SelectedDevice {
  std::unique_ptr<runtime::Device> device;
  bool isSimulator = false;

  static SelectedDevice open(const Options &options, const std::string &target);
  /// Prints which device runs `target`.
  void printDescription(const std::string &target) const;
  void printStatistics() const;
  void printTiming(const std::function<void()> &call) const;
};

void runFunction(const Options &options);
void runLaunchCase(const Options &options);
/// Model the time of a call or a launch, and write the file of `--timeline`.
void timeFunction(const Options &options);
void timeLaunchCase(const Options &options);
/// Fills in `code.binary`.
void assembleCode(runtime::Code &code);

} // namespace tilecore::runner

#endif // TILECORE_TOOLS_KERNEL_RUN_RUNNER_H
