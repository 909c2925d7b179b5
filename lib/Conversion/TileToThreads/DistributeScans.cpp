//===- DistributeScans.cpp - Scans and generic reductions within a warp ---===//
//
// Both go through the modes of a segment, least significant first. A register
// mode is combined within each thread, and a lane mode by butterfly shuffles.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// One element of each source.
using Tuple = SmallVector<Value, 2>;

/// The registers of an op's sources, in groups that grow with each mode. A
/// group is named after its first register.
class GroupCombiner {
public:
  GroupCombiner(ThreadBuilder &b, Region &combiner,
                ArrayRef<ValueRange> sources, bool isReversed = false);

  /// Returns the combination of each group, after merging all of `modes`.
  ArrayRef<Tuple> reduce(Modes modes, bool isCommutative);
  SmallVector<Tuple> scan(ArrayRef<Mode> modes, bool isExclusive);

private:
  /// The combination of the elements that precede a run of registers.
  struct Carry {
    Tuple value;
    /// False in the threads where nothing precedes the run.
    Value isPresent;
  };

  Tuple combine(const Tuple &lhs, const Tuple &rhs);
  Tuple combineAll(ArrayRef<Tuple> tuples);
  Tuple select(Value condition, const Tuple &lhs, const Tuple &rhs);
  Tuple applyCarry(const Carry &carry, const Tuple &value) {
    return select(carry.isPresent, combine(carry.value, value), value);
  }
  /// Returns the groups that `mode` merges into `group`, in the scan's order.
  SmallVector<int64_t> getParts(int64_t group, const Mode &mode) const;
  void removeMergedGroups(const Mode &mode);
  void prependToRuns(int64_t group, const Carry &prefix);
  void mergeLanes(const Mode &mode, bool isCommutative);
  void mergeRegisters(const Mode &mode);

  ThreadBuilder &b;
  Block &combiner;
  bool isReversed;
  SmallVector<int64_t> groups;
  /// The remaining fields are indexed by register.
  SmallVector<Tuple> totals;
  /// The first register of each run in a group. A reduction has no runs.
  SmallVector<SmallVector<int64_t>> runs;
  SmallVector<Carry> carries;
};
} // namespace

GroupCombiner::GroupCombiner(ThreadBuilder &b, Region &combiner,
                             ArrayRef<ValueRange> sources, bool isReversed)
    : b(b), combiner(combiner.front()), isReversed(isReversed),
      groups(llvm::to_vector(llvm::seq<int64_t>(std::ssize(sources[0])))),
      totals(groups.size()), runs(groups.size()), carries(groups.size()) {
  for (ValueRange registers : sources)
    for (auto [tuple, value] : llvm::zip_equal(totals, registers))
      tuple.push_back(value);
}

Tuple GroupCombiner::combine(const Tuple &lhs, const Tuple &rhs) {
  IRMapping mapping;
  mapping.map(combiner.getArguments().take_front(lhs.size()), lhs);
  mapping.map(combiner.getArguments().take_back(rhs.size()), rhs);
  for (Operation &op : combiner.without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector<2>(
      combiner.back().getOperands(),
      [&](Value value) { return mapping.lookup(value); });
}

/// Combines `tuples` as a balanced tree, which has the least latency.
Tuple GroupCombiner::combineAll(ArrayRef<Tuple> tuples) {
  if (tuples.size() == 1)
    return tuples.front();
  Tuple lhs = combineAll(tuples.take_front(tuples.size() / 2));
  return combine(lhs, combineAll(tuples.drop_front(tuples.size() / 2)));
}

Tuple GroupCombiner::select(Value condition, const Tuple &lhs,
                            const Tuple &rhs) {
  Tuple selected;
  for (auto [first, second] : llvm::zip_equal(lhs, rhs))
    selected.push_back(b.select(condition, first, second));
  return selected;
}

SmallVector<int64_t> GroupCombiner::getParts(int64_t group,
                                             const Mode &mode) const {
  return llvm::map_to_vector(llvm::seq(mode.size), [&](int64_t digit) {
    return group + (isReversed ? mode.size - 1 - digit : digit) * mode.stride;
  });
}

void GroupCombiner::removeMergedGroups(const Mode &mode) {
  llvm::erase_if(groups, [&](int64_t group) {
    return group / mode.stride % mode.size != 0;
  });
}

void GroupCombiner::prependToRuns(int64_t group, const Carry &prefix) {
  for (int64_t run : runs[group]) {
    Carry &carry = carries[run];
    Tuple extended = select(carry.isPresent, combine(prefix.value, carry.value),
                            prefix.value);
    carry = {select(prefix.isPresent, extended, carry.value),
             b.apply<arith::OrIOp>(carry.isPresent, prefix.isPresent)};
  }
}

void GroupCombiner::mergeLanes(const Mode &mode, bool isCommutative) {
  for (int64_t mask = mode.stride; mask < mode.size * mode.stride; mask *= 2) {
    Value isSecond = b.compare(
        isReversed ? arith::CmpIPredicate::eq : arith::CmpIPredicate::ne,
        b.apply<arith::AndIOp>(b.kernel.lane, mask), b.createI32(0));
    for (int64_t group : groups) {
      Tuple &total = totals[group];
      Tuple other = llvm::map_to_vector<2>(
          total, [&](Value value) { return b.shuffle(value, mask); });
      prependToRuns(group, {other, isSecond});
      Tuple first = isCommutative ? total : select(isSecond, other, total);
      total = combine(first,
                      isCommutative ? other : select(isSecond, total, other));
    }
  }
}

void GroupCombiner::mergeRegisters(const Mode &mode) {
  removeMergedGroups(mode);
  Value always = arith::ConstantIntOp::create(b, 1, 1);
  for (int64_t group : groups) {
    Tuple total;
    SmallVector<int64_t> mergedRuns;
    for (int64_t part : getParts(group, mode)) {
      if (!total.empty())
        prependToRuns(part, {total, always});
      total = total.empty() ? totals[part] : combine(total, totals[part]);
      mergedRuns.append(runs[part]);
    }
    totals[group] = total;
    runs[group] = mergedRuns;
  }
}

ArrayRef<Tuple> GroupCombiner::reduce(Modes modes, bool isCommutative) {
  // With registers first, each thread shuffles only one value for a result.
  if (isCommutative)
    std::ranges::stable_sort(modes, {}, &Mode::axis);
  for (const Mode &mode : modes) {
    if (mode.axis == Axis::Lane) {
      mergeLanes(mode, isCommutative);
      continue;
    }
    removeMergedGroups(mode);
    for (int64_t group : groups)
      totals[group] = combineAll(llvm::map_to_vector(
          getParts(group, mode), [&](int64_t part) { return totals[part]; }));
  }
  return totals;
}

SmallVector<Tuple> GroupCombiner::scan(ArrayRef<Mode> modes, bool isExclusive) {
  // A run is a thread's adjacent elements, which share one carry.
  Mode runMode{1, 1, Axis::Register};
  if (!modes.empty() && modes.front().axis == Axis::Register)
    runMode = modes.consume_front();
  SmallVector<Tuple> prefixes = totals;
  removeMergedGroups(runMode);
  SmallVector<int64_t> allRuns = groups;
  for (int64_t run : allRuns) {
    SmallVector<int64_t> parts = getParts(run, runMode);
    for (auto [previous, part] : llvm::zip(parts, llvm::drop_begin(parts)))
      prefixes[part] = combine(prefixes[previous], prefixes[part]);
    totals[run] = prefixes[parts.back()];
    runs[run] = {run};
    carries[run] = {prefixes[parts.front()],
                    arith::ConstantIntOp::create(b, 0, 1)};
  }
  for (const Mode &mode : modes)
    mode.axis == Axis::Lane ? mergeLanes(mode, /*isCommutative=*/false)
                            : mergeRegisters(mode);

  SmallVector<Tuple> results(prefixes.size());
  for (int64_t run : allRuns) {
    SmallVector<int64_t> parts = getParts(run, runMode);
    // An absent carry still holds the run's first element.
    for (auto [index, part] : llvm::enumerate(parts))
      results[part] =
          isExclusive && index == 0
              ? carries[run].value
              : applyCarry(carries[run], prefixes[parts[index - isExclusive]]);
  }
  return results;
}

std::optional<Modes> tilecore::findCombinedModes(Operation *op) {
  const Layout &from = *getLayout(op->getOperandTypes()[0]),
               &to = *getLayout(op->getResultTypes()[0]);
  auto scan = dyn_cast<ScanOp>(op);
  auto reduce = dyn_cast<GenericReduceOp>(op);
  unsigned dim = scan ? scan.getDim() : reduce.getDim();
  auto isWarpMode = [](const Mode &mode) { return mode.axis == Axis::Warp; };
  if (reduce && reduce.getCommutative() &&
      to == from.collapseDim(dim, Axis::Warp)) {
    Modes modes = from.getModes(dim);
    llvm::erase_if(modes, isWarpMode);
    return modes;
  }
  auto parts = splitModes(from.getModes(dim),
                          scan ? scan.getSegmentLength()
                               : from.getShape()[dim] / to.getShape()[dim]);
  if (!parts || llvm::any_of(parts->first, isWarpMode) ||
      from.coarsenTo(to.getShape()) != to)
    return std::nullopt;
  return parts->first;
}

static SmallVector<Tuple> buildResults(ThreadBuilder &b, GenericReduceOp op,
                                       ArrayRef<ValueRange> sources) {
  const Layout &from = *getLayout(op->getOperandTypes()[0]),
               &to = *getLayout(op->getResultTypes()[0]);
  GroupCombiner combiner(b, op.getCombiner(), sources);
  ArrayRef<Tuple> totals =
      combiner.reduce(*findCombinedModes(op), op.getCommutative());
  unsigned dim = op.getDim();
  return llvm::map_to_vector(
      llvm::seq(to.getExtent(Axis::Register)), [&](int64_t index) {
        Coord element = to.getElementInRegister(index);
        element[dim] *= from.getShape()[dim] / to.getShape()[dim];
        return totals[from.locateElement(element)[Axis::Register]];
      });
}

static SmallVector<Tuple> buildResults(ThreadBuilder &b, ScanOp op,
                                       ArrayRef<ValueRange> sources) {
  return GroupCombiner(b, op.getCombiner(), sources, op.getReverse())
      .scan(*findCombinedModes(op), op.getExclusive());
}

namespace {
template <typename OpT>
struct CombinerLowering : OpConversionPattern<OpT> {
  CombinerLowering(const TypeConverter &types, const KernelState &kernel,
                   MLIRContext *context)
      : OpConversionPattern<OpT>(types, context), kernel(kernel) {}

  LogicalResult
  matchAndRewrite(OpT op, Operands<OpT> in,
                  ConversionPatternRewriter &rewriter) const override {
    ThreadBuilder b(op, kernel);
    b.setListener(rewriter.getListener());
    SmallVector<Values> outputs(op.getNumResults());
    for (const Tuple &tuple : buildResults(b, op, in.getSources()))
      for (auto [registers, value] : llvm::zip_equal(outputs, tuple))
        registers.push_back(value);
    rewriter.replaceOpWithMultiple(op, std::move(outputs));
    return success();
  }

  const KernelState &kernel;
};
} // namespace

static Values lowerButterfly(ThreadBuilder &b, ButterflyOp op,
                             Operands<ButterflyOp> in) {
  const Layout &layout = *getLayout(op.getType());
  unsigned dim = op.getDim();
  Position masks =
      layout.locateElement(Coord::along(dim, int64_t(op.getMask())));
  int64_t registerBits =
      layout.getElementInRegister(masks[Axis::Register])[dim];
  Values results;
  for (int64_t index : llvm::seq(layout.getExtent(Axis::Register))) {
    Coord element = layout.getElementInRegister(index);
    element[dim] ^= registerBits;
    Value source =
        in.getSource()[layout.locateElement(element)[Axis::Register]];
    results.push_back(masks[Axis::Lane] ? b.shuffle(source, masks[Axis::Lane])
                                        : source);
  }
  return results;
}

void tilecore::addScanLowerings(Lowerings &lowerings,
                                const KernelState &kernel) {
  lowerings.legality.addIllegalOp<GenericReduceOp, ScanOp>();
  lowerings.patterns
      .add<CombinerLowering<GenericReduceOp>, CombinerLowering<ScanOp>>(
          lowerings.types, kernel, lowerings.patterns.getContext());
  lowerings.add<ButterflyOp>(lowerButterfly);
}
