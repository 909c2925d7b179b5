//===- EvictionLimit.h - Bounding the register allocator's time -----------===//

#ifndef TILECORE_COMPILER_EVICTIONLIMIT_H
#define TILECORE_COMPILER_EVICTIONLIMIT_H

#include "llvm/IR/LegacyPassManager.h"

namespace tilecore {

/// Limits the eviction searches of the greedy register allocator for each
/// function. It must precede the code generator's passes in `passes`, and
/// affects no other pass manager.
void addEvictionLimit(llvm::legacy::PassManager &passes);

} // namespace tilecore

#endif // TILECORE_COMPILER_EVICTIONLIMIT_H
