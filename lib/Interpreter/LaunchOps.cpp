//===- LaunchOps.cpp - Launches, tile loops and roles ---------------------===//

#include "BlockState.h"
#include "tilecore/Dialect/SchedulerOps.h"

#include "mlir/Analysis/SliceWalk.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Threading.h"

#include <atomic>
#include <future>
#include <thread>

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;

void BlockState::runTasks(size_t count, function_ref<void(size_t)> task) {
  liveTaskCount = count;
  std::vector<std::jthread> threads;
  for (size_t i = 0; i < count; ++i)
    threads.emplace_back([&, i] {
      std::scoped_lock lock(runMutex);
      try {
        task(i);
      } catch (...) {
        if (!firstFailure)
          firstFailure = std::current_exception();
      }
      --liveTaskCount;
      changed.notify_all();
    });
  threads.clear();
  liveTaskCount = 1;
  if (firstFailure)
    std::rethrow_exception(firstFailure);
}

void BlockState::waitUntil(Operation *op, function_ref<bool()> isReady) {
  if (isReady())
    return;
  auto entry = waitConditions.insert(waitConditions.end(), isReady);
  llvm::scope_exit cleanup([&] { waitConditions.erase(entry); });
  changed.notify_all();
  while (!isReady()) {
    if (waitConditions.size() == liveTaskCount &&
        llvm::none_of(waitConditions, [](auto other) { return other(); }))
      fail(op, "deadlock: this op waits, and so does every role that has not "
               "finished");
    changed.wait(runMutex);
  }
}

Tensor PairExchange::swap(Operation *op, int64_t rank, Tensor half) {
  std::unique_lock lock(mutex);
  queues[1 - rank].push_back(std::move(half));
  changed.notify_all();
  std::deque<Tensor> &queue = queues[rank];
  changed.wait(lock, [&] { return !queue.empty() || hasExitedBlock; });
  if (queue.empty())
    fail(op, "the reference interpreter requires both blocks of the CTA pair "
             "to reach "
             "this op");
  Tensor other = std::move(queue.front());
  queue.pop_front();
  return other;
}

void PairExchange::notifyExit() {
  std::scoped_lock lock(mutex);
  hasExitedBlock = true;
  changed.notify_all();
}

namespace {
/// A tile loop in steps of one cluster.
struct TileGrid {
  TileGrid(Frame &frame, ForTilesOp op, int64_t clusterSize)
      : clusterDim(std::max<size_t>(op.getSteps().size(), 2) - 2),
        steps(op.getSteps()) {
    steps[clusterDim] *= clusterSize;
    for (auto [bound, step] : llvm::zip_equal(op.getBounds(), steps)) {
      frame.compute(bound);
      counts.push_back(llvm::divideCeilSigned(
          std::max<int64_t>(frame.getInteger(bound), 0), step));
    }
  }

  int64_t size() const { return runtime::countElements(counts); }

  /// A cluster's blocks are adjacent along this dimension.
  size_t clusterDim;
  Shape steps, counts;
};
} // namespace

static bool hasBoundFromMemory(ForTilesOp loop) {
  auto visitValue = [](Value value) {
    Operation *op = value.getDefiningOp();
    if (isa_and_present<GatherOp>(op))
      return WalkContinuation::interrupt();
    return op ? WalkContinuation::advanceTo(op->getOperands())
              : WalkContinuation::skip();
  };
  return walkSlice(loop.getBounds(), visitValue).wasInterrupted();
}

static int64_t countBlocks(Frame &frame, LaunchOp op, int64_t workerCount) {
  if (op.getBlocks())
    return frame.getInteger(op.getBlocks());
  SmallVector<ForTilesOp> loops;
  op.walk([&](ForTilesOp loop) { loops.push_back(loop); });
  // With bounds from device memory, any number of blocks takes all tiles.
  if (!loops.empty() && hasBoundFromMemory(loops.front()))
    return op.getClusterSize() * workerCount;
  int64_t clusters = loops.empty();
  Frame scratch(&frame);
  for (ForTilesOp loop : loops)
    clusters =
        std::max(clusters, TileGrid(scratch, loop, op.getClusterSize()).size());
  // Unless it is persistent, a program may rely on a new block for each
  // tile.
  return op.getClusterSize() *
         (op.isPersistent() ? std::min(clusters, workerCount) : clusters);
}

static void runLaunch(Frame &frame, LaunchOp op) {
  // A block may wait for later ones that are resident together with it.
  constexpr int64_t kMinResidentBlocks = 32;
  int64_t workerCount = llvm::hardware_concurrency().compute_thread_count();
  if (op.walk([](PollOp) { return WalkResult::interrupt(); }).wasInterrupted())
    workerCount = std::max(workerCount, kMinResidentBlocks);
  int64_t blocks = countBlocks(frame, op, workerCount),
          clusterSize = op.getClusterSize();
  if (blocks < 0 || blocks % clusterSize != 0)
    fail(op, "cannot launch ", blocks, " blocks in clusters of ", clusterSize);
  bool isPaired = false;
  op.walk([&](UmmaOp umma) { isPaired |= umma.getPair(); });
  AtomicState atomics;
  atomics.workerCount = std::min(workerCount, blocks);
  auto runBlock = [&](int64_t index, PairExchange *pair) {
    llvm::scope_exit cleanup([&] {
      if (pair)
        pair->notifyExit();
    });
    BlockState block(index, blocks, clusterSize);
    block.pair = pair;
    block.atomics = &atomics;
    Frame(&frame, &block).run(op.getRegion());
  };
  std::atomic<int64_t> next = 0;
  auto runWorker = [&] {
    llvm::scope_exit cleanup([&] {
      std::scoped_lock lock(atomics.mutex);
      --atomics.workerCount;
      atomics.changed.notify_all();
    });
    for (int64_t index; (index = next.fetch_add(isPaired ? 2 : 1)) < blocks;) {
      PairExchange pair;
      std::future<void> peer;
      if (isPaired)
        peer = std::async(std::launch::async, runBlock, index + 1, &pair);
      runBlock(index, isPaired ? &pair : nullptr);
      if (isPaired)
        peer.get();
    }
  };
  std::vector<std::future<void>> futures;
  for (int64_t i = 0; i < std::min(workerCount, blocks); ++i)
    futures.push_back(std::async(std::launch::async, runWorker));
  for (std::future<void> &future : futures)
    future.get();
}

static void runForTiles(Frame &frame, ForTilesOp op) {
  const BlockState &block = frame.getBlock(op);
  TileGrid grid(frame, op, block.clusterSize);
  const auto &[clusterDim, steps, counts] = grid;
  int64_t rankOffset =
      block.index % block.clusterSize * op.getSteps()[clusterDim];
  for (int64_t tile = block.index / block.clusterSize; tile < grid.size();
       tile += block.count / block.clusterSize) {
    RuntimeValues origin(counts.size());
    int64_t remainingIndex = tile;
    for (size_t dim = counts.size(); dim-- > 0; remainingIndex /= counts[dim])
      origin[dim] = makeInteger(remainingIndex % counts[dim] * steps[dim] +
                                (dim == clusterDim ? rankOffset : 0));
    frame.run(op.getRegion(), origin);
  }
}

static void runRoles(Frame &frame, RolesOp op) {
  BlockState &block = frame.getBlock(op);
  SmallVector<RoleOp> roles(op.getBody()->getOps<RoleOp>());
  block.runTasks(roles.size(), [&](size_t i) {
    Frame(&frame, &block).run(roles[i].getRegion());
  });
}

static int64_t getId(const BlockState &block, IdOp op) {
  switch (op.getKind()) {
  case IdKind::Block:
    return block.index;
  case IdKind::BlockCount:
    return block.count;
  case IdKind::ClusterRank:
    return block.index % block.clusterSize;
  default:
    fail(op, "the reference interpreter operates on whole tiles, and does not "
             "model lanes or warps");
  }
}

bool tilecore::interpreter::runLaunchOp(Frame &frame, Operation *op) {
  bool isHandled = true;
  TypeSwitch<Operation *>(op)
      .Case([&](LaunchOp op) { runLaunch(frame, op); })
      .Case([&](ForTilesOp op) { runForTiles(frame, op); })
      .Case([&](RolesOp op) { runRoles(frame, op); })
      .Case([&](StreamKRangeOp op) {
        frame.setAll(op.getResults(),
                     {makeInteger(0), frame.getTensor(op.getCount()),
                      makeInteger(frame.getBlock(op).index), makeInteger(-1)});
      })
      .Case([&](IdOp op) {
        frame.set(op, makeInteger(getId(frame.getBlock(op), op)));
      })
      .Default([&](Operation *) { isHandled = false; });
  return isHandled;
}
