//===- DistributeIndexed.cpp - Gathers, scatters and atomics --------------===//

#include "Addressing.h"
#include "GlobalAccess.h"
#include "Kernels.h"

#include "tilecore/Analysis/Accesses.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// The number of elements that each instruction of an op accesses.
using VectorWidths = DenseMap<Operation *, int64_t>;

/// The vectors of one thread in an access to global memory.
class ThreadVectors {
public:
  /// `coordinates` are the registers of the access's indices, or of its origin.
  ThreadVectors(ThreadBuilder &b, Operation *op, ValueRange viewFields,
                ArrayRef<ValueRange> coordinates, int64_t width);

  /// Returns the access to `vector`, which must be in bounds and satisfy
  /// `condition`, if that is non-null.
  GlobalAccess getAccess(const RegisterVector &vector, Value condition = {});

  Layout layout;
  SmallVector<RegisterVector> vectors;

private:
  ThreadBuilder &b;
  ViewType view;
  ValueRange viewFields;
  ArrayRef<ValueRange> coordinates;
  /// Set unless the access is indexed.
  std::optional<GlobalAddresses> tileAddresses;
};
} // namespace

static unsigned getVectorDim(const Access &access) {
  return access.isIndexed()
             ? 1
             : access.getType().getContiguousTileDim().value_or(1);
}

static int64_t chooseVectorWidth(const Access &access, const Target &target) {
  if (!access.tile || !access.getType().isAligned())
    return 1;
  int64_t width = std::gcd(getAlignedVectorWidth(access),
                           getLayout(access.tile.getType())
                               ->getThreadVectorWidth(getVectorDim(access)));
  auto atomic = dyn_cast<AtomicOpInterface>(access.getOp());
  if (!atomic)
    return width;
  if (atomic.getKind() != AtomicKind::Add || !atomic->use_empty())
    return 1;
  return std::min(
      width, getMaxAtomicAddWidth(target, access.getType().getElementType()));
}

ThreadVectors::ThreadVectors(ThreadBuilder &b, Operation *op,
                             ValueRange viewFields,
                             ArrayRef<ValueRange> coordinates, int64_t width)
    : b(b), viewFields(viewFields), coordinates(coordinates) {
  Access access = getAccesses(op).front();
  view = access.getType();
  if (access.tile)
    layout = *getLayout(access.tile.getType());
  vectors = groupIntoVectors(layout, getVectorDim(access), width);
  if (!access.isIndexed())
    tileAddresses.emplace(b, view, viewFields, coordinates, layout);
}

/// Returns register `index` of each operand. A scalar has only one.
static SmallVector<ValueRange> selectRegister(ArrayRef<ValueRange> operands,
                                              int64_t index) {
  return llvm::map_to_vector(operands, [&](ValueRange registers) {
    return registers.slice(registers.size() == 1 ? 0 : index, 1);
  });
}

GlobalAccess ThreadVectors::getAccess(const RegisterVector &vector,
                                      Value condition) {
  auto createAccess = [&](GlobalAddresses &addresses, Coord offset) {
    Value pointer = addresses.getAddress(offset);
    Value inBounds = addresses.isInBounds(offset);
    return GlobalAccess(
        b, pointer, vector.registers.size() * view.getElementBytes(),
        condition ? b.apply<arith::AndIOp>(inBounds, condition) : inBounds);
  };
  if (tileAddresses)
    return createAccess(*tileAddresses, vector.element);
  GlobalAddresses element(b, view, viewFields,
                          selectRegister(coordinates, vector.registers.front()),
                          Layout());
  return createAccess(element, {});
}

static Values gatherShared(ThreadBuilder &b, GatherOp op,
                           Operands<GatherOp> in) {
  ViewType view = op.getView().getType();
  int64_t bytes = view.getElementBytes(),
          swizzle = view.getLayout().getSwizzleBytes();
  Values results;
  for (int64_t i :
       llvm::seq(getLayout(op.getType())->getExtent(Axis::Register))) {
    Value offset = b.createI32(0);
    for (auto [dim, index] :
         llvm::enumerate(selectRegister(in.getIndices(), i)))
      offset = b.apply<arith::AddIOp>(
          b.getAxisOffset(view.getLayout(), dim, Axis::Offset, index.front()),
          offset);
    offset = buildSwizzle(b, b.apply<arith::MulIOp>(offset, bytes), swizzle);
    results.push_back(
        LLVM::LoadOp::create(b, getRegisterType(view.getElementType()),
                             b.addBytes(in.getView().front(), offset), bytes));
  }
  return results;
}

static Values lowerGather(ThreadBuilder &b, GatherOp op, Operands<GatherOp> in,
                          int64_t width) {
  if (op.getView().getType().isShared())
    return gatherShared(b, op, in);
  ThreadVectors thread(b, op, in.getView(), in.getIndices(), width);
  Values results(thread.layout.getExtent(Axis::Register));
  for (const RegisterVector &vector : thread.vectors)
    scatter(b.unpack(thread.getAccess(vector).load(), getElementTypeOrSelf(op)),
            vector.registers, results);
  return results;
}

static Values lowerScatter(ThreadBuilder &b, ScatterOp op,
                           Operands<ScatterOp> in, int64_t width) {
  ThreadVectors thread(b, op, in.getView(), in.getIndices(), width);
  b.createIf(b.isFirstReplica(thread.layout), [&] {
    for (const RegisterVector &vector : thread.vectors)
      thread.getAccess(vector).store(gather(in.getValue(), vector.registers));
  });
  return {};
}

/// Applies a float `min` or `max` with integer atomics, and returns the
/// previous bits. Non-negative floats are ordered as signed integers are, and
/// negative ones in reverse of unsigned integers.
static Value applyFloatExtremum(ThreadBuilder &b, AtomicUpdate update,
                                Value number, Value condition,
                                function_ref<GlobalAccess(Value)> getAccess) {
  bool isMax = update.kind == AtomicKind::Max;
  Value &bits = update.operands.front();
  unsigned width = bits.getType().getIntOrFloatBitWidth();
  APInt nan =
      isMax ? APInt::getSignedMaxValue(width) : APInt::getAllOnes(width);
  bits = b.select(
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, number, number),
      arith::ConstantOp::create(b, b.getIntegerAttr(bits.getType(), nan)),
      bits);
  Value isNegative = b.compare(arith::CmpIPredicate::slt, bits,
                               arith::ConstantIntOp::create(b, 0, width));
  Value previous =
      getAccess(b.apply<arith::AndIOp>(b.apply<arith::XOrIOp>(isNegative, -1),
                                       condition))
          .applyAtomic(update);
  update.kind = isMax ? AtomicKind::UMin : AtomicKind::UMax;
  Value other = getAccess(b.apply<arith::AndIOp>(isNegative, condition))
                    .applyAtomic(update);
  return previous ? b.apply<arith::OrIOp>(previous, other) : Value();
}

/// Returns the previous value of `vector`, or null if it is unused.
static Value updateVector(ThreadBuilder &b, AtomicOpInterface op,
                          ThreadVectors &thread, const RegisterVector &vector,
                          ValueRange values, ValueRange expected,
                          Value condition) {
  AtomicUpdate update{.kind = op.getKind(),
                      .scope = op.getScope(),
                      .operands = gather(values, vector.registers),
                      .isResultUsed = !op->use_empty()};
  auto getAccess = [&](Value isActive) {
    return thread.getAccess(vector, isActive);
  };
  if (update.kind == AtomicKind::Add)
    return getAccess(condition).applyAtomic(update);
  Value number = update.operands.front();
  Type type = number.getType(),
       bitsType = b.getIntegerType(type.getIntOrFloatBitWidth());
  update.operands = {b.pack(number, bitsType)};
  if (!expected.empty())
    update.expected = b.pack(expected[vector.registers.front()], bitsType);
  bool isExtremum =
      update.kind == AtomicKind::Min || update.kind == AtomicKind::Max;
  Value bits = type.isFloat() && isExtremum
                   ? applyFloatExtremum(b, update, number, condition, getAccess)
                   : getAccess(condition).applyAtomic(update);
  return bits ? b.pack(bits, type) : bits;
}

static void buildFence(ThreadBuilder &b, LLVM::AtomicOrdering ordering,
                       MemoryScope scope) {
  LLVM::FenceOp::create(b, ordering, getSyncScope(b.kernel.target, scope));
}

/// The first replica executes the atomics, which are relaxed between fences.
/// `tile-insert-syncs` has extended their order to the other threads.
template <typename OpT>
static Values lowerAtomic(ThreadBuilder &b, OpT op, Operands<OpT> in,
                          int64_t width) {
  ThreadVectors thread(b, op, in.getView(), in.getODSOperands(2), width);
  Value isFirstReplica = b.isFirstReplica(thread.layout);
  auto buildFenceIf = [&](bool isRequired, LLVM::AtomicOrdering ordering) {
    if (isRequired)
      b.createIf(isFirstReplica,
                 [&] { buildFence(b, ordering, op.getScope()); });
  };
  buildFenceIf(op.isRelease(), LLVM::AtomicOrdering::release);
  Values results(in.getValue());
  for (const RegisterVector &vector : thread.vectors)
    if (Value previous = updateVector(b, op, thread, vector, in.getValue(),
                                      in.getExpected(), isFirstReplica))
      results[vector.registers.front()] = previous;
  buildFenceIf(op.isAcquire(), LLVM::AtomicOrdering::acquire);
  return results;
}

/// Every thread polls, so none needs a barrier afterwards.
static void lowerPoll(ThreadBuilder &b, PollOp op, Operands<PollOp> in) {
  GlobalAddresses element(b, op.getView().getType(), in.getView(),
                          in.getIndices(), Layout());
  Value pointer = element.getAddress({});
  b.createIf(element.isInBounds({}), [&] {
    auto loop = scf::WhileOp::create(b, TypeRange(), ValueRange());
    b.createBlock(&loop.getBefore());
    Value count = LLVM::LoadOp::create(
        b, b.getI32Type(), pointer, /*alignment=*/4, /*isVolatile=*/false,
        /*isNonTemporal=*/false, /*isInvariant=*/false,
        /*isInvariantGroup=*/false, LLVM::AtomicOrdering::monotonic,
        getSyncScope(b.kernel.target, op.getScope()));
    scf::ConditionOp::create(
        b, b.compare(arith::CmpIPredicate::slt, count, in.getMinimum().front()),
        ValueRange());
    b.createBlock(&loop.getAfter());
    scf::YieldOp::create(b);
    b.setInsertionPointAfter(loop);
    buildFence(b, LLVM::AtomicOrdering::acquire, op.getScope());
  });
}

template <typename OpT>
static void
addWithWidth(Lowerings &lowerings, const std::shared_ptr<VectorWidths> &widths,
             Values (*lower)(ThreadBuilder &, OpT, Operands<OpT>, int64_t)) {
  lowerings.add<OpT>([=](ThreadBuilder &b, OpT op, Operands<OpT> in) {
    return lower(b, op, in, widths->at(op));
  });
}

void tilecore::addIndexedLowerings(Lowerings &lowerings, func::FuncOp kernel,
                                   const Target &target) {
  // The analysis follows loops, so it comes before any of them is converted.
  auto widths = std::make_shared<VectorWidths>();
  kernel.walk([&](Operation *op) {
    if (isa<GatherOp, ScatterOp, AtomicOpInterface>(op))
      widths->try_emplace(op,
                          chooseVectorWidth(getAccesses(op).front(), target));
  });
  addWithWidth<GatherOp>(lowerings, widths, lowerGather);
  addWithWidth<ScatterOp>(lowerings, widths, lowerScatter);
  addWithWidth<AtomicOp>(lowerings, widths, lowerAtomic<AtomicOp>);
  addWithWidth<AtomicAtOp>(lowerings, widths, lowerAtomic<AtomicAtOp>);
  lowerings.add<PollOp>(lowerPoll);
}
