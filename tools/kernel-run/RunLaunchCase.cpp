//===- RunLaunchCase.cpp - Running a launch.json file ---------------------===//

#include "Comparison.h"
#include "Inputs.h"
#include "Runner.h"
#include "tilecore/Runtime/LaunchCase.h"
#include "tilecore/Runtime/Message.h"
#include "tilecore/Runtime/Npy.h"

#include <cmath>

using namespace tilecore::runtime;

void tilecore::runner::runLaunchCase(const Options &options) {
  // Each buffer is held before the launch, in the simulator, and after it.
  constexpr int64_t kCopies = 3;
  LaunchCase launch =
      LaunchCase::read(options.file, getPhysicalMemoryBytes() / kCopies);
  std::vector<size_t> outputs;
  for (size_t i = 0; i < launch.buffers.size(); ++i)
    if (launch.buffers[i].isOutput)
      outputs.push_back(i);
  if (options.outputs.size() > outputs.size())
    throwError(options.outputs.size(), " --output files were given, but ",
               options.file, " has ", outputs.size(), " output buffers");
  if (options.check && launch.checks.empty())
    throwError("--check was given, but ", options.file, " has no check");

  SelectedDevice selected = SelectedDevice::open(options, launch.code.target);
  // CUDA compiles PTX itself, but HIP takes only code objects.
  if (!selected.isSimulator && launch.code.target.starts_with("gfx") &&
      launch.code.binary.empty())
    assembleCode(launch.code);
  selected.printDescription(launch.code.target);
  std::vector<HostArray> buffers = launch.run(*selected.device);
  if (options.stats)
    selected.printStatistics();

  for (const LaunchCase::Check &check : launch.checks) {
    compareArrays(
        launch.buffers[check.buffer].name, buffers[check.buffer],
        [&](size_t i) {
          double expected = check.expected.get(i);
          double tolerance = check.atol + check.rtol * std::abs(expected);
          return Expectation{expected, std::isfinite(expected) ? tolerance : 0};
        });
  }

  OutputFiles files;
  for (size_t i = 0; i < options.outputs.size(); ++i)
    files.add(options.outputs[i],
              formatNpy(buffers[outputs[i]], LowPrecisionStorage::Unsigned));
  files.commit();
}
