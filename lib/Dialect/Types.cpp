//===- Types.cpp - Types of the tile dialect ------------------------------===//

#include "tilecore/Dialect/TileDialect.h"

#include "mlir/IR/DialectImplementation.h"
#include "tilecore/Layout/Standard.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore;

#define GET_TYPEDEF_CLASSES
#include "tilecore/Dialect/Types.cpp.inc"

void TileDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "tilecore/Dialect/Types.cpp.inc"
      >();
}

static bool isTileShape(ArrayRef<int64_t> shape) {
  return shape.size() == 2 && shape[0] > 0 && shape[1] > 0 &&
         shape[0] <= kMaxTileElements / shape[1];
}

bool tilecore::isStorageOnlyFloat(Type element) {
  return isa<Float8E4M3FNType, Float8E4M3FNUZType, Float8E5M2Type,
             Float8E8M0FNUType, FloatTF32Type>(element);
}

static bool isStorable(Type type) {
  return isStorageOnlyFloat(type) || type.isF64() || type.isF32() ||
         type.isF16() || type.isBF16() || type.isSignlessInteger(8) ||
         type.isSignlessInteger(16) || type.isSignlessInteger(32) ||
         type.isSignlessInteger(64);
}

bool tilecore::isTileType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isTileShape(tensor.getShape()) &&
         (isStorable(tensor.getElementType()) ||
          tensor.getElementType().isSignlessInteger(1)) &&
         (!tensor.getEncoding() || isa<LayoutAttr>(tensor.getEncoding()));
}

RankedTensorType tilecore::getTileType(Type type) {
  if (auto pending = dyn_cast<PendingType>(type))
    return pending.getTile();
  return dyn_cast<RankedTensorType>(type);
}

const Layout *tilecore::getLayout(Type type) {
  RankedTensorType tile = getTileType(type);
  auto layout =
      dyn_cast_if_present<LayoutAttr>(tile ? tile.getEncoding() : Attribute());
  return layout ? &layout.getValue() : nullptr;
}

Type tilecore::cloneWithLayout(Type type, const Layout &layout) {
  RankedTensorType tile = getTileType(type).cloneWithEncoding(
      LayoutAttr::get(type.getContext(), layout));
  if (isa<PendingType>(type))
    return PendingType::get(type.getContext(), tile);
  return tile;
}

int64_t tilecore::getElementBytes(Type type) {
  unsigned bits = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  return llvm::bit_ceil(llvm::divideCeil(bits, 8));
}

ViewType tilecore::getViewType(Type type) {
  return TypeSwitch<Type, ViewType>(type)
      .Case([](ViewType view) { return view; })
      .Case<DescriptorType, TensorMapType>(
          [](auto holder) { return holder.getView(); })
      .Default(ViewType());
}

//===----------------------------------------------------------------------===//
// ViewType
//===----------------------------------------------------------------------===//

static unsigned findContiguousDim(const Layout &layout) {
  return layout.usesOnly(Axis::Offset) && layout.getMemoryVectorWidth(0) > 1
             ? 0
             : 1;
}

static std::optional<Layout> getDefaultLayout(ArrayRef<int64_t> shape,
                                              Type element, MemorySpace space,
                                              unsigned contiguousDim) {
  if (space == MemorySpace::Global || !isTileShape(shape) ||
      !isStorable(element) || contiguousDim > 1)
    return std::nullopt;
  if (space == MemorySpace::Tmem)
    return getTensorMemoryLayout(Coord(shape));
  return getSwizzledLayout(Coord(shape), contiguousDim,
                           tilecore::getElementBytes(element));
}

ViewType ViewType::getGlobal(ArrayRef<int64_t> shape, Type elementType,
                             unsigned contiguousDim, int64_t alignment) {
  return get(elementType.getContext(), shape, elementType, MemorySpace::Global,
             LayoutAttr(), contiguousDim, alignment);
}

ViewType ViewType::getLocal(Type elementType, const Layout &layout,
                            MemorySpace space) {
  MLIRContext *context = elementType.getContext();
  return get(context, layout.getShape(), elementType, space,
             LayoutAttr::get(context, layout), findContiguousDim(layout), 1);
}

int64_t ViewType::getElementBytes() const {
  return tilecore::getElementBytes(getElementType());
}

bool ViewType::hasScaleLayout() const {
  if (isGlobal() || getElementBytes() != 1)
    return false;
  Coord shape(getShape());
  return getLayout() == (isTmem() ? getTensorMemoryScaleLayout(shape)
                                  : getSharedScaleLayout(shape));
}

std::optional<unsigned> ViewType::getContiguousTileDim() const {
  if (getContiguousDim() + 2 < getRank())
    return std::nullopt;
  return getContiguousDim() + 2 - getRank();
}

SmallVector<int64_t> ViewType::getDimsInnermostFirst() const {
  SmallVector<int64_t> dims{getContiguousDim()};
  for (unsigned dim : llvm::reverse(llvm::seq(getRank())))
    if (dim != getContiguousDim())
      dims.push_back(dim);
  return dims;
}

int64_t ViewType::getBufferAlignment() const {
  if (isTmem())
    return hasScaleLayout() ? 4 : 32;
  return std::max<int64_t>(128, 8 * getLayout().getSwizzleBytes());
}

int64_t ViewType::getBufferSize() const {
  int64_t bytes =
      getElementBytes() *
      getLayout().getExtent(isTmem() ? Axis::TmemColumn : Axis::Offset);
  int64_t size = isTmem() ? llvm::divideCeilSigned(bytes, 4) : bytes;
  return llvm::divideCeilSigned(size, getBufferAlignment()) *
         getBufferAlignment();
}

Type ViewType::parse(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type element;
  if (parser.parseLess() || parser.parseDimensionList(shape) ||
      parser.parseType(element))
    return {};

  MemorySpace space = MemorySpace::Global;
  LayoutAttr layout;
  unsigned contiguousDim = shape.size() - 1;
  int64_t alignment = 1;
  auto parseField = [&]() -> ParseResult {
    StringRef word;
    if (failed(parser.parseOptionalKeyword(&word)))
      return parser.parseAttribute(layout);
    if (std::optional<MemorySpace> named = symbolizeMemorySpace(word)) {
      space = *named;
      return success();
    }
    if (word == "contiguous")
      return failure(parser.parseEqual() || parser.parseInteger(contiguousDim));
    if (word == "align")
      return failure(parser.parseEqual() || parser.parseInteger(alignment));
    return parser.emitError(location,
                            "expected global, shared, tmem, "
                            "contiguous, align or a layout, but got '")
           << word << "'";
  };
  while (succeeded(parser.parseOptionalComma()))
    if (parseField())
      return {};
  if (parser.parseGreater())
    return {};

  if (!layout)
    if (auto standard = getDefaultLayout(shape, element, space, contiguousDim))
      layout = LayoutAttr::get(parser.getContext(), *standard);
  if (layout)
    contiguousDim = findContiguousDim(layout.getValue());
  return parser.getChecked<ViewType>(location, parser.getContext(),
                                     ArrayRef(shape), element, space, layout,
                                     contiguousDim, alignment);
}

void ViewType::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printDimensionList(getShape());
  printer << 'x' << getElementType();
  if (!isGlobal())
    printer << ", " << stringifyMemorySpace(getSpace());
  if (!isGlobal() && getDefaultLayout(getShape(), getElementType(), getSpace(),
                                      getContiguousDim()) != getLayout())
    printer << ", " << getLayoutAttr();
  else if (getContiguousDim() + 1 != getRank())
    printer << ", contiguous = " << getContiguousDim();
  if (getAlignment() != 1)
    printer << ", align = " << getAlignment();
  printer << '>';
}

static LogicalResult
verifyLocalView(function_ref<InFlightDiagnostic()> emitError,
                ArrayRef<int64_t> shape, MemorySpace space, LayoutAttr layout) {
  if (!isTileShape(shape))
    return emitError() << "a view of shared or tensor memory must have two "
                          "static sizes and at most "
                       << kMaxTileElements << " elements";
  std::optional<Layout> tmem = getTensorMemoryLayout(Coord(shape));
  if (space == MemorySpace::Tmem && !tmem)
    return emitError() << "a view of tensor memory must have 64 rows or a "
                          "multiple of 128, but has "
                       << shape[0];
  if (!layout || layout.getValue().getShape() != Coord(shape))
    return emitError() << "the layout must have the view's shape, " << shape[0]
                       << "x" << shape[1];
  const Layout &value = layout.getValue();
  if (space == MemorySpace::Shared && !value.usesOnly(Axis::Offset))
    return emitError()
           << "a layout in shared memory can use only offset, but is "
           << layout;
  if (space == MemorySpace::Tmem &&
      value != getTensorMemoryScaleLayout(Coord(shape)) &&
      (!value.usesOnly({Axis::TmemLane, Axis::TmemColumn}) ||
       value.getExtent(Axis::TmemLane) > 128 ||
       value.getModes(1) != tmem->getModes(1)))
    return emitError() << "a layout in tensor memory must keep each row in "
                          "adjacent columns of one of the 128 lanes, but is "
                       << layout;
  return success();
}

LogicalResult ViewType::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<int64_t> shape, Type elementType,
                               MemorySpace space, LayoutAttr layout,
                               unsigned contiguousDim, int64_t alignment) {
  if (!isStorable(elementType))
    return emitError() << "a view's element type must be f32, f64, tf32, f16, "
                          "bf16, f8E4M3FN, f8E5M2, "
                          "f8E8M0FNU, i64, i32, i16 or i8, but is "
                       << elementType;
  if (shape.empty() || shape.size() > kMaxRank)
    return emitError() << "a view's rank must be from 1 to " << kMaxRank
                       << ", but is " << shape.size();
  if (contiguousDim >= shape.size())
    return emitError() << "'contiguous' must be less than the rank, "
                       << shape.size() << ", but is " << contiguousDim;
  if (alignment != 1 && ((alignment != 16 && alignment != 64) || layout))
    return emitError() << "'align' must be 16 or 64, on a global view, but is "
                       << alignment << " on a " << stringifyMemorySpace(space)
                       << " view";
  if (space != MemorySpace::Global)
    return verifyLocalView(emitError, shape, space, layout);
  if (layout)
    return emitError() << "a global view must not have a layout, but has "
                       << layout;
  if (int64_t size = *llvm::max_element(shape); size > int64_t{1} << 30)
    return emitError() << "a size must be at most 2^30, but is " << size;
  return success();
}

//===----------------------------------------------------------------------===//
// Other types
//===----------------------------------------------------------------------===//

LogicalResult
DescriptorType::verify(function_ref<InFlightDiagnostic()> emitError,
                       ViewType view, unsigned kDim) {
  if (!view.isShared() || kDim > 1)
    return emitError()
           << "a descriptor requires a shared view and k = 0 or 1, but has "
           << view << " and k = " << kDim;
  if (!SharedDescriptor::fromLayout(view.getLayout(), kDim,
                                    view.getElementBytes()))
    return emitError() << "no descriptor describes " << view
                       << "; use the default layout, with a multiple of 32 "
                          "bytes along k and of 8 elements across it";
  return success();
}

SharedDescriptor DescriptorType::getFields() const {
  return *SharedDescriptor::fromLayout(getView().getLayout(), getKDim(),
                                       getView().getElementBytes());
}

LogicalResult PendingType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  RankedTensorType tile) {
  Type element = tile.getElementType();
  if (!isTileType(tile) || (!element.isF32() && !element.isInteger(32)))
    return emitError() << "an accumulator must be a tile of f32 or i32, but is "
                       << tile;
  return success();
}

LogicalResult SoftmaxType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  int64_t rows, bool) {
  if (!isTileShape({rows, 1}))
    return emitError() << "a softmax must have 1 to " << kMaxTileElements
                       << " rows, but has " << rows;
  return success();
}

RankedTensorType SoftmaxType::getColumnType() const {
  return RankedTensorType::get({getRows(), 1}, Float32Type::get(getContext()));
}

LogicalResult RingType::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<Type> buffers) {
  for (Type buffer : buffers)
    if (auto view = dyn_cast<ViewType>(buffer); !view || view.isGlobal())
      return emitError() << "a ring's buffers must be views of shared or "
                            "tensor memory, but one is "
                         << buffer;
  return success();
}
