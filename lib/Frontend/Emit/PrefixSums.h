//===- PrefixSums.h - Prefix sums of a row of integers --------------------===//

#ifndef TILECORE_FRONTEND_EMIT_PREFIXSUMS_H
#define TILECORE_FRONTEND_EMIT_PREFIXSUMS_H

#include "tilecore/Dialect/ExprValue.h"

namespace tilecore {

/// Returns the inclusive prefix sums of the i32 `row`.
inline ExprValue buildPrefixSums(TileBuilder &b, ExprValue row) {
  auto scan = ScanOp::create(b, row.getType(), mlir::ValueRange{row}, 1,
                             mlir::IntegerAttr());
  mlir::OpBuilder::InsertionGuard guard(b);
  mlir::Type type = b.getI32Type();
  mlir::Block *combiner = b.createBlock(&scan.getCombiner(), {}, {type, type},
                                        {b.getLoc(), b.getLoc()});
  YieldOp::create(b, b.apply<mlir::arith::AddIOp>(combiner->getArgument(0),
                                                  combiner->getArgument(1)));
  return {b, scan.getResult(0)};
}

} // namespace tilecore

#endif // TILECORE_FRONTEND_EMIT_PREFIXSUMS_H
