//===- MmaOps.cpp - Tensor core instructions ------------------------------===//

#include "Verification.h"

#include "mlir/IR/Builders.h"
#include "tilecore/Layout/Standard.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore;

static Coord getOperandShape(Type type) {
  if (ViewType view = getViewType(type))
    return Coord(view.getShape());
  return Coord(getTileType(type).getShape());
}

static Type getOperandElement(Type type) {
  if (ViewType view = getViewType(type))
    return view.getElementType();
  RankedTensorType tile = getTileType(type);
  return tile ? tile.getElementType() : type;
}

std::optional<Format> tilecore::getFormat(Type operand, Type acc) {
  Type element = getOperandElement(operand);
  if (element.isSignlessInteger(8))
    return getOperandElement(acc).isInteger() ? Format::S8 : Format::E2M1;
  return TypeSwitch<Type, std::optional<Format>>(element)
      .Case([](Float16Type) { return Format::F16; })
      .Case([](BFloat16Type) { return Format::BF16; })
      .Case([](FloatTF32Type) { return Format::Tf32; })
      .Case([](Float8E4M3FNType) { return Format::E4M3; })
      // It has the fields of e4m3, and another bias.
      .Case([](Float8E4M3FNUZType) { return Format::E4M3; })
      .Case([](Float8E5M2Type) { return Format::E5M2; })
      .Default(std::nullopt);
}

BlockScale tilecore::getBlockScale(Type scale, int64_t blockSize) {
  if (isa<Float8E8M0FNUType>(scale))
    return {ScaleFormat::E8M0, blockSize};
  return {isa<Float8E4M3FNType>(scale) ? ScaleFormat::E4M3 : ScaleFormat::F32,
          blockSize};
}

static Type getMultiplicandType(MmaOpInterface op, unsigned index) {
  return op.getMultiplicand(index).get().getType();
}

/// Returns the K extent of operand `index`, in values rather than bytes.
static int64_t getKExtent(MmaOpInterface op, unsigned index) {
  int64_t size = getOperandShape(getMultiplicandType(op, index))[1 - index];
  return op.getOperandFormat(index) == Format::E2M1 ? 2 * size : size;
}

MmaShape tilecore::getMmaShape(MmaOpInterface op) {
  return {getOperandShape(getMultiplicandType(op, 0))[0],
          getOperandShape(getMultiplicandType(op, 1))[1], getKExtent(op, 0)};
}

bool tilecore::areConvertible(Format a, Format b) {
  auto is16Bit = [](Format format) {
    return format == Format::F16 || format == Format::BF16;
  };
  return isLowPrecision(a) ? isLowPrecision(b) || is16Bit(b)
                           : is16Bit(a) && (isLowPrecision(b) || a == b);
}

/// Returns true if `op` can read the element type of its operand `type`.
static bool supportsBias(Operation *op, Type type) {
  if (!isa<Float8E4M3FNUZType>(getOperandElement(type)) || isa<MmaOp>(op))
    return true;
  auto mma = dyn_cast<TiledMmaOp>(op);
  const Atom *atom = mma ? findAtom(mma.getAtom()) : nullptr;
  return atom && atom->usesFnuz;
}

static bool supportsFormats(Operation *op, Format a, Format b) {
  if (auto umma = dyn_cast<UmmaOp>(op); umma && umma.getAScale())
    return isLowPrecision(a) && isLowPrecision(b);
  return (a == b && a != Format::E2M1) || (isFp8(a) && isFp8(b)) ||
         (isa<MmaOp>(op) && areConvertible(a, b));
}

LogicalResult tilecore::verifyMmaOperands(MmaOpInterface op) {
  Type a = getMultiplicandType(op, 0), b = getMultiplicandType(op, 1),
       acc = op.getAccMutable().get().getType();
  std::optional<Format> aFormat = getFormat(a, acc),
                        bFormat = getFormat(b, acc);
  Type accElement = getOperandElement(acc);
  if (!aFormat || !bFormat || !supportsFormats(op, *aFormat, *bFormat) ||
      !supportsBias(op, a) || !supportsBias(op, b))
    return op->emitOpError("cannot multiply ")
           << getOperandElement(a) << " by " << getOperandElement(b) << " into "
           << accElement
           << "; cast the operands first, as with arith.truncf to bf16";
  bool isInteger = aFormat == Format::S8;
  if (isInteger ? !accElement.isInteger(32) : !accElement.isF32())
    return op->emitOpError("'acc' must have element type ")
           << (isInteger ? "i32" : "f32") << ", but has " << accElement;
  auto [m, n, k] = op.getShape();
  if (getKExtent(op, 1) != k)
    return op->emitOpError("K extents must match, but 'a' has ")
           << k << " columns and 'b' has " << getKExtent(op, 1) << " rows";
  if (Coord accShape = getOperandShape(acc); accShape != Coord(m, n))
    return op->emitOpError("'acc' must have shape ")
           << m << "x" << n << ", but has " << accShape[0] << "x"
           << accShape[1];
  for (auto [name, type, kDim] : {std::tuple("a", a, 1U), {"b", b, 0U}})
    if (auto descriptor = dyn_cast<DescriptorType>(type);
        descriptor && descriptor.getKDim() != kDim)
      return op->emitOpError("descriptor '")
             << name << "' must have k = " << kDim
             << ", but has k = " << descriptor.getKDim();
  return success();
}

static bool isKMajor(Type operand) {
  auto descriptor = dyn_cast<DescriptorType>(operand);
  return !descriptor || descriptor.getFields().kMajor;
}

static bool isPaddedFp4(Type operand) {
  auto descriptor = dyn_cast<DescriptorType>(operand);
  return descriptor && descriptor.getView().getElementBytes() == 1 &&
         descriptor.getView().getLayout() ==
             getPaddedFp4Layout(getOperandShape(operand), descriptor.getKDim());
}

/// Verifies that exactly the fp4 operands of fp8 operands are padded.
static LogicalResult verifyFp4Padding(MmaOpInterface op) {
  for (unsigned index : {0, 1}) {
    Type type = getMultiplicandType(op, index);
    if (isPaddedFp4(type) != (op.getOperandFormat(index) == Format::E2M1 &&
                              isFp8(op.getOperandFormat(1 - index))))
      return op->emitOpError(index == 0 ? "'a'" : "'b'")
             << " must have the 'spread' layout if and only if it is fp4 and "
                "the other operand is fp8, but is "
             << type;
  }
  return success();
}

static LogicalResult verifyShapeMultiple(MmaOpInterface op, MmaShape step) {
  MmaShape shape = op.getShape();
  for (auto [name, size, factor] : {std::tuple("M", shape.m, step.m),
                                    {"N", shape.n, step.n},
                                    {"K", shape.k, step.k}})
    if (size % factor != 0)
      return op->emitOpError(name)
             << " must be a multiple of " << factor << ", such as "
             << llvm::alignTo(size, factor) << ", but is " << size;
  return success();
}

MmaShape TiledMmaOp::getShape() { return getMmaShape(*this); }

WarpTiling TiledMmaOp::getTiling() {
  return {findAtom(getAtom()), Coord(getWarps()),
          static_cast<int64_t>(getGroupSize()), getSwapped()};
}

LogicalResult TiledMmaOp::verify() {
  if (failed(verifyMmaOperands(*this)))
    return failure();
  WarpTiling tiling = getTiling();
  if (!tiling.atom || tiling.atom->unit != MmaUnit::Warp) {
    InFlightDiagnostic error = emitOpError("atom ")
                               << getAtomAttr()
                               << " is not a warp-wide atom; choose from ";
    llvm::interleaveComma(getAtoms(MmaUnit::Warp), error,
                          [&](const Atom &atom) { error << atom.name; });
    return error;
  }
  if (!tiling.atom->findForm(getOperandFormat(0), getOperandFormat(1)))
    return emitOpError("atom ") << getAtomAttr() << " does not multiply "
                                << getA().getType().getElementType() << " by "
                                << getB().getType().getElementType();
  if (int64_t warpCount = *llvm::max_element(getWarps()); warpCount > 32)
    return emitOpError("each entry of 'warps' must be at most 32, but one is ")
           << warpCount;
  if (tiling.swapped && tiling.atom->getM() != tiling.atom->getN())
    return emitOpError("'swapped' requires a square atom, but the atom is ")
           << tiling.atom->getM() << "x" << tiling.atom->getN();
  if (failed(verifyShapeMultiple(*this, tiling.getStep())))
    return failure();

  auto [a, b, c] = tiling.getLayouts(getShape());
  for (const auto &[name, type, expected] :
       {std::tuple("a", getA().getType(), a),
        {"b", getB().getType(), b},
        {"acc", getAcc().getType(), c}})
    if (const Layout *actual = getLayout(type); actual && *actual != expected)
      return emitOpError("'")
             << name << "' must have type " << cloneWithLayout(type, expected)
             << ", but has " << type;
  return success();
}

MmaShape WgmmaOp::getShape() { return getMmaShape(*this); }

const Atom &WgmmaOp::getTableRow() {
  return *findAtom(MmaUnit::Warpgroup, getOperandFormat(0),
                   getOperandFormat(1));
}

LogicalResult WgmmaOp::verify() {
  if (failed(verifyMmaOperands(*this)) || failed(verifyFp4Padding(*this)))
    return failure();
  const Atom &atom = getTableRow();
  for (unsigned index : {0, 1})
    if (atom.operandBytes != 2 && !isKMajor(getMultiplicandType(*this, index)))
      return emitOpError(index == 0 ? "'a'" : "'b'")
             << " must be K-major unless its elements have 16 bits, but is "
             << getMultiplicandType(*this, index);
  return verifyShapeMultiple(*this, atom.shape);
}

MmaShape UmmaOp::getShape() {
  MmaShape shape = getMmaShape(*this);
  // Each block of a CTA pair holds half of B.
  shape.n *= getPair() ? 2 : 1;
  return shape;
}

/// Returns the row of the MMA table for the operands of `op`, or null.
static const Atom *findTableRow(UmmaOp op) {
  BlockScale scale;
  if (op.getAScale()) {
    ViewType type = op.getAScale().getType();
    scale = getBlockScale(type.getElementType(),
                          op.getShape().k / type.getShape()[1]);
  }
  return findAtom(MmaUnit::TensorMemory, op.getOperandFormat(0),
                  op.getOperandFormat(1), scale);
}

const Atom &UmmaOp::getTableRow() { return *findTableRow(*this); }

/// Returns true if `view` has two blocks of 64 rows, 16 lanes apart.
static bool isInterleaved(ViewType view) {
  return view.getLayout() ==
         getInterleavedTensorMemoryLayout(Coord(view.getShape()));
}

/// Returns the instruction descriptor for the operands of `op` and `n` columns.
static InstrDescAttr deriveInstruction(UmmaOp op, int64_t n) {
  Type a = getOperandElement(op.getA().getType());
  Type b = getOperandElement(op.getB().getType());
  int64_t maxM = isInterleaved(op.getAcc().getType()) ? 64 : 128;
  return InstrDescAttr::get(
      op.getContext(),
      op.getPair() ? 256 : std::min<int64_t>(op.getShape().m, maxM), n, a,
      isKMajor(op.getA().getType()), isKMajor(op.getB().getType()),
      a == b ? Type() : b,
      op.getAScale() ? op.getAScale().getType().getElementType() : Type());
}

static LogicalResult verifyBlockScales(UmmaOp op) {
  auto [m, n, k] = op.getShape();
  ViewType a = op.getAScale().getType(), b = op.getBScale().getType();
  if (!isa<DescriptorType>(op.getA().getType()) ||
      !isKMajor(op.getA().getType()) || !isKMajor(op.getB().getType()))
    return op.emitOpError("'scales' requires K-major descriptors, but 'a' is ")
           << op.getA().getType() << " and 'b' is " << op.getB().getType();
  if (int64_t instructionN = op.getEffectiveInstruction().getN();
      m % kScaleAtomRows != 0 || instructionN != n)
    return op.emitOpError("'scales' requires M to be a multiple of 128 and one "
                          "instruction along N, but M is ")
           << m << ", N is " << n << " and the instruction's n is "
           << instructionN;
  int64_t blockCount = a.getShape()[1];
  if (!a.hasScaleLayout() || !b.hasScaleLayout() || a.getShape()[0] != m ||
      Coord(b.getShape()) !=
          Coord(llvm::alignTo(n, kScaleAtomRows), blockCount) ||
      a.getElementType() != b.getElementType())
    return op.emitOpError("'scales' must have one element type and block size, "
                          "the 'tmem_scales' layout, and ")
           << m << " and " << llvm::alignTo(n, kScaleAtomRows)
           << " rows, but are " << a << " and " << b;
  if (k % blockCount != 0 || !findTableRow(op))
    return op.emitOpError("requires one f8E8M0FNU scale per 32 values along K, "
                          "or with two fp4 operands one f8E8M0FNU or f8E4M3FN "
                          "scale per 16, but has ")
           << blockCount << " of " << a.getElementType() << " for K = " << k;
  return success();
}

InstrDescAttr UmmaOp::getEffectiveInstruction() {
  if (InstrDescAttr instruction = getInstructionAttr())
    return instruction;
  int64_t n = getShape().n;
  return deriveInstruction(*this, n <= 256 ? n : std::gcd<int64_t>(n, 256));
}

LogicalResult UmmaOp::verify() {
  if (failed(verifyMmaOperands(*this)) || failed(verifyFp4Padding(*this)) ||
      (getAScale() && failed(verifyBlockScales(*this))))
    return failure();
  const Atom &atom = getTableRow();
  MmaShape shape = getShape();
  if (getPair() && (shape.m != atom.maxShape.m || shape.n > atom.maxShape.n ||
                    getEffectiveInstruction().getN() != shape.n))
    return emitOpError(
               "'pair' requires M = 128 and one instruction along N, but M is ")
           << shape.m << " and N is " << shape.n;
  bool hasTwoBlocks =
      isInterleaved(getAcc().getType()) && !getPair() && !getAScale();
  for (auto [name, type] :
       {std::pair("a", getA().getType()), {"acc", getAcc().getType()}})
    if (auto view = dyn_cast<ViewType>(type);
        view && (hasTwoBlocks ? !isInterleaved(view)
                              : view.getLayout() != getTensorMemoryLayout(Coord(
                                                        view.getShape()))))
      return emitOpError("'")
             << name << "' must have "
             << (hasTwoBlocks ? "the interleaved rows of 'acc'"
                              : "the default tensor memory layout")
             << ", but is " << view;
  // The ISA allows the atom's step throughout, but CUTLASS does not.
  MmaShape step = atom.shape;
  if ((isa<ViewType>(getA().getType()) && shape.m > 64) ||
      (atom.operandBytes == 1 && !isKMajor(getB().getType())))
    step.n = 16;
  step.n *= getPair() ? 2 : 1;
  if (failed(verifyShapeMultiple(*this, step)))
    return failure();

  InstrDescAttr instruction = getEffectiveInstruction();
  int64_t n = instruction.getN();
  if (n != shape.n)
    step.n = std::max(
        step.n, getB().getType().getFields().getMnAlignment(atom.operandBytes));
  if (shape.n % n != 0 || n % step.n != 0)
    return emitOpError("the instruction's n must divide ")
           << shape.n << " and be a multiple of " << step.n << ", but is " << n;
  if (InstrDescAttr expected = deriveInstruction(*this, n);
      instruction != expected)
    return emitOpError("'instruction' must be ")
           << expected << " for these operands, but is " << instruction;
  return success();
}
