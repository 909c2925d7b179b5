//===- Printf.cpp - Formatted output from kernels -------------------------===//

#include "Engine/Printf.h"

#include "Engine/Machine.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/Regex.h"

namespace tilecore::sim {

using llvm::StringRef;

/// Returns a width or a precision, which is `*` or decimal digits.
static int takeNumber(StringRef text, PrintfArguments &arguments) {
  constexpr int64_t kMaxMagnitude = 1 << 16;
  int64_t number = 0;
  if (text == "*")
    number = static_cast<int32_t>(arguments.takeBits(4));
  else if (!text.empty() && text.getAsInteger(10, number))
    number = kMaxMagnitude;
  return static_cast<int>(std::clamp(number, -kMaxMagnitude, kMaxMagnitude));
}

/// `parts` holds the groups of the pattern in `printFormatted`.
static std::string formatConversion(llvm::ArrayRef<StringRef> parts,
                                    PrintfArguments &arguments) {
  StringRef flags = parts[1];
  int width = takeNumber(parts[2], arguments);
  // A negative precision is the same as none.
  int precision = parts[3].empty() ? -1 : takeNumber(parts[4], arguments);
  StringRef length = parts[5];
  char conversion = parts[6].front();
  auto format = [&](const std::string &suffix, auto value) {
    std::string pattern = "%" + flags.str() + "*.*" + suffix;
    return formatText("{0}",
                      llvm::format(pattern.c_str(), width, precision, value));
  };
  if (conversion == 's')
    return format("s", arguments.takeString(precision).c_str());
  if (conversion == 'c')
    return format("c", static_cast<int>(arguments.takeBits(4)));
  if (conversion == 'p') {
    precision = -1;
    return format("s", formatText("{0:x}", arguments.takeBits(8)).c_str());
  }
  if (!StringRef("diouxX").contains(conversion))
    return format({conversion}, std::bit_cast<double>(arguments.takeBits(8)));
  unsigned bits = length.empty()   ? 32
                  : length == "h"  ? 16
                  : length == "hh" ? 8
                                   : 64;
  return format({'l', 'l', conversion},
                static_cast<long long>(
                    extendBits(arguments.takeBits(bits == 64 ? 8 : 4), bits,
                               conversion == 'd' || conversion == 'i')));
}

void printFormatted(Worker &worker, StringRef format,
                    PrintfArguments &arguments) {
  constexpr size_t kMaxOutputBytes = 256 << 20;
  static const llvm::Regex kConversion(
      "^%([-+ #0]*)(\\*|[0-9]*)(\\.(\\*|[0-9]*))?(hh|h|ll|l|j|z|t)?"
      "([diouxXcspfFeEgGaA])");
  std::string &output = worker.printedText;
  while (!format.empty()) {
    llvm::SmallVector<StringRef, 8> parts;
    if (format.consume_front("%%")) {
      output += '%';
    } else if (format.front() == '%' && kConversion.match(format, &parts)) {
      output += formatConversion(parts, arguments);
      format = format.drop_front(parts.front().size());
    } else {
      output += format.front();
      format = format.drop_front();
    }
    if (output.size() > kMaxOutputBytes)
      throw Error(formatText("limit: the launch prints more than {0} bytes, "
                             "the simulator's limit",
                             kMaxOutputBytes));
  }
}

} // namespace tilecore::sim
