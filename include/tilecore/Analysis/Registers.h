//===- Registers.h - The register budget of a tile ------------------------===//

#ifndef TILECORE_ANALYSIS_REGISTERS_H
#define TILECORE_ANALYSIS_REGISTERS_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// Returns the number of registers that a result of `op` may take in a thread.
inline int64_t getRegisterBudget(mlir::Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  return role && role.getRegisters() ? int64_t(*role.getRegisters()) : 256;
}

/// Returns the number of registers of each thread that `tile` takes in
/// `layout`.
inline int64_t countTileRegisters(mlir::OpResult tile, const Layout &layout) {
  // A 64-bit tile is usually an intermediate result of an elementwise chain,
  // whose elements need not be live together unless a region yields them.
  int64_t elementBytes = getElementBytes(getTileType(tile.getType()));
  if (tile.getOwner()->getNumRegions() == 0)
    elementBytes = std::min<int64_t>(elementBytes, 4);
  return layout.getExtent(Axis::Register) * elementBytes / 4;
}

} // namespace tilecore

#endif // TILECORE_ANALYSIS_REGISTERS_H
