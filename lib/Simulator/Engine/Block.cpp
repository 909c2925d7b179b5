//===- Block.cpp - A block's shared memory and its exit -------------------===//

#include "Engine/Barrier.h"
#include "Engine/Machine.h"

namespace tilecore::sim {

Block::Block(Cluster &cluster, unsigned rank)
    : cluster(cluster), rank(rank),
      position(cluster.launch.getBlockPosition(cluster.index, rank)),
      shadow(*this, Shadow::Kind::Shared), tensorMemory(*this) {
  const Launch &launch = cluster.launch;
  uint32_t dynamicBytes = launch.shape.dynamicSharedBytes;
  shared.assign(dynamicBytes
                    ? launch.program.getDynamicSharedOffset() + dynamicBytes
                    : launch.program.sharedEnd,
                std::byte{0xFF});
  shadow.resize(shared.size());
  Statistics &statistics = cluster.worker.statistics;
  statistics.add(Counter::Blocks);
  statistics.add(Counter::SharedUsed,
                 shared.size() - launch.program.sharedBegin);
}

std::string describeBlock(const Dim3 &position) {
  return formatText("block ({0},{1},{2})", position[0], position[1],
                    position[2]);
}

std::string Block::describeShared(uint32_t offset) const {
  const Program &program = cluster.launch.program;
  return formatText(
      "offset {0} of the {1} of {2}", int64_t{offset} - program.sharedBegin,
      program.vendor == Vendor::Amd ? "LDS" : "shared memory", describe());
}

void Block::checkShared(const Warp &warp, uint32_t offset,
                        uint32_t bytes) const {
  uint32_t begin = warp.program.sharedBegin;
  if (offset < begin || uint64_t{offset} + bytes > shared.size())
    warp.fail("out-of-bounds",
              formatText("{0} bytes are accessed at {1}, which has {2} bytes",
                         bytes, describeShared(offset), shared.size() - begin));
  if (exitedWarps == warps.size())
    warp.report("exit", [&] {
      return formatText(
          "{0} has exited, but its peer accesses its shared memory",
          describe());
    });
}

std::byte *Block::accessShared(Accessor &accessor, uint32_t offset,
                               uint32_t bytes, const std::byte *newBytes) {
  checkShared(accessor.warp, offset, bytes);
  std::byte *data = shared.data() + offset;
  accessor.isRedundant = newBytes && !std::memcmp(data, newBytes, bytes);
  shadow.access(accessor, offset, bytes);
  recordUse(accessor);
  return data;
}

void Block::recordUse(const Accessor &accessor) {
  const Access &access = accessor.access;
  // Triton's kernels exit with pending cp.async operations and commits.
  bool mustComplete = access.unit == Unit::BulkCopy ||
                      (access.unit != Unit::Thread && accessor.warp.isStrict());
  if (&accessor.warp.block == this && !mustComplete)
    return;
  if (access.agent >= lastUses.size())
    lastUses.resize(access.agent + 1);
  lastUses[access.agent] = access;
}

void Block::checkExit(const Warp &last) const {
  // Which warp exits last does not make a report distinct.
  auto report = [&](const char *kind, uint32_t pc, const std::string &message) {
    cluster.report(kind, pc, pc, [&] {
      return formatText("{0}\n  by {1}", message, last.describeAt(last.pc));
    });
  };
  for (const TensorMemory::Allocation &allocation : tensorMemory.allocations)
    report("leak", allocation.access.pc,
           formatText("{0} exits without freeing {1} columns of tensor "
                      "memory\n  allocated by {2}",
                      describe(), allocation.columns,
                      cluster.warps[allocation.access.warp]->describeAt(
                          allocation.access.pc)));
  for (const Access &use : lastUses) {
    if (use.time <= atExit.get(use.agent, View::Executed))
      continue;
    bool isSameBlock = &cluster.warps[use.warp]->block == this;
    report(isSameBlock ? "pending" : "exit", use.pc,
           formatText("{0} exits while {1} may still access its shared "
                      "memory\n  not waited for: {2}",
                      describe(),
                      isSameBlock ? "a pending operation" : "its peer",
                      sim::describe(use, last)));
  }
}

void Block::recordExit(Warp &warp) {
  atExit.join(warp.ordering.clock);
  warp.registerCount = 0;
  if (++exitedWarps == warps.size())
    checkExit(warp);
  leaveBarriers(warp);
}

} // namespace tilecore::sim
