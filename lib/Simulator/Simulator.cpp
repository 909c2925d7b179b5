//===- Simulator.cpp - The simulator as a device --------------------------===//

#include "tilecore/Simulator/Simulator.h"

#include "Amdgpu/Module.h"
#include "Amdgpu/Operations.h"
#include "Hsaco/Module.h"
#include "Ptx/Module.h"
#include "Ptx/TensorMap.h"
#include "Timing/TimingModel.h"
#include "tilecore/Runtime/ParameterEncoding.h"

namespace tilecore::sim {

using runtime::DeviceAddress;
using runtime::LaunchShape;
using runtime::Stream;

static std::string toString(const Dim3 &size) {
  return formatText("{0}x{1}x{2}", size[0], size[1], size[2]);
}

/// Returns an error message if the driver would reject the block size, cluster
/// size or shared memory size of `shape`.
static std::optional<std::string> findShapeError(const Program &program,
                                                 const LaunchShape &shape) {
  auto isOutOfRange = [](const Dim3 &size, uint64_t limit) {
    return std::ranges::max(size) > limit || getVolume(size) - 1 >= limit;
  };
  uint64_t maxThreads = std::min<uint64_t>(program.maxThreads - 1, 1023) + 1;
  if (isOutOfRange(shape.block, maxThreads))
    return formatText("the block must have 1 to {0} threads, but is {1}",
                      maxThreads, toString(shape.block));
  if (isOutOfRange(shape.cluster, program.maxClusterSize))
    return formatText("the cluster must have 1 to {0} blocks, but is {1}",
                      program.maxClusterSize, toString(shape.cluster));
  if (program.requiredBlock[0] && program.requiredBlock != shape.block)
    return formatText(
        "the kernel requires a block of {0}, but the launch has {1}",
        toString(program.requiredBlock), toString(shape.block));
  if (program.requiredCluster[0] && program.requiredCluster != shape.cluster)
    return formatText(
        "the kernel requires a cluster of {0}, but the launch has {1}",
        toString(program.requiredCluster), toString(shape.cluster));
  uint64_t sharedBytes = uint64_t{program.getDynamicSharedOffset()} -
                         program.sharedBegin + shape.dynamicSharedBytes;
  if (sharedBytes > program.sharedLimit)
    return formatText("a block can use at most {0} bytes of shared memory, but "
                      "the launch requests {1}",
                      program.sharedLimit, sharedBytes);
  return std::nullopt;
}

static std::optional<std::string> findGridError(const LaunchShape &shape) {
  for (unsigned axis = 0; axis < 3; ++axis) {
    uint32_t maxSize = axis ? 65535U : INT32_MAX;
    if (!shape.grid[axis] || shape.grid[axis] % shape.cluster[axis] ||
        shape.grid[axis] > maxSize)
      return formatText("grid dimension {0} must be a multiple of the cluster "
                        "dimension {1} in [1, {2}], but is {3}",
                        axis, shape.cluster[axis], maxSize, shape.grid[axis]);
  }
  return std::nullopt;
}

namespace {

struct DeviceState {
  Options options;
  GlobalMemory memory;
  Statistics statistics;
  /// Null unless `options.timingChip` is set.
  std::unique_ptr<timing::TimingModel> timingModel;
};

class SimulatedKernel : public runtime::Kernel {
public:
  SimulatedKernel(DeviceState &state, Program program, std::string_view name)
      : state(state), program(std::move(program)), name(name) {}

  uint32_t getResidentBlocks(const LaunchShape &shape) override {
    throwIfError(findShapeError(program, shape));
    if (state.timingModel)
      return state.timingModel->getResidentBlocks(program, shape);
    uint32_t size = getVolume(shape.cluster);
    return std::max(state.options.multiprocessors / size, 1U) * size;
  }

  void launch(const LaunchShape &shape,
              std::span<const runtime::Parameter> parameters, Stream) override {
    throwIfError(findShapeError(program, shape));
    throwIfError(findGridError(shape));
    std::vector<std::byte> bytes = packParameters(parameters);
    if (program.vendor == Vendor::Amd)
      amdgpu::appendLaunchRecords(bytes, shape);
    Launch launch{program, state.options, state.memory, shape,
                  std::move(bytes)};
    if (state.timingModel)
      state.timingModel->addLaunch(launch, name);
    else
      runLaunch(launch, state.statistics);
  }

private:
  void throwIfError(const std::optional<std::string> &error) const {
    if (error)
      throw Error(formatText("launch: {0}: {1}", program.fileName, *error));
  }

  std::vector<std::byte>
  packParameters(std::span<const runtime::Parameter> parameters) const {
    if (parameters.size() != program.parameters.size())
      throwIfError(
          formatText("the kernel has {0} parameters, but the launch passes {1}",
                     program.parameters.size(), parameters.size()));
    std::vector<std::byte> bytes(program.parameterBytes);
    for (size_t i = 0; i < parameters.size(); ++i) {
      auto [offset, expectedBytes] = program.parameters[i];
      if (uint32_t size = getParameterBytes(parameters[i]);
          size != expectedBytes)
        throwIfError(
            formatText("parameter {0} has {1} bytes, but the launch passes {2}",
                       i, expectedBytes, size));
      encodeParameter(parameters[i], std::span(bytes).subspan(offset),
                      ptx::TensorMap::encode);
    }
    return bytes;
  }

  DeviceState &state;
  Program program;
  std::string name;
};

template <typename Source>
class SimulatedModule : public runtime::Module {
public:
  template <typename... Args>
  SimulatedModule(DeviceState &state, const Args &...args)
      : state(state), source(args..., state.memory) {}

  runtime::Kernel &getKernel(std::string_view name) override {
    std::unique_ptr<SimulatedKernel> &kernel = kernels[name];
    if (!kernel)
      kernel = std::make_unique<SimulatedKernel>(
          state, source.decodeKernel(name), name);
    return *kernel;
  }

private:
  DeviceState &state;
  Source source;
  llvm::StringMap<std::unique_ptr<SimulatedKernel>> kernels;
};

class SimulatedDevice : public Simulator {
public:
  explicit SimulatedDevice(const Options &options)
      : state{options, GlobalMemory(!options.timingChip.empty())} {
    if (!options.timingChip.empty())
      state.timingModel = timing::TimingModel::create(options.timingChip);
    state.options.multiprocessors = std::max(options.multiprocessors, 1U);
  }

  std::string getName() const override { return "simulator"; }
  bool canRun(std::string_view target) const override {
    return target.starts_with("sm_") || amdgpu::findFamily(target);
  }
  std::optional<runtime::DeviceLimits> getLimits() const override {
    if (!state.timingModel)
      return std::nullopt;
    return state.timingModel->getLimits();
  }
  std::unique_ptr<runtime::Module> load(const runtime::Code &code) override {
    if (!canRun(code.target))
      throw Error(formatText("the simulator has no model of the target '{0}'",
                             code.target));
    if (state.timingModel)
      state.timingModel->checkCode(code);
    std::optional<amdgpu::Family> family = amdgpu::findFamily(code.target);
    if (!family)
      return std::make_unique<SimulatedModule<ptx::Module>>(state, code.text,
                                                            code.name);
    if (code.binary.empty())
      return std::make_unique<SimulatedModule<amdgpu::Module>>(
          state, code.text, code.name, *family);
    return std::make_unique<SimulatedModule<hsaco::Module>>(
        state, code.binary, code.name, code.target);
  }

  DeviceAddress allocate(size_t bytes, Stream) override {
    return state.memory.allocate(bytes);
  }
  void free(DeviceAddress address, Stream) override {
    state.memory.free(address);
  }
  void copyToDevice(DeviceAddress to,
                    std::span<const std::byte> from) override {
    state.memory.copyIn(to, from);
  }
  void copyToHost(std::span<std::byte> to, DeviceAddress from) override {
    state.memory.copyOut(to, from);
  }
  void synchronize(Stream) override {}
  std::string formatStatistics() const override {
    return state.statistics.toString();
  }
  Timeline takeTimeline() override {
    if (!state.timingModel)
      throw Error("a timeline requires the simulator option timingChip");
    return state.timingModel->takeTimeline();
  }

private:
  DeviceState state;
};

} // namespace

std::unique_ptr<Simulator> Simulator::create(const Options &options) {
  return std::make_unique<SimulatedDevice>(options);
}

} // namespace tilecore::sim
