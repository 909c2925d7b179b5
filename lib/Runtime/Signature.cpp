//===- Signature.cpp - Operand checks and shape inference -----------------===//

#include "tilecore/Runtime/Signature.h"
#include "OperandChecks.h"
#include "WorkspaceCounter.h"
#include "tilecore/Runtime/HostArray.h"
#include "tilecore/Runtime/Message.h"

#include <algorithm>
#include <bit>
#include <cmath>

using namespace tilecore::runtime;
using Kind = Expr::Kind;

OperandValue OperandValue::createArray(DataType type, DeviceAddress address,
                                       std::span<const int64_t> shape,
                                       uint32_t contiguousDim,
                                       int64_t padding) {
  if (shape.size() > Operand::kMaxRank || contiguousDim >= shape.size())
    throwError("cannot lay out ", formatArrayType(type, shape),
               " along dimension ", contiguousDim);
  OperandValue value{type, static_cast<uint32_t>(shape.size()), address};
  std::ranges::copy(shape, value.sizes.begin());
  value.strides[contiguousDim] = 1;
  int64_t stride = shape[contiguousDim] + padding;
  for (size_t dim = shape.size(); dim-- > 0;) {
    if (dim == contiguousDim)
      continue;
    value.strides[dim] = stride;
    stride = countElements(std::array{stride, shape[dim]});
  }
  return value;
}

int64_t OperandValue::getSpanBytes() const {
  int64_t elements = rank > 0;
  for (uint32_t dim = 0; dim < rank; ++dim) {
    if (sizes[dim] == 0)
      return 0;
    elements += (sizes[dim] - 1) * strides[dim];
  }
  return elements * getByteSize(type);
}

static int64_t readOperand(const Expr &expr, const Operand &operand,
                           const OperandValue &value) {
  int64_t dim = expr.operands[1];
  if (expr.kind == Kind::Size)
    return value.sizes[dim];
  if (value.type == DataType::Bool && value.rank == 0)
    return value.data != 0;
  if (expr.kind != Kind::Stride)
    return static_cast<int64_t>(value.data);
  if (dim == operand.contiguousDim)
    return 1;
  // Frameworks give a dimension of size 1 an arbitrary stride. A row's length
  // is aligned whenever the array can be.
  return value.sizes[dim] > 1 ? value.strides[dim]
                              : value.sizes[operand.contiguousDim];
}

static int64_t applyFloat(Kind kind, int64_t a, int64_t b) {
  auto x = std::bit_cast<double>(a), y = std::bit_cast<double>(b);
  auto getBits = [](double value) { return std::bit_cast<int64_t>(value); };
  switch (kind) {
  case Kind::DoubleAdd:
    return getBits(x + y);
  case Kind::DoubleMul:
    return getBits(x * y);
  case Kind::DoubleDiv:
    return getBits(x / y);
  case Kind::DoubleEqual:
    return x == y;
  case Kind::DoubleLess:
    return x < y;
  case Kind::DoubleFloor:
    return getBits(std::floor(x));
  case Kind::DoubleSqrt:
    return getBits(std::sqrt(x));
  case Kind::DoubleToFloat:
    return std::bit_cast<uint32_t>(static_cast<float>(x));
  case Kind::DoubleToInteger:
    return x >= -0x1p63 && x < 0x1p63 ? static_cast<int64_t>(x) : 0;
  case Kind::FloatToDouble:
    return getBits(std::bit_cast<float>(static_cast<uint32_t>(a)));
  case Kind::IntegerToDouble:
    return getBits(static_cast<double>(a));
  default:
    throwError("invalid manifest: unknown kind of expression");
  }
}

/// Wraps on overflow, as `arith` does.
[[gnu::always_inline]] static inline int64_t applyBinary(Kind kind, int64_t a,
                                                         int64_t b) {
  auto bitsA = static_cast<uint64_t>(a), bitsB = static_cast<uint64_t>(b);
  // Dividing INT64_MIN by -1 would trap.
  auto getQuotient = [&] {
    return b == 0 || b == -1 ? static_cast<int64_t>(bitsA * bitsB) : a / b;
  };
  auto getRemainder = [&] { return b == 0 || b == -1 ? 0 : a % b; };
  switch (kind) {
  case Kind::Add:
    return static_cast<int64_t>(bitsA + bitsB);
  case Kind::Sub:
    return static_cast<int64_t>(bitsA - bitsB);
  case Kind::Mul:
    return static_cast<int64_t>(bitsA * bitsB);
  case Kind::Div:
    return getQuotient();
  case Kind::CeilDiv:
    return getQuotient() + (getRemainder() != 0 && (a < 0) == (b < 0));
  case Kind::Rem:
    return getRemainder();
  case Kind::Min:
    return std::min(a, b);
  case Kind::Max:
    return std::max(a, b);
  case Kind::And:
    return a & b;
  case Kind::Or:
    return a | b;
  case Kind::Equal:
    return a == b;
  case Kind::Less:
    return a < b;
  default:
    return applyFloat(kind, a, b);
  }
}

static std::string describeOperands(std::span<const OperandValue> operands) {
  std::vector<std::string> types;
  for (const OperandValue &value : operands)
    types.push_back(formatArrayType(value.type, value.getShape()));
  return join(types, ", ");
}

Signature::Signature(Manifest manifest,
                     std::optional<uint32_t> multiprocessorCount)
    : manifest(std::move(manifest)), multiprocessorCount(multiprocessorCount) {
  this->manifest.verify();
  buildStages(0, 0);
  dataAddresses.resize(this->manifest.data.size());
}

void Signature::buildStages(size_t firstExpr, size_t firstRequirement) {
  std::vector<bool> isArgumentOnly = manifest.findArgumentOnlyExpressions();
  stages = {};
  for (ExprId id = firstExpr; id < manifest.expressions.size(); ++id) {
    const Expr &expr = manifest.expressions[id];
    Stage &stage = stages[isArgumentOnly[id]];
    if (expr.kind == Kind::Constant)
      stage.constants.emplace_back(id, expr.operands[0]);
    else
      stage.expressions.emplace_back(id, expr);
  }
  for (size_t i = firstRequirement; i < manifest.requirements.size(); ++i)
    stages[isArgumentOnly[manifest.requirements[i].holds]]
        .requirementIndices.push_back(i);
}

/// The first stage evaluates the expressions that depend on the arguments
/// alone, and the second the rest, so that invalid arguments are rejected
/// before any allocation.
void Signature::evaluateStage(bool isArgumentStage,
                              std::span<const OperandValue> operands,
                              const AllocateCallback &allocateWorkspace,
                              std::vector<int64_t> &values) const {
  values.resize(manifest.expressions.size());
  const Stage &stage = stages[isArgumentStage];
  int64_t *slots = values.data();
  for (auto [id, constant] : stage.constants)
    slots[id] = constant;
  for (const auto &[id, expr] : stage.expressions) {
    auto [first, second, third] = expr.operands;
    if (expr.kind == Kind::Select)
      slots[id] = slots[slots[first] ? second : third];
    else if (expr.kind >= Kind::Add)
      slots[id] = applyBinary(expr.kind, slots[first], slots[second]);
    else if (expr.readsOperand())
      slots[id] =
          readOperand(expr, manifest.getOperand(first), operands[first]);
    else if (expr.kind == Kind::Data)
      slots[id] = static_cast<int64_t>(dataAddresses[first]);
    else if (expr.kind == Kind::MultiprocessorCount)
      slots[id] = multiprocessorCount.value_or(first);
    else if (slots[first] < 0)
      throwError("'", manifest.name, "' requests a workspace of ", slots[first],
                 " bytes");
    else
      slots[id] = slots[first]
                      ? static_cast<int64_t>(allocateWorkspace(slots[first]))
                      : 0;
  }
  for (size_t index : stage.requirementIndices)
    if (const Requirement &requirement = manifest.requirements[index];
        !slots[requirement.holds])
      throwError("cannot call '", manifest.name, "' with ",
                 describeOperands(operands), ": ", requirement.message);
}

static void checkOperands(const Manifest &manifest,
                          std::span<const OperandValue> operands, size_t count,
                          const char *description) {
  if (operands.size() != count)
    throwError("'", manifest.name, "' takes ", count, " ", description,
               ", not ", operands.size());
  for (size_t i = 0; i < count; ++i)
    checkOperand(manifest, i, operands[i]);
}

static std::vector<int64_t> getResultShape(const Operand &result,
                                           const std::vector<int64_t> &values) {
  std::vector<int64_t> shape;
  shape.reserve(result.sizes.size());
  for (ExprId size : result.sizes)
    shape.push_back(values[size]);
  return shape;
}

std::vector<std::vector<int64_t>>
Signature::inferResultShapes(std::span<const OperandValue> arguments) const {
  checkOperands(manifest, arguments, manifest.arguments.size(), "arguments");
  std::vector<int64_t> values;
  evaluateStage(true, arguments, nullptr, values);
  std::vector<std::vector<int64_t>> shapes;
  for (const Operand &result : manifest.results) {
    shapes.push_back(getResultShape(result, values));
    for (int64_t size : shapes.back())
      if (size < 0 || size > Manifest::kMaxSize)
        throwError(
            manifest.getOperandName(arguments.size() + shapes.size() - 1),
            " of '", manifest.name, "' would have a size of ", size,
            ", but sizes must be in [0, ", Manifest::kMaxSize, "]");
  }
  return shapes;
}

void Signature::evaluate(std::span<const OperandValue> operands,
                         const AllocateCallback &allocateWorkspace,
                         std::vector<int64_t> &values) const {
  checkOperands(manifest, operands, manifest.getNumOperands(),
                "arguments and results");
  size_t numArguments = manifest.arguments.size();
  evaluateStage(true, operands.first(numArguments), nullptr, values);
  for (size_t i = numArguments; i < operands.size(); ++i) {
    const Operand &result = manifest.getOperand(i);
    if (!std::ranges::equal(result.sizes, operands[i].getShape(), {},
                            [&](ExprId size) { return values[size]; }))
      throwError(
          manifest.getOperandName(i), " of '", manifest.name, "' must be ",
          formatArrayType(result.type, getResultShape(result, values)),
          ", not ", formatArrayType(result.type, operands[i].getShape()));
  }
  checkOverlap(manifest, operands);
  evaluateStage(false, operands, allocateWorkspace, values);
}

size_t
Signature::getWorkspaceBytes(std::span<const OperandValue> operands) const {
  WorkspaceCounter counter;
  std::vector<int64_t> values;
  evaluate(operands, std::ref(counter), values);
  return counter.totalBytes;
}

std::vector<size_t>
Signature::selectVariants(std::span<const OperandValue> operands) const {
  std::vector<int64_t> values;
  evaluate(operands, WorkspaceCounter(), values);
  std::vector<size_t> indices;
  for (size_t i = 0; i < manifest.variantGuards.size(); ++i)
    if (values[manifest.variantGuards[i]])
      indices.push_back(i);
  return indices;
}

Signature Signature::createVariant(Manifest variant) const {
  auto haveSameRank = [](const Operand &a, const Operand &b) {
    return a.shape.size() == b.shape.size();
  };
  auto isSameData = [](const std::string &bytes, const std::string &expected) {
    return bytes.empty() || bytes == expected;
  };
  if (!std::ranges::starts_with(variant.expressions, manifest.expressions) ||
      !std::ranges::starts_with(variant.requirements, manifest.requirements, {},
                                &Requirement::holds, &Requirement::holds) ||
      !std::ranges::equal(variant.arguments, manifest.arguments,
                          haveSameRank) ||
      !std::ranges::equal(variant.results, manifest.results, haveSameRank) ||
      !std::ranges::equal(variant.data, manifest.data, isSameData) ||
      !variant.variantGuards.empty())
    throwError("invalid manifest: the variant does not extend the dispatch "
               "manifest of '",
               manifest.name, "'");
  // Only the addresses of the data are used.
  variant.data = std::vector<std::string>(manifest.data.size());
  Signature signature(std::move(variant), multiprocessorCount);
  signature.dataAddresses = dataAddresses;
  signature.buildStages(manifest.expressions.size(),
                        manifest.requirements.size());
  return signature;
}

void Signature::evaluateVariant(std::span<const OperandValue> operands,
                                const AllocateCallback &allocateWorkspace,
                                std::vector<int64_t> &values) const {
  evaluateStage(true, operands.first(manifest.arguments.size()), nullptr,
                values);
  evaluateStage(false, operands, allocateWorkspace, values);
}
