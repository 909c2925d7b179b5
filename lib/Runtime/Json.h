//===- Json.h - JSON reader whose errors give the path --------------------===//

#ifndef TILECORE_LIB_RUNTIME_JSON_H
#define TILECORE_LIB_RUNTIME_JSON_H

#include "tilecore/Runtime/DataType.h"

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tilecore::runtime {

/// A value in a document. On a type or range mismatch, an accessor throws an
/// `Error` such as "params[2].rank: expected an integer from 1 to 5, found 7".
class JsonValue {
public:
  static JsonValue parse(const std::string &text);

  bool has(const char *key) const;
  bool isList() const;
  bool isNumber() const;
  /// Throws if this object has a key that is not one of `keys`.
  void checkKeys(const std::vector<std::string_view> &keys) const;
  JsonValue operator[](const char *key) const;

  std::vector<JsonValue> getList() const;
  std::vector<JsonValue> getList(size_t size) const;
  std::string getString() const;
  bool getBool() const;
  double getNumber() const;
  int64_t getInteger(int64_t min = INT64_MIN, int64_t max = INT64_MAX) const;
  uint32_t getUnsigned(uint32_t min = 0, uint32_t max = UINT32_MAX) const {
    return static_cast<uint32_t>(getInteger(min, max));
  }
  /// Returns the index of this string in `names`.
  uint32_t getChoice(std::span<const std::string_view> names) const;
  DataType getDataType() const;

  [[noreturn]] void throwMismatch(std::string_view expected) const;

private:
  JsonValue getChild(const nlohmann::json &child, std::string childPath) const;

  /// Shares ownership of the whole document.
  std::shared_ptr<const nlohmann::json> value;
  std::string path;
};

/// Formats `object` with one line for each member, and for each object in a
/// list.
std::string formatJson(const nlohmann::ordered_json &object);

} // namespace tilecore::runtime

#endif // TILECORE_LIB_RUNTIME_JSON_H
