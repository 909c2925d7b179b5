//===- AttentionBackwardOps.cpp - The gradients of attention --------------===//

#include "tilecore/Dialect/AttentionOps.h"

using namespace mlir;
using namespace tilecore;

AttentionOp AttentionBackwardOp::getForward() {
  auto yield = dyn_cast<YieldOp>(getBody().front().back());
  return yield && yield->getNumOperands() == 1
             ? yield->getOperand(0).getDefiningOp<AttentionOp>()
             : AttentionOp();
}

SmallVector<Value> AttentionBackwardOp::getDifferentiatedTensors() {
  AttentionOp forward = getForward();
  SmallVector<Value> tensors{forward.getQ(), forward.getK(), forward.getV()};
  if (forward.getSinks())
    tensors.push_back(forward.getSinks());
  llvm::append_range(tensors, getCaptured());
  return tensors;
}

static LogicalResult verifyDifferentiable(AttentionBackwardOp op) {
  AttentionOp forward = op.getForward();
  auto isFp8 = [](Value tensor) {
    return getElementTypeOrSelf(tensor).getIntOrFloatBitWidth() == 8;
  };
  for (auto [name, isPresent] :
       {std::pair("a 'page_table'", bool(forward.getPageTable())),
        {"'q_scale', 'k_scale' or 'v_scale'",
         forward.getQScale() || forward.getKScale() || forward.getVScale()},
        {"fp8 operands",
         llvm::any_of(forward->getOperands().take_front(3), isFp8)},
        {"unused columns of 'v'",
         forward.getV().getType().getDimSize(3) != forward.getValueHeadDim()},
        {"both 'q_offsets' and 'kv_lengths'",
         forward.getQOffsets() && forward.getKvLengths()}})
    if (isPresent)
      return op.emitOpError("cannot differentiate attention with ") << name;
  return success();
}

static LogicalResult verifyOperandTypes(AttentionBackwardOp op) {
  ShapedType out = op.getForward().getOut().getType();
  for (auto [name, operand] : {std::pair<StringRef, Value>("out", op.getOut()),
                               {"out_gradient", op.getOutGradient()},
                               {"lse", op.getLse()},
                               {"lse_gradient", op.getLseGradient()}}) {
    Type expected = name.starts_with("out")
                        ? out
                        : out.cloneWith(out.getShape().drop_back(),
                                        Float32Type::get(op.getContext()));
    if (operand && operand.getType() != expected)
      return op.emitOpError("'") << name << "' must have the type " << expected
                                 << ", but has " << operand.getType();
  }
  return success();
}

static LogicalResult verifyResultTypes(AttentionBackwardOp op) {
  SmallVector<Value> tensors = op.getDifferentiatedTensors();
  if (tensors.size() != op->getNumResults())
    return op.emitOpError("must have ")
           << tensors.size()
           << " results, for q, k, v, any sinks and each captured tensor, but "
              "has "
           << op->getNumResults();
  for (const auto &[index, tensor, result] :
       llvm::enumerate(tensors, op->getResults())) {
    auto expected = cast<ShapedType>(tensor.getType());
    if (llvm::is_contained(op.getOtherGradients(), result))
      expected = expected.clone(Float32Type::get(op.getContext()));
    if (result.getType() != expected)
      return op.emitOpError("result #")
             << index << " must have the type " << expected << ", but has "
             << result.getType();
  }
  return success();
}

LogicalResult AttentionBackwardOp::verifyRegions() {
  Block &body = getBody().front();
  // CSE may replace the attention by an equal one outside the region.
  if (body.getNumArguments() != 0 || body.empty() || !getForward() ||
      llvm::any_of(body.without_terminator(),
                   [&](Operation &op) { return &op != getForward(); }))
    return emitOpError("must have a region without arguments that only yields "
                       "the result of one 'tile.attention'");
  if (!getCaptured().empty() && getForward().getScoreMod().empty())
    return emitOpError("has 'captured' tensors, which require a 'score_mod'");
  return success(succeeded(verifyDifferentiable(*this)) &&
                 succeeded(verifyOperandTypes(*this)) &&
                 succeeded(verifyResultTypes(*this)));
}
