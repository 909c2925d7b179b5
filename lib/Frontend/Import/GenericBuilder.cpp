//===- GenericBuilder.cpp - Building linalg.generic ops -------------------===//

#include "GenericBuilder.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "tilecore/Transforms/Utils.h"

using namespace mlir;
using namespace tilecore;

MixedSizes GenericBuilder::getShape(Value tensor) {
  MixedSizes shape;
  for (auto [dim, size] :
       llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape())) {
    if (ShapedType::isStatic(size))
      shape.push_back(getIndexAttr(size));
    else
      shape.push_back(Value(tensor::DimOp::create(*this, tensor, dim)));
  }
  return shape;
}

Value GenericBuilder::createIndex(OpFoldResult index) {
  return getValueOrCreateConstantIndexOp(*this, getLoc(), index);
}

Value GenericBuilder::convert(Value scalar, Type type) {
  if (scalar.getType() != type &&
      (type.isIndex() || scalar.getType().isIndex()))
    return arith::IndexCastOp::create(*this, type, scalar);
  return convertScalarToDtype(*this, getLoc(), scalar, type,
                              /*isUnsignedCast=*/false);
}

Value GenericBuilder::createIsNan(Value scalar) {
  if (!isa<FloatType>(scalar.getType()))
    return createConstant(getBoolAttr(false));
  return arith::CmpFOp::create(*this, arith::CmpFPredicate::UNO, scalar,
                               scalar);
}

Value GenericBuilder::createEmpty(const MixedSizes &shape, Type element) {
  return tensor::EmptyOp::create(*this, shape, element);
}

Value GenericBuilder::createFill(const MixedSizes &shape, TypedAttr value) {
  return createMap(shape, value.getType(), {}, [&](ValueRange, ValueRange) {
    return Values{createConstant(value)};
  });
}

Value GenericBuilder::createReshape(Value tensor, const MixedSizes &shape) {
  SmallVector<int64_t> staticShape;
  Values sizes;
  for (OpFoldResult size : shape) {
    staticShape.push_back(isa<Value>(size) ? ShapedType::kDynamic
                                           : *getConstantIntValue(size));
    sizes.push_back(createIndex(size));
  }
  Value list = tensor::FromElementsOp::create(
      *this, RankedTensorType::get({std::ssize(sizes)}, getIndexType()), sizes);
  return tensor::ReshapeOp::create(
      *this, cast<RankedTensorType>(tensor.getType()).clone(staticShape),
      tensor, list);
}

OpFoldResult GenericBuilder::countElements(Value tensor) {
  Value count = createIndex(getIndexAttr(1));
  for (OpFoldResult size : getShape(tensor))
    count = apply<arith::MulIOp>(createIndex(size), count);
  return getAsOpFoldResult(count);
}

linalg::GenericOp GenericBuilder::createGeneric(ValueRange inputs,
                                                ValueRange inits,
                                                ArrayRef<AffineMap> maps,
                                                BodyBuilder buildBody) {
  auto loops = llvm::seq(maps.back().getNumDims());
  auto iterators = llvm::map_to_vector(loops, [&](unsigned loop) {
    return maps.back().isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                             : utils::IteratorType::reduction;
  });
  auto generic = linalg::GenericOp::create(
      *this, inits.getTypes(), inputs, inits, maps, iterators,
      [&](OpBuilder &, Location, ValueRange arguments) {
        Values indices;
        for (unsigned loop : loops)
          indices.push_back(linalg::IndexOp::create(*this, loop));
        linalg::YieldOp::create(*this, buildBody(arguments, indices));
      });
  eraseDeadOps(generic);
  return generic;
}

Value GenericBuilder::createMap(const MixedSizes &shape, Type element,
                                ValueRange inputs, BodyBuilder buildBody) {
  SmallVector<AffineMap> maps(inputs.size() + 1,
                              getMultiDimIdentityMap(shape.size()));
  return createGeneric(inputs, createEmpty(shape, element), maps, buildBody)
      .getResult(0);
}

Value GenericBuilder::convertElements(Value tensor, Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return createMap(getShape(tensor), element, tensor,
                   [&](ValueRange elements, ValueRange) {
                     return Values{convert(elements[0], element)};
                   });
}

IRMapping GenericBuilder::cloneBody(Block &body, ValueRange arguments,
                                    ValueRange indices) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &op : llvm::drop_end(body)) {
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      mapping.map(index.getResult(), indices[index.getDim()]);
    else
      clone(op, mapping);
  }
  return mapping;
}

Values GenericBuilder::evaluateBody(Block &body, ValueRange arguments,
                                    ValueRange indices) {
  IRMapping mapping = cloneBody(body, arguments, indices);
  return llvm::map_to_vector(body.back().getOperands(), [&](Value yielded) {
    return mapping.lookupOrDefault(yielded);
  });
}

void tilecore::replaceOp(Operation *op, ValueRange values) {
  OpBuilder builder(op);
  for (auto [result, value] : llvm::zip_equal(op->getResults(), values))
    result.replaceAllUsesWith(builder.createOrFold<tensor::CastOp>(
        op->getLoc(), result.getType(), value));
  op->erase();
}
