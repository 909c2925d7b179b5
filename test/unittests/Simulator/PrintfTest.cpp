//===- PrintfTest.cpp - PTX's vprintf -------------------------------------===//

#include "Kernels.h"

#include <iterator>
#include <ranges>
#include <sstream>

namespace tilecore::sim {

/// Returns the declaration of a global variable that holds `text`.
static std::string declareString(const std::string &name,
                                 std::string_view text) {
  std::string declaration =
      ".global .b8 " + name + "[" + std::to_string(text.size() + 1) + "] = {";
  for (char character : text)
    declaration += std::to_string(character) + ", ";
  return declaration + "0};\n";
}

/// Returns a kernel that runs `stores` into the buffer `values`, calls
/// `vprintf` with `format`, and saves the result. %d2 points to "hello".
static TestKernel makePrintfKernel(std::string_view format,
                                   const std::string &stores,
                                   uint32_t threads = 1) {
  return makePtxKernel(R"(
    .local .align 8 .b8 values[96]; mov.u64 %d2, hello; cvta.global.u64 %d2, %d2;
    )" + stores + R"(
    mov.u64 %d0, format; cvta.global.u64 %d0, %d0; mov.u64 %d1, values; cvta.local.u64 %d1, %d1;
    { .param .b64 a; .param .b64 b; .param .b32 status;
      st.param.b64 [a], %d0; st.param.b64 [b], %d1;
      call.uni (status), vprintf, (a, b);
      ld.param.b32 %r0, [status]; }
    st.global.u32 [%result], %r0;
  )",
                       threads)
      .replaceText(".visible", declareString("format", format) +
                                   declareString("hello", "hello") +
                                   ".extern .func (.param .b32 r) vprintf("
                                   ".param .b64 a, .param .b64 b);\n.visible");
}

TEST(Printf, FormatsAlignedArguments) {
  RunResult result =
      makePrintfKernel("%d %lld|%-7s|%.2s %#x %c %8.3f %*u %hhd %p 100%% %q\n",
                       R"(
    st.local.u32 [values], -5; st.local.u64 [values + 8], -6000000000;
    st.local.u64 [values + 16], %d2; st.local.u64 [values + 24], %d2;
    st.local.u32 [values + 32], 255; st.local.u32 [values + 36], 65;
    st.local.f64 [values + 40], 1.5; st.local.u32 [values + 48], 3; st.local.u32 [values + 52], 7;
    st.local.u32 [values + 56], 511; st.local.u64 [values + 64], 4096;)")
          .run();
  EXPECT_EQ(result.report, "");
  EXPECT_EQ(result.printedText, "-5 -6000000000|hello  |he 0xff A    1.500   7 "
                                "-1 0x1000 100% %q\n");
  EXPECT_EQ(result.out[0], 11U);
}

TEST(Printf, OrderDependsOnlyOnTheSeed) {
  TestKernel kernel =
      makePrintfKernel("%d ", "st.local.u32 [values], %r0;", 96);
  kernel.shape.grid[0] = 6;
  std::string text = kernel.run(1).printedText;
  EXPECT_EQ(kernel.run(1).printedText, text);
  EXPECT_NE(kernel.run(2).printedText, text);
  std::istringstream stream(text);
  std::vector<int> threads(std::istream_iterator<int>(stream), {});
  EXPECT_THAT(threads,
              testing::UnorderedElementsAreArray(
                  std::ranges::to<std::vector>(std::views::iota(0, 6 * 96))));
}

TEST(Printf, TextPrecedesAFault) {
  RunResult result = makePrintfKernel("before\n", "")
                         .replaceText("st.global.u32 [%result], %r0;", "trap;")
                         .run();
  EXPECT_EQ(result.printedText, "before\n");
  EXPECT_THAT(result.report, testing::StartsWith("assertion: "));
}

TEST(Printf, ChecksItsArguments) {
  expectReport(makePrintfKernel("%s", "st.local.u64 [values], 8;"),
               "^out-of-bounds: .*in no buffer.*vprintf");
  expectReport(makePrintfKernel("", "").replaceText("(a, b)", "(a)"),
               "error: 'vprintf' takes 2 arguments");
}

} // namespace tilecore::sim
