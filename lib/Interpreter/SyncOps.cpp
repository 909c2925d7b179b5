//===- SyncOps.cpp - Rings and barriers -----------------------------------===//
//
// Copies and MMAs complete immediately, and a role runs as one thread, so
// fences, group waits and ordered barriers are no-ops. `tile.try_cancel` always
// fails.
//
//===----------------------------------------------------------------------===//

#include "BlockState.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/Lookahead.h"
#include "tilecore/Dialect/Schedule.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tilecore;
using namespace tilecore::interpreter;
using State = Slot::State;

static void runRing(Frame &frame, RingOp op) {
  // The compiler's choice of stage count must not change what a program
  // computes.
  constexpr int64_t kDefaultStageCount = 8;
  Ring &ring = frame.getBlock(op).rings[op];
  ring.slots.resize(op.getDepth().value_or(kDefaultStageCount));
  if (op.getAlias()) {
    Ring &owner = *std::get<Ring *>(frame.get(op.getAlias()));
    ring.slots.resize(owner.slots.size());
    for (auto [slot, other] : llvm::zip_equal(ring.slots, owner.slots)) {
      slot = {.state = State::OwnedByAlias, .alias = &other};
      other.alias = &slot;
    }
  }
  frame.set(op, &ring);
}

/// Runs `tile.acquire` or `tile.wait`.
static void acquireSlot(Frame &frame, Operation *op, size_t Ring::*counter,
                        State expectedState, State newState) {
  Ring &ring = *std::get<Ring *>(frame.get(op->getOperand(0)));
  std::optional<int64_t> lookahead = getLookahead(op);
  size_t index = lookahead ? ring.*counter + *lookahead : (ring.*counter)++;
  Slot &slot = ring.slots[index % ring.slots.size()];
  frame.getBlock(op).waitUntil(op, [&] { return slot.state == expectedState; });
  slot.state = newState;
  ValueRange buffers = op->getResults().drop_front();
  if (slot.buffers.empty())
    for (Value buffer : buffers)
      slot.buffers.push_back(Tensor::create(
          cast<ViewType>(buffer.getType()).getShape(), Number::undefined()));
  frame.set(op->getResult(0), &slot);
  frame.setAll(buffers, slot.buffers);
}

/// Runs `tile.publish` or `tile.release`.
static void releaseSlot(Frame &frame, Operation *op, State newState) {
  Slot *slot = std::get<Slot *>(frame.get(op->getOperand(0)));
  if (newState == State::Free && slot->alias) {
    slot->state = State::OwnedByAlias;
    slot->buffers.clear();
    slot = slot->alias;
  }
  slot->state = newState;
}

static void runPublish(Frame &frame, PublishOp op) {
  if (!retainsSlot(op))
    return releaseSlot(frame, op, State::Full);
  std::get<Slot *>(frame.get(op.getSlot()))->state = State::Free;
  Value ring = op.getSlot().getDefiningOp()->getOperand(0);
  --std::get<Ring *>(frame.get(ring))->acquireCount;
}

static void runBarrierAlloc(Frame &frame, BarrierAllocOp op) {
  std::vector<Barrier> &barriers = frame.getBlock(op).barriers[op];
  auto arrivals = static_cast<int64_t>(op.getArrivals());
  barriers.resize(op.getCount(), {arrivals, arrivals});
  frame.set(op, MutableArrayRef(barriers));
}

static int64_t countArrivingWarps(Operation *op) {
  if (auto role = op->getParentOfType<RoleOp>())
    return role.getSolo() ? 1 : static_cast<int64_t>(role.getWarps());
  int64_t warps =
      op->getParentOfType<LaunchOp>().getScheduleOrEmpty().getWarps();
  if (warps == 0)
    fail(op,
         "the arrival count is unknown; set 'warps' in the launch's schedule");
  return warps;
}

bool tilecore::interpreter::runSyncOp(Frame &frame, Operation *op) {
  auto getBarrier = [&]() -> Barrier & {
    return std::get<MutableArrayRef<Barrier>>(frame.get(op->getOperand(0)))
        .front();
  };
  auto countBlocks = [&](bool cluster) {
    return cluster ? frame.getBlock(op).clusterSize : 1;
  };
  bool isHandled = true;
  TypeSwitch<Operation *>(op)
      .Case([&](RingOp op) { runRing(frame, op); })
      .Case([&](AcquireOp) {
        acquireSlot(frame, op, &Ring::acquireCount, State::Free,
                    State::Producing);
      })
      .Case([&](PublishOp publish) { runPublish(frame, publish); })
      .Case([&](WaitOp) {
        acquireSlot(frame, op, &Ring::waitCount, State::Full, State::Consuming);
      })
      .Case([&](ReleaseOp release) {
        bool keepsSlot =
            getLookahead(release.getSlot().getDefiningOp()).has_value();
        releaseSlot(frame, op, keepsSlot ? State::Full : State::Free);
      })
      .Case([&](BarrierAllocOp op) { runBarrierAlloc(frame, op); })
      .Case([&](BarrierArriveOp op) {
        getBarrier().arrive(countArrivingWarps(op) *
                            (op.getPair() ? 2 : countBlocks(op.getCluster())));
      })
      .Case([&](AsyncArriveOp op) {
        constexpr int64_t kWarpSize = 32;
        getBarrier().arrive(countArrivingWarps(op) * kWarpSize);
      })
      .Case([&](UmmaCommitOp op) {
        getBarrier().arrive(llvm::divideCeilSigned(
            countBlocks(op.getCluster()), frame.getBlock(op).pair ? 2 : 1));
      })
      .Case([&](TryCancelOp op) {
        std::get<MutableArrayRef<Barrier>>(frame.get(op.getSignal()))
            .front()
            .addPendingBytes(-16);
      })
      .Case([&](CancelledBlockOp op) { frame.set(op, makeInteger(-1)); })
      .Case([&](BarrierExpectOp op) {
        getBarrier().pendingBytes += static_cast<int64_t>(op.getBytes());
        getBarrier().arrive(1);
      })
      .Case([&](BarrierWaitOp op) {
        int64_t parity = frame.getInteger(op.getParity());
        frame.getBlock(op).waitUntil(op, [&, &barrier = getBarrier()] {
          return ((barrier.phase ^ parity) & 1) != 0;
        });
      })
      .Default([&](Operation *) {
        isHandled = isa<SyncOp, FenceOp, TmaStoreWaitOp, WgmmaWaitOp,
                        AsyncWaitOp, AsyncCommitOp, TakeTurnOp, PassTurnOp>(op);
      });
  return isHandled;
}
