//===- Barriers.h - The memory that a barrier orders ----------------------===//

#ifndef TILECORE_ANALYSIS_BARRIERS_H
#define TILECORE_ANALYSIS_BARRIERS_H

#include "llvm/ADT/StringRef.h"

namespace tilecore {

/// Marks a `tile.sync` that needs to order only shared memory, so that global
/// loads can stay in flight across it.
inline constexpr llvm::StringLiteral kSharedOnlyAttrName = "shared_only";

} // namespace tilecore

#endif // TILECORE_ANALYSIS_BARRIERS_H
