//===- Standard.h - The layouts that kernels commonly use -----------------===//

#ifndef TILECORE_LAYOUT_STANDARD_H
#define TILECORE_LAYOUT_STANDARD_H

#include "tilecore/Layout/Layout.h"

namespace tilecore {

/// The widest access that one thread makes.
inline constexpr int64_t kVectorBytes = 16;

/// The threads that hold a register tile.
struct ThreadGroup {
  int64_t warpSize = 32;
  int64_t warps = 4;
};

/// Returns a shared memory layout that splits `contiguousDim` into the widest
/// slices that a swizzle mode covers, stored consecutively. TMA can write it, a
/// descriptor can describe it, and reading 16 bytes from each of 8 adjacent
/// rows has no bank conflict.
Layout getSwizzledLayout(Coord shape, unsigned contiguousDim,
                         int64_t elementBytes);

/// Returns a shared memory layout with 16-byte vectors along `vectorDim`, for
/// tiles that threads transpose as they write them. It is free of bank
/// conflicts for reading 8 adjacent rows, and for writing from
/// `getTransposingLayout`.
std::optional<Layout> getInterleavedLayout(Coord shape, unsigned vectorDim,
                                           int64_t elementBytes);

/// Returns the tensor memory layout of `tcgen05.mma`, for 64 rows or a multiple
/// of 128 (PTX ISA 9.7.16.10.5, layouts F and D).
std::optional<Layout> getTensorMemoryLayout(Coord shape);

/// Returns the layout of two blocks of 64 rows in the same columns, the second
/// 16 lanes after the first, or nullopt unless `shape` has 128 rows.
std::optional<Layout> getInterleavedTensorMemoryLayout(Coord shape);

/// A scale atom holds 4 block scales for each of 128 rows, in 512 bytes.
inline constexpr int64_t kScaleAtomRows = 128, kScaleAtomColumns = 4,
                         kScaleAtomBytes = 512;

/// Returns the shared memory layout of whole scale atoms, in which the atoms of
/// the same rows are adjacent.
std::optional<Layout> getSharedScaleLayout(Coord shape);
/// Returns the tensor memory layout in which `tcgen05.cp` writes block scales
/// (PTX ISA 9.7.16.10.7). The other three quarters of the lanes hold copies.
std::optional<Layout> getTensorMemoryScaleLayout(Coord shape);

/// Returns the shared memory layout (`spread`) of fp4 pairs that are multiplied
/// by fp8. Every 8 bytes are followed by 8 of padding, so that both operands
/// have the same stride along K.
std::optional<Layout> getPaddedFp4Layout(Coord shape, unsigned kDim);

/// Returns a register layout for coalesced access: each thread has vectors of
/// up to `vectorWidth` elements along `contiguousDim`, and adjacent threads
/// have adjacent vectors.
Layout getBlockedLayout(Coord shape, unsigned contiguousDim,
                        int64_t vectorWidth, ThreadGroup threads);

/// Returns a register layout that keeps `vectorWidth` columns in one thread and
/// coarsens to `blocks`. Threads that would hold replicas split each block
/// instead.
Layout getBlockwiseLayout(Coord shape, Coord blocks, int64_t vectorWidth,
                          ThreadGroup threads);

/// Returns a register layout in which each thread has 16-byte vectors along
/// `loadDim`, and the widest vectors that its element count allows along the
/// other dimension.
std::optional<Layout> getTransposingLayout(Coord shape, unsigned loadDim,
                                           int64_t elementBytes,
                                           ThreadGroup threads);

/// Returns the register layout that `tcgen05.ld` produces from
/// `getTensorMemoryLayout(shape)`. Threads get whole rows where the hardware
/// allows it.
std::optional<Layout> getTensorMemoryRegisterLayout(Coord shape, int64_t warps,
                                                    int64_t elementBytes = 4);
/// Like the above, for a tile of a buffer whose layout is `memory`.
std::optional<Layout> getTensorMemoryRegisterLayout(const Layout &memory,
                                                    Coord shape, int64_t warps,
                                                    int64_t elementBytes);
/// Returns the layout in which each thread of a warpgroup has half of one of 64
/// rows. It serves tensor memory of every element type.
std::optional<Layout> getHalfRowLayout(Coord shape);

/// The parameters of Modular's `RegisterAccumulatorLayout`.
struct AccumulatorShape {
  /// The columns of one MMA tile; its rows are 16 for each warp.
  int64_t mmaColumns = 0;
  Coord tiles{1, 1};
  /// 128, or 256 with one tile along the rows.
  int64_t threads = 128;
  /// The number of adjacent columns that one thread holds.
  int64_t vectorWidth = 2;
};
std::optional<Layout> getRegisterAccumulatorLayout(AccumulatorShape shape);

} // namespace tilecore

#endif // TILECORE_LAYOUT_STANDARD_H
