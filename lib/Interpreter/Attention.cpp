//===- Attention.cpp - Reference implementation of attention --------------===//
//
// Computes all scores of a query, and then their softmax. Nothing here
// is online, tiled or split.
//
//===----------------------------------------------------------------------===//

#include "Attention.h"
#include "Arithmetic.h"
#include "Softmax.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

Attention::Attention(const Frame &frame, AttentionOp op)
    : frame(frame), op(op), q(frame.getTensor(op.getQ())),
      out(Tensor::create(
          {q.shape[0], q.shape[1], q.shape[2], op.getValueHeadDim()},
          Number::undefined())),
      lse(Tensor::create(ArrayRef(q.shape).drop_back(), Number::undefined())) {}

void Attention::checkShapes() {
  const Shape &k = getShape(op.getK());
  auto require = [&](bool condition, const auto &...messageParts) {
    if (!condition)
      fail(op, messageParts...);
  };
  auto requireRows = [&](const char *name, Value operand, int64_t rowCount) {
    if (operand && getShape(operand)[0] != rowCount)
      fail(op, "dimension 0 of '", name, "' must be ", rowCount, ", but is ",
           getShape(operand)[0]);
  };
  require(ArrayRef(k).drop_back() == ArrayRef(getShape(op.getV())).drop_back(),
          "'k' and 'v' must have the same first three sizes, but have ",
          runtime::join(k, "x"), " and ",
          runtime::join(getShape(op.getV()), "x"));
  require(k[1] > 0 ? q.shape[1] % k[1] == 0 : q.shape[1] == 0,
          "the head count of 'q' (", q.shape[1],
          ") must be a multiple of that of 'k' (", k[1], ")");
  requireRows("sinks", op.getSinks(), q.shape[1]);
  requireRows("dropout_seed", op.getDropoutSeed(), 1);
  int64_t sequenceCount = q.shape[0];
  if (op.getQOffsets()) {
    requireRows("q", op.getQ(), 1);
    sequenceCount = getShape(op.getQOffsets())[0] - 1;
  }
  requireRows("kv_offsets", op.getKvOffsets(), sequenceCount + 1);
  requireRows("kv_lengths", op.getKvLengths(), sequenceCount);
  if (op.getPageTable())
    requireRows("page_table", op.getPageTable(), sequenceCount);
  else
    requireRows("k", op.getK(), op.getKvOffsets() ? 1 : sequenceCount);
  for (Value scale : {op.getQScale(), op.getKScale(), op.getVScale()})
    if (scale)
      require(
          llvm::is_contained({int64_t{1}, sequenceCount}, getShape(scale)[0]) &&
              llvm::is_contained({int64_t{1}, k[1]}, getShape(scale)[1]),
          "a scale must broadcast to ", sequenceCount, "x", k[1], ", but is ",
          runtime::join(getShape(scale), "x"));
}

/// Returns the first row and the length of variable-length sequence `index`.
std::pair<int64_t, int64_t> Attention::getRange(Value offsets, int64_t index,
                                                int64_t rows) {
  int64_t begin = readInteger(offsets, {index}),
          end = readInteger(offsets, {index + 1});
  if (begin < 0 || end < begin || end > rows)
    fail(op, "sequence ", index, " has rows ", begin, " up to ", end, ", of ",
         rows);
  return {begin, end - begin};
}

SmallVector<Sequence> Attention::getSequences() {
  SmallVector<Sequence> sequences;
  Value offsets = op.getQOffsets();
  int64_t capacity = getKeyCapacity();
  for (int64_t s = 0; s < (offsets ? getShape(offsets)[0] - 1 : q.shape[0]);
       ++s) {
    Sequence sequence{s, offsets ? 0 : s, 0, q.shape[2], 0, capacity};
    if (offsets)
      std::tie(sequence.firstQuery, sequence.queryCount) =
          getRange(offsets, s, q.shape[2]);
    if (op.getKvOffsets())
      std::tie(sequence.firstKey, sequence.keyCount) =
          getRange(op.getKvOffsets(), s, capacity);
    if (op.getKvLengths()) {
      int64_t length = readInteger(op.getKvLengths(), {s});
      if ((length < 0 || length > capacity) && q.size() != 0)
        fail(op, "kv_lengths has the length ", length, ", for a capacity of ",
             capacity, " keys");
      sequence.keyCount = std::clamp<int64_t>(length, 0, capacity);
    }
    sequences.push_back(sequence);
  }
  if (!offsets)
    return sequences;
  // Queries outside every sequence have no keys.
  int64_t begin = 0, end = 0;
  if (!sequences.empty()) {
    begin = sequences.front().firstQuery;
    end = sequences.back().firstQuery + sequences.back().queryCount;
  }
  sequences.append({{.queryCount = begin},
                    {.firstQuery = end, .queryCount = q.shape[2] - end}});
  return sequences;
}

/// Multiplies `tensor` by the element of `scale`, if that is not null.
void Attention::applyScale(Tensor &tensor, Value scale,
                           const Sequence &sequence, int64_t keyHead) {
  if (!scale || tensor.size() == 0)
    return;
  Number factor =
      frame.getTensor(scale).read({getShape(scale)[0] == 1 ? 0 : sequence.index,
                                   getShape(scale)[1] == 1 ? 0 : keyHead});
  factor.error += 0x1p-23 * std::abs(factor.real);
  for (Number &element : *tensor.storage)
    element = element * factor;
}

/// Returns the rows of `source` (`k` or `v`) for `sequence` and the KV head
/// `head`.
Tensor Attention::collectKeys(Value source, const Sequence &sequence,
                              int64_t head) {
  const Tensor &cache = frame.getTensor(source);
  Tensor rows = Tensor::create({sequence.keyCount, cache.shape[3]});
  for (int64_t j = 0; j < sequence.keyCount; ++j) {
    int64_t page = op.getKvOffsets() ? 0 : sequence.index,
            row = sequence.firstKey + j;
    if (op.getPageTable()) {
      page = readInteger(op.getPageTable(), {page, j / cache.shape[2]});
      row = j % cache.shape[2];
    }
    for (int64_t d = 0; d < rows.shape[1]; ++d)
      rows.at(j, d) = cache.read({page, head, row, d});
  }
  return rows;
}

Tensor interpreter::resolveIndex(const Frame &frame, tensor::ExtractOp read,
                                 unsigned dim, const KeyMasks &unmasked) {
  int64_t size = frame.getTensor(read.getTensor()).shape[dim];
  Shape shape{std::ssize(unmasked), unmasked.front().size()};
  Tensor indices = frame.getTensor(read.getIndices()[dim]).broadcast(shape);
  Tensor resolved = Tensor::create(shape);
  for (int64_t i = 0; i < shape[0]; ++i)
    for (int64_t j = 0; j < shape[1]; ++j) {
      Number index = indices.at(i, j);
      if (unmasked[i][j] && index.error == 0 &&
          (index.integer < -size || index.integer >= size))
        fail(read, "the index ", index.integer,
             " is out of range for dimension ", dim, " of size ", size);
      index.integer += index.integer < 0 ? size : 0;
      resolved.at(i, j) = index;
    }
  return resolved;
}

Tensor Attention::runRegion(Frame &inner, Region &region,
                            const QueryRange &rows, const KeyMasks &unmasked,
                            RuntimeValues arguments) {
  Shape shape{rows.count, rows.sequence.keyCount};
  arguments.append(
      {makeInteger(rows.sequence.index), makeInteger(rows.head),
       Tensor::iota(rows.count, rows.first).permute({0, -1}).broadcast(shape),
       Tensor::iota(shape[1]).permute({-1, 0}).broadcast(shape)});
  inner.setAll(region.getArguments(), arguments);
  for (Operation &nested : region.front().without_terminator()) {
    auto read = dyn_cast<tensor::ExtractOp>(nested);
    if (!read) {
      llvm::for_each(nested.getResults(), [&](Value x) { inner.compute(x); });
      continue;
    }
    SmallVector<Tensor> indices;
    for (unsigned dim : llvm::seq<unsigned>(read.getIndices().size()))
      indices.push_back(resolveIndex(inner, read, dim, unmasked));
    inner.set(read, gatherElements(inner.getTensor(read.getTensor()), indices));
  }
  return inner.getTensor(region.front().getTerminator()->getOperand(0))
      .broadcast(shape);
}

static Number applySoftcap(Number score, double cap) {
  double capped = cap * std::tanh(score.real / cap);
  if (std::isnan(capped))
    return Number::ofReal(capped, score.error);
  return Number::ofReal(capped, score.error +
                                    kApproximateTanhError * std::abs(capped) +
                                    0x1p-20 * cap);
}

Tensor Attention::computeScores(const QueryRange &rows, const Tensor &keys) {
  const Sequence &sequence = rows.sequence;
  Tensor queries = q.shift(q.getOffset({sequence.batch, rows.head,
                                        sequence.firstQuery + rows.first, 0}))
                       .permute({2, 3});
  queries.shape[0] = rows.count;
  Tensor scores = Tensor::create({rows.count, sequence.keyCount});
  multiplyAccumulate(queries, keys.permute({1, 0}), scores, scores,
                     MatmulTypes{getElementTypeOrSelf(op.getQ()),
                                 getElementTypeOrSelf(op.getK()),
                                 Float32Type::get(op.getContext()),
                                 frame.errorModel});
  for (Value factor : {op.getQScale(), op.getKScale()})
    applyScale(scores, factor, sequence,
               rows.head / (q.shape[1] / getShape(op.getK())[1]));

  double scale = op.getScoreScale();
  FloatAttr cap = op.getSoftcapAttr();
  for (Number &score : *scores.storage) {
    score = score * Number::ofReal(scale, 0x1p-23 * std::abs(scale));
    if (cap)
      score = applySoftcap(score, cap.getValueAsDouble());
  }
  return scores;
}

/// Returns the keys that `query` attends to under `causal`, `window` and the
/// block-sparse mask.
llvm::BitVector Attention::getUnmaskedKeys(const QueryRange &rows,
                                           int64_t query) {
  const Sequence &sequence = rows.sequence;
  auto makeRange = [&](int64_t begin, int64_t end) {
    llvm::BitVector range(sequence.keyCount);
    return range.set(std::clamp<int64_t>(begin, 0, sequence.keyCount),
                     std::clamp<int64_t>(end, 0, sequence.keyCount));
  };
  int64_t end = sequence.keyCount;
  if (op.getCausal())
    end += query + 1 - sequence.queryCount;
  auto window = static_cast<int64_t>(std::min<uint64_t>(
      op.getWindow().value_or(sequence.keyCount), sequence.keyCount));
  llvm::BitVector unmasked = makeRange(end - window, end);
  if (!op.getBlockSize())
    return unmasked;

  ArrayRef<int64_t> block = *op.getBlockSize();
  auto getListCoordinates = [&](Value list) {
    return Shape{getShape(list)[0] == 1 ? 0 : sequence.index,
                 getShape(list)[1] == 1 ? 0 : rows.head, query / block[0]};
  };
  int64_t count =
      readInteger(op.getBlockCounts(), getListCoordinates(op.getBlockCounts()));
  if (count < 0 || count > getShape(op.getBlockIndices())[3])
    fail(op, "block_counts has the count ", count, ", for lists of length ",
         getShape(op.getBlockIndices())[3]);
  llvm::BitVector listedKeys(sequence.keyCount);
  for (int64_t i = 0; i < count; ++i) {
    Shape coordinates = getListCoordinates(op.getBlockIndices());
    coordinates.push_back(i);
    int64_t index = readInteger(op.getBlockIndices(), coordinates);
    if (index < 0 || index * block[1] >= getKeyCapacity())
      fail(op, "block_indices lists block ", index, ", which is out of range");
    llvm::BitVector keys = makeRange(index * block[1], (index + 1) * block[1]);
    if (listedKeys.anyCommon(keys))
      fail(op, "block_indices lists block ", index, " twice");
    listedKeys |= keys;
  }
  return unmasked &= listedKeys;
}

void Attention::checkPages(const Sequence &sequence,
                           const llvm::BitVector &unmasked) {
  const Shape &k = getShape(op.getK());
  for (int64_t key : unmasked.set_bits())
    if (int64_t page =
            readInteger(op.getPageTable(), {sequence.index, key / k[2]});
        page < 0 || page >= k[0])
      fail(op, "page_table has the page ", page, ", but k has ", k[0]);
}

Tensor Attention::computeMaskedScores(const QueryRange &rows,
                                      const Tensor &keys) {
  Tensor scores = computeScores(rows, keys);
  KeyMasks unmasked;
  for (int64_t i = 0; i < rows.count; ++i)
    unmasked.push_back(getUnmaskedKeys(rows, rows.first + i));
  Frame maskFrame(&frame), scoreFrame(&frame);
  Tensor mask = op.getMaskMod().empty()
                    ? makeInteger(-1).broadcast(scores.shape)
                    : runRegion(maskFrame, op.getMaskMod(), rows, unmasked, {});
  for (auto [i, rowMask] : llvm::enumerate(unmasked)) {
    for (int64_t j = 0; j < rows.sequence.keyCount; ++j)
      if (Number bit = mask.at(int64_t(i), j); bit.error == 0 && !bit.integer)
        rowMask.reset(j);
    if (op.getPageTable())
      checkPages(rows.sequence, rowMask);
  }
  // The result may be a broadcast, whose elements cannot be masked one by one.
  if (!op.getScoreMod().empty())
    scores = runRegion(scoreFrame, op.getScoreMod(), rows, unmasked, {scores})
                 .makeDense();
  for (int64_t i = 0; i < rows.count; ++i)
    for (int64_t j = 0; j < rows.sequence.keyCount; ++j) {
      if (!unmasked[i][j])
        scores.at(i, j) = Number::ofReal(-kInfinity);
      else if (mask.at(i, j).error > 0)
        scores.at(i, j) = Number::undefined();
    }
  return scores;
}

double Attention::getDropoutFactor(const QueryRange &rows, int64_t row,
                                   int64_t key) {
  if (!op.getDropoutSeed())
    return 1;
  auto state = uint64_t(readInteger(op.getDropoutSeed(), {0}));
  for (int64_t index : {rows.sequence.index, rows.head}) {
    state += uint64_t(index + 1) * 0x9E3779B97F4A7C15;
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
    state = (state ^ state >> 27) * 0x94D049BB133111EB;
    state ^= state >> 31;
  }
  auto mix = [](uint32_t x) {
    x *= 0x7FEB352DU;
    return (x ^ x >> 15) * 0x846CA68BU;
  };
  uint32_t sum = 0;
  for (uint64_t index : {state + rows.first + row, (state >> 32) + key})
    sum += mix(index) ^ mix(index) >> 16;
  double probability = op.getDropoutAttr().getValueAsDouble();
  return mix(sum) >= std::floor(0x1p32 * probability) ? 1 / (1 - probability)
                                                      : 0;
}

/// Sets `out` to one row's result, and returns its log-sum-exp.
static Number computeOutputRow(ArrayRef<Number> scores, Number sink,
                               const Tensor &values,
                               function_ref<double(int64_t)> getDropoutFactor,
                               const runtime::FloatFormat &format,
                               MutableArrayRef<Number> out) {
  Number maxScore = sink;
  for (Number score : scores)
    maxScore = getMax(maxScore, score);
  if (std::isinf(maxScore.error))
    return Number::undefined();
  // Any offset that a kernel subtracts from all the scores cancels out.
  maxScore.error = 0;

  struct Column {
    double sum = 0, error = 0, roundingErrors = 0, squaredRoundingErrors = 0;
  };
  std::vector<Column> columns(out.size());
  Number total = getProbability(sink, maxScore);
  auto keys = static_cast<double>(scores.size());
  double randomError = 0x1p-23 * std::sqrt(keys), bias = 0x1p-25 * (keys + 4);
  for (int64_t j = 0; j < std::ssize(scores); ++j) {
    if (scores[j].real == -kInfinity)
      continue;
    Number probability = getProbability(scores[j], maxScore);
    probability.error += randomError * probability.real;
    total = Number::ofReal(total.real + probability.real,
                           total.error + probability.error);
    double factor = getDropoutFactor(j);
    double roundingError =
        addRoundingError(Number::ofReal(probability.real), format).error *
        factor;
    probability =
        Number::ofReal(probability.real * factor, probability.error * factor);
    for (auto [column, value] :
         llvm::zip(columns, ArrayRef(&values.at(j, 0), out.size()))) {
      double magnitude = std::abs(value.real);
      column.sum += probability.real * value.real;
      column.error +=
          probability.error * magnitude + probability.real * value.error;
      column.roundingErrors += roundingError * magnitude;
      column.squaredRoundingErrors +=
          roundingError * magnitude * roundingError * magnitude;
    }
  }

  // The rounding errors of the probabilities have random signs: four times
  // their norm is seven standard deviations. Equal probabilities round
  // identically, which scales the sum.
  double unitRoundoff = std::ldexp(1, -format.fractionBits - 1);
  Number normalizer = getNormalizer(total);
  for (auto [column, result] : llvm::zip(columns, out)) {
    double error = column.error + bias * std::abs(column.sum) +
                   std::min(column.roundingErrors,
                            4 * std::sqrt(column.squaredRoundingErrors) +
                                unitRoundoff * std::abs(column.sum));
    result = addRoundingError(Number::ofReal(column.sum, error) * normalizer,
                              format);
  }
  return getLogSumExp(maxScore, total);
}

void Attention::runRows(const QueryRange &rows, const Tensor &keys,
                        const Tensor &values) {
  const Sequence &sequence = rows.sequence;
  Tensor scores = sequence.keyCount > 0 ? computeMaskedScores(rows, keys)
                                        : Tensor::create({rows.count, 0});
  Number sink = op.getSinks() ? frame.getTensor(op.getSinks()).read({rows.head})
                              : Number::ofReal(-kInfinity);
  runtime::FloatFormat format =
      getFormat(cast<FloatType>(op.getOut().getType().getElementType()));
  int64_t headDim = op.getValueHeadDim();
  int64_t first = lse.getOffset(
      {sequence.batch, rows.head, sequence.firstQuery + rows.first});
  forEachRange(
      rows.count, 1 + (1 << 20) / (values.size() + 1),
      [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          lse.data()[first + i] = computeOutputRow(
              ArrayRef(scores.data() + i * sequence.keyCount,
                       sequence.keyCount),
              sink, values,
              [&](int64_t key) { return getDropoutFactor(rows, i, key); },
              format,
              MutableArrayRef(out.data() + (first + i) * headDim, headDim));
      });
  if (!op->hasAttr("tile.nan_for_masked_rows") || sequence.keyCount == 0)
    return;
  for (int64_t row : llvm::seq(first, first + rows.count))
    if (lse.data()[row].real == -kInfinity)
      std::fill_n(out.data() + row * headDim, headDim, Number::ofReal(NAN));
}

void Attention::forEachQueryRange(
    function_ref<void(const QueryRange &, const Tensor &, const Tensor &)>
        visit) {
  // Bounds the memory of the scores.
  constexpr int64_t kQueriesPerStep = 256;
  checkShapes();
  int64_t heads = q.shape[1], keyHeads = getShape(op.getK())[1];
  for (const Sequence &sequence : getSequences())
    for (int64_t head = 0; head < heads; ++head) {
      int64_t keyHead = head / (heads / keyHeads);
      Tensor keys = collectKeys(op.getK(), sequence, keyHead),
             values = collectKeys(op.getV(), sequence, keyHead);
      applyScale(values, op.getVScale(), sequence, keyHead);
      for (int64_t first = 0; first < sequence.queryCount;
           first += kQueriesPerStep)
        visit({sequence, head, first,
               std::min(kQueriesPerStep, sequence.queryCount - first)},
              keys, values);
    }
}

RuntimeValues Attention::run() {
  forEachQueryRange(std::bind_front(&Attention::runRows, this));
  return op.getLse() ? RuntimeValues{out, lse} : RuntimeValues{out};
}

bool tilecore::interpreter::runAttentionOp(Frame &frame, Operation *op) {
  auto attention = dyn_cast<AttentionOp>(op);
  if (attention)
    frame.setAll(op->getResults(), Attention(frame, attention).run());
  return attention;
}
