//===- DataType.h - Element types of arrays and scalars -------------------===//

#ifndef TILECORE_RUNTIME_DATATYPE_H
#define TILECORE_RUNTIME_DATATYPE_H

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tilecore::runtime {

enum class DataType : uint8_t {
  F32,
  F16,
  BF16,
  E4M3,
  E5M2,
  E8M0,
  E2M1x2,
  I8,
  I16,
  I32,
  I64,
  F64,
  /// One byte that holds 0 or 1. An array of it is accepted where a function
  /// takes `I8`, which is how tensors of i1 are stored.
  Bool,
  /// e4m3 with a bias of 8, and NaN in place of -0.
  E4M3Fnuz,
};

constexpr unsigned kNumDataTypes =
    static_cast<unsigned>(DataType::E4M3Fnuz) + 1;

/// Returns the name of `type` in manifests and launch cases, such as "bf16".
std::string_view getName(DataType type);
std::optional<DataType> parseDataType(std::string_view name);
unsigned getByteSize(DataType type);
/// Returns true if `type` is an integer type or `Bool`.
bool isInteger(DataType type);

/// Returns the value stored at `source`; for `E2M1x2`, the raw byte.
double decode(DataType type, const std::byte *source);
/// Stores the value of `type` that is nearest to `value`, ties to even.
void encode(DataType type, double value, std::byte *destination);

/// A binary floating-point format with a sign and subnormal numbers.
struct FloatFormat {
  int fractionBits = 0;
  /// The exponent of the smallest normal number.
  int minExponent = 0;
  double maxValue = 0;
  /// If false, overflow gives NaN.
  bool hasInfinity = true;

  /// Rounds `value` to nearest, ties to even.
  double round(double value) const;
};

} // namespace tilecore::runtime

#endif // TILECORE_RUNTIME_DATATYPE_H
