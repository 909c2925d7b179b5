//===- Kernels.h - Small kernels for the simulator's tests ----------------===//

#ifndef TILECORE_TEST_UNITTESTS_SIMULATOR_KERNELS_H
#define TILECORE_TEST_UNITTESTS_SIMULATOR_KERNELS_H

#include "tilecore/Simulator/Simulator.h"

#include "gmock/gmock.h"

#include <bit>
#include <optional>

namespace tilecore::sim {

struct RunResult {
  /// The fault report, or empty if the kernel completed.
  std::string report;
  std::vector<uint32_t> out;
  std::string statistics;
  std::vector<Report> reports;
  std::string printedText;
};

/// A kernel that takes `in`, whose word i is i, and `out`.
struct TestKernel {
  static constexpr size_t kWordCount = 4096;

  /// Returns a copy with the first occurrence of `from` replaced by `to`.
  TestKernel replaceText(std::string_view from, std::string_view to) const;
  /// Returns a copy without the lines that end in "#`tag`".
  TestKernel removeLines(std::string_view tag) const;
  TestKernel enableStrictMode() const;
  /// Returns a copy that runs as an AMD code object, compiled from `text`.
  TestKernel assemble() const;
  RunResult run(uint64_t seed = 0) const;

  std::string target, text;
  runtime::LaunchShape shape;
  Options options;
  /// A third parameter; its address is set to `in`.
  std::optional<runtime::TensorMap> map;
  std::string binary;
};

/// Returns a PTX kernel with `body`, which can use %in, %out and 32 KiB at
/// %smem; the thread index %t, the warp index %w and the block rank %rank; the
/// predicates %t0 and %w0 for thread 0 and warp 0; the addresses of the
/// thread's word in shared memory (%slot) and in `out` (%result); and the
/// scratch registers %p, %h, %r0..63 and %d0..7.
TestKernel makePtxKernel(std::string_view body, uint32_t threads = 64,
                         uint32_t cluster = 1, std::string target = "sm_90a");

/// Returns an AMDGPU kernel with `body`, which can use %in, %out, @lds, %t,
/// %slot and %result likewise.
TestKernel makeAmdgpuKernel(std::string_view body, uint32_t threads = 64,
                            std::string target = "gfx1100");

/// Run `kernel` with several seeds.
void expectNoReport(const TestKernel &kernel);
void expectReport(const TestKernel &kernel, const std::string &pattern);
/// Expects no report by default, and one that matches `pattern` in strict mode.
void expectStrictReport(const TestKernel &kernel, const std::string &pattern);

} // namespace tilecore::sim

#endif // TILECORE_TEST_UNITTESTS_SIMULATOR_KERNELS_H
