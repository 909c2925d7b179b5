//===- OperandLayouts.h - Shared memory layouts of MMA operands -----------===//

#ifndef TILECORE_TRANSFORMS_SELECT_OPERANDLAYOUTS_H
#define TILECORE_TRANSFORMS_SELECT_OPERANDLAYOUTS_H

#include "tilecore/Target/Target.h"

namespace tilecore {

/// A tile that threads store to shared memory and load as fragments.
struct OperandTile {
  /// Returns the extent along M or N.
  int64_t getRowCount() const { return shape[1 - kDim]; }

  Coord shape;
  unsigned kDim = 0;
  int64_t elementBytes = 0;
  /// Whether padding may replace the swizzle. That takes slightly more memory,
  /// but all accesses of a thread are then at constant offsets from one
  /// address.
  bool allowsPadding = false;
};

/// Returns a layout of `tile`, contiguous along K, from which the
/// fragments of `atom` load without bank conflicts.
Layout getKMajorOperandLayout(const OperandTile &tile, const Atom &atom);

/// Returns such a layout for a tile that threads transpose as they store it.
/// A lane loads `vectorBytes` of it at a time.
Layout getTransposedOperandLayout(const OperandTile &tile, const Atom &atom,
                                  int64_t vectorBytes);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_SELECT_OPERANDLAYOUTS_H
