//===- TargetTest.cpp - What differs between sm_80, sm_86 and sm_89 -------===//

#include "Kernels.h"

#include <format>

namespace tilecore::sim {

static TestKernel getWarpKernel(const std::string &target,
                                const std::string &body) {
  return makePtxKernel(body + "st.global.u32 [%result], %r1;", 32, 1, target)
      .replaceText("%cluster_ctarank", "0");
}

/// Returns the value of %r1 in thread 0 after `body`.
static uint32_t computeWord(const std::string &target,
                            const std::string &body) {
  RunResult runResult = getWarpKernel(target, body).run();
  EXPECT_EQ(runResult.report, "");
  return runResult.out[0];
}

TEST(Target, Limits) {
  for (auto [target, sharedBytes, warpCount] :
       {std::tuple("sm_80", 166'912U, 64U), std::tuple("sm_86", 101'376U, 48U),
        std::tuple("sm_89", 101'376U, 48U)}) {
    TestKernel kernel = getWarpKernel(target, "");
    kernel.shape.dynamicSharedBytes = sharedBytes;
    expectNoReport(kernel);
    ++kernel.shape.dynamicSharedBytes;
    expectReport(kernel,
                 std::format("^launch: .*at most {} bytes", sharedBytes));
    EXPECT_EQ(computeWord(target, "mov.u32 %r1, %nwarpid;"), warpCount);
  }
}

TEST(Target, RejectsHopperInstructions) {
  for (const char *instruction :
       {"stmatrix.sync.aligned.m8n8.x1.shared.b16 [%smem], {%r1};",
        "mbarrier.try_wait.parity.shared.b64 %p, [%smem], 0;",
        "mbarrier.arrive.expect_tx.shared.b64 _, [%smem], 16;",
        "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%smem];",
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%slot], 0, "
        "[%smem];",
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%d0, %d1, %d2, "
        "%d3}, {%d4, %d5}, {%d6}, {%d0, %d1, %d2, %d3};",
        "fence.proxy.async;", "barrier.cluster.arrive;",
        "cp.async.bulk.commit_group;"})
    expectReport(getWarpKernel("sm_89", instruction),
                 "error: .*requires sm_90");
}

/// The register of A or B for K indices 0 to 15, and the one for 16 to 31.
using OperandWords = std::array<uint32_t, 2>;

static std::string formatFp8Mma(const char *types, OperandWords a,
                                OperandWords b, float accumulator) {
  return std::format(
      "mov.b32 %r1, {0}; mma.sync.aligned.m16n8k32.row.col.f32.{1}.f32 {{%r1, "
      "%r2, %r3, %r4}}, {{{2}, {2}, {3}, {3}}}, {{{4}, {5}}}, {{%r1, %r1, %r1, "
      "%r1}};",
      std::bit_cast<uint32_t>(accumulator), types, a[0], a[1], b[0], b[1]);
}

static float computeFloat(const std::string &target, const std::string &body) {
  return std::bit_cast<float>(computeWord(target, body));
}

TEST(Target, PackedSinglePrecision) {
  // (1.5, -2) and (2^-24, 4); 1.5 + 2^-24 is halfway between two floats.
  std::string operands =
      "mov.b64 %d0, 0xC00000003FC00000; mov.b64 %d1, 0x4080000033800000;";
  for (auto [instruction, low, high] :
       {std::tuple("add.f32x2 %d0, %d0, %d1;", 1.5F, 2.0F),
        std::tuple("add.rp.f32x2 %d0, %d0, %d1;", 1.5F + 0x1p-23F, 2.0F),
        std::tuple("sub.rz.ftz.f32x2 %d0, %d0, %d1;", 1.5F - 0x1p-23F, -6.0F),
        std::tuple("mul.f32x2 %d0, %d0, %d1;", 0x1.8p-24F, -8.0F),
        std::tuple("fma.rn.f32x2 %d0, %d0, %d1, %d0;", 1.5F + 0x1p-23F, -10.0F),
        std::tuple("add.ftz.f32x2 %d0, 0x100000001, 0;", 0.0F, 0.0F)}) {
    std::string body = operands + instruction;
    EXPECT_EQ(computeFloat("sm_100a", body + "mov.b64 {%r1, %r2}, %d0;"), low);
    EXPECT_EQ(computeFloat("sm_100a", body + "mov.b64 {%r2, %r1}, %d0;"), high);
    expectReport(getWarpKernel("sm_90a", body), "error: .*requires sm_100");
  }
  expectReport(getWarpKernel("sm_100a", "neg.f32x2 %d0, %d0;"),
               "error: .*only add, sub, mul and fma");
}

TEST(Target, MinAndMaxOfThreeInputs) {
  for (auto [form, expected] :
       {std::pair("max.f32 %r1, 1.0, -3.0, 2.0;", 0x40000000U),
        std::pair("min.f32 %r1, 1.0, 2.0, -3.0;", 0xC0400000U),
        std::pair("max.abs.f32 %r1, 1.0, 2.0, -3.0;", 0x40400000U),
        std::pair("max.f32 %r1, 1.0, 0f7FC00000, 0f7FC00000;", 0x3F800000U),
        std::pair("min.NaN.f32 %r1, 1.0, 2.0, 0fFFC00000;", 0x7FFFFFFFU),
        std::pair("min.f32 %r1, 0.0, 0.0, 0f80000000;", 0x80000000U),
        std::pair("max.ftz.f32 %r1, -1.0, -1.0, 0f00000001;", 0U)}) {
    EXPECT_EQ(computeWord("sm_100a", form), expected) << form;
    expectReport(getWarpKernel("sm_90a", form), "error: .*requires sm_100");
  }
  expectReport(
      getWarpKernel("sm_100a", "max.xorsign.abs.f32 %r1, 1.0, 2.0, 3.0;"),
      "error: .*three inputs require");
}

TEST(Target, WarpReductionOfFloats) {
  // Lane 7 holds NaN, and each other lane i holds i - 20.
  std::string values = R"(cvt.rn.f32.u32 %r2, %t; sub.f32 %r2, %r2, 20.0;
    setp.eq.u32 %p, %t, 7; @%p mov.b32 %r2, 0xFFC00001; redux.sync.)";
  for (auto [form, expected] :
       {std::pair("max.f32", 0x41300000U), std::pair("min.f32", 0xC1A00000U),
        std::pair("max.abs.f32", 0x41A00000U),
        std::pair("min.NaN.f32", 0x7FFFFFFFU)}) {
    std::string body = values + form + " %r1, %r2, -1;";
    EXPECT_EQ(computeWord("sm_100a", body), expected) << form;
    expectReport(getWarpKernel("sm_90a", body), "error: .*requires sm_100");
  }
  for (const char *form : {"add.f32", "max.abs.s32", "inc.u32"})
    expectReport(getWarpKernel("sm_100a", values + form + " %r1, %r2, -1;"),
                 "error: .*not defined for the type");
}

TEST(Target, MatchComparesAll64Bits) {
  EXPECT_EQ(computeWord("sm_80", R"(and.b32 %r2, %t, 1; mov.b64 %d0, {7, %r2};
    match.any.sync.b64 %r1, %d0, -1;)"),
            0x55555555U);
}

TEST(Target, AdaMultipliesEveryFp8Combination) {
  // 0x38 is 1 in e4m3 and 0.5 in e5m2; 0x44 is 3 and 4.
  for (auto [types, product] :
       {std::pair("e4m3.e4m3", 3.0F), std::pair("e4m3.e5m2", 4.0F),
        std::pair("e5m2.e4m3", 1.5F), std::pair("e5m2.e5m2", 2.0F)}) {
    std::string mma = formatFp8Mma(types, {0x38383838, 0x38383838},
                                   {0x44444444, 0x44444444}, 1);
    EXPECT_EQ(computeFloat("sm_89", mma), 1 + 32 * product) << types;
    expectReport(getWarpKernel("sm_86", mma), "error: .*requires sm_89");
  }
}

TEST(Target, AdaAccumulatesFp8With13FractionBits) {
  constexpr uint32_t kOnes = 0x38383838;
  auto addOnes = [&](const char *target, float accumulator) {
    return computeFloat(target, formatFp8Mma("e4m3.e4m3", {kOnes, kOnes},
                                             {kOnes, kOnes}, accumulator));
  };
  EXPECT_EQ(addOnes("sm_89", 8192), 8192 + 32);
  EXPECT_EQ(addOnes("sm_89", 16384), 16384);
  EXPECT_EQ(addOnes("sm_90a", 16384), 16384 + 32);
  // One group has 16 products of 1, and the other 4 of 256 * 64. The small
  // products survive only if their group is accumulated first.
  EXPECT_EQ(computeFloat("sm_89", formatFp8Mma("e4m3.e4m3", {kOnes, 0x78},
                                               {kOnes, 0x68}, 0)),
            65536 + 16);
  EXPECT_EQ(computeFloat("sm_89", formatFp8Mma("e4m3.e4m3", {0x78, kOnes},
                                               {0x68, kOnes}, 0)),
            65536);
}

TEST(Target, AdaConvertsFp8Pairs) {
  // The operands are 1000 and -1.5; e4m3 saturates at 448.
  for (auto [type, codes, halves] :
       {std::tuple("e4m3x2", 0x7EBCU, 0x5F00BE00U),
        std::tuple("e5m2x2", 0x64BEU, 0x6400BE00U)}) {
    for (const char *source : {"f32 %h, 1000.0, -1.5;", "f16x2 %h, %r2;"}) {
      std::string convert = std::format(
          "mov.b32 %r2, 0x63D0BE00; cvt.rn.satfinite.{}.{}", type, source);
      EXPECT_EQ(computeWord("sm_89", convert + "cvt.u32.u16 %r1, %h;"), codes);
      EXPECT_EQ(computeWord("sm_89", std::format("{} cvt.rn.f16x2.{} %r1, %h;",
                                                 convert, type)),
                halves);
      expectReport(getWarpKernel("sm_86", convert), "error: .*requires sm_89");
    }
  }
}

} // namespace tilecore::sim
