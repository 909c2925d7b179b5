//===- MaterializationPlan.cpp - Which tensors are materialized -----------===//
//
// Elementwise ops are cheap, and are recomputed at each use. A contraction is
// computed once, in the launch of the last tensor that all its uses pass
// through. A backward walk finds the candidates for materialization, and a
// forward walk materializes those that are expensive to recompute.
//
//===----------------------------------------------------------------------===//

#include "MaterializationPlan.h"
#include "tilecore/Dialect/GroupedOps.h"
#include "tilecore/Dialect/QuantizedOps.h"

#include "../Analysis/Polynomial.h"
#include "../Analysis/Structure.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "tilecore/Dialect/AttentionOps.h"
#include "tilecore/Dialect/TmTensor.h"

using namespace mlir;
using namespace tilecore;

/// The accumulators of fused contractions share the register file.
static constexpr size_t kMaxFusedContractions = 2;
/// An operand that is recomputed for many tiles stalls the tensor cores.
static constexpr double kMaxRecomputeCost = 1;
/// Each fan-out can double the cost of computing all its producers.
static constexpr int64_t kMaxFanOutLog2 = 4;
/// A GPU executes about this many simple instructions in the time of a launch.
static constexpr double kLaunchCost = 64e6;
/// The cost of a division or a math function, in simple instructions.
static constexpr double kSlowOpCost = 8;
/// Bounds the size of a kernel, and the depth of the recursion that traces it.
static constexpr int64_t kMaxDepth = 100;

namespace {
/// How the users of a tensor access it.
struct UseSummary {
  /// The tensor whose launch would compute it.
  Value launchRoot;
  /// Whether fusing it into its users would compute it more than once.
  bool isRepeated = false;
  bool isMmaOperand = false;
  /// Its uses, looking through views, and those that read it at a different
  /// index.
  int64_t useCount = 0, reindexedUseCount = 0;
  /// The iterations of the largest op that uses it, looking through views.
  double readCount = 0;

  /// A softmax reads its input at two indices, and a stencil at more.
  int64_t getFanOutLog2() const {
    return llvm::Log2_64_Ceil(
        std::clamp<int64_t>(useCount, 1, reindexedUseCount + 1));
  }

  void add(const UseSummary &other) {
    isRepeated |=
        other.isRepeated || (launchRoot && launchRoot != other.launchRoot);
    isMmaOperand |= other.isMmaOperand;
    useCount += other.useCount;
    reindexedUseCount += other.reindexedUseCount;
    readCount = std::max(readCount, other.readCount);
    launchRoot = other.launchRoot;
  }
};

/// The cost of computing a tensor from the materialized ones.
struct Cost {
  llvm::SmallSetVector<Value, 2> contractions;
  bool hasReduction = false;
  /// Both along the longest path.
  int64_t depth = 0, fanOutLog2 = 0;
  /// Per element, in simple instructions.
  double instructionCount = 0;
};
} // namespace

static bool isAlwaysMaterialized(Operation *op) {
  return op->hasAttr(kMaterializeAttrName) || tm_tensor::OpView(op);
}

static DenseSet<Value> findMatvecResults(Block &body) {
  DenseSet<Value> matvecResults, mmaResults;
  for (Operation &op : body) {
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    bool isMatvec = op.hasAttr(kMatvecAttrName),
         isMma = isa<ScaledMatmulLike>(op) || isGroupedMatmul(&op);
    if (structured && structured.getNumReductionLoops() != 0) {
      std::optional<Reduction> reduction = Reduction::match(op.getResult(0));
      isMma = reduction && reduction->isContraction();
    } else if (!isa_and_present<TileDialect>(op.getDialect())) {
      for (const ElementUse &use : getElementUses(&op)) {
        isMatvec |= matvecResults.contains(use.tensor);
        isMma |= mmaResults.contains(use.tensor);
      }
    }
    if (isMma || isMatvec)
      (isMma ? mmaResults : matvecResults).insert_range(op.getResults());
  }
  return matvecResults;
}

static DenseMap<Value, UseSummary>
summarizeUses(Block &body, const DenseSet<Value> &matvecResults) {
  DenseMap<Value, UseSummary> summaries;
  auto propagate = [&](Value user, const UseSummary &summary) {
    int64_t useCount =
        std::clamp<int64_t>(summary.useCount, 1, 2 << kMaxFanOutLog2);
    Operation *op = user.getDefiningOp();
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    double readCount = std::max(
        isViewLike(op) ? summary.readCount : 0,
        structured ? estimateElementCount(structured.getStaticLoopRanges())
                   : 0);
    for (auto [tensor, kind] : getElementUses(op))
      summaries[tensor].add(
          {summary.launchRoot,
           summary.isRepeated || kind == ElementUse::Repeated ||
               kind == ElementUse::SharedMmaOperand ||
               (kind == ElementUse::Rearranged &&
                !matvecResults.contains(tensor)),
           summary.isMmaOperand || kind >= ElementUse::MmaOperand, useCount,
           readsSameElement(user, tensor)
               ? std::min(summary.reindexedUseCount, useCount)
               : useCount,
           readCount});
  };
  for (Value result : body.getTerminator()->getOperands())
    summaries[result].add({result});
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    for (Value result : op.getResults()) {
      if (!isa<TensorType>(result.getType())) {
        propagate(result, {result});
      } else if (auto it = summaries.find(result); it != summaries.end()) {
        UseSummary summary = it->second;
        bool mayMaterialize =
            isAlwaysMaterialized(&op) ||
            ((summary.isRepeated || summary.isMmaOperand) && !isViewLike(&op));
        if (!isViewLike(&op)) {
          // A reindexed use counts at the nearest preceding fan-out.
          summary.reindexedUseCount =
              summary.useCount > 1 ? 0 : summary.reindexedUseCount;
          summary.useCount = 1;
        }
        propagate(result, mayMaterialize ? UseSummary{result} : summary);
      }
    }
  }
  return summaries;
}

static double countInstructions(Operation *op) {
  double instructionCount = 0;
  op->walk([&](Operation *inner) {
    if (isa<arith::DivFOp, arith::DivSIOp, arith::RemSIOp>(inner) ||
        isa_and_present<math::MathDialect>(inner->getDialect()))
      instructionCount += kSlowOpCost;
    else if (inner->hasTrait<OpTrait::Elementwise>() &&
             !isa<CastOpInterface>(inner))
      ++instructionCount;
  });
  return instructionCount;
}

static Cost computeCost(Value tensor, const DenseMap<Value, Cost> &costs) {
  Operation *op = tensor.getDefiningOp();
  Cost cost;
  cost.instructionCount = countInstructions(op);
  for (auto [operand, kind] : getElementUses(op)) {
    Cost operandCost = costs.lookup(operand);
    cost.contractions.insert_range(operandCost.contractions);
    cost.hasReduction |= operandCost.hasReduction;
    cost.instructionCount += operandCost.instructionCount;
    cost.depth = std::max(cost.depth, operandCost.depth + 1);
    cost.fanOutLog2 = std::max(cost.fanOutLog2, operandCost.fanOutLog2);
  }
  std::optional<Reduction> reduction = Reduction::match(tensor);
  if (isa<ScaledMatmulLike>(op) || isGroupedMatmul(op) ||
      (reduction && reduction->isMatmul))
    cost.contractions.insert(tensor);
  else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    cost.hasReduction |= reduction ? !reduction->hasUnitExtent
                                   : structured.getNumReductionLoops() != 0;
  return cost;
}

/// Returns true if `tensor` is a table, such as the sines of a rotation, that a
/// broadcast would recompute for longer than a launch takes.
static bool isCostlyToBroadcast(Value tensor, const UseSummary &summary,
                                const Cost &cost) {
  constexpr double kMinReadsPerElement = 4;
  double elementCount =
      estimateElementCount(cast<ShapedType>(tensor.getType()).getShape());
  return !summary.isMmaOperand && !cost.hasReduction && elementCount > 1 &&
         cost.instructionCount >= kSlowOpCost &&
         summary.readCount >= kMinReadsPerElement * elementCount &&
         summary.readCount * cost.instructionCount > kLaunchCost;
}

MaterializationPlan::MaterializationPlan(func::FuncOp function,
                                         bool fuseProducers) {
  Block &body = function.front();
  matvecResults = findMatvecResults(body);
  DenseMap<Value, UseSummary> summaries = summarizeUses(body, matvecResults);
  live.insert_range(llvm::make_first_range(summaries));
  // The costs of the tensors that are not materialized.
  DenseMap<Value, Cost> costs;
  auto materialize = [&](Value tensor) {
    materialized.insert(tensor);
    costs.erase(tensor);
  };
  for (Operation &op : body) {
    for (Value tensor : op.getResults()) {
      if (!live.contains(tensor) || isa<AttentionOp, AttentionBackwardOp>(op) ||
          getElementUses(&op).empty())
        continue;
      for (auto [operand, kind] : getElementUses(&op))
        if (computeCost(tensor, costs).contractions.size() >
                kMaxFusedContractions &&
            !costs.lookup(operand).contractions.empty())
          materialize(operand);
      UseSummary summary = summaries.at(tensor);
      Cost cost = computeCost(tensor, costs);
      if (!isViewLike(&op))
        cost.fanOutLog2 += summary.getFanOutLog2();
      costs[tensor] = cost;
      bool isReturned =
          llvm::is_contained(body.getTerminator()->getOperands(), tensor);
      bool isCostly = summary.isMmaOperand
                          ? !cost.contractions.empty() || cost.hasReduction ||
                                !fuseProducers ||
                                (summary.isRepeated &&
                                 cost.instructionCount > kMaxRecomputeCost) ||
                                isa<tensor::ConcatOp>(op)
                          : summary.isRepeated && !cost.contractions.empty();
      if (isViewLike(&op)
              ? cost.depth > 2 * kMaxDepth ||
                    (isReturned && cost.hasReduction && !tensor.hasOneUse())
              : isCostly || isCostlyToBroadcast(tensor, summary, cost) ||
                    isReturned || isAlwaysMaterialized(&op) ||
                    cost.depth > kMaxDepth || cost.fanOutLog2 > kMaxFanOutLog2)
        materialize(tensor);
    }
  }
}
