//===- DataType.cpp - Element types of arrays and scalars -----------------===//

#include "tilecore/Runtime/DataType.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

using namespace tilecore::runtime;

static_assert(std::endian::native == std::endian::little);

namespace {
struct TypeInfo {
  std::string_view name;
  unsigned bytes;
  /// `fractionBits` is 0 unless the type is a signed float narrower than f64.
  FloatFormat format;
  /// Whether the encoding of -0 is the only NaN.
  bool isFnuz = false;
};
} // namespace

static constexpr std::array<TypeInfo, kNumDataTypes> kTypes{{
    {"f32", 4, {23, -126, 0x1.fffffep127}},
    {"f16", 2, {10, -14, 65504}},
    {"bf16", 2, {7, -126, 0x1.fep127}},
    {"e4m3", 1, {3, -6, 448, false}},
    {"e5m2", 1, {2, -14, 57344}},
    {"e8m0", 1},
    {"e2m1x2", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"f64", 8},
    {"bool", 1},
    {"e4m3fnuz", 1, {3, -7, 240, false}, true},
}};

static constexpr double kInfinity = std::numeric_limits<double>::infinity();
static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
static constexpr int kScaleBias = 127;

static const TypeInfo &getInfo(DataType type) {
  return kTypes[static_cast<unsigned>(type)];
}

/// `ldexp` and `ilogb` are library calls, too slow for millions of elements.
static double getPowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

static int getExponent(double magnitude) {
  return static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023;
}

double FloatFormat::round(double value) const {
  if (fractionBits >= std::numeric_limits<double>::digits - 1)
    return value;
  double magnitude = std::abs(value);
  if (magnitude <= 2 * maxValue) {
    // The sum's last bit is the format's last bit, so the addition rounds.
    int exponent = std::max(getExponent(magnitude), minExponent);
    double shifter = getPowerOfTwo(exponent - fractionBits + 52);
    magnitude = (magnitude + shifter) - shifter;
  }
  if (magnitude > maxValue)
    magnitude = hasInfinity ? kInfinity : kNaN;
  return std::copysign(magnitude, value);
}

/// Returns the encoding of `magnitude`, which is finite and exact in `format`.
static uint64_t encodeMagnitude(const FloatFormat &format, double magnitude) {
  int exponent = std::max(getExponent(magnitude), format.minExponent);
  auto significand = static_cast<int64_t>(
      magnitude * getPowerOfTwo(format.fractionBits - exponent));
  return (int64_t{exponent - format.minExponent} << format.fractionBits) +
         significand;
}

static uint64_t encodeFloat(const TypeInfo &info, double value) {
  uint64_t signBit = uint64_t{1} << (8 * info.bytes - 1);
  value = info.format.round(value);
  if (std::isnan(value))
    return info.isFnuz ? signBit : signBit - 1;
  if (info.isFnuz && value == 0)
    return 0;
  uint64_t bits = std::isinf(value)
                      ? encodeMagnitude(info.format, info.format.maxValue) + 1
                      : encodeMagnitude(info.format, std::abs(value));
  return std::signbit(value) ? bits | signBit : bits;
}

static double decodeFloat(const TypeInfo &info, uint64_t bits) {
  const FloatFormat &format = info.format;
  uint64_t signBit = uint64_t{1} << (8 * info.bytes - 1);
  if (info.isFnuz && bits == signBit)
    return kNaN;
  int64_t implicitBit = int64_t{1} << format.fractionBits;
  auto magnitudeBits = static_cast<int64_t>(bits & ~signBit);
  int64_t fraction = magnitudeBits & (implicitBit - 1);
  int exponentField = static_cast<int>(magnitudeBits >> format.fractionBits);
  double magnitude =
      static_cast<double>(exponentField ? fraction + implicitBit : fraction) *
      getPowerOfTwo(format.minExponent + std::max(exponentField - 1, 0) -
                    format.fractionBits);
  if (magnitude > format.maxValue)
    magnitude = format.hasInfinity && fraction == 0 ? kInfinity : kNaN;
  return std::copysign(magnitude, bits & signBit ? -1.0 : 1.0);
}

namespace tilecore::runtime {

std::string_view getName(DataType type) { return getInfo(type).name; }

std::optional<DataType> parseDataType(std::string_view name) {
  for (unsigned i = 0; i < kNumDataTypes; ++i)
    if (kTypes[i].name == name)
      return static_cast<DataType>(i);
  return std::nullopt;
}

unsigned getByteSize(DataType type) { return getInfo(type).bytes; }

bool isInteger(DataType type) {
  return (type >= DataType::I8 && type <= DataType::I64) ||
         type == DataType::Bool;
}

double decode(DataType type, const std::byte *source) {
  const TypeInfo &info = getInfo(type);
  uint64_t bits = 0;
  for (unsigned i = 0; i < info.bytes; ++i)
    bits |= static_cast<uint64_t>(source[i]) << (8 * i);
  if (type == DataType::F64)
    return std::bit_cast<double>(bits);
  if (info.format.fractionBits)
    return decodeFloat(info, bits);
  if (type == DataType::E8M0)
    return bits == 0xff ? kNaN
                        : getPowerOfTwo(static_cast<int>(bits) - kScaleBias);
  unsigned unusedBits = isInteger(type) ? 64 - 8 * info.bytes : 0;
  return static_cast<double>(static_cast<int64_t>(bits << unusedBits) >>
                             unusedBits);
}

void encode(DataType type, double value, std::byte *destination) {
  const TypeInfo &info = getInfo(type);
  uint64_t bits = 0;
  if (info.format.fractionBits)
    bits = encodeFloat(info, value);
  else if (type == DataType::F64)
    bits = std::bit_cast<uint64_t>(value);
  else if (type == DataType::Bool)
    bits = value != 0;
  else if (type != DataType::E8M0)
    bits = std::llrint(value);
  else if (value > 0)
    bits = std::clamp(getExponent(value * 4 / 3) + kScaleBias, 0, 0xff);
  else
    bits = 0xff;
  for (unsigned i = 0; i < info.bytes; ++i)
    destination[i] = static_cast<std::byte>(bits >> (8 * i));
}

} // namespace tilecore::runtime
