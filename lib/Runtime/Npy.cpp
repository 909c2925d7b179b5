//===- Npy.cpp - NumPy's file format --------------------------------------===//

#include "tilecore/Runtime/Npy.h"
#include "tilecore/Runtime/Files.h"
#include "tilecore/Runtime/Message.h"

#include <algorithm>
#include <charconv>
#include <cstring>

using namespace tilecore::runtime;

static constexpr std::string_view kMagic = "\x93NUMPY";

/// Returns NumPy's type code for `type` without the byte order, such as "f2".
static std::string getTypeCode(DataType type, LowPrecisionStorage storage) {
  // ml_dtypes saves e5m2 as "f1", which `numpy.load` rejects, and the other
  // 8-bit floats as "V1".
  char kind = storage == LowPrecisionStorage::Opaque && type != DataType::E5M2
                  ? 'V'
                  : 'u';
  if (type == DataType::Bool)
    kind = 'b';
  else if (isInteger(type))
    kind = 'i';
  else if (type == DataType::F64 || type == DataType::F32 ||
           type == DataType::F16)
    kind = 'f';
  return concat(kind, getByteSize(type));
}

static bool isCompatibleTypeCode(std::string_view code, DataType type) {
  // MLIR's integers have no sign, and pairs of fp4 come as uint8.
  return code == getTypeCode(type, LowPrecisionStorage::Opaque) ||
         code == getTypeCode(type, LowPrecisionStorage::Unsigned) ||
         (isInteger(type) && code == concat('u', getByteSize(type))) ||
         (code == "b1" && type == DataType::I8) ||
         (code == "f1" && type == DataType::E5M2);
}

static std::string describeTypeCode(std::string_view code) {
  if (code == "b1")
    return "bool";
  if (code == "f1")
    return "float8_e5m2";
  if (code == "c16")
    return "complex128";
  constexpr std::pair<char, const char *> kKinds[] = {{'c', "complex"},
                                                      {'f', "float"},
                                                      {'i', "int"},
                                                      {'u', "uint"},
                                                      {'V', "void"}};
  for (auto [kind, name] : kKinds)
    if (code.size() == 2 && code[0] == kind)
      return concat(name, 8 * (code[1] - '0'));
  return concat("'", code, "'");
}

/// Returns the suffix of `header` that starts at the value of `key`. The header
/// is a Python dictionary.
static std::string_view findValue(std::string_view header,
                                  std::string_view key) {
  size_t colon = header.find(':', header.find(key));
  size_t start =
      colon == header.npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == header.npos)
    throwError("the header has no '", key, "'");
  return header.substr(start);
}

static std::vector<int64_t> parseShape(std::string_view text) {
  constexpr size_t kMaxRank = 64;
  std::vector<int64_t> shape;
  size_t offset = text[0] == '(' ? 1 : text.npos;
  // Python 2 wrote an L after each size.
  while ((offset = text.find_first_not_of(" ,L", offset)) != text.npos &&
         shape.size() <= kMaxRank) {
    if (text[offset] == ')')
      return shape;
    int64_t size = 0;
    auto [end, error] =
        std::from_chars(&text[offset], text.data() + text.size(), size);
    if (error != std::errc() || size < 0)
      break;
    shape.push_back(size);
    offset = end - text.data();
  }
  throwError("the header's shape is not a tuple of sizes");
}

/// Removes and returns the first `count` bytes of `file`.
static std::string_view consumeBytes(std::string_view &file, size_t count,
                                     const char *sectionName) {
  if (file.size() < count)
    throwError("the file is truncated: its ", sectionName, " needs ", count,
               " bytes and has ", file.size());
  std::string_view prefix = file.substr(0, count);
  file.remove_prefix(count);
  return prefix;
}

static std::string_view consumeHeader(std::string_view &file) {
  if (!file.starts_with(kMagic))
    throwError("not a .npy file, as numpy.save writes");
  int version = static_cast<uint8_t>(
      consumeBytes(file, kMagic.size() + 2, "header")[kMagic.size()]);
  if (version < 1 || version > 3)
    throwError("unknown .npy version ", version);
  std::string_view lengthBytes =
      consumeBytes(file, version == 1 ? 2 : 4, "header");
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  return consumeBytes(file, length, "header");
}

static HostArray parseNpy(std::string_view file, DataType type) {
  std::string_view header = consumeHeader(file);
  std::string_view descr = findValue(header, "descr");
  if (descr.size() < 2 || (descr[0] != '\'' && descr[0] != '"'))
    throwError("holds records, not numbers");
  std::string_view code = descr.substr(2, descr.find(descr[0], 2) - 2);
  // A complex number is read as a last dimension of its two parts.
  bool isComplex = (code == "c8" && type == DataType::F32) ||
                   (code == "c16" && type == DataType::F64);
  if (!isComplex && !isCompatibleTypeCode(code, type))
    throwError("holds ", describeTypeCode(code), " elements, but ",
               getName(type), " is needed");

  std::vector<int64_t> shape = parseShape(findValue(header, "shape"));
  size_t rank = shape.size(), elementBytes = getByteSize(type);
  if (isComplex)
    shape.push_back(2);
  std::string_view data =
      consumeBytes(file, countElements(shape) * elementBytes, "data");
  if (!file.empty())
    throwError(file.size(), " bytes follow the ", formatArrayType(type, shape),
               " array");

  bool isFortranOrder = findValue(header, "fortran_order").starts_with("True");
  std::vector<int64_t> strides(shape.size(), 1);
  int64_t stride = isComplex ? 2 : 1;
  for (size_t i = 0; i < rank; ++i) {
    size_t dim = isFortranOrder ? i : rank - 1 - i;
    strides[dim] = stride;
    stride *= shape[dim];
  }
  HostArray array = HostArray::gather(
      type, shape, reinterpret_cast<const std::byte *>(data.data()), strides);
  if (descr[1] == '>')
    for (size_t i = 0; i < array.bytes.size(); i += elementBytes)
      std::ranges::reverse(std::span(array.bytes).subspan(i, elementBytes));
  return array;
}

namespace tilecore::runtime {

HostArray readNpy(const std::filesystem::path &path, DataType type) {
  std::string file = readFile(path);
  try {
    return parseNpy(file, type);
  } catch (const Error &error) {
    throwError(path.string(), ": ", error.what());
  }
}

std::string formatNpy(const HostArray &array, LowPrecisionStorage storage) {
  constexpr size_t kPrefixBytes = kMagic.size() + 4, kDataAlignment = 64;
  std::string header =
      concat("{'descr': '<", getTypeCode(array.type, storage),
             "', 'fortran_order': False, 'shape': (", join(array.shape, ", "),
             array.shape.size() == 1 ? ",), }" : "), }");
  header.append(kDataAlignment - 1 -
                    (kPrefixBytes + header.size()) % kDataAlignment,
                ' ');
  header += '\n';
  std::string file =
      concat(kMagic, '\1', '\0', static_cast<char>(header.size()),
             static_cast<char>(header.size() >> 8), header);
  return file.append(reinterpret_cast<const char *>(array.bytes.data()),
                     array.bytes.size());
}

} // namespace tilecore::runtime
