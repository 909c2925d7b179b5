//===- Access.h - Memory access plans for register tiles ------------------===//

#ifndef TILECORE_LAYOUT_ACCESS_H
#define TILECORE_LAYOUT_ACCESS_H

#include "tilecore/Layout/Layout.h"

namespace tilecore {

/// The registers that one instruction accesses, and the coordinates of the
/// first thread's first element.
struct RegisterVector {
  Coord element;
  llvm::SmallVector<int64_t, 8> registers;
};

/// Groups all registers into vectors of `length` adjacent elements along `dim`.
/// `length` must divide the layout's `getThreadVectorWidth(dim)`.
llvm::SmallVector<RegisterVector>
groupIntoVectors(const Layout &registers, unsigned dim, int64_t length);

/// The dimension and the vector width with which threads access shared memory.
struct VectorAccess {
  unsigned dim = 1;
  int64_t length = 1;
};
VectorAccess planVectorAccess(const Layout &registers, const Layout &memory,
                              Coord origin, int64_t elementBytes);

/// An access made of the matrices of `ldmatrix` and `stmatrix`: 8 rows of 16
/// bytes.
struct MatrixAccess {
  /// The dimension along which each 16-byte matrix row is contiguous.
  unsigned contiguousDim = 1;
  bool transposed = false;
  /// Each matrix's origin, and the registers that make up its 32-bit word.
  llvm::SmallVector<RegisterVector> matrices;
};
std::optional<MatrixAccess> planMatrixAccess(const Layout &registers,
                                             const Layout &memory, Coord origin,
                                             int64_t elementBytes);

/// The data movement shapes of `tcgen05.ld` and `tcgen05.st`.
enum class TmemShape : uint8_t {
  S32x32b,
  S16x64b,
  S16x128b,
  S16x256b,
  S16x32bx2
};

/// Returns the TMEM lane and column of 32-bit register `index` of `thread`,
/// relative to the address (PTX ISA 9.7.16.2.3). With `S16x32bx2`, the upper 16
/// threads are `halfOffset` columns further on.
Coord getTmemCell(TmemShape shape, int64_t thread, int64_t index,
                  int64_t halfOffset = 0);

struct TmemAccess {
  struct Instruction {
    /// The first warp's address, as a lane and a column.
    Coord cell;
    /// In operand order; 8- and 16-bit elements share a 32-bit word.
    llvm::SmallVector<int64_t> registers;
  };
  TmemShape shape = TmemShape::S32x32b;
  llvm::SmallVector<Instruction> instructions;
  int64_t halfOffset = 0;
};
/// Returns nullopt unless a `TmemShape` matches `registers` and each warp
/// accesses only its own 32 TMEM lanes.
std::optional<TmemAccess> planTmemAccess(const Layout &registers,
                                         const Layout &memory, Coord origin,
                                         int64_t elementBytes);

} // namespace tilecore

#endif // TILECORE_LAYOUT_ACCESS_H
