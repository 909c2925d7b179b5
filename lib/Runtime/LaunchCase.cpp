//===- LaunchCase.cpp - A kernel launch with its buffers ------------------===//

#include "tilecore/Runtime/LaunchCase.h"
#include "Json.h"
#include "tilecore/Runtime/DeviceBuffer.h"
#include "tilecore/Runtime/Message.h"
#include "tilecore/Runtime/Npy.h"
#include "tilecore/Runtime/ParameterEncoding.h"

#include <nlohmann/json.hpp>

#include <bit>
#include <elf.h>
#include <map>

using namespace tilecore::runtime;
namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

static constexpr int kSchema = 1;

// The enumerators of `cuda.h`, in the order of their values.
static constexpr std::string_view kMapTypes[] = {
    "UINT8",        "UINT16",       "UINT32",        "INT32",
    "UINT64",       "INT64",        "FLOAT16",       "FLOAT32",
    "FLOAT64",      "BFLOAT16",     "FLOAT32_FTZ",   "TFLOAT32",
    "TFLOAT32_FTZ", "16U4_ALIGN8B", "16U4_ALIGN16B", "16U6_ALIGN16B"};
static constexpr std::string_view kInterleaves[] = {"NONE", "16B", "32B"};
static constexpr std::string_view kSwizzles[] = {
    "NONE",         "32B",           "64B",
    "128B",         "128B_ATOM_32B", "128B_ATOM_32B_FLIP_8B",
    "128B_ATOM_64B"};
static constexpr std::string_view kPromotions[] = {"NONE", "L2_64B", "L2_128B",
                                                   "L2_256B"};
static constexpr std::string_view kFills[] = {"NONE", "NAN_REQUEST_ZERO_FMA"};

static constexpr std::string_view kRoles[] = {"input", "output"};
static constexpr std::string_view kKinds[] = {"buffer", "scalar", "null",
                                              "tensor_map", "struct"};
enum class Kind : uint8_t { Buffer, Scalar, Null, TensorMap, Struct };

static bool isAmd(std::string_view target) { return target.starts_with("gfx"); }

static int getWarpSize(std::string_view target) {
  return target.starts_with("gfx9") ? 64 : 32;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

template <typename Element, size_t Size>
static void readList(const JsonValue &list, size_t count, int64_t min,
                     std::array<Element, Size> &destination) {
  constexpr int64_t kMax = sizeof(Element) == 4 ? INT32_MAX : INT64_MAX;
  size_t i = 0;
  for (const JsonValue &item : list.getList(count))
    destination[i++] = item.getInteger(min, kMax);
}

static HostArray readArray(const fs::path &path, DataType type,
                           const std::vector<int64_t> &shape) {
  HostArray array = readNpy(path, type);
  if (array.shape != shape)
    throwError(path.string(), " holds ", formatArrayType(type, array.shape),
               ", but the buffer is ", formatArrayType(type, shape));
  return array;
}

static LaunchCase::Buffer readBuffer(const JsonValue &json,
                                     const fs::path &directory,
                                     int64_t &remainingBytes) {
  json.checkKeys({"name", "role", "file", "dtype", "shape"});
  LaunchCase::Buffer buffer{json["name"].getString(),
                            json["role"].getChoice(kRoles) == 1};
  DataType type = json["dtype"].getDataType();
  std::vector<int64_t> shape;
  for (const JsonValue &size : json["shape"].getList())
    shape.push_back(size.getInteger(0));
  int64_t bytes = countElements(shape) * getByteSize(type);
  if (bytes > remainingBytes)
    throwError("the buffer '", buffer.name, "' takes ", bytes,
               " bytes, and there is memory for only ", remainingBytes,
               " more");
  remainingBytes -= bytes;
  buffer.contents =
      buffer.isOutput && !json.has("file")
          ? HostArray::create(type, shape)
          : readArray(directory / json["file"].getString(), type, shape);
  return buffer;
}

static size_t findBuffer(const JsonValue &name, const LaunchCase &launch) {
  std::vector<std::string_view> names;
  names.reserve(launch.buffers.size());
  for (const LaunchCase::Buffer &buffer : launch.buffers)
    names.push_back(buffer.name);
  return name.getChoice(names);
}

static Scalar readScalar(const JsonValue &json) {
  DataType type = json["type"].getDataType();
  Scalar scalar{0, getByteSize(type)};
  if (!isInteger(type)) {
    encode(type, json["value"].getNumber(),
           reinterpret_cast<std::byte *>(&scalar.bits));
    return scalar;
  }
  // The kernel may interpret the bits as signed or as unsigned.
  unsigned unusedBits = 64 - 8 * scalar.bytes;
  uint64_t mask = UINT64_MAX >> unusedBits;
  auto max = static_cast<int64_t>(std::min<uint64_t>(mask, INT64_MAX));
  scalar.bits = json["value"].getInteger(INT64_MIN >> unusedBits, max) & mask;
  return scalar;
}

static TensorMap readTensorMap(const JsonValue &json, uint64_t offset) {
  TensorMap map;
  map.dataType = json["data_type"].getChoice(kMapTypes);
  map.rank = json["rank"].getUnsigned(1, TensorMap::kMaxRank);
  map.address = offset;
  readList(json["global_dim"], map.rank, 1, map.sizes);
  readList(json["global_strides"], map.rank - 1, 0, map.strides);
  readList(json["box_dim"], map.rank, 1, map.box);
  readList(json["element_strides"], map.rank, 1, map.elementStrides);
  map.interleave = json["interleave"].getChoice(kInterleaves);
  map.swizzle = json["swizzle"].getChoice(kSwizzles);
  map.l2Promotion = json["l2_promotion"].getChoice(kPromotions);
  map.oobFill = json["oob_fill"].getChoice(kFills);
  return map;
}

static std::vector<std::string_view> getKeysOfKind(Kind kind) {
  switch (kind) {
  case Kind::Buffer:
    return {"name", "kind", "buffer", "offset"};
  case Kind::Scalar:
    return {"name", "kind", "type", "value"};
  case Kind::Null:
    return {"name", "kind"};
  case Kind::Struct:
    return {"name", "kind", "bytes", "fields"};
  case Kind::TensorMap:
    break;
  }
  return {"name",         "kind",
          "buffer",       "offset",
          "data_type",    "rank",
          "global_dim",   "global_strides",
          "box_dim",      "element_strides",
          "interleave",   "swizzle",
          "l2_promotion", "oob_fill"};
}

static LaunchCase::Argument readArgument(const JsonValue &json,
                                         const LaunchCase &launch,
                                         unsigned depth = 0);

/// Returns `argument` as fields, with offsets from its own start.
static std::vector<LaunchCase::Field>
flattenArgument(LaunchCase::Argument argument) {
  if (const auto *scalar = std::get_if<Scalar>(&argument.value))
    return {{{0, *scalar}, argument.buffer}};
  if (const auto *map = std::get_if<TensorMap>(&argument.value))
    return {{{0, *map}, argument.buffer}};
  return std::move(argument.fields);
}

/// `depth` is the number of structs that enclose `json`.
static LaunchCase::Argument
readStruct(const JsonValue &json, const LaunchCase &launch, unsigned depth) {
  // CUDA's limit on all the parameters of a kernel.
  constexpr uint32_t kMaxBytes = 32764;
  constexpr unsigned kMaxDepth = 32;
  if (depth == kMaxDepth)
    json.throwMismatch(concat("at most ", kMaxDepth, " levels of structs"));
  uint32_t bytes = json["bytes"].getUnsigned(1, kMaxBytes);
  LaunchCase::Argument result{StructParameter{bytes}};
  std::map<uint32_t, uint32_t> offsetsByEnd;
  for (const JsonValue &item : json["fields"].getList()) {
    LaunchCase::Argument member = readArgument(item, launch, depth + 1);
    JsonValue offsetJson = item["field_offset"];
    uint32_t offset = offsetJson.getUnsigned(0, bytes);
    uint32_t end = offset + getParameterBytes(member.value);
    if (end > bytes)
      offsetJson.throwMismatch(concat("an offset at which the field's ",
                                      end - offset, " bytes fit the struct's ",
                                      bytes));
    if (auto other = offsetsByEnd.upper_bound(offset);
        other != offsetsByEnd.end() && other->second < end)
      offsetJson.throwMismatch(concat("no overlap with the field at bytes ",
                                      other->second, " to ", other->first - 1));
    offsetsByEnd[end] = offset;
    for (LaunchCase::Field &leaf : flattenArgument(std::move(member))) {
      if (std::holds_alternative<TensorMap>(leaf.field.value) &&
          offset % kTensorMapAlignment)
        offsetJson.throwMismatch(
            concat("a multiple of ", kTensorMapAlignment, " for a tensor map"));
      leaf.field.offset += offset;
      result.fields.push_back(leaf);
    }
  }
  return result;
}

static LaunchCase::Argument
readArgument(const JsonValue &json, const LaunchCase &launch, unsigned depth) {
  auto kind = static_cast<Kind>(json["kind"].getChoice(kKinds));
  std::vector<std::string_view> keys = getKeysOfKind(kind);
  if (depth)
    keys.emplace_back("field_offset");
  json.checkKeys(keys);
  if (kind == Kind::Struct)
    return readStruct(json, launch, depth);
  if (kind == Kind::Null)
    return {Scalar{0, 8}};
  if (kind == Kind::Scalar)
    return {readScalar(json)};
  size_t buffer = findBuffer(json["buffer"], launch);
  int64_t bytes = std::ssize(launch.buffers[buffer].contents.bytes);
  uint64_t offset =
      json.has("offset") ? json["offset"].getInteger(0, bytes) : 0;
  if (kind == Kind::Buffer)
    return {Scalar{offset, 8}, buffer};
  return {readTensorMap(json, offset), buffer};
}

static LaunchCase::Check readCheck(const JsonValue &json,
                                   const LaunchCase &launch,
                                   const fs::path &directory) {
  json.checkKeys({"buffer", "expected", "atol", "rtol"});
  size_t buffer = findBuffer(json["buffer"], launch);
  return {buffer,
          readArray(directory / json["expected"].getString(), DataType::F32,
                    launch.buffers[buffer].contents.shape),
          json["atol"].getNumber(), json["rtol"].getNumber()};
}

static LaunchCase readCase(const JsonValue &json, const fs::path &directory,
                           int64_t remainingBytes) {
  if (json["schema"].getInteger() != kSchema)
    json["schema"].throwMismatch(concat(kSchema));
  json.checkKeys({"schema", "description", "producer", "target", "code",
                  "entry", "grid", "block", "cluster", "warp_size",
                  "dynamic_shared_bytes", "buffers", "params", "check"});
  LaunchCase launch;
  launch.code.target = json["target"].getString();
  launch.code.name = (directory / json["code"].getString()).string();
  std::string contents = readFile(launch.code.name);
  bool isCodeObject = isAmd(launch.code.target) && contents.starts_with(ELFMAG);
  (isCodeObject ? launch.code.binary : launch.code.text) = std::move(contents);
  launch.entry = json["entry"].getString();
  int warpSize = getWarpSize(launch.code.target);
  if (json.has("warp_size") && json["warp_size"].getInteger() != warpSize)
    json["warp_size"].throwMismatch(
        concat(warpSize, " on ", launch.code.target));

  readList(json["grid"], 3, 1, launch.shape.grid);
  readList(json["block"], 3, 1, launch.shape.block);
  if (json.has("cluster"))
    readList(json["cluster"], 3, 1, launch.shape.cluster);
  launch.shape.dynamicSharedBytes = json["dynamic_shared_bytes"].getUnsigned();

  for (const JsonValue &buffer : json["buffers"].getList()) {
    launch.buffers.push_back(readBuffer(buffer, directory, remainingBytes));
    if (findBuffer(buffer["name"], launch) + 1 != launch.buffers.size())
      buffer["name"].throwMismatch("a name that no other buffer has");
  }
  for (const JsonValue &parameter : json["params"].getList())
    launch.arguments.push_back(readArgument(parameter, launch));
  if (json.has("check")) {
    JsonValue checks = json["check"];
    for (const JsonValue &check :
         checks.isList() ? checks.getList() : std::vector{checks})
      launch.checks.push_back(readCheck(check, launch, directory));
  }
  return launch;
}

LaunchCase LaunchCase::read(const fs::path &launchJson, int64_t maxBytes) {
  std::string text = readFile(launchJson);
  try {
    return readCase(JsonValue::parse(text), launchJson.parent_path(), maxBytes);
  } catch (const Error &error) {
    throwError(launchJson.string(), ": ", error.what());
  }
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

template <typename Element, size_t Size>
static Json writeList(const std::array<Element, Size> &list, size_t count) {
  return std::vector(list.begin(), list.begin() + count);
}

static Json writeTensorMap(const TensorMap &map) {
  return {{"data_type", kMapTypes[map.dataType]},
          {"rank", map.rank},
          {"global_dim", writeList(map.sizes, map.rank)},
          {"global_strides", writeList(map.strides, map.rank - 1)},
          {"box_dim", writeList(map.box, map.rank)},
          {"element_strides", writeList(map.elementStrides, map.rank)},
          {"interleave", kInterleaves[map.interleave]},
          {"swizzle", kSwizzles[map.swizzle]},
          {"l2_promotion", kPromotions[map.l2Promotion]},
          {"oob_fill", kFills[map.oobFill]}};
}

/// Writes `value`, a variant that holds a scalar or a tensor map.
template <typename Variant>
static Json writeValue(const LaunchCase &launch, const Variant &value,
                       std::optional<size_t> buffer) {
  const auto *scalar = std::get_if<Scalar>(&value);
  Kind kind = !scalar ? Kind::TensorMap : buffer ? Kind::Buffer : Kind::Scalar;
  Json json{{"kind", kKinds[static_cast<int>(kind)]}};
  if (buffer) {
    json["buffer"] = launch.buffers[*buffer].name;
    if (uint64_t offset =
            scalar ? scalar->bits : std::get<TensorMap>(value).address)
      json["offset"] = offset;
  }
  if (kind == Kind::TensorMap)
    json.update(writeTensorMap(std::get<TensorMap>(value)));
  if (kind == Kind::Scalar) {
    unsigned unusedBits = 64 - 8 * scalar->bytes;
    json["type"] = concat("i", 8 * scalar->bytes);
    json["value"] =
        static_cast<int64_t>(scalar->bits << unusedBits) >> unusedBits;
  }
  return json;
}

static Json writeArgument(const LaunchCase &launch, size_t index) {
  const auto &[value, buffer, fields] = launch.arguments[index];
  Json json{{"name", concat("p", index)}};
  if (!std::holds_alternative<StructParameter>(value)) {
    json.update(writeValue(launch, value, buffer));
    return json;
  }
  json["kind"] = kKinds[static_cast<int>(Kind::Struct)];
  json["bytes"] = getParameterBytes(value);
  json["fields"] = Json::array();
  for (const auto &[field, fieldBuffer] : fields) {
    Json item{{"field_offset", field.offset}};
    item.update(writeValue(launch, field.value, fieldBuffer));
    json["fields"].push_back(item);
  }
  return json;
}

void LaunchCase::write(const fs::path &directory, OutputFiles &files) const {
  auto addArray = [&](const std::string &name, const HostArray &array) {
    files.add(directory / name,
              formatNpy(array, LowPrecisionStorage::Unsigned));
    return name;
  };
  std::string codeFile = isAmd(code.target) ? "kernel.ll" : "kernel.ptx";
  if (!code.text.empty())
    files.add(directory / codeFile, code.text);
  if (isAmd(code.target) && !code.binary.empty()) {
    codeFile = "kernel.hsaco";
    files.add(directory / codeFile, code.binary);
  }
  Json json{{"schema", kSchema},
            {"description", description},
            {"producer", "TileCore"},
            {"target", code.target},
            {"code", codeFile},
            {"entry", entry},
            {"grid", shape.grid},
            {"block", shape.block},
            {"cluster", shape.cluster},
            {"warp_size", getWarpSize(code.target)},
            {"dynamic_shared_bytes", shape.dynamicSharedBytes},
            {"buffers", Json::array()},
            {"params", Json::array()}};
  for (const auto &[name, isOutput, contents] : buffers) {
    Json buffer{{"name", name}, {"role", kRoles[isOutput]}};
    if (!isOutput || std::ranges::count(contents.bytes, HostArray::kPoison) !=
                         std::ssize(contents.bytes))
      buffer["file"] = addArray(name + ".npy", contents);
    buffer["dtype"] = getName(contents.type);
    buffer["shape"] = contents.shape;
    json["buffers"].push_back(buffer);
  }
  for (size_t i = 0; i < arguments.size(); ++i)
    json["params"].push_back(writeArgument(*this, i));
  for (const Check &check : checks) {
    const std::string &name = buffers[check.buffer].name;
    std::string file =
        checks.size() == 1 ? "expected.npy" : "expected_" + name + ".npy";
    Json item{{"buffer", name},
              {"expected", addArray(file, check.expected)},
              {"atol", check.atol},
              {"rtol", check.rtol}};
    if (checks.size() == 1)
      json["check"] = item;
    else
      json["check"].push_back(item);
  }
  files.add(directory / "launch.json", formatJson(json));
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

std::vector<HostArray> LaunchCase::run(Device &device) const {
  std::unique_ptr<Module> module = device.load(code);
  Kernel &kernel = module->getKernel(entry);
  std::vector<DeviceBuffer> memory;
  for (const Buffer &buffer : buffers) {
    memory.emplace_back(device, buffer.contents.bytes.size());
    device.copyToDevice(memory.back().getAddress(), buffer.contents.bytes);
  }

  auto relocate = [&](auto value, std::optional<size_t> buffer) {
    if (buffer)
      getAddressField(value) += memory[*buffer].getAddress();
    return value;
  };
  std::vector<Parameter> parameters;
  std::vector<std::vector<StructField>> structFields(arguments.size());
  for (const auto &[value, buffer, fields] : arguments) {
    std::vector<StructField> &relocated = structFields[parameters.size()];
    for (const auto &[field, fieldBuffer] : fields)
      relocated.push_back({field.offset, relocate(field.value, fieldBuffer)});
    parameters.push_back(relocate(value, buffer));
    if (auto *parameter = std::get_if<StructParameter>(&parameters.back()))
      parameter->fields = relocated;
  }
  kernel.launch(shape, parameters, nullptr);
  device.synchronize(nullptr);

  std::vector<HostArray> finalContents;
  for (size_t i = 0; i < buffers.size(); ++i) {
    finalContents.push_back(buffers[i].contents);
    device.copyToHost(finalContents.back().bytes, memory[i].getAddress());
  }
  return finalContents;
}
