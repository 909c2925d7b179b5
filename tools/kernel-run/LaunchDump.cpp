//===- LaunchDump.cpp - The --dump-launch option --------------------------===//

#include "LaunchDump.h"
#include "tilecore/Runtime/Message.h"

#include <cmath>

using namespace tilecore;
using namespace tilecore::runner;
using namespace tilecore::runtime;

static std::string getBufferName(const DeviceOperand &operand) {
  std::string name = operand.name;
  std::erase(name, ' ');
  return name;
}

LaunchDump::LaunchDump(Device &device, llvm::ArrayRef<DeviceOperand> operands)
    : operands(operands),
      recorder(device, [this](LaunchCase &launch, bool hasFinished) {
        if (hasFinished)
          launches.back() = std::move(launch);
        else
          launches.push_back(launch);
      }) {
  for (const DeviceOperand &operand : operands)
    if (operand.value.rank > 0)
      recorder.setRegion(operand.getBase(),
                         {getBufferName(operand), operand.value.type,
                          operand.getStorageShape(), operand.isWritten});
}

/// Returns the check of `buffer`. A launch file has one tolerance per buffer,
/// so it is the smallest that covers the error bound of every element.
static LaunchCase::Check buildCheck(const LaunchCase &launch, size_t buffer,
                                    const DeviceOperand &operand,
                                    const interpreter::Array &reference) {
  // One unit in the last place.
  DataType type = operand.value.type;
  double rtol = type == DataType::BF16  ? 0x1p-7
                : type == DataType::F16 ? 0x1p-10
                                        : 0x1p-23;
  LaunchCase::Check check{buffer, convertToF32(launch.buffers[buffer].contents),
                          0, rtol};
  auto next = reference.elements.begin();
  forEachOffset(operand.value.getShape(), operand.value.getStrides(),
                operand.offset, [&](int64_t offset) {
                  auto [value, error] = *next++;
                  if (std::isinf(error))
                    return;
                  check.expected.set(offset, value);
                  double rounding =
                      std::abs(check.expected.get(offset) - value);
                  check.atol = std::fmax(
                      check.atol, error + rounding - rtol * std::abs(value));
                });
  return check;
}

size_t LaunchDump::write(const std::filesystem::path &directory,
                         llvm::ArrayRef<interpreter::Array> reference) {
  for (auto [operand, expected] : llvm::zip_equal(operands, reference)) {
    for (LaunchCase &launch : llvm::reverse(launches)) {
      auto found = std::ranges::find(launch.buffers, getBufferName(operand),
                                     &LaunchCase::Buffer::name);
      if (!operand.isWritten || found == launch.buffers.end())
        continue;
      size_t buffer = found - launch.buffers.begin();
      std::erase_if(launch.checks, [&](const LaunchCase::Check &old) {
        return old.buffer == buffer;
      });
      launch.checks.push_back(buildCheck(launch, buffer, operand, expected));
      break;
    }
  }
  OutputFiles files;
  for (auto [index, launch] : llvm::enumerate(launches)) {
    std::filesystem::path path = index + 1 == launches.size()
                                     ? directory
                                     : directory / concat("launch", index);
    std::filesystem::create_directories(path);
    launch.write(path, files);
  }
  files.commit();
  return launches.size();
}
