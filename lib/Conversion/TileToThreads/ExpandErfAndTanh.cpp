//===- ExpandErfAndTanh.cpp - erf and tanh in f32 -------------------------===//
//
// Each is built from the hardware's `2^x`, with an absolute error of about
// 2^-23. Near 0, where that is a large relative error, a polynomial replaces
// it. A sum with 1, as in GELU, rounds by as much, and needs no polynomial.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "MathBuilder.h"
#include "ScalarOps.h"

#include <numbers>

using namespace mlir;
using namespace tilecore;
using namespace arith;

namespace {
/// The polynomials are minimax fits. Each `magnitude` is not negative.
class OddFunctionBuilder : public MathBuilder {
public:
  using MathBuilder::MathBuilder;

  Value build(Operation *op);

private:
  Value buildHardwareExp2(Value x) {
    return math::Exp2Op::create(b, x, FastMathFlags::afn);
  }
  Value buildErf(Value magnitude);
  Value buildErfNearZero(Value magnitude);
  Value buildTanh(Value magnitude);
  Value buildTanhNearZero(Value magnitude);
};
} // namespace

Value OddFunctionBuilder::buildErf(Value magnitude) {
  // `log2(erfc(x)) / x`. Past 4.2, where the fit ends, it keeps decreasing.
  static constexpr double kCoefficients[] = {
      -4.5357996e-05, 0.00044551093, -0.00148948468, -0.000774492277,
      0.0282534827,   -0.148481473,  -0.91841644,    -1.62790859};
  Value exponent =
      apply<MulFOp>(evaluatePolynomial(kCoefficients, magnitude), magnitude);
  return apply<SubFOp>(1.0, buildHardwareExp2(exponent));
}

Value OddFunctionBuilder::buildErfNearZero(Value magnitude) {
  // `erf(x) / x - 1` in `x^2`, for x up to 0.5.
  static constexpr double kCoefficients[] = {
      0.00471916003, -0.0267582592, 0.112828508, -0.376126111, 0.128379166};
  Value square = apply<MulFOp>(magnitude, magnitude);
  return apply<math::FmaOp>(evaluatePolynomial(kCoefficients, square),
                            magnitude, magnitude);
}

/// `1 - 2 / (e^2x + 1)`.
Value OddFunctionBuilder::buildTanh(Value magnitude) {
  Value power =
      buildHardwareExp2(apply<MulFOp>(magnitude, 2 * std::numbers::log2e));
  Value divisor = apply<AddFOp>(power, 1.0);
  Value inverse = DivFOp::create(b, toValue(1.0), divisor, FastMathFlags::afn);
  return apply<math::FmaOp>(inverse, -2.0, 1.0);
}

Value OddFunctionBuilder::buildTanhNearZero(Value magnitude) {
  // `(tanh(x) / x - 1) / x^2` in `x^2`, for x up to 0.625.
  static constexpr double kCoefficients[] = {
      -0.0056922962, 0.0206281673, -0.0537365153, 0.133314058, -0.333332807};
  Value square = apply<MulFOp>(magnitude, magnitude);
  return apply<math::FmaOp>(
      apply<MulFOp>(evaluatePolynomial(kCoefficients, square), square),
      magnitude, magnitude);
}

Value OddFunctionBuilder::build(Operation *op) {
  bool isErf = isa<math::ErfOp>(op);
  Value x = op->getOperand(0), magnitude = apply<math::AbsFOp>(x);
  Value result = isErf ? buildErf(magnitude) : buildTanh(magnitude);
  if (!op->hasAttr(kAddedToOneAttrName)) {
    Value nearZero =
        isErf ? buildErfNearZero(magnitude) : buildTanhNearZero(magnitude);
    result = apply<SelectOp>(
        compare(CmpFPredicate::OLT, magnitude, isErf ? 0.5 : 0.625), nearZero,
        result);
  }
  return apply<math::CopySignOp>(result, x);
}

Value tilecore::buildErfOrTanh(Operation *op) {
  return OddFunctionBuilder(op).build(op);
}

void tilecore::markFunctionsAddedToOne(func::FuncOp kernel) {
  auto addsOne = [](Operation *user) {
    return isa<AddFOp, SubFOp>(user) &&
           llvm::any_of(user->getOperands(), [](Value operand) {
             return matchPattern(operand, m_OneFloat());
           });
  };
  kernel.walk([&](Operation *op) {
    if (isa<math::ErfOp, math::TanhOp>(op) && !isApproximate(op) &&
        llvm::all_of(op->getUsers(), addsOne))
      op->setAttr(kAddedToOneAttrName, UnitAttr::get(op->getContext()));
  });
}
