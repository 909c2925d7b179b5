//===- Hostcall.h - The host's side of printf on AMD ----------------------===//
//
// ROCm's device library sends `printf` to the host in packets. A wave pops a
// packet from a stack of free ones, fills it, pushes it on a stack of ready
// ones, and spins until the host has answered.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_HOSTCALL_H
#define TILECORE_LIB_SIMULATOR_ENGINE_HOSTCALL_H

#include "Engine/Machine.h"

namespace tilecore::sim {

/// Owns the hostcall buffer of one launch.
class Hostcall {
public:
  /// `waveCount` bounds the number of waves that are resident at once.
  Hostcall(GlobalMemory &memory, uint64_t waveCount);
  Hostcall(const Hostcall &) = delete;
  Hostcall &operator=(const Hostcall &) = delete;
  ~Hostcall() { memory.free(address); }

  uint64_t getAddress() const { return address; }
  /// Answers the ready packets, and prints the messages that they complete.
  void servePackets(Worker &worker);

private:
  template <typename T>
  T &getObject(uint64_t objectAddress);
  void appendToMessage(Worker &worker, std::span<uint64_t> words);

  GlobalMemory &memory;
  uint64_t packetCount, address;
  /// The incomplete messages, by id.
  std::map<uint64_t, std::vector<uint64_t>> messages;
  uint64_t nextMessageId = 0;
};

/// Accesses to the buffer are not checked for races, and order no others.
inline bool isInHostcallBuffer(const Launch &launch, uint64_t address) {
  return launch.hostcall &&
         address >> kRegionBits == launch.hostcall->getAddress() >> kRegionBits;
}

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_HOSTCALL_H
