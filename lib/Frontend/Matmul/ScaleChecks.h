//===- ScaleChecks.h - Validation and padding of block scales -------------===//

#ifndef TILECORE_FRONTEND_MATMUL_SCALECHECKS_H
#define TILECORE_FRONTEND_MATMUL_SCALECHECKS_H

#include "ScaledMatmul.h"
#include "tilecore/Target/TileConfigs.h"

namespace tilecore {

/// Returns the views from which `op` reads its two scales, or null for an
/// absent scale. The atoms of a batch are merged into the first dimension.
/// Builds the launches that reject scales which `target` cannot apply, and that
/// clear the padding of packed scales. `forcedTile` may be empty.
std::array<mlir::Value, 2> prepareScales(TileBuilder &b, ExpansionHost &host,
                                         ScaledMatmulLike op,
                                         const Target &target,
                                         const TileConfig &forcedTile);

/// If the MMA for `tile` ignores the signs of packed scales, asserts that they
/// have none. `b` must be in the body of the matmul's tile loop, where the
/// threads that wait for the accumulator are idle.
void assertScaleSigns(TileBuilder &b, const ScaledTile &tile, int64_t tileK);

} // namespace tilecore

#endif // TILECORE_FRONTEND_MATMUL_SCALECHECKS_H
