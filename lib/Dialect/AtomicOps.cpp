//===- AtomicOps.cpp - Atomic updates and dependences between blocks ------===//

#include "Verification.h"

using namespace mlir;
using namespace tilecore;

static LogicalResult verifyUpdate(AtomicOpInterface op) {
  Type type = op.getValue().getType(), element = getElementTypeOrSelf(type);
  AtomicKind kind = op.getKind();
  bool isSupported = element.isInteger(32) || element.isInteger(64);
  StringRef supportedTypes = "i32 or i64";
  if (kind == AtomicKind::Add) {
    isSupported |= isa<FloatType>(element) && !isStorageOnlyFloat(element);
    supportedTypes = "i32, i64, f16, bf16, f32 or f64";
  } else if (llvm::is_contained({AtomicKind::Min, AtomicKind::Max,
                                 AtomicKind::Exchange,
                                 AtomicKind::CompareExchange},
                                kind)) {
    isSupported |= element.isF32() || element.isF64();
    supportedTypes = "i32, i64, f32 or f64";
  }
  if (!isSupported)
    return op->emitOpError("'")
           << stringifyAtomicKind(kind) << "' requires elements of "
           << supportedTypes << ", but they are " << element;
  Value expected = op.getExpected();
  if (bool(expected) != (kind == AtomicKind::CompareExchange))
    return op->emitOpError("must have 'expected' if and only if its kind is "
                           "'compare_exchange', but the kind is '")
           << stringifyAtomicKind(kind) << "'";
  if (expected && expected.getType() != type)
    return op->emitOpError("'expected' must have the type of 'value', ")
           << type << ", but is " << expected.getType();
  return success();
}

LogicalResult AtomicOp::verify() {
  if (failed(verifyAccess(*this, getView().getType(), getOrigin(),
                          Coord(getType().getShape()),
                          getType().getElementType())))
    return failure();
  return verifyUpdate(*this);
}

LogicalResult AtomicAtOp::verify() {
  if (failed(verifyIndexedAccess(*this, getView().getType(), getIndices(),
                                 getType())))
    return failure();
  return verifyUpdate(*this);
}

LogicalResult PollOp::verify() {
  return verifyIndexedAccess(*this, getView().getType(), getIndices(),
                             getMinimum().getType());
}
