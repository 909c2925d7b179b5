//===- LaunchRecorder.h - Capturing launches as launch cases --------------===//

#ifndef TILECORE_RUNTIME_LAUNCHRECORDER_H
#define TILECORE_RUNTIME_LAUNCHRECORDER_H

#include "tilecore/Runtime/LaunchCase.h"

#include <functional>
#include <map>

namespace tilecore::runtime {

/// Forwards calls to a device, and records each launch with the memory that it
/// accesses. Launches are synchronous.
class LaunchRecorder final : public Device {
public:
  /// Device memory that becomes a buffer of a launch case.
  struct Region {
    std::string name;
    DataType type;
    std::vector<int64_t> shape;
    bool isWritten = false;
  };

  /// Called before each launch runs, so that one that faults or hangs can be
  /// saved. It is called again once the launch has finished, with a check that
  /// expects the outputs as they are.
  using Observer = std::function<void(LaunchCase &launch, bool hasFinished)>;

  LaunchRecorder(Device &device, Observer observer)
      : device(device), observer(std::move(observer)) {}

  /// Describes the memory at `base`. Any other allocation is workspace.
  void setRegion(DeviceAddress base, Region region) {
    regions.insert_or_assign(base, std::move(region));
  }

  std::string getName() const override { return device.getName(); }
  bool canRun(std::string_view target) const override {
    return device.canRun(target);
  }
  std::optional<DeviceLimits> getLimits() const override {
    return device.getLimits();
  }
  std::unique_ptr<Module> load(const Code &code) override;
  DeviceAddress allocate(size_t bytes, Stream stream) override;
  void free(DeviceAddress address, Stream stream) override;
  void copyToDevice(DeviceAddress to,
                    std::span<const std::byte> from) override {
    device.copyToDevice(to, from);
  }
  void copyToHost(std::span<std::byte> to, DeviceAddress from) override {
    device.copyToHost(to, from);
  }
  void synchronize(Stream stream) override { device.synchronize(stream); }

private:
  class RecordingKernel;
  class RecordingModule;

  HostArray read(DeviceAddress base);
  /// Fills in the buffers and arguments, and returns each buffer's address.
  std::vector<DeviceAddress>
  captureBuffers(LaunchCase &launch, std::span<const Parameter> parameters);
  void record(LaunchCase launch, std::span<const Parameter> parameters,
              const std::function<void()> &run);

  Device &device;
  Observer observer;
  std::map<DeviceAddress, Region> regions;
  size_t workspaceCount = 0;
};

/// Returns `array` with the element type of a check's expected values.
HostArray convertToF32(const HostArray &array);

} // namespace tilecore::runtime

#endif // TILECORE_RUNTIME_LAUNCHRECORDER_H
