//===- Interpreter.cpp - Conversion of arguments and results --------------===//

#include "tilecore/Interpreter/Interpreter.h"
#include "Arithmetic.h"
#include "Frame.h"
#include "tilecore/Dialect/TileDialect.h"

#include <cstring>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

/// Returns the shape and element type of a scalar, a tensor or a view.
static std::pair<ArrayRef<int64_t>, Type>
getShapeAndElementType(Operation *function, Type type) {
  std::pair<ArrayRef<int64_t>, Type> parts({}, type);
  if (auto view = dyn_cast<ViewType>(type))
    parts = {view.getShape(), view.getElementType()};
  else if (auto tensor = dyn_cast<ShapedType>(type); tensor && tensor.hasRank())
    parts = {tensor.getShape(), tensor.getElementType()};
  if (!parts.second.isIntOrIndexOrFloat())
    fail(function, "the reference interpreter takes and returns scalars, "
                   "tensors, memrefs and views");
  return parts;
}

static Tensor importArray(func::FuncOp function, BlockArgument argument,
                          const runtime::HostArray &array) {
  auto [shape, type] = getShapeAndElementType(function, argument.getType());
  bool isReal = isa<FloatType>(type);
  // An array of one element represents rank 0.
  ArrayRef<int64_t> actualShape = array.shape;
  if (shape.empty() && llvm::equal(actualShape, std::array{1}))
    actualShape = {};
  // Leading dimensions beyond the maximum rank are merged.
  Shape expanded;
  if (shape.size() > ViewType::kMaxRank &&
      actualShape.size() == ViewType::kMaxRank) {
    expanded.assign(shape.begin(), shape.end() - (ViewType::kMaxRank - 1));
    int64_t dynamicSize = actualShape[0];
    for (int64_t size : expanded)
      dynamicSize /= std::max<int64_t>(size, 1);
    std::ranges::replace(expanded, ShapedType::kDynamic, dynamicSize);
    llvm::append_range(expanded, actualShape.drop_front());
    if (runtime::countElements(expanded) == runtime::countElements(actualShape))
      actualShape = expanded;
  }
  if (failed(verifyCompatibleShape(shape, actualShape)) ||
      isReal == isInteger(array.type))
    fail(function, "argument ", argument.getArgNumber(), " cannot be ",
         runtime::formatArrayType(array.type, array.shape));
  Tensor tensor = Tensor::create(actualShape);
  forEachRange(
      tensor.size(), 1 << 16, [&, type = type](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          Number &number = tensor.data()[i];
          if (isReal)
            number.real = array.get(i);
          else
            number = Number::ofInteger(wrapInteger(array.getInteger(i), type));
        }
      });
  return tensor;
}

static Array exportArray(func::FuncOp function, Type type,
                         const RuntimeValue &runtimeValue) {
  Type element = getShapeAndElementType(function, type).second;
  bool isReal = isa<FloatType>(element);
  // Memory holds true as 1.
  int64_t mask = element.isInteger(1) ? 1 : -1;
  Tensor tensor = std::get<Tensor>(runtimeValue).makeDense();
  Array array{{tensor.shape.begin(), tensor.shape.end()}};
  if (array.shape.empty())
    array.shape = {1};
  for (; array.shape.size() > ViewType::kMaxRank;
       array.shape.erase(array.shape.begin()))
    array.shape[1] *= array.shape[0];
  array.elements.reserve(tensor.size());
  for (const Number &number : ArrayRef(tensor.data(), tensor.size()))
    array.elements.push_back(
        {isReal ? number.real : static_cast<double>(number.integer & mask),
         number.error});
  return array;
}

static std::vector<Array> runFunction(func::FuncOp function,
                                      ArrayRef<runtime::HostArray> arguments,
                                      ErrorModel errorModel) {
  if (function.isExternal())
    fail(function, "the function has no body");
  if (arguments.size() != function.getNumArguments())
    fail(function, "the function takes ", function.getNumArguments(),
         " arguments, not ", arguments.size());
  RuntimeValues inputs;
  for (auto [argument, array] :
       llvm::zip_equal(function.getArguments(), arguments))
    inputs.push_back(importArray(function, argument, array));
  RuntimeValues results = Frame(errorModel).run(function.getBody(), inputs);

  std::vector<Array> arrays;
  for (auto [type, input] :
       llvm::zip_equal(function.getArgumentTypes(), inputs))
    arrays.push_back(isa<ViewType, MemRefType>(type)
                         ? exportArray(function, type, input)
                         : Array());
  inputs.clear();
  for (const auto &[index, type, result] :
       llvm::enumerate(function.getResultTypes(), results)) {
    auto writes =
        function.getResultAttrOfType<IntegerAttr>(index, "tile.writes");
    (writes ? arrays.at(writes.getInt()) : arrays.emplace_back()) =
        exportArray(function, type, result);
  }
  return arrays;
}

FailureOr<std::vector<Array>>
tilecore::interpreter::interpret(func::FuncOp function,
                                 ArrayRef<runtime::HostArray> arguments,
                                 ErrorModel errorModel) {
  try {
    return runFunction(function, arguments, errorModel);
  } catch (const Failure &failure) {
    return failure.op->emitError(failure.message);
  } catch (const runtime::Error &error) {
    return function.emitError(error.what());
  }
}
