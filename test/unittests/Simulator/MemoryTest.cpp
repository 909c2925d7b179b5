//===- MemoryTest.cpp - Bounds, poison, races and statistics --------------===//

#include "Kernels.h"

namespace tilecore::sim {

using testing::ContainsRegex;
using testing::HasSubstr;

TEST(Memory, Bounds) {
  expectNoReport(makePtxKernel("ld.global.u32 %r0, [%in + 16380];"));
  expectReport(makePtxKernel("ld.global.u32 %r0, [%in + 16384];"),
               "^out-of-bounds: 4 bytes are read at offset 16384 .*kernel:10: "
               "ld.global");
  expectReport(makePtxKernel("st.global.u8 [%out + -1], 0;"),
               "^out-of-bounds: .* offset -1 ");
  expectReport(makePtxKernel("st.u32 [0], 0;"),
               "^out-of-bounds: .*in no buffer");
  expectReport(makePtxKernel("st.shared.u32 [%smem + 32768], 0;"),
               "^out-of-bounds: .*has 32768 bytes");
  expectReport(makePtxKernel(".local .b8 x[4]; st.local.u32 [x + 4], 0;"),
               "^out-of-bounds: .*local");
  expectReport(makePtxKernel("ld.param.u32 %r0, [out + 8];"),
               "^out-of-bounds: .*parameters");
  expectReport(makePtxKernel("mapa.shared::cluster.u32 %r0, %smem, 1; "
                             "st.shared::cluster.u32 [%r0], 0;"),
               "^out-of-bounds: .*cluster size 1, but is 1");
}

TEST(Memory, Alignment) {
  expectReport(
      makePtxKernel("ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%in + 8];"),
      "^misaligned: .*16 bytes");
  expectReport(makePtxKernel("st.shared.u32 [%smem + 2], 0;"), "^misaligned: ");
  expectReport(
      makePtxKernel(
          "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%smem + 8];"),
      "^misaligned: ");
}

TEST(Memory, UninitializedReads) {
  expectReport(makePtxKernel("ld.global.u32 %r0, [%out];"), "^uninitialised: ");
  expectReport(
      makePtxKernel("st.shared.u16 [%slot], 0; ld.shared.u32 %r0, [%slot];", 1),
      "^uninitialised: offset 2 .* never been written");
  EXPECT_EQ(makePtxKernel("").run().out[0], ~0U);
}

static TestKernel getExchangeKernel() {
  return makePtxKernel(R"(
    st.shared.u32 [%slot], 0;
    bar.sync 0;
    .loc 1 7 3
    st.shared.u32 [%slot], %t;
    bar.sync 0; // #written
    .loc 1 9 5
    xor.b32 %r0, %slot, 128; ld.shared.u32 %r1, [%r0];
    bar.sync 0; // #read
    st.shared.u32 [%slot], 99;
    st.global.u32 [%result], %r1;)")
      .replaceText(".extern", ".file 1 \"user.mlir\"\n.extern");
}

TEST(Race, NamesBothAccessesAndTheirSources) {
  expectNoReport(getExchangeKernel().enableStrictMode());
  EXPECT_EQ(getExchangeKernel().run().out[3], 35U);
  for (const char *access :
       {"write by warp . of block .0,0,0. at user.mlir:7:3 .kernel:15.: st",
        "read by warp . of block .0,0,0. at user.mlir:9:5 .kernel:17.: ld"})
    expectReport(getExchangeKernel().removeLines("written"),
                 std::string("^race: .*") + access);
  expectReport(getExchangeKernel().removeLines("read"), "^race: .*no barrier");
}

TEST(Race, HasByteGranularity) {
  expectNoReport(
      makePtxKernel("add.u32 %r0, %smem, %w; st.shared.u8 [%r0], %w;"));
  expectReport(makePtxKernel("st.shared.u8 [%smem], %w;"), "^race: ");
}

TEST(Race, AllowsRedundantStoresAndAtomics) {
  expectNoReport(makePtxKernel("st.shared.u32 [%smem], 5;").enableStrictMode());
  TestKernel counter = makePtxKernel(R"(
    @%t0 st.shared.u32 [%smem], 0; bar.sync 0;
    red.shared.add.u32 [%smem], 1;
    bar.sync 0; // #counted
    ld.shared.u32 %r0, [%smem]; st.global.u32 [%result], %r0;)");
  EXPECT_EQ(counter.run().out[0], 64U);
  expectReport(counter.removeLines("counted"), "^race: ");
}

TEST(Race, FlagWithReleaseAndAcquire) {
  TestKernel kernel = makePtxKernel(R"(
    @%t0 st.shared.u32 [%smem], 0; bar.sync 0;
    @%t0 st.shared.u32 [%smem + 4], 7; @%t0 st.release.cta.shared.u32 [%smem], 1; @%w0 ret;
    SPIN: ld.acquire.cta.shared.u32 %r0, [%smem]; setp.eq.u32 %p, %r0, 0; @%p bra SPIN;
    ld.shared.u32 %r0, [%smem + 4];)");
  expectNoReport(kernel);
  expectReport(kernel.replaceText("st.release", "st.relaxed"),
               "^race: .*release");
}

TEST(Race, BetweenLanes) {
  TestKernel kernel = makePtxKernel(R"(
    st.shared.u32 [%slot], %t;
    bar.warp.sync -1; // #sync
    ld.shared.u32 %r0, [%smem];)",
                                    32);
  expectNoReport(kernel.enableStrictMode());
  expectStrictReport(kernel.removeLines("sync"), "^race: .*bar.warp.sync");
}

static TestKernel getRemoteReadKernel() {
  return makePtxKernel(R"(
    st.shared.u32 [%slot], %rank;
    barrier.cluster.arrive; barrier.cluster.wait;
    xor.b32 %r0, %rank, 1; mapa.shared::cluster.u32 %r0, %slot, %r0;
    ld.shared::cluster.u32 %r1, [%r0]; st.global.u32 [%result], %r1;
    barrier.cluster.arrive.relaxed; barrier.cluster.wait; // #last
  )",
                       32, 2);
}

TEST(Race, AcrossBlocks) {
  expectNoReport(getRemoteReadKernel().enableStrictMode());
  EXPECT_EQ(getRemoteReadKernel().run().out[0], 1U);
  expectReport(getRemoteReadKernel().replaceText("arrive;", "arrive.relaxed;"),
               "^race: .*release");
}

TEST(Race, BetweenClustersInGlobalMemory) {
  // Each block updates its own 32 bytes in place.
  TestKernel kernel = makePtxKernel(R"(
    mad.lo.u32 %r1, %ctaid.x, 32, %t; cvt.u64.u32 %d0, %r1; add.u64 %d0, %d0, %in;
    ld.global.u8 %r2, [%d0]; st.global.u8 [%d0], %r2;)",
                                    32);
  kernel.shape.grid[0] = 5;
  expectNoReport(kernel.enableStrictMode());
  expectReport(kernel.replaceText("x, 32", "x, 31")
                   .replaceText("ld.global.u8 %r2, [%d0];", ""),
               "^race: at offset 31 of a global.*write by block .0,0,0. at "
               "kernel:12.*write by block .1,0,0.");
  TestKernel shifted = kernel.replaceText("%r2, [%d0]", "%r2, [%d0 + 1]");
  expectReport(
      shifted,
      "^race: at offset 32 .*read by block .0,0,0..*write by block .1,0,0.");
  expectReport(shifted.replaceText(
                   "st.global", "red.global.add.u32 [%in + 512], 1; st.global"),
               "^race: .*no release and acquire of GPU scope");
}

TEST(Race, WithThePreviousLaunch) {
  TestKernel kernel = makePtxKernel(R"(
    griddepcontrol.launch_dependents;
    griddepcontrol.wait; // #wait
    ld.global.u32 %r1, [%in];)");
  expectNoReport(kernel.removeLines("wait"));
  kernel.shape.overlaps = true;
  expectNoReport(kernel.enableStrictMode());
  expectReport(kernel.removeLines("wait"),
               "^race: .*before griddepcontrol.wait");
}

TEST(Exit, WhileThePeerAccessesSharedMemory) {
  expectReport(getRemoteReadKernel().removeLines("last"), "^exit: .*its peer");
}

TEST(Statistics, CountsBytesAndConflicts) {
  TestKernel kernel = makePtxKernel(R"(
    ld.global.u32 %r1, [%in]; mad.lo.u32 %r0, %t, STRIDE, %smem; st.shared.u32 [%r0], %r1;)",
                                    32);
  std::string statistics = kernel.replaceText("STRIDE", "132").run().statistics;
  for (const char *line :
       {"global bytes read: 128\n", "shared bytes written: 128\n",
        "bank conflicts: 0\n", "shared bytes per block: 32768\n"})
    EXPECT_THAT(statistics, HasSubstr(line));
  EXPECT_THAT(
      kernel.replaceText("STRIDE", "128").run().statistics,
      ContainsRegex(
          "bank conflicts: 31\n.*31 conflicts at kernel:11: st.shared"));
  // A 16-byte access takes a quarter of the warp at a time.
  kernel = kernel.replaceText("u32 [%r0], %r1",
                              "v4.u32 [%r0], {%r1, %r1, %r1, %r1}");
  EXPECT_THAT(kernel.replaceText("STRIDE", "16").run().statistics,
              HasSubstr("conflicts: 0\n"));
  EXPECT_THAT(kernel.replaceText("STRIDE", "32").run().statistics,
              HasSubstr("conflicts: 4\n"));
}

} // namespace tilecore::sim
