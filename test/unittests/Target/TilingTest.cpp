//===- TilingTest.cpp - Tiling a matmul with MMA instructions -------------===//

#include "../Layout/Enumeration.h"

#include "tilecore/Layout/Access.h"
#include "tilecore/Layout/Standard.h"
#include "tilecore/Target/TileConfigs.h"
#include "tilecore/Target/Tiling.h"

using namespace tilecore;

namespace {
/// Some registers of one warp, as the operand of one instruction.
struct Fragment {
  const Layout &tile;
  int64_t warp, index;

  /// Returns the tile element that the instruction reads at `at`.
  Coord get(const Layout &hardware, Coord at) const {
    Position position = hardware.locateElement(at);
    return getElement(tile, warp, position[kLane],
                      index * hardware.getExtent(kReg) + position[kReg]);
  }
};
} // namespace

/// Runs the instructions on symbols: each product must pair the same k, go to
/// the matching row and column, and be added exactly once.
static void expectMatmul(const WarpTiling &tiling, MmaShape shape) {
  const Atom &atom = *tiling.atom;
  auto [a, b, c] = tiling.getLayouts(shape);
  int64_t warps = tiling.warps[0] * tiling.warps[1];
  int64_t lanes = atom.c.getExtent(kLane), steps = shape.k / atom.getK();
  ASSERT_TRUE(isUniformCover(a, {shape.m, shape.k}, warps, lanes));
  ASSERT_TRUE(isUniformCover(b, {shape.k, shape.n}, warps, lanes));
  ASSERT_TRUE(isUniformCover(c, {shape.m, shape.n}, warps, lanes));

  Coord tiles(shape.m / tiling.getStep().m, shape.n / tiling.getStep().n);
  std::vector<int> added(shape.m * shape.n * shape.k);
  for (auto [warp, step] : getPairs({warps, steps})) {
    for (auto [m, n] : getPairs(tiles)) {
      Fragment first{a, warp, step + m * steps};
      Fragment second{b, warp, step + n * steps};
      for (Coord at : getElements(atom.c.getShape())) {
        Coord sum = Fragment{c, warp, m + n * tiles[0]}.get(atom.c, at);
        for (int64_t k = 0; k < atom.getK(); ++k) {
          Coord x = (tiling.swapped ? second : first).get(atom.a, {at[0], k});
          Coord y = (tiling.swapped ? first : second).get(atom.b, {k, at[1]});
          if (tiling.swapped)
            std::swap(x, y);
          ASSERT_TRUE(x[1] == y[0] && sum == Coord(x[0], y[1]));
          ++added[(sum[0] * shape.n + sum[1]) * shape.k + x[1]];
        }
      }
    }
  }
  EXPECT_EQ(llvm::count(added, 1), std::ssize(added));
}

TEST(WarpTiling, ComputesAMatmulWithEveryAtom) {
  for (const Atom &atom : getAtoms(MmaUnit::Warp)) {
    SCOPED_TRACE(atom.name.str());
    for (WarpTiling tiling : {WarpTiling{&atom, {1, 3}, 1, false},
                              {&atom, {2, 1}, 2, atom.getM() == atom.getN()}}) {
      MmaShape step = tiling.getStep();
      expectMatmul(tiling, {2 * step.m, 2 * step.n, 3 * step.k});
    }
  }
}

TEST(WarpTiling, MatchesModularsTiledMmaExamples) {
  for (auto [name, tiles] :
       {std::pair("mfma.16x16x16", 4), {"mfma.32x32x8", 2}}) {
    const Atom &atom = *findAtom(name);
    WarpTiling tiling = WarpTiling::choose(atom, {64, 64, 64}, 1).value();
    EXPECT_EQ(tiling.groupSize, 2);
    EXPECT_TRUE(tiling.swapped);
    auto [a, b, c] = tiling.getLayouts({64, 64, tiling.getStep().k});
    EXPECT_EQ(a.getExtent(kReg), tiles * 8);
    EXPECT_EQ(b.getExtent(kReg), tiles * 8);
    EXPECT_EQ(c.getExtent(kReg), 64);
    for (auto [lane, e] : getPairs({64, atom.c.getExtent(kReg)}))
      ASSERT_EQ(getElement(c, 0, lane, e),
                tiles == 4
                    ? Coord(lane % 16, 4 * (lane / 16) + e)
                    : Coord(lane % 32, 8 * (e / 4) + 4 * (lane / 32) + e % 4));
  }
}

TEST(WarpTiling, ChoosesTheSquarestGridThatFits) {
  const Atom &atom = *findAtom("wmma.gfx12");
  EXPECT_EQ(WarpTiling::choose(atom, {128, 128, 32}, 4)->warps, Coord(2, 2));
  EXPECT_EQ(WarpTiling::choose(atom, {16, 128, 32}, 4)->warps, Coord(1, 4));
  EXPECT_EQ(WarpTiling::choose(atom, {48, 32, 16}, 6)->warps, Coord(3, 2));
  EXPECT_FALSE(WarpTiling::choose(atom, {48, 48, 16}, 4));
  EXPECT_FALSE(WarpTiling::choose(atom, {64, 64, 24}, 4));
}

/// The standard shared layouts serve 16 bytes of 8 adjacent rows in one cycle.
/// The lanes of a permuted atom alternate between two runs of 4 rows, 8 rows
/// apart, which its operands' layouts make adjacent.
TEST(WarpTiling, ReadsOperandsInVectorsFromAdjacentRows) {
  for (const Atom &atom : getAtoms(MmaUnit::Warp)) {
    int64_t bytes = atom.operandBytes;
    MmaShape shape{128, 128, 64 / bytes};
    SCOPED_TRACE(atom.name.str());
    auto [a, b, c] = WarpTiling::choose(atom, shape, 4)->getLayouts(shape);
    Layout memory = getSwizzledLayout({128, shape.k}, 1, bytes);
    for (const Layout &operand : {a, b.transpose()}) {
      if (atom.usesLdmatrix) {
        EXPECT_TRUE(planMatrixAccess(operand, memory, {}, bytes));
        continue;
      }
      EXPECT_EQ(planVectorAccess(operand, memory, {}, bytes).length,
                16 / bytes);
      for (int64_t lane = 0; lane < operand.getExtent(kLane); ++lane) {
        int64_t rowOffset = atom.name.ends_with(".permuted")
                                ? lane % 8 / 2 + lane % 2 * 8
                                : lane % 8;
        EXPECT_EQ(getElement(operand, 0, lane, 0),
                  getElement(operand, 0, lane / 8 * 8, 0) +
                      Coord(rowOffset, 0));
      }
    }
  }
}

TEST(WarpgroupTiling, GivesEachWarpgroupWholeInstructions) {
  for (Coord shape : {Coord(64, 48), {128, 96}, {192, 48}, {256, 144}}) {
    for (int64_t warps : {4, 8, 12}) {
      WarpgroupTiling tiling = WarpgroupTiling::choose(shape, warps).value();
      Layout layout = tiling.getAccumulatorLayout();
      ASSERT_TRUE(isUniformCover(layout, shape, warps));
      ASSERT_TRUE(
          isUniformCover(tiling.getOperandLayout(48), {shape[0], 48}, warps));
      // PTX ISA 9.7.15.5.1.
      for (auto &[thread, elements] : getThreadElements(layout)) {
        auto [warp, lane] = thread;
        for (auto [repeat, r] : getPairs({tiling.repeats, tiling.n / 2})) {
          int64_t first = repeat * tiling.n / 2;
          ASSERT_EQ(elements[first + r],
                    getElement(layout, warp / 4 * 4, 0, first) +
                        Coord(16 * (warp % 4) + lane / 4 + 8 * (r / 2 % 2),
                              8 * (r / 4) + 2 * (lane % 4) + r % 2));
        }
      }
    }
  }
  EXPECT_FALSE(WarpgroupTiling::choose({96, 64}, 4));
  EXPECT_FALSE(WarpgroupTiling::choose({64, 264}, 4));
  EXPECT_FALSE(WarpgroupTiling::choose({64, 64}, 6));
}

TEST(Target, HasAtomsForItsWarpsAndUnalignedTilesInOrder) {
  for (const Target &target : getTargets()) {
    EXPECT_EQ(findTarget(target.name), &target);
    for (const Atom *atom : target.atoms) {
      if (atom->unit != MmaUnit::Warp)
        continue;
      for (const Layout &layout : {atom->a, atom->b, atom->c})
        EXPECT_TRUE(
            isUniformCover(layout, layout.getShape(), 1, target.warpSize));
    }
    EXPECT_TRUE(
        llvm::is_sorted(target.tiles->unaligned,
                        [](auto &lhs, auto &rhs) { return lhs.n < rhs.n; }));
  }
  EXPECT_EQ(findTarget("sm_75"), nullptr);
}
