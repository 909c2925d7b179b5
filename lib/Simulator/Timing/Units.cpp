//===- Units.cpp - The execution units and the memory system --------------===//

#include "Timing/Units.h"

#include <algorithm>

namespace tilecore::sim::timing {

using Kind = Operation::Kind;

/// The backlogs, in cycles, at which a memory instruction blocks its warp.
constexpr double kMemoryQueueCycles = 48, kStoreQueueCycles = 512;

static bool isPerPartition(Resource resource) {
  return resource <= Resource::Tmem;
}

Units::Units(const Environment &environment)
    : environment(environment), chip(environment.chip),
      multiprocessors(environment.clusterSize) {
  for (size_t i = 0; i < PerResource<double>::kCount; ++i)
    usageScales.values[i] =
        1 / (chip.multiprocessors *
             (isPerPartition(static_cast<Resource>(i)) ? kPartitionCount : 1));
}

Units::Availability Units::getAvailability(const Request &request) const {
  const Operation &operation = request.operation;
  const Multiprocessor &multiprocessor = multiprocessors[request.rank];
  const PerResource<double> &freeTimes =
      multiprocessor.partitions[request.partition].freeTimes;
  Availability result{0, Resource::Issue};
  auto require = [&](Resource resource, double time) {
    if (time >= result.time)
      result = {time, resource};
  };
  if (operation.issueCycles > 0)
    require(Resource::Issue, freeTimes[Resource::Issue]);
  Resource resource = operation.resource;
  if (resource == Resource::None)
    return result;
  if (resource < Resource::Tmem)
    require(resource, freeTimes[resource]);
  else
    require(resource,
            (resource == Resource::Tmem ? freeTimes[resource]
                                        : multiprocessor.freeTimes[resource]) -
                kMemoryQueueCycles);
  if (operation.isStore && request.event && request.event->bytes)
    require(Resource::Port,
            multiprocessor.storePortFreeTime - kStoreQueueCycles);
  return result;
}

double Units::reserve(const Request &request, Resource resource,
                      double earliest, double cycles) {
  Multiprocessor &multiprocessor = multiprocessors[request.rank];
  bool isLocal = isPerPartition(resource);
  double &freeTime =
      isLocal ? multiprocessor.partitions[request.partition].freeTimes[resource]
              : multiprocessor.freeTimes[resource];
  double begin = std::max(freeTime, earliest);
  freeTime = begin + cycles;
  // The usage of the tensor core is the work of its MMAs instead.
  if (resource != Resource::Tensor)
    request.usage[resource] += cycles * usageScales[resource];
  if (resource == Resource::Shared)
    for (Partition &partition : multiprocessor.partitions)
      partition.sharedDrainTime =
          std::max(partition.sharedDrainTime, earliest) + cycles;
  if (recorder && !request.rank && (!isLocal || !request.partition))
    recorder->recordBusy(resource, begin, freeTime, request.operation.pc);
  return freeTime;
}

/// Returns the groups that compete for L2 and DRAM. With equal shares, a
/// cluster whose total traffic is at most `transferredBytes` has finished.
double Units::countActiveGroups() const {
  const std::vector<double> &waveBytes = environment.waveBytes;
  if (waveBytes.empty())
    return environment.activeGroups;
  auto runningCount =
      waveBytes.end() - std::ranges::upper_bound(waveBytes, transferredBytes);
  return environment.activeGroups * static_cast<double>(runningCount) /
         static_cast<double>(waveBytes.size());
}

/// `chipCycles` is the duration with the whole chip's bandwidth.
double Units::reserveChipLevel(const Request &request, Resource resource,
                               double now, double chipCycles) {
  // Out-of-bounds lines delay the loads from DRAM, and wait for them.
  double &freeTime =
      chipFreeTimes[resource == Resource::Fill ? Resource::Dram : resource];
  double begin = std::max(freeTime, now - chip.burstWindow);
  double competitorCount = countActiveGroups();
  if (resource == Resource::Fill)
    competitorCount *=
        environment.fillingFraction * environment.exposedFillFraction;
  freeTime = begin + chipCycles * competitorCount;
  request.usage[resource] += chipCycles;
  if (recorder)
    recorder->recordBusy(resource, begin, freeTime, request.operation.pc);
  return freeTime;
}

/// Moves the bytes of `request` between its multiprocessor and the level that
/// holds them, and returns when they arrive.
double Units::transferGlobal(const Request &request, double now) {
  const Event &event = *request.event;
  BufferProfile buffer = environment.buffers.lookup(event.buffer);
  double bytes = event.bytes;
  double dramCyclesPerByte = environment.clockGhz / chip.dramGbPerSecond;
  double l2Rate = environment.getL2Rate();
  if (request.operation.isStore)
    l2Rate /= chip.l2StoreCost;
  double end = reserveChipLevel(request, Resource::L2, now, bytes / l2Rate);
  double dramCycles = bytes * dramCyclesPerByte;
  if (request.operation.isStore) {
    double &freeTime = multiprocessors[request.rank].storePortFreeTime;
    end = freeTime =
        std::max(end, std::max(freeTime, now) + bytes / chip.portStoreRate);
    dramCycles *= buffer.dramWriteRatio;
    request.usage[Resource::Dram] += dramCycles;
    buffer.latency = chip.l2Latency;
  } else {
    double portCycles = bytes / chip.portLoadRate;
    double totalCycles = std::max(portCycles, event.volume / chip.portLoadRate);
    request.usage[Resource::Port] +=
        (totalCycles - portCycles) * usageScales[Resource::Port];
    portsFreeTime =
        std::max(portsFreeTime, now) + totalCycles / environment.clusterSize;
    dramCycles *= buffer.dramReadRatio;
    end = std::max(
        {end, portsFreeTime, reserve(request, Resource::Port, now, portCycles),
         reserveChipLevel(request, Resource::Dram, now, dramCycles)});
    if (chip.l3Bytes > 0)
      end = std::max(end, reserveChipLevel(request, Resource::L3, now,
                                           bytes * buffer.l2MissRatio *
                                               environment.clockGhz /
                                               chip.l3GbPerSecond));
  }
  dramDrainTime =
      std::max(dramDrainTime, now) + dramCycles * countActiveGroups();
  transferredBytes += bytes;
  double writeBufferCycles =
      std::max<double>(chip.l2Bytes, chip.l3Bytes) / 2 * dramCyclesPerByte;
  return std::max(end, dramDrainTime - writeBufferCycles) + buffer.latency;
}

Units::Completion Units::executeMemory(const Request &request, double now) {
  const Event &event = *request.event;
  Resource resource = request.operation.resource;
  // NVIDIA's L1 and shared memory are one unit.
  double cycles = std::max(event.sharedTransactions / chip.sharedRate,
                           event.l1Transactions / chip.l1Rate);
  double end =
      reserve(request, resource, now, std::max(cycles, 1 / chip.sharedRate));
  double latency = event.l1Transactions ? chip.l1Latency : chip.sharedLatency;
  double time = end - 1 + latency;
  if (event.bytes)
    time = std::max(time, transferGlobal(request, now));
  return {time};
}

Units::Completion Units::executeBulkCopy(const Request &request, double now) {
  const Event &event = *request.event;
  // The engine reads and writes one line of 128 bytes per cycle, and sets up
  // the next copy meanwhile.
  double readLines =
      std::max<double>(event.l1Transactions, event.bytes / 128.0);
  double minCycles = request.operation.isGatherOrScatter
                         ? event.copyCount * chip.gatherCopyCycles
                         : chip.bulkCopyCycles.value;
  double cycles = std::max<double>(
      {minCycles, static_cast<double>(event.sharedTransactions),
       readLines + event.filledLines * chip.bulkFillCycles});
  double end = reserve(request, Resource::CopyEngine, now, cycles);
  if (double lines = countSlowLines(event, chip);
      lines > 0 && chip.fillRate > 0)
    end = std::max(end, reserveChipLevel(request, Resource::Fill, now,
                                         lines / chip.fillRate));
  double time = std::max(end, event.bytes ? transferGlobal(request, now)
                                          : end + chip.remoteLatency) +
                chip.bulkCopyLatency;
  if (!request.operation.isStore)
    return {time};
  double readTime = multiprocessors[request.rank].storePortFreeTime;
  return {std::max(end, readTime) + chip.bulkCopyLatency, time};
}

Units::Completion Units::executeAsyncMma(const Request &request, double now) {
  const Operation &operation = request.operation;
  const Event &event = *request.event;
  double peakCycles = operation.peakCycles;
  double transactions = operation.sharedTransactions;
  if (operation.kind == Kind::TensorMma) {
    // Every type has 32 bytes of K, and so the duration of 16 f16 values.
    peakCycles = event.volume * 16.0 / chip.mmaRate;
    transactions = event.bytes / 128.0;
  }
  double cycles = operation.kind == Kind::TensorCopy
                      ? operation.cycles
                      : std::max<double>(peakCycles * (1 + event.isHalfRate),
                                         chip.minAsyncMmaCycles);
  // A warp of a wgmma uses its own partition. A tcgen05 operation uses all
  // four, for which the first stands.
  bool isWarpgroup = operation.kind == Kind::WarpgroupMma;
  double share = isWarpgroup ? 1 : kPartitionCount * event.blockCount;
  request.usage[Resource::Tensor] +=
      peakCycles * share * usageScales[Resource::Tensor];
  request.usage[Resource::Shared] +=
      transactions * share * usageScales[Resource::Tensor];
  double end = now;
  for (unsigned peer = 0; peer < event.blockCount; ++peer) {
    Request part{operation, &event, request.rank ^ peer,
                 isWarpgroup ? request.partition : 0, request.usage};
    Partition &partition =
        multiprocessors[part.rank].partitions[part.partition];
    partition.sharedDrainTime = std::max(partition.sharedDrainTime, now) +
                                transactions / chip.sharedRate;
    double begin = std::max(partition.freeTimes[Resource::Tensor], now);
    end = std::max(
        end, reserve(part, Resource::Tensor, now,
                     std::max(cycles, partition.sharedDrainTime - begin)));
    if (isWarpgroup)
      partition.wgmmaEndTime = end;
  }
  return {end + chip.asyncMmaLatency};
}

Units::Completion Units::execute(const Request &request, double now) {
  const Operation &operation = request.operation;
  double issueCycles = operation.issueCycles;
  Partition &partition =
      multiprocessors[request.rank].partitions[request.partition];
  if (operation.kind == Kind::Compute &&
      operation.resource <= Resource::Double && now < partition.wgmmaEndTime) {
    issueCycles *= 1 + chip.contendedIssueCycles;
    partition.freeTimes[Resource::Tensor] +=
        operation.issueCycles * chip.contendedMmaCycles;
  }
  if (issueCycles > 0)
    reserve(request, Resource::Issue, now, issueCycles);
  if (request.event && !request.event->blockCount)
    return {now};
  switch (operation.kind) {
  case Kind::Memory:
    return executeMemory(request, now);
  case Kind::BulkCopy:
    return executeBulkCopy(request, now);
  case Kind::WarpgroupMma:
  case Kind::TensorMma:
  case Kind::TensorCopy:
    return executeAsyncMma(request, now);
  default:
    break;
  }
  if (operation.resource == Resource::None)
    return {now + operation.latency};
  if (operation.resource == Resource::Tensor) {
    double scale = usageScales[Resource::Tensor];
    request.usage[Resource::Tensor] += operation.peakCycles * scale;
    if (chip.mmaBlocksAlu > 0)
      request.usage[Resource::Issue] -= operation.issueCycles * scale;
  }
  return {reserve(request, operation.resource, now, operation.cycles) -
          operation.cycles + operation.latency};
}

} // namespace tilecore::sim::timing
