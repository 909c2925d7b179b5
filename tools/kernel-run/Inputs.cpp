//===- Inputs.cpp - The arguments of a run --------------------------------===//

#include "Inputs.h"
#include "tilecore/Runtime/Message.h"
#include "tilecore/Runtime/Npy.h"

#include <algorithm>
#include <random>

using namespace tilecore::runner;
using namespace tilecore::runtime;
using Shapes = std::vector<std::vector<int64_t>>;

OperandValue tilecore::runner::describeOperand(const Operand &operand,
                                               const HostArray &array,
                                               DeviceAddress address,
                                               int64_t padding) {
  if (array.shape.empty())
    return {
        array.type, 0,
        static_cast<uint64_t>(array.bytes.empty() ? 0 : array.getInteger(0))};
  return OperandValue::createArray(array.type, address, array.shape,
                                   operand.contiguousDim, padding);
}

/// Returns the result shapes. Only the scalars of `arguments` must have data.
static Shapes inferResults(const Options &options, const Signature &signature,
                           const std::vector<HostArray> &arguments) {
  constexpr DeviceAddress kAlignedAddress = 1 << 16;
  std::vector<OperandValue> values;
  for (const Operand &operand : signature.getManifest().arguments)
    values.push_back(describeOperand(
        operand, arguments[values.size()],
        kAlignedAddress + options.offset * getByteSize(operand.type),
        options.padding));
  return signature.inferResultShapes(values);
}

static void checkShape(const Operand &operand, const HostArray &array,
                       const std::string &source, const Manifest &manifest,
                       size_t index) {
  if (!operand.acceptsShape(array.shape))
    throwError(source, " gives ", formatArrayType(array.type, array.shape),
               ", but ", manifest.getOperandName(index), " of '", manifest.name,
               "' is ", formatArrayType(operand.type, operand.shape));
}

static std::vector<HostArray> readArguments(const Options &options,
                                            const Manifest &manifest) {
  if (options.inputs.size() != manifest.arguments.size())
    throwError("'", manifest.name, "' takes ", manifest.arguments.size(),
               " arguments; give --input once for each, not ",
               options.inputs.size(), " times");
  std::vector<HostArray> arrays;
  for (size_t i = 0; i < options.inputs.size(); ++i) {
    const Operand &operand = manifest.arguments[i];
    arrays.push_back(readNpy(options.inputs[i], operand.type));
    if (operand.shape.empty() && arrays[i].size() == 1)
      arrays[i].shape.clear();
    checkShape(operand, arrays[i], options.inputs[i], manifest, i);
  }
  return arrays;
}

/// Returns true if the e4m3 arguments of `manifest` may be NVFP4 scales, which
/// are unsigned.
static bool mayHaveNvfp4Operands(const Manifest &manifest) {
  auto hasArgumentOfType = [&](DataType type) {
    return std::ranges::count(manifest.arguments, type, &Operand::type) > 0;
  };
  return hasArgumentOfType(DataType::I8) && !hasArgumentOfType(DataType::E8M0);
}

// The standard fixes the generator's output, but not its distributions'.
static double sampleValue(const HostArray &array, bool isNvfp4, uint64_t bits) {
  double signedUnit = static_cast<double>(static_cast<int64_t>(bits)) * 0x1p-63;
  if (array.type == DataType::E8M0)
    return (1 << bits % 5) / 4.0;
  if (array.type == DataType::E4M3 && isNvfp4)
    return 1 + 0.75 * signedUnit;
  if (array.type == DataType::Bool)
    return static_cast<double>(bits % 2);
  if (array.type == DataType::I8 && !array.shape.empty())
    return static_cast<int8_t>(bits);
  return isInteger(array.type) ? static_cast<double>(1 + bits % 8) : signedUnit;
}

static void fillRandomly(const Manifest &manifest, HostArray &array,
                         std::mt19937_64 &random) {
  array = HostArray::create(array.type, array.shape);
  bool isNvfp4 = mayHaveNvfp4Operands(manifest);
  for (size_t i = 0, size = array.size(); i < size; ++i)
    array.set(i, sampleValue(array, isNvfp4, random()));
}

/// Returns the equality comparisons that the requirements of `manifest` imply.
static std::vector<const Expr *> findEqualities(const Manifest &manifest) {
  std::vector<const Expr *> equalities;
  std::vector<bool> isRequired(manifest.expressions.size());
  for (const Requirement &requirement : manifest.requirements)
    isRequired[requirement.holds] = true;
  for (size_t id = isRequired.size(); id-- > 0;) {
    const Expr &expr = manifest.expressions[id];
    if (isRequired[id] && expr.kind == Expr::Kind::Equal)
      equalities.push_back(&expr);
    if (isRequired[id] && expr.kind == Expr::Kind::And)
      isRequired[expr.operands[0]] = isRequired[expr.operands[1]] = true;
    if (isRequired[id] && expr.kind == Expr::Kind::Select)
      isRequired[expr.operands[1]] = true;
  }
  return equalities;
}

/// Unifies the sizes of `arrays` that must be equal, preferring a static size.
static void equateSizes(const Manifest &manifest,
                        std::vector<HostArray> &arrays) {
  std::vector<const Expr *> equalities = findEqualities(manifest);
  std::vector<Operand> fixed = manifest.arguments;
  auto isSize = [&](const Expr &expr) {
    return expr.kind == Expr::Kind::Size &&
           expr.operands[0] < std::ssize(arrays);
  };
  auto assign = [&](const Expr &to, const Expr &from) {
    if (!isSize(to) || (!isSize(from) && from.kind != Expr::Kind::Constant))
      return;
    auto [array, dim, unused] = from.operands;
    int64_t size = isSize(from) ? arrays[array].shape[dim] : array;
    bool isFixed =
        !isSize(from) || fixed[array].shape[dim] != Operand::kDynamic;
    int64_t &target = arrays[to.operands[0]].shape[to.operands[1]];
    int64_t &fixedTarget = fixed[to.operands[0]].shape[to.operands[1]];
    if (fixedTarget == Operand::kDynamic && size >= 0 &&
        (isFixed || size < target)) {
      target = size;
      fixedTarget = isFixed ? size : fixedTarget;
    }
  };
  for (size_t round = 0; round < equalities.size(); ++round)
    for (const Expr *equality : equalities) {
      const Expr &left = manifest.expressions[equality->operands[0]];
      const Expr &right = manifest.expressions[equality->operands[1]];
      assign(left, right);
      assign(right, left);
    }
}

/// Computes each size of `arrays` that must equal an expression, such as a
/// scale count.
static void deriveSizes(const Options &options, const Manifest &manifest,
                        std::vector<HostArray> &arrays) {
  // Evaluate the expressions as additional result sizes of a manifest without
  // requirements.
  Manifest unchecked = manifest;
  unchecked.requirements.clear();
  std::vector<bool> argumentOnly = manifest.findArgumentOnlyExpressions();
  std::vector<int64_t *> targets;
  for (const Expr *equality : findEqualities(manifest)) {
    for (int side : {0, 1}) {
      const Expr &size = manifest.expressions[equality->operands[side]];
      auto derivedSize = static_cast<ExprId>(equality->operands[1 - side]);
      auto [array, dim, unused] = size.operands;
      if (size.kind != Expr::Kind::Size || array >= std::ssize(arrays) ||
          manifest.arguments[array].shape[dim] != Operand::kDynamic ||
          manifest.expressions[derivedSize].kind < Expr::Kind::Add ||
          !argumentOnly[derivedSize])
        continue;
      targets.push_back(&arrays[array].shape[dim]);
      unchecked.results.push_back({.shape = {Operand::kDynamic},
                                   .written = true,
                                   .sizes = {derivedSize}});
    }
  }
  for (Operand &argument : unchecked.arguments)
    argument.alignment = 1;
  Signature signature(unchecked);
  for (size_t round = 0; round < targets.size(); ++round) {
    Shapes shapes = inferResults(options, signature, arrays);
    for (size_t i = 0; i < targets.size(); ++i)
      *targets[i] = shapes[manifest.results.size() + i][0];
  }
}

/// Chooses sizes that no common tile size divides, but that keep 16-bit rows
/// aligned. Each matrix has as many rows as the previous one has columns.
static void chooseSizes(const Manifest &manifest, int64_t multiple,
                        std::vector<HostArray> &arrays) {
  constexpr int64_t kSizes[] = {200, 328, 264, 136}, kBatchSize = 3;
  for (size_t i = 0; i < arrays.size(); ++i) {
    std::vector<int64_t> &shape = arrays[i].shape = manifest.arguments[i].shape;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      size_t fromEnd = shape.size() - 1 - dim;
      int64_t size = fromEnd > 1
                         ? kBatchSize
                         : kSizes[(i + 1 - fromEnd) % std::size(kSizes)];
      if (shape[dim] == Operand::kDynamic)
        shape[dim] =
            fromEnd > 1 ? size : (size + multiple - 1) / multiple * multiple;
    }
  }
  equateSizes(manifest, arrays);
}

static void chooseShapes(const Options &options, const Signature &signature,
                         std::vector<HostArray> &arrays) {
  std::string firstError;
  for (int64_t multiple : {8, 16, 32, 64, 128, 256, 192, 512}) {
    chooseSizes(signature.getManifest(), multiple, arrays);
    try {
      deriveSizes(options, signature.getManifest(), arrays);
      inferResults(options, signature, arrays);
      return;
    } catch (const Error &error) {
      firstError = firstError.empty() ? error.what() : firstError;
    }
  }
  throwError(firstError, "\nno default sizes fit; give --shape or --input");
}

static void applyShapeOptions(const Options &options, const Manifest &manifest,
                              std::vector<HostArray> &arrays) {
  auto count = std::ranges::count_if(
      manifest.arguments, [](const Operand &x) { return !x.shape.empty(); });
  if (std::ssize(options.shapes) != count)
    throwError("'", manifest.name, "' takes ", count,
               " arrays; give --shape once for each, not ",
               options.shapes.size(), " times");
  auto next = options.shapes.begin();
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!manifest.arguments[i].shape.empty())
      arrays[i].shape = *next++;
    checkShape(manifest.arguments[i], arrays[i], "--shape", manifest, i);
  }
}

/// Throws if `inputs` exceed physical memory, which would end the process with
/// a signal.
static void checkMemory(const Options &options, const Manifest &manifest,
                        const Inputs &inputs) {
  // The array, its image and the simulator's copy, and the interpreter's three.
  constexpr double kCopies = 3, kReferenceBytes = 48, kGibibyte = 1 << 30;
  bool interprets = options.check || !options.dumpDirectory.empty();
  double requiredBytes = 0;
  for (size_t i = 0, count = inputs.arguments.size();
       i < manifest.getNumOperands(); ++i) {
    const Operand &operand = manifest.getOperand(i);
    HostArray array{operand.type, i < count ? inputs.arguments[i].shape
                                            : inputs.resultShapes[i - count]};
    requiredBytes +=
        kCopies *
        static_cast<double>(
            describeOperand(operand, array, 0, options.padding).getSpanBytes());
    requiredBytes +=
        interprets
            ? kReferenceBytes * static_cast<double>(countElements(array.shape))
            : 0;
  }
  auto availableBytes = static_cast<double>(getPhysicalMemoryBytes());
  if (requiredBytes > availableBytes)
    throwError("these sizes need about ",
               static_cast<int64_t>(requiredBytes / kGibibyte),
               " GiB of memory, and this machine has ",
               static_cast<int64_t>(availableBytes / kGibibyte));
}

Inputs tilecore::runner::createInputs(const Options &options,
                                      const Signature &signature,
                                      bool omitsOperandData) {
  const Manifest &manifest = signature.getManifest();
  std::mt19937_64 random(options.seed);
  bool isRandom = options.inputs.empty();
  Inputs inputs;
  if (isRandom) {
    // Scalars come first, because sizes may depend on them.
    for (const Operand &operand : manifest.arguments) {
      inputs.arguments.push_back({operand.type});
      if (operand.shape.empty())
        fillRandomly(manifest, inputs.arguments.back(), random);
    }
    if (options.shapes.empty())
      chooseShapes(options, signature, inputs.arguments);
    else
      applyShapeOptions(options, manifest, inputs.arguments);
  } else {
    inputs.arguments = readArguments(options, manifest);
  }
  inputs.resultShapes = inferResults(options, signature, inputs.arguments);
  if (!omitsOperandData)
    checkMemory(options, manifest, inputs);
  for (HostArray &array : inputs.arguments)
    if (isRandom && !array.shape.empty() &&
        (!omitsOperandData ||
         (isInteger(array.type) && getByteSize(array.type) > 1)))
      fillRandomly(manifest, array, random);
  return inputs;
}
