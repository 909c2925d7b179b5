//===- MergeIterations.cpp - K steps of whole cache lines -----------------===//

#include "../Select/MmaSelection.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

namespace tilecore {
#define GEN_PASS_DEF_MERGEITERATIONS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// TMA makes one request of L2 for each row of a tile, of at most this size.
constexpr int64_t kCacheLineBytes = 128;
/// Merging must leave room for this many stages, which hide DRAM's latency.
constexpr int64_t kMinStages = 5;

namespace {
/// A loop that only accumulates products of consecutive slices along K.
struct ProductLoop {
  scf::ForOp loop;
  int64_t step = 0;
  /// The loaded operands and their transposes, each with its K dimension.
  llvm::MapVector<Value, unsigned> operands;
};
} // namespace

/// Returns true if the host can evaluate `bound`, even if `launch` would not.
static bool isKnownOnHost(Value bound, LaunchOp launch) {
  return isDefinedOutside(bound, launch) ||
         (isa_and_present<arith::ConstantOp, DimOp>(bound.getDefiningOp()) &&
          isHostComputable(bound, launch));
}

/// Returns the tile dimension along which `load` reads consecutive slices in
/// consecutive iterations of `product`.
static std::optional<unsigned> findSlicedDim(LoadOp load,
                                             const ProductLoop &product) {
  scf::ForOp loop = product.loop;
  ValueRange origin = load.getOrigin();
  if (origin.size() < 2 || llvm::count(origin, loop.getInductionVar()) != 1 ||
      !load.getView().getType().isGlobal() ||
      OpSchedule::get(load) != OpSchedule())
    return std::nullopt;
  for (unsigned dim : {0, 1})
    if (origin.take_back(2)[dim] == loop.getInductionVar() &&
        load.getType().getDimSize(dim) == product.step)
      return dim;
  return std::nullopt;
}

static std::optional<ProductLoop> matchProductLoop(scf::ForOp loop,
                                                   LaunchOp launch) {
  ProductLoop product{loop, getConstantIntValue(loop.getStep()).value_or(0)};
  if (!llvm::isPowerOf2_64(product.step) || loop.getUnsignedCmp() ||
      !isKnownOnHost(loop.getLowerBound(), launch) ||
      !isKnownOnHost(loop.getUpperBound(), launch))
    return std::nullopt;
  auto &operands = product.operands;
  auto hasKDim = [&](Value tile, unsigned dim) {
    return operands.contains(tile) && operands.lookup(tile) == dim;
  };
  auto variesWithK = [&](Value value) {
    return value == loop.getInductionVar() || operands.contains(value);
  };
  unsigned mmaCount = 0;
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (auto load = dyn_cast<LoadOp>(op)) {
      std::optional<unsigned> dim = findSlicedDim(load, product);
      if (!dim)
        return std::nullopt;
      operands[load] = *dim;
    } else if (auto transpose = dyn_cast<TransposeOp>(op);
               transpose && operands.contains(transpose.getSource())) {
      operands[transpose] = 1 - operands.lookup(transpose.getSource());
    } else if (auto mma = dyn_cast<MmaOp>(op)) {
      if (!hasKDim(mma.getA(), 1) || !hasKDim(mma.getB(), 0) ||
          mma.getAScale() || mma.getBScale() ||
          OpSchedule::get(mma) != OpSchedule() ||
          !mma_selection::findAccumulationLoop(mma, /*operandsInRings=*/true))
        return std::nullopt;
      ++mmaCount;
    } else if (!isMemoryEffectFree(&op) || op.getNumRegions() != 0 ||
               llvm::any_of(op.getOperands(), variesWithK)) {
      return std::nullopt;
    }
  }
  if (mmaCount == 0 || mmaCount != loop.getNumResults())
    return std::nullopt;
  return product;
}

/// Returns how many iterations of `product` to merge: a power of two.
static int64_t chooseMergeFactor(const ProductLoop &product, LaunchOp launch,
                                 const Target &target) {
  int64_t stageBytes = 0, rowBytes = 0;
  for (LoadOp load : collectOps<LoadOp>(launch))
    if (load->getParentOfType<scf::ForOp>())
      stageBytes +=
          load.getType().getNumElements() * getElementBytes(load.getType());
  for (Value operand : llvm::make_first_range(product.operands))
    rowBytes =
        std::max(rowBytes, product.step * getElementBytes(operand.getType()));
  int64_t factor = 1;
  while (2 * factor * rowBytes <= kCacheLineBytes &&
         2 * factor * stageBytes * kMinStages <= target.sharedBytes)
    factor *= 2;
  return factor;
}

/// Builds the condition that `factor` divides the trip count of `product`.
static ExprValue buildIsDivisible(TileBuilder &b, ProductLoop product,
                                  int64_t factor, LaunchOp launch) {
  ExprValue lower(b, computeOnHost(product.loop.getLowerBound(), launch));
  ExprValue upper(b, computeOnHost(product.loop.getUpperBound(), launch));
  // The distance from the upper bound to the end of the last merged step.
  return ((lower - upper) & (factor * product.step - 1)) < product.step;
}

static void mergeIterations(ProductLoop product, int64_t factor) {
  int64_t step = factor * product.step;
  product.loop.setStep(TileBuilder(product.loop).createI32(step));
  for (auto [operand, kDim] : product.operands) {
    Coord shape = getTileShape(operand);
    shape[kDim] = step;
    operand.setType(
        RankedTensorType::get(shape, getElementTypeOrSelf(operand)));
  }
}

namespace {
struct MergeIterationsPass
    : LaunchPass<tilecore::impl::MergeIterationsBase<MergeIterationsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    // A program that sizes its own buffers or stages keeps its K step.
    if (!target.hasTma() || launch.getScheduleOrEmpty().getStages() != 0 ||
        getRoles(launch) || !collectOps<AllocOp>(launch).empty() ||
        !collectOps<RingOp>(launch).empty())
      return success();
    SmallVector<std::pair<ProductLoop, int64_t>> merges;
    TileBuilder b(launch);
    ExprValue areDivisible;
    for (scf::ForOp loop : collectOps<scf::ForOp>(launch)) {
      std::optional<ProductLoop> product = matchProductLoop(loop, launch);
      int64_t factor =
          product ? chooseMergeFactor(*product, launch, target) : 1;
      if (factor == 1)
        continue;
      ExprValue isDivisible = buildIsDivisible(b, *product, factor, launch);
      areDivisible = areDivisible ? areDivisible & isDivisible : isDivisible;
      merges.emplace_back(*product, factor);
    }
    if (merges.empty() || matchPattern(Value(areDivisible), m_Zero()))
      return success();
    if (!matchPattern(Value(areDivisible), m_One()))
      guardWithFallback(launch, areDivisible);
    for (const auto &[product, factor] : merges)
      mergeIterations(product, factor);
    return success();
  }
};
} // namespace
