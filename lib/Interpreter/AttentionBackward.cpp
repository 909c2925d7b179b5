//===- AttentionBackward.cpp - Reference gradients of attention -----------===//

#include "Arithmetic.h"
#include "Attention.h"
#include "Derivatives.h"
#include "Softmax.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

namespace {
class AttentionBackward {
public:
  AttentionBackward(const Frame &frame, AttentionBackwardOp op);

  RuntimeValues run();

private:
  Tensor computeDelta(const QueryRange &rows);
  Tensor computeProbabilities(const QueryRange &rows, const Tensor &scores);
  void backpropagateScoreMod(const QueryRange &rows, const Tensor &unmodified,
                             const KeyMasks &unmasked, Tensor &gradients);
  void addReadGradients(const Frame &scoreMod, tensor::ExtractOp read,
                        const KeyMasks &unmasked,
                        function_ref<Number(int64_t, int64_t)> getTerm);
  void runRows(const QueryRange &rows, const Tensor &keys,
               const Tensor &values);

  const Frame &frame;
  AttentionBackwardOp op;
  AttentionOp forward;
  Attention attention;
  runtime::FloatFormat format, sumFormat;
  SmallVector<Tensor> results;
};
} // namespace

AttentionBackward::AttentionBackward(const Frame &frame, AttentionBackwardOp op)
    : frame(frame), op(op), forward(op.getForward()), attention(frame, forward),
      format(getFormat(cast<FloatType>(getElementTypeOrSelf(op.getOut())))),
      sumFormat(getFormat(Float32Type::get(op.getContext()))) {
  for (Value tensor : op.getDifferentiatedTensors())
    results.push_back(Tensor::create(frame.getTensor(tensor).shape));
}

/// Returns `count` rows of one head of the rank-4 `tensor`, as a matrix.
static Tensor sliceRows(const Tensor &tensor, int64_t batch, int64_t head,
                        int64_t first, int64_t count) {
  Tensor rows =
      tensor.shift(tensor.getOffset({batch, head, first, 0})).permute({2, 3});
  rows.shape[0] = count;
  return rows;
}

static Tensor sliceQueries(const Tensor &tensor, const QueryRange &rows) {
  return sliceRows(tensor, rows.sequence.batch, rows.head,
                   rows.sequence.firstQuery + rows.first, rows.count);
}

static Number readRow(const Tensor &statistic, const QueryRange &rows,
                      int64_t row) {
  return statistic.read({rows.sequence.batch, rows.head,
                         rows.sequence.firstQuery + rows.first + row});
}

static Number negate(Number x) { return Number::ofReal(-x.real, x.error); }

/// Returns a column with each row's `out . out_gradient - lse_gradient`.
Tensor AttentionBackward::computeDelta(const QueryRange &rows) {
  Tensor out = sliceQueries(frame.getTensor(op.getOut()), rows);
  Tensor gradient = sliceQueries(frame.getTensor(op.getOutGradient()), rows);
  Tensor delta = Tensor::create({rows.count, 1});
  for (int64_t i = 0; i < rows.count; ++i) {
    Number &sum = delta.at(i, 0);
    for (int64_t d = 0; d < out.shape[1]; ++d)
      sum = sum + out.at(i, d) * gradient.at(i, d);
    if (Value lseGradient = op.getLseGradient())
      sum = sum + negate(readRow(frame.getTensor(lseGradient), rows, i));
  }
  return delta;
}

void AttentionBackward::addReadGradients(
    const Frame &scoreMod, tensor::ExtractOp read, const KeyMasks &unmasked,
    function_ref<Number(int64_t, int64_t)> getTerm) {
  SmallVector<Tensor> indices;
  for (unsigned dim : llvm::seq<unsigned>(read.getIndices().size()))
    indices.push_back(resolveIndex(scoreMod, read, dim, unmasked));
  for (auto [tensor, result] :
       llvm::zip_equal(op.getCaptured(),
                       ArrayRef(results).take_back(op.getCaptured().size()))) {
    if (tensor != read.getTensor())
      continue;
    for (int64_t i = 0; i < std::ssize(unmasked); ++i)
      for (int64_t j : unmasked[i].set_bits()) {
        Shape coordinates;
        for (auto [index, size] : llvm::zip_equal(indices, result.shape)) {
          // An index that depends on a score may be uncertain.
          if (index.at(i, j).error != 0)
            llvm::fill(*result.storage, Number::undefined());
          coordinates.push_back(
              std::clamp<int64_t>(index.at(i, j).integer, 0, size - 1));
        }
        Number &sum = result.data()[result.getOffset(coordinates)];
        sum = sum + getTerm(i, j);
      }
  }
}

/// Turns `gradients` into those of the argument of the `score_mod`, and adds
/// the gradients of its reads to the results.
void AttentionBackward::backpropagateScoreMod(const QueryRange &rows,
                                              const Tensor &unmodified,
                                              const KeyMasks &unmasked,
                                              Tensor &gradients) {
  Region &region = forward.getScoreMod();
  Frame inner(&frame);
  Derivatives derivatives =
      differentiate(inner, region, unmodified, [&](const Tensor &scores) {
        attention.runRegion(inner, region, rows, unmasked, {scores});
      });
  auto getTerm = [&](Value value, int64_t i, int64_t j) {
    return unmasked[i][j] && derivatives.contains(value)
               ? gradients.at(i, j) * derivatives.at(value).at(i, j)
               : Number();
  };
  for (auto read : region.getOps<tensor::ExtractOp>())
    addReadGradients(inner, read, unmasked,
                     [&](int64_t i, int64_t j) { return getTerm(read, i, j); });
  for (int64_t i = 0; i < rows.count; ++i)
    for (int64_t j = 0; j < rows.sequence.keyCount; ++j)
      gradients.at(i, j) = getTerm(region.getArgument(0), i, j);
}

/// Returns the probabilities of `scores`, and in a last column the sink's.
Tensor AttentionBackward::computeProbabilities(const QueryRange &rows,
                                               const Tensor &scores) {
  int64_t keyCount = scores.shape[1];
  Tensor probabilities = Tensor::create({rows.count, keyCount + 1});
  Number sink = forward.getSinks()
                    ? frame.getTensor(forward.getSinks()).read({rows.head})
                    : Number::ofReal(-kInfinity);
  for (int64_t i = 0; i < rows.count; ++i) {
    Number lse = readRow(frame.getTensor(op.getLse()), rows, i);
    Number sum = Number::ofReal(0);
    for (int64_t j = 0; j <= keyCount; ++j) {
      probabilities.at(i, j) =
          getProbability(j < keyCount ? scores.at(i, j) : sink, lse);
      sum = sum + probabilities.at(i, j);
    }
    if (std::abs(lse.real) <= kMaxExactLse || !(sum.real > 0))
      continue;
    double minSum = std::max(sum.real - sum.error, 0.0);
    Number inverse = Number::ofReal(1 / sum.real, 1 / minSum - 1 / sum.real);
    for (int64_t j = 0; j <= keyCount; ++j)
      probabilities.at(i, j) = probabilities.at(i, j) * inverse;
  }
  return probabilities;
}

void AttentionBackward::runRows(const QueryRange &rows, const Tensor &keys,
                                const Tensor &values) {
  const Sequence &sequence = rows.sequence;
  Tensor delta = computeDelta(rows);
  Tensor scores = sequence.keyCount == 0
                      ? Tensor::create({rows.count, 0})
                      : attention.computeMaskedScores(rows, keys);
  Tensor probabilities = computeProbabilities(rows, scores);
  for (int64_t i = 0; forward.getSinks() && i < rows.count; ++i) {
    Number &sum = results[3].data()[rows.head];
    sum = sum + probabilities.at(i, sequence.keyCount) * negate(delta.at(i, 0));
  }
  if (sequence.keyCount == 0)
    return;

  Tensor unmodified = attention.computeScores(rows, keys);
  Tensor outGradient = sliceQueries(frame.getTensor(op.getOutGradient()), rows);
  Tensor weights = Tensor::create(scores.shape);
  Tensor gradients = Tensor::create(scores.shape);
  multiplyAccumulate(outGradient, values.permute({1, 0}), gradients, gradients,
                     sumFormat);
  KeyMasks unmasked(rows.count, llvm::BitVector(sequence.keyCount));
  for (int64_t i = 0; i < rows.count; ++i)
    for (int64_t j = 0; j < sequence.keyCount; ++j) {
      unmasked[i][j] = scores.at(i, j).real != -kInfinity;
      Number probability = probabilities.at(i, j);
      Number factor = Number::ofReal(attention.getDropoutFactor(rows, i, j));
      weights.at(i, j) = addRoundingError(probability, format) * factor;
      gradients.at(i, j) =
          probability * (gradients.at(i, j) * factor + negate(delta.at(i, 0)));
    }
  if (!forward.getScoreMod().empty())
    backpropagateScoreMod(rows, unmodified, unmasked, gradients);
  FloatAttr cap = forward.getSoftcapAttr();
  for (auto [gradient, score] :
       llvm::zip_equal(*gradients.storage, *unmodified.storage)) {
    if (cap) {
      Number tanh = score * Number::ofReal(1 / cap.getValueAsDouble());
      gradient = gradient * (Number::ofReal(1) + negate(tanh * tanh));
    }
    gradient = addRoundingError(gradient, format) *
               Number::ofReal(forward.getScoreScale());
  }

  Tensor qGradient = sliceQueries(results[0], rows);
  multiplyAccumulate(gradients, keys, qGradient, qGradient, sumFormat);
  int64_t groupSize = results[0].shape[1] / results[1].shape[1];
  auto addToKeys = [&](const Tensor &result, const Tensor &lhs,
                       const Tensor &rhs) {
    Tensor sum = sliceRows(result, sequence.batch, rows.head / groupSize,
                           sequence.firstKey, sequence.keyCount);
    multiplyAccumulate(lhs.permute({1, 0}), rhs, sum, sum, sumFormat);
  };
  addToKeys(results[1], gradients,
            sliceQueries(frame.getTensor(forward.getQ()), rows));
  addToKeys(results[2], weights, outGradient);
}

RuntimeValues AttentionBackward::run() {
  ArrayRef<int64_t> rowShape = ArrayRef(results[0].shape).drop_back();
  for (Value operand : op->getOperands().drop_back(op.getCaptured().size()))
    if (const Shape &shape = frame.getTensor(operand).shape;
        ArrayRef(shape).take_front(3) != rowShape)
      fail(op, "an operand has the shape ", runtime::join(shape, "x"),
           ", but 'q' has ", runtime::join(results[0].shape, "x"));
  attention.forEachQueryRange(
      [&](const QueryRange &rows, const Tensor &keys, const Tensor &values) {
        runRows(rows, keys, values);
      });
  for (const Tensor &result : ArrayRef(results).take_front(3))
    for (Number &element : *result.storage)
      element = addRoundingError(element, format);
  return {results.begin(), results.end()};
}

bool tilecore::interpreter::runAttentionBackwardOp(Frame &frame,
                                                   Operation *op) {
  auto backward = dyn_cast<AttentionBackwardOp>(op);
  if (backward)
    frame.setAll(op->getResults(), AttentionBackward(frame, backward).run());
  return backward;
}
