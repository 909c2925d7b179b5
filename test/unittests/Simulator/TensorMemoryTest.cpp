//===- TensorMemoryTest.cpp - The checks of tcgen05 -----------------------===//

#include "Kernels.h"

namespace tilecore::sim {

/// D = 1 + A B for matrices of ones, with M = 128 in each block and N = 16.
static TestKernel getMmaKernel(uint32_t blocks = 1) {
  TestKernel kernel = makePtxKernel(R"(
    @%w0 tcgen05.alloc.GROUP.sync.aligned.shared::cta.b32 [%smem + 1032], 32;
    @%t0 mbarrier.init.shared.b64 [%smem + 1024], 1; st.shared.u32 [%slot], 0x3C003C00;
    fence.mbarrier_init.release.cluster; fence.proxy.async; bar.sync 0;
    ld.shared.u32 %r20, [%smem + 1032]; mad.lo.u32 %r21, %w, 0x200000, %r20;
    mov.b32 %r0, 0f3F800000;
    tcgen05.st.sync.aligned.32x32b.x16.b32 [%r21], {%r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0, %r0}; // #fill
    tcgen05.wait::st.sync.aligned; // #stored
    tcgen05.fence::before_thread_sync; // #before
    barrier.cluster.arrive; barrier.cluster.wait;
    tcgen05.fence::after_thread_sync; // #after
    bfe.u32 %r5, %smem, 4, 14; cvt.u64.u32 %d0, %r5; or.b64 %d0, %d0, 0x400000000000;
    setp.eq.and.u32 %p, %rank, 0, %t0; mov.b32 %r6, DESCRIPTOR; mov.b16 %h, MASK;
    @%p tcgen05.mma.GROUP.kind::f16 [%r20], %d0, %d0, %r6, 1;
    NEXT: @%p tcgen05.commit.GROUP.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%smem + 1024], %h; // #commit
    SPIN: mbarrier.try_wait.parity.shared.b64 %p, [%smem + 1024], 0; @!%p bra SPIN; // #done
    tcgen05.fence::after_thread_sync; // #ready
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r1}, [%r21 + 15]; st.global.u32 [%result], %r1;
    tcgen05.wait::ld.sync.aligned; // #loaded
    barrier.cluster.arrive.relaxed; barrier.cluster.wait; // #last
    @%w0 tcgen05.dealloc.GROUP.sync.aligned.b32 %r20, 32; // #free
  )",
                                    128, blocks, "sm_100a");
  while (kernel.text.find("GROUP") != std::string::npos)
    kernel =
        kernel.replaceText("GROUP", "cta_group::" + std::to_string(blocks));
  return kernel
      .replaceText("DESCRIPTOR", blocks == 1 ? "0x08040010" : "0x10040010")
      .replaceText("MASK", blocks == 1 ? "1" : "3");
}

TEST(TensorMemory, Multiplies) {
  for (uint32_t blocks : {1, 2}) {
    expectNoReport(getMmaKernel(blocks).enableStrictMode());
    RunResult runResult = getMmaKernel(blocks).run();
    EXPECT_EQ(runResult.out[128 * blocks - 1], std::bit_cast<uint32_t>(17.0F));
    EXPECT_THAT(runResult.statistics,
                testing::ContainsRegex(
                    "MMA instructions: 1\n.*columns per block: 32\n"));
  }
}

TEST(TensorMemory, PeerWaitsForEachCommit) {
  // The wait for the second commit does not imply the arrival of the first.
  TestKernel kernel =
      getMmaKernel(2)
          .replaceText("@%t0 mbarrier.init",
                       "@%t0 mbarrier.init.shared.b64 [%smem + 1040], 1; "
                       "@%t0 mbarrier.init")
          .replaceText("NEXT:", R"(
    @%p tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%smem + 1040], %h;)")
          .replaceText("// #done", R"(
    TAIL: mbarrier.try_wait.parity.shared.b64 %p, [%smem + 1040], 0; @!%p bra TAIL; // #tail)");
  expectNoReport(kernel.enableStrictMode());
  expectStrictReport(kernel.removeLines("tail"), "^exit: .*tcgen05.commit");
}

TEST(TensorMemory, ScalesAndMasksTheAccumulator) {
  RunResult runResult =
      getMmaKernel().replaceText("%r6, 1;", "%r6, {2, 0, 0, 0}, 1, 1;").run();
  EXPECT_EQ(runResult.out[0], std::bit_cast<uint32_t>(16.5F));
  EXPECT_EQ(runResult.out[1], std::bit_cast<uint32_t>(1.0F));
}

TEST(TensorMemory, MissingWaits) {
  expectReport(getMmaKernel().removeLines("stored"),
               "^race: .*tensor memory.*pending.*tcgen05.st.*tcgen05.mma");
  expectReport(getMmaKernel().removeLines("done"),
               "^race: .*pending.*tcgen05.mma");
  expectReport(getMmaKernel().removeLines("commit"), "^deadlock: ");
  expectStrictReport(getMmaKernel().removeLines("loaded"),
                     "^race: .*pending.*tcgen05.ld.*dealloc");
  expectReport(getMmaKernel().removeLines("loaded").replaceText(
                   "[%result], %r1", "[%result], 0"),
               "^race: .*pending.*tcgen05.ld.*dealloc");
  expectReport(getMmaKernel().removeLines("fill"),
               "^uninitialised: .*lane 0, column 0");
}

TEST(TensorMemory, MissingFences) {
  expectStrictReport(getMmaKernel().removeLines("before"),
                     "^fence: .*before_thread_sync");
  expectStrictReport(getMmaKernel().removeLines("after"),
                     "^fence: .*after_thread_sync");
  expectStrictReport(getMmaKernel().removeLines("ready"),
                     "^fence: .*after_thread_sync");
}

TEST(TensorMemory, CopyAfterMmaRacesOnlyInStrictMode) {
  expectStrictReport(
      getMmaKernel().replaceText(
          "NEXT:", "@%p tcgen05.cp.cta_group::1.32x128b.warpx4 [%r20], %d0;"),
      "^race: .*tcgen05.mma.*tcgen05.cp");
}

TEST(TensorMemory, OverwritingOperandANeedsNoWaitInTheSameWarp) {
  std::string mma = "@%p tcgen05.mma.cta_group::1.kind::f16 ";
  std::string read = mma + "[%r20 + 16], [%r20], %d0, %r6, 0;";
  std::string overwrite = mma + "[%r20], %d0, %d0, %r6, ";
  expectNoReport(getMmaKernel()
                     .replaceText(overwrite, read + overwrite)
                     .enableStrictMode());
  expectStrictReport(getMmaKernel().replaceText("NEXT:", read),
                     "^race: .*pending.*write.*tcgen05.mma.*read.*tcgen05.mma");
}

/// Row i of A and of B holds i + 64 * rank, and each thread saves column 7.
static TestKernel getLayoutKernel(uint32_t blocks) {
  return getMmaKernel(blocks)
      .replaceText("st.shared.u32 [%slot], 0x3C003C00;", R"(
    mad.lo.u32 %r2, %rank, 64, %t; cvt.rn.f16.u32 %h, %r2; mov.b32 %r2, {%h, %h};
    mad.lo.u32 %r3, %t, 16, %smem; setp.lt.u32 %p, %t, 64;
    @%p st.shared.v4.u32 [%r3], {%r2, %r2, %r2, %r2};)")
      .replaceText("0x400000000000", "0x400800000000")
      .replaceText(blocks == 1 ? "0x0804" : "0x1004",
                   blocks == 1 ? "0x0404" : "0x0804")
      .replaceText("+ 15]", "+ 7]");
}

// Layout F of PTX: 16 rows in each warp's lanes, from lane 0 or 16.
TEST(TensorMemory, LayoutOf64Rows) {
  for (unsigned half : {0, 1}) {
    RunResult result =
        getLayoutKernel(1)
            .replaceText("f16 [%r20]",
                         half ? "f16 [%r20 + 0x100000]" : "f16 [%r20]")
            .enableStrictMode()
            .run();
    ASSERT_EQ(result.report, "");
    for (unsigned lane = 0; lane < 128; ++lane) {
      unsigned row = lane / 16 % 2 == half ? lane / 32 * 16 + lane % 16 : 0;
      EXPECT_EQ(std::bit_cast<float>(result.out[lane]), 1 + 16 * row * 7);
    }
  }
}

// Layout B: 64 rows in each block, with the upper half of N from lane 64.
TEST(TensorMemory, LayoutOf64RowsInEachBlockOfAPair) {
  RunResult result = getLayoutKernel(2).enableStrictMode().run();
  ASSERT_EQ(result.report, "");
  for (unsigned thread = 0; thread < 256; ++thread) {
    unsigned row = thread / 128 * 64 + thread % 64;
    unsigned b = thread / 64 % 2 * 64 + 7;
    EXPECT_EQ(std::bit_cast<float>(result.out[thread]), 1 + 16 * row * b);
  }
}

/// Stores `values` in four columns, and saves the reduction `form` of them.
static TestKernel getReductionKernel(const std::string &form,
                                     const std::string &values,
                                     const char *target = "sm_103a") {
  return makePtxKernel(R"(
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%smem], 32; ld.shared.u32 %r20, [%smem];
    tcgen05.st.sync.aligned.32x32b.x4.b32 [%r20], {)" +
                           values + R"(}; tcgen05.wait::st.sync.aligned;
    tcgen05.ld.red.sync.aligned.32x32b.x4.)" +
                           form + R"( {%r1, %r2, %r3, %r4}, %r5, [%r20];
    st.global.u32 [%result], %r5;
    tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r20, 32;)",
                       32, 1, target);
}

// Threads 16 to 31 access lanes 0 to 15 too, at the given column offset.
TEST(TensorMemory, StoreOfTwoHalves) {
  RunResult result = makePtxKernel(R"(
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%smem], 32; ld.shared.u32 %r20, [%smem];
    add.u32 %r1, %t, 100; add.u32 %r2, %t, 200;
    tcgen05.st.sync.aligned.16x32bx2.x1.b32 [%r20], 1, {%r1};
    tcgen05.st.sync.aligned.16x32bx2.x1.b32 [%r20 + 0x100000], 1, {%r2}; tcgen05.wait::st.sync.aligned;
    tcgen05.ld.sync.aligned.32x32b.x2.b32 {%r3, %r4}, [%r20]; tcgen05.wait::ld.sync.aligned;
    st.global.u32 [%result], %r3; st.global.u32 [%result + 128], %r4;
    tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r20, 32;)",
                                   32, 1, "sm_100a")
                         .run();
  ASSERT_EQ(result.report, "");
  for (unsigned column = 0; column < 2; ++column)
    for (unsigned lane = 0; lane < 32; ++lane)
      EXPECT_EQ(result.out[32 * column + lane],
                100 * (1 + lane / 16) + 16 * column + lane % 16);
}

TEST(TensorMemory, LoadWithReduction) {
  // NaN, -4, 2 and -1.
  const char *floats = "0xFFC00001, 0xC0800000, 0x40000000, 0xBF800000";
  const char *integers = "5, -7, %t, 2";
  for (auto [form, values, expected] :
       {std::tuple("max.f32", floats, 0x40000000U),
        std::tuple("min.f32", floats, 0xC0800000U),
        std::tuple("max.abs.f32", floats, 0x40800000U),
        std::tuple("min.abs.f32", floats, 0x3F800000U),
        std::tuple("max.NaN.f32", floats, 0x7FFFFFFFU),
        std::tuple("max.s32", integers, 9U),
        std::tuple("min.s32", integers, -7U),
        std::tuple("max.u32", integers, -7U),
        std::tuple("min.u32", integers, 2U)}) {
    RunResult result = getReductionKernel(form, values).run();
    EXPECT_EQ(result.report, "") << form;
    EXPECT_EQ(result.out[9], expected) << form;
  }
  // Threads 16 to 31 reduce the second pair of columns of lanes 0 to 15.
  RunResult halves =
      getReductionKernel("max.s32", integers)
          .replaceText("32x32b.x4.max", "16x32bx2.x2.max")
          .replaceText(", %r3, %r4}, %r5, [%r20]", "}, %r5, [%r20], 2")
          .run();
  EXPECT_EQ(halves.out[9], 5U);
  EXPECT_EQ(halves.out[16 + 9], 9U);
  expectReport(getReductionKernel("max.f32", floats, "sm_100a"),
               "error: .*requires sm_101");
  expectReport(getReductionKernel("max.abs.s32", integers), "error: .*abs");
  expectReport(getReductionKernel("max.f32", floats)
                   .replaceText("32x32b.x4.max", "16x64b.x4.max"),
               "error: .*requires the shape");
}

TEST(TensorMemory, CtaPairDeallocatesCollectively) {
  expectReport(getMmaKernel(2).replaceText(
                   "barrier.cluster.arrive.relaxed; barrier.cluster.wait;",
                   "bar.sync 0;"),
               "^(race|out-of-bounds): .*tensor memory");
  expectReport(getMmaKernel(2).replaceText(
                   "@%w0 tcgen05.dealloc",
                   "setp.eq.and.u32 %p, %rank, 0, %w0; @%p tcgen05.dealloc"),
               "^leak: ");
  // The hang of PTX 9.7.16.5, table 48.
  expectReport(getMmaKernel(2).replaceText("@%w0 tcgen05.dealloc", R"(
    setp.eq.and.u32 %p, %rank, 0, %w0; @%p tcgen05.dealloc.cta_group::2.sync.aligned.b32 %r20, 32;
    barrier.cluster.arrive; barrier.cluster.wait;
    setp.eq.and.u32 %p, %rank, 1, %w0; @%p tcgen05.dealloc)"),
               "^deadlock: .*its peer's tcgen05.dealloc");
}

TEST(TensorMemory, Addresses) {
  expectReport(getMmaKernel().replaceText("%w, 0x200000", "%w, 0"),
               "^lanes: the warp can access only lanes");
  expectReport(getMmaKernel().replaceText("+ 15]", "+ 32]"),
               "^out-of-bounds: .*column 32");
  expectReport(
      getMmaKernel().replaceText("f16 [%r20]", "f16 [%r20 + 0x100000]"),
      "^misaligned: .*starts at lane 16");
}

TEST(TensorMemory, Allocation) {
  expectReport(getMmaKernel().removeLines("free"),
               "^leak: .*32 columns.*tcgen05.alloc");
  expectReport(getMmaKernel().replaceText("], 32;", "], 48;"),
               "^allocation: .*but is 48");
  expectReport(getMmaKernel().replaceText("%r20, 32;", "%r20, 64;"),
               "^allocation: no allocation of 64");
  std::string allocate =
      "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%smem], ";
  auto allocateTwice = [&](const std::string &first, const char *second) {
    return makePtxKernel(first + ";" + allocate + second + ";", 32, 1,
                         "sm_100a");
  };
  expectReport(allocateTwice(allocate + "32", "64"),
               "^allocation: .*is 64 after 32");
  expectReport(allocateTwice(allocate + "512", "32"),
               "^deadlock: .*32 free columns");
  expectReport(
      allocateTwice("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned",
                    "32"),
      "^allocation: .*relinquished");
  expectReport(
      getMmaKernel().replaceText("mma.cta_group::1", "mma.cta_group::2"),
      "error: .*same .cta_group");
}

TEST(TensorMemory, IllegalDescriptors) {
  for (auto [bits, rule] :
       {std::pair("0", "bits 46 to 48"), std::pair("-1", "bits 46 to 48"),
        std::pair("0x6000400000000000", "swizzle mode"),
        std::pair("0x0020400000000000", "bits 53 to 60")})
    expectReport(getMmaKernel().replaceText("0x400000000000", bits),
                 std::string("^descriptor: .*") + rule);
  for (auto [bits, rule] :
       {std::pair("0x06040010", "M is 96"), std::pair("0x08000010", "N is 0"),
        std::pair("0x08040090", "types of A and B"),
        std::pair("0x08040480", "type of D"),
        std::pair("0x08040018", "saturate"), std::pair("-1", "reserved")})
    expectReport(getMmaKernel().replaceText("0x08040010", bits),
                 std::string("^descriptor: .*") + rule);
}

TEST(TensorMemory, ScalesMustBeReplicated) {
  TestKernel kernel =
      getMmaKernel()
          .replaceText(
              "tcgen05.wait::st",
              "add.u32 %r7, 127, 0; tcgen05.st.sync.aligned.32x32b.x4.b32 "
              "[%r21 + 16], {%r7, %r7, %r7, %r7}; tcgen05.wait::st")
          .replaceText("kind::f16", "kind::mxf8f6f4.block_scale")
          .replaceText("%r6, 1;", "%r6, [%r20 + 16], [%r20 + 16], 1;")
          .replaceText("0x08040010", "0x08840000");
  // Every other byte is 1.5 in e4m3.
  EXPECT_EQ(kernel.run().out[0], std::bit_cast<uint32_t>(1 + 16 * 2.25F));
  expectStrictReport(kernel.replaceText("16], 1;", "0x40000010], 1;"),
                     "^out-of-bounds: lanes 16384");
  expectReport(kernel.replaceText("127, 0", "127, %w"),
               "^replication: the scales of B");
}

/// Each CTA of a pair loads an atom of scale factors, and signals the even CTA.
static TestKernel getScaledPairKernel() {
  return getMmaKernel(2)
      .replaceText("st.shared.u32 [%slot]", R"(
    @%t0 mbarrier.init.shared.b64 [%smem + 1040], 1; @%t0 mbarrier.init.shared.b64 [%smem + 1048], 2;
    st.global.u32 [%result], 0x80808080; st.shared.u32 [%slot])")
      .replaceText("@%p tcgen05.mma.cta_group::2.kind::f16", R"(
    @!%t0 bra MULTIPLY; mbarrier.arrive.expect_tx.shared.b64 _, [%smem + 1040], 512;
    cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%smem + 2048], [%result], 512, [%smem + 1040];
    WAIT_LOAD: mbarrier.try_wait.parity.shared.b64 %p, [%smem + 1040], 0; @!%p bra WAIT_LOAD; // #loadComplete
    and.b32 %r8, %smem, 0xFEFFFFFF; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r8 + 1048];
    setp.eq.u32 %p, %rank, 0; @!%p bra MULTIPLY;
    BOTH: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p, [%smem + 1048], 0; @!%p bra BOTH; // #both
    add.u64 %d1, %d0, 0x800000080; tcgen05.cp.cta_group::2.32x128b.warpx4 [%r20 + 16], %d1; // #copy
    MULTIPLY: setp.eq.and.u32 %p, %rank, 0, %t0;
    @%p tcgen05.mma.cta_group::2.kind::mxf8f6f4.block_scale)")
      .replaceText("%r6, 1;", "%r6, [%r20 + 16], [%r20 + 16], 1;")
      .replaceText("0x10040010", "0x10840000");
}

TEST(TensorMemory, ScaleLoadsMustCompleteInBothBlocks) {
  expectNoReport(getScaledPairKernel().enableStrictMode());
  EXPECT_EQ(getScaledPairKernel().run().out[255],
            std::bit_cast<uint32_t>(1 + 4 * 16 * 2.25F));
  expectReport(getScaledPairKernel().removeLines("loadComplete"),
               "^race: .*pending.*cp.async.bulk.*tcgen05.cp");
  expectReport(
      getScaledPairKernel().removeLines("both"),
      "^(race|uninitialised): .*shared memory of block .1,0,0..*tcgen05.cp");
  expectReport(getScaledPairKernel().removeLines("copy"),
               "^uninitialised: .*column 16");
}

TEST(TensorMemory, PairsMmaNeedsClusterScopeForThePeersWrites) {
  for (std::string write :
       {"st.shared.u32 [%slot], 0;",
        "cp.async.ca.shared.global [%slot], [%in], 4, 0; cp.async.wait_all;"}) {
    // Each block zeroes its operands, and one thread signals the even block.
    TestKernel kernel =
        getMmaKernel(2)
            .replaceText("st.shared.u32 [%slot], 0x3C003C00;",
                         "@%t0 mbarrier.init.shared.b64 [%smem + 1040], 2;")
            .replaceText("@%p tcgen05.mma", write + R"(
    fence.proxy.async; bar.sync 0; mapa.shared::cluster.u32 %r8, %smem, 0;
    @%t0 mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r8 + 1040];
    @!%p bra NEXT;
    FULL: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 %p, [%smem + 1040], 0; @!%p bra FULL;
    tcgen05.mma)");
    expectNoReport(kernel.enableStrictMode());
    EXPECT_EQ(kernel.run().out[255], std::bit_cast<uint32_t>(1.0F));
    std::string expected =
        "^race: .*shared memory of block .1,0,0.*cluster scope.*tcgen05.mma";
    expectReport(kernel.replaceText("arrive.release.cluster", "arrive"),
                 expected);
    expectReport(kernel.replaceText("acquire.cluster", "acquire.cta"),
                 expected);
    expectNoReport(
        kernel
            .replaceText("@%t0 mbarrier.arrive.release",
                         "fence.acq_rel.cluster; @%t0 mbarrier.arrive.relaxed")
            .enableStrictMode());
  }
}

TEST(TensorMemory, PeerMustOutliveThePairsMma) {
  // The odd CTA exits without waiting.
  expectReport(getMmaKernel(2).replaceText(
                   "NEXT:", "setp.eq.u32 %t0, %rank, 1; @%t0 ret;"),
               "^leak: block .1,0,0. exits");
  expectReport(
      getMmaKernel(2)
          .removeLines("last")
          .replaceText("NEXT:", "setp.eq.u32 %t0, %rank, 1; @%t0 bra FREE;")
          .replaceText("@%w0 tcgen05.dealloc", "FREE: @%w0 tcgen05.dealloc"),
      "^(race|out-of-bounds): .*tensor memory");
}

} // namespace tilecore::sim
