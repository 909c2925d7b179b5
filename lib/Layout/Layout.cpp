//===- Layout.cpp - Maps from tile elements to hardware positions ---------===//

#include "tilecore/Layout/Layout.h"

#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <numeric>

using namespace llvm;
using namespace tilecore;

static constexpr std::array<StringLiteral, kNumAxes> kAxisNames = {
    "reg", "lane", "warp", "offset", "tmem_lane", "tmem_column"};

StringRef tilecore::getAxisName(Axis axis) {
  return kAxisNames[static_cast<unsigned>(axis)];
}

std::optional<Axis> tilecore::findAxis(StringRef name) {
  const auto *match = find(kAxisNames, name);
  if (match == kAxisNames.end())
    return std::nullopt;
  return static_cast<Axis>(match - kAxisNames.begin());
}

/// Drops modes of size 1 and merges adjacent modes that are contiguous.
static Modes coalesce(ArrayRef<Mode> modes) {
  Modes result;
  for (const Mode &mode : modes) {
    if (mode.size == 1)
      continue;
    if (!result.empty() && result.back().axis == mode.axis &&
        result.back().size * result.back().stride == mode.stride)
      result.back().size *= mode.size;
    else
      result.push_back(mode);
  }
  return result;
}

static Modes sortByPosition(Modes modes) {
  sort(modes, [](const Mode &lhs, const Mode &rhs) {
    return std::pair(lhs.axis, lhs.stride) < std::pair(rhs.axis, rhs.stride);
  });
  return modes;
}

static Modes getAllModes(const Layout &layout) {
  Modes modes = layout.getReplicas();
  modes.append(layout.getModes(0));
  modes.append(layout.getModes(1));
  return modes;
}

/// Closes the gaps that removed modes left between registers.
static Layout renumberRegisters(std::array<Modes, 2> dims,
                                ArrayRef<Mode> replicas) {
  SmallVector<Mode *> registers;
  for (Mode &mode : concat<Mode>(dims[0], dims[1]))
    if (mode.axis == Axis::Register)
      registers.push_back(&mode);
  sort(registers, [](Mode *a, Mode *b) { return a->stride < b->stride; });
  int64_t stride = 1;
  for (Mode *mode : registers)
    mode->stride = std::exchange(stride, stride * mode->size);
  return {dims[0], dims[1], replicas};
}

Layout::Layout(ArrayRef<Mode> rows, ArrayRef<Mode> columns,
               ArrayRef<Mode> replicas, int64_t swizzleBytes)
    : dims{coalesce(rows), coalesce(columns)},
      replicas(coalesce(sortByPosition(Modes(replicas)))),
      swizzleBytes(swizzleBytes) {}

Coord Layout::getShape() const {
  Coord shape(1, 1);
  for (unsigned dim : {0, 1})
    for (const Mode &mode : dims[dim])
      shape[dim] *= mode.size;
  return shape;
}

int64_t Layout::getExtent(Axis axis) const {
  int64_t extent = 1;
  for (const Mode &mode : concat<const Mode>(dims[0], dims[1], replicas))
    if (mode.axis == axis)
      extent += (mode.size - 1) * mode.stride;
  return extent;
}

bool Layout::usesOnly(ArrayRef<Axis> axes) const {
  return all_of(getAllModes(*this), [&](const Mode &mode) {
    return is_contained(axes, mode.axis);
  });
}

std::optional<std::string> Layout::findError() const {
  if (!is_contained({0, 32, 64, 128}, swizzleBytes))
    return formatv("'swizzle' must be 32, 64 or 128 bytes, but is {0}",
                   swizzleBytes);
  if (swizzleBytes != 0 && !usesOnly(Axis::Offset))
    return formatv("only shared memory can be swizzled, but 'swizzle' is {0} "
                   "and an axis is not offset",
                   swizzleBytes);
  for (const Mode &mode : replicas)
    if (mode.axis != Axis::Lane && mode.axis != Axis::Warp)
      return formatv(
          "'replicas' must be on the axes lane or warp, but one is on {0}",
          getAxisName(mode.axis));

  std::array<int64_t, kNumAxes> minStrides;
  minStrides.fill(1);
  for (const Mode &mode : sortByPosition(getAllModes(*this))) {
    int64_t &minStride = minStrides[static_cast<unsigned>(mode.axis)];
    StringRef axis = getAxisName(mode.axis);
    if (mode.stride < minStride)
      return formatv("mode {0}:{1}@{2} overlaps another; its stride must be "
                     "at least {3}",
                     mode.size, mode.stride, axis, minStride);
    // Memory may be padded, but every register of every thread holds a value.
    if (mode.stride > minStride && mode.axis <= Axis::Warp)
      return formatv("mode {0}:{1}@{2} leaves a gap; its stride must be {3}, "
                     "or the gap must be listed as replicas",
                     mode.size, mode.stride, axis, minStride);
    minStride = mode.size * mode.stride;
  }
  return std::nullopt;
}

Position Layout::locateElement(Coord element) const {
  Position position;
  for (unsigned dim : {0, 1}) {
    for (const Mode &mode : dims[dim]) {
      position[mode.axis] += element[dim] % mode.size * mode.stride;
      element[dim] /= mode.size;
    }
  }
  return position;
}

Coord Layout::getElementAt(const Position &position) const {
  Coord element;
  for (unsigned dim : {0, 1}) {
    int64_t weight = 1;
    for (const Mode &mode : dims[dim]) {
      element[dim] += position[mode.axis] / mode.stride % mode.size * weight;
      weight *= mode.size;
    }
  }
  return element;
}

int64_t Layout::getThreadVectorWidth(unsigned dim) const {
  int64_t width = 1;
  for (const Mode &mode : dims[dim]) {
    if (mode.axis != Axis::Register)
      break;
    width *= mode.size;
  }
  return width;
}

int64_t Layout::getMemoryVectorWidth(unsigned dim) const {
  if (dims[dim].empty() || dims[dim].front().stride != 1)
    return 1;
  int64_t width = dims[dim].front().size;
  for (const Mode &mode : concat<const Mode>(dims[0], dims[1]))
    if (&mode != &dims[dim].front())
      width = std::gcd(width, mode.stride);
  return width;
}

Layout Layout::transpose() const {
  return {dims[1], dims[0], replicas, swizzleBytes};
}

Layout Layout::collapseDim(unsigned dim,
                           std::optional<Axis> firstPartialAxis) const {
  Modes newReplicas = replicas;
  std::array<Modes, 2> result = dims;
  result[dim].clear();
  for (const Mode &mode : dims[dim])
    if (mode.axis != Axis::Register)
      (firstPartialAxis && mode.axis >= *firstPartialAxis ? result[dim]
                                                          : newReplicas)
          .push_back(mode);
  return renumberRegisters(result, newReplicas);
}

Layout Layout::gatherIntoWarps(unsigned dim) const {
  Modes newReplicas = replicas;
  std::array<Modes, 2> gathered = dims;
  int64_t registers = getExtent(Axis::Register);
  for (Mode &mode : gathered[dim]) {
    if (mode.axis != Axis::Warp)
      continue;
    newReplicas.push_back(mode);
    mode = {mode.size, registers, Axis::Register};
    registers *= mode.size;
  }
  return {gathered[0], gathered[1], newReplicas};
}

std::optional<Layout> Layout::sliceTo(Coord shape) const {
  std::array<Modes, 2> newDims = dims;
  for (unsigned dim : {0, 1}) {
    int64_t remaining = shape[dim];
    for (Mode &mode : newDims[dim]) {
      if (remaining < mode.size && mode.axis == Axis::Register)
        mode.size = remaining;
      if (remaining % mode.size != 0)
        return std::nullopt;
      remaining /= mode.size;
    }
    if (remaining != 1)
      return std::nullopt;
  }
  return renumberRegisters(newDims, replicas);
}

std::optional<Layout> Layout::repeatTo(Coord shape) const {
  std::array<Modes, 2> newDims = dims;
  int64_t registers = getExtent(Axis::Register);
  for (unsigned dim : {1, 0}) {
    if (shape[dim] % getShape()[dim] != 0)
      return std::nullopt;
    int64_t copies = shape[dim] / getShape()[dim];
    newDims[dim].push_back({copies, registers, Axis::Register});
    registers *= copies;
  }
  return Layout(newDims[0], newDims[1], replicas);
}

std::optional<Layout> Layout::coarsenTo(Coord shape) const {
  std::array<Modes, 2> newDims = dims;
  Modes newReplicas = replicas;
  for (unsigned dim : {0, 1}) {
    int64_t block = getShape()[dim] / shape[dim];
    for (Mode &mode : newDims[dim]) {
      int64_t innerSize = std::min(block, mode.size);
      if (mode.size % innerSize != 0 || block % innerSize != 0)
        return std::nullopt;
      if (mode.axis != Axis::Register)
        newReplicas.push_back({innerSize, mode.stride, mode.axis});
      mode = {mode.size / innerSize, mode.stride * innerSize, mode.axis};
      block /= innerSize;
    }
  }
  return renumberRegisters(newDims, newReplicas);
}

std::optional<std::pair<Modes, Modes>>
tilecore::splitModes(ArrayRef<Mode> modes, int64_t size) {
  Modes low, high;
  for (const Mode &mode : modes) {
    int64_t lowSize = std::min(size, mode.size);
    if (mode.size % lowSize != 0 || size % lowSize != 0)
      return std::nullopt;
    low.push_back({lowSize, mode.stride, mode.axis});
    high.push_back({mode.size / lowSize, mode.stride * lowSize, mode.axis});
    size /= lowSize;
  }
  return std::pair(coalesce(low), coalesce(high));
}

std::optional<Layout> Layout::reshapeTo(Coord shape) const {
  Modes modes = dims[1];
  modes.append(dims[0]);
  return splitModes(coalesce(modes), shape[1])
      .transform([&](const auto &parts) {
        return Layout(parts.second, parts.first, replicas, swizzleBytes);
      });
}

hash_code tilecore::hash_value(const Layout &layout) {
  hash_code hash = hash_combine(layout.getSwizzleBytes());
  for (const Mode &mode : getAllModes(layout))
    hash = hash_combine(hash, mode.size, mode.stride, mode.axis);
  return hash;
}

raw_ostream &tilecore::operator<<(raw_ostream &os, const Layout &layout) {
  auto printModes = [&](const Modes &modes) {
    os << '(';
    interleaveComma(modes, os, [&](const Mode &mode) {
      os << mode.size << ':' << mode.stride << '@' << getAxisName(mode.axis);
    });
    os << ')';
  };
  printModes(layout.getModes(0));
  os << ", ";
  printModes(layout.getModes(1));
  if (!layout.getReplicas().empty()) {
    os << ", replicas = ";
    printModes(layout.getReplicas());
  }
  if (layout.getSwizzleBytes() != 0)
    os << ", swizzle = " << layout.getSwizzleBytes();
  return os;
}

std::optional<SmallVector<int64_t>>
tilecore::matchRegisters(const Layout &from, const Layout &to,
                         function_ref<Coord(Coord)> map) {
  int64_t lanes = to.getExtent(Axis::Lane), warps = to.getExtent(Axis::Warp);
  if (lanes != from.getExtent(Axis::Lane) ||
      warps != from.getExtent(Axis::Warp))
    return std::nullopt;

  // An element's coordinates are the sum of a thread offset and a register
  // offset, so the two can be compared separately.
  Coord origin = map({});
  for (auto [axis, count] : {std::pair(Axis::Lane, lanes), {Axis::Warp, warps}})
    for (int64_t i = 0; i < count; ++i)
      if (map(to.getElementAt({axis, i})) - origin !=
          from.getElementAt({axis, i}))
        return std::nullopt;

  SmallVector<int64_t> sources;
  for (int64_t i = 0, e = to.getExtent(Axis::Register); i < e; ++i) {
    Coord element = map(to.getElementInRegister(i));
    sources.push_back(from.locateElement(element)[Axis::Register]);
    if (from.getElementInRegister(sources.back()) != element)
      return std::nullopt;
  }
  return sources;
}

std::optional<LaneExchange> tilecore::matchLaneExchange(const Layout &from,
                                                        const Layout &to) {
  // The lane bit that `to` frees becomes a register mode of `from`.
  for (unsigned dim : {0, 1}) {
    for (auto [index, mode] : enumerate(from.getModes(dim))) {
      if (mode.axis != Axis::Lane || mode.size != 2)
        continue;
      int64_t registers = from.getExtent(Axis::Register);
      std::array<Modes, 2> dims{from.getModes(0), from.getModes(1)};
      dims[dim][index] = {2, registers, Axis::Register};
      Modes replicas = from.getReplicas();
      replicas.push_back(mode);
      auto matched = matchRegisters({dims[0], dims[1], replicas}, to,
                                    [](Coord element) { return element; });
      if (!matched)
        continue;
      LaneExchange exchange{mode.stride, {}};
      for (int64_t source : *matched)
        exchange.sources.emplace_back(source % registers, source >= registers);
      return exchange;
    }
  }
  return std::nullopt;
}
