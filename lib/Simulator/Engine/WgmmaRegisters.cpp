//===- WgmmaRegisters.cpp - Registers used by a pending wgmma -------------===//

#include "Engine/Machine.h"

namespace tilecore::sim {

void WgmmaRegisters::checkInstruction(Warp &warp,
                                      const Instruction &instruction) {
  auto isPending = [&](Slot slot) {
    return states[slot].time > warp.wgmmas.completed;
  };
  auto report = [&](Slot slot, const char *verb) {
    warp.report("pending", states[slot].pc, [&] {
      return formatText(
          "{0} of a wgmma is {1} before a wgmma.wait_group covers it\n  "
          "earlier: {2}\n  later: {3}",
          states[slot].isAccumulator ? "the accumulator" : "operand A", verb,
          warp.describeAt(states[slot].pc), warp.describeAt(warp.pc));
    });
  };
  auto recordAccess = [&](Slot slot) {
    states[slot].lastAccessFence = fenceCount;
    states[slot].lastAccessPc = warp.pc;
  };

  if (instruction.registerUse == RegisterUse::Wgmma)
    return;
  // Compilers copy pending accumulators between virtual registers, and ptxas
  // coalesces the copies. So a copy inherits the pending state of its source.
  if (instruction.registerUse == RegisterUse::Copy) {
    for (size_t i = 0; i < instruction.writes.size(); ++i) {
      Slot from = instruction.reads[i];
      Slot to = instruction.writes[i];
      if (isPending(to) && !isPending(from))
        report(to, "overwritten");
      if (to != kSinkSlot)
        states[to] = states[from];
    }
    return;
  }
  for (Slot slot : instruction.reads) {
    if (!states[slot].isAccumulator)
      continue;
    if (isPending(slot))
      report(slot, "read");
    recordAccess(slot);
  }
  for (Slot slot : instruction.writes) {
    if (isPending(slot))
      report(slot, "overwritten");
    states[slot].isAccumulator = false;
    recordAccess(slot);
  }
}

} // namespace tilecore::sim
