//===- Launch.cpp - Runs the clusters of a grid ---------------------------===//

#include "Engine/Hostcall.h"
#include "Engine/Machine.h"

#include "llvm/Support/Threading.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

namespace tilecore::sim {

/// The limit up to which blocks that spin get more multiprocessors. In strict
/// mode it is the count that `tile.poll` lets wait for each other.
constexpr uint64_t kMaxResidentBlocks = 304, kMaxStrictResidentBlocks = 32;

Dim3 delinearize(uint64_t index, const Dim3 &size) {
  return {static_cast<uint32_t>(index % size[0]),
          static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

Dim3 Launch::getClusterGrid() const {
  Dim3 grid = shape.grid;
  for (unsigned axis = 0; axis < 3; ++axis)
    grid[axis] /= shape.cluster[axis];
  return grid;
}

Dim3 Launch::getBlockPosition(uint64_t cluster, unsigned rank) const {
  Dim3 position = delinearize(rank, shape.cluster);
  Dim3 origin = delinearize(cluster, getClusterGrid());
  for (unsigned axis = 0; axis < 3; ++axis)
    position[axis] += origin[axis] * shape.cluster[axis];
  return position;
}

unsigned Launch::getWarpsPerBlock() const {
  return llvm::divideCeil(getVolume(shape.block), program.warpSize);
}

std::string Launch::describeWarp(uint64_t cluster, unsigned id,
                                 uint32_t pc) const {
  return formatText(
      "warp {0} of {1} at {2}", id % getWarpsPerBlock(),
      describeBlock(getBlockPosition(cluster, id / getWarpsPerBlock())),
      program.describeSite(program.code[pc].site));
}

/// Runs clusters that can observe one another round-robin on one host thread,
/// which keeps the launch reproducible.
static void runInterleaved(const Launch &launch, Worker &worker) {
  constexpr uint64_t kMaxIdleRounds = 1024;
  uint64_t clusterSize = getVolume(launch.shape.cluster);
  uint64_t capacity =
      std::max<uint64_t>(launch.options.multiprocessors / clusterSize, 1);
  uint64_t maxCapacity =
      (launch.options.strict ? kMaxStrictResidentBlocks : kMaxResidentBlocks) /
      clusterSize;
  std::vector<std::unique_ptr<Cluster>> resident;
  uint64_t idleRounds = 0;
  do {
    while (resident.size() < capacity) {
      std::optional<uint64_t> index = worker.takeCluster();
      if (!index)
        break;
      resident.push_back(std::make_unique<Cluster>(launch, worker, *index));
    }
    uint64_t previousProgress = worker.progress;
    size_t finishedCount = std::erase_if(
        resident, [](const auto &cluster) { return !cluster->advance(); });
    if (launch.hostcall)
      launch.hostcall->servePackets(worker);
    if (resident.empty() && !finishedCount)
      return;
    // A grid sized for a real GPU may require all its blocks to be co-resident.
    idleRounds = worker.progress == previousProgress ? idleRounds + 1 : 0;
    if (idleRounds == kMaxIdleRounds)
      capacity = std::max(capacity, std::min(2 * capacity, maxCapacity));
  } while (true);
}

namespace {
/// Keeps the fault of the lowest cluster index, regardless of the order in
/// which host threads report.
class FirstFault {
public:
  void recordException(uint64_t index) {
    std::scoped_lock lock(mutex);
    if (index < cluster) {
      cluster = index;
      fault = std::current_exception();
    }
  }
  bool precedes(uint64_t index) const { return cluster < index; }
  void rethrow() const {
    if (fault)
      std::rethrow_exception(fault);
  }

private:
  std::mutex mutex;
  std::atomic<uint64_t> cluster = UINT64_MAX;
  std::exception_ptr fault;
};
} // namespace

static void runIndependent(const Launch &launch, Worker &worker,
                           FirstFault &fault) {
  while (std::optional<uint64_t> index = worker.takeCluster()) {
    if (fault.precedes(*index))
      return;
    try {
      Cluster cluster(launch, worker, *index);
      while (!fault.precedes(*index) && cluster.advance()) {
      }
      Footprint footprint = std::exchange(worker.globalShadow, {})
                                .getFootprint(launch.getWarpsPerBlock());
      worker.footprint.mergeFrom(footprint);
    } catch (...) {
      fault.recordException(*index);
    }
  }
}

static void runWithHostcall(Launch launch, Worker &worker) {
  uint64_t residentBlocks = std::min(
      getVolume(launch.shape.grid),
      std::max<uint64_t>(kMaxResidentBlocks, launch.options.multiprocessors));
  Hostcall hostcall(launch.memory, residentBlocks * launch.getWarpsPerBlock());
  uint64_t address = hostcall.getAddress();
  size_t offset = *launch.program.hostcallOffset;
  launch.parameters.resize(
      std::max(launch.parameters.size(), offset + sizeof(address)));
  std::memcpy(&launch.parameters[offset], &address, sizeof(address));
  launch.hostcall = &hostcall;
  runInterleaved(launch, worker);
}

static void runClusters(const Launch &launch, std::span<Worker> workers) {
  const Program &program = launch.program;
  // A hostcall uses atomics.
  if (program.hostcallOffset && program.hasGlobalAtomics)
    return runWithHostcall(launch, workers.front());
  // The order of reports and of printed text must not depend on host threads.
  if (program.hasGlobalAtomics || program.cancelsClusters ||
      program.usesPrintf || launch.options.allReports)
    return runInterleaved(launch, workers.front());
  FirstFault fault;
  std::vector<std::jthread> threads;
  for (Worker &worker : workers.subspan(1))
    threads.emplace_back([&] { runIndependent(launch, worker, fault); });
  runIndependent(launch, workers.front(), fault);
  threads.clear();
  fault.rethrow();
  Footprint footprint;
  for (Worker &worker : workers)
    footprint.mergeFrom(worker.footprint);
  footprint.checkRaces(launch);
}

static void printText(const Options &options, const std::string &text) {
  if (text.empty())
    return;
  if (options.printText)
    return options.printText(text);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void runLaunch(const Launch &launch, Statistics &statistics) {
  uint64_t clusterCount = getVolume(launch.getClusterGrid());
  std::atomic<uint64_t> next = 0;
  auto takeCluster = [&]() -> std::optional<uint64_t> {
    uint64_t index = next++;
    return index < clusterCount ? std::optional(index) : std::nullopt;
  };
  uint64_t coreCount = llvm::hardware_concurrency().compute_thread_count();
  std::vector<Worker> workers(std::clamp<uint64_t>(clusterCount, 1, coreCount),
                              Worker{takeCluster});
  ReportLog &reports = workers.front().reports;
  try {
    runClusters(launch, workers);
  } catch (const Error &error) {
    reports.addFatal(error.what());
  }
  printText(launch.options, workers.front().printedText);
  reports.throwReports(launch.options.allReports);
  statistics.add(Counter::Launches);
  for (Worker &worker : workers) {
    statistics.add(worker.statistics);
    for (auto [site, count] : worker.conflictsBySite)
      statistics.addConflicts(launch.program.describeSite(site), count);
  }
}

} // namespace tilecore::sim
