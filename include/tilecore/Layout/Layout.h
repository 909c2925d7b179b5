//===- Layout.h - Maps from tile elements to hardware positions -----------===//
//
// A layout writes each of a tile's two coordinates as a mixed-radix number.
// Each digit is a mode, as in CuTe: `size:stride@axis` adds `index * stride` to
// one hardware axis. The columns of a 176-wide accumulator, least significant
// mode first, are
//
//   (2:1@reg, 4:1@lane, 22:4@reg)
//
// so column 13 = 1 + 2*2 + 1*8 is in lane 2 and register 1 + 4. Replicas are
// modes that no coordinate uses: each of their indices holds a copy.
//
// Sizes need not be powers of two. As a result XOR is not expressible,
// so a swizzle is a separate hardware mode, applied to the byte address last.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LAYOUT_LAYOUT_H
#define TILECORE_LAYOUT_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

#include <array>
#include <optional>
#include <string>

namespace tilecore {

/// `Offset` and `TmemColumn` count elements, not bytes or cells.
enum class Axis : uint8_t {
  Register,
  Lane,
  Warp,
  Offset,
  TmemLane,
  TmemColumn
};
inline constexpr unsigned kNumAxes = 6;

llvm::StringRef getAxisName(Axis axis);
std::optional<Axis> findAxis(llvm::StringRef name);

struct Mode {
  int64_t size = 1;
  int64_t stride = 0;
  Axis axis = Axis::Register;

  bool operator==(const Mode &) const = default;
};
using Modes = llvm::SmallVector<Mode, 4>;

/// A row and a column: an element's coordinates, or a tile's shape.
struct Coord : std::array<int64_t, 2> {
  Coord() : array{} {}
  Coord(int64_t row, int64_t column) : array{row, column} {}
  explicit Coord(llvm::ArrayRef<int64_t> shape)
      : array{shape[shape.size() - 2], shape.back()} {}
  /// Returns `value` in dimension `dim` and `other` in the other dimension.
  static Coord along(unsigned dim, int64_t value, int64_t other = 0) {
    return dim == 0 ? Coord(value, other) : Coord(other, value);
  }
  Coord operator+(Coord rhs) const {
    return {(*this)[0] + rhs[0], (*this)[1] + rhs[1]};
  }
  Coord operator-(Coord rhs) const {
    return {(*this)[0] - rhs[0], (*this)[1] - rhs[1]};
  }
};

/// An index on each hardware axis.
class Position {
public:
  Position() = default;
  Position(Axis axis, int64_t value) { (*this)[axis] = value; }
  int64_t &operator[](Axis axis) { return values[static_cast<unsigned>(axis)]; }
  int64_t operator[](Axis axis) const {
    return values[static_cast<unsigned>(axis)];
  }
  bool operator==(const Position &) const = default;

private:
  std::array<int64_t, kNumAxes> values{};
};

/// Always in canonical form, so that equal modes mean equal layouts.
class Layout {
public:
  /// The maximum extent of a tile dimension and of a hardware axis.
  static constexpr int64_t kMaxExtent = 1 << 20;

  Layout() = default;
  Layout(llvm::ArrayRef<Mode> rows, llvm::ArrayRef<Mode> columns,
         llvm::ArrayRef<Mode> replicas = {}, int64_t swizzleBytes = 0);

  const Modes &getModes(unsigned dim) const { return dims[dim]; }
  const Modes &getReplicas() const { return replicas; }
  /// Returns 0, 32, 64 or 128.
  int64_t getSwizzleBytes() const { return swizzleBytes; }
  Coord getShape() const;
  /// Returns one more than the maximum position on `axis`.
  int64_t getExtent(Axis axis) const;
  bool usesOnly(llvm::ArrayRef<Axis> axes) const;
  /// Returns an error message if this layout is invalid.
  std::optional<std::string> findError() const;

  /// Returns the position of `element`'s first replica, before any swizzle.
  Position locateElement(Coord element) const;
  /// Returns the element at `position`, which must hold one.
  Coord getElementAt(const Position &position) const;
  /// Returns the element in register `index` of the first thread. Add the
  /// element at another thread's position to get that thread's.
  Coord getElementInRegister(int64_t index) const {
    return getElementAt({Axis::Register, index});
  }

  /// Returns the maximum width of aligned vectors along `dim` whose elements
  /// are in one thread.
  int64_t getThreadVectorWidth(unsigned dim) const;
  /// Returns the maximum width of aligned vectors along `dim` that are
  /// contiguous and aligned in memory.
  int64_t getMemoryVectorWidth(unsigned dim) const;

  Layout transpose() const;
  /// Returns the register layout of a reduction along `dim`: every thread that
  /// held an input of a result holds that result. With `firstPartialAxis`,
  /// lanes and warps from that axis on keep separate partial results.
  Layout collapseDim(unsigned dim,
                     std::optional<Axis> firstPartialAxis = {}) const;
  /// Returns a register layout in which each warp holds all elements along
  /// `dim`.
  Layout gatherIntoWarps(unsigned dim) const;
  /// Returns the register layout of the leading `shape` elements, or nullopt if
  /// some thread holds none of them.
  std::optional<Layout> sliceTo(Coord shape) const;
  /// Returns the register layout of `shape`, a multiple of this one's, that
  /// repeats it in further registers.
  std::optional<Layout> repeatTo(Coord shape) const;
  /// Returns the register layout of a tile of `shape`, in which each element
  /// represents a block of this tile and is held by every thread that holds a
  /// part of it.
  std::optional<Layout> coarsenTo(Coord shape) const;
  /// Returns the layout of the same elements, in row-major order, with `shape`,
  /// or nullopt if a row would end within a digit of some mode.
  std::optional<Layout> reshapeTo(Coord shape) const;

  bool operator==(const Layout &) const = default;

private:
  std::array<Modes, 2> dims;
  Modes replicas;
  int64_t swizzleBytes = 0;
};

/// Splits `modes` into those of the low digits, whose sizes multiply to `size`,
/// and the others. Returns nullopt if no mode has such a boundary.
std::optional<std::pair<Modes, Modes>> splitModes(llvm::ArrayRef<Mode> modes,
                                                  int64_t size);

llvm::hash_code hash_value(const Layout &layout); // NOLINT: LLVM's hook.
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Layout &layout);

/// Returns the byte `address` after the swizzle of width `swizzleBytes`.
inline int64_t applySwizzle(int64_t address, int64_t swizzleBytes) {
  if (swizzleBytes == 0)
    return address;
  return address ^ (((address >> 7) & (swizzleBytes / 16 - 1)) << 4);
}

/// Returns, for each register of `to`, the register of `from` in which the same
/// thread holds element `map(element)`. Returns nullopt if some thread does not
/// hold it.
std::optional<llvm::SmallVector<int64_t>>
matchRegisters(const Layout &from, const Layout &to,
               llvm::function_ref<Coord(Coord)> map);

/// A conversion in which each lane gets its elements from itself or from lane
/// `lane ^ mask`, whichever has the required value in that bit.
struct LaneExchange {
  int64_t mask = 0;
  /// For each register of the result: the source register, and that bit.
  llvm::SmallVector<std::pair<int64_t, bool>> sources;
};
std::optional<LaneExchange> matchLaneExchange(const Layout &from,
                                              const Layout &to);

} // namespace tilecore

#endif // TILECORE_LAYOUT_LAYOUT_H
