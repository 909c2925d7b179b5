//===- GlobalShadow.h - Race detection in global memory -------------------===//
//
// Each cell of memory refers to an immutable, reference-counted history of its
// accesses. Cells that the same instructions accessed share one history, so an
// instruction is checked once for each distinct history that it meets, and a
// cell takes four bytes.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_GLOBALSHADOW_H
#define TILECORE_LIB_SIMULATOR_ENGINE_GLOBALSHADOW_H

#include "Engine/Footprint.h"
#include "Engine/GlobalAccess.h"

#include "llvm/ADT/DenseMap.h"

namespace tilecore::sim {

class GlobalShadow {
public:
  /// Checks an access against the earlier ones, and records it.
  void access(Accessor &accessor, uint64_t address, uint64_t bytes);
  /// Returns a write to each accessed byte or, if there is none, a read.
  Footprint getFootprint(unsigned warpsPerBlock) const;

private:
  static constexpr unsigned kPageBytes = 512;
  static constexpr unsigned kHistoryBits = 27;

  struct Cell {
    /// An index into `histories`.
    uint32_t history : kHistoryBits = 0;
    /// The lane of the history's weak write, on NVIDIA.
    uint32_t lane : 5 = 0;
  };
  /// Equal cells, as large as the alignment of the page's accesses allows.
  using Page = llvm::SmallVector<Cell, 4>;

  struct History {
    /// The last weak write, if any, and then later accesses, oldest first.
    llvm::SmallVector<GlobalAccess, 1> accesses;
    uint32_t referenceCount = 0;
    /// The history after the access of `stamp`, and that access's hazard with
    /// the weak write, which may not apply to every cell.
    uint32_t successor = 0;
    uint64_t stamp = 0;
    const Hazard *writeHazard = nullptr;
  };

  void beginAccess(Accessor &accessor);
  Page &getPage(uint64_t index, size_t minCellCount);
  void updateCell(Cell &cell, const Accessor &accessor, uint64_t address);
  void computeSuccessor(uint32_t index, const Accessor &accessor,
                        uint64_t address);
  uint32_t allocateHistory(const Warp &user);
  void dropReference(uint32_t index);

  llvm::DenseMap<uint64_t, Page> pages;
  uint64_t lastPageIndex = 0;
  Page *lastPage = nullptr;
  /// The first is the empty history, which is never freed.
  std::vector<History> histories{1};
  std::vector<uint32_t> freeHistories;
  /// The current access, its serial number, and the histories that it created.
  /// It holds a reference to each, so that `History::successor` stays valid.
  GlobalAccess current;
  uint64_t currentStamp = 0;
  std::vector<uint32_t> successors;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_GLOBALSHADOW_H
