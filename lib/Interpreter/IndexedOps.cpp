//===- IndexedOps.cpp - Scatters and atomics ------------------------------===//

#include "Arithmetic.h"
#include "BlockState.h"
#include "tilecore/Dialect/PrefetchOps.h"
#include "tilecore/Dialect/TileDialect.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

/// Calls `visit(row, column, element)` for each element of `access` that lies
/// inside its view.
static void
forEachElement(const Frame &frame, const Access &access,
               function_ref<void(int64_t, int64_t, Number &)> visit) {
  const Tensor &view = frame.getTensor(access.getView());
  SmallVector<Tensor> coordinates =
      frame.getTensors(access.isIndexed() ? access.indices : access.origin);
  for (Tensor &coordinate : coordinates)
    coordinate = coordinate.broadcast(access.shape);
  Shape position(coordinates.size());
  for (int64_t row : llvm::seq(access.shape[0])) {
    for (int64_t column : llvm::seq(access.shape[1])) {
      for (auto [index, coordinate] : llvm::zip_equal(position, coordinates)) {
        if (coordinate.at(row, column).error != 0)
          fail(access.getOp(), "the reference interpreter requires exact "
                               "indices, but one depends on rounding");
        index = coordinate.at(row, column).integer;
      }
      if (!access.isIndexed())
        for (auto [index, offset] :
             llvm::zip(llvm::reverse(position), std::array{column, row}))
          index += offset;
      if (llvm::equal(position, view.shape, [](int64_t index, int64_t size) {
            return index >= 0 && index < size;
          }))
        visit(row, column, view.data()[view.getOffset(position)]);
    }
  }
}

static Access getAccess(Operation *op) {
  return cast<MemoryAccessOpInterface>(op).getAccesses().back();
}

static int64_t updateInteger(AtomicKind kind, int64_t previous,
                             int64_t operand) {
  // Sign extension preserves the unsigned order.
  auto lhs = uint64_t(previous), rhs = uint64_t(operand);
  switch (kind) {
  case AtomicKind::Add:
    return int64_t(lhs + rhs);
  case AtomicKind::Min:
    return std::min(previous, operand);
  case AtomicKind::Max:
    return std::max(previous, operand);
  case AtomicKind::UMin:
    return int64_t(std::min(lhs, rhs));
  case AtomicKind::UMax:
    return int64_t(std::max(lhs, rhs));
  case AtomicKind::And:
    return int64_t(lhs & rhs);
  case AtomicKind::Or:
    return int64_t(lhs | rhs);
  default:
    return int64_t(lhs ^ rhs);
  }
}

/// Adds `operand`, with an error bound that holds for every order of additions:
/// each rounds a sum that is no larger than the sum of all magnitudes.
static void addReal(Number &element, Number operand, FloatType type,
                    AtomicState::Sum &sum) {
  runtime::FloatFormat format = getFormat(type);
  if (sum.count++ == 0)
    sum.magnitude = std::abs(element.real) + element.error;
  sum.magnitude += std::abs(operand.real) + operand.error;
  element = Number::ofReal(element.real + operand.real,
                           element.error + operand.error);
  if (!std::isfinite(sum.magnitude))
    return;
  // Whether one of several additions overflows depends on their order.
  if (Number largest = addRoundingError(
          Number::ofReal(sum.magnitude + sum.roundingError), format);
      !std::isfinite(largest.real + largest.error)) {
    element = sum.count == 1 ? addRoundingError(element, format)
                             : Number::undefined();
    return;
  }
  // Both operands and the result may be flushed.
  double flushError = type.isF32() ? 3 * getSmallestNormal(format) : 0;
  double bound = double(sum.count) *
                 (getRoundingError(sum.magnitude + sum.roundingError, format) +
                  flushError);
  element.error += bound - std::exchange(sum.roundingError, bound);
}

static void updateElement(AtomicKind kind, Type type, Number &element,
                          Number operand, Number expected, AtomicState &state) {
  if (kind == AtomicKind::Exchange) {
    element = operand;
  } else if (kind == AtomicKind::CompareExchange) {
    if (element.error + expected.error != 0)
      element = Number::undefined();
    else if (std::bit_cast<std::array<int64_t, 2>>(element)[0] ==
             std::bit_cast<std::array<int64_t, 2>>(expected)[0])
      element = operand;
  } else if (type.isInteger()) {
    element = Number::ofInteger(
        wrapInteger(updateInteger(kind, element.integer, operand.integer),
                    type),
        element.error + operand.error == 0 ? 0 : kInfinity);
  } else if (kind == AtomicKind::Add) {
    addReal(element, operand, cast<FloatType>(type), state.sums[&element]);
  } else {
    bool isMax = kind == AtomicKind::Max;
    double real = std::isnan(operand.real)
                      ? std::copysign(operand.real, isMax ? 1 : -1)
                      : operand.real;
    bool replaces = std::is_gt(std::strong_order(real, element.real)) == isMax;
    element = Number::ofReal(replaces ? real : element.real,
                             std::max(element.error, operand.error));
  }
}

/// Applies `values` to the elements of `access`, and returns their previous
/// values.
static Tensor runAtomic(const Frame &frame, const Access &access,
                        AtomicKind kind, const Tensor &values,
                        const Tensor &expected) {
  AtomicState &state = *frame.getBlock(access.getOp()).atomics;
  Tensor previous = Tensor::create(values.shape);
  std::scoped_lock lock(state.mutex);
  forEachElement(
      frame, access, [&](int64_t row, int64_t column, Number &element) {
        previous.at(row, column) = element;
        updateElement(kind, access.getType().getElementType(), element,
                      values.at(row, column), expected.at(row, column), state);
      });
  state.changed.notify_all();
  return previous;
}

static void runPoll(const Frame &frame, PollOp op) {
  AtomicState &state = *frame.getBlock(op).atomics;
  int64_t minimum = frame.getInteger(op.getMinimum());
  forEachElement(frame, getAccess(op), [&](int64_t, int64_t, Number &counter) {
    auto isReady = [&] { return counter.integer >= minimum; };
    std::unique_lock lock(state.mutex);
    auto entry =
        state.waitConditions.emplace(state.waitConditions.end(), isReady);
    llvm::scope_exit cleanup([&] { state.waitConditions.erase(entry); });
    while (!isReady()) {
      if (state.waitConditions.size() >= state.workerCount &&
          llvm::none_of(state.waitConditions,
                        [](auto other) { return other(); }))
        fail(op, "deadlock: this op waits for the count ", minimum,
             ", but it is ", counter.integer,
             " and no resident block can raise it");
      state.changed.wait(lock);
    }
  });
}

bool tilecore::interpreter::runIndexedOp(Frame &frame, Operation *op) {
  if (auto store = dyn_cast<TmaStoreOp>(op); store && store.getAdd()) {
    const Tensor &values = frame.getTensor(store.getBuffer());
    runAtomic(frame, getAccess(op), AtomicKind::Add, values, values);
    return true;
  }
  bool isHandled = true;
  TypeSwitch<Operation *>(op)
      .Case([&](ScatterOp op) {
        const Tensor &values = frame.getTensor(op.getValue());
        forEachElement(frame, getAccess(op),
                       [&](int64_t row, int64_t column, Number &element) {
                         element = values.at(row, column);
                       });
      })
      .Case([&](AtomicOpInterface op) {
        Value expected = op.getExpected() ? op.getExpected() : op.getValue();
        frame.set(op->getResult(0),
                  runAtomic(frame, getAccess(op), op.getKind(),
                            frame.getTensor(op.getValue()),
                            frame.getTensor(expected)));
      })
      .Case([&](PollOp op) { runPoll(frame, op); })
      .Case([](tilecore::PrefetchOp) {})
      // The run on the device has printed these values.
      .Case([](PrintOp) {})
      .Default([&](Operation *) { isHandled = false; });
  return isHandled;
}
