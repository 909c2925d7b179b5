//===- Warp.cpp - Execution and divergence --------------------------------===//
//
// Lanes that diverge at a branch reconverge at its post-dominator. If waiting
// there would stall the cluster, they continue separately, as independent
// thread scheduling guarantees.
//
//===----------------------------------------------------------------------===//

#include "Engine/Machine.h"
#include "Engine/Mbarrier.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim {

/// Returns the initial per-thread register count that the launch bounds imply.
static unsigned getInitialRegisters(const Launch &launch) {
  const Program &program = launch.program;
  uint64_t threads =
      std::max(program.maxThreads, getVolume(launch.shape.block));
  uint64_t availableRegisters =
      65536 / (threads * std::max(program.minBlocks, 1U)) / 8 * 8;
  return std::min<uint64_t>(availableRegisters,
                            program.maxRegisters ? program.maxRegisters : 256);
}

Warp::Warp(Block &block, unsigned index)
    : block(block), cluster(block.cluster), launch(cluster.launch),
      program(launch.program), index(index), id(cluster.warps.size()),
      width(program.warpSize),
      live(getLowMask(std::min<uint64_t>(width, getVolume(launch.shape.block) -
                                                    uint64_t{index} * width))),
      localMemory(size_t{program.localBytes} * width, std::byte{0xFF}),
      ordering(id, launch.getWarpsPerBlock() * getVolume(launch.shape.cluster),
               isStrict(), program.vendor == Vendor::Amd || !isStrict()),
      registerCount(getInitialRegisters(launch)),
      registers(size_t{program.slotCount} * width, ~0U), paths{{live, 0}} {
  std::fill_n(getLanes(kZeroSlot), width, 0);
  for (auto [value, slot] : program.constants)
    std::fill_n(getLanes(slot), width, value);
  for (const auto &[slot, initializer] : program.specials)
    for (unsigned lane = 0; lane < width; ++lane)
      getLanes(slot)[lane] = initializer(*this, lane);
  if (program.usesWgmma && !launch.observer)
    wgmmaRegisters.states.resize(program.slotCount);
}

uint64_t Warp::readUniform(Reg reg, LaneMask lanes) {
  uint64_t value = read(reg, getFirstLane(lanes));
  for (unsigned lane : SetBits(lanes))
    if (read(reg, lane) != value)
      fail("divergence",
           formatText("an operand must be uniform across the warp, but lane "
                      "{0} has {1:x} and lane {2} has {3:x}",
                      getFirstLane(lanes), value, lane, read(reg, lane)));
  return value;
}

LaneMask Warp::getTrueLanes(Slot slot) {
  const uint32_t *values = getLanes(slot);
  LaneMask lanes = 0;
  for (unsigned base = 0; base < width; base += 32) {
    uint32_t half = 0;
    for (unsigned i = 0; i < 32; ++i)
      half |= -(values[base + i] & 1) & (1U << i);
    lanes |= LaneMask{half} << base;
  }
  return lanes;
}

void Warp::requireAllLanes(LaneMask lanes) const {
  if (lanes != getLowMask(width))
    fail("divergence", formatText("the instruction requires all {0} lanes to "
                                  "be active, but the active mask is {1:x}",
                                  width, lanes));
}

Agent Warp::getAgent(AsyncQueue &queue) {
  if (!queue.agent)
    queue.agent = cluster.addAgent(*this);
  return queue.agent;
}

bool Warp::selectPath() {
  for (size_t attempt = 0; attempt < paths.size(); ++attempt, ++current) {
    if (current >= paths.size())
      current = 0;
    Path &path = paths[current];
    if (path.state == Path::State::Polling &&
        path.observedPhases != block.completedPhases)
      path.state = Path::State::Ready;
    if (path.state == Path::State::Ready)
      return true;
  }
  return false;
}

bool Warp::isRunnable() {
  if (isWaitComplete && isWaitComplete())
    isWaitComplete = nullptr;
  return !isWaitComplete && selectPath();
}

void Warp::run(unsigned budget) {
  if (program.timer)
    std::fill_n(getLanes(*program.timer), width, executed);
  unsigned steps = 0;
  for (; steps < budget && isRunnable(); ++steps)
    executeInstruction();
  // The next time slice goes to another path, which this one may be spinning
  // on.
  ++current;
  executed += steps;
  idle = observedProgress == cluster.worker.progress ? idle + steps : 0;
  observedProgress = cluster.worker.progress;
}

LaneMask Warp::getActiveLanes(const Instruction &instruction) {
  LaneMask lanes = paths[current].lanes;
  if (!instruction.guard)
    return lanes;
  LaneMask trueLanes = getTrueLanes(*instruction.guard);
  return lanes & (instruction.guardNegated ? ~trueLanes : trueLanes);
}

/// Completes the `tcgen05.ld` operations whose results `instruction` reads.
/// CUTLASS omits `tcgen05.wait::ld` in that case.
void Warp::completeUsedLoads(const Instruction &instruction) {
  for (Slot slot : instruction.reads) {
    if (slot < loadedAt.size() && loadedAt[slot] > tensorLoads.completed) {
      tensorLoads.completed = loadedAt[slot];
      ordering.clock.complete(tensorLoads.agent, loadedAt[slot]);
    }
  }
}

void Warp::executeInstruction() {
  pc = paths[current].pc;
  const Instruction &instruction = program.code[pc];
  if (paths.size() == 1)
    joins.clear();
  else if (waitsToReconverge() || !tryToConverge(instruction))
    return;
  LaneMask active = getActiveLanes(instruction);
  ++paths[current].pc;
  addCount(Counter::Instructions);
  if ((launch.observer && !launch.observer->beginInstruction(*this, active)) ||
      !active)
    return;
  if (instruction.convergence == Convergence::Warp && active != live)
    fail("divergence", formatText("all lanes of the warp must execute this "
                                  "instruction, but the active mask is {0:x}",
                                  active));
  if (program.usesWgmma && !launch.observer)
    wgmmaRegisters.checkInstruction(*this, instruction);
  if (!loadedAt.empty())
    completeUsedLoads(instruction);
  switch (instruction.flow) {
  case Flow::Next:
  case Flow::Trap:
    return instruction.action(*this, active);
  case Flow::Branch:
    return executeBranch(instruction, active);
  case Flow::Exit:
    return exitLanes(active);
  }
}

void Warp::mergeWaitingPaths() {
  for (size_t i = paths.size(); i-- > 0;) {
    const Path &other = paths[i];
    if (i == current || other.pc != pc ||
        (other.state != Path::State::Joining &&
         other.state != Path::State::Converging))
      continue;
    paths[current].lanes |= other.lanes;
    paths.erase(paths.begin() + static_cast<ptrdiff_t>(i));
    current -= i < current;
  }
}

bool Warp::waitsToReconverge() {
  for (size_t i = joins.size(); i-- > 0;) {
    if (joins[i].pc != pc || !(joins[i].lanes & paths[current].lanes))
      continue;
    mergeWaitingPaths();
    if (joins[i].lanes & live & ~paths[current].lanes) {
      paths[current].state = Path::State::Joining;
      return true;
    }
    joins.erase(joins.begin() + static_cast<ptrdiff_t>(i));
  }
  return false;
}

bool Warp::tryToConverge(const Instruction &instruction) {
  if (instruction.convergence == Convergence::None)
    return true;
  LaneMask active = getActiveLanes(instruction);
  if (!active)
    return true;
  LaneMask requiredLanes = live;
  if (instruction.convergence != Convergence::Warp) {
    LaneMask members = 0;
    for (unsigned lane : SetBits(active))
      members |= read(instruction.members, lane);
    requiredLanes &= members;
  }
  mergeWaitingPaths();
  LaneMask arrivedLanes = paths[current].lanes;
  auto isAtOtherBarrier = [&](const Path &path) {
    return instruction.convergence == Convergence::Barrier &&
           path.state == Path::State::Converging &&
           (path.lanes & requiredLanes) &&
           program.code[path.pc].convergence == Convergence::Barrier;
  };
  for (const Path &path : paths)
    if (isAtOtherBarrier(path))
      arrivedLanes |= path.lanes;
  if (requiredLanes & ~arrivedLanes) {
    paths[current].state = Path::State::Converging;
    return false;
  }
  for (Path &path : paths) {
    if (isAtOtherBarrier(path)) {
      path.state = Path::State::Ready;
      ++path.pc;
    }
  }
  return true;
}

void Warp::executeBranch(const Instruction &instruction, LaneMask taken) {
  LaneMask branchingLanes = paths[current].lanes;
  while (taken) {
    uint32_t targetIndex = read(instruction.selector, getFirstLane(taken));
    if (targetIndex >= instruction.targets.size())
      fail("out-of-bounds",
           formatText("the branch has {0} targets, but its index is {1}",
                      instruction.targets.size(), targetIndex));
    LaneMask lanes = taken;
    if (instruction.selector.low != kZeroSlot)
      for (unsigned lane : SetBits(taken))
        if (read(instruction.selector, lane) != targetIndex)
          lanes &= ~(LaneMask{1} << lane);
    taken &= ~lanes;
    if (lanes == paths[current].lanes) {
      paths[current].pc = instruction.targets[targetIndex];
      return;
    }
    paths[current].lanes &= ~lanes;
    paths.push_back({lanes, instruction.targets[targetIndex]});
    if (llvm::none_of(joins, [&](const Join &join) {
          return join.pc == instruction.join && !(branchingLanes & ~join.lanes);
        }))
      joins.push_back({branchingLanes, instruction.join});
  }
}

void Warp::exitLanes(LaneMask lanes) {
  live &= ~lanes;
  paths[current].lanes &= ~lanes;
  llvm::erase_if(paths, [](const Path &path) { return !path.lanes; });
  // The remaining paths may have been waiting only for the exited lanes.
  for (Path &path : paths)
    path.state = Path::State::Ready;
  recordProgress();
  if (!live)
    block.recordExit(*this);
}

bool Warp::abandonReconvergence() {
  bool hasResumed = false;
  for (Path &path : paths) {
    if (path.state != Path::State::Joining || program.vendor == Vendor::Amd)
      continue;
    llvm::erase_if(joins, [&](const Join &join) { return join.pc == path.pc; });
    path.state = Path::State::Ready;
    hasResumed = true;
  }
  return hasResumed;
}

void Warp::resumePolls() {
  constexpr unsigned kPollRetryLimit = 4096;
  for (Path &path : paths) {
    if (path.state == Path::State::Polling) {
      path.state = Path::State::Ready;
      path.remainingPolls = kPollRetryLimit;
    }
  }
}

void Warp::waitUntil(std::function<bool()> isComplete,
                     std::function<std::string()> describe) {
  isWaitComplete = std::move(isComplete);
  describeWait = std::move(describe);
}

void Warp::recordPoll(std::shared_ptr<const Mbarrier> failed) {
  Path &path = paths[current];
  if (!failed) {
    path.remainingPolls = 1;
  } else if (path.remainingPolls) {
    --path.remainingPolls;
  } else {
    path.state = Path::State::Polling;
    path.polled = std::move(failed);
    path.observedPhases = block.completedPhases;
  }
}

std::string Warp::describeAt(uint32_t instructionPc) const {
  return launch.describeWarp(cluster.index, id, instructionPc);
}

void Warp::report(const char *kind, DescribeReport describe) const {
  report(kind, pc, [&] { return describe() + "\n  by " + describeAt(pc); });
}

void Warp::report(const char *kind, uint32_t earlierPc,
                  DescribeReport describe) const {
  cluster.report(kind, earlierPc, pc, describe);
}

void Warp::fail(const char *kind, const std::string &message) const {
  throw Error(formatText("{0}: {1}\n  by {2}", kind, message, describeAt(pc)));
}

std::string Warp::describeState() const {
  if (isWaitComplete)
    return formatText("\n  {0}\n    waits for {1}", describeAt(pc),
                      describeWait());
  std::string text;
  for (const Path &path : paths) {
    bool isPolling = path.state == Path::State::Polling;
    std::string state = "waits for the other lanes of its warp";
    if (isPolling)
      state = "waits for " + path.polled->describe();
    else if (path.state == Path::State::Ready)
      state = "is running";
    text += formatText(
        "\n  {0}{1}\n    {2}",
        paths.size() > 1 ? formatText("lanes {0:x} of ", path.lanes) : "",
        describeAt(path.pc - isPolling), state);
  }
  return text;
}

} // namespace tilecore::sim
