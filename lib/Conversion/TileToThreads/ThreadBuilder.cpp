//===- ThreadBuilder.cpp - Building per-thread code -----------------------===//

#include "ThreadBuilder.h"

using namespace mlir;
using namespace tilecore;

static void convertView(ViewType view, SmallVectorImpl<Type> &types) {
  Builder b(view.getContext());
  if (view.isShared()) {
    types.push_back(LLVM::LLVMPointerType::get(b.getContext(), kSharedSpace));
  } else if (view.isTmem()) {
    types.push_back(b.getI32Type());
  } else {
    types.push_back(b.getI64Type());
    types.append(view.getRank(), b.getI32Type());
    types.append(view.getRank(), b.getI64Type());
  }
}

Type tilecore::getRegisterType(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (!isStorageOnlyFloat(element))
    return element;
  return IntegerType::get(type.getContext(), 8 * getElementBytes(element));
}

ThreadTypeConverter::ThreadTypeConverter() {
  addConversion([](Type type, SmallVectorImpl<Type> &types) -> LogicalResult {
    MLIRContext *context = type.getContext();
    if (RankedTensorType tile = getTileType(type)) {
      const Layout *layout = getLayout(type);
      if (!layout)
        return failure();
      types.append(layout->getExtent(Axis::Register), getRegisterType(tile));
    } else if (auto view = dyn_cast<ViewType>(type)) {
      convertView(view, types);
    } else if (isa<BarrierType>(type)) {
      types.push_back(LLVM::LLVMPointerType::get(context, kSharedSpace));
    } else if (isa<DescriptorType>(type)) {
      types.push_back(IntegerType::get(context, 32));
    } else if (isa<TensorMapType>(type)) {
      types.push_back(LLVM::LLVMPointerType::get(context));
    } else {
      types.push_back(isStorageOnlyFloat(type) ? getRegisterType(type) : type);
    }
    return success();
  });
  addSourceMaterialization(
      [](OpBuilder &b, Type type, ValueRange inputs, Location location) {
        return UnrealizedConversionCastOp::create(b, location, type, inputs)
            .getResult(0);
      });
  addTargetMaterialization([](OpBuilder &b, TypeRange types, ValueRange inputs,
                              Location location) -> Values {
    return UnrealizedConversionCastOp::create(b, location, types, inputs)
        .getResults();
  });
}

Value ThreadBuilder::getRelativeWarpIndex() {
  Value index = apply<arith::SubIOp>(kernel.warp, warpRange.firstWarp);
  return warpRange.replicas == 1
             ? index
             : apply<arith::RemUIOp>(index, warpRange.warps);
}

Value ThreadBuilder::getReplicaIndex() {
  if (warpRange.replicas == 1)
    return createI32(0);
  return apply<arith::DivUIOp>(
      apply<arith::SubIOp>(kernel.warp, warpRange.firstWarp), warpRange.warps);
}

/// Returns `index / weight % size`.
static Value extractModeIndex(TileBuilder &b, Value index, int64_t weight,
                              int64_t size) {
  return b.apply<arith::RemUIOp>(b.apply<arith::DivUIOp>(index, weight), size);
}

std::array<Value, 2> ThreadBuilder::getThreadElement(const Layout &layout,
                                                     bool withLane) {
  std::array<Value, 2> element{createI32(0), createI32(0)};
  for (unsigned dim : {0, 1}) {
    int64_t weight = 1;
    for (const Mode &mode : layout.getModes(dim)) {
      if (mode.axis == Axis::Warp || (mode.axis == Axis::Lane && withLane)) {
        Value id =
            mode.axis == Axis::Lane ? kernel.lane : getRelativeWarpIndex();
        Value value = extractModeIndex(*this, id, mode.stride, mode.size);
        element[dim] = apply<arith::AddIOp>(
            element[dim], apply<arith::MulIOp>(value, weight));
      }
      weight *= mode.size;
    }
  }
  return element;
}

Value ThreadBuilder::isFirstReplica(const Layout &layout) {
  Value replicaBits = createI32(0);
  for (const Mode &mode : layout.getReplicas()) {
    Value id = mode.axis == Axis::Lane ? kernel.lane : getRelativeWarpIndex();
    replicaBits = apply<arith::OrIOp>(
        replicaBits, extractModeIndex(*this, id, mode.stride, mode.size));
  }
  return compare(arith::CmpIPredicate::eq, replicaBits, createI32(0));
}

Value ThreadBuilder::getAxisOffset(const Layout &layout, unsigned dim,
                                   Axis axis, Value coordinate) {
  Value position = createI32(0);
  int64_t weight = 1;
  for (const Mode &mode : layout.getModes(dim)) {
    if (mode.axis == axis) {
      Value value = extractModeIndex(*this, coordinate, weight, mode.size);
      position = apply<arith::AddIOp>(position,
                                      apply<arith::MulIOp>(value, mode.stride));
    }
    weight *= mode.size;
  }
  return position;
}

Value ThreadBuilder::addBytes(Value pointer, Value bytes) {
  // `inbounds nuw` lets LDS instructions use constants as immediate offsets.
  bool shared =
      cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace() ==
      kSharedSpace;
  return LLVM::GEPOp::create(
      *this, pointer.getType(), getI8Type(), pointer, bytes,
      shared ? LLVM::GEPNoWrapFlags::inbounds | LLVM::GEPNoWrapFlags::nuw
             : LLVM::GEPNoWrapFlags::none);
}

Value ThreadBuilder::pack(ValueRange scalars, Type type) {
  Value packed = scalars.front();
  if (scalars.size() > 1) {
    packed = LLVM::PoisonOp::create(
        *this, VectorType::get(int64_t(scalars.size()), packed.getType()));
    for (auto [index, scalar] : llvm::enumerate(scalars))
      packed = LLVM::InsertElementOp::create(*this, packed, scalar,
                                             createI32(int64_t(index)));
  }
  if (!type || type == packed.getType())
    return packed;
  return LLVM::BitcastOp::create(*this, type, packed);
}

Values ThreadBuilder::unpack(Value packed, Type element) {
  element = getRegisterType(element);
  auto vector = dyn_cast<VectorType>(packed.getType());
  int64_t count = (vector ? vector.getNumElements() : 1) *
                  getElementBytes(packed.getType()) / getElementBytes(element);
  if (count == 1)
    return {pack(packed, element)};
  packed = pack(packed, VectorType::get(count, element));
  Values scalars;
  for (int64_t i = 0; i < count; ++i)
    scalars.push_back(
        LLVM::ExtractElementOp::create(*this, packed, createI32(i)));
  return scalars;
}

Value ThreadBuilder::shuffle(Value scalar, int64_t mask) {
  Type type = scalar.getType();
  if (unsigned width = type.getIntOrFloatBitWidth(); width < 32) {
    Type bits = getIntegerType(width);
    Value word =
        arith::ExtUIOp::create(*this, getI32Type(), pack(scalar, bits));
    Value other = arith::TruncIOp::create(*this, bits, shuffle(word, mask));
    return pack(other, type);
  }
  Values words = unpack(scalar, getI32Type());
  for (Value &word : words)
    word = ShuffleOp::create(*this, word, mask);
  return pack(words, type);
}

Values ThreadBuilder::packWords(ValueRange scalars) {
  size_t perWord = 4 / getElementBytes(scalars.front().getType());
  Values words;
  for (size_t i = 0; i < scalars.size(); i += perWord)
    words.push_back(pack(scalars.slice(i, perWord), getI32Type()));
  return words;
}

Values ThreadBuilder::unpackStruct(Value value) {
  auto type = dyn_cast<LLVM::LLVMStructType>(value.getType());
  if (!type)
    return {value};
  Values fields;
  for (int64_t i : llvm::seq(int64_t(type.getBody().size())))
    fields.push_back(LLVM::ExtractValueOp::create(*this, value, i));
  return fields;
}

Type ThreadBuilder::getStructOrType(TypeRange types) {
  if (types.size() == 1)
    return types.front();
  return LLVM::LLVMStructType::getLiteral(getContext(), llvm::to_vector(types));
}

Values ThreadBuilder::emitInlineAsm(const Twine &text, StringRef constraints,
                                    ValueRange operands, TypeRange results) {
  SmallVector<Type, 1> type;
  if (!results.empty())
    type.push_back(getStructOrType(results));
  auto op = LLVM::InlineAsmOp::create(
      *this, type, operands, text.str(), constraints, /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None,
      LLVM::AsmDialectAttr(), ArrayAttr());
  return results.empty() ? Values() : unpackStruct(op.getRes());
}

Values tilecore::gather(ValueRange values, ArrayRef<int64_t> indices) {
  Values gathered;
  for (int64_t index : indices)
    gathered.push_back(values[index]);
  return gathered;
}

void tilecore::scatter(ValueRange values, ArrayRef<int64_t> indices,
                       Values &into) {
  for (auto [value, index] : llvm::zip_equal(values, indices))
    into[index] = value;
}
