//===- TmTensorOps.cpp - Normal forms of scans, scatters and sorts --------===//

#include "../Analysis/IndexAnalysis.h"
#include "GenericBuilder.h"
#include "Legalize.h"
#include "UnsupportedOps.h"

#include "tilecore/Dialect/TmTensor.h"

using namespace mlir;
using namespace tilecore;
using namespace mlir::arith;
using tm_tensor::OpView;

/// Builds an op of `tm_tensor`. `buildBody` takes its block's arguments.
static Operation *createOp(GenericBuilder &b, StringRef name, ValueRange inputs,
                           ValueRange outputs,
                           ArrayRef<NamedAttribute> attributes,
                           function_ref<Value(ValueRange)> buildBody) {
  OperationState state(b.getLoc(), name, inputs, outputs.getTypes(),
                       attributes);
  state.addOperands(outputs);
  state.addAttribute(
      "operandSegmentSizes",
      b.getDenseI32ArrayAttr({int(inputs.size()), int(outputs.size())}));
  state.addRegion();
  Operation *op = b.create(state);
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&op->getRegion(0));
  for (Value output : outputs.drop_back(name == tm_tensor::kScanName))
    for ([[maybe_unused]] int side : {0, 1})
      body->addArgument(getElementTypeOrSelf(output), b.getLoc());
  Value yielded = buildBody(body->getArguments());
  b.create(OperationState(b.getLoc(), tm_tensor::kYieldName, yielded, {}));
  return op;
}

/// Returns the type of at least 32 bits that holds every value of `type`.
static Type getWideType(Type type) {
  if (type.getIntOrFloatBitWidth() >= 32 && !type.isTF32())
    return type;
  Builder builder(type.getContext());
  return type.isInteger() ? Type(builder.getI32Type()) : builder.getF32Type();
}

static Value getIndex(GenericBuilder &b, int64_t value) {
  return b.createIndex(b.getIndexAttr(value));
}

/// Returns the element of `tensor` at `index`, but at `coordinate` in `dim`.
static Value extractAlong(GenericBuilder &b, Value tensor, Values index,
                          unsigned dim, Value coordinate) {
  index[dim] = coordinate;
  return b.createExtract(tensor, index);
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

static void legalizeScan(OpView op) {
  GenericBuilder b(op.getOperation());
  unsigned dim = op.getDimension();
  Value source = op.getInputs()[0], initial = op.getOutputs()[1];
  Type type = getElementTypeOrSelf(source), wideType = getWideType(type);
  MixedSizes shape = b.getShape(source);
  // An exclusive scan is an inclusive one of the source shifted by one element.
  if (!op.isInclusive())
    source = b.createMap(shape, type, {}, [&](ValueRange, ValueRange index) {
      Values others(index);
      others.erase(others.begin() + dim);
      return Values{
          b.select(b.compare(CmpIPredicate::eq, index[dim], getIndex(b, 0)),
                   b.createExtract(initial, others),
                   extractAlong(b, source, index, dim,
                                b.apply<SubIOp>(index[dim], getIndex(b, 1))))};
    });
  Operation *scan =
      createOp(b, tm_tensor::kScanName, b.convertElements(source, wideType),
               {b.createEmpty(shape, wideType),
                b.createEmpty(b.getShape(initial), wideType)},
               {b.getNamedAttr("dimension", b.getI64IntegerAttr(dim)),
                b.getNamedAttr("inclusive", b.getBoolAttr(true))},
               [&](ValueRange pair) {
                 return applyCombiner(b, op.getCombiner(), pair[0], pair[1]);
               });
  Value scanned = b.convertElements(scan->getResult(0), type);
  // The accumulator is the last result of the combiner, if that ran.
  Value length = b.createIndex(shape[dim]);
  Value accumulator =
      b.createMap(b.getShape(initial), type, initial,
                  [&](ValueRange elements, ValueRange others) {
                    Values index(others);
                    index.insert(index.begin() + dim,
                                 b.apply<SubIOp>(length, getIndex(b, 1)));
                    return Values{b.select(
                        b.compare(CmpIPredicate::sgt, length, getIndex(b, 1)),
                        b.createExtract(scanned, index), elements[0])};
                  });
  replaceOp(op.getOperation(), {scanned, accumulator});
}

//===----------------------------------------------------------------------===//
// Scatters
//===----------------------------------------------------------------------===//

std::optional<AtomicKind> tilecore::getAtomicKind(Operation *combiner) {
  if (!combiner)
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<AtomicKind>>(combiner)
      .Case<AddFOp, AddIOp>([](auto) { return AtomicKind::Add; })
      .Case<MinimumFOp, MinSIOp>([](auto) { return AtomicKind::Min; })
      .Case<MaximumFOp, MaxSIOp>([](auto) { return AtomicKind::Max; })
      .Case([](MinUIOp) { return AtomicKind::UMin; })
      .Case([](MaxUIOp) { return AtomicKind::UMax; })
      .Case([](AndIOp) { return AtomicKind::And; })
      .Case([](OrIOp) { return AtomicKind::Or; })
      .Case([](XOrIOp) { return AtomicKind::Xor; })
      .Default(std::nullopt);
}

static Value createScatter(GenericBuilder &b, Value updates, Value indices,
                           Value output, ArrayRef<int64_t> dimensionMap,
                           function_ref<Value(ValueRange)> buildBody) {
  return createOp(b, tm_tensor::kScatterName, {updates, indices}, output,
                  {b.getNamedAttr("dimension_map",
                                  b.getDenseI64ArrayAttr(dimensionMap))},
                  buildBody)
      ->getResult(0);
}

/// Returns true if different updates of `op` provably have different indices.
static bool hasDistinctIndices(OpView op, Sizes &sizes) {
  IndexAnalysis analysis(op->getContext(), sizes, [](Value) { return false; });
  Value indices = op.getInputs()[1];
  Polynomial row = analysis.makeIndex(sizes.getShape(indices)[0])[0];
  Polynomials window = sizes.getShape(op.getInputs()[0]);
  window[0] = 1;
  window.insert(window.begin(), sizes.getShape(op->getResult(0)).size(), 1);
  size_t firstWindowDim =
      window.size() - sizes.getShape(op->getResult(0)).size();
  Axes distinguished;
  analysis.repeatUntilStable([&] {
    distinguished.clear();
    for (auto [column, dim] : llvm::enumerate(op.getDimensionMap())) {
      std::optional<Polynomial> offset = analysis.getPolynomial(
          analysis.trace({indices, {row, int64_t(column)}}));
      if (offset && window[firstWindowDim + dim] == 1 &&
          *offset == analysis.linearize(analysis.getAxes(*offset)))
        distinguished.append(analysis.getAxes(*offset));
    }
  });
  return llvm::all_of(analysis.getAxes(row), [&](Symbol axis) {
    return llvm::is_contained(distinguished, axis);
  });
}

/// Returns true if `tensor` is an update of an argument that the function
/// overwrites.
static bool updatesWrittenArgument(Value tensor, func::FuncOp function) {
  while (Value base = getUpdatedTensor(tensor))
    tensor = base;
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument &&
         llvm::any_of(llvm::seq(function.getNumResults()), [&](unsigned i) {
           auto written =
               function.getResultAttrOfType<IntegerAttr>(i, kWritesAttrName);
           return written && written.getInt() == argument.getArgNumber();
         });
}

/// Builds a scatter in which the last of the updates of an element takes
/// effect: an atomic maximum finds its position, and a gather reads it.
static Value buildOrderedOverwrite(GenericBuilder &b, OpView op) {
  Value updates = op.getInputs()[0], output = op.getOutputs()[0];
  MixedSizes flatShape{b.countElements(updates)}, shape = b.getShape(output);
  Value positions = b.createMap(
      flatShape, b.getI32Type(), {}, [&](ValueRange, ValueRange index) {
        return Values{b.convert(index[0], b.getI32Type())};
      });
  Value lastPositions = createScatter(
      b, b.createReshape(positions, b.getShape(updates)), op.getInputs()[1],
      b.createFill(shape, b.getI32IntegerAttr(-1)), op.getDimensionMap(),
      [&](ValueRange pair) { return MaxSIOp::create(b, pair[0], pair[1]); });
  Value flatUpdates = b.createReshape(updates, flatShape);
  return b.createMap(
      shape, getElementTypeOrSelf(output), {lastPositions, output},
      [&](ValueRange elements, ValueRange) {
        Value update = b.createExtract(
            flatUpdates, b.convert(elements[0], b.getIndexType()));
        return Values{
            b.select(b.compare(CmpIPredicate::slt, elements[0], b.createI32(0)),
                     elements[1], update)};
      });
}

/// Builds the scatter in a type that has the atomic update.
static Value buildAtomicUpdate(GenericBuilder &b, OpView op) {
  Value output = op.getOutputs()[0];
  Type type = getElementTypeOrSelf(output), wideType = getWideType(type);
  Value updated = createScatter(
      b, b.convertElements(op.getInputs()[0], wideType), op.getInputs()[1],
      b.convertElements(output, wideType), op.getDimensionMap(),
      [&](ValueRange pair) {
        return applyCombiner(b, op.getCombiner(), pair[0], pair[1]);
      });
  updated = b.convertElements(updated, type);
  if (!isa<MinimumFOp, MaximumFOp>(op.getCombiner()))
    return updated;
  // These atomic updates can overwrite a NaN.
  return b.createMap(b.getShape(output), type, {output, updated},
                     [&](ValueRange elements, ValueRange) {
                       return Values{b.select(b.createIsNan(elements[0]),
                                              elements[0], elements[1])};
                     });
}

/// Builds a reduction in which each element of the output visits all indices.
static Value buildSequentialUpdate(GenericBuilder &b, OpView op) {
  Value updates = op.getInputs()[0], output = op.getOutputs()[0];
  int64_t rank = cast<ShapedType>(output.getType()).getRank();
  MixedSizes shape = b.getShape(output), updateShape = b.getShape(updates);
  int64_t firstWindowDim = rank + 1 - std::ssize(updateShape);
  AffineMap identity = b.getMultiDimIdentityMap(rank + 1);
  auto buildBody = [&](ValueRange arguments, ValueRange loops) {
    Values window(loops.drop_back()), updateIndex{loops.back()};
    for (auto [column, dim] : llvm::enumerate(op.getDimensionMap())) {
      Value offset = b.createExtract(
          op.getInputs()[1], {loops.back(), getIndex(b, int64_t(column))});
      offset = b.convert(offset, b.getIndexType());
      offset =
          b.select(b.compare(CmpIPredicate::slt, offset, getIndex(b, 0)),
                   b.apply<AddIOp>(offset, b.createIndex(shape[dim])), offset);
      window[dim] = b.apply<SubIOp>(window[dim], offset);
    }
    llvm::append_range(updateIndex, llvm::drop_begin(window, firstWindowDim));
    Value current = arguments.back();
    Value result = b.evaluateBody(
        op.getBody(), {b.createExtract(updates, updateIndex), current})[0];
    for (int64_t dim : llvm::seq(rank)) {
      Value size = dim < firstWindowDim
                       ? getIndex(b, 1)
                       : b.createIndex(updateShape[dim - firstWindowDim + 1]);
      result = b.select(b.compare(CmpIPredicate::ult, window[dim], size),
                        result, current);
    }
    return Values{result};
  };
  return b
      .createGeneric(b.createEmpty({updateShape[0]}, b.getI1Type()), output,
                     {identity.getMinorSubMap(1), identity.dropResult(rank)},
                     buildBody)
      .getResult(0);
}

/// `isDistinct` is whether no two updates have the same index.
static void legalizeScatter(OpView op, bool isDistinct) {
  GenericBuilder b(op.getOperation());
  Type type = getElementTypeOrSelf(op->getResult(0));
  Value result;
  if (op.getYieldedValue() == op.getBody().getArgument(0) &&
      op.getBody().getOperations().size() == 1) {
    if (isDistinct)
      return;
    result = buildOrderedOverwrite(b, op);
  } else if (getAtomicKind(op.getCombiner()) && !isStorageOnlyFloat(type)) {
    if (isa<AddFOp>(op.getCombiner()) ||
        (type.isInteger() && getWideType(type) == type))
      return;
    result = buildAtomicUpdate(b, op);
  } else {
    emitRemark(op->getLoc(),
               "this scatter's body is not an atomic update, so each element "
               "of its output visits all indices");
    result = buildSequentialUpdate(b, op);
  }
  replaceOp(op.getOperation(), result);
}

//===----------------------------------------------------------------------===//
// Sorts
//===----------------------------------------------------------------------===//

/// Returns whether key `a` sorts strictly before key `b`.
static Value buildPrecedes(GenericBuilder &b, Value lhs, Value rhs,
                           bool isDescending) {
  if (isDescending)
    std::swap(lhs, rhs);
  if (lhs.getType().isInteger())
    return CmpIOp::create(b, CmpIPredicate::slt, lhs, rhs);
  return b.apply<AndIOp>(CmpFOp::create(b, CmpFPredicate::ULT, lhs, rhs),
                         CmpFOp::create(b, CmpFPredicate::ORD, lhs, lhs));
}

/// Returns the elements of `tensor` at `permutation` along `dim`.
static Value buildPermuted(GenericBuilder &b, Value tensor, Value permutation,
                           unsigned dim) {
  return b.createMap(
      b.getShape(tensor), getElementTypeOrSelf(tensor), permutation,
      [&](ValueRange elements, ValueRange index) {
        return Values{extractAlong(b, tensor, index, dim,
                                   b.convert(elements[0], b.getIndexType()))};
      });
}

/// Returns the position of each of `keys`, whose segments are sorted, in the
/// sorted row. Binary searches count the keys of each segment that precede it.
static Value buildRanks(GenericBuilder &b, Value keys, unsigned dim,
                        bool isDescending) {
  MixedSizes shape = b.getShape(keys);
  Value length = b.createIndex(shape[dim]);
  Value segmentCount =
      b.apply<CeilDivSIOp>(length, getIndex(b, kSortSegmentLength));
  auto buildBody = [&](ValueRange arguments, ValueRange loops) {
    auto toI32 = [&](Value index) { return b.convert(index, b.getI32Type()); };
    Value key = arguments[0], keyPosition = toI32(loops[dim]);
    Value begin = b.apply<MulIOp>(toI32(loops.back()), kSortSegmentLength);
    Value end = b.apply<MinSIOp>(b.apply<AddIOp>(begin, kSortSegmentLength),
                                 toI32(length));
    Value bound = begin;
    for (int64_t step = kSortSegmentLength; step > 0; step /= 2) {
      Value position = b.apply<AddIOp>(bound, step - 1);
      Value other = extractAlong(b, keys, loops.drop_back(), dim,
                                 b.convert(position, b.getIndexType()));
      Value precedes = b.select(
          b.compare(CmpIPredicate::slt, position, keyPosition),
          b.apply<XOrIOp>(buildPrecedes(b, key, other, isDescending), -1),
          buildPrecedes(b, other, key, isDescending));
      bound = b.select(b.apply<AndIOp>(precedes, b.compare(CmpIPredicate::slt,
                                                           position, end)),
                       b.apply<AddIOp>(bound, step), bound);
    }
    return Values{
        AddIOp::create(b, arguments.back(), b.apply<SubIOp>(bound, begin))};
  };
  AffineMap identity = b.getMultiDimIdentityMap(shape.size() + 1);
  AffineMap keyMap = identity.dropResult(int64_t(shape.size()));
  auto ranks = b.createGeneric(
      {keys, b.createEmpty({getAsOpFoldResult(segmentCount)}, b.getI1Type())},
      b.createFill(shape, b.getI32IntegerAttr(0)),
      {keyMap, identity.getMinorSubMap(1), keyMap}, buildBody);
  ranks->setAttr(kSequentialAttrName, b.getUnitAttr());
  return ranks.getResult(0);
}

/// Merges the sorted segments of `permutation` into that of whole rows.
static Value mergeSegments(GenericBuilder &b, Value keys, Value permutation,
                           unsigned dim, bool isDescending) {
  MixedSizes shape = b.getShape(keys);
  Value sortedKeys = buildPermuted(b, keys, permutation, dim);
  sortedKeys.getDefiningOp()->setAttr(kMaterializeAttrName, b.getUnitAttr());
  Value offsets = b.createMap(
      shape, b.getI32Type(), buildRanks(b, sortedKeys, dim, isDescending),
      [&](ValueRange ranks, ValueRange index) {
        Value offset = getIndex(b, 0);
        for (auto [i, size] : llvm::enumerate(shape))
          offset = b.apply<AddIOp>(
              b.apply<MulIOp>(offset, b.createIndex(size)),
              i == dim ? b.convert(ranks[0], b.getIndexType()) : index[i]);
        return Values{b.convert(offset, b.getI32Type())};
      });
  OpFoldResult count = b.countElements(keys);
  Value merged =
      createScatter(b, b.createReshape(permutation, {count}),
                    b.createReshape(offsets, {count, b.getIndexAttr(1)}),
                    b.createEmpty({count}, b.getI32Type()), {0},
                    [](ValueRange pair) { return pair[0]; });
  return b.createReshape(merged, shape);
}

/// Returns the permutation that sorts `keys` along `dim`, stably.
static Value buildPermutation(GenericBuilder &b, Value keys, unsigned dim,
                              OpView::SortOrder order) {
  MixedSizes shape = b.getShape(keys);
  Type type = getWideType(getElementTypeOrSelf(keys));
  keys = b.convertElements(keys, type);
  // Flipping the sign bit orders unsigned integers as signed ones.
  if (order.isUnsigned)
    keys = b.createMap(shape, type, keys, [&](ValueRange elements, ValueRange) {
      return Values{b.apply<XOrIOp>(
          elements[0], llvm::minIntN(type.getIntOrFloatBitWidth()))};
    });
  Value permutation =
      createOp(b, tm_tensor::kSortName, {},
               {keys, b.createEmpty(shape, b.getI32Type())},
               {b.getNamedAttr("dimension", b.getI64IntegerAttr(dim)),
                b.getNamedAttr(kSegmentedAttrName, b.getUnitAttr())},
               [&](ValueRange pair) -> Value {
                 Value lhs = pair[order.isDescending],
                       rhs = pair[!order.isDescending];
                 if (type.isInteger())
                   return CmpIOp::create(b, CmpIPredicate::sle, lhs, rhs);
                 return CmpFOp::create(b, CmpFPredicate::OLE, lhs, rhs);
               })
          ->getResult(1);
  if (getConstantIntValue(shape[dim]).value_or(INT64_MAX) > kSortSegmentLength)
    permutation = mergeSegments(b, keys, permutation, dim, order.isDescending);
  return permutation;
}

static void legalizeSort(OpView op) {
  GenericBuilder b(op.getOperation());
  unsigned dim = op.getDimension();
  Value permutation =
      buildPermutation(b, op.getOutputs()[0], dim, *op.getSortOrder());
  replaceOp(op.getOperation(),
            llvm::map_to_vector(op.getOutputs(), [&](Value output) {
              return buildPermuted(b, output, permutation, dim);
            }));
}

/// The outputs hold the initial candidates. Equal values are ordered by their
/// indices, so those are sorted first.
static void legalizeTopK(OpView op) {
  GenericBuilder b(op.getOperation());
  unsigned dim = op.getDimension();
  Values candidates(op.getInputs());
  if (candidates.size() == 1)
    candidates.push_back(
        b.createMap(b.getShape(candidates[0]), b.getI32Type(), {},
                    [&](ValueRange, ValueRange index) {
                      return Values{b.convert(index[dim], b.getI32Type())};
                    }));
  for (auto [tensor, output] : llvm::zip_equal(candidates, op.getOutputs()))
    tensor = tensor::ConcatOp::create(b, dim, {tensor, output});
  for (auto [key, order] :
       {std::pair(1, OpView::SortOrder()), std::pair(0, *op.getSortOrder())}) {
    Value permutation = buildPermutation(b, candidates[key], dim, order);
    for (Value &tensor : candidates)
      tensor = buildPermuted(b, tensor, permutation, dim);
  }
  for (auto [tensor, output] : llvm::zip_equal(candidates, op.getOutputs())) {
    MixedSizes shape = b.getShape(output);
    tensor = tensor::ExtractSliceOp::create(
        b, tensor, MixedSizes(shape.size(), b.getIndexAttr(0)), shape,
        MixedSizes(shape.size(), b.getIndexAttr(1)));
  }
  replaceOp(op.getOperation(), candidates);
}

void tilecore::legalizeTmTensorOps(func::FuncOp function) {
  std::optional<Sizes> sizes;
  SmallVector<std::pair<OpView, bool>> ops;
  for (Operation &operation : function.front()) {
    OpView op(&operation);
    // torch-mlir sets `unique_indices` for indices that may repeat, so it is
    // relied on only where ordering the updates would cost a copy.
    if (op)
      ops.emplace_back(
          op, op.isScatter() &&
                  ((op.hasUniqueIndices() &&
                    updatesWrittenArgument(op->getResult(0), function)) ||
                   hasDistinctIndices(op, sizes ? *sizes
                                                : sizes.emplace(function))));
  }
  for (auto [op, isDistinct] : ops) {
    if (op.isScan())
      legalizeScan(op);
    else if (op.isSort())
      legalizeSort(op);
    else if (op.isTopK())
      legalizeTopK(op);
    else
      legalizeScatter(op, isDistinct);
  }
}
