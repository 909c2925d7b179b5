//===- ArgumentWrites.cpp - In-place updates of arguments -----------------===//

#include "../Import/UnsupportedOps.h"
#include "FunctionExpander.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace tilecore;

Value FunctionExpander::getWrittenArgument(OpOperand &result) {
  auto argumentIndex = function.getResultAttrOfType<IntegerAttr>(
      result.getOperandNumber(), kWritesAttrName);
  return argumentIndex ? oldBody->getArgument(argumentIndex.getInt()) : Value();
}

/// If `tensor` is a chain of updates of `argument`, and nothing else reads an
/// earlier state, lets them take place in its memory, where later ops read it.
bool FunctionExpander::tryUpdateInPlace(Value tensor, Value argument) {
  SmallVector<Value> chain;
  for (; tensor != argument; tensor = getUpdatedTensor(tensor)) {
    Value previous = getUpdatedTensor(tensor);
    if (!previous || llvm::count_if(previous.getUsers(), [](Operation *user) {
                       return !isa<tensor::DimOp>(user);
                     }) != 1)
      return false;
    chain.push_back(tensor);
  }
  inPlaceUpdates.insert_range(chain);
  plan.materialized.insert_range(chain);
  return true;
}

/// Returns true if a launch that writes `slice` into `argument` could read an
/// element that it or an earlier launch has overwritten.
bool FunctionExpander::readsOverwritten(
    const TensorSlice &slice, Value argument,
    const DenseSet<Value> &overwritten) const {
  // Each value is paired with whether it is read only at the index that is
  // written.
  llvm::SetVector<std::pair<Value, unsigned>> worklist;
  worklist.insert(
      {slice.tensor, sizes.getShape(slice.tensor) == sizes.getShape(argument)});
  for (size_t i = 0; i < worklist.size(); ++i) {
    auto [value, isSameIndex] = worklist[i];
    if (overwritten.contains(value) || (value == argument && !isSameIndex))
      return true;
    Operation *op = value.getDefiningOp();
    if (!op || isMaterialized(value))
      continue;
    for (const ElementUse &use : getElementUses(op))
      worklist.insert(
          {use.tensor, isSameIndex && readsSameElement(value, use.tensor)});
    op->walk([&](Operation *user) {
      for (Value scalar : user->getOperands())
        if (!isa<TensorType>(scalar.getType()) &&
            scalar.getParentBlock() == oldBody)
          worklist.insert({scalar, false});
    });
  }
  return false;
}

/// Writes each (tensor, argument) pair of `updates` in place, through workspace
/// where a launch could read overwritten elements.
void FunctionExpander::writeArguments(
    ArrayRef<std::pair<Value, Value>> updates) {
  SmallVector<std::pair<TensorSlice, Buffer>, 2> writes;
  llvm::SetVector<Value> tensorsToCopy;
  DenseSet<Value> overwritten;
  for (auto [tensor, argument] : updates) {
    SmallVector<TensorSlice> slices = getSlices(tensor);
    if (slices.empty() || isMaterialized(tensor))
      slices = {getFullSlice(tensor)};
    for (const TensorSlice &slice :
         ArrayRef(slices).drop_front(slices[0].tensor == argument)) {
      if (readsOverwritten(slice, argument, overwritten))
        tensorsToCopy.insert(slice.tensor);
      overwritten.insert(argument);
      writes.emplace_back(slice, buffers.at(argument));
    }
  }
  for (Value tensor : tensorsToCopy) {
    Buffer copy = allocate(tensor);
    buildLaunch(getFullSlice(tensor), copy, /*isCopy=*/true);
    buffers[tensor] = copy;
  }
  for (auto &[slice, buffer] : writes)
    buildLaunch(slice, buffer, /*isCopy=*/true);
}
