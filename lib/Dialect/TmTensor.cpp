//===- TmTensor.cpp - torch-mlir's scan, scatter, sort and top-k ----------===//

#include "tilecore/Dialect/TmTensor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tilecore::tm_tensor;
using llvm::formatv;
using Error = std::optional<std::string>;

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

static ParseResult parseTypedOperands(OpAsmParser &parser,
                                      OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  SMLoc location = parser.getCurrentLocation();
  return failure(
      parser.parseOperandList(operands) ||
      parser.parseOptionalColonTypeList(types) ||
      parser.resolveOperands(operands, types, location, state.operands));
}

/// Parses properties, attribute dictionaries and clauses such as
/// `dimension(1)`, whose order differs between ops and between versions.
static ParseResult parseAttributes(OpAsmParser &parser, OperationState &state) {
  if (succeeded(parser.parseOptionalLess()) &&
      (parser.parseOptionalAttrDict(state.attributes) || parser.parseGreater()))
    return failure();
  while (succeeded(parser.parseOptionalAttrDict(state.attributes))) {
    StringRef name;
    if (parser.parseOptionalKeyword(
            &name, {"dimension", "inclusive", "unique_indices"}))
      return success();
    Attribute value;
    if (parser.parseLParen() || parser.parseAttribute(value) ||
        parser.parseRParen())
      return failure();
    state.attributes.set(name, value);
  }
  return failure();
}

static ParseResult parseOp(OpAsmParser &parser, OperationState &state) {
  if (state.name.getStringRef() == kYieldName)
    return parseTypedOperands(parser, state);
  if (parseAttributes(parser, state))
    return failure();
  for (StringRef keyword : {"ins", "outs"})
    if (succeeded(parser.parseOptionalKeyword(keyword)) &&
        (parser.parseLParen() || parseTypedOperands(parser, state) ||
         parser.parseRParen()))
      return failure();
  OptionalParseResult region = parser.parseOptionalRegion(*state.addRegion());
  return failure((region.has_value() && failed(*region)) ||
                 (succeeded(parser.parseOptionalArrow()) &&
                  parser.parseTypeList(state.types)));
}

namespace {
struct TmTensorDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TmTensorDialect)

  explicit TmTensorDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context,
                TypeID::get<TmTensorDialect>()) {
    allowUnknownOperations();
  }
  static constexpr StringLiteral getDialectNamespace() { return "tm_tensor"; }
  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(parseOp);
  }
};
} // namespace

void tilecore::tm_tensor::registerDialect(DialectRegistry &registry) {
  registry.insert<TmTensorDialect>();
}

//===----------------------------------------------------------------------===//
// Accessors
//===----------------------------------------------------------------------===//

OpView::OpView(Operation *op) : op(op) {
  if (!isScan() && !isScatter() && !isSort() && !isTopK())
    this->op = nullptr;
}

Operation *OpView::getCombiner() const {
  Operation *combiner = getYieldedValue().getDefiningOp();
  Block &body = getBody();
  return combiner == &body.front() && body.getOperations().size() == 2 &&
                 std::ranges::is_permutation(
                     SmallVector<Value>(combiner->getOperands()),
                     SmallVector<Value>(body.getArguments().take_front(2)))
             ? combiner
             : nullptr;
}

unsigned OpView::getDimension() const {
  return op->getAttrOfType<IntegerAttr>("dimension").getInt();
}

bool OpView::isInclusive() const {
  return op->getAttrOfType<BoolAttr>("inclusive").getValue();
}

ArrayRef<int64_t> OpView::getDimensionMap() const {
  return op->getAttrOfType<DenseI64ArrayAttr>("dimension_map");
}

bool OpView::hasUniqueIndices() const {
  auto isUnique = op->getAttrOfType<BoolAttr>("unique_indices");
  return !isUnique || isUnique.getValue();
}

std::optional<OpView::SortOrder> OpView::getSortOrder() const {
  Operation *comparison = getCombiner();
  StringRef predicate;
  if (auto floats = dyn_cast_if_present<arith::CmpFOp>(comparison))
    predicate = stringifyEnum(floats.getPredicate());
  if (auto integers = dyn_cast_if_present<arith::CmpIOp>(comparison))
    predicate = stringifyEnum(integers.getPredicate());
  // An ordering is named as in `olt`, `sge` or `ule`.
  if (predicate.size() != 3 || (predicate[1] != 'l' && predicate[1] != 'g'))
    return std::nullopt;
  bool isSwapped = comparison->getOperand(0) != getBody().getArgument(0);
  return SortOrder{(predicate[1] == 'g') != isSwapped,
                   isa<arith::CmpIOp>(comparison) && predicate[0] == 'u',
                   predicate[2] == 't'};
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

static ShapedType getShapedType(Value tensor) {
  return cast<ShapedType>(tensor.getType());
}

static bool isCompatible(ShapedType type, ShapedType expected) {
  return succeeded(verifyCompatibleShape(type, expected)) &&
         type.getElementType() == expected.getElementType();
}

static Error findBodyError(OpView op) {
  SmallVector<Type> arguments;
  for (Value output : op.getOutputs().drop_back(op.isScan() || op.isTopK()))
    arguments.append(2, getElementTypeOrSelf(output));
  Type yielded = op.isSort() || op.isTopK()
                     ? IntegerType::get(op->getContext(), 1)
                     : arguments[0];
  if (op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock() ||
      !llvm::equal(op.getBody().getArgumentTypes(), arguments))
    return formatv("body must be one block with arguments of types ({0})",
                   llvm::make_range(arguments.begin(), arguments.end()));
  Block &body = op.getBody();
  if (body.empty() || body.back().getName().getStringRef() != kYieldName ||
      body.back().getOperandTypes() != TypeRange(yielded))
    return formatv("body must end with a {0} of one {1}", kYieldName, yielded);
  // MLIR does not verify dominance in the region of an unregistered op.
  for (Operation &inner : body)
    for (Value operand : inner.getOperands())
      if (Operation *definition = operand.getDefiningOp();
          definition && definition->getBlock() == &body &&
          !definition->isBeforeInBlock(&inner))
        return formatv("body has a '{0}' that uses a value before its "
                       "definition",
                       inner.getName());
  return std::nullopt;
}

static Error findScatterError(OpView op) {
  ShapedType updates = getShapedType(op.getInputs()[0]),
             indices = getShapedType(op.getInputs()[1]),
             output = getShapedType(op.getOutputs()[0]);
  if (indices.getRank() != 2 || indices.isDynamicDim(1) ||
      !indices.getElementType().isInteger())
    return formatv("indices must be a matrix of integers with a static column "
                   "count, but have type '{0}'",
                   indices);
  if (updates.getRank() < 1 || updates.getRank() > output.getRank() + 1 ||
      output.getRank() < 1 ||
      updates.getElementType() != output.getElementType())
    return formatv("updates must have the element type of the output '{0}' and "
                   "a rank in [1, {1}], but have type '{2}'",
                   output, output.getRank() + 1, updates);
  llvm::SmallBitVector isMapped(output.getRank());
  auto map = op->getAttrOfType<DenseI64ArrayAttr>("dimension_map");
  for (int64_t dim : map ? map.asArrayRef() : ArrayRef<int64_t>())
    if (dim >= 0 && dim < output.getRank())
      isMapped.set(dim);
  if (!map || map.size() != indices.getDimSize(1) ||
      int64_t(isMapped.count()) != map.size())
    return formatv("'dimension_map' must list {0} distinct dimensions in "
                   "[0, {1})",
                   indices.getDimSize(1), output.getRank());
  return std::nullopt;
}

/// The input's dimension `op.getDimension()` can differ from the outputs'.
static Error findTopKError(OpView op) {
  ShapedType values = getShapedType(op.getInputs()[0]),
             kept = getShapedType(op.getOutputs()[0]);
  SmallVector<int64_t> shape(values.getShape());
  if (kept.getRank() == values.getRank())
    shape[op.getDimension()] = kept.getDimSize(op.getDimension());
  Type i32 = IntegerType::get(op->getContext(), 32);
  SmallVector<ShapedType> expectedTypes{values, values.clone(shape),
                                        values.clone(shape, i32)};
  if (op.getInputs().size() == 2)
    expectedTypes.insert(expectedTypes.begin() + 1, values.clone(i32));
  for (auto [operand, expected] :
       llvm::zip_equal(op->getOpOperands(), expectedTypes))
    if (!isCompatible(getShapedType(operand.get()), expected))
      return formatv("operand #{0} must be compatible with '{1}', but has type "
                     "'{2}'",
                     operand.getOperandNumber(), expected,
                     operand.get().getType());
  return std::nullopt;
}

static Error findErrorAlongDimension(OpView op) {
  ShapedType first = getShapedType(op->getOperand(0));
  auto dimension = op->getAttrOfType<IntegerAttr>("dimension");
  if (!dimension || !dimension.getType().isSignlessInteger(64) ||
      dimension.getInt() < 0 || dimension.getInt() >= first.getRank())
    return formatv("'dimension' must be an i64 in [0, {0})", first.getRank());
  if (op.isTopK())
    return findTopKError(op);
  if (op.isScan() && !op->getAttrOfType<BoolAttr>("inclusive"))
    return "'inclusive' must be true or false";
  for (auto [index, output] : llvm::enumerate(op.getOutputs())) {
    SmallVector<int64_t> shape(first.getShape());
    if (op.isScan() && index == 1)
      shape.erase(shape.begin() + op.getDimension());
    ShapedType type = getShapedType(output);
    ShapedType expected =
        first.clone(shape, (op.isScan() ? first : type).getElementType());
    if (!isCompatible(type, expected))
      return formatv("output #{0} must be compatible with '{1}', but has type "
                     "'{2}'",
                     index, expected, type);
  }
  return std::nullopt;
}

Error OpView::findError() const {
  unsigned inputCount = isScan() ? 1 : isScatter() ? 2 : 0;
  unsigned outputCount =
      isSort() ? std::max(op->getNumResults(), 1U) : 3 - inputCount;
  if (isTopK()) {
    inputCount = op->getNumOperands() > 3 ? 2 : 1;
    outputCount = 2;
  }
  if (op->getNumResults() != outputCount ||
      op->getNumOperands() != inputCount + outputCount ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) ||
      getOutputs().getTypes() != op->getResultTypes())
    return formatv("must take {0} inputs and {1} outputs, all ranked tensors, "
                   "and have a result of each output's type",
                   inputCount, outputCount);
  if (Error error = isScatter() ? findScatterError(*this)
                                : findErrorAlongDimension(*this))
    return error;
  if (Error error = findBodyError(*this))
    return error;
  if ((isSort() || isTopK()) && !getSortOrder())
    return "body must be one arith.cmpi or arith.cmpf that orders its first "
           "two arguments";
  if (isTopK() && !getSortOrder()->isStrict)
    return "body must be a strict comparison, such as 'olt' or 'sgt'";
  return std::nullopt;
}
