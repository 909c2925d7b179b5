//===- Sampling.cpp - Traces a sample of the clusters of a launch ---------===//

#include "Timing/Sampling.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <numbers>
#include <ranges>

namespace tilecore::sim::timing {

/// Budgets in warp instructions: for the samples, for the probes that measure
/// reuse, and for running every cluster where that is only more accurate.
constexpr uint64_t kSampleBudget = 4'000'000, kProbeBudget = 4'000'000,
                   kGridBudget = 20'000'000;
constexpr size_t kMaxSampleCount = 256;

Occupancy computeOccupancy(const Program &program, const KernelModel &model,
                           const runtime::LaunchShape &shape,
                           const Chip &chip) {
  auto warpCount = static_cast<double>(
      llvm::divideCeil(getVolume(shape.block), program.warpSize));
  double registers =
      std::ceil(std::max(model.registerCount, 1U) / chip.registerGranule) *
      chip.registerGranule;
  double sharedBytes =
      program.getDynamicSharedOffset() + shape.dynamicSharedBytes;
  double blockCount = std::min(
      {chip.maxBlocks.value, chip.maxWarps / warpCount,
       chip.sharedBytes / std::max(sharedBytes, 1.0),
       std::floor(chip.registers / registers) * kPartitionCount / warpCount});
  auto clusterSize = static_cast<double>(getVolume(shape.cluster));
  double multiprocessors =
      std::round(chip.multiprocessors *
                 (clusterSize > 2 ? chip.largeClusterFill.value : 1));
  return {static_cast<unsigned>(multiprocessors / clusterSize),
          std::max(static_cast<unsigned>(blockCount), 1U)};
}

/// Returns up to `kMaxSampleCount` distinct indices below `count`, any prefix
/// of which is evenly spread. They come in pairs i and count - 1 - i, whose
/// mean is exact if the work is linear in each block coordinate, as in causal
/// attention.
static std::vector<uint64_t> selectIndices(uint64_t count) {
  std::vector<uint64_t> indices;
  for (double position = 0; indices.size() < std::min(count, kMaxSampleCount);
       position = std::fmod(position + std::numbers::phi, 1)) {
    auto index = static_cast<uint64_t>(position * static_cast<double>(count));
    for (uint64_t member : {index, count - 1 - index})
      if (!llvm::is_contained(indices, member))
        indices.push_back(member);
  }
  return indices;
}

namespace {

class Sampler {
public:
  Sampler(const Launch &original, const KernelModel &model, const Chip &chip,
          Occupancy &occupancy);

  Samples run(const llvm::DenseSet<unsigned> &cachedBuffers);

private:
  /// Runs the cluster `indices[0]`, which may cancel the others. A probe stops
  /// once its `firstSectors` are complete.
  ClusterTrace traceCluster(std::span<const uint64_t> indices,
                            bool isProbe = false);
  bool hasEnoughSamples() const;
  void traceSamples();
  void traceWorker();
  void traceGrid();
  void probeWave();
  double estimateFilledLines(std::span<const double> fillRatios);
  void profileBuffers(const llvm::DenseSet<unsigned> &cachedBuffers);

  Launch launch;
  const KernelModel &model;
  const Chip &chip;
  Occupancy &occupancy;
  const uint64_t clusterCount, waveSize;
  const size_t probeSectorCount;
  Tracer tracer;
  Samples samples;
  /// The `firstSectors` of each cluster of the first wave.
  std::vector<std::vector<uint64_t>> waveSectors;
};

} // namespace

/// Returns how many sectors of each cluster are compared to measure reuse:
/// those that L2 retains while a wave of `waveSize` clusters runs, within
/// bounds.
static size_t countProbeSectors(const Chip &chip, uint64_t waveSize) {
  double bytes = std::clamp(chip.l2Bytes / static_cast<double>(waveSize),
                            65536.0, 262144.0);
  return static_cast<size_t>(bytes / chip.sectorBytes);
}

Sampler::Sampler(const Launch &original, const KernelModel &model,
                 const Chip &chip, Occupancy &occupancy)
    : launch(original), model(model), chip(chip), occupancy(occupancy),
      clusterCount(getVolume(launch.getClusterGrid())),
      waveSize(std::min<uint64_t>(clusterCount, occupancy.getSlotCount())),
      probeSectorCount(countProbeSectors(chip, waveSize)),
      tracer(model, chip, launch.memory, probeSectorCount),
      waveSectors(waveSize) {
  launch.observer = &tracer;
}

ClusterTrace Sampler::traceCluster(std::span<const uint64_t> indices,
                                   bool isProbe) {
  Worker worker;
  worker.takeCluster = [&, next = size_t{1}]() mutable {
    return next < indices.size() ? std::optional(indices[next++])
                                 : std::nullopt;
  };
  ClusterTrace trace;
  Cluster cluster(launch, worker, indices.front());
  tracer.attachCluster(cluster, trace);
  auto isProbeComplete = [&] {
    return trace.firstSectors.size() == probeSectorCount ||
           trace.instructionCount > kProbeBudget / waveSize;
  };
  while (!trace.dependsOnOtherBlocks && !(isProbe && isProbeComplete()) &&
         cluster.advance()) {
  }
  tracer.detachCluster(cluster);
  return trace;
}

bool Sampler::hasEnoughSamples() const {
  constexpr size_t kUniformSampleCount = 6;
  const std::vector<ClusterTrace> &traces = samples.traces;
  // A pair, and the clusters that share a multiprocessor.
  if (traces.size() % 2 || traces.size() < occupancy.clustersPerGroup)
    return false;
  auto counts = traces | std::views::transform(&ClusterTrace::instructionCount);
  auto [min, max] = std::ranges::minmax(counts);
  if (max - min <= max / 50 && traces.size() >= kUniformSampleCount)
    return true;
  return std::ranges::fold_left(counts, uint64_t{0}, std::plus()) >=
             kSampleBudget &&
         (clusterCount == waveSize || traces.size() >= kUniformSampleCount);
}

void Sampler::traceSamples() {
  for (uint64_t index : selectIndices(clusterCount)) {
    samples.traces.push_back(traceCluster({&index, 1}));
    if (samples.traces.back().dependsOnOtherBlocks || hasEnoughSamples())
      return;
  }
}

void Sampler::traceWorker() {
  constexpr uint64_t kMaxTileCount = 16;
  uint64_t tileCount = std::min(
      llvm::divideCeil(clusterCount, occupancy.getSlotCount()), kMaxTileCount);
  std::vector<uint64_t> indices;
  for (uint64_t tile = 0; tile < tileCount; ++tile) {
    const ClusterTrace &trace = samples.traces[tile % samples.traces.size()];
    indices.push_back(trace.index);
    samples.workerInstructionCount +=
        static_cast<double>(trace.instructionCount);
  }
  samples.worker = traceCluster(indices);
}

/// Runs every cluster, with as many at once as the chip would.
void Sampler::traceGrid() {
  uint64_t nextIndex = 0;
  Worker worker;
  worker.takeCluster = [&] {
    return nextIndex < clusterCount ? std::optional(nextIndex++) : std::nullopt;
  };
  std::deque<ClusterTrace> traces;
  std::vector<std::unique_ptr<Cluster>> resident;
  while (nextIndex < clusterCount || !resident.empty()) {
    while (resident.size() < waveSize && nextIndex < clusterCount) {
      resident.push_back(
          std::make_unique<Cluster>(launch, worker, nextIndex++));
      tracer.attachCluster(*resident.back(), traces.emplace_back());
    }
    std::erase_if(resident, [&](const std::unique_ptr<Cluster> &cluster) {
      if (cluster->advance())
        return false;
      tracer.detachCluster(*cluster);
      return true;
    });
  }
  for (const ClusterTrace &trace : traces) {
    samples.instructionCounts.push_back(trace.instructionCount);
    samples.filledLines += trace.sumEvents(&Event::filledLines);
    if (trace.index < waveSize)
      waveSectors[trace.index] = trace.firstSectors;
  }
  // The samples are quantiles of the work, starting with the maximum.
  std::ranges::stable_sort(traces, std::greater(),
                           &ClusterTrace::instructionCount);
  samples.traces.clear();
  for (uint64_t quantile : selectIndices(traces.size())) {
    samples.traces.push_back(std::move(traces[quantile]));
    if (hasEnoughSamples())
      break;
  }
}

/// Runs the start of each cluster of the first wave.
void Sampler::probeWave() {
  std::vector<double> fillRatios;
  auto record = [&](const ClusterTrace &trace) {
    waveSectors[trace.index] = trace.firstSectors;
    fillRatios.push_back(trace.sumEvents(&Event::filledLines) /
                         std::max(trace.sumEvents(&Event::bytes), 1.0));
  };
  for (uint64_t index = 0; index < waveSize; ++index) {
    auto sample =
        std::ranges::find(samples.traces, index, &ClusterTrace::index);
    if (sample != samples.traces.end())
      record(*sample);
    else
      record(traceCluster({&index, 1}, true));
  }
  samples.filledLines = estimateFilledLines(fillRatios);
}

/// A persistent block can get only edge tiles, or none. A grid of one wave is
/// therefore sampled in two strata, by each cluster's entry of `fillRatios`.
double Sampler::estimateFilledLines(std::span<const double> fillRatios) {
  double mean = llvm::sum_of(fillRatios) / static_cast<double>(waveSize);
  auto getStratum = [&](uint64_t index) {
    return clusterCount == waveSize && fillRatios[index] > mean;
  };
  double total = 0;
  for (bool stratum : {false, true}) {
    auto members = std::views::iota(uint64_t{0}, waveSize) |
                   std::views::filter([&](uint64_t index) {
                     return getStratum(index) == stratum;
                   }) |
                   std::ranges::to<std::vector>();
    if (members.empty())
      continue;
    std::vector<double> lines;
    for (const ClusterTrace &trace : samples.traces)
      if (getStratum(trace.index) == stratum)
        lines.push_back(trace.sumEvents(&Event::filledLines));
    if (lines.empty())
      lines.push_back(traceCluster({&members[members.size() / 2], 1})
                          .sumEvents(&Event::filledLines));
    total += llvm::sum_of(lines) / static_cast<double>(lines.size()) *
             static_cast<double>(members.size());
  }
  return total * static_cast<double>(clusterCount) /
         static_cast<double>(waveSize);
}

/// Returns, by buffer, the fraction of the reads in `sectors` that are the
/// first of their sector, if cluster i reads through cache i % `cacheCount`.
static llvm::DenseMap<unsigned, double>
measureMissRatios(std::span<const std::vector<uint64_t>> sectors,
                  unsigned cacheCount) {
  std::vector<uint64_t> keys;
  // The low bits of a sector's address are zero.
  for (auto [cluster, addresses] : llvm::enumerate(sectors))
    for (uint64_t address : addresses)
      keys.push_back(address + cluster % cacheCount);
  llvm::sort(keys);
  llvm::DenseMap<unsigned, double> ratios;
  for (auto buffer : keys | std::views::chunk_by([](uint64_t a, uint64_t b) {
                       return a >> kRegionBits == b >> kRegionBits;
                     })) {
    double missCount = 1;
    for (size_t i = 1; i < buffer.size(); ++i)
      missCount += buffer[i] != buffer[i - 1];
    ratios[buffer.front() >> kRegionBits] =
        missCount / static_cast<double>(buffer.size());
  }
  return ratios;
}

void Sampler::profileBuffers(const llvm::DenseSet<unsigned> &cachedBuffers) {
  // The bytes that the whole grid reads and writes.
  llvm::DenseMap<unsigned, std::array<double, 2>> traffic;
  double weight = static_cast<double>(clusterCount) /
                  static_cast<double>(samples.traces.size());
  for (const ClusterTrace &trace : samples.traces)
    for (const WarpTrace &warp : trace.warps)
      for (const Event &event : warp.events)
        if (event.buffer)
          traffic[event.buffer][event.isStore] += weight * event.bytes;

  auto dieCount = static_cast<unsigned>(chip.dies);
  auto chipRatios = measureMissRatios(waveSectors, 1);
  auto dieRatios =
      dieCount > 1 ? measureMissRatios(waveSectors, dieCount) : chipRatios;
  for (auto [buffer, bytes] : traffic) {
    auto size = static_cast<double>(launch.memory.getAllocationSize(buffer));
    double compulsoryRatio = std::min(size / std::max(bytes[0], 1.0), 1.0);
    // A buffer that fits in half of a cache misses once at most. Otherwise only
    // the clusters that run together share data.
    auto getMissRatio = [&](double waveRatio, double capacity,
                            unsigned copies) {
      if (size * copies > capacity / 2)
        return waveRatio;
      return cachedBuffers.contains(buffer) && copies == 1
                 ? 0
                 : std::min(waveRatio, compulsoryRatio * copies);
    };
    double waveRatio = chipRatios.lookup_or(buffer, compulsoryRatio);
    BufferProfile &profile = samples.buffers[buffer];
    profile.l2MissRatio = getMissRatio(dieRatios.lookup_or(buffer, waveRatio),
                                       chip.l2Bytes, dieCount);
    profile.dramReadRatio = getMissRatio(
        waveRatio, std::max<double>(chip.l2Bytes, chip.l3Bytes), 1);
    profile.dramWriteRatio = std::min(size / std::max(bytes[1], 1.0), 1.0);
    // The clusters of a wave run in lockstep, so all wait for a shared miss.
    double l3Latency = std::max<double>(chip.l2Latency, chip.l3Latency);
    profile.latency =
        chip.l2Latency +
        (l3Latency - chip.l2Latency) *
            std::min(profile.l2MissRatio / waveRatio, 1.0) +
        (chip.dramLatency - l3Latency) * profile.dramReadRatio / waveRatio;
    if (bytes[1] > 0)
      samples.writtenBuffers.insert(buffer);
  }
}

Samples Sampler::run(const llvm::DenseSet<unsigned> &cachedBuffers) {
  // A partial run would leave counters and flags in a wrong state.
  if (llvm::any_of(model.operations, [](const Operation &operation) {
        return operation.observesOtherBlocks;
      }))
    tracer.enableUndo();
  traceSamples();
  const ClusterTrace &last = samples.traces.back();
  if (unsigned columns = samples.traces.front().tmemColumns)
    occupancy.clustersPerGroup =
        std::min(occupancy.clustersPerGroup, TensorMemory::kColumns / columns);
  bool isGridAffordable =
      samples.traces.front().instructionCount < kGridBudget / clusterCount;
  if (last.dependsOnOtherBlocks ||
      (isGridAffordable && llvm::any_of(samples.traces, [](const auto &trace) {
         return trace.observesOtherBlocks;
       }))) {
    tracer.undoWrites();
    traceGrid();
  } else {
    if (launch.program.cancelsClusters &&
        clusterCount > occupancy.getSlotCount())
      traceWorker();
    probeWave();
    tracer.undoWrites();
  }
  profileBuffers(cachedBuffers);
  return std::move(samples);
}

Samples sampleLaunch(const Launch &launch, const KernelModel &model,
                     const Chip &chip, Occupancy &occupancy,
                     const llvm::DenseSet<unsigned> &cachedBuffers) {
  return Sampler(launch, model, chip, occupancy).run(cachedBuffers);
}

} // namespace tilecore::sim::timing
