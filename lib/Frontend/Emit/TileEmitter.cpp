//===- TileEmitter.cpp - Expressions on tiles -----------------------------===//

#include "TileEmitter.h"

#include "../Import/UnsupportedOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "tilecore/Dialect/PrefetchOps.h"
#include "tilecore/Transforms/Assertions.h"

using namespace mlir;
using namespace tilecore;

SmallVector<Span> TileEmitter::getSortedSpans() const {
  SmallVector<Span> sorted = spans;
  llvm::stable_sort(sorted, [](const Span &lhs, const Span &rhs) {
    return lhs.tileDim < rhs.tileDim;
  });
  return sorted;
}

SmallVector<Value> TileEmitter::getOrigin(Value view,
                                          ArrayRef<Span> dims) const {
  auto origin =
      llvm::map_to_vector(dims, [](auto &span) { return span.start; });
  if (cast<ViewType>(view.getType()).getRank() > dims.size())
    origin.insert(origin.begin(), b.createI32(0));
  return origin;
}

/// Returns the view of `element`, if it has one, and the spans of its
/// dimensions. With `keepsUnitLoops`, elements past the end of a unit loop read
/// as zero.
std::pair<Value, SmallVector<Span>>
TileEmitter::findView(const Element &element, bool keepsUnitLoops) const {
  StridedAccess access{materializer.getBuffer(element.tensor), element.index};
  SmallVector<Span> dims = getSortedSpans();
  llvm::erase_if(dims, [&](const Span &span) {
    return !access.dependsOnLoop(span.loop) &&
           access.getMergeability(span.loop) == StridedAccess::Always &&
           !(keepsUnitLoops && span.tileDim != Span::Unspanned &&
             span.loop.axes.empty());
  });
  auto loops = llvm::map_to_vector(dims, [](auto &span) { return span.loop; });
  return {access.hasView(loops) ? host.getView(access, loops) : Value(), dims};
}

Value TileEmitter::getView(const Element &element) const {
  return findView(element, /*keepsUnitLoops=*/true).first;
}

void TileEmitter::prefetch(const Element &element, int64_t bytes) {
  auto [view, dims] = findView(element, /*keepsUnitLoops=*/false);
  if (!view || dims.size() < 2 || dims.end()[-2].tileDim != Span::Rows)
    return;
  auto type = cast<ViewType>(view.getType());
  if (type.getRank() != dims.size() ||
      type.getContiguousDim() + 1 != dims.size())
    return;
  int64_t elementBytes = type.getElementBytes();
  ExprValue address(b, AddressOp::create(host.b, view)), stride;
  for (auto [dim, span] : llvm::enumerate(llvm::drop_end(dims))) {
    stride = ExprValue(b, StrideOp::create(host.b, view, dim)) * elementBytes;
    address = address + ExprValue(b, span.start).widen() * stride;
  }
  const Span &rows = dims.end()[-2];
  ExprValue rowCount(b, host.getSize(rows.loop.size)),
      columnCount(b, host.getSize(dims.back().loop.size));
  PrefetchOp::create(b, address, stride,
                     minimum(rowCount - ExprValue(b, rows.start), shape[0]),
                     minimum(columnCount, bytes / elementBytes) * elementBytes);
}

SmallVector<ExprValue> TileEmitter::emitCoordinates(const Polynomials &index) {
  return llvm::map_to_vector(index, [&](const Polynomial &coordinate) {
    return emitIndex(coordinate, b.getI32Type());
  });
}

/// Converts `index` in `buffer` to one in its whole view. An index that is out
/// of bounds stays so.
void TileEmitter::mergeLeadingCoordinates(const Buffer &buffer,
                                          SmallVector<ExprValue> &index) {
  for (ExprValue &coordinate : index)
    coordinate = coordinate.saturateToI32().resize(32);
  if (index.empty())
    index.push_back(ExprValue::createI32(b, 0));
  Polynomial outerSize = 1;
  for (size_t dim = 1; index.size() > ViewType::kMaxRank; ++dim) {
    outerSize = outerSize * buffer.sizes[dim - 1];
    ExprValue size(b, host.getSize(buffer.sizes[dim]));
    ExprValue isInBounds = (index[0] >= 0) &
                           (index[0] < ExprValue(b, host.getSize(outerSize))) &
                           (index[1] >= 0) & (index[1] < size);
    index[1] =
        isInBounds.select(index[0] * size + index[1], size.createConstant(-1));
    index.erase(index.begin());
  }
}

ExprValue TileEmitter::gather(const Buffer &buffer,
                              SmallVector<ExprValue> index) {
  mergeLeadingCoordinates(buffer, index);
  return ExprValue::gather(b, host.getWholeView(buffer), index);
}

void TileEmitter::scatter(ExprValue value, const LaunchOutput &output,
                          std::optional<AtomicKind> kind) {
  SmallVector<ExprValue> index = emitCoordinates(output.access.index);
  for (auto [coordinate, offset, size] :
       llvm::zip(index, output.offsets, output.access.buffer.sizes)) {
    if (!offset)
      continue;
    // An offset is clamped so that the sums cannot wrap around. A negative one
    // counts from the end.
    ExprValue clamped =
        minimum(maximum(emit(offset).widen(), -kMaxSize - 1), kMaxSize)
            .resize(32);
    coordinate =
        (clamped < 0)
            .select(clamped + ExprValue(b, host.getSize(size)), clamped) +
        coordinate;
  }
  mergeLeadingCoordinates(output.access.buffer, index);
  for (const Span &span : spans)
    if (span.tileDim != Span::Unspanned &&
        !span.loop.size.divide(shape[span.tileDim]))
      index[0] =
          (getCoordinate(span) < ExprValue(b, host.getSize(span.loop.size)))
              .select(index[0], index[0].createConstant(-1));
  auto indices = llvm::map_to_vector(index, [&](ExprValue coordinate) -> Value {
    return coordinate.broadcastTo(shape);
  });
  Value view = host.getWholeView(output.access.buffer);
  if (kind)
    AtomicAtOp::create(b, *kind, value, view, indices, Value());
  else
    ScatterOp::create(b, value, view, indices);
}

ExprValue TileEmitter::load(const Element &element, bool keepsUnitLoops) {
  auto [view, dims] = findView(element, keepsUnitLoops);
  if (!view)
    return gather(materializer.getBuffer(element.tensor),
                  emitCoordinates(element.index));
  SmallVector<Value> origin = getOrigin(view, dims);
  if (dims.empty() || dims.back().tileDim == Span::Unspanned)
    return ExprValue::gather(b, view,
                             llvm::map_to_vector(origin, [&](Value coordinate) {
                               return ExprValue(b, coordinate);
                             }));

  Coord spanned(1, 1);
  for (const Span &span : dims)
    if (span.tileDim != Span::Unspanned)
      spanned[span.tileDim] = shape[span.tileDim];
  // A column is loaded as a row.
  bool isColumn = dims.back().tileDim == Span::Rows;
  ExprValue tile(
      b, LoadOp::create(b,
                        RankedTensorType::get(
                            isColumn ? Coord(1, shape[0]) : spanned,
                            cast<ViewType>(view.getType()).getElementType()),
                        view, origin));
  if (isColumn)
    tile = tile.transpose();
  return broadcastsReads ? tile.broadcastTo(shape) : tile;
}

ExprValue TileEmitter::getCoordinate(const Span &span) const {
  ExprValue start(b, span.start);
  if (span.tileDim == Span::Unspanned)
    return start;
  return start + ExprValue::iota(b, span.tileDim, shape[span.tileDim]);
}

ExprValue TileEmitter::emitIndex(const Polynomial &index, Type type) {
  auto buildOnHost = [&](const Polynomial &value) {
    return ExprValue(b, host.build(value, type));
  };
  auto widen = [&](ExprValue value) {
    return type.isInteger(32)
               ? value
               : ExprValue(b, arith::ExtSIOp::create(
                                  b, value.getTypeWithElement(type), value));
  };
  Polynomial start = index;
  for (Symbol axis : analysis.getAxes(index))
    start = start.substitute(axis, 0);
  ExprValue sum = buildOnHost(start);
  for (const Span &span : spans) {
    const Loop &loop = span.loop;
    for (auto [axis, size, inner] :
         llvm::zip_equal(loop.axes, loop.sizes, getDenseStrides(loop.sizes))) {
      if (!index.containsSymbol(axis))
        continue;
      ExprValue coordinate = getCoordinate(span);
      if (inner != 1)
        coordinate = coordinate / ExprValue(b, host.getSize(inner));
      if (axis != loop.axes.front())
        coordinate = coordinate % ExprValue(b, host.getSize(size));
      sum = widen(coordinate) * buildOnHost(index.getCoefficient(axis)) + sum;
    }
  }
  return sum;
}

/// Memory holds an i1 in a byte.
static ExprValue truncateLoaded(TileBuilder &b, ExprValue read, Type type) {
  if (!type.isInteger(1))
    return read;
  return {b, arith::TruncIOp::create(b, read.getTypeWithElement(type), read)};
}

/// Checks `condition` for the elements of the tile that lie within the loops.
void TileEmitter::emitAssertion(ExprValue condition, StringRef message) {
  ExprValue violation = equals(condition, 0);
  for (const Span &span : spans)
    violation = violation & (getCoordinate(span) <
                             ExprValue(b, host.getSize(span.loop.size)));
  assertNoViolation(b, violation, message);
}

ExprValue TileEmitter::emitGather(Operation *extract,
                                  SmallVector<ExprValue> index) {
  Value tensor = extract->getOperand(0);
  Polynomials extents;
  for (const Span &span : spans)
    extents.push_back(span.loop.size);
  if (!extract->hasAttr(kGatherAttrName))
    if (Value computed = materializer.computeSparseGather(
            tensor, index, estimateElementCount(extents), b))
      return {b, computed};
  return truncateLoaded(
      b,
      index.size() > ViewType::kMaxRank
          ? gather(materializer.getBuffer(tensor), std::move(index))
          : ExprValue::gather(b, materializer.getView(tensor), index),
      extract->getResultTypes()[0]);
}

ExprValue TileEmitter::emitSubexpression(Value subexpr) {
  Type type = subexpr.getType();
  if (const Leaf *leaf = analysis.getLeaf(subexpr)) {
    if (leaf->kind == Leaf::Argument)
      return {b, host.getArgument(leaf->element.tensor)};
    if (leaf->kind == Leaf::Index)
      return emitIndex(leaf->element.index[0],
                       type.isIndex() &&
                               analysis.fitsI32(leaf->element.index[0])
                           ? b.getI32Type()
                           : getStorageType(type));
    return truncateLoaded(b, load(leaf->element, /*keepsUnitLoops=*/false),
                          type);
  }
  Operation *op = subexpr.getDefiningOp();
  if (APInt index; type.isIndex() && matchPattern(op, m_ConstantInt(&index)))
    return {b, arith::ConstantIntOp::create(b, index.getSExtValue(),
                                            index.isSignedIntN(32) ? 32 : 64)};
  if (isa<arith::ConstantOp>(op))
    return {b, b.clone(*op)->getResult(0)};
  auto operands = llvm::map_to_vector(
      IndexAnalysis::getOperands(subexpr),
      [&](Value operand) { return emittedValues.at(operand); });
  if (StringAttr message = IndexAnalysis::getAssertionMessage(subexpr)) {
    emitAssertion(operands[0], message);
    return operands[1];
  }
  if (isa<tensor::ExtractOp>(op))
    return emitGather(op, operands);
  // GELU divides each element by a constant. For 16-bit types, multiplying by
  // the reciprocal in f32 is as accurate, and takes far fewer instructions.
  if (double inverse = 1;
      isa<arith::DivFOp>(op) && type.getIntOrFloatBitWidth() == 16 &&
      IndexAnalysis::stripScale(subexpr, inverse) != subexpr) {
    ExprValue quotient = operands[0].widen() * inverse;
    return {b, arith::TruncFOp::create(b, quotient.getTypeWithElement(type),
                                       quotient)};
  }
  return applyScalarOp(b, op, operands);
}

ExprValue TileEmitter::emit(Value expr) {
  Location outerLocation = b.getLoc();
  for (Value subexpr : IndexAnalysis::getSubexpressions(expr)) {
    if (emittedValues.contains(subexpr))
      continue;
    if (subexpr.getDefiningOp() && !isa<UnknownLoc>(subexpr.getLoc()))
      b.setLoc(subexpr.getLoc());
    ExprValue value = emitSubexpression(subexpr);
    emittedValues[subexpr] = value;
    b.setLoc(outerLocation);
  }
  return emittedValues.at(expr);
}

ExprValue TileEmitter::emitForStore(Value expr, Type storageType) {
  ExprValue value = emit(expr);
  if (expr.getType().isInteger(1)) {
    value = value.broadcastTo(shape);
    return {b, arith::ExtUIOp::create(b, value.getTypeWithElement(storageType),
                                      value)};
  }
  if (expr.getType().isIndex()) {
    ExprValue resized = value.resize(storageType.getIntOrFloatBitWidth());
    if (resized.getBitWidth() < value.getBitWidth())
      emitAssertion(
          equals(resized.widen(), value),
          "an index in a result does not fit i32; return i64 instead");
    value = resized;
  }
  return value.broadcastTo(shape);
}

/// Emits the gather `expr`, whose last index is the loop of `kDim`, with that
/// loop along the columns. Rows of that form load asynchronously.
ExprValue TileEmitter::emitGatheredRows(Value expr, Span::Dimension kDim) {
  if (kDim == Span::Columns)
    return emit(expr).broadcastTo(shape);
  TileEmitter transposed(analysis, host, materializer, b);
  transposed.shape = {shape[1], shape[0]};
  for (Span &span : transposed.spans = spans)
    if (span.tileDim != Span::Unspanned)
      span.tileDim = Span::Dimension(Span::Columns - span.tileDim);
  return transposed.emitGatheredRows(expr, Span::Columns).transpose();
}

ExprValue TileEmitter::emitPadded(Value expr, Span::Dimension tileDim,
                                  TypedAttr padding) {
  const Span &span = *llvm::find_if(
      spans, [&](const Span &s) { return s.tileDim == tileDim; });
  bool padsWithZeros = padding == b.getZeroAttr(padding.getType());
  if (analysis.isLeaf(expr, Leaf::Read) && padsWithZeros &&
      (span.loop.axes.empty() ||
       span.loop.iteratesAnyOf(analysis.getFreeAxes(expr))) &&
      getView(analysis.getLeaf(expr)->element))
    return load(analysis.getLeaf(expr)->element, /*keepsUnitLoops=*/true)
        .broadcastTo(shape);
  if (padsWithZeros &&
      analysis.getGatheredColumn(expr) == span.loop.linearIndex)
    return emitGatheredRows(expr, tileDim);
  // TMA can round a tile to tf32 only if the rounding is the last op.
  if (auto rounding = expr.getDefiningOp<arith::TruncFOp>();
      rounding && expr.getType().isTF32() &&
      padding == b.getZeroAttr(expr.getType())) {
    Value source = rounding.getIn();
    ExprValue tile =
        emitPadded(source, tileDim, b.getZeroAttr(source.getType()));
    return {b, arith::TruncFOp::create(
                   b, tile.getTypeWithElement(expr.getType()), tile)};
  }
  ExprValue tile = emit(expr).broadcastTo(shape);
  if (span.loop.size != 0 && span.loop.size.divide(shape[tileDim]))
    return tile;
  ExprValue isInBounds =
      getCoordinate(span) < ExprValue(b, host.getSize(span.loop.size));
  return isInBounds.select(tile, {b, arith::ConstantOp::create(b, padding)});
}
