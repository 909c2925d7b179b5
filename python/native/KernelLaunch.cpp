//===- KernelLaunch.cpp - Another compiler's kernel, on host memory -------===//

#include "KernelLaunch.h"

#include "tilecore/Runtime/Message.h"

using namespace tilecore::python;
using namespace tilecore::runtime;

static std::span<std::byte> getHostMemory(const HostBuffer &buffer) {
  return {reinterpret_cast<std::byte *>(buffer.address), buffer.bytes};
}

/// Returns true if the copy at `address` differed from `buffer`.
static bool updateHostMemory(Device &device, const HostBuffer &buffer,
                             DeviceAddress address) {
  std::vector<std::byte> contents(buffer.bytes);
  device.copyToHost(contents, address);
  if (std::ranges::equal(contents, getHostMemory(buffer)))
    return false;
  if (buffer.isReadOnly)
    throwError("the kernel writes ", buffer.name, ", which is read-only");
  std::ranges::copy(contents, getHostMemory(buffer).begin());
  return true;
}

std::vector<size_t> tilecore::python::launchKernel(
    Processor &processor, const Code &code, std::string_view entry,
    const LaunchShape &shape, std::span<const HostBuffer> buffers,
    std::span<const LaunchCase::Argument> arguments) {
  std::scoped_lock lock(processor.mutex);
  Device &device = processor.getDevice();
  std::unique_ptr<Module> module = device.load(code);
  std::vector<DeviceBuffer> memory;
  std::vector<DeviceAddress> addresses;
  for (const HostBuffer &buffer : buffers) {
    auto bytes = static_cast<int64_t>(buffer.deviceOffset + buffer.bytes);
    memory.push_back(processor.allocate({buffer.name, DataType::I8, {bytes}}));
    addresses.push_back(memory.back().getAddress() + buffer.deviceOffset);
    if (buffer.address)
      device.copyToDevice(addresses.back(), getHostMemory(buffer));
  }

  std::vector<Parameter> parameters;
  for (const LaunchCase::Argument &argument : arguments) {
    parameters.push_back(argument.value);
    if (argument.buffer)
      getAddressField(parameters.back()) += addresses.at(*argument.buffer);
  }
  module->getKernel(entry).launch(shape, parameters, nullptr);

  std::vector<size_t> changed;
  for (size_t i = 0; i < buffers.size(); ++i)
    if (buffers[i].address && !processor.isTimingModel() &&
        updateHostMemory(device, buffers[i], addresses[i]))
      changed.push_back(i);
  return changed;
}
