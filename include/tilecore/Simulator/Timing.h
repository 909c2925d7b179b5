//===- Timing.h - Results of the timing model -----------------------------===//
//
// Every figure here is modelled, not measured. docs/timing.md describes the
// model and its accuracy.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_SIMULATOR_TIMING_H
#define TILECORE_SIMULATOR_TIMING_H

#include <string>
#include <string_view>
#include <vector>

namespace tilecore::sim {

/// Returns the names of the modelled chips, such as "H100" and "RX 7900 XTX".
std::vector<std::string> getChipNames();
/// Returns the default chip of `target`, such as "B200" for "sm_100a". Throws
/// `runtime::Error` if there is none.
std::string getDefaultChip(std::string_view target);
/// Returns the native target of the chip `name`, such as "sm_90a" for "H100".
/// Throws `runtime::Error` if there is no such chip.
std::string getChipTarget(std::string_view name);
/// Returns the rates and latencies of the chip `name` with their sources, one
/// per line. Throws `runtime::Error` if there is no such chip.
std::string formatChipTable(std::string_view name);

/// The modelled execution of a sequence of launches, starting with cold caches.
struct Timeline {
  /// A few lines for a terminal: the time, the utilization of each
  /// unit, and the longest stalls.
  std::string summary;
  /// A Chrome trace (JSON), whose `metadata` has all figures.
  std::string chromeTrace;

  std::string chip;
  double timeUs = 0;
  /// In multiprocessor clock cycles.
  double cycles = 0;
  /// The MMA work as a fraction of the chip's peak over `cycles`, in [0, 1].
  double tensorCoreUtilization = 0;
  /// The unit with the highest utilization, or "latency" if that is below 0.5.
  std::string limitingUnit;
};

} // namespace tilecore::sim

#endif // TILECORE_SIMULATOR_TIMING_H
