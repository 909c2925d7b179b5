//===- WarpExchange.cpp - Shuffles, votes and elections -------------------===//
//
// PTX 9.7.9.6, and 9.7.13.9 to 9.7.13.14.
//
//===----------------------------------------------------------------------===//

#include "Ptx/Decoders.h"

#include <cmath>

namespace tilecore::sim::ptx {

using LaneValues = std::array<uint64_t, 32>;

/// Returns an action in which each lane computes two results from the lanes in
/// its membermask, the next operand. All results are computed before any is
/// written.
template <typename Function>
static Action makeExchange(Statement &statement, std::pair<Reg, Reg> results,
                           Function compute) {
  statement.requireQualifier("sync");
  return [=, members = statement.takeMemberMask()](Warp &warp, LaneMask lanes) {
    LaneValues first, second;
    for (unsigned lane : SetBits(lanes)) {
      LaneMask mask = warp.read(members, lane) & warp.live;
      if (!extractBits(mask, lane, 1))
        warp.fail(
            "divergence",
            formatText("lane {0} is not in its member mask {1:x}", lane, mask));
      std::tie(first[lane], second[lane]) = compute(warp, lane, mask & lanes);
    }
    for (unsigned lane : SetBits(lanes)) {
      warp.write(results.first, lane, first[lane]);
      warp.write(results.second, lane, second[lane]);
    }
  };
}

static Action decodeShuffle(Statement &statement) {
  enum Mode : uint8_t { Up, Down, Butterfly, Index };
  auto mode =
      static_cast<Mode>(statement.takeOne({"up", "down", "bfly", "idx"}));
  statement.requireQualifier("b32");
  std::pair<Reg, Reg> results = statement.takeResultPair();
  Operands operands{statement.takeSource(), statement.takeSource(),
                    statement.takeSource()};
  return makeExchange(
      statement, results, [=](Warp &warp, unsigned laneId, LaneMask mask) {
        int lane = static_cast<int>(laneId);
        int b = static_cast<int>(warp.read(operands[1], laneId) % 32);
        int c = static_cast<int>(warp.read(operands[2], laneId) & 0x1F1F);
        int segment = c >> 8;
        int bound = (lane & segment) | (c & 31 & ~segment);
        int from = std::array{lane - b, lane + b, lane ^ b,
                              (lane & segment) | (b & ~segment)}[mode];
        bool isInRange = mode == Up ? from >= bound : from <= bound;
        from = isInRange ? from : lane;
        // An inactive source lane gives an undefined value, which is legal if
        // unused.
        return std::pair(
            extractBits(mask, from, 1) ? warp.read(operands[0], from) : ~0U,
            isInRange);
      });
}

static Action decodeVote(Statement &statement) {
  unsigned mode = statement.takeOne({"all", "any", "uni", "ballot"});
  statement.takeOne({"pred", "b32"});
  std::pair<Reg, Reg> results = statement.takeResultPair();
  Condition vote = statement.takeCondition();
  return makeExchange(
      statement, results, [=](Warp &warp, unsigned, LaneMask mask) {
        LaneMask trueLanes = warp.getTrueLanes(vote.reg.low);
        trueLanes = mask & (vote.negated ? ~trueLanes : trueLanes);
        return std::pair(
            std::array<uint64_t, 4>{trueLanes == mask, trueLanes != 0,
                                    trueLanes == mask || !trueLanes,
                                    trueLanes}[mode],
            0);
      });
}

static Action decodeMatch(Statement &statement) {
  bool needsAll = statement.takeOne({"any", "all"});
  Format type = statement.takeIntegerType();
  std::pair<Reg, Reg> results = statement.takeResultPair();
  Reg value = statement.takeSource(type);
  return makeExchange(
      statement, results, [=](Warp &warp, unsigned laneId, LaneMask mask) {
        LaneMask matchingLanes = 0;
        for (unsigned lane : SetBits(mask))
          matchingLanes |=
              LaneMask{warp.read(value, lane) == warp.read(value, laneId)}
              << lane;
        return std::pair(needsAll && matchingLanes != mask ? 0 : matchingLanes,
                         matchingLanes == mask);
      });
}

static Action decodeReduction(Statement &statement) {
  AtomicOp op = takeAtomicOp(statement);
  uint32_t valueMask = statement.takeQualifier("abs") ? INT32_MAX : UINT32_MAX;
  bool keepsNan = statement.takeQualifier("NaN");
  Format type = std::array{
      kU32, kU32, kS32, kF32}[statement.takeOne({"b32", "u32", "s32", "f32"})];
  if (type == kF32)
    statement.requireTarget(100);
  bool isDefined = type == kF32 ? op == AtomicOp::Min || op == AtomicOp::Max
                                : op <= AtomicOp::Xor && !keepsNan &&
                                      valueMask == UINT32_MAX;
  if (!isDefined)
    statement.fail("the operation is not defined for the type");
  std::pair<Reg, Reg> results = statement.takeResultPair();
  Reg operand = statement.takeSource(type);
  AtomicUpdate combine = getAtomicUpdate(op, type);
  return makeExchange(
      statement, results, [=](Warp &warp, unsigned, LaneMask mask) {
        uint32_t total = 0;
        for (unsigned lane : SetBits(mask)) {
          uint32_t value = warp.read(operand, lane) & valueMask;
          if (keepsNan && std::isnan(decodeFloat(value, type)))
            return std::pair<uint32_t, int>(INT32_MAX, 0);
          total = lane == getFirstLane(mask) ? value : combine(total, value, 0);
        }
        return std::pair(total, 0);
      });
}

static Action decodeElect(Statement &statement) {
  statement.requireTarget(90);
  return makeExchange(statement, statement.takeResultPair(),
                      [](Warp &, unsigned laneId, LaneMask mask) {
                        return std::pair(getFirstLane(mask),
                                         getFirstLane(mask) == laneId);
                      });
}

static Action decodeActiveMask(Statement &statement) {
  statement.requireQualifier("b32");
  return [result = statement.takeResult()](Warp &warp, LaneMask lanes) {
    for (unsigned lane : SetBits(lanes))
      warp.write(result, lane, lanes);
  };
}

static Action decodeTranspose(Statement &statement) {
  for (const char *qualifier : {"m8n8", "trans", "b16"})
    statement.requireQualifier(qualifier);
  statement.takeAligned();
  Reg result = statement.takeResult();
  return [result, source = statement.takeSource()](Warp &warp, LaneMask lanes) {
    warp.requireAllLanes(lanes);
    LaneValues values{};
    for (unsigned lane = 0; lane < 32; ++lane)
      for (unsigned half = 0; half < 2; ++half)
        values[lane] |=
            extractBits(warp.read(source, (lane % 4 * 2 + half) * 4 + lane / 8),
                        lane / 4 % 2 * 16, 16)
            << (16 * half);
    for (unsigned lane = 0; lane < 32; ++lane)
      warp.write(result, lane, values[lane]);
  };
}

void addWarpDecoders(DecoderTable &table) {
  table["shfl"] = decodeShuffle;
  table["vote"] = decodeVote;
  table["match"] = decodeMatch;
  table["redux"] = decodeReduction;
  table["elect"] = decodeElect;
  table["activemask"] = decodeActiveMask;
  table["movmatrix"] = decodeTranspose;
}

} // namespace tilecore::sim::ptx
