//===- GroupedOps.h - Reference semantics of grouped matmuls --------------===//

#ifndef TILECORE_LIB_INTERPRETER_GROUPEDOPS_H
#define TILECORE_LIB_INTERPRETER_GROUPEDOPS_H

#include "Frame.h"

namespace tilecore::interpreter {

/// Returns false, having done nothing, unless `op` is a grouped matmul.
bool runGroupedOp(Frame &frame, mlir::Operation *op);

} // namespace tilecore::interpreter

#endif // TILECORE_LIB_INTERPRETER_GROUPEDOPS_H
