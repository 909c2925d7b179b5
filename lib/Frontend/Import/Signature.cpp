//===- Signature.cpp - Arguments and results that views lack --------------===//

#include "GenericBuilder.h"
#include "Legalize.h"

using namespace mlir;
using namespace tilecore;

static Type getSignlessType(Type type) {
  auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(type));
  if (!integer || integer.isSignless())
    return type;
  Type element = IntegerType::get(type.getContext(), integer.getWidth());
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

/// `arith` takes only signless integers, so the others are at most rearranged
/// and cast.
static void removeSignedness(func::FuncOp function) {
  function.walk([](Block *block) {
    for (BlockArgument argument : block->getArguments())
      argument.setType(getSignlessType(argument.getType()));
    for (Operation &op : llvm::make_early_inc_range(*block)) {
      for (Value result : op.getResults())
        if (!isa<arith::ConstantOp>(op))
          result.setType(getSignlessType(result.getType()));
      if (isa<UnrealizedConversionCastOp, tensor::BitcastOp>(op) &&
          op.getOperandTypes() == op.getResultTypes()) {
        op.replaceAllUsesWith(op.getOperands());
        op.erase();
      }
    }
  });
}

/// Returns the groups of dimensions that give `type` the maximum rank, or none
/// if it has no more, or if their sizes could not be recovered.
static SmallVector<ReassociationIndices> getMergedDims(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() <= ViewType::kMaxRank)
    return {};
  int64_t mergedCount = tensor.getRank() - ViewType::kMaxRank + 1;
  ArrayRef<int64_t> merged = tensor.getShape().take_front(mergedCount);
  double staticSize = 1;
  for (int64_t size : merged)
    staticSize *= ShapedType::isDynamic(size) ? 1 : double(size);
  if (llvm::count_if(merged, ShapedType::isDynamic) > 1 || staticSize == 0 ||
      staticSize > INT32_MAX)
    return {};
  SmallVector<ReassociationIndices> groups(ViewType::kMaxRank);
  for (int64_t dim : llvm::seq(tensor.getRank()))
    groups[std::max<int64_t>(dim - mergedCount + 1, 0)].push_back(dim);
  return groups;
}

void tilecore::legalizeSignature(func::FuncOp function) {
  removeSignedness(function);
  Block &body = function.front();
  for (BlockArgument argument : body.getArguments()) {
    SmallVector<ReassociationIndices> groups =
        getMergedDims(argument.getType());
    if (groups.empty())
      continue;
    auto type = cast<RankedTensorType>(argument.getType());
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(tensor::CollapseShapeOp::inferCollapsedType(type, groups));
    GenericBuilder b(argument.getLoc(), &body.front());
    Value expanded = tensor::ExpandShapeOp::create(b, type, argument, groups);
    for (OpOperand *use : uses)
      use->set(expanded);
  }
  Operation *terminator = body.getTerminator();
  for (OpOperand &result : terminator->getOpOperands()) {
    GenericBuilder b(terminator);
    Type type = result.get().getType();
    if (type.isIntOrIndexOrFloat())
      result.set(tensor::FromElementsOp::create(
          b, RankedTensorType::get({}, type), result.get()));
    else if (auto groups = getMergedDims(type); !groups.empty())
      result.set(tensor::CollapseShapeOp::create(b, result.get(), groups));
  }
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     terminator->getOperandTypes()));
}
