//===- AsyncCopy.cpp - cp.async and async-groups --------------------------===//
//
// PTX 9.7.9.25.3 and 9.7.9.27.2.
//
//===----------------------------------------------------------------------===//

#include "Engine/Mbarrier.h"
#include "Ptx/Decoders.h"

namespace tilecore::sim::ptx {

static Action decodeGroup(Statement &statement, bool isBulk) {
  std::vector queues{isBulk ? &Warp::bulkCopies : &Warp::asyncCopies};
  bool commits = statement.takeQualifier("commit_group");
  if (isBulk && (commits || !statement.takeQualifier("read")))
    queues.push_back(&Warp::bulkWrites);
  bool waits = !commits;
  uint64_t maxPendingGroups = 0;
  if (waits && statement.takeOne({"wait_group", "wait_all"}))
    commits = true;
  else if (waits)
    maxPendingGroups = statement.takeImmediate();
  return [=](Warp &warp, LaneMask lanes) {
    for (AsyncQueue Warp::*member : queues) {
      AsyncQueue &queue = warp.*member;
      if (commits)
        queue.commit(lanes);
      if (Time time = waits ? queue.wait(lanes, maxPendingGroups) : 0)
        warp.ordering.clock.complete(warp.getAgent(queue), time);
    }
  };
}

static Action decodeArriveOnCompletion(Statement &statement) {
  statement.requireQualifier("arrive");
  statement.requireQualifier("b64");
  bool addsArrival = !statement.takeQualifier("noinc");
  Address address =
      statement.takeAddress(statement.takeSpace().value_or(Space::Generic));
  return [=](Warp &warp, LaneMask lanes) {
    Accessor cause(warp, lanes, true, Unit::AsyncCopy,
                   warp.getAgent(warp.asyncCopies),
                   warp.asyncCopies.advanceCommitTime(lanes));
    Clock clock;
    clock.complete(cause.access.agent, cause.access.time);
    for (unsigned lane : SetBits(lanes)) {
      Mbarrier &barrier =
          Mbarrier::find(warp, locateShared(warp, address, lane));
      if (addsArrival)
        barrier.expectArrival();
      barrier.scheduleArrive(cause, clock);
    }
  };
}

static Action decodeNonBulkCopy(Statement &statement) {
  statement.takeOne({"ca", "cg"});
  statement.dropCacheHints();
  statement.takeOne({"shared", "shared::cta"});
  statement.requireQualifier("global");
  Address to = statement.takeAddress(Space::Shared);
  Address from = statement.takeAddress(Space::Global);
  int64_t size = statement.takeImmediate();
  if (size != 4 && size != 8 && size != 16)
    statement.fail(formatText("cp-size must be 4, 8 or 16, but is {0}", size));
  Reg sourceSize = statement.program.getConstant(size);
  Condition ignoresSource;
  if (statement.hasOperand() && statement.peekOperand().bits == 1)
    ignoresSource = statement.takeCondition();
  else if (statement.hasOperand())
    sourceSize = statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    MemoryPort port(warp, true, size);
    port.accessor.access.unit = Unit::AsyncCopy;
    port.accessor.access.agent = warp.getAgent(warp.asyncCopies);
    port.accessor.access.time = warp.asyncCopies.issue(lanes);
    Accessor reader(warp, lanes, false, Unit::AsyncCopy,
                    port.accessor.access.agent, port.accessor.access.time);
    for (unsigned lane : SetBits(lanes)) {
      std::array<std::byte, 16> data{};
      uint32_t bytes =
          ignoresSource.read(warp, lane) ? 0 : warp.read(sourceSize, lane);
      if (bytes > size)
        warp.fail("out-of-bounds",
                  formatText("src-size {0} exceeds cp-size {1}", bytes, size));
      if (bytes) {
        checkAlignment(warp, from.read(warp, lane), size, "the source");
        reader.access.tag = lane;
        std::memcpy(data.data(),
                    readGlobal(reader, from.read(warp, lane), bytes), bytes);
      }
      port.write(lane, to.space, to.read(warp, lane),
                 std::span(data).first(size));
    }
    port.finish();
  };
}

Action decodeCopy(Statement &statement) {
  statement.requireQualifier("async");
  bool isBulk = statement.takeQualifier("bulk");
  if (isBulk)
    statement.requireTarget(90);
  if (statement.hasQualifier("commit_group") ||
      statement.hasQualifier("wait_group") ||
      statement.hasQualifier("wait_all"))
    return decodeGroup(statement, isBulk);
  if (isBulk)
    return decodeBulkCopy(statement, statement.takeQualifier("reduce"));
  return statement.takeQualifier("mbarrier")
             ? decodeArriveOnCompletion(statement)
             : decodeNonBulkCopy(statement);
}

} // namespace tilecore::sim::ptx
