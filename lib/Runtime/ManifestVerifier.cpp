//===- ManifestVerifier.cpp - Consistency checks of a manifest ------------===//

#include "tilecore/Runtime/Device.h"
#include "tilecore/Runtime/Manifest.h"
#include "tilecore/Runtime/Message.h"

#include <algorithm>
#include <bit>

using namespace tilecore::runtime;

unsigned Expr::getNumOperands() const {
  switch (kind) {
  case Kind::Constant:
  case Kind::Address:
  case Kind::Scalar:
  case Kind::Workspace:
  case Kind::Data:
  case Kind::MultiprocessorCount:
    return 1;
  case Kind::Select:
    return 3;
  default:
    return kind >= Kind::DoubleFloor ? 1 : 2;
  }
}

std::string Manifest::getOperandName(size_t index) const {
  return index < arguments.size() ? concat("argument ", index)
                                  : concat("result ", index - arguments.size());
}

std::vector<bool> Manifest::findArgumentOnlyExpressions() const {
  std::vector<bool> isArgumentOnly;
  for (const Expr &expr : expressions) {
    bool argumentOnly =
        expr.kind != Expr::Kind::Workspace && expr.kind != Expr::Kind::Data;
    if (expr.readsOperand())
      argumentOnly = expr.operands[0] < std::ssize(arguments);
    else if (argumentOnly && expr.kind != Expr::Kind::Constant &&
             expr.kind != Expr::Kind::MultiprocessorCount)
      for (unsigned i = 0; i < expr.getNumOperands(); ++i)
        argumentOnly = argumentOnly && isArgumentOnly[expr.operands[i]];
    isArgumentOnly.push_back(argumentOnly);
  }
  return isArgumentOnly;
}

namespace {
class Verifier {
public:
  explicit Verifier(const Manifest &manifest) : manifest(manifest) {}
  void verify();

private:
  void require(bool condition, const auto &...messageParts) const {
    if (!condition)
      throwError("invalid manifest: ", context, ": ", messageParts...);
  }
  void verifyId(ExprId id) const {
    require(id < manifest.expressions.size(), "expression index ", id,
            " must be less than ", manifest.expressions.size());
  }
  void verifyExpr(const Expr &expr, int64_t id) const;
  void verifyOperand(const Operand &operand) const;
  void verifyResult(const Operand &result,
                    const std::vector<bool> &argumentOnly) const;
  void verifyRecipe(const ScalarRecipe &scalar) const;
  void verifyRecipe(const TensorMapRecipe &map) const;
  void verifyLaunch(const Launch &launch) const;

  const Manifest &manifest;
  std::string context;
};
} // namespace

static bool isScalarWidth(uint32_t bytes) {
  return std::has_single_bit(bytes) && bytes <= 8;
}

void Verifier::verifyExpr(const Expr &expr, int64_t id) const {
  if (expr.kind == Expr::Kind::Constant)
    return;
  if (expr.kind == Expr::Kind::MultiprocessorCount)
    return require(expr.operands[0] > 0,
                   "its nominal count must be positive, but is ",
                   expr.operands[0]);
  if (expr.kind == Expr::Kind::Data)
    return require(static_cast<size_t>(expr.operands[0]) < manifest.data.size(),
                   "data index ", expr.operands[0], " must be in [0, ",
                   manifest.data.size(), ")");
  if (!expr.readsOperand()) {
    for (unsigned i = 0; i < expr.getNumOperands(); ++i)
      require(expr.operands[i] >= 0 && expr.operands[i] < id,
              "its operands must be earlier expressions, but operand ", i,
              " is ", expr.operands[i]);
    return;
  }
  auto index = static_cast<size_t>(expr.operands[0]);
  require(index < manifest.getNumOperands(), "operand index ", expr.operands[0],
          " must be in [0, ", manifest.getNumOperands(), ")");
  size_t rank = manifest.getOperand(index).shape.size();
  require((expr.kind == Expr::Kind::Scalar) == (rank == 0),
          "its operand must be ", rank == 0 ? "an array" : "a scalar",
          ", but has rank ", rank);
  require(expr.getNumOperands() == 1 ||
              static_cast<size_t>(expr.operands[1]) < rank,
          "dimension ", expr.operands[1], " must be in [0, ", rank, ")");
}

void Verifier::verifyOperand(const Operand &operand) const {
  require(operand.shape.size() <= Operand::kMaxRank,
          "its rank must be at most 8, but is ", operand.shape.size());
  for (int64_t size : operand.shape)
    require(size >= Operand::kDynamic && size <= Manifest::kMaxSize,
            "a size must be -1 or in [0, 2^30], but is ", size);
  require(operand.shape.empty() || operand.contiguousDim < operand.shape.size(),
          "its contiguous dimension must be less than the rank ",
          operand.shape.size(), ", but is ", operand.contiguousDim);
  require(std::has_single_bit(operand.alignment),
          "its alignment must be a power of two, but is ", operand.alignment);
}

void Verifier::verifyResult(const Operand &result,
                            const std::vector<bool> &argumentOnly) const {
  require(result.written && !result.shape.empty(),
          "it must be an array that is written");
  require(result.sizes.size() == result.shape.size(), "it must have ",
          result.shape.size(), " size expressions, but has ",
          result.sizes.size());
  for (ExprId size : result.sizes) {
    verifyId(size);
    require(argumentOnly[size], "its sizes must depend on the arguments alone");
  }
}

void Verifier::verifyRecipe(const ScalarRecipe &scalar) const {
  verifyId(scalar.value);
  require(isScalarWidth(scalar.bytes),
          "a scalar must have 1, 2, 4 or 8 bytes, but has ", scalar.bytes);
}

void Verifier::verifyRecipe(const TensorMapRecipe &map) const {
  size_t rank = map.sizes.size();
  require(rank <= TensorMap::kMaxRank && map.box.size() == rank &&
              map.strides.size() + 1 == rank,
          "a tensor map requires 1 to 5 sizes, as many box sizes and one "
          "stride fewer, but has ",
          rank, ", ", map.box.size(), " and ", map.strides.size());
  require(isScalarWidth(map.elementBytes),
          "a tensor map's elements must have 1, 2, 4 or 8 bytes, but have ",
          map.elementBytes);
  uint32_t swizzle = map.swizzleBytes;
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128,
          "a swizzle must have 0, 32, 64 or 128 bytes, but has ", swizzle);
  for (uint32_t size : map.box)
    require(size >= 1 && size <= 256, "a box size must be in [1, 256], but is ",
            size);
  require(
      !map.padsNibbles ||
          (map.elementBytes == 1 && map.box[0] == 64 && swizzle % 128 == 0),
      "a tensor map that pads 4-bit values requires elements of 1 byte, a box "
      "64 bytes wide and a swizzle of 0 or 128 bytes");
  require(!map.roundsToTf32 || map.elementBytes == 4,
          "a tensor map that rounds to tf32 requires elements of 4 bytes, but "
          "has ",
          map.elementBytes);
  if (std::optional<DataType> type = map.floatType)
    require(*type <= DataType::BF16 && getByteSize(*type) == map.elementBytes,
            "a tensor map's float type must be f32, f16 or bf16, of ",
            map.elementBytes, " bytes, but is ", getName(*type));
  verifyId(map.address);
  for (const std::vector<ExprId> &ids : {map.sizes, map.strides})
    for (ExprId id : ids)
      verifyId(id);
}

void Verifier::verifyLaunch(const Launch &launch) const {
  verifyId(launch.when);
  verifyId(launch.blocks);
  require(launch.threads >= 1 && launch.threads <= 1024,
          "it must have 1 to 1024 threads, but has ", launch.threads);
  require(launch.cluster >= 1 && launch.cluster <= 16,
          "a cluster must have 1 to 16 blocks, but has ", launch.cluster);
  for (const auto &parameter : launch.parameters)
    std::visit([&](const auto &recipe) { verifyRecipe(recipe); }, parameter);
}

void Verifier::verify() {
  for (int64_t id = 0; id < std::ssize(manifest.expressions); ++id) {
    context = concat("expression ", id);
    verifyExpr(manifest.expressions[id], id);
  }
  std::vector<bool> argumentOnly = manifest.findArgumentOnlyExpressions();
  for (size_t i = 0; i < manifest.getNumOperands(); ++i) {
    context = manifest.getOperandName(i);
    verifyOperand(manifest.getOperand(i));
    if (i >= manifest.arguments.size())
      verifyResult(manifest.getOperand(i), argumentOnly);
  }
  for (const Requirement &requirement : manifest.requirements) {
    context = concat("requirement '", requirement.message, "'");
    verifyId(requirement.holds);
  }
  for (const Launch &launch : manifest.launches) {
    context = concat("launch of '", launch.kernel, "'");
    verifyLaunch(launch);
  }
  context = "variant_guards";
  require(manifest.variantGuards.empty() || manifest.launches.empty(),
          "it must be empty in a manifest that has launches");
  for (ExprId guard : manifest.variantGuards)
    verifyId(guard);
}

void Manifest::verify() const { Verifier(*this).verify(); }
