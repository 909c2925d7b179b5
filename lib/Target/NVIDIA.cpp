//===- NVIDIA.cpp - NVIDIA MMA instructions and targets -------------------===//

#include "Vendors.h"

using namespace llvm;
using namespace tilecore;
using enum Format;

static constexpr Axis kReg = Axis::Register, kLane = Axis::Lane;

static constexpr std::array<Atom::Form, 4> kFp8Forms{
    {{E4M3, E4M3}, {E4M3, E5M2}, {E5M2, E4M3}, {E5M2, E5M2}}};

/// PTX ISA 9.7.14.5: each lane holds words of elements adjacent along K.
static Atom makeMmaSyncAtom(StringRef name, int64_t operandBytes,
                            ArrayRef<Atom::Form> forms) {
  int64_t width = 4 / operandBytes;
  Mode quads{8, 4, kLane}, word{width, 1, kReg}, quad{4, 1, kLane};
  Atom atom = makeWarpAtom(
      name,
      Layout({quads, {2, width, kReg}}, {word, quad, {2, 2 * width, kReg}}),
      Layout({word, quad, {2, width, kReg}}, quads),
      Layout({quads, {2, 2, kReg}}, {{2, 1, kReg}, quad}), operandBytes, forms);
  atom.usesLdmatrix = true;
  return atom;
}

/// PTX ISA 9.7.15: `wgmma.mma_async`, which reads 32 bytes along K.
static Atom makeWgmmaAtom(StringRef name, int64_t operandBytes,
                          ArrayRef<Atom::Form> forms) {
  int64_t k = 32 / operandBytes;
  return {.name = name,
          .unit = MmaUnit::Warpgroup,
          .completion = MmaCompletion::WaitGroup,
          .shape = {64, 8, k},
          .maxShape = {64, 256, k},
          .forms = to_vector<2>(forms),
          .aSpaces = {OperandSpace::Shared, OperandSpace::Registers},
          .bSpaces = {OperandSpace::Shared},
          .operandBytes = operandBytes};
}

/// PTX ISA 9.7.16: `tcgen05.mma`. A CTA pair has twice the maximum M.
static Atom makeTcgen05Atom(StringRef name, int64_t operandBytes,
                            MmaShape shape, ArrayRef<Atom::Form> forms) {
  return {.name = name,
          .unit = MmaUnit::TensorMemory,
          .completion = MmaCompletion::Mbarrier,
          .shape = shape,
          .maxShape = {128, 256, shape.k},
          .forms = to_vector<2>(forms),
          .aSpaces = {OperandSpace::Shared, OperandSpace::Tmem},
          .bSpaces = {OperandSpace::Shared},
          .accumulatorSpace = OperandSpace::Tmem,
          .maxCtaGroupSize = 2,
          .operandBytes = operandBytes};
}

/// PTX ISA 9.7.16.10.7: `tcgen05.mma.block_scale`.
static void addBlockScaledAtoms(SmallVectorImpl<Atom> &atoms) {
  auto addAtom = [&](StringRef name, int64_t k, ArrayRef<Atom::Form> forms) {
    atoms.push_back(makeTcgen05Atom(name, 1, {128, 8, k}, forms));
    atoms.back().aSpaces = {OperandSpace::Shared};
  };
  constexpr BlockScale kMx{ScaleFormat::E8M0, 32};
  SmallVector<Atom::Form> mixedForms;
  for (Format a : {E4M3, E5M2, E2M1})
    for (Format b : {E4M3, E5M2, E2M1})
      if (isFp8(a) || isFp8(b))
        mixedForms.push_back({a, b, "", kMx});
  addAtom("tcgen05.mxf8f6f4", 32, mixedForms);
  addAtom("tcgen05.mxf4nvf4", 64,
          {{E2M1, E2M1, "", kMx},
           {E2M1, E2M1, "", {ScaleFormat::E8M0, 16}},
           {E2M1, E2M1, "", {ScaleFormat::E4M3, 16}}});
}

void tilecore::addNvidiaAtoms(SmallVectorImpl<Atom> &atoms) {
  std::array<Atom::Form, 2> f16Forms{{{F16, F16}, {BF16, BF16}}};
  Atom::Form tf32Form{Tf32, Tf32}, i8Form{S8, S8};
  atoms.append({makeMmaSyncAtom("mma.16x8x16", 2, f16Forms),
                makeMmaSyncAtom("mma.16x8x32", 1, i8Form),
                makeMmaSyncAtom("mma.16x8x8", 4, tf32Form),
                makeMmaSyncAtom("mma.16x8x32.fp8", 1, kFp8Forms),
                makeWgmmaAtom("wgmma.f16", 2, f16Forms),
                makeWgmmaAtom("wgmma.tf32", 4, tf32Form),
                makeWgmmaAtom("wgmma.fp8", 1, kFp8Forms),
                makeWgmmaAtom("wgmma.i8", 1, i8Form),
                makeTcgen05Atom("tcgen05.f16", 2, {64, 8, 16}, f16Forms),
                makeTcgen05Atom("tcgen05.tf32", 4, {64, 8, 8}, tf32Form),
                makeTcgen05Atom("tcgen05.f8f6f4", 1, {64, 8, 32}, kFp8Forms),
                makeTcgen05Atom("tcgen05.i8", 1, {64, 16, 32}, i8Form)});
  addBlockScaledAtoms(atoms);
}

void tilecore::addNvidiaTargets(SmallVectorImpl<Target> &targets) {
  Target hopper{.name = "sm_90a",
                .sharedBytes = 232448,
                .maxCluster = 8,
                .multiprocessors = 132,
                .mmaUnit = MmaUnit::Warpgroup,
                .atoms = lookupAtoms({"mma.16x8x16", "mma.16x8x32",
                                      "mma.16x8x8", "wgmma.f16", "wgmma.tf32",
                                      "wgmma.fp8", "wgmma.i8"}),
                .copyEngines = {CopyEngine::Tma, CopyEngine::AsyncCopy,
                                CopyEngine::Registers},
                .hasPredicatedAccess = true,
                .usesLdmatrix = true,
                .usesStmatrix = true,
                .accumulatorRegisters = 128,
                .maxUsefulStages = 8,
                .fp8PromotionInterval = 128,
                .hasFp8Conversion = true,
                .hasPackedBf16Multiply = true,
                .hasDependentLaunch = true,
                .hasVectorAtomics = true,
                .tiles = getStaticTables<makeHopperTileConfigs>()};

  Target blackwell = hopper;
  blackwell.tmemColumns = 512;
  blackwell.multiprocessors = 148;
  blackwell.tiles = getStaticTables<makeBlackwellTileConfigs>();
  blackwell.mmaUnit = MmaUnit::TensorMemory;
  blackwell.fp8PromotionInterval = 0;
  blackwell.hasLaunchControl = true;
  blackwell.hasPackedF32 = true;
  blackwell.hasPaddedFp4Tma = true;
  blackwell.hasTmaRowGather = true;
  blackwell.atoms =
      lookupAtoms({"mma.16x8x16", "mma.16x8x32", "mma.16x8x8", "tcgen05.f16",
                   "tcgen05.tf32", "tcgen05.f8f6f4", "tcgen05.mxf8f6f4",
                   "tcgen05.mxf4nvf4"});
  Target &b200 = targets.emplace_back(blackwell);
  b200.name = "sm_100a";
  b200.atoms.append(lookupAtoms({"tcgen05.i8"}));
  b200.polynomialExponentials = 5;
  // Its special-function units have twice the rate for exponentials.
  Target &b300 = targets.emplace_back(blackwell);
  b300.name = "sm_103a";
  b300.hasTmemLoadReduction = true;
  targets.push_back(hopper);

  Target a100{.name = "sm_80",
              .sharedBytes = 166912,
              .multiprocessors = 108,
              .atoms =
                  lookupAtoms({"mma.16x8x16", "mma.16x8x32", "mma.16x8x8"}),
              .copyEngines = {CopyEngine::AsyncCopy, CopyEngine::Registers},
              .hasPredicatedAccess = true,
              .usesLdmatrix = true,
              .accumulatorRegisters = 128,
              .maxUsefulStages = 4,
              .hasPackedBf16Multiply = true,
              .tiles = getStaticTables<makeAmpereTileConfigs>()};

  Target rtx3090 = a100;
  rtx3090.name = "sm_86";
  rtx3090.sharedBytes = 101376;
  rtx3090.multiprocessors = 82;
  rtx3090.tiles = getStaticTables<makeGeForceTileConfigs>();

  // Ada accumulates fp8 products with the same reduced precision as Hopper.
  Target rtx4090 = rtx3090;
  rtx4090.name = "sm_89";
  rtx4090.multiprocessors = 128;
  rtx4090.atoms.append(lookupAtoms({"mma.16x8x32.fp8"}));
  rtx4090.fp8PromotionInterval = hopper.fp8PromotionInterval;
  rtx4090.hasFp8Conversion = true;
  targets.append({rtx4090, rtx3090, a100});
}
