//===- TileOps.cpp - Views, tiles, copies and MMAs ------------------------===//
//
// Layouts are ignored. A descriptor or a tensor map is its view, and a pending
// accumulator is its tile.
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"
#include "BlockState.h"
#include "Scaling.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/ScaleOffset.h"
#include "tilecore/Dialect/TileDialect.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

/// Calls `visit(tileElement, viewElement)` wherever `tile` at `origin` lies
/// inside `view`.
template <typename Visitor>
static void forEachInBounds(const Tensor &tile, Tensor view, Shape origin,
                            const Visitor &visit) {
  if (view.shape.size() == 1) {
    view = view.permute({-1, 0});
    origin.insert(origin.begin(), 0);
  }
  int64_t rowDim = std::ssize(view.shape) - 2;
  for (int64_t dim = 0; dim < rowDim; ++dim) {
    if (origin[dim] < 0 || origin[dim] >= view.shape[dim])
      return;
    view.offset += origin[dim] * view.strides[dim];
  }
  view = view.permute({rowDim, rowDim + 1});
  int64_t top = origin[rowDim], left = origin[rowDim + 1];
  int64_t rows = std::min(tile.shape[0], view.shape[0] - top);
  int64_t columns = std::min(tile.shape[1], view.shape[1] - left);
  for (int64_t i = std::max<int64_t>(-top, 0); i < rows; ++i)
    for (int64_t j = std::max<int64_t>(-left, 0); j < columns; ++j)
      visit(tile.at(i, j), view.at(top + i, left + j));
}

static Tensor load(const Tensor &view, const Shape &origin,
                   ArrayRef<int64_t> shape, Number outOfBoundsValue = {}) {
  Tensor tile = Tensor::create(shape, outOfBoundsValue);
  forEachInBounds(tile, view, origin,
                  [](Number &to, const Number &from) { to = from; });
  return tile;
}

static void store(const Tensor &tile, const Tensor &view, const Shape &origin) {
  forEachInBounds(tile, view, origin,
                  [](const Number &from, Number &to) { to = from; });
}

template <typename CopyOp>
static void copyToShared(Frame &frame, CopyOp op) {
  const Tensor &buffer = frame.getTensor(op.getBuffer()),
               &view = frame.getTensor(op.getView());
  Shape origin = frame.getIntegers(op.getOrigin());
  ViewType type = op.getBuffer().getType();
  Type element = type.getElementType();
  Tensor tile = type.hasScaleLayout()
                    ? unpackAtoms(view, origin, buffer.shape, element)
                    : load(view, origin, buffer.shape, decodeZeroBits(element));
  if (element.isTF32()) {
    runtime::FloatFormat format = getFormat(cast<FloatType>(element));
    for (Number &number : *tile.storage)
      number = roundRange(number, format);
  }
  store(tile, buffer, {0, 0});
}

template <typename CopyOp>
static void gatherToShared(Frame &frame, CopyOp op) {
  const Tensor &buffer = frame.getTensor(op.getBuffer());
  SmallVector<Tensor> coordinates = frame.getTensors(op.getOrigin());
  Number zero = decodeZeroBits(op.getBuffer().getType().getElementType());
  for (int64_t row : llvm::seq(buffer.shape[0])) {
    Shape origin;
    for (const Tensor &coordinate : coordinates)
      origin.push_back(
          coordinate.broadcast({buffer.shape[0], 1}).at(row, 0).integer);
    store(
        load(frame.getTensor(op.getView()), origin, {1, buffer.shape[1]}, zero),
        buffer, {row, 0});
  }
}

/// Counts the bytes of the TMA copy `op`, for `blockCount` blocks, on its
/// signal if that is a barrier.
template <typename CopyOp>
static void signalBytes(Frame &frame, CopyOp op, int64_t blockCount) {
  ViewType type = op.getBuffer().getType();
  if (const auto *barrier =
          std::get_if<MutableArrayRef<Barrier>>(&frame.get(op.getSignal())))
    barrier->front().addPendingBytes(-runtime::countElements(type.getShape()) *
                                     type.getElementBytes() * blockCount);
}

static Tensor allocate(Frame &frame, AllocOp op) {
  ViewType type = op.getType();
  Shape shape =
      resolveShape(op, type.getShape(), frame.getIntegers(op.getSizes()));
  if (type.isGlobal())
    return Tensor::create(shape, Number::undefined());
  Tensor &buffers = frame.getBlock(op).buffers[op];
  if (!buffers.storage)
    buffers = Tensor::create(
        {static_cast<int64_t>(op.getCount()), shape[0], shape[1]},
        Number::undefined());
  return buffers.permute({1, 2});
}

/// An alias gets separate storage, since no value may flow between it and the
/// underlying buffer.
static Tensor runAlias(Frame &frame, AliasOp op) {
  Tensor &buffer =
      frame.getBlock(op)
          .aliases[{frame.getTensor(op.getBuffer()).data(), op.getOffset(),
                    op.getType().getAsOpaquePointer()}];
  if (!buffer.storage)
    buffer = Tensor::create(op.getType().getShape(), Number::undefined());
  return buffer;
}

static RuntimeValue selectBuffer(Frame &frame, SelectBufferOp op) {
  int64_t index = frame.getInteger(op.getIndex());
  auto checkIndex = [&](int64_t count) {
    if (index < 0 || index >= count)
      fail(op, "index ", index, " is out of range for an allocation of count ",
           count);
  };
  if (const auto *barriers =
          std::get_if<MutableArrayRef<Barrier>>(&frame.get(op.getBuffers()))) {
    checkIndex(std::ssize(*barriers));
    return barriers->drop_front(index);
  }
  const Tensor &first = frame.getTensor(op.getBuffers());
  checkIndex((std::ssize(*first.storage) - first.offset) / first.size());
  return first.shift(index * first.size());
}

static Tensor concatenate(const Tensor &left, const Tensor &right) {
  Tensor result =
      Tensor::create({left.shape[0], left.shape[1] + right.shape[1]});
  store(left, result, {0, 0});
  store(right, result, {0, left.shape[1]});
  return result;
}

/// Returns a tensor of `shape` in which each element of `tile` fills a block.
static Tensor repeatElements(const Tensor &tile, ArrayRef<int64_t> shape) {
  auto [rows, columns] = std::pair(tile.shape[0], tile.shape[1]);
  if ((rows == 1 || rows == shape[0]) && (columns == 1 || columns == shape[1]))
    return tile.broadcast(shape);
  return tile.permute({0, -1, 1, -1})
      .broadcast({rows, shape[0] / rows, columns, shape[1] / columns})
      .reshape(shape);
}

/// Returns the element type of a tile, a pending accumulator, a view or a
/// descriptor.
static Type getElementType(Value value) {
  if (ViewType view = getViewType(value.getType()))
    return view.getElementType();
  return getTileType(value.getType()).getElementType();
}

/// Returns the element types of A, B and the accumulator of `op`.
static MatmulTypes getMatmulTypes(const Frame &frame, MmaOpInterface op) {
  return {getElementType(op.getAMutable().get()),
          getElementType(op.getBMutable().get()),
          getElementType(op.getAccMutable().get()), frame.errorModel};
}

static Tensor multiply(const Frame &frame, MmaOpInterface op, Tensor b,
                       const Tensor &acc, std::array<Value, 2> scales = {}) {
  MatmulTypes types = getMatmulTypes(frame, op);
  Tensor a = frame.getTensor(op.getAMutable().get());
  if (types.result.isFloat()) {
    a = decodeTile(frame, a, types.a, scales[0]);
    b = decodeTile(frame, b.permute({1, 0}), types.b, scales[1],
                   getFirstScaleRow(op))
            .permute({1, 0});
  }
  Tensor result = Tensor::create(acc.shape);
  multiplyAccumulate(a, b, acc, result, types);
  return result;
}

static Tensor runMma(const Frame &frame, MmaOpInterface op,
                     std::array<Value, 2> scales = {}) {
  return multiply(frame, op, frame.getTensor(op.getBMutable().get()),
                  frame.getTensor(op.getAccMutable().get()), scales);
}

/// In a wgmma, the input accumulator also has reduced precision.
static Tensor runWgmma(const Frame &frame, WgmmaOp op) {
  Tensor result = runMma(frame, op);
  if (!getMatmulTypes(frame, op).hasReducedPrecision())
    return result;
  Tensor acc = frame.getTensor(op.getAcc()).makeDense();
  double bias = getReducedPrecisionBias(frame.getTensor(op.getA()).shape[1]);
  for (auto [i, sum] : llvm::enumerate(*result.storage))
    if (std::isfinite(sum.real))
      sum.error += bias * std::abs(acc.data()[i].real);
  return result;
}

static void runUmma(Frame &frame, UmmaOp op) {
  Tensor b = frame.getTensor(op.getB());
  if (op.getPair()) {
    const BlockState &block = frame.getBlock(op);
    // The buffer may be refilled before the peer has read it.
    Tensor other =
        block.pair->swap(op, block.index % 2, load(b, {0, 0}, b.shape));
    b = block.index % 2 ? concatenate(other, b) : concatenate(b, other);
  }
  const Tensor &acc = frame.getTensor(op.getAcc());
  store(multiply(frame, op, b,
                 frame.getInteger(op.getAccumulate())
                     ? acc
                     : Tensor::splat({}, acc.shape),
                 {op.getAScale(), op.getBScale()}),
        acc, {0, 0});
}

static Tensor makeIota(IotaOp op) {
  Tensor tile = Tensor::create(op.getType().getShape());
  for (int64_t i = 0; i < tile.shape[0]; ++i)
    for (int64_t j = 0; j < tile.shape[1]; ++j)
      tile.at(i, j) = Number::ofInteger(op.getDim() == 0 ? i : j);
  return tile;
}

static Number reduceRow(const Tensor &tile, int64_t row, ReduceKind kind,
                        Type type) {
  bool isReal = isa<FloatType>(type);
  Number total = tile.at(row, 0);
  double magnitudes = std::abs(total.real);
  for (int64_t column = 1; column < tile.shape[1]; ++column) {
    Number next = tile.at(row, column);
    if (kind != ReduceKind::Add) {
      bool isLess =
          isReal ? next.real < total.real : next.integer < total.integer;
      bool isGreater =
          isReal ? next.real > total.real : next.integer > total.integer;
      double error = std::max(total.error, next.error);
      double nanCandidate =
          kind == ReduceKind::MaxNumber ? total.real : next.real;
      if ((kind == ReduceKind::Min ? isLess : isGreater) ||
          (isReal && std::isnan(nanCandidate)))
        total = next;
      total.error = error;
    } else if (isReal) {
      total = Number::ofReal(total.real + next.real, total.error + next.error);
      magnitudes += std::abs(next.real);
    } else {
      total = Number::ofInteger(
          wrapInteger(int64_t(uint64_t(total.integer) + uint64_t(next.integer)),
                      type),
          total.error + next.error);
    }
  }
  // In any order, each addition rounds a sum no larger than `magnitudes`.
  if (isReal && kind == ReduceKind::Add && std::isfinite(magnitudes))
    total.error += (type.isF64() ? 0x1p-52 : 0x1p-24) *
                   static_cast<double>(tile.shape[1] - 1) * magnitudes;
  return total;
}

static Tensor runReduce(ReduceOp op, const Tensor &source) {
  Tensor rows = op.getDim() == 1 ? source : source.permute({1, 0});
  Tensor result = Tensor::create(op.getType().getShape());
  for (int64_t row = 0; row < rows.shape[0]; ++row)
    result.data()[row] =
        reduceRow(rows, row, op.getKind(), op.getType().getElementType());
  return result;
}

static Tensor runShrink(const Frame &frame, ShrinkOp op) {
  Tensor view = frame.getTensor(op.getView());
  int64_t &size = view.shape[op.getDim()];
  size = std::clamp<int64_t>(frame.getInteger(op.getSize()), 0, size);
  return view;
}

/// Returns true if `view` is aligned, assuming that it is dense and starts at
/// an aligned address.
static bool isAligned(IsAlignedOp op, const Tensor &view) {
  ViewType type = op.getView().getType();
  return view.size() > 0 && view.shape[type.getContiguousDim()] *
                                    type.getElementBytes() % op.getBytes() ==
                                0;
}

static std::optional<RuntimeValue> evaluate(Frame &frame, Operation *op) {
  auto source = [&]() -> const Tensor & {
    return frame.getTensor(op->getOperand(0));
  };
  return TypeSwitch<Operation *, std::optional<RuntimeValue>>(op)
      .Case([&](AllocOp op) { return allocate(frame, op); })
      .Case([&](AliasOp op) { return runAlias(frame, op); })
      .Case([&](SelectBufferOp op) { return selectBuffer(frame, op); })
      .Case([&](DimOp op) { return makeInteger(source().shape[op.getDim()]); })
      .Case([&](MultiprocessorCountOp op) {
        return makeInteger(op.getNominal());
      })
      .Case([&](PermuteOp op) { return source().permute(op.getOrder()); })
      .Case([&](ShrinkOp op) { return runShrink(frame, op); })
      .Case([&](GatherOp op) {
        return gatherElements(source(), frame.getTensors(op.getIndices()));
      })
      .Case([&](AnyOp) {
        Tensor values = source().makeDense();
        bool isAnySet = llvm::any_of(ArrayRef(values.data(), values.size()),
                                     [](Number x) { return x.integer != 0; });
        return makeInteger(isAnySet ? -1 : 0);
      })
      .Case([&](IsAlignedOp op) {
        return makeInteger(isAligned(op, source()) ? -1 : 0);
      })
      .Case<AssumeAlignedOp, TensorMapOp, DescriptorOp, PendingOp, AwaitOp,
            ConvertLayoutOp>([&](Operation *) { return source(); })
      .Case([&](LoadOp op) {
        return load(source(), frame.getIntegers(op.getOrigin()),
                    op.getType().getShape(),
                    decodeZeroBits(getElementType(op)));
      })
      .Case([&](MmaOp op) {
        return runMma(frame, op, {op.getAScale(), op.getBScale()});
      })
      .Case([&](TiledMmaOp op) { return runMma(frame, op); })
      .Case([&](WgmmaOp op) { return runWgmma(frame, op); })
      .Case([&](SplatOp op) {
        return source().broadcast(op.getType().getShape());
      })
      .Case([&](BroadcastOp op) {
        return repeatElements(source(), op.getType().getShape());
      })
      .Case([&](ConcatOp op) {
        return concatenate(source(), frame.getTensor(op.getRight()));
      })
      .Case([&](InsertOp op) {
        const Tensor &destination = frame.getTensor(op.getDestination());
        Tensor result = load(destination, {0, 0}, destination.shape);
        store(source(), result, Shape(op.getOrigin()));
        return result;
      })
      .Case([&](ReshapeOp op) {
        return source().reshape(op.getType().getShape());
      })
      .Case([&](ItemOp) { return Tensor::splat(*source().data()); })
      .Case([&](IotaOp op) { return makeIota(op); })
      .Case([&](TransposeOp) { return source().permute({1, 0}); })
      .Case([&](ExtractOp op) {
        return load(source(), Shape(op.getOrigin()), op.getType().getShape());
      })
      .Case([&](ReduceOp op) { return runReduce(op, source()); })
      .Default(std::nullopt);
}

bool tilecore::interpreter::runTileOp(Frame &frame, Operation *op) {
  if (std::optional<RuntimeValue> result = evaluate(frame, op)) {
    frame.set(op->getResult(0), std::move(*result));
    return true;
  }
  bool isHandled = true;
  TypeSwitch<Operation *>(op)
      .Case<StoreOp, TmaStoreOp>([&](auto op) {
        store(frame.getTensor(op.getOperand(0)), frame.getTensor(op.getView()),
              frame.getIntegers(op.getOrigin()));
      })
      .Case([&](TmaLoadOp op) {
        copyToShared(frame, op);
        signalBytes(frame, op, op.getPair() ? 2 : 1);
      })
      .Case([&](TmaGatherOp op) {
        gatherToShared(frame, op);
        signalBytes(frame, op, 1);
      })
      .Case([&](AsyncGatherOp op) { gatherToShared(frame, op); })
      .Case([&](AsyncCopyOp op) { copyToShared(frame, op); })
      .Case([&](UmmaOp op) { runUmma(frame, op); })
      .Case([&](CopyScalesOp op) {
        store(frame.getTensor(op.getSource()),
              frame.getTensor(op.getDestination()), {0, 0});
      })
      .Default([&](Operation *) { isHandled = false; });
  return isHandled;
}
