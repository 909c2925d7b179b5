//===- Assertion.h - Reports of device-side assertions --------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_ASSERTION_H
#define TILECORE_LIB_SIMULATOR_ENGINE_ASSERTION_H

#include "Engine/Program.h"

namespace tilecore::sim {

/// Throws an `assertion` report for `lane`. An empty `message` gets a default.
[[noreturn]] void reportAssertion(const Warp &warp, unsigned lane,
                                  const std::string &message);

/// Returns the action of a `Flow::Trap` with a constant `message`.
Action makeAssertionFailure(std::string message = {});

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_ASSERTION_H
