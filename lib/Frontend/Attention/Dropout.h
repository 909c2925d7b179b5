//===- Dropout.h - The dropout mask of attention --------------------------===//

#ifndef TILECORE_FRONTEND_ATTENTION_DROPOUT_H
#define TILECORE_FRONTEND_ATTENTION_DROPOUT_H

#include "Attention.h"

namespace tilecore {

/// Returns where the `dropout` of `op` keeps a probability. The indices are
/// scalars, rows or columns.
ExprValue buildDropoutMask(TileBuilder &b, AttentionOp op, ExpansionHost &host,
                           ExprValue batch, ExprValue head, ExprValue query,
                           ExprValue key);

/// Returns the factor of the probabilities that are kept: 1 without `dropout`,
/// and 0 if none is kept.
double getDropoutScale(AttentionOp op);

} // namespace tilecore

#endif // TILECORE_FRONTEND_ATTENTION_DROPOUT_H
