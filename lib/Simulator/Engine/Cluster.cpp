//===- Cluster.cpp - The seeded schedule of a cluster ---------------------===//

#include "Engine/Machine.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim {

/// The instruction counts without progress after which a warp is considered to
/// be spinning, and deadlocked.
constexpr uint64_t kSpinThreshold = 1024;
constexpr uint64_t kIdleLimit = 2'000'000;

Cluster::Cluster(const Launch &launch, Worker &worker, uint64_t index)
    : launch(launch), worker(worker), index(index),
      position(delinearize(index, launch.getClusterGrid())),
      // The timing model compares the clusters' accesses, in equal schedules.
      randomState(launch.options.seed * 0x2545F4914F6CDD1D +
                  (launch.observer ? 0 : index)),
      completion(static_cast<Completion>(launch.options.seed % 3)) {
  for (unsigned rank = 0; rank < getVolume(launch.shape.cluster); ++rank) {
    Block &block = *blocks.emplace_back(std::make_unique<Block>(*this, rank));
    for (unsigned i = 0; i < launch.getWarpsPerBlock(); ++i) {
      Warp &warp = *warps.emplace_back(std::make_unique<Warp>(block, i));
      block.warps.push_back(&warp);
      block.registerPool += warp.registerCount;
      weights.push_back(launch.observer ? 1 : 1U << (3 * getRandom(4)));
    }
  }
  agentCount = 2 * warps.size() + 1;
}

// SplitMix64: the standard library's distributions differ between platforms.
uint64_t Cluster::getRandom(uint64_t bound) {
  uint64_t bits = randomState += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return (bits ^ (bits >> 31)) % bound;
}

std::optional<uint64_t> Cluster::cancelPendingCluster() {
  if (completion == Completion::Random && getRandom(4) == 0)
    return std::nullopt;
  return worker.takeCluster();
}

Agent Cluster::addAgent(const Warp &user) {
  if (agentCount > UINT16_MAX)
    user.fail("limit",
              formatText("the cluster uses more than {0} warps, asynchronous "
                         "queues and mbarriers, the simulator's limit",
                         UINT16_MAX));
  return agentCount++;
}

void Cluster::defer(Agent queue, std::function<void()> signal) {
  ++worker.progress;
  if (completion == Completion::Early)
    signal();
  else
    signals.push_back({queue, std::move(signal)});
}

void Cluster::runSignal() {
  auto selected =
      signals.begin() + static_cast<ptrdiff_t>(getRandom(signals.size()));
  if (Agent queue = selected->queue)
    selected = std::ranges::find(signals, queue, &Signal::queue);
  std::function<void()> signal = std::move(selected->run);
  signals.erase(selected);
  signal();
}

bool Cluster::isSignalDue() {
  // Late signals must still be delivered while warps spin on memory.
  return !signals.empty() &&
         getRandom(completion == Completion::Random ? 3 : 256) == 0;
}

Warp *Cluster::selectWarp() {
  Warp *selected = nullptr;
  uint64_t total = 0;
  for (const std::unique_ptr<Warp> &warp : warps) {
    if (!warp->isRunnable())
      continue;
    // A spinning warp yields to those that it may be waiting for.
    uint64_t weight = warp->idle > kSpinThreshold ? 1 : weights[warp->id];
    total += weight;
    if (getRandom(total) < weight)
      selected = warp.get();
  }
  return selected;
}

bool Cluster::abandonReconvergence() {
  bool hasResumed = false;
  for (const std::unique_ptr<Warp> &warp : warps)
    hasResumed |= warp->abandonReconvergence();
  return hasResumed;
}

void Cluster::resolveStall() {
  if (abandonReconvergence())
    return;
  if (progressAtStall == worker.progress)
    reportDeadlock("all warps are blocked");
  progressAtStall = worker.progress;
  for (const std::unique_ptr<Warp> &warp : warps)
    warp->resumePolls();
}

bool Cluster::advance() {
  Warp *warp = selectWarp();
  if (warp ? isSignalDue() : !signals.empty()) {
    runSignal();
    return true;
  }
  if (!warp) {
    if (llvm::none_of(warps,
                      [](const auto &candidate) { return candidate->live; }))
      return false;
    resolveStall();
    return true;
  }
  warp->run(1 + getRandom(uint64_t{16} << getRandom(8)));
  if (warp->idle > kSpinThreshold)
    warp->abandonReconvergence();
  if (warp->idle > kIdleLimit)
    reportDeadlock(formatText(
        "a warp has spun for {0} instructions without progress", kIdleLimit));
  if (warp->executed > launch.options.instructionLimit)
    reportDeadlock(formatText("a warp has not finished after {0} instructions",
                              launch.options.instructionLimit));
  return true;
}

void Cluster::report(const char *kind, uint32_t firstPc, uint32_t secondPc,
                     DescribeReport describe) const {
  if (!launch.options.allReports)
    throw Error(formatText("{0}: {1}", kind, describe()));
  const std::vector<Instruction> &code = launch.program.code;
  worker.reports.add(kind, code[firstPc].site, code[secondPc].site,
                     worker.statistics.get(Counter::Instructions), describe);
}

void Cluster::reportDeadlock(const std::string &cause) const {
  std::string text = "deadlock: " + cause;
  for (const std::unique_ptr<Warp> &warp : warps)
    text += warp->describeState();
  throw Error(text);
}

} // namespace tilecore::sim
