//===- TimingModel.cpp - Predicts the time of launches --------------------===//

#include "Timing/TimingModel.h"

#include "Timing/Report.h"

namespace tilecore::sim::timing {
namespace {

class ChipModel : public TimingModel {
public:
  explicit ChipModel(Chip chip) : chip(std::move(chip)) {}

  runtime::DeviceLimits getLimits() const override {
    return {static_cast<uint32_t>(chip.multiprocessors),
            static_cast<uint32_t>(chip.maxBlockSharedBytes)};
  }

  void checkCode(const runtime::Code &code) const override {
    if (!chip.canRun(code.target))
      throw Error(
          formatText("the chip {0} cannot run code for the target '{1}'",
                     chip.name, code.target));
    if (chip.isAmd && code.binary.empty())
      throw Error("the timing model requires a code object, not AMDGPU IR");
  }

  uint32_t getResidentBlocks(const Program &program,
                             const runtime::LaunchShape &shape) override {
    return computeOccupancy(program, buildKernelModel(program, chip), shape,
                            chip)
               .getSlotCount() *
           getVolume(shape.cluster);
  }

  void addLaunch(const Launch &launch, std::string_view kernelName) override {
    const Program &program = launch.program;
    KernelModel model = buildKernelModel(program, chip);
    Occupancy occupancy = computeOccupancy(program, model, launch.shape, chip);
    // The tracer attributes a signal to the instruction that is running, so
    // asynchronous operations must signal at once, which this seed selects.
    Options options = launch.options;
    options.seed = 1;
    options.strict = options.allReports = false;
    options.multiprocessors = getLimits().multiprocessorCount;
    Launch traced{program, options, launch.memory, launch.shape,
                  launch.parameters};
    Samples samples =
        sampleLaunch(traced, model, chip, occupancy, cachedBuffers);
    LaunchReport report{
        std::string(kernelName),
        program.fileName,
        {},
        launch.shape,
        occupancy,
        model.registerCount,
        samples.traces.size(),
        getLaunchOverheadUs(launch.shape),
        extrapolateLaunch(traced, model, chip, occupancy, samples)};
    for (const Instruction &instruction : program.code)
      report.sites.push_back(program.sites[instruction.site]);
    launches.push_back(std::move(report));
    cachedBuffers = std::move(samples.writtenBuffers);
  }

  Timeline takeTimeline() override {
    cachedBuffers.clear();
    return createTimeline(chip, std::exchange(launches, {}));
  }

private:
  double getLaunchOverheadUs(const runtime::LaunchShape &shape) const {
    if (!shape.overlaps)
      return chip.launchUs;
    return 2 * getVolume(shape.grid) <= getLimits().multiprocessorCount
               ? chip.smallDependentLaunchUs
               : chip.dependentLaunchUs;
  }

  const Chip chip;
  std::vector<LaunchReport> launches;
  llvm::DenseSet<unsigned> cachedBuffers;
};

} // namespace

std::unique_ptr<TimingModel> TimingModel::create(std::string_view chipName) {
  return std::make_unique<ChipModel>(getChip(chipName));
}

} // namespace tilecore::sim::timing
