//===- Function.cpp - A compiled function on a device ---------------------===//

#include "tilecore/Runtime/Function.h"
#include "WorkspaceCounter.h"
#include "tilecore/Runtime/Message.h"

#include <atomic>
#include <bit>
#include <deque>
#include <mutex>

using namespace tilecore::runtime;

namespace {
/// The launch state that does not depend on a call's operands.
struct LoadedLaunch {
  Launch recipe;
  Kernel *kernel;
  LaunchShape shape;
  int64_t maxBlocks;
};

/// The launches of one call, which are all validated before the first starts.
struct LaunchQueue {
  struct Entry {
    Kernel *kernel;
    LaunchShape shape;
    size_t parameterCount;
  };

  /// Appends `launch`, unless `values` disable it.
  void append(const LoadedLaunch &launch);
  void submit(Stream stream) const;

  std::vector<int64_t> values;
  std::vector<Entry> entries;
  std::vector<Parameter> parameters;
};
} // namespace

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

struct Function::LoadedCode {
  LoadedCode(Device &device, const Manifest &manifest, const Code &code)
      : module(device.load(code)) {
    for (const Launch &launch : manifest.launches) {
      Kernel &kernel = module->getKernel(launch.kernel);
      LaunchShape shape{{launch.cluster, 1, 1},
                        {launch.threads, 1, 1},
                        {launch.cluster, 1, 1},
                        launch.sharedBytes,
                        launch.overlaps};
      launches.push_back(
          {launch, &kernel, shape,
           launch.persistent ? kernel.getResidentBlocks(shape) : INT64_MAX});
    }
  }

  std::unique_ptr<Module> module;
  std::vector<LoadedLaunch> launches;
};

/// The variants that have been loaded. A lookup takes no lock.
class Function::VariantTable {
public:
  struct Variant {
    Signature signature;
    LoadedCode code;
  };

  VariantTable(size_t count, VariantCallback callback)
      : callback(std::move(callback)), slots(count) {}

  const Variant *lookup(size_t index) const {
    return slots[index].load(std::memory_order_acquire);
  }

  /// Loads the variants of `function` whose guards are true in `values`.
  void loadSelected(const Function &function, std::span<const int64_t> values) {
    const Manifest &manifest = function.signature.getManifest();
    std::vector<size_t> missing;
    for (size_t i = 0; i < slots.size(); ++i)
      if (values[manifest.variantGuards[i]] && !lookup(i))
        missing.push_back(i);
    if (missing.empty())
      return;
    callback(missing, [&](size_t index, Manifest variant, const Code &code) {
      load(function, index, std::move(variant), code);
    });
    for (size_t index : missing)
      if (!lookup(index))
        throwError("the callback did not load variant ", index, " of '",
                   manifest.name, "'");
  }

private:
  void load(const Function &function, size_t index, Manifest manifest,
            const Code &code) {
    if (index >= slots.size())
      throwError("the variant index must be in [0, ", slots.size(),
                 "), but is ", index);
    Signature signature = function.signature.createVariant(std::move(manifest));
    std::scoped_lock lock(mutex);
    if (lookup(index))
      return;
    LoadedCode loaded(function.device, signature.getManifest(), code);
    slots[index].store(
        &storage.emplace_back(std::move(signature), std::move(loaded)),
        std::memory_order_release);
  }

  VariantCallback callback;
  std::vector<std::atomic<const Variant *>> slots;
  std::mutex mutex;
  std::deque<Variant> storage;
};

Function::Function(Device &device, Manifest manifest)
    : device(device),
      signature(std::move(manifest),
                device.getLimits().transform([](DeviceLimits limits) {
                  return limits.multiprocessorCount;
                })) {
  for (const std::string &bytes : signature.getManifest().data) {
    DeviceAddress address =
        data.emplace_back(device, bytes.size()).getAddress();
    device.copyToDevice(address, std::as_bytes(std::span(bytes)));
    signature.setDataAddress(data.size() - 1, address);
  }
}

Function::Function(Device &device, Manifest manifest, const Code &code)
    : Function(device, std::move(manifest)) {
  if (!signature.getManifest().variantGuards.empty())
    throwError("the manifest of '", signature.getManifest().name,
               "' is a dispatch manifest, which requires "
               "Function::createOnDemand");
  this->code =
      std::make_unique<LoadedCode>(device, signature.getManifest(), code);
}

Function Function::createOnDemand(Device &device, Manifest manifest,
                                  VariantCallback callback) {
  if (!manifest.launches.empty())
    throwError(
        "the manifest of '", manifest.name,
        "' has launches, but createOnDemand requires a dispatch manifest");
  size_t count = manifest.variantGuards.size();
  Function function(device, std::move(manifest));
  function.variants =
      std::make_unique<VariantTable>(count, std::move(callback));
  return function;
}

Function::Function(Function &&) noexcept = default;
Function::~Function() = default;

//===----------------------------------------------------------------------===//
// Calling
//===----------------------------------------------------------------------===//

static Parameter makeParameter(const ScalarRecipe &recipe, const Launch &launch,
                               const std::vector<int64_t> &values) {
  int64_t value = values[recipe.value];
  unsigned unusedBits = 64 - 8 * recipe.bytes;
  uint64_t bits = value & (UINT64_MAX >> unusedBits);
  if (value < INT64_MIN >> unusedBits ||
      (value >= 0 && bits != static_cast<uint64_t>(value)))
    throwError("cannot launch '", launch.kernel, "': ", value,
               " does not fit a parameter of ", recipe.bytes, " bytes");
  return Scalar{bits, recipe.bytes};
}

static Parameter makeParameter(const TensorMapRecipe &recipe,
                               const Launch &launch,
                               const std::vector<int64_t> &values) {
  // The values of CU_TENSOR_MAP_DATA_TYPE_UINT8 to UINT64 and of
  // CU_TENSOR_MAP_L2_PROMOTION_L2_128B. A copy without conversion
  // depends only on the element size.
  constexpr uint32_t kUnsignedTypes[] = {0, 1, 2, 4};
  constexpr uint32_t kFloatTypes[] = {7, 6, 9}; // FLOAT32, FLOAT16, BFLOAT16
  constexpr uint32_t kPromote128 = 2;
  constexpr uint32_t kTf32 = 11;          // TFLOAT32
  constexpr uint32_t kPaddedNibbles = 14; // 16U4_ALIGN16B
  uint64_t alignment = recipe.padsNibbles ? 32 : 16;
  auto require = [&](bool condition, const auto &...messageParts) {
    if (!condition)
      throwError("cannot launch '", launch.kernel, "': TMA requires ",
                 messageParts...);
  };
  TensorMap map;
  map.dataType = recipe.roundsToTf32
                     ? kTf32
                     : kUnsignedTypes[std::countr_zero(recipe.elementBytes)];
  if (recipe.floatType)
    map.dataType = kFloatTypes[std::to_underlying(*recipe.floatType)];
  map.rank = recipe.sizes.size();
  map.address = values[recipe.address];
  map.swizzle = std::bit_width(recipe.swizzleBytes / 32);
  map.l2Promotion = kPromote128;
  for (uint32_t dim = 0; dim < map.rank; ++dim) {
    require(values[recipe.sizes[dim]] > 0, "positive sizes, but dimension ",
            dim, " has size ", values[recipe.sizes[dim]]);
    map.sizes[dim] = values[recipe.sizes[dim]];
    map.box[dim] = recipe.box[dim];
  }
  if (recipe.padsNibbles) {
    map.dataType = kPaddedNibbles;
    map.sizes[0] *= 2;
    map.box[0] *= 2;
    require(map.sizes[0] % 128 == 0,
            "rows of a multiple of 128 4-bit values, but the row length is ",
            map.sizes[0]);
  }
  require(map.address % alignment == 0, "an address that is a multiple of ",
          alignment, ", but the address is ", map.address);
  for (uint32_t dim = 0; dim + 1 < map.rank; ++dim) {
    map.strides[dim] = static_cast<uint64_t>(values[recipe.strides[dim]]) *
                       recipe.elementBytes;
    require(map.strides[dim] % alignment == 0, "strides of a multiple of ",
            alignment, " bytes, but the stride of dimension ", dim + 1, " is ",
            map.strides[dim]);
  }
  return map;
}

void LaunchQueue::append(const LoadedLaunch &launch) {
  const Launch &recipe = launch.recipe;
  // A persistent kernel indexes the tiles of the full grid in 32 bits.
  int64_t blocks = values[recipe.when] ? values[recipe.blocks] : 0;
  if (blocks < 0 || blocks > Manifest::kMaxSize || blocks % recipe.cluster != 0)
    throwError("cannot launch '", recipe.kernel, "' with ", blocks,
               " blocks in clusters of ", recipe.cluster);
  if (blocks == 0)
    return;
  entries.push_back({launch.kernel, launch.shape, recipe.parameters.size()});
  entries.back().shape.grid[0] = std::min(blocks, launch.maxBlocks);
  for (const auto &parameter : recipe.parameters)
    parameters.push_back(std::visit(
        [&](const auto &source) {
          return makeParameter(source, recipe, values);
        },
        parameter));
}

void LaunchQueue::submit(Stream stream) const {
  std::span<const Parameter> remaining = parameters;
  for (const Entry &entry : entries) {
    entry.kernel->launch(entry.shape, remaining.first(entry.parameterCount),
                         stream);
    remaining = remaining.subspan(entry.parameterCount);
  }
}

template <typename Visitor>
void Function::evaluate(std::span<const OperandValue> operands,
                        const Signature::AllocateCallback &allocateWorkspace,
                        std::vector<int64_t> &values,
                        const Visitor &visit) const {
  signature.evaluate(operands, allocateWorkspace, values);
  if (code)
    return visit(*code);
  variants->loadSelected(*this, values);
  const std::vector<ExprId> &guards = signature.getManifest().variantGuards;
  for (size_t i = 0; i < guards.size(); ++i) {
    if (!values[guards[i]])
      continue;
    const VariantTable::Variant &variant = *variants->lookup(i);
    variant.signature.evaluateVariant(operands, allocateWorkspace, values);
    visit(variant.code);
  }
}

size_t
Function::getWorkspaceBytes(std::span<const OperandValue> operands) const {
  WorkspaceCounter counter;
  std::vector<int64_t> values;
  evaluate(operands, std::ref(counter), values, [](const LoadedCode &) {});
  return counter.totalBytes;
}

void Function::call(std::span<const OperandValue> operands, Stream stream,
                    Allocator *workspaceAllocator) const {
  // The queue keeps its capacity, so that a warm call does not allocate. It is
  // moved out while in use, as a callback may call another function.
  static thread_local LaunchQueue cachedQueue;
  LaunchQueue queue = std::move(cachedQueue);
  queue.entries.clear();
  queue.parameters.clear();

  std::vector<DeviceBuffer> workspace;
  auto allocate = [&](size_t bytes) {
    Allocator &allocator = workspaceAllocator ? *workspaceAllocator : device;
    DeviceAddress address =
        workspace.emplace_back(allocator, bytes, stream).getAddress();
    if (address == 0 || address % Allocator::kAlignment != 0)
      throwError("the workspace allocator returned the address ", address,
                 " for ", bytes,
                 " bytes, but it must be a positive multiple of ",
                 Allocator::kAlignment);
    return address;
  };
  evaluate(operands, std::ref(allocate), queue.values,
           [&](const LoadedCode &selected) {
             for (const LoadedLaunch &launch : selected.launches)
               queue.append(launch);
           });
  queue.submit(stream);
  cachedQueue = std::move(queue);
}
