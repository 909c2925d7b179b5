//===- Dropout.cpp - The dropout mask of attention ------------------------===//
//
// The mask is a hash of the seed and four indices, so it is independent of
// tiles and layouts. Queries and keys are first hashed separately, which leaves
// six instructions for each score.
//
//===----------------------------------------------------------------------===//

#include "Dropout.h"

using namespace mlir;
using namespace tilecore;

static ExprValue createInteger(TileBuilder &b, uint64_t bits, unsigned width) {
  return {b, arith::ConstantIntOp::create(b, llvm::SignExtend64(bits, width),
                                          width)};
}

static ExprValue multiply(TileBuilder &b, ExprValue x, uint64_t multiplier) {
  return x * createInteger(b, multiplier, x.getBitWidth());
}

static ExprValue shiftRight(ExprValue x, int shift) {
  return x.apply<arith::ShRUIOp>(x.createConstant(shift));
}

static ExprValue xorShift(ExprValue x, int shift) {
  return x.apply<arith::XOrIOp>(shiftRight(x, shift));
}

/// Returns output `index` of SplitMix64 with the i64 state `seed`.
static ExprValue splitMix(TileBuilder &b, ExprValue seed, ExprValue index) {
  ExprValue x = seed + multiply(b, index + 1, 0x9E3779B97F4A7C15);
  x = multiply(b, xorShift(x, 30), 0xBF58476D1CE4E5B9);
  x = multiply(b, xorShift(x, 27), 0x94D049BB133111EB);
  return xorShift(x, 31);
}

/// The multiplications of Wellons's hash `lowbias32`, which mix the high bits.
static ExprValue mixHighBits(TileBuilder &b, ExprValue x) {
  return multiply(b, xorShift(multiply(b, x, 0x7FEB352D), 15), 0x846CA68B);
}

ExprValue tilecore::buildDropoutMask(TileBuilder &b, AttentionOp op,
                                     ExpansionHost &host, ExprValue batch,
                                     ExprValue head, ExprValue query,
                                     ExprValue key) {
  ExprValue seed = ExprValue::gather(b, host.getView(op.getDropoutSeed()),
                                     ExprValue::createI32(b, 0));
  seed = splitMix(b, splitMix(b, seed, batch.widen()), head.widen());
  auto hashIndex = [&](ExprValue index, ExprValue word) {
    return xorShift(mixHighBits(b, index + word.resize(32)), 16);
  };
  ExprValue queryBits = hashIndex(query, seed);
  ExprValue keyBits = hashIndex(key, shiftRight(seed, 32));
  double threshold = std::min<double>(
      std::ldexp(op.getDropoutAttr().getValueAsDouble(), 32), UINT32_MAX);
  return mixHighBits(b, queryBits + keyBits)
      .compare(arith::CmpIPredicate::uge, arith::CmpFPredicate::UGE,
               createInteger(b, uint64_t(threshold), 32));
}

double tilecore::getDropoutScale(AttentionOp op) {
  FloatAttr dropout = op.getDropoutAttr();
  double keptShare = dropout ? 1 - dropout.getValueAsDouble() : 1;
  return keptShare > 0 ? 1 / keptShare : 0;
}
