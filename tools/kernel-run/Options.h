//===- Options.h - The command line of kernel-run -------------------------===//

#ifndef TILECORE_TOOLS_KERNEL_RUN_OPTIONS_H
#define TILECORE_TOOLS_KERNEL_RUN_OPTIONS_H

#include <cstdint>
#include <string>
#include <vector>

namespace tilecore::runner {

enum class DeviceChoice : uint8_t { Any, Simulator, Gpu };

/// `getUsage` describes each member.
struct Options {
  std::string file;
  bool help = false;
  DeviceChoice device = DeviceChoice::Any;
  std::vector<std::string> outputs;
  uint64_t seed = 0;
  bool strict = false;
  bool allReports = false;
  bool stats = false;
  std::string timelineFile;
  std::string chip;
  std::string describedChip;

  std::string target;
  std::string entry;
  std::string pipelineOptions;
  std::vector<std::string> inputs;
  std::vector<std::vector<int64_t>> shapes;
  int64_t offset = 0;
  int64_t padding = 0;
  bool check = false;
  int64_t repeat = 1;
  bool bench = false;
  bool remarks = false;
  std::string dumpDirectory;

  /// Throws `runtime::Error` if the command line is invalid.
  static Options parse(int argc, char **argv);
  static std::string getUsage();

  bool isLaunchCase() const;
  /// Returns false if only `--timeline` asks for a result.
  bool requiresFunctionalRun() const;
};

} // namespace tilecore::runner

#endif // TILECORE_TOOLS_KERNEL_RUN_OPTIONS_H
