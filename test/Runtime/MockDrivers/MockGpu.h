//===- MockGpu.h - Mock GPUs, backed by the simulator ---------------------===//
//
// The state of the mocks of the CUDA driver and the HIP runtime. They
// check each call as strictly as the vendor documents it, and run launches.
//
// These variables start with TILECORE_MOCK_:
//
//   GPUS             a chip for each GPU, comma-separated
//   TEXT             the PTX or LLVM IR that binaries were compiled from
//   NO_POOLS         if set, CUDA has no stream-ordered allocation
//   MULTIPROCESSORS  of each GPU; by default 4, so that persistent loops wrap
//   MEMORY_BYTES     of each GPU; by default unlimited
//   CUDA_VERSION     of the driver; by default 13000
//   HIP_VERSION      of the runtime; by default 70200000
//   TRACE            if set, loads and launches are printed to stderr
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_TEST_RUNTIME_MOCKDRIVERS_MOCKGPU_H
#define TILECORE_TEST_RUNTIME_MOCKDRIVERS_MOCKGPU_H

#include "tilecore/Simulator/Simulator.h"

#include <functional>
#include <map>

namespace tilecore::mock {

/// CUDA and HIP give these errors the same numbers.
enum class Status : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  UnsupportedPtxVersion = 222,
  NotFound = 500,
  NotReady = 600,
  LaunchFailure = 719,
  NotSupported = 801,
  StreamCaptureUnsupported = 900,
};

/// Returns a name such as "InvalidValue".
const char *getName(Status status);
/// Makes the enclosing `catchErrors` return `status` if `condition` is false.
void require(bool condition, Status status = Status::InvalidValue);
/// Runs one call of the API, and returns its status.
int catchErrors(const std::function<void()> &call);

/// Returns the variable TILECORE_MOCK_`name`, or `defaultValue`.
uint64_t getSetting(const char *name, uint64_t defaultValue);
void trace(const std::string &event);

/// From the CUDA programming guide's table of compute capabilities, and from
/// AMD's table of GPU specifications.
struct ChipLimits {
  uint32_t sharedBytesPerBlock, sharedBytesPerMultiprocessor;
  uint32_t threadsPerMultiprocessor;
  /// Whether it has clusters, tensor maps and programmatic dependent launch.
  bool hasHopperFeatures = false;
};

/// A callback that runs when a graph is destroyed. Captured launches run
/// immediately.
using Destructor = std::function<void()>;
using Graph = std::vector<std::unique_ptr<Destructor>>;

/// The stream captures of all GPUs. Modes have the drivers' values.
struct Captures {
  static constexpr int kGlobalMode = 0, kRelaxedMode = 2;

  static void begin(void *stream);
  static Graph *end(void *stream);
  /// Returns false if `stream` is not being captured.
  static bool find(void *stream, uint64_t &id, Graph *&graph);
  static int exchangeMode(int mode);
  /// Fails if a capture is active and the thread is not in the relaxed mode.
  static void requireUnsafeCallsAllowed();
  static Destructor *createUserObject(void *data, void (*destroy)(void *),
                                      unsigned references, unsigned flags);
  static void retainUserObject(Graph *graph, Destructor *object, unsigned count,
                               unsigned flags);
  static void destroyGraph(Graph *graph);
};

struct Event {
  float time = 0;
  /// The number of launches that precede it.
  uint64_t launchCount = 0;
};

/// The size in bytes of each parameter, by kernel name.
using Signatures = std::map<std::string, std::vector<uint32_t>>;

struct Function {
  runtime::Kernel *kernel = nullptr;
  std::vector<uint32_t> parameterBytes;
  uint32_t maxSharedBytes = 0;
};

struct Module {
  std::unique_ptr<runtime::Module> code;
  std::map<std::string, Function> functions;
};

/// A GPU with its one context. Its streams all run work immediately.
class MockGpu {
public:
  explicit MockGpu(std::string target);
  /// Reports leaked objects.
  ~MockGpu();

  static int getCount();
  static MockGpu &get(int ordinal);
  static bool hasPools();
  /// Returns the PTX or LLVM IR that runs in place of a binary.
  static std::string readText();

  Module *load(runtime::Code code, const Signatures &signatures,
               uint32_t maxSharedBytes);
  void unload(Module *module);
  Function *findFunction(Module *module, const char *name);
  /// A fault is reported by the next synchronizing call.
  void launch(const Function &function, const runtime::LaunchShape &shape,
              std::span<const runtime::Parameter> parameters);
  /// The function runs in the next synchronizing call.
  void launchOnHost(void (*function)(void *), void *data);
  void synchronize();
  int countResidentBlocks(int threads, size_t sharedBytes) const;

  runtime::DeviceAddress allocate(size_t bytes);
  void free(runtime::DeviceAddress address);
  void write(runtime::DeviceAddress destination, const void *source,
             size_t bytes);
  void read(void *destination, runtime::DeviceAddress source, size_t bytes);

  Event *createEvent(unsigned flags);
  void recordEvent(Event &event) const { event = {clock, launchCount}; }
  /// Launches count as running until the next synchronizing call.
  void queryEvent(const Event &event) const;
  void destroyEvent(Event *event);

  const std::string target;
  const ChipLimits limits;
  const uint32_t multiprocessorCount = getSetting("MULTIPROCESSORS", 4);
  const uint64_t memoryBytes = getSetting("MEMORY_BYTES", UINT64_MAX);
  uint64_t allocatedBytes = 0;
  /// Pools, events and references to the context.
  int liveHandleCount = 0;
  /// Each launch takes a millisecond, and the host takes one to issue it, which
  /// counts unless the launch is queued behind a host function.
  float clock = 0;

private:
  std::unique_ptr<sim::Simulator> simulator =
      sim::Simulator::create({.multiprocessors = multiprocessorCount});
  std::map<Module *, std::unique_ptr<Module>> modules;
  std::map<runtime::DeviceAddress, size_t> allocations;
  uint64_t launchCount = 0, finishedLaunchCount = 0;
  std::vector<std::function<void()>> hostFunctions;
  bool hasFaulted = false;
};

runtime::Scalar readScalar(const void *source, uint32_t bytes);

} // namespace tilecore::mock

#endif // TILECORE_TEST_RUNTIME_MOCKDRIVERS_MOCKGPU_H
