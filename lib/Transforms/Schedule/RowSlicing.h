//===- RowSlicing.h - The tiles that hold the rows of MMAs ----------------===//

#ifndef TILECORE_TRANSFORMS_SCHEDULE_ROWSLICING_H
#define TILECORE_TRANSFORMS_SCHEDULE_ROWSLICING_H

#include "tilecore/Dialect/TileDialect.h"
#include "llvm/ADT/MapVector.h"

#include <expected>

namespace tilecore {

struct RowSlicing {
  /// The M extent of all MMAs.
  int64_t rowCount = 0;
  /// For each tile that has those rows, the dimension that indexes them.
  llvm::MapVector<mlir::Value, unsigned> dims;
};

/// Returns the tiles to slice, or the reason why the rows of the MMAs of
/// `launch` cannot be computed independently of each other.
std::expected<RowSlicing, std::string> findRowSlicing(LaunchOp launch);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_SCHEDULE_ROWSLICING_H
