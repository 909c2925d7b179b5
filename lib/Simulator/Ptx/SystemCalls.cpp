//===- SystemCalls.cpp - __assertfail and vprintf -------------------------===//

#include "Engine/Assertion.h"
#include "Engine/Printf.h"
#include "Ptx/Decoders.h"

namespace tilecore::sim::ptx {
namespace {

/// A `.param` variable, which lives in local memory, or a direct value.
struct CallArgument {
  uint64_t read(Warp &warp, unsigned lane, unsigned bytes) const {
    uint64_t value = warp.read(reg, lane);
    if (!isInLocalMemory)
      return value;
    MemoryPort port(warp, false, 1);
    return loadBytes<uint64_t>(port.read(lane, Space::Local, value, bytes),
                               bytes);
  }
  void write(Warp &warp, unsigned lane, uint32_t value) const {
    if (!isInLocalMemory)
      return warp.write(reg, lane, value);
    MemoryPort(warp, true, 1)
        .write(lane, Space::Local, warp.read(reg, lane),
               std::as_bytes(std::span(&value, 1)));
  }

  Reg reg;
  bool isInLocalMemory;
};

/// The buffer of `vprintf`, in which each argument is aligned to its size.
class BufferArguments : public PrintfArguments {
public:
  BufferArguments(Warp &warp, unsigned lane, uint64_t address)
      : warp(warp), lane(lane), address(address) {}

  uint64_t takeBits(unsigned bytes) override {
    ++takenCount;
    address = llvm::alignTo(address, bytes) + bytes;
    return loadBytes<uint64_t>(readBytes(address - bytes, bytes), bytes);
  }
  std::string takeString(size_t maxLength) override {
    uint64_t pointer = takeBits(sizeof(pointer));
    return pointer ? readText(pointer, maxLength) : "(null)";
  }
  std::string readText(uint64_t pointer, size_t maxLength) {
    std::string text;
    while (text.size() < maxLength) {
      auto character = loadBytes<char>(readBytes(pointer++, 1));
      if (!character)
        break;
      text += character;
    }
    return text;
  }

  uint32_t takenCount = 0;

private:
  const std::byte *readBytes(uint64_t from, unsigned bytes) {
    // A format string may be read before `griddepcontrol.wait`.
    return classifyAddress(from) == Space::Global
               ? checkGlobalRead(warp, from, bytes)
               : MemoryPort(warp, false, 1)
                     .read(lane, Space::Generic, from, bytes);
  }

  Warp &warp;
  unsigned lane;
  uint64_t address;
};

} // namespace

static CallArgument getArgument(Program &program, const Operand &operand) {
  if (operand.kind == Operand::Kind::Integer)
    return {program.getConstant(operand.value, 64), false};
  return {operand.reg, operand.space == Space::Local};
}

/// Reads global memory from `address` up to a NUL or an unreadable byte. It
/// skips the access checks, whose reports would replace the assertion's.
static std::string readString(GlobalMemory &memory, uint64_t address) {
  std::string text;
  while (const std::byte *character = memory.getForRead(address++, 1)) {
    if (*character == std::byte{0})
      break;
    text += static_cast<char>(*character);
  }
  return text;
}

Action decodeAssertFail(Program &program, const Cursor &cursor,
                        llvm::ArrayRef<Operand> arguments) {
  if (arguments.size() != 5)
    cursor.fail(formatText("'__assertfail' takes 5 arguments (message, file, "
                           "line, function, charSize), but the call has {0}",
                           arguments.size()));
  return [message = getArgument(program, arguments[0]),
          file = getArgument(program, arguments[1]),
          line = getArgument(program, arguments[2])](Warp &warp,
                                                     LaneMask lanes) {
    unsigned lane = getFirstLane(lanes);
    GlobalMemory &memory = warp.launch.memory;
    std::string text = readString(memory, message.read(warp, lane, 8));
    std::string fileName = readString(memory, file.read(warp, lane, 8));
    if (text.empty())
      text = "the kernel calls __assertfail with no message";
    if (!fileName.empty())
      text += formatText("\n  at {0}:{1}", fileName, line.read(warp, lane, 4));
    reportAssertion(warp, lane, text);
  };
}

Action decodePrintf(Program &program, const Cursor &cursor,
                    llvm::ArrayRef<Operand> results,
                    llvm::ArrayRef<Operand> arguments) {
  if (arguments.size() != 2 || results.size() > 1)
    cursor.fail(formatText("'vprintf' takes 2 arguments (format, valist) and "
                           "has 1 result, but the call has {0} and {1}",
                           arguments.size(), results.size()));
  CallArgument status{{kSinkSlot}, false};
  if (!results.empty())
    status = getArgument(program, results.front());
  if (!results.empty() && !status.isInLocalMemory &&
      results.front().kind != Operand::Kind::Register)
    cursor.fail("the result of 'vprintf' must be a register or a .param");
  program.usesPrintf = true;
  return forEachLane(
      [status, format = getArgument(program, arguments[0]),
       buffer = getArgument(program, arguments[1])](Warp &warp, unsigned lane) {
        BufferArguments values(warp, lane, buffer.read(warp, lane, 8));
        uint64_t pointer = format.read(warp, lane, 8);
        if (pointer)
          printFormatted(warp.cluster.worker,
                         values.readText(pointer, SIZE_MAX), values);
        status.write(warp, lane, pointer ? values.takenCount : -1);
      });
}

} // namespace tilecore::sim::ptx
