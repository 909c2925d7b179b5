//===- Kernels.cpp - Small kernels for the simulator's tests --------------===//

#include "Kernels.h"

#include "tilecore/Runtime/Error.h"

#include <numeric>
#include <sstream>

namespace tilecore::sim {

constexpr uint64_t kSeedCount = 9;

TestKernel TestKernel::replaceText(std::string_view from,
                                   std::string_view to) const {
  TestKernel result = *this;
  result.text.replace(text.find(from), from.size(), to);
  return result;
}

TestKernel TestKernel::removeLines(std::string_view tag) const {
  TestKernel result = *this;
  result.text.clear();
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);)
    if (!line.ends_with("#" + std::string(tag)))
      result.text += line + "\n";
  EXPECT_LT(result.text.size(), text.size()) << "no line has the tag " << tag;
  return result;
}

TestKernel TestKernel::enableStrictMode() const {
  TestKernel result = *this;
  result.options.strict = true;
  return result;
}

RunResult TestKernel::run(uint64_t seed) const {
  Options seeded = options;
  seeded.seed = seed;
  RunResult runResult{.out = std::vector<uint32_t>(kWordCount)};
  seeded.printText = [&](std::string_view printedText) {
    runResult.printedText += printedText;
  };
  std::unique_ptr<Simulator> device = Simulator::create(seeded);
  std::iota(runResult.out.begin(), runResult.out.end(), 0);
  runtime::DeviceAddress in = device->allocate(4 * kWordCount, nullptr);
  runtime::DeviceAddress out = device->allocate(4 * kWordCount, nullptr);
  device->copyToDevice(in, std::as_bytes(std::span(runResult.out)));
  std::vector<runtime::Parameter> parameters{runtime::Scalar{in, 8},
                                             runtime::Scalar{out, 8}};
  if (std::optional<runtime::TensorMap> tensor = map) {
    tensor->address = in;
    parameters.emplace_back(*tensor);
  }
  try {
    device->load({target, text, binary})
        ->getKernel("k")
        .launch(shape, parameters, nullptr);
  } catch (const runtime::Error &error) {
    runResult.report = error.what();
    if (const auto *faults = dynamic_cast<const ReportError *>(&error))
      runResult.reports = faults->reports;
  }
  device->copyToHost(std::as_writable_bytes(std::span(runResult.out)), out);
  runResult.statistics = device->formatStatistics();
  return runResult;
}

TestKernel makePtxKernel(std::string_view body, uint32_t threads,
                         uint32_t cluster, std::string target) {
  std::string text = ".version 8.8\n.target " + target + R"(
.extern .shared .align 1024 .b8 smem[];
.visible .entry k(.param .u64 in, .param .u64 out) {
.reg .pred %p, %t0, %w0; .reg .b16 %h; .reg .b32 %t, %w, %rank, %smem, %slot, %r<64>;
.reg .b64 %in, %out, %result, %d<8>; ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
mov.u32 %t, %tid.x; shr.u32 %w, %t, 5; mov.u32 %rank, %cluster_ctarank; mov.u32 %smem, smem;
setp.eq.u32 %t0, %t, 0; setp.eq.u32 %w0, %w, 0; mad.lo.u32 %slot, %t, 4, %smem;
mad.lo.u32 %r0, %ctaid.x, %ntid.x, %t; mad.wide.u32 %result, %r0, 4, %out;
)";
  return {std::move(target),
          text.append(body) + "\n}\n",
          {{cluster, 1, 1}, {threads, 1, 1}, {cluster, 1, 1}, 32768}};
}

TestKernel makeAmdgpuKernel(std::string_view body, uint32_t threads,
                            std::string target) {
  std::string text = R"(@lds = external addrspace(3) global [0 x i8], align 16
define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) {
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %slot = getelementptr i32, ptr addrspace(3) @lds, i32 %t
  %result = getelementptr i32, ptr addrspace(1) %out, i32 %t
)";
  return {std::move(target),
          text.append(body) + "\n  ret void\n}\n",
          {{1, 1, 1}, {threads, 1, 1}, {1, 1, 1}, 32768}};
}

void expectNoReport(const TestKernel &kernel) {
  for (uint64_t seed = 0; seed < kSeedCount; ++seed)
    ASSERT_EQ(kernel.run(seed).report, "") << "seed " << seed;
}

void expectReport(const TestKernel &kernel, const std::string &pattern) {
  for (uint64_t seed = 0; seed < kSeedCount; ++seed)
    ASSERT_THAT(kernel.run(seed).report, testing::ContainsRegex(pattern))
        << "seed " << seed;
}

void expectStrictReport(const TestKernel &kernel, const std::string &pattern) {
  expectNoReport(kernel);
  expectReport(kernel.enableStrictMode(), pattern);
}

} // namespace tilecore::sim
