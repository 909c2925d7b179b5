//===- Processor.cpp - A GPU or a simulator -------------------------------===//

#include "Processor.h"

#include "tilecore/Runtime/Message.h"

using namespace tilecore;
using namespace tilecore::python;
using namespace tilecore::runtime;

Processor::Processor(sim::Options options)
    : modelsTime(!options.timingChip.empty()) {
  options.printText = [this](std::string_view text) { output += text; };
  simulator = sim::Simulator::create(options);
}

Device &Processor::getDevice() const {
  if (recorder)
    return *recorder;
  return gpu ? static_cast<Device &>(*gpu) : *simulator;
}

Gpu &Processor::getGpu() const {
  if (!gpu)
    throwError("the simulator is not a GPU");
  return *gpu;
}

sim::Simulator &Processor::getSimulator() const {
  if (!simulator)
    throwError("the ", gpu->getName(), " is not a simulator");
  return *simulator;
}

void Processor::recordLaunches(const std::filesystem::path &directory) {
  if (recorder)
    throwError("the launches are already being recorded");
  std::filesystem::create_directories(directory);
  auto write = [directory, path = directory](const LaunchCase &launch,
                                             bool hasFinished) mutable {
    if (!hasFinished) {
      auto index =
          std::ranges::distance(std::filesystem::directory_iterator(directory));
      path = directory / concat(index, "-", launch.entry);
      std::filesystem::create_directory(path);
    }
    OutputFiles files;
    launch.write(path, files);
    files.commit();
  };
  recorder = std::make_unique<LaunchRecorder>(getDevice(), std::move(write));
}

DeviceBuffer Processor::allocate(LaunchRecorder::Region region) const {
  DeviceBuffer buffer(getDevice(),
                      countElements(region.shape) * getByteSize(region.type));
  if (recorder)
    recorder->setRegion(buffer.getAddress(), std::move(region));
  return buffer;
}
