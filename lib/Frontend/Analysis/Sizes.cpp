//===- Sizes.cpp - The sizes of a function's tensors ----------------------===//

#include "Sizes.h"
#include "tilecore/Dialect/GroupedOps.h"
#include "tilecore/Dialect/QuantizedOps.h"

#include "tilecore/Dialect/AttentionOps.h"
#include "tilecore/Dialect/TmTensor.h"
#include "tilecore/Transforms/HostOps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore;
using arith::CmpIPredicate;

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

void SizeCheck::build(TileBuilder &b, Value computed) const {
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(computed.getType()));
  cf::AssertOp::create(
      b, op->getLoc(),
      b.compare(isInequality ? CmpIPredicate::sge : CmpIPredicate::eq, computed,
                zero),
      message);
}

Symbol Sizes::addOrigin(Origin origin) {
  origins.push_back(std::move(origin));
  return origins.size() - 1;
}

Polynomial Sizes::resolve(Polynomial value) const {
  for (Symbol symbol : value.getSymbols())
    if (auto it = solvedSymbols.find(symbol); it != solvedSymbols.end())
      value = value.substitute(symbol, resolve(it->second));
  return value;
}

Polynomials Sizes::getShape(Value tensor) const {
  Polynomials shape = shapes.lookup(tensor);
  for (Polynomial &size : shape)
    size = resolve(size);
  return shape;
}

Polynomial Sizes::get(OpFoldResult integer) const {
  if (auto value = dyn_cast<Value>(integer))
    return resolve(integers.at(value));
  return *getConstantIntValue(integer);
}

Polynomials Sizes::getAll(ArrayRef<OpFoldResult> list) const {
  Polynomials values;
  for (OpFoldResult integer : list)
    values.push_back(get(integer));
  return values;
}

bool Sizes::isNonNegative(const Polynomial &value) const {
  auto hasNonNegativeTerms = [&](const Polynomial &sum) {
    return !sum.hasNegativeCoefficient() &&
           llvm::all_of(sum.getSymbols(), [&](Symbol symbol) {
             return !origins[symbol].value || isSize(symbol);
           });
  };
  return hasNonNegativeTerms(value) ||
         (!value.getConstant() &&
          llvm::any_of(checks, [&](const SizeCheck &check) {
            return check.isInequality &&
                   hasNonNegativeTerms(value - resolve(check.value));
          }));
}

bool Sizes::isHostComputable(const Polynomial &value) const {
  return llvm::all_of(value.getSymbols(), [&](Symbol symbol) {
    return origins[symbol].isHostComputable;
  });
}

Value Sizes::buildIndex(TileBuilder &b, const Polynomial &value) const {
  return value.build(b, b.getIndexType(), [&](Symbol symbol) -> Value {
    const Origin &origin = origins[symbol];
    Type type = origin.value.getType();
    if (isa<TensorType>(type))
      return tensor::DimOp::create(b, origin.value, origin.dim);
    if (type.isInteger(1))
      return arith::IndexCastUIOp::create(b, b.getIndexType(), origin.value);
    return getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(),
                                           origin.value);
  });
}

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

static std::string formatRequirement(Operation *op, const Twine &requirement) {
  if (isa<cf::AssertOp>(op))
    return requirement.str();
  return (op->getName().getStringRef() + " needs " + requirement).str();
}

void Sizes::requireEqual(const Polynomial &lhs, const Polynomial &rhs,
                         Operation *op, const Twine &requirement) {
  Polynomial difference = resolve(lhs - rhs);
  if (difference == 0)
    return;
  checks.push_back({op, difference, false, formatRequirement(op, requirement)});
  // A symbol is solved for only in terms of symbols that dominate it.
  SmallVector<Symbol> symbols = difference.getSymbols();
  for (Symbol symbol : llvm::reverse(symbols)) {
    Polynomial coefficient = difference.getCoefficient(symbol);
    std::optional<Polynomial> solution =
        difference.substitute(symbol, 0).divide(0 - coefficient);
    if (coefficient.getConstant() && solution && !solution->isLarge()) {
      solvedSymbols[symbol] = *solution;
      return;
    }
    if (origins[symbol].value.getDefiningOp())
      return;
  }
}

void Sizes::requireNonNegative(const Polynomial &value, Operation *op,
                               const Twine &requirement) {
  if (!isNonNegative(value))
    checks.push_back({op, value, true, formatRequirement(op, requirement)});
}

void Sizes::requireSameShape(Operation *op, const Polynomials &shape,
                             Value tensor, int64_t exceptDim) {
  Polynomials actual = getShape(tensor);
  for (size_t dim : llvm::seq(std::min(shape.size(), actual.size())))
    if (int64_t(dim) != exceptDim)
      requireEqual(shape[dim], actual[dim], op,
                   "operands of equal size in dimension " + Twine(dim));
}

void Sizes::checkLoopSizes(Operation *op) {
  std::map<unsigned, std::pair<Polynomial, std::string>> loops;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = cast<linalg::LinalgOp>(op).getMatchingIndexingMap(&operand);
    Polynomials shape = getShape(operand.get());
    for (auto [dim, size, expr] :
         llvm::zip(llvm::seq(shape.size()), shape, map.getResults())) {
      std::string name = ("dimension " + Twine(dim) + " of operand " +
                          Twine(operand.getOperandNumber()))
                             .str();
      if (auto fixed = dyn_cast<AffineConstantExpr>(expr)) {
        requireNonNegative(
            size - fixed.getValue() - 1, op,
            name + " to be at least " + Twine(fixed.getValue() + 1) +
                ", as its indexing map reads index " + Twine(fixed.getValue()));
      } else if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        auto &first =
            loops.try_emplace(loop.getPosition(), size, name).first->second;
        requireEqual(first.first, size, op, name + " to equal " + first.second);
      }
    }
  }
}

std::optional<std::pair<Value, Value>> tilecore::matchBroadcast(Value index) {
  auto select = index.getDefiningOp<arith::SelectOp>();
  auto comparison =
      select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!comparison || comparison.getPredicate() != CmpIPredicate::eq ||
      !matchPattern(comparison.getRhs(), m_One()) ||
      !matchPattern(select.getTrueValue(), m_Zero()))
    return std::nullopt;
  return std::pair(comparison.getLhs(), select.getFalseValue());
}

Polynomial Sizes::getLoopSize(linalg::LinalgOp op, unsigned loop) const {
  Polynomials operandSizes;
  for (Value operand : op->getOperands())
    llvm::append_range(operandSizes, getShape(operand));
  return operandSizes[op.getShapesToLoopsMap().getDimPosition(loop)];
}

void Sizes::forbidBroadcasts(Operation *op) {
  for (auto extract : op->getRegion(0).getOps<tensor::ExtractOp>()) {
    for (auto [index, size] :
         llvm::zip(extract.getIndices(), getShape(extract.getTensor()))) {
      auto broadcast = matchBroadcast(index);
      auto loop = broadcast ? broadcast->second.getDefiningOp<linalg::IndexOp>()
                            : nullptr;
      if (loop && !size.getConstant())
        requireEqual(size,
                     getLoopSize(cast<linalg::LinalgOp>(op), loop.getDim()), op,
                     "each dynamic size that 'tensor.extract' reads to equal "
                     "the size of loop " +
                         Twine(loop.getDim()) +
                         ": a function with attention does not broadcast a "
                         "dynamic size");
    }
  }
}

/// Returns the shape of the slice, without the dimensions that it drops.
Polynomials Sizes::checkSlice(Operation *op, Value source) {
  auto slice = cast<OffsetSizeAndStrideOpInterface>(op);
  auto insertion = dyn_cast<tensor::InsertSliceOp>(op);
  llvm::SmallBitVector dropped =
      insertion ? insertion.getDroppedDims()
                : cast<tensor::ExtractSliceOp>(op).getDroppedDims();
  Polynomials shape;
  for (const auto &[dim, limit, offset, size, stride] : llvm::enumerate(
           getShape(source), getAll(slice.getMixedOffsets()),
           getAll(slice.getMixedSizes()), getAll(slice.getMixedStrides()))) {
    for (const Polynomial &value :
         {offset, size, limit - 1 - offset - (size - 1) * stride})
      requireNonNegative(
          value, op,
          "the slice to be within dimension " + Twine(dim) +
              (insertion ? " of its destination" : " of its source"));
    if (!dropped[dim])
      shape.push_back(size);
  }
  return shape;
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

std::optional<Polynomials> Sizes::inferReshape(Operation *op) {
  Polynomials source = getShape(op->getOperand(0)), shape;
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (ArrayRef<int64_t> dims : collapse.getReassociationIndices())
      shape.push_back(
          multiplyAll(ArrayRef(source).slice(dims[0], dims.size())));
    return shape;
  }
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    shape = getAll(expand.getMixedOutputShape());
    for (auto [dim, dims] : llvm::enumerate(expand.getReassociationIndices()))
      requireEqual(source[dim],
                   multiplyAll(ArrayRef(shape).slice(dims[0], dims.size())), op,
                   "result sizes whose product equals dimension " + Twine(dim) +
                       " of its source");
    return shape;
  }
  Value list = cast<tensor::ReshapeOp>(op).getShape();
  if (auto elements = list.getDefiningOp<tensor::FromElementsOp>()) {
    shape = getAll(getAsOpFoldResult(elements.getElements()));
  } else if (DenseIntElementsAttr constant;
             matchPattern(list, m_Constant(&constant))) {
    for (const APInt &size : constant)
      shape.emplace_back(size.getSExtValue());
  } else if (auto type = cast<ShapedType>(op->getResultTypes()[0]);
             type.hasStaticShape()) {
    shape.assign(type.getShape().begin(), type.getShape().end());
  } else {
    return std::nullopt;
  }
  requireEqual(multiplyAll(source), multiplyAll(shape), op,
               "as many elements in its result as in its operand");
  return shape;
}

std::optional<Polynomials> Sizes::inferShape(OpResult result) {
  using Result = std::optional<Polynomials>;
  Operation *op = result.getOwner();
  auto type = cast<RankedTensorType>(result.getType());
  auto getLeadingSizes = [&](Value tensor) {
    Polynomials shape = getShape(tensor);
    shape.resize(type.getRank());
    return shape;
  };
  if (tm_tensor::OpView view(op); view && !view.findError()) {
    Polynomials shape = getShape(view.getOutputs()[result.getResultNumber()]);
    if (view.isScatter())
      requireEqual(getShape(view.getInputs()[0])[0],
                   getShape(view.getInputs()[1])[0], op,
                   "as many rows of indices as updates");
    else if (view.isSort() || (view.isScan() && result.getResultNumber() == 0))
      requireSameShape(op, shape, op->getOperand(0));
    return shape;
  }
  return TypeSwitch<Operation *, Result>(op)
      .Case<tensor::EmptyOp, tensor::SplatOp>([&](auto creator) {
        return getAll(getMixedValues(type.getShape(), creator.getDynamicSizes(),
                                     op->getContext()));
      })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
          [&](auto) { return inferReshape(op); })
      .Case([&](tensor::CastOp cast) { return getShape(cast.getSource()); })
      .Case([&](tensor::ExtractSliceOp slice) {
        return checkSlice(op, slice.getSource());
      })
      .Case([&](tensor::InsertSliceOp slice) {
        requireSameShape(op, checkSlice(op, slice.getDest()),
                         slice.getSource());
        return getShape(slice.getDest());
      })
      .Case([&](tensor::ConcatOp concat) {
        Polynomials shape = getShape(op->getOperand(0));
        uint64_t dim = concat.getDim();
        for (Value input : op->getOperands().drop_front()) {
          requireSameShape(op, shape, input, int64_t(dim));
          shape[dim] = shape[dim] + getShape(input)[dim];
        }
        return shape;
      })
      .Case([&](AttentionOp attention) {
        Polynomials shape = getLeadingSizes(attention.getQ());
        if (result == attention.getOut())
          shape.back() = attention.getValueHeadDim();
        return shape;
      })
      .Case([&](AttentionBackwardOp backward) {
        return getShape(
            backward.getDifferentiatedTensors()[result.getResultNumber()]);
      })
      .Case([&](ScaledMatmulLike matmul) {
        Polynomials a = getShape(matmul->getOperand(0)),
                    b = getShape(matmul->getOperand(1));
        Polynomials shape{a.end()[-2], b.end()[-2]};
        if (matmul.isBatched(0) || matmul.isBatched(1))
          shape.insert(shape.begin(), matmul.isBatched(0) ? a[0] : b[0]);
        return shape;
      })
      .Case([&](GroupedMatmulOp matmul) {
        Value gather = matmul.getGather();
        return Polynomials{getShape(gather ? gather : matmul.getA())[0],
                           getShape(matmul.getB())[1]};
      })
      .Case([&](GroupedKMatmulOp matmul) {
        Polynomial groupCount = getShape(matmul.getOffsets())[0] - 1;
        requireNonNegative(groupCount, op, "at least one offset");
        return Polynomials{groupCount, getShape(matmul.getA())[1],
                           getShape(matmul.getB())[1]};
      })
      .Case([&](DestinationStyleOpInterface structured) {
        return getShape(structured.getTiedOpOperand(result)->get());
      })
      .Default([&](Operation *) -> Result {
        if (!op->hasTrait<OpTrait::Elementwise>() ||
            op->getNumOperands() == 0 ||
            !isa<TensorType>(op->getOperands().back().getType()))
          return std::nullopt;
        Polynomials shape = getShape(op->getOperands().back());
        for (Value operand : op->getOperands())
          requireSameShape(op, shape, operand);
        return shape;
      });
}

void Sizes::defineShape(Value value, std::optional<Polynomials> shape) {
  Operation *op = value.getDefiningOp();
  Polynomials &defined = shapes[value];
  for (auto [dim, size] :
       llvm::enumerate(cast<ShapedType>(value.getType()).getShape())) {
    if (ShapedType::isStatic(size))
      defined.emplace_back(size);
    else if (shape)
      defined.push_back((*shape)[dim]);
    else
      defined.push_back(
          Polynomial::fromSymbol(addOrigin({value, unsigned(dim), {}, !op})));
    if (!shape)
      continue;
    requireEqual(defined.back(), (*shape)[dim], op,
                 "size " + Twine(size) + " in dimension " + Twine(dim) +
                     " of its result");
    if (isa<tensor::EmptyOp, tensor::SplatOp, tensor::ExpandShapeOp,
            tensor::ReshapeOp>(op))
      requireNonNegative(resolve(defined.back()), op,
                         "a non-negative size in dimension " + Twine(dim) +
                             " of its result");
  }
  Polynomial count = 1;
  for (const Polynomial &size : defined)
    count = count.isLarge() ? 0 : count * size;
  if (!count.getConstant())
    elementCounts.insert(count);
}

void Sizes::visit(Operation *op) {
  auto hasExactDifference = [&](arith::CmpIOp comparison) {
    Polynomial lhs = get(comparison.getLhs()), rhs = get(comparison.getRhs());
    return !comparison.getLhs().getType().isInteger(1) &&
           (rhs == 0 || (fitsWidth(lhs, 63) && fitsWidth(rhs, 63)));
  };
  // Other assertions are checked on the device.
  if (auto check = dyn_cast<cf::AssertOp>(op); check && hasHostOperands(op)) {
    auto comparison = check.getArg().getDefiningOp<arith::CmpIOp>();
    if (comparison && comparison.getPredicate() == CmpIPredicate::eq)
      requireEqual(get(comparison.getLhs()), get(comparison.getRhs()), op,
                   check.getMsg());
    else if (comparison && comparison.getPredicate() == CmpIPredicate::sge &&
             hasExactDifference(comparison))
      requireNonNegative(get(comparison.getLhs()) - get(comparison.getRhs()),
                         op, check.getMsg());
    else
      requireEqual(get(check.getArg()), 1, op, check.getMsg());
  }
  if (isa<linalg::LinalgOp>(op))
    checkLoopSizes(op);
  bool isRanked =
      llvm::none_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>);
  for (OpResult result : op->getResults()) {
    if (isa<RankedTensorType>(result.getType())) {
      defineShape(result, isRanked ? inferShape(result) : std::nullopt);
    } else if (result.getType().isIntOrIndex()) {
      Polynomial value =
          op->getNumResults() == 1
              ? inferInteger(op)
              : Polynomial::fromSymbol(addOrigin({result, 0, {}, false}));
      integers[result] = value;
    } else if (isHostFloatOp(op) && hasHostOperands(op)) {
      hostFloats.insert(result);
    }
  }
}

Sizes::Sizes(func::FuncOp function, bool forbidsBroadcasts) {
  for (BlockArgument argument : function.getArguments()) {
    if (isa<RankedTensorType>(argument.getType()))
      defineShape(argument, std::nullopt);
    else if (argument.getType().isIntOrIndex())
      integers[argument] = Polynomial::fromSymbol(addOrigin({argument}));
    else
      hostFloats.insert(argument);
  }
  for (Operation &op : function.front()) {
    visit(&op);
    if (forbidsBroadcasts && isa<linalg::GenericOp>(op))
      forbidBroadcasts(&op);
  }
}
