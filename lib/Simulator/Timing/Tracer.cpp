//===- Tracer.cpp - Records what the warps of a cluster execute -----------===//
//
// The functional schedule is arbitrary, so a trace holds only what does not
// depend on it: each warp's instructions, without repeated polls, and the
// barrier phases that they signal and wait for.
//
//===----------------------------------------------------------------------===//

#include "Timing/Tracer.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::timing {

struct Tracer::WarpState {
  /// The end of the trace just after a poll.
  struct Poll {
    size_t key, segmentCount, eventCount;
    uint32_t segmentEnd;
    /// The instructions that the warp has executed since.
    unsigned age = 0;
  };

  /// The events of unfinished regions, by pc.
  llvm::DenseMap<uint32_t, Event> pendingEvents;
  /// The last poll, unless an instruction with a side effect has followed it.
  std::optional<Poll> lastPoll;
  /// The keys of its polls of global memory.
  llvm::SmallDenseSet<size_t> globalPolls;
};

struct Tracer::ClusterState {
  const Cluster &cluster;
  ClusterTrace &trace;
  std::vector<WarpState> warps;
  llvm::DenseMap<PhaseKey, uint32_t> phases;
  /// For each block, the sector in each entry of a direct-mapped L1.
  std::vector<std::vector<uint64_t>> l1Tags;
};

Tracer::Tracer(const KernelModel &model, const Chip &chip, GlobalMemory &memory,
               size_t maxFirstSectors)
    : model(model), chip(chip), memory(memory),
      maxFirstSectors(maxFirstSectors),
      sectorShift(std::countr_zero(static_cast<unsigned>(chip.sectorBytes))),
      memos(model.operations.size()) {}

Tracer::~Tracer() = default;

void Tracer::attachCluster(const Cluster &attached, ClusterTrace &trace) {
  trace.index = attached.index;
  trace.warps.resize(attached.warps.size());
  auto state = std::make_unique<ClusterState>(attached, trace);
  state->warps.resize(attached.warps.size());
  state->l1Tags.assign(
      attached.blocks.size(),
      std::vector<uint64_t>(static_cast<size_t>(chip.l1Bytes) >> sectorShift));
  // As in global memory, data that nothing wrote is zero.
  for (const std::unique_ptr<Block> &block : attached.blocks)
    std::ranges::fill(block->shared, std::byte{0});
  clusters[&attached] = std::move(state);
}

void Tracer::detachCluster(const Cluster &detached) {
  if (!sectors.empty())
    finishGlobalAccess();
  clusters[&detached]->trace.tmemColumns =
      detached.blocks.front()->tensorMemory.cells.size() / TensorMemory::kLanes;
  clusters.erase(&detached);
  cluster = nullptr;
}

void Tracer::undoWrites() {
  for (auto [address, bytes] : llvm::reverse(undoRanges)) {
    std::memcpy(memory.getForWrite(address, bytes),
                &undoBytes[undoBytes.size() - bytes], bytes);
    undoBytes.resize(undoBytes.size() - bytes);
  }
  undoRanges.clear();
  isUndoEnabled = false;
}

/// Appends the region that ends at `lastPc`, with its events in issue order.
void Tracer::appendRegion(WarpState &state, WarpTrace &trace, uint32_t lastPc) {
  uint32_t begin = model.regionBegins[lastPc];
  if (trace.segments.empty() || trace.segments.back().end != begin)
    trace.segments.push_back({begin, begin});
  trace.segments.back().end = lastPc + 1;
  for (uint32_t index = begin; index < lastPc; ++index)
    if (const Operation &member = model.operations[index]; member.hasEvent())
      trace.events.push_back(state.pendingEvents.lookup(member.pc));
  if (operation->hasEvent())
    event = &trace.events.emplace_back();
}

/// Appends the current instruction, a poll. If it repeats the warp's last one,
/// it replaces that, and the loop iteration in between.
void Tracer::appendPoll(WarpState &state, WarpTrace &trace) {
  size_t key = warp->pc;
  for (Slot slot : warp->program.code[warp->pc].reads)
    key = llvm::hash_combine(key, *warp->getLanes(slot));
  if (operation->observesOtherBlocks) {
    cluster->trace.observesOtherBlocks = true;
    cluster->trace.dependsOnOtherBlocks |=
        !state.globalPolls.insert(key / 2).second;
  }
  if (state.lastPoll && state.lastPoll->key == key) {
    trace.segments.resize(state.lastPoll->segmentCount);
    trace.segments.back().end = state.lastPoll->segmentEnd;
    trace.events.resize(state.lastPoll->eventCount);
    event = &(trace.events.back() = {});
    state.lastPoll->age = 0;
    return;
  }
  appendRegion(state, trace, warp->pc);
  state.lastPoll = {key, trace.segments.size(), trace.events.size(),
                    trace.segments.back().end};
}

/// If all lanes have equal operands, executes the current instruction or reuses
/// its previous results. Otherwise returns false. As MMAs return zeros, this
/// covers most of the float arithmetic, which is slow to emulate.
bool Tracer::executeIfUniform(LaneMask lanes) {
  const Instruction &instruction = warp->program.code[warp->pc];
  llvm::SmallVector<uint32_t, 6> operands;
  for (Slot slot : instruction.reads) {
    const uint32_t *values = warp->getLanes(slot);
    if (!std::equal(values + 1, values + warp->width, values))
      return false;
    operands.push_back(*values);
  }
  Memo &memo = memos[warp->pc];
  if (!memo.results.empty() && memo.operands == operands) {
    for (auto [slot, value] : llvm::zip_equal(instruction.writes, memo.results))
      std::fill_n(warp->getLanes(slot), warp->width, value);
    return true;
  }
  instruction.action(*warp, lanes);
  memo = {operands};
  for (Slot slot : instruction.writes)
    memo.results.push_back(*warp->getLanes(slot));
  return true;
}

bool Tracer::beginInstruction(Warp &current, LaneMask lanes) {
  if (!sectors.empty())
    finishGlobalAccess();
  if (!cluster || &cluster->cluster != &current.cluster)
    cluster = clusters[&current.cluster].get();
  warp = &current;
  operation = &model.operations[model.operationIndices[current.pc]];
  event = &ignoredEvent;
  accessedBytes = 0;
  ++cluster->trace.instructionCount;
  WarpState &state = cluster->warps[current.id];
  WarpTrace &trace = cluster->trace.warps[current.id];
  if (operation->isPoll && lanes) {
    appendPoll(state, trace);
  } else {
    // A longer loop does work of its own.
    constexpr unsigned kMaxSpinLoopLength = 64;
    if (operation->hasEvent() || operation->isSkipped ||
        (state.lastPoll && ++state.lastPoll->age > kMaxSpinLoopLength))
      state.lastPoll.reset();
    if (operation->endsRegion)
      appendRegion(state, trace, current.pc);
    else if (operation->hasEvent())
      event = &(state.pendingEvents[current.pc] = {});
  }
  event->blockCount = lanes != 0;
  if (operation->isGatherOrScatter)
    event->copyCount = std::popcount(lanes);
  if (operation->isLanewise && lanes == getLowMask(current.width))
    return !executeIfUniform(lanes);
  if (!operation->isSkipped || !lanes)
    return true;
  for (Slot slot : current.program.code[current.pc].writes)
    std::fill_n(current.getLanes(slot), current.width, 0);
  current.recordProgress();
  return false;
}

void Tracer::recordGlobalAccess(uint64_t address, size_t bytes, bool isWrite) {
  if (!bytes)
    return;
  accessedBytes += bytes;
  if (isWrite && isUndoEnabled) {
    undoRanges.emplace_back(address, bytes);
    llvm::append_range(undoBytes,
                       std::span(memory.getForRead(address, bytes), bytes));
  }
  for (uint64_t sector = address >> sectorShift;
       sector <= (address + bytes - 1) >> sectorShift; ++sector)
    if (sectors.empty() || sectors.back() != sector)
      sectors.push_back(sector);
}

/// Coalesces the accesses of the current instruction, and looks them up in L1.
void Tracer::finishGlobalAccess() {
  constexpr unsigned kLineShift = 7;
  if (!llvm::is_sorted(sectors))
    llvm::sort(sectors);
  sectors.erase(llvm::unique(sectors), sectors.end());
  event->buffer = sectors.back() << sectorShift >> kRegionBits;
  event->isStore = operation->isStore;
  std::vector<uint64_t> &tags = cluster->l1Tags[warp->block.rank];
  std::vector<uint64_t> &firstSectors = cluster->trace.firstSectors;
  uint64_t previousLine = 0, previousSector = 0, rowCount = 0;
  for (uint64_t sector : sectors) {
    rowCount += std::exchange(previousSector, sector) + 1 != sector;
    uint64_t line = sector << sectorShift >> kLineShift;
    event->l1Transactions += std::exchange(previousLine, line) != line;
    // Hashed, so that power-of-two strides do not map to a few entries.
    size_t entry = (sector * 0x9E3779B97F4A7C15 >> 32) % tags.size();
    if (!operation->isStore && !operation->bypassesL1 &&
        std::exchange(tags[entry], sector) == sector)
      continue;
    event->bytes += 1U << sectorShift;
    if (!operation->isStore && firstSectors.size() < maxFirstSectors)
      firstSectors.push_back(sector << sectorShift);
  }
  if (operation->usesTensorMap && !operation->isStore)
    event->excessLines =
        event->l1Transactions -
        std::clamp<uint64_t>(rowCount,
                             llvm::divideCeil(event->bytes, 1 << kLineShift),
                             event->l1Transactions);
  sectors.clear();
}

void Tracer::recordSharedAccess(unsigned transactionCount) {
  event->sharedTransactions += transactionCount;
}

void Tracer::recordDelivery(uint32_t bytes) {
  event->volume += bytes;
  // The call for the last lane determines the totals.
  if (event->copyCount > 1) {
    bytes *= event->copyCount;
    event->filledLines = 0;
  }
  if (operation->kind == Operation::Kind::BulkCopy)
    event->sharedTransactions = bytes / 128;
  if (operation->usesTensorMap && accessedBytes < bytes)
    event->filledLines = (bytes - accessedBytes) / 128;
}

void Tracer::recordTensorMma(const TensorMma &mma) {
  // A single block's MMA of 64 rows uses half of the datapath.
  event->isHalfRate = mma.blockCount == 1 && mma.rows == 64;
  event->bytes = mma.sharedBytes;
  event->volume = mma.rows * mma.columns;
  event->blockCount = mma.blockCount;
  warp->recordProgress();
}

void Tracer::recordSignal(PhaseKey key, unsigned rank, bool isNewPhase) {
  std::vector<uint32_t> &signalCounts = cluster->trace.signalCounts;
  auto [entry, isInserted] = cluster->phases.try_emplace(key);
  if (isInserted || isNewPhase) {
    entry->second = signalCounts.size();
    signalCounts.push_back(0);
  }
  auto &signals = cluster->trace.warps[warp->id].signals;
  if (event == &ignoredEvent || event->signalCount == UINT8_MAX ||
      (event->signalCount && signals.back().phase == entry->second))
    return;
  signals.push_back({entry->second, rank != warp->block.rank});
  ++event->signalCount;
  ++signalCounts[entry->second];
}

void Tracer::recordWait(PhaseKey key) {
  if (auto entry = cluster->phases.find(key); entry != cluster->phases.end())
    event->awaitedPhase = entry->second;
}

} // namespace tilecore::sim::timing
