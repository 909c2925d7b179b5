//===- Buffers.cpp - Tensors in memory, and views of them -----------------===//

#include "Buffers.h"

#include "../Import/UnsupportedOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "tilecore/Transforms/Utils.h"

using namespace mlir;
using namespace tilecore;
using arith::CmpIPredicate;

Loop::Loop(const IndexAnalysis &analysis, ArrayRef<Symbol> axes)
    : axes(axes), sizes(analysis.getSizes(axes)), size(multiplyAll(sizes)),
      linearIndex(analysis.linearize(axes)) {}

//===----------------------------------------------------------------------===//
// Strided accesses
//===----------------------------------------------------------------------===//

Polynomial StridedAccess::getStride(Symbol axis) const {
  return linearize(index, buffer.strides).getCoefficient(axis);
}

/// Returns, for each axis of `loop`, its stride minus the stride that merging
/// requires.
static Polynomials getStrideErrors(const StridedAccess &access,
                                   const Loop &loop) {
  Polynomials errors;
  for (auto [axis, inner] :
       llvm::zip_equal(loop.axes, getDenseStrides(loop.sizes)))
    errors.push_back(access.getStride(axis) -
                     inner * access.getStride(loop.axes.back()));
  return errors;
}

StridedAccess::Mergeability
StridedAccess::getMergeability(const Loop &loop) const {
  Polynomials zeros(loop.axes.size());
  if (getStrideErrors(*this, loop) == zeros)
    return Always;
  StridedAccess packed = *this;
  packed.buffer.strides = getDenseStrides(buffer.sizes);
  return buffer.isCallerOwned && getStrideErrors(packed, loop) == zeros
             ? IfPacked
             : Never;
}

bool StridedAccess::dependsOnLoop(const Loop &loop) const {
  return !loop.axes.empty() &&
         llvm::any_of(index, [&](const Polynomial &coordinate) {
           return coordinate.containsSymbol(loop.axes.back());
         });
}

bool StridedAccess::isContiguousInAny(ArrayRef<Loop> loops) const {
  return llvm::any_of(loops, [&](const Loop &loop) {
    return loop.axes.empty() || getStride(loop.axes.back()) == 1;
  });
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

Value HostBuilder::castInteger(Value integer, Type type) {
  Type from = integer.getType();
  if (from == type)
    return integer;
  if (type.isInteger(1))
    return b.compare(CmpIPredicate::ne, integer, build(0, from));
  if (from.isInteger(1))
    return b.createOrFold<arith::ExtUIOp>(type, integer);
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return b.createOrFold<arith::ExtSIOp>(type, integer);
  return b.createOrFold<arith::TruncIOp>(type, integer);
}

/// Builds `op`, for which `isHostFloatOp` is true, and its operands.
Value HostBuilder::buildFloatOp(Operation *op) {
  if (Value cached = floats.lookup(op->getResult(0)))
    return cached;
  IRMapping mapping;
  for (Value operand : op->getOperands()) {
    Operation *definition = operand.getDefiningOp();
    mapping.map(operand, operand.getType().isInteger()
                             ? build(sizes.get(operand), operand.getType())
                         : definition ? buildFloatOp(definition)
                                      : getArgument(operand));
  }
  return floats[op->getResult(0)] = b.clone(*op, mapping)->getResult(0);
}

Value HostBuilder::buildOpaque(const Sizes::Origin &origin) {
  Operation *op = origin.value.getDefiningOp();
  if (isa<arith::FPToSIOp, arith::CmpFOp>(op))
    return buildFloatOp(op);
  auto lowerType = [&](Type type) {
    return type.isIndex() ? b.getI64Type() : type;
  };
  SmallVector<Value> operands;
  for (auto [operand, type] :
       llvm::zip_equal(origin.operands, op->getOperandTypes()))
    operands.push_back(build(operand, lowerType(type)));
  Type type = lowerType(origin.value.getType());
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return convertScalarToDtype(b, b.getLoc(), operands[0], type,
                                isa<arith::IndexCastUIOp>(op));
  Operation *clone = b.clone(*op);
  clone->setOperands(operands);
  clone->getResult(0).setType(type);
  return clone->getResult(0);
}

Value HostBuilder::getSymbol(Symbol symbol) {
  if (auto it = symbols.find(symbol); it != symbols.end())
    return it->second;
  const Sizes::Origin &origin = sizes.getOrigin(symbol);
  Value value = origin.value.getDefiningOp() ? buildOpaque(origin)
                                             : getArgument(origin.value);
  if (isa<ViewType>(value.getType()))
    value = b.createOrFold<DimOp>(value, origin.dim);
  return symbols[symbol] = value;
}

Value HostBuilder::build(const Polynomial &value, Type type) {
  Value &cached = builtValues[{type.getAsOpaquePointer(), value}];
  if (!cached && type.isInteger(1))
    cached = castInteger(build(value, b.getI64Type()), type);
  if (!cached)
    cached = value.build(b, type, [&](Symbol symbol) {
      return castInteger(getSymbol(symbol), type);
    });
  return cached;
}

Value HostBuilder::getSize(const Polynomial &size) {
  SmallVector<Symbol> usedSymbols = size.getSymbols();
  bool isArgumentSize = usedSymbols.size() == 1 &&
                        size == Polynomial::fromSymbol(usedSymbols[0]) &&
                        sizes.isSize(usedSymbols[0]);
  if (!usedSymbols.empty() && !isArgumentSize &&
      checkedSizes.insert(size).second) {
    Type i64 = b.getI64Type();
    cf::AssertOp::create(
        b,
        b.compare(CmpIPredicate::sle, build(size, i64), build(kMaxSize, i64)),
        "a computed size, or the product of the sizes of merged dimensions, "
        "must be at most 2^30");
  }
  return build(size, b.getI32Type());
}

void HostBuilder::assertSizeCheck(const SizeCheck &check) {
  check.build(b, build(check.value, b.getI64Type()));
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

ViewType HostBuilder::getViewType(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  SmallVector<int64_t> shape(type.getShape());
  if (shape.empty())
    shape.push_back(1);
  return ViewType::getGlobal(shape, getSignatureType(type.getElementType()),
                             shape.size() - 1);
}

Buffer HostBuilder::wrapView(Value view, Polynomials shape) {
  Buffer buffer{view, std::move(shape), {}, /*isCallerOwned=*/true};
  buffer.matchesView = !buffer.sizes.empty();
  for (unsigned dim : llvm::seq<unsigned>(buffer.sizes.size())) {
    if (dim == cast<ViewType>(view.getType()).getContiguousDim()) {
      buffer.strides.emplace_back(1);
      continue;
    }
    Symbol stride = sizes.addSymbol();
    symbols[stride] = StrideOp::create(b, view, dim);
    buffer.strides.push_back(Polynomial::fromSymbol(stride));
  }
  return buffer;
}

/// Returns the dimensions of a view of a dense array of `shape`.
static Polynomials mergeLeadingDims(Polynomials dims) {
  if (dims.empty())
    dims = {1};
  while (dims.size() > ViewType::kMaxRank) {
    dims[1] = dims[0] * dims[1];
    dims.erase(dims.begin());
  }
  return dims;
}

Buffer HostBuilder::allocate(Type element, Polynomials shape) {
  Polynomials dims = mergeLeadingDims(shape);
  Value view = b.allocate(
      ViewType::getGlobal(getStaticShape(dims), getStorageType(element),
                          dims.size() - 1),
      llvm::map_to_vector(dims, [&](auto &size) { return getSize(size); }));
  return {view, shape, getDenseStrides(shape), false, dims == shape};
}

Buffer HostBuilder::makeResult(Type tensor, Polynomials shape) {
  auto values =
      llvm::map_to_vector(shape, [&](auto &size) { return getSize(size); });
  if (values.empty())
    values.push_back(getSize(1));
  return wrapView(b.allocate(getViewType(tensor), values), std::move(shape));
}

static DenseElementsAttr convertForStorage(DenseElementsAttr data) {
  Type storageType = getStorageType(data.getElementType());
  if (storageType == data.getElementType())
    return data;
  return data.mapValues(storageType, [&](const APInt &value) {
    return value.zextOrTrunc(storageType.getIntOrFloatBitWidth());
  });
}

Buffer HostBuilder::makeConstant(ElementsAttr data) {
  ShapedType type = data.getShapedType();
  Polynomials shape(type.getShape().begin(), type.getShape().end());
  bool fitsViewRank = !shape.empty() && shape.size() <= ViewType::kMaxRank;
  auto storageType = RankedTensorType::get(
      fitsViewRank ? type.getShape() : ArrayRef<int64_t>{type.getNumElements()},
      getStorageType(type.getElementType()));
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(data))
    data = DenseResourceElementsAttr::get(storageType, resource.getRawHandle());
  else
    data =
        convertForStorage(cast<DenseElementsAttr>(data)).reshape(storageType);
  return {DataOp::create(b, getViewType(storageType), data), shape,
          getDenseStrides(shape), false, fitsViewRank};
}

Value HostBuilder::castView(Value view, ViewType type) {
  if (view.getType() == type)
    return view;
  SmallVector<Value> strides;
  for (unsigned dim : llvm::seq(type.getRank()))
    strides.push_back(StrideOp::create(b, view, dim));
  return ReinterpretOp::create(b, type, view, build(0, b.getI64Type()),
                               b.getSizes(view), strides);
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

Value HostBuilder::buildIsPacked(const StridedAccess &access,
                                 ArrayRef<Loop> loops) {
  Type i64 = b.getI64Type();
  Value isPacked = arith::ConstantIntOp::create(b, 1, 1);
  for (const Loop &loop : loops) {
    for (auto [size, error] :
         llvm::zip_equal(loop.sizes, getStrideErrors(access, loop))) {
      Value hasUnitSize =
          b.compare(CmpIPredicate::slt, build(size, i64), build(2, i64));
      Value stridesMatch =
          b.compare(CmpIPredicate::eq, build(error, i64), build(0, i64));
      isPacked = b.apply<arith::AndIOp>(
          b.apply<arith::OrIOp>(hasUnitSize, stridesMatch), isPacked);
    }
  }
  return isPacked;
}

/// Allocates workspace with the shape of `view`, or an empty one if `isPacked`.
Value HostBuilder::allocateUnlessPacked(Value isPacked, Value view) {
  auto type = cast<ViewType>(view.getType());
  SmallVector<int64_t> shape(type.getShape());
  SmallVector<Value> values = b.getSizes(view);
  shape[0] = ShapedType::kDynamic;
  values[0] = b.select(isPacked, b.createI32(0), values[0]);
  return b.allocate(ViewType::getGlobal(shape, type.getElementType(),
                                        type.getContiguousDim()),
                    values);
}

/// Makes `access` refer to `copy` unless `isPacked` is true at run time.
void HostBuilder::redirectToCopy(StridedAccess &access, Value isPacked,
                                 Value copy, bool copiesContents) {
  Value original = access.buffer.view;
  Value copyView = castView(copy, cast<ViewType>(original.getType()));
  auto branch = scf::IfOp::create(b, original.getType(), isPacked,
                                  /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, original);
  b.setInsertionPointToStart(branch.elseBlock());
  if (copiesContents)
    buildCopy(b, original, copy);
  scf::YieldOp::create(b, copyView);
  b.setInsertionPointAfter(branch);
  access.buffer = wrapView(branch.getResult(0), access.buffer.sizes);
}

/// Returns a permutation of the buffer's view, or null unless `loops` are
/// exactly its dimensions.
Value HostBuilder::buildPermutedView(const StridedAccess &access,
                                     ArrayRef<Loop> loops) {
  if (!access.buffer.matchesView || loops.size() != access.index.size())
    return {};
  SmallVector<int64_t> order;
  for (const Loop &loop : loops) {
    auto dims = llvm::seq<int64_t>(int64_t(loops.size()));
    auto it = llvm::find_if(dims, [&](int64_t dim) {
      return access.index[dim] == loop.linearIndex &&
             access.buffer.sizes[dim] == loop.size &&
             !llvm::is_contained(order, dim);
    });
    if (it == dims.end())
      return {};
    order.push_back(*it);
  }
  return b.permute(access.buffer.view, order);
}

Value HostBuilder::buildReinterpretedView(const StridedAccess &access,
                                          ArrayRef<Loop> accessLoops) {
  SmallVector<Loop> loops(accessLoops);
  if (!access.isContiguousInAny(loops))
    loops.insert(loops.begin(), Loop());
  Polynomial offset = linearize(access.index, access.buffer.strides);
  Polynomials shape, strides;
  for (const Loop &loop : loops) {
    for (Symbol axis : loop.axes)
      offset = offset.substitute(axis, 0);
    shape.push_back(loop.size);
    strides.push_back(loop.axes.empty() ? 0
                                        : access.getStride(loop.axes.back()));
  }
  // A unit dimension can have any stride: 1 if no other dimension is
  // contiguous, otherwise one that keeps the alignment of a row.
  auto findLast = [](const Polynomials &list, const Polynomial &value) {
    return list.rend() - std::find(list.rbegin(), list.rend(), value) - 1;
  };
  int64_t contiguous = findLast(strides, 1);
  if (contiguous < 0)
    strides[contiguous = findLast(shape, 1)] = 1;
  for (auto [loop, stride] : llvm::zip_equal(loops, strides))
    if (loop.axes.empty() && stride == 0)
      stride = shape[contiguous];

  Value source = access.buffer.view;
  Polynomials cacheKey = shape;
  llvm::append_range(cacheKey, strides);
  cacheKey.push_back(offset);
  Value &view = views[{source.getAsOpaquePointer(), cacheKey}];
  if (!view)
    view = ReinterpretOp::create(
        b,
        ViewType::getGlobal(getStaticShape(shape),
                            cast<ViewType>(source.getType()).getElementType(),
                            contiguous),
        source, build(offset, b.getI64Type()),
        llvm::map_to_vector(shape, [&](auto &size) { return getSize(size); }),
        llvm::map_to_vector(strides, [&](auto &stride) {
          return build(stride, b.getI64Type());
        }));
  return view;
}

static bool needsPacking(const StridedAccess &access, ArrayRef<Loop> loops) {
  return llvm::any_of(loops, [&](const Loop &loop) {
    return access.getMergeability(loop) == StridedAccess::IfPacked;
  });
}

/// Returns true if `view`, of workspace or constants, is aligned in every call.
static bool isAlwaysAligned(const StridedAccess &access, ArrayRef<Loop> loops,
                            ViewType view) {
  if (access.buffer.isCallerOwned || loops.size() != view.getRank() ||
      llvm::any_of(view.getShape(), [](int64_t size) { return size < 1; }))
    return false;
  const Loop &row = loops[view.getContiguousDim()];
  Polynomial vectorWidth = kVectorBytes / view.getElementBytes();
  Polynomial start = linearize(access.index, access.buffer.strides);
  return row.size.divide(vectorWidth) &&
         (start - row.linearIndex).divide(vectorWidth) &&
         llvm::none_of(loops, [&](const Loop &loop) {
           return !loop.axes.empty() && access.getStride(loop.axes.back()) == 0;
         });
}

Value HostBuilder::getView(StridedAccess access, ArrayRef<Loop> loops) {
  if (!access.fitsView(loops)) {
    if (!std::exchange(hasFailed, true))
      emitError(b.getLoc(), "accessing this tensor requires a view of rank ")
          << loops.size() + !access.isContiguousInAny(loops)
          << " after merging dimensions, but the maximum rank is "
          << ViewType::kMaxRank;
    return access.buffer.view;
  }
  Value view = buildPermutedView(access, loops);
  if (!view && needsPacking(access, loops)) {
    Polynomials errors;
    for (const Loop &loop : loops)
      llvm::append_range(errors, getStrideErrors(access, loop));
    std::erase(errors, 0);
    Buffer &cached =
        packedBuffers[{access.buffer.view.getAsOpaquePointer(), errors}];
    if (!cached.view) {
      Value isPacked = buildIsPacked(access, loops);
      redirectToCopy(access, isPacked,
                     allocateUnlessPacked(isPacked, access.buffer.view),
                     /*copiesContents=*/true);
      cached = access.buffer;
    }
    access.buffer = cached;
  }
  if (!view)
    view = buildReinterpretedView(access, loops);
  return isAlwaysAligned(access, loops, cast<ViewType>(view.getType()))
             ? assumeAligned(b, view)
             : view;
}

Value HostBuilder::getWholeView(const Buffer &buffer) {
  if (buffer.matchesView)
    return buffer.view;
  Polynomials dims = mergeLeadingDims(buffer.sizes);
  Type i64 = b.getI64Type();
  return ReinterpretOp::create(
      b,
      ViewType::getGlobal(
          getStaticShape(dims),
          cast<ViewType>(buffer.view.getType()).getElementType(),
          dims.size() - 1),
      buffer.view, build(0, i64),
      llvm::map_to_vector(dims, [&](auto &size) { return getSize(size); }),
      llvm::map_to_vector(getDenseStrides(dims),
                          [&](auto &stride) { return build(stride, i64); }));
}

PendingWrite HostBuilder::startWrite(StridedAccess access,
                                     ArrayRef<Loop> loops) {
  if (!needsPacking(access, loops) || !access.fitsView(loops))
    return {getView(access, loops)};
  Polynomial writtenCount = 1;
  for (const Loop &loop : loops)
    writtenCount = writtenCount * loop.size;
  Value original = access.buffer.view, isPacked = buildIsPacked(access, loops);
  Value copy = allocateUnlessPacked(isPacked, original);
  redirectToCopy(access, isPacked, copy,
                 writtenCount != multiplyAll(access.buffer.sizes));
  return {buildReinterpretedView(access, loops), isPacked, copy, original};
}

void HostBuilder::finishWrite(const PendingWrite &write) {
  if (write.isPacked)
    b.createIf(b.apply<arith::XOrIOp>(write.isPacked, -1),
               [&] { buildCopy(b, write.copy, write.original); });
}
