//===- Operations.cpp - Semantics common to AMD's IR and machine code -----===//

#include "Amdgpu/Operations.h"

#include "Engine/Barrier.h"
#include "Engine/Lanewise.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace tilecore::sim::amdgpu {

namespace {
/// The implicit arguments of code object version 5, and then an HSA dispatch
/// packet. The pointers to the runtime's services are null.
struct LaunchRecords {
  Dim3 blocks;
  std::array<uint16_t, 3> blockSize, remainder;
  std::array<uint64_t, 5> reservedAndGlobalOffset;
  uint16_t dimensionCount;
  std::array<uint64_t, 6> services;
  uint32_t dynamicLdsBytes;
  std::array<uint64_t, 16> reserved;

  uint16_t packetHeader, packetDimensionCount;
  std::array<uint16_t, 4> packetBlockSize;
  Dim3 threads;
  uint32_t scratchBytes, ldsBytes;
  std::array<uint64_t, 4> packetPointers;
};
} // namespace
static_assert(offsetof(LaunchRecords, dynamicLdsBytes) == 120 &&
              offsetof(LaunchRecords, packetHeader) == 256);

void appendLaunchRecords(std::vector<std::byte> &parameters,
                         const runtime::LaunchShape &shape) {
  // Value-initialization zeroes the padding too.
  auto records = LaunchRecords();
  records.blocks = shape.grid;
  records.dynamicLdsBytes = records.ldsBytes = shape.dynamicSharedBytes;
  for (unsigned axis = 0; axis < 3; ++axis) {
    records.blockSize[axis] = records.packetBlockSize[axis] = shape.block[axis];
    records.threads[axis] = shape.grid[axis] * shape.block[axis];
    if (!axis || records.threads[axis] > 1)
      records.dimensionCount = records.packetDimensionCount = axis + 1;
  }
  parameters.resize(getImplicitArgumentOffset(parameters.size()));
  llvm::append_range(parameters, std::as_bytes(std::span(&records, 1)));
}

uint32_t getImplicitArgumentOffset(uint32_t parameterBytes) {
  return llvm::alignTo(parameterBytes, alignof(LaunchRecords));
}

uint32_t getDispatchPacketOffset(uint32_t parameterBytes) {
  return getImplicitArgumentOffset(parameterBytes) +
         offsetof(LaunchRecords, packetHeader);
}

/// `s_barrier` does not order memory. But an acquire fence emits no instruction
/// for LDS, so production kernels omit it.
static Semantics getBarrierSemantics(const Warp &warp) {
  return {.acquire = warp.program.isMachineCode || !warp.isStrict()};
}

void signalBarrier(Warp &warp, LaneMask lanes) {
  if (lanes != warp.live)
    warp.fail("divergence", formatText("the barrier requires all lanes to be "
                                       "active, but the active mask is {0:x}",
                                       lanes));
  if (warp.signalledPhase)
    warp.fail("barrier",
              "the wave signals the barrier again without having waited");
  warp.signalledPhase = arriveAtBarrier(warp, 0, 0, getBarrierSemantics(warp));
}

void waitForBarrier(Warp &warp, LaneMask) {
  if (!warp.signalledPhase)
    warp.fail("deadlock",
              "the wave waits for the barrier without having signalled it");
  waitAtBarrier(warp, 0, std::exchange(warp.signalledPhase, nullptr),
                getBarrierSemantics(warp));
}

uint32_t permuteBytes(uint64_t high, uint64_t low, uint64_t selector) {
  uint64_t concatenated = high << 32 | low;
  uint32_t value = 0;
  for (unsigned i = 0; i < 4; ++i) {
    unsigned choice = extractBits(selector, 8 * i, 8);
    uint32_t byte = choice == 12 ? 0 : 0xFF;
    if (choice < 8)
      byte = extractBits(concatenated, 8 * choice, 8);
    else if (choice < 12)
      byte *= extractBits(concatenated, 16 * (choice - 8) + 15, 1);
    value |= byte << (8 * i);
  }
  return value;
}

uint64_t extractField(uint64_t value, Format type, unsigned offset,
                      unsigned width) {
  if (!width)
    return 0;
  return extendBits(value >> offset, std::min(width, type.bits - offset),
                    type.isSigned);
}

unsigned getFloatClass(uint64_t bits, Format type) {
  double value = decodeFloat(bits, type);
  if (std::isnan(value))
    return extractBits(bits, type.mantissaBits - 1, 1);
  unsigned size =
      std::isinf(value) ? 3 : (value != 0) + (flushSubnormal(value, type) != 0);
  return std::signbit(value) ? 5 - size : 6 + size;
}

double getMedian(double a, double b, double c) {
  double minimum = std::fmin(a, b);
  if (std::isunordered(a, b) || std::isnan(c))
    return std::fmin(minimum, c);
  return std::fmax(minimum, std::fmin(std::fmax(a, b), c));
}

double getMantissa(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent);
}

int getExponent(double value) {
  return std::isfinite(value) && value != 0 ? std::ilogb(value) + 1 : 0;
}

uint64_t encodeFraction(double value, Format type) {
  return encodeFloat(std::min(value - std::floor(value), 1 - 0x1p-53), type,
                     Rounding::Zero);
}

Action makeDot(Format type, Format typeA, Format typeB, bool clamps, Reg result,
               Operands operands) {
  return makeLanewise<uint32_t, uint32_t, uint32_t>(
      result, operands, [=](uint32_t a, uint32_t b, uint32_t c) -> uint32_t {
        auto widen = [](uint32_t bits, Format from) {
          return decodeFloat(Conversion{kF64, from}(bits), kF64);
        };
        double sum = widen(c, type);
        for (unsigned at = 0; at < 32; at += typeA.bits)
          sum += widen(a >> at, typeA) * widen(b >> at, typeB);
        if (!type.isFloat() && !clamps)
          return static_cast<int64_t>(sum);
        return Conversion{type, kF64, {.saturate = clamps}}(
            encodeFloat(sum, kF64));
      });
}

} // namespace tilecore::sim::amdgpu
