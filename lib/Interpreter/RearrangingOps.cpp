//===- RearrangingOps.cpp - Packing, scans, scatters and sorts of tensors -===//

#include "Arithmetic.h"
#include "Frame.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "tilecore/Dialect/TmTensor.h"

using namespace mlir;
using namespace tilecore::interpreter;
using tilecore::tm_tensor::OpView;

void tilecore::interpreter::forEachIndex(
    ArrayRef<int64_t> shape, function_ref<void(ArrayRef<int64_t>)> visit) {
  Shape index(shape.size());
  for (int64_t count = tilecore::runtime::countElements(shape); count > 0;
       --count) {
    visit(index);
    for (size_t dim = shape.size(); dim-- > 0 && ++index[dim] == shape[dim];)
      index[dim] = 0;
  }
}

static Tensor copyTensor(Operation *op, const Tensor &source) {
  Tensor copy = Tensor::create(source.shape);
  assign(op, copy, source);
  return copy;
}

static bool isInBounds(const Tensor &tensor, ArrayRef<int64_t> index) {
  return llvm::equal(index, tensor.shape, [](int64_t coordinate, int64_t size) {
    return coordinate >= 0 && coordinate < size;
  });
}

static Number &getElement(const Tensor &tensor, ArrayRef<int64_t> index) {
  return tensor.data()[tensor.getOffset(index)];
}

/// Runs a `linalg.pack` or a `linalg.unpack`.
template <typename OpT>
static void runPacking(Frame &frame, OpT op, Value paddingValue) {
  constexpr bool kPacks = std::is_same_v<OpT, linalg::PackOp>;
  if (op->getNumResults() != 1)
    fail(op, "the reference interpreter requires tensors");
  const Tensor &source = frame.getTensor(op.getSource());
  Tensor result =
      Tensor::create(frame.getTensor(op.getDest()).shape,
                     paddingValue ? *frame.getTensor(paddingValue).data()
                                  : Number::undefined());
  const Tensor &packed = kPacks ? result : source,
               &plain = kPacks ? source : result;
  size_t rank = plain.shape.size();
  ArrayRef<int64_t> order = op.getOuterDimsPerm();
  forEachIndex(packed.shape, [&](ArrayRef<int64_t> packedIndex) {
    Shape index(rank);
    for (size_t dim : llvm::seq(rank))
      index[order.empty() ? dim : order[dim]] = packedIndex[dim];
    for (auto [i, dim] : llvm::enumerate(op.getInnerDimsPos()))
      index[dim] = index[dim] * packed.shape[rank + i] + packedIndex[rank + i];
    if (isInBounds(plain, index))
      getElement(result, kPacks ? packedIndex : ArrayRef(index)) =
          getElement(source, kPacks ? ArrayRef(index) : packedIndex);
  });
  frame.set(op->getResult(0), result);
}

static Tensor runBody(const Frame &frame, OpView op, Tensor lhs, Tensor rhs) {
  Frame body(&frame);
  body.setAll(op.getBody().getArguments(), {lhs, rhs});
  body.compute(op.getYieldedValue());
  return body.getTensor(op.getYieldedValue());
}

/// Returns the elements of `tensor` at `index` in `dim`, in its own storage.
static Tensor selectAlong(const Tensor &tensor, unsigned dim, int64_t index) {
  auto otherDims =
      llvm::to_vector(llvm::seq<int64_t>(std::ssize(tensor.shape)));
  llvm::erase(otherDims, dim);
  return tensor.shift(index * tensor.strides[dim]).permute(otherDims);
}

static void runScan(Frame &frame, OpView op) {
  const Tensor &input = frame.getTensor(op.getInputs()[0]);
  Tensor output = Tensor::create(input.shape),
         accumulator = frame.getTensor(op.getOutputs()[1]), previous;
  unsigned dim = op.getDimension();
  for (int64_t i = 0; i < input.shape[dim]; ++i) {
    Tensor slice = selectAlong(output, dim, i);
    if (i == 0)
      previous = op.isInclusive() ? selectAlong(input, dim, 0) : accumulator;
    else
      previous = accumulator =
          runBody(frame, op, previous,
                  selectAlong(input, dim, i - !op.isInclusive()))
              .broadcast(slice.shape);
    assign(op.getOperation(), slice, previous);
  }
  frame.setAll(op->getResults(), {output, accumulator});
}

/// Updates take effect in order. A negative index counts from the end, and
/// updates that are out of bounds are dropped.
static void runScatter(Frame &frame, OpView op) {
  const Tensor &updates = frame.getTensor(op.getInputs()[0]),
               &indices = frame.getTensor(op.getInputs()[1]);
  if (updates.shape[0] != indices.shape[0])
    fail(op.getOperation(), "there are ", updates.shape[0], " updates, but ",
         indices.shape[0], " indices");
  Tensor output =
      copyTensor(op.getOperation(), frame.getTensor(op.getOutputs()[0]));
  forEachIndex(updates.shape, [&](ArrayRef<int64_t> updateIndex) {
    Shape index(output.shape.size() + 1 - updateIndex.size());
    llvm::append_range(index, updateIndex.drop_front());
    for (auto [column, dim] : llvm::enumerate(op.getDimensionMap())) {
      int64_t offset = indices.at(updateIndex[0], int64_t(column)).integer;
      index[dim] += offset < 0 ? offset + output.shape[dim]
                               : std::min(offset, output.shape[dim]);
    }
    if (!isInBounds(output, index))
      return;
    Number &element = getElement(output, index);
    element =
        *runBody(frame, op, Tensor::splat(getElement(updates, updateIndex)),
                 Tensor::splat(element))
             .data();
  });
  frame.set(op->getResult(0), output);
}

/// Returns true if the body of `op` orders the key `a` strictly before `b`. NaN
/// is greater than every number.
static bool precedes(OpView op, OpView::SortOrder order, Number a, Number b) {
  if (order.isDescending)
    std::swap(a, b);
  if (isa<FloatType>(op.getBody().getArgument(0).getType()))
    return a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real));
  return order.isUnsigned ? uint64_t(a.integer) < uint64_t(b.integer)
                          : a.integer < b.integer;
}

/// Inserts each value into its row of the outputs, which is sorted.
static void runTopK(Frame &frame, OpView op) {
  SmallVector<Tensor> inputs = frame.getTensors(op.getInputs());
  Tensor values =
             copyTensor(op.getOperation(), frame.getTensor(op.getOutputs()[0])),
         indices =
             copyTensor(op.getOperation(), frame.getTensor(op.getOutputs()[1]));
  unsigned dim = op.getDimension();
  Shape inputShape = values.shape;
  inputShape[dim] = inputs[0].shape[dim];
  if (indices.shape != values.shape || inputs[0].shape != inputShape ||
      inputs.back().shape != inputShape)
    fail(op.getOperation(),
         "the operands' shapes can differ only in dimension ", dim,
         ", between the inputs and the outputs");
  OpView::SortOrder order = *op.getSortOrder();
  forEachIndex(inputShape, [&](ArrayRef<int64_t> source) {
    Number value = getElement(inputs[0], source),
           index = inputs.size() == 2 ? getElement(inputs[1], source)
                                      : Number::ofInteger(source[dim]);
    Shape slot(source);
    for (slot[dim] = 0; slot[dim] < values.shape[dim]; ++slot[dim]) {
      Number &keptValue = getElement(values, slot),
             &keptIndex = getElement(indices, slot);
      if (precedes(op, order, value, keptValue) ||
          (!precedes(op, order, keptValue, value) &&
           index.integer < keptIndex.integer)) {
        std::swap(value, keptValue);
        std::swap(index, keptIndex);
      }
    }
  });
  frame.setAll(op->getResults(), {values, indices});
}

/// The sort is stable.
static void runSort(Frame &frame, OpView op) {
  SmallVector<Tensor> sources = frame.getTensors(op.getOutputs());
  OpView::SortOrder order = *op.getSortOrder();
  int64_t dim = op.getDimension();
  auto otherDims =
      llvm::to_vector(llvm::seq<int64_t>(std::ssize(sources[0].shape)));
  llvm::erase(otherDims, dim);
  Matrix keys(sources[0], otherDims, dim);
  for (auto [source, result] : llvm::zip_equal(sources, op->getResults())) {
    if (source.shape != sources[0].shape)
      fail(op.getOperation(), "the outputs must have equal shapes");
    Tensor sorted = Tensor::create(source.shape);
    Matrix from(source, otherDims, dim), to(sorted, otherDims, dim);
    for (int64_t row : llvm::seq(std::ssize(keys.rows))) {
      auto columns = llvm::to_vector(llvm::seq(source.shape[dim]));
      llvm::stable_sort(columns, [&](int64_t a, int64_t b) {
        return precedes(op, order, keys.at(row, a), keys.at(row, b));
      });
      for (auto [position, column] : llvm::enumerate(columns))
        to.at(row, int64_t(position)) = from.at(row, column);
    }
    frame.set(result, sorted);
  }
}

bool tilecore::interpreter::runRearrangingOp(Frame &frame, Operation *op) {
  if (auto pack = dyn_cast<linalg::PackOp>(op))
    return runPacking(frame, pack, pack.getPaddingValue()), true;
  if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
    return runPacking(frame, unpack, Value()), true;
  OpView view(op);
  if (!view)
    return false;
  if (std::optional<std::string> error = view.findError())
    fail(op, *error);
  (view.isScan()   ? runScan
   : view.isSort() ? runSort
   : view.isTopK() ? runTopK
                   : runScatter)(frame, view);
  return true;
}
