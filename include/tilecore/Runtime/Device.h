//===- Device.h - Interface of devices that run kernels -------------------===//
//
// CUDA, HIP and the simulator implement this interface. Every method throws
// `Error` on failure.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_RUNTIME_DEVICE_H
#define TILECORE_RUNTIME_DEVICE_H

#include "tilecore/Runtime/Allocator.h"

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tilecore::runtime {

/// The arguments of `cuTensorMapEncodeTiled`. Arrays start with the innermost
/// dimension, and enumerators have the values of `cuda.h`.
struct TensorMap {
  static constexpr unsigned kMaxRank = 5;

  uint32_t dataType = 0;
  uint32_t rank = 0;
  DeviceAddress address = 0;
  std::array<uint64_t, kMaxRank> sizes{};
  /// In bytes, for dimensions 1 to `rank - 1`.
  std::array<uint64_t, kMaxRank - 1> strides{};
  std::array<uint32_t, kMaxRank> box{};
  std::array<uint32_t, kMaxRank> elementStrides{1, 1, 1, 1, 1};
  uint32_t interleave = 0;
  uint32_t swizzle = 0;
  uint32_t l2Promotion = 0;
  uint32_t oobFill = 0;
};

/// An integer, address or float: the low `bytes` bytes of `bits`.
struct Scalar {
  uint64_t bits = 0;
  uint32_t bytes = 0;
};

struct StructField {
  /// In bytes, from the start of the struct.
  uint32_t offset = 0;
  std::variant<Scalar, TensorMap> value;
};

/// A struct that is passed by value. Bytes that no field covers are zero.
struct StructParameter {
  uint32_t bytes = 0;
  /// Must outlive the call of `Kernel::launch`.
  std::span<const StructField> fields;
};

using Parameter = std::variant<Scalar, TensorMap, StructParameter>;
using Dim3 = std::array<uint32_t, 3>;

struct LaunchShape {
  /// In blocks, not in clusters.
  Dim3 grid{1, 1, 1};
  Dim3 block{1, 1, 1};
  Dim3 cluster{1, 1, 1};
  uint32_t dynamicSharedBytes = 0;
  /// Requests a programmatic dependent launch (PDL): the kernel may start
  /// before the stream's previous one has ended, and waits for it in device
  /// code. A device may ignore this.
  bool overlaps = false;
};

class Kernel {
public:
  virtual ~Kernel() = default;

  /// Returns the maximum number of concurrently resident blocks of `shape`: a
  /// positive multiple of the cluster size. The grid is ignored.
  virtual uint32_t getResidentBlocks(const LaunchShape &shape) = 0;
  virtual void launch(const LaunchShape &shape,
                      std::span<const Parameter> parameters, Stream stream) = 0;
};

class Module {
public:
  virtual ~Module() = default;

  /// The kernel lives as long as this module.
  virtual Kernel &getKernel(std::string_view name) = 0;
};

/// The code of a module, in each format that a device can load.
struct Code {
  /// Such as "sm_90a" or "gfx1100".
  std::string target;
  /// PTX, or AMDGPU LLVM IR. The simulator prefers an AMD `binary` to this.
  std::string text;
  /// A cubin or an AMD code object. Without it, CUDA compiles `text`.
  std::string binary;
  /// The name of `text` in error messages, such as its file name.
  std::string name = "kernel";
};

struct DeviceLimits {
  uint32_t multiprocessorCount = 0;
  /// The shared memory limit per block.
  uint32_t maxSharedBytes = 0;
};

class Device : public Allocator {
public:
  /// Returns the display name, such as "NVIDIA H100 80GB HBM3".
  virtual std::string getName() const = 0;
  virtual bool canRun(std::string_view target) const = 0;
  /// Returns `std::nullopt` for the simulator, which uses each target's limits.
  virtual std::optional<DeviceLimits> getLimits() const { return std::nullopt; }
  virtual std::unique_ptr<Module> load(const Code &code) = 0;

  /// Copies follow earlier work of the default stream and finish on return.
  virtual void copyToDevice(DeviceAddress destination,
                            std::span<const std::byte> source) = 0;
  virtual void copyToHost(std::span<std::byte> destination,
                          DeviceAddress source) = 0;
  virtual void synchronize(Stream stream) = 0;
};

} // namespace tilecore::runtime

#endif // TILECORE_RUNTIME_DEVICE_H
