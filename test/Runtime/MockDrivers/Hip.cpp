//===- Hip.cpp - A mock of libamdhip64 ------------------------------------===//
//
// Written from `hip_runtime_api.h`, independently of the runtime's own
// declarations. It reads a code object as ROCm's loader does, and executes it,
// or the LLVM IR in TILECORE_MOCK_TEXT if that is set. It has no memory pools,
// which the runtime must not use.
//
//===----------------------------------------------------------------------===//

#include "MockGpu.h"

#include "llvm/BinaryFormat/MsgPackDocument.h"
#include "llvm/Object/ELF.h"

#include <cstring>

using namespace tilecore::mock;
using namespace llvm;
namespace runtime = tilecore::runtime;

// The size of hipDeviceProp_tR0600, and the offsets of its members.
static constexpr size_t kPropertiesBytes = 1472, kNameOffset = 0,
                        kMultiProcessorCountOffset = 388,
                        kSharedMemPerBlockOffset = 296,
                        kGcnArchNameOffset = 1160;

static thread_local int currentDevice = 0;

/// From ROCm 7 on, an error stays until `hipGetLastError` reads it.
static thread_local int lastError = 0;

static int call(const std::function<void()> &body) {
  int status = catchErrors(body);
  if (status != 0)
    lastError = status;
  return status;
}

static MockGpu &getCurrentGpu() { return MockGpu::get(currentDevice); }

static runtime::DeviceAddress getAddress(void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

template <typename Value>
static Value unwrap(Expected<Value> value) {
  require(!errorToBool(value.takeError()), Status::InvalidImage);
  return std::move(*value);
}

static StringRef getCodeObject(const void *image) {
  const auto &header = *static_cast<const ELF::Elf64_Ehdr *>(image);
  require(header.checkMagic() && header.e_machine == ELF::EM_AMDGPU &&
              header.e_type == ELF::ET_DYN &&
              header.e_ident[ELF::EI_OSABI] == ELF::ELFOSABI_AMDGPU_HSA &&
              header.e_ident[ELF::EI_ABIVERSION] ==
                  ELF::ELFABIVERSION_AMDGPU_HSA_V5,
          Status::InvalidImage);
  return {static_cast<const char *>(image),
          header.e_shoff + size_t{header.e_shnum} * header.e_shentsize};
}

static StringRef findMetadata(const void *image) {
  auto file = unwrap(object::ELF64LEFile::create(getCodeObject(image)));
  StringRef metadata;
  for (const auto &section : unwrap(file.sections())) {
    // Nothing would define a symbol that the object leaves undefined.
    if (section.sh_type == ELF::SHT_DYNSYM)
      for (const auto &symbol : unwrap(file.symbols(&section)).drop_front())
        require(symbol.isDefined(), Status::InvalidImage);
    if (section.sh_type != ELF::SHT_NOTE)
      continue;
    Error error = Error::success();
    for (const auto &note : file.notes(section, error))
      if (note.getType() == ELF::NT_AMDGPU_METADATA)
        metadata = note.getDescAsStringRef(section.sh_addralign);
    require(!errorToBool(std::move(error)), Status::InvalidImage);
  }
  return metadata;
}

static Signatures readSignatures(const void *image) {
  msgpack::Document document;
  require(document.readFromBlob(findMetadata(image), /*Multi=*/false),
          Status::InvalidImage);
  msgpack::MapDocNode root = document.getRoot().getMap();
  require(
      root["amdhsa.target"].getString().ends_with("-" + getCurrentGpu().target),
      Status::NoBinaryForGpu);
  Signatures signatures;
  for (msgpack::DocNode kernel : root["amdhsa.kernels"].getArray()) {
    std::vector<uint32_t> &bytes =
        signatures[kernel.getMap()[".name"].getString().str()];
    for (msgpack::DocNode argument :
         kernel.getMap()[".args"].getArray(/*Convert=*/true))
      if (!argument.getMap()[".value_kind"].getString().starts_with("hidden_"))
        bytes.push_back(argument.getMap()[".size"].getUInt());
  }
  return signatures;
}

extern "C" {

const char *hipGetErrorName(int error) {
  return getName(static_cast<Status>(error));
}

int hipGetLastError() { return std::exchange(lastError, 0); }

int hipDriverGetVersion(int *version) {
  return call([&] {
    *version = static_cast<int>(getSetting("HIP_VERSION", 70200000));
  });
}

int hipInit(unsigned flags) {
  return call([&] { require(flags == 0); });
}
int hipGetDeviceCount(int *count) {
  return call([&] { *count = MockGpu::getCount(); });
}
int hipGetDevice(int *device) {
  return call([&] { *device = currentDevice; });
}

int hipSetDevice(int device) {
  return call([&] {
    MockGpu::get(device);
    currentDevice = device;
  });
}

int hipGetDevicePropertiesR0600(char *properties, int device) {
  return call([&] {
    std::string architecture = MockGpu::get(device).target + ":sramecc+:xnack-";
    uint32_t multiprocessors = MockGpu::get(device).multiprocessorCount;
    size_t sharedBytes = MockGpu::get(device).limits.sharedBytesPerBlock;
    std::memset(properties, 0, kPropertiesBytes);
    std::strcpy(properties + kNameOffset, "HIP mock GPU");
    std::strcpy(properties + kGcnArchNameOffset, architecture.c_str());
    std::memcpy(properties + kMultiProcessorCountOffset, &multiprocessors,
                sizeof(int));
    std::memcpy(properties + kSharedMemPerBlockOffset, &sharedBytes,
                sizeof(size_t));
  });
}

int hipModuleLoadData(Module **module, const void *image) {
  return call([&] {
    Signatures signatures = readSignatures(image);
    runtime::Code code;
    if (std::getenv("TILECORE_MOCK_TEXT"))
      code.text = MockGpu::readText();
    else
      code.binary = getCodeObject(image);
    *module = getCurrentGpu().load(std::move(code), signatures,
                                   getCurrentGpu().limits.sharedBytesPerBlock);
  });
}

int hipModuleUnload(Module *module) {
  return call([&] { getCurrentGpu().unload(module); });
}

int hipModuleGetFunction(Function **function, Module *module,
                         const char *name) {
  return call([&] { *function = getCurrentGpu().findFunction(module, name); });
}

int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks,
                                                       Function *function,
                                                       int threads,
                                                       size_t sharedBytes) {
  return call([&] {
    require(function);
    *blocks = getCurrentGpu().countResidentBlocks(threads, sharedBytes);
  });
}

int hipModuleLaunchKernel(Function *function, unsigned gridX, unsigned gridY,
                          unsigned gridZ, unsigned blockX, unsigned blockY,
                          unsigned blockZ, unsigned sharedBytes, void *stream,
                          void **kernelParams, void **extra) {
  return call([&] {
    require(kernelParams && !extra);
    std::vector<runtime::Parameter> parameters;
    for (uint32_t bytes : function->parameterBytes)
      parameters.emplace_back(readScalar(*kernelParams++, bytes));
    getCurrentGpu().launch(*function,
                           {{gridX, gridY, gridZ},
                            {blockX, blockY, blockZ},
                            {1, 1, 1},
                            sharedBytes},
                           parameters);
  });
}

int hipMalloc(runtime::DeviceAddress *pointer, size_t bytes) {
  return call([&] {
    Captures::requireUnsafeCallsAllowed();
    *pointer = getCurrentGpu().allocate(bytes);
  });
}

int hipFree(void *pointer) {
  return call([&] {
    Captures::requireUnsafeCallsAllowed();
    getCurrentGpu().free(getAddress(pointer));
  });
}

int hipMemGetInfo(size_t *free, size_t *total) {
  return call([&] {
    *total = getCurrentGpu().memoryBytes;
    *free = *total - getCurrentGpu().allocatedBytes;
  });
}

int hipStreamBeginCapture(void *stream, int mode) {
  return call([&] { Captures::begin(stream); });
}

int hipStreamEndCapture(void *stream, Graph **graph) {
  return call([&] { *graph = Captures::end(stream); });
}

int hipStreamGetCaptureInfo_v2(void *stream, int *status, uint64_t *id,
                               Graph **graph, void *, void *) {
  return call([&] { *status = Captures::find(stream, *id, *graph); });
}

int hipThreadExchangeStreamCaptureMode(int *mode) {
  return call([&] { *mode = Captures::exchangeMode(*mode); });
}

int hipUserObjectCreate(Destructor **object, void *data,
                        void (*destroy)(void *), unsigned references,
                        unsigned flags) {
  return call([&] {
    *object = Captures::createUserObject(data, destroy, references, flags);
  });
}

int hipGraphRetainUserObject(Graph *graph, Destructor *object, unsigned count,
                             unsigned flags) {
  return call([&] { Captures::retainUserObject(graph, object, count, flags); });
}

int hipGraphDestroy(Graph *graph) {
  return call([&] { Captures::destroyGraph(graph); });
}

int hipMemcpyHtoD(void *destination, const void *source, size_t bytes) {
  return call(
      [&] { getCurrentGpu().write(getAddress(destination), source, bytes); });
}

int hipMemcpyDtoH(void *destination, void *source, size_t bytes) {
  return call(
      [&] { getCurrentGpu().read(destination, getAddress(source), bytes); });
}

int hipStreamSynchronize(void *stream) {
  return call([&] { getCurrentGpu().synchronize(); });
}

int hipLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
  return call([&] { getCurrentGpu().launchOnHost(function, data); });
}

int hipEventCreateWithFlags(Event **event, unsigned flags) {
  return call([&] { *event = getCurrentGpu().createEvent(flags); });
}

int hipEventRecord(Event *event, void *stream) {
  return call([&] { getCurrentGpu().recordEvent(*event); });
}

int hipEventElapsedTime(float *milliseconds, Event *start, Event *stop) {
  return call([&] { *milliseconds = stop->time - start->time; });
}

int hipEventQuery(Event *event) {
  return call([&] { getCurrentGpu().queryEvent(*event); });
}

int hipEventSynchronize(Event *) {
  return call([&] { getCurrentGpu().synchronize(); });
}

int hipStreamWaitEvent(void *stream, Event *event, unsigned flags) {
  return call([&] { require(event && flags == 0); });
}

int hipEventDestroy(Event *event) {
  return call([&] { getCurrentGpu().destroyEvent(event); });
}

} // extern "C"
