//===- Frame.cpp - Constants, control flow and dispatch -------------------===//

#include "Frame.h"
#include "Arithmetic.h"
#include "Derivatives.h"
#include "GroupedOps.h"
#include "tilecore/Dialect/TileDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore::interpreter;

const RuntimeValue &Frame::get(Value value) const {
  auto entry = values.find(value);
  return entry != values.end() ? entry->second : parent->get(value);
}

Shape Frame::getIntegers(ValueRange range) const {
  return llvm::map_to_vector<4>(range,
                                [&](Value value) { return getInteger(value); });
}

SmallVector<Tensor> Frame::getTensors(ValueRange range) const {
  return llvm::map_to_vector(range,
                             [&](Value value) { return getTensor(value); });
}

RuntimeValues Frame::getAll(ValueRange range) const {
  return llvm::map_to_vector<2>(range, [&](Value value) { return get(value); });
}

void Frame::setAll(ValueRange range, ArrayRef<RuntimeValue> data) {
  for (auto [value, runtimeValue] : llvm::zip_equal(range, data))
    set(value, runtimeValue);
}

BlockState &Frame::getBlock(Operation *op) const {
  if (!block)
    fail(op, "this op must be inside a 'tile.launch'");
  return *block;
}

Shape tilecore::interpreter::resolveShape(Operation *op,
                                          ArrayRef<int64_t> shape,
                                          ArrayRef<int64_t> sizes) {
  Shape resolved(shape);
  for (int64_t &size : resolved) {
    if (ShapedType::isDynamic(size))
      size = sizes.consume_front();
    if (size < 0)
      fail(op, "a size must be non-negative, but is ", size);
  }
  return resolved;
}

static Number readConstant(Operation *op, Attribute attribute) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return Number::ofReal(toDouble(real.getValue()));
  auto integer = dyn_cast<IntegerAttr>(attribute);
  if (!integer || integer.getValue().getBitWidth() > 64)
    fail(op,
         "the reference interpreter does not support this kind of constant");
  return Number::ofInteger(integer.getValue().getSExtValue());
}

static void runConstant(Frame &frame, arith::ConstantOp op) {
  auto elements = dyn_cast<ElementsAttr>(op.getValue());
  if (!elements)
    return frame.set(op, Tensor::splat(readConstant(op, op.getValue())));
  auto splat = dyn_cast<SplatElementsAttr>(elements);
  frame.set(op, splat ? Tensor::splat(
                            readConstant(op, splat.getSplatValue<Attribute>()),
                            splat.getType().getShape())
                      : readElements(op, elements));
}

static void runFor(Frame &frame, scf::ForOp op) {
  Type type = op.getInductionVar().getType();
  // Wide enough for a bound of either signedness, plus a step.
  auto readBound = [&](Value value) -> __int128 {
    int64_t integer = frame.getInteger(value);
    if (!op.getUnsignedCmp())
      return integer;
    return integer & llvm::maskTrailingOnes<uint64_t>(
                         type.isIndex() ? 64 : type.getIntOrFloatBitWidth());
  };
  __int128 end = readBound(op.getUpperBound()), step = readBound(op.getStep());
  if (step <= 0)
    fail(op, "the loop's step is ", static_cast<int64_t>(step));
  RuntimeValues iterArgs = frame.getAll(op.getInitArgs());
  for (__int128 index = readBound(op.getLowerBound()); index < end;
       index += step) {
    iterArgs.insert(iterArgs.begin(), makeInteger(wrapInteger(
                                          static_cast<int64_t>(index), type)));
    iterArgs = frame.run(op.getRegion(), iterArgs);
  }
  frame.setAll(op.getResults(), iterArgs);
}

/// Returns true if `op` runs for an out-of-bounds tile that pads a cluster.
static bool isPastTileBounds(const Frame &frame, Operation *op) {
  auto tiles = op->getParentOfType<tilecore::ForTilesOp>();
  return tiles &&
         !llvm::equal(frame.getIntegers(tiles.getOrigin()),
                      frame.getIntegers(tiles.getBounds()), std::less());
}

static void runWhile(Frame &frame, scf::WhileOp op) {
  RuntimeValues iterArgs = frame.getAll(op.getInits());
  while (true) {
    RuntimeValues conditionOperands = frame.run(op.getBefore(), iterArgs);
    ArrayRef<RuntimeValue> forwarded = ArrayRef(conditionOperands).drop_front();
    if (!std::get<Tensor>(conditionOperands.front()).data()->integer ||
        isPastTileBounds(frame, op))
      return frame.setAll(op.getResults(), forwarded);
    iterArgs = frame.run(op.getAfter(), forwarded);
  }
}

static void runIf(Frame &frame, scf::IfOp op) {
  Region &branch = frame.getInteger(op.getCondition()) ? op.getThenRegion()
                                                       : op.getElseRegion();
  if (!branch.empty())
    frame.setAll(op.getResults(), frame.run(branch));
}

/// Widens the bounds of `result`, which `op` has computed from `operand`, as
/// `ErrorModel::attentionType` describes.
static void addFusedAttentionError(Operation *op, const Tensor &operand,
                                   const Tensor &result,
                                   FloatType attentionType) {
  bool isCast =
      isa<arith::TruncFOp>(op) &&
      getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() == 16;
  if (!isCast && !isa<math::ExpOp, math::TanhOp>(op))
    return;
  tilecore::runtime::FloatFormat format = getFormat(attentionType);
  Tensor inputs = result.isSplat() ? operand : operand.makeDense();
  for (auto [i, number] : llvm::enumerate(*result.storage)) {
    Number input = inputs.data()[i];
    if (!std::isfinite(number.real))
      continue;
    if (isCast)
      number.error = std::max(number.error,
                              std::abs(input.real - number.real) + input.error);
    else if (isa<math::TanhOp>(op))
      number.error += kApproximateTanhError * std::abs(number.real);
    else
      number.error += getRoundingError(number.real + number.error, format);
  }
}

static void runElementwise(Frame &frame, Operation *op) {
  // Views, barriers and the like are selected as a unit.
  auto select = dyn_cast<arith::SelectOp>(op);
  if (select && !getElementTypeOrSelf(select.getType()).isIntOrIndexOrFloat())
    return frame.set(select, frame.get(frame.getInteger(select.getCondition())
                                           ? select.getTrueValue()
                                           : select.getFalseValue()));
  SmallVector<Tensor, 3> operands;
  for (Value operand : op->getOperands())
    if (const auto *tensor = std::get_if<Tensor>(&frame.get(operand)))
      operands.push_back(*tensor);
  // An op with no result is unsupported, which the first call reports.
  for (unsigned i = 0; i < std::max(op->getNumResults(), 1U); ++i) {
    Tensor result = applyElementwise(op, operands, i);
    if (FloatType type = frame.errorModel.attentionType)
      addFusedAttentionError(op, operands[0], result, type);
    frame.set(op->getResult(i), result);
  }
}

static void runOp(Frame &frame, Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp op) { runConstant(frame, op); })
      .Case([&](scf::ForOp op) { runFor(frame, op); })
      .Case([&](scf::WhileOp op) { runWhile(frame, op); })
      .Case([&](scf::IfOp op) { runIf(frame, op); })
      .Case([&](cf::AssertOp op) {
        // In the body of a linalg op, the condition has many elements.
        Tensor conditions = frame.getTensor(op.getArg()).makeDense();
        if (llvm::any_of(ArrayRef(conditions.data(), conditions.size()),
                         [](Number x) { return !x.integer && x.error == 0; }) &&
            !isPastTileBounds(frame, op))
          fail(op, "assertion failed: ", op.getMsg().str());
      })
      .Default([&](Operation *op) {
        if (!runIndexedOp(frame, op) && !runTileOp(frame, op) &&
            !runScanOp(frame, op) && !runSyncOp(frame, op) &&
            !runLaunchOp(frame, op) && !runTensorOp(frame, op) &&
            !runStorageOp(frame, op) && !runLinalgOp(frame, op) &&
            !runSoftmaxOp(frame, op) && !runAttentionOp(frame, op) &&
            !runAttentionBackwardOp(frame, op) && !runScaledOp(frame, op) &&
            !runDerivativeOp(frame, op) && !runGroupedOp(frame, op))
          runElementwise(frame, op);
      });
}

void Frame::compute(Value value) {
  for (const Frame *frame = this; frame; frame = frame->parent)
    if (frame->values.contains(value))
      return;
  Operation *op = value.getDefiningOp();
  if (!op || !isPure(op) || op->getNumRegions() != 0)
    fail(op ? op : value.getParentBlock()->getParentOp(),
         "the result of this op must be host-computable before the launch");
  for (Value operand : op->getOperands())
    compute(operand);
  runOp(*this, op);
}

RuntimeValues Frame::run(Region &region, ArrayRef<RuntimeValue> arguments) {
  if (!region.hasOneBlock())
    fail(region.getParentOp(),
         "the reference interpreter requires regions of one block");
  setAll(region.getArguments(), arguments);
  for (Operation &op : region.front()) {
    if (op.hasTrait<OpTrait::IsTerminator>())
      return getAll(op.getOperands());
    runOp(*this, &op);
  }
  return {};
}
