//===- StagedOperands.cpp - Device copies of host operands ----------------===//

#include "StagedOperands.h"

#include "tilecore/Runtime/Message.h"

using namespace tilecore::python;
using namespace tilecore::runtime;

/// The alignment that Python may have told the compiler to assume.
static constexpr uint64_t kAssumedAlignment = 16;

static bool hasNoPadding(const OperandValue &array) {
  int64_t denseBytes = getByteSize(array.type);
  for (int64_t size : array.getShape())
    if (__builtin_mul_overflow(denseBytes, size, &denseBytes))
      return false;
  return denseBytes == array.getSpanBytes();
}

template <typename Copy>
void StagedOperands::Array::forEachRange(const Copy &copy) const {
  auto copyRange = [&](int64_t offset, size_t bytes) {
    copy(std::span(reinterpret_cast<std::byte *>(host.data + offset), bytes),
         address + offset);
  };
  if (host.getSpanBytes() == 0)
    return;
  if (hasNoPadding(host))
    return copyRange(0, host.getSpanBytes());
  int64_t elementBytes = getByteSize(host.type);
  OperandValue rowStarts = host;
  size_t rowBytes =
      std::exchange(rowStarts.sizes[contiguousDim], 1) * elementBytes;
  forEachOffset(
      rowStarts.getShape(), rowStarts.getStrides(), 0,
      [&](int64_t offset) { copyRange(offset * elementBytes, rowBytes); });
}

StagedOperands::Array StagedOperands::allocate(const Manifest &manifest,
                                               size_t index) const {
  const OperandValue &host = deviceOperands[index];
  const Operand &operand = manifest.getOperand(index);
  // A GPU's speed must not depend on where the host's allocator put an array.
  uint64_t offset =
      host.data %
      (processor->isSimulator() ? Allocator::kAlignment : kAssumedAlignment);
  size_t argumentCount = manifest.arguments.size();
  DeviceBuffer buffer = processor->allocate(
      {index < argumentCount ? concat("argument", index)
                             : concat("result", index - argumentCount),
       host.type,
       {static_cast<int64_t>(offset + host.getSpanBytes()) /
        getByteSize(host.type)},
       operand.written});
  DeviceAddress address = buffer.getAddress() + offset;
  return {host, address, operand.contiguousDim, operand.written,
          std::move(buffer)};
}

StagedOperands::StagedOperands(std::shared_ptr<Processor> owner,
                               const Manifest &manifest,
                               std::span<const OperandValue> hostOperands,
                               std::span<const size_t> withoutContents)
    : processor(std::move(owner)),
      deviceOperands(hostOperands.begin(), hostOperands.end()) {
  std::scoped_lock lock(processor->mutex);
  Device &device = processor->getDevice();
  // After an error, these are freed while the lock is held.
  std::vector<Array> staged;
  for (size_t i = 0; i < hostOperands.size(); ++i) {
    if (hostOperands[i].rank == 0)
      continue;
    const Array &array = staged.emplace_back(allocate(manifest, i));
    deviceOperands[i].data = array.address;
    if (std::ranges::contains(withoutContents, i))
      continue;
    if (i < manifest.arguments.size())
      array.forEachRange([&](auto range, DeviceAddress address) {
        device.copyToDevice(address, range);
      });
    else if (!processor->isSimulator())
      device.copyToDevice(array.address, std::vector(array.host.getSpanBytes(),
                                                     HostArray::kPoison));
  }
  arrays = std::move(staged);
}

StagedOperands::~StagedOperands() {
  std::scoped_lock lock(processor->mutex);
  arrays.clear();
}

void StagedOperands::copyToHost() const {
  std::scoped_lock lock(processor->mutex);
  for (const Array &array : arrays)
    if (array.isWritten)
      array.forEachRange([&](auto range, DeviceAddress address) {
        processor->getDevice().copyToHost(range, address);
      });
}
