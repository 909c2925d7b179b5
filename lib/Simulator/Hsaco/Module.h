//===- Module.h - An AMD code object --------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_HSACO_MODULE_H
#define TILECORE_LIB_SIMULATOR_HSACO_MODULE_H

#include "Amdgpu/Target.h"
#include "Engine/GlobalMemory.h"
#include "Engine/Program.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"

#include <map>

namespace tilecore::sim::hsaco {

/// The entry of a kernel in the metadata note.
struct KernelMetadata {
  /// The address of the kernel descriptor.
  uint64_t descriptorAddress = 0;
  std::vector<Program::Parameter> parameters;
  /// The offset of the implicit arguments, or else the size of all arguments.
  uint32_t parameterBytes = 0;
  std::array<uint32_t, 3> requiredBlock{};
  uint32_t maxThreads = 0;
  std::optional<uint32_t> hostcallOffset;
};

/// Addresses are those of the ELF file. Kernels are decoded on demand.
class Module {
public:
  Module(const std::string &contents, std::string fileName,
         std::string processor, GlobalMemory &memory);

  Program decodeKernel(std::string_view name);

  [[noreturn]] void fail(const std::string &message) const;
  llvm::ArrayRef<uint8_t> getBytes(uint64_t address, uint64_t size) const;
  /// Returns the device address of the image, and copies it on first use.
  uint64_t getLoadAddress();

  struct Function {
    uint64_t end;
    bool isKernel;
  };
  struct Relocation {
    uint64_t address, target;
  };

  const std::string fileName, processor;
  const amdgpu::Family family;
  /// The loadable segments.
  std::vector<uint8_t> image;
  std::vector<Relocation> relocations;
  llvm::StringMap<KernelMetadata> kernels;
  /// By start address.
  std::map<uint64_t, Function> functions;
  /// The "file:line:column" that applies from each address on.
  std::map<uint64_t, std::string> sourceLocations;
  /// The message of the trap that follows each address.
  std::map<uint64_t, std::string> trapMessages;

private:
  GlobalMemory &memory;
  uint64_t loadAddress = 0;
};

} // namespace tilecore::sim::hsaco

#endif // TILECORE_LIB_SIMULATOR_HSACO_MODULE_H
