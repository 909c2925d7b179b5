//===- Kernel.cpp - The kernel descriptor and the initial wave state ------===//
//
// See "Initial Kernel Execution State" in LLVM's AMDGPU user guide.
//
//===----------------------------------------------------------------------===//

#include "Amdgpu/Operations.h"
#include "Hsaco/Decoder.h"

#include "llvm/Support/AMDHSAKernelDescriptor.h"

namespace tilecore::sim::hsaco {

using namespace llvm::amdhsa;

/// Returns the field of `word` that `mask` selects.
static uint32_t getField(uint32_t word, uint32_t mask) {
  return (word & mask) >> std::countr_zero(mask);
}

static unsigned getPreloadedWordCount(const kernel_descriptor_t &descriptor) {
  return getField(descriptor.kernarg_preload, KERNARG_PRELOAD_SPEC_LENGTH);
}

static KernelState getKernelState(Family family, unsigned waveSize,
                                  const kernel_descriptor_t &descriptor) {
  uint32_t resources = descriptor.compute_pgm_rsrc1;
  unsigned granule = isCdna(family) || waveSize == 32 ? 8 : 4;
  KernelState state;
  state.vectorCount =
      granule *
      (getField(resources, COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT) +
       1);
  state.accumulatorOffset = state.vectorCount;
  if (isCdna(family))
    state.accumulatorOffset =
        4 * (getField(descriptor.compute_pgm_rsrc3,
                      COMPUTE_PGM_RSRC3_GFX90A_ACCUM_OFFSET) +
             1);
  state.initialMode =
      extractBits(resources, COMPUTE_PGM_RSRC1_FLOAT_ROUND_MODE_32_SHIFT, 8) |
      getField(resources, COMPUTE_PGM_RSRC1_GFX9_PLUS_FP16_OVFL)
          << kOverflowModeBit;
  state.sharesVectorCache =
      isCdna(family)
          ? !(descriptor.compute_pgm_rsrc3 & COMPUTE_PGM_RSRC3_GFX90A_TG_SPLIT)
          : !(resources & COMPUTE_PGM_RSRC1_GFX10_PLUS_WGP_MODE);
  return state;
}

static void initializeScalar(Decoder &decoder, unsigned index,
                             std::function<uint32_t(const Warp &)> getValue) {
  decoder.program.specials.emplace_back(
      decoder.getScalarSlot(index),
      [getValue = std::move(getValue)](const Warp &warp, unsigned) {
        return getValue(warp);
      });
}

static void initializeUserScalars(Decoder &decoder,
                                  const kernel_descriptor_t &descriptor) {
  struct UserScalars {
    uint32_t property;
    unsigned count;
    uint64_t value = 0;
  };
  uint64_t packet = kParameterWindow + amdgpu::getDispatchPacketOffset(
                                           decoder.program.parameterBytes);
  unsigned next = 0;
  for (auto [property, count, value] : std::initializer_list<UserScalars>{
           {KERNEL_CODE_PROPERTY_ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER, 4},
           {KERNEL_CODE_PROPERTY_ENABLE_SGPR_DISPATCH_PTR, 2, packet},
           {KERNEL_CODE_PROPERTY_ENABLE_SGPR_QUEUE_PTR, 2},
           {KERNEL_CODE_PROPERTY_ENABLE_SGPR_KERNARG_SEGMENT_PTR, 2,
            kParameterWindow},
           {KERNEL_CODE_PROPERTY_ENABLE_SGPR_DISPATCH_ID, 2},
           {KERNEL_CODE_PROPERTY_ENABLE_SGPR_FLAT_SCRATCH_INIT, 2},
           {KERNEL_CODE_PROPERTY_ENABLE_SGPR_PRIVATE_SEGMENT_SIZE, 1,
            decoder.program.localBytes}}) {
    if (!(descriptor.kernel_code_properties & property))
      continue;
    for (unsigned i = 0; i < count; ++i, value >>= 32)
      initializeScalar(decoder, next++, [value](const Warp &) {
        return static_cast<uint32_t>(value);
      });
  }
  size_t first =
      getField(descriptor.kernarg_preload, KERNARG_PRELOAD_SPEC_OFFSET);
  for (size_t i = 0; i < getPreloadedWordCount(descriptor) && next < kVcc; ++i)
    initializeScalar(decoder, next++, [at = 4 * (first + i)](const Warp &warp) {
      const std::vector<std::byte> &bytes = warp.launch.parameters;
      return at < bytes.size() ? loadBytes<uint32_t>(&bytes[at]) : 0;
    });
}

static void initializeSystemRegisters(Decoder &decoder,
                                      const kernel_descriptor_t &descriptor) {
  uint32_t resources = descriptor.compute_pgm_rsrc2;
  unsigned next =
      getField(resources, COMPUTE_PGM_RSRC2_GFX6_GFX120_USER_SGPR_COUNT);
  for (unsigned axis = 0; axis < 3; ++axis)
    if (resources & COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_X << axis)
      initializeScalar(decoder, next++, [axis](const Warp &warp) {
        return warp.block.position[axis];
      });
  if (decoder.family == Family::Rdna4) {
    initializeScalar(decoder, kTtmp + 7, [](const Warp &warp) {
      return warp.block.position[1] | warp.block.position[2] << 16;
    });
    initializeScalar(decoder, kTtmp + 8,
                     [](const Warp &warp) { return warp.index << 25; });
    initializeScalar(decoder, kTtmp + 9,
                     [](const Warp &warp) { return warp.block.position[0]; });
  }
  for (unsigned i = 0; i < 2; ++i)
    initializeScalar(decoder, kExec + i,
                     [i](const Warp &warp) { return warp.live >> 32 * i; });
  unsigned idBits =
      10 * (getField(resources, COMPUTE_PGM_RSRC2_ENABLE_VGPR_WORKITEM_ID) + 1);
  decoder.program.specials.emplace_back(
      decoder.getVectorSlot(0), [idBits](const Warp &warp, unsigned lane) {
        auto [x, y, z] = warp.getThread(lane);
        return extractBits(x | y << 10 | z << 20, 0, idBits);
      });
}

/// Returns the instructions from `entry` on and, if there is a call, those of
/// all functions that are not kernels.
static std::vector<MachineInstruction>
disassembleKernel(const Module &module, uint64_t entry, unsigned waveSize) {
  auto disassembleRange = [&](uint64_t start, uint64_t end) {
    return disassemble(module.processor, waveSize,
                       module.getBytes(start, end - start), start);
  };
  auto next = module.functions.upper_bound(entry);
  if (next == module.functions.begin() || std::prev(next)->second.end <= entry)
    module.fail(formatText("the entry point {0:x} is in no function", entry));
  std::vector<MachineInstruction> code =
      disassembleRange(entry, std::prev(next)->second.end);
  if (llvm::any_of(code, [](const MachineInstruction &instruction) {
        return instruction.text.starts_with("s_swappc") ||
               instruction.text.starts_with("s_call");
      }))
    for (const auto &[start, function] : module.functions)
      if (!function.isKernel)
        llvm::append_range(code, disassembleRange(start, function.end));
  return code;
}

Program Module::decodeKernel(std::string_view name) {
  // HIP's default size of the stack of a kernel with recursive calls.
  constexpr uint32_t kDynamicStackBytes = 1024;
  // The code that loads the arguments if the firmware cannot preload them.
  constexpr uint64_t kPreloadPrologueBytes = 256;
  auto entry = kernels.find(name);
  if (entry == kernels.end())
    fail(formatText("there is no kernel '{0}'", name));
  const KernelMetadata &kernel = entry->second;
  auto descriptor = loadBytes<kernel_descriptor_t>(
      getBytes(kernel.descriptorAddress, sizeof(kernel_descriptor_t)).data());
  uint32_t properties = descriptor.kernel_code_properties;

  Program program;
  program.fileName = fileName;
  program.vendor = Vendor::Amd;
  program.isMachineCode = true;
  program.warpSize =
      !isCdna(family) &&
              properties & KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32
          ? 32
          : 64;
  program.parameters = kernel.parameters;
  program.parameterBytes = kernel.parameterBytes;
  program.requiredBlock = kernel.requiredBlock;
  program.maxThreads = kernel.maxThreads;
  program.hostcallOffset = kernel.hostcallOffset;
  program.sharedLimit = amdgpu::kMaxLdsBytes;
  program.dynamicSharedAlignment = 1;
  program.addShared(descriptor.group_segment_fixed_size, 1);
  program.addLocal(descriptor.private_segment_fixed_size, 1);
  if (properties & KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK)
    program.addLocal(kDynamicStackBytes, 1);

  KernelState state = getKernelState(family, program.warpSize, descriptor);
  program.maxRegisters = state.vectorCount;
  Decoder decoder(*this, program, state);
  initializeUserScalars(decoder, descriptor);
  initializeSystemRegisters(decoder, descriptor);
  decoder.decode(disassembleKernel(
      *this,
      kernel.descriptorAddress + descriptor.kernel_code_entry_byte_offset +
          (getPreloadedWordCount(descriptor) ? kPreloadPrologueBytes : 0),
      program.warpSize));
  return program;
}

} // namespace tilecore::sim::hsaco
