//===- Addressing.h - Per-thread addresses in a view ----------------------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_ADDRESSING_H
#define TILECORE_CONVERSION_TILETOTHREADS_ADDRESSING_H

#include "ThreadBuilder.h"
#include "tilecore/Layout/Access.h"

#include <map>

namespace tilecore {

/// Computes the shared memory addresses of the elements `thread + offset`,
/// where `thread` differs between threads and `offset` is a constant.
class SharedAddresses {
public:
  /// `elements` lists all possible values of `thread`.
  SharedAddresses(ThreadBuilder &b, ViewType view, mlir::Value base,
                  std::array<mlir::Value, 2> thread,
                  llvm::ArrayRef<Coord> elements);
  /// For threads that hold a tile in the layout `registers`.
  SharedAddresses(ThreadBuilder &b, ViewType view, mlir::Value base,
                  const Layout &registers);

  mlir::Value getAddress(Coord offset);

private:
  bool isCarryFree(unsigned dim, int64_t offset) const;

  ThreadBuilder &b;
  ViewType view;
  mlir::Value base;
  std::array<mlir::Value, 2> thread;
  std::array<llvm::SmallVector<int64_t>, 2> threadCoordinates;
  /// The maximum byte offset of any thread within a 16-byte swizzle unit.
  int64_t maxOffsetInVector = 0;
  /// The bits that are set in some thread's offset in bytes, before swizzling.
  int64_t threadBits = 0;
  /// Keyed by the components of the offset that cannot be an immediate, because
  /// they interact with the layout or the swizzle.
  std::map<std::pair<Coord, int64_t>, mlir::Value> pointers;
};

/// Returns the byte offset `address` after the swizzle of width `swizzleBytes`.
mlir::Value buildSwizzle(TileBuilder &b, mlir::Value address,
                         int64_t swizzleBytes);

/// Returns the value of `getThreadElement` for every thread.
llvm::SmallVector<Coord> getThreadElements(const Layout &registers,
                                           bool withLane = true);

/// Computes the addresses in a global view of the elements that a thread holds.
class GlobalAddresses {
public:
  GlobalAddresses(ThreadBuilder &b, ViewType view, mlir::ValueRange viewFields,
                  llvm::ArrayRef<mlir::ValueRange> origin,
                  const Layout &registers, unsigned space = kGlobalSpace);

  /// `offset` is the element of thread 0.
  mlir::Value getAddress(Coord offset);
  mlir::Value isInBounds(Coord offset);

private:
  mlir::Value advancePointer(mlir::Value pointer, unsigned dim,
                             mlir::Value count);

  ThreadBuilder &b;
  ViewType view;
  mlir::ValueRange sizes, strides;
  Values coordinates;
  mlir::Value base;
  std::map<int64_t, mlir::Value> outerPointers;
  std::map<std::pair<unsigned, int64_t>, mlir::Value> boundsChecks;
};

/// Returns the `ldmatrix` or `stmatrix` plan for the load or store `op`, if
/// any.
std::optional<MatrixAccess> planMatrixAccess(mlir::Operation *op,
                                             const Target &target);

/// Returns the type of the tile that `op` loads or stores.
mlir::RankedTensorType getAccessedTileType(mlir::Operation *op);

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_ADDRESSING_H
