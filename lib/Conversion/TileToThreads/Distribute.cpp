//===- Distribute.cpp - From tiles to per-thread registers ----------------===//

#include "Kernels.h"
#include "ScalarOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "tilecore/Analysis/Accesses.h"
#include "tilecore/Conversion/Passes.h"
#include "tilecore/Dialect/QuantizedOps.h"

namespace tilecore {
#define GEN_PASS_DEF_DISTRIBUTE
#include "tilecore/Conversion/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

static int64_t countRegisters(Type tile) {
  const Layout *layout = getLayout(tile);
  return layout ? layout->getExtent(Axis::Register) : 1;
}

/// Adds or subtracts with the constants last. Registers whose indices differ by
/// the same constant then share the result and its dependent ops.
template <typename OpT>
static Value applyConstantsLast(ThreadBuilder &b, ValueRange operands) {
  auto [lhs, lhsConstant] = splitConstant(operands[0]);
  auto [rhs, rhsConstant] = splitConstant(operands[1]);
  Value variable =
      b.apply<OpT>(lhs ? lhs : b.createI32(0), rhs ? rhs : b.createI32(0));
  return b.apply<arith::AddIOp>(
      variable,
      b.apply<OpT>(b.createI32(lhsConstant), b.createI32(rhsConstant)));
}

/// Applies `op` to the scalar `operands`, with results of `types`.
static Values applyToRegisters(ThreadBuilder &b, Operation *op,
                               ValueRange operands, TypeRange types) {
  if (isa<arith::AddIOp>(op) && types[0].isInteger(32))
    return {applyConstantsLast<arith::AddIOp>(b, operands)};
  if (isa<arith::SubIOp>(op) && types[0].isInteger(32))
    return {applyConstantsLast<arith::SubIOp>(b, operands)};
  OperationState state(op->getLoc(), op->getName(), operands, types);
  state.propertiesAttr = op->getPropertiesAsAttribute();
  if (Attribute marker = op->getAttr(kAddedToOneAttrName))
    state.addAttribute(kAddedToOneAttrName, marker);
  return b.OpBuilder::create(state)->getResults();
}

/// Returns true if `count` values of `type` should use packed f32x2 arithmetic.
static bool shouldUsePackedMath(const Target &target, Type type, size_t count) {
  return target.hasPackedF32 && type.isF32() && count % 2 == 0 && count >= 8;
}

namespace {
struct ElementwiseLowering : OpTraitConversionPattern<OpTrait::Elementwise> {
  ElementwiseLowering(const TypeConverter &types, const KernelState &kernel,
                      MLIRContext *context)
      : OpTraitConversionPattern(types, context), kernel(kernel) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    if (isa<GatherOp>(op))
      return failure();
    ThreadBuilder b(op, kernel);
    b.setListener(rewriter.getListener());
    if (isApproximate(op) && isa<math::Exp2Op>(op) &&
        TileDialect::FiniteAttrHelper(getContext()).isAttrPresent(op)) {
      rewriter.replaceOpWithMultiple(op, {buildFiniteExp2(b, operands[0])});
      return success();
    }
    int64_t count = countRegisters(op->getResultTypes()[0]);
    auto types = llvm::map_to_vector(op->getResultTypes(), getRegisterType);
    bool isPacked =
        isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op) &&
        shouldUsePackedMath(kernel.target, types[0], count);
    if (isPacked)
      types[0] = VectorType::get(2, types[0]);

    SmallVector<Values> results(op->getNumResults());
    for (int64_t i = 0; i < count; i += isPacked ? 2 : 1) {
      Values inputs;
      for (ValueRange operand : operands)
        inputs.push_back(isPacked ? b.pack(operand.slice(i, 2))
                                  : operand[operand.size() == 1 ? 0 : i]);
      for (auto [registers, value] :
           llvm::zip_equal(results, applyToRegisters(b, op, inputs, types)))
        registers.append(isPacked ? b.unpack(value, b.getF32Type())
                                  : Values{value});
    }
    rewriter.replaceOpWithMultiple(op, std::move(results));
    return success();
  }

  const KernelState &kernel;
};
} // namespace

static Values lowerConstant(ThreadBuilder &b, arith::ConstantOp op,
                            Operands<arith::ConstantOp>) {
  TypedAttr value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<TypedAttr>();
  if (value.getType().isTF32())
    value = b.getI32IntegerAttr(llvm::bit_cast<int32_t>(
        float(cast<FloatAttr>(value).getValueAsDouble())));
  else if (isStorageOnlyFloat(value.getType()))
    value = b.getIntegerAttr(
        b.getI8Type(), cast<FloatAttr>(value).getValue().bitcastToAPInt());
  return Values(countRegisters(op.getType()),
                arith::ConstantOp::create(b, value));
}

static Values lowerSplat(ThreadBuilder &, SplatOp op, Operands<SplatOp> in) {
  return Values(countRegisters(op.getType()), in.getValue().front());
}

static Values lowerIota(ThreadBuilder &b, IotaOp op, Operands<IotaOp>) {
  const Layout &layout = *getLayout(op.getType());
  Value threadCoordinate = b.getThreadElement(layout)[op.getDim()];
  Values registers;
  for (int64_t i : llvm::seq(countRegisters(op.getType())))
    registers.push_back(b.apply<arith::AddIOp>(
        threadCoordinate, layout.getElementInRegister(i)[op.getDim()]));
  return registers;
}

/// For an op that only rearranges a tile, returns the source register of each
/// result register, or nullopt if elements move between threads.
static std::optional<SmallVector<int64_t>> matchRearrangement(Operation *op) {
  const Layout &from = *getLayout(op->getOperandTypes()[0]);
  Coord shape = from.getShape();
  const Layout &to = *getLayout(op->getResultTypes()[0]);
  auto extract = dyn_cast<ExtractOp>(op);
  return matchRegisters(from, to, [&](Coord element) {
    if (isa<TransposeOp>(op))
      return Coord(element[1], element[0]);
    if (isa<BroadcastOp>(op))
      return Coord(element[0] * shape[0] / to.getShape()[0],
                   element[1] * shape[1] / to.getShape()[1]);
    return extract ? element + Coord(extract.getOrigin()) : element;
  });
}

template <typename OpT>
static Values lowerRearrangement(ThreadBuilder &, OpT op, Operands<OpT> in) {
  return gather(in.getSource(), *matchRearrangement(op));
}

/// Returns the destination register of each source register of `op`, or nullopt
/// if elements move between threads.
static std::optional<SmallVector<int64_t>> matchInsertion(InsertOp op) {
  return matchRegisters(
      *getLayout(op.getType()), *getLayout(op.getSource().getType()),
      [&](Coord element) { return element + Coord(op.getOrigin()); });
}

static Values lowerInsert(ThreadBuilder &, InsertOp op, Operands<InsertOp> in) {
  Values registers = in.getDestination();
  scatter(in.getSource(), *matchInsertion(op), registers);
  return registers;
}

template <typename OpT>
static Values forwardRegisters(ThreadBuilder &, OpT, Operands<OpT> in) {
  return in.getSource();
}

static Values lowerConcat(ThreadBuilder &, ConcatOp, Operands<ConcatOp> in) {
  Values registers = in.getLeft();
  llvm::append_range(registers, in.getRight());
  return registers;
}

/// Exchanges whole words, since a shuffle moves 32 bits.
static Values lowerConversion(ThreadBuilder &b, ConvertLayoutOp op,
                              Operands<ConvertLayoutOp> in) {
  if (std::optional<SmallVector<int64_t>> sources = matchRearrangement(op))
    return gather(in.getSource(), *sources);
  LaneExchange exchange = *matchLaneExchange(
      *getLayout(op.getSource().getType()), *getLayout(op.getType()));
  Type element = op.getType().getElementType();
  Values registers = in.getSource();
  if (element.isInteger(1))
    for (Value &bit : registers)
      bit = arith::ExtUIOp::create(b, b.getI8Type(), bit);
  while (registers.size() * getElementBytes(element) % 4 != 0)
    registers.push_back(registers.back());

  Value isLower = b.compare(
      arith::CmpIPredicate::eq,
      b.apply<arith::AndIOp>(b.kernel.lane, exchange.mask), b.createI32(0));
  std::array<Values, 2> halves;
  for (Value word : b.packWords(registers)) {
    Value other = ShuffleOp::create(b, word, exchange.mask);
    halves[0].append(
        b.unpack(b.select(isLower, word, other), registers[0].getType()));
    halves[1].append(
        b.unpack(b.select(isLower, other, word), registers[0].getType()));
  }
  Values result;
  for (auto [index, upper] : exchange.sources)
    result.push_back(
        element.isInteger(1)
            ? arith::TruncIOp::create(b, element, halves[upper][index])
            : halves[upper][index]);
  return result;
}

static Value combineValues(ThreadBuilder &b, ReduceKind kind, Value lhs,
                           Value rhs) {
  bool isFloat = getElementTypeOrSelf(lhs).isFloat();
  switch (kind) {
  case ReduceKind::Add:
    return isFloat ? b.apply<arith::AddFOp>(lhs, rhs)
                   : b.apply<arith::AddIOp>(lhs, rhs);
  case ReduceKind::Max:
    return isFloat ? b.apply<arith::MaximumFOp>(lhs, rhs)
                   : b.apply<arith::MaxSIOp>(lhs, rhs);
  case ReduceKind::MaxNumber:
    return isFloat ? b.apply<arith::MaxNumFOp>(lhs, rhs)
                   : b.apply<arith::MaxSIOp>(lhs, rhs);
  case ReduceKind::Min:
    return isFloat ? b.apply<arith::MinimumFOp>(lhs, rhs)
                   : b.apply<arith::MinSIOp>(lhs, rhs);
  }
  llvm_unreachable("unknown reduction");
}

static Value combineAll(ThreadBuilder &b, ReduceKind kind, Values values) {
  // Independent chains hide latency, and a small count limits register
  // pressure.
  constexpr size_t kChains = 4;
  for (size_t i = kChains; i < values.size(); ++i)
    values[i % kChains] =
        combineValues(b, kind, values[i % kChains], values[i]);
  for (size_t i = std::min(kChains, values.size()) - 1; i > 0; --i)
    values[i / 2] = combineValues(b, kind, values[i / 2], values[i]);
  return values.front();
}

static Values lowerReduce(ThreadBuilder &b, ReduceOp op,
                          Operands<ReduceOp> in) {
  const Layout &from = *getLayout(op.getSource().getType());
  const Layout &to = *getLayout(op.getType());
  SmallVector<Values> valuesByResult(countRegisters(op.getType()));
  for (auto [index, value] : llvm::enumerate(in.getSource())) {
    Coord element = from.getElementInRegister(int64_t(index));
    element[op.getDim()] = 0;
    valuesByResult[to.locateElement(element)[Axis::Register]].push_back(value);
  }
  Values results;
  for (Values &values : valuesByResult) {
    if (op.getKind() == ReduceKind::Add &&
        shouldUsePackedMath(b.kernel.target, values[0].getType(),
                            values.size())) {
      Values pairs;
      for (size_t i = 0; i < values.size(); i += 2)
        pairs.push_back(b.pack(ValueRange(values).slice(i, 2)));
      values = b.unpack(combineAll(b, op.getKind(), pairs), b.getF32Type());
    }
    results.push_back(combineAll(b, op.getKind(), values));
  }
  if (to == from.collapseDim(op.getDim(), Axis::Lane))
    return results;
  for (const Mode &mode : from.getModes(op.getDim())) {
    for (int64_t bit = 1; mode.axis == Axis::Lane && bit < mode.size;
         bit *= 2) {
      for (Value &result : results)
        result = combineValues(b, op.getKind(), result,
                               b.shuffle(result, bit * mode.stride));
    }
  }
  return results;
}

/// If `conditions` test the signs of whole words of bytes, returns those bytes.
/// Otherwise returns an empty list.
static Values findSignTestedBytes(ValueRange conditions) {
  Values bytes;
  for (Value condition : conditions) {
    auto comparison = condition.getDefiningOp<arith::CmpIOp>();
    if (!comparison || comparison.getPredicate() != arith::CmpIPredicate::slt ||
        !comparison.getLhs().getType().isInteger(8) ||
        !matchPattern(comparison.getRhs(), m_Zero()))
      return {};
    bytes.push_back(comparison.getLhs());
  }
  return bytes.size() % 4 == 0 ? bytes : Values();
}

static Values lowerAny(ThreadBuilder &b, AnyOp, Operands<AnyOp> in) {
  // LLVM would extract each byte from its word.
  if (Values bytes = findSignTestedBytes(in.getValue()); !bytes.empty()) {
    constexpr auto kSignBits = static_cast<int32_t>(0x80808080U);
    Value bits = b.createI32(0);
    for (Value word : b.packWords(bytes))
      bits = b.apply<arith::OrIOp>(bits, word);
    return {AnyOp::create(b, b.compare(arith::CmpIPredicate::ne,
                                       b.apply<arith::AndIOp>(bits, kSignBits),
                                       b.createI32(0)))};
  }
  Value anyTrue = in.getValue().front();
  for (Value other : in.getValue().drop_front())
    anyTrue = b.apply<arith::OrIOp>(anyTrue, other);
  return {AnyOp::create(b, anyTrue)};
}

/// Checks what `tile-assign-layouts` and `tile-lower-conversions` establish.
static LogicalResult checkLayouts(Operation *op) {
  for (Type type : op->getResultTypes())
    if (getTileType(type) && !getLayout(type))
      return op->emitOpError("has no layout; run tile-assign-layouts first");
  bool staysInWarps = true;
  if (isa<BroadcastOp, TransposeOp, ExtractOp, ConvertLayoutOp>(op))
    staysInWarps = matchRearrangement(op) ||
                   (isa<ConvertLayoutOp>(op) &&
                    matchLaneExchange(*getLayout(op->getOperandTypes()[0]),
                                      *getLayout(op->getResultTypes()[0])));
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    const Layout &from = *getLayout(reduce.getSource().getType());
    staysInWarps =
        llvm::is_contained({from.collapseDim(reduce.getDim(), Axis::Lane),
                            from.collapseDim(reduce.getDim(), Axis::Warp)},
                           *getLayout(reduce.getType()));
  }
  if (isa<GenericReduceOp, ScanOp>(op))
    staysInWarps = findCombinedModes(op).has_value();
  if (auto insert = dyn_cast<InsertOp>(op))
    staysInWarps = matchInsertion(insert).has_value();
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    staysInWarps =
        getLayout(reshape.getSource().getType())
            ->reshapeTo(getTileShape(reshape)) == *getLayout(reshape.getType());
  if (auto butterfly = dyn_cast<ButterflyOp>(op))
    staysInWarps = getLayout(butterfly.getType())
                       ->locateElement(Coord::along(
                           butterfly.getDim(),
                           int64_t(butterfly.getMask())))[Axis::Warp] == 0;
  if (isa<ConcatOp>(op) || isDequantization(op)) {
    const Layout &resultLayout = *getLayout(op->getResultTypes()[0]);
    staysInWarps = llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
      const Layout &operandLayout = *getLayout(operand.get().getType());
      return isa<ConcatOp>(op)
                 ? operandLayout.repeatTo(resultLayout.getShape()) ==
                       resultLayout
                 : getExpandedOperandLayout(operand, resultLayout) ==
                           operandLayout &&
                       resultLayout.getThreadVectorWidth(1) % 2 == 0;
    });
  }
  if (!staysInWarps)
    return op->emitOpError(
        "moves elements between threads; run "
        "tile-assign-layouts and tile-lower-conversions first");
  return success();
}

/// No instruction converts an integer to fp8.
static void convertThroughF32(Operation *op) {
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
      isStorageOnlyFloat(getElementTypeOrSelf(op->getResult(0))))
    computeInF32(op);
}

/// If MLIR 22 casts a single register back to its original type for one op, it
/// also uses that cast instead of the register in the casts for other tiles.
static void unwrapRegisters(UnrealizedConversionCastOp cast) {
  if (cast->getNumOperands() <= 1)
    return;
  OpBuilder b(cast);
  for (OpOperand &operand : cast->getOpOperands()) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      continue;
    SmallVector<Value, 1> registers;
    b.createOrFold<UnrealizedConversionCastOp>(
        registers, cast.getLoc(), getRegisterType(operand.get().getType()),
        operand.get());
    operand.set(registers.front());
  }
}

static LogicalResult distributeKernel(func::FuncOp kernel, KernelState &state) {
  if (!llvm::all_of(collectOps<Operation *>(kernel),
                    [](Operation *op) { return succeeded(checkLayouts(op)); }))
    return failure();
  kernel.walk(convertThroughF32);
  markFunctionsAddedToOne(kernel);
  TileBuilder b(&kernel.front().front());
  state.lane = IdOp::create(b, IdKind::Lane);
  state.warp = IdOp::create(b, IdKind::Warp);

  Lowerings lowerings(kernel.getContext(), state);
  lowerings.add<arith::ConstantOp>(lowerConstant);
  lowerings.add<SplatOp>(lowerSplat);
  lowerings.add<IotaOp>(lowerIota);
  lowerings.add<BroadcastOp>(lowerRearrangement<BroadcastOp>);
  lowerings.add<TransposeOp>(lowerRearrangement<TransposeOp>);
  lowerings.add<ExtractOp>(lowerRearrangement<ExtractOp>);
  lowerings.add<InsertOp>(lowerInsert);
  lowerings.add<ReshapeOp>(forwardRegisters<ReshapeOp>);
  lowerings.add<ItemOp>(forwardRegisters<ItemOp>);
  lowerings.add<ConcatOp>(lowerConcat);
  lowerings.add<ConvertLayoutOp>(lowerConversion);
  lowerings.add<ReduceOp>(lowerReduce);
  lowerings.legality.addDynamicallyLegalOp<ReduceOp>(isComputedByLoad);
  lowerings.add<AnyOp>(lowerAny);
  addMemoryLowerings(lowerings, kernel, state.target);
  addIndexedLowerings(lowerings, kernel, state.target);
  addScanLowerings(lowerings, state);
  lowerings.patterns.add<ElementwiseLowering>(lowerings.types, state,
                                              kernel.getContext());
  auto isScalar = [&](Operation *op) {
    return lowerings.types.isLegal(op) || convertsStorageFloats(op);
  };
  lowerings.legality.addDynamicallyLegalOp<arith::ConstantOp, AnyOp>(isScalar);
  lowerings.legality
      .addDynamicallyLegalDialect<arith::ArithDialect, math::MathDialect>(
          isScalar);
  scf::populateSCFStructuralTypeConversionsAndLegality(
      lowerings.types, lowerings.patterns, lowerings.legality);
  if (failed(lowerings.apply(kernel)))
    return failure();
  kernel.walk(unwrapRegisters);
  if (failed(expandMath(kernel)))
    return failure();
  guardUndefinedResults(kernel);
  return success();
}

namespace {
struct DistributePass : tilecore::impl::DistributeBase<DistributePass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), distributeKernel)))
      signalPassFailure();
  }
};
} // namespace
