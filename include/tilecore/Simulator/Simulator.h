//===- Simulator.h - Runs PTX and AMD code on the CPU ---------------------===//

#ifndef TILECORE_SIMULATOR_SIMULATOR_H
#define TILECORE_SIMULATOR_SIMULATOR_H

#include "tilecore/Runtime/Device.h"
#include "tilecore/Runtime/Error.h"
#include "tilecore/Simulator/Timing.h"

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace tilecore::sim {

struct Options {
  /// Determines the order of warps and of asynchronous completions.
  uint64_t seed = 0;
  /// Also reports the missing fences that production kernels commonly omit.
  bool strict = false;
  /// The multiprocessor count. It is small, so that persistent loops iterate
  /// and ring phases wrap in small tests.
  uint32_t multiprocessors = 4;
  /// A warp that executes more instructions than this is reported as a
  /// deadlock.
  uint64_t instructionLimit = 200'000'000;
  /// Continues a launch after a race, a missing fence or wait, a read of
  /// uninitialised memory or a leak, and reports all of them at its end. The
  /// launch then runs on one core.
  bool allReports = false;
  /// Receives all that a launch wrote with `printf`, on the calling thread,
  /// when the launch ends or faults. If null, the text goes to `stdout`.
  std::function<void(std::string_view)> printText;
  /// If not empty, launches are timed on a model of this chip, one of
  /// `getChipNames`. They then run a sample of their blocks without the MMAs'
  /// arithmetic, so their results are unspecified and races are not detected.
  std::string timingChip;
};

/// The faults of one kind at one instruction or pair of instructions.
struct Report {
  /// Such as "race" or "deadlock".
  std::string kind;
  /// The first such fault. It starts with `kind`.
  std::string text;
  /// The number of times that a warp executed an instruction with this fault.
  uint64_t count = 1;
};

/// The faults of a launch. The message lists them all.
class ReportError : public runtime::Error {
public:
  ReportError(const std::string &message, std::vector<Report> reports)
      : Error(message), reports(std::move(reports)) {}

  /// In the order in which they occurred.
  std::vector<Report> reports;
};

/// A device whose launches are synchronous. A launch throws `ReportError` if
/// the kernel faults, and `runtime::Error` if the driver would reject it.
class Simulator : public runtime::Device {
public:
  static std::unique_ptr<Simulator> create(const Options &options);

  /// Returns the counters of all launches so far, one per line.
  virtual std::string formatStatistics() const = 0;
  /// Returns the modelled timeline of the launches since the previous call.
  /// Throws `runtime::Error` if `Options::timingChip` is empty.
  virtual Timeline takeTimeline() = 0;
};

} // namespace tilecore::sim

#endif // TILECORE_SIMULATOR_SIMULATOR_H
