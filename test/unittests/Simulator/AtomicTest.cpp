//===- AtomicTest.cpp - The forms of atom, red and bulk reductions --------===//

#include "Kernels.h"

#include <format>

namespace tilecore::sim {
namespace {

/// One element of memory and of the operand, and the expected result.
struct AtomicCase {
  const char *form;
  unsigned bits;
  uint64_t initial, operand, expected;
};

} // namespace

constexpr uint64_t kMinusTwo = ~uint64_t{1};

constexpr AtomicCase kScalarCases[] = {
    {"add.u32", 32, 0xFFFFFFFF, 3, 2},
    {"add.s32", 32, 5, 0xFFFFFFFE, 3},
    {"add.u64", 64, 0xFFFFFFFF, 1, 0x100000000},
    {"min.u32", 32, 5, 0xFFFFFFFE, 5},
    {"min.s32", 32, 5, 0xFFFFFFFE, 0xFFFFFFFE},
    {"max.u64", 64, 5, kMinusTwo, kMinusTwo},
    {"max.s64", 64, 5, kMinusTwo, 5},
    {"and.b32", 32, 12, 10, 8},
    {"or.b64", 64, 0xC00000000, 10, 0xC0000000A},
    {"xor.b32", 32, 12, 10, 6},
    {"inc.u32", 32, 4, 5, 5},
    {"inc.u32", 32, 5, 5, 0},
    {"dec.u32", 32, 0, 5, 5},
    {"dec.u32", 32, 3, 5, 2},
    // 1 + 1.5 ulp is halfway, and rounds to the even 1 + 2 ulp.
    {"add.f32", 32, 0x3F800001, 0x33800000, 0x3F800002},
    {"add.f64", 64, 0x3FF0000000000001, 0x3CA0000000000000, 0x3FF0000000000002},
    {"add.noftz.f16", 16, 0x3C01, 0x1000, 0x3C02},
    {"add.noftz.bf16", 16, 0x3F81, 0x3B80, 0x3F82},
    {"add.noftz.f32", 32, 1, 2, 3},
};

constexpr AtomicCase kPackedCases[] = {
    {"add.noftz.f16x2", 32, 0x3C000001, 0x40000002, 0x42000003},
    {"add.noftz.bf16x2", 32, 0x3F800001, 0x40000002, 0x40400003},
};

static const char *getRegister(unsigned bits) {
  return bits == 16 ? "%h" : bits == 32 ? "%r1" : "%d1";
}

/// Runs `body` in one thread, and returns the first 16 bytes of `out`, which
/// start as zero.
static std::array<uint64_t, 2> computeOutput(const std::string &body) {
  RunResult result =
      makePtxKernel("st.global.v2.u64 [%out], {0, 0};" + body, 1).run();
  EXPECT_EQ(result.report, "") << body;
  return std::bit_cast<std::array<uint64_t, 2>>(
      std::array{result.out[0], result.out[1], result.out[2], result.out[3]});
}

/// Expects `atom` and `red` to update global and shared memory as in `test`.
static void expectScalarUpdate(const AtomicCase &test) {
  for (auto [space, address] :
       {std::pair("global", "%in"), std::pair("shared", "%smem")}) {
    std::string body = std::format(
        R"(st.{0}.b64 [{1}], {2}; st.{0}.b64 [{1} + 8], {2};
           mov.b{3} {4}, {5}; red.{0}.{6} [{1} + 8], {4}; atom.{0}.{6} {4}, [{1}], {4};
           ld.{0}.v2.b64 {{%d2, %d3}}, [{1}];)",
        space, address, test.initial, test.bits, getRegister(test.bits),
        test.operand, test.form);
    EXPECT_THAT(computeOutput(body + "st.global.v2.b64 [%out], {%d2, %d3};"),
                testing::Each(test.expected))
        << body;
    EXPECT_EQ(
        computeOutput(body + std::format("st.global.b{} [%out], {};", test.bits,
                                         getRegister(test.bits)))[0],
        test.initial)
        << body;
  }
}

TEST(Atomic, ScalarTypes) {
  std::ranges::for_each(kScalarCases, expectScalarUpdate);
  std::ranges::for_each(kPackedCases, expectScalarUpdate);
}

TEST(Atomic, BulkReductionTypes) {
  for (const AtomicCase &test : kScalarCases)
    EXPECT_EQ(
        computeOutput(std::format(
            R"(st.global.b64 [%out], {}; st.shared.v2.b64 [%smem], {{{}, 0}}; fence.proxy.async;
        cp.reduce.async.bulk.relaxed.gpu.global.shared::cta.bulk_group.{} [%out], [%smem], 16;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
            test.initial, test.operand, test.form))[0],
        test.expected)
        << test.form;
}

TEST(Atomic, FlushesSubnormalsOnlyInGlobalMemory) {
  EXPECT_THAT(computeOutput(R"(mov.b32 %r1, 2;
    st.global.b32 [%out], 1; red.global.add.f32 [%out], %r1;
    st.shared.b32 [%smem], 1; red.shared.add.f32 [%smem], %r1;
    ld.shared.b32 %r2, [%smem]; st.global.b32 [%out + 8], %r2;)"),
              testing::ElementsAre(0, 3));
}

TEST(Atomic, VectorTypes) {
  // The operand's halves are, as f16, 2 and -1, and as bf16, 2 and -2^-7.
  std::string setup = R"(
    st.global.v4.b32 [%out], {0x3C003C00, 0x44004400, 0x3C003C00, 0x44004400};
    mov.b32 %r1, 0xBC004000; mov.b16 %h, 0x4000; mov.b32 %r2, 0x44004400; red.global.)";
  constexpr uint64_t kInitial = 0x440044003C003C00;
  for (auto [instruction, low, high] :
       std::initializer_list<std::tuple<const char *, uint64_t, uint64_t>>{
           {"add.noftz.v2.f16 [%out], {%h, %h};", 0x4400440042004200, kInitial},
           {"max.noftz.v4.bf16 [%out], {%h, %h, %h, %h};", 0x4400440040004000,
            kInitial},
           {"min.noftz.v8.f16 [%out], {%h, %h, %h, %h, %h, %h, %h, %h};",
            0x400040003C003C00, 0x400040003C003C00},
           {"add.noftz.v2.f16x2 [%out], {%r1, %r1};", 0x4200460000004200,
            kInitial},
           {"min.noftz.v4.bf16x2 [%out], {%r1, %r1, %r1, %r1};",
            0xBC004000BC003C00, 0xBC004000BC003C00},
           {"add.v4.f32 [%out], {0.0, %r2, 0.0, 0.0};", 0x448044003C003C00,
            kInitial}})
    EXPECT_THAT(computeOutput(setup + instruction),
                testing::ElementsAre(low, high))
        << instruction;
  EXPECT_EQ(computeOutput(setup + R"(add.f32 [%out], 0.0;
    atom.global.add.v2.f32 {%r3, %r4}, [%out], {%r2, %r2};
    st.global.v2.b32 [%out + 8], {%r3, %r4};)")[1],
            kInitial);
}

TEST(Atomic, ExchangeAndCompareAndSwap) {
  for (unsigned bits : {16, 32, 64})
    EXPECT_THAT(computeOutput(std::format(
                    R"(atom.global.cas.b{0} {1}, [%out], 0, 5;
                       atom.global.cas.b{0} {1}, [%out], 0, 6; st.global.b{0} [%out + 8], {1};)",
                    bits, getRegister(bits))),
                testing::Each(5));
  std::string setup = R"(.reg .b128 a, b, c;
    mov.b128 a, {1, 2}; mov.b128 b, {1, 3}; mov.b128 c, {4, 5};
    atom.global.exch.b128 a, [%out], a;)";
  EXPECT_THAT(computeOutput(setup + "atom.global.cas.b128 b, [%out], b, c;"),
              testing::ElementsAre(1, 2));
  // The first attempt fails, and returns the value that the second expects.
  EXPECT_THAT(computeOutput(setup + R"(atom.global.cas.b128 b, [%out], b, c;
                                       atom.global.cas.b128 c, [%out], b, c;)"),
              testing::ElementsAre(4, 5));
}

TEST(Atomic, LockWithEachOrderAndScope) {
  for (std::string scope : {"gpu", "sys"})
    for (auto [acquire, release] :
         {std::pair("acquire", "release"), std::pair("acq_rel", "acq_rel")}) {
      TestKernel kernel = makePtxKernel(std::format(R"(
      SPIN: atom.{1}.{0}.global.cas.b32 %r1, [%in], 0, 1; setp.ne.u32 %p, %r1, 0;
      @%p nanosleep.u32 100; @%p bra SPIN;
      ld.global.u32 %r2, [%in + 4]; add.u32 %r2, %r2, 1; st.global.u32 [%in + 4], %r2; st.global.u32 [%out], %r2;
      atom.{2}.{0}.global.exch.b32 _, [%in], 0;)",
                                                    scope, acquire, release),
                                        1);
      kernel.shape.grid[0] = 8;
      kernel.options.strict = true;
      expectNoReport(kernel);
      EXPECT_EQ(kernel.run().out[0], 9U);
      expectReport(kernel.replaceText(acquire, "relaxed"), "^race: ");
      expectReport(
          kernel.replaceText(scope + ".global.exch", "cta.global.exch"),
          "^race: ");
    }
}

TEST(Atomic, RejectsUndefinedForms) {
  for (auto [instruction, expected] :
       {std::pair("red.global.add.s64 [%in], 1;", "not defined"),
        std::pair("red.global.add.u16 [%in], 1;", "not defined"),
        std::pair("red.global.inc.s32 [%in], 1;", "not defined"),
        std::pair("red.global.exch.b32 [%in], 1;", "not defined"),
        std::pair("red.global.add.f32x2 [%in], %d0;", "not defined"),
        std::pair("red.global.max.f32 [%in], 1.0;", "only scalar"),
        std::pair("red.global.add.f16 [%in], %h;", "noftz"),
        std::pair("red.global.add.v2.u32 [%in], {1, 1};", "vector atomic"),
        std::pair("red.shared.add.v2.f32 [%smem], {%t, %t};", "vector atomic"),
        std::pair("cp.reduce.async.bulk.global.shared::cta.bulk_group.max.f32 "
                  "[%in], [%smem], 16;",
                  "not defined")})
    EXPECT_THAT(makePtxKernel(instruction).run().report,
                testing::ContainsRegex(std::string("error: .*") + expected))
        << instruction;
  for (const char *instruction : {"red.global.add.noftz.bf16 [%in], %h;",
                                  "red.global.add.v2.f32 [%in], {%t, %t};"})
    expectReport(makePtxKernel(instruction, 1, 1, "sm_89")
                     .replaceText("%cluster_ctarank", "0"),
                 "error: .*requires sm_90");
}

} // namespace tilecore::sim
