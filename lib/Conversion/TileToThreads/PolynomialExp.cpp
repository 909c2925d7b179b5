//===- PolynomialExp.cpp - Exponentials on the FMA units ------------------===//

#include "ScalarOps.h"
#include "ThreadBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace tilecore;

/// Returns 2^x for a vector `x` of f32 values up to 127, or NaN. The relative
/// error is below 2^-22, like that of `ex2.approx`; integers give exact
/// results, and operands up to -127 give 0.
static Value buildPolynomialExp2(ThreadBuilder &b, Value x) {
  // The minimax polynomial for the relative error on [-0.5, 0.5].
  constexpr std::array kCoefficients{0x1.5bba14p-10F, 0x1.3cea88p-7F,
                                     0x1.c6b752p-5F,  0x1.ebf9bcp-3F,
                                     0x1.62e42ap-1F,  1.0F};
  // Adding this rounds to an integer, whose biased exponent is in the low bits.
  constexpr float kRoundingOffset = 0x1.8p23F + 127;
  constexpr int32_t kFractionBits = 23;
  auto floats = cast<VectorType>(x.getType());
  VectorType integers = floats.clone(b.getI32Type());
  auto createSplat = [&]<typename T>(T value) -> Value {
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(std::is_integral_v<T> ? integers : floats,
                                  value));
  };
  x = arith::MaximumFOp::create(b, x, createSplat(-127.0F));
  Value rounded = arith::AddFOp::create(b, x, createSplat(kRoundingOffset));
  Value fraction = arith::SubFOp::create(
      b, x, arith::AddFOp::create(b, rounded, createSplat(-kRoundingOffset)));
  Value sum = createSplat(kCoefficients.front());
  for (float coefficient : llvm::drop_begin(kCoefficients))
    sum = math::FmaOp::create(b, sum, fraction, createSplat(coefficient));
  Value power =
      arith::ShLIOp::create(b, arith::BitcastOp::create(b, integers, rounded),
                            createSplat(kFractionBits));
  return arith::MulFOp::create(b, sum,
                               arith::BitcastOp::create(b, floats, power));
}

SmallVector<Value> tilecore::buildFiniteExp2(ThreadBuilder &b,
                                             ValueRange exponents) {
  constexpr int64_t kPeriod = 16;
  int64_t share = b.kernel.target.polynomialExponentials;
  SmallVector<Value> results;
  for (int64_t index = 0; !exponents.empty(); ++index) {
    ValueRange pair = exponents.take_front(2);
    exponents = exponents.drop_front(pair.size());
    // The two kinds alternate evenly, so that both units stay busy.
    if (pair.size() == 2 && index * share % kPeriod + share >= kPeriod) {
      results.append(
          b.unpack(buildPolynomialExp2(b, b.pack(pair)), b.getF32Type()));
      continue;
    }
    for (Value exponent : pair)
      results.push_back(
          math::Exp2Op::create(b, exponent, arith::FastMathFlags::afn));
  }
  return results;
}
