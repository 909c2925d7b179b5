//===- AmdgpuTest.cpp - AMDGPU LLVM IR ------------------------------------===//

#include "Kernels.h"

namespace tilecore::sim {

using testing::HasSubstr;

static TestKernel getExchangeKernel(std::string target) {
  return makeAmdgpuKernel(R"(
    store i32 %t, ptr addrspace(3) %slot
    fence syncscope("workgroup") release ; #release
    call void @llvm.amdgcn.s.barrier() ; #barrier
    fence syncscope("workgroup") acquire ; #acquire
    %other = xor i32 %t, 64
    %otherSlot = getelementptr i32, ptr addrspace(3) @lds, i32 %other
    %x = load i32, ptr addrspace(3) %otherSlot
    store i32 %x, ptr addrspace(1) %result)",
                          128, std::move(target));
}

TEST(Amdgpu, BarriersAndFences) {
  for (const char *target : {"gfx1100", "gfx1201", "gfx942"}) {
    TestKernel kernel = getExchangeKernel(target);
    expectNoReport(kernel.enableStrictMode());
    EXPECT_EQ(kernel.run().out[1], 65U);
    expectReport(kernel.removeLines("barrier"),
                 "^(race|uninitialised): .*LDS.*kernel:13: %x = load");
    expectReport(kernel.removeLines("release"),
                 "^race: .*release or an acquire");
    expectStrictReport(kernel.removeLines("acquire"),
                       "^race: .*release or an acquire");
    expectNoReport(
        kernel.replaceText(R"(fence syncscope("workgroup") release)",
                           R"x(call void asm "s_waitcnt lgkmcnt(0)", ""())x"));
  }
}

TEST(Amdgpu, SplitBarrier) {
  TestKernel kernel = getExchangeKernel("gfx1201").replaceText(
      "barrier() ; #barrier", R"(barrier.signal(i32 -1) ; #signal
    call void @llvm.amdgcn.s.barrier.wait(i16 -1))");
  expectNoReport(kernel.enableStrictMode());
  expectReport(kernel.removeLines("signal"), "^deadlock: ");
  kernel.target = "gfx1100";
  expectReport(kernel, "error: a split barrier requires gfx12");
}

static TestKernel getWmmaKernel() {
  return makeAmdgpuKernel(R"(
    %row = and i32 %t, 15
    %value = uitofp i32 %row to half
    %a = insertelement <16 x half> zeroinitializer, half %value, i32 0
    %on = icmp ult i32 %t, 32
    br i1 %on, label %multiply, label %end
  multiply:
    %d = call <8 x float> @llvm.amdgcn.wmma.f32.16x16x16.f16(<16 x half> %a, <16 x half> %a, <8 x float> zeroinitializer)
    %x = extractelement <8 x float> %d, i32 1
    store float %x, ptr addrspace(1) %result
    br label %end
  end:)");
}

TEST(Amdgpu, Wmma) {
  EXPECT_EQ(getWmmaKernel().run().out[21], std::bit_cast<uint32_t>(3.0F * 5));
  expectReport(getWmmaKernel().replaceText("%t, 15", "%t, 31"),
               "^replication: lanes 16 to 31 must repeat operand A");
  expectReport(getWmmaKernel().replaceText("%t, 32", "%t, 9"),
               "^divergence: .*active mask");
  TestKernel kernel = getWmmaKernel();
  kernel.target = "gfx1201";
  expectReport(kernel, "error: A, B, C and D have 8, 8, 8 and 8 registers");
  kernel.target = "gfx942";
  expectReport(kernel, "error: WMMA requires RDNA");
}

TEST(Amdgpu, PhisAreParallelAndLanesReconverge) {
  RunResult runResult = makeAmdgpuKernel(R"(
    br label %loop
  loop:
    %i = phi i32 [0, %entry], [%next, %loop]
    %a = phi i32 [1, %entry], [%b, %loop]
    %b = phi i32 [2, %entry], [%a, %loop]
    %next = add i32 %i, 1
    %more = icmp ult i32 %i, %t
    br i1 %more, label %loop, label %end
  end:
    %odd = icmp eq i32 %a, 2
    %x = call i32 @llvm.amdgcn.ballot(i1 %odd)
    store i32 %x, ptr addrspace(1) %result)")
                            .run();
  EXPECT_EQ(runResult.out[0], 0xAAAAAAAAU);
}

/// Returns the value of %x in lane 21 after `lines`, and expects the same
/// values from their machine code.
static uint32_t evaluateInLane21(const std::string &lines,
                                 const char *target = "gfx1201") {
  TestKernel kernel = makeAmdgpuKernel(
      lines + "\nstore i32 %x, ptr addrspace(1) %result", 64, target);
  RunResult runResult = kernel.run(), machineResult = kernel.assemble().run();
  EXPECT_EQ(runResult.report + machineResult.report, "") << lines;
  EXPECT_EQ(runResult.out, machineResult.out) << lines;
  return runResult.out[21];
}

TEST(Amdgpu, SubWordValues) {
  EXPECT_EQ(evaluateInLane21(R"(%a = trunc i32 %t to i8
    %b = mul i8 %a, 10
    %c = sdiv i8 %b, 4
    %x = sext i8 %c to i32)"),
            static_cast<uint32_t>(-46 / 4));
  EXPECT_EQ(evaluateInLane21(R"(%a = bitcast i64 u0x8877665544332211 to <8 x i8>
    %b = shufflevector <8 x i8> %a, <8 x i8> splat (i8 1), <4 x i32> <i32 7, i32 8, i32 2, i32 1>
    %i = and i32 %t, 3
    %c = insertelement <4 x i8> %b, i8 9, i32 %i
    %x = bitcast <4 x i8> %c to i32)"),
            0x22330988U);
  EXPECT_EQ(
      evaluateInLane21(
          R"(%a = call {i32, i1} @llvm.umul.with.overflow(i32 %t, i32 u0x10000000)
    %b = extractvalue {i32, i1} %a, 1
    %c = extractvalue {i32, i1} %a, 0
    %x = select i1 %b, i32 %c, i32 0)"),
      0x50000000U);
}

TEST(Amdgpu, Fp8FormatsDifferByTarget) {
  const char *convert = "%x = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float 1.0, "
                        "float 1.0e4, i32 0, i1 false)";
  EXPECT_EQ(evaluateInLane21(convert), 0x7F38U);
  EXPECT_EQ(evaluateInLane21(convert, "gfx942"), 0x8040U);
  EXPECT_EQ(
      evaluateInLane21(
          std::string("call void @llvm.amdgcn.s.setreg(i32 1473, i32 1)\n") +
          convert),
      0x7E38U);
}

TEST(Amdgpu, ConvertsFp8ToF32) {
  const char *single =
      R"(%f = call float @llvm.amdgcn.cvt.f32.fp8(i32 u0x00380000, i32 2)
    %x = bitcast float %f to i32)";
  // For gfx12, LLVM 22 drops the high half of a constant operand.
  const char *pair = R"(%bytes = or i32 %t, u0x81000000
    %v = call <2 x float> @llvm.amdgcn.cvt.pk.f32.bf8(i32 %bytes, i1 true)
    %f = extractelement <2 x float> %v, i32 1
    %x = bitcast float %f to i32)";
  EXPECT_EQ(evaluateInLane21(single), std::bit_cast<uint32_t>(1.0F));
  EXPECT_EQ(evaluateInLane21(single, "gfx942"), std::bit_cast<uint32_t>(0.5F));
  EXPECT_EQ(evaluateInLane21(pair), std::bit_cast<uint32_t>(-0x1p-16F));
  EXPECT_EQ(evaluateInLane21(pair, "gfx942"),
            std::bit_cast<uint32_t>(-0x1p-17F));
  expectReport(makeAmdgpuKernel(single), "error: gfx11 has no fp8 conversions");
  EXPECT_EQ(evaluateInLane21("%x = call i32 @llvm.amdgcn.perm(i32 u0x88776655, "
                             "i32 u0x44332211, i32 u0x0C0B0400)"),
            0x00FF5511U);
}

/// Returns element 0 of `result` for an instruction with splat operands.
static uint32_t evaluateMma(const char *target, const std::string &result,
                            const std::string &call) {
  std::string element = result.substr(result.find('x') + 2);
  element.pop_back();
  return evaluateInLane21("%d = call " + result + " @llvm.amdgcn." + call +
                              "\n%e = extractelement " + result +
                              " %d, i32 0\n%x = bitcast " + element +
                              " %e to i32",
                          target);
}

TEST(Amdgpu, MultipliesFp8) {
  // 0x44 is 3 as fp8 and 4 as bf8, and 0x3C is 1.5 and 1; half that on gfx942.
  for (auto [types, product] :
       {std::pair("fp8.fp8", 4.5F), std::pair("fp8.bf8", 3.0F),
        std::pair("bf8.fp8", 6.0F), std::pair("bf8.bf8", 4.0F)}) {
    EXPECT_EQ(
        evaluateMma("gfx1201", "<8 x float>",
                    std::string("wmma.f32.16x16x16.") + types +
                        "(<2 x i32> splat (i32 u0x44444444), <2 x i32> splat "
                        "(i32 u0x3C3C3C3C), <8 x float> zeroinitializer)"),
        std::bit_cast<uint32_t>(16 * product));
    EXPECT_EQ(
        evaluateMma("gfx942", "<4 x float>",
                    std::string("mfma.f32.16x16x32.") + types +
                        "(i64 u0x4444444444444444, i64 u0x3C3C3C3C3C3C3C3C, <4 "
                        "x float> zeroinitializer, i32 0, i32 0, i32 0)"),
        std::bit_cast<uint32_t>(32 * product / 4));
  }
}

TEST(Amdgpu, MultipliesIntegersAndXf32) {
  for (auto [target, words] :
       {std::pair("gfx1100", "4"), std::pair("gfx1201", "2")}) {
    std::string ones = std::string("<") + words + " x i32> splat (i32 -1), ";
    EXPECT_EQ(evaluateMma(target, "<8 x i32>",
                          "wmma.i32.16x16x16.iu8(i1 true, " + ones +
                              "i1 false, " + ones +
                              "<8 x i32> splat (i32 1), i1 false)"),
              1U - 16 * 255);
  }
  EXPECT_EQ(evaluateMma("gfx942", "<16 x i32>",
                        "mfma.i32.32x32x16.i8(i64 -1, i64 u0x0202020202020202, "
                        "<16 x i32> zeroinitializer, i32 0, i32 0, i32 0)"),
            -32U);
  // The low 13 bits of 1 + 2^-10 + 2^-11 are truncated.
  EXPECT_EQ(evaluateMma("gfx942", "<4 x float>",
                        "mfma.f32.16x16x8.xf32(<2 x float> splat (float "
                        "0x3FF0060000000000), <2 x float> splat (float 1.0), "
                        "<4 x float> zeroinitializer, i32 0, i32 0, i32 0)"),
            std::bit_cast<uint32_t>(8 + 0x1p-7F));
}

TEST(Amdgpu, ReportsIncludeTheFullSourcePath) {
  TestKernel kernel = makeAmdgpuKernel("call void @llvm.trap(), !dbg !4")
                          .replaceText("%out) {", "%out) !dbg !3 {");
  kernel.text += R"(!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "model.py", directory: "/home/user")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "k", file: !1, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DILocation(line: 12, column: 3, scope: !3))";
  expectReport(kernel, "^assertion: .* /home/user/model.py:12:3");
  kernel.target = "gfx1201";
  expectReport(kernel.assemble(), "^assertion: .* /home/user/model.py:12:3");
}

TEST(Amdgpu, CrossLaneOperations) {
  for (auto [call, expected] :
       std::initializer_list<std::pair<const char *, uint32_t>>{
           {"readfirstlane(i32 %t)", 0},
           {"readlane(i32 %t, i32 7)", 7},
           {"ds.bpermute(i32 12, i32 %t)", 3},
           {"ds.swizzle(i32 %t, i32 u0x101F)", 17},
           {"permlanex16(i32 0, i32 %t, i32 u0x76543210, i32 u0xFEDCBA98, i1 "
            "false, i1 false)",
            5},
           {"update.dpp(i32 99, i32 %t, i32 u0x112, i32 15, i32 15, i1 false)",
            19},
           {"update.dpp(i32 99, i32 %t, i32 u0x118, i32 15, i32 15, i1 false)",
            99},
           {"mbcnt.lo(i32 -1, i32 1)", 22},
           {"sudot4(i1 true, i32 u0xFF02, i1 false, i32 u0xFF03, i32 %t, i1 "
            "false)",
            21 + 6 - 255U}})
    EXPECT_EQ(
        evaluateInLane21(std::string("%x = call i32 @llvm.amdgcn.") + call),
        expected)
        << call;
}

TEST(Amdgpu, BufferRangeCheck) {
  std::string load = R"(
    %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %in, i16 0, i64 64, i32 u0x31027000)
    %x = call i32 @llvm.amdgcn.raw.ptr.buffer.load(ptr addrspace(8) %r, i32 )";
  EXPECT_EQ(evaluateInLane21(load + "60, i32 0, i32 0)"), 15U);
  EXPECT_EQ(evaluateInLane21(load + "64, i32 0, i32 0)"), 0U);
}

TEST(Amdgpu, ReadsTheDispatchPacket) {
  EXPECT_EQ(
      evaluateInLane21(R"(%p = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
    %q = getelementptr i8, ptr addrspace(4) %p, i32 12
    %x = load i32, ptr addrspace(4) %q)"),
      64U);
}

TEST(Amdgpu, CdnaGroupsLanesOfWideReads) {
  // Lanes 0 to 3 and 20 to 23 read the same banks, in rows of their own.
  std::string body = R"(
    %row = lshr i32 %t, 4
    %shift = mul i32 %row, 36
    %column = and i32 %t, 15
    %chunk = add i32 %shift, %column
    %p = getelementptr <4 x i32>, ptr addrspace(3) @lds, i32 %chunk
    store <4 x i32> zeroinitializer, ptr addrspace(3) %p
    %x = load <4 x i32>, ptr addrspace(3) %p)";
  EXPECT_THAT(makeAmdgpuKernel(body, 64, "gfx1100").run().statistics,
              HasSubstr("conflicts: 0\n"));
  EXPECT_THAT(makeAmdgpuKernel(body, 64, "gfx942").run().statistics,
              HasSubstr("conflicts: 8\n"));
}

TEST(Amdgpu, Faults) {
  expectReport(makeAmdgpuKernel("%p = getelementptr i8, ptr addrspace(1) %in, "
                                "i32 2\n%x = load i32, ptr addrspace(1) %p"),
               "^misaligned: ");
  expectReport(makeAmdgpuKernel("store i8 0, ptr addrspace(3) getelementptr "
                                "(i8, ptr addrspace(3) @lds, i32 32768)"),
               "^out-of-bounds: .*LDS");
  expectReport(makeAmdgpuKernel("%x = frobnicate i32 %t"),
               "^kernel:7: error: ");
  expectReport(makeAmdgpuKernel("%x = add i32 %x, 1"), "error: invalid IR");
  expectReport(makeAmdgpuKernel("%x = call i64 @llvm.amdgcn.s.getpc()"),
               "^kernel:7: .*unknown intrinsic");
  expectReport(makeAmdgpuKernel(R"(call void asm "v_frob", ""())"),
               "^kernel:7: .*unknown instruction 'v_frob'");
  expectReport(makeAmdgpuKernel("", 64, "gfx900"), "no model of the target");
}

} // namespace tilecore::sim
