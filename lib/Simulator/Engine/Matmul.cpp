//===- Matmul.cpp - The arithmetic of the matrix units --------------------===//

#include "Engine/Matmul.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <array>
#include <cmath>

// The inner loops are compiled twice, and the loader picks one.
#if defined(__x86_64__) && defined(__linux__)
#define TILECORE_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define TILECORE_VECTORIZED
#endif

namespace tilecore::sim {
namespace {

constexpr unsigned kWidth = 8;
using Ints = int32_t __attribute__((vector_size(4 * kWidth)));
using Floats = float __attribute__((vector_size(4 * kWidth)));
using Doubles = double __attribute__((vector_size(8 * kWidth)));
using Longs = int64_t __attribute__((vector_size(8 * kWidth)));

/// Sentinel exponents: a zero never determines the maximum exponent, and NaN or
/// infinity always does, even when multiplied by zero.
constexpr int32_t kZeroExponent = -10'000;
constexpr int32_t kSpecialExponent = 100'000;

/// Floats as significand * 2^exponent, with the significand below 2.
struct DecomposedFloats {
  std::vector<float> significands;
  std::vector<int32_t> exponents;
};

/// One group of K indices, whose products are aligned to a common exponent.
struct AlignedGroup {
  const DecomposedFloats &outer, &inner, &previous;
  size_t outerRows, innerRows;
  size_t begin, end;
  int32_t fractionBits;
};

} // namespace

/// Grows `values` to at least `count` elements. clang 22 omits parts of GCC
/// 16's `std::vector::resize` if it is first instantiated in a cloned function.
static void growToSize(DecomposedFloats &values, size_t count) {
  values.significands.resize(std::max(values.significands.size(), count));
  values.exponents.resize(values.significands.size());
}

TILECORE_VECTORIZED
static void decomposeFloats(std::span<const uint32_t> codes, Format format,
                            bool negate, DecomposedFloats &into) {
  growToSize(into, llvm::alignTo(codes.size(), kWidth));
  float *significands = into.significands.data();
  int32_t *exponents = into.exponents.data();
  unsigned padding = format.getPaddingBits();
  unsigned mantissaBits = format.mantissaBits;
  unsigned width = format.exponentBits + mantissaBits;
  auto maxFinite = static_cast<int32_t>(format.getMaxFiniteCode());
  auto mask = static_cast<int32_t>(getLowMask(width));
  int32_t one = 1 << mantissaBits;
  int32_t bias = format.getBias();
  auto unit = static_cast<float>((negate ? -1.0 : 1.0) / one);
  for (size_t i = 0; i < codes.size(); i += kWidth) {
    Ints code{};
    if (i + kWidth <= codes.size())
      std::memcpy(&code, &codes[i], sizeof(code));
    else
      std::memcpy(&code, &codes[i], codes.subspan(i).size_bytes());
    code >>= padding;
    Ints magnitude = code & mask;
    Ints biasedExponent = magnitude >> mantissaBits;
    Ints mantissa = (magnitude & (one - 1)) | ((biasedExponent > 0) & one);
    Ints sign = -((code >> width) & 1);
    Floats significand =
        __builtin_convertvector((mantissa ^ sign) - sign, Floats) * unit;
    Ints exponent = (biasedExponent > 1 ? biasedExponent : 1) - bias;
    exponent = magnitude > 0 ? exponent : kZeroExponent;
    exponent = magnitude > maxFinite ? kSpecialExponent : exponent;
    std::memcpy(significands + i, &significand, sizeof(significand));
    std::memcpy(exponents + i, &exponent, sizeof(exponent));
  }
}

static double getScale(const MatrixOperand &matrix, size_t index) {
  if (matrix.scales.empty())
    return 1;
  size_t blockIndex =
      index * (matrix.scales.size() / matrix.rows) / matrix.codes.size();
  return matrix.scales[blockIndex * matrix.rows + index % matrix.rows];
}

/// Decomposes `matrix`, whose scale factors must be powers of two.
static void decomposeOperand(const MatrixOperand &matrix,
                             DecomposedFloats &into) {
  decomposeFloats(matrix.codes, matrix.format, matrix.negate, into);
  if (matrix.scales.empty())
    return;
  for (size_t i = 0; i < matrix.codes.size(); ++i) {
    double scale = getScale(matrix, i);
    into.exponents[i] +=
        std::isnan(scale) ? kSpecialExponent : std::ilogb(scale);
  }
}

static double getValue(const MatrixOperand &matrix, size_t index) {
  Format format = matrix.format;
  uint32_t code = matrix.codes[index];
  if (!format.isFloat())
    return static_cast<double>(
        static_cast<int64_t>(extendBits(code, format.bits, format.isSigned)));
  return decodeFloat(code, format) * (matrix.negate ? -1 : 1) *
         getScale(matrix, index);
}

/// Accumulates one group into `totals`, which is NaN where an input is not
/// finite.
TILECORE_VECTORIZED
static void accumulateAligned(const AlignedGroup &group, double *totals) {
  // Eight terms of 27 bits and the accumulator fit in 32 bits.
  constexpr size_t kTermsPerWord = 8;
  const float *outerValues = group.outer.significands.data();
  const int32_t *outerExponents = group.outer.exponents.data();
  const float *innerValues = group.inner.significands.data();
  const int32_t *innerExponents = group.inner.exponents.data();
  for (size_t resultIndex = 0; resultIndex < group.outerRows * group.innerRows;
       resultIndex += kWidth) {
    size_t i = resultIndex / group.innerRows;
    size_t j = resultIndex % group.innerRows;
    Ints exponent, maxExponent;
    Floats value;
    std::memcpy(&maxExponent, &group.previous.exponents[resultIndex],
                sizeof(Ints));
    Ints previousExponent = maxExponent;
    for (size_t k = group.begin; k < group.end; ++k) {
      std::memcpy(&exponent, innerExponents + k * group.innerRows + j,
                  sizeof(Ints));
      exponent += outerExponents[k * group.outerRows + i];
      maxExponent = exponent > maxExponent ? exponent : maxExponent;
    }
    // A term is scaled by building the exponent field of a power of two.
    Ints exponentOffset = 127 + group.fractionBits - maxExponent;
    std::memcpy(&value, &group.previous.significands[resultIndex],
                sizeof(Floats));
    exponent = previousExponent + exponentOffset;
    exponent = (exponent > 0 ? exponent : 0) << 23;
    Ints word = __builtin_convertvector(value * (Floats)exponent, Ints);
    Doubles total{};
    for (size_t first = group.begin; first < group.end;
         first += kTermsPerWord) {
      for (size_t k = first; k < std::min(first + kTermsPerWord, group.end);
           ++k) {
        std::memcpy(&exponent, innerExponents + k * group.innerRows + j,
                    sizeof(Ints));
        std::memcpy(&value, innerValues + k * group.innerRows + j,
                    sizeof(Floats));
        exponent += exponentOffset + outerExponents[k * group.outerRows + i];
        exponent = (exponent > 0 ? exponent : 0) << 23;
        value *= outerValues[k * group.outerRows + i];
        word += __builtin_convertvector(value * (Floats)exponent, Ints);
      }
      total += __builtin_convertvector(word, Doubles);
      word = Ints{};
    }
    Ints biasedExponent =
        (maxExponent > -900 ? maxExponent : -900) + 1023 - group.fractionBits;
    Longs unit = __builtin_convertvector(biasedExponent, Longs) << 52;
    unit = __builtin_convertvector(maxExponent > kSpecialExponent / 2, Longs) |
           unit;
    total *= (Doubles)unit;
    std::memcpy(totals + resultIndex, &total, sizeof(Doubles));
  }
}

/// Rounds `totals` to f32, truncating to `mantissaBits` if `rounding` is toward
/// zero. Returns false if any value is NaN or outside the normal range, and so
/// requires the slow path.
TILECORE_VECTORIZED
static bool roundToF32(std::span<const double> totals, Rounding rounding,
                       unsigned mantissaBits, uint32_t *codes) {
  uint64_t mask =
      ~getLowMask(rounding == Rounding::Zero ? 52 - mantissaBits : 0);
  uint64_t needsSlowPath = 0;
  for (size_t i = 0; i < totals.size(); ++i) {
    auto value =
        std::bit_cast<double>(std::bit_cast<uint64_t>(totals[i]) & mask);
    double size = std::abs(value);
    needsSlowPath |= int{!(size < 0x1p127)} | ((size < 0x1p-126) & (size != 0));
    codes[i] = std::bit_cast<uint32_t>(static_cast<float>(value));
  }
  return !needsSlowPath;
}

static void roundTotals(std::span<const double> totals, Format result,
                        AccumulationModel accumulation,
                        std::span<uint32_t> accumulators) {
  unsigned mantissaBits =
      accumulation.fractionBits ? std::min(accumulation.fractionBits, 23U) : 23;
  if (result == kF32 && roundToF32(totals, accumulation.rounding, mantissaBits,
                                   accumulators.data()))
    return;
  for (size_t i = 0; i < accumulators.size(); ++i) {
    double total = totals[i];
    if (!result.isFloat()) {
      if (accumulation.saturate)
        total = std::clamp<double>(total, INT32_MIN, INT32_MAX);
      accumulators[i] = static_cast<int64_t>(total);
    } else if (result != kF32 || !(std::abs(total) < 0x1p128)) {
      accumulators[i] = encodeFloat(total, result);
    } else {
      accumulators[i] = encodeFloat(total, result, accumulation.rounding) &
                        ~getLowMask(23 - mantissaBits);
    }
    // An aligned accumulation that underflows gives positive zero.
    if (accumulation.fractionBits && accumulators[i] == 1U << (result.bits - 1))
      accumulators[i] = 0;
  }
}

static void multiplyAligned(const MatrixOperand &outer,
                            const MatrixOperand &inner, Format result,
                            AccumulationModel accumulation,
                            std::span<uint32_t> accumulators,
                            std::span<double> totals) {
  thread_local DecomposedFloats decomposedOuter, decomposedInner,
      decomposedAccumulators;
  decomposeOperand(outer, decomposedOuter);
  decomposeOperand(inner, decomposedInner);
  for (size_t begin = 0; begin < outer.extentK;
       begin += accumulation.groupSize) {
    size_t end =
        std::min<size_t>(begin + accumulation.groupSize, outer.extentK);
    decomposeFloats(accumulators, result, false, decomposedAccumulators);
    accumulateAligned({decomposedOuter, decomposedInner, decomposedAccumulators,
                       outer.rows, inner.rows, begin, end,
                       static_cast<int32_t>(accumulation.fractionBits)},
                      totals.data());
    for (size_t resultIndex = 0; resultIndex < accumulators.size();
         ++resultIndex) {
      if (!std::isnan(totals[resultIndex]))
        continue;
      totals[resultIndex] = decodeFloat(accumulators[resultIndex], result);
      for (size_t k = begin; k < end; ++k)
        totals[resultIndex] +=
            getValue(outer, k * outer.rows + resultIndex / inner.rows) *
            getValue(inner, k * inner.rows + resultIndex % inner.rows);
    }
    roundTotals(totals, result, accumulation, accumulators);
  }
}

static void getValues(const MatrixOperand &matrix,
                      std::vector<double> &values) {
  thread_local DecomposedFloats decomposed;
  values.resize(matrix.codes.size());
  bool isDecomposable = matrix.format.isFloat() && matrix.scales.empty() &&
                        matrix.format.specials != Specials::NegativeZeroIsNan;
  if (isDecomposable)
    decomposeOperand(matrix, decomposed);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] =
        isDecomposable && decomposed.exponents[i] != kSpecialExponent
            ? decomposed.significands[i] *
                  getPowerOfTwo(std::max(decomposed.exponents[i], -1000))
            : getValue(matrix, i);
}

TILECORE_VECTORIZED
static void accumulateInDouble(const double *outer, const double *inner,
                               size_t outerRows, size_t innerRows,
                               size_t extentK, double *totals) {
  for (size_t i = 0; i < outerRows; ++i) {
    for (size_t j = 0; j < innerRows; j += kWidth) {
      Doubles total, value;
      std::memcpy(&total, totals + i * innerRows + j, sizeof(Doubles));
      for (size_t k = 0; k < extentK; ++k) {
        std::memcpy(&value, inner + k * innerRows + j, sizeof(Doubles));
        total += value * outer[k * outerRows + i];
      }
      std::memcpy(totals + i * innerRows + j, &total, sizeof(Doubles));
    }
  }
}

void multiplyAccumulate(const MatrixOperand &outer, const MatrixOperand &inner,
                        Format result, AccumulationModel accumulation,
                        std::span<uint32_t> accumulators) {
  thread_local std::vector<double> storage, outerValues, innerValues;
  storage.resize(std::max(storage.size(), accumulators.size()));
  std::span<double> totals(storage.data(), accumulators.size());
  if (accumulation.fractionBits)
    return multiplyAligned(outer, inner, result, accumulation, accumulators,
                           totals);
  getValues(outer, outerValues);
  getValues(inner, innerValues);
  for (size_t i = 0; i < accumulators.size(); ++i) {
    if (result == kF32)
      totals[i] = std::bit_cast<float>(accumulators[i]);
    else
      totals[i] = result.isFloat() ? decodeFloat(accumulators[i], result)
                                   : static_cast<int32_t>(accumulators[i]);
  }
  accumulateInDouble(outerValues.data(), innerValues.data(), outer.rows,
                     inner.rows, outer.extentK, totals.data());
  roundTotals(totals, result, accumulation, accumulators);
}

} // namespace tilecore::sim
