//===- Program.h - A decoded kernel ---------------------------------------===//
//
// All decoders produce this form. An instruction is a closure that acts on
// all active lanes of a warp at once.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_ENGINE_PROGRAM_H
#define TILECORE_LIB_SIMULATOR_ENGINE_PROGRAM_H

#include "Engine/Support.h"

#include <array>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

namespace tilecore::sim {

class Warp;

/// 32 bits in every lane. Bits above a narrower value are unspecified.
using Slot = uint32_t;
constexpr Slot kZeroSlot = 0;
/// Receives discarded results.
constexpr Slot kSinkSlot = 1;

/// A value of up to 64 bits. With no high half, it reads as zero-extended.
struct Reg {
  Slot low = kZeroSlot;
  Slot high = kZeroSlot;
};

using Action = std::function<void(Warp &, LaneMask)>;
using Initializer = std::function<uint32_t(const Warp &, unsigned lane)>;

/// The action of a `Trap` throws its report.
enum class Flow : uint8_t { Next, Branch, Exit, Trap };

/// Which lanes must reach an instruction before it runs.
enum class Convergence : uint8_t {
  None,
  /// The lanes in `Instruction::members`.
  Members,
  /// All lanes that have not exited.
  Warp,
  /// As `Members`, but they may be at different instructions of this kind.
  Barrier,
};

/// How an instruction is checked against the registers of pending wgmmas.
enum class RegisterUse : uint8_t { Plain, Copy, Wgmma };

/// The source location and text of an instruction.
struct Site {
  std::string text;
  /// In machine code, the address.
  unsigned line = 0;
  /// "file:line:column" from the debug information, if there is any.
  std::string source;
};

struct Instruction {
  static constexpr uint32_t kNoJoin = ~0U;

  Action action;
  /// A lane is active if bit 0 of this slot differs from `guardNegated`.
  std::optional<Slot> guard;
  bool guardNegated = false;
  Flow flow = Flow::Next;
  Convergence convergence = Convergence::None;
  RegisterUse registerUse = RegisterUse::Plain;
  Reg members;
  /// A branch goes to `targets[selector]`.
  Reg selector;
  std::vector<uint32_t> targets;
  /// The reconvergence point of this branch.
  uint32_t join = kNoJoin;
  std::vector<Slot> reads, writes;
  uint32_t site = 0;
};

enum class Vendor : uint8_t { Nvidia, Amd };

struct Program {
  struct Parameter {
    uint32_t offset, bytes;
  };

  Slot addSlot() { return slotCount++; }
  Reg addRegister(unsigned bits);
  Reg getConstant(uint64_t value, unsigned bits = 32);
  /// Adds a read-only slot that `initializer` fills when a warp starts.
  Reg addSpecial(Initializer initializer);
  /// Allocate an object, and return its offset.
  uint32_t addParameter(uint64_t bytes, uint64_t alignment);
  uint32_t addShared(uint64_t bytes, uint64_t alignment);
  uint32_t addLocal(uint64_t bytes, uint64_t alignment);
  uint32_t getDynamicSharedOffset() const;

  /// Sets `Instruction::join`. Must be called after all instructions are added.
  void findReconvergencePoints();
  std::string describeSite(uint32_t site) const;

  std::string fileName;
  Vendor vendor = Vendor::Nvidia;
  /// True for an AMD code object, which has counter waits and no fences.
  bool isMachineCode = false;
  unsigned warpSize = 32;
  std::vector<Instruction> code;
  std::vector<Site> sites;

  Slot slotCount = 2;
  std::unordered_map<uint32_t, Slot> constants;
  std::vector<std::pair<Slot, Initializer>> specials;

  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0;
  uint32_t localBytes = 0;
  /// Static shared memory takes the offsets from `sharedBegin` to `sharedEnd`.
  uint32_t sharedBegin = 0, sharedEnd = 0;
  uint32_t dynamicSharedAlignment = 16;
  uint32_t sharedLimit = 0;

  /// Launch bounds; zero if the kernel does not specify them.
  std::array<uint32_t, 3> requiredBlock{}, requiredCluster{};
  uint64_t maxThreads = 0;
  uint32_t maxRegisters = 0, minBlocks = 0;
  uint32_t maxClusterSize = 1;

  /// Slots for the carry flag and for a count of instructions, if they are
  /// used.
  std::optional<Slot> carry, timer;
  /// The `.cta_group` of the tcgen05 instructions; zero if there are none.
  unsigned ctaGroup = 0;
  bool usesWgmma = false;
  /// The two ways in which clusters can observe one another. Volatile accesses
  /// count as atomics.
  bool hasGlobalAtomics = false, cancelsClusters = false;
  bool usesPrintf = false;
  /// The offset in the parameters of AMD's pointer to the hostcall buffer, if
  /// the kernel may read it.
  std::optional<uint32_t> hostcallOffset;
};

} // namespace tilecore::sim

#endif // TILECORE_LIB_SIMULATOR_ENGINE_PROGRAM_H
