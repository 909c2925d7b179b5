//===- CrossLane.cpp - The lane patterns of DPP and the permutes ----------===//

#include "Amdgpu/CrossLane.h"

#include "Engine/Arithmetic.h"

namespace tilecore::sim::amdgpu {

Action makeExchange(Reg result, Reg source, Reg old, LanePattern pattern) {
  return [=, pattern = std::move(pattern)](Warp &warp, LaneMask lanes) {
    std::array<uint32_t, kMaxLanes> values;
    for (unsigned lane : SetBits(lanes)) {
      int from = pattern(warp, lanes, lane);
      values[lane] = from >= 0 ? warp.read(source, from)
                               : warp.read(from == kOld ? old : Reg{}, lane);
    }
    for (unsigned lane : SetBits(lanes))
      warp.write(result, lane, values[lane]);
  };
}

int InvalidLanes::resolve(LaneMask lanes, int source) const {
  if (source >= 0 && (fetchesInactive || extractBits(lanes, source, 1)))
    return source;
  return readsZero ? kZero : kOld;
}

/// Returns the source lane for the DPP `control`, or -1 if it is out of range.
static int getDppSource(unsigned control, int lane) {
  int row = lane & ~15;
  int column = lane & 15;
  int amount = static_cast<int>(control & 15);
  switch (control >> 4) {
  case 0x10:
    return column + amount < 16 ? lane + amount : -1;
  case 0x11:
    return column >= amount ? lane - amount : -1;
  case 0x12:
    return row + (column - amount + 16) % 16;
  case 0x13:
    return std::array{lane < 63 ? lane + 1 : -1, (lane + 1) % 64, lane - 1,
                      (lane + 63) % 64}[amount / 4];
  case 0x14:
    return std::array{lane ^ 15, lane ^ 7, row - 1,
                      lane >= 32 ? 31 : -1}[amount % 4];
  case 0x15:
    return row + amount;
  case 0x16:
    return lane ^ amount;
  default:
    return (lane & ~3) +
           static_cast<int>(extractBits(control, lane % 4 * 2, 2));
  }
}

LanePattern getDppPattern(unsigned control, unsigned rowMask, unsigned bankMask,
                          InvalidLanes invalid, unsigned waveSize) {
  if (control >= 0x170 || (control >> 4 == 0x13 && waveSize != 64))
    return {};
  return [=](Warp &, LaneMask lanes, unsigned lane) -> int {
    if (!extractBits(rowMask, lane / 16, 1) ||
        !extractBits(bankMask, lane / 4 % 4, 1))
      return kOld;
    return invalid.resolve(lanes,
                           getDppSource(control, static_cast<int>(lane)));
  };
}

LanePattern getSwizzlePattern(unsigned control) {
  if (control >= 0xC000)
    return {};
  return [control](Warp &, LaneMask lanes, unsigned lane) {
    unsigned masked = ((lane & (32 | extractBits(control, 0, 5))) |
                       extractBits(control, 5, 5)) ^
                      extractBits(control, 10, 5);
    return InvalidLanes().resolve(
        lanes, control & 0x8000
                   ? getDppSource(control & 0xFF, static_cast<int>(lane))
                   : static_cast<int>(masked));
  };
}

LanePattern getRowPattern(Reg selectors, bool swapsRows, InvalidLanes invalid) {
  return [=](Warp &warp, LaneMask lanes, unsigned lane) {
    unsigned from = ((lane & ~15U) ^ (swapsRows ? 16 : 0)) +
                    extractBits(warp.read(selectors, getFirstLane(lanes)),
                                lane % 16 * 4, 4);
    return invalid.resolve(lanes, static_cast<int>(from));
  };
}

LanePattern getPermutePattern(Family family, bool isBackward, Reg address,
                              uint32_t offset) {
  // In wave64 mode, RDNA permutes each half independently.
  unsigned spanMask = isCdna(family) ? 63 : 31;
  return [=](Warp &warp, LaneMask lanes, unsigned lane) {
    auto getPeer = [&](unsigned own) -> int {
      return (own & ~spanMask) |
             ((warp.read(address, own) + offset) / 4 & spanMask);
    };
    if (isBackward)
      return InvalidLanes().resolve(lanes, getPeer(lane));
    int from = kZero;
    for (unsigned sender : SetBits(lanes))
      if (getPeer(sender) == static_cast<int>(lane))
        from = static_cast<int>(sender);
    return from;
  };
}

LanePattern getHalfSwapPattern() {
  return [](Warp &warp, LaneMask, unsigned lane) {
    return static_cast<int>((lane ^ 32) % warp.width);
  };
}

Action makeMaskedBitCount(bool isHigh, Reg result, Reg mask, Reg base) {
  return forEachLane([=](Warp &warp, unsigned lane) {
    uint64_t bits = warp.read(mask, lane) << (isHigh ? 32 : 0);
    warp.write(result, lane,
               warp.read(base, lane) + std::popcount(bits & getLowMask(lane)));
  });
}

} // namespace tilecore::sim::amdgpu
