//===- AMD.cpp - AMD MMA instructions and targets -------------------------===//

#include "Vendors.h"

#include <deque>

using namespace llvm;
using namespace tilecore;
using enum Format;

static constexpr Axis kReg = Axis::Register, kLane = Axis::Lane;

/// Returns an AMD atom, whose B layout is the transpose of `a`.
static Atom makeAmdAtom(StringRef name, const Layout &a, const Layout &c,
                        int64_t operandBytes, ArrayRef<Atom::Form> forms) {
  Atom atom = makeWarpAtom(name, a, a.transpose(), c, operandBytes, forms);
  if (operandBytes != 1)
    atom.packing = RegisterPacking::Vector;
  return atom;
}

/// RDNA3 ISA 7.9 and RDNA4 ISA 7.12.2.
static void addWmmaAtoms(SmallVectorImpl<Atom> &atoms) {
  Mode lanes{16, 1, kLane}, halves{2, 16, kLane}, eight{8, 1, kReg};
  SmallVector<Atom::Form> f16Forms{
      {F16, F16, "rocdl.wmma.f32.16x16x16.f16"},
      {BF16, BF16, "rocdl.wmma.f32.16x16x16.bf16"}};
  Atom::Form i8Form{S8, S8, "rocdl.wmma.i32.16x16x16.iu8"};

  auto addGfx11Atoms = [&](StringRef f16Name, StringRef i8Name,
                           const Modes &rows, const Modes &resultRows) {
    Layout a(rows, Mode{16, 1, kReg}, halves), c(resultRows, rows);
    for (const Atom &atom : {makeAmdAtom(f16Name, a, c, 2, f16Forms),
                             makeAmdAtom(i8Name, a, c, 1, {i8Form})})
      atoms.emplace_back(atom).sinksIntoBranches = true;
  };
  addGfx11Atoms("wmma.gfx11", "wmma.gfx11.b8", {lanes}, {halves, eight});
  // Each half of a wave gets the results of every other lane's row. With rows 0
  // to 7 in the even lanes, those are adjacent, and make one vector to store.
  addGfx11Atoms("wmma.gfx11.permuted", "wmma.gfx11.b8.permuted",
                {{8, 2, kLane}, {2, 1, kLane}}, {eight, halves});

  Layout c({eight, halves}, lanes);
  atoms.push_back(makeAmdAtom(
      "wmma.gfx12", Layout(lanes, {{4, 1, kReg}, halves, {2, 4, kReg}}), c, 2,
      f16Forms));
  atoms.push_back(
      makeAmdAtom("wmma.gfx12.b8", Layout(lanes, {eight, halves}), c, 1,
                  {i8Form,
                   {E4M3, E4M3, "rocdl.wmma.f32.16x16x16.fp8_fp8"},
                   {E4M3, E5M2, "rocdl.wmma.f32.16x16x16.fp8_bf8"},
                   {E5M2, E4M3, "rocdl.wmma.f32.16x16x16.bf8_fp8"},
                   {E5M2, E5M2, "rocdl.wmma.f32.16x16x16.bf8_bf8"}}));
}

/// CDNA3 ISA 7.1.
static void addMfmaAtoms(SmallVectorImpl<Atom> &atoms) {
  auto addAtom = [&](StringRef name, int64_t size, int64_t bytes,
                     ArrayRef<Atom::Form> forms) -> Atom & {
    Mode lanes{size, 1, kLane}, groups{64 / size, size, kLane};
    Layout a(lanes, {{8 / bytes, 1, kReg}, groups});
    Layout c({{4, 1, kReg}, groups, {size * size / 256, 4, kReg}}, lanes);
    Atom &atom = atoms.emplace_back(makeAmdAtom(name, a, c, bytes, forms));
    atom.modifiers = 3;
    if (bytes == 1)
      atom.packing = RegisterPacking::Int64;
    return atom;
  };
  addAtom("mfma.16x16x16", 16, 2,
          {{F16, F16, "rocdl.mfma.f32.16x16x16f16"},
           {BF16, BF16, "rocdl.mfma.f32.16x16x16bf16.1k"}});
  addAtom("mfma.32x32x8", 32, 2,
          {{F16, F16, "rocdl.mfma.f32.32x32x8f16"},
           {BF16, BF16, "rocdl.mfma.f32.32x32x8bf16.1k"}});
  addAtom("mfma.16x16x8", 16, 4, {{Tf32, Tf32, "rocdl.mfma.f32.16x16x8.xf32"}});
  // FNUZ has no code for the infinities of e5m2.
  addAtom("mfma.16x16x32", 16, 1,
          {{S8, S8, "rocdl.mfma.i32.16x16x32.i8"},
           {E4M3, E4M3, "rocdl.mfma.f32.16x16x32.fp8.fp8"}})
      .usesFnuz = true;
}

void tilecore::addAmdAtoms(SmallVectorImpl<Atom> &atoms) {
  addWmmaAtoms(atoms);
  addMfmaAtoms(atoms);
}

namespace {
struct NamedCard {
  StringRef name;
  RdnaCard card;
};
} // namespace

/// Adds a copy of `family` for each of `cards`.
static void addRdnaTargets(SmallVectorImpl<Target> &targets, Target family,
                           ArrayRef<NamedCard> cards,
                           TileConfigTables (*makeTiles)(const RdnaCard &)) {
  static std::deque<TileConfigTables> tables;
  for (auto [name, card] : cards) {
    family.name = name;
    family.multiprocessors = card.workgroupProcessors;
    family.tiles = &tables.emplace_back(makeTiles(card));
    targets.push_back(family);
  }
}

void tilecore::addAmdTargets(SmallVectorImpl<Target> &targets) {
  // Raw loads ignore the format, but it must not be 0. RDNA also has a bit that
  // must be 1, and a field that selects the bounds check.
  constexpr uint32_t kBufferFormat = 7 << 12 | 4 << 15;
  constexpr uint32_t kRdnaRawBounds = 1 << 24 | 3 << 28;
  Target amd{.vendor = Vendor::Amd,
             .sharedBytes = 65536,
             .atoms =
                 lookupAtoms({"wmma.gfx11.permuted", "wmma.gfx11.b8.permuted",
                              "wmma.gfx11", "wmma.gfx11.b8"}),
             .hasBlockCount = false,
             .accumulatorRegisters = 128,
             .maxUsefulStages = 2,
             .syncScopes = {"workgroup", "agent", ""},
             .bufferFlags = kBufferFormat | kRdnaRawBounds,
             .barrierWaits = "s_waitcnt vmcnt(0) lgkmcnt(0)\n\t"
                             "s_waitcnt_vscnt null, 0x0",
             .sharedBarrierWaits = "s_waitcnt lgkmcnt(0) ; LDS only"};
  // The Radeon RX 7900 XTX, 7800 XT and 7600, then the integrated 780M, 890M,
  // 8060S, 860M and 840M.
  addRdnaTargets(targets, amd,
                 {{"gfx1100", {48, 2500, 960}},
                  {"gfx1101", {30, 2430, 624}},
                  {"gfx1102", {16, 2650, 288}},
                  {"gfx1103", {6, 2700, 90}},
                  {"gfx1150", {8, 2900, 120}},
                  {"gfx1151", {20, 2900, 256}},
                  {"gfx1152", {4, 3000, 120}},
                  {"gfx1153", {2, 2900, 120}}},
                 makeRdna3TileConfigs);

  amd.atoms = lookupAtoms({"wmma.gfx12", "wmma.gfx12.b8"});
  amd.barrierWaits =
      "s_wait_dscnt 0x0\n\ts_wait_loadcnt 0x0\n\ts_wait_storecnt 0x0";
  amd.sharedBarrierWaits = "s_wait_dscnt 0x0 ; LDS only";
  // The Radeon RX 9060 XT and 9070 XT.
  addRdnaTargets(targets, amd,
                 {{"gfx1200", {16, 3130, 320}}, {"gfx1201", {32, 2970, 640}}},
                 makeRdna4TileConfigs);

  amd.name = "gfx942";
  amd.warpSize = 64;
  amd.multiprocessors = 304;
  amd.l2CacheCount = 8;
  amd.bufferFlags = kBufferFormat;
  // A workgroup's waves share one L1 cache, which keeps global accesses in
  // order.
  amd.barrierWaits = "s_waitcnt lgkmcnt(0)";
  amd.sharedBarrierWaits = {};
  amd.tiles = getStaticTables<makeCdnaTileConfigs>();
  amd.atoms = lookupAtoms(
      {"mfma.16x16x16", "mfma.32x32x8", "mfma.16x16x8", "mfma.16x16x32"});
  targets.push_back(amd);
}
