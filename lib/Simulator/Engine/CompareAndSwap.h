//===- CompareAndSwap.h - Recognizes compare-and-swap loops ---------------===//
//
// Compilers emulate the atomics that a GPU lacks with a plain load and a
// compare-and-swap loop on the aligned 32-bit word that holds the element.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_COMPAREANDSWAP_H
#define TILECORE_LIB_SIMULATOR_ENGINE_COMPAREANDSWAP_H

#include "Engine/Program.h"

namespace tilecore::sim {

bool isCompareAndSwap(const Program &program, uint32_t pc);

/// Returns true if the instruction at `pc` is a compare-and-swap, or if the
/// next one in code order has an operand that depends on its result.
bool isInCompareAndSwapLoop(const Program &program, uint32_t pc);

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_COMPAREANDSWAP_H
