//===- Printf.h - Formatted output from kernels ---------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_PRINTF_H
#define TILECORE_LIB_SIMULATOR_ENGINE_PRINTF_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <string>

namespace tilecore::sim {

struct Worker;

/// The arguments that follow the format string of one call.
class PrintfArguments {
public:
  virtual ~PrintfArguments() = default;

  /// Consumes an argument of 4 or 8 bytes.
  virtual uint64_t takeBits(unsigned bytes) = 0;
  /// Consumes the argument of `%s`, of which at most `maxLength` bytes are
  /// used.
  virtual std::string takeString(size_t maxLength) = 0;
};

/// Appends the result of C's `printf` to the launch's output. An invalid
/// conversion, or `%n`, is printed as it is written.
void printFormatted(Worker &worker, llvm::StringRef format,
                    PrintfArguments &arguments);

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_PRINTF_H
