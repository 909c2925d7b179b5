//===- ReportLog.h - The distinct reports of a launch ---------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_REPORTLOG_H
#define TILECORE_LIB_SIMULATOR_ENGINE_REPORTLOG_H

#include "tilecore/Simulator/Simulator.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <map>

namespace tilecore::sim {

/// Returns the text of a report that follows its kind.
using DescribeReport = llvm::function_ref<std::string()>;

class ReportLog {
public:
  /// Counts a report on two sites, in either order. Calls with the same
  /// `execution`, the serial number of an executed instruction, count once.
  void add(const char *kind, uint32_t firstSite, uint32_t secondSite,
           uint64_t execution, DescribeReport describe);
  /// Adds the fault that ended the launch; `text` starts with its kind.
  void addFatal(const std::string &text);
  /// Throws `ReportError` unless the log is empty.
  void throwReports(bool showsCounts) const;

private:
  struct Entry {
    /// An index into `reports`.
    size_t index;
    uint64_t lastExecution;
  };

  std::map<std::tuple<std::string_view, uint32_t, uint32_t>, Entry> entries;
  std::vector<Report> reports;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_REPORTLOG_H
