//===- AttentionMatch.cpp - Finding matmul, softmax, matmul ---------------===//
//
// The patterns are on the expression of one element, so they hold however the
// program has reshaped, transposed, broadcast or fused its ops.
//
//===----------------------------------------------------------------------===//

#include "AttentionMatch.h"
#include "tilecore/Dialect/AttentionOps.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;

Value tilecore::stripFloatCasts(Value expr) {
  while (
      isa_and_present<arith::ExtFOp, arith::TruncFOp>(expr.getDefiningOp()) &&
      expr.getType().getIntOrFloatBitWidth() >= 16)
    expr = expr.getDefiningOp()->getOperand(0);
  return expr;
}

namespace {
class Matcher {
public:
  explicit Matcher(IndexAnalysis &analysis) : analysis(analysis) {}

  std::optional<AttentionMatch> run(const Element &out);

private:
  bool dependsOnAxes(Value expr, ArrayRef<Symbol> axes) const;
  template <typename CombinerOp>
  Value matchOverKeys(Value leaf);
  bool isRowFullyMasked(Value condition, Value score);
  Value matchSoftmax(Value probability);
  bool matchScores(Value &q, Value &k);
  bool findOperand(Value expr, Element &element, double *scale);
  void classifyAxes(ArrayRef<Symbol> axes, Value k, Value v);

  IndexAnalysis &analysis;
  AttentionMatch match;
};
} // namespace

bool Matcher::dependsOnAxes(Value expr, ArrayRef<Symbol> axes) const {
  return llvm::any_of(analysis.getFreeAxes(expr), [&](Symbol axis) {
    return llvm::is_contained(axes, axis);
  });
}

/// If `leaf` reduces over all keys with `CombinerOp`, returns the reduced value
/// at the current key. Otherwise returns null.
template <typename CombinerOp>
Value Matcher::matchOverKeys(Value leaf) {
  if (!analysis.isLeaf(leaf, Leaf::Reduce) || dependsOnAxes(leaf, match.keys) ||
      !isa<CombinerOp>(
          Reduction::match(analysis.getLeaf(leaf)->element.tensor)->combiner))
    return {};
  Polynomials reductionIndex = analysis.getReductionIndex(leaf);
  if (reductionIndex.size() != 1 ||
      multiplyAll(analysis.getSizes(analysis.getAxes(reductionIndex))) !=
          multiplyAll(analysis.getSizes(match.keys)))
    return {};
  Polynomials keyIndex{analysis.linearize(match.keys)};
  return analysis.traceReductionBody(leaf, &keyIndex).operands[0];
}

/// Returns true if `condition` tests that every `score` of the row is -inf.
bool Matcher::isRowFullyMasked(Value condition, Value score) {
  auto all = condition.getDefiningOp<arith::TruncIOp>();
  Value term = all ? matchOverKeys<arith::AndIOp>(all.getIn()) : Value();
  auto bit = term ? term.getDefiningOp<arith::ExtUIOp>() : nullptr;
  auto comparison = bit ? bit.getIn().getDefiningOp<arith::CmpFOp>() : nullptr;
  return comparison && comparison.getPredicate() == arith::CmpFPredicate::OEQ &&
         matchPattern(comparison.getRhs(), m_NegInfFloat()) &&
         stripExtensions(comparison.getLhs()) == score;
}

/// Returns the score of which `probability` is the softmax over the keys, or
/// null.
Value Matcher::matchSoftmax(Value probability) {
  probability = stripFloatCasts(probability);
  // PyTorch gives 0 for a fully masked row, as tile.attention does.
  if (auto guard = probability.getDefiningOp<arith::SelectOp>()) {
    Value score = matchSoftmax(guard.getFalseValue());
    match.zeroesMaskedRows =
        score && matchPattern(guard.getTrueValue(), m_AnyZeroFloat()) &&
        isRowFullyMasked(guard.getCondition(), score);
    return match.zeroesMaskedRows ? score : Value();
  }
  Value numerator, sum;
  if (auto quotient = probability.getDefiningOp<arith::DivFOp>()) {
    numerator = quotient.getLhs(), sum = quotient.getRhs();
  } else if (auto product = probability.getDefiningOp<arith::MulFOp>()) {
    for (unsigned operandIndex : {0, 1})
      if (auto inverse = stripFloatCasts(product.getOperand(operandIndex))
                             .getDefiningOp<arith::DivFOp>();
          inverse && matchPattern(inverse.getLhs(), m_OneFloat()))
        numerator = product.getOperand(1 - operandIndex),
        sum = inverse.getRhs();
  }
  Value term =
      sum ? matchOverKeys<arith::AddFOp>(stripFloatCasts(sum)) : Value();
  if (!term || stripFloatCasts(term) != stripFloatCasts(numerator))
    return {};
  auto exponential = stripFloatCasts(numerator).getDefiningOp<math::ExpOp>();
  if (!exponential)
    return {};
  // Any row-invariant subtrahend cancels, whether or not it is the maximum.
  Value score = exponential.getOperand();
  if (auto shifted = stripFloatCasts(score).getDefiningOp<arith::SubFOp>();
      shifted && !dependsOnAxes(shifted.getRhs(), match.keys))
    score = shifted.getLhs();
  // The kernel's softmax takes scores of f32.
  score = stripExtensions(score);
  return score.getType().isF64() ? Value() : score;
}

bool Matcher::matchScores(Value &q, Value &k) {
  for (Value subexpr : IndexAnalysis::getSubexpressions(match.score)) {
    if (!analysis.isLeaf(subexpr, Leaf::Contraction))
      continue;
    ReductionBody body = analysis.traceReductionBody(subexpr);
    if (body.operands.empty() ||
        dependsOnAxes(body.operands[0], match.keys) ==
            dependsOnAxes(body.operands[1], match.keys))
      continue;
    unsigned operandIndex = dependsOnAxes(body.operands[1], match.keys);
    k = body.operands[operandIndex];
    q = body.operands[1 - operandIndex];
    match.qkLeaf = subexpr;
    match.headDim = body.axes;
    match.rules.scale = body.scale;
    return true;
  }
  return false;
}

/// Sets `element` to the tensor element whose value is `expr`. If `scale` is
/// not null, a constant factor may be folded into it.
bool Matcher::findOperand(Value expr, Element &element, double *scale) {
  double scaled = scale ? *scale : 1;
  Value unscaled = IndexAnalysis::stripScale(expr, scaled);
  if (scale && analysis.getOrigin(unscaled)) {
    expr = unscaled;
    *scale = scaled;
  }
  const Element *origin = analysis.getOrigin(expr);
  if (!origin)
    return false;
  // The tensor may broadcast the expression along other axes.
  element = *origin;
  for (Symbol axis : analysis.getAxes(origin->index))
    if (!dependsOnAxes(expr, axis))
      for (Polynomial &coordinate : element.index)
        coordinate = coordinate.substitute(axis, 0);
  return true;
}

/// Assigns `axes` to the batch, head, query and head dimensions. Any assignment
/// in which `k` and `v` are invariant in the group and the queries is correct;
/// this prefers one that needs no copy.
void Matcher::classifyAxes(ArrayRef<Symbol> axes, Value k, Value v) {
  for (Symbol axis : axes)
    (!dependsOnAxes(k, axis) && !dependsOnAxes(v, axis) ? match.group
     : dependsOnAxes(v, axis) && !dependsOnAxes(match.score, axis)
         ? match.valueHeadDim
         : match.batch)
        .push_back(axis);
  auto getLength = [&](Symbol axis) {
    return analysis.getSize(axis).getConstant().value_or(kMaxSize);
  };
  // A short axis that no mask depends on is more likely a group of heads.
  constexpr int64_t kMaxGroupSize = 8;
  auto reversed = llvm::reverse(match.group);
  auto longest = llvm::max_element(reversed, [&](Symbol a, Symbol b) {
    return getLength(a) < getLength(b);
  });
  bool isUnusedByMasks = llvm::none_of(
      IndexAnalysis::getSubexpressions(match.score), [&](Value subexpr) {
        return subexpr != match.qkLeaf && analysis.getLeaf(subexpr) &&
               !match.group.empty() && dependsOnAxes(subexpr, *longest);
      });
  if (!match.group.empty() && (match.group.size() > 1 || !isUnusedByMasks ||
                               getLength(*longest) > kMaxGroupSize)) {
    match.queries = {*longest};
    llvm::erase(match.group, match.queries[0]);
  }

  // A single axis is the batch if it comes just before the queries in q.
  Axes order = analysis.getAxes(match.q.index);
  bool isBatch =
      match.batch.size() == 1 && !match.queries.empty() &&
      !std::ranges::search(order, Axes{match.batch[0], match.queries[0]})
           .empty();
  if (!match.batch.empty() && !isBatch)
    match.keyHeads = {match.batch.pop_back_val()};
}

std::optional<AttentionMatch> Matcher::run(const Element &out) {
  Value leaf = stripFloatCasts(analysis.traceDefinition(out));
  if (!analysis.isLeaf(leaf, Leaf::Contraction) ||
      analysis.getLeaf(leaf)->element.tensor != out.tensor)
    return std::nullopt;
  ReductionBody body = analysis.traceReductionBody(leaf);
  match.keys = body.axes;
  Value q, k, v;
  for (unsigned operandIndex : llvm::seq<unsigned>(body.operands.size())) {
    if (Value score = matchSoftmax(body.operands[operandIndex])) {
      match.score = score;
      v = body.operands[1 - operandIndex];
    }
  }
  if (!v || body.scale != 1 || !matchScores(q, k))
    return std::nullopt;
  Type type = v.getType();
  if (!(type.isF16() || type.isBF16()) || q.getType() != type ||
      k.getType() != type || !findOperand(q, match.q, &match.rules.scale) ||
      !findOperand(k, match.k, &match.rules.scale) ||
      !findOperand(v, match.v, nullptr))
    return std::nullopt;

  classifyAxes(analysis.getAxes(out.index), k, v);
  // A tile would be mostly padding with a smaller head dimension.
  constexpr int64_t kMinHeadDim = 8;
  auto isSupported = [&](const Axes &axes, int64_t limit) {
    int64_t size =
        multiplyAll(analysis.getSizes(axes)).getConstant().value_or(0);
    return size >= kMinHeadDim && size <= limit;
  };
  if (!isSupported(match.headDim, AttentionOp::kMaxHeadDim) ||
      !isSupported(match.valueHeadDim, AttentionOp::kMaxValueHeadDim))
    return std::nullopt;
  return match;
}

std::optional<AttentionMatch> AttentionMatch::match(IndexAnalysis &analysis,
                                                    const Sizes &sizes,
                                                    const Element &out) {
  std::optional<AttentionMatch> result;
  analysis.repeatUntilStable([&] { result = Matcher(analysis).run(out); });
  if (result)
    result->rules = findScoreRules(analysis, sizes, *result);
  return result;
}
