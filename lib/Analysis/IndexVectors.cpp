//===- IndexVectors.cpp - Vectors within tiles of indices -----------------===//

#include "IndexVectors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "tilecore/Analysis/Accesses.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// Classifies tiles by their values within each aligned group of columns.
class ColumnGroups {
public:
  explicit ColumnGroups(int64_t width) : width(width) {}

  /// Returns true if the elements of each group are equal.
  bool isUniform(Value value);
  /// Returns true if each group counts up from a multiple of its width.
  bool isConsecutive(Value value);

private:
  int64_t width;
  DenseMap<Value, bool> uniformValues;
};
} // namespace

/// Returns the number of columns of `broadcast` for each column of its source.
static int64_t getColumnFactor(BroadcastOp broadcast) {
  return getTileShape(broadcast)[1] / getTileShape(broadcast.getSource())[1];
}

bool ColumnGroups::isUniform(Value value) {
  if (auto cached = uniformValues.find(value); cached != uniformValues.end())
    return cached->second;
  Operation *op = value.getDefiningOp();
  bool result = false;
  if (!isTileType(value.getType()) || matchPattern(value, m_Constant()))
    result = true;
  else if (auto iota = dyn_cast_if_present<IotaOp>(op))
    result = iota.getDim() == 0;
  else if (auto broadcast = dyn_cast_if_present<BroadcastOp>(op))
    result = getColumnFactor(broadcast) % width == 0 ||
             isUniform(broadcast.getSource());
  else if (op && (isa<SplatOp, ConvertLayoutOp>(op) ||
                  op->hasTrait<OpTrait::Elementwise>()))
    result = llvm::all_of(op->getOperands(),
                          [&](Value operand) { return isUniform(operand); });
  return uniformValues[value] = result;
}

bool ColumnGroups::isConsecutive(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto iota = dyn_cast_if_present<IotaOp>(op))
    return iota.getDim() == 1;
  if (auto broadcast = dyn_cast_if_present<BroadcastOp>(op))
    return getColumnFactor(broadcast) == 1 &&
           isConsecutive(broadcast.getSource());
  if (auto conversion = dyn_cast_if_present<ConvertLayoutOp>(op))
    return isConsecutive(conversion.getSource());
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return false;
  auto isOffset = [&](Value operand) {
    return isUniform(operand) && isMultipleOf(operand, width);
  };
  if (isOffset(op->getOperand(1)))
    return isConsecutive(op->getOperand(0));
  return isa<arith::AddIOp>(op) && isOffset(op->getOperand(0)) &&
         isConsecutive(op->getOperand(1));
}

bool tilecore::addressesVectors(const Access &access, int64_t width) {
  ColumnGroups groups(width);
  for (auto [dim, index] : llvm::enumerate(access.indices))
    if (dim == access.getType().getContiguousDim()
            ? !groups.isConsecutive(index)
            : !groups.isUniform(index))
      return false;
  return true;
}
