//===- Extrapolation.cpp - From sampled clusters to a whole launch --------===//

#include "Timing/Extrapolation.h"

#include "Timing/Replay.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <queue>

namespace tilecore::sim::timing {

/// Maps a cluster's index to a number on which its duration may depend.
using Feature = std::function<double(uint64_t)>;
/// Pairs of a feature's value and a duration, sorted.
using Curve = std::vector<std::pair<double, double>>;

static double interpolateCurve(const Curve &curve, double x) {
  auto upper = llvm::lower_bound(curve, std::pair(x, 0.0));
  if (upper == curve.end())
    return curve.back().second;
  if (upper == curve.begin())
    return upper->second;
  auto [lowerX, lowerY] = upper[-1];
  return std::lerp(lowerY, upper->second,
                   (x - lowerX) / (upper->first - lowerX));
}

/// Returns the total error of predicting each point of `curve` from the others.
static double crossValidate(const Curve &curve) {
  double error = 0;
  for (auto [index, point] : llvm::enumerate(curve)) {
    Curve others = curve;
    others.erase(others.begin() + static_cast<ptrdiff_t>(index));
    error += std::abs(interpolateCurve(others, point.first) - point.second);
  }
  return error;
}

/// Returns an estimate of the duration of each cluster, from the `durations` of
/// the samples. It interpolates in the block coordinate that explains them
/// best. If none does, it repeats them, which preserves their distribution.
static Feature fitDurations(const Launch &launch, const Samples &samples,
                            const std::vector<double> &durations) {
  std::vector<Feature> features{
      [](uint64_t index) { return static_cast<double>(index); }};
  for (unsigned axis = 0; axis < 3; ++axis)
    features.emplace_back(
        [axis, grid = launch.getClusterGrid()](uint64_t index) {
          return delinearize(index, grid)[axis];
        });
  auto count = static_cast<double>(durations.size());
  double mean = llvm::sum_of(durations) / count;
  double minError = 0;
  for (double duration : durations)
    minError += std::abs(duration - mean) / 2;
  bool isExact = durations.size() == getVolume(launch.getClusterGrid());
  if (isExact) {
    features.resize(1);
  } else if (!samples.instructionCounts.empty()) {
    isExact = true;
    features = {[&counts = samples.instructionCounts](uint64_t index) {
      return static_cast<double>(counts[std::min(index, counts.size() - 1)]);
    }};
  }

  Feature best = [&](uint64_t index) {
    return durations[index % durations.size()];
  };
  for (const Feature &feature : features) {
    Curve curve;
    for (auto [trace, duration] : llvm::zip_equal(samples.traces, durations))
      curve.emplace_back(feature(trace.index), duration);
    llvm::sort(curve);
    double error = isExact ? -1 : crossValidate(curve);
    if (error < minError) {
      minError = error;
      best = [curve, feature](uint64_t index) {
        return interpolateCurve(curve, feature(index));
      };
    }
  }
  return best;
}

/// Returns when the last of `count` clusters ends, if each starts in order in
/// the first free one of `slotCount` slots. The durations of the last, partial
/// wave are multiplied by `tailScale`.
static double computeMakespan(uint64_t count, unsigned slotCount,
                              const Feature &getDuration, double tailScale) {
  // Beyond this many waves the schedule is a steady state, which is scaled.
  constexpr uint64_t kMaxWaveCount = 256;
  uint64_t stride = llvm::divideCeil(count, kMaxWaveCount * slotCount);
  std::priority_queue<double, std::vector<double>, std::greater<>> freeTimes(
      {}, std::vector<double>(slotCount));
  double makespan = 0;
  for (uint64_t index = 0; index < count; index += stride) {
    double scale = index >= count - count % slotCount ? tailScale : 1;
    double end = freeTimes.top() + getDuration(index) * scale;
    freeTimes.pop();
    freeTimes.push(end);
    makespan = std::max(makespan, end);
  }
  return makespan * static_cast<double>(stride);
}

/// Returns the sum of `getValue` over the events of each of `traces`, sorted.
static std::vector<double>
sumEvents(std::span<const ClusterTrace> traces,
          llvm::function_ref<double(const Event &)> getValue) {
  std::vector<double> sums;
  for (const ClusterTrace &trace : traces)
    sums.push_back(trace.sumEvents(getValue));
  llvm::sort(sums);
  return sums;
}

namespace {

class Extrapolator {
public:
  Extrapolator(const Launch &launch, const KernelModel &model, const Chip &chip,
               Occupancy occupancy, const Samples &samples, double clockGhz)
      : launch(launch), chip(chip), occupancy(occupancy), samples(samples),
        clusterCount(samples.instructionCounts.empty()
                         ? getVolume(launch.getClusterGrid())
                         : samples.instructionCounts.size()),
        environment{chip,
                    model,
                    launch.program.slotCount,
                    static_cast<unsigned>(getVolume(launch.shape.cluster)),
                    samples.buffers,
                    clockGhz} {}

  LaunchTiming run();

private:
  void profileFills();
  /// Replays `traces` while `activeCount` clusters run on the chip.
  std::vector<ClusterTiming> replayWave(std::span<const ClusterTrace> traces,
                                        uint64_t activeCount, bool isSteady);
  unsigned countResidentClusters(uint64_t activeCount) const {
    return llvm::divideCeil(activeCount, occupancy.groupCount);
  }
  std::vector<ClusterTiming> timeWorkerTiles();
  std::vector<ClusterTiming> timeSingleWave();
  double measureTailScale(std::span<const ClusterTiming> steadyTimings);

  const Launch &launch;
  const Chip &chip;
  Occupancy occupancy;
  const Samples &samples;
  uint64_t clusterCount;
  Environment environment;
  LaunchTiming result;
};

} // namespace

std::vector<ClusterTiming>
Extrapolator::replayWave(std::span<const ClusterTrace> traces,
                         uint64_t activeCount, bool isSteady) {
  environment.residentClusters = countResidentClusters(activeCount);
  environment.activeGroups =
      static_cast<double>(activeCount) / environment.residentClusters;
  if (result.recorder)
    return replayClusters(environment, traces, isSteady, nullptr);
  result.recorder.emplace(traces.front(),
                          traces.front().warps.size() / environment.clusterSize,
                          environment.model.operations.size());
  return replayClusters(environment, traces, isSteady, &*result.recorder);
}

/// Divides the time of the worker among the samples, by instruction count.
std::vector<ClusterTiming> Extrapolator::timeWorkerTiles() {
  ClusterTiming total =
      replayWave({&*samples.worker, 1}, occupancy.getSlotCount(), true).front();
  std::vector<ClusterTiming> timings(samples.traces.size(), total);
  for (auto [timing, trace] : llvm::zip_equal(timings, samples.traces)) {
    double share = static_cast<double>(trace.instructionCount) /
                   samples.workerInstructionCount;
    timing.cycles *= share;
    for (double &cycles : timing.usage.values)
      cycles *= share;
  }
  return timings;
}

std::vector<ClusterTiming> Extrapolator::timeSingleWave() {
  std::vector<ClusterTiming> timings;
  std::span<const ClusterTrace> traces = samples.traces;
  // Several resident clusters are themselves a sample of the wave.
  if (countResidentClusters(clusterCount) == 1)
    environment.waveBytes = sumEvents(traces, [](const Event &event) {
      return event.buffer ? event.bytes : 0;
    });
  while (!traces.empty()) {
    size_t count =
        std::min<size_t>(countResidentClusters(clusterCount), traces.size());
    llvm::append_range(timings,
                       replayWave(traces.first(count), clusterCount, false));
    traces = traces.subspan(count);
  }
  return timings;
}

/// Returns the factor by which clusters are faster in the last, partial wave.
double
Extrapolator::measureTailScale(std::span<const ClusterTiming> steadyTimings) {
  uint64_t tailCount = clusterCount % occupancy.getSlotCount();
  if (!tailCount)
    return 1;
  size_t count =
      std::min<size_t>(countResidentClusters(tailCount), samples.traces.size());
  // The wave ends with its slowest cluster.
  auto getMaxCycles = [&](std::span<const ClusterTiming> timings) {
    return std::ranges::max(timings, {}, &ClusterTiming::cycles).cycles +
           chip.blockLaunchLatency;
  };
  return getMaxCycles(replayWave(std::span(samples.traces).first(count),
                                 tailCount, false)) /
         getMaxCycles(steadyTimings.first(count));
}

/// Loads that take D cycles of DRAM alone, and F of out-of-bounds lines alone,
/// take hypot(D, F) together.
void Extrapolator::profileFills() {
  std::vector<double> filledLines =
      sumEvents(samples.traces, [&](const Event &event) {
        return countSlowLines(event, chip);
      });
  double lineCount = llvm::sum_of(filledLines);
  if (lineCount == 0 || chip.fillRate == 0)
    return;
  environment.fillingFraction =
      lineCount / static_cast<double>(filledLines.size()) / filledLines.back();
  double dramBytes =
      llvm::sum_of(sumEvents(samples.traces, [&](const Event &event) {
        return event.buffer
                   ? event.bytes *
                         environment.buffers.lookup(event.buffer).dramReadRatio
                   : 0;
      }));
  double dramCycles = dramBytes * environment.clockGhz / chip.dramGbPerSecond,
         fillCycles = lineCount / chip.fillRate;
  environment.exposedFillFraction =
      (std::hypot(dramCycles, fillCycles) - dramCycles) / fillCycles;
}

LaunchTiming Extrapolator::run() {
  profileFills();
  std::vector<ClusterTiming> timings;
  double tailScale = 1, launchCycles = 0;
  if (samples.worker) {
    timings = timeWorkerTiles();
  } else if (clusterCount <= occupancy.getSlotCount()) {
    timings = timeSingleWave();
  } else {
    timings = replayWave(samples.traces, occupancy.getSlotCount(), true);
    tailScale = measureTailScale(timings);
    launchCycles = chip.blockLaunchLatency;
  }

  std::vector<double> durations;
  double drainCycles = 0;
  for (const ClusterTiming &timing : timings) {
    durations.push_back(timing.cycles + launchCycles);
    drainCycles += timing.drainCycles / static_cast<double>(timings.size());
  }
  Feature getDuration = fitDurations(launch, samples, durations);
  result.cycles = computeMakespan(clusterCount, occupancy.getSlotCount(),
                                  getDuration, tailScale) -
                  launchCycles + drainCycles;
  double weight =
      static_cast<double>(clusterCount) / static_cast<double>(timings.size());
  for (const ClusterTiming &timing : timings)
    for (auto [total, cycles] :
         llvm::zip_equal(result.usage.values, timing.usage.values))
      total += weight * cycles;
  // No unit exceeds its throughput, which bounds the writes that L2 buffers.
  result.cycles =
      std::max(result.cycles, std::ranges::max(result.usage.values));
  // L2 delivers nothing while the chip serves out-of-bounds lines.
  if (chip.fillRate > 0) {
    double fillCycles = samples.filledLines / chip.fillRate;
    double &fillUsage = result.usage[Resource::Fill];
    fillUsage = std::max(fillUsage, fillCycles);
    double loadedBytes =
        weight * llvm::sum_of(sumEvents(samples.traces, [](const Event &event) {
          return event.buffer && !event.isStore ? event.bytes : 0;
        }));
    result.cycles = std::max(
        result.cycles, loadedBytes / environment.getL2Rate() + fillCycles);
  }
  return std::move(result);
}

/// Returns the clock that the power limit allows at the loads of `timing`.
static double estimateClockGhz(const Chip &chip, const LaunchTiming &timing) {
  const PerResource<double> &usage = timing.usage;
  return chip.clockGhz -
         ((chip.clockGhz - chip.loadedClockGhz) * usage[Resource::Tensor] +
          chip.l2ClockLossGhz * usage[Resource::L2] +
          chip.dramClockLossGhz * usage[Resource::Dram]) /
             timing.cycles;
}

LaunchTiming extrapolateLaunch(const Launch &launch, const KernelModel &model,
                               const Chip &chip, Occupancy occupancy,
                               const Samples &samples) {
  // The clock depends on the units' loads, and the rate per cycle of a memory
  // with its own clock on that clock. That matters only if the memory is busy.
  constexpr unsigned kMaxIterations = 3;
  double clockGhz = chip.clockGhz;
  for (unsigned iteration = 1;; ++iteration) {
    LaunchTiming timing =
        Extrapolator(launch, model, chip, occupancy, samples, clockGhz).run();
    timing.clockGhz = estimateClockGhz(chip, timing);
    double ratio = timing.clockGhz / std::exchange(clockGhz, timing.clockGhz);
    std::vector memories{Resource::Dram};
    if (chip.l2GbPerSecond > 0)
      memories.push_back(Resource::L2);
    if (iteration == kMaxIterations || std::abs(ratio - 1) < 0.02 ||
        std::ranges::all_of(memories, [&](Resource memory) {
          return timing.usage[memory] < 0.5 * timing.cycles;
        })) {
      for (Resource memory : memories)
        timing.usage[memory] *= std::min(ratio, 1.0);
      return timing;
    }
  }
}

} // namespace tilecore::sim::timing
