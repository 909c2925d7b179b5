//===- PackBuffers.h - Overlapping shared buffers by lifetime -------------===//

#ifndef TILECORE_TRANSFORMS_MEMORY_PACKBUFFERS_H
#define TILECORE_TRANSFORMS_MEMORY_PACKBUFFERS_H

#include "tilecore/Transforms/Utils.h"

namespace tilecore {

/// If that makes `launch` fit in shared memory, replaces the buffers of each
/// role by aliases of one buffer, in which values with disjoint lifetimes
/// overlap. That costs more syncs. If that is not enough on a target
/// without mbarriers, rings overlap too, and get fixed offsets.
void packBuffers(LaunchOp launch, const Target &target);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_MEMORY_PACKBUFFERS_H
