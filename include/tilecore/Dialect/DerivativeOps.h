//===- DerivativeOps.h - Derivatives of scalar functions ------------------===//

#ifndef TILECORE_DIALECT_DERIVATIVEOPS_H
#define TILECORE_DIALECT_DERIVATIVEOPS_H

#include "tilecore/Dialect/TileDialect.h"

#define GET_OP_CLASSES
#include "tilecore/Dialect/DerivativeOps.h.inc"

#endif // TILECORE_DIALECT_DERIVATIVEOPS_H
