//===- Replay.cpp - Assigns times to the instructions of traces -----------===//
//
// A discrete-event simulation. Each warp issues in order, when its operands,
// its barrier and its unit are ready, and the warp with the earliest time runs
// next.
//
//===----------------------------------------------------------------------===//

#include "Timing/Replay.h"

#include "llvm/ADT/STLExtras.h"

#include <queue>

namespace tilecore::sim::timing {

using Kind = Operation::Kind;

namespace {

/// The completion times of the most recent entries of an in-order queue.
class CompletionHistory {
public:
  void append(double time) { times[count++ % kCapacity] = time; }
  /// Returns when at most `maxPendingCount` entries are pending.
  double getDrainTime(unsigned maxPendingCount) const {
    return count > maxPendingCount
               ? times[(count - 1 - maxPendingCount) % kCapacity]
               : 0;
  }

private:
  static constexpr unsigned kCapacity = 64;

  std::array<double, kCapacity> times;
  uint64_t count = 0;
};

struct ClusterState;

struct WarpState {
  /// Raises `readyTime` to `time`, and keeps the cause of the longest delay.
  void delayUntil(double time, const char *cause) {
    if (time <= readyTime)
      return;
    if (time - readyTime > longestDelay) {
      longestDelay = time - readyTime;
      stallCause = cause;
    }
    readyTime = time;
  }

  ClusterState *cluster;
  const WarpTrace *trace;
  unsigned rank, partition;
  /// Orders the warps that are ready at the same time; the lowest runs.
  double priority;
  /// The position in `trace`.
  size_t segment = 0, event = 0, signal = 0;
  uint32_t index = 0;

  /// When the next operation could issue if nothing stalled it, and when it can
  /// by the constraints checked so far.
  double issueTime, readyTime;
  bool hasCheckedOperands = false;
  double longestDelay = 0;
  const char *stallCause = "";
  /// The barrier wait that precedes the next operation, if any.
  const Operation *barrierWait = nullptr;
  uint32_t awaitedPhase = Event::kNoPhase;
  bool isBlocked = false;

  std::vector<double> slotTimes;
  /// Whether a load wrote each slot last.
  std::vector<uint8_t> isLoaded;
  std::array<double, kQueueCount> queueTimes{};
  std::array<CompletionHistory, kQueueCount> groups;
  CompletionHistory mmas;
  Role *role = nullptr;
};

struct ClusterState {
  struct Phase {
    uint32_t pendingSignals;
    double time = 0;
  };

  /// Its position in the sequence of started clusters.
  size_t sequenceIndex = 0;
  double startTime = 0;
  size_t liveWarpCount = 0;
  std::vector<WarpState> warps;
  std::vector<Phase> phases;
  ClusterTiming timing;
};

class Replay {
public:
  Replay(const Environment &environment, std::span<const ClusterTrace> traces,
         bool isSteady, Recorder *recorder)
      : environment(environment), chip(environment.chip), traces(traces),
        isSteady(isSteady),
        warmupCount(isSteady && chip.isAmd && environment.residentClusters > 1
                        ? environment.residentClusters
                        : 0),
        recorder(recorder), units(environment),
        clusters(environment.residentClusters), timings(traces.size()) {
    units.recorder = recorder;
  }

  std::vector<ClusterTiming> run();

private:
  struct ReadyWarp {
    bool operator<(const ReadyWarp &other) const {
      return std::tie(time, priority) > std::tie(other.time, other.priority);
    }

    double time, priority;
    WarpState *warp;
  };

  void enqueueWarp(WarpState &warp) {
    readyWarps.push({warp.readyTime, warp.priority, &warp});
  }
  void startCluster(ClusterState &cluster, double now);
  void exitWarp(WarpState &warp);
  void runWarp(WarpState &warp);
  void checkOperands(WarpState &warp, const Operation &operation) const;
  void issueOperation(WarpState &warp, const Request &request);
  void sendSignals(WarpState &warp, const Event &event, double time,
                   double remoteLatency);
  void advanceWarp(WarpState &warp) const;

  const Environment &environment;
  const Chip &chip;
  std::span<const ClusterTrace> traces;
  bool isSteady;
  /// The first clusters, which are not timed. With oldest-first scheduling,
  /// they lack the older competitors that every later cluster has.
  size_t warmupCount;
  Recorder *recorder;
  Units units;
  std::vector<ClusterState> clusters;
  std::priority_queue<ReadyWarp> readyWarps;
  std::vector<ClusterTiming> timings;
  size_t startedCount = 0, finishedCount = 0;
};

} // namespace

void Replay::startCluster(ClusterState &cluster, double now) {
  if (startedCount >= traces.size() && !isSteady)
    return;
  const ClusterTrace &trace = traces[startedCount % traces.size()];
  size_t warpCount = trace.warps.size();
  cluster = {startedCount++, now, warpCount};
  for (uint32_t count : trace.signalCounts)
    cluster.phases.push_back({count});
  cluster.warps.resize(warpCount);
  size_t warpsPerBlock = warpCount / environment.clusterSize;
  size_t firstWarp = (&cluster - clusters.data()) * warpsPerBlock;
  for (auto [index, warp] : llvm::enumerate(cluster.warps)) {
    warp.cluster = &cluster;
    warp.trace = &trace.warps[index];
    warp.rank = index / warpsPerBlock;
    warp.partition = (firstWarp + index % warpsPerBlock) % kPartitionCount;
    warp.priority =
        static_cast<double>(cluster.sequenceIndex * warpCount + index);
    warp.index = warp.trace->segments.front().begin;
    warp.issueTime = warp.readyTime = now;
    warp.slotTimes.resize(environment.slotCount);
    warp.isLoaded.resize(environment.slotCount);
    enqueueWarp(warp);
  }
  if (recorder && !cluster.sequenceIndex)
    for (Role &role : recorder->roles)
      cluster.warps[role.recordedWarp].role = &role;
}

void Replay::exitWarp(WarpState &warp) {
  ClusterState &cluster = *warp.cluster;
  // Only stores may outlast their warp.
  double now = warp.readyTime;
  for (auto [queue, time] : llvm::enumerate(warp.queueTimes))
    now = std::max(now, queue == kStoreQueue ? 0 : time);
  ClusterTiming &timing = cluster.timing;
  timing.cycles = std::max(timing.cycles, now - cluster.startTime);
  if (--cluster.liveWarpCount)
    return;
  double end = cluster.startTime + timing.cycles;
  for (const WarpState &member : cluster.warps)
    timing.drainCycles =
        std::max(timing.drainCycles, member.queueTimes[kStoreQueue] - end);
  if (recorder && !cluster.sequenceIndex) {
    recorder->cycles = timing.cycles;
    units.recorder = nullptr;
  }
  if (cluster.sequenceIndex >= warmupCount &&
      cluster.sequenceIndex < warmupCount + timings.size()) {
    timings[cluster.sequenceIndex % timings.size()] = timing;
    ++finishedCount;
  }
  startCluster(cluster, end + chip.blockLaunchLatency);
}

void Replay::checkOperands(WarpState &warp, const Operation &operation) const {
  static constexpr std::array<const char *, kQueueCount> kQueueNames{
      "global load", "global store", "LDS access", "scalar load",
      "bulk copy",   "MMA",          "TMEM load",  "TMEM store"};
  for (Slot slot : operation.reads)
    warp.delayUntil(warp.slotTimes[slot],
                    warp.isLoaded[slot] ? "load" : "register dependence");
  for (auto [queue, maxPendingGroups] : operation.waits)
    warp.delayUntil(maxPendingGroups
                        ? warp.groups[queue].getDrainTime(maxPendingGroups)
                        : warp.queueTimes[queue],
                    kQueueNames[queue]);
  if (operation.mmaQueueDepth)
    warp.delayUntil(warp.mmas.getDrainTime(operation.mmaQueueDepth - 1) -
                        chip.asyncMmaLatency,
                    "MMA queue");
}

void Replay::sendSignals(WarpState &warp, const Event &event, double time,
                         double remoteLatency) {
  for (unsigned i = 0; i < event.signalCount; ++i) {
    auto [index, isRemote] = warp.trace->signals[warp.signal++];
    ClusterState::Phase &phase = warp.cluster->phases[index];
    phase.time = std::max(phase.time, time + (isRemote ? remoteLatency : 0));
    if (--phase.pendingSignals)
      continue;
    for (WarpState &waiter : warp.cluster->warps) {
      if (waiter.isBlocked && waiter.awaitedPhase == index) {
        waiter.isBlocked = false;
        enqueueWarp(waiter);
      }
    }
  }
}

void Replay::issueOperation(WarpState &warp, const Request &request) {
  const Operation &operation = request.operation;
  double now = warp.readyTime;
  if (warp.role)
    Recorder::recordIssue(*warp.role, warp.issueTime, now, operation.pc,
                          warp.barrierWait ? warp.barrierWait->pc
                                           : operation.pc,
                          warp.stallCause);
  auto [time, storeTime] = units.execute(request, now);
  bool isActive = !request.event || request.event->blockCount;
  double issueCount = request.event ? request.event->copyCount : 1;
  warp.issueTime = warp.readyTime =
      now + (isActive ? issueCount * operation.warpCycles : 1);
  warp.hasCheckedOperands = false;
  warp.longestDelay = 0;
  warp.barrierWait = nullptr;
  // NVIDIA's schedulers are modelled as round-robin, and AMD's as oldest first.
  if (!chip.isAmd)
    warp.priority = now;
  warp.event += request.event != nullptr;
  if (!isActive)
    return;

  for (Slot slot : operation.writes) {
    warp.slotTimes[slot] = time;
    warp.isLoaded[slot] = operation.resource >= Resource::Tmem &&
                          operation.resource != Resource::None;
  }
  for (unsigned queue : SetBits(operation.joinedQueues))
    warp.queueTimes[queue] = std::max(warp.queueTimes[queue], time);
  for (unsigned queue : SetBits(operation.committedQueues))
    warp.groups[queue].append(warp.queueTimes[queue]);
  if (!request.event)
    return;
  if (operation.mmaQueueDepth)
    warp.mmas.append(time);
  else if (operation.kind == Kind::DeferredSignal)
    time = std::max(time,
                    warp.queueTimes[operation.signalQueue] + operation.latency);
  double &lastStoreTime = warp.queueTimes[kStoreQueue];
  lastStoreTime = std::max(lastStoreTime, storeTime);
  sendSignals(warp, *request.event, time,
              operation.kind == Kind::Synchronize ? chip.remoteLatency.value
                                                  : 0);
  warp.awaitedPhase = request.event->awaitedPhase;
  if (warp.awaitedPhase != Event::kNoPhase)
    warp.barrierWait = &operation;
}

void Replay::advanceWarp(WarpState &warp) const {
  const std::vector<WarpTrace::Segment> &segments = warp.trace->segments;
  if (++warp.index < segments[warp.segment].end ||
      ++warp.segment == segments.size())
    return;
  warp.index = segments[warp.segment].begin;
  warp.delayUntil(warp.issueTime + chip.branchLatency, "branch");
}

void Replay::runWarp(WarpState &warp) {
  while (warp.segment < warp.trace->segments.size()) {
    const Operation &operation = environment.model.operations[warp.index];
    if (operation.kind == Kind::Folded) {
      double time = 0;
      uint8_t isLoaded = 0;
      for (Slot slot : operation.reads)
        std::tie(time, isLoaded) =
            std::max(std::pair(time, isLoaded),
                     std::pair(warp.slotTimes[slot], warp.isLoaded[slot]));
      for (Slot slot : operation.writes) {
        warp.slotTimes[slot] = time;
        warp.isLoaded[slot] = isLoaded;
      }
      advanceWarp(warp);
      continue;
    }
    Request request{operation,
                    operation.hasEvent() ? &warp.trace->events[warp.event]
                                         : nullptr,
                    warp.rank, warp.partition, warp.cluster->timing.usage};
    if (!warp.hasCheckedOperands) {
      if (warp.barrierWait) {
        const ClusterState::Phase &phase =
            warp.cluster->phases[warp.awaitedPhase];
        warp.isBlocked = phase.pendingSignals;
        if (warp.isBlocked)
          return;
        warp.delayUntil(phase.time + warp.barrierWait->latency, "barrier");
      }
      if (!request.event || request.event->blockCount)
        checkOperands(warp, operation);
      warp.hasCheckedOperands = true;
    }
    auto [time, resource] = units.getAvailability(request);
    if (time > warp.readyTime)
      warp.delayUntil(time, getResourceName(resource, chip));
    if (!readyWarps.empty() &&
        ReadyWarp{warp.readyTime, warp.priority} < readyWarps.top())
      return enqueueWarp(warp);
    issueOperation(warp, request);
    advanceWarp(warp);
  }
  exitWarp(warp);
}

std::vector<ClusterTiming> Replay::run() {
  for (ClusterState &cluster : clusters)
    startCluster(cluster, 0);
  while (finishedCount < timings.size() || units.recorder) {
    if (readyWarps.empty())
      throw Error("the timing model cannot replay the kernel: its warps wait "
                  "for barrier phases that are never signalled");
    WarpState &warp = *readyWarps.top().warp;
    readyWarps.pop();
    runWarp(warp);
  }
  return std::move(timings);
}

std::vector<ClusterTiming> replayClusters(const Environment &environment,
                                          std::span<const ClusterTrace> traces,
                                          bool isSteady, Recorder *recorder) {
  return Replay(environment, traces, isSteady, recorder).run();
}

} // namespace tilecore::sim::timing
