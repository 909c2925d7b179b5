//===- AttentionOps.cpp - Attention at the tensor level -------------------===//

#include "tilecore/Dialect/AttentionOps.h"

#include "mlir/IR/Builders.h"
#include "tilecore/Dialect/DerivativeOps.h"
#include "tilecore/Dialect/GroupedOps.h"
#include "tilecore/Dialect/PrefetchOps.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;

namespace tilecore {
/// The generated parser prefers this overload to upstream's. Stored text in the
/// generic syntax has sizes only for the operands up to `block_indices`.
static LogicalResult convertFromAttribute(
    decltype(AttentionOp::Properties::operandSegmentSizes) &sizes,
    Attribute attribute, function_ref<InFlightDiagnostic()> emitError) {
  constexpr size_t kFirstSegmentCount = 10;
  auto stored = dyn_cast<DenseI32ArrayAttr>(attribute);
  size_t count = stored && stored.size() == kFirstSegmentCount
                     ? kFirstSegmentCount
                     : sizes.size();
  sizes.fill(0);
  return mlir::convertFromAttribute(
      MutableArrayRef<int32_t>(sizes).take_front(count), attribute, emitError);
}
} // namespace tilecore

#define GET_OP_CLASSES
#include "tilecore/Dialect/AttentionOps.cpp.inc"

void TileDialect::registerAttentionOps() {
  addOperations<
#define GET_OP_LIST
#include "tilecore/Dialect/AttentionOps.cpp.inc"
      >();
  // The other ops that have headers of their own.
  addOperations<DerivativeOp, GroupedKMatmulOp, GroupedMatmulOp, PrefetchOp>();
}

LogicalResult YieldOp::verify() {
  Operation *parent = (*this)->getParentOp();
  if (isa_and_present<AttentionOp, AttentionBackwardOp, DerivativeOp,
                      GenericReduceOp, ScanOp>(parent))
    return success();
  return emitOpError("must end a 'score_mod', a 'mask_mod', a combiner or a "
                     "'tile.derivative'");
}

int64_t AttentionOp::getHeadDim() { return getQ().getType().getDimSize(3); }

int64_t AttentionOp::getValueHeadDim() {
  return getOut().getType().getDimSize(3);
}

// The attributes are written as one dictionary. Stored bytecode may instead
// have one optional attribute for each of the five that the op first had. In
// both, missing sizes of operand segments are 0.
void AttentionOp::writeProperties(DialectBytecodeWriter &writer) {
  NamedAttrList attributes(
      cast<DictionaryAttr>((*this)->getPropertiesAsAttribute()));
  attributes.erase(getOperandSegmentSizeAttr());
  writer.writeOptionalAttribute(attributes.getDictionary(getContext()));
  writer.writeSparseArray(
      ArrayRef<int32_t>(getProperties().operandSegmentSizes));
}

LogicalResult AttentionOp::readProperties(DialectBytecodeReader &reader,
                                          OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  Attribute first;
  if (failed(reader.readOptionalAttribute(first)))
    return failure();
  if (isa_and_present<DictionaryAttr>(first)) {
    if (failed(setPropertiesFromAttr(properties, first,
                                     [&] { return reader.emitError(); })))
      return failure();
  } else {
    properties.block_size = dyn_cast_if_present<DenseI64ArrayAttr>(first);
    if (failed(reader.readOptionalAttribute(properties.causal)) ||
        failed(reader.readOptionalAttribute(properties.scale)) ||
        failed(reader.readOptionalAttribute(properties.softcap)) ||
        failed(reader.readOptionalAttribute(properties.window)))
      return failure();
  }
  return reader.readSparseArray(
      MutableArrayRef<int32_t>(properties.operandSegmentSizes));
}

double AttentionOp::getScoreScale() {
  if (FloatAttr scale = getScaleAttr())
    return scale.getValueAsDouble();
  return 1 / std::sqrt(static_cast<double>(getHeadDim()));
}

static std::string formatSize(int64_t size) {
  return ShapedType::isDynamic(size) ? "dynamic" : std::to_string(size);
}

static LogicalResult verifyKeyOperands(AttentionOp op) {
  if (op.getPageTable()) {
    int64_t size = op.getK().getType().getDimSize(2);
    if (!op.getKvLengths())
      return op.emitOpError("'page_table' requires 'kv_lengths'");
    if (size <= 0)
      return op.emitOpError("page size (dimension 2 of 'k') must be static and "
                            "positive, but is ")
             << formatSize(size);
  }
  if (op.getKvOffsets() && !op.getQOffsets())
    return op.emitOpError("'kv_offsets' requires 'q_offsets'");
  if (op.getQOffsets() && !op.getKvOffsets() && !op.getKvLengths())
    return op.emitOpError("'q_offsets' requires 'kv_offsets' or 'kv_lengths'");
  if (op.getKvOffsets() && op.getKvLengths())
    return op.emitOpError("'kv_lengths' must be absent, because 'kv_offsets' "
                          "gives the lengths of a variable-length batch");
  std::optional<ArrayRef<int64_t>> block = op.getBlockSize();
  if (bool(op.getBlockCounts()) != bool(block) ||
      bool(op.getBlockIndices()) != bool(block))
    return op.emitOpError("'block_counts', 'block_indices' and 'block_size' "
                          "must all be present or all be absent");
  if (block &&
      (*llvm::min_element(*block) <= 0 || *llvm::max_element(*block) > 65536 ||
       (*block)[0] % 64 != 0 || (*block)[1] % 16 != 0))
    return op.emitOpError("'block_size' must be a positive multiple of 64 "
                          "queries and of 16 keys, up to 65536, but is [")
           << (*block)[0] << ", " << (*block)[1] << "]";
  if (int64_t headDim = std::max(op.getHeadDim(), op.getValueHeadDim());
      block && headDim > 256)
    return op.emitOpError("'block_size' requires head dimensions of at most "
                          "256, but one is ")
           << headDim;
  return success();
}

static LogicalResult verifyTypes(AttentionOp op) {
  for (auto [name, headDim, limit] :
       {std::tuple("q", op.getHeadDim(), AttentionOp::kMaxHeadDim),
        {"out", op.getValueHeadDim(), AttentionOp::kMaxValueHeadDim}})
    if (headDim <= 0 || headDim > limit)
      return op.emitOpError("head dimension (dimension 3 of '")
             << name << "') must be static and in [1, " << limit << "], but is "
             << formatSize(headDim);
  ShapedType q = op.getQ().getType(), k = op.getK().getType(),
             out = op.getOut().getType();
  if (k.getDimSize(3) != op.getHeadDim())
    return op.emitOpError("'k' must have the head dimension of 'q', ")
           << q << ", but is " << k;
  for (auto [name, operand] : llvm::zip("qkv", op->getOperands().take_front(3)))
    if (Type element = getElementTypeOrSelf(operand);
        element != out.getElementType() && element.getIntOrFloatBitWidth() != 8)
      return op.emitOpError("'")
             << Twine(name)
             << "' must be fp8 or have the element type of 'out', "
             << out.getElementType() << ", but has " << element;
  if (int64_t headDim = op.getV().getType().getDimSize(3);
      headDim < op.getValueHeadDim())
    return op.emitOpError("head dimension of 'v' must be static and at least "
                          "that of 'out', ")
           << op.getValueHeadDim() << ", but is " << formatSize(headDim);
  if (out.getShape().drop_back() != q.getShape().drop_back())
    return op.emitOpError(
               "result 'out' must have the first three sizes of 'q', ")
           << q << ", but is " << out;
  if (op.getLse() &&
      op.getLse().getType().getShape() != q.getShape().drop_back())
    return op.emitOpError(
               "result 'lse' must have the first three sizes of 'q', ")
           << q << ", but is " << op.getLse().getType();
  return success();
}

LogicalResult AttentionOp::verify() {
  if (failed(verifyTypes(*this)))
    return failure();
  if (bool(getDropoutAttr()) != bool(getDropoutSeed()))
    return emitOpError(
        "'dropout' and 'dropout_seed' must both be present or both be absent");
  if (FloatAttr dropout = getDropoutAttr();
      dropout &&
      (dropout.getValue().isNaN() || dropout.getValueAsDouble() < 0 ||
       dropout.getValueAsDouble() > 1))
    return emitOpError("'dropout' must be in [0, 1], but is ") << dropout;
  if (getWindow() && !getCausal())
    return emitOpError(
        "'window' requires 'causal'; use 'mask_mod' for other windows");
  if (FloatAttr cap = getSoftcapAttr();
      cap &&
      !(cap.getValue().isFiniteNonZero() && !cap.getValue().isNegative()))
    return emitOpError("'softcap' must be positive and finite, but is ") << cap;
  if (!std::isfinite(getScoreScale()))
    return emitOpError("'scale' must be finite, but is ") << getScaleAttr();
  return verifyKeyOperands(*this);
}

LogicalResult AttentionOp::verifyRegions() {
  Builder b(getContext());
  auto hasSignature = [](Region &region, TypeRange arguments, Type result) {
    if (region.empty())
      return true;
    auto yield = dyn_cast<YieldOp>(region.front().back());
    return yield && llvm::equal(yield.getOperandTypes(), TypeRange(result)) &&
           region.getArgumentTypes() == arguments;
  };
  SmallVector<Type> arguments(4, b.getI32Type());
  if (!hasSignature(getMaskMod(), arguments, b.getI1Type()))
    return emitOpError("'mask_mod' must take four i32 arguments and yield i1");
  arguments.insert(arguments.begin(), b.getF32Type());
  if (!hasSignature(getScoreMod(), arguments, b.getF32Type()))
    return emitOpError(
        "'score_mod' must take an f32 and four i32 arguments, and yield f32");
  return success();
}
