//===- Cuda.cpp - A mock of libcuda ---------------------------------------===//
//
// Compiled against NVIDIA's `cuda.h`, so that the runtime's own declarations
// are tested against the real symbol names, structures and enumerators.
//
//===----------------------------------------------------------------------===//

#include "MockGpu.h"

#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <elf.h>
#include <regex>

using namespace tilecore::mock;
namespace runtime = tilecore::runtime;

static constexpr uint32_t kDefaultSharedBytes = 48 << 10;

/// Bit 85 of a tensor map, which Blackwell's drivers also set where it faults.
static constexpr uint64_t kLargeTensorBit = 1 << 21;

/// A context is its GPU's ordinal plus one.
static thread_local std::vector<int> contextStack;

static CUcontext makeContext(int ordinal) {
  return reinterpret_cast<CUcontext>(intptr_t{ordinal} + 1);
}

static MockGpu &getCurrentGpu() {
  require(!contextStack.empty(), Status::InvalidContext);
  return MockGpu::get(contextStack.back());
}

static CUresult call(const std::function<void()> &body) {
  return static_cast<CUresult>(catchErrors(body));
}

static Function &unwrap(CUfunction function) {
  getCurrentGpu();
  return *reinterpret_cast<Function *>(function);
}

static Event *unwrap(CUevent event) { return reinterpret_cast<Event *>(event); }

static int getCapability(const MockGpu &gpu) {
  return std::stoi(gpu.target.substr(std::strlen("sm_")));
}

static int getDriverVersion() {
  return static_cast<int>(getSetting("CUDA_VERSION", 13000));
}

/// Returns the PTX of `image`, if the GPU and the driver accept it.
static std::string checkImage(const char *image) {
  bool isCubin = std::strncmp(image, ELFMAG, SELFMAG) == 0;
  std::string ptx = isCubin ? MockGpu::readText() : image;
  std::smatch target;
  require(
      std::regex_search(ptx, target, std::regex(R"(\.target sm_(\d+)(a?))")),
      Status::InvalidImage);
  int targetCapability = std::stoi(target[1]),
      capability = getCapability(getCurrentGpu());
  require(target.length(2) ? targetCapability == capability
                           : targetCapability <= capability,
          Status::NoBinaryForGpu);
  if (isCubin) {
    require(targetCapability / 10 == capability / 10 && capability != 87,
            Status::NoBinaryForGpu);
    // Before Blackwell, only CUDA 13 writes version 8 of the ELF ABI.
    require(getDriverVersion() >= 13000 || targetCapability >= 100 ||
                image[EI_ABIVERSION] < 8,
            Status::InvalidImage);
  } else {
    require(getDriverVersion() >= 12090 || !ptx.contains(".version 8.8"),
            Status::UnsupportedPtxVersion);
  }
  trace("load " + std::string(isCubin ? "cubin " : "ptx ") + target.str());
  return ptx;
}

static Signatures readSignatures(const std::string &ptx) {
  static const std::regex parameter(
      R"(\.param[^,]*?\.[bsuf](\d+)\b[^,\[]*(\[(\d+)\])?)");
  Signatures signatures;
  for (size_t offset = 0;
       (offset = ptx.find(".entry ", offset)) != std::string::npos;) {
    size_t name = offset + std::strlen(".entry "), open = ptx.find('(', name);
    offset = ptx.find(')', open);
    std::vector<uint32_t> &bytes = signatures[ptx.substr(name, open - name)];
    std::string list = ptx.substr(open, offset - open);
    for (std::sregex_iterator match(list.begin(), list.end(), parameter), end;
         match != end; ++match)
      bytes.push_back(std::stoi((*match)[1]) / 8 *
                      ((*match)[3].matched ? std::stoi((*match)[3]) : 1));
  }
  return signatures;
}

static runtime::LaunchShape readShape(const CUlaunchConfig &config) {
  runtime::LaunchShape shape{
      {config.gridDimX, config.gridDimY, config.gridDimZ},
      {config.blockDimX, config.blockDimY, config.blockDimZ},
      {1, 1, 1},
      config.sharedMemBytes};
  for (const CUlaunchAttribute &attribute :
       std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      require(attribute.value.programmaticStreamSerializationAllowed == 1);
      shape.overlaps = true;
      continue;
    }
    require(attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    shape.cluster = {attribute.value.clusterDim.x, attribute.value.clusterDim.y,
                     attribute.value.clusterDim.z};
  }
  for (size_t dim = 0; dim < shape.grid.size(); ++dim)
    require(shape.grid[dim] > 0 && shape.grid[dim] % shape.cluster[dim] == 0);
  return shape;
}

/// An encoded map is an index into this.
static std::vector<runtime::TensorMap> tensorMaps;

/// The bytes that `cuMemAlloc` has ever allocated.
static size_t totalMemAllocBytes = 0;

static runtime::TensorMap decodeTensorMap(const CUtensorMap &encoded) {
  runtime::TensorMap map = tensorMaps.at(encoded.opaque[0]);
  if (getCapability(getCurrentGpu()) >= 100) {
    bool isLarge = encoded.opaque[2] >= 128 << 10;
    require(isLarge == ((encoded.opaque[1] & kLargeTensorBit) != 0),
            Status::LaunchFailure);
  }
  return map;
}

extern "C" {

CUresult cuGetErrorName(CUresult error, const char **name) {
  return call([&] { *name = getName(static_cast<Status>(error)); });
}

CUresult cuInit(unsigned flags) {
  return call([&] { require(flags == 0); });
}
CUresult cuDriverGetVersion(int *version) {
  return call([&] { *version = getDriverVersion(); });
}
CUresult cuDeviceGetCount(int *count) {
  return call([&] { *count = MockGpu::getCount(); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return call([&] {
    MockGpu::get(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice) {
  return call([&] { std::strncpy(name, "CUDA mock GPU", length); });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return call([&] {
    const MockGpu &gpu = MockGpu::get(device);
    int capability = getCapability(gpu);
    std::map<CUdevice_attribute, int> values{
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability % 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu.multiprocessorCount},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
         gpu.limits.sharedBytesPerBlock},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, MockGpu::hasPools()}};
    *value = values.at(attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return call([&] {
    ++MockGpu::get(device).liveHandleCount;
    *context = makeContext(device);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([&] {
    require(contextStack.empty(), Status::InvalidContext);
    --MockGpu::get(device).liveHandleCount;
  });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return call([&] {
    *context =
        contextStack.empty() ? nullptr : makeContext(contextStack.back());
  });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  return call([&] {
    getCurrentGpu();
    *device = contextStack.back();
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] {
    contextStack.push_back(
        static_cast<int>(reinterpret_cast<intptr_t>(context)) - 1);
  });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return call([&] {
    getCurrentGpu();
    cuCtxGetCurrent(context);
    contextStack.pop_back();
  });
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  return call([&] {
    for (unsigned i = 0; i < count; ++i)
      require(values[i] && (options[i] == CU_JIT_ERROR_LOG_BUFFER ||
                            options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
    std::string text = checkImage(static_cast<const char *>(image));
    *module = reinterpret_cast<CUmodule>(getCurrentGpu().load(
        {.text = text}, readSignatures(text), kDefaultSharedBytes));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(
      [&] { getCurrentGpu().unload(reinterpret_cast<Module *>(module)); });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return call([&] {
    *function = reinterpret_cast<CUfunction>(
        getCurrentGpu().findFunction(reinterpret_cast<Module *>(module), name));
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  return call([&] {
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
      return;
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
            static_cast<uint32_t>(value) <=
                getCurrentGpu().limits.sharedBytesPerBlock);
    unwrap(function).maxSharedBytes = value;
  });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset,
                            size_t *bytes) {
  return call([&] {
    require(offset && index < unwrap(function).parameterBytes.size());
    *bytes = unwrap(function).parameterBytes[index];
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks,
                                                     CUfunction function,
                                                     int threads,
                                                     size_t sharedBytes) {
  return call([&] {
    *blocks = sharedBytes <= unwrap(function).maxSharedBytes
                  ? getCurrentGpu().countResidentBlocks(threads, sharedBytes)
                  : 0;
  });
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *config) {
  return call([&] {
    require(config->sharedMemBytes <= unwrap(function).maxSharedBytes);
    require(getCurrentGpu().limits.hasHopperFeatures, Status::NotSupported);
    *clusters = static_cast<int>(getCurrentGpu().multiprocessorCount /
                                 readShape(*config).cluster[0]);
  });
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank,
    void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
    const cuuint32_t *box, const cuuint32_t *elementStrides,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return call([&] {
    require(getCurrentGpu().limits.hasHopperFeatures, Status::NotSupported);
    require(reinterpret_cast<uintptr_t>(encoded) % 64 == 0 && rank >= 1 &&
            rank <= 5);
    runtime::TensorMap map{type, rank, reinterpret_cast<uintptr_t>(address)};
    std::copy_n(sizes, rank, map.sizes.begin());
    std::copy_n(strides, rank - 1, map.strides.begin());
    std::copy_n(box, rank, map.box.begin());
    std::copy_n(elementStrides, rank, map.elementStrides.begin());
    map.interleave = interleave;
    map.swizzle = swizzle;
    map.l2Promotion = promotion;
    map.oobFill = fill;
    // The runtime encodes only unsigned integers, tf32 and padded 4-bit values.
    static const std::map<CUtensorMapDataType, uint64_t> elementBits{
        {CU_TENSOR_MAP_DATA_TYPE_UINT8, 8},
        {CU_TENSOR_MAP_DATA_TYPE_UINT16, 16},
        {CU_TENSOR_MAP_DATA_TYPE_UINT32, 32},
        {CU_TENSOR_MAP_DATA_TYPE_UINT64, 64},
        {CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 32},
        {CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B, 4}};
    uint64_t spanBytes = sizes[0] * elementBits.at(type) / 8;
    for (uint32_t dim = 1; dim < rank; ++dim)
      spanBytes += (sizes[dim] - 1) * strides[dim - 1];
    *encoded = {{tensorMaps.size(), kLargeTensorBit, spanBytes}};
    tensorMaps.push_back(map);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **kernelParams, void **extra) {
  return call([&] {
    require(!extra);
    std::vector<runtime::Parameter> parameters;
    for (uint32_t bytes : unwrap(function).parameterBytes) {
      if (bytes == sizeof(CUtensorMap))
        parameters.emplace_back(
            decodeTensorMap(*static_cast<CUtensorMap *>(*kernelParams++)));
      else
        parameters.emplace_back(readScalar(*kernelParams++, bytes));
    }
    getCurrentGpu().launch(unwrap(function), readShape(*config), parameters);
  });
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *props) {
  return call([&] {
    CUmemPoolProps expected{CU_MEM_ALLOCATION_TYPE_PINNED,
                            CU_MEM_HANDLE_TYPE_NONE,
                            {CU_MEM_LOCATION_TYPE_DEVICE, props->location.id}};
    require(MockGpu::hasPools() &&
            std::memcmp(props, &expected, sizeof(expected)) == 0);
    MockGpu &gpu = MockGpu::get(props->location.id);
    ++gpu.liveHandleCount;
    *pool = reinterpret_cast<CUmemoryPool>(&gpu);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute,
                               void *value) {
  return call([&] {
    require(pool && attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && value);
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return call([&] { --reinterpret_cast<MockGpu *>(pool)->liveHandleCount; });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  return call([&] {
    Captures::requireUnsafeCallsAllowed();
    *address = getCurrentGpu().allocate(bytes);
    totalMemAllocBytes += bytes;
  });
}

/// Reports every byte that `cuMemAlloc` has ever allocated as used.
CUresult cuMemGetInfo(size_t *free, size_t *total) {
  *total = SIZE_MAX;
  *free = SIZE_MAX - totalMemAllocBytes;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return call([&] { Captures::begin(stream); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return call(
      [&] { *graph = reinterpret_cast<CUgraph>(Captures::end(stream)); });
}

// NOLINTNEXTLINE(readability-identifier-naming): CUDA 13's header hides it.
CUresult cuStreamGetCaptureInfo_v2(CUstream stream,
                                   CUstreamCaptureStatus *status,
                                   cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **, size_t *) {
  Graph *captured = nullptr;
  *status = Captures::find(stream, *id, captured)
                ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                : CU_STREAM_CAPTURE_STATUS_NONE;
  *graph = reinterpret_cast<CUgraph>(captured);
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  *mode = static_cast<CUstreamCaptureMode>(Captures::exchangeMode(*mode));
  return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy,
                            unsigned references, unsigned flags) {
  return call([&] {
    *object = reinterpret_cast<CUuserObject>(
        Captures::createUserObject(data, destroy, references, flags));
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object,
                                 unsigned count, unsigned flags) {
  return call([&] {
    Captures::retainUserObject(reinterpret_cast<Graph *>(graph),
                               reinterpret_cast<Destructor *>(object), count,
                               flags);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call(
      [&] { Captures::destroyGraph(reinterpret_cast<Graph *>(graph)); });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes,
                                 CUmemoryPool pool, CUstream) {
  return call(
      [&] { *address = reinterpret_cast<MockGpu *>(pool)->allocate(bytes); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call([&] { getCurrentGpu().free(address); });
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) {
  return cuMemFree(address);
}

CUresult cuMemcpyHtoD(CUdeviceptr destination, const void *source,
                      size_t bytes) {
  return call([&] { getCurrentGpu().write(destination, source, bytes); });
}

CUresult cuMemcpyDtoH(void *destination, CUdeviceptr source, size_t bytes) {
  return call([&] { getCurrentGpu().read(destination, source, bytes); });
}

CUresult cuStreamSynchronize(CUstream) {
  return call([&] { getCurrentGpu().synchronize(); });
}

CUresult cuLaunchHostFunc(CUstream, CUhostFn function, void *data) {
  return call([&] { getCurrentGpu().launchOnHost(function, data); });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return call([&] {
    *event = reinterpret_cast<CUevent>(getCurrentGpu().createEvent(flags));
  });
}

CUresult cuEventRecord(CUevent event, CUstream) {
  return call([&] { getCurrentGpu().recordEvent(*unwrap(event)); });
}

CUresult cuEventQuery(CUevent event) {
  return call([&] { getCurrentGpu().queryEvent(*unwrap(event)); });
}

CUresult cuEventSynchronize(CUevent) {
  return call([&] { getCurrentGpu().synchronize(); });
}

CUresult cuStreamWaitEvent(CUstream, CUevent event, unsigned flags) {
  return call([&] { require(event && flags == 0); });
}

// The runtime uses the first version, which drivers from before CUDA 12.8
// have.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent stop) {
  return call(
      [&] { *milliseconds = unwrap(stop)->time - unwrap(start)->time; });
}

CUresult cuEventDestroy(CUevent event) {
  return call([&] { getCurrentGpu().destroyEvent(unwrap(event)); });
}

} // extern "C"
