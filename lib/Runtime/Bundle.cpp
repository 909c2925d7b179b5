//===- Bundle.cpp - Serialized code for several targets -------------------===//

#include "tilecore/Runtime/Bundle.h"
#include "tilecore/Runtime/Message.h"

#include <bit>
#include <cstdint>
#include <cstring>

using namespace tilecore::runtime;

static_assert(std::endian::native == std::endian::little);

static constexpr std::string_view kMagic = "TILECORE";
static constexpr uint64_t kVersion = 2, kRepeated = UINT64_MAX;
static constexpr std::string_view BundleEntry::*kFields[] = {
    &BundleEntry::target, &BundleEntry::manifest, &BundleEntry::text,
    &BundleEntry::binary, &BundleEntry::data};

std::string
tilecore::runtime::writeBundle(std::span<const BundleEntry> entries) {
  std::string bundle(kMagic);
  auto writeInteger = [&](uint64_t value) {
    bundle.append(reinterpret_cast<const char *>(&value), sizeof(value));
  };
  writeInteger(kVersion);
  writeInteger(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    for (auto field : kFields) {
      bool isRepeated = i > 0 && entries[i].*field == entries[i - 1].*field;
      writeInteger(isRepeated ? kRepeated : (entries[i].*field).size());
      if (!isRepeated)
        bundle += entries[i].*field;
    }
  }
  return bundle;
}

std::vector<BundleEntry> tilecore::runtime::readBundle(const void *bundle) {
  const char *cursor = static_cast<const char *>(bundle);
  auto readBytes = [&](size_t bytes) {
    cursor += bytes;
    return std::string_view(cursor - bytes, bytes);
  };
  auto readInteger = [&] {
    uint64_t value = 0;
    std::memcpy(&value, readBytes(sizeof(value)).data(), sizeof(value));
    return value;
  };
  if (readBytes(kMagic.size()) != kMagic)
    throwError("invalid bundle: it does not start with 'TILECORE'");
  uint64_t version = readInteger();
  if (version < 1 || version > kVersion)
    throwError("the exported code has version ", version,
               ", and this runtime reads versions 1 to ", kVersion,
               "; export the function again");
  std::vector<BundleEntry> entries(readInteger());
  for (size_t i = 0; i < entries.size(); ++i) {
    for (auto field : std::span(kFields, std::size(kFields) - (version == 1))) {
      uint64_t size = readInteger();
      entries[i].*field =
          i > 0 && size == kRepeated ? entries[i - 1].*field : readBytes(size);
    }
  }
  return entries;
}
