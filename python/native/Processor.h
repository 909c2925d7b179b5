//===- Processor.h - A GPU or a simulator ---------------------------------===//

#ifndef TILECORE_PYTHON_NATIVE_PROCESSOR_H
#define TILECORE_PYTHON_NATIVE_PROCESSOR_H

#include "tilecore/Runtime/DeviceBuffer.h"
#include "tilecore/Runtime/Gpu.h"
#include "tilecore/Runtime/LaunchRecorder.h"
#include "tilecore/Simulator/Simulator.h"

#include <mutex>

namespace tilecore::python {

class Processor {
public:
  explicit Processor(std::unique_ptr<runtime::Gpu> gpu) : gpu(std::move(gpu)) {}
  explicit Processor(sim::Options options);

  bool isSimulator() const { return simulator != nullptr; }
  /// Returns true for a simulator that predicts time, and computes no results.
  bool isTimingModel() const { return modelsTime; }
  bool isRecording() const { return recorder != nullptr; }

  runtime::Device &getDevice() const;
  /// These throw `runtime::Error` for the other kind of processor.
  runtime::Gpu &getGpu() const;
  sim::Simulator &getSimulator() const;

  /// Returns what kernels have printed since the previous call.
  std::string takeOutput() { return std::exchange(output, {}); }

  /// Writes each launch as a launch case, to `directory/INDEX-KERNEL`, where
  /// INDEX counts the directory's entries. It must be called before any code is
  /// loaded.
  void recordLaunches(const std::filesystem::path &directory);
  /// Allocates memory for the contents of `region`, under whose name and type
  /// it appears in launch cases.
  runtime::DeviceBuffer allocate(runtime::LaunchRecorder::Region region) const;

  /// Serializes loading, and every use of a simulator.
  std::mutex mutex;

private:
  std::unique_ptr<runtime::Gpu> gpu;
  std::unique_ptr<sim::Simulator> simulator;
  std::unique_ptr<runtime::LaunchRecorder> recorder;
  std::string output;
  bool modelsTime = false;
};

} // namespace tilecore::python

#endif // TILECORE_PYTHON_NATIVE_PROCESSOR_H
