//===- SplitReductions.h - Reductions and scans across warps --------------===//

#ifndef TILECORE_TRANSFORMS_LAYOUT_SPLITREDUCTIONS_H
#define TILECORE_TRANSFORMS_LAYOUT_SPLITREDUCTIONS_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// Splits each reduction and scan of `launch` into steps within a warp, with
/// layout conversions between them.
void splitReductionsAcrossWarps(LaunchOp launch, const Target &target);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_LAYOUT_SPLITREDUCTIONS_H
