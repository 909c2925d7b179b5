//===- Target.h - The AMD processors --------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_AMDGPU_TARGET_H
#define TILECORE_LIB_SIMULATOR_AMDGPU_TARGET_H

#include "Engine/Numbers.h"
#include <optional>
#include <string_view>

namespace tilecore::sim::amdgpu {

enum class Family : uint8_t { Cdna3, Rdna3, Rdna4 };

constexpr uint32_t kMaxLdsBytes = 65'536;

inline std::optional<Family> findFamily(std::string_view target) {
  if (target == "gfx942")
    return Family::Cdna3;
  if (target.size() != 7)
    return std::nullopt;
  if (target.starts_with("gfx110") || target.starts_with("gfx115"))
    return Family::Rdna3;
  return target.starts_with("gfx120") ? std::optional(Family::Rdna4)
                                      : std::nullopt;
}

constexpr bool isCdna(Family family) { return family == Family::Cdna3; }

/// Returns AMD's fp8 format for `family`, or its bf8 format if `isBf8`.
constexpr Format getFp8Format(Family family, bool isBf8) {
  if (family == Family::Cdna3)
    return isBf8 ? kE5m2Fnuz : kE4m3Fnuz;
  return isBf8 ? kE5m2 : kE4m3;
}

} // namespace tilecore::sim::amdgpu

#endif // TILECORE_LIB_SIMULATOR_AMDGPU_TARGET_H
