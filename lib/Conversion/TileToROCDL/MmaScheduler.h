//===- MmaScheduler.h - Interleaving MMAs with memory instructions --------===//

#ifndef TILECORE_CONVERSION_TILETOROCDL_MMASCHEDULER_H
#define TILECORE_CONVERSION_TILETOROCDL_MMASCHEDULER_H

#include "mlir/IR/Block.h"
#include "tilecore/Target/Target.h"

namespace tilecore {

/// Orders the MMAs of `block`, which is per-thread code, among its memory
/// instructions, and fixes that order with scheduling barriers.
void scheduleMmas(mlir::Block &block, const Target &target);

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOROCDL_MMASCHEDULER_H
