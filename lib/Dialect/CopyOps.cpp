//===- CopyOps.cpp - Asynchronous copies ----------------------------------===//

#include "Verification.h"

#include "tilecore/Layout/Standard.h"

using namespace mlir;
using namespace tilecore;

std::optional<TmaPlan> tilecore::planTma(Type view, ViewType buffer,
                                         int64_t partitionCount) {
  std::optional<unsigned> dim = getViewType(view).getContiguousTileDim();
  if (!dim)
    return std::nullopt;
  return TmaPlan::fromLayout(buffer.getLayout(), *dim, buffer.getElementBytes(),
                             partitionCount);
}

template <typename CopyOp>
static LogicalResult verifyCopy(CopyOp op) {
  ViewType view = getViewType(op.getView().getType());
  ViewType buffer = op.getBuffer().getType();
  bool isTmaLoad = isa<TmaLoadOp>(*op);
  if (isTmaLoad && buffer.hasScaleLayout())
    return verifyAtomAccess(op, view, op.getOrigin(), Coord(buffer.getShape()),
                            buffer.getElementType());
  Type element = buffer.getElementType();
  if (isTmaLoad && element.isTF32())
    element = Float32Type::get(op.getContext());
  if (failed(verifyAccess(op, view, op.getOrigin(), Coord(buffer.getShape()),
                          element)))
    return failure();
  if (std::optional<TmaPlan> plan = planTma(view, buffer);
      isTmaLoad && plan && plan->packing == TmaPlan::Packing::SpreadFp4)
    return success();
  std::optional<unsigned> dim = view.getContiguousTileDim();
  if (!dim || buffer.getLayout().getMemoryVectorWidth(*dim) *
                      buffer.getElementBytes() % kVectorBytes !=
                  0)
    return op.emitOpError("'buffer' must have 16-byte vectors along the "
                          "contiguous dimension of 'view', but 'buffer' is ")
           << buffer << " and 'view' is " << view;
  if (!isa<AsyncCopyOp>(*op) && !planTma(view, buffer))
    return op.emitOpError("cannot divide ")
           << buffer << " into TMA boxes; use the default layout";
  return success();
}

LogicalResult TmaLoadOp::verify() {
  if (getMulticast() && getMulticastPairs())
    return emitOpError(
        "'multicast' and 'multicast_pairs' are mutually exclusive");
  return verifyCopy(*this);
}

bool TmaStoreOp::canPartitionRows(int64_t count) {
  std::optional<TmaPlan> plan =
      planTma(getView().getType(), getBuffer().getType(), count);
  return plan && plan->partitionStep[1] == 0;
}

// Stored bytecode has one optional attribute for this op, which is `each_warp`.
// With any other property, it is a dictionary of all of them.
void TmaStoreOp::writeProperties(DialectBytecodeWriter &writer) {
  writer.writeOptionalAttribute(getAdd() ? (*this)->getPropertiesAsAttribute()
                                         : getEachWarpAttr());
}

LogicalResult TmaStoreOp::readProperties(DialectBytecodeReader &reader,
                                         OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  Attribute stored;
  if (failed(reader.readOptionalAttribute(stored)))
    return failure();
  if (isa_and_present<UnitAttr>(stored)) {
    properties.each_warp = cast<UnitAttr>(stored);
    return success();
  }
  return stored ? setPropertiesFromAttr(properties, stored,
                                        [&] { return reader.emitError(); })
                : success();
}

LogicalResult TmaStoreOp::verify() {
  if (Type element = getBuffer().getType().getElementType();
      getAdd() && !isa<Float16Type, BFloat16Type, Float32Type>(element) &&
      !element.isInteger(32))
    return emitOpError("'add' requires elements of f16, bf16, f32 or i32, but "
                       "they are ")
           << element;
  return verifyCopy(*this);
}

LogicalResult AsyncCopyOp::verify() { return verifyCopy(*this); }
