//===- MockGpu.cpp - Mock GPUs, backed by the simulator -------------------===//

#include "MockGpu.h"
#include "tilecore/Runtime/Error.h"
#include "tilecore/Runtime/Files.h"
#include "tilecore/Runtime/Message.h"

#include <cstring>
#include <deque>
#include <iostream>
#include <sstream>
#include <utility>

using namespace tilecore::runtime;

namespace tilecore::mock {

const char *getName(Status status) {
  static const std::map<Status, const char *> names{
      {Status::Success, "Success"},
      {Status::InvalidValue, "InvalidValue"},
      {Status::OutOfMemory, "OutOfMemory"},
      {Status::UnsupportedPtxVersion, "UnsupportedPtxVersion"},
      {Status::NotReady, "NotReady"},
      {Status::NotSupported, "NotSupported"},
      {Status::StreamCaptureUnsupported, "StreamCaptureUnsupported"},
      {Status::InvalidDevice, "InvalidDevice"},
      {Status::InvalidImage, "InvalidImage"},
      {Status::InvalidContext, "InvalidContext"},
      {Status::NoBinaryForGpu, "NoBinaryForGpu"},
      {Status::NotFound, "NotFound"},
      {Status::LaunchFailure, "LaunchFailure"}};
  return names.at(status);
}

void require(bool condition, Status status) {
  if (!condition)
    throw status;
}

int catchErrors(const std::function<void()> &call) {
  try {
    call();
    return 0;
  } catch (Status status) {
    return static_cast<int>(status);
  } catch (const std::exception &error) {
    std::cerr << "mock driver: " << error.what() << "\n";
    return static_cast<int>(Status::InvalidValue);
  }
}

Scalar readScalar(const void *source, uint32_t bytes) {
  require(source && bytes <= sizeof(uint64_t));
  Scalar scalar{0, bytes};
  std::memcpy(&scalar.bits, source, bytes);
  return scalar;
}

static std::string getEnvironmentVariable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

uint64_t getSetting(const char *name, uint64_t defaultValue) {
  std::string value =
      getEnvironmentVariable(concat("TILECORE_MOCK_", name).c_str());
  return value.empty() ? defaultValue : std::stoull(value);
}

void trace(const std::string &event) {
  if (getSetting("TRACE", 0))
    std::cerr << "trace: " << event << "\n";
}

static ChipLimits getChipLimits(const std::string &chip) {
  constexpr uint32_t kKiB = 1024;
  if (chip.starts_with("gfx9"))
    return {64 * kKiB, 64 * kKiB, 2048};
  if (chip.starts_with("gfx"))
    return {64 * kKiB, 128 * kKiB, 2048};
  static const std::map<std::string, ChipLimits> chips{
      {"sm_75", {64 * kKiB, 64 * kKiB, 1024}},
      {"sm_80", {163 * kKiB, 164 * kKiB, 2048}},
      {"sm_86", {99 * kKiB, 100 * kKiB, 1536}},
      {"sm_87", {163 * kKiB, 164 * kKiB, 1536}},
      {"sm_89", {99 * kKiB, 100 * kKiB, 1536}},
      {"sm_90", {227 * kKiB, 228 * kKiB, 2048, true}},
      {"sm_100", {227 * kKiB, 228 * kKiB, 2048, true}},
      {"sm_103", {227 * kKiB, 228 * kKiB, 2048, true}},
      {"sm_110", {227 * kKiB, 228 * kKiB, 1536, true}},
      {"sm_120", {99 * kKiB, 100 * kKiB, 1536, true}},
      {"sm_121", {99 * kKiB, 100 * kKiB, 1536, true}}};
  return chips.at(chip);
}

MockGpu::MockGpu(std::string target)
    : target(std::move(target)), limits(getChipLimits(this->target)) {}

int MockGpu::countResidentBlocks(int threads, size_t sharedBytes) const {
  require(threads > 0 && threads <= 1024);
  if (sharedBytes > limits.sharedBytesPerBlock)
    return 0;
  // CUDA reserves 1 KiB for each block from sm_80 on.
  size_t reservedBytes =
      target.starts_with("sm_") && target != "sm_75" ? 1024 : 0;
  return static_cast<int>(
      std::min<size_t>(limits.threadsPerMultiprocessor / threads,
                       limits.sharedBytesPerMultiprocessor /
                           std::max<size_t>(sharedBytes + reservedBytes, 1)));
}

static std::deque<MockGpu> &getGpus() {
  static std::deque<MockGpu> gpus = [] {
    std::deque<MockGpu> list;
    std::istringstream targets(getEnvironmentVariable("TILECORE_MOCK_GPUS"));
    for (std::string target; std::getline(targets, target, ',');)
      list.emplace_back(target);
    return list;
  }();
  return gpus;
}

MockGpu::~MockGpu() {
  if (size_t leakCount = liveHandleCount + modules.size() + allocations.size())
    std::cerr << "mock driver: leaked " << leakCount << " objects\n";
}

int MockGpu::getCount() { return static_cast<int>(getGpus().size()); }

MockGpu &MockGpu::get(int ordinal) {
  require(ordinal >= 0 && ordinal < getCount(), Status::InvalidDevice);
  return getGpus()[ordinal];
}

bool MockGpu::hasPools() {
  return getEnvironmentVariable("TILECORE_MOCK_NO_POOLS").empty();
}

std::string MockGpu::readText() {
  return readFile(getEnvironmentVariable("TILECORE_MOCK_TEXT"));
}

Module *MockGpu::load(runtime::Code code, const Signatures &signatures,
                      uint32_t maxSharedBytes) {
  Captures::requireUnsafeCallsAllowed();
  auto module = std::make_unique<Module>();
  code.target = target;
  module->code = simulator->load(code);
  for (const auto &[name, bytes] : signatures)
    module->functions[name] = {&module->code->getKernel(name), bytes,
                               maxSharedBytes};
  Module *handle = module.get();
  modules[handle] = std::move(module);
  return handle;
}

void MockGpu::unload(Module *module) { require(modules.erase(module)); }

Function *MockGpu::findFunction(Module *module, const char *name) {
  require(modules.contains(module), Status::InvalidContext);
  require(module->functions.contains(name), Status::NotFound);
  return &module->functions[name];
}

void MockGpu::launch(const Function &function, const LaunchShape &shape,
                     std::span<const Parameter> parameters) {
  require(shape.dynamicSharedBytes <= function.maxSharedBytes &&
          shape.block[0] * shape.block[1] * shape.block[2] <= 1024);
  require(limits.hasHopperFeatures ||
              (shape.cluster == Dim3{1, 1, 1} && !shape.overlaps),
          Status::NotSupported);
  trace(concat("launch blocks=", shape.grid[0], " threads=", shape.block[0],
               " shared_bytes=", shape.dynamicSharedBytes));
  ++launchCount;
  clock += hostFunctions.empty() ? 2 : 1;
  hasFaulted |= catchErrors([&] {
                  function.kernel->launch(shape, parameters, nullptr);
                }) != 0;
}

void MockGpu::launchOnHost(void (*function)(void *), void *data) {
  hostFunctions.emplace_back([=] { function(data); });
}

void MockGpu::synchronize() {
  for (const auto &function : std::exchange(hostFunctions, {}))
    function();
  finishedLaunchCount = launchCount;
  require(!hasFaulted, Status::LaunchFailure);
}

DeviceAddress MockGpu::allocate(size_t bytes) {
  require(bytes > 0);
  require(bytes <= memoryBytes - allocatedBytes, Status::OutOfMemory);
  allocatedBytes += bytes;
  return allocations.emplace(simulator->allocate(bytes, nullptr), bytes)
      .first->first;
}

void MockGpu::free(DeviceAddress address) {
  require(allocations.contains(address));
  allocatedBytes -= allocations.extract(address).mapped();
  simulator->free(address, nullptr);
}

void MockGpu::write(DeviceAddress destination, const void *source,
                    size_t bytes) {
  synchronize();
  simulator->copyToDevice(destination,
                          {static_cast<const std::byte *>(source), bytes});
}

void MockGpu::read(void *destination, DeviceAddress source, size_t bytes) {
  synchronize();
  simulator->copyToHost({static_cast<std::byte *>(destination), bytes}, source);
}

Event *MockGpu::createEvent(unsigned flags) {
  constexpr unsigned kDisableTiming = 2;
  require(flags == 0 || flags == kDisableTiming);
  ++liveHandleCount;
  return new Event;
}

void MockGpu::queryEvent(const Event &event) const {
  Captures::requireUnsafeCallsAllowed();
  require(event.launchCount <= finishedLaunchCount, Status::NotReady);
}

void MockGpu::destroyEvent(Event *event) {
  --liveHandleCount;
  delete event;
}

static std::map<void *, std::pair<uint64_t, Graph *>> activeCaptures;
static thread_local int captureMode = Captures::kGlobalMode;

void Captures::begin(void *stream) {
  static uint64_t count = 0;
  require(stream, Status::StreamCaptureUnsupported);
  activeCaptures[stream] = {++count, new Graph};
}

Graph *Captures::end(void *stream) {
  require(captureMode == kGlobalMode && activeCaptures.contains(stream));
  return activeCaptures.extract(stream).mapped().second;
}

bool Captures::find(void *stream, uint64_t &id, Graph *&graph) {
  if (!activeCaptures.contains(stream))
    return false;
  std::tie(id, graph) = activeCaptures[stream];
  return true;
}

int Captures::exchangeMode(int mode) {
  return std::exchange(captureMode, mode);
}

void Captures::requireUnsafeCallsAllowed() {
  require(activeCaptures.empty() || captureMode == kRelaxedMode,
          Status::StreamCaptureUnsupported);
}

Destructor *Captures::createUserObject(void *data, void (*destroy)(void *),
                                       unsigned references, unsigned flags) {
  constexpr unsigned kNoDestructorSync = 1;
  require(references == 1 && flags == kNoDestructorSync);
  return new Destructor([=] { destroy(data); });
}

void Captures::retainUserObject(Graph *graph, Destructor *object,
                                unsigned count, unsigned flags) {
  constexpr unsigned kMove = 1;
  require(count == 1 && flags == kMove);
  graph->emplace_back(object);
}

void Captures::destroyGraph(Graph *graph) {
  std::unique_ptr<Graph> owner(graph);
  for (const auto &destructor : *graph)
    (*destructor)();
}

} // namespace tilecore::mock
