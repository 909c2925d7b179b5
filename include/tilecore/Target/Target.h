//===- Target.h - GPU capabilities and the MMA table ----------------------===//
//
// Passes query a target's capabilities and MMA table rows, never its name.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_TARGET_TARGET_H
#define TILECORE_TARGET_TARGET_H

#include "tilecore/Layout/Layout.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace tilecore {

enum class Vendor : uint8_t { Nvidia, Amd };

/// The instruction family of an MMA. Only MMA selection and the emitters switch
/// on it; other passes query the property of `Atom` that they depend on.
enum class MmaUnit : uint8_t {
  /// Issued by each warp: `mma.sync`, WMMA and MFMA.
  Warp,
  /// Issued by four warps together: wgmma.
  Warpgroup,
  /// Issued by one thread: tcgen05.
  TensorMemory,
};

/// How a program learns that an MMA has completed.
enum class MmaCompletion : uint8_t {
  /// The result is available to the next instruction.
  Synchronous,
  /// The issuing warps wait for a commit group.
  WaitGroup,
  /// The hardware arrives on an mbarrier.
  Mbarrier,
};

/// A memory space that an MMA instruction accesses directly.
enum class OperandSpace : uint8_t { Registers, Shared, Tmem };

/// The type in which an instruction takes a register fragment of A or B.
enum class RegisterPacking : uint8_t {
  /// 32-bit words of adjacent elements.
  Words,
  /// A vector of the elements.
  Vector,
  /// One 64-bit integer.
  Int64,
};

/// A mechanism that copies from global to shared memory.
enum class CopyEngine : uint8_t { Registers, AsyncCopy, Tma };

/// The number formats of the tensor cores.
enum class Format : uint8_t {
  F16,
  BF16,
  Tf32,
  F32,
  E4M3,
  E5M2,
  E2M3,
  E3M2,
  E2M1,
  U8,
  S8,
  S32
};
inline bool isFp8(Format format) {
  return format == Format::E4M3 || format == Format::E5M2;
}
/// Returns true if `format` is fp8 or fp4, which can have block scales.
inline bool isLowPrecision(Format format) {
  return isFp8(format) || format == Format::E2M1;
}

enum class ScaleFormat : uint8_t { None, E8M0, E4M3, F32 };

/// One scale in `format` for every `blockSize` elements along K.
struct BlockScale {
  ScaleFormat format = ScaleFormat::None;
  int64_t blockSize = 0;

  bool operator==(const BlockScale &) const = default;
};

struct MmaShape {
  int64_t m = 0, n = 0, k = 0;
};

/// A row of the MMA table: an instruction with a 32-bit accumulator.
struct Atom {
  /// The instruction's variant for one combination of operand formats.
  struct Form {
    Format a = Format::F16, b = Format::F16;
    /// The name of the ROCDL op.
    llvm::StringRef op;
    /// The block scales that the instruction applies to both operands.
    BlockScale scale;
  };
  using OperandSpaces = llvm::SmallVector<OperandSpace, 2>;

  llvm::StringRef name;
  MmaUnit unit = MmaUnit::Warp;
  MmaCompletion completion = MmaCompletion::Synchronous;
  /// The minimum shape. Every shape is a multiple of it, up to `maxShape`.
  MmaShape shape, maxShape;
  llvm::SmallVector<Form, 2> forms;
  OperandSpaces aSpaces{OperandSpace::Registers};
  OperandSpaces bSpaces{OperandSpace::Registers};
  OperandSpace accumulatorSpace = OperandSpace::Registers;
  /// The maximum number of blocks (CTAs) that execute one instruction together.
  int64_t maxCtaGroupSize = 1;
  /// The size of one element of A or B in memory. An fp4 element is a pair.
  int64_t operandBytes = 2;
  RegisterPacking packing = RegisterPacking::Words;

  // The remaining fields apply only to `MmaUnit::Warp`.

  /// The fragment layouts of the MxK, KxN and MxN operands.
  Layout a, b, c;
  /// The number of trailing modifier operands of the op, which are all 0.
  unsigned modifiers = 0;
  /// Whether `ldmatrix` loads its operands, which keeps K in hardware order.
  bool usesLdmatrix = false;
  /// Whether LLVM 22.1.8 would sink it into a divergent branch.
  bool sinksIntoBranches = false;
  /// Whether it reads fp8 as FNUZ: half the value, and NaN instead of -0.
  bool usesFnuz = false;

  /// Returns the form for these formats and block scales, or null.
  const Form *findForm(Format aFormat, Format bFormat,
                       BlockScale scale = {}) const;

  int64_t getM() const { return shape.m; }
  int64_t getN() const { return shape.n; }
  int64_t getK() const { return shape.k; }
};

struct TileConfigTables;

struct Target {
  llvm::StringRef name;
  Vendor vendor = Vendor::Nvidia;
  int64_t warpSize = 32;
  /// The maximum shared and tensor memory of one block.
  int64_t sharedBytes = 0;
  int64_t tmemColumns = 0;
  int64_t maxCluster = 1;
  /// The multiprocessor count of the family's best-known card. Used only when
  /// there is no device to query.
  int64_t multiprocessors = 0;
  /// The number of dies that have an L2 cache of their own. The hardware
  /// assigns consecutive blocks to them in rotation.
  int64_t l2CacheCount = 1;
  /// The unit that `tile.mma` is lowered to.
  MmaUnit mmaUnit = MmaUnit::Warp;
  /// The supported rows of the MMA table. Among those of `mmaUnit`, the first
  /// that has a form for a pair of formats is the default for that pair.
  llvm::SmallVector<const Atom *> atoms;
  /// The supported copy engines, fastest first.
  llvm::SmallVector<CopyEngine, 3> copyEngines{CopyEngine::Registers};
  /// Whether TMA can pad fp4 to one byte per element (`16U4_ALIGN16B`).
  bool hasPaddedFp4Tma = false;
  /// Whether TMA can gather and scatter four rows at a time.
  bool hasTmaRowGather = false;
  /// Whether global memory accesses take a predicate, in place of a branch.
  bool hasPredicatedAccess = false;
  /// Whether it has `ldmatrix`, and `stmatrix`.
  bool usesLdmatrix = false, usesStmatrix = false;
  /// Whether a kernel can read its grid size.
  bool hasBlockCount = true;
  /// The per-thread register budget for accumulators.
  int64_t accumulatorRegisters = 0;
  /// The stage count above which lost occupancy outweighs latency hiding.
  int64_t maxUsefulStages = 0;
  /// If fp8 MMAs accumulate with less than f32 precision, the maximum K extent
  /// between promotions to an f32 accumulator; otherwise 0.
  int64_t fp8PromotionInterval = 0;
  /// Whether one instruction converts a pair to or from fp8, and whether one
  /// multiplies pairs of bf16.
  bool hasFp8Conversion = false, hasPackedBf16Multiply = false;
  /// Whether it has cluster launch control.
  bool hasLaunchControl = false;
  /// Whether it has programmatic dependent launch (PDL).
  bool hasDependentLaunch = false;
  /// Whether one instruction adds or multiplies two f32 values.
  bool hasPackedF32 = false;
  /// Of every 16 pairs of approximate exponentials in a tile, the number that
  /// is evaluated as polynomials, to relieve the special-function units.
  int64_t polynomialExponentials = 0;
  /// Whether a load from tensor memory can also return each row's maximum.
  bool hasTmemLoadReduction = false;
  /// Whether one instruction adds 16 bytes of f32, f16 or bf16 atomically.
  bool hasVectorAtomics = false;
  /// LLVM's names for the memory scopes of a block, a device and the system.
  std::array<llvm::StringRef, 3> syncScopes{"block", "device", ""};
  /// If it loads through buffer resources, the last word of a raw resource that
  /// checks offsets against its size; otherwise 0.
  uint32_t bufferFlags = 0;
  /// Assembly that waits for the memory accesses which an AMD barrier orders,
  /// and assembly that waits only for those to shared memory.
  llvm::StringRef barrierWaits, sharedBarrierWaits;
  const TileConfigTables *tiles = nullptr;

  /// Returns the default atom for these formats and block scales, or null.
  const Atom *findAtom(Format a, Format b, BlockScale scale = {}) const;
  /// Returns the default atom for f16 operands. The target's other default
  /// atoms have the same completion and accumulator space.
  const Atom &getDefaultAtom() const;
  /// Returns true if `tile.mma` of formats `a` and `b`, without scales, maps to
  /// an instruction.
  bool supportsMma(Format a, Format b) const {
    return findAtom(a, b) != nullptr;
  }
  /// Returns true if the default atoms complete asynchronously.
  bool hasAsyncMma() const {
    return getDefaultAtom().completion != MmaCompletion::Synchronous;
  }
  /// Returns true if the default atoms write registers asynchronously.
  bool hasAsyncRegisterAccumulator() const {
    return hasAsyncMma() &&
           getDefaultAtom().accumulatorSpace == OperandSpace::Registers;
  }
  bool hasCtaPairs() const { return getDefaultAtom().maxCtaGroupSize > 1; }
  bool hasTmem() const { return tmemColumns != 0; }

  CopyEngine getDefaultCopyEngine() const { return copyEngines.front(); }
  bool hasCopyEngine(CopyEngine engine) const {
    return llvm::is_contained(copyEngines, engine);
  }
  bool hasTma() const { return hasCopyEngine(CopyEngine::Tma); }
};

inline constexpr int64_t kWarpsPerGroup = 4;
/// Of the 16 named barriers, one is the block's and each warpgroup has one.
inline constexpr int64_t kMaxRoles = 7;
inline constexpr int64_t kMaxBlockThreads = 1024;
/// The number of 32-bit registers of an NVIDIA multiprocessor.
inline constexpr int64_t kRegisterFile = 65536;

llvm::ArrayRef<Target> getTargets();
const Target *findTarget(llvm::StringRef name);
/// Returns an error message for the unknown `name` that lists all targets.
std::string describeUnknownTarget(llvm::StringRef name);

/// Returns the MMA table, for all targets.
llvm::ArrayRef<Atom> getAtoms();
/// Returns the rows of the MMA table that belong to `unit`.
inline auto getAtoms(MmaUnit unit) {
  return llvm::make_filter_range(
      getAtoms(), [unit](const Atom &atom) { return atom.unit == unit; });
}
/// Returns the row called `name`, or null.
const Atom *findAtom(llvm::StringRef name);
/// Returns the first row of `unit` for these formats and block scales, or null.
const Atom *findAtom(MmaUnit unit, Format a, Format b, BlockScale scale = {});

} // namespace tilecore

#endif // TILECORE_TARGET_TARGET_H
