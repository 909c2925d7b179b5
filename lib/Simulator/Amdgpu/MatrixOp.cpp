//===- MatrixOp.cpp - WMMA and MFMA ---------------------------------------===//
//
// The lane maps are those of RDNA3 ISA 7.9, RDNA4 ISA 7.12.2 and CDNA3 ISA 7.1.
//
//===----------------------------------------------------------------------===//

#include "Amdgpu/MatrixOp.h"

#include "Engine/Machine.h"

#include "llvm/ADT/StringSwitch.h"

namespace tilecore::sim::amdgpu {

unsigned MatrixOp::getKIndex(unsigned group, unsigned e, unsigned count) const {
  if (family == Family::Rdna3)
    return e;
  if (family == Family::Rdna4 && typeA.bits == 16)
    return e / 4 * 8 + group * 4 + e % 4;
  return group * count + e;
}

unsigned MatrixOp::getRow(unsigned group, unsigned e) const {
  if (family == Family::Rdna3)
    return 2 * e + group;
  if (family == Family::Rdna4)
    return 8 * group + e;
  return e / 4 * 8 + group * 4 + e % 4;
}

void MatrixOp::readOperand(Warp &warp, const std::vector<Reg> &words,
                           MatrixOperand &matrix) const {
  unsigned groups = warp.width / size;
  if (family == Family::Rdna3) {
    groups = 1;
    for (Reg word : words) {
      const uint32_t *values = warp.getLanes(word.low);
      auto [lower, upper] = std::mismatch(values, values + 16, values + 16);
      if (lower != values + 16)
        warp.fail(
            "replication",
            formatText("lanes 16 to 31 must repeat operand {0} of lanes 0 to "
                       "15, but lane {1} has {2:x8} and lane {3} has {4:x8}",
                       &words == &a ? "A" : "B", lower - values, *lower,
                       upper - values, *upper));
    }
  }
  unsigned bits = matrix.format.bits;
  unsigned count = extentK / groups;
  for (unsigned group = 0; group < groups; ++group) {
    for (unsigned e = 0; e < count; ++e) {
      const uint32_t *from =
          warp.getLanes(words[e * bits / 32].low) + size_t{group} * size;
      uint32_t *to = &matrix.at(0, getKIndex(group, e, count));
      for (unsigned row = 0; row < matrix.rows; ++row)
        to[row] = from[row] >> (e * bits % 32);
    }
  }
}

void MatrixOp::operator()(Warp &warp, LaneMask lanes) const {
  warp.requireAllLanes(lanes);
  MatrixOperand left(typeA, size, extentK);
  MatrixOperand right(typeB, size, extentK);
  readOperand(warp, a, left);
  readOperand(warp, b, right);
  std::array<uint32_t, 1024> storage;
  auto accumulators = std::span(storage).first(size_t{size} * size);
  // Visits a row of the matrix and the lanes of a word that hold it.
  auto forEachRow = [&](const std::vector<Reg> &words, auto visit) {
    for (unsigned e = 0; e < accumulators.size() / warp.width; ++e) {
      unsigned bit = e * resultStride + resultOffset;
      for (size_t group = 0; group < warp.width / size; ++group)
        visit(accumulators.subspan(size_t{getRow(group, e)} * size, size),
              warp.getLanes(words[bit / 32].low) + group * size, bit % 32);
    }
  };
  forEachRow(
      c, [](std::span<uint32_t> row, const uint32_t *words, unsigned shift) {
        for (size_t j = 0; j < row.size(); ++j)
          row[j] = words[j] >> shift;
      });
  multiplyAccumulate(left, right, result, {.saturate = saturate}, accumulators);
  // On gfx11, the other half of each word of a 16-bit result is undefined.
  auto mask = static_cast<uint32_t>(getLowMask(result.bits));
  forEachRow(d,
             [mask](std::span<uint32_t> row, uint32_t *words, unsigned shift) {
               for (size_t j = 0; j < row.size(); ++j)
                 words[j] = (words[j] & ~(mask << shift)) | row[j] << shift;
             });
  warp.countMma({size, size, extentK});
}

static Format findFormat(Family family, llvm::StringRef name) {
  return llvm::StringSwitch<Format>(name)
      .Case("f16", kF16)
      .Case("bf16", kBf16)
      .Case("f32", kF32)
      .Case("xf32", kTf32)
      .Case("i32", kS32)
      .Cases({"i8", "iu8"}, getSignedType(8))
      .Case("iu4", getSignedType(4))
      .Cases({"fp8", "bf8"}, getFp8Format(family, name == "bf8"))
      .Default({});
}

std::optional<std::string> MatrixOp::parseName(llvm::StringRef name,
                                               bool isWmma, unsigned waveSize) {
  if (isWmma == isCdna(family) || (isWmma && waveSize != 32))
    return "WMMA requires RDNA in wave32 mode, and MFMA requires CDNA";
  auto [resultName, rest] = name.split('.');
  unsigned columns = 0;
  if (rest.consumeInteger(10, size) || !rest.consume_front("x") ||
      rest.consumeInteger(10, columns) || !rest.consume_front("x") ||
      rest.consumeInteger(10, extentK) || size != columns || size < 16)
    return "this matrix instruction is unsupported";
  rest.consume_front(".");
  rest.consume_back(".1k");
  auto [nameA, nameB] = rest.split('.');
  for (auto [type, typeName] :
       {std::pair(&result, resultName), std::pair(&typeA, nameA),
        std::pair(&typeB, nameB.empty() ? nameA : nameB)}) {
    *type = findFormat(family, typeName);
    if (!type->bits)
      return formatText("the type '{0}' is unsupported in a matrix instruction",
                        typeName);
  }
  if (family == Family::Rdna3 && typeA.isFloat() && typeA.bits == 8)
    return "gfx11 has no fp8 WMMA";
  if (family == Family::Rdna4)
    resultStride = result.bits;
  return std::nullopt;
}

std::optional<std::string> MatrixOp::findOperandError(unsigned waveSize) const {
  size_t distinctLanes = family == Family::Rdna3 ? 16 : waveSize;
  if (a.size() * 32 * distinctLanes == size_t{size} * extentK * typeA.bits &&
      b.size() == a.size() && c.size() == d.size() &&
      d.size() * 32 * waveSize == size_t{size} * size * resultStride)
    return std::nullopt;
  return formatText(
      "A, B, C and D have {0}, {1}, {2} and {3} registers, which does not "
      "match a single-block {4}x{4}x{5} instruction of this target",
      a.size(), b.size(), c.size(), d.size(), size, extentK);
}

} // namespace tilecore::sim::amdgpu
