//===- Chip.cpp - The table of each GPU -----------------------------------===//
//
// An entry with no source is an assumption.
//
//===----------------------------------------------------------------------===//

#include "Timing/Chip.h"

#include "Engine/Support.h"
#include "tilecore/Simulator/Timing.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace tilecore::sim::timing {

constexpr double kKiB = 1024, kMiB = 1024 * kKiB;

constexpr const char *kSpecification = "the vendor's specification";
constexpr const char *kFitted =
    "fitted to an H200 (benchmarks/timing_model.py fitted)";
constexpr const char *kCudaGuide = "CUDA C++ Programming Guide";
constexpr const char *kLuo = "Luo et al., arXiv 2402.13499 and 2501.12084";
constexpr const char *kHopperMemory = "arXiv 2608.15764";
constexpr const char *kHopperPower = "Ujeniya et al., arXiv 2604.11391";
constexpr const char *kNoBubbles = "Hazy Research, \"Look Ma, No Bubbles\"";
constexpr const char *kFlashAttention4 = "FlashAttention-4, arXiv 2603.05451";
constexpr const char *kB300Catalog =
    "github.com/ademeure/QuickRunCUDA, B300_PIPE_CATALOG.md (unreviewed)";
constexpr const char *kFlashMla =
    "an upper bound from FlashMLA's published sparse prefill speed";
constexpr const char *kLlvm = "LLVM's SISchedule.td";
constexpr const char *kCalculator = "AMD's Matrix Instruction Calculator";
constexpr const char *kChipsAndCheese =
    "Chips and Cheese, \"Latency Testing is Hard\"";

static Chip getAmpere() {
  Chip chip{"A100", {"sm_80"}};
  chip.multiprocessors = {108, kSpecification};
  chip.clockGhz = {1.41, kSpecification};
  chip.loadedClockGhz = {1.41};
  chip.maxWarps = {64, kCudaGuide};
  chip.maxBlocks = {32, kCudaGuide};
  chip.sharedBytes = {164 * kKiB, kCudaGuide};
  chip.maxBlockSharedBytes = {163 * kKiB, kCudaGuide};
  chip.registers = {512, kCudaGuide};
  chip.registerGranule = {8, kCudaGuide};
  chip.floatCycles = chip.integerCycles = {2, kCudaGuide};
  chip.halfCycles = {1, kCudaGuide};
  chip.doubleCycles = {4, kCudaGuide};
  chip.specialCycles = chip.exponentialCycles = {8, kCudaGuide};
  chip.aluLatency = {4, kCudaGuide};
  chip.specialLatency = {18};
  chip.scalarLatency = {8};
  chip.branchLatency = {12};
  chip.mmaRate = chip.warpMmaRate = {1024, kSpecification};
  chip.warpMmaLatency = {17};
  chip.sharedRate = {1, kCudaGuide};
  chip.sharedLatency = {29, kLuo};
  chip.barrierLatency = {30};
  chip.mbarrierLatency = {50};
  chip.l1Bytes = {32 * kKiB};
  chip.l1Latency = {40};
  chip.sectorBytes = {32, kCudaGuide};
  chip.portLoadRate = {64};
  chip.portStoreRate = {32};
  chip.l2Bytes = {40 * kMiB, kSpecification};
  chip.l2Rate = {4000};
  chip.l2Latency = {260};
  chip.dramGbPerSecond = {1800};
  chip.dramLatency = {466, kLuo};
  chip.launchUs = chip.dependentLaunchUs = chip.smallDependentLaunchUs = {2};
  chip.blockLaunchLatency = {600};
  return chip;
}

static Chip getRtx3090() {
  Chip chip = getAmpere();
  chip.name = "RTX 3090";
  chip.targets = {"sm_86", "sm_80"};
  chip.multiprocessors = {82, kSpecification};
  chip.clockGhz = {1.695, kSpecification};
  chip.loadedClockGhz = {1.695};
  chip.maxWarps = {48, kCudaGuide};
  chip.maxBlocks = {16, kCudaGuide};
  chip.sharedBytes = {100 * kKiB, kCudaGuide};
  chip.maxBlockSharedBytes = {99 * kKiB, kCudaGuide};
  chip.floatCycles = {1, kCudaGuide};
  chip.halfCycles = {2, kCudaGuide};
  chip.doubleCycles = {64, kCudaGuide};
  // With f32 accumulators.
  chip.mmaRate = chip.warpMmaRate = {256, kSpecification};
  chip.l2Bytes = {6 * kMiB, kSpecification};
  chip.l2Rate = {1500};
  chip.dramGbPerSecond = {850};
  chip.dramLatency = {540};
  return chip;
}

static Chip getRtx4090() {
  Chip chip = getRtx3090();
  chip.name = "RTX 4090";
  chip.targets = {"sm_89", "sm_8"};
  chip.multiprocessors = {128, kSpecification};
  chip.clockGhz = {2.52, kSpecification};
  chip.loadedClockGhz = {2.52};
  chip.maxBlocks = {24, kCudaGuide};
  chip.l2Bytes = {72 * kMiB, kSpecification};
  chip.l2Rate = {2000};
  chip.dramGbPerSecond = {930};
  chip.dramLatency = {541, kLuo};
  return chip;
}

/// Returns Hopper's entries that are not fitted, on which Blackwell's build.
static Chip getHopper() {
  Chip chip = getAmpere();
  chip.targets = {"sm_90a", "sm_90", "sm_8"};
  chip.multiprocessors = {132, kSpecification};
  chip.clockGhz = {1.98, kHopperPower};
  chip.loadedClockGhz = {1.45};
  chip.sharedBytes = {228 * kKiB, kCudaGuide};
  chip.maxBlockSharedBytes = {227 * kKiB, kCudaGuide};
  chip.largeClusterFill = {120.0 / 132};
  chip.floatCycles = {1, kCudaGuide};
  chip.doubleCycles = {2, kCudaGuide};
  chip.mmaRate = {2048, kSpecification};
  chip.warpMmaRate = {0.63 * 2048, kLuo};
  chip.mmaQueueDepth = chip.registerMmaQueueDepth = {4};
  chip.minAsyncMmaCycles = {13, kLuo};
  chip.remoteLatency = {180};
  chip.bulkCopyCycles = {48};
  chip.bulkCopyLatency = {170};
  chip.l1Latency = {41, kLuo};
  chip.l2Bytes = {50 * kMiB, kSpecification};
  chip.l2Latency = {400, kHopperMemory};
  chip.launchUs = {1.3, kNoBubbles};
  chip.dependentLaunchUs = chip.smallDependentLaunchUs = {0.8};
  return chip;
}

static Chip getH200() {
  Chip chip = getHopper();
  chip.name = "H200";
  chip.loadedClockGhz = {1.5, kFitted};
  chip.l2ClockLossGhz = {0.17, kFitted};
  chip.dramClockLossGhz = {0.26, kFitted};
  chip.aluLatency = {5, kFitted};
  chip.specialLatency = {30, kFitted};
  chip.asyncMmaLatency = {110, kFitted};
  chip.mmaQueueDepth = {8, kFitted};
  chip.registerMmaQueueDepth = {2, kFitted};
  chip.contendedIssueCycles = {1.5, kFitted};
  chip.contendedMmaCycles = {0.25, kFitted};
  chip.fillRate = {6.5, kFitted};
  chip.excessLineCost = {0.3, kFitted};
  chip.portLoadRate = {100, kFitted};
  // This includes the requests of several multiprocessors that coalesce.
  chip.l2Rate = {11000, kFitted};
  chip.dramGbPerSecond = {4200, kFitted};
  chip.dramLatency = {1000, kFitted};
  chip.burstWindow = {300, kFitted};
  chip.smallDependentLaunchUs = {0.2, kFitted};
  return chip;
}

static Chip getH100() {
  Chip chip = getH200();
  chip.name = "H100";
  chip.dramGbPerSecond = {3080};
  chip.l2GbPerSecond = {12500, kFitted};
  chip.l2StoreCost = {2, kFitted};
  chip.portLoadRate = {80, kFitted};
  return chip;
}

static Chip getB200() {
  Chip chip = getHopper();
  chip.name = "B200";
  chip.targets = {"sm_100a", "sm_100", "sm_8"};
  chip.multiprocessors = {148, kSpecification};
  // The clock at which the peak is the specified 2250 TFLOP/s.
  chip.clockGhz = {1.856, kSpecification};
  chip.loadedClockGhz = {1.856};
  chip.halfCycles = {2, kCudaGuide};
  chip.minMaxInputs = {3, kB300Catalog};
  chip.specialLatency = {14, kB300Catalog};
  chip.mmaRate = {4096, kFlashAttention4};
  chip.warpMmaRate = {1024, kB300Catalog};
  chip.mma8BitSpeedup = {1};
  chip.warpMmaLatency = {12, kB300Catalog};
  // One MMA of 64 cycles, its commit and the mbarrier's wait take 227.
  chip.asyncMmaLatency = {227 - 64 - chip.mbarrierLatency, kB300Catalog};
  chip.mmaQueueDepth = {8};
  chip.minAsyncMmaCycles = {44, kB300Catalog};
  chip.tmemLoadRate = {57, kB300Catalog};
  chip.tmemStoreRate = {151, kB300Catalog};
  chip.tmemCopyRate = {128};
  chip.tmemLatency = {12, kB300Catalog};
  chip.sharedRate = {1, kFlashAttention4};
  chip.bulkCopyCycles = {48, kB300Catalog};
  // At 1450 TFLOP/s, a block issues 272 gather4 copies in 3377 cycles.
  chip.gatherCopyCycles = {12, kFlashMla};
  chip.l1Latency = {52, kB300Catalog};
  chip.portLoadRate = {125, kB300Catalog};
  chip.l2Bytes = {126 * kMiB, kSpecification};
  chip.l2Rate = {10700, kB300Catalog};
  chip.l2Latency = {295, kB300Catalog};
  chip.dramGbPerSecond = {7180, kB300Catalog};
  chip.dramLatency = {789, kB300Catalog};
  chip.launchUs = {1.3};
  return chip;
}

static Chip getB300() {
  Chip chip = getB200();
  chip.name = "B300";
  chip.targets = {"sm_103a", "sm_10", "sm_8"};
  chip.exponentialCycles = {4};
  chip.doubleCycles = {64, kCudaGuide};
  return chip;
}

static Chip getRx7900Xtx() {
  Chip chip{"RX 7900 XTX", {"gfx1100", "gfx110"}, /*isAmd=*/true};
  chip.multiprocessors = {48, kSpecification};
  chip.clockGhz = {2.5, kSpecification};
  chip.loadedClockGhz = {2.5};
  chip.maxWarps = {64, kSpecification};
  chip.maxBlocks = {32};
  chip.sharedBytes = {128 * kKiB, kSpecification};
  chip.maxBlockSharedBytes = {64 * kKiB, kSpecification};
  chip.registers = {1536, kSpecification};
  chip.registerGranule = {24};
  chip.floatCycles = chip.halfCycles = {1, kSpecification};
  // For 32-bit multiplies; other integer instructions have the float rate.
  chip.integerCycles = {4, kLlvm};
  chip.doubleCycles = {32, kLlvm};
  chip.specialCycles = chip.exponentialCycles = {4};
  chip.aluLatency = {5, kLlvm};
  chip.specialLatency = {10, kLlvm};
  chip.scalarLatency = {2, kLlvm};
  chip.branchLatency = {32, kLlvm};
  chip.mmaRate = chip.warpMmaRate = {512, kCalculator};
  chip.mma8BitSpeedup = chip.mmaBlocksAlu = {1, kCalculator};
  chip.warpMmaLatency = {2};
  chip.sharedRate = {2};
  chip.sharedLatency = {40};
  chip.barrierLatency = {30};
  // The L0 caches of both compute units. The shader array's L1 is omitted.
  chip.l1Bytes = {64 * kKiB, kSpecification};
  chip.l1Rate = {2};
  chip.l1Latency = {80};
  chip.sectorBytes = {128};
  chip.portLoadRate = {128};
  chip.portStoreRate = {64};
  chip.l2Bytes = {6 * kMiB, kSpecification};
  chip.l2Rate = {2500};
  chip.l2Latency = {220};
  chip.l3Bytes = {96 * kMiB, kSpecification};
  chip.l3GbPerSecond = {3000};
  chip.l3Latency = {375, kChipsAndCheese};
  chip.dramGbPerSecond = {860};
  chip.dramLatency = {650};
  chip.launchUs = chip.dependentLaunchUs = chip.smallDependentLaunchUs = {3};
  chip.blockLaunchLatency = {400};
  return chip;
}

static Chip getRadeon8060S() {
  Chip chip = getRx7900Xtx();
  chip.name = "Radeon 8060S";
  chip.targets = {"gfx1151", "gfx115"};
  chip.multiprocessors = {20, kSpecification};
  chip.clockGhz = {2.9, kSpecification};
  chip.l2Bytes = {2 * kMiB, kSpecification};
  chip.l2Rate = {900};
  chip.l3Bytes = {32 * kMiB, kSpecification};
  chip.l3GbPerSecond = {950};
  chip.l3Latency = {375};
  chip.dramGbPerSecond = {220};
  return chip;
}

static Chip getRx9070Xt() {
  Chip chip = getRx7900Xtx();
  chip.name = "RX 9070 XT";
  chip.targets = {"gfx1201", "gfx120"};
  chip.multiprocessors = {32, kSpecification};
  chip.clockGhz = {2.97, kSpecification};
  chip.loadedClockGhz = {2.97};
  chip.mmaRate = chip.warpMmaRate = {1024, kCalculator};
  chip.mma8BitSpeedup = {2, kCalculator};
  chip.l2Bytes = {8 * kMiB, kSpecification};
  chip.l3Bytes = {64 * kMiB, kSpecification};
  chip.l3GbPerSecond = {2200};
  chip.l3Latency = {400};
  chip.dramGbPerSecond = {580};
  return chip;
}

static Chip getMi300X() {
  Chip chip{"MI300X", {"gfx942"}, /*isAmd=*/true};
  chip.multiprocessors = {304, kSpecification};
  chip.clockGhz = {2.1, kSpecification};
  chip.loadedClockGhz = {1.2};
  chip.maxWarps = {32, kSpecification};
  chip.maxBlocks = {16};
  chip.sharedBytes = chip.maxBlockSharedBytes = {64 * kKiB, kSpecification};
  chip.registers = {512, kSpecification};
  chip.registerGranule = {8};
  // A wave of 64 takes 4 cycles on a SIMD of 16 lanes.
  chip.issueCycles = chip.floatCycles = chip.halfCycles = {4, kLlvm};
  chip.integerCycles = chip.doubleCycles = {4, kLlvm};
  chip.specialCycles = chip.exponentialCycles = {16};
  chip.aluLatency = chip.scalarLatency = {4, kLlvm};
  chip.specialLatency = {16};
  chip.branchLatency = {16};
  chip.mmaRate = chip.warpMmaRate = {1024, kCalculator};
  chip.mma8BitSpeedup = {2, kCalculator};
  chip.sharedRate = {1};
  chip.sharedLatency = {64};
  chip.barrierLatency = {30};
  chip.l1Bytes = {32 * kKiB, kSpecification};
  chip.l1Rate = {0.5};
  chip.l1Latency = {120};
  chip.sectorBytes = {128};
  chip.portLoadRate = chip.portStoreRate = {64};
  chip.l2Bytes = {32 * kMiB, kSpecification};
  chip.l2Rate = {12000};
  chip.l2Latency = {300};
  chip.dies = {8, kSpecification};
  chip.l3Bytes = {256 * kMiB, kSpecification};
  chip.l3GbPerSecond = {11000};
  chip.l3Latency = {550};
  chip.dramGbPerSecond = {4300};
  chip.dramLatency = {800};
  chip.launchUs = chip.dependentLaunchUs = chip.smallDependentLaunchUs = {3};
  chip.blockLaunchLatency = {400};
  return chip;
}

static const std::vector<Chip> &getChips() {
  static const std::vector<Chip> kChips{
      getAmpere(),      getRtx3090(),  getRtx4090(), getH100(),
      getH200(),        getB200(),     getB300(),    getRx7900Xtx(),
      getRadeon8060S(), getRx9070Xt(), getMi300X()};
  return kChips;
}

bool Chip::canRun(std::string_view target) const {
  return llvm::any_of(targets, [&](std::string_view prefix) {
    return target.starts_with(prefix);
  });
}

static const Chip &findChip(std::string_view name) {
  auto normalizeName = [](llvm::StringRef text) {
    std::string key = text.lower();
    std::erase(key, ' ');
    return key;
  };
  for (const Chip &chip : getChips())
    if (normalizeName(chip.name) == normalizeName(name))
      return chip;
  throw Error(formatText("the timing model has no chip '{0}'; it has {1}", name,
                         llvm::join(getChipNames(), ", ")));
}

Chip getChip(std::string_view name) {
  constexpr double kMinClockGhz = 0.1, kMaxClockGhz = 10;
  auto [baseName, clockText] = llvm::StringRef(name).split('@');
  Chip chip = findChip(baseName);
  if (!name.contains('@'))
    return chip;
  double clockGhz = 0;
  if (clockText.getAsDouble(clockGhz) ||
      !(clockGhz >= kMinClockGhz && clockGhz <= kMaxClockGhz))
    throw Error(formatText("the clock of the chip '{0}' must be a number from "
                           "{1:f1} to {2:f0} GHz",
                           name, kMinClockGhz, kMaxClockGhz));
  chip.clockGhz = chip.loadedClockGhz = {clockGhz, "the chip's name"};
  chip.l2ClockLossGhz = chip.dramClockLossGhz = {0, "the chip's name"};
  return chip;
}

} // namespace tilecore::sim::timing

using namespace tilecore::sim;
using timing::Chip;

std::vector<std::string> tilecore::sim::getChipNames() {
  std::vector<std::string> names;
  for (const Chip &chip : timing::getChips())
    names.push_back(chip.name);
  return names;
}

std::string tilecore::sim::getDefaultChip(std::string_view target) {
  for (const Chip &chip : timing::getChips())
    if (chip.canRun(target))
      return chip.name;
  throw Error(
      formatText("the timing model has no chip for the target '{0}'", target));
}

std::string tilecore::sim::getChipTarget(std::string_view name) {
  return std::string(timing::getChip(name).targets.front());
}

static constexpr std::pair<const char *, timing::Figure Chip::*> kMembers[] = {
    {"multiprocessors", &Chip::multiprocessors},
    {"clockGhz", &Chip::clockGhz},
    {"loadedClockGhz", &Chip::loadedClockGhz},
    {"l2ClockLossGhz", &Chip::l2ClockLossGhz},
    {"dramClockLossGhz", &Chip::dramClockLossGhz},
    {"maxWarps", &Chip::maxWarps},
    {"maxBlocks", &Chip::maxBlocks},
    {"sharedBytes", &Chip::sharedBytes},
    {"maxBlockSharedBytes", &Chip::maxBlockSharedBytes},
    {"registers", &Chip::registers},
    {"registerGranule", &Chip::registerGranule},
    {"largeClusterFill", &Chip::largeClusterFill},
    {"issueCycles", &Chip::issueCycles},
    {"floatCycles", &Chip::floatCycles},
    {"halfCycles", &Chip::halfCycles},
    {"integerCycles", &Chip::integerCycles},
    {"doubleCycles", &Chip::doubleCycles},
    {"minMaxInputs", &Chip::minMaxInputs},
    {"specialCycles", &Chip::specialCycles},
    {"exponentialCycles", &Chip::exponentialCycles},
    {"aluLatency", &Chip::aluLatency},
    {"specialLatency", &Chip::specialLatency},
    {"scalarLatency", &Chip::scalarLatency},
    {"branchLatency", &Chip::branchLatency},
    {"mmaRate", &Chip::mmaRate},
    {"warpMmaRate", &Chip::warpMmaRate},
    {"mma8BitSpeedup", &Chip::mma8BitSpeedup},
    {"warpMmaLatency", &Chip::warpMmaLatency},
    {"asyncMmaLatency", &Chip::asyncMmaLatency},
    {"mmaQueueDepth", &Chip::mmaQueueDepth},
    {"registerMmaQueueDepth", &Chip::registerMmaQueueDepth},
    {"contendedIssueCycles", &Chip::contendedIssueCycles},
    {"contendedMmaCycles", &Chip::contendedMmaCycles},
    {"minAsyncMmaCycles", &Chip::minAsyncMmaCycles},
    {"mmaBlocksAlu", &Chip::mmaBlocksAlu},
    {"tmemLoadRate", &Chip::tmemLoadRate},
    {"tmemStoreRate", &Chip::tmemStoreRate},
    {"tmemCopyRate", &Chip::tmemCopyRate},
    {"tmemLatency", &Chip::tmemLatency},
    {"sharedRate", &Chip::sharedRate},
    {"sharedLatency", &Chip::sharedLatency},
    {"barrierLatency", &Chip::barrierLatency},
    {"mbarrierLatency", &Chip::mbarrierLatency},
    {"remoteLatency", &Chip::remoteLatency},
    {"bulkCopyCycles", &Chip::bulkCopyCycles},
    {"bulkCopyLatency", &Chip::bulkCopyLatency},
    {"gatherCopyCycles", &Chip::gatherCopyCycles},
    {"bulkFillCycles", &Chip::bulkFillCycles},
    {"fillRate", &Chip::fillRate},
    {"excessLineCost", &Chip::excessLineCost},
    {"l1Bytes", &Chip::l1Bytes},
    {"l1Rate", &Chip::l1Rate},
    {"l1Latency", &Chip::l1Latency},
    {"sectorBytes", &Chip::sectorBytes},
    {"portLoadRate", &Chip::portLoadRate},
    {"portStoreRate", &Chip::portStoreRate},
    {"l2Bytes", &Chip::l2Bytes},
    {"l2Rate", &Chip::l2Rate},
    {"l2GbPerSecond", &Chip::l2GbPerSecond},
    {"l2StoreCost", &Chip::l2StoreCost},
    {"l2Latency", &Chip::l2Latency},
    {"dies", &Chip::dies},
    {"l3Bytes", &Chip::l3Bytes},
    {"l3GbPerSecond", &Chip::l3GbPerSecond},
    {"l3Latency", &Chip::l3Latency},
    {"dramGbPerSecond", &Chip::dramGbPerSecond},
    {"dramLatency", &Chip::dramLatency},
    {"burstWindow", &Chip::burstWindow},
    {"launchUs", &Chip::launchUs},
    {"dependentLaunchUs", &Chip::dependentLaunchUs},
    {"smallDependentLaunchUs", &Chip::smallDependentLaunchUs},
    {"blockLaunchLatency", &Chip::blockLaunchLatency},
};

std::string tilecore::sim::formatChipTable(std::string_view name) {
  Chip chip = timing::getChip(name);
  std::string text;
  for (auto [member, figure] : kMembers)
    text += formatText("{0,-22} {1,12:f2}  {2}\n", member, (chip.*figure).value,
                       (chip.*figure).source ? (chip.*figure).source
                                             : "assumption");
  return text;
}
