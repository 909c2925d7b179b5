//===- Runtime.cpp - C API of the runtime ---------------------------------===//

#include "Handles.h"
#include "tilecore/Runtime/Bundle.h"
#include "tilecore/Runtime/Gpu.h"
#include "tilecore/Runtime/Message.h"

#include <algorithm>
#include <elf.h>

using namespace tilecore::runtime;

static_assert(TILECORE_E4M3FNUZ + 1 == kNumDataTypes &&
              TILECORE_MAX_RANK == Operand::kMaxRank &&
              TILECORE_CURRENT_GPU == kCurrentGpu);

/// The type of an operand for which `tilecoreMakeArray` failed.
static constexpr uint32_t kInvalidArrayType = UINT32_MAX;

static thread_local std::string lastError;

namespace {
class CallbackAllocator final : public Allocator {
public:
  explicit CallbackAllocator(const TilecoreAllocator &callbacks)
      : callbacks(callbacks) {}

  DeviceAddress allocate(size_t bytes, Stream stream) override {
    DeviceAddress address =
        callbacks.allocate(callbacks.context, bytes, stream);
    if (address == 0)
      throwError("the workspace allocator failed to allocate ", bytes,
                 " bytes");
    return address;
  }
  void free(DeviceAddress address, Stream stream) override {
    callbacks.free(callbacks.context, address, stream);
  }

private:
  TilecoreAllocator callbacks;
};
} // namespace

/// Runs `body` and returns 0. If one of `pointers` is null or `body` throws,
/// sets `lastError` and returns 1.
template <typename Body>
static int catchErrors(std::initializer_list<const void *> pointers,
                       const Body &body) {
  try {
    if (std::ranges::count(pointers, nullptr))
      throwError("a required pointer argument is null");
    body();
    return 0;
  } catch (const std::exception &error) {
    lastError = error.what();
    return 1;
  }
}

static std::span<const OperandValue> unwrap(const TilecoreOperand *operands,
                                            size_t count) {
  static thread_local std::vector<OperandValue> values;
  values.clear();
  for (const TilecoreOperand &operand : std::span(operands, count)) {
    if (operand.type == kInvalidArrayType)
      throwError("operand ", values.size(),
                 " is invalid: tilecoreMakeArray rejected its sizes or "
                 "contiguous dimension");
    if (operand.type >= kNumDataTypes)
      throwError("operand ", values.size(), " has the unknown type ",
                 operand.type);
    values.push_back({static_cast<DataType>(operand.type), operand.rank,
                      operand.data, std::to_array(operand.sizes),
                      std::to_array(operand.strides)});
  }
  return values;
}

static TilecoreOperand wrap(const OperandValue &value) {
  TilecoreOperand operand{static_cast<uint32_t>(value.type), value.rank,
                          value.data};
  std::ranges::copy(value.sizes, operand.sizes);
  std::ranges::copy(value.strides, operand.strides);
  return operand;
}

const char *tilecoreGetError() { return lastError.c_str(); }

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

TilecoreDevice *tilecoreOpenGpu(const char *target, int ordinal) {
  TilecoreDevice *gpu = nullptr;
  catchErrors({target},
              [&] { gpu = new TilecoreDevice{openGpu(target, ordinal)}; });
  return gpu;
}

TilecoreDevice *tilecoreOpenGpuForBundle(const TilecoreBundle *bundle,
                                         int ordinal) {
  TilecoreDevice *gpu = nullptr;
  catchErrors({bundle}, [&] {
    std::vector<std::string> errorMessages;
    for (const BundleEntry &entry : readBundle(bundle)) {
      if ((gpu = tilecoreOpenGpu(std::string(entry.target).c_str(), ordinal)))
        return;
      errorMessages.push_back(concat(entry.target, ": ", lastError));
    }
    throwError("no GPU runs this code; ", join(errorMessages, "; "));
  });
  return gpu;
}

void tilecoreCloseDevice(TilecoreDevice *device) { delete device; }

int tilecoreSetWorkspaceAllocator(TilecoreDevice *device,
                                  const TilecoreAllocator *allocator) {
  return catchErrors({device}, [&] {
    if (allocator && (!allocator->allocate || !allocator->free))
      throwError("the allocator's 'allocate' and 'free' must not be null");
    *device->workspaceAllocator = allocator ? *allocator : TilecoreAllocator();
  });
}

int tilecoreAllocate(TilecoreDevice *device, size_t bytes, void *stream,
                     uint64_t *address) {
  return catchErrors({device, address}, [&] {
    *address = device->device->allocate(std::max<size_t>(bytes, 1), stream);
  });
}

int tilecoreFree(TilecoreDevice *device, uint64_t address, void *stream) {
  return catchErrors({device}, [&] { device->device->free(address, stream); });
}

int tilecoreCopyToDevice(TilecoreDevice *device, uint64_t destination,
                         const void *source, size_t bytes) {
  return catchErrors({device, source}, [&] {
    device->device->copyToDevice(
        destination, {static_cast<const std::byte *>(source), bytes});
  });
}

int tilecoreCopyToHost(TilecoreDevice *device, void *destination,
                       uint64_t source, size_t bytes) {
  return catchErrors({device, destination}, [&] {
    device->device->copyToHost({static_cast<std::byte *>(destination), bytes},
                               source);
  });
}

int tilecoreSynchronize(TilecoreDevice *device, void *stream) {
  return catchErrors({device}, [&] { device->device->synchronize(stream); });
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

TilecoreOperand tilecoreMakeArray(TilecoreType type, uint64_t address,
                                  uint32_t rank, const int64_t *sizes,
                                  uint32_t contiguousDim) {
  TilecoreOperand operand{kInvalidArrayType};
  catchErrors({sizes}, [&] {
    operand = wrap(OperandValue::createArray(
        static_cast<DataType>(type), address, {sizes, rank}, contiguousDim));
  });
  return operand;
}

TilecoreOperand tilecoreMakeInteger(TilecoreType type, int64_t value) {
  return {type, 0, static_cast<uint64_t>(value)};
}

TilecoreOperand tilecoreMakeFloat(TilecoreType type, double value) {
  TilecoreOperand operand{type};
  if (operand.type < kNumDataTypes)
    encode(static_cast<DataType>(type), value,
           reinterpret_cast<std::byte *>(&operand.data));
  return operand;
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

TilecoreFunction *tilecore::capi::loadFunction(TilecoreDevice *device,
                                               const Manifest &manifest,
                                               const Code &code) {
  TilecoreFunction *function = nullptr;
  catchErrors({device}, [&] {
    function = new TilecoreFunction{*device, {*device->device, manifest, code}};
  });
  return function;
}

TilecoreFunction *tilecoreLoadFunction(TilecoreDevice *device,
                                       const char *manifest, const void *code,
                                       size_t codeBytes) {
  return tilecoreLoadFunctionWithData(device, manifest, code, codeBytes,
                                      nullptr, 0);
}

TilecoreFunction *
tilecoreLoadFunctionWithData(TilecoreDevice *device, const char *manifest,
                             const void *code, size_t codeBytes,
                             const void *data, size_t dataBytes) {
  TilecoreFunction *function = nullptr;
  catchErrors({manifest, code, dataBytes == 0 ? manifest : data}, [&] {
    Manifest parsed = Manifest::fromJson(
        manifest, {static_cast<const char *>(data), dataBytes});
    std::string_view image(static_cast<const char *>(code), codeBytes);
    Code formats{.target = parsed.target, .name = parsed.name};
    (image.starts_with(ELFMAG) ? formats.binary : formats.text) = image;
    function = tilecore::capi::loadFunction(device, parsed, formats);
  });
  return function;
}

TilecoreFunction *tilecoreLoadBundle(TilecoreDevice *device,
                                     const TilecoreBundle *bundle) {
  TilecoreFunction *function = nullptr;
  catchErrors({device, bundle}, [&] {
    std::vector<std::string_view> targets;
    for (const BundleEntry &entry : readBundle(bundle)) {
      targets.push_back(entry.target);
      if (!device->device->canRun(entry.target))
        continue;
      Manifest manifest =
          Manifest::fromJson(std::string(entry.manifest), entry.data);
      function = tilecore::capi::loadFunction(
          device, manifest,
          {manifest.target, std::string(entry.text), std::string(entry.binary),
           manifest.name});
      return;
    }
    throwError("the ", device->device->getName(), " cannot run code for ",
               join(targets, " or "));
  });
  return function;
}

void tilecoreUnloadFunction(TilecoreFunction *function) { delete function; }

int tilecoreInferResults(const TilecoreFunction *function,
                         TilecoreOperand *operands, size_t count) {
  return catchErrors({function, operands}, [&] {
    const Signature &signature = function->function.getSignature();
    const Manifest &manifest = signature.getManifest();
    if (count != manifest.getNumOperands())
      throwError("'", manifest.name, "' takes ", manifest.getNumOperands(),
                 " arguments and results, not ", count);
    size_t index = manifest.arguments.size();
    for (const std::vector<int64_t> &shape :
         signature.inferResultShapes(unwrap(operands, index))) {
      const Operand &result = manifest.getOperand(index);
      uint64_t address = operands[index].data;
      operands[index++] = wrap(OperandValue::createArray(
          result.type, address, shape, result.contiguousDim));
    }
  });
}

int tilecoreCall(const TilecoreFunction *function,
                 const TilecoreOperand *operands, size_t count, void *stream) {
  return catchErrors({function, operands}, [&] {
    const TilecoreAllocator &callbacks = *function->owner.workspaceAllocator;
    CallbackAllocator allocator(callbacks);
    function->function.call(unwrap(operands, count), stream,
                            callbacks.allocate ? &allocator : nullptr);
  });
}
