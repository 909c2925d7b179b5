//===- IndexVectors.h - Vectors within tiles of indices -------------------===//

#ifndef TILECORE_LIB_ANALYSIS_INDEXVECTORS_H
#define TILECORE_LIB_ANALYSIS_INDEXVECTORS_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// Returns true if, provably, every aligned group of `width` columns of the
/// indexed `access` is an aligned vector in memory.
bool addressesVectors(const Access &access, int64_t width);

} // namespace tilecore

#endif // TILECORE_LIB_ANALYSIS_INDEXVECTORS_H
