//===- Scaling.cpp - Low-precision operands and block scales --------------===//

#include "Scaling.h"
#include "Arithmetic.h"
#include "tilecore/Dialect/QuantizedOps.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

constexpr int64_t kRowsPerAtom = 128, kScalesPerAtom = 4;

Tensor interpreter::unpackAtoms(const Tensor &atoms, ArrayRef<int64_t> origin,
                                ArrayRef<int64_t> shape, Type elementType) {
  Tensor scales = Tensor::create(shape);
  for (int64_t r = 0; r < shape[0]; ++r)
    for (int64_t s = 0; s < shape[1]; ++s)
      scales.at(r, s) = atoms.read(
          {origin[0] + r / kRowsPerAtom, origin[1] + s / kScalesPerAtom,
           16 * (r % 32) + 4 * (r / 32 % 4) + s % kScalesPerAtom},
          decodeZeroBits(elementType));
  return scales;
}

static double decodeE2m1(int64_t code) {
  static constexpr std::array kMagnitudes{0.0, 0.5, 1.0, 1.5,
                                          2.0, 3.0, 4.0, 6.0};
  return kMagnitudes[code & 7] * (code & 8 ? -1 : 1);
}

/// Returns the integer in the low bits of `code`.
static double decodeInteger(int64_t code, const CodeFormat &format) {
  int64_t range = int64_t{1} << format.bits;
  code &= range - 1;
  return double(format.isSigned && code >= range / 2 ? code - range : code);
}

/// Returns the element of `rows` that holds code `k`, shifted so that the code
/// is in its low bits.
static Number readCode(const Tensor &rows, int64_t row, int64_t k,
                       const CodeFormat &format) {
  if (!format.isPacked) {
    Number byte = rows.at(row, k * format.bits / 8);
    return Number::ofInteger(byte.integer >> k * format.bits % 8, byte.error);
  }
  static constexpr std::array<std::array<int, 4>, 4> kE2m1Bits{
      {{6, 7, 8, 15}, {3, 4, 5, 12}, {0, 1, 2, 9}, {13, 14, 10, 11}}};
  Number word = rows.at(row, k / 32 * 4 + k / 2 % 4);
  int64_t half = word.integer >> k % 2 * 16, slot = k / 8 % 4, code = 0;
  for (int64_t bit = 0; bit < 4; ++bit)
    code |=
        (half >> (format.isInteger ? 4 * slot + bit : kE2m1Bits[slot][bit]) & 1)
        << bit;
  return Number::ofInteger(code, word.error);
}

/// Returns the values of the codes in `rows`. Integers are relative to
/// `zeroPoints`, which has one for each `block`, or else to the default.
static Tensor decodeCodes(const Tensor &rows, const CodeFormat &format,
                          const std::optional<Tensor> &zeroPoints = {},
                          std::array<int64_t, 2> block = {}) {
  Tensor values = Tensor::create(
      {rows.shape[0], format.getCodesPerElement() * rows.shape[1]});
  Number defaultZeroPoint =
      Number::ofInteger(format.isSigned ? 0 : int64_t{1} << (format.bits - 1));
  for (int64_t row = 0; row < values.shape[0]; ++row) {
    for (int64_t k = 0; k < values.shape[1]; ++k) {
      Number code = readCode(rows, row, k, format);
      Number zero = zeroPoints
                        ? zeroPoints->read({row / block[0], k / block[1]})
                        : defaultZeroPoint;
      values.at(row, k) = Number::ofReal(
          format.isInteger ? decodeInteger(code.integer, format) -
                                 decodeInteger(zero.integer, format)
                           : decodeE2m1(code.integer),
          code.error + zero.error > 0 ? kInfinity : 0);
    }
  }
  return values;
}

/// Unpacks each i8 of `rows` into two e2m1 values. Floats are returned as is.
static Tensor decodeValues(const Tensor &rows, Type elementType) {
  return isa<FloatType>(elementType) ? rows
                                     : decodeCodes(rows, {.isInteger = false});
}

/// Adds the error of rounding each of `values` to `type`.
static Tensor addRoundingErrors(Tensor values, FloatType type) {
  runtime::FloatFormat format = getFormat(type);
  for (Number &value : MutableArrayRef(values.data(), values.size()))
    value = addRoundingError(value, format);
  return values;
}

/// Returns `value * factor`. A kernel may overflow or flush a result outside
/// the normal range of `format`. It may apply `factor` to a sum of values,
/// which differs if that is infinite.
static Number applyScale(Number value, Number factor,
                         const runtime::FloatFormat &format) {
  Number result = Number::ofReal(value.real * factor.real);
  double magnitude = std::abs(result.real);
  if (std::isinf(value.error + factor.error) || std::isinf(factor.real) ||
      (std::isfinite(magnitude) && magnitude > format.maxValue))
    return Number::ofReal(result.real, kInfinity);
  if (std::isfinite(magnitude))
    result.error = value.error * (std::abs(factor.real) + factor.error) +
                   factor.error * std::abs(value.real) +
                   (magnitude < getSmallestNormal(format) ? magnitude : 0);
  return result;
}

/// Multiplies each `block` of `values` by its element of `scales`.
static Tensor applyScale(const Tensor &values, const Tensor &scales,
                         std::array<int64_t, 2> block,
                         const runtime::FloatFormat &format) {
  Tensor result = Tensor::create(values.shape);
  for (int64_t row = 0; row < values.shape[0]; ++row)
    for (int64_t k = 0; k < values.shape[1]; ++k)
      result.at(row, k) = applyScale(
          values.at(row, k), scales.at(row / block[0], k / block[1]), format);
  return result;
}

static Tensor decodeTile(const Frame &frame, const Tensor &rows,
                         Type elementType, Value scales, FloatType resultType,
                         int64_t firstScaleRow = 0) {
  Tensor values = decodeValues(rows, elementType);
  if (!scales)
    return values;
  Tensor factors = frame.getTensor(scales);
  // A buffer of scales is padded to whole atoms.
  factors = factors.shift(firstScaleRow * factors.strides[0]);
  factors.shape[0] = std::min(factors.shape[0], values.shape[0]);
  return applyScale(
      values, factors,
      {values.shape[0] / factors.shape[0], values.shape[1] / factors.shape[1]},
      getFormat(resultType));
}

Tensor interpreter::decodeTile(const Frame &frame, const Tensor &rows,
                               Type elementType, Value scales,
                               int64_t firstScaleRow) {
  return ::decodeTile(frame, rows, elementType, scales,
                      Float32Type::get(elementType.getContext()),
                      firstScaleRow);
}

static Tensor runDequantizeGroups(const Frame &frame, DequantizeGroupsOp op) {
  auto getBlock = [&](Value tile) -> std::array<int64_t, 2> {
    Coord shape = getTileShape(op), counts = getTileShape(tile);
    return {shape[0] / counts[0], shape[1] / counts[1]};
  };
  Tensor codes = frame.getTensor(op.getCodes());
  CodeFormat format = op.getCodeFormat();
  Value zeroPoints = op.getZeroPoints(), scales = op.getScales();
  Tensor values = zeroPoints
                      ? decodeCodes(codes, format, frame.getTensor(zeroPoints),
                                    getBlock(zeroPoints))
                      : decodeCodes(codes, format);
  if (!scales)
    return values;
  auto type = cast<FloatType>(op.getType().getElementType());
  values = applyScale(values, frame.getTensor(scales), getBlock(scales),
                      getFormat(type));
  return format.isInteger ? addRoundingErrors(values, type) : values;
}

/// Returns the part of `tensor` for `batch`, which is all of it unless operand
/// `index` of `op` has batches.
static Tensor selectBatch(Tensor tensor, ScaledMatmulLike op, unsigned index,
                          int64_t batch) {
  if (!op.isBatched(index))
    return tensor;
  tensor = tensor.shift(batch * tensor.strides[0]);
  tensor.shape.erase(tensor.shape.begin());
  tensor.strides.erase(tensor.strides.begin());
  return tensor;
}

int64_t interpreter::checkScaledShapes(const Frame &frame,
                                       ScaledMatmulLike op) {
  std::array<Shape, 2> shapes;
  std::array<int64_t, 2> extents{};
  for (unsigned index : {0, 1}) {
    shapes[index] = frame.getTensor(op->getOperand(index)).shape;
    extents[index] = shapes[index].back() * op.getPackingFactor(index);
  }
  int64_t kExtent = std::min(extents[0], extents[1]);
  if (op.isBatched(0) && op.isBatched(1) && shapes[0][0] != shapes[1][0])
    fail(op, "a and b must have the same batch size, but have ", shapes[0][0],
         " and ", shapes[1][0]);
  for (unsigned index : {0, 1}) {
    // The last byte, or block of words, may end in padding.
    int64_t factor = op.getPackingFactor(index);
    if (extents[index] !=
        int64_t(llvm::alignTo(kExtent, factor == 8 ? 32 : factor)))
      fail(op, "a and b must have the same K extent, but have ", extents[0],
           " and ", extents[1]);
  }
  for (unsigned index : {0, 1}) {
    if (!op.getScale(index))
      continue;
    Shape expected = shapes[index];
    expected.back() = kExtent;
    MutableArrayRef<int64_t> counts = MutableArrayRef(expected).take_back(2);
    for (auto [count, block] : llvm::zip(counts, op.getScaleBlock(index)))
      count = block ? llvm::divideCeilSigned(count, block) : 1;
    if (op.hasScaleAtoms(index)) {
      counts[0] = llvm::divideCeilSigned(counts[0], kRowsPerAtom);
      counts[1] = llvm::divideCeilSigned(counts[1], kScalesPerAtom);
      expected.push_back(kRowsPerAtom * kScalesPerAtom);
    }
    for (auto [name, tensor] : {std::pair("scales", op.getScale(index)),
                                {"zero points", op.getZeroPoint(index)}})
      if (tensor && frame.getTensor(tensor).shape != expected)
        fail(op, "the ", name, " of ", index == 0 ? "a" : "b", " must be ",
             runtime::join(expected, "x"), ", not ",
             runtime::join(frame.getTensor(tensor).shape, "x"));
  }
  return kExtent;
}

/// Returns the type that the scaled integer weights of `op` may be rounded to.
static FloatType getWeightType(ScaledMatmulLike op) {
  auto a = cast<FloatType>(op.getOperandType(0).getElementType());
  if (a.getWidth() == 16)
    return a;
  auto scale = cast<FloatType>(getElementTypeOrSelf(op.getScale(1)));
  bool has8BitScales =
      op.getScale(0) && !getElementTypeOrSelf(op.getScale(0)).isF32();
  return scale.isF16() && !has8BitScales ? scale
                                         : BFloat16Type::get(op.getContext());
}

Tensor interpreter::decodeOperand(const Frame &frame, ScaledMatmulLike op,
                                  unsigned index, int64_t batch,
                                  int64_t kExtent) {
  auto getMatrix = [&](Value tensor) {
    return selectBatch(frame.getTensor(tensor), op, index, batch);
  };
  Tensor values = getMatrix(op->getOperand(index));
  Value scales = op.getScale(index), zeroPoints = op.getZeroPoint(index);
  std::array<int64_t, 2> block{};
  if (scales)
    block = op.getScaleBlock(index);
  bool scalesElements = block[1] != 0;
  for (int64_t &size : block)
    size = size ? size : std::numeric_limits<int32_t>::max();
  std::optional<CodeFormat> codes = op.getCodeFormat(index);
  values =
      zeroPoints ? decodeCodes(values, *codes, getMatrix(zeroPoints), block)
      : codes ? decodeCodes(values, *codes)
              : decodeValues(values, op.getOperandType(index).getElementType());
  values.shape[1] = kExtent;
  if (!scales)
    return values;
  Tensor factors = getMatrix(scales);
  if (op.hasScaleAtoms(index))
    factors = unpackAtoms(
        factors, {0, 0},
        {values.shape[0], llvm::divideCeilSigned(kExtent, block[1])},
        getElementTypeOrSelf(scales));
  values = applyScale(values, factors, block,
                      getFormat(Float32Type::get(op.getContext())));
  return codes && codes->isInteger && scalesElements
             ? addRoundingErrors(values, getWeightType(op))
             : values;
}

MatmulTypes interpreter::getMatmulTypes(const Frame &frame,
                                        ScaledMatmulLike op) {
  std::optional<CodeFormat> codes = op.getCodeFormat(1);
  // Integers of 4 bits may be multiplied as fp8.
  return {op.getOperandType(0).getElementType(),
          !codes
              ? op.getOperandType(1).getElementType()
              : IntegerType::get(op.getContext(),
                                 codes->isInteger && codes->bits == 4 ? 8 : 16),
          Float32Type::get(op.getContext()), frame.errorModel};
}

static Tensor runScaledMatmul(const Frame &frame, ScaledMatmulLike op) {
  int64_t kExtent = checkScaledShapes(frame, op);
  Shape a = frame.getTensor(op->getOperand(0)).shape,
        b = frame.getTensor(op->getOperand(1)).shape;
  int64_t batchCount = op.isBatched(0) ? a[0] : op.isBatched(1) ? b[0] : 1;
  Tensor result = Tensor::create({batchCount, a.end()[-2], b.end()[-2]});
  MatmulTypes types = getMatmulTypes(frame, op);
  for (int64_t batch = 0; batch < batchCount; ++batch) {
    Tensor lhs = decodeOperand(frame, op, 0, batch, kExtent),
           rhs = decodeOperand(frame, op, 1, batch, kExtent);
    Tensor matrix = result.shift(batch * result.strides[0]).permute({1, 2});
    multiplyAccumulate(lhs, rhs.permute({1, 0}), matrix, matrix, types);
  }
  return op.isBatched(0) || op.isBatched(1) ? result : result.permute({1, 2});
}

bool interpreter::runScaledOp(Frame &frame, Operation *op) {
  bool isHandled = true;
  TypeSwitch<Operation *>(op)
      .Case([&](ScaledMatmulLike op) {
        frame.set(op->getResult(0), runScaledMatmul(frame, op));
      })
      .Case([&](DequantizeGroupsOp op) {
        frame.set(op, runDequantizeGroups(frame, op));
      })
      .Case([&](LoadScalesOp op) {
        frame.set(op, unpackAtoms(frame.getTensor(op.getView()),
                                  frame.getIntegers(op.getOrigin()),
                                  op.getType().getShape(),
                                  op.getType().getElementType()));
      })
      .Case([&](DequantizeOp op) {
        frame.set(op, ::decodeTile(
                          frame, frame.getTensor(op.getValues()),
                          getElementTypeOrSelf(op.getValues()), op.getScales(),
                          cast<FloatType>(op.getType().getElementType())));
      })
      .Default([&](Operation *) { isHandled = false; });
  return isHandled;
}
