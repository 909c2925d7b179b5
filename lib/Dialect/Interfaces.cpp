//===- Interfaces.cpp - Op interfaces of the tile dialect -----------------===//

#include "tilecore/Dialect/TileDialect.h"

#include "tilecore/Layout/Standard.h"

using namespace mlir;
using namespace tilecore;

#include "tilecore/Dialect/Interfaces.cpp.inc"

using Accesses = SmallVector<Access, 3>;

ViewType Access::getType() const { return getViewType(getView().getType()); }

/// Returns the extent that `scaleShape` block scales have in a global view of
/// scale atoms.
static Coord getScaleAtomExtent(Coord scaleShape) {
  return {scaleShape[1] / kScaleAtomColumns, kScaleAtomBytes};
}

/// Returns an access to all of the buffer or descriptor `operand`.
static Access getBufferAccess(OpOperand &operand, bool isWrite, bool isAsync) {
  return {.operand = &operand,
          .shape = Coord(getViewType(operand.get().getType()).getShape()),
          .isWrite = isWrite,
          .isAsync = isAsync};
}

/// Returns the access of `copy` to its buffer, and then to its global view.
template <typename CopyOp>
static Accesses getCopyAccesses(CopyOp copy, bool writesGlobal, bool isAsync) {
  Access buffer =
      getBufferAccess(copy.getBufferMutable(), !writesGlobal, isAsync);
  return {buffer,
          {.operand = &copy.getViewMutable(),
           .origin = copy.getOrigin(),
           .shape = buffer.getType().hasScaleLayout()
                        ? getScaleAtomExtent(buffer.shape)
                        : buffer.shape,
           .isWrite = writesGlobal,
           .isAsync = isAsync}};
}

/// Returns an access for each operand of `mma` in shared or tensor memory.
static Accesses getMmaAccesses(MmaOpInterface mma) {
  Accesses accesses;
  for (OpOperand &operand : mma->getOpOperands())
    if (getViewType(operand.get().getType()))
      accesses.push_back(
          getBufferAccess(operand, /*isWrite=*/&operand == &mma.getAccMutable(),
                          /*isAsync=*/true));
  return accesses;
}

Accesses LoadOp::getAccesses() {
  return {{.operand = &getViewMutable(),
           .origin = getOrigin(),
           .shape = getTileShape(getResult()),
           .tile = getResult()}};
}

Accesses StoreOp::getAccesses() {
  return {{.operand = &getViewMutable(),
           .origin = getOrigin(),
           .shape = getTileShape(getValue()),
           .tile = getValue(),
           .isWrite = true}};
}

/// Returns the access of `op` to `elements`, a tile or a scalar.
template <typename OpT>
static Accesses getIndexedAccess(OpT op, Value elements, bool isWrite,
                                 bool isAtomic = false) {
  bool isTile = isTileType(elements.getType());
  return {{.operand = &op.getViewMutable(),
           .shape = isTile ? getTileShape(elements) : Coord(1, 1),
           .tile = isTile ? elements : Value(),
           .isWrite = isWrite,
           .isAtomic = isAtomic,
           .indices = op.getIndices()}};
}

Accesses GatherOp::getAccesses() {
  return getIndexedAccess(*this, getResult(), /*isWrite=*/false);
}

Accesses ScatterOp::getAccesses() {
  return getIndexedAccess(*this, getValue(), /*isWrite=*/true);
}

Accesses AtomicOp::getAccesses() {
  return {{.operand = &getViewMutable(),
           .origin = getOrigin(),
           .shape = getTileShape(getValue()),
           .tile = getValue(),
           .isWrite = true,
           .isAtomic = true}};
}

Accesses AtomicAtOp::getAccesses() {
  return getIndexedAccess(*this, getValue(), /*isWrite=*/true,
                          /*isAtomic=*/true);
}

Accesses PollOp::getAccesses() {
  return getIndexedAccess(*this, getMinimum(), /*isWrite=*/false,
                          /*isAtomic=*/true);
}

Accesses LoadScalesOp::getAccesses() {
  return {{.operand = &getViewMutable(),
           .origin = getOrigin(),
           .shape = getScaleAtomExtent(getTileShape(getResult()))}};
}

Accesses CopyScalesOp::getAccesses() {
  return {
      getBufferAccess(getSourceMutable(), /*isWrite=*/false, /*isAsync=*/true),
      getBufferAccess(getDestinationMutable(), /*isWrite=*/true,
                      /*isAsync=*/true)};
}

Accesses AsyncCopyOp::getAccesses() {
  return getCopyAccesses(*this, /*writesGlobal=*/false, /*isAsync=*/false);
}

Accesses TmaLoadOp::getAccesses() {
  return getCopyAccesses(*this, /*writesGlobal=*/false, /*isAsync=*/true);
}

Accesses TmaStoreOp::getAccesses() {
  Accesses accesses =
      getCopyAccesses(*this, /*writesGlobal=*/true, /*isAsync=*/true);
  accesses.back().isAtomic = getAdd();
  return accesses;
}

Accesses WgmmaOp::getAccesses() { return getMmaAccesses(*this); }
Accesses UmmaOp::getAccesses() { return getMmaAccesses(*this); }
