//===- CodeObjectTest.cpp - AMD machine code ------------------------------===//
//
// AmdgpuTest.cpp and ScalarTest.cpp also run their kernels as code objects.
// LLVM adds no waits for inline assembly, so these tests control all of them.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"

#include <format>

namespace tilecore::sim {

using Text = std::string;

constexpr std::array kTargets{"gfx1100", "gfx1201", "gfx942"};

/// Returns a kernel that runs `assembly` and stores v1. The thread index is in
/// v2, four times that in v3, and `in` in s[20:21]. v4 to v15, s22 and s23 are
/// free.
static TestKernel makeAssemblyKernel(const Text &assembly, const Text &target,
                                     uint32_t threads = 64) {
  return makeAmdgpuKernel(std::format(R"(%offset = shl i32 %t, 2
    %x = call i32 asm sideeffect "{}",
        "=&{{v1}},{{v2}},{{v3}},{{s[20:21]}},~{{v[4:15]}},~{{s[22:23]}},~{{vcc}},~{{scc}},~{{memory}}"
        (i32 %t, i32 %offset, ptr addrspace(1) %in)
    store i32 %x, ptr addrspace(1) %result)",
                                      assembly),
                          threads, target)
      .enableStrictMode()
      .assemble();
}

/// Returns v1 of lane 21 after `assembly`.
static uint32_t evaluateAssembly(const Text &assembly, const Text &target) {
  RunResult runResult = makeAssemblyKernel(assembly, target).run();
  EXPECT_EQ(runResult.report, "") << assembly;
  return runResult.out[21];
}

namespace {
/// The spelling of a target's waits. The assembler accepts the older names of
/// the memory instructions for all targets.
class Waits : public testing::TestWithParam<const char *> {
protected:
  static bool isGfx12() { return GetParam() == Text("gfx1201"); }
  static Text formatWait(const char *counter, const char *gfx12Counter,
                         int count) {
    return isGfx12() ? std::format("s_wait_{} {}\n", gfx12Counter, count)
                     : std::format("s_waitcnt {}({})\n", counter, count);
  }
  static Text waitForLoads(int count) {
    return formatWait("vmcnt", "loadcnt", count);
  }
  static Text waitForLds(int count) {
    return formatWait("lgkmcnt", "dscnt", count);
  }
  static Text waitForScalars(int count) {
    return formatWait("lgkmcnt", "kmcnt", count);
  }
  static void expectPending(const Text &assembly, const Text &pattern) {
    expectReport(makeAssemblyKernel(assembly, GetParam()),
                 "^pending: a register is " + pattern);
  }
};
} // namespace

TEST_P(Waits, VectorLoadsCompleteInOrder) {
  Text loads = "global_load_dword v4, v3, s[20:21] offset:4\n"
               "global_load_dword v5, v3, s[20:21] offset:8\n";
  Text drain = waitForLoads(0);
  EXPECT_EQ(
      evaluateAssembly(loads + waitForLoads(1) + "v_mov_b32 v1, v4\n" + drain,
                       GetParam()),
      22U);
  expectPending(loads + waitForLoads(1) + "v_mov_b32 v1, v5",
                "read .*not waited for: .*kernel:0x[0-9a-f]+: global_load_.* "
                "v5.*by .*v_mov_b32_e32 v1, v5");
  expectPending(loads + waitForLds(0) + "v_mov_b32 v1, v4", "read");
  expectPending(loads + "v_mov_b32 v4, 0", "overwritten");
  EXPECT_EQ(evaluateAssembly(loads + "global_load_dword v4, v3, s[20:21]\n" +
                                 drain + "v_mov_b32 v1, v4",
                             GetParam()),
            21U);
}

TEST_P(Waits, ScalarLoadsCompleteOutOfOrder) {
  Text loads = "s_load_dword s22, s[20:21], 0x10\n"
               "s_load_dword s23, s[20:21], 0x20\n";
  EXPECT_EQ(evaluateAssembly(loads + waitForScalars(0) + "v_mov_b32 v1, s22",
                             GetParam()),
            4U);
  expectPending(loads + waitForScalars(1) + "v_mov_b32 v1, s22",
                "read .*requires a count of 0");
}

TEST_P(Waits, ScalarLoadsDoNotCompleteLdsReads) {
  Text read = "ds_write_b32 v3, v2\nds_read_b32 v4, v3\n";
  Text use = waitForLds(1) + "v_mov_b32 v1, v4\n" + waitForLds(0);
  EXPECT_EQ(evaluateAssembly(read + "ds_read_b32 v5, v3\n" + use, GetParam()),
            21U);
  expectPending(read + "s_load_dword s22, s[20:21], 0\n" + use, "read");
}

TEST_P(Waits, StoresCountAsLoadsOnlyOnCdna) {
  Text assembly = "global_load_dword v4, v3, s[20:21]\n"
                  "global_store_dword v3, v2, s[20:21] offset:1024\n" +
                  waitForLoads(1) + "v_mov_b32 v1, v4";
  if (GetParam() == Text("gfx942"))
    EXPECT_EQ(evaluateAssembly(assembly, GetParam()), 21U);
  else
    expectPending(assembly, "read");
}

TEST_P(Waits, FlatLoadsUseTwoCounters) {
  Text load = "v_mov_b32 v4, s20\nv_mov_b32 v5, s21\n"
              "flat_load_dword v6, v[4:5] offset:12\n" +
              waitForLoads(0);
  EXPECT_EQ(
      evaluateAssembly(load + waitForLds(0) + "v_mov_b32 v1, v6", GetParam()),
      3U);
  expectPending(load + "v_mov_b32 v1, v6", "read");
}

TEST_P(Waits, BarrierOrdersOnlyCompletedLdsAccesses) {
  auto makeKernel = [](int count) {
    return makeAssemblyKernel(
        "ds_write_b32 v3, v2\nds_write_b32 v3, v2 offset:1024\n" +
            waitForLds(count) +
            (isGfx12() ? "s_barrier_signal -1\ns_barrier_wait -1"
                       : "s_barrier") +
            "\nv_xor_b32 v4, 256, v3\nds_read_b32 v1, v4\n" + waitForLds(0),
        GetParam(), 128);
  };
  expectNoReport(makeKernel(1));
  EXPECT_EQ(makeKernel(1).run().out[1], 65U);
  expectReport(makeKernel(2),
               "^race: .*LDS.*no wait for it precedes the barrier");
}

// LLVM 22.1.8 drops the wait of the release fence at this loop header.
TEST_P(Waits, ReportsLostLdsWait) {
  TestKernel kernel =
      makeAmdgpuKernel(R"(
    %word = getelementptr i32, ptr addrspace(1) %in, i32 3
    %count = load i32, ptr addrspace(1) %word
    %peer = xor i32 %t, 64
    br label %loop
  loop:
    %i = phi i32 [%count, %entry], [%next, %latch]
    call void asm sideeffect "WAIT", ""() ; #workaround
    fence syncscope("workgroup") release
    call void @llvm.amdgcn.s.barrier()
    fence syncscope("workgroup") acquire
    %isFirst = icmp eq i32 %i, %count
    br i1 %isFirst, label %latch, label %read
  read:
    %from = getelementptr [128 x i32], ptr addrspace(3) @lds, i32 %i, i32 %peer
    %x = load i32, ptr addrspace(3) %from
    store i32 %x, ptr addrspace(1) %result
    br label %latch
  latch:
    %next = add i32 %i, -1
    %to = getelementptr [128 x i32], ptr addrspace(3) %slot, i32 %next
    store i32 %t, ptr addrspace(3) %to
    %more = icmp ne i32 %next, 0
    br i1 %more, label %loop, label %end
  end:)",
                       128, GetParam())
          .replaceText("WAIT",
                       isGfx12() ? "s_wait_dscnt 0" : "s_waitcnt lgkmcnt(0)");
  expectNoReport(kernel.assemble());
  TestKernel miscompiled = kernel.removeLines("workaround");
  expectNoReport(miscompiled);
  expectReport(miscompiled.assemble(),
               "^race: .*no wait for it precedes the barrier");
}

INSTANTIATE_TEST_SUITE_P(Targets, Waits, testing::ValuesIn(kTargets),
                         [](const auto &info) { return Text(info.param); });

// LLVM 22.1.8 sinks the WMMA into the branch that guards its only use.
TEST(CodeObject, ReportsWmmaUnderDivergentBranch) {
  TestKernel kernel = makeAmdgpuKernel(R"(
    %row = and i32 %t, 15
    %value = uitofp i32 %row to half
    %a = insertelement <16 x half> zeroinitializer, half %value, i32 0
    %d = call <8 x float> @llvm.amdgcn.wmma.f32.16x16x16.f16(<16 x half> %a, <16 x half> %a, <8 x float> zeroinitializer)
    call void asm sideeffect "", "v"(<8 x float> %d) ; #workaround
    %inRange = icmp ult i32 %row, 9
    br i1 %inRange, label %store, label %end
  store:
    %x = extractelement <8 x float> %d, i32 1
    store float %x, ptr addrspace(1) %result
    br label %end
  end:)");
  EXPECT_EQ(kernel.assemble().run().out[21], std::bit_cast<uint32_t>(3.0F * 5));
  TestKernel miscompiled = kernel.removeLines("workaround");
  expectNoReport(miscompiled);
  expectReport(miscompiled.assemble(),
               "^divergence: .*active mask is 0x1ff01ff.*v_wmma");
}

TEST(CodeObject, WmmaSignModifiers) {
  // Along K, A and B are 1, 2, 1, 2 and so on, so the low halves add 8 to C,
  // and the high halves 32.
  Text setUp;
  for (int index = 4; index < 8; ++index)
    setUp += std::format("v_mov_b32 v{}, 0x40003C00\n", index);
  for (auto [operands, expected] :
       {std::pair("1.0 neg_lo:[1,0,0]", 25.0F),
        std::pair("1.0 neg_hi:[0,1,0]", -23.0F),
        std::pair("1.0 neg_lo:[0,0,1]", 39.0F),
        std::pair("-2.0 neg_hi:[0,0,1]", 42.0F),
        std::pair("-2.0 neg_lo:[0,0,1] neg_hi:[0,0,1]", 38.0F)})
    EXPECT_EQ(evaluateAssembly(setUp +
                                   "v_wmma_f32_16x16x16_f16 v[8:15], v[4:7], "
                                   "v[4:7], " +
                                   operands + "\nv_mov_b32 v1, v8",
                               "gfx1201"),
              std::bit_cast<uint32_t>(expected))
        << operands;
}

TEST(CodeObject, TracksRegisterHalves) {
  Text load = "global_load_d16_b16 v1, v3, s[20:21]\n";
  EXPECT_EQ(
      evaluateAssembly("v_mov_b32 v1, 0x70000\n" + load +
                           "v_lshrrev_b16 v4.l, 0, v1.h\ns_waitcnt vmcnt(0)",
                       "gfx1100"),
      0x70015U);
  expectReport(makeAssemblyKernel(load + "v_mov_b16 v4.l, v1.l", "gfx1100"),
               "^pending: ");
}

TEST(CodeObject, LoadsIntoLdsArePendingUntilTheirWait) {
  Text load = "s_mov_b32 m0, 0\ns_nop 0\nglobal_load_lds_dword v3, s[20:21]\n";
  Text read = "ds_read_b32 v1, v3 offset:4\ns_waitcnt lgkmcnt(0)";
  expectReport(makeAssemblyKernel(load + read, "gfx942", 32),
               "^race: .*may still be pending");
  EXPECT_EQ(
      evaluateAssembly(
          load + "s_waitcnt vmcnt(0)\nds_read_b32 v1, v3\ns_waitcnt lgkmcnt(0)",
          "gfx942"),
      21U);
}

TEST(CodeObject, ModifiersAndEncodings) {
  struct Case {
    const char *target, *assembly;
    uint32_t expected;
  };
  for (auto [target, assembly, expected] : std::initializer_list<Case>{
           // Both halves of a VOPD pair read the old values.
           {"gfx1100",
            "v_mov_b32 v4, 5\nv_dual_mov_b32 v4, v3 :: v_dual_add_nc_u32 v1, "
            "v4, v2",
            26},
           {"gfx1100", "v_cvt_f32_u32 v4, v2\nv_add_f32 v1, -|v4|, 1.0 div:2",
            std::bit_cast<uint32_t>(-10.0F)},
           {"gfx1100", "v_cvt_f32_u32 v4, v2\nv_mul_f32 v1, v4, 0.5 clamp",
            std::bit_cast<uint32_t>(1.0F)},
           {"gfx1100", "v_sub_nc_u32 v1, v2, v3 clamp", 0},
           {"gfx1100", "v_mov_b32 v1, 7\nv_add_nc_u16 v1.h, v2.l, v3.l",
            105 << 16 | 7},
           {"gfx1100",
            "v_mov_b32 v1, 0\nv_mov_b32 v4, 0x0123FF00\nv_sat_pk_u8_i16 v1.l, "
            "v4",
            0xFF00},
           {"gfx942", "v_mov_b32 v1, -1\nv_add_u16 v1, v2, v3", 105},
           {"gfx942", "v_mov_b32 v1, -1\nv_mad_u16 v1, v2, 2, v3", 0xFFFF007E},
           {"gfx1201", "v_add_nc_u32_dpp v1, v2, v2 dpp8:[7,6,5,4,3,2,1,0]",
            18 + 21},
           {"gfx1201", "v_mov_b32 v1, 9\nv_add_nc_u32_dpp v1, v2, v2 row_shr:8",
            9},
           {"gfx942", "v_add_u32_dpp v1, v2, v2 row_shr:8 bound_ctrl:1", 21},
           {"gfx942",
            "v_mov_b32 v1, -1\nv_mov_b32 v4, 0xFE00\nv_add_u32_sdwa v1, "
            "sext(v4), v2 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE "
            "src0_sel:BYTE_1",
            0xFF13FFFF},
           {"gfx1100",
            "v_mov_b32 v4, 0x40003C00\nv_pk_add_f16 v1, v4, v4 op_sel:[1,0] "
            "op_sel_hi:[0,1] neg_hi:[0,1]",
            0xBC004200},
           {"gfx942",
            "v_mov_b32 v4, 2.0\nv_mov_b32 v5, 4.0\nv_pk_mul_f32 v[6:7], "
            "v[4:5], v[4:5] op_sel_hi:[1,0]\nv_mov_b32 v1, v7",
            std::bit_cast<uint32_t>(8.0F)},
           {"gfx1100",
            "v_mov_b32 v4, 0x40003C00\nv_fma_mix_f32 v1, v4, 4.0, -v4 "
            "op_sel:[1,0,0] op_sel_hi:[1,0,1]",
            std::bit_cast<uint32_t>(7.0F)},
           {"gfx1100",
            "v_mov_b32 v1, 1\ns_mov_b32 s22, exec_lo\nv_cmpx_gt_u32 20, "
            "v2\nv_mov_b32 v1, 2\ns_mov_b32 exec_lo, s22",
            1},
           {"gfx1201",
            "s_add_co_u32 s22, -1, 3\ns_add_co_ci_u32 s23, s22, "
            "0\ns_cvt_f32_u32 "
            "s23, s23\nv_s_exp_f32 s23, s23\nv_mov_b32 v1, s23",
            std::bit_cast<uint32_t>(8.0F)},
           {"gfx1100", "s_round_mode 1\nv_add_f32 v1, 1.0, v2\ns_round_mode 0",
            0x3F800001},
           {"gfx1100",
            "s_denorm_mode 12\nv_add_f32 v1, v2, v2\ns_denorm_mode 15", 0}})
    EXPECT_EQ(evaluateAssembly(assembly, target), expected) << assembly;
}

/// Expects that `lines` give the same %x as LLVM IR and as machine code.
static void expectEqualToIr(const Text &lines, const Text &functions = "") {
  for (const char *target : kTargets) {
    TestKernel kernel = makeAmdgpuKernel(
        lines + "\nstore i32 %x, ptr addrspace(1) %result", 64, target);
    kernel.text += functions;
    RunResult expected = kernel.run(), actual = kernel.assemble().run();
    ASSERT_EQ(expected.report + actual.report, "") << target << ": " << lines;
    EXPECT_EQ(actual.out, expected.out) << target << ": " << lines;
  }
}

TEST(CodeObject, ScratchFlatAndCalls) {
  expectEqualToIr(R"(%array = alloca [64 x i32], addrspace(5)
    %element = getelementptr i32, ptr addrspace(5) %array, i32 %t
    store volatile i32 %t, ptr addrspace(5) %element
    store i32 100, ptr addrspace(3) %slot
    %private = addrspacecast ptr addrspace(5) %element to ptr
    %shared = addrspacecast ptr addrspace(3) %slot to ptr
    %odd = trunc i32 %t to i1
    %flat = select i1 %odd, ptr %private, ptr %shared
    %x = call i32 @load(ptr %flat))",
                  R"(define internal i32 @load(ptr %p) noinline {
    %x = load i32, ptr %p
    ret i32 %x
  })");
}

TEST(CodeObject, IndexedRegisters) {
  expectEqualToIr(R"(%p = getelementptr i32, ptr addrspace(1) %in, i32 %t
    %v = load <32 x i32>, ptr addrspace(1) %p, align 4
    %i = and i32 %t, 31
    %j = lshr i32 %t, 1
    %w = insertelement <32 x i32> %v, i32 1000, i32 %j
    %x = extractelement <32 x i32> %w, i32 %i)");
}

TEST(CodeObject, Atomics) {
  Text setUp = R"(%p = getelementptr i32, ptr addrspace(1) %in, i32 %t
    %v = sub i32 30, %t
    store i32 %t, ptr addrspace(3) %slot
  )";
  for (Text pointer : {"ptr addrspace(1) %p", "ptr addrspace(3) %slot"}) {
    Text finish = std::format("\n%new = load i32, {}\n%scaled = mul i32 %old, "
                              "1000\n%x = add i32 %scaled, %new",
                              pointer);
    for (Text name : {"add", "min", "umax", "xchg", "uinc_wrap"})
      expectEqualToIr(std::format("{}%old = atomicrmw {} {}, i32 %v seq_cst{}",
                                  setUp, name, pointer, finish));
    expectEqualToIr(std::format(
        "{}%pair = cmpxchg {}, i32 %v, i32 77 seq_cst seq_cst\n%old = "
        "extractvalue {{i32, i1}} %pair, 0{}",
        setUp, pointer, finish));
  }
}

TEST(CodeObject, BufferWordsAreCheckedSeparately) {
  expectEqualToIr(R"(%offset = shl i32 %t, 2
    %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %in, i16 0, i64 100, i32 u0x31027000)
    %v = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load(ptr addrspace(8) %r, i32 %offset, i32 0, i32 0)
    %x = call i32 @llvm.vector.reduce.add(<4 x i32> %v))");
}

TEST(CodeObject, InitialStateAndImplicitArguments) {
  for (const char *target : kTargets) {
    TestKernel kernel = makeAmdgpuKernel(R"(
      %p = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
      %q = getelementptr i32, ptr addrspace(4) %p, i32 1
      %blocksY = load i32, ptr addrspace(4) %q
      %by = call i32 @llvm.amdgcn.workgroup.id.y()
      %bz = call i32 @llvm.amdgcn.workgroup.id.z()
      %ty = call i32 @llvm.amdgcn.workitem.id.y()
      %tz = call i32 @llvm.amdgcn.workitem.id.z()
      %e = getelementptr [3 x [2 x [5 x [7 x i32]]]], ptr addrspace(1) %result, i32 %bz, i32 %by, i32 %tz, i32 %ty
      store i32 %blocksY, ptr addrspace(1) %e)",
                                         7, target);
    kernel.shape.grid = {1, 3, 2};
    kernel.shape.block = {7, 5, 2};
    RunResult runResult = kernel.assemble().run();
    EXPECT_EQ(runResult.report, "");
    EXPECT_EQ(std::ranges::count(runResult.out, 3U), 420) << target;
  }
}

TEST(CodeObject, TrapsHaveTheirMessages) {
  for (const char *target : kTargets) {
    TestKernel kernel = makeAmdgpuKernel(R"(
      %first = icmp eq i32 %t, 1000
      br i1 %first, label %trap0, label %check
    trap0:
      call void @llvm.trap() "tilecore.message"="first"
      br label %check
    check:
      %second = icmp eq i32 %t, 69
      br i1 %second, label %trap1, label %end
    trap1:
      call void @llvm.trap() "tilecore.message"="$0 \22second\22"
      br label %end
    end:)",
                                         128, target);
    expectReport(kernel.assemble(),
                 "^assertion: \\$0 \"second\"\n  by lane 5 .*s_trap 2");
    expectNoReport(kernel.replaceText("%t, 69", "%t, 128").assemble());
    expectReport(kernel.replaceText("%t, 69", "%t, 128")
                     .replaceText("1000", "3")
                     .assemble(),
                 "^assertion: first\n  by lane 3 ");
  }
}

TEST(CodeObject, Errors) {
  Text skip = "s_branch 2\n";
  expectReport(
      makeAssemblyKernel(skip + "v_cubeid_f32 v1, v2, v2, v2", "gfx1100"),
      "^kernel:0x[0-9a-f]+: v_cubeid_f32 .*: error: unknown instruction");
  expectReport(makeAssemblyKernel(".long 0xFFFFFFFF", "gfx1201"),
               "^kernel:0x[0-9a-f]+: .long 0xffffffff: error: unknown");
  expectReport(makeAssemblyKernel("ds_add_u32 v3, v2 gds", "gfx1100"),
               "error: the modifier 'gds' is unsupported");
  expectReport(makeAssemblyKernel("v_mov_b32 v1, v200", "gfx1100"),
               "error: register 200 is accessed, but the kernel descriptor");
  expectReport(makeAssemblyKernel("s_branch 1000", "gfx942"),
               "error: the branch target .* is not an instruction");

  TestKernel kernel = makeAmdgpuKernel("").assemble();
  kernel.target = "gfx1201";
  expectReport(kernel, "error: the code object is for gfx1100, but the target");
  kernel.target = "gfx1100";
  kernel.binary.resize(kernel.binary.size() / 2);
  expectReport(kernel, "^kernel: error: invalid code object");
}

} // namespace tilecore::sim
