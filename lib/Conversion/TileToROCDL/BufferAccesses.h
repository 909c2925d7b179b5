//===- BufferAccesses.h - Accesses through AMD's buffer resources ---------===//

#ifndef TILECORE_CONVERSION_TILETOROCDL_BUFFERACCESSES_H
#define TILECORE_CONVERSION_TILETOROCDL_BUFFERACCESSES_H

#include "../TileToThreads/Addressing.h"

namespace tilecore {

/// Accesses a tile of a global view at 32-bit offsets from its origin. This
/// needs one register for all addresses, and no branch at the bounds of the
/// view.
class BufferAccesses {
public:
  /// The bounds of the view's dimensions `uniformDims` are checked once for the
  /// whole tile, with scalar instructions, and the others for each lane.
  BufferAccesses(ThreadBuilder &b, ViewType view, mlir::ValueRange viewFields,
                 llvm::ArrayRef<mlir::ValueRange> origin,
                 const Layout &registers,
                 llvm::ArrayRef<unsigned> uniformDims = {});

  /// `offset` is the element of thread 0. Returns zeros outside the view.
  mlir::Value load(mlir::Type type, Coord offset);
  /// Does nothing outside the view.
  void store(mlir::Value bits, Coord offset);
  /// Returns a condition that is true if the strides of a non-empty view
  /// overflow the 32-bit offsets, or the tile crosses a bound in `uniformDims`.
  /// All accesses are then outside the view.
  mlir::Value getFallbackCondition() const { return needsFallback; }

private:
  /// Returns the resource, the offsets and the cache policy of an access.
  Values getAddressOperands(Coord offset);

  ThreadBuilder &b;
  Values laneCheckFields;
  GlobalAddresses addresses;
  std::optional<unsigned> contiguousDim;
  int64_t elementBytes;
  /// The row and column strides in bytes.
  std::array<mlir::Value, 2> byteStrides;
  mlir::Value needsFallback, resource, threadOffset;
};

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOROCDL_BUFFERACCESSES_H
