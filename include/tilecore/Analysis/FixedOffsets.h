//===- FixedOffsets.h - Shared buffers that overlap by lifetime -----------===//

#ifndef TILECORE_ANALYSIS_FIXEDOFFSETS_H
#define TILECORE_ANALYSIS_FIXEDOFFSETS_H

#include "mlir/IR/Builders.h"

namespace tilecore {

/// Holds the byte offset in shared memory of each buffer of a ring or of an
/// allocation. `tile-size-rings` sets it, and inserts the syncs that the
/// overlap of such buffers requires.
inline constexpr llvm::StringLiteral kFixedOffsetsAttrName =
    "tile.fixed_offsets";

/// Returns the fixed offset of buffer `index` of `op`, if it has one.
inline std::optional<int64_t> getFixedOffset(mlir::Operation *op,
                                             size_t index = 0) {
  auto offsets =
      op->getAttrOfType<mlir::DenseI64ArrayAttr>(kFixedOffsetsAttrName);
  if (!offsets || index >= offsets.asArrayRef().size())
    return std::nullopt;
  return offsets[index];
}

inline void setFixedOffsets(mlir::Operation *op,
                            llvm::ArrayRef<int64_t> offsets) {
  op->setAttr(kFixedOffsetsAttrName,
              mlir::Builder(op).getDenseI64ArrayAttr(offsets));
}

} // namespace tilecore

#endif // TILECORE_ANALYSIS_FIXEDOFFSETS_H
