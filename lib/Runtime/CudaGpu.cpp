//===- CudaGpu.cpp - NVIDIA GPUs, through the driver API ------------------===//
//
// The declarations restate those of `cuda.h` from CUDA 12.4 on.
//
//===----------------------------------------------------------------------===//

#include "DriverGpu.h"
#include "tilecore/Runtime/Message.h"

#include <charconv>

using namespace tilecore::runtime;

namespace {
// Values of CUdevice_attribute, CUfunction_attribute and CUjit_option.
constexpr int kMultiprocessorCount = 16, kCapabilityMajor = 75,
              kCapabilityMinor = 76, kMaxSharedBytesOptIn = 97,
              kMemoryPoolsSupported = 115;
constexpr int kMaxDynamicSharedBytes = 8, kNonPortableClusterAllowed = 14;
constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;

constexpr uint32_t kMaxPortableCluster = 8;

// The value of CU_MEMPOOL_ATTR_RELEASE_THRESHOLD.
constexpr int kPoolReleaseThreshold = 4;

/// `CUmemPoolProps`.
struct PoolProperties {
  int pinned = 1;
  int exportHandles = 0;
  int locatedOnDevice = 1;
  int ordinal = 0;
  std::array<uint64_t, 9> reserved{};
};

// Values of CUlaunchAttributeID.
constexpr int kClusterDimension = 4, kProgrammaticStreamSerialization = 6;

/// `CUlaunchAttribute`.
struct LaunchAttribute {
  int id = 0;
  alignas(8) Dim3 value{};
  std::array<char, 52> restOfUnion{};
};

/// `CUlaunchConfig`.
struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  uint32_t sharedBytes;
  Stream stream;
  const LaunchAttribute *attributes;
  uint32_t numAttributes;
};

/// `CUtensorMap`.
struct alignas(128) EncodedMap {
  std::array<uint64_t, 16> opaque;
};

struct CudaDriver : Driver {
  CudaDriver() : Driver(Vendor::Nvidia, {"libcuda.so.1"}) { init(0); }

  DriverCall<int *, int> getDevice{*this, "cuDeviceGet"};
  DriverCall<char *, int, int> getDeviceName{*this, "cuDeviceGetName"};
  DriverCall<int *, int, int> getDeviceAttribute{*this, "cuDeviceGetAttribute"};
  DriverCall<Handle *, int> retainPrimaryContext{*this,
                                                 "cuDevicePrimaryCtxRetain"};
  DriverCall<int> releasePrimaryContext{*this, "cuDevicePrimaryCtxRelease_v2"};
  DriverCall<Handle *> getContext{*this, "cuCtxGetCurrent"};
  DriverCall<int *> getContextDevice{*this, "cuCtxGetDevice"};
  DriverCall<Handle> pushContext{*this, "cuCtxPushCurrent_v2"};
  DriverCall<Handle *> popContext{*this, "cuCtxPopCurrent_v2"};
  DriverCall<Handle *, const void *, unsigned, int *, void **> loadModule{
      *this, "cuModuleLoadDataEx"};
  DriverCall<Handle, int, int> setFunctionAttribute{*this,
                                                    "cuFuncSetAttribute"};
  DriverCall<Handle, size_t, size_t *, size_t *> getParameterInfo{
      *this, "cuFuncGetParamInfo"};
  DriverCall<int *, Handle, const LaunchConfig *> getResidentClusters{
      *this, "cuOccupancyMaxActiveClusters"};
  DriverCall<const LaunchConfig *, Handle, void **, void **> launch{
      *this, "cuLaunchKernelEx"};
  DriverCall<EncodedMap *, uint32_t, uint32_t, DeviceAddress, const uint64_t *,
             const uint64_t *, const uint32_t *, const uint32_t *, uint32_t,
             uint32_t, uint32_t, uint32_t>
      encodeMap{*this, "cuTensorMapEncodeTiled"};

  DriverCall<Handle *, const PoolProperties *> createPool{*this,
                                                          "cuMemPoolCreate"};
  DriverCall<Handle, int, void *> setPoolAttribute{*this,
                                                   "cuMemPoolSetAttribute"};
  DriverCall<Handle> destroyPool{*this, "cuMemPoolDestroy"};
  DriverCall<DeviceAddress *, size_t, Handle, Stream> allocateFromPool{
      *this, "cuMemAllocFromPoolAsync"};
  DriverCall<DeviceAddress, Stream> freeToPool{*this, "cuMemFreeAsync"};
};

/// Such as 90 and "a" for sm_90a.
struct Capability {
  explicit Capability(std::string_view target) {
    if (!target.starts_with("sm_"))
      return;
    const char *end = target.data() + target.size();
    suffix = {std::from_chars(target.data() + 3, end, number).ptr, end};
  }

  int number = 0;
  std::string_view suffix;
};

class CudaGpu final : public DriverGpu {
public:
  CudaGpu(const CudaDriver &cuda, int ordinal);
  ~CudaGpu() override {
    freeCachedMemory();
    if (pool)
      Scope::cleanUp(*this, [&] { cuda.destroyPool(pool); });
    if (ownsPrimaryContext)
      cuda.releasePrimaryContext.tryCall(device);
  }

  bool canRun(std::string_view target) const override;
  bool canLoadBinary(std::string_view target) const override;
  DeviceAddress allocate(size_t bytes, Stream stream) override;
  void free(DeviceAddress address, Stream stream) override;

private:
  void createPool();
  void encodeTensorMap(const TensorMap &map, EncodedMap &encoded) const;

  int makeCurrent() const override;
  void restoreCurrent(int previous) const noexcept override;
  Handle loadBinary(const std::string &binary) override;
  Handle loadText(const std::string &text) override;
  void configure(const DriverFunction &function,
                 const LaunchShape &shape) override;
  void checkParameters(const DriverFunction &function,
                       std::span<const Parameter> parameters) override;
  int countResidentBlocks(Handle function, const LaunchShape &shape) override;
  void launch(Handle function, const LaunchShape &shape,
              std::span<const Parameter> parameters, Stream stream) override;

  int getAttribute(int attribute) const {
    int value = 0;
    cuda.getDeviceAttribute(&value, attribute, device);
    return value;
  }

  const CudaDriver &cuda;
  int device = 0;
  int capability = 0;
  Handle context = nullptr;
  bool ownsPrimaryContext = false;
  /// Null on a GPU without stream-ordered allocation.
  Handle pool = nullptr;
};
} // namespace

static uint32_t getClusterSize(const LaunchShape &shape) {
  return shape.cluster[0] * shape.cluster[1] * shape.cluster[2];
}

CudaGpu::CudaGpu(const CudaDriver &cuda, int ordinal)
    : DriverGpu(cuda), cuda(cuda) {
  int currentDevice = 0;
  cuda.getContext(&context);
  if (context)
    cuda.getContextDevice(&currentDevice);
  // A CUdevice is its ordinal; the call checks that the GPU exists.
  cuda.getDevice(&device, ordinal == kCurrentGpu ? currentDevice : ordinal);

  std::array<char, 256> text{};
  cuda.getDeviceName(text.data(), text.size() - 1, device);
  name = text.data();
  capability =
      10 * getAttribute(kCapabilityMajor) + getAttribute(kCapabilityMinor);
  architecture = concat("sm_", capability);
  limits = {static_cast<uint32_t>(getAttribute(kMultiprocessorCount)),
            static_cast<uint32_t>(getAttribute(kMaxSharedBytesOptIn))};

  ownsPrimaryContext = !context || device != currentDevice;
  if (ownsPrimaryContext)
    cuda.retainPrimaryContext(&context, device);
  if (getAttribute(kMemoryPoolsSupported))
    createPool();
}

/// The default pool returns its memory at every synchronization, and its
/// settings are the application's.
void CudaGpu::createPool() {
  uint64_t releaseThreshold = BlockCache::kMaxRetainedBytes;
  PoolProperties properties{.ordinal = device};
  Scope scope(*this);
  cuda.createPool(&pool, &properties);
  cuda.setPoolAttribute(pool, kPoolReleaseThreshold, &releaseThreshold);
}

DeviceAddress CudaGpu::allocate(size_t bytes, Stream stream) {
  // A graph's memory nodes keep its kernels from overlapping, which costs a
  // microsecond. So small captured buffers come from the block cache.
  constexpr size_t kMaxCachedBufferBytes = 32 << 20, kMaxGraphBytes = 256 << 20;
  Scope scope(*this);
  BlockCache::Capture capture = blockCache.getCapture(stream);
  if (!pool || (capture.graph && bytes <= kMaxCachedBufferBytes &&
                blockCache.getGraphBytes() + bytes <= kMaxGraphBytes))
    return blockCache.allocate(bytes, stream, capture);
  DeviceAddress address = 0;
  cuda.allocateFromPool(&address, bytes, pool, stream);
  return address;
}

void CudaGpu::free(DeviceAddress address, Stream stream) {
  if (!pool)
    return DriverGpu::free(address, stream);
  Scope scope(*this);
  if (!blockCache.free(address, stream))
    cuda.freeToPool(address, stream);
}

bool CudaGpu::canRun(std::string_view target) const {
  auto [number, suffix] = Capability(target);
  if (suffix == "a")
    return number == capability;
  bool sameFamily = number / 10 == capability / 10;
  return number > 0 && number <= capability &&
         (suffix.empty() || (suffix == "f" && sameFamily));
}

int CudaGpu::makeCurrent() const {
  Handle current = nullptr;
  cuda.getContext(&current);
  if (current == context)
    return kWasCurrent;
  cuda.pushContext(context);
  return 0;
}

void CudaGpu::restoreCurrent(int) const noexcept {
  Handle popped = nullptr;
  cuda.popContext.tryCall(&popped);
}

/// A cubin runs on later minor versions, but not on that of the Jetson Orin.
bool CudaGpu::canLoadBinary(std::string_view target) const {
  constexpr int kOrinCapability = 87;
  return canRun(target) && Capability(target).number / 10 == capability / 10 &&
         capability != kOrinCapability;
}

Handle CudaGpu::loadBinary(const std::string &binary) {
  Handle module = nullptr;
  cuda.loadModule(&module, binary.data(), 0, nullptr, nullptr);
  return module;
}

Handle CudaGpu::loadText(const std::string &text) {
  std::array<char, 4096> log{};
  std::array options{kJitErrorLog, kJitErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes sizes this way.
  std::array<void *, 2> values{log.data(),
                               reinterpret_cast<void *>(log.size() - 1)};
  Handle module = nullptr;
  try {
    cuda.loadModule(&module, text.c_str(), options.size(), options.data(),
                    values.data());
  } catch (const Error &error) {
    constexpr int kFirstVersionWithPtx88 = 12090;
    int version = getDriverVersion();
    std::string hint =
        version >= kFirstVersionWithPtx88
            ? ""
            : concat("; the driver supports CUDA ", version / 1000, ".",
                     version % 1000 / 10,
                     ", but PTX 8.8 requires 12.9: update the driver, or "
                     "assemble with the ptxas of CUDA 12.9");
    throwError(error.what(), hint, log[0] ? "\n" : "", log.data());
  }
  return module;
}

void CudaGpu::configure(const DriverFunction &function,
                        const LaunchShape &shape) {
  cuda.setFunctionAttribute(function.handle, kMaxDynamicSharedBytes,
                            static_cast<int>(shape.dynamicSharedBytes));
  if (getClusterSize(shape) > kMaxPortableCluster)
    cuda.setFunctionAttribute(function.handle, kNonPortableClusterAllowed, 1);
}

/// A launch reads as many parameters, and as many bytes, as the kernel
/// declares.
void CudaGpu::checkParameters(const DriverFunction &function,
                              std::span<const Parameter> parameters) {
  size_t offset = 0, bytes = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!cuda.getParameterInfo.tryCall(function.handle, i, &offset, &bytes))
      throwError("it takes ", i, " parameters, not ", parameters.size());
    if (size_t actualBytes = getParameterBytes(parameters[i]);
        actualBytes != bytes)
      throwError("parameter ", i, " has ", bytes, " bytes, not ", actualBytes);
  }
  // This query fails if the count is correct, which compute-sanitizer would
  // report, so it is skipped for code that has a manifest.
  if (function.fromText &&
      cuda.getParameterInfo.tryCall(function.handle, parameters.size(), &offset,
                                    &bytes))
    throwError("it takes more than ", parameters.size(), " parameters");
}

int CudaGpu::countResidentBlocks(Handle function, const LaunchShape &shape) {
  if (getClusterSize(shape) == 1)
    return DriverGpu::countResidentBlocks(function, shape);
  // A cluster lies within one GPC, so some multiprocessors may stay idle. The
  // grid is made large so that it does not limit the result.
  LaunchAttribute cluster{kClusterDimension, shape.cluster};
  LaunchConfig config{shape.cluster, shape.block, shape.dynamicSharedBytes,
                      nullptr,       &cluster,    1};
  config.grid[0] *= 32 * limits.multiprocessorCount;
  int clusters = 0;
  cuda.getResidentClusters(&clusters, function, &config);
  return clusters * static_cast<int>(getClusterSize(shape));
}

/// Returns the bytes from the first element of `map` to the end of its last.
static uint64_t getSpanBytes(const TensorMap &map) {
  // Indexed by CUtensorMapDataType.
  constexpr std::array<uint64_t, 16> kElementBits{
      8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4, 6};
  uint64_t bytes = map.sizes[0] * kElementBits.at(map.dataType) / 8;
  for (uint32_t dim = 1; dim < map.rank; ++dim)
    bytes += (map.sizes[dim] - 1) * map.strides[dim - 1];
  return bytes;
}

void CudaGpu::encodeTensorMap(const TensorMap &map, EncodedMap &encoded) const {
  cuda.encodeMap(&encoded, map.dataType, map.rank, map.address,
                 map.sizes.data(), map.strides.data(), map.box.data(),
                 map.elementStrides.data(), map.interleave, map.swizzle,
                 map.l2Promotion, map.oobFill);
  // On Blackwell, drivers up to at least CUDA 13.3 can set bit 85 for a tensor
  // of under 128 KiB, and TMA then makes illegal accesses. The release notes of
  // driver 595.71.05 prescribe clearing it.
  constexpr int kFirstBlackwellCapability = 100;
  if (capability >= kFirstBlackwellCapability && getSpanBytes(map) < 128 << 10)
    encoded.opaque[1] &= ~(uint64_t{1} << (85 - 64));
}

/// A dependent launch starts on the multiprocessors that the previous kernel
/// left idle. Returns true if `shape` could then fill some GPCs and not others,
/// and reads enough that their bandwidth would cost more than the overlap
/// saves.
static bool crowdsGpcs(const LaunchShape &shape, uint64_t mappedBytes,
                       const DeviceLimits &limits) {
  constexpr uint64_t kMinBytes = 16 << 20;
  uint64_t blocks = shape.grid[0], count = limits.multiprocessorCount;
  return mappedBytes >= kMinBytes && 2 * blocks > count &&
         10 * blocks < 9 * count &&
         shape.dynamicSharedBytes > limits.maxSharedBytes / 2;
}

void CudaGpu::launch(Handle function, const LaunchShape &shape,
                     std::span<const Parameter> parameters, Stream stream) {
  uint64_t mappedBytes = 0;
  void **pointers = getParameterPointers(parameters, [&](const TensorMap &map) {
    mappedBytes += getSpanBytes(map);
    EncodedMap encoded;
    encodeTensorMap(map, encoded);
    return encoded;
  });
  std::array<LaunchAttribute, 2> attributes;
  uint32_t count = 0;
  if (getClusterSize(shape) > 1)
    attributes[count++] = {kClusterDimension, shape.cluster};
  if (shape.overlaps && !crowdsGpcs(shape, mappedBytes, limits))
    attributes[count++] = {kProgrammaticStreamSerialization, {1}};
  LaunchConfig config{shape.grid, shape.block,       shape.dynamicSharedBytes,
                      stream,     attributes.data(), count};
  cuda.launch(&config, function, pointers, nullptr);
}

const Platform &tilecore::runtime::getCuda() {
  return loadPlatform<CudaDriver, CudaGpu>();
}
