//===- Structure.cpp - Classification of linalg ops -----------------------===//

#include "Structure.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "tilecore/Dialect/TmTensor.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace tilecore;
using linalg::LinalgOp;

bool tilecore::hasWindow(AffineMap map) {
  return !llvm::all_of(map.getResults(),
                       llvm::IsaPred<AffineDimExpr, AffineConstantExpr>);
}

bool tilecore::isCombiner(Operation *op) {
  using namespace arith;
  return isa_and_present<AddFOp, MulFOp, MaximumFOp, MaxNumFOp, MinimumFOp,
                         MinNumFOp, AddIOp, MulIOp, MaxSIOp, MinSIOp, MaxUIOp,
                         MinUIOp, AndIOp, OrIOp, XOrIOp>(op);
}

Value tilecore::applyCombiner(OpBuilder &builder, Operation *combiner,
                              Value lhs, Value rhs) {
  Operation *clone = builder.clone(*combiner);
  clone->setOperands({lhs, rhs});
  clone->getResult(0).setType(lhs.getType());
  return clone->getResult(0);
}

Value tilecore::getUpdatedTensor(Value tensor) {
  if (auto insert = tensor.getDefiningOp<tensor::InsertSliceOp>())
    return insert.getDest();
  tm_tensor::OpView op(tensor.getDefiningOp());
  return op.isScatter() ? op.getOutputs()[0] : Value();
}

Value tilecore::stripExtensions(Value scalar) {
  while (isa_and_present<arith::ExtFOp, arith::ExtSIOp>(scalar.getDefiningOp()))
    scalar = scalar.getDefiningOp()->getOperand(0);
  return scalar;
}

/// Returns the loops that `scalar` depends on, or nullopt if it depends on an
/// output.
static std::optional<llvm::SmallBitVector> findLoops(LinalgOp op,
                                                     Value scalar) {
  llvm::SmallBitVector loops(op.getNumLoops());
  llvm::SetVector<Value> worklist;
  worklist.insert(scalar);
  for (size_t i = 0; i < worklist.size(); ++i) {
    Value value = worklist[i];
    if (value.getParentBlock() != op.getBlock())
      continue;
    if (auto index = value.getDefiningOp<linalg::IndexOp>())
      loops.set(index.getDim());
    if (Operation *inner = value.getDefiningOp()) {
      worklist.insert_range(inner->getOperands());
      continue;
    }
    OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(value));
    if (op.isDpsInit(operand))
      return std::nullopt;
    loops |= getUnusedDimsBitVector(op.getMatchingIndexingMap(operand)).flip();
  }
  return loops;
}

/// Returns true if the integer `product` may wrap around before it is widened
/// to `term`.
static bool mayWrapEarly(Operation *product, Value term) {
  if (!isa<arith::MulIOp>(product) || product == term.getDefiningOp())
    return false;
  unsigned width = 0;
  for (Value factor : product->getOperands())
    width += stripExtensions(factor).getType().getIntOrFloatBitWidth();
  return width > product->getResultTypes()[0].getIntOrFloatBitWidth();
}

/// Returns the multiplication that `term` is, if it has the form of a matmul's.
static Operation *findProduct(LinalgOp op, Value term,
                              ArrayRef<unsigned> reductionLoops) {
  Operation *product = stripExtensions(term).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return nullptr;
  llvm::SmallBitVector lhs = *findLoops(op, product->getOperand(0)),
                       rhs = *findLoops(op, product->getOperand(1));
  return lhs.test(rhs) && rhs.test(lhs) &&
                 llvm::all_of(reductionLoops,
                              [&](unsigned k) { return lhs[k] && rhs[k]; })
             ? product
             : nullptr;
}

/// The tensor cores accumulate exact products in 32 bits, and cannot evaluate
/// assertions.
static bool canUseTensorCores(LinalgOp op, Operation *product, Value term) {
  return term.getType().getIntOrFloatBitWidth() <= 32 &&
         !mayWrapEarly(product, term) && !op->hasAttr(kNoMmaAttrName) &&
         op.getBlock()->getOps<cf::AssertOp>().empty();
}

std::optional<Reduction> Reduction::match(Value tensor) {
  using namespace arith;
  auto op = tensor.getDefiningOp<LinalgOp>();
  if (!op || op.getNumReductionLoops() == 0 || op->hasAttr(kSequentialAttrName))
    return std::nullopt;
  unsigned resultIndex = cast<OpResult>(tensor).getResultNumber();
  Value out = op.getRegionOutputArgs()[resultIndex];
  Operation *combiner =
      op.getBlock()->getTerminator()->getOperand(resultIndex).getDefiningOp();
  if (!combiner || combiner->getNumOperands() != 2 ||
      !llvm::is_contained(combiner->getOperands(), out))
    return std::nullopt;
  bool isSupportedCombiner =
      out.getType().isInteger(1)
          ? isa<AndIOp, OrIOp>(combiner)
          : isCombiner(combiner) && out.getType().isIntOrFloat() &&
                out.getType().getIntOrFloatBitWidth() <= 64;
  Value term = combiner->getOperand(combiner->getOperand(0) == out);
  if (!isSupportedCombiner || !findLoops(op, term))
    return std::nullopt;
  for (auto assertion : op.getBlock()->getOps<cf::AssertOp>())
    if (!findLoops(op, assertion.getArg()))
      return std::nullopt;
  Reduction reduction{combiner, term};
  SmallVector<unsigned> reductionLoops;
  op.getReductionDims(reductionLoops);
  reduction.hasUnitExtent = llvm::all_of(reductionLoops, [&](unsigned k) {
    return op.getStaticLoopRanges()[k] == 1;
  });
  Operation *product =
      reduction.getKind() == ReduceKind::Add && !reduction.hasUnitExtent
          ? findProduct(op, term, reductionLoops)
          : nullptr;
  reduction.isMatmul = product != nullptr;
  if (!product || !canUseTensorCores(op, product, term))
    return reduction;
  reduction.contractionOperands = {product->getOperand(0),
                                   product->getOperand(1)};
  if (auto matrix = op->getAttrOfType<IntegerAttr>(kMatvecAttrName))
    reduction.matrixIndex = !matrix.getValue().isZero();
  return reduction;
}

TypedAttr Reduction::getIdentity(Type type) const {
  using namespace arith;
  using Limits = std::numeric_limits<double>;
  if (type.isInteger()) {
    unsigned width = type.getIntOrFloatBitWidth();
    // An i1 is extended with zeros.
    bool isBoolean = combiner->getResultTypes()[0].isInteger(1);
    return IntegerAttr::get(
        type, isa<MaxSIOp>(combiner)           ? llvm::minIntN(width)
              : isa<MinSIOp>(combiner)         ? llvm::maxIntN(width)
              : isa<AndIOp, MinUIOp>(combiner) ? (isBoolean ? 1 : -1)
                                               : isa<MulIOp>(combiner));
  }
  return FloatAttr::get(type, isa<AddFOp>(combiner)       ? 0
                              : isa<MulFOp>(combiner)     ? 1
                              : isa<MaximumFOp>(combiner) ? -Limits::infinity()
                              : isa<MinimumFOp>(combiner)
                                  ? Limits::infinity()
                                  : Limits::quiet_NaN());
}

std::optional<ReduceKind> Reduction::getKind() const {
  using namespace arith;
  bool isBoolean = combiner->getResultTypes()[0].isInteger(1);
  if (isa<AddFOp, AddIOp>(combiner))
    return ReduceKind::Add;
  if (isa<MaxNumFOp, MinNumFOp>(combiner))
    return ReduceKind::MaxNumber;
  if (isa<MaximumFOp, MaxSIOp>(combiner) || (isBoolean && isa<OrIOp>(combiner)))
    return ReduceKind::Max;
  if (isa<MinimumFOp, MinSIOp>(combiner) || isBoolean)
    return ReduceKind::Min;
  return std::nullopt;
}

bool tilecore::isViewLike(Operation *op) {
  auto structured = dyn_cast<LinalgOp>(op);
  if (!structured)
    return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
               tensor::ReshapeOp, tensor::ExtractSliceOp, arith::ExtFOp,
               arith::ExtSIOp>(op);
  if (structured.getNumReductionLoops() != 0 || op->getNumResults() != 1 ||
      op->hasAttr(kMaterializeAttrName))
    return false;
  Value element = structured.getBlock()->getTerminator()->getOperand(0);
  if (auto product = element.getDefiningOp<arith::MulFOp>();
      product && element.getType().isF32() &&
      matchPattern(product.getRhs(), m_Constant()))
    element = product.getLhs();
  element = stripExtensions(element);
  return isa<BlockArgument>(element) ||
         element.getDefiningOp<tensor::ExtractOp>();
}

static ElementUse::Kind classifyUse(LinalgOp op, OpOperand &operand) {
  if (op.isDpsInit(&operand))
    return ElementUse::Once;
  constexpr double kMaxTileExtent = 256;
  AffineMap map = op.getMatchingIndexingMap(&operand);
  double readCount = 1;
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (!map.isFunctionOfDim(loop))
      readCount *= ShapedType::isDynamic(size) ? HUGE_VAL : double(size);
  if (llvm::any_of(op->getResults(), [](Value result) {
        std::optional<Reduction> reduction = Reduction::match(result);
        return reduction && reduction->isContraction();
      }))
    return readCount > kMaxTileExtent ? ElementUse::SharedMmaOperand
                                      : ElementUse::MmaOperand;
  return readCount > 1 || op.getNumReductionLoops() != 0 ? ElementUse::Repeated
                                                         : ElementUse::Once;
}

SmallVector<ElementUse> tilecore::getElementUses(Operation *op) {
  SmallVector<ElementUse> uses;
  if (isa<tensor::DimOp>(op))
    return uses;
  auto structured = dyn_cast<LinalgOp>(op);
  tm_tensor::OpView view(op);
  ElementUse::Kind kind = ElementUse::Once;
  if (isa_and_present<TileDialect>(op->getDialect()))
    kind = ElementUse::MmaOperand;
  else if (isa<tensor::ConcatOp>(op) || view.isScatter())
    kind = ElementUse::Rearranged;
  else if (isa<tensor::ExtractOp>(op) || view ||
           (structured && structured.getNumReductionLoops() != 0))
    kind = ElementUse::Repeated;
  for (OpOperand &operand : op->getOpOperands().take_front(
           isa<tensor::ReshapeOp>(op) ? 1 : op->getNumOperands())) {
    if (!isa<TensorType>(operand.get().getType()))
      continue;
    if (!structured)
      uses.push_back({operand.get(), kind});
    else if (structured.payloadUsesValueFromOperand(&operand))
      uses.push_back({operand.get(), classifyUse(structured, operand)});
  }
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    if (isa<TensorType>(use->get().getType()) &&
        !isa<tensor::DimOp>(use->getOwner()))
      uses.push_back({use->get(), kind});
  });
  return uses;
}

bool tilecore::readsSameElement(Value tensor, Value operand) {
  Operation *op = tensor.getDefiningOp();
  auto structured = dyn_cast<LinalgOp>(op);
  if (!structured)
    return isa<tensor::CastOp>(op) || op->hasTrait<OpTrait::Elementwise>();
  AffineMap map =
      structured.getIndexingMapMatchingResult(cast<OpResult>(tensor));
  return llvm::none_of(operand.getUses(), [&](OpOperand &use) {
    return op->isAncestor(use.getOwner()) &&
           (use.getOwner() != op ||
            structured.getMatchingIndexingMap(&use) != map ||
            (structured.getNumReductionLoops() != 0 &&
             !structured.isDpsInit(&use)));
  });
}
