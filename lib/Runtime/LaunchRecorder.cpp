//===- LaunchRecorder.cpp - Capturing launches as launch cases ------------===//

#include "tilecore/Runtime/LaunchRecorder.h"
#include "tilecore/Runtime/DeviceBuffer.h"
#include "tilecore/Runtime/Message.h"

#include <list>

using namespace tilecore::runtime;

class LaunchRecorder::RecordingKernel final : public Kernel {
public:
  RecordingKernel(LaunchRecorder &recorder, Kernel &kernel,
                  LaunchCase launchTemplate)
      : recorder(recorder), kernel(kernel),
        launchTemplate(std::move(launchTemplate)) {}

  uint32_t getResidentBlocks(const LaunchShape &shape) override {
    return kernel.getResidentBlocks(shape);
  }
  void launch(const LaunchShape &shape, std::span<const Parameter> parameters,
              Stream stream) override {
    launchTemplate.shape = shape;
    recorder.record(launchTemplate, parameters, [&] {
      kernel.launch(shape, parameters, stream);
      recorder.synchronize(stream);
    });
  }

private:
  LaunchRecorder &recorder;
  Kernel &kernel;
  LaunchCase launchTemplate;
};

class LaunchRecorder::RecordingModule final : public Module {
public:
  RecordingModule(LaunchRecorder &recorder, const Code &code)
      : recorder(recorder), code(code), module(recorder.device.load(code)) {}

  Kernel &getKernel(std::string_view name) override {
    return kernels.emplace_back(
        recorder, module->getKernel(name),
        LaunchCase{concat("a launch of ", name), code, std::string(name)});
  }

private:
  LaunchRecorder &recorder;
  Code code;
  std::unique_ptr<Module> module;
  std::list<RecordingKernel> kernels;
};

std::unique_ptr<Module> LaunchRecorder::load(const Code &code) {
  return std::make_unique<RecordingModule>(*this, code);
}

DeviceAddress LaunchRecorder::allocate(size_t bytes, Stream stream) {
  // A launch file has no type for plain bytes; bf16 is stored as raw bits.
  DataType type = bytes % 2 ? DataType::I8 : DataType::BF16;
  Region region{concat("workspace", workspaceCount++),
                type,
                {static_cast<int64_t>(bytes / getByteSize(type))}};
  DeviceAddress address = device.allocate(bytes, stream);
  device.copyToDevice(address, HostArray::create(type, region.shape).bytes);
  regions[address] = region;
  return address;
}

void LaunchRecorder::free(DeviceAddress address, Stream stream) {
  regions.erase(address);
  device.free(address, stream);
}

HostArray LaunchRecorder::read(DeviceAddress base) {
  const Region &region = regions.at(base);
  HostArray array = HostArray::create(region.type, region.shape);
  device.copyToHost(array.bytes, base);
  return array;
}

std::vector<DeviceAddress>
LaunchRecorder::captureBuffers(LaunchCase &launch,
                               std::span<const Parameter> parameters) {
  std::vector<DeviceAddress> bases;
  for (const Parameter &parameter : parameters) {
    LaunchCase::Argument &argument =
        launch.arguments.emplace_back(LaunchCase::Argument{parameter});
    uint64_t &address = getAddressField(argument.value);
    const auto *scalar = std::get_if<Scalar>(&parameter);
    auto next = regions.upper_bound(address);
    if (next == regions.begin() || (scalar && scalar->bytes != sizeof(address)))
      continue;
    const auto &[base, region] = *std::prev(next);
    if (address - base > static_cast<uint64_t>(countElements(region.shape) *
                                               getByteSize(region.type)))
      continue;
    address -= base;
    argument.buffer = std::ranges::find(bases, base) - bases.begin();
    if (argument.buffer == bases.size()) {
      bases.push_back(base);
      launch.buffers.push_back({region.name, region.isWritten, read(base)});
    }
  }
  return bases;
}

HostArray tilecore::runtime::convertToF32(const HostArray &array) {
  HostArray converted = HostArray::create(DataType::F32, array.shape);
  for (size_t i = 0, size = array.size(); i < size; ++i)
    converted.set(i, array.get(i));
  return converted;
}

void LaunchRecorder::record(LaunchCase launch,
                            std::span<const Parameter> parameters,
                            const std::function<void()> &run) {
  std::vector<DeviceAddress> bases = captureBuffers(launch, parameters);
  observer(launch, /*hasFinished=*/false);
  run();
  for (size_t index = 0; index < bases.size(); ++index) {
    LaunchCase::Buffer &buffer = launch.buffers[index];
    HostArray after = read(bases[index]);
    buffer.isOutput |= after.bytes != buffer.contents.bytes;
    if (buffer.isOutput)
      launch.checks.push_back({index, convertToF32(after)});
  }
  observer(launch, /*hasFinished=*/true);
}
