//===- RowSlicing.cpp - The tiles that hold the rows of MMAs --------------===//

#include "RowSlicing.h"
#include "tilecore/Dialect/QuantizedOps.h"

#include "tilecore/Transforms/Utils.h"
#include "llvm/ADT/EquivalenceClasses.h"

#include <format>

using namespace mlir;
using namespace tilecore;

namespace {
/// A dimension of a tile.
using TileDim = std::pair<Value, unsigned>;

/// Equivalence classes of the dimensions that must be sliced together.
class DimensionClasses {
public:
  void addOp(Operation *op);
  bool isMmaRows(TileDim dim) const {
    return classes.isEquivalent(dim, kMmaRows);
  }

  /// The dimensions along which an op combines different indices.
  SmallVector<std::pair<TileDim, Operation *>> coupledDims;

private:
  void addControlFlow(Operation *op);
  void addMma(MmaOp mma);
  void uniteTiles(Value lhs, Value rhs, Operation *op);
  void addCoupled(Value tile, Operation *op) {
    coupledDims.append({{{tile, 0}, op}, {{tile, 1}, op}});
  }

  static inline const TileDim kMmaRows{Value(), 0};
  llvm::EquivalenceClasses<TileDim> classes;
};
} // namespace

static bool isTile(Value value) { return bool(getTileType(value.getType())); }

static int64_t getExtent(TileDim dim) {
  return getTileType(dim.first.getType()).getDimSize(dim.second);
}

/// Unites the dimensions in which the operand `lhs` and the result `rhs` of
/// `op` have the same extent.
void DimensionClasses::uniteTiles(Value lhs, Value rhs, Operation *op) {
  for (unsigned dim : {0, 1}) {
    if (getExtent({lhs, dim}) == getExtent({rhs, dim}))
      classes.unionSets({lhs, dim}, {rhs, dim});
    else if (getExtent({lhs, dim}) != 1 || isa<ConcatOp>(op))
      coupledDims.append({{{lhs, dim}, op}, {{rhs, dim}, op}});
  }
}

void DimensionClasses::addControlFlow(Operation *op) {
  for (OpResult result : llvm::make_filter_range(op->getResults(), isTile)) {
    unsigned index = result.getResultNumber();
    for (Region &region : op->getRegions())
      uniteTiles(region.front().getTerminator()->getOperand(index), result, op);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      for (Value tile :
           {loop.getInitArgs()[index], Value(loop.getRegionIterArg(index))})
        uniteTiles(tile, result, op);
  }
}

void DimensionClasses::addMma(MmaOp mma) {
  for (Value tile :
       {Value(mma.getA()), Value(mma.getAcc()), Value(mma), mma.getScale(0)}) {
    if (!tile)
      continue;
    classes.unionSets({tile, 0}, kMmaRows);
    coupledDims.push_back({{tile, 1}, mma});
  }
  for (Value tile : {Value(mma.getB()), mma.getScale(1)})
    if (tile)
      addCoupled(tile, mma);
}

void DimensionClasses::addOp(Operation *op) {
  auto operands = llvm::filter_to_vector(op->getOperands(), isTile);
  auto results = llvm::filter_to_vector(op->getResults(), isTile);
  for (Value result : results)
    if (getLayout(result.getType()))
      addCoupled(result, op);
  if (auto mma = dyn_cast<MmaOp>(op))
    return addMma(mma);
  if (isa<scf::ForOp, scf::IfOp>(op))
    return addControlFlow(op);
  if (isa<TransposeOp>(op)) {
    for (unsigned dim : {0, 1})
      classes.unionSets({operands[0], dim}, {results[0], 1 - dim});
  } else if (op->hasTrait<OpTrait::Elementwise>() ||
             isa<BroadcastOp, ReduceOp, ExtractOp, ConcatOp, DequantizeOp,
                 DequantizeGroupsOp>(op)) {
    for (Value operand : operands)
      for (Value result : results)
        uniteTiles(operand, result, op);
  } else if (!isa<LoadOp, StoreOp, IotaOp, SplatOp, AnyOp, arith::ConstantOp,
                  scf::YieldOp>(op)) {
    for (Value tile : llvm::concat<Value>(operands, results))
      addCoupled(tile, op);
  }
}

static std::unexpected<std::string> describeError(Operation *op,
                                                  StringRef reason) {
  return std::unexpected(
      std::format("'{}' {}", op->getName().getStringRef().str(), reason.str()));
}

std::expected<RowSlicing, std::string>
tilecore::findRowSlicing(LaunchOp launch) {
  SmallVector<MmaOp> mmas = collectOps<MmaOp>(launch);
  if (mmas.empty())
    return std::unexpected("the launch has no 'tile.mma'");
  SmallVector<Operation *> ops = collectOps<Operation *>(launch);
  DimensionClasses classes;
  for (Operation *op : ops) {
    if (isa<RingOp, AllocOp, BarrierAllocOp, RolesOp>(op))
      return describeError(op, "is not of the tile level");
    if (isa<ScatterOp, AtomicOpInterface, PollOp, PrintOp>(op) ||
        readsMutableElements(op))
      return describeError(op, "must execute once for the whole tile");
    if (isa<scf::WhileOp>(op))
      return describeError(op, "cannot be divided into slices");
    classes.addOp(op);
  }
  for (auto [dim, op] : classes.coupledDims)
    if (classes.isMmaRows(dim))
      return describeError(op, "combines different rows, or fixes a layout");

  RowSlicing slicing{mmas.front().getShape().m};
  for (Operation *op : ops) {
    SmallVector<Value> values = op->getResults();
    if (auto loop = dyn_cast<scf::ForOp>(op))
      llvm::append_range(values, loop.getRegionIterArgs());
    for (Value tile : values) {
      for (unsigned dim : {0, 1}) {
        if (!classes.isMmaRows({tile, dim}))
          continue;
        if (!slicing.dims.insert({tile, dim}).second)
          return describeError(op, "has the rows in both dimensions");
        if (getExtent({tile, dim}) != slicing.rowCount)
          return describeError(op, "has other rows than the first MMA");
      }
    }
    // The slices run concurrently.
    if (auto store = dyn_cast<StoreOp>(op);
        store && (!slicing.dims.contains(store.getValue()) ||
                  findAccesses(launch, store.getView()).size() != 1))
      return describeError(op, "must store the rows of an MMA, to a view that "
                               "no other op accesses");
  }
  if (llvm::any_of(mmas, [&](MmaOp mma) {
        return !slicing.dims.contains(mma.getA()) ||
               !slicing.dims.contains(mma.getAcc());
      }))
    return std::unexpected("an operand is defined outside the launch");
  return slicing;
}
