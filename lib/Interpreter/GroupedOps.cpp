//===- GroupedOps.cpp - Reference semantics of grouped matmuls ------------===//

#include "GroupedOps.h"
#include "Arithmetic.h"
#include "Scaling.h"
#include "Softmax.h"
#include "tilecore/Dialect/GroupedOps.h"

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

static void checkShape(const Frame &frame, Operation *op, StringRef name,
                       Value tensor, const Shape &expected) {
  if (tensor && frame.getTensor(tensor).shape != expected)
    fail(op, name.str(), " must have the shape ", runtime::join(expected, "x"),
         ", not ", runtime::join(frame.getTensor(tensor).shape, "x"));
}

/// Returns the entries of `offsets`, which must divide `rowCount` rows.
static Shape readOffsets(const Frame &frame, Operation *op, Value offsets,
                         int64_t rowCount) {
  const Tensor &tensor = frame.getTensor(offsets);
  Shape entries;
  for (int64_t index : llvm::seq(tensor.shape[0]))
    entries.push_back(tensor.read({index}).integer);
  if (entries.empty() || entries.front() < 0 || entries.back() > rowCount ||
      !llvm::is_sorted(entries))
    fail(op, "offsets must ascend from at least 0 to at most ", rowCount);
  return entries;
}

/// Returns the entries from `first` up to `end` of the operand `name`, or those
/// numbers themselves if `indices` is null. Each must be below `limit`.
static Shape readIndices(const Frame &frame, Operation *op, StringRef name,
                         Value indices, int64_t first, int64_t end,
                         int64_t limit) {
  Shape entries;
  for (int64_t row = first; row < end; ++row) {
    entries.push_back(indices ? frame.getTensor(indices).read({row}).integer
                              : row);
    if (entries.back() < 0 || entries.back() >= limit)
      fail(op, name.str(), " has the index ", entries.back(),
           ", which is not in [0, ", limit, ")");
  }
  return entries;
}

static Matrix selectRows(const Tensor &tensor, ArrayRef<int64_t> rows) {
  Matrix matrix(tensor);
  matrix.rows.clear();
  for (int64_t row : rows)
    matrix.rows.push_back(row * tensor.strides[0]);
  return matrix;
}

/// Applies the `alpha` and the `bias` of `group` to its rows, `products`.
static void applyAlphaAndBias(const Frame &frame, GroupedMatmulOp op,
                              int64_t group, const Matrix &products) {
  for (int64_t i : llvm::seq(std::ssize(products.rows))) {
    for (int64_t j : llvm::seq(std::ssize(products.columns))) {
      Number &value = products.at(i, j);
      if (op.getAlpha())
        value = value * frame.getTensor(op.getAlpha()).read({group});
      if (op.getBias())
        value = value + frame.getTensor(op.getBias()).read({group, j});
    }
  }
}

static Tensor runGroupedMatmul(const Frame &frame, GroupedMatmulOp op) {
  OwningOpRef<Operation *> batched = op.createBatchedMatmul();
  ScaledMatmulLike matmul(*batched);
  int64_t kExtent = 0;
  try {
    kExtent = checkScaledShapes(frame, matmul);
  } catch (const Failure &failure) {
    fail(op, failure.message);
  }
  Tensor a = decodeOperand(frame, matmul, 0, 0, kExtent);
  int64_t groupCount = frame.getTensor(op.getB()).shape[0],
          n = frame.getTensor(op.getB()).shape[1],
          m = (op.getGather() ? frame.getTensor(op.getGather()) : a).shape[0];
  checkShape(frame, op, "offsets", op.getOffsets(), {groupCount + 1});
  checkShape(frame, op, "scatter", op.getScatter(), {m});
  checkShape(frame, op, "alpha", op.getAlpha(), {groupCount});
  checkShape(frame, op, "bias", op.getBias(), {groupCount, n});
  Shape offsets = readOffsets(frame, op, op.getOffsets(), m);
  Shape destinations =
      readIndices(frame, op, "scatter", op.getScatter(), 0, m, m);
  if (DenseSet<int64_t>(llvm::from_range, destinations).size() !=
      destinations.size())
    fail(op, "scatter must be a permutation of the rows");

  Tensor result = Tensor::create({m, n});
  for (int64_t group : llvm::seq(groupCount)) {
    int64_t first = offsets[group], end = offsets[group + 1];
    if (first == end)
      continue;
    Shape sources = readIndices(frame, op, "gather", op.getGather(), first, end,
                                a.shape[0]);
    Tensor b = decodeOperand(frame, matmul, 1, group, kExtent);
    Matrix products =
        selectRows(result, ArrayRef(destinations).slice(first, end - first));
    multiplyAccumulate(selectRows(a, sources), b.permute({1, 0}), products,
                       products, getMatmulTypes(frame, matmul));
    applyAlphaAndBias(frame, op, group, products);
  }
  return result;
}

static Tensor runGroupedKMatmul(const Frame &frame, GroupedKMatmulOp op) {
  const Tensor &a = frame.getTensor(op.getA()), &b = frame.getTensor(op.getB());
  int64_t k = frame.getTensor(op.getRowSource(0)).shape[0];
  if (int64_t other = frame.getTensor(op.getRowSource(1)).shape[0]; other != k)
    fail(op, "a and b must have the same K extent, but have ", k, " and ",
         other);
  Shape offsets = readOffsets(frame, op, op.getOffsets(), k);
  Tensor result =
      Tensor::create({std::ssize(offsets) - 1, a.shape[1], b.shape[1]});
  Type element = getElementTypeOrSelf(op.getA());
  for (int64_t group : llvm::seq(result.shape[0])) {
    auto getRows = [&](const Tensor &operand, StringRef name, Value gather) {
      return selectRows(operand,
                        readIndices(frame, op, name, gather, offsets[group],
                                    offsets[group + 1], operand.shape[0]));
    };
    Matrix lhs = getRows(a, "a_gather", op.getAGather());
    std::swap(lhs.rows, lhs.columns);
    Tensor matrix = result.shift(group * result.strides[0]).permute({1, 2});
    multiplyAccumulate(
        lhs, getRows(b, "b_gather", op.getBGather()), matrix, matrix,
        {element, element, op.getType().getElementType(), frame.errorModel});
  }
  return result;
}

bool interpreter::runGroupedOp(Frame &frame, Operation *op) {
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op))
    frame.set(matmul, runGroupedMatmul(frame, matmul));
  else if (auto reduction = dyn_cast<GroupedKMatmulOp>(op))
    frame.set(reduction, runGroupedKMatmul(frame, reduction));
  return isGroupedMatmul(op);
}
