//===- AsyncTest.cpp - Asynchronous copies and wgmma ----------------------===//

#include "Kernels.h"

namespace tilecore::sim {

TEST(AsyncCopy, RequiresWaitGroup) {
  TestKernel kernel = makePtxKernel(R"(
    mad.wide.u32 %d0, %t, 4, %in; cp.async.ca.shared.global [%slot], [%d0], 4;
    cp.async.commit_group; // #commit
    cp.async.ca.shared.global [%slot + 256], [%d0], 4, 0; cp.async.commit_group;
    cp.async.wait_group 1;
    ld.shared.u32 %r0, [%slot]; st.global.u32 [%result], %r0;)");
  expectNoReport(kernel);
  EXPECT_EQ(kernel.run().out[37], 37U);
  expectReport(kernel.removeLines("commit"),
               "^race: .*pending.*asynchronous write.*cp.async");
  expectReport(kernel.replaceText("wait_group 1", "wait_group 2"),
               "^race: .*pending");
}

TEST(AsyncCopy, ArrivesOnAnMbarrier) {
  TestKernel kernel = makePtxKernel(R"(
    @%t0 mbarrier.init.shared.b64 [%smem + 512], 32; bar.sync 0;
    @%w0 cp.async.ca.shared.global [%slot], [%in], 4;
    @%w0 cp.async.mbarrier.arrive.noinc.shared.b64 [%smem + 512];
    SPIN: mbarrier.try_wait.parity.shared.b64 %p, [%smem + 512], 0; @!%p bra SPIN;
    ld.shared.u32 %r0, [%smem];)");
  expectNoReport(kernel.enableStrictMode());
  expectReport(kernel.replaceText("cp.async.mbarrier.arrive.noinc.shared.b64",
                                  "mbarrier.arrive.shared.b64 _,"),
               "^race: .*pending");
}

/// Block 0 twice multicasts 256 bytes into one slot of both blocks, and each
/// consumer warp releases the slot.
static TestKernel getRingKernel() {
  return makePtxKernel(R"(
    add.u32 %r1, %smem, 1024; mapa.shared::cluster.u32 %r2, %r1, 0; mov.b16 %h, 3;
    @%t0 mbarrier.init.shared.b64 [%r1], 1; @%t0 mbarrier.init.shared.b64 [%r1 + 8], 2;
    fence.mbarrier_init.release.cluster; // #init
    barrier.cluster.arrive.relaxed; barrier.cluster.wait; // #start
    mov.u32 %r3, 0; @%w0 bra PRODUCER;
    CONSUME: setp.eq.u32 %p, %t, 32; @%p mbarrier.arrive.expect_tx.shared.b64 _, [%r1], 256;
    FULL: mbarrier.try_wait.parity.shared.b64 %p, [%r1], %r3; @!%p bra FULL; // #full
    ld.shared.u32 %r4, [%slot]; st.global.u32 [%result], %r4;
    fence.proxy.async; // #proxy
    bar.warp.sync -1; // #lanes
    elect.sync _|%p, -1; @%p mbarrier.arrive.shared::cluster.b64 _, [%r2 + 8];
    add.u32 %r3, %r3, 1; setp.lt.u32 %p, %r3, 2; @%p bra CONSUME; ret;
    PRODUCER: setp.eq.and.u32 %p, %rank, 0, %t0; @!%p ret;
    PRODUCE: mad.wide.u32 %d0, %r3, 256, %in;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%smem], [%d0], 256, [%r1], %h;
    EMPTY: mbarrier.try_wait.parity.shared.b64 %p, [%r1 + 8], %r3; @!%p bra EMPTY; // #empty
    add.u32 %r3, %r3, 1; setp.lt.u32 %p, %r3, 2; @%p bra PRODUCE;)",
                       64, 2);
}

TEST(BulkCopy, Ring) {
  expectNoReport(getRingKernel().enableStrictMode());
  EXPECT_EQ(getRingKernel().run().out[64 + 33], 64U + 33);
  expectReport(getRingKernel().removeLines("full"), "^(race|uninitialised): ");
  expectReport(getRingKernel().removeLines("empty"), "^race: ");
  expectReport(getRingKernel().removeLines("start"),
               "^(race|uninitialised): .*mbarrier");
  expectReport(getRingKernel().replaceText("[%r1], 256;", "[%r1], 272;"),
               "^deadlock: .*tx-count of 16 bytes");
  expectStrictReport(getRingKernel().removeLines("init"),
                     "^fence: .*fence.mbarrier_init");
  expectStrictReport(getRingKernel().removeLines("lanes"), "^race: ");
}

TEST(BulkCopy, OverwriteNeedsAProxyFenceAfterReads) {
  expectStrictReport(getRingKernel().removeLines("proxy"),
                     "^fence: .*fence.proxy.async.*ld.shared.*cp.async.bulk");
}

TEST(BulkCopy, OverwritesAfterARelaxedBarrier) {
  expectStrictReport(
      getRingKernel().replaceText("mov.b16 %h, 3;",
                                  "mov.b16 %h, 3; setp.eq.and.u32 %p, %rank, "
                                  "1, %t0; @%p st.shared.u32 [%smem], 0;"),
      "^race: .*release or an acquire");
}

TEST(BulkCopy, PhaseCompletesWithAPendingCopy) {
  TestKernel kernel = makePtxKernel(R"(
    mbarrier.init.shared.b64 [%smem + 512], 1;
    cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%smem], [%in], 16, [%smem + 512];
    mbarrier.arrive.shared.b64 _, [%smem + 512];)",
                                    1);
  EXPECT_THAT(kernel.run().report,
              testing::ContainsRegex("^race: .*expect-tx has too few bytes"));
}

TEST(BulkCopy, WritesAcrossBlocksNeedClusterScope) {
  TestKernel kernel = makePtxKernel(R"(
    mbarrier.init.shared.b64 [%smem], 1; barrier.cluster.arrive; barrier.cluster.wait;
    xor.b32 %r0, %rank, 1; mapa.shared::cluster.u32 %r0, %smem, %r0;
    st.shared::cluster.u32 [%r0 + 8], 1; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r0];
    SPIN: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p, [%smem], 0; @!%p bra SPIN;
    ld.shared.u32 %r1, [%smem + 8];)",
                                    1, 2);
  expectNoReport(kernel.enableStrictMode());
  for (const char *scope : {".release.cluster", ".acquire.cluster"}) {
    expectReport(kernel.replaceText(scope, ""), "^race: .*cluster scope");
    expectStrictReport(
        kernel.replaceText(scope, "").replaceText(
            "ld.shared.u32 %r1, [%smem + 8]", "st.shared.u32 [%smem + 8], 2"),
        "^race: .*cluster scope");
  }
}

TEST(BulkCopy, Store) {
  TestKernel kernel = makePtxKernel(R"(
    st.shared.u32 [%slot], %t;
    fence.proxy.async; // #proxy
    bar.sync 0;
    @%t0 cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 256;
    @%t0 cp.async.bulk.commit_group;
    @%t0 cp.async.bulk.wait_group.read 0; // #wait
    bar.sync 0; st.shared.u32 [%slot], 99; // #reuse
  )");
  expectNoReport(kernel.enableStrictMode());
  EXPECT_EQ(kernel.run().out[63], 63U);
  expectReport(kernel.removeLines("proxy"),
               "^fence: .*fence.proxy.async.*st.shared.*cp.async.bulk");
  expectReport(kernel.removeLines("wait"), "^race: .*pending");
  expectReport(kernel.replaceText("@%t0 cp.async.bulk.commit",
                                  "@!%t0 cp.async.bulk.commit"),
               "^race: .*pending");
  expectReport(kernel.removeLines("wait").removeLines("reuse"),
               "^pending: .*exits");
}

static TestKernel getTensorLoadKernel() {
  TestKernel kernel =
      makePtxKernel(R"(
    mov.u64 %d0, map; cvta.param.u64 %d0, %d0; mbarrier.init.shared.b64 [%smem + 4096], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [%smem + 4096], 128;
    cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes
        [%smem], [%d0, {8, 5, 0, 64, 2}], [%smem + 4096];
    SPIN: mbarrier.try_wait.parity.shared.b64 %p, [%smem + 4096], 0; @!%p bra SPIN;
    cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 128;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
                    1, 1, "sm_100a")
          .replaceText(".u64 out", ".u64 out, .param .align 64 .b8 map[128]");
  kernel.map = {.dataType = 2,
                .rank = 2,
                .sizes = {64, 64},
                .strides = {256},
                .box = {8, 1}};
  return kernel;
}

TEST(TensorCopy, GathersRows) {
  std::vector<uint32_t> out = getTensorLoadKernel().run().out;
  EXPECT_THAT((std::array{out[1], out[8], out[16], out[31]}),
              testing::ElementsAre(329, 8, 0, 143));
}

TEST(TensorCopy, ScattersRows) {
  // Rows 5, 0, 64 and 2 go to rows 1, 70, 3 and 4; 64 and 70 are out of bounds.
  TestKernel kernel = getTensorLoadKernel().replaceText(
      "cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 128;", R"(
    cp.async.bulk.tensor.2d.global.shared::cta.tile::scatter4.bulk_group [%d0, {0, 1, 70, 3, 4}], [%smem];
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
    ld.global.u32 %r0, [%in + 260]; ld.global.u32 %r1, [%in + 768];
    ld.global.u32 %r2, [%in + 1052]; ld.global.u32 %r3, [%in + 1056];
    st.global.v4.u32 [%out], {%r0, %r1, %r2, %r3};)");
  expectNoReport(kernel);
  EXPECT_THAT(std::span(kernel.run().out.data(), 4),
              testing::ElementsAre(329, 0, 143, 264));
  expectReport(kernel.replaceText("sm_100a", "sm_90a"),
               "error: .*requires sm_100");
}

TEST(TensorCopy, GatherSwizzlesByAddress) {
  // The second instruction fills rows 4 to 7 of a 128-byte swizzle pattern.
  TestKernel kernel = getTensorLoadKernel()
                          .replaceText("4096], 128;", R"(4096], 1024;
    cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes
        [%smem + 512], [%d0, {40, 7, -1, 7, 63}], [%smem + 4096];)")
                          .replaceText("{8,", "{40,")
                          .replaceText("[%smem], 128;", "[%smem], 1024;");
  kernel.map->box[0] = 32;
  kernel.map->swizzle = 3;
  constexpr std::array kRows{5U, 0U, 64U, 2U, 7U, ~0U, 7U, 63U};
  std::vector<uint32_t> expected(256);
  for (uint32_t row = 0; row < kRows.size(); ++row)
    for (uint32_t column = 0; kRows[row] < 64 && 40 + column < 64; ++column)
      expected[32 * row + (column ^ 4 * row)] = 64 * kRows[row] + 40 + column;
  expectNoReport(kernel);
  EXPECT_THAT(std::span(kernel.run().out.data(), expected.size()),
              testing::ElementsAreArray(expected));
}

TEST(TensorCopy, GatherFaults) {
  TestKernel kernel = getTensorLoadKernel();
  expectNoReport(kernel.replaceText("sm_100a", "sm_103a"));
  expectReport(kernel.replaceText("4096], 128", "4096], 160"),
               "^deadlock: .*tx-count of 32 bytes");
  expectReport(kernel.replaceText("SPIN:", "ld.shared.u32 %r0, [%smem + 96]; "
                                           "SPIN:"),
               "^race: .*pending.*gather4");
  expectReport(kernel.replaceText("gather4", "scatter4"),
               "error: .*scatter4 requires a store");
  expectReport(kernel.replaceText(", 64, 2}", "}"),
               "error: .*expected 5 coordinates, but found 3");
  TestKernel portable = kernel.replaceText(".target sm_100a", ".target sm_100");
  expectNoReport(portable);
  expectReport(portable.replaceText("shared::cta", "shared::cluster"),
               "error: .*only gather4 to .shared::cta");
  kernel.map->box[1] = 4;
  expectReport(kernel, "^descriptor: .*box size 1 must be 1");
}

TEST(TensorCopy, ScatterFaults) {
  TestKernel kernel = getTensorLoadKernel().replaceText(
      "cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 128;",
      "cp.async.bulk.tensor.2d.global.shared::cta.tile::scatter4.bulk_group "
      "[%d0, {0, 1, 2147483647, 3, 4}], [%smem];");
  expectNoReport(kernel);
  expectReport(kernel.replaceText("2147483647", "-1"),
               "^out-of-bounds: .*negative coordinate -1");
  expectReport(kernel.replaceText("2147483647", "1"),
               "^race: .*scatter4.*scatter4");
  expectReport(kernel.replaceText("cp.async.bulk.commit_group;",
                                  "st.shared.u32 [%smem + 96], 0;"),
               "^race: .*pending.*scatter4");
  expectReport(kernel.replaceText("scatter4", "gather4"),
               "error: .*gather4 requires a load");
  expectReport(kernel.replaceText(".target sm_100a", ".target sm_100"),
               "error: .*only gather4 to .shared::cta");
}

TEST(TensorCopy, RoundsTf32OnLoad) {
  TestKernel kernel = getTensorLoadKernel()
                          .replaceText("{8, 5, 0, 64, 2}", "{0, 0, 0, 0, 0}")
                          .replaceText("mov.u64 %d0, map;", R"(
    st.global.v2.u32 [%in], {0x3F801001, 0xBF800FFF}; fence.proxy.async; mov.u64 %d0, map;)");
  // CU_TENSOR_MAP_DATA_TYPE_FLOAT32 and TFLOAT32.
  kernel.map->dataType = 7;
  EXPECT_THAT(std::span(kernel.run().out.data(), 2),
              testing::ElementsAre(0x3F801001, 0xBF800FFF));
  kernel.map->dataType = 11;
  EXPECT_THAT(std::span(kernel.run().out.data(), 2),
              testing::ElementsAre(0x3F802000, 0xBF800000));
}

TEST(TensorCopy, ReductionFollowsTheElementType) {
  // Adds the subnormals of row 5 to themselves.
  TestKernel kernel = getTensorLoadKernel().replaceText(
      "cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 128;", R"(
    cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%d0, {8, 5}], [%smem];
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
    ld.global.u32 %r0, [%in + 1312]; st.global.u32 [%out], %r0;)");
  // UINT32, FLOAT32 and FLOAT32_FTZ.
  for (auto [dataType, expected] :
       {std::pair(2U, 656U), std::pair(7U, 656U), std::pair(10U, 0U)}) {
    kernel.map->dataType = dataType;
    EXPECT_EQ(kernel.run().out[0], expected) << dataType;
  }
  expectReport(kernel.replaceText("cta.add", "cta.max"),
               "^descriptor: .*reduction is not defined");
}

TEST(TensorCopy, SignalsTheFirstBlockOfAPair) {
  TestKernel kernel =
      getTensorLoadKernel()
          .replaceText(
              "mbarrier.arrive.expect_tx.shared.b64 _, [%smem + 4096], 128;",
              R"(barrier.cluster.arrive; barrier.cluster.wait; and.b32 %r1, %smem, 0xFEFFFFFF;
    setp.eq.u32 %t0, %rank, 0; @%t0 mbarrier.arrive.expect_tx.shared.b64 _, [%r1 + 4096], 256;)")
          .replaceText("shared::cta.global",
                       "shared::cluster.global.cta_group::2")
          .replaceText("}], [%smem + 4096];",
                       "}], [%r1 + 4096]; @!%t0 bra END;")
          .replaceText("cp.async.bulk.commit",
                       "END: barrier.cluster.arrive; barrier.cluster.wait; "
                       "cp.async.bulk.commit");
  kernel.shape.grid[0] = kernel.shape.cluster[0] = 2;
  expectNoReport(kernel);
  expectReport(kernel.replaceText(".cta_group::2", ""),
               "^barrier: the destination is in the block of rank 1");
}

TEST(TensorCopy, IllegalUses) {
  TestKernel kernel = getTensorLoadKernel();
  expectReport(kernel.replaceText("{8,", "{9,"),
               "^misaligned: the inner coordinate");
  expectReport(kernel.replaceText("[%smem], [%d0", "[%smem + 64], [%d0"),
               "^misaligned: .*128 bytes");
  expectReport(kernel.replaceText("[%d0,", "[%in,"),
               "^descriptor: illegal tensor map");
  kernel.map->sizes[1] = 65;
  expectReport(kernel, "^out-of-bounds: ");
  kernel.map->swizzle = 1;
  kernel.map->box[0] = 16;
  expectReport(kernel, "^descriptor: .*wider than the 32-byte swizzle");
  kernel.map->strides[0] = 260;
  expectReport(kernel, "^descriptor: .*multiple of 16");
}

TEST(TensorCopy, PadsFourBitElements) {
  TestKernel kernel = getTensorLoadKernel()
                          .replaceText("::gather4", "")
                          .replaceText("{8, 5, 0, 64, 2}", "{128, 2}")
                          .replaceText("4096], 128", "4096], 64");
  kernel.map = {.dataType = 14,
                .rank = 2,
                .sizes = {256, 64},
                .strides = {256},
                .box = {128, 1}};
  expectNoReport(kernel);
  EXPECT_THAT(std::span(kernel.run().out.data(), 6),
              testing::ElementsAre(144, 145, ~0U, ~0U, 146, 147));
  expectReport(kernel.replaceText("4096], 64", "4096], 128"),
               "^deadlock: .*tx-count of 64 bytes");
  expectReport(kernel.replaceText("{128,", "{64,"),
               "^misaligned: .*multiple of 128");
  expectReport(kernel.replaceText("sm_100a", "sm_90a"),
               "^descriptor: .*sm_100");
  expectReport(
      kernel.replaceText(
          "cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 128",
          "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%d0, {0, "
          "0}], [%smem]"),
      "^descriptor: .*can only be loaded");
  kernel.map->strides[0] = 240;
  expectReport(kernel, "^descriptor: .*multiple of 32");
  kernel.map->sizes[0] = 192;
  expectReport(kernel, "^descriptor: .*a padded type requires");
}

TEST(TensorCopy, MulticastSignalsTheFirstBlockOfEachPair) {
  // Blocks 0 and 1 each load a row for the blocks of their own parity.
  TestKernel kernel = getTensorLoadKernel();
  kernel.text = kernel.text.substr(0, kernel.text.find("mbarrier.arrive")) + R"(
    fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;
    and.b32 %r1, %smem, 0xFEFFFFFF; shl.b16 %h, 5, %rank; setp.lt.u32 %p, %rank, 2;
    @%p cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
        [%smem], [%d0, {0, %rank}], [%r1 + 4096], %h;
    setp.ne.u32 %p, %r1, %smem; @%p bra END;
    mbarrier.arrive.expect_tx.shared.b64 _, [%smem + 4096], 64;
    SPIN: mbarrier.try_wait.parity.shared.b64 %p, [%smem + 4096], 0; @!%p bra SPIN; // #wait
    END: barrier.cluster.arrive; barrier.cluster.wait;
    ld.shared.u32 %r2, [%smem + 4]; st.global.u32 [%result], %r2; })";
  kernel.shape.grid[0] = kernel.shape.cluster[0] = 4;
  expectNoReport(kernel.enableStrictMode());
  EXPECT_THAT(std::span(kernel.run().out.data(), 4),
              testing::ElementsAre(1, 65, 1, 65));
  expectReport(kernel.removeLines("wait"), "^race: .*pending");
}

/// For each tile that it processes, a block stores the number of tiles that it
/// processed earlier.
static TestKernel getSchedulerKernel() {
  TestKernel kernel = makePtxKernel(R"(
    .reg .b128 response; mbarrier.init.shared.b64 [%smem + 16], 1; fence.mbarrier_init.release.cluster;
    mov.u32 %r0, %ctaid.x; mov.u32 %r1, 0; setp.eq.u32 %t0, %rank, 0;
    WORK: mad.wide.u32 %d0, %r0, 4, %in; atom.global.add.u32 %r2, [%d0], 1000;
    mad.wide.u32 %d0, %r0, 8, %out; st.global.v2.u32 [%d0], {%r2, %r1};
    AGAIN: barrier.cluster.arrive; barrier.cluster.wait;
    mbarrier.arrive.expect_tx.shared.b64 _, [%smem + 16], 16;
    @%t0 clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.multicast::cluster::all.b128 [%smem], [%smem + 16];
    SPIN: mbarrier.try_wait.parity.shared.b64 %p, [%smem + 16], %r1; @!%p bra SPIN; // #wait
    add.u32 %r1, %r1, 1; ld.shared.b128 response, [%smem];
    fence.proxy.async; // #proxy
    clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p, response;
    clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {%r0, _, _, _}, response;
    add.u32 %r0, %r0, %rank; @%p bra WORK;)",
                                    1, 2, "sm_100a");
  kernel.shape.grid[0] = 40;
  return kernel;
}

TEST(LaunchControl, ProcessesEachClusterOnce) {
  // With seed 2, try_cancel fails spuriously while clusters remain.
  for (uint64_t seed : {0, 1, 2}) {
    RunResult runResult = getSchedulerKernel().enableStrictMode().run(seed);
    ASSERT_EQ(runResult.report, "");
    unsigned started = 0;
    for (size_t tile = 0; tile < 40; ++tile) {
      EXPECT_EQ(runResult.out[2 * tile], tile);
      started += runResult.out[2 * tile + 1] == 0;
    }
    EXPECT_EQ(started > 4, seed == 2);
    EXPECT_THAT(runResult.statistics,
                testing::HasSubstr("cancelled clusters: " +
                                   std::to_string(20 - started / 2) + "\n"));
  }
}

TEST(LaunchControl, Faults) {
  expectReport(getSchedulerKernel().removeLines("wait"),
               "^(race|uninitialised): ");
  expectStrictReport(getSchedulerKernel().removeLines("proxy"),
                     "^fence: .*fence.proxy.async.*ld.shared.*try_cancel");
  expectReport(
      getSchedulerKernel().replaceText("bra WORK;", "bra WORK; bra AGAIN;"),
      "^cancel: .*observed a failed request");
}

TEST(LaunchControl, RequiresBothUnidirectionalFences) {
  TestKernel kernel = getSchedulerKernel()
                          .replaceText("fence.proxy.async;", R"(
    fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster; // #release
    )")
                          .replaceText("AGAIN: barrier.cluster.arrive; "
                                       "barrier.cluster.wait;",
                                       R"(
    barrier.cluster.arrive.relaxed; barrier.cluster.wait;
    fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster; // #acquire
    )");
  expectNoReport(kernel.enableStrictMode());
  for (const char *tag : {"release", "acquire"})
    expectStrictReport(kernel.removeLines(tag),
                       "^(fence|race): .*ld.shared.*try_cancel");
}

/// Multiplies matrices of ones, with A in registers.
static TestKernel getWgmmaKernel() {
  return makePtxKernel(R"(
    mov.b32 %r4, 0x3C003C00; st.shared.u32 [%slot], %r4;
    fence.proxy.async; // #proxy
    bar.sync 0; shr.u32 %r5, %smem, 4; cvt.u64.u32 %d0, %r5; or.b64 %d0, %d0, 0x80000;
    wgmma.fence.sync.aligned; // #fence
    BEFORE: wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16
        {%r0, %r1, %r2, %r3}, {%r4, %r4, %r4, %r4}, %d0, 0, 1, 1, 0;
    wgmma.commit_group.sync.aligned; // #commit
    DURING: mov.b32 %r6, %r0;
    wgmma.wait_group.sync.aligned 0; // #wait
    st.global.u32 [%result], %r6; // #use
    bar.sync 0; st.shared.u32 [%slot], 0;)",
                       128);
}

TEST(Wgmma, PendingRegisters) {
  expectNoReport(getWgmmaKernel().enableStrictMode());
  EXPECT_EQ(getWgmmaKernel().run().out[127], std::bit_cast<uint32_t>(16.0F));
  for (const char *tag : {"wait", "commit"})
    expectReport(getWgmmaKernel().removeLines(tag),
                 "^pending: the accumulator .* is read.*wgmma.*st.global");
  expectReport(getWgmmaKernel().replaceText("DURING:", "add.u32 %r4, %t, 1;"),
               "^pending: operand A .* is overwritten");
  expectReport(getWgmmaKernel().replaceText("DURING:", "mov.b32 %r1, 0;"),
               "^pending: the accumulator .* is overwritten");
}

TEST(Wgmma, PendingReadsOfSharedMemory) {
  expectReport(getWgmmaKernel().removeLines("wait").removeLines("use"),
               "^race: .*pending.*wgmma");
}

TEST(Wgmma, Fences) {
  expectReport(getWgmmaKernel().removeLines("proxy"),
               "^fence: .*fence.proxy.async");
  expectReport(getWgmmaKernel().removeLines("fence"),
               "^fence: a wgmma.fence must precede");
  expectStrictReport(
      getWgmmaKernel().replaceText("BEFORE:", "add.u32 %r4, %r4, 0;"),
      "^fence: .*after the last wgmma.fence");
  expectStrictReport(
      getWgmmaKernel()
          .replaceText(
              "st.shared.u32 [%slot], %r4;",
              "cp.async.ca.shared.global [%slot], [%in], 4; cp.async.wait_all;")
          .removeLines("proxy"),
      "^fence: .*fence.proxy.async");
}

TEST(Wgmma, IllegalUses) {
  expectStrictReport(getWgmmaKernel().replaceText("0x80000", "0x84000"),
                     "^descriptor: ");
  expectReport(getWgmmaKernel().replaceText("0x80000", "0x8000000"),
               "^out-of-bounds: ");
  expectReport(getWgmmaKernel().replaceText("m64n8k16", "m64n8k32"),
               "error: .*illegal");
  TestKernel kernel = getWgmmaKernel();
  kernel.shape.block[0] = 96;
  expectReport(kernel, "^divergence: .*whole warpgroup");
}

} // namespace tilecore::sim
