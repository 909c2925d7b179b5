//===- TensorMap.cpp - The 128 bytes that describe a tensor to TMA --------===//
//
// The rules of `cuTensorMapEncodeTiled`, and PTX 9.7.9.28 and 9.7.13.16.
//
//===----------------------------------------------------------------------===//

#include "Ptx/TensorMap.h"

#include "Ptx/Decoders.h"

namespace tilecore::sim::ptx {

constexpr std::array kFormats{getUnsignedType(8),
                              getUnsignedType(16),
                              kU32,
                              kS32,
                              kU64,
                              getSignedType(64),
                              kF16,
                              kF32,
                              kF32,
                              kF64,
                              kBf16,
                              kTf32,
                              kTf32,
                              getUnsignedType(4),
                              getUnsignedType(4),
                              getUnsignedType(6)};

Format TensorMap::getFormat() const { return kFormats[type]; }

Swizzle TensorMap::getSwizzle() const {
  // The atomicities are 16, 32, 32 with a flip, and 64 bytes.
  return {16U << swizzle, 16U << (atomicity + 1) / 2};
}

bool TensorMap::isPadded() const { return type >= 14; }

bool TensorMap::isFlushing() const { return type == 8 || type == 12; }

unsigned TensorMap::getChunkElements() const {
  return isPadded() ? 16 : 128 / getFormat().bits;
}

std::optional<std::string> TensorMap::findError() const {
  if (getRank() > sizes.size())
    return formatText("the rank must be in [1, 5], but is {0}", getRank());
  if (type >= kFormats.size() || swizzle > 3 || atomicity > 3 || fill > 1 ||
      (atomicity && swizzle != 3))
    return formatText("invalid combination of element type {0}, swizzle mode "
                      "{1}, swizzle atomicity {2} and fill mode {3}",
                      unsigned{type}, unsigned{swizzle}, unsigned{atomicity},
                      unsigned{fill});
  if (interleave || atomicity == 2)
    return "interleaving and the 8-byte flip are unsupported";
  if (fill && !getFormat().isFloat())
    return "the NaN fill mode requires a floating-point element type";
  if (isPadded() &&
      (box[0] != 128 || sizes[0] % 128 || swizzle % 3 || atomicity == 3))
    return formatText("a padded type requires an inner box size of 128, an "
                      "inner size that is a multiple of 128, and the 128-byte "
                      "swizzle or none, but has {0}, {1} and swizzle mode {2}",
                      box[0], sizes[0], unsigned{swizzle});
  if (getFormat().bits == 4 && sizes[0] % 2)
    return formatText("the inner size of a 4-bit type must be even, but is {0}",
                      sizes[0]);
  unsigned alignment = isPadded() ? 32 : 16;
  if (address % alignment)
    return formatText("the address must be a multiple of {0}, but is {1:x}",
                      alignment, address);
  for (unsigned i = 0; i < getRank(); ++i) {
    if (box[i] < 1 || box[i] > 256)
      return formatText("box size {0} must be in [1, 256], but is {1}", i,
                        box[i]);
    if (elementStrides[i] < 1 || elementStrides[i] > 8)
      return formatText("element stride {0} must be in [1, 8], but is {1}", i,
                        elementStrides[i]);
    if (i && (strides[i - 1] % alignment || strides[i - 1] >> 40))
      return formatText(
          "stride {0} must be a multiple of {1} below 2^40, but is {2}", i,
          alignment, strides[i - 1]);
  }
  if (box[0] % getChunkElements())
    return formatText("the inner box size must be a multiple of {0} elements "
                      "(16 bytes), but is {1}",
                      getChunkElements(), box[0]);
  if (swizzle && box[0] / getChunkElements() * 16 > getSwizzle().width)
    return formatText(
        "the inner box size {0} is wider than the {1}-byte swizzle", box[0],
        getSwizzle().width);
  return std::nullopt;
}

TensorMap TensorMap::encode(const runtime::TensorMap &arguments) {
  auto clampToByte = [](uint64_t code) -> uint8_t {
    return std::min<uint64_t>(code, 0xFF);
  };
  TensorMap map{.address = arguments.address,
                .strides = arguments.strides,
                .box = arguments.box,
                .elementStrides = arguments.elementStrides,
                .lastDimension = clampToByte(arguments.rank - 1),
                .type = clampToByte(arguments.dataType),
                .interleave = clampToByte(arguments.interleave),
                .swizzle = clampToByte(std::min(arguments.swizzle, 3U)),
                .atomicity = clampToByte(std::max(arguments.swizzle, 3U) - 3),
                .fill = clampToByte(arguments.oobFill)};
  // The driver lists f64, bf16 and flushing f32; PTX has the last first.
  if (map.type >= 8 && map.type <= 10)
    map.type = 8 + (map.type - 7) % 3;
  std::ranges::copy(arguments.sizes, map.sizes.begin());
  std::optional<std::string> error = map.findError();
  for (unsigned i = 0; !error && i < map.getRank(); ++i) {
    if ((arguments.sizes[i] - 1) >> 32)
      error = formatText("size {0} must be in [1, 2^32], but is {1}", i,
                         arguments.sizes[i]);
  }
  if (error)
    throw Error("descriptor: illegal tensor map: " + *error);
  return map;
}

/// Consumes the field qualifier, and returns the field's offset and size.
static std::pair<size_t, unsigned> takeField(Statement &statement) {
  struct Field {
    StringRef name;
    size_t offset;
    unsigned bytes, count;
  };
  static constexpr std::array<Field, 11> kFields{
      {{"global_address", offsetof(TensorMap, address), 8, 1},
       {"global_stride", offsetof(TensorMap, strides), 8, 4},
       {"global_dim", offsetof(TensorMap, sizes), 4, 5},
       {"box_dim", offsetof(TensorMap, box), 4, 5},
       {"element_stride", offsetof(TensorMap, elementStrides), 4, 5},
       {"rank", offsetof(TensorMap, lastDimension), 1, 1},
       {"elemtype", offsetof(TensorMap, type), 1, 1},
       {"interleave_layout", offsetof(TensorMap, interleave), 1, 1},
       {"swizzle_mode", offsetof(TensorMap, swizzle), 1, 1},
       {"swizzle_atomicity", offsetof(TensorMap, atomicity), 1, 1},
       {"fill_mode", offsetof(TensorMap, fill), 1, 1}}};
  for (const Field &field : kFields) {
    if (!statement.takeQualifier(field.name))
      continue;
    uint64_t index = field.count > 1 ? statement.takeImmediate() : 0;
    if (index >= field.count)
      statement.fail(formatText("the ordinal must be less than {0}, but is {1}",
                                field.count, index));
    return {field.offset + index * field.bytes, field.bytes};
  }
  statement.fail("expected the field to replace");
}

static Action decodeReplace(Statement &statement) {
  statement.requireQualifier("tile");
  statement.requireQualifier("b1024");
  statement.takeOne({"b32", "b64"});
  Address address =
      statement.takeAddress(statement.takeSpace().value_or(Space::Generic));
  auto [offset, bytes] = takeField(statement);
  address.offset += static_cast<int64_t>(offset);
  return makeStore(
      {address, bytes, bytes, {statement.takeSource(kU64)}, bytes});
}

static Action decodeCopyAndFence(Statement &statement) {
  for (const char *qualifier : {"global", "shared::cta", "tensormap::generic"})
    statement.requireQualifier(qualifier);
  statement.takeSemantics({});
  statement.takeAligned();
  Address to = statement.takeAddress(Space::Global);
  Address from = statement.takeAddress(Space::Shared);
  if (int64_t size = statement.takeImmediate(); size != sizeof(TensorMap))
    statement.fail(formatText("the size must be 128, but is {0}", size));
  return [=](Warp &warp, LaneMask lanes) {
    warp.ordering.synchronizeLanes();
    auto [block, offset] = locateShared(warp, from, getFirstLane(lanes));
    Accessor accessor(warp, lanes, false), writer(warp, 0, true);
    std::memcpy(writeGlobal(writer, to.read(warp, getFirstLane(lanes)),
                            sizeof(TensorMap)),
                block->accessShared(accessor, offset, sizeof(TensorMap)),
                sizeof(TensorMap));
  };
}

Action decodeTensorMap(Statement &statement) {
  statement.requireTarget(90);
  return statement.takeOne({"replace", "cp_fenceproxy"})
             ? decodeCopyAndFence(statement)
             : decodeReplace(statement);
}

} // namespace tilecore::sim::ptx
