//===- IndexAnalysis.cpp - Tracing an element through ops -----------------===//

#include "IndexAnalysis.h"
#include "tilecore/Dialect/GroupedOps.h"
#include "tilecore/Dialect/QuantizedOps.h"

#include "../Import/UnsupportedOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tilecore;
using linalg::LinalgOp;

/// The body of a linalg op, at one point of its loops.
class IndexAnalysis::Body {
public:
  Body(IndexAnalysis &analysis, LinalgOp op, Polynomials loops)
      : analysis(analysis), op(op), loops(std::move(loops)) {}

  Value traceOperand(OpOperand *operand) {
    if (!isa<TensorType>(operand->get().getType()))
      return analysis.traceScalar(operand->get());
    Element element{operand->get()};
    for (AffineExpr indexExpr :
         op.getMatchingIndexingMap(operand).getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(indexExpr);
      element.index.push_back(
          loop ? loops[loop.getPosition()]
               : cast<AffineConstantExpr>(indexExpr).getValue());
    }
    return analysis.trace(element);
  }

  Value trace(Value scalar) {
    if (scalar.getParentBlock() != op.getBlock())
      return analysis.traceScalar(scalar);
    if (!traced.contains(scalar))
      for (Value subexpr : getSubexpressions(scalar))
        if (!traced.contains(subexpr))
          traced.insert({subexpr, traceUncached(subexpr)});
    return traced.at(scalar);
  }

  ReductionBody traceSequential() {
    ReductionBody body;
    for (BlockArgument out : op.getRegionOutputArgs())
      body.carried.push_back(
          traced[out] = analysis.getLeaf(Leaf::Argument, {out}, out.getType()));
    for (Value yielded : op.getBlock()->getTerminator()->getOperands())
      body.operands.push_back(traceWithAssertions(yielded));
    for (OpOperand &init : op.getDpsInitsMutable())
      body.operands.push_back(traceOperand(&init));
    return body;
  }

  /// Like `trace`, and evaluating the expression checks the body's assertions.
  Value traceWithAssertions(Value scalar) {
    Value expr = trace(scalar);
    for (auto assertion : op.getBlock()->getOps<cf::AssertOp>())
      expr = analysis.addAssertion(expr, trace(assertion.getArg()), assertion);
    return expr;
  }

private:
  Value traceUncached(Value scalar) {
    Operation *inner = scalar.getDefiningOp();
    if (!inner)
      return traceOperand(op.getMatchingOpOperand(cast<BlockArgument>(scalar)));
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      return analysis.getLeaf(Leaf::Index,
                              {{}, analysis.resolve({loops[index.getDim()]})},
                              scalar.getType());
    if (auto constant = dyn_cast<arith::ConstantOp>(inner))
      return analysis.getConstant(constant.getValue());
    if (auto dim = dyn_cast<tensor::DimOp>(inner))
      return analysis.getLeaf(
          Leaf::Index,
          {{},
           {analysis.sizes.getShape(dim.getSource())[*dim.getConstantIndex()]}},
          scalar.getType());
    auto operands = llvm::map_to_vector(getOperands(scalar),
                                        [&](Value v) { return trace(v); });
    return isa<tensor::ExtractOp>(inner)
               ? analysis.traceExtract(inner, operands)
               : analysis.apply(inner, operands, scalar.getType());
  }

  IndexAnalysis &analysis;
  LinalgOp op;
  Polynomials loops;
  DenseMap<Value, Value> traced;
};

IndexAnalysis::IndexAnalysis(MLIRContext *context, Sizes &sizes,
                             std::function<bool(Value)> isMaterialized)
    : sizes(sizes), isMaterialized(std::move(isMaterialized)),
      builder(context) {}

void IndexAnalysis::repeatUntilStable(function_ref<void()> traceAll) {
  size_t splitCount = 0;
  do {
    splitCount = splits.size();
    cache = std::make_unique<ExprCache>();
    builder.setInsertionPointToEnd(&cache->block);
    traceAll();
  } while (splits.size() != splitCount);
}

Value IndexAnalysis::createRead(const Element &element) {
  return getLeaf(Leaf::Read, {element.tensor, resolve(element.index)},
                 getElementTypeOrSelf(element.tensor));
}

Value IndexAnalysis::traceScalar(Value scalar) {
  std::pair<const void *, Polynomials> key(scalar.getAsOpaquePointer(), {});
  if (auto it = cache->elements.find(key); it != cache->elements.end())
    return it->second;
  Operation *op = scalar.getDefiningOp();
  Type type = scalar.getType();
  Value expr;
  if (auto constant = dyn_cast_if_present<arith::ConstantOp>(op)) {
    expr = getConstant(constant.getValue());
  } else if ((type.isIndex() && sizes.isHostComputable(sizes.get(scalar))) ||
             isa_and_present<tensor::DimOp>(op) ||
             (type.isInteger(64) && sizes.isNonNegative(sizes.get(scalar)))) {
    expr = getLeaf(Leaf::Index, {{}, {sizes.get(scalar)}}, type);
  } else if (!op || findUnsupportedOp(op) ||
             scalarDepth > kMaxScalarChainLength) {
    expr = getLeaf(Leaf::Argument, {scalar}, type);
  } else {
    llvm::SaveAndRestore depthGuard(scalarDepth, scalarDepth + 1);
    auto operands = llvm::map_to_vector(
        getOperands(scalar), [&](Value value) { return traceScalar(value); });
    expr = isa<tensor::ExtractOp>(op) ? traceExtract(op, operands)
                                      : apply(op, operands, type);
  }
  return cache->elements[key] = expr;
}

Value IndexAnalysis::traceExtract(Operation *op, ValueRange indices) {
  Element element{op->getOperand(0)};
  for (auto [expr, size] :
       llvm::zip_equal(indices, sizes.getShape(element.tensor))) {
    std::optional<Polynomial> coordinate = getPolynomial(expr);
    if (!coordinate || op->hasAttr(kGatherAttrName) ||
        !isWithin(resolve({*coordinate})[0], size)) {
      SmallVector<Value> operands{element.tensor};
      llvm::append_range(operands, indices);
      return apply(op, operands, op->getResultTypes()[0]);
    }
    element.index.push_back(*coordinate);
  }
  return trace(element);
}

/// Returns the index in the source of a cast, slice or reshape that `element`
/// maps to, or nullopt if it is not linear.
std::optional<Polynomials> IndexAnalysis::mapToSource(const Element &element) {
  Operation *op = element.tensor.getDefiningOp();
  if (isa<tensor::CastOp>(op))
    return element.index;
  Polynomials mapped;
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    auto next = element.index.begin();
    for (auto [dim, offset] : llvm::enumerate(slice.getMixedOffsets()))
      mapped.push_back(
          sizes.get(offset) +
          (dropped[dim] ? 0 : *next++ * slice.getStaticStride(dim)));
    return mapped;
  }
  // Leading and trailing dimensions that both shapes share are unchanged.
  Polynomials from = sizes.getShape(element.tensor),
              to = sizes.getShape(op->getOperand(0));
  ArrayRef<Polynomial> index = element.index, resultDims = from,
                       operandDims = to;
  size_t prefixRank = std::ranges::mismatch(from, to).in1 - from.begin();
  mapped.assign(index.begin(), index.begin() + prefixRank);
  index = index.drop_front(prefixRank),
  resultDims = resultDims.drop_front(prefixRank);
  operandDims = operandDims.drop_front(prefixRank);
  size_t suffixRank = 0;
  while (suffixRank < std::min(resultDims.size(), operandDims.size()) &&
         resultDims.drop_back(suffixRank).back() ==
             operandDims.drop_back(suffixRank).back())
    ++suffixRank;
  resultDims = resultDims.drop_back(suffixRank),
  operandDims = operandDims.drop_back(suffixRank);
  std::optional<Polynomials> coordinates =
      delinearize(element.tensor,
                  tilecore::linearize(index.drop_back(suffixRank),
                                      getDenseStrides(resultDims)),
                  operandDims);
  if (!coordinates)
    return std::nullopt;
  llvm::append_range(mapped, *coordinates);
  llvm::append_range(mapped, index.take_back(suffixRank));
  return mapped;
}

/// Traces a concatenation of a few equally sized inputs as a selection among
/// them. Any other is materialized, unless `element` is always in one input.
Value IndexAnalysis::traceConcat(const Element &element) {
  constexpr int64_t kMaxInputs = 4;
  auto op = element.tensor.getDefiningOp<tensor::ConcatOp>();
  uint64_t dim = op.getDim();
  Polynomials inputIndex = element.index;
  for (Value input : op.getInputs()) {
    Polynomial inputSize = sizes.getShape(input)[dim];
    if (isWithin(inputIndex[dim], inputSize))
      return trace({input, inputIndex});
    inputIndex[dim] = inputIndex[dim] - inputSize;
  }
  int64_t count = op->getNumOperands();
  Polynomial size = sizes.getShape(op.getOperand(0))[dim];
  std::optional<Polynomials> coordinates;
  if (count <= kMaxInputs && llvm::all_of(op.getInputs(), [&](Value input) {
        return sizes.getShape(input)[dim] == size;
      }))
    coordinates =
        delinearize(element.tensor, element.index[dim], {count, size});
  if (!coordinates)
    return createRead(element);
  Polynomials index = element.index;
  index[dim] = (*coordinates)[1];
  auto getIndexLeaf = [&](const Polynomial &value) {
    return getLeaf(Leaf::Index, {{}, resolve({value})}, builder.getIndexType());
  };
  Value expr = trace({op.getOperand(0), index});
  for (int64_t input : llvm::seq<int64_t>(1, count)) {
    Value inputExpr = trace({op.getOperand(input), index});
    Value isSelected = create<arith::CmpIOp>(
        op.getLoc(), arith::CmpIPredicate::eq, getIndexLeaf((*coordinates)[0]),
        getIndexLeaf(input));
    expr = create<arith::SelectOp>(op.getLoc(), isSelected, inputExpr, expr);
  }
  return expr;
}

/// Returns the loop indices at which a linalg op computes `element`, with 0 for
/// reduction loops.
Polynomials IndexAnalysis::getLoops(const Element &element) {
  auto op = element.tensor.getDefiningOp<LinalgOp>();
  Polynomials loops(op.getNumLoops());
  AffineMap map =
      op.getIndexingMapMatchingResult(cast<OpResult>(element.tensor));
  for (auto [indexExpr, coordinate] :
       llvm::zip_equal(map.getResults(), element.index))
    if (auto loop = dyn_cast<AffineDimExpr>(indexExpr))
      loops[loop.getPosition()] = coordinate;
  return loops;
}

Value IndexAnalysis::traceStructured(const Element &element) {
  auto op = element.tensor.getDefiningOp<LinalgOp>();
  auto result = cast<OpResult>(element.tensor);
  if (llvm::any_of(op.getIndexingMapsArray(), hasWindow))
    return createRead(element);
  Body body(*this, op, getLoops(element));
  std::optional<Reduction> reduction = Reduction::match(result);
  if (!reduction && op.getNumReductionLoops() != 0)
    return getLeaf(Leaf::Sequential, element, getElementTypeOrSelf(result));
  if (!reduction)
    return body.traceWithAssertions(
        op.getBlock()->getTerminator()->getOperand(result.getResultNumber()));

  Type type = getElementTypeOrSelf(result);
  Type accumulatorType = type.getIntOrFloatBitWidth() == 64 ? type
                         : isa<FloatType>(type) ? Type(builder.getF32Type())
                                                : builder.getI32Type();
  Leaf::Kind kind =
      reduction->isContraction() ? Leaf::Contraction : Leaf::Reduce;
  Value accumulator =
      reduction->hasUnitExtent
          ? convert(body.traceWithAssertions(reduction->term), accumulatorType)
          : getLeaf(kind, element, accumulatorType);
  Value init =
      convert(body.traceOperand(op.getTiedOpOperand(result)), accumulatorType);
  if (init != getConstant(reduction->getIdentity(accumulatorType)))
    accumulator =
        apply(reduction->combiner, {accumulator, init}, accumulatorType);
  return convert(accumulator, type);
}

Value IndexAnalysis::traceDefinition(const Element &unresolved) {
  Element element{unresolved.tensor, resolve(unresolved.index)};
  Operation *op = element.tensor.getDefiningOp();
  if (!op || findUnsupportedOp(op))
    return createRead(element);
  if (SplatElementsAttr constant; matchPattern(op, m_Constant(&constant)))
    return getConstant(constant.getSplatValue<TypedAttr>());
  if (isa<tensor::EmptyOp>(op))
    return getConstant(
        builder.getZeroAttr(getElementTypeOrSelf(element.tensor)));
  if (auto splat = dyn_cast<tensor::SplatOp>(op))
    return traceScalar(splat.getInput());
  if (auto list = dyn_cast<tensor::FromElementsOp>(op))
    return list.getElements().size() == 1 ? traceScalar(list.getOperand(0))
                                          : createRead(element);
  if (isa<tensor::ConcatOp>(op))
    return traceConcat(element);
  if (isa<ScaledMatmulLike>(op) || isGroupedMatmul(op))
    return getLeaf(Leaf::Contraction, element, builder.getF32Type());
  if (isa<LinalgOp>(op))
    return traceStructured(element);
  if (op->hasTrait<OpTrait::Elementwise>()) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return isa<TensorType>(operand.getType())
                 ? trace({operand, element.index})
                 : traceScalar(operand);
    });
    return apply(op, operands, getElementTypeOrSelf(element.tensor));
  }
  if (isViewLike(op))
    if (std::optional<Polynomials> index = mapToSource(element))
      return trace({op->getOperand(0), *index});
  return createRead(element);
}

Value IndexAnalysis::trace(const Element &unresolved) {
  Element element{unresolved.tensor, resolve(unresolved.index)};
  std::pair key(static_cast<const void *>(element.tensor.getAsOpaquePointer()),
                element.index);
  if (auto it = cache->elements.find(key); it != cache->elements.end())
    return it->second;
  // This bounds the recursion.
  constexpr unsigned kMaxDepth = 300;
  llvm::SaveAndRestore depthGuard(tensorDepth, tensorDepth + 1);
  Value expr = isMaterialized(element.tensor) || tensorDepth > kMaxDepth
                   ? createRead(element)
                   : traceDefinition(element);
  cache->origins.try_emplace(expr, element);
  return cache->elements[key] = expr;
}

Polynomials IndexAnalysis::getReductionIndex(Value leaf) {
  auto op = getLeaf(leaf)->element.tensor.getDefiningOp<LinalgOp>();
  if (!reductionIndices.contains(op)) {
    SmallVector<unsigned> loops;
    op.getReductionDims(loops);
    Polynomials shape;
    for (unsigned loop : loops)
      shape.push_back(sizes.getLoopSize(op, loop));
    reductionIndices[op] = makeIndex(shape);
  }
  return resolve(reductionIndices[op]);
}

ReductionBody
IndexAnalysis::traceReductionBody(Value leaf,
                                  const Polynomials *reductionIndex) {
  Element element = getLeaf(leaf)->element;
  auto op = element.tensor.getDefiningOp<LinalgOp>();
  if (!op)
    return {};
  Polynomials loops = getLoops(element),
              indices =
                  reductionIndex ? *reductionIndex : getReductionIndex(leaf);
  SmallVector<unsigned> dims;
  op.getReductionDims(dims);
  for (auto [loop, coordinate] : llvm::zip_equal(dims, indices))
    loops[loop] = coordinate;

  Body body(*this, op, loops);
  ReductionBody result =
      isLeaf(leaf, Leaf::Sequential) ? body.traceSequential() : ReductionBody();
  if (!result.carried.empty()) {
    result.axes = getAxes(indices);
    return result;
  }
  Reduction reduction = *Reduction::match(element.tensor);
  result.matrixIndex = reduction.matrixIndex;
  if (!reduction.contractionOperands[0])
    result.operands = {
        convert(body.traceWithAssertions(reduction.term), leaf.getType())};
  for (Value operand : reduction.contractionOperands) {
    if (!operand)
      continue;
    // A scale that is applied after an extension can be applied to the
    // accumulator instead.
    Value expr = stripExtensions(body.trace(operand));
    while (expr.getType().isF32()) {
      Value unscaled = stripScale(expr, result.scale);
      if (unscaled == expr)
        break;
      expr = stripExtensions(unscaled);
    }
    result.operands.push_back(expr);
  }
  result.axes = getAxes(indices);
  return result;
}
