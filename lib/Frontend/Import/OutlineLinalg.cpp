//===- OutlineLinalg.cpp - Outlining the supported ops --------------------===//
//
// Supported ops accumulate in a partition until a host op uses one of their
// results. Views, constants and sizes are rematerialized: each partition clones
// those that it uses.
//
//===----------------------------------------------------------------------===//

#include "../Analysis/Structure.h"
#include "UnsupportedOps.h"
#include "tilecore/Frontend/Passes.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace tilecore {
#define GEN_PASS_DEF_OUTLINELINALG
#include "tilecore/Frontend/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
struct Partition {
  /// The host op before which the call is inserted.
  Operation *insertionPoint = nullptr;
  llvm::SetVector<Value> inputs, outputs;
  llvm::SetVector<Operation *> ops;
};

class Outliner {
public:
  explicit Outliner(func::FuncOp function) : function(function) {}

  void run(SymbolTable &symbols);

private:
  void findHostOps();
  bool formPartitions();
  bool completePartition(size_t index);
  func::FuncOp outlinePartition(Partition &partition);

  func::FuncOp function;
  DenseSet<Operation *> hostOps;
  std::vector<Partition> partitions;
  DenseMap<Operation *, size_t> partitionIndices;
};
} // namespace

static llvm::SetVector<Value> getAllOperands(Operation *op) {
  llvm::SetVector<Value> operands;
  operands.insert_range(op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), operands);
  return operands;
}

static bool isRematerializable(Operation *op) {
  return isViewLike(op) || getElementUses(op).empty();
}

/// Collects the unsupported ops. Also rewrites each `tensor.dim` in terms of
/// the earliest definition of its size, so that querying a size does not end a
/// partition.
void Outliner::findHostOps() {
  Sizes sizes(function);
  for (Operation &op : function.front()) {
    if (findUnsupportedOp(&op) || op.getNumResults() == 0 ||
        isa<tensor::ExtractOp>(op))
      hostOps.insert(&op);
  }
  SmallVector<std::pair<Operation *, Value>> replacements;
  for (auto dim : llvm::to_vector(function.getOps<tensor::DimOp>())) {
    TileBuilder b(dim);
    if (!hostOps.contains(dim))
      replacements.emplace_back(
          dim, sizes.buildIndex(b, sizes.get(dim.getResult())));
  }
  for (auto [dim, size] : replacements)
    dim->getResult(0).replaceAllUsesWith(size);
}

/// Collects the ops and inputs of partition `index`. If a value cannot be an
/// argument or a result, moves an op to the host and returns false.
bool Outliner::completePartition(size_t index) {
  Partition &partition = partitions[index];
  for (Value output : partition.outputs) {
    if (!isa<TensorType>(output.getType()) ||
        !isLegalInSignature(output.getType()))
      return !hostOps.insert(output.getDefiningOp()).second;
    partition.ops.insert(output.getDefiningOp());
  }
  for (size_t i = 0; i < partition.ops.size(); ++i) {
    for (Value operand : getAllOperands(partition.ops[i])) {
      Operation *op = operand.getDefiningOp();
      if (op && !hostOps.contains(op) &&
          (isRematerializable(op) || partitionIndices.at(op) == index)) {
        partition.ops.insert(op);
        continue;
      }
      if (!isLegalInSignature(operand.getType()))
        return !hostOps.insert(partition.ops[i]).second;
      partition.inputs.insert(operand);
      if (partitionIndices.contains(op))
        partitions[partitionIndices.at(op)].outputs.insert(operand);
    }
  }
  return true;
}

bool Outliner::formPartitions() {
  partitions.assign(1, {});
  partitionIndices.clear();
  for (Operation &op : function.front()) {
    auto computed = llvm::filter_to_vector(getAllOperands(&op), [&](Value v) {
      return partitionIndices.contains(v.getDefiningOp());
    });
    if (!hostOps.contains(&op)) {
      if (!isRematerializable(&op) || !computed.empty())
        partitionIndices[&op] = partitions.size() - 1;
      continue;
    }
    for (Value value : computed)
      partitions[partitionIndices.at(value.getDefiningOp())].outputs.insert(
          value);
    if (!partitions.back().outputs.empty()) {
      partitions.back().insertionPoint = &op;
      partitions.emplace_back();
    }
  }
  partitions.pop_back();
  return llvm::all_of(llvm::reverse(llvm::seq(partitions.size())),
                      [&](size_t index) { return completePartition(index); });
}

func::FuncOp Outliner::outlinePartition(Partition &partition) {
  ValueRange inputs = partition.inputs.getArrayRef(),
             outputs = partition.outputs.getArrayRef();
  OpBuilder b(function.getContext());
  Location location = outputs[0].getLoc();
  auto outlined = func::FuncOp::create(
      location, (function.getName() + "_tile").str(),
      b.getFunctionType(inputs.getTypes(), outputs.getTypes()));
  b.setInsertionPointToStart(outlined.addEntryBlock());
  IRMapping mapping;
  mapping.map(inputs, outlined.getArguments());
  for (Operation &op : function.front())
    if (partition.ops.contains(&op))
      b.clone(op, mapping);
  func::ReturnOp::create(b, location,
                         llvm::map_to_vector(outputs, [&](Value output) {
                           return mapping.lookup(output);
                         }));
  return outlined;
}

void Outliner::run(SymbolTable &symbols) {
  findHostOps();
  while (!formPartitions()) {
  }
  SmallVector<func::CallOp> calls;
  for (auto [index, partition] : llvm::enumerate(partitions)) {
    func::FuncOp outlined = outlinePartition(partition);
    outlined.setName((outlined.getName() + Twine(index)).str());
    symbols.insert(outlined, Block::iterator(function));
    OpBuilder b(partition.insertionPoint);
    calls.push_back(func::CallOp::create(b, outlined.getLoc(), outlined,
                                         partition.inputs.getArrayRef()));
  }
  for (auto [partition, call] : llvm::zip_equal(partitions, calls))
    for (auto [output, result] :
         llvm::zip_equal(partition.outputs, call.getResults()))
      Value(output).replaceAllUsesWith(result);
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (!hostOps.contains(&op) && op.use_empty())
      op.erase();
}

namespace {
struct OutlineLinalgPass
    : tilecore::impl::OutlineLinalgBase<OutlineLinalgPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!function.isExternal() && function.getBody().hasOneBlock())
        Outliner(function).run(symbols);
  }
};
} // namespace
