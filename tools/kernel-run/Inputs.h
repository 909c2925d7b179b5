//===- Inputs.h - The arguments of a run ----------------------------------===//

#ifndef TILECORE_TOOLS_KERNEL_RUN_INPUTS_H
#define TILECORE_TOOLS_KERNEL_RUN_INPUTS_H

#include "Options.h"
#include "tilecore/Runtime/HostArray.h"
#include "tilecore/Runtime/Signature.h"

#include <unistd.h>

namespace tilecore::runner {

struct Inputs {
  std::vector<runtime::HostArray> arguments;
  std::vector<std::vector<int64_t>> resultShapes;
};

/// Returns the `--input` files, or else random arrays that `signature` accepts.
/// If `omitsOperandData`, of those only the arrays of integers wider than a
/// byte, which may be indices, have elements.
Inputs createInputs(const Options &options, const runtime::Signature &signature,
                    bool omitsOperandData = false);

/// Returns `array` as an operand at `address`, or its value if it is a scalar.
runtime::OperandValue describeOperand(const runtime::Operand &operand,
                                      const runtime::HostArray &array,
                                      runtime::DeviceAddress address,
                                      int64_t padding);

inline int64_t getPhysicalMemoryBytes() {
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

} // namespace tilecore::runner

#endif // TILECORE_TOOLS_KERNEL_RUN_INPUTS_H
