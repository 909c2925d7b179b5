//===- Lookahead.h - Waits that leave their slot in the ring --------------===//

#ifndef TILECORE_DIALECT_LOOKAHEAD_H
#define TILECORE_DIALECT_LOOKAHEAD_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// Marks a `tile.wait` that only reads a slot, which a later wait consumes: its
/// release does not free the slot. The value, 0 or 1, is the number of slots
/// that are consumed before that one. MMAs of two stages then share a slot.
inline constexpr llvm::StringLiteral kLookaheadAttrName = "tile.lookahead";

inline std::optional<int64_t> getLookahead(mlir::Operation *wait) {
  auto distance = wait->getAttrOfType<mlir::IntegerAttr>(kLookaheadAttrName);
  return distance ? std::optional<int64_t>(!distance.getValue().isZero())
                  : std::nullopt;
}

inline void setLookahead(mlir::Operation *wait, int64_t distance) {
  wait->setAttr(kLookaheadAttrName,
                mlir::Builder(wait).getI64IntegerAttr(distance));
}

} // namespace tilecore

#endif // TILECORE_DIALECT_LOOKAHEAD_H
