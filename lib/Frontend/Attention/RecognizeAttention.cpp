//===- RecognizeAttention.cpp - From matmul, softmax, matmul to one op ----===//

#include "../Import/UnsupportedOps.h"
#include "Attention.h"
#include "AttentionMatch.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Frontend/Passes.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace tilecore {
#define GEN_PASS_DEF_RECOGNIZEATTENTION
#include "tilecore/Frontend/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
/// Builds expressions as scalar ops, in a region that has values for the axes.
class RegionBuilder {
public:
  /// `outerBuilder` inserts before the region's op. Axis values have
  /// `axisType`.
  RegionBuilder(const IndexAnalysis &analysis, const Sizes &sizes,
                TileBuilder &outerBuilder, Block *block, Type axisType)
      : b(outerBuilder.getLoc(), block, block->end()), analysis(analysis),
        sizes(sizes), outerBuilder(outerBuilder), axisType(axisType) {}

  /// Sets the values of `axes` by delinearizing `index`.
  void setAxes(ArrayRef<Symbol> axes, Value index);
  Value buildIndex(const Polynomial &index, Type type);
  Value buildExtract(const Element &element);
  Value convert(Value scalar, Type type);
  /// Builds `expr`, with `score` substituted for `qkLeaf`.
  Value build(Value expr, Value qkLeaf = {}, Value score = {});

  TileBuilder b;

private:
  Value buildExtract(Value tensor, ValueRange indices);
  Value buildSize(const Polynomial &size, Type type);

  const IndexAnalysis &analysis;
  const Sizes &sizes;
  TileBuilder &outerBuilder;
  Type axisType;
  std::map<Symbol, Value> axisValues;
};

class AttentionBuilder {
public:
  AttentionBuilder(const IndexAnalysis &analysis, const Sizes &sizes,
                   Operation *op)
      : analysis(analysis), sizes(sizes), b(op) {}

  /// Returns the replacement for the tensor of `out`.
  Value build(const AttentionMatch &match, const Element &out);

private:
  Value rearrange(const Element &element, ArrayRef<Axes> dims, Type type);
  void buildRegions(AttentionOp op, const AttentionMatch &match,
                    ArrayRef<Axes> dims);

  const IndexAnalysis &analysis;
  const Sizes &sizes;
  TileBuilder b;
};
} // namespace

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

static Value castInteger(TileBuilder &b, Value integer, Type type) {
  return getValueOrCreateCastToIndexLike(b, b.getLoc(), type, integer);
}

Value RegionBuilder::buildSize(const Polynomial &size, Type type) {
  return castInteger(outerBuilder, sizes.buildIndex(outerBuilder, size), type);
}

void RegionBuilder::setAxes(ArrayRef<Symbol> axes, Value index) {
  for (Symbol axis : llvm::reverse(axes)) {
    axisValues[axis] = index;
    if (axis == axes.front())
      break;
    Value size = buildSize(analysis.getSize(axis), axisType);
    axisValues[axis] = b.apply<arith::RemSIOp>(index, size);
    index = b.apply<arith::DivSIOp>(index, size);
  }
}

Value RegionBuilder::buildIndex(const Polynomial &index, Type type) {
  return index.build(b, type, [&](Symbol symbol) -> Value {
    return axisValues.contains(symbol)
               ? castInteger(b, axisValues.at(symbol), type)
               : buildSize(Polynomial::fromSymbol(symbol), type);
  });
}

/// Builds a read of `element`. Its index is in bounds, so it fits `axisType`.
Value RegionBuilder::buildExtract(const Element &element) {
  return buildExtract(
      element.tensor,
      llvm::map_to_vector(element.index, [&](const Polynomial &coordinate) {
        return castInteger(b, buildIndex(coordinate, axisType),
                           b.getIndexType());
      }));
}

/// Reads an element of `tensor` through its storage type.
Value RegionBuilder::buildExtract(Value tensor, ValueRange indices) {
  auto type = cast<RankedTensorType>(tensor.getType());
  Type element = type.getElementType();
  if (element.isInteger(1))
    tensor = arith::ExtUIOp::create(
        outerBuilder, type.clone(getStorageType(element)), tensor);
  Value scalar = tensor::ExtractOp::create(indices.empty() ? outerBuilder : b,
                                           tensor, indices);
  return element.isInteger(1) ? arith::TruncIOp::create(b, element, scalar)
                              : scalar;
}

Value RegionBuilder::convert(Value scalar, Type type) {
  if (scalar.getType() == type)
    return scalar;
  if (scalar.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, type, scalar);
  return arith::TruncFOp::create(b, type, scalar);
}

Value RegionBuilder::build(Value expr, Value qkLeaf, Value score) {
  DenseMap<Value, Value> mapping;
  auto buildLeaf = [&](const Leaf &leaf, Type type) {
    if (leaf.kind != Leaf::Index)
      return leaf.kind == Leaf::Argument ? leaf.element.tensor
                                         : buildExtract(leaf.element);
    const Polynomial &index = leaf.element.index[0];
    return castInteger(
        b, buildIndex(index, analysis.fitsI32(index) ? axisType : type), type);
  };
  for (Value subexpr : IndexAnalysis::getSubexpressions(expr)) {
    if (const Leaf *leaf = analysis.getLeaf(subexpr)) {
      mapping[subexpr] =
          subexpr == qkLeaf ? score : buildLeaf(*leaf, subexpr.getType());
      continue;
    }
    Operation *op = subexpr.getDefiningOp();
    auto operands =
        llvm::map_to_vector(IndexAnalysis::getOperands(subexpr),
                            [&](Value operand) { return mapping.at(operand); });
    mapping[subexpr] =
        isa<tensor::ExtractOp>(op)
            ? buildExtract(op->getOperand(0), operands)
            : clone(b, op, subexpr.getType(), operands)->getResult(0);
  }
  return mapping.at(expr);
}

//===----------------------------------------------------------------------===//
// The op
//===----------------------------------------------------------------------===//

/// Returns a tensor of the values of `element`, with a dimension for each of
/// `dims`. `tile-expand-linalg` lowers it to a view.
Value AttentionBuilder::rearrange(const Element &element, ArrayRef<Axes> dims,
                                  Type type) {
  SmallVector<OpFoldResult> shape;
  SmallVector<ReassociationIndices> groups;
  SmallVector<std::pair<Symbol, size_t>> loops;
  for (const Axes &axes : dims) {
    size_t first = shape.size();
    for (Symbol axis : axes) {
      loops.emplace_back(axis, shape.size());
      shape.push_back(
          getAsOpFoldResult(sizes.buildIndex(b, analysis.getSize(axis))));
    }
    if (axes.empty())
      shape.push_back(b.getIndexAttr(1));
    groups.push_back(llvm::to_vector<2>(
        llvm::seq<int64_t>(int64_t(first), std::ssize(shape))));
  }
  Value empty = tensor::EmptyOp::create(b, shape, type);
  auto generic = linalg::GenericOp::create(
      b, empty.getType(), ValueRange(), empty,
      b.getMultiDimIdentityMap(shape.size()),
      SmallVector<utils::IteratorType>(shape.size(),
                                       utils::IteratorType::parallel));
  Block &block = generic.getRegion().emplaceBlock();
  block.addArgument(type, b.getLoc());
  TileBuilder outerBuilder(generic);
  RegionBuilder body(analysis, sizes, outerBuilder, &block, b.getIndexType());
  for (auto [axis, loop] : loops)
    body.setAxes(axis, linalg::IndexOp::create(body.b, loop));
  linalg::YieldOp::create(body.b,
                          body.convert(body.buildExtract(element), type));
  if (shape.size() == dims.size())
    return generic.getResult(0);
  return tensor::CollapseShapeOp::create(b, generic.getResult(0), groups);
}

/// `dims` has the axes of the batch, the head, the query and the key.
void AttentionBuilder::buildRegions(AttentionOp op, const AttentionMatch &match,
                                    ArrayRef<Axes> dims) {
  TileBuilder outerBuilder(op);
  auto createRegionBuilder = [&](Region &region, TypeRange first) {
    Block &block = region.emplaceBlock();
    for (Type type : first)
      block.addArgument(type, op.getLoc());
    RegionBuilder body(analysis, sizes, outerBuilder, &block, b.getI32Type());
    for (const Axes &axes : dims)
      body.setAxes(axes, block.addArgument(b.getI32Type(), op.getLoc()));
    return body;
  };
  if (Value expr = match.rules.modified) {
    RegionBuilder body = createRegionBuilder(op.getScoreMod(), b.getF32Type());
    Value score =
        body.build(expr, match.qkLeaf, op.getScoreMod().getArgument(0));
    YieldOp::create(body.b, Value(body.convert(score, b.getF32Type())));
  }
  if (match.rules.masks.empty())
    return;
  RegionBuilder body = createRegionBuilder(op.getMaskMod(), {});
  Value isUnmasked = arith::ConstantIntOp::create(body.b, 1, 1);
  for (auto [condition, unmaskedValue] : match.rules.masks)
    isUnmasked = body.b.apply<arith::AndIOp>(
        body.b.apply<arith::XOrIOp>(body.build(condition),
                                    unmaskedValue ? 0 : -1),
        isUnmasked);
  YieldOp::create(body.b, isUnmasked);
}

Value AttentionBuilder::build(const AttentionMatch &match, const Element &out) {
  Axes heads = match.keyHeads;
  heads.append(match.group);
  Type type = getElementTypeOrSelf(match.q.tensor);
  Value q = rearrange(match.q,
                      {match.batch, heads, match.queries, match.headDim}, type);
  Value k = rearrange(
      match.k, {match.batch, match.keyHeads, match.keys, match.headDim}, type);
  Value v = rearrange(
      match.v, {match.batch, match.keyHeads, match.keys, match.valueHeadDim},
      type);

  auto shape = llvm::to_vector(cast<ShapedType>(q.getType()).getShape());
  shape.back() = cast<ShapedType>(v.getType()).getShape().back();
  OperationState state(b.getLoc(), AttentionOp::getOperationName(), {q, k, v},
                       RankedTensorType::get(shape, type));
  state.addRegion();
  state.addRegion();
  auto op = cast<AttentionOp>(b.create(state));
  llvm::fill(MutableArrayRef<int32_t>(op.getProperties().operandSegmentSizes)
                 .take_front(3),
             1);
  const ScoreRules &rules = match.rules;
  op.setScaleAttr(b.getF32FloatAttr(float(rules.scale)));
  op.setCausal(rules.causal);
  if (rules.window != 0)
    op.setWindow(rules.window);
  if (rules.softcap != 0)
    op.setSoftcapAttr(b.getF32FloatAttr(float(rules.softcap)));
  if (rules.mayMaskRow && !match.zeroesMaskedRows)
    op->setAttr(kNanForMaskedRowsAttrName, b.getUnitAttr());
  buildRegions(op, match, {match.batch, heads, match.queries, match.keys});
  // An index of the program does not count from the end, as a modifier's does.
  for (tensor::ExtractOp read : collectOps<tensor::ExtractOp>(op))
    read->setAttr(kInBoundsAttrName, b.getUnitAttr());

  Element result{op.getOut()};
  for (const Axes &axes :
       {match.batch, heads, match.queries, match.valueHeadDim})
    result.index.push_back(analysis.linearize(axes));
  auto dims = llvm::map_to_vector(out.index, [&](const Polynomial &coordinate) {
    return analysis.getAxes(coordinate);
  });
  return b.createOrFold<tensor::CastOp>(
      out.tensor.getType(),
      rearrange(result, dims, getElementTypeOrSelf(out.tensor)));
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

/// Adds to `materialized` the other reductions in the scores, such as a
/// computed bias, and the tensors with assertions. Returns true if it added
/// any.
static bool materializeScoreOperands(const IndexAnalysis &analysis,
                                     const AttentionMatch &match,
                                     DenseSet<Value> &materialized) {
  size_t oldSize = materialized.size();
  for (Value subexpr : IndexAnalysis::getSubexpressions(match.score)) {
    if (subexpr != match.qkLeaf && analysis.isReductionLeaf(subexpr))
      materialized.insert(analysis.getLeaf(subexpr)->element.tensor);
    if (IndexAnalysis::getAssertionMessage(subexpr) &&
        analysis.getOrigin(subexpr))
      materialized.insert(analysis.getOrigin(subexpr)->tensor);
  }
  return materialized.size() != oldSize;
}

/// Returns true if the program rounds each element of `tensor` to `type`, or to
/// fp8, before it computes with it or returns it.
static bool isRoundedTo(Value tensor, Type type) {
  if (getElementTypeOrSelf(tensor) == type)
    return true;
  llvm::SetVector<Value> worklist;
  worklist.insert(tensor);
  for (size_t i = 0; i < worklist.size(); ++i) {
    for (OpOperand &use : worklist[i].getUses()) {
      Operation *user = use.getOwner();
      if (isa<arith::TruncFOp>(user)) {
        Type rounded = getElementTypeOrSelf(user->getResult(0));
        if (rounded != type && rounded.getIntOrFloatBitWidth() > 8)
          worklist.insert(user->getResult(0));
      } else if (auto structured = dyn_cast<linalg::LinalgOp>(user)) {
        worklist.insert(structured.getMatchingBlockArgument(&use));
      } else if (isa<linalg::YieldOp>(user)) {
        worklist.insert(user->getParentOp()->getResult(use.getOperandNumber()));
      } else if (isViewLike(user) || isa<tensor::ExtractOp, tensor::ConcatOp,
                                         tensor::InsertSliceOp>(user)) {
        worklist.insert(user->getResult(0));
      } else if (!isa<tensor::DimOp>(user)) {
        return false;
      }
    }
  }
  return true;
}

static void recognizeAttention(func::FuncOp function) {
  Sizes sizes(function, /*forbidsBroadcasts=*/true);
  SmallVector<std::pair<Value, Value>> replacements;
  for (auto op : llvm::to_vector(function.getOps<linalg::LinalgOp>())) {
    if (op->getNumResults() != 1 || findUnsupportedOp(op))
      continue;
    Value tensor = op->getResult(0);
    std::optional<Reduction> reduction = Reduction::match(tensor);
    if (!reduction || !reduction->isContraction())
      continue;
    DenseSet<Value> materialized;
    IndexAnalysis analysis(function.getContext(), sizes, [&](Value other) {
      return materialized.contains(other) ||
             other.getDefiningOp<tensor::ConcatOp>();
    });
    Element out{tensor, analysis.makeIndex(sizes.getShape(tensor))};
    std::optional<AttentionMatch> match;
    do
      match = AttentionMatch::match(analysis, sizes, out);
    while (match && materializeScoreOperands(analysis, *match, materialized));
    if (!match)
      continue;
    // `tile.attention` rounds its result to the type of q, k and v. A program
    // that keeps more bits is computed as it is written.
    if (isRoundedTo(tensor, getElementTypeOrSelf(match->q.tensor))) {
      replacements.emplace_back(
          tensor, AttentionBuilder(analysis, sizes, op).build(*match, out));
      continue;
    }
    op.emitRemark(
        "is not fused into a tile.attention, which would round its result to ")
        << getElementTypeOrSelf(match->q.tensor)
        << "; the program uses the result as " << getElementTypeOrSelf(tensor);
  }
  if (replacements.empty())
    return;
  // The new ops rely on the size preconditions of the replaced ops.
  for (const SizeCheck &check : sizes.getChecks()) {
    TileBuilder b(check.op);
    if (!isa<cf::AssertOp>(check.op))
      check.build(b, sizes.buildIndex(b, check.value));
  }
  for (auto [tensor, replacement] : replacements)
    tensor.replaceAllUsesWith(replacement);
  eraseDeadOps(function);
}

namespace {
struct RecognizeAttentionPass
    : tilecore::impl::RecognizeAttentionBase<RecognizeAttentionPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (isTensorFunction(function) && function.getBody().hasOneBlock())
        recognizeAttention(function);
  }
};
} // namespace
