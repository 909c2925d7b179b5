//===- CompareAndSwap.cpp - Recognizes compare-and-swap loops -------------===//

#include "Engine/CompareAndSwap.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace tilecore::sim {

bool isCompareAndSwap(const Program &program, uint32_t pc) {
  llvm::StringRef text = program.sites[program.code[pc].site].text;
  return text.contains(".cas.") || text.contains("cmpxchg ") ||
         text.contains("_cmpswap");
}

bool isInCompareAndSwapLoop(const Program &program, uint32_t pc) {
  llvm::SmallDenseSet<Slot> dependentSlots;
  for (uint32_t index = pc; index < program.code.size(); ++index) {
    const Instruction &instruction = program.code[index];
    bool isDependent =
        index == pc || llvm::any_of(instruction.reads, [&](Slot slot) {
          return dependentSlots.contains(slot);
        });
    if (isCompareAndSwap(program, index))
      return isDependent;
    for (Slot slot : instruction.writes) {
      if (isDependent)
        dependentSlots.insert(slot);
      else
        dependentSlots.erase(slot);
    }
  }
  return false;
}

} // namespace tilecore::sim
