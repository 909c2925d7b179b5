//===- ScaleOffset.h - MMAs whose scales start within an atom -------------===//

#ifndef TILECORE_DIALECT_SCALEOFFSET_H
#define TILECORE_DIALECT_SCALEOFFSET_H

#include "tilecore/Dialect/TileDialect.h"
#include "tilecore/Layout/Standard.h"

namespace tilecore {

/// Marks a `tile.umma` whose B's scales start half an atom into their buffer.
inline constexpr llvm::StringLiteral kScaleOffsetAttrName = "tile.scale_offset";

/// The rows of half an atom: the granularity of the MMA's address of scales.
inline constexpr int64_t kHalfAtomRows = kScaleAtomRows / 2;

/// Returns the row of the buffer of B's scales that holds those of B's first
/// column.
inline int64_t getFirstScaleRow(mlir::Operation *mma) {
  return mma->hasAttr(kScaleOffsetAttrName) ? kHalfAtomRows : 0;
}

} // namespace tilecore

#endif // TILECORE_DIALECT_SCALEOFFSET_H
