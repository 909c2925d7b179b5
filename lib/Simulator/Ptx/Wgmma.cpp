//===- Wgmma.cpp - Warpgroup MMA (PTX 9.7.15) -----------------------------===//
//
// Each warp computes its own 16 rows when it issues the instruction. The four
// share one agent, as a wait by any of them covers the whole warpgroup.
//
//===----------------------------------------------------------------------===//

#include "Ptx/Decoders.h"
#include "Ptx/Fragments.h"
#include "Ptx/SharedMatrix.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::ptx {

constexpr unsigned kGroupWarps = 4;
constexpr unsigned kWarpRows = 16;

static std::span<Warp *const> getWarpgroup(Warp &warp) {
  size_t first = warp.index - warp.index % kGroupWarps;
  if (first + kGroupWarps > warp.block.warps.size())
    warp.fail(
        "divergence",
        formatText(
            "wgmma requires a whole warpgroup of 4 warps, but the last has {0}",
            warp.block.warps.size() - first));
  return std::span(warp.block.warps).subspan(first, kGroupWarps);
}

static Agent getGroupAgent(Warp &warp) {
  Warp &leader = *getWarpgroup(warp).front();
  return leader.getAgent(leader.wgmmas);
}

namespace {

struct Wgmma {
  void operator()(Warp &warp, LaneMask lanes) const;
  void markRegistersPending(Warp &warp, std::span<const Reg> regs,
                            bool isAccumulator) const;

  unsigned n, k;
  Format typeA, typeB;
  AccumulationModel accumulation;
  Accumulator d;
  std::vector<Reg> fragmentA;
  Reg descriptorA, descriptorB;
  Condition accumulates;
  bool negates = false, transposesA = false, transposesB = false;
};

} // namespace

/// Checks that `regs` may be used by this wgmma, and marks them as pending.
void Wgmma::markRegistersPending(Warp &warp, std::span<const Reg> regs,
                                 bool isAccumulator) const {
  WgmmaRegisters &registers = warp.wgmmaRegisters;
  if (!registers.fenceCount)
    warp.report("fence",
                [] { return "a wgmma.fence must precede the first wgmma"; });
  auto report = [&](const char *kind, const char *cause, uint32_t earlierPc) {
    warp.report(kind, earlierPc, [&] {
      return formatText("{0}\n  earlier: {1}\n  by {2}", cause,
                        warp.describeAt(earlierPc), warp.describeAt(warp.pc));
    });
  };
  for (Reg reg : regs) {
    WgmmaRegisters::State &state = registers.states[reg.low];
    if (state.time > warp.wgmmas.completed &&
        state.isAccumulator != isAccumulator)
      report("pending",
             "a register of a pending wgmma changes between accumulator and "
             "operand A",
             state.pc);
    // ptxas inserts the fence that Triton omits here.
    if (registers.fenceCount && state.lastAccessFence == registers.fenceCount &&
        warp.isStrict())
      report("fence",
             "a register of the wgmma is accessed after the last wgmma.fence",
             state.lastAccessPc);
    state.time = warp.wgmmas.issued;
    state.pc = warp.pc;
    state.isAccumulator = isAccumulator;
  }
}

void Wgmma::operator()(Warp &warp, LaneMask lanes) const {
  warp.requireAllLanes(lanes);
  Accessor reader(warp, lanes, false, Unit::Wgmma, getGroupAgent(warp),
                  warp.wgmmas.issue(lanes));
  markRegistersPending(warp, d.regs, true);
  markRegistersPending(warp, fragmentA, false);
  auto readOperand = [&](Reg descriptor, bool isMnMajor, unsigned firstRow,
                         MatrixOperand &matrix) {
    SharedMatrix(warp, warp.readUniform(descriptor, lanes),
                 SharedMatrix::Generation::Wgmma, isMnMajor)
        .read(warp.block, reader, firstRow, matrix.rows, k / 2, matrix, 0);
  };
  MatrixOperand a(typeA, kWarpRows, k);
  MatrixOperand b(typeB, n, k);
  a.negate = negates;
  unsigned indexInGroup = warp.index % kGroupWarps;
  if (fragmentA.empty())
    readOperand(descriptorA, transposesA, indexInGroup * kWarpRows, a);
  else
    readFragment(warp, fragmentA, a);
  readOperand(descriptorB, transposesB, 0, b);

  std::vector<uint32_t> accumulators(size_t{kWarpRows} * n);
  if (accumulates.read(warp, 0))
    d.read(warp, accumulators);
  multiplyAccumulate(a, b, d.format, accumulation, accumulators);
  d.write(warp, accumulators);
  warp.recordProgress();
  if (indexInGroup == 0) {
    warp.countMma({64, n, k});
    warp.addCount(Counter::SharedRead,
                  uint64_t{32} * (n + (fragmentA.empty() ? 64 : 0)));
  }
}

static bool isLegalWgmma(const Wgmma &mma, unsigned m) {
  Format a = mma.typeA;
  Format d = mma.d.format;
  if (m != 64 || mma.n % 8 || mma.n > 256 || mma.k * a.bits != 256 ||
      a.bits < 8 || a.bits != mma.typeB.bits ||
      a.isFloat() != mma.typeB.isFloat())
    return false;
  if (!a.isFloat())
    return a.bits == 8 && d == kS32 && (mma.n <= 32 || mma.n % 16 == 0);
  if (a.bits > 8 && (a != mma.typeB || a == kF32 || a == kF64))
    return false;
  return d == kF32 || (d == kF16 && (a == kF16 || a.bits == 8));
}

static Action decodeMultiply(Statement &statement) {
  auto [m, n, k] = statement.takeShape();
  Format result = statement.takeType().format;
  Wgmma mma{n, k, statement.takeType().format, statement.takeType().format};
  mma.d = {result, kWarpRows};
  if (!isLegalWgmma(mma, m))
    statement.fail(
        "this combination of shape and types is illegal or unsupported");
  mma.accumulation =
      getHopperAccumulation(mma.typeA, statement.takeQualifier("satfinite"));
  mma.d.regs =
      statement.takeResults(Accumulator::countRegisters(result, kWarpRows, n));
  if (statement.peekOperand().kind == Operand::Kind::Vector)
    mma.fragmentA = statement.takeSources(4);
  else
    mma.descriptorA = statement.takeSource(kU64);
  mma.descriptorB = statement.takeSource(kU64);
  mma.accumulates = statement.takeCondition();
  if (mma.typeA.isFloat())
    mma.negates =
        (statement.takeImmediate() < 0) != (statement.takeImmediate() < 0);
  if (mma.typeA.bits == 16) {
    mma.transposesA = mma.fragmentA.empty() && statement.takeImmediate();
    mma.transposesB = statement.takeImmediate();
  }
  statement.instruction.registerUse = RegisterUse::Wgmma;
  return mma;
}

static void waitForGroups(Warp &warp, LaneMask lanes,
                          uint64_t maxPendingGroups) {
  Time time = warp.wgmmas.wait(lanes, maxPendingGroups);
  warp.waitUntil(
      [&warp, time, group = getWarpgroup(warp)] {
        if (llvm::any_of(group, [&](const Warp *member) {
              return member->wgmmas.issued < time;
            }))
          return false;
        warp.ordering.clock.complete(getGroupAgent(warp), time);
        return true;
      },
      [] {
        return "the other warps of its warpgroup to issue the same wgmma";
      });
}

Action decodeWgmma(Statement &statement) {
  if (statement.target.version != 90 || !statement.target.isSpecific)
    statement.fail(formatText(
        "requires the target sm_90a, but the target is sm_{0}{1}",
        statement.target.version, statement.target.isSpecific ? "a" : ""));
  statement.takeAligned();
  statement.program.usesWgmma = true;
  switch (
      statement.takeOne({"fence", "commit_group", "wait_group", "mma_async"})) {
  case 0:
    return [](Warp &warp, LaneMask) { ++warp.wgmmaRegisters.fenceCount; };
  case 1:
    return [](Warp &warp, LaneMask lanes) { warp.wgmmas.commit(lanes); };
  case 2:
    return [maxPendingGroups = statement.takeImmediate()](Warp &warp,
                                                          LaneMask lanes) {
      waitForGroups(warp, lanes, maxPendingGroups);
    };
  default:
    return decodeMultiply(statement);
  }
}

} // namespace tilecore::sim::ptx
