//===- LaunchPlan.cpp - The loops of one launch ---------------------------===//

#include "LaunchPlan.h"
#include "tilecore/Dialect/GroupedOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tilecore;

StridedAccess LaunchPlan::getAccess(Value read) const {
  const Element &element = analysis.getLeaf(read)->element;
  return {materializer.getBuffer(element.tensor), element.index};
}

SmallVector<Value> LaunchPlan::getReads() const {
  llvm::SetVector<Value> parts;
  for (const LaunchOutput &output : outputs)
    parts.insert_range(IndexAnalysis::getSubexpressions(output.expr));
  for (const FusedReduction &reduction : reductions)
    for (Value operand : reduction.body.operands)
      parts.insert_range(IndexAnalysis::getSubexpressions(operand));
  return llvm::filter_to_vector(parts, [&](Value subexpr) {
    return analysis.isLeaf(subexpr, Leaf::Read);
  });
}

void LaunchPlan::requireMaterialization(Value leaf) {
  toMaterialize.insert(analysis.getLeaf(leaf)->element.tensor);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

SmallVector<Value> LaunchPlan::findReductions(Value subexpr) const {
  return llvm::filter_to_vector(
      IndexAnalysis::getSubexpressions(subexpr),
      [&](Value leaf) { return analysis.isReductionLeaf(leaf); });
}

/// Returns the coordinates of a scaled matmul's `index` that select a row of
/// its operand `operandIndex`. A batch counts for both operands.
static Polynomials selectOperandIndex(Polynomials index,
                                      unsigned operandIndex) {
  index.erase(index.end() - 1 - operandIndex);
  return index;
}

void LaunchPlan::addReduction(Value leaf) {
  if (llvm::any_of(reductions, [&](const FusedReduction &reduction) {
        return reduction.leaf == leaf;
      }))
    return;
  FusedReduction reduction{leaf, analysis.traceReductionBody(leaf)};
  for (Value operand : reduction.body.operands) {
    for (Value inner : findReductions(operand)) {
      // A reduction can use another that is invariant in its reduction loops.
      Axes freeAxes = analysis.getFreeAxes(inner);
      if (analysis.isLeaf(leaf, Leaf::Reduce) &&
          analysis.isLeaf(inner, Leaf::Reduce) &&
          llvm::none_of(reduction.body.axes, [&](Symbol axis) {
            return llvm::is_contained(freeAxes, axis);
          }))
        addReduction(inner);
      else
        requireMaterialization(inner);
    }
  }
  const Polynomials &index = analysis.getLeaf(leaf)->element.index;
  for (unsigned operandIndex : {0, 1})
    reduction.freeAxes[operandIndex] =
        !analysis.isLeaf(leaf, Leaf::Contraction) ? analysis.getAxes(index)
        : reduction.body.operands.empty()
            ? analysis.getAxes(selectOperandIndex(index, operandIndex))
            : analysis.getFreeAxes(reduction.body.operands[operandIndex]);
  reductions.push_back(reduction);
}

/// Collects the reductions of the outputs. The last is the primary one, which
/// determines the loops: the one that defines `tensor`, if there is one.
void LaunchPlan::addReductions(Value tensor) {
  SmallVector<Value> leaves;
  for (const LaunchOutput &output : outputs) {
    leaves.append(findReductions(output.expr));
    for (Value offset : output.offsets)
      for (Value leaf : offset ? findReductions(offset) : SmallVector<Value>())
        requireMaterialization(leaf);
  }
  auto getPriority = [&](Value leaf) {
    Value defined = analysis.getLeaf(leaf)->element.tensor;
    return std::tuple(defined == tensor,
                      analysis.isLeaf(leaf, Leaf::Contraction),
                      defined.getDefiningOp()->hasAttr(kMatvecAttrName));
  };
  llvm::stable_sort(leaves, [&](Value a, Value b) {
    return getPriority(a) < getPriority(b);
  });
  for (Value leaf : leaves) {
    bool suitsConsumer = !consumer || (consumer.isScatter() &&
                                       analysis.isLeaf(leaf, Leaf::Reduce));
    if (suitsConsumer &&
        analysis.isLeaf(leaf, analysis.getLeaf(leaves.back())->kind))
      addReduction(leaf);
    else
      requireMaterialization(leaf);
  }
}

//===----------------------------------------------------------------------===//
// Outputs
//===----------------------------------------------------------------------===//

/// Traces `element` for each index of the `unrolled` axes.
void LaunchPlan::traceOutputs(const Element &element, ArrayRef<Symbol> unrolled,
                              bool isCopy) {
  analysis.repeatUntilStable([&] {
    outputs.clear();
    reductions.clear();
    toMaterialize.clear();
    Axes axes;
    for (Symbol axis : unrolled)
      axes.append(analysis.getAxes(Polynomial::fromSymbol(axis)));
    SmallVector<int64_t> shape = getStaticShape(analysis.getSizes(axes));
    for (int64_t position : llvm::seq(computeProduct(shape))) {
      Polynomials index = analysis.resolve(element.index);
      for (auto [axis, value] : llvm::zip_equal(
               axes, delinearize(position, computeSuffixProduct(shape))))
        for (Polynomial &coordinate : index)
          coordinate = coordinate.substitute(axis, value);
      LaunchOutput &output = outputs.emplace_back(
          index, isCopy ? analysis.trace({element.tensor, index})
                        : analysis.traceDefinition({element.tensor, index}));
      if (!consumer.isScatter())
        continue;
      output.offsets.resize(
          cast<ShapedType>(consumer->getResultTypes()[0]).getRank());
      for (auto [column, dim] : llvm::enumerate(consumer.getDimensionMap()))
        output.offsets[dim] = analysis.trace(
            {consumer.getInputs()[1], {index[0], int64_t(column)}});
    }
    addReductions(element.tensor);
  });
}

/// Returns the axes in which the matrix of a matrix-vector product is
/// invariant, if they are short: the rows of the vectors, and the pairs of
/// results that a rotation combines.
Axes LaunchPlan::findAxesToUnroll() const {
  constexpr int64_t kMaxOutputCount = 8;
  Axes axes;
  int64_t outputCount = 1;
  for (Symbol axis : analysis.getAxes(outputs.front().index)) {
    int64_t size = analysis.getSize(axis).getConstant().value_or(0);
    if (size == 0 || outputCount * size > kMaxOutputCount ||
        llvm::none_of(reductions, [&](const FusedReduction &reduction) {
          std::optional<unsigned> matrix = reduction.body.matrixIndex;
          return matrix &&
                 !llvm::is_contained(
                     analysis.getFreeAxes(reduction.body.operands[*matrix]),
                     axis);
        }))
      continue;
    axes.push_back(axis);
    outputCount *= size;
  }
  return axes;
}

/// Front ends list every coordinate of a scatter, although few depend on data.
void LaunchPlan::foldLinearOffsets(LaunchOutput &output) {
  for (auto [offset, coordinate] :
       llvm::zip(output.offsets, output.access.index)) {
    std::optional<Polynomial> value =
        offset ? analysis.getPolynomial(offset) : std::nullopt;
    if (value && analysis.isLinear(*value) && analysis.fitsI32(*value) &&
        analysis.isNonNegative(*value)) {
      coordinate = coordinate + *value;
      offset = {};
    }
  }
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

bool LaunchPlan::shouldMerge(Symbol outer, const Loop &inner, bool isReduced,
                             bool isInnermost) const {
  Axes axes = inner.axes;
  axes.insert(axes.begin(), outer);
  Loop merged(analysis, axes);
  if (merged.size.getConstant().value_or(0) > kMaxSize)
    return false;
  for (const FusedReduction &reduction : reductions)
    for (const Axes &freeAxes : reduction.freeAxes)
      if (!isReduced &&
          llvm::is_contained(freeAxes, outer) != inner.iteratesAnyOf(freeAxes))
        return false;
  constexpr int64_t kMinRowLength = 16, kMinUnmergedRowLength = 64,
                    kTileMultiple = 128;
  int64_t size = inner.size.getConstant().value_or(kMinUnmergedRowLength + 1);
  // Only the rows of a gathered operand load asynchronously.
  for (const FusedReduction &reduction : reductions)
    for (Value operand : reduction.body.operands)
      if (hasContraction() && size >= kMinRowLength &&
          analysis.getGatheredColumn(operand) == inner.linearIndex && isReduced)
        return false;
  StridedAccess::Mergeability mergeability = StridedAccess::Always;
  for (const StridedAccess &access : accesses)
    mergeability = std::min(mergeability, access.getMergeability(merged));

  if (reductions.empty() && isInnermost && size >= kMinUnmergedRowLength)
    return false;
  if (mergeability != StridedAccess::IfPacked || hasMatvec())
    return mergeability == StridedAccess::Always;
  // Callers rarely pad rows, so full tiles outweigh the copy that padded rows
  // then require.
  if (hasContraction()) {
    const FusedReduction &primary = reductions.back();
    return isReduced || primary.body.operands.empty() ||
           (inner.iteratesAnyOf(primary.freeAxes[0]) !=
                inner.iteratesAnyOf(primary.freeAxes[1]) &&
            size % kTileMultiple != 0);
  }
  return size < kMinRowLength ||
         (hasReduction() && !isReduced &&
          !inner.iteratesAnyOf(reductions.back().freeAxes[0]));
}

SmallVector<Loop> LaunchPlan::mergeAxes(ArrayRef<Symbol> axes,
                                        bool isReduced) const {
  SmallVector<Loop> merged;
  for (Symbol axis : llvm::reverse(axes)) {
    Axes group{axis};
    if (!merged.empty() &&
        shouldMerge(axis, merged.back(), isReduced, merged.size() == 1))
      group.append(merged.pop_back_val().axes);
    merged.emplace_back(analysis, group);
  }
  std::ranges::reverse(merged);
  return merged;
}

/// Removes and returns the longest loop that satisfies `isEligible`, or returns
/// a unit loop.
Loop LaunchPlan::extractLongestLoop(
    function_ref<bool(const Loop &)> isEligible) {
  auto getLength = [](const Loop &loop) {
    return loop.size.getConstant().value_or(kMaxSize);
  };
  Loop *best = nullptr;
  for (Loop &loop : loops)
    if (isEligible(loop) && (!best || getLength(loop) >= getLength(*best)))
      best = &loop;
  if (!best)
    return {};
  Loop extracted = *best;
  loops.erase(best);
  return extracted;
}

void LaunchPlan::chooseMatmulLoops() {
  const FusedReduction &primary = reductions.back();
  auto isOnlyIn = [&](unsigned operandIndex) {
    return [&, operandIndex](const Loop &loop) {
      return loop.iteratesAnyOf(primary.freeAxes[operandIndex]) &&
             !loop.iteratesAnyOf(primary.freeAxes[1 - operandIndex]);
    };
  };
  // If possible, columns are the contiguous dimension of the result.
  unsigned rhs = loops.empty() || !isOnlyIn(0)(loops.back()) ? 1 : 0;
  Loop columns = !loops.empty() && isOnlyIn(rhs)(loops.back())
                     ? loops.pop_back_val()
                     : extractLongestLoop(isOnlyIn(rhs));
  Loop rows = extractLongestLoop(isOnlyIn(1 - rhs));
  loops.append({rows, columns});

  for (const FusedReduction &reduction : reductions) {
    bool isFusable = reduction.matchesTileLoops(0, rows, columns) ||
                     reduction.matchesTileLoops(1, rows, columns);
    // Scales are indexed by entire operand dimensions.
    if (isFusable && reduction.body.operands.empty()) {
      Polynomials index = analysis.getLeaf(reduction.leaf)->element.index;
      // A batch is the first of the loops, or batch 0.
      if (index.size() == 3 &&
          (index[0] == 0 ||
           (loops.size() > 2 && index[0] == loops[0].linearIndex)))
        index.erase(index.begin());
      isFusable = index == Polynomials{rows.linearIndex, columns.linearIndex} ||
                  index == Polynomials{columns.linearIndex, rows.linearIndex};
    }
    // A grouped matmul has its own tile loop, with no other dimension.
    auto isGrouped = [&](const FusedReduction &other) {
      return isGroupedMatmul(
          analysis.getLeaf(other.leaf)->element.tensor.getDefiningOp());
    };
    if (isGrouped(reduction) || isGrouped(primary)) {
      const Polynomials &index = analysis.getLeaf(primary.leaf)->element.index;
      isFusable &=
          &reduction == &primary &&
          loops.size() == 2 + size_t(index.size() == 3 && index[0] != 0);
    }
    if (!isFusable)
      requireMaterialization(reduction.leaf);
  }
}

/// A tile holds entire rows: the columns are the only loop in which all
/// reductions are invariant.
void LaunchPlan::chooseReductionLoops() {
  const Axes &freeAxes = reductions.back().freeAxes[0];
  Loop columns = extractLongestLoop(
      [&](const Loop &loop) { return !loop.iteratesAnyOf(freeAxes); });
  // One block would write all of a result that is not just the reduced row.
  bool broadcastsScalar =
      freeAxes.empty() && !columns.axes.empty() &&
      columns.size !=
          multiplyAll(analysis.getSizes(reductions.back().body.axes));
  // Each block of a matrix-vector product reads whole vectors, so it can repeat
  // a reduction of no more elements, such as their norm.
  auto getExtent = [&](const FusedReduction &reduction) {
    return multiplyAll(analysis.getSizes(reduction.body.axes)).getConstant();
  };
  auto isRepeatable = [&](const FusedReduction &reduction) {
    return hasMatvec() && !reduction.body.matrixIndex && getExtent(reduction) &&
           getExtent(reduction) <= getExtent(reductions.back());
  };
  for (const FusedReduction &reduction : reductions)
    if (broadcastsScalar || columns.iteratesAnyOf(reduction.freeAxes[0]) ||
        (!isRepeatable(reduction) &&
         !llvm::all_of(loops, [&](const Loop &loop) {
           return loop.iteratesAnyOf(reduction.freeAxes[0]);
         })))
      requireMaterialization(reduction.leaf);
  Loop rows = loops.empty() ? Loop() : loops.pop_back_val();
  loops.append({rows, columns});
}

void LaunchPlan::chooseElementwiseLoops() {
  Loop columns = loops.empty() ? Loop() : loops.pop_back_val();
  // Tiles of a transposition are contiguous in both its operand and its result.
  Loop rows = extractLongestLoop([&](const Loop &loop) {
    return llvm::any_of(accesses, [&](const StridedAccess &access) {
      return access.isContiguousInAny(loop) && access.dependsOnLoop(columns);
    });
  });
  if (rows.axes.empty())
    rows = extractLongestLoop([](const Loop &) { return true; });
  loops.append({rows, columns});
}

/// If a view would exceed the maximum rank, materializes a tensor that splits
/// an axis. Without one, the access is a gather or a scatter.
void LaunchPlan::limitRank(Value tensor, bool isCopy) {
  SmallVector<Loop> allLoops = loops;
  // The reductions of one op share their loops.
  for (const FusedReduction &reduction : reductions)
    for (const Loop &loop : reduction.loops)
      if (llvm::none_of(allLoops, [&](const Loop &other) {
            return other.axes == loop.axes;
          }))
        allLoops.push_back(loop);
  if (result.fitsView(loops) &&
      llvm::all_of(accesses, [&](const StridedAccess &access) {
        return access.fitsView(
            llvm::filter_to_vector(allLoops, [&](const Loop &loop) {
              return access.dependsOnLoop(loop);
            }));
      }))
    return;
  for (Value splitter : llvm::reverse(analysis.getAxisSplitters()))
    if (toMaterialize.empty() && !materializer.isMaterialized(splitter) &&
        (isCopy || splitter != tensor))
      toMaterialize.insert(splitter);
  if (toMaterialize.empty() && hasContraction() && !result.fitsView(loops) &&
      (isCopy ||
       analysis.getLeaf(reductions.back().leaf)->element.tensor != tensor))
    requireMaterialization(reductions.back().leaf);
}

void LaunchPlan::chooseLoops() {
  for (FusedReduction &reduction : reductions) {
    Value tensor = analysis.getLeaf(reduction.leaf)->element.tensor;
    // The first axis selects the weight of a whole K step.
    bool hasWeights = tensor.getDefiningOp()->hasAttr(kPromotedAttrName);
    ArrayRef<Symbol> axes = reduction.body.axes;
    reduction.loops =
        mergeAxes(axes.drop_front(hasWeights), /*isReduced=*/true);
    reduction.loops.resize(std::max<size_t>(reduction.loops.size(), 1));
    if (hasWeights)
      reduction.loops.insert(reduction.loops.begin(),
                             Loop(analysis, Axes{axes.front()}));
  }
  Polynomials index = outputs.front().index;
  if (consumer && !consumer.isScatter()) {
    // The columns of a scan or a sort are its dimension.
    Loop columns(analysis, analysis.getAxes(std::exchange(
                               index[consumer.getDimension()], 0)));
    loops = mergeAxes(analysis.getAxes(index), /*isReduced=*/false);
    loops.resize(std::max<size_t>(loops.size(), 1));
    loops.push_back(columns);
    return;
  }
  loops = mergeAxes(analysis.getAxes(index), /*isReduced=*/false);
  if (hasContraction())
    chooseMatmulLoops();
  else if (hasReduction())
    chooseReductionLoops();
  else
    chooseElementwiseLoops();
}

LaunchPlan::LaunchPlan(
    Value tensor, Sizes &sizes, TensorMaterializer &materializer,
    function_ref<StridedAccess(const Polynomials &)> getResultAccess,
    bool isCopy, Operation *consumer)
    : analysis(tensor.getContext(), sizes,
               [&materializer](Value other) {
                 return materializer.isMaterialized(other);
               }),
      consumer(consumer), materializer(materializer) {
  Element element{tensor, analysis.makeIndex(sizes.getShape(tensor))};
  do {
    for (Value dependency : toMaterialize)
      materializer.getBuffer(dependency);
    traceOutputs(element, {}, isCopy);
    if (Axes unrolled = findAxesToUnroll(); hasMatvec() && !unrolled.empty())
      traceOutputs(element, unrolled, isCopy);
    if (!toMaterialize.empty())
      continue;
    accesses.clear();
    for (LaunchOutput &output : outputs) {
      output.access = getResultAccess(output.index);
      foldLinearOffsets(output);
      accesses.push_back(output.access);
    }
    expr = outputs.front().expr;
    result = outputs.front().access;
    for (Value read : getReads())
      accesses.push_back(getAccess(read));
    chooseLoops();
    if (toMaterialize.empty())
      limitRank(tensor, isCopy);
  } while (!toMaterialize.empty());
}
