//===- ReportLog.cpp - The distinct reports of a launch -------------------===//

#include "Engine/ReportLog.h"

#include "Engine/Support.h"

#include <utility>

namespace tilecore::sim {

void ReportLog::add(const char *kind, uint32_t firstSite, uint32_t secondSite,
                    uint64_t execution, DescribeReport describe) {
  auto [low, high] = std::minmax(firstSite, secondSite);
  auto [iterator, isNew] =
      entries.try_emplace({kind, low, high}, Entry{reports.size(), execution});
  Entry &entry = iterator->second;
  if (isNew)
    reports.push_back({kind, formatText("{0}: {1}", kind, describe())});
  else if (std::exchange(entry.lastExecution, execution) != execution)
    ++reports[entry.index].count;
}

void ReportLog::addFatal(const std::string &text) {
  reports.push_back({text.substr(0, text.find(':')), text});
}

void ReportLog::throwReports(bool showsCounts) const {
  if (reports.empty())
    return;
  std::string message;
  for (const Report &report : reports) {
    message += (message.empty() ? "" : "\n") + report.text;
    if (showsCounts)
      message += formatText("\n  count: {0}", report.count);
  }
  throw ReportError(message, reports);
}

} // namespace tilecore::sim
