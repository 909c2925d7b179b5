//===- Shadow.h - Race detection in shared and tensor memory --------------===//
//
// Asynchronous operations move their data when they are issued; only their
// completion signal is delayed. This is sound because every access is checked
// against the earlier ones by the happens-before relation, independently of
// timing, so every unordered pair is reported.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_SHADOW_H
#define TILECORE_LIB_SIMULATOR_ENGINE_SHADOW_H

#include "Engine/Ordering.h"

#include "llvm/ADT/SmallVector.h"

#include <optional>
#include <span>

namespace tilecore::sim {

class Block;
class Warp;
struct Hazard;
struct Launch;

/// The hardware unit that performs an access.
enum class Unit : uint8_t {
  None,
  Thread,
  AsyncCopy,
  AsyncStore,
  BulkCopy,
  Wgmma,
  TensorCore,
  TensorLoad,
  TensorStore,
};

struct Access {
  /// The `tag` of an access by a whole warp, and of a `tcgen05.cp`.
  static constexpr uint8_t kUntagged = 0xFF;
  /// The `tag` of a `tcgen05.mma`'s read of its scale factors.
  static constexpr uint8_t kScaleRead = 0xFE;

  Time time = 0;
  uint32_t pc = 0;
  uint16_t agent = 0;
  /// The issuer's index in the cluster.
  uint16_t warp = 0;
  Unit unit = Unit::None;
  /// A thread's lane, or the accumulator of a `tcgen05.mma`.
  uint8_t tag = kUntagged;
  bool isWrite = false;
  /// Atomic or volatile: two such accesses do not race.
  bool isStrong = false;
};

/// An access in progress, with the context required to check it.
struct Accessor {
  /// An ordinary access by the lanes of `warp`.
  Accessor(Warp &warp, LaneMask lanes, bool isWrite);
  /// An asynchronous access that `lanes` of `warp` issue.
  Accessor(Warp &warp, LaneMask lanes, bool isWrite, Unit unit, Agent agent,
           Time time);

  /// Makes the access strong if `semantics` is present.
  void setSemantics(const std::optional<Semantics> &semantics) {
    access.isStrong = semantics && !semantics->mayBeWeak;
    if (semantics)
      scope = semantics->scope;
  }

  Warp &warp;
  Access access;
  /// The warp's ordinary accesses up to this time precede this one.
  Time ownTime;
  /// True if the access depends on the previous contents.
  bool readsData;
  /// True if the write does not change memory, as when warps store a replicated
  /// value.
  bool isRedundant = false;
  /// Even ordinary reads need a proxy fence before this write, as in the
  /// example of PTX 9.7.13.17.
  bool needsFenceAfterReads = false;
  /// Present if the access is strong, or may be.
  std::optional<MemoryScope> scope;
  /// True for a strong read whose value the thread receives.
  bool observesWrites = false;
  /// The serial number that `GlobalShadow` gave this access, or zero.
  uint64_t globalStamp = 0;
};

/// Returns "write by warp 1 of block (0,0,0) at file:line: text".
std::string describe(const Access &access, const Warp &anyWarp);
std::string describe(const Access &access, const Launch &launch,
                     uint64_t cluster);

/// Shadow memory: the last write and the later reads of each byte.
class Shadow {
public:
  enum class Kind : uint8_t { Shared, Tensor };

  Shadow(const Block &block, Kind kind) : block(block), kind(kind) {}

  void resize(uint32_t bytes) {
    cells.resize((bytes + kCellBytes - 1) / kCellBytes);
  }
  /// Checks an access against the earlier ones, and records it.
  void access(const Accessor &accessor, uint32_t offset, uint32_t bytes);
  /// Records a read whose order the caller has checked.
  void recordRead(const Access &read, uint32_t offset, uint32_t bytes);
  /// Checks that whole cells are no longer in use.
  void checkIdle(const Accessor &accessor, uint32_t offset,
                 uint32_t bytes) const;
  /// Marks whole cells as uninitialized.
  void resetCells(uint32_t offset, uint32_t bytes) {
    std::fill_n(cells.begin() + offset / kCellBytes, bytes / kCellBytes,
                Cell{});
  }
  const Access &getLastWrite(uint32_t offset) const;

private:
  static constexpr uint32_t kCellBytes = 16;

  struct History {
    Access write;
    /// The latest read of each agent since `write`.
    llvm::SmallVector<Access, 2> reads;

    void addRead(const Access &access);
  };
  /// A cell has one history until an access covers only part of it.
  struct Cell {
    History whole;
    std::vector<History> parts;
  };

  std::span<History> splitCell(uint32_t offset, uint32_t bytes);
  void accessPartialCell(const Accessor &accessor, uint32_t offset,
                         uint32_t bytes);
  void updateHistory(History &history, const Accessor &accessor,
                     uint32_t offset);
  void checkOrder(const Access &earlier, const Accessor &accessor,
                  uint32_t offset) const;
  void reportHazard(const Hazard &hazard, uint32_t offset,
                    const Access &earlier, const Accessor &accessor) const;
  std::string describeAddress(uint32_t offset) const;

  const Block &block;
  Kind kind;
  std::vector<Cell> cells;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_SHADOW_H
