//===- TileDialect.h - The tile dialect -----------------------------------===//

#ifndef TILECORE_DIALECT_TILEDIALECT_H
#define TILECORE_DIALECT_TILEDIALECT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "tilecore/Layout/Layout.h"
#include "tilecore/Target/Descriptors.h"
#include "tilecore/Target/Tiling.h"

namespace tilecore {

/// The maximum element count of a tile: several times the register capacity.
inline constexpr int64_t kMaxTileElements = 1 << 18;

/// Marks a kernel whose launch had `dependent_launch = false`.
inline constexpr llvm::StringLiteral kNoDependentLaunchAttrName =
    "tile.no_dependent_launch";

/// The nested module that holds the outlined kernels.
inline constexpr llvm::StringLiteral kKernelModuleName = "kernels";

/// Marks an mbarrier arrival or wait that orders writes across the cluster.
inline constexpr llvm::StringLiteral kClusterScopeAttrName =
    "tile.cluster_scope";

/// Returns true if `type` is a tensor that can be a tile.
bool isTileType(mlir::Type type);
/// Returns the tile type that a tile or a pending accumulator holds; null for
/// other types.
mlir::RankedTensorType getTileType(mlir::Type type);
/// Returns the shape of a tile or a pending accumulator.
inline Coord getTileShape(mlir::Value tile) {
  return Coord(getTileType(tile.getType()).getShape());
}
/// Returns the layout of a tile or a pending accumulator; null if it has none
/// yet.
const Layout *getLayout(mlir::Type type);
/// Returns the tile or pending accumulator `type` with `layout`.
mlir::Type cloneWithLayout(mlir::Type type, const Layout &layout);
/// Returns the size in memory of one element of `type`.
int64_t getElementBytes(mlir::Type type);
/// Returns true if `element` is an 8-bit float or tf32, which kernels move,
/// convert and multiply, but do no arithmetic on.
bool isStorageOnlyFloat(mlir::Type element);

} // namespace tilecore

#include "tilecore/Dialect/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "tilecore/Dialect/Attributes.h.inc"

#include "tilecore/Dialect/TileDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "tilecore/Dialect/Types.h.inc"

namespace tilecore {

/// Returns the view type of a view, a descriptor or a tensor map, or null.
ViewType getViewType(mlir::Type type);
/// Returns the format of an MMA's `operand`, given its accumulator `acc`. Each
/// is an element type or a container type.
std::optional<Format> getFormat(mlir::Type operand, mlir::Type acc);
/// Returns the MMA table's key for one scale of element type `scale` per
/// `blockSize` elements along K.
BlockScale getBlockScale(mlir::Type scale, int64_t blockSize);

/// A region of a view that an op reads or writes.
struct Access {
  mlir::OpOperand *operand = nullptr;
  /// The coordinates of the first element. Empty if any element of the view may
  /// be accessed.
  mlir::ValueRange origin;
  Coord shape;
  /// The register tile that the threads move element for element to or from the
  /// view, or null.
  mlir::Value tile;
  bool isWrite = false;
  /// Whether the access is in the async proxy (TMA or an MMA) rather than made
  /// by a thread.
  bool isAsync = false;
  /// Whether it is an atomic update, which is a write, or an atomic read.
  bool isAtomic = false;
  /// The coordinates of each element, as scalars and tiles of `shape`, if those
  /// are independent, as in a gather. `origin` is then empty.
  mlir::ValueRange indices;

  bool isIndexed() const { return !indices.empty(); }
  mlir::Operation *getOp() const { return operand->getOwner(); }
  mlir::Value getView() const { return operand->get(); }
  ViewType getType() const;
};

} // namespace tilecore

#include "tilecore/Dialect/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "tilecore/Dialect/Ops.h.inc"

namespace tilecore {

/// Returns the coordinates of `origin` if it is constant, as in shared and
/// tensor memory.
std::optional<Coord> getConstantOrigin(mlir::ValueRange origin);
/// Returns the plan for a TMA copy between `buffer` and `view`, divided into
/// `partitionCount` equal partitions.
std::optional<TmaPlan> planTma(mlir::Type view, ViewType buffer,
                               int64_t partitionCount = 1);

} // namespace tilecore

#endif // TILECORE_DIALECT_TILEDIALECT_H
