//===- Windows.cpp - Convolutions and pooling -----------------------------===//
//
// An input that is indexed by sums of loops becomes a gather, which reads the
// source of any padding. A convolution is then a contraction whose operand is
// gathered: an implicit GEMM. Other small windows are unrolled into an
// elementwise op.
//
//===----------------------------------------------------------------------===//

#include "GenericBuilder.h"
#include "Legalize.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace tilecore;
using linalg::LinalgOp;

static constexpr int64_t kMaxUnrolledWindow = 49;
/// With fewer channels, a K step for each window position would be mostly
/// padding.
static constexpr int64_t kMinChannelsForRowGathers = 16;

namespace {
/// An input of the new op.
struct Input {
  Value tensor;
  AffineMap map;
  bool isGathered = false;
  /// If `tensor` is the source of a padding: the padding value, and the offset
  /// of `tensor` in each dimension.
  Value padding;
  MixedSizes offsets;
};

class WindowRewriter {
public:
  explicit WindowRewriter(LinalgOp op);
  void rewrite();

private:
  void readChannelsLast();
  Value gatherElement(const Input &input, ValueRange loops);
  Values buildUnrolledBody(ValueRange arguments, Values loops);
  Values getBodyArguments(ValueRange arguments, ValueRange loops);

  LinalgOp op;
  GenericBuilder b;
  SmallVector<Input> inputs;
  SmallVector<unsigned> reductionLoops;
  SmallVector<int64_t> windowShape;
  /// The loops of `op` that the new op has, in its order.
  SmallVector<int64_t> loopOrder;
  bool isContraction = false, unrolls = false;
};
} // namespace

/// Makes `input` read the source of its padding, if it has a uniform one.
static void removePadding(Input &input) {
  auto insert = input.tensor.getDefiningOp<tensor::InsertSliceOp>();
  auto fill =
      insert ? insert.getDest().getDefiningOp<linalg::FillOp>() : nullptr;
  if (!fill || !insert.hasUnitStride() || insert.getDroppedDims().any() ||
      fill.getInputs()[0].getType() != getElementTypeOrSelf(input.tensor))
    return;
  input.tensor = insert.getSource();
  input.padding = fill.getInputs()[0];
  input.offsets = insert.getMixedOffsets();
}

WindowRewriter::WindowRewriter(LinalgOp op) : op(op), b(op) {
  op.getReductionDims(reductionLoops);
  double windowSize = 1;
  for (unsigned loop : reductionLoops) {
    int64_t size = windowShape.emplace_back(op.getStaticLoopRanges()[loop]);
    windowSize *= size > 0 ? double(size) : HUGE_VAL;
  }
  std::optional<Reduction> reduction = Reduction::match(op->getResult(0));
  isContraction = reduction && reduction->isContraction();
  unrolls = !isContraction && !reductionLoops.empty() &&
            windowSize <= kMaxUnrolledWindow;
  for (int64_t loop : llvm::seq<int64_t>(op.getNumLoops()))
    if (!unrolls || !llvm::is_contained(reductionLoops, loop))
      loopOrder.push_back(loop);

  for (OpOperand *operand : op.getDpsInputOperands()) {
    Input input{operand->get(), op.getMatchingIndexingMap(operand)};
    input.isGathered =
        hasWindow(input.map) ||
        (unrolls && llvm::any_of(reductionLoops, [&](unsigned loop) {
           return input.map.isFunctionOfDim(loop);
         }));
    if (input.isGathered)
      removePadding(input);
    inputs.push_back(input);
  }
}

/// Returns true if each window of `op` is a single element at a unit stride, so
/// that its operands are ordinary strided views.
static bool isPointwise(LinalgOp op, AffineMap map) {
  SmallVector<AffineExpr> loops;
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    loops.push_back(size == 1 ? getAffineConstantExpr(0, op.getContext())
                              : getAffineDimExpr(loop, op.getContext()));
  return !hasWindow(map.replaceDimsAndSymbols(loops, {}, loops.size(), 0));
}

/// Moves dimension `dim` of `input` to the end, in memory.
static void moveToInnermost(GenericBuilder &b, Input &input, int64_t dim) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(input.map.getNumResults()));
  std::rotate(order.begin() + dim, order.begin() + dim + 1, order.end());
  input.map = AffineMap::get(input.map.getNumDims(), 0,
                             applyPermutation(input.map.getResults(), order),
                             b.getContext());
  if (input.padding)
    applyPermutationToVector(input.offsets, order);
  if (auto inverse = input.tensor.getDefiningOp<linalg::TransposeOp>();
      inverse && isIdentityPermutation(
                     applyPermutation(inverse.getPermutation(), order))) {
    input.tensor = inverse.getInput();
    return;
  }
  Value init = b.createEmpty(applyPermutation(b.getShape(input.tensor), order),
                             getElementTypeOrSelf(input.tensor));
  auto transpose = linalg::TransposeOp::create(b, input.tensor, init, order);
  transpose->setAttr(kMaterializeAttrName, b.getUnitAttr());
  input.tensor = transpose->getResult(0);
}

/// Makes the channels the innermost reduction loop, and contiguous in memory. A
/// tile of the operand then consists of whole rows, which load asynchronously.
void WindowRewriter::readChannelsLast() {
  auto image = llvm::find_if(inputs, std::mem_fn(&Input::isGathered));
  AffineExpr channel;
  for (auto [loop, size] : llvm::zip_equal(reductionLoops, windowShape))
    if (image != inputs.end() &&
        image->map.getResultPosition(b.getAffineDimExpr(loop)) &&
        (ShapedType::isDynamic(size) || size >= kMinChannelsForRowGathers))
      channel = b.getAffineDimExpr(loop);
  if (!channel)
    return;
  int64_t channelLoop = cast<AffineDimExpr>(channel).getPosition();
  llvm::erase(loopOrder, channelLoop);
  loopOrder.push_back(channelLoop);
  for (Input &input : inputs) {
    std::optional<unsigned> dim = input.map.getResultPosition(channel);
    if (!dim || *dim + 1 == input.map.getNumResults())
      continue;
    // A filter that is contiguous along its output channels suits an MMA too.
    if (input.isGathered || llvm::any_of(reductionLoops, [&](unsigned loop) {
          return input.map.getResults().back().isFunctionOfDim(loop);
        }))
      moveToInnermost(b, input, *dim);
  }
}

Value WindowRewriter::gatherElement(const Input &input, ValueRange loops) {
  Values index;
  for (AffineExpr expr : input.map.getResults())
    index.push_back(affine::expandAffineExpr(b, b.getLoc(), expr, loops, {}));
  for (auto [coordinate, offset] : llvm::zip(index, input.offsets))
    coordinate = b.apply<arith::SubIOp>(coordinate, b.createIndex(offset));
  Value element = b.createExtract(input.tensor, index);
  if (unrolls || input.padding || !isPointwise(op, input.map))
    element.getDefiningOp()->setAttr(kGatherAttrName, b.getUnitAttr());
  // A gather reads zero out of bounds.
  if (!input.padding || matchPattern(input.padding, m_PosZeroFloat()) ||
      matchPattern(input.padding, m_Zero()))
    return element;
  for (auto [coordinate, size] :
       llvm::zip_equal(index, b.getShape(input.tensor)))
    element = b.select(
        b.compare(arith::CmpIPredicate::ult, coordinate, b.createIndex(size)),
        element, input.padding);
  return element;
}

/// Returns the arguments of the body of `op` at `loops`, given the block
/// arguments of the new op.
Values WindowRewriter::getBodyArguments(ValueRange arguments,
                                        ValueRange loops) {
  Values values(arguments);
  for (auto [index, input] : llvm::enumerate(inputs))
    if (input.isGathered && !op.getBlock()->getArgument(index).use_empty())
      values[index] = gatherElement(input, loops);
  return values;
}

Values WindowRewriter::buildUnrolledBody(ValueRange arguments, Values loops) {
  Values carried(arguments.drop_front(inputs.size()));
  // As in other reductions, a sum is rounded once.
  std::optional<Reduction> sum = Reduction::match(op->getResult(0));
  Type type = carried[0].getType();
  bool widens = carried.size() == 1 && sum &&
                isa<arith::AddFOp>(sum->combiner) &&
                type.getIntOrFloatBitWidth() < 32;
  if (widens)
    carried[0] = b.convert(carried[0], b.getF32Type());
  for (int64_t position : llvm::seq(computeProduct(windowShape))) {
    for (auto [loop, coordinate] : llvm::zip_equal(
             reductionLoops,
             delinearize(position, computeSuffixProduct(windowShape))))
      loops[loop] = b.createIndex(b.getIndexAttr(coordinate));
    Values values = getBodyArguments(arguments, loops);
    if (widens) {
      Value term =
          b.cloneBody(*op.getBlock(), values, loops).lookupOrDefault(sum->term);
      carried[0] =
          b.apply<arith::AddFOp>(carried[0], b.convert(term, b.getF32Type()));
      continue;
    }
    llvm::copy(carried, values.begin() + inputs.size());
    carried = b.evaluateBody(*op.getBlock(), values, loops);
  }
  carried[0] = b.convert(carried[0], type);
  return carried;
}

void WindowRewriter::rewrite() {
  bool isStrided = llvm::all_of(inputs, [&](const Input &input) {
    return !input.padding && isPointwise(op, input.map);
  });
  if (isContraction && !isStrided)
    readChannelsLast();
  SmallVector<AffineExpr> newLoops(op.getNumLoops(),
                                   b.getAffineConstantExpr(0));
  for (auto [position, loop] : llvm::enumerate(loopOrder))
    newLoops[loop] = b.getAffineDimExpr(position);
  Values operands;
  SmallVector<AffineMap> maps;
  auto addMap = [&](AffineMap map) {
    maps.push_back(
        map.replaceDimsAndSymbols(newLoops, {}, loopOrder.size(), 0));
  };
  for (auto [input, original] :
       llvm::zip_equal(inputs, op.getDpsInputOperands())) {
    if (!input.isGathered) {
      operands.push_back(input.tensor);
      addMap(input.map);
      continue;
    }
    // An empty tensor keeps the sizes that the operand gives to loops.
    MixedSizes shape;
    SmallVector<AffineExpr> dims;
    for (auto [expr, size] :
         llvm::zip_equal(op.getMatchingIndexingMap(original).getResults(),
                         b.getShape(original->get()))) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (loop && llvm::is_contained(loopOrder, loop.getPosition())) {
        shape.push_back(size);
        dims.push_back(expr);
      }
    }
    operands.push_back(
        b.createEmpty(shape, getElementTypeOrSelf(input.tensor)));
    addMap(AffineMap::get(op.getNumLoops(), 0, dims, b.getContext()));
  }
  for (OpOperand &init : op.getDpsInitsMutable())
    addMap(op.getMatchingIndexingMap(&init));
  auto generic = b.createGeneric(
      operands, op.getDpsInits(), maps,
      [&](ValueRange arguments, ValueRange indices) {
        Values loops(op.getNumLoops());
        for (auto [loop, index] : llvm::zip_equal(loopOrder, indices))
          loops[loop] = index;
        return unrolls
                   ? buildUnrolledBody(arguments, loops)
                   : b.evaluateBody(*op.getBlock(),
                                    getBodyArguments(arguments, loops), loops);
      });
  replaceOp(op, generic.getResults());
}

void tilecore::legalizeWindows(func::FuncOp function) {
  for (LinalgOp op : llvm::to_vector(function.getOps<LinalgOp>()))
    if (op->getNumResults() != 0 &&
        llvm::any_of(op.getIndexingMapsArray(), hasWindow))
      WindowRewriter(op).rewrite();
}
