//===- Bundle.h - Serialized code for several targets ---------------------===//
//
// A bundle contains no pointers, so it can be embedded in an object file for
// any host. The format is "TILECORE", the version and the entry count, then
// each field of each entry, prefixed with its length. Integers have 64 bits and
// are little-endian. A length of -1 repeats the previous entry's field. Version
// 1 lacks `data`.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_RUNTIME_BUNDLE_H
#define TILECORE_RUNTIME_BUNDLE_H

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilecore::runtime {

struct BundleEntry {
  /// `manifest` and `data` are for `Manifest::fromJson`; the others are as in
  /// `Code`.
  std::string_view target, manifest, text, binary, data = {};
};

/// Serializes `entries`. A device loads the first entry that it can run.
std::string writeBundle(std::span<const BundleEntry> entries);

/// Returns entries that point into `bundle`. Throws `Error` if its version is
/// not supported.
std::vector<BundleEntry> readBundle(const void *bundle);

} // namespace tilecore::runtime

#endif // TILECORE_RUNTIME_BUNDLE_H
