//===- ScalarExpressions.cpp - Building and folding expressions -----------===//

#include "IndexAnalysis.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace tilecore;

static constexpr StringLiteral kAssertionAttrName = "tile.assertion";

const Leaf *IndexAnalysis::getLeaf(Value expr) const {
  auto argument = dyn_cast<BlockArgument>(expr);
  return argument ? &cache->leaves[argument.getArgNumber()] : nullptr;
}

bool IndexAnalysis::isLeaf(Value expr, Leaf::Kind kind) const {
  const Leaf *leaf = getLeaf(expr);
  return leaf && leaf->kind == kind;
}

Value IndexAnalysis::getLeaf(Leaf::Kind kind, const Element &element,
                             Type type) {
  if (kind == Leaf::Index)
    if (std::optional<int64_t> constant = element.index[0].getConstant())
      return getConstant(IntegerAttr::get(type, *constant));
  Value &leaf =
      cache->leafValues[{kind,
                         element.tensor ? element.tensor.getAsOpaquePointer()
                                        : type.getAsOpaquePointer(),
                         element.index}];
  if (!leaf) {
    leaf = cache->block.addArgument(type, element.tensor
                                              ? element.tensor.getLoc()
                                              : builder.getUnknownLoc());
    cache->leaves.push_back({kind, element});
  }
  return leaf;
}

const Element *IndexAnalysis::getOrigin(Value expr) const {
  auto it = cache->origins.find(expr);
  return it == cache->origins.end() ? nullptr : &it->second;
}

ValueRange IndexAnalysis::getOperands(Value expr) {
  Operation *op = expr.getDefiningOp();
  if (!op)
    return {};
  return op->getOperands().drop_front(isa<tensor::ExtractOp>(op) ? 1 : 0);
}

SmallVector<Value> IndexAnalysis::getSubexpressions(Value expr) {
  // Depth first, so that a leaf comes just before its first use.
  SmallVector<Value> subexprs;
  DenseSet<Value> visited{expr};
  SmallVector<std::pair<Value, size_t>> stack{{expr, 0}};
  while (!stack.empty()) {
    ValueRange operands = getOperands(stack.back().first);
    size_t next = stack.back().second++;
    if (next == operands.size())
      subexprs.push_back(stack.pop_back_val().first);
    else if (operands[next].getParentBlock() == expr.getParentBlock() &&
             visited.insert(operands[next]).second)
      stack.emplace_back(operands[next], 0);
  }
  return subexprs;
}

Axes IndexAnalysis::getFreeAxes(Value expr) const {
  Polynomials indices;
  for (Value subexpr : getSubexpressions(expr))
    if (const Leaf *leaf = getLeaf(subexpr))
      llvm::append_range(indices, leaf->element.index);
  return getAxes(indices);
}

std::optional<Polynomial> IndexAnalysis::getPolynomial(Value expr) {
  if (const Leaf *leaf = getLeaf(expr))
    return leaf->kind == Leaf::Index
               ? std::optional(resolve(leaf->element.index)[0])
               : std::nullopt;
  if (auto it = cache->polynomials.find(expr); it != cache->polynomials.end())
    return it->second;
  auto toPolynomial = [&](Value operand) { return getPolynomial(operand); };
  Operation *op = expr.getDefiningOp();
  std::optional<Polynomial> result;
  if (expr.getType().isIntOrIndex() && !getAssertionMessage(expr))
    result = sizes.evaluate(op, toPolynomial);

  // An in-bounds index into a dimension of size 1 is already 0.
  if (auto broadcast = matchBroadcast(expr); broadcast && !result) {
    std::optional<Polynomial> size = toPolynomial(broadcast->first),
                              index = toPolynomial(broadcast->second);
    if (size && index && isWithin(*index, *size))
      result = index;
  }
  return cache->polynomials[expr] = result;
}

std::optional<Polynomial> IndexAnalysis::getGatheredColumn(Value expr) const {
  auto gather = expr.getDefiningOp<tensor::ExtractOp>();
  if (!gather || !gather->hasAttr(kGatherAttrName) ||
      !isLeaf(gather.getIndices().back(), Leaf::Index))
    return std::nullopt;
  return getLeaf(gather.getIndices().back())->element.index[0];
}

/// Takes ownership of the new `op`, and returns its folded value or the result
/// of an equal existing op.
Value IndexAnalysis::intern(Operation *op) {
  // An in-place fold, such as moving a constant to the right, can enable
  // another.
  SmallVector<OpFoldResult, 1> folded;
  while (!isa<arith::ConstantOp, tensor::ExtractOp>(op) &&
         !op->hasAttr(kAssertionAttrName) && succeeded(op->fold(folded)) &&
         folded.empty()) {
  }
  if (!folded.empty()) {
    auto value = dyn_cast<Value>(folded[0]);
    auto constant = dyn_cast<Attribute>(folded[0]);
    if (value || isa<IntegerAttr, FloatAttr>(constant)) {
      op->erase();
      return value ? value : getConstant(cast<TypedAttr>(constant));
    }
  }
  SmallVector<const void *> key{op->getName().getAsOpaquePointer(),
                                op->getAttrDictionary().getAsOpaquePointer(),
                                op->getResultTypes()[0].getAsOpaquePointer()};
  for (Value operand : op->getOperands())
    key.push_back(operand.getAsOpaquePointer());
  auto [entry, isNew] = cache->ops.try_emplace(key, op->getResult(0));
  if (!isNew)
    op->erase();
  return entry->second;
}

StringAttr IndexAnalysis::getAssertionMessage(Value expr) {
  Operation *op = expr.getDefiningOp();
  return op ? op->getAttrOfType<StringAttr>(kAssertionAttrName) : nullptr;
}

Value IndexAnalysis::addAssertion(Value expr, Value condition,
                                  cf::AssertOp op) {
  if (getPolynomial(condition) == 1)
    return expr;
  auto guarded =
      arith::SelectOp::create(builder, op.getLoc(), condition, expr, expr);
  guarded->setAttr(kAssertionAttrName, op.getMsgAttr());
  return intern(guarded);
}

static FloatAttr roundTo(FloatAttr constant, Type type) {
  APFloat value = constant.getValue();
  bool isInexact = false;
  value.convert(cast<FloatType>(type).getFloatSemantics(),
                APFloat::rmNearestTiesToEven, &isInexact);
  return FloatAttr::get(type, value);
}

Value IndexAnalysis::getConstant(TypedAttr value) {
  return create<arith::ConstantOp>(builder.getUnknownLoc(), value);
}

/// Returns the i64 `expr` as an i32, or null if it may not fit.
Value IndexAnalysis::narrowInteger(Value expr) {
  Type i32 = builder.getI32Type();
  if (auto widened = expr.getDefiningOp<arith::ExtSIOp>();
      widened && !widened.getIn().getType().isInteger(1) &&
      widened.getIn().getType().getIntOrFloatBitWidth() <= 32)
    return convert(widened.getIn(), i32);
  std::optional<Polynomial> value = getPolynomial(expr);
  return value && fitsI32(*value) && isLinear(*value)
             ? getLeaf(Leaf::Index, {{}, {*value}}, i32)
             : Value();
}

/// Returns the f64 `expr` as an f32, or null if that may round it.
Value IndexAnalysis::narrowFloat(Value expr) {
  Type f32 = builder.getF32Type();
  if (auto widened = expr.getDefiningOp<arith::ExtFOp>())
    return convert(widened.getIn(), f32);
  FloatAttr constant;
  if (!matchPattern(expr, m_Constant(&constant)))
    return {};
  FloatAttr rounded = roundTo(constant, f32);
  return roundTo(rounded, constant.getType()) == constant ? getConstant(rounded)
                                                          : Value();
}

/// Returns `op` applied to 32-bit operands, or null unless the result is the
/// same. Front ends index in i64 and compare in f64, which take twice the
/// registers.
Value IndexAnalysis::applyNarrowed(Operation *op, ValueRange operands,
                                   Type type) {
  if (isa<arith::CmpFOp>(op) && operands[0].getType().isF64()) {
    Value lhs = narrowFloat(operands[0]), rhs = narrowFloat(operands[1]);
    return lhs && rhs ? apply(op, {lhs, rhs}, type) : Value();
  }
  if (!isa<arith::CmpIOp, arith::SIToFPOp, arith::MinSIOp, arith::MaxSIOp,
           math::AbsIOp>(op) ||
      !operands[0].getType().isInteger(64))
    return {};
  auto narrowed = llvm::map_to_vector(
      operands, [&](Value operand) { return narrowInteger(operand); });
  // The absolute value of INT32_MIN overflows.
  if (llvm::is_contained(narrowed, Value()) ||
      (isa<math::AbsIOp>(op) && !(getPolynomial(operands[0]) &&
                                  fitsI32(0 - *getPolynomial(operands[0])))))
    return {};
  if (!type.isInteger(64))
    return apply(op, narrowed, type);
  return convert(apply(op, narrowed, builder.getI32Type()), type);
}

Value IndexAnalysis::apply(Operation *op, ValueRange operands, Type type) {
  if (Value narrowed = applyNarrowed(op, operands, type))
    return narrowed;
  if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    if (operands[0].getType() == type)
      return operands[0];
    // Upstream folds only exact conversions.
    if (FloatAttr constant; matchPattern(operands[0], m_Constant(&constant)) &&
                            type.getIntOrFloatBitWidth() >= 16 &&
                            !op->hasAttr("roundingmode"))
      return getConstant(roundTo(constant, type));
  }
  Operation *clone = builder.clone(*op);
  clone->setOperands(operands);
  clone->getResult(0).setType(type);
  Value result = intern(clone);
  // An `index` has 64 bits, unless it is linear and its range fits i32.
  if (type.isIndex() && isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    if (std::optional<Polynomial> polynomial = getPolynomial(result);
        polynomial && fitsI32(*polynomial) && isLinear(*polynomial))
      return getLeaf(Leaf::Index, {{}, {*polynomial}}, type);
  return result;
}

Value IndexAnalysis::substitute(Value expr, Value from, Value to) {
  IRMapping mapping;
  mapping.map(from, to);
  for (Value subexpr : getSubexpressions(expr)) {
    if (subexpr == from ||
        llvm::none_of(getOperands(subexpr),
                      [&](Value operand) { return mapping.contains(operand); }))
      continue;
    Operation *op = subexpr.getDefiningOp();
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return mapping.lookupOrDefault(operand);
    });
    mapping.map(subexpr, apply(op, operands, subexpr.getType()));
  }
  return mapping.lookupOrDefault(expr);
}

Value IndexAnalysis::convert(Value expr, Type type) {
  Type from = expr.getType();
  Location location = expr.getLoc();
  if (from == type)
    return expr;
  bool widens = from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth();
  if (isa<FloatType>(type))
    return widens ? create<arith::ExtFOp>(location, type, expr)
                  : create<arith::TruncFOp>(location, type, expr);
  if (from.isInteger(1))
    return create<arith::ExtUIOp>(location, type, expr);
  return widens ? create<arith::ExtSIOp>(location, type, expr)
                : create<arith::TruncIOp>(location, type, expr);
}

Value IndexAnalysis::stripScale(Value expr, double &scale) {
  // Folding has moved constant factors to the right.
  Operation *op = expr.getDefiningOp();
  FloatAttr constant;
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op) ||
      !matchPattern(op->getOperand(1), m_Constant(&constant)))
    return expr;
  double factor = constant.getValueAsDouble();
  double scaled = isa<arith::MulFOp>(op) ? scale * factor : scale / factor;
  if (!std::isnormal(float(scaled)))
    return expr;
  scale = scaled;
  return op->getOperand(0);
}
