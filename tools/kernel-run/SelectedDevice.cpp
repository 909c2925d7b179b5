//===- SelectedDevice.cpp - Selecting a GPU or the simulator --------------===//

#include "Runner.h"
#include "tilecore/Runtime/Gpu.h"
#include "tilecore/Runtime/Message.h"
#include "tilecore/Simulator/Simulator.h"

#include <iostream>

using namespace tilecore::runner;
using namespace tilecore::runtime;

SelectedDevice SelectedDevice::open(const Options &options,
                                    const std::string &target) {
  // Only the simulator supports --stats, --strict and --all-reports.
  bool requiresSimulator =
      options.device == DeviceChoice::Simulator ||
      (options.device == DeviceChoice::Any &&
       (options.stats || options.strict || options.allReports));
  if (!requiresSimulator) {
    try {
      return {findGpu(target), false};
    } catch (const Error &) {
      if (options.device == DeviceChoice::Gpu)
        throw;
    }
  }
  return {sim::Simulator::create(
              {.seed = options.seed,
               .strict = options.strict || !options.isLaunchCase(),
               .allReports = options.allReports}),
          true};
}

void SelectedDevice::printDescription(const std::string &target) const {
  std::cout << "device: "
            << (isSimulator ? "simulator" : "GPU " + device->getName()) << " ("
            << target << ")\n"
            << std::flush;
}

void SelectedDevice::printStatistics() const {
  std::cout << static_cast<const sim::Simulator &>(*device).formatStatistics();
}
