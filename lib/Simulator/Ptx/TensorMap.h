//===- TensorMap.h - The 128 bytes that describe a tensor to TMA ----------===//

#ifndef TILECORE_LIB_SIMULATOR_PTX_TENSORMAP_H
#define TILECORE_LIB_SIMULATOR_PTX_TENSORMAP_H

#include "Engine/Numbers.h"
#include "tilecore/Runtime/Device.h"

#include <optional>

namespace tilecore::sim::ptx {

/// The swizzle of 16-byte chunks in shared memory, for TMA and for MMAs.
struct Swizzle {
  /// `baseOffset` is the index of the 128-byte row at which the pattern starts.
  uint32_t apply(uint32_t address, uint32_t baseOffset = 0) const {
    return address ^
           ((address >> 7) - baseOffset) % (width / atomicity) * atomicity;
  }

  /// The swizzle width in bytes; 16 for no swizzling.
  uint32_t width = 16;
  /// The atomicity: the size in bytes of the units that are permuted.
  uint32_t atomicity = 16;
};

/// The real layout is opaque. This one has the fields of `tensormap.replace`,
/// and is all zero for a tensor of rank 1, as Triton assumes.
struct alignas(64) TensorMap {
  /// Encodes `arguments`. Throws if `cuTensorMapEncodeTiled` would reject them.
  static TensorMap encode(const runtime::TensorMap &arguments);

  /// Returns an error message if the fields are invalid.
  std::optional<std::string> findError() const;
  unsigned getRank() const { return lastDimension + 1U; }
  Format getFormat() const;
  Swizzle getSwizzle() const;
  /// Returns true if each 16 elements are padded to 16 bytes in shared memory.
  bool isPadded() const;
  /// Returns true for the f32 and tf32 types that flush subnormals to zero.
  bool isFlushing() const;
  /// Returns the number of elements in 16 bytes of shared memory.
  unsigned getChunkElements() const;

  uint64_t address = 0;
  std::array<uint64_t, 4> strides{};
  /// Zero stands for 2^32.
  std::array<uint32_t, 5> sizes{};
  std::array<uint32_t, 5> box{};
  std::array<uint32_t, 5> elementStrides{};
  uint8_t lastDimension = 0;
  /// The codes of `tensormap.replace`.
  uint8_t type = 0, interleave = 0, swizzle = 0, atomicity = 0, fill = 0;
};

static_assert(sizeof(TensorMap) == 128);

} // namespace tilecore::sim::ptx

#endif // TILECORE_LIB_SIMULATOR_PTX_TENSORMAP_H
