//===- AlignedViews.h - Aligned copies of views ---------------------------===//

#ifndef TILECORE_TRANSFORMS_ALIGNEDVIEWS_H
#define TILECORE_TRANSFORMS_ALIGNEDVIEWS_H

#include "tilecore/Dialect/TileBuilder.h"

namespace tilecore {

/// On the host, returns `view` if it is aligned to 16 bytes and contiguous in
/// its last dimension. Otherwise returns such a copy, padded with zeros.
mlir::Value buildAlignedView(TileBuilder &b, mlir::Value view);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_ALIGNEDVIEWS_H
