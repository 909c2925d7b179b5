//===- BufferAccesses.cpp - Accesses through AMD's buffer resources -------===//

#include "BufferAccesses.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;
using namespace tilecore;

// Only some GPUs include the scalar offset in the range check. Both behave the
// same if the total offset within a tile is less than the buffer size, and the
// offset of a masked lane exceeds that size without wrapping.
constexpr int64_t kMaxBytesPerDim = int64_t{1} << 29;
constexpr int64_t kBufferBytes = 2 * kMaxBytesPerDim;
constexpr int64_t kOutOfBoundsOffset = std::numeric_limits<int32_t>::min();
constexpr unsigned kFlatSpace = 0, kResourceSpace = 8;

/// Returns addresses whose bounds checks always pass in `uniformDims`. They
/// refer to `viewFields`, whose sizes this changes.
static GlobalAddresses buildLaneChecks(ThreadBuilder &b, ViewType view,
                                       Values &viewFields,
                                       ArrayRef<ValueRange> origin,
                                       const Layout &registers,
                                       ArrayRef<unsigned> uniformDims) {
  Value zero = b.createI32(0);
  SmallVector<ValueRange> checkedOrigin(origin);
  for (unsigned dim : uniformDims) {
    checkedOrigin[dim] = zero;
    viewFields[1 + dim] = b.createI32(std::numeric_limits<int32_t>::max());
  }
  return {b, view, viewFields, checkedOrigin, registers};
}

/// Returns whether a tile of `shape` at `origin` is inside the view in all of
/// `dims`, and whether it overlaps the view in all of them.
static std::pair<Value, Value> checkTileBounds(ThreadBuilder &b,
                                               ValueRange viewFields,
                                               ArrayRef<ValueRange> origin,
                                               Coord shape,
                                               ArrayRef<unsigned> dims) {
  Value isInside = arith::ConstantIntOp::create(b, 1, 1), overlaps = isInside;
  // The unsigned comparison also rejects negative coordinates.
  auto requireLess = [&](Value &condition, Value lhs, Value rhs) {
    condition = b.apply<arith::AndIOp>(
        b.compare(arith::CmpIPredicate::ult, lhs, rhs), condition);
  };
  for (unsigned dim : dims) {
    int64_t maxOffset =
        dim + 2 < origin.size() ? 0 : shape[dim + 2 - origin.size()] - 1;
    Value first = origin[dim].front(), size = viewFields[1 + dim];
    Value last = b.apply<arith::AddIOp>(first, maxOffset);
    requireLess(isInside, first, size);
    requireLess(isInside, last, size);
    requireLess(overlaps, last, b.apply<arith::AddIOp>(size, maxOffset));
  }
  return {isInside, overlaps};
}

BufferAccesses::BufferAccesses(ThreadBuilder &b, ViewType view,
                               ValueRange viewFields,
                               ArrayRef<ValueRange> origin,
                               const Layout &registers,
                               ArrayRef<unsigned> uniformDims)
    : b(b), laneCheckFields(viewFields),
      addresses(buildLaneChecks(b, view, laneCheckFields, origin, registers,
                                uniformDims)),
      contiguousDim(view.getContiguousTileDim()),
      elementBytes(view.getElementBytes()) {
  Value strideOverflow = arith::ConstantIntOp::create(b, 0, 1);
  std::array<Value, 2> thread = b.getThreadElement(registers);
  threadOffset = b.createI32(0);
  for (unsigned dim : {0, 1}) {
    int64_t size = registers.getShape()[dim];
    byteStrides[dim] = b.createI32(elementBytes);
    if (dim != contiguousDim && size > 1) {
      Value stride = viewFields.take_back(2)[dim];
      Value exceeds =
          b.compare(arith::CmpIPredicate::ugt, stride,
                    arith::ConstantIntOp::create(
                        b, kMaxBytesPerDim / (size * elementBytes), 64));
      strideOverflow = b.apply<arith::OrIOp>(strideOverflow, exceeds);
      byteStrides[dim] = b.apply<arith::MulIOp>(
          b.select(exceeds, b.createI32(0),
                   arith::TruncIOp::create(b, b.getI32Type(), stride)),
          elementBytes);
    }
    threadOffset = b.apply<arith::AddIOp>(
        threadOffset, b.apply<arith::MulIOp>(thread[dim], byteStrides[dim]));
  }
  threadOffset =
      b.select(strideOverflow, b.createI32(kOutOfBoundsOffset), threadOffset);
  for (Value size : viewFields.slice(1, view.getRank()))
    strideOverflow = b.apply<arith::AndIOp>(
        b.compare(arith::CmpIPredicate::ne, size, b.createI32(0)),
        strideOverflow);
  auto [isInside, overlaps] =
      checkTileBounds(b, viewFields, origin, registers.getShape(), uniformDims);
  needsFallback = b.apply<arith::OrIOp>(
      strideOverflow, b.apply<arith::XOrIOp>(isInside, overlaps));
  Value bufferBytes =
      b.select(isInside, arith::ConstantIntOp::create(b, kBufferBytes, 64),
               arith::ConstantIntOp::create(b, 0, 64));
  // LLVM's alias analysis assumes that a load is at the resource's base. In a
  // different address space than the stores' pointers, that base may alias
  // them.
  Value base =
      GlobalAddresses(b, view, viewFields, origin, Layout(), kFlatSpace)
          .getAddress({});
  resource = ROCDL::MakeBufferRsrcOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), kResourceSpace), base,
      /*stride=*/arith::ConstantIntOp::create(b, 0, 16), bufferBytes,
      b.createI32(b.kernel.target.bufferFlags));
}

Values BufferAccesses::getAddressOperands(Coord offset) {
  Value vectorOffset = b.select(addresses.isInBounds(offset), threadOffset,
                                b.createI32(kOutOfBoundsOffset));
  Value scalarOffset = b.createI32(0);
  for (unsigned dim : {0, 1}) {
    // A constant becomes an immediate, and the rest uses a scalar register.
    Value &total = dim == contiguousDim ? vectorOffset : scalarOffset;
    total = b.apply<arith::AddIOp>(
        total, b.apply<arith::MulIOp>(byteStrides[dim], offset[dim]));
  }
  return {resource, vectorOffset, scalarOffset, /*aux=*/b.createI32(0)};
}

Value BufferAccesses::load(Type type, Coord offset) {
  return ROCDL::RawPtrBufferLoadOp::create(b, type, getAddressOperands(offset));
}

void BufferAccesses::store(Value bits, Coord offset) {
  Values operands{bits};
  operands.append(getAddressOperands(offset));
  ROCDL::RawPtrBufferStoreOp::create(b, TypeRange(), operands);
}
