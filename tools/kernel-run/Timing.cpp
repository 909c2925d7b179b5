//===- Timing.cpp - The --bench and --timeline options --------------------===//

#include "DiagnosedContext.h"
#include "Inputs.h"
#include "Runner.h"
#include "tilecore/Compiler/Compiler.h"
#include "tilecore/Runtime/DeviceBuffer.h"
#include "tilecore/Runtime/Function.h"
#include "tilecore/Runtime/Gpu.h"
#include "tilecore/Runtime/LaunchCase.h"
#include "tilecore/Runtime/Message.h"
#include "tilecore/Simulator/Simulator.h"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>

using namespace tilecore;
using namespace tilecore::runner;
using namespace tilecore::runtime;

static void timeOnGpu(Gpu &gpu, const std::function<void()> &call) {
  constexpr double kBatchSeconds = 0.01;
  constexpr int kBatches = 21, kMaxCalls = 1000;
  auto timeBatch = [&](int calls) {
    return gpu.measureSeconds(nullptr, [&] {
      for (int i = 0; i < calls; ++i)
        call();
    }) / calls;
  };
  // The first batch also warms up the GPU clocks.
  int calls =
      1 + static_cast<int>(kBatchSeconds /
                           std::max(timeBatch(5), kBatchSeconds / kMaxCalls));
  std::array<double, kBatches> seconds;
  std::ranges::generate(seconds, [&] { return timeBatch(calls); });
  std::ranges::sort(seconds);
  std::cout << concat(
      std::fixed, std::setprecision(2), "time: ", 1e6 * seconds[kBatches / 2],
      " us per call (median of ", kBatches, " batches of ", calls, "; ",
      1e6 * seconds.front(), " to ", 1e6 * seconds.back(), "; warm caches)\n");
}

void SelectedDevice::printTiming(const std::function<void()> &call) const {
  if (!isSimulator)
    return timeOnGpu(static_cast<Gpu &>(*device), call);
  auto start = std::chrono::steady_clock::now();
  call();
  std::chrono::duration<double> elapsed =
      std::chrono::steady_clock::now() - start;
  std::cout << concat(std::setprecision(3), "time: ", elapsed.count(),
                      " s to simulate, which is unrelated to GPU time\n");
}

/// Calls `run` on a model of the chip, and writes the timeline of its launches.
static void writeTimeline(const runner::Options &options,
                          const std::string &target,
                          const std::function<void(Device &)> &run) {
  std::unique_ptr<sim::Simulator> simulator = sim::Simulator::create(
      {.timingChip =
           options.chip.empty() ? sim::getDefaultChip(target) : options.chip});
  run(*simulator);
  sim::Timeline timeline = simulator->takeTimeline();
  OutputFiles files;
  files.add(options.timelineFile, timeline.chromeTrace);
  files.commit();
  std::cout << timeline.summary << std::flush;
}

void runner::timeFunction(const Options &options) {
  DiagnosedContext diagnosed(options.remarks);
  mlir::OwningOpRef<mlir::ModuleOp> module =
      parseFile(options.file, diagnosed.sources, diagnosed.context);
  if (!module)
    throw ReportedError();
  mlir::FailureOr<CompiledFunction> compiled =
      compile(*module, {options.target, options.entry, options.pipelineOptions,
                        /*assemble=*/options.target.starts_with("gfx"),
                        /*lineInfo=*/true});
  if (mlir::failed(compiled))
    throw ReportedError();
  const auto &[manifest, code] = *compiled;
  writeTimeline(options, code.target, [&](Device &device) {
    Function function(device, manifest, code);
    Inputs inputs = createInputs(options, function.getSignature(),
                                 /*omitsOperandData=*/true);
    std::vector<HostArray> arrays = std::move(inputs.arguments);
    for (size_t i = 0; i < manifest.results.size(); ++i)
      arrays.push_back({manifest.results[i].type, inputs.resultShapes[i]});
    std::vector<DeviceBuffer> buffers;
    std::vector<OperandValue> values;
    for (const HostArray &array : arrays) {
      OperandValue &value = values.emplace_back(describeOperand(
          manifest.getOperand(values.size()), array, 0, options.padding));
      if (value.rank == 0)
        continue;
      int64_t offsetBytes = options.offset * getByteSize(array.type);
      value.data =
          buffers.emplace_back(device, offsetBytes + value.getSpanBytes())
              .getAddress() +
          offsetBytes;
      if (array.bytes.empty())
        continue;
      std::vector<std::byte> image(value.getSpanBytes());
      array.scatter(image.data(), value.getStrides());
      device.copyToDevice(value.data, image);
    }
    function.call(values);
  });
}

void runner::timeLaunchCase(const Options &options) {
  LaunchCase launch =
      LaunchCase::read(options.file, getPhysicalMemoryBytes() / 3);
  if (launch.code.target.starts_with("gfx") && launch.code.binary.empty())
    assembleCode(launch.code);
  writeTimeline(options, launch.code.target,
                [&](Device &device) { launch.run(device); });
}
