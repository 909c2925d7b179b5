//===- SpeculateSoftmax.h - Softmax steps with an unchanged maximum -------===//

#ifndef TILECORE_TRANSFORMS_LOWER_SPECULATESOFTMAX_H
#define TILECORE_TRANSFORMS_LOWER_SPECULATESOFTMAX_H

#include "tilecore/Transforms/Utils.h"

namespace tilecore {

/// Makes each expanded lazy softmax step of `launch` compute its probabilities
/// from the previous maximum, and run in full only in warps where that may be
/// wrong. Tiles must have layouts, and barriers must have been inserted.
void speculateSoftmaxSteps(LaunchOp launch);

} // namespace tilecore

#endif // TILECORE_TRANSFORMS_LOWER_SPECULATESOFTMAX_H
