//===- ControlTest.cpp - Divergence, schedules, deadlocks and bad input ---===//

#include "Kernels.h"

#include <set>

namespace tilecore::sim {

using testing::HasSubstr;

TEST(Divergence, LanesReconvergeAfterALoop) {
  RunResult runResult = makePtxKernel(R"(
    mov.u32 %r0, 0;
    LOOP: add.u32 %r0, %r0, 1; setp.lt.u32 %p, %r0, %t; @%p bra LOOP;
    activemask.b32 %r1; add.u32 %r1, %r1, %r0; st.global.u32 [%result], %r1;)")
                            .run();
  EXPECT_EQ(runResult.out[40], 39U);
}

TEST(Divergence, LanesMakeIndependentProgress) {
  expectNoReport(makePtxKernel(R"(
    @%t0 mbarrier.init.shared.b64 [%smem], 31; bar.sync 0;
    @!%t0 bra JOIN;
    SPIN: mbarrier.try_wait.parity.shared.b64 %p, [%smem], 0; @!%p bra SPIN;
    JOIN: @!%t0 mbarrier.arrive.shared.b64 _, [%smem];)",
                               32));
}

TEST(Divergence, LanesAcquireASpinLock) {
  TestKernel kernel = makePtxKernel(R"(
    SPIN: atom.acquire.gpu.global.exch.b32 %r0, [%in], 1; setp.ne.u32 %p, %r0, 0; @%p bra SPIN;
    ld.global.u32 %r0, [%in + 4]; add.u32 %r1, %r0, 1; st.global.u32 [%in + 4], %r1;
    st.release.gpu.global.u32 [%in], 0; st.global.u32 [%result], %r0;)",
                                    32);
  std::vector<uint32_t> out = kernel.run().out;
  EXPECT_EQ(*std::max_element(out.begin(), out.begin() + 32), 32U);
}

TEST(Divergence, LanesArriveAtDifferentBarrierInstructions) {
  TestKernel kernel = makePtxKernel(R"(
    @%t0 bra OTHER; barrier.sync 0; ld.shared.u32 %r0, [%smem]; ret;
    OTHER: st.shared.u32 [%smem], 1; barrier.sync 0;)");
  expectNoReport(kernel.enableStrictMode());
}

TEST(Divergence, IsReportedWhereAWholeWarpIsNeeded) {
  expectReport(makePtxKernel("@%t0 bar.sync 0;", 32), "^divergence: all lanes");
  expectReport(makePtxKernel("shfl.sync.idx.b32 %r0, %t, 0, 31, 1;"),
               "^divergence: .*member mask");
  expectReport(makePtxKernel("bar.sync %t;"),
               "^divergence: .*uniform across the warp");
  expectReport(
      makePtxKernel("movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;", 16),
      "^divergence: .*active mask");
}

TEST(Calls, AreInlined) {
  TestKernel kernel = makePtxKernel(R"(
    { .param .b32 x; .param .b32 y; st.param.b32 [x], %t; st.param.b32 [y], 7;
      @%w0 call.uni (y), twice, (x); ld.param.b32 %r0, [y]; }
    st.global.u32 [%result], %r0;)")
                          .replaceText(".visible", R"(
    .const .u32 table[2] = {5, 2};
    .func (.param .b32 r) twice(.param .b32 a) { .reg .b32 %r<2>; ld.param.b32 %r0, [a];
      ld.const.u32 %r1, [table + 4]; mul.lo.u32 %r0, %r0, %r1; st.param.b32 [r], %r0; ret; }
    .visible)");
  EXPECT_EQ(kernel.run().out[9], 18U);
  EXPECT_EQ(kernel.run().out[32], 7U);
}

TEST(Schedule, IsDeterministicForASeed) {
  TestKernel tickets = makePtxKernel(
      "atom.global.add.u32 %r0, [%in], 1; st.global.u32 [%result], %r0;", 256);
  tickets.shape.grid[0] = 6;
  std::set<std::vector<uint32_t>> orders;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    EXPECT_EQ(tickets.run(seed).out, tickets.run(seed).out);
    orders.insert(tickets.run(seed).out);
  }
  EXPECT_EQ(orders.size(), 4U);
}

TEST(Schedule, AdmitsAtMost32SpinningBlocksIfStrict) {
  auto makeGridBarrier = [](uint32_t blockCount) {
    TestKernel kernel = makePtxKernel(R"(
      red.global.add.u32 [%in], 1; mov.u32 %r1, %nctaid.x;
      SPIN: ld.acquire.gpu.u32 %r0, [%in]; setp.lt.u32 %p, %r0, %r1; @%p bra SPIN;)",
                                      1);
    kernel.shape.grid[0] = blockCount;
    kernel.options.multiprocessors = 1;
    return kernel;
  };
  EXPECT_EQ(makeGridBarrier(33).run().report, "");
  EXPECT_EQ(makeGridBarrier(32).enableStrictMode().run().report, "");
  EXPECT_THAT(makeGridBarrier(33).enableStrictMode().run().report,
              HasSubstr("deadlock: a warp has spun"));
}

TEST(Deadlock, AtNamedBarriers) {
  expectReport(makePtxKernel("bar.sync %w;"),
               "^deadlock: .*warp 0 .*barrier 0: 1 of 2 warps are "
               "missing.*warp 1 .*barrier 1: 1 of 2");
  expectNoReport(makePtxKernel("@%w0 ret; bar.sync 0;"));
  expectReport(makePtxKernel("barrier.cluster.wait;"),
               "^deadlock: .*without having arrived");
}

TEST(Deadlock, AtAnMbarrier) {
  TestKernel kernel = makePtxKernel(R"(
    mbarrier.init.shared.b64 [%smem], 3; mbarrier.arrive.expect_tx.shared.b64 _, [%smem], 512;
    mov.u32 %r0, 0;
    SPIN: mbarrier.try_wait.parity.shared.b64 %p, [%smem], 0;
    add.u32 %r0, %r0, 1; setp.eq.or.u32 %p, %r0, 100, %p; // #bounded
    @!%p bra SPIN;)",
                                    1);
  expectNoReport(kernel);
  expectReport(kernel.removeLines("bounded"),
               "^deadlock: .*try_wait.*offset 0 .*phase 0 .parity 0. has 2 of "
               "3 arrivals pending and a tx-count of 512 bytes");
}

TEST(Deadlock, InSetmaxnreg) {
  TestKernel kernel = makePtxKernel(R"(
    setp.lt.u32 %p, %w, 4; @%p setmaxnreg.dec.sync.aligned.u32 40;
    @!%p setmaxnreg.inc.sync.aligned.u32 232; bar.sync 0;)",
                                    384);
  expectNoReport(kernel);
  expectReport(kernel.replaceText("232", "240"), "^deadlock: .*240 registers");
}

TEST(Deadlock, InAnInfiniteLoop) {
  TestKernel kernel =
      makePtxKernel("LOOP: st.global.u32 [%result], 0; bra LOOP;");
  kernel.options.instructionLimit = 10000;
  expectReport(kernel, "^deadlock: .*not finished after 10000 .*is running");
}

TEST(Barrier, Misuse) {
  expectReport(makePtxKernel("bar.sync 16;"),
               "^barrier: the barrier id .* but is 16");
  expectReport(makePtxKernel("bar.sync 0, 48;"),
               "^barrier: .*multiple of 32, but is 48");
  expectReport(makePtxKernel("mad.lo.u32 %r0, %w, 32, 64; bar.sync 1, %r0;"),
               "^barrier: .*with a count of");
  expectReport(makePtxKernel("barrier.cluster.arrive; barrier.cluster.arrive;"),
               "^barrier: .*again");
  expectReport(makePtxKernel("mbarrier.init.shared.b64 [%smem], 0;"),
               "^barrier: .*count");
  expectReport(makePtxKernel("mbarrier.arrive.shared.b64 _, [%smem];"),
               "^uninitialised: .*no valid mbarrier");
  TestKernel kernel =
      makePtxKernel("mbarrier.init.shared.b64 [%smem], 1; STEP; "
                    "mbarrier.arrive.shared.b64 _, [%smem], 2;",
                    1);
  expectReport(kernel.replaceText("STEP", ""),
               "^barrier: the arrival count 2 exceeds the pending count 1");
  expectReport(kernel.replaceText("STEP", "st.shared.u32 [%smem], 0"),
               "^barrier: .*overwritten");
  expectReport(kernel.replaceText("STEP", "mbarrier.inval.shared.b64 [%smem]"),
               "^uninitialised: ");
}

TEST(Barrier, Reduction) {
  EXPECT_EQ(makePtxKernel(
                "bar.red.popc.u32 %r0, 0, !%t0; st.global.u32 [%result], %r0;")
                .run()
                .out[5],
            63U);
}

TEST(BadInput, ReportsTheLineNumber) {
  for (auto [body, message] :
       std::initializer_list<std::pair<const char *, const char *>>{
           {"frobnicate.u32 %r0;", "unknown instruction 'frobnicate.u32'"},
           {"add.u32.fast %r0, %r1, %r2;", ".*qualifier .fast"},
           {"add.u32 %r0, %r1;", ".*expected more than 2 operands"},
           {"add.u32 %r0, %r1, %r2, %r3;", ".*expected 3 operands"},
           {"add.u32 %tid.x, %r1, %r2;", ".*must be a register"},
           {"mov.u32 %r64, 0;", "'%r64' is not declared"},
           {"{ INNER: } bra INNER;", "undefined label 'INNER'"},
           {"ld.global.v2.u32 {%r0}, [%in];", ".*must have 2 elements"},
           {"call nowhere;", "cannot call"},
           {"/*", "unterminated comment"},
           {"tcgen05.wait::ld.sync.aligned;", ".*sm_100a"}})
    expectReport(makePtxKernel(body),
                 std::string("^kernel:10: error: ") + message);
  expectReport(makePtxKernel("{"), "error: unexpected end of file");
  expectReport(makePtxKernel("wgmma.fence.sync.aligned;", 128, 1, "sm_100a"),
               "requires the target sm_90a");
}

TEST(BadInput, Launches) {
  expectReport(makePtxKernel("", 2048), "^launch: .*1 to 1024 threads");
  expectReport(makePtxKernel("").replaceText(") {", ") .reqntid 128 {"),
               "^launch: .*block of 128x1x1");
  expectReport(makePtxKernel("").replaceText(".u64 out", ".u32 out"),
               "^launch: .*parameter 1 has 4 bytes");
  TestKernel kernel = makePtxKernel("", 32, 2);
  kernel.shape.grid[0] = 3;
  expectReport(kernel,
               "^launch: .*multiple of the cluster dimension 2 .* but is 3");
  kernel.shape.dynamicSharedBytes = 232449;
  expectReport(kernel, "^launch: .*at most 232448 bytes");
}

} // namespace tilecore::sim
