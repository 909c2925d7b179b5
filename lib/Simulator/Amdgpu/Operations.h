//===- Operations.h - Semantics common to AMD's IR and machine code -------===//

#ifndef TILECORE_LIB_SIMULATOR_AMDGPU_OPERATIONS_H
#define TILECORE_LIB_SIMULATOR_AMDGPU_OPERATIONS_H

#include "Engine/Arithmetic.h"

namespace tilecore::sim::amdgpu {

/// Appends the implicit kernel arguments and the dispatch packet for `shape`.
void appendLaunchRecords(std::vector<std::byte> &parameters,
                         const runtime::LaunchShape &shape);
/// Return the offsets of those records after `parameterBytes` of parameters.
uint32_t getImplicitArgumentOffset(uint32_t parameterBytes);
uint32_t getDispatchPacketOffset(uint32_t parameterBytes);

/// The two halves of the workgroup barrier.
void signalBarrier(Warp &warp, LaneMask lanes);
void waitForBarrier(Warp &warp, LaneMask lanes);

uint32_t permuteBytes(uint64_t high, uint64_t low, uint64_t selector);
/// Returns `width` bits at `offset` of `value`, which has the type `type`.
uint64_t extractField(uint64_t value, Format type, unsigned offset,
                      unsigned width);

/// Returns the index of the class of `bits` in the mask of `v_cmp_class`.
unsigned getFloatClass(uint64_t bits, Format type);
double getMedian(double a, double b, double c);
/// The results of `frexp`.
double getMantissa(double value);
int getExponent(double value);
/// Returns the encoding of `value - floor(value)`, which is less than 1.
uint64_t encodeFraction(double value, Format type);

/// Adds the dot product of the elements of operands 0 and 1, of `typeA` and
/// `typeB`, to operand 2, which has the type of the result.
Action makeDot(Format type, Format typeA, Format typeB, bool clamps, Reg result,
               Operands operands);

} // namespace tilecore::sim::amdgpu

#endif // TILECORE_LIB_SIMULATOR_AMDGPU_OPERATIONS_H
