//===- OperandLayouts.cpp - Shared memory layouts of MMA operands ---------===//

#include "OperandLayouts.h"

#include "tilecore/Layout/Standard.h"

#include <numeric>

using namespace tilecore;

/// The number of 16-byte vectors that span all banks.
static constexpr int64_t kBankGroups = 8;

/// Returns true if the first 8 lanes of `atom` hold rows 0 to 3 and 8 to 11.
static bool hasPermutedRows(const Atom &atom) {
  return atom.unit == MmaUnit::Warp &&
         atom.a.getElementAt({Axis::Lane, 1})[0] == 8;
}

static Layout makeLayout(const OperandTile &tile, const Modes &rows,
                         const Modes &k, int64_t swizzleBytes = 0) {
  Layout layout(rows, k, {}, swizzleBytes);
  return tile.kDim == 1 ? layout : layout.transpose();
}

/// Banks are distinct for 8 adjacent rows of `layout`. Makes the rows of the
/// first 8 lanes of `atom` adjacent: where they are permuted, bit 2 of the row
/// becomes the top bit within each `period` rows.
static Layout matchLaneOrder(const Layout &layout, const OperandTile &tile,
                             const Atom &atom, int64_t period) {
  int64_t rowCount = tile.getRowCount();
  if (!hasPermutedRows(atom) || rowCount % period != 0)
    return layout;
  int64_t stride = layout.getModes(1 - tile.kDim).front().stride;
  return makeLayout(tile,
                    {{4, stride, Axis::Offset},
                     {2, period / 2 * stride, Axis::Offset},
                     {period / 8, 4 * stride, Axis::Offset},
                     {rowCount / period, period * stride, Axis::Offset}},
                    layout.getModes(tile.kDim), layout.getSwizzleBytes());
}

/// Returns a layout in which the rows' vectors for the same K are adjacent.
static Layout getPaddedKMajorLayout(const OperandTile &tile) {
  int64_t width = kVectorBytes / tile.elementBytes;
  int64_t vectorsPerRow = tile.shape[tile.kDim] / width;
  // The rows that the first 8 lanes of a store cover.
  int64_t padding = kBankGroups / std::gcd(vectorsPerRow, kBankGroups);
  return makeLayout(
      tile, {{tile.getRowCount(), width, Axis::Offset}},
      {{width, 1, Axis::Offset},
       {vectorsPerRow, (tile.getRowCount() + padding) * width, Axis::Offset}});
}

/// Returns a layout for 16-bit elements in which every eighth row is adjacent,
/// as the lanes of a transposing store hold them.
static Layout getPaddedTransposedLayout(const OperandTile &tile,
                                        const Atom &atom, int64_t vectorBytes) {
  int64_t width = vectorBytes / tile.elementBytes;
  int64_t kExtent = tile.shape[tile.kDim], rowCount = tile.getRowCount();
  // With permuted rows, row 8 takes the banks between those of rows 0 and 1.
  int64_t padding =
      (hasPermutedRows(atom) ? 2 : 1) * kVectorBytes / tile.elementBytes;
  return makeLayout(
      tile,
      {{8, rowCount / 8 * kExtent + padding, Axis::Offset},
       {kBankGroups, width, Axis::Offset},
       {rowCount / 8 / kBankGroups, kBankGroups * kExtent, Axis::Offset}},
      {{width, 1, Axis::Offset},
       {kExtent / width, kBankGroups * width, Axis::Offset}});
}

Layout tilecore::getKMajorOperandLayout(const OperandTile &tile,
                                        const Atom &atom) {
  // A wave of 64 lanes reads vectors for different K at once, whose banks the
  // padding would overlap.
  bool usesPadding =
      tile.allowsPadding && atom.a.getExtent(Axis::Lane) == 32 &&
      tile.shape[tile.kDim] * tile.elementBytes % kVectorBytes == 0;
  return matchLaneOrder(
      usesPadding ? getPaddedKMajorLayout(tile)
                  : getSwizzledLayout(tile.shape, tile.kDim, tile.elementBytes),
      tile, atom, /*period=*/16);
}

Layout tilecore::getTransposedOperandLayout(const OperandTile &tile,
                                            const Atom &atom,
                                            int64_t vectorBytes) {
  std::optional<Layout> layout = getInterleavedLayout(
      tile.shape, tile.kDim, tile.elementBytes * kVectorBytes / vectorBytes);
  if (!layout)
    return getKMajorOperandLayout(tile, atom);
  if (tile.allowsPadding && tile.elementBytes == 2 &&
      tile.getRowCount() % (8 * kBankGroups) == 0)
    return getPaddedTransposedLayout(tile, atom, vectorBytes);
  // The first 8 lanes of a store are a vector's width of rows apart.
  return matchLaneOrder(*layout, tile, atom,
                        /*period=*/8 * kVectorBytes / tile.elementBytes);
}
