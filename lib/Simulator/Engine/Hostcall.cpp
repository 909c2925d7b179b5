//===- Hostcall.cpp - The host's side of printf on AMD --------------------===//

#include "Engine/Hostcall.h"

#include "Engine/Printf.h"

namespace tilecore::sim {
namespace {

/// The start of the buffer. A stack holds packet ids, whose bits above
/// `indexMask` are a tag; zero ends it.
struct Control {
  uint64_t headers, payloads, doorbell, freeStack, readyStack, indexMask;
  /// The doorbell. With no event mailbox, a wave only increments it.
  std::array<uint64_t, 8> signal;
};

struct PacketHeader {
  uint64_t next, activeLanes;
  uint32_t service, isPending;
};

/// For each lane, a descriptor and up to seven words of its message.
using Payload = std::array<std::array<uint64_t, 8>, kMaxLanes>;

/// Each argument is one word, or a string that is padded to whole words.
class MessageArguments : public PrintfArguments {
public:
  explicit MessageArguments(llvm::ArrayRef<uint64_t> words) : words(words) {}

  uint64_t takeBits(unsigned) override {
    return words.empty() ? 0 : words.consume_front();
  }
  std::string takeString(size_t maxLength) override {
    llvm::StringRef text(reinterpret_cast<const char *>(words.data()),
                         words.size() * sizeof(uint64_t));
    text = text.take_until([](char character) { return !character; });
    words = words.drop_front(
        std::min(text.size() / sizeof(uint64_t) + 1, words.size()));
    return text.take_front(maxLength).str();
  }

private:
  llvm::ArrayRef<uint64_t> words;
};

} // namespace

template <typename T>
T &Hostcall::getObject(uint64_t objectAddress) {
  return *reinterpret_cast<T *>(memory.getForWrite(objectAddress, sizeof(T)));
}

Hostcall::Hostcall(GlobalMemory &memory, uint64_t waveCount)
    : memory(memory), packetCount(std::bit_ceil(waveCount)),
      address(memory.allocate(sizeof(Control) +
                              packetCount *
                                  (sizeof(PacketHeader) + sizeof(Payload)))) {
  uint64_t headers = address + sizeof(Control);
  getObject<Control>(address) = {
      .headers = headers,
      .payloads = headers + packetCount * sizeof(PacketHeader),
      .doorbell = address + offsetof(Control, signal),
      .freeStack = packetCount,
      .indexMask = packetCount - 1};
  for (uint64_t index = 0; index < packetCount; ++index)
    getObject<PacketHeader>(headers + index * sizeof(PacketHeader)) = {
        index + 1 < packetCount ? index + 1 : 0};
}

void Hostcall::appendToMessage(Worker &worker, std::span<uint64_t> words) {
  constexpr uint64_t kBegin = 1, kEnd = 2;
  constexpr unsigned kIdShift = 8;
  uint64_t &descriptor = words.front();
  if (descriptor & kBegin)
    descriptor = extractBits(descriptor & ~kBegin, 0, kIdShift) |
                 nextMessageId++ << kIdShift;
  uint64_t id = descriptor >> kIdShift;
  std::vector<uint64_t> &message = messages[id];
  message.append_range(words.subspan(1, extractBits(descriptor, 5, 3)));
  if (!(descriptor & kEnd))
    return;
  MessageArguments arguments(message);
  // The first word selects stdout or stderr.
  arguments.takeBits(sizeof(uint64_t));
  size_t previousSize = worker.printedText.size();
  printFormatted(worker, arguments.takeString(SIZE_MAX), arguments);
  descriptor = worker.printedText.size() - previousSize;
  messages.erase(id);
}

void Hostcall::servePackets(Worker &worker) {
  constexpr uint32_t kPrintfService = 2;
  uint64_t headers = address + sizeof(Control);
  uint64_t payloads = headers + packetCount * sizeof(PacketHeader);
  uint64_t id = std::exchange(
      getObject<uint64_t>(address + offsetof(Control, readyStack)), 0);
  while (id) {
    uint64_t index = id % packetCount;
    auto &header =
        getObject<PacketHeader>(headers + index * sizeof(PacketHeader));
    if (header.service != kPrintfService || !header.isPending)
      throw Error(formatText("launch: only pending hostcalls of service {0} "
                             "(printf) are supported, but a packet has service "
                             "{1} and control word {2}",
                             kPrintfService, header.service, header.isPending));
    auto &payload = getObject<Payload>(payloads + index * sizeof(Payload));
    for (unsigned lane : SetBits(header.activeLanes))
      appendToMessage(worker, payload[lane]);
    header.isPending = 0;
    id = header.next;
    ++worker.progress;
  }
}

} // namespace tilecore::sim
