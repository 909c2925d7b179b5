//===- UnsupportedOps.cpp - Diagnostics for unsupported ops ---------------===//

#include "UnsupportedOps.h"
#include "tilecore/Dialect/GroupedOps.h"
#include "tilecore/Dialect/QuantizedOps.h"

#include "../Analysis/Structure.h"
#include "../Attention/AttentionBackward.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "tilecore/Dialect/TmTensor.h"
#include "tilecore/Transforms/Utils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tilecore;
using linalg::LinalgOp;
using Result = std::optional<UnsupportedOp>;

Type tilecore::getStorageType(Type type) {
  if (type.isInteger(1) || type.isIndex())
    return IntegerType::get(type.getContext(), type.isIndex() ? 64 : 8);
  return type;
}

Type tilecore::getSignatureType(Type type) {
  return type.isIndex() ? IntegerType::get(type.getContext(), 32)
                        : getStorageType(type);
}

static bool isSupportedElementType(Type type) {
  return isStorageOnlyFloat(type) ||
         isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
             type) ||
         (type.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                             type.getIntOrFloatBitWidth()));
}

/// Returns the requirement of the tensor level that `type` violates, if any.
static std::optional<std::string> findTypeError(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  Type element = tensor ? tensor.getElementType() : type;
  if (!element.isSignlessIntOrIndexOrFloat() ||
      (tensor && tensor.getEncoding()))
    return "must be a signless integer, an index, a float, or a ranked tensor "
           "of them with no encoding";
  if (!isSupportedElementType(element))
    return "its element type must be f64, f32, tf32, f16, bf16, f8E4M3FN, "
           "f8E4M3FNUZ, f8E5M2, f8E8M0FNU, i64, i32, i16, i8, i1 or index";
  if (!tensor)
    return std::nullopt;
  double elementCount = 1;
  for (auto [dim, size] : llvm::enumerate(tensor.getShape())) {
    if (size > kMaxSize)
      return llvm::formatv("dimension {0} must be at most 2^30", dim).str();
    elementCount *= double(std::max<int64_t>(size, 1));
  }
  if (elementCount > double(kMaxElementCount))
    return "must have at most 2^48 elements";
  return std::nullopt;
}

static Result checkTypes(Operation *op) {
  for (auto [kind, types] : {std::pair("operand", TypeRange(op->getOperands())),
                             std::pair("result", TypeRange(op->getResults()))})
    for (auto [index, type] : llvm::enumerate(types))
      if (std::optional<std::string> error = findTypeError(type))
        return UnsupportedOp{op,
                             llvm::formatv("{0} #{1} has type '{2}', but {3}",
                                           kind, index, type, *error)};
  return std::nullopt;
}

static bool isScalarOp(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return uint64_t(dim.getConstantIndex().value_or(-1)) <
           uint64_t(dim.getSource().getType().getRank());
  return isa<tensor::ExtractOp>(op) ||
         (isa_and_present<arith::ArithDialect, math::MathDialect>(
              op->getDialect()) &&
          op->getNumResults() == 1 && isSupportedOnDevice(op));
}

static Result checkBody(Block &body) {
  for (Operation &inner : llvm::drop_end(body)) {
    if (Result unsupported = checkTypes(&inner))
      return unsupported;
    if (isa<linalg::IndexOp, cf::AssertOp>(inner))
      continue;
    if (!isScalarOp(&inner) || isa<TensorType>(inner.getResultTypes()[0]))
      return UnsupportedOp{
          &inner, "is not supported in the body of a linalg op; use "
                  "linalg.index, tensor.extract, cf.assert, and the arith and "
                  "math ops on scalars that kernels support"};
  }
  return std::nullopt;
}

static Result checkTmTensorOp(tm_tensor::OpView view) {
  Operation *op = view.getOperation();
  if (std::optional<std::string> error = view.findError())
    return UnsupportedOp{op, *error};
  if (getElementTypeOrSelf(op->getOperand(0)).isIndex())
    return UnsupportedOp{op, "operand #0 has elements of type 'index', but "
                             "they must be integers or floats"};
  if (view.isScan() && !isCombiner(view.getCombiner()))
    return UnsupportedOp{op, "body must be one associative op of arith on its "
                             "two arguments: a sum, a product, a minimum, a "
                             "maximum or a bitwise op"};
  return checkBody(view.getBody());
}

static Result checkStructured(LinalgOp op) {
  if (!op.hasPureTensorSemantics())
    return UnsupportedOp{op, "operands must be tensors, but include a memref; "
                             "run 'tile-prepare-linalg' on a function whose "
                             "arguments or results are memrefs"};
  for (OpResult result : op->getResults()) {
    AffineMap map = op.getIndexingMapMatchingResult(result);
    bool writesEachElementOnce =
        map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        map.dropZeroResults().isProjectedPermutation();
    for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
      writesEachElementOnce &=
          map.isFunctionOfDim(loop) == (kind == utils::IteratorType::parallel);
    for (auto [expr, size] : llvm::zip_equal(
             map.getResults(), cast<ShapedType>(result.getType()).getShape()))
      writesEachElementOnce &= isa<AffineDimExpr>(expr) || size == 1;
    if (!writesEachElementOnce)
      return UnsupportedOp{
          op, llvm::formatv("must write each element of result #{0} once, but "
                            "its indexing map is '{1}'; each parallel loop "
                            "must index exactly one dimension, and any other "
                            "dimension must have size 1 and a constant index",
                            result.getResultNumber(), map)};
  }
  return checkBody(*op.getBlock());
}

static Result checkConstant(Operation *op, ElementsAttr data) {
  if (isa<DenseIntOrFPElementsAttr>(data))
    return std::nullopt;
  auto resource = dyn_cast<DenseResourceElementsAttr>(data);
  Type element = data.getElementType();
  if (!resource ||
      (getStorageType(element) != element && !element.isInteger(1)))
    return UnsupportedOp{
        op, llvm::formatv("value must be 'dense', or a 'dense_resource' of "
                          "integers or floats, but is {0} of type '{1}'",
                          resource ? "a 'dense_resource'"
                                   : "another kind of attribute",
                          data.getType())};
  AsmResourceBlob *blob = resource.getRawHandle().getBlob();
  int64_t bytes =
      data.getNumElements() * getElementBytes(getStorageType(element));
  if (!blob || std::ssize(blob->getData()) != bytes)
    return UnsupportedOp{
        op, llvm::formatv("needs a resource of {0} bytes, but the "
                          "file has {1}",
                          bytes, blob ? blob->getData().size() : 0)};
  return std::nullopt;
}

static std::string formatUnsupportedOp(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return llvm::formatv("calls '{0}', which must have a body of one block for "
                         "'tile-prepare-linalg' to inline it",
                         call.getCallee());
  auto dim = dyn_cast<tensor::DimOp>(op);
  if (!dim)
    return "is not supported at the tensor level; 'tile-outline-linalg' can "
           "leave it to the host";
  std::optional<int64_t> index = dim.getConstantIndex();
  return llvm::formatv("index must be a constant in [0, {0}), but is {1}",
                       dim.getSource().getType().getRank(),
                       index ? std::to_string(*index) : "dynamic")
      .str();
}

Result tilecore::findUnsupportedOp(Operation *op) {
  using namespace tensor;
  bool isSupportedTensorOp =
      isGroupedMatmul(op) ||
      isa<LinalgOp, AttentionOp, AttentionBackwardOp, ScaledMatmulLike, EmptyOp,
          CastOp, tensor::SplatOp, CollapseShapeOp, ExpandShapeOp,
          tensor::ReshapeOp, ExtractSliceOp, InsertSliceOp, tensor::ConcatOp,
          FromElementsOp, cf::AssertOp, func::ReturnOp>(op) ||
      tm_tensor::OpView(op);
  if (isSupportedTensorOp || isa<tensor::DimOp>(op))
    if (Result unsupported = checkTypes(op))
      return unsupported;
  if (!isSupportedTensorOp && !isScalarOp(op))
    return UnsupportedOp{op, formatUnsupportedOp(op)};
  if (auto structured = dyn_cast<LinalgOp>(op))
    return checkStructured(structured);
  if (tm_tensor::OpView view{op})
    return checkTmTensorOp(view);
  if (ElementsAttr data; matchPattern(op, m_Constant(&data)))
    if (Result unsupported = checkTypes(op).has_value()
                                 ? checkTypes(op)
                                 : checkConstant(op, data))
      return unsupported;
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op))
    for (auto [dim, stride] : llvm::enumerate(slice.getStaticStrides()))
      if (stride < 1)
        return UnsupportedOp{op,
                             llvm::formatv("stride of dimension {0} must be a "
                                           "positive constant, but is {1}",
                                           dim,
                                           ShapedType::isDynamic(stride)
                                               ? "dynamic"
                                               : std::to_string(stride))};
  if (isa<FromElementsOp>(op) && op->getNumOperands() != 1 &&
      !llvm::all_of(op->getUses(), [](OpOperand &use) {
        return isa<tensor::ReshapeOp>(use.getOwner()) &&
               use.getOperandNumber() == 1;
      }))
    return UnsupportedOp{
        op, llvm::formatv("has {0} elements, but must have 1 unless it is only "
                          "the shape operand of 'tensor.reshape'",
                          op->getNumOperands())};
  return checkTypes(op);
}

Result tilecore::findUnsupportedSize(Operation *op, const Sizes &sizes) {
  SmallVector<std::pair<Polynomial, std::string>> requiredSizes;
  for (OpResult result : op->getResults()) {
    Polynomials shape = sizes.getShape(result);
    for (auto [dim, size] : llvm::enumerate(shape))
      requiredSizes.emplace_back(size,
                                 llvm::formatv("dimension {0} of result #{1}",
                                               dim, result.getResultNumber())
                                     .str());
  }
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op))
    for (auto [dim, offset] : llvm::enumerate(slice.getMixedOffsets()))
      requiredSizes.emplace_back(
          sizes.get(offset),
          llvm::formatv("offset of dimension {0}", dim).str());
  for (const SizeCheck &check : sizes.getChecks())
    if (check.op == op)
      requiredSizes.emplace_back(check.value, "check '" + check.message + "'");
  for (const auto &[value, name] : requiredSizes)
    if (!sizes.isHostComputable(value))
      return UnsupportedOp{
          op,
          name +
              " depends on tensor elements or on an op that the host lacks, "
              "but must be computable from the arguments' sizes and scalars"};
  return std::nullopt;
}

bool tilecore::isTensorFunction(func::FuncOp function) {
  if (function.isExternal())
    return false;
  auto types = llvm::concat<const Type>(function.getArgumentTypes(),
                                        function.getResultTypes());
  return llvm::any_of(types, llvm::IsaPred<TensorType>) ||
         (function.isPublic() && function.getNumResults() > 0 &&
          llvm::all_of(types,
                       [](Type type) { return type.isIntOrIndexOrFloat(); }));
}

bool tilecore::isLegalInSignature(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getRank() <= ViewType::kMaxRank : !type.isInteger(1);
}

static LogicalResult checkSignatureTensor(Value value, StringRef kind,
                                          unsigned index) {
  auto error = [&] {
    return emitError(value.getLoc()) << kind << " #" << index << ": ";
  };
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || type.getEncoding())
    return error() << "expected a ranked tensor with no encoding, but has type "
                   << value.getType();
  Type element = type.getElementType();
  SmallVector<int64_t> shape(type.getShape());
  if (shape.empty())
    shape.push_back(1);
  return ViewType::verify(error, shape, getSignatureType(element),
                          MemorySpace::Global, {}, shape.size() - 1, 1);
}

LogicalResult tilecore::checkSingleBlock(func::FuncOp function) {
  if (function.getBody().hasOneBlock())
    return success();
  return function.emitOpError("must have one block, but has ")
         << function.getBlocks().size();
}

static LogicalResult checkSignature(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    if (!argument.getType().isIntOrIndexOrFloat() &&
        failed(checkSignatureTensor(argument, "argument",
                                    argument.getArgNumber())))
      return failure();
  DenseSet<int64_t> written;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands()) {
    if (failed(checkSignatureTensor(result.get(), "result",
                                    result.getOperandNumber())))
      return failure();
    Attribute writes =
        function.getResultAttr(result.getOperandNumber(), kWritesAttrName);
    if (!writes)
      continue;
    int64_t index = getConstantIntValue(writes).value_or(-1);
    auto error = [&] {
      return function.emitOpError("result #")
             << result.getOperandNumber() << " has " << kWritesAttrName << " = "
             << writes << ", but ";
    };
    if (index < 0 || index >= function.getNumArguments())
      return error() << "it must be an argument index in [0, "
                     << function.getNumArguments() << ")";
    if (Type type = function.getArgumentTypes()[index];
        type != result.get().getType())
      return error() << "its type " << result.get().getType()
                     << " must equal that argument's type " << type;
    if (!written.insert(index).second)
      return error() << "an earlier result already writes that argument";
  }
  return success();
}

LogicalResult tilecore::checkTensorFunction(func::FuncOp function) {
  if (failed(checkSingleBlock(function)) || failed(checkSignature(function)))
    return failure();
  DenseMap<Value, unsigned> chainLengths;
  for (Operation &op : function.front()) {
    if (Result unsupported = findUnsupportedOp(&op))
      return unsupported->emit();
    unsigned length = 0;
    for (Value operand : op.getOperands())
      length = std::max(length, chainLengths.lookup(operand));
    if (op.getNumResults() == 1 && !isa<TensorType>(op.getResultTypes()[0]))
      chainLengths[op.getResult(0)] = length + 1;
    if (length >= kMaxScalarChainLength)
      return op.emitOpError("ends a chain of ")
             << length + 1 << " dependent ops on scalars, but at most "
             << kMaxScalarChainLength << " are allowed";
    if (auto attention = dyn_cast<AttentionOp>(op))
      if (failed(checkAttention(attention)))
        return failure();
    if (auto backward = dyn_cast<AttentionBackwardOp>(op))
      if (failed(checkAttentionBackward(backward)))
        return failure();
  }
  return success();
}
