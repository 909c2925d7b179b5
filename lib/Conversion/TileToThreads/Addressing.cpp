//===- Addressing.cpp - Per-thread addresses in a view --------------------===//

#include "Addressing.h"

#include "tilecore/Analysis/Accesses.h"

using namespace mlir;
using namespace tilecore;

SmallVector<Coord> tilecore::getThreadElements(const Layout &registers,
                                               bool withLane) {
  SmallVector<Coord> elements;
  for (int64_t warp : llvm::seq(registers.getExtent(Axis::Warp)))
    for (int64_t lane :
         llvm::seq(withLane ? registers.getExtent(Axis::Lane) : 1))
      elements.push_back(registers.getElementAt({Axis::Warp, warp}) +
                         registers.getElementAt({Axis::Lane, lane}));
  return elements;
}

Value tilecore::buildSwizzle(TileBuilder &b, Value address,
                             int64_t swizzleBytes) {
  if (swizzleBytes == 0)
    return address;
  return b.apply<arith::XOrIOp>(
      address, b.apply<arith::AndIOp>(b.apply<arith::ShRUIOp>(address, 3),
                                      swizzleBytes - 16));
}

SharedAddresses::SharedAddresses(ThreadBuilder &b, ViewType view, Value base,
                                 std::array<Value, 2> thread,
                                 ArrayRef<Coord> elements)
    : b(b), view(view), base(base), thread(thread) {
  for (unsigned dim : {0, 1}) {
    for (Coord element : elements)
      threadCoordinates[dim].push_back(element[dim]);
    llvm::sort(threadCoordinates[dim]);
    threadCoordinates[dim].erase(llvm::unique(threadCoordinates[dim]),
                                 threadCoordinates[dim].end());
    int64_t maxOffset = 0;
    for (int64_t threadCoordinate : threadCoordinates[dim])
      maxOffset =
          std::max(maxOffset, view.getLayout().locateElement(Coord::along(
                                  dim, threadCoordinate))[Axis::Offset] *
                                  view.getElementBytes() % 16);
    maxOffsetInVector += maxOffset;
  }
  for (Coord element : elements)
    threadBits |= view.getLayout().locateElement(element)[Axis::Offset] *
                  view.getElementBytes();
}

SharedAddresses::SharedAddresses(ThreadBuilder &b, ViewType view, Value base,
                                 const Layout &registers)
    : SharedAddresses(b, view, base, b.getThreadElement(registers),
                      getThreadElements(registers)) {}

/// Returns true if adding `offset` to a thread's coordinate in `dim` never
/// carries between modes.
bool SharedAddresses::isCarryFree(unsigned dim, int64_t offset) const {
  auto getOffset = [&](int64_t coordinate) {
    return view.getLayout().locateElement(
        Coord::along(dim, coordinate))[Axis::Offset];
  };
  return llvm::all_of(threadCoordinates[dim], [&](int64_t threadCoordinate) {
    return getOffset(threadCoordinate + offset) ==
           getOffset(threadCoordinate) + getOffset(offset);
  });
}

Value SharedAddresses::getAddress(Coord offset) {
  const Layout &layout = view.getLayout();
  Coord carried;
  for (unsigned dim : {0, 1})
    carried[dim] = isCarryFree(dim, offset[dim]) ? 0 : offset[dim];
  // Whole periods of the swizzle can be an instruction's immediate offset.
  int64_t bytes = layout.locateElement(offset - carried)[Axis::Offset] *
                  view.getElementBytes();
  int64_t swizzle = layout.getSwizzleBytes();
  int64_t swizzled = swizzle == 0 ? 0 : bytes % (8 * swizzle);
  // So can an offset that keeps every thread within its 16-byte unit.
  bool carries = carried[0] != 0 || carried[1] != 0;
  if (!carries && maxOffsetInVector + swizzled % 16 < 16)
    swizzled -= swizzled % 16;

  Value &pointer = pointers[{carried, swizzled}];
  if (!pointer && swizzled != 0 && !carries && (swizzled & threadBits) == 0) {
    // The swizzle is linear over bits, and buffers are aligned to its period.
    // One address per slot therefore stays in a register, instead of one per
    // offset.
    Value first = LLVM::PtrToIntOp::create(b, b.getI32Type(), getAddress({}));
    pointer = LLVM::IntToPtrOp::create(
        b, base.getType(),
        b.apply<arith::XOrIOp>(first,
                               swizzled ^ (swizzled >> 3 & (swizzle - 16))));
  }
  if (!pointer) {
    auto locateDim = [&](unsigned dim) {
      return b.getAxisOffset(layout, dim, Axis::Offset,
                             b.apply<arith::AddIOp>(thread[dim], carried[dim]));
    };
    Value rows = locateDim(0);
    Value address = b.apply<arith::AddIOp>(
        b.apply<arith::MulIOp>(b.apply<arith::AddIOp>(rows, locateDim(1)),
                               view.getElementBytes()),
        swizzled);
    pointer = b.addBytes(base, buildSwizzle(b, address, swizzle));
  }
  return b.addBytes(pointer, bytes - swizzled);
}

GlobalAddresses::GlobalAddresses(ThreadBuilder &b, ViewType view,
                                 ValueRange viewFields,
                                 ArrayRef<ValueRange> origin,
                                 const Layout &registers, unsigned space)
    : b(b), view(view), sizes(viewFields.slice(1, view.getRank())),
      strides(viewFields.take_back(view.getRank())) {
  for (ValueRange coordinate : origin)
    coordinates.push_back(coordinate.front());
  std::array<Value, 2> thread = b.getThreadElement(registers);
  for (auto [to, threadCoordinate] :
       llvm::zip(llvm::reverse(coordinates), llvm::reverse(thread)))
    to = b.apply<arith::AddIOp>(to, threadCoordinate);
  base = LLVM::IntToPtrOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), space), viewFields.front());
  for (auto [dim, coordinate] : llvm::enumerate(coordinates))
    base = advancePointer(base, dim, coordinate);
}

Value GlobalAddresses::advancePointer(Value pointer, unsigned dim,
                                      Value count) {
  if (matchPattern(count, m_Zero()))
    return pointer;
  Value elements = b.createOrFold<arith::ExtSIOp>(b.getI64Type(), count);
  if (dim != view.getContiguousDim())
    elements = b.apply<arith::MulIOp>(elements, strides[dim]);
  return b.addBytes(pointer,
                    b.apply<arith::MulIOp>(elements, view.getElementBytes()));
}

Value GlobalAddresses::getAddress(Coord offset) {
  unsigned inner = view.getContiguousTileDim().value_or(1);
  auto getViewDim = [&](unsigned tileDim) {
    return view.getRank() + tileDim - 2;
  };
  Value &outerPointer = outerPointers[offset[1 - inner]];
  if (!outerPointer)
    outerPointer = advancePointer(base, getViewDim(1 - inner),
                                  b.createI32(offset[1 - inner]));
  return advancePointer(outerPointer, getViewDim(inner),
                        b.createI32(offset[inner]));
}

Value GlobalAddresses::isInBounds(Coord offset) {
  Value allInBounds;
  for (unsigned dim : llvm::seq(view.getRank())) {
    int64_t delta =
        dim + 2 < view.getRank() ? 0 : offset[dim + 2 - view.getRank()];
    Value &inBounds = boundsChecks[{dim, delta}];
    // The unsigned comparison also rejects negative coordinates.
    if (!inBounds)
      inBounds = b.compare(arith::CmpIPredicate::ult,
                           b.apply<arith::AddIOp>(coordinates[dim], delta),
                           sizes[dim]);
    allInBounds =
        allInBounds ? b.apply<arith::AndIOp>(allInBounds, inBounds) : inBounds;
  }
  return allInBounds;
}

RankedTensorType tilecore::getAccessedTileType(Operation *op) {
  return getTileType(getAccesses(op).front().tile.getType());
}

std::optional<MatrixAccess> tilecore::planMatrixAccess(Operation *op,
                                                       const Target &target) {
  Access access = getAccesses(op).front();
  ViewType view = access.getType();
  const Layout &registers = *getLayout(getAccessedTileType(op));
  if (!view.isShared() || !getConstantOrigin(access.origin) ||
      (access.isWrite ? !target.usesStmatrix || !registers.getReplicas().empty()
                      : !target.usesLdmatrix))
    return std::nullopt;
  return planMatrixAccess(registers, view.getLayout(),
                          *getConstantOrigin(access.origin),
                          view.getElementBytes());
}
