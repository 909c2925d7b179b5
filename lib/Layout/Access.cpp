//===- Access.cpp - Memory access plans for register tiles ----------------===//

#include "tilecore/Layout/Access.h"

#include "tilecore/Layout/Standard.h"
#include "llvm/ADT/STLExtras.h"

#include <map>
#include <numeric>

using namespace llvm;
using namespace tilecore;

SmallVector<RegisterVector> tilecore::groupIntoVectors(const Layout &registers,
                                                       unsigned dim,
                                                       int64_t length) {
  SmallVector<RegisterVector> vectors;
  for (int64_t i = 0, e = registers.getExtent(Axis::Register); i < e; ++i) {
    Coord first = registers.getElementInRegister(i);
    if (first[dim] % length != 0)
      continue;
    RegisterVector &vector = vectors.emplace_back(RegisterVector{first, {}});
    for (int64_t j = 0; j < length; ++j)
      vector.registers.push_back(registers.locateElement(
          first + Coord::along(dim, j))[Axis::Register]);
  }
  return vectors;
}

VectorAccess tilecore::planVectorAccess(const Layout &registers,
                                        const Layout &memory, Coord origin,
                                        int64_t elementBytes) {
  unsigned dim = memory.getMemoryVectorWidth(0) > 1 ? 0 : 1;
  int64_t length = std::gcd(memory.getMemoryVectorWidth(dim), origin[dim]);
  length = std::gcd(length, registers.getThreadVectorWidth(dim));
  return {dim, std::gcd(length, kVectorBytes / elementBytes)};
}

std::optional<MatrixAccess> tilecore::planMatrixAccess(const Layout &registers,
                                                       const Layout &memory,
                                                       Coord origin,
                                                       int64_t elementBytes) {
  unsigned contiguousDim = memory.getMemoryVectorWidth(0) > 1 ? 0 : 1;
  int64_t row = kVectorBytes / elementBytes, word = 4 / elementBytes;
  if (memory.getMemoryVectorWidth(contiguousDim) % row != 0 ||
      origin[contiguousDim] % row != 0)
    return std::nullopt;
  for (unsigned wordDim : {0, 1}) {
    const Modes &wordModes = registers.getModes(wordDim);
    const Modes &otherModes = registers.getModes(1 - wordDim);
    size_t lanes = word == 1 ? 0 : 1;
    // Only 16-bit elements can be transposed by the instruction.
    if ((wordDim == contiguousDim || elementBytes == 2) &&
        registers.getThreadVectorWidth(wordDim) == word &&
        wordModes.size() > lanes &&
        wordModes[lanes] == Mode{4, 1, Axis::Lane} && !otherModes.empty() &&
        otherModes[0] == Mode{8, 4, Axis::Lane})
      return MatrixAccess{contiguousDim, wordDim != contiguousDim,
                          groupIntoVectors(registers, wordDim, word)};
  }
  return std::nullopt;
}

Coord tilecore::getTmemCell(TmemShape shape, int64_t thread, int64_t index,
                            int64_t halfOffset) {
  int64_t quad = thread / 4;
  switch (shape) {
  case TmemShape::S32x32b:
    return {thread, index};
  case TmemShape::S16x64b:
    return {quad + 8 * (thread % 2), 2 * index + thread / 2 % 2};
  case TmemShape::S16x128b:
    return {quad + 8 * (index % 2), 4 * (index / 2) + thread % 4};
  case TmemShape::S16x256b:
    return {quad + 8 * (index / 2 % 2),
            8 * (index / 4) + 2 * (thread % 4) + index % 2};
  case TmemShape::S16x32bx2:
    return {thread % 16, index + thread / 16 * halfOffset};
  }
  llvm_unreachable("unknown shape");
}

/// Covers the first thread's `words`, keyed by TMEM cell, with as few
/// instructions of `shape` as possible.
static std::optional<TmemAccess>
coverCells(TmemShape shape, int64_t halfOffset,
           std::map<Coord, RegisterVector> words) {
  int64_t minWordCount = shape == TmemShape::S16x256b   ? 4
                         : shape == TmemShape::S16x128b ? 2
                                                        : 1;
  // Wider instructions exist, but require that many adjacent registers.
  int64_t maxWordCount = std::max<int64_t>(32, 16 * minWordCount);
  TmemAccess access{shape, {}, halfOffset};
  while (!words.empty()) {
    Coord base = words.begin()->first;
    int64_t count = 0;
    while (count < maxWordCount &&
           words.contains(base + getTmemCell(shape, 0, count)))
      ++count;
    if (count < minWordCount || base[0] % 16 != 0)
      return std::nullopt;
    auto &instruction = access.instructions.emplace_back();
    instruction.cell = base;
    for (uint64_t i = 0; i < bit_floor<uint64_t>(count); ++i) {
      auto word = words.extract(base + getTmemCell(shape, 0, int64_t(i)));
      append_range(instruction.registers, word.mapped().registers);
    }
  }
  return access;
}

std::optional<TmemAccess> tilecore::planTmemAccess(const Layout &registers,
                                                   const Layout &memory,
                                                   Coord origin,
                                                   int64_t elementBytes) {
  int64_t packing = 4 / elementBytes;
  if (packing == 0 || registers.getThreadVectorWidth(1) % packing != 0 ||
      origin[1] % packing != 0)
    return std::nullopt;
  auto getCell = [&](Coord element) {
    Position position = memory.locateElement(element);
    return Coord(position[Axis::TmemLane],
                 position[Axis::TmemColumn] / packing);
  };
  std::map<Coord, RegisterVector> words;
  for (RegisterVector &vector : groupIntoVectors(registers, 1, packing))
    words.emplace(getCell(origin + vector.element), vector);

  int64_t halfOffset = getCell(registers.getElementAt({Axis::Lane, 16}))[1];
  auto matchesShape = [&](TmemShape shape) {
    for (int64_t warp = 0; warp < registers.getExtent(Axis::Warp); ++warp) {
      Coord warpOffset = registers.getElementAt({Axis::Warp, warp});
      for (int64_t lane = 0; lane < 32; ++lane) {
        Coord thread = warpOffset + registers.getElementAt({Axis::Lane, lane});
        Coord step =
            getCell(warpOffset) + getTmemCell(shape, lane, 0, halfOffset);
        for (auto &[cell, vector] : words)
          if (getCell(origin + thread + vector.element) != cell + step ||
              (cell + step)[0] / 32 != warp % 4)
            return false;
      }
    }
    return true;
  };
  for (TmemShape shape :
       {TmemShape::S32x32b, TmemShape::S16x64b, TmemShape::S16x128b,
        TmemShape::S16x256b, TmemShape::S16x32bx2})
    if (matchesShape(shape))
      return coverCells(shape, halfOffset, words);
  return std::nullopt;
}
