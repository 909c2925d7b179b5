//===- ExpandComplex.cpp - Complex tensors as pairs of real ones ----------===//

#include "GenericBuilder.h"
#include "UnsupportedOps.h"
#include "tilecore/Frontend/Passes.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace tilecore {
#define GEN_PASS_DEF_EXPANDCOMPLEX
#include "tilecore/Frontend/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// The real part and the imaginary part.
using Parts = std::array<Value, 2>;

/// Other types with complex elements stay, and `tile-expand-linalg` reports
/// them.
static bool isComplex(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  auto element = dyn_cast<ComplexType>(tensor ? tensor.getElementType() : type);
  return element && isa<FloatType>(element.getElementType());
}

static bool isComplexTensor(Type type) {
  return isa<RankedTensorType>(type) && isComplex(type);
}

static Type getPartType(Type type) {
  if (!isComplex(type))
    return type;
  Type part = cast<ComplexType>(getElementTypeOrSelf(type)).getElementType();
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(part) : part;
}

/// Returns the real tensor type with the memory layout of the complex `type`.
static RankedTensorType getInterleavedType(Type type) {
  auto part = cast<RankedTensorType>(getPartType(type));
  return RankedTensorType::Builder(part).insertDim(2, part.getRank());
}

static Parts deinterleave(GenericBuilder &b, Value interleaved, Type type) {
  MixedSizes sizes = b.getShape(interleaved);
  sizes.back() = b.getIndexAttr(1);
  MixedSizes offsets(sizes.size(), b.getIndexAttr(0)),
      strides(sizes.size(), b.getIndexAttr(1));
  Parts parts;
  for (int64_t part : {0, 1}) {
    offsets.back() = b.getIndexAttr(part);
    parts[part] = tensor::ExtractSliceOp::create(
        b, cast<RankedTensorType>(getPartType(type)), interleaved, offsets,
        sizes, strides);
  }
  return parts;
}

static Value interleave(GenericBuilder &b, Parts parts) {
  MixedSizes shape = b.getShape(parts[0]);
  shape.push_back(b.getIndexAttr(2));
  AffineMap identity = b.getMultiDimIdentityMap(shape.size()),
            partMap = identity.dropResult(std::ssize(shape) - 1);
  auto selectPart = [&](ValueRange elements, ValueRange index) {
    Value isReal = b.compare(arith::CmpIPredicate::eq, index.back(),
                             b.createIndex(b.getIndexAttr(0)));
    return Values{b.select(isReal, elements[0], elements[1])};
  };
  return b
      .createGeneric(parts,
                     b.createEmpty(shape, getElementTypeOrSelf(parts[0])),
                     {partMap, partMap, identity}, selectPart)
      .getResult(0);
}

namespace {
/// Leaves only `complex` ops on scalars in a function of one block.
class ComplexSplitter {
public:
  LogicalResult run(func::FuncOp function);

private:
  Parts getParts(GenericBuilder &b, Value value);
  /// Returns `values` with each complex one replaced by its parts.
  Values flatten(GenericBuilder &b, ValueRange values);
  void replace(GenericBuilder &b, Value value, Parts parts);
  LogicalResult split(Operation *op);
  void splitConstant(Operation *op, ElementsAttr data);
  void splitStructured(linalg::LinalgOp op);
  void cloneForEachPart(Operation *op);

  DenseMap<Value, Parts> tensorParts;
};
} // namespace

Parts ComplexSplitter::getParts(GenericBuilder &b, Value value) {
  if (isa<TensorType>(value.getType()))
    return tensorParts.at(value);
  Type type = getPartType(value.getType());
  return {b.createOrFold<complex::ReOp>(type, value),
          b.createOrFold<complex::ImOp>(type, value)};
}

Values ComplexSplitter::flatten(GenericBuilder &b, ValueRange values) {
  Values flattened;
  for (Value value : values) {
    if (isComplex(value.getType()))
      llvm::append_range(flattened, getParts(b, value));
    else
      flattened.push_back(value);
  }
  return flattened;
}

void ComplexSplitter::replace(GenericBuilder &b, Value value, Parts parts) {
  if (isComplexTensor(value.getType()))
    tensorParts[value] = parts;
  else if (isComplex(value.getType()))
    value.replaceAllUsesWith(
        complex::CreateOp::create(b, value.getType(), parts[0], parts[1]));
  else
    value.replaceAllUsesWith(parts[0]);
}

void ComplexSplitter::splitConstant(Operation *op, ElementsAttr data) {
  GenericBuilder b(op);
  Value result = op->getResult(0);
  auto dense = dyn_cast<DenseElementsAttr>(data);
  if (dense && dense.isSplat()) {
    auto splat = dense.getSplatValue<ArrayAttr>();
    auto fill = [&](Attribute part) {
      return b.createFill(b.getShape(result), cast<TypedAttr>(part));
    };
    return replace(b, result, {fill(splat[0]), fill(splat[1])});
  }
  RankedTensorType type = getInterleavedType(result.getType());
  TypedAttr interleaved;
  if (dense)
    interleaved = cast<TypedAttr>(
        DenseElementsAttr::getFromRawBuffer(type, dense.getRawData()));
  else
    interleaved = DenseResourceElementsAttr::get(
        type, cast<DenseResourceElementsAttr>(data).getRawHandle());
  replace(b, result,
          deinterleave(b, b.createConstant(interleaved), result.getType()));
}

void ComplexSplitter::splitStructured(linalg::LinalgOp op) {
  GenericBuilder b(op);
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands())
    maps.append(1 + isComplex(operand.get().getType()),
                op.getMatchingIndexingMap(&operand));
  Values inputs = flatten(b, op.getDpsInputs()),
         inits = flatten(b, op.getDpsInits());
  auto generic =
      linalg::GenericOp::create(b, ValueRange(inits).getTypes(), inputs, inits,
                                maps, op.getIteratorTypesArray());
  // Takes the replacement of each of `values` from the front of `flattened`.
  auto replaceAll = [&](ValueRange values, ValueRange flattened) {
    for (Value value : values) {
      unsigned count = 1 + isComplex(value.getType());
      replace(b, value, {flattened[0], flattened[count - 1]});
      flattened = flattened.drop_front(count);
    }
  };
  replaceAll(op->getResults(), generic.getResults());

  generic.getRegion().takeBody(op->getRegion(0));
  Block &body = generic.getRegion().front();
  unsigned oldCount = body.getNumArguments();
  for (Value operand : generic.getOperands())
    body.addArgument(getElementTypeOrSelf(operand), b.getLoc());
  b.setInsertionPointToStart(&body);
  replaceAll(body.getArguments().take_front(oldCount),
             body.getArguments().drop_front(oldCount));
  body.eraseArguments(0, oldCount);
  b.setInsertionPoint(&body.back());
  body.back().setOperands(flatten(b, body.back().getOperands()));
}

void ComplexSplitter::cloneForEachPart(Operation *op) {
  GenericBuilder b(op);
  Parts results;
  for (auto [part, result] : llvm::enumerate(results)) {
    IRMapping mapping;
    for (Value operand : op->getOperands())
      if (isComplex(operand.getType()))
        mapping.map(operand, getParts(b, operand)[part]);
    result = b.clone(*op, mapping)->getResult(0);
    result.setType(getPartType(result.getType()));
  }
  replace(b, op->getResult(0), results);
}

LogicalResult ComplexSplitter::split(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  auto hasParts = [&](Value operand) {
    return !isComplexTensor(operand.getType()) || tensorParts.contains(operand);
  };
  if (!llvm::all_of(op->getOperands(), hasParts) ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>) ||
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<UnrankedTensorType>))
    return op->emitOpError("must take and return complex numbers as scalars, "
                           "or as ranked tensors of the function's block");
  ElementsAttr data;
  if (structured && structured.hasPureTensorSemantics() &&
      structured.getBlock()->getNumArguments() == op->getNumOperands())
    splitStructured(structured);
  else if (matchPattern(op, m_Constant(&data)) &&
           isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(data))
    splitConstant(op, data);
  else if (isa<arith::SelectOp, tensor::CastOp, tensor::CollapseShapeOp,
               tensor::ConcatOp, tensor::DimOp, tensor::EmptyOp,
               tensor::ExpandShapeOp, tensor::ExtractOp, tensor::ExtractSliceOp,
               tensor::FromElementsOp, tensor::InsertSliceOp, tensor::ReshapeOp,
               tensor::SplatOp>(op))
    cloneForEachPart(op);
  else
    return op->emitOpError("is not supported on complex numbers");
  return success();
}

LogicalResult ComplexSplitter::run(func::FuncOp function) {
  Block &body = function.front();
  SmallVector<Operation *> ops;
  body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa_and_present<complex::ComplexDialect>(op->getDialect()) &&
        !isa<func::ReturnOp, linalg::YieldOp>(op) &&
        (llvm::any_of(op->getOperandTypes(), isComplex) ||
         llvm::any_of(op->getResultTypes(), isComplex)))
      ops.push_back(op);
  });
  for (BlockArgument argument : body.getArguments()) {
    Type type = argument.getType();
    if (!isComplexTensor(type))
      continue;
    // The old ops need the old type, so they use a placeholder.
    GenericBuilder b(argument.getLoc(), &body.front());
    auto placeholder =
        UnrealizedConversionCastOp::create(b, type, ValueRange());
    argument.replaceAllUsesWith(placeholder.getResult(0));
    argument.setType(getInterleavedType(type));
    replace(b, placeholder.getResult(0), deinterleave(b, argument, type));
  }
  for (Operation *op : ops)
    if (failed(split(op)))
      return failure();
  Operation *terminator = body.getTerminator();
  for (OpOperand &returned : terminator->getOpOperands())
    if (isComplexTensor(returned.get().getType())) {
      GenericBuilder b(terminator);
      returned.set(interleave(b, getParts(b, returned.get())));
    }
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  for (auto placeholder :
       llvm::make_early_inc_range(body.getOps<UnrealizedConversionCastOp>()))
    if (placeholder.use_empty())
      placeholder.erase();
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     terminator->getOperandTypes()));
  return success();
}

/// Upstream expands the other ops inaccurately for some inputs, or into
/// `math.atan2`, which kernels lack.
static WalkResult checkSupported(Operation *op) {
  using namespace complex;
  if (!isa_and_present<ComplexDialect>(op->getDialect()) ||
      isa<AbsOp, AddOp, ConjOp, complex::ConstantOp, CreateOp, DivOp, EqualOp,
          ExpOp, ImOp, MulOp, NegOp, NotEqualOp, ReOp, SubOp>(op))
    return WalkResult::advance();
  return op->emitOpError("is not supported; the ops on complex numbers are "
                         "add, sub, mul, div, neg, conj, abs, exp, eq and neq");
}

/// Replaces the `complex` ops on scalars with `arith` and `math` ops.
static LogicalResult expandScalars(func::FuncOp function) {
  if (function.walk(checkSupported).wasInterrupted())
    return failure();
  MLIRContext *context = function.getContext();
  RewritePatternSet conversions(context);
  populateComplexToStandardConversionPatterns(conversions);
  ConversionTarget target(*context);
  target.addLegalDialect<arith::ArithDialect, math::MathDialect>();
  target.addLegalOp<complex::CreateOp, complex::ImOp, complex::ReOp>();
  if (failed(applyPartialConversion(function, target, std::move(conversions))))
    return failure();
  // Folding removes the ops that create complex numbers and take their parts.
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isa_and_present<complex::ComplexDialect>(op->getDialect()))
      ops.push_back(op);
  });
  return applyOpPatternsGreedily(
      ops, {},
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
}

bool tilecore::hasComplexValues(Operation *op) {
  return op
      ->walk([](Block *block) {
        bool found = llvm::any_of(block->getArgumentTypes(), isComplex) ||
                     llvm::any_of(*block, [](Operation &inner) {
                       return llvm::any_of(inner.getResultTypes(), isComplex);
                     });
        return found ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

namespace {
struct ExpandComplexPass
    : tilecore::impl::ExpandComplexBase<ExpandComplexPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (isTensorFunction(function) && hasComplexValues(function) &&
          (failed(checkSingleBlock(function)) ||
           failed(ComplexSplitter().run(function)) ||
           failed(expandScalars(function))))
        return signalPassFailure();
  }
};
} // namespace
