//===- Contractions.cpp - How each contraction runs -----------------------===//
//
// An f32 is the exact sum of three bf16. The six largest of the nine products
// of such parts give an f32 product to within 2^-23, so an f32 contraction is
// one of bf16 with six times the K extent. The lower parts are scaled up, since
// those of a small f32 would underflow.
//
//===----------------------------------------------------------------------===//

#include "../Analysis/IndexAnalysis.h"
#include "GenericBuilder.h"
#include "Legalize.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;
using namespace mlir::arith;
using linalg::LinalgOp;

/// With more rows, the tensor cores are faster although most of a tile is
/// padding.
static constexpr double kMaxMatvecRows = 4;
static constexpr double kMinMatvecDepth = 128;
/// For fewer products, splitting the operands takes longer than multiplying.
static constexpr double kMinProductsForSplitting = 1 << 20;

namespace {
/// The operands of a contraction, without the casts that widen them.
struct ContractionInfo {
  std::array<Type, 2> types;
  Type accumulatorType;
  /// The M and N extents, and K. A dynamic extent is infinite.
  std::array<double, 2> extents{1, 1};
  double kExtent = 1, productCount = 1;
  /// Whether each operand is read from memory in which K is contiguous.
  std::array<bool, 2> isKMajorRead{};

  bool suitsTensorCores() const {
    auto [a, b] = types;
    auto isFp8 =
        llvm::IsaPred<Float8E4M3FNType, Float8E4M3FNUZType, Float8E5M2Type>;
    return (a == b || (isFp8(a) && isFp8(b))) && !a.isF32() &&
           a.isInteger() == accumulatorType.isInteger() &&
           getFormat(a, accumulatorType);
  }
};

/// The parts of an f32. `FiniteHigh` is 0 for an infinity, whose product with a
/// zero part must not give NaN.
enum class Part : uint8_t { High, FiniteHigh, Middle, Low };
} // namespace

/// The parts of A and of B in each product, smallest first.
static constexpr std::array<Part, 2> kProducts[] = {
    {Part::Low, Part::FiniteHigh},    {Part::FiniteHigh, Part::Low},
    {Part::Middle, Part::Middle},     {Part::Middle, Part::FiniteHigh},
    {Part::FiniteHigh, Part::Middle}, {Part::High, Part::High}};

/// Returns the factor of `part`, under which it cannot exceed its f32.
static float getScale(Part part) {
  return part == Part::Low ? 0x1p16F : part == Part::Middle ? 0x1p7F : 1;
}

static ContractionInfo describeBody(const IndexAnalysis &analysis, Value leaf,
                                    const ReductionBody &body) {
  auto getExtent = [&](Symbol axis) {
    std::optional<int64_t> size = analysis.getSize(axis).getConstant();
    return size ? double(*size) : HUGE_VAL;
  };
  ContractionInfo info{.accumulatorType = leaf.getType()};
  for (Symbol axis : body.axes)
    info.kExtent *= getExtent(axis);
  info.productCount = info.kExtent;
  std::array<Axes, 2> freeAxes;
  for (auto [index, operand] : llvm::enumerate(body.operands)) {
    info.types[index] = operand.getType();
    freeAxes[index] = analysis.getFreeAxes(operand);
    if (!analysis.isLeaf(operand, Leaf::Read) || body.axes.empty())
      continue;
    const Polynomials &read = analysis.getLeaf(operand)->element.index;
    info.isKMajorRead[index] =
        !read.empty() && read.back().getCoefficient(body.axes.back()) == 1;
  }
  for (Symbol axis : analysis.getFreeAxes(leaf)) {
    info.productCount *= getExtent(axis);
    for (unsigned index : {0, 1})
      if (!llvm::is_contained(freeAxes[1 - index], axis))
        info.extents[index] *= getExtent(axis);
  }
  return info;
}

/// Returns nullopt unless `result` is a contraction for the tensor cores.
static std::optional<ContractionInfo> describeContraction(Value result,
                                                          Sizes &sizes) {
  std::optional<Reduction> reduction = Reduction::match(result);
  if (!reduction || !reduction->isContraction())
    return std::nullopt;
  IndexAnalysis analysis(result.getContext(), sizes,
                         [](Value) { return false; });
  Polynomials index = analysis.makeIndex(sizes.getShape(result));
  std::optional<ContractionInfo> info;
  analysis.repeatUntilStable([&] {
    for (Value subexpr :
         IndexAnalysis::getSubexpressions(analysis.trace({result, index})))
      if (analysis.isLeaf(subexpr, Leaf::Contraction) &&
          analysis.getLeaf(subexpr)->element.tensor == result)
        info = describeBody(analysis, subexpr,
                            analysis.traceReductionBody(subexpr));
  });
  return info;
}

/// Returns the index of the matrix, if the other operand is a few vectors.
static std::optional<unsigned> findMatrixOperand(const ContractionInfo &info) {
  unsigned matrix = info.extents[1] >= info.extents[0];
  if (info.extents[1 - matrix] > kMaxMatvecRows || !info.isKMajorRead[matrix] ||
      info.kExtent < kMinMatvecDepth ||
      !llvm::all_of(info.types,
                    llvm::IsaPred<Float16Type, BFloat16Type, Float32Type>))
    return std::nullopt;
  return matrix;
}

//===----------------------------------------------------------------------===//
// f32 on the tensor cores
//===----------------------------------------------------------------------===//

/// Returns the part of `x` that operand `operandIndex` has in `product`.
static Value buildPart(GenericBuilder &b, Value x, unsigned operandIndex,
                       Value product) {
  Type f32 = b.getF32Type(), bf16 = b.getBF16Type();
  x = b.convert(x, f32);
  auto createF32 = [&](float value) {
    return b.createConstant(b.getF32FloatAttr(value));
  };
  Value isFinite = CmpFOp::create(
      b, CmpFPredicate::OLT, math::AbsFOp::create(b, x), createF32(INFINITY));
  Value finite = b.select(isFinite, x, createF32(0));
  // Truncation, unlike rounding, cannot overflow.
  Value bits = BitcastOp::create(b, b.getI32Type(), finite);
  Value high = BitcastOp::create(b, f32, b.apply<AndIOp>(bits, -0x10000));
  Value remainder = MulFOp::create(b, SubFOp::create(b, finite, high),
                                   createF32(getScale(Part::Middle)));
  Value middle = b.convert(b.convert(remainder, bf16), f32);
  Value low =
      MulFOp::create(b, SubFOp::create(b, remainder, middle),
                     createF32(getScale(Part::Low) / getScale(Part::Middle)));
  Value parts[] = {b.select(isFinite, high, x), high, middle, low};
  Value selected;
  for (auto [index, pair] : llvm::enumerate(kProducts)) {
    Value part = parts[std::to_underlying(pair[operandIndex])];
    selected = selected
                   ? b.select(b.compare(CmpIPredicate::eq, product,
                                        b.createIndex(b.getIndexAttr(index))),
                              part, selected)
                   : part;
  }
  return b.convert(selected, bf16);
}

/// Returns the parts of `tensor` for each product, in a new first dimension.
static Value buildParts(GenericBuilder &b, Value tensor,
                        unsigned operandIndex) {
  MixedSizes shape = b.getShape(tensor);
  shape.insert(shape.begin(), b.getIndexAttr(std::size(kProducts)));
  AffineMap identity = b.getMultiDimIdentityMap(shape.size());
  auto parts = b.createGeneric(
      tensor, b.createEmpty(shape, b.getBF16Type()),
      {identity.dropResult(0), identity},
      [&](ValueRange elements, ValueRange indices) {
        return Values{buildPart(b, elements[0], operandIndex, indices[0])};
      });
  parts->setAttr(kMaterializeAttrName, b.getUnitAttr());
  // The parts keep the layout that `tensor` was to be materialized in.
  if (Operation *op = tensor.getDefiningOp())
    op->removeAttr(kMaterializeAttrName);
  return parts.getResult(0);
}

/// Rewrites the f32 contraction `op` to bf16. Fails unless its operands are
/// inputs or gathers.
static LogicalResult splitOperands(LinalgOp op, const Reduction &reduction) {
  auto operands =
      llvm::map_to_vector(reduction.contractionOperands, stripExtensions);
  if (op->getNumResults() != 1 || !reduction.term.getType().isF32() ||
      !llvm::all_of(operands, [&](Value operand) {
        return operand.getParentBlock() == op.getBlock() &&
               (isa<BlockArgument>(operand) ||
                operand.getDefiningOp<tensor::ExtractOp>());
      }))
    return failure();
  GenericBuilder b(op);
  AffineExpr product = b.getAffineDimExpr(0);
  // The new loop is the first. An empty tensor gives its size.
  Values inputs{
      b.createEmpty({b.getIndexAttr(std::size(kProducts))}, b.getBF16Type())};
  SmallVector<AffineMap> maps{AffineMap::get(op.getNumLoops() + 1, 0, product)};
  llvm::append_range(inputs, op.getDpsInputs());
  for (AffineMap map : op.getIndexingMapsArray())
    maps.push_back(map.shiftDims(1));
  size_t oldInputEnd = inputs.size();
  std::array<Value, 2> parts;
  for (auto [index, operand] : llvm::enumerate(operands)) {
    if (Operation *gather = operand.getDefiningOp()) {
      parts[index] = buildParts(b, gather->getOperand(0), index);
      continue;
    }
    unsigned input = cast<BlockArgument>(operand).getArgNumber() + 1;
    inputs.push_back(buildParts(b, inputs[input], index));
    maps.insert(maps.end() - 1, maps[input].insertResult(product, 0));
  }
  auto buildBody = [&](ValueRange arguments, ValueRange indices) {
    Values oldArguments(arguments.slice(1, oldInputEnd - 1)), factors;
    oldArguments.push_back(arguments.back());
    IRMapping mapping =
        b.cloneBody(*op.getBlock(), oldArguments, indices.drop_front());
    size_t nextInput = oldInputEnd;
    for (auto [operand, tensor] : llvm::zip_equal(operands, parts)) {
      Value part;
      if (Operation *gather = mapping.lookup(operand).getDefiningOp()) {
        Values index(gather->getOperands());
        index[0] = indices[0];
        part = b.createExtract(tensor, index);
        part.getDefiningOp()->setAttrs(gather->getAttrDictionary());
      } else {
        part = arguments[nextInput++];
      }
      factors.push_back(b.convert(part, b.getF32Type()));
    }
    return Values{AddFOp::create(b, arguments.back(),
                                 MulFOp::create(b, factors[0], factors[1]))};
  };
  auto generic = b.createGeneric(inputs, op.getDpsInits(), maps, buildBody);
  auto weights = llvm::map_to_vector(kProducts, [](auto pair) {
    return 1 / (getScale(pair[0]) * getScale(pair[1]));
  });
  generic->setAttr(kPromotedAttrName, b.getDenseF32ArrayAttr(weights));
  replaceOp(op, generic.getResults());
  return success();
}

//===----------------------------------------------------------------------===//
// Unsigned bytes and zero points on the tensor cores
//===----------------------------------------------------------------------===//

namespace {
/// An operand that is `bytes`, as signed integers, plus `offset`.
struct OffsetBytes {
  Value bytes, offset;
  AffineMap map;
};
} // namespace

/// Matches an extended i8 input of `op`, less an optional scalar zero point.
static std::optional<OffsetBytes> buildOffsetBytes(GenericBuilder &b,
                                                   LinalgOp op, Value operand) {
  auto getInput = [&](Value scalar) -> OpOperand * {
    auto argument = dyn_cast<BlockArgument>(scalar);
    return argument && argument.getOwner() == op.getBlock()
               ? op.getMatchingOpOperand(argument)
               : nullptr;
  };
  Value zeroPoint = b.createI32(0);
  if (auto difference = operand.getDefiningOp<SubIOp>()) {
    OpOperand *input = getInput(difference.getRhs());
    zeroPoint = input ? input->get() : difference.getRhs();
    operand = difference.getLhs();
  }
  Operation *extension = operand.getDefiningOp();
  OpOperand *input = isa_and_present<ExtSIOp, ExtUIOp>(extension)
                         ? getInput(extension->getOperand(0))
                         : nullptr;
  if (!input || !getElementTypeOrSelf(input->get()).isInteger(8) ||
      !op.getMatchingIndexingMap(input).isProjectedPermutation() ||
      !operand.getType().isInteger(32) || !zeroPoint.getType().isInteger(32) ||
      zeroPoint.getParentBlock() == op.getBlock())
    return std::nullopt;
  Value bytes = input->get();
  bool isUnsigned = isa<ExtUIOp>(extension);
  if (isUnsigned)
    bytes = b.createMap(b.getShape(bytes), b.getI8Type(), bytes,
                        [&](ValueRange elements, ValueRange) {
                          return Values{b.apply<XOrIOp>(elements[0], -128)};
                        });
  return OffsetBytes{
      bytes, b.apply<SubIOp>(b.createI32(isUnsigned ? 128 : 0), zeroPoint),
      op.getMatchingIndexingMap(input)};
}

/// Returns `result`, which `resultMap` indexes, plus the sum over the reduction
/// loops of `operand` times `factor`.
static Value addRowSums(GenericBuilder &b, Value result, AffineMap resultMap,
                        const OffsetBytes &operand, Value factor) {
  if (matchPattern(factor, m_Zero()))
    return result;
  MixedSizes operandShape = b.getShape(operand.bytes), shape;
  SmallVector<AffineExpr> operandDims, resultDims;
  for (auto [dim, loop] : llvm::enumerate(operand.map.getResults())) {
    if (std::optional<unsigned> position = resultMap.getResultPosition(loop)) {
      shape.push_back(operandShape[dim]);
      operandDims.push_back(b.getAffineDimExpr(dim));
      resultDims.push_back(b.getAffineDimExpr(*position));
    }
  }
  auto sums = b.createGeneric(
      operand.bytes, b.createFill(shape, b.getI32IntegerAttr(0)),
      {b.getMultiDimIdentityMap(operandShape.size()),
       AffineMap::get(operandShape.size(), 0, operandDims, b.getContext())},
      [&](ValueRange arguments, ValueRange) {
        Value term = b.apply<AddIOp>(b.convert(arguments[0], b.getI32Type()),
                                     operand.offset);
        return Values{b.apply<AddIOp>(arguments[1], term)};
      });
  unsigned rank = resultMap.getNumResults();
  return b
      .createGeneric(
          sums.getResult(0), result,
          {AffineMap::get(rank, 0, resultDims, b.getContext()),
           b.getMultiDimIdentityMap(rank)},
          [&](ValueRange arguments, ValueRange) {
            return Values{b.apply<AddIOp>(
                arguments[1], b.apply<MulIOp>(arguments[0], factor))};
          })
      .getResult(0);
}

/// Rewrites the sum of `(a + p) * (b + q)`, for signed bytes `a` and `b`, to
/// those of `a * b`, `(a + p) * q` and `b * p`.
static LogicalResult removeOffsets(LinalgOp op, const Reduction &reduction) {
  AffineMap resultMap = op.getIndexingMapsArray().back();
  if (op->getNumResults() != 1 || !resultMap.isProjectedPermutation())
    return failure();
  GenericBuilder b(op);
  auto lhs = buildOffsetBytes(b, op, reduction.contractionOperands[0]);
  auto rhs = buildOffsetBytes(b, op, reduction.contractionOperands[1]);
  if (!lhs || !rhs)
    return failure();
  auto product = b.createGeneric(
      {lhs->bytes, rhs->bytes}, op.getDpsInits(),
      {lhs->map, rhs->map, resultMap}, [&](ValueRange arguments, ValueRange) {
        Value left = b.convert(arguments[0], b.getI32Type());
        Value right = b.convert(arguments[1], b.getI32Type());
        return Values{
            b.apply<AddIOp>(arguments[2], b.apply<MulIOp>(left, right))};
      });
  Value result =
      addRowSums(b, product.getResult(0), resultMap, *lhs, rhs->offset);
  rhs->offset = b.createI32(0);
  replaceOp(op, addRowSums(b, result, resultMap, *rhs, lhs->offset));
  return success();
}

void tilecore::legalizeContractions(func::FuncOp function, bool allowsMatvec) {
  // Rewriting invalidates `sizes`, so all contractions are described first.
  Sizes sizes(function);
  SmallVector<std::pair<Value, ContractionInfo>> contractions;
  for (auto op : function.getOps<LinalgOp>())
    for (Value result : op->getResults())
      if (auto info = describeContraction(result, sizes))
        contractions.emplace_back(result, *info);

  Builder builder(function.getContext());
  for (auto [result, info] : contractions) {
    auto op = result.getDefiningOp<LinalgOp>();
    std::optional<unsigned> matrix = findMatrixOperand(info);
    if (matrix && allowsMatvec && op->getNumResults() == 1) {
      op->setAttr(kMatvecAttrName, builder.getI32IntegerAttr(int(*matrix)));
      continue;
    }
    if (info.suitsTensorCores())
      continue;
    bool isFloat = info.accumulatorType.isF32();
    bool isSmall = !(info.productCount >= kMinProductsForSplitting);
    if (!isSmall && succeeded((isFloat ? splitOperands : removeOffsets)(
                        op, *Reduction::match(result))))
      continue;
    op->setAttr(kNoMmaAttrName, builder.getUnitAttr());
    if (!isFloat && !isSmall)
      emitRemark(
          op.getLoc(),
          "this contraction runs without the tensor "
          "cores, whose integer operands are bytes that its body extends");
    else if (!isSmall)
      emitRemark(op.getLoc(), "this contraction runs without the tensor cores, "
                              "as its body computes its operands; compute them "
                              "in separate ops");
  }
}
