//===- Manifest.h - The host side of a compiled function ------------------===//
//
// The host side of a function, as data: integer expressions over the sizes,
// strides and addresses of its arrays, and the launches that they guard and
// parameterise.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_RUNTIME_MANIFEST_H
#define TILECORE_RUNTIME_MANIFEST_H

#include "tilecore/Runtime/DataType.h"

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace tilecore::runtime {

/// An index into `Manifest::expressions`.
using ExprId = uint32_t;

/// A signed 64-bit value. Operands that are expressions come earlier in the
/// list. An *operand index* counts the arguments, then the results.
struct Expr {
  enum class Kind : uint8_t {
    Constant,  // (value)
    Size,      // (operand index, dimension)
    Stride,    // (operand index, dimension), in elements
    Address,   // (operand index)
    Scalar,    // (operand index): an integer's value or a float's bits
    Workspace, // (bytes): a per-call allocation, or 0 for 0 bytes
    Data,      // (index into `Manifest::data`): its address on the device
    // (the default for a device that reports no count)
    MultiprocessorCount,
    Add,
    Sub,
    Mul,
    Div, // Rounds towards zero. Div, CeilDiv and Rem by zero give 0.
    CeilDiv,
    Rem,
    Min,
    Max,
    And,
    Or,
    Equal, // Comparisons give 0 or 1.
    Less,
    Select, // (condition, if not 0, if 0)
    // A float is its bits. These take two f64, and round to nearest.
    DoubleAdd,
    DoubleMul,
    DoubleDiv,
    DoubleEqual,
    DoubleLess,
    // These take one operand.
    DoubleFloor,
    DoubleSqrt,
    DoubleToFloat,
    DoubleToInteger, // Rounds towards zero, and gives 0 if that does not fit.
    FloatToDouble,
    IntegerToDouble,
  };

  Kind kind = Kind::Constant;
  std::array<int64_t, 3> operands{};

  bool operator==(const Expr &) const = default;
  unsigned getNumOperands() const;
  /// Returns true if `operands[0]` is an operand index.
  bool readsOperand() const {
    return kind >= Kind::Size && kind <= Kind::Scalar;
  }
};

/// An argument or a result.
struct Operand {
  static constexpr int64_t kDynamic = -1;
  static constexpr unsigned kMaxRank = 8;

  DataType type = DataType::F32;
  /// Empty for a scalar.
  std::vector<int64_t> shape;
  /// The dimension whose stride must be 1, unless its size is at most 1.
  uint32_t contiguousDim = 0;
  /// The address, the other strides and the length of the contiguous dimension
  /// must be multiples of this many bytes.
  uint32_t alignment = 1;
  /// Whether the function writes to it; always true for a result.
  bool written = false;
  /// The sizes of a result, which depend on the arguments alone.
  std::vector<ExprId> sizes;

  bool acceptsShape(std::span<const int64_t> actual) const;
};

/// A precondition on the operands.
struct Requirement {
  /// The condition. A call fails with `message` if it is 0.
  ExprId holds = 0;
  std::string message;
};

/// A 4-byte value must fit a signed or an unsigned 32-bit integer.
struct ScalarRecipe {
  ExprId value = 0;
  uint32_t bytes = 0;
};

/// Lists start with the innermost dimension.
struct TensorMapRecipe {
  uint32_t elementBytes = 0;
  ExprId address = 0;
  std::vector<ExprId> sizes;
  /// In elements, for all dimensions but the innermost.
  std::vector<ExprId> strides;
  std::vector<uint32_t> box;
  /// 0, 32, 64 or 128.
  uint32_t swizzleBytes = 0;
  /// Each element is a byte of two 4-bit values, and a load leaves a gap of 8
  /// bytes after every 8 (16U4_ALIGN16B). Sizes, strides and the box count the
  /// bytes of global memory, but the kernel's inner coordinate counts values.
  bool padsNibbles = false;
  /// A load rounds each f32 element to tf32.
  bool roundsToTf32 = false;
  /// The type in which a store adds: `F16`, `BF16` or `F32`. Without one,
  /// elements are unsigned integers.
  std::optional<DataType> floatType;
};

struct Launch {
  std::string kernel;
  /// The guard. The launch is skipped if this or `blocks` is 0.
  ExprId when = 0;
  /// Grids, blocks and clusters have one dimension.
  ExprId blocks = 0;
  /// Whether to limit the grid to the number of concurrently resident blocks.
  bool persistent = false;
  uint32_t threads = 0;
  uint32_t cluster = 1;
  uint32_t sharedBytes = 0;
  std::vector<std::variant<ScalarRecipe, TensorMapRecipe>> parameters;
  /// Whether it is a programmatic dependent launch (PDL), which may start
  /// before the previous kernel has ended. Each thread must then run
  /// `griddepcontrol.wait` before it touches global memory.
  bool overlaps = false;
};

struct Manifest {
  static constexpr int kVersion = 2;
  /// Kernels hold coordinates in 32 bits; no size may exceed this.
  static constexpr int64_t kMaxSize = int64_t{1} << 30;

  std::string name;
  std::string target;
  std::vector<Operand> arguments;
  std::vector<Operand> results;
  std::vector<Expr> expressions;
  std::vector<Requirement> requirements;
  std::vector<Launch> launches;
  /// The bytes of constant arrays, such as weights. Those of a variant may be
  /// empty, as it uses the dispatch manifest's.
  std::vector<std::string> data;
  /// A dispatch manifest has no `launches`, but the guard of each variant, in
  /// launch order. A variant is compiled separately. Its manifest repeats this
  /// one, appends expressions and requirements, and has the launches.
  std::vector<ExprId> variantGuards;

  size_t getNumOperands() const { return arguments.size() + results.size(); }
  const Operand &getOperand(size_t index) const {
    return index < arguments.size() ? arguments[index]
                                    : results[index - arguments.size()];
  }
  /// Returns a name such as "argument 1" or "result 0".
  std::string getOperandName(size_t index) const;
  /// Returns, for each expression, whether it depends on the arguments alone.
  std::vector<bool> findArgumentOnlyExpressions() const;

  /// Throws `Error` unless the manifest is consistent.
  void verify() const;
  /// With `embedsData`, the JSON has `data` in hexadecimal. Otherwise it has
  /// only the sizes, and needs the result of `joinData` to load.
  std::string toJson(bool embedsData = true) const;
  std::string joinData() const;
  /// Throws `Error` unless `json` is a complete, consistent manifest, and
  /// `joinedData` has exactly the data that it does not embed.
  static Manifest fromJson(const std::string &json,
                           std::string_view joinedData = {});
};

} // namespace tilecore::runtime

#endif // TILECORE_RUNTIME_MANIFEST_H
