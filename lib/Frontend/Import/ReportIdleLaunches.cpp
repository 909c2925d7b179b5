//===- ReportIdleLaunches.cpp - Remarks on launches with few blocks -------===//

#include "tilecore/Frontend/Passes.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

namespace tilecore {
#define GEN_PASS_DEF_REPORTIDLELAUNCHES
#include "tilecore/Frontend/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
/// Evaluates the integers of a function for one call.
class CallEvaluator {
public:
  /// Fails with an error unless `sizes` is empty, or has an entry for each
  /// dimension of a view and for each integer among the arguments.
  LogicalResult bindArguments(func::FuncOp function, ArrayRef<int64_t> sizes);
  /// Returns nullopt if `value` depends on memory or on an unknown size. The
  /// variables of a loop have the values of its first iteration.
  std::optional<int64_t> evaluate(Value value) {
    auto integer = dyn_cast_if_present<IntegerAttr>(fold(value));
    return integer ? std::optional(integer.getValue().getSExtValue())
                   : std::nullopt;
  }

private:
  Attribute fold(Value value);
  Attribute foldUncached(Value value);
  Attribute foldDim(Value view, unsigned dim);

  DenseMap<Value, Attribute> constants;
  DenseMap<Value, ArrayRef<int64_t>> shapes;
};

/// The loop iterations that one tile runs in sequence.
struct SerialWork {
  double iterationCount = 0;
  /// The outermost loop with the most iterations.
  scf::ForOp longestLoop;
};
} // namespace

LogicalResult CallEvaluator::bindArguments(func::FuncOp function,
                                           ArrayRef<int64_t> sizes) {
  auto countEntries = [](Type type) -> size_t {
    auto view = dyn_cast<ViewType>(type);
    return view ? view.getRank() : size_t(isa<IntegerType>(type));
  };
  if (sizes.empty())
    return success();
  size_t entryCount = 0;
  for (Type type : function.getArgumentTypes())
    entryCount += countEntries(type);
  if (entryCount != sizes.size())
    return emitError(function.getLoc(), "the option 'sizes' has ")
           << sizes.size() << " entries, but the arguments have " << entryCount
           << " dimensions and integers";
  for (Value argument : function.getArguments()) {
    ArrayRef<int64_t> entries =
        sizes.take_front(countEntries(argument.getType()));
    sizes = sizes.drop_front(entries.size());
    shapes[argument] = entries;
    if (auto type = dyn_cast<IntegerType>(argument.getType()))
      constants[argument] = IntegerAttr::get(
          type, APInt(64, entries.front()).sextOrTrunc(type.getWidth()));
  }
  return success();
}

Attribute CallEvaluator::fold(Value value) {
  if (!constants.contains(value))
    constants.try_emplace(value, foldUncached(value));
  return constants.at(value);
}

Attribute CallEvaluator::foldDim(Value view, unsigned dim) {
  ArrayRef<int64_t> shape = cast<ViewType>(view.getType()).getShape();
  if (auto permute = view.getDefiningOp<PermuteOp>())
    return foldDim(permute.getView(), permute.getOrder()[dim]);
  if (auto alloc = view.getDefiningOp<AllocOp>();
      alloc && ShapedType::isDynamic(shape[dim]))
    return fold(alloc.getSizes()[llvm::count_if(shape.take_front(dim),
                                                ShapedType::isDynamic)]);
  if (ShapedType::isDynamic(shape[dim]) && shapes.contains(view))
    shape = shapes.at(view);
  return ShapedType::isDynamic(shape[dim])
             ? Attribute()
             : IntegerAttr::get(IntegerType::get(view.getContext(), 32),
                                int32_t(shape[dim]));
}

Attribute CallEvaluator::foldUncached(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op) {
    Operation *owner = value.getParentBlock()->getParentOp();
    if (auto loop = dyn_cast<scf::ForOp>(owner);
        loop && value == loop.getInductionVar())
      return fold(loop.getLowerBound());
    return isa<ForTilesOp>(owner) ? IntegerAttr::get(value.getType(), 0)
                                  : Attribute();
  }
  if (auto dim = dyn_cast<DimOp>(op))
    return foldDim(dim.getView(), dim.getDim());
  if (auto count = dyn_cast<MultiprocessorCountOp>(op))
    return IntegerAttr::get(value.getType(), int64_t(count.getNominal()));
  if (!isa_and_present<arith::ArithDialect>(op->getDialect()))
    return {};
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return fold(operand); });
  if (llvm::is_contained(operands, Attribute()))
    return {};
  // Folding may update an op in place.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> results;
  if (failed((*copy)->fold(operands, results)) || results.empty())
    return {};
  OpFoldResult result = results[cast<OpResult>(value).getResultNumber()];
  auto forwarded = dyn_cast<Value>(result);
  return forwarded ? fold(forwarded) : cast<Attribute>(result);
}

/// Returns the number of steps that cover `extent`.
static double countSteps(double extent, int64_t step) {
  return step > 0 ? std::ceil(std::max(extent, 0.0) / double(step)) : 0;
}

/// Loops with unknown bounds count as empty.
static SerialWork measureSerialWork(Operation *scope, CallEvaluator &call) {
  SerialWork work;
  double maxIterationCount = 0;
  scope->walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    if (loop == scope)
      return WalkResult::advance();
    std::optional<int64_t> lower = call.evaluate(loop.getLowerBound()),
                           upper = call.evaluate(loop.getUpperBound()),
                           step = call.evaluate(loop.getStep());
    if (!lower || !upper || !step)
      return WalkResult::skip();
    double count = countSteps(double(*upper) - double(*lower), *step) *
                   std::max(measureSerialWork(loop, call).iterationCount, 1.0);
    work.iterationCount += count;
    if (count > maxIterationCount) {
      maxIterationCount = count;
      work.longestLoop = loop;
    }
    return WalkResult::skip();
  });
  return work;
}

static std::optional<double> countTiles(ForTilesOp loop, CallEvaluator &call) {
  double count = 1;
  for (auto [bound, step] :
       llvm::zip_equal(loop.getBounds(), loop.getSteps())) {
    std::optional<int64_t> extent = call.evaluate(bound);
    if (!extent)
      return std::nullopt;
    count *= countSteps(double(*extent), step);
  }
  return count;
}

/// Returns true if a host branch around `launch` is known not to be taken.
static bool isSkipped(LaunchOp launch, CallEvaluator &call) {
  for (Operation *op = launch;
       auto branch = dyn_cast<scf::IfOp>(op->getParentOp()); op = branch)
    if (std::optional<int64_t> condition = call.evaluate(branch.getCondition());
        condition &&
        (*condition != 0) != (op->getBlock() == branch.thenBlock()))
      return true;
  return false;
}

static void reportIfIdle(LaunchOp launch, const Target &target,
                         CallEvaluator &call) {
  // With fewer, the launch overhead dominates, and more blocks gain little.
  constexpr double kMinSerialIterations = 16;
  SmallVector<ForTilesOp> loops = collectOps<ForTilesOp>(launch);
  std::optional<double> tileCount =
      loops.empty() ? std::nullopt : countTiles(loops.front(), call);
  std::optional<double> blockCount =
      loops.empty() ? launch.getClusterSize() : tileCount;
  if (launch.getBlocks())
    blockCount = call.evaluate(launch.getBlocks());
  if (!blockCount || (!loops.empty() && !tileCount) || isSkipped(launch, call))
    return;
  double activeCount = std::min(*blockCount, tileCount.value_or(*blockCount));
  if (activeCount <= 0 || 2 * activeCount >= double(target.multiprocessors))
    return;
  SerialWork work = measureSerialWork(launch, call);
  double tilesPerBlock = std::ceil(tileCount.value_or(1) / activeCount);
  if (tilesPerBlock * std::max(work.iterationCount, 1.0) < kMinSerialIterations)
    return;

  InFlightDiagnostic remark = emitRemark(launch.getLoc());
  remark << "the launch leaves most of the GPU idle: it has work for "
         << int64_t(activeCount) << " of the " << target.multiprocessors
         << " multiprocessors of " << target.name << ", and each block runs ";
  if (tilesPerBlock > 1) {
    remark << int64_t(std::min(tilesPerBlock, 1e18))
           << " tiles; raise `blocks`, or omit it";
    return;
  }
  remark << int64_t(std::min(work.iterationCount, 1e18))
         << " loop iterations; use smaller tiles, or make the loop a dimension "
            "of the tile loop and combine the partial results with atomics or "
            "in a second launch";
  remark.attachNote(work.longestLoop.getLoc()) << "the longest loop is here";
}

namespace {
struct ReportIdleLaunchesPass
    : LaunchPass<tilecore::impl::ReportIdleLaunchesBase<ReportIdleLaunchesPass>,
                 /*NeedsCheck=*/false> {
  using LaunchPass::LaunchPass;

  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    CallEvaluator call;
    SmallVector<int64_t> callSizes = llvm::to_vector(sizes);
    auto function = launch->getParentOfType<func::FuncOp>();
    if (function && failed(call.bindArguments(function, callSizes)))
      return failure();
    reportIfIdle(launch, target, call);
    return success();
  }
};
} // namespace
