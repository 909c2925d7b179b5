//===- Standard.cpp - The layouts that kernels commonly use ---------------===//

#include "tilecore/Layout/Standard.h"

#include <numeric>

using namespace llvm;
using namespace tilecore;

namespace {
/// Builds a layout by appending modes to each dimension, least significant
/// first. Each axis is filled in the same order, with no gaps.
class LayoutBuilder {
public:
  explicit LayoutBuilder(Coord shape) : remainingShape(shape) {
    strides.fill(1);
  }

  /// Appends to `dim` the largest mode whose size divides `limit`, and returns
  /// its size.
  int64_t appendMode(unsigned dim, Axis axis, int64_t limit) {
    int64_t size = std::gcd(remainingShape[dim], limit);
    remainingShape[dim] /= size;
    dims[dim].push_back(allocateMode(axis, size));
    return size;
  }
  void appendRemainder(unsigned dim, Axis axis) {
    appendMode(dim, axis, remainingShape[dim]);
  }

  /// Distributes `count` threads over both dimensions; the remainder holds
  /// replicas.
  void distributeThreads(unsigned firstDim, Axis axis, int64_t count) {
    count /= appendMode(firstDim, axis, count);
    count /= appendMode(1 - firstDim, axis, count);
    replicas.push_back(allocateMode(axis, count));
  }

  Layout buildLayout(unsigned firstDim, Axis axis, int64_t swizzleBytes = 0) {
    appendRemainder(firstDim, axis);
    appendRemainder(1 - firstDim, axis);
    return {dims[0], dims[1], replicas, swizzleBytes};
  }

private:
  Mode allocateMode(Axis axis, int64_t size) {
    int64_t &stride = strides[static_cast<unsigned>(axis)];
    return {size, std::exchange(stride, stride * size), axis};
  }

  Coord remainingShape;
  std::array<Modes, 2> dims;
  Modes replicas;
  std::array<int64_t, kNumAxes> strides{};
};
} // namespace

/// The number of rows in one period of a swizzle, and the vectors in one row of
/// banks.
static constexpr int64_t kBankGroups = 8;

Layout tilecore::getSwizzledLayout(Coord shape, unsigned contiguousDim,
                                   int64_t elementBytes) {
  LayoutBuilder builder(shape);
  int64_t width = std::gcd<int64_t>(shape[contiguousDim] * elementBytes, 128);
  if (width < kVectorBytes || shape[1 - contiguousDim] % kBankGroups != 0)
    return builder.buildLayout(contiguousDim, Axis::Offset);
  builder.appendMode(contiguousDim, Axis::Offset, width / elementBytes);
  return builder.buildLayout(1 - contiguousDim, Axis::Offset,
                             width == kVectorBytes ? 0 : width);
}

std::optional<Layout> tilecore::getInterleavedLayout(Coord shape,
                                                     unsigned vectorDim,
                                                     int64_t elementBytes) {
  int64_t vectorWidth = kVectorBytes / elementBytes;
  if (shape[vectorDim] % vectorWidth != 0 ||
      shape[1 - vectorDim] % (vectorWidth * kBankGroups) != 0)
    return std::nullopt;
  LayoutBuilder builder(shape);
  builder.appendMode(vectorDim, Axis::Offset, vectorWidth);
  return builder.buildLayout(1 - vectorDim, Axis::Offset, 128);
}

std::optional<Layout> tilecore::getTensorMemoryLayout(Coord shape) {
  Mode columns{shape[1], 1, Axis::TmemColumn};
  if (shape[0] == 64)
    return Layout({{16, 1, Axis::TmemLane}, {4, 32, Axis::TmemLane}}, columns);
  if (shape[0] % 128 != 0)
    return std::nullopt;
  return Layout(
      {{128, 1, Axis::TmemLane}, {shape[0] / 128, shape[1], Axis::TmemColumn}},
      columns);
}

std::optional<Layout> tilecore::getInterleavedTensorMemoryLayout(Coord shape) {
  if (shape[0] != 128)
    return std::nullopt;
  constexpr Axis kAxis = Axis::TmemLane;
  return Layout({{16, 1, kAxis}, {4, 32, kAxis}, {2, 16, kAxis}},
                Mode{shape[1], 1, Axis::TmemColumn});
}

static bool isMultipleOfScaleAtom(Coord shape) {
  return shape[0] % kScaleAtomRows == 0 && shape[1] % kScaleAtomColumns == 0;
}

std::optional<Layout> tilecore::getSharedScaleLayout(Coord shape) {
  if (!isMultipleOfScaleAtom(shape))
    return std::nullopt;
  constexpr Axis kAxis = Axis::Offset;
  int64_t atoms = shape[1] / kScaleAtomColumns;
  return Layout(
      {{32, 16, kAxis},
       {4, kScaleAtomColumns, kAxis},
       {shape[0] / kScaleAtomRows, atoms * kScaleAtomBytes, kAxis}},
      {{kScaleAtomColumns, 1, kAxis}, {atoms, kScaleAtomBytes, kAxis}});
}

std::optional<Layout> tilecore::getTensorMemoryScaleLayout(Coord shape) {
  if (!isMultipleOfScaleAtom(shape))
    return std::nullopt;
  constexpr Axis kAxis = Axis::TmemColumn;
  int64_t cells = shape[0] / 32;
  return Layout(
      {{32, 1, Axis::TmemLane}, {cells, kScaleAtomColumns, kAxis}},
      {{kScaleAtomColumns, 1, kAxis},
       {shape[1] / kScaleAtomColumns, cells * kScaleAtomColumns, kAxis}});
}

std::optional<Layout> tilecore::getPaddedFp4Layout(Coord shape, unsigned kDim) {
  constexpr Axis kAxis = Axis::Offset;
  int64_t mnExtent = shape[1 - kDim];
  if (shape[kDim] % 64 != 0 || mnExtent % kBankGroups != 0)
    return std::nullopt;
  Layout layout(Mode{mnExtent, 128, kAxis},
                {{8, 1, kAxis},
                 {8, 16, kAxis},
                 {shape[kDim] / 64, 128 * mnExtent, kAxis}},
                {}, 128);
  return kDim == 1 ? layout : layout.transpose();
}

Layout tilecore::getBlockedLayout(Coord shape, unsigned contiguousDim,
                                  int64_t vectorWidth, ThreadGroup threads) {
  LayoutBuilder builder(shape);
  builder.appendMode(contiguousDim, Axis::Register, vectorWidth);
  builder.distributeThreads(contiguousDim, Axis::Lane, threads.warpSize);
  builder.distributeThreads(1 - contiguousDim, Axis::Warp, threads.warps);
  return builder.buildLayout(contiguousDim, Axis::Register);
}

Layout tilecore::getBlockwiseLayout(Coord shape, Coord blocks,
                                    int64_t vectorWidth, ThreadGroup threads) {
  Layout coarse = getBlockedLayout(blocks, 1, 1, threads);
  int64_t registers = coarse.getExtent(Axis::Register);
  auto createRegisterMode = [&](int64_t size) {
    return Mode{size, std::exchange(registers, registers * size),
                Axis::Register};
  };
  std::array<Modes, 2> dims{Modes(), Modes{createRegisterMode(vectorWidth)}};
  Coord remaining(shape[0] / blocks[0], shape[1] / blocks[1] / vectorWidth);
  Modes replicas = coarse.getReplicas();
  for (unsigned dim : {1, 0}) {
    for (Mode &mode : replicas) {
      int64_t size = std::gcd(mode.size, remaining[dim]);
      dims[dim].push_back({size, mode.stride, mode.axis});
      mode = {mode.size / size, mode.stride * size, mode.axis};
      remaining[dim] /= size;
    }
    dims[dim].push_back(createRegisterMode(remaining[dim]));
    dims[dim].append(coarse.getModes(dim));
  }
  return {dims[0], dims[1], replicas};
}

std::optional<Layout> tilecore::getTransposingLayout(Coord shape,
                                                     unsigned loadDim,
                                                     int64_t elementBytes,
                                                     ThreadGroup threads) {
  unsigned storeDim = 1 - loadDim;
  int64_t vectorWidth = kVectorBytes / elementBytes;
  if (!getInterleavedLayout(shape, storeDim, elementBytes))
    return std::nullopt;
  int64_t loadsPerThread =
      shape[0] * shape[1] / vectorWidth / threads.warpSize / threads.warps;
  LayoutBuilder builder(shape);
  builder.appendMode(loadDim, Axis::Register, vectorWidth);
  builder.appendMode(
      storeDim, Axis::Register,
      std::gcd(vectorWidth, std::max<int64_t>(loadsPerThread, 1)));
  builder.appendMode(loadDim, Axis::Lane, kBankGroups);
  builder.distributeThreads(storeDim, Axis::Lane,
                            threads.warpSize / kBankGroups);
  builder.distributeThreads(storeDim, Axis::Warp, threads.warps);
  return builder.buildLayout(storeDim, Axis::Register);
}

std::optional<Layout>
tilecore::getTensorMemoryRegisterLayout(Coord shape, int64_t warps,
                                        int64_t elementBytes) {
  int64_t groups = warps / 4;
  int64_t vectorWidth = std::max<int64_t>(2, 4 / elementBytes);
  if (!getTensorMemoryLayout(shape) || warps % 4 != 0 ||
      shape[1] % (4 * vectorWidth * groups) != 0)
    return std::nullopt;
  LayoutBuilder builder(shape);
  if (shape[0] == 64) {
    // Only 16 of a warp's 32 lanes of tensor memory are in use.
    builder.appendMode(1, Axis::Register, vectorWidth);
    builder.appendMode(1, Axis::Lane, 4);
    builder.appendMode(0, Axis::Lane, 8);
    builder.appendMode(0, Axis::Register, 2);
  } else {
    builder.appendMode(0, Axis::Lane, 32);
    builder.appendMode(1, Axis::Register,
                       std::gcd<int64_t>(shape[1] / groups, 32));
  }
  builder.appendMode(0, Axis::Warp, 4);
  builder.appendMode(1, Axis::Warp, groups);
  return builder.buildLayout(1, Axis::Register);
}

std::optional<Layout>
tilecore::getTensorMemoryRegisterLayout(const Layout &memory, Coord shape,
                                        int64_t warps, int64_t elementBytes) {
  if (memory != getInterleavedTensorMemoryLayout(memory.getShape()))
    return getTensorMemoryRegisterLayout(shape, warps, elementBytes);
  return getTensorMemoryRegisterLayout({64, shape[1]}, warps, elementBytes)
      .and_then([&](const Layout &block) { return block.repeatTo(shape); });
}

std::optional<Layout> tilecore::getHalfRowLayout(Coord shape) {
  if (shape[0] != 64 || shape[1] % 8 != 0)
    return std::nullopt;
  return Layout({{16, 1, Axis::Lane}, {4, 1, Axis::Warp}},
                {{shape[1] / 2, 1, Axis::Register}, {2, 16, Axis::Lane}});
}

std::optional<Layout>
tilecore::getRegisterAccumulatorLayout(AccumulatorShape shape) {
  auto [mmaColumns, tiles, threads, vectorWidth] = shape;
  if (mmaColumns % (4 * vectorWidth) != 0 ||
      (threads != 128 && (threads != 256 || tiles[0] != 1)))
    return std::nullopt;
  int64_t fragment = mmaColumns / 2;
  return Layout(
      {{8, 4, Axis::Lane},
       {2, vectorWidth, Axis::Register},
       {tiles[0], fragment, Axis::Register},
       {threads / 128, 4, Axis::Warp},
       {4, 1, Axis::Warp}},
      {{vectorWidth, 1, Axis::Register},
       {4, 1, Axis::Lane},
       {mmaColumns / (4 * vectorWidth), 2 * vectorWidth, Axis::Register},
       {tiles[1], tiles[0] * fragment, Axis::Register}});
}
