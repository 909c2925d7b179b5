//===- Manifest.cpp - JSON serialization of manifests ---------------------===//

#include "tilecore/Runtime/Manifest.h"
#include "Json.h"
#include "tilecore/Runtime/Message.h"

#include <nlohmann/json.hpp>

#include <charconv>

using namespace tilecore::runtime;
using Json = nlohmann::ordered_json;

/// In the order of `Expr::Kind`.
static constexpr std::string_view kExprNames[] = {"constant",
                                                  "size",
                                                  "stride",
                                                  "address",
                                                  "scalar",
                                                  "workspace",
                                                  "data",
                                                  "multiprocessor_count",
                                                  "add",
                                                  "sub",
                                                  "mul",
                                                  "div",
                                                  "ceildiv",
                                                  "rem",
                                                  "min",
                                                  "max",
                                                  "and",
                                                  "or",
                                                  "equal",
                                                  "less",
                                                  "select",
                                                  "double_add",
                                                  "double_mul",
                                                  "double_div",
                                                  "double_equal",
                                                  "double_less",
                                                  "double_floor",
                                                  "double_sqrt",
                                                  "double_to_float",
                                                  "double_to_integer",
                                                  "float_to_double",
                                                  "integer_to_double"};
static_assert(std::size(kExprNames) ==
              static_cast<size_t>(Expr::Kind::IntegerToDouble) + 1);

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

template <typename Item, typename Writer>
static Json writeList(const std::vector<Item> &items, Writer write) {
  Json list = Json::array();
  for (const Item &item : items)
    list.push_back(write(item));
  return list;
}

static Json writeExpr(const Expr &expr) {
  Json json = Json::array({kExprNames[static_cast<size_t>(expr.kind)]});
  for (unsigned i = 0; i < expr.getNumOperands(); ++i)
    json.push_back(expr.operands[i]);
  return json;
}

static Json writeOperand(const Operand &operand) {
  Json json{{"type", getName(operand.type)},
            {"shape", operand.shape},
            {"contiguous_dim", operand.contiguousDim},
            {"alignment", operand.alignment},
            {"written", operand.written}};
  if (!operand.sizes.empty())
    json["sizes"] = operand.sizes;
  return json;
}

static Json writeRequirement(const Requirement &requirement) {
  return {{"holds", requirement.holds}, {"message", requirement.message}};
}

static Json
writeParameter(const std::variant<ScalarRecipe, TensorMapRecipe> &recipe) {
  if (const auto *scalar = std::get_if<ScalarRecipe>(&recipe))
    return {{"value", scalar->value}, {"bytes", scalar->bytes}};
  const auto &map = std::get<TensorMapRecipe>(recipe);
  Json json{{"address", map.address},
            {"element_bytes", map.elementBytes},
            {"sizes", map.sizes},
            {"strides", map.strides},
            {"box", map.box},
            {"swizzle_bytes", map.swizzleBytes},
            {"pads_nibbles", map.padsNibbles},
            {"rounds_to_tf32", map.roundsToTf32}};
  if (map.floatType)
    json["float_type"] = getName(*map.floatType);
  return json;
}

static Json writeLaunch(const Launch &launch) {
  return {{"kernel", launch.kernel},
          {"when", launch.when},
          {"blocks", launch.blocks},
          {"persistent", launch.persistent},
          {"overlaps", launch.overlaps},
          {"threads", launch.threads},
          {"cluster", launch.cluster},
          {"shared_bytes", launch.sharedBytes},
          {"parameters", writeList(launch.parameters, writeParameter)}};
}

static constexpr std::string_view kHexDigits = "0123456789abcdef";

static Json writeData(const std::string &bytes) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (unsigned char byte : bytes)
    text.append({kHexDigits[byte / 16], kHexDigits[byte % 16]});
  return text;
}

std::string Manifest::joinData() const {
  std::string joined;
  size_t size = 0;
  for (const std::string &bytes : data)
    size += bytes.size();
  joined.reserve(size);
  for (const std::string &bytes : data)
    joined += bytes;
  return joined;
}

std::string Manifest::toJson(bool embedsData) const {
  auto writeArray = [&](const std::string &bytes) {
    return embedsData ? writeData(bytes) : Json(bytes.size());
  };
  return formatJson(
      {{"version", kVersion},
       {"name", name},
       {"target", target},
       {"arguments", writeList(arguments, writeOperand)},
       {"results", writeList(results, writeOperand)},
       {"expressions", writeList(expressions, writeExpr)},
       {"requirements", writeList(requirements, writeRequirement)},
       {"launches", writeList(launches, writeLaunch)},
       {"variant_guards", variantGuards},
       {"data", writeList(data, writeArray)}});
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

template <typename Reader>
static auto readList(const JsonValue &list, Reader read) {
  std::vector<decltype(read(list))> items;
  for (const JsonValue &item : list.getList())
    items.push_back(read(item));
  return items;
}

static std::vector<uint32_t> readUnsignedList(const JsonValue &list) {
  return readList(list,
                  [](const JsonValue &item) { return item.getUnsigned(); });
}

static Expr readExpr(const JsonValue &json) {
  std::vector<JsonValue> items = json.getList();
  if (items.empty())
    json.throwMismatch("a name and its operands");
  Expr expr{static_cast<Expr::Kind>(items[0].getChoice(kExprNames))};
  items = json.getList(1 + expr.getNumOperands());
  for (size_t i = 1; i < items.size(); ++i)
    expr.operands[i - 1] = items[i].getInteger();
  return expr;
}

static Operand readOperand(const JsonValue &json) {
  return {json["type"].getDataType(),
          readList(json["shape"],
                   [](const JsonValue &size) { return size.getInteger(); }),
          json["contiguous_dim"].getUnsigned(),
          json["alignment"].getUnsigned(),
          json["written"].getBool(),
          json.has("sizes") ? readUnsignedList(json["sizes"])
                            : std::vector<ExprId>()};
}

static Requirement readRequirement(const JsonValue &json) {
  return {json["holds"].getUnsigned(), json["message"].getString()};
}

static std::variant<ScalarRecipe, TensorMapRecipe>
readParameter(const JsonValue &json) {
  if (!json.has("address"))
    return ScalarRecipe{json["value"].getUnsigned(),
                        json["bytes"].getUnsigned()};
  return TensorMapRecipe{
      json["element_bytes"].getUnsigned(),
      json["address"].getUnsigned(),
      readUnsignedList(json["sizes"]),
      readUnsignedList(json["strides"]),
      readUnsignedList(json["box"]),
      json["swizzle_bytes"].getUnsigned(),
      json["pads_nibbles"].getBool(),
      json.has("rounds_to_tf32") && json["rounds_to_tf32"].getBool(),
      json.has("float_type") ? std::optional(json["float_type"].getDataType())
                             : std::nullopt};
}

static Launch readLaunch(const JsonValue &json) {
  return {json["kernel"].getString(),
          json["when"].getUnsigned(),
          json["blocks"].getUnsigned(),
          json["persistent"].getBool(),
          json["threads"].getUnsigned(),
          json["cluster"].getUnsigned(),
          json["shared_bytes"].getUnsigned(),
          readList(json["parameters"], readParameter),
          json["overlaps"].getBool()};
}

/// Takes an array that `json` does not embed from the front of `joinedData`.
static std::string readData(const JsonValue &json,
                            std::string_view &joinedData) {
  if (json.isNumber()) {
    auto size = static_cast<size_t>(json.getInteger(0));
    if (size > joinedData.size())
      throwError("it has an array of ", size, " bytes, but only ",
                 joinedData.size(),
                 " bytes of data remain; load it with the "
                 "file that kernel-compile --data wrote");
    std::string bytes(joinedData.substr(0, size));
    joinedData.remove_prefix(size);
    return bytes;
  }
  std::string text = json.getString(), bytes(text.size() / 2, '\0');
  bool isValid = text.size() % 2 == 0;
  for (size_t i = 0; isValid && i < bytes.size(); ++i) {
    const char *digits = &text[2 * i];
    uint8_t byte = 0;
    isValid = std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    bytes[i] = static_cast<char>(byte);
  }
  if (!isValid)
    throwError("its data must be pairs of hexadecimal digits");
  return bytes;
}

static Manifest readManifest(const JsonValue &json,
                             std::string_view &joinedData) {
  int64_t version = json["version"].getInteger();
  if (version < 1 || version > Manifest::kVersion)
    throwError("it has version ", version,
               ", and this runtime reads versions 1 to ", Manifest::kVersion,
               "; compile the function again");
  return {json["name"].getString(),
          json["target"].getString(),
          readList(json["arguments"], readOperand),
          readList(json["results"], readOperand),
          readList(json["expressions"], readExpr),
          readList(json["requirements"], readRequirement),
          readList(json["launches"], readLaunch),
          readList(json["data"],
                   [&](const JsonValue &array) {
                     return readData(array, joinedData);
                   }),
          version >= 2 ? readUnsignedList(json["variant_guards"])
                       : std::vector<ExprId>()};
}

Manifest Manifest::fromJson(const std::string &json,
                            std::string_view joinedData) {
  Manifest manifest;
  try {
    manifest = readManifest(JsonValue::parse(json), joinedData);
    if (!joinedData.empty())
      throwError("its data has ", joinedData.size(), " bytes too many");
  } catch (const Error &error) {
    throwError("invalid manifest: ", error.what());
  }
  manifest.verify();
  return manifest;
}
