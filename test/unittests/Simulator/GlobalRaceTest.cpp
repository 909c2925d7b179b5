//===- GlobalRaceTest.cpp - Races in global memory ------------------------===//

#include "Kernels.h"

namespace tilecore::sim {

using testing::ContainsRegex;

/// Returns a kernel of `blocks` blocks in which %r1 is the block index, and
/// `in[0]`, which starts as zero, can be a flag.
static TestKernel makeGridKernel(const std::string &body, uint32_t blocks,
                                 uint32_t threads = 64, uint32_t cluster = 1) {
  TestKernel kernel =
      makePtxKernel("mov.u32 %r1, %ctaid.x;" + body, threads, cluster);
  kernel.shape.grid[0] = blocks;
  return kernel;
}

static void expectNoReportInBothModes(const TestKernel &kernel) {
  expectNoReport(kernel);
  expectNoReport(kernel.enableStrictMode());
}

TEST(GlobalRace, WithinABlock) {
  TestKernel kernel = makePtxKernel(R"(
    mad.wide.u32 %d0, %t, 4, %in; xor.b64 %d1, %d0, 128;
    st.global.u32 [%d0], %w;
    bar.sync 0; // #written
    ld.global.u32 %r1, [%d1];
    bar.sync 0; // #read
    st.global.u32 [%d0], 7;)");
  expectNoReportInBothModes(kernel);
  for (const char *access : {"write by warp . of block .0,0,0. at kernel:12",
                             "read by warp . of block .0,0,0. at kernel:13"})
    expectReport(kernel.removeLines("written"),
                 std::string("^race: .*global buffer.*no barrier.*") + access);
  expectReport(kernel.removeLines("read"), "^race: .*no barrier");
}

TEST(GlobalRace, HasByteGranularityAndAllowsReplicatedStores) {
  expectNoReportInBothModes(makePtxKernel(R"(
    st.global.v4.u32 [%out], {1, 2, 3, 4}; bar.sync 0;
    cvt.u64.u32 %d0, %w; add.u64 %d0, %d0, %out; st.global.u8 [%d0 + 5], %w;)"));
  expectReport(makePtxKernel("st.global.u8 [%out], %w;"), "^race: ");
}

TEST(GlobalRace, BetweenLanes) {
  TestKernel kernel = makePtxKernel(R"(
    st.global.u32 [%result], %t; ld.global.u32 %r0, [%result];
    bar.warp.sync -1; // #sync
    ld.global.u32 %r0, [%out];)",
                                    32);
  expectNoReportInBothModes(kernel);
  expectStrictReport(kernel.removeLines("sync"), "^race: .*bar.warp.sync");
}

TEST(GlobalRace, WithinACluster) {
  TestKernel kernel = makeGridKernel(R"(
    st.global.u32 [%result], %t;
    fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;
    xor.b64 %d0, %result, 128; ld.global.u32 %r0, [%d0];)",
                                     4, 32, 2);
  expectNoReportInBothModes(kernel);
  expectReport(kernel.replaceText("acq_rel.cluster", "acq_rel.cta"),
               "^race: .*cluster scope.*st.global.*ld.global");
  expectReport(kernel.replaceText("fence.acq_rel.cluster;", ""),
               "^race: .*release.*st.global.*ld.global");
}

/// Each block adds 1 to its predecessor's partial result, as in a stream-K
/// fix-up that a semaphore serializes.
static TestKernel getSemaphoreKernel(uint32_t cluster = 1) {
  return makeGridKernel(R"(
    mad.wide.u32 %d0, %t, 4, %in; @!%t0 bra ACQUIRED;
    SPIN: ld.acquire.gpu.u32 %r2, [%in]; setp.ne.u32 %p, %r2, %r1; @%p bra SPIN;
    ACQUIRED: bar.sync 0;
    ld.global.u32 %r3, [%d0 + 1024]; add.u32 %r3, %r3, 1; st.global.u32 [%d0 + 1024], %r3;
    bar.sync 1; // #written
    add.u32 %r2, %r1, 1; @%t0 st.release.gpu.u32 [%in], %r2;
    st.global.u32 [%result], %r3;)",
                        22, 64, cluster);
}

TEST(GlobalRace, Semaphore) {
  TestKernel kernel = getSemaphoreKernel();
  expectNoReportInBothModes(kernel);
  EXPECT_EQ(kernel.run().out[21 * 64], 256U + 22);
  std::string accesses =
      ".*write by warp . of block .0,0,0..*read by warp . of block .1,0,0.";
  expectReport(kernel.replaceText("st.release", "st.relaxed"),
               "^race: at offset 1[01].*no release and acquire" + accesses);
  expectReport(kernel.replaceText("ld.acquire", "ld.relaxed"),
               "^race: .*does not acquire" + accesses);
  expectReport(kernel.removeLines("written"), "^race: .*warp 1 of block");
  expectReport(kernel.replaceText("release.gpu", "release.cta"), "^race: ");
  expectReport(kernel.replaceText("acquire.gpu", "acquire.cluster"),
               "^race: at offset 0 .*scope of an atomic");
  expectReport(kernel.replaceText("st.release.gpu", "fence.sc.gpu; @%t0 st"),
               "^race: at offset 0 ");
}

TEST(GlobalRace, SemaphoreWithFences) {
  for (uint32_t cluster : {1, 2}) {
    TestKernel kernel =
        getSemaphoreKernel(cluster)
            .replaceText("ld.acquire.gpu", "ld.volatile.global")
            .replaceText("ACQUIRED: bar", "fence.acquire.gpu; ACQUIRED: bar")
            .replaceText("st.release.gpu.u32 [%in], %r2",
                         "membar.gl; @%t0 red.global.add.u32 [%in], 1");
    expectNoReportInBothModes(kernel);
    for (auto [from, to] : {std::pair("membar.gl", "membar.cta"),
                            std::pair("membar.gl", "fence.acq_rel.cluster"),
                            std::pair("acquire.gpu", "acquire.cluster"),
                            std::pair("fence.acquire.gpu;", "")})
      expectReport(kernel.replaceText(from, to),
                   "^race: .*st.global.*ld.global");
    // Each thread runs the fence, and one thread signals after the barrier.
    expectStrictReport(kernel.replaceText("@%t0 membar.gl;", "")
                           .replaceText("bar.sync 1", "membar.gl; bar.sync 1"),
                       "^race: ");
  }
}

TEST(GlobalRace, ClusterScopeSufficesWithinACluster) {
  TestKernel kernel = getSemaphoreKernel(2)
                          .replaceText("acquire.gpu", "acquire.cluster")
                          .replaceText("release.gpu", "release.cluster");
  expectReport(kernel, "^race: ");
  kernel.shape.grid[0] = 2;
  expectNoReportInBothModes(kernel);
}

TEST(GlobalRace, LastBlockReduction) {
  TestKernel kernel = makeGridKernel(R"(
    mad.wide.u32 %d0, %r1, 4, %in; @!%t0 bra COUNTED;
    st.global.u32 [%d0 + 1024], 3;
    fence.sc.gpu; // #release
    atom.global.add.u32 %r2, [%in], 1; st.shared.u32 [%smem], %r2;
    fence.sc.gpu; // #acquire
    COUNTED: bar.sync 0; ld.shared.u32 %r2, [%smem]; setp.ne.u32 %p, %r2, 63; @%p ret;
    mad.wide.u32 %d0, %t, 4, %in; ld.global.u32 %r3, [%d0 + 1024];
    st.global.u32 [%in], 0;)",
                                     64);
  expectNoReportInBothModes(kernel);
  expectReport(kernel.removeLines("release"), "^race: .*st.global.*ld.global");
  expectReport(kernel.replaceText("sc.gpu", "sc.cta"),
               "^race: .*st.global.*ld.global");
  expectStrictReport(kernel.removeLines("acquire"),
                     "^race: .*acquire.*st.global.*ld.global");
}

TEST(GlobalRace, DecoupledLookBack) {
  // Each lane polls the flag of another predecessor, and reads its aggregate.
  TestKernel kernel = makeGridKernel(R"(
    mad.wide.u32 %d0, %r1, 4, %in;
    @%t0 st.global.u32 [%d0 + 1024], %r1; @%t0 st.release.gpu.u32 [%d0], 999;
    setp.ge.u32 %p, %t, %r1; @%p ret; mad.wide.u32 %d0, %t, 4, %in;
    SPIN: ld.relaxed.gpu.u32 %r2, [%d0]; setp.ne.u32 %p, %r2, 999; @%p bra SPIN;
    fence.acq_rel.gpu; // #acquire
    ld.global.u32 %r3, [%d0 + 1024];)",
                                     20, 32);
  expectNoReportInBothModes(kernel);
  expectReport(kernel.removeLines("acquire"), "^race: .*does not acquire");
  expectReport(kernel.replaceText("st.release", "st.relaxed"),
               "^race: .*no release");
}

TEST(GlobalRace, AtomicAccumulation) {
  TestKernel kernel = makeGridKernel(R"(
    mad.wide.u32 %d0, %t, 4, %in; red.global.add.u32 [%d0], 1;
    atom.acq_rel.gpu.global.add.u32 %r2, [%d0 + 1024], 1;)",
                                     40);
  expectNoReportInBothModes(kernel);
  expectReport(kernel.replaceText("red.global", "red.cta.global"),
               "^race: .*scope of an atomic.*red.cta.*red.cta");
  // A reduction does not observe the earlier ones.
  expectReport(kernel.replaceText("atom.acq_rel.gpu.global.add.u32 %r2, [%d0 + "
                                  "1024], 1",
                                  "setp.eq.u32 %p, %r1, 39; "
                                  "@%p ld.global.u32 %r2, [%d0]"),
               "^race: .*ld.global");
}

TEST(GlobalRace, CompareAndSwapLoopStartsWithAWeakLoad) {
  TestKernel kernel = makeGridKernel(R"(
    ld.global.u32 %r2, [%in];
    RETRY: mov.u32 %r3, %r2; add.u32 %r4, %r3, 1; atom.global.cas.b32 %r2, [%in], %r3, %r4;
    setp.ne.u32 %p, %r2, %r3; @%p bra RETRY;)",
                                     6, 1);
  expectNoReportInBothModes(kernel);
  expectReport(
      kernel.replaceText("cas.b32 %r2, [%in], %r3,", "exch.b32 _, [%in],"),
      "^race: .*ld.global");
  expectReport(kernel.replaceText("ld.global.u32 %r2, [%in]",
                                  "mov.u32 %r2, 0; st.global.u32 [%in], 0"),
               "^race: .*st.global");
}

TEST(GlobalRace, GridBarrier) {
  TestKernel kernel = makeGridKernel(R"(
    mov.u32 %r5, 0; xor.b64 %d0, %result, 256;
    LOOP: st.global.u32 [%result], %r5; call.uni synchronize, (%in, %r5);
    ld.global.u32 %r6, [%d0];
    add.u32 %r7, %r5, 4; call.uni synchronize, (%in, %r7); // #second
    add.u32 %r5, %r5, 8; setp.lt.u32 %p, %r5, 24; @%p bra LOOP;)",
                                     4)
                          .replaceText("xor.b64 %d0, %result, 256",
                                       "xor.b32 %r0, %r0, 64; "
                                       "mad.wide.u32 %d0, %r0, 4, %out")
                          .replaceText(".visible", R"(
    .func synchronize(.reg .b64 %counter, .reg .b32 %start) {
      .reg .pred %q; .reg .b32 %v; bar.sync 0; mov.u32 %v, %tid.x; setp.ne.u32 %q, %v, 0; @%q bra DONE;
      red.release.gpu.add.u32 [%counter], 1;
      SPIN: ld.acquire.gpu.u32 %v, [%counter]; sub.u32 %v, %v, %start; setp.lt.u32 %q, %v, 4; @%q bra SPIN;
      DONE: bar.sync 0; ret; }
    .visible)");
  expectNoReportInBothModes(kernel);
  expectReport(kernel.removeLines("second").replaceText("%r5, 8", "%r5, 4"),
               "^race: .*(ld.global.*st.global|st.global.*ld.global)");
  expectReport(kernel.replaceText("red.release", "red.relaxed"), "^race: ");
}

/// The blocks in turn add a tile to `in` with TMA, as FlashAttention's
/// deterministic backward pass does, and read the sum.
static TestKernel getBulkReductionKernel() {
  return makeGridKernel(R"(
    st.shared.u32 [%slot], 1; fence.proxy.async.shared::cta; bar.sync 0; @!%t0 ret;
    SPIN: ld.acquire.gpu.u32 %r2, [%in]; setp.ne.u32 %p, %r2, %r1; @%p bra SPIN;
    ld.global.u32 %r3, [%in + 1024];
    cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%in + 1024], [%smem], 256;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
    red.release.gpu.add.u32 [%in], 1;)",
                        6);
}

TEST(GlobalRace, BulkReduction) {
  TestKernel kernel = getBulkReductionKernel();
  expectNoReportInBothModes(kernel);
  TestKernel unwaited = kernel.replaceText("wait_group", "wait_group.read");
  expectReport(unwaited, "^race: .*no wait.*cp.reduce.*ld.global");
  expectNoReportInBothModes(
      unwaited.replaceText("ld.global.u32 %r3, [%in + 1024];", ""));
  expectReport(kernel.replaceText("ld.global.u32 %r3, [%in + 1024]",
                                  "st.global.u32 [%in + 1024], 0"),
               "^fence: .*global buffer.*st.global.*cp.reduce");
}

TEST(GlobalRace, BulkLoadNeedsAProxyFenceInEitherBlock) {
  TestKernel kernel = makeGridKernel(R"(
    setp.eq.u32 %p, %r1, 0; @%p bra PRODUCE;
    mbarrier.init.shared.b64 [%smem + 1024], 1; fence.mbarrier_init.release.cluster;
    SPIN: ld.acquire.gpu.u32 %r2, [%in]; setp.eq.u32 %p, %r2, 0; @%p bra SPIN;
    fence.proxy.async.global; // #consumer
    mbarrier.arrive.expect_tx.shared.b64 _, [%smem + 1024], 16;
    cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%smem], [%in + 64], 16, [%smem + 1024];
    WAIT: mbarrier.try_wait.parity.shared.b64 %p, [%smem + 1024], 0; @!%p bra WAIT; // #wait
    st.global.u32 [%in + 68], 0; ret;
    PRODUCE: st.global.u32 [%in + 64], 5;
    fence.proxy.async; // #producer
    st.release.gpu.u32 [%in], 1;)",
                                     2, 1);
  expectNoReportInBothModes(kernel.removeLines("consumer"));
  expectNoReportInBothModes(kernel.removeLines("producer"));
  std::string expected = "^fence: .*proxy.*st.global.*cp.async.bulk";
  expectReport(kernel.removeLines("consumer").removeLines("producer"),
               expected);
  expectReport(kernel.removeLines("producer")
                   .replaceText("async.global", "async.shared::cta"),
               expected);
  expectReport(kernel.removeLines("wait"),
               "^race: .*pending.*cp.async.bulk.*st.global");
}

TEST(GlobalRace, SourceOfAsyncCopy) {
  TestKernel kernel = makePtxKernel(R"(
    mad.wide.u32 %d0, %t, 4, %in; cp.async.ca.shared.global [%slot], [%d0], 4;
    cp.async.wait_all; // #wait
    st.global.u32 [%d0], 0;)");
  expectNoReportInBothModes(kernel);
  expectReport(kernel.removeLines("wait"),
               "^race: .*pending.*cp.async.*st.global");
}

TEST(GlobalRace, AmdgpuScopes) {
  TestKernel kernel = makeAmdgpuKernel(R"(
  %block = call i32 @llvm.amdgcn.workgroup.id.x()
  %data = getelementptr i32, ptr addrspace(1) %in, i32 256
  %own = getelementptr i32, ptr addrspace(1) %data, i32 %t
  br label %spin
spin:
  %flag = load atomic i32, ptr addrspace(1) %in syncscope("agent") monotonic, align 4
  %ready = icmp eq i32 %flag, %block
  br i1 %ready, label %update, label %spin
update:
  fence syncscope("agent") acquire
  %old = load i32, ptr addrspace(1) %own
  %new = add i32 %old, 1
  store i32 %new, ptr addrspace(1) %own
  %next = add i32 %block, 1
  store atomic i32 %next, ptr addrspace(1) %in syncscope("agent") release, align 4)",
                                       32);
  kernel.shape.grid[0] = 6;
  expectNoReportInBothModes(kernel);
  expectReport(kernel.replaceText("agent\") acquire", "workgroup\") acquire"),
               "^race: .*does not acquire.*store i32.*load i32");
  expectReport(kernel.replaceText("release,", "monotonic,"),
               "^race: .*no release.*store i32.*load i32");
  expectReport(
      kernel.replaceText("agent\") monotonic", "workgroup\") monotonic"),
      "^race: .*scope of an atomic");
  for (const char *target : {"gfx1100", "gfx1201", "gfx942"}) {
    SCOPED_TRACE(target);
    kernel.target = target;
    expectNoReportInBothModes(kernel.assemble());
    expectReport(kernel.replaceText("agent\") acquire", "workgroup\") acquire")
                     .assemble(),
                 "^race: .*does not acquire.*global_store.*global_load");
    expectReport(kernel.replaceText("release,", "monotonic,").assemble(),
                 "^race: .*no release.*global_store.*global_load");
  }
}

TEST(GlobalRace, AmdgpuFenceForLdsAlone) {
  TestKernel kernel = makeAmdgpuKernel(R"(
  store i32 %t, ptr addrspace(1) %result
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %first = load i32, ptr addrspace(1) %out
  call void asm sideeffect "", "v"(i32 %first))");
  expectNoReportInBothModes(kernel);
  expectNoReportInBothModes(kernel.assemble());
  kernel = kernel.replaceText("release", "release, !mmra !0");
  kernel.text += R"(!0 = !{!"amdgpu-synchronize-as", !"local"})";
  expectReport(kernel, "^race: .*lacks a release.*store i32.*load i32");
  expectReport(kernel.assemble(), "^race: .*lacks a release.*global_store");
}

TEST(AllReports, ListsEachPairOfSitesOnceWithACount) {
  TestKernel kernel = makePtxKernel(R"(
    mov.u32 %r1, 0;
    LOOP: ld.shared.u32 %r2, [%slot + 1024];
    add.u32 %r1, %r1, 1; setp.lt.u32 %p, %r1, 5; @%p bra LOOP;
    st.shared.u32 [%smem], %w;
    add.u32 %r2, %w, 1; st.global.u32 [%out], %r2;
    bar.sync 0;
    ld.global.u32 %r0, [%in + 16384]; // #fatal
  )");
  EXPECT_EQ(kernel.run().reports.size(), 1U);
  kernel.options.allReports = true;
  RunResult result = kernel.run();
  auto isReport = [](const char *kind, const char *pattern, uint64_t count) {
    return testing::FieldsAre(kind, ContainsRegex(pattern), count);
  };
  EXPECT_THAT(result.reports,
              testing::ElementsAre(isReport("uninitialised", "ld.shared", 10),
                                   isReport("race", "shared memory", 1),
                                   isReport("race", "global buffer", 1),
                                   isReport("out-of-bounds", "ld.global", 1)));
  EXPECT_THAT(result.report, ContainsRegex("^uninit.*\n  count: 10\nrace: "));
  EXPECT_EQ(kernel.removeLines("fatal").run().reports.size(), 3U);
}

TEST(AllReports, CoversIndependentClusters) {
  TestKernel kernel = makeGridKernel("st.global.u32 [%out], %r1;", 5, 1);
  kernel.options.allReports = true;
  expectReport(kernel, "^race: .*count: 4$");
  expectNoReport(kernel.replaceText("[%out]", "[%result]"));
}

} // namespace tilecore::sim
