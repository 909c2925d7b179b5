//===- Json.cpp - JSON reader whose errors give the path ------------------===//

#include "Json.h"
#include "tilecore/Runtime/Message.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace tilecore::runtime {

JsonValue JsonValue::parse(const std::string &text) {
  JsonValue root;
  try {
    root.value = std::make_shared<nlohmann::json>(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception &error) {
    // The message starts with the exception's name in brackets.
    std::string_view message = error.what();
    throwError(message.substr(message.find(' ') + 1));
  }
  return root;
}

JsonValue JsonValue::getChild(const nlohmann::json &child,
                              std::string childPath) const {
  JsonValue result;
  result.value = {value, &child};
  result.path = std::move(childPath);
  return result;
}

void JsonValue::throwMismatch(std::string_view expected) const {
  std::string actual = value->is_array() ? concat("a list of ", value->size())
                       : value->is_object() ? "an object"
                                            : value->dump();
  throwError(path, path.empty() ? "" : ": ", "expected ", expected, ", found ",
             actual);
}

bool JsonValue::has(const char *key) const { return value->contains(key); }

bool JsonValue::isList() const { return value->is_array(); }

bool JsonValue::isNumber() const { return value->is_number(); }

void JsonValue::checkKeys(const std::vector<std::string_view> &keys) const {
  if (!value->is_object())
    throwMismatch("an object");
  for (const auto &member : value->items())
    if (!std::ranges::contains(keys, member.key()))
      throwError(path, path.empty() ? "" : ": ", "unknown key ",
                 nlohmann::json(member.key()).dump(), "; expected one of ",
                 join(keys, ", "));
}

JsonValue JsonValue::operator[](const char *key) const {
  if (!value->is_object())
    throwMismatch("an object");
  std::string childPath = path.empty() ? key : path + "." + key;
  if (!has(key))
    throwError(childPath, " is missing");
  return getChild((*value)[key], childPath);
}

std::vector<JsonValue> JsonValue::getList() const {
  if (!isList())
    throwMismatch("a list");
  std::vector<JsonValue> items;
  for (const nlohmann::json &item : *value)
    items.push_back(
        getChild(item, path + "[" + std::to_string(items.size()) + "]"));
  return items;
}

std::vector<JsonValue> JsonValue::getList(size_t size) const {
  if (!isList() || value->size() != size)
    throwMismatch(concat("a list of ", size));
  return getList();
}

std::string JsonValue::getString() const {
  if (!value->is_string())
    throwMismatch("a string");
  return value->get<std::string>();
}

bool JsonValue::getBool() const {
  if (!value->is_boolean())
    throwMismatch("true or false");
  return value->get<bool>();
}

double JsonValue::getNumber() const {
  if (!value->is_number())
    throwMismatch("a number");
  return value->get<double>();
}

static bool isInt64(const nlohmann::json &value) {
  if (value.is_number_unsigned())
    return value.get<uint64_t>() <= INT64_MAX;
  if (!value.is_number_float())
    return value.is_number_integer();
  // Such as 128.0, which Python writes after a division.
  double real = value.get<double>();
  return real == std::trunc(real) && std::abs(real) <= 0x1p53;
}

int64_t JsonValue::getInteger(int64_t min, int64_t max) const {
  if (!isInt64(*value) || value->get<int64_t>() < min ||
      value->get<int64_t>() > max)
    throwMismatch(concat("an integer",
                         min == INT64_MIN ? "" : concat(" from ", min),
                         max == INT64_MAX ? "" : concat(" to ", max)));
  return value->get<int64_t>();
}

uint32_t JsonValue::getChoice(std::span<const std::string_view> names) const {
  auto match = std::ranges::find(names, getString());
  if (match == names.end())
    throwMismatch(names.empty() ? "nothing" : "one of " + join(names, ", "));
  return match - names.begin();
}

DataType JsonValue::getDataType() const {
  std::array<std::string_view, kNumDataTypes> names;
  for (unsigned i = 0; i < kNumDataTypes; ++i)
    names[i] = getName(static_cast<DataType>(i));
  return static_cast<DataType>(getChoice(names));
}

std::string formatJson(const nlohmann::ordered_json &object) {
  // Names come from the user's program and need not be UTF-8.
  auto dump = [](const nlohmann::ordered_json &value) {
    return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  std::vector<std::string> members;
  for (const auto &member : object.items()) {
    const nlohmann::ordered_json &value = member.value();
    std::string text = dump(value);
    if (value.is_array() && !value.empty() && value[0].is_structured()) {
      std::vector<std::string> items;
      std::transform(value.begin(), value.end(), std::back_inserter(items),
                     dump);
      text = concat("[\n    ", join(items, ",\n    "), "\n  ]");
    }
    members.push_back(concat("  \"", member.key(), "\": ", text));
  }
  return concat("{\n", join(members, ",\n"), "\n}\n");
}

} // namespace tilecore::runtime
