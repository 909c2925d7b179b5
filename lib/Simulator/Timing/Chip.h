//===- Chip.h - The rates and latencies of a GPU --------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_TIMING_CHIP_H
#define TILECORE_LIB_SIMULATOR_TIMING_CHIP_H

#include <string>
#include <string_view>
#include <vector>

namespace tilecore::sim::timing {

/// One entry of a chip's table.
struct Figure {
  operator double() const { return value; }

  double value = 0;
  /// Null if the value is an assumption.
  const char *source = nullptr;
};

/// A multiprocessor is an SM, an RDNA workgroup processor or a CDNA compute
/// unit. Each has four partitions, which are NVIDIA's sub-cores or AMD's SIMDs.
constexpr unsigned kPartitionCount = 4;

/// Latencies are in multiprocessor cycles. A member that ends in `Cycles` is
/// the time for which one warp instruction occupies its unit.
struct Chip {
  bool canRun(std::string_view target) const;

  std::string name;
  /// Its native target, then the prefixes of the others that it runs.
  std::vector<std::string_view> targets;
  bool isAmd = false;

  Figure multiprocessors;
  /// With idle tensor cores, and at their peak rate, where power limits it.
  Figure clockGhz, loadedClockGhz;
  /// The further decrease of the clock with L2 or DRAM at its peak rate.
  Figure l2ClockLossGhz, dramClockLossGhz;
  /// Per multiprocessor.
  Figure maxWarps, maxBlocks, sharedBytes, maxBlockSharedBytes;
  /// Per lane of a partition, and the granule in which a warp allocates them.
  Figure registers, registerGranule;
  /// The fraction of the multiprocessors that clusters of over 2 blocks fill.
  Figure largeClusterFill{1};

  /// The minimum interval between two instructions of a warp.
  Figure issueCycles{1};
  Figure floatCycles, halfCycles, integerCycles, doubleCycles;
  /// The operands of one float minimum or maximum instruction.
  Figure minMaxInputs{2};
  Figure specialCycles, exponentialCycles;
  Figure aluLatency, specialLatency, scalarLatency, branchLatency;

  /// Dense 16-bit multiply-adds per cycle and multiprocessor: at the peak, and
  /// for MMAs on the registers of one warp.
  Figure mmaRate, warpMmaRate;
  /// The speedup of 8-bit over 16-bit operands, in MMAs of one warp.
  Figure mma8BitSpeedup{2};
  /// From the end of an MMA's occupancy until its result can be used.
  Figure warpMmaLatency, asyncMmaLatency;
  /// The asynchronous MMAs in flight at which the next one blocks its warp.
  Figure mmaQueueDepth{1};
  /// The same for a `wgmma` whose A operand is in registers.
  Figure registerMmaQueueDepth{1};
  /// A running `wgmma` competes for the register file. Each vector instruction
  /// then takes these extra cycles to issue, and delays the MMA by these.
  Figure contendedIssueCycles, contendedMmaCycles;
  Figure minAsyncMmaCycles;
  /// 1 if an MMA occupies the vector ALU throughout.
  Figure mmaBlocksAlu;

  /// Bytes per cycle: per partition for loads and stores, and per
  /// multiprocessor for `tcgen05.cp`.
  Figure tmemLoadRate{1}, tmemStoreRate{1}, tmemCopyRate{1}, tmemLatency;
  /// Transactions of 128 bytes per cycle and multiprocessor.
  Figure sharedRate, sharedLatency;
  /// From the last arrival until a waiting warp continues. An arrival from
  /// another block adds `remoteLatency`.
  Figure barrierLatency, mbarrierLatency, remoteLatency;
  /// `bulkCopyCycles` is the minimum for a copy of any size. `bulkCopyLatency`
  /// adds to the latency of the memory.
  Figure bulkCopyCycles, bulkCopyLatency;
  /// Replaces `bulkCopyCycles` for each `gather4` or `scatter4`.
  Figure gatherCopyCycles;
  /// The out-of-bounds bytes of tensor loads, in lines of 128: the cycles that
  /// each takes in the copy engine, and the lines per cycle for the whole chip,
  /// or zero for no limit.
  Figure bulkFillCycles{1}, fillRate;
  /// The cost of a further line that rows straddle, in out-of-bounds lines.
  Figure excessLineCost;

  /// `l1Rate` is in lines of 128 bytes per cycle.
  Figure l1Bytes, l1Rate{1}, l1Latency, sectorBytes;
  /// Bytes per cycle between L2 and one multiprocessor.
  Figure portLoadRate, portStoreRate;
  /// `l2Rate` is in bytes per cycle for the chip. Consecutive blocks run on
  /// consecutive dies, which each have an equal share of L2.
  Figure l2Bytes, l2Rate, l2Latency, dies{1};
  /// If not zero, a further limit, from L2's own clock.
  Figure l2GbPerSecond;
  /// L2's time for a stored byte over that for a loaded one, whose requests can
  /// coalesce.
  Figure l2StoreCost{1};
  /// AMD's Infinity Cache; `l3Bytes` is zero if there is none.
  Figure l3Bytes, l3GbPerSecond{1}, l3Latency;
  /// The attainable bandwidth.
  Figure dramGbPerSecond, dramLatency;
  /// How many cycles of unused L2 and DRAM bandwidth a multiprocessor can
  /// reclaim, since the others do not all burst with it.
  Figure burstWindow{1000};

  /// From the end of a launch to the first instruction of the next, without and
  /// with programmatic dependent launch.
  Figure launchUs, dependentLaunchUs;
  /// Replaces `dependentLaunchUs` for a grid that leaves half of the
  /// multiprocessors idle, as its blocks start while the previous launch runs.
  Figure smallDependentLaunchUs;
  /// From the exit of a block to the start of the next.
  Figure blockLaunchLatency;
};

/// Returns the chip `name`, ignoring case and spaces. Throws if there is none.
/// A suffix such as "@1.5" fixes the clock in GHz.
Chip getChip(std::string_view name);

} // namespace tilecore::sim::timing

#endif // TILECORE_LIB_SIMULATOR_TIMING_CHIP_H
