//===- TensorOps.cpp - The ops of tensor and linalg -----------------------===//

#include "Arithmetic.h"
#include "Frame.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace tilecore::interpreter;
namespace runtime = tilecore::runtime;

static Tensor reshape(Operation *op, const Tensor &source,
                      ArrayRef<int64_t> shape) {
  if (source.size() != runtime::countElements(shape))
    fail(op, "cannot reshape ", runtime::join(source.shape, "x"), " to ",
         runtime::join(shape, "x"));
  return source.reshape(shape);
}

static Tensor collapseShape(tensor::CollapseShapeOp op, const Tensor &source) {
  Shape shape;
  for (ArrayRef<int64_t> dims : op.getReassociationIndices())
    shape.push_back(source.permute(dims).size());
  return reshape(op, source, shape);
}

static void runCall(Frame &frame, func::CallOp op) {
  constexpr int kMaxCallDepth = 64;
  static thread_local int callDepth = 0;
  llvm::SaveAndRestore depthGuard(callDepth, callDepth + 1);
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      op, op.getCalleeAttr());
  if (!callee || callee.isExternal() || callDepth > kMaxCallDepth)
    fail(op, "the callee must have a body, and be nested in at most ",
         kMaxCallDepth, " calls");
  frame.setAll(
      op.getResults(),
      Frame(&frame).run(callee.getBody(), frame.getAll(op.getOperands())));
}

/// Returns true if `op` changes only the signedness of integers.
static bool isSignednessCast(Operation *op) {
  if (!isa<UnrealizedConversionCastOp, tensor::BitcastOp>(op) ||
      op->getNumOperands() != 1 || op->getNumResults() != 1)
    return false;
  auto from = dyn_cast<IntegerType>(getElementTypeOrSelf(op->getOperand(0)));
  return from &&
         getElementTypeOrSelf(op->getResult(0)).isInteger(from.getWidth());
}

bool tilecore::interpreter::runTensorOp(Frame &frame, Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return runCall(frame, call), true;
  if (isSignednessCast(op))
    return frame.setAll(op->getResults(), frame.getAll(op->getOperands())),
           true;
  auto source = [&]() -> const Tensor & {
    return frame.getTensor(op->getOperand(0));
  };
  auto resolve = [&](ArrayRef<int64_t> shape, ValueRange sizes) {
    return resolveShape(op, shape, frame.getIntegers(sizes));
  };
  std::optional<Tensor> result =
      TypeSwitch<Operation *, std::optional<Tensor>>(op)
          .Case([&](tensor::EmptyOp op) {
            return Tensor::splat(
                Number::undefined(),
                resolve(op.getType().getShape(), op.getDynamicSizes()));
          })
          .Case([&](tensor::SplatOp op) {
            return source().broadcast(
                resolve(op.getType().getShape(), op.getDynamicSizes()));
          })
          .Case<tensor::DimOp, memref::DimOp>([&](auto op) {
            int64_t dim = frame.getInteger(op.getIndex());
            if (dim < 0 || dim >= std::ssize(source().shape))
              fail(op, "dimension ", dim, " is out of range for rank ",
                   source().shape.size());
            return makeInteger(source().shape[dim]);
          })
          .Case<tensor::ExtractOp, memref::LoadOp>([&](auto op) {
            return gatherElements(source(), frame.getTensors(op.getIndices()));
          })
          .Case([&](tensor::CastOp op) {
            if (op.getType().hasRank() &&
                failed(verifyCompatibleShape(op.getType().getShape(),
                                             source().shape)))
              fail(op, "the operand's shape ",
                   runtime::join(source().shape, "x"),
                   " is incompatible with the result type");
            return source();
          })
          .Case([&](tensor::CollapseShapeOp op) {
            return collapseShape(op, source());
          })
          .Case([&](tensor::ReshapeOp op) {
            Tensor sizes = frame.getTensor(op.getShape()).makeDense();
            Shape shape;
            for (const Number &size : ArrayRef(sizes.data(), sizes.size()))
              shape.push_back(size.integer);
            return reshape(op, source(), resolve(shape, {}));
          })
          .Case([&](tensor::ExpandShapeOp op) {
            return reshape(
                op, source(),
                resolve(op.getStaticOutputShape(), op.getOutputShape()));
          })
          .Default(std::nullopt);
  if (result)
    frame.set(op->getResult(0), *result);
  return result.has_value();
}

/// On memrefs, an op writes its output in place.
static void setOutput(Frame &frame, DestinationStyleOpInterface op,
                      unsigned index, const Tensor &output) {
  if (op->getNumResults() != 0)
    frame.set(op->getResult(index), output);
  else
    assign(op, frame.getTensor(op.getDpsInits()[index]), output);
}

/// The error bound covers the rounding of each step of the usual decomposition.
static void runSoftmax(Frame &frame, linalg::SoftmaxOp op) {
  const Tensor &input = frame.getTensor(op.getInput());
  auto type = dyn_cast<FloatType>(op.getOutputOperandType().getElementType());
  if (!type || op.getInputOperandType().getElementType() != type)
    fail(op, "the reference interpreter requires floats of one type");
  runtime::FloatFormat format = getFormat(type);
  FloatType attentionType = frame.errorModel.attentionType;
  runtime::FloatFormat probabilityFormat =
      attentionType ? getFormat(attentionType) : format;
  double epsilon = std::ldexp(1, -format.fractionBits) + 0x1p-21;
  auto softmaxDim = static_cast<int64_t>(op.getDimension());
  auto otherDims = llvm::to_vector(llvm::seq<int64_t>(std::ssize(input.shape)));
  llvm::erase(otherDims, softmaxDim);
  Tensor output = Tensor::create(input.shape);
  Matrix x(input, otherDims, softmaxDim), y(output, otherDims, softmaxDim);
  int64_t count = input.shape[softmaxDim];
  for (int64_t row = 0; row < std::ssize(x.rows); ++row) {
    double max = -kInfinity, sum = 0, minSum = 0, maxSum = 0;
    for (int64_t i = 0; i < count; ++i)
      max = std::max(max, x.at(row, i).real);
    for (int64_t i = 0; i < count; ++i) {
      sum += std::exp(x.at(row, i).real - max);
      minSum += std::exp(x.at(row, i).real - max - x.at(row, i).error);
      maxSum += std::exp(x.at(row, i).real - max + x.at(row, i).error);
    }
    for (int64_t i = 0; i < count; ++i) {
      Number score = x.at(row, i);
      double distance = max - score.real,
             probability = std::exp(-distance) / sum;
      double exponentError =
          score.error + 0x1p-24 * double(count) +
          epsilon * (4 + std::log(count) + (probability == 0 ? 0 : distance));
      double upperBound = std::exp(exponentError - distance) / minSum,
             lowerBound = std::exp(-exponentError - distance) / maxSum;
      double error =
          std::max(upperBound - probability, probability - lowerBound) +
          getSmallestNormal(format);
      error += getRoundingError(upperBound, probabilityFormat);
      // A row of only -inf, or with a NaN, is NaN.
      if (std::isnan(error))
        error =
            std::isnan(probability) && !std::isinf(score.error) ? 0 : kInfinity;
      y.at(row, i) = Number::ofReal(probability, error);
    }
  }
  setOutput(frame, op, 0, output);
}

namespace {
/// One execution of a structured op.
class LoopNest {
public:
  LoopNest(Frame &frame, linalg::LinalgOp op);

  /// Returns false unless the body is `out + a * b`, on floats or bytes.
  bool runAsContraction();
  void runBody();

private:
  Tensor broadcastToLoops(const Tensor &tensor, OpOperand &operand) const;
  Tensor broadcastToLoops(OpOperand &operand) const {
    return broadcastToLoops(frame.getTensor(operand.get()), operand);
  }
  Tensor permuteToResult(const Tensor &overParallelLoops,
                         OpOperand &init) const;
  OpOperand *traceOperand(Value value, SmallVectorImpl<Operation *> &unaryOps);
  void multiply(std::array<OpOperand *, 2> operands,
                const std::array<Tensor, 2> &values, const MatmulTypes &types);

  Frame &frame;
  linalg::LinalgOp op;
  Shape sizes, parallel, reduction;
};
} // namespace

LoopNest::LoopNest(Frame &frame, linalg::LinalgOp op)
    : frame(frame), op(op), sizes(op.getNumLoops(), -1) {
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (op.isDpsInit(&operand) &&
        !map.dropZeroResults().isProjectedPermutation())
      fail(op, "the reference interpreter requires indexing maps of outputs "
               "whose results are loops or 0");
    for (auto [expr, size] : llvm::zip_equal(
             map.getResults(), frame.getTensor(operand.get()).shape)) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (!loop && size != 1 && op.isDpsInit(&operand))
        fail(op, "a dimension that is indexed by 0 has size ", size);
      if (!loop)
        continue;
      int64_t &loopSize = sizes[loop.getPosition()];
      if (loopSize >= 0 && loopSize != size)
        fail(op, "the operands give loop ", loop.getPosition(), " the sizes ",
             loopSize, " and ", size);
      loopSize = size;
    }
  }
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
    (kind == utils::IteratorType::parallel ? parallel : reduction)
        .push_back(static_cast<int64_t>(loop));
  for (OpOperand &init : op.getDpsInitsMutable())
    for (auto [loop, size] : llvm::enumerate(sizes))
      if (op.getMatchingIndexingMap(&init).isFunctionOfDim(loop) !=
          llvm::is_contained(parallel, loop))
        fail(op, "the reference interpreter requires results that span exactly "
                 "the parallel loops");
}

static int64_t evaluate(AffineExpr expr, ArrayRef<int64_t> loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return loops[loop.getPosition()];
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return cast<AffineConstantExpr>(expr).getValue();
  int64_t lhs = evaluate(binary.getLHS(), loops),
          rhs = evaluate(binary.getRHS(), loops);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return rhs > 0 ? llvm::mod(lhs, rhs) : 0;
  case AffineExprKind::FloorDiv:
    return rhs > 0 ? llvm::divideFloorSigned(lhs, rhs) : 0;
  default:
    return rhs > 0 ? llvm::divideCeilSigned(lhs, rhs) : 0;
  }
}

/// Returns the elements of `tensor` that `map` selects for loops of `sizes`.
static Tensor readWindows(Operation *op, const Tensor &tensor, AffineMap map,
                          const Shape &sizes) {
  Shape usedSizes = sizes, index(map.getNumResults());
  for (auto [loop, size] : llvm::enumerate(usedSizes))
    size = map.isFunctionOfDim(loop) ? size : std::min<int64_t>(size, 1);
  Tensor windows = Tensor::create(usedSizes);
  Number *next = windows.data();
  forEachIndex(usedSizes, [&](ArrayRef<int64_t> loops) {
    for (auto [dim, expr] : llvm::enumerate(map.getResults()))
      if (index[dim] = evaluate(expr, loops);
          index[dim] < 0 || index[dim] >= tensor.shape[dim])
        fail(op, "an indexing map reads index ", index[dim], " of dimension ",
             dim, ", which has size ", tensor.shape[dim]);
    *next++ = tensor.read(index);
  });
  return windows.broadcast(sizes);
}

/// Returns `tensor` indexed by the loops, through the indexing map of
/// `operand`.
Tensor LoopNest::broadcastToLoops(const Tensor &tensor,
                                  OpOperand &operand) const {
  Shape order(sizes.size(), -1);
  AffineMap map = linalg::LinalgOp(op).getMatchingIndexingMap(&operand);
  if (!map.dropZeroResults().isProjectedPermutation() ||
      (tensor.size() == 0 && !llvm::is_contained(sizes, 0)))
    return readWindows(op, tensor, map, sizes);
  for (auto [dim, expr] : llvm::enumerate(map.getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      order[loop.getPosition()] = static_cast<int64_t>(dim);
  return tensor.permute(order).broadcast(sizes);
}

/// Permutes the dimensions of `overParallelLoops` into the order of `init`.
Tensor LoopNest::permuteToResult(const Tensor &overParallelLoops,
                                 OpOperand &init) const {
  Shape order;
  for (AffineExpr expr :
       linalg::LinalgOp(op).getMatchingIndexingMap(&init).getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    order.push_back(loop ? llvm::find(parallel, loop.getPosition()) -
                               parallel.begin()
                         : -1);
  }
  return overParallelLoops.permute(order);
}

/// Adds `abs(after - before)` to each element of `magnitudes`.
static void accumulateMagnitudes(const Tensor &magnitudes, const Tensor &before,
                                 const Tensor &after) {
  Tensor from = before.broadcast(magnitudes.shape).makeDense(),
         to = after.broadcast(magnitudes.shape).makeDense();
  for (int64_t i = 0; i < magnitudes.size(); ++i)
    magnitudes.data()[i].real +=
        std::abs(to.data()[i].real - from.data()[i].real);
}

/// Returns `sum` with the error bound of adding `count` terms in f32, in any
/// order. `magnitudes` is the sum of their absolute values.
static Tensor addReassociationError(const Tensor &sum, const Tensor &magnitudes,
                                    int64_t count) {
  Tensor exact = sum.broadcast(magnitudes.shape).makeDense(),
         result = Tensor::create(magnitudes.shape);
  for (int64_t i = 0; i < magnitudes.size(); ++i) {
    result.data()[i] = exact.data()[i];
    if (std::isfinite(magnitudes.data()[i].real))
      result.data()[i].error +=
          0x1p-24 * double(count) * magnitudes.data()[i].real;
  }
  return result;
}

/// The body runs once for each point of the reduction loops, on tensors that
/// span the parallel ones.
void LoopNest::runBody() {
  SmallVector<Tensor> inputs;
  for (OpOperand *input : op.getDpsInputOperands())
    inputs.push_back(broadcastToLoops(*input));
  // The indices of the loops follow the real inputs.
  size_t numInputs = inputs.size();
  SmallVector<linalg::IndexOp> indexOps(
      op.getBlock()->getOps<linalg::IndexOp>());
  for (linalg::IndexOp index : indexOps) {
    Tensor iota = Tensor::iota(sizes[index.getDim()]);
    Shape order(sizes.size(), -1);
    order[index.getDim()] = 0;
    inputs.push_back(iota.permute(order).broadcast(sizes));
  }
  RuntimeValues iterArgs;
  for (OpOperand &init : op.getDpsInitsMutable())
    iterArgs.push_back(broadcastToLoops(init).permute(parallel));
  Shape shape = llvm::map_to_vector<4>(
      parallel, [&](int64_t loop) { return sizes[loop]; });

  SmallVector<std::vector<int64_t>> offsets;
  for (const Tensor &input : inputs)
    offsets.push_back(input.permute(reduction).getOffsets());
  int64_t steps = Tensor::splat({}, sizes).permute(reduction).size();
  // For each result that is a sum of floats, the sum of its terms' magnitudes.
  SmallVector<std::pair<size_t, Tensor>> sums;
  for (auto [index, yielded] :
       llvm::enumerate(op.getBlock()->getTerminator()->getOperands())) {
    if (reduction.empty() || !yielded.getDefiningOp<arith::AddFOp>())
      continue;
    sums.emplace_back(index, Tensor::create(shape));
    accumulateMagnitudes(sums.back().second, Tensor::splat({}),
                         std::get<Tensor>(iterArgs[index]));
  }
  Frame body(&frame);
  for (int64_t step = 0; step < steps; ++step) {
    RuntimeValues slices;
    for (auto [input, inputOffsets] : llvm::zip_equal(inputs, offsets))
      slices.push_back(input.shift(inputOffsets[step]).permute(parallel));
    for (auto [i, index] : llvm::enumerate(indexOps))
      body.set(index, slices[numInputs + i]);
    slices.truncate(numInputs);
    slices.append(iterArgs);
    RuntimeValues next = body.run(op->getRegion(0), slices);
    for (auto &[index, terms] : sums)
      accumulateMagnitudes(terms, std::get<Tensor>(iterArgs[index]),
                           std::get<Tensor>(next[index]));
    iterArgs = next;
  }
  for (auto &[index, terms] : sums)
    iterArgs[index] =
        addReassociationError(std::get<Tensor>(iterArgs[index]), terms, steps);
  for (auto [index, init, runtimeValue] :
       llvm::enumerate(op.getDpsInitsMutable(), iterArgs))
    setOutput(
        frame, op, index,
        permuteToResult(std::get<Tensor>(runtimeValue).broadcast(shape), init));
}

/// Returns the input from which unary ops compute `value`, or null. Appends
/// those ops to `unaryOps`, in reverse order.
OpOperand *LoopNest::traceOperand(Value value,
                                  SmallVectorImpl<Operation *> &unaryOps) {
  while (Operation *definition = value.getDefiningOp()) {
    if (definition->getNumOperands() != 1 ||
        !definition->hasTrait<OpTrait::Elementwise>())
      return nullptr;
    unaryOps.push_back(definition);
    value = definition->getOperand(0);
  }
  auto argument = cast<BlockArgument>(value);
  bool isInput = argument.getOwner() == op.getBlock() &&
                 argument.getArgNumber() < op.getNumDpsInputs();
  return isInput ? op.getMatchingOpOperand(argument) : nullptr;
}

bool LoopNest::runAsContraction() {
  Operation *add =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  Value out = op.getBlock()->getArguments().back();
  if (op.getNumDpsInits() != 1 || reduction.empty() ||
      !isa_and_present<arith::AddFOp, arith::AddIOp>(add) ||
      !llvm::is_contained(add->getOperands(), out))
    return false;
  Value addend = add->getOperand(add->getOperand(0) == out);
  if (auto extension = addend.getDefiningOp<arith::ExtFOp>())
    addend = extension.getIn();
  Operation *multiplyOp = addend.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(multiplyOp))
    return false;

  std::array<OpOperand *, 2> operands{};
  std::array<Tensor, 2> values;
  std::array<Type, 2> types;
  for (unsigned i = 0; i < 2; ++i) {
    SmallVector<Operation *> unaryOps;
    Value value = multiplyOp->getOperand(i);
    operands[i] = traceOperand(value, unaryOps);
    while (isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(
        value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    types[i] = value.getType();
    if (!operands[i] || !(types[i].isFloat() || types[i].isInteger(8)))
      return false;
    values[i] = frame.getTensor(operands[i]->get());
    for (Operation *unary : llvm::reverse(unaryOps))
      if (!isa<arith::ExtFOp>(unary))
        values[i] = applyElementwise(unary, values[i]);
  }
  multiply(operands, values,
           {types[0], types[1], out.getType(), frame.errorModel});
  return true;
}

void LoopNest::multiply(std::array<OpOperand *, 2> operands,
                        const std::array<Tensor, 2> &values,
                        const MatmulTypes &types) {
  Shape batch, rows, columns;
  for (int64_t loop : parallel) {
    bool inA = op.getMatchingIndexingMap(operands[0]).isFunctionOfDim(loop);
    bool inB = op.getMatchingIndexingMap(operands[1]).isFunctionOfDim(loop);
    (inA == inB ? batch : inA ? rows : columns).push_back(loop);
  }
  OpOperand &init = *op.getDpsInitOperand(0);
  Tensor result = Tensor::create(frame.getTensor(init.get()).shape);
  Tensor a = broadcastToLoops(values[0], *operands[0]),
         b = broadcastToLoops(values[1], *operands[1]);
  Tensor acc = broadcastToLoops(init), out = broadcastToLoops(result, init);
  auto offsets = [&](const Tensor &tensor) {
    return tensor.permute(batch).getOffsets();
  };
  for (auto [inA, inB, inAcc, inOut] :
       llvm::zip_equal(offsets(a), offsets(b), offsets(acc), offsets(out)))
    multiplyAccumulate({a.shift(inA), rows, reduction},
                       {b.shift(inB), reduction, columns},
                       {acc.shift(inAcc), rows, columns},
                       {out.shift(inOut), rows, columns}, types);
  setOutput(frame, op, 0, result);
}

bool tilecore::interpreter::runLinalgOp(Frame &frame, Operation *op) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op)) {
    runSoftmax(frame, softmax);
    return true;
  }
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (structured && (structured.hasPureTensorSemantics() ||
                     structured.hasPureBufferSemantics())) {
    LoopNest nest(frame, structured);
    if (!nest.runAsContraction())
      nest.runBody();
    return true;
  }
  // `runBody` has set its value.
  return isa<linalg::IndexOp>(op) || runRearrangingOp(frame, op);
}
