//===- EvictionLimit.cpp - Bounding the register allocator's time ---------===//
//
// When no register is free, LLVM 22.1.8's greedy allocator searches for a live
// range to evict. One search takes time quadratic in the number of registers,
// which is 512 halves on gfx11, and a kernel that spills heavily makes tens of
// thousands. Past a limit, live ranges are split or spilled without a search.
//
//===----------------------------------------------------------------------===//

#include "EvictionLimit.h"

#include "llvm/CodeGen/LiveInterval.h"
#include "llvm/CodeGen/RegAllocEvictionAdvisor.h"
#include "llvm/IR/Module.h"

using namespace llvm;

/// About a second. The default matmuls and attention make few searches or none.
static constexpr int64_t kMaxSearchCount = 2000;

namespace {
class LimitedAdvisor : public RegAllocEvictionAdvisor {
public:
  LimitedAdvisor(const MachineFunction &function, const RAGreedy &allocator)
      : RegAllocEvictionAdvisor(function, allocator),
        defaultAdvisor(
            std::make_unique<DefaultEvictionAdvisor>(function, allocator)) {}

  MCRegister
  tryFindEvictionCandidate(const LiveInterval &range,
                           const AllocationOrder &order, uint8_t maxCostPerUse,
                           const SmallVirtRegSet &fixed) const override {
    // A range that cannot be spilled must get a register.
    if (range.isSpillable() && ++searchCount > kMaxSearchCount)
      return MCRegister::NoRegister;
    return defaultAdvisor->tryFindEvictionCandidate(range, order, maxCostPerUse,
                                                    fixed);
  }

  bool canEvictHintInterference(const LiveInterval &range, MCRegister hint,
                                const SmallVirtRegSet &fixed) const override {
    return defaultAdvisor->canEvictHintInterference(range, hint, fixed);
  }

private:
  std::unique_ptr<RegAllocEvictionAdvisor> defaultAdvisor;
  mutable int64_t searchCount = 0;
};

struct LimitedAdvisorProvider : RegAllocEvictionAdvisorProvider {
  explicit LimitedAdvisorProvider(LLVMContext &context)
      : RegAllocEvictionAdvisorProvider(AdvisorMode::Default, context) {}

  std::unique_ptr<RegAllocEvictionAdvisor>
  getAdvisor(const MachineFunction &function, const RAGreedy &allocator,
             MachineBlockFrequencyInfo *, MachineLoopInfo *) override {
    return std::make_unique<LimitedAdvisor>(function, allocator);
  }
};

struct LimitedAdvisorAnalysis : RegAllocEvictionAdvisorAnalysisLegacy {
  LimitedAdvisorAnalysis()
      : RegAllocEvictionAdvisorAnalysisLegacy(AdvisorMode::Default) {}

  bool doInitialization(Module &module) override {
    Provider = std::make_unique<LimitedAdvisorProvider>(module.getContext());
    return false;
  }
};
} // namespace

void tilecore::addEvictionLimit(legacy::PassManager &passes) {
  passes.add(new LimitedAdvisorAnalysis);
}
