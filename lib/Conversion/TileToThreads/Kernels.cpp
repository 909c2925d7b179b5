//===- Kernels.cpp - Lowerings that both vendors share --------------------===//

#include "Kernels.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "tilecore/Analysis/MemoryPlan.h"

using namespace mlir;
using namespace tilecore;

LogicalResult tilecore::forEachKernel(
    ModuleOp module,
    function_ref<LogicalResult(func::FuncOp, KernelState &)> lower) {
  const Target *target = lookupTarget(module);
  if (!target)
    return failure();
  TileDialect::KernelAttrHelper resources(module.getContext());
  for (auto function : collectOps<func::FuncOp>(module)) {
    KernelState state{*target, resources.getAttr(function)};
    if (state.resources && failed(lower(function, state)))
      return failure();
  }
  return success();
}

bool tilecore::isComputedByLoad(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  auto load = reduce ? reduce.getSource().getDefiningOp<LoadOp>() : LoadOp();
  if (!load || !load.getView().getType().isTmem() ||
      !lookupTarget(op)->hasTmemLoadReduction ||
      reduce.getKind() != ReduceKind::MaxNumber ||
      !reduce.getType().getElementType().isF32())
    return false;
  // Each thread must hold one whole row, and load at least two words at a time.
  const Layout &layout = *getLayout(load.getType());
  Coord shape = layout.getShape();
  return reduce.getDim() == 1 && shape[1] % 2 == 0 &&
         layout.getThreadVectorWidth(1) == shape[1] &&
         layout.getExtent(Axis::Register) == shape[1];
}

bool tilecore::isApproximate(Operation *op) {
  return isa<math::Exp2Op, math::TanhOp>(op) &&
         bitEnumContainsAll(cast<arith::ArithFastMathInterface>(op)
                                .getFastMathFlagsAttr()
                                .getValue(),
                            arith::FastMathFlags::afn);
}

void tilecore::declareSharedMemory(TileBuilder &b, KernelState &kernel) {
  constexpr StringLiteral kName = "tile_shared";
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto global = module.lookupSymbol<LLVM::GlobalOp>(kName);
  if (!global) {
    OpBuilder moduleBuilder = OpBuilder::atBlockBegin(module.getBody());
    // The alignment is the period of the widest swizzle.
    global = LLVM::GlobalOp::create(
        moduleBuilder, b.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, kName, Attribute(),
        /*alignment=*/1024, kSharedSpace);
  }
  kernel.sharedBase = LLVM::AddressOfOp::create(b, global);
}

static Values lowerAlloc(ThreadBuilder &b, AllocOp op, Operands<AllocOp>) {
  auto offset = int64_t(op.getOffset().value_or(0));
  if (op.getType().isTmem())
    return {b.apply<arith::AddIOp>(b.kernel.tmemBase, offset)};
  return {b.addBytes(b.kernel.sharedBase, offset)};
}

/// Adds `offset` to `buffer`: columns for tensor memory, and bytes for a
/// pointer.
static Value offsetBuffer(ThreadBuilder &b, Value buffer, Value offset) {
  if (buffer.getType().isInteger())
    return b.apply<arith::AddIOp>(buffer, offset);
  return b.addBytes(buffer, offset);
}

static Values lowerAlias(ThreadBuilder &b, AliasOp op, Operands<AliasOp> in) {
  return {offsetBuffer(b, in.getBuffer().front(),
                       b.createI32(int64_t(op.getOffset())))};
}

static Values lowerSelectBuffer(ThreadBuilder &b, SelectBufferOp op,
                                Operands<SelectBufferOp> in) {
  int64_t stride = getBufferStride(op.getType()) -
                   getSlotOverlap(op.getBuffers().getDefiningOp());
  return {offsetBuffer(b, in.getBuffers().front(),
                       b.apply<arith::MulIOp>(in.getIndex().front(), stride))};
}

static Values lowerMakeView(ThreadBuilder &, MakeViewOp,
                            Operands<MakeViewOp> in) {
  Values fields;
  for (ValueRange field : in.getOperands())
    fields.push_back(field.front());
  return fields;
}

static Values lowerPermute(ThreadBuilder &, PermuteOp op,
                           Operands<PermuteOp> in) {
  ValueRange view = in.getView();
  Values fields{view.front()};
  if (op.getType().isGlobal()) {
    fields.append(gather(view.drop_front(), op.getOrder()));
    fields.append(gather(view.take_back(op.getOrder().size()), op.getOrder()));
  }
  return fields;
}

static Values lowerShrink(ThreadBuilder &b, ShrinkOp op,
                          Operands<ShrinkOp> in) {
  Values fields = in.getView();
  Value &size = fields[1 + op.getDim()];
  size = b.apply<arith::MinSIOp>(
      size, b.apply<arith::MaxSIOp>(in.getSize().front(), 0));
  return fields;
}

static Values lowerDim(ThreadBuilder &, DimOp op, Operands<DimOp> in) {
  return {in.getView()[1 + op.getDim()]};
}

static Values lowerStride(ThreadBuilder &, StrideOp op, Operands<StrideOp> in) {
  return {in.getView()[1 + op.getView().getType().getRank() + op.getDim()]};
}

static Values lowerAddress(ThreadBuilder &, AddressOp, Operands<AddressOp> in) {
  return {in.getView().front()};
}

void tilecore::addViewLowerings(Lowerings &lowerings) {
  lowerings.add<AllocOp>(lowerAlloc);
  lowerings.add<SelectBufferOp>(lowerSelectBuffer);
  lowerings.add<AliasOp>(lowerAlias);
  lowerings.add<MakeViewOp>(lowerMakeView);
  lowerings.add<PermuteOp>(lowerPermute);
  lowerings.add<ShrinkOp>(lowerShrink);
  lowerings.add<DimOp>(lowerDim);
  lowerings.legality.addDynamicallyLegalOp<math::Exp2Op, math::TanhOp>(
      [](Operation *op) { return !isApproximate(op); });
  lowerings.add<StrideOp>(lowerStride);
  lowerings.add<AddressOp>(lowerAddress);
}

Values tilecore::lowerTiledMma(TiledMmaOp op, Operands<TiledMmaOp> in,
                               Values acc, AtomEmitter emit) {
  WarpTiling tiling = op.getTiling();
  const Atom &atom = *tiling.atom;
  auto getFragment = [](ValueRange registers, const Layout &layout,
                        int64_t index) {
    int64_t size = layout.getExtent(Axis::Register);
    return registers.slice(index * size, size);
  };
  int64_t rows = op.getShape().m / tiling.getStep().m;
  int64_t columns = op.getShape().n / tiling.getStep().n;
  int64_t steps = op.getShape().k / atom.getK();
  auto emitAtom = [&](int64_t m, int64_t n, int64_t k) {
    ValueRange a = getFragment(in.getA(), atom.a, k + m * steps);
    ValueRange b = getFragment(in.getB(), atom.b, k + n * steps);
    if (tiling.swapped)
      std::swap(a, b);
    int64_t index = m + n * rows;
    Values result = emit(a, b, getFragment(acc, atom.c, index));
    llvm::copy(result, acc.begin() + index * int64_t(result.size()));
  };
  if (atom.usesLdmatrix) {
    for (int64_t k : llvm::seq(steps))
      for (int64_t m : llvm::seq(rows))
        for (int64_t n : llvm::seq(columns))
          emitAtom(m, n, k);
    return acc;
  }
  // Only the operand with fewer fragments stays live throughout. A vector of
  // the other is dead after adjacent instructions.
  for (int64_t outer : llvm::seq(std::max(rows, columns)))
    for (int64_t k : llvm::seq(steps))
      for (int64_t inner : llvm::seq(std::min(rows, columns)))
        rows >= columns ? emitAtom(outer, inner, k) : emitAtom(inner, outer, k);
  return acc;
}

/// Lowers in reverse order, because splitting a block moves all later ops.
static void lowerToBranches(func::FuncOp kernel) {
  RewritePatternSet patterns(kernel.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  PatternRewriter rewriter(kernel.getContext());
  SmallVector<Operation *> ops;
  kernel.walk([&](RegionBranchOpInterface op) { ops.push_back(op); });
  for (Operation *op : llvm::reverse(ops))
    (void)applicator.matchAndRewrite(op, rewriter);
}

LogicalResult tilecore::finishKernel(func::FuncOp kernel) {
  MLIRContext *context = kernel.getContext();
  TileDialect::KernelAttrHelper(context).removeAttr(kernel);
  reconcileUnrealizedCasts(collectOps<UnrealizedConversionCastOp>(kernel));
  lowerToBranches(kernel);

  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  ConversionTarget legality(*context);
  legality.addLegalDialect("llvm", "nvvm", "rocdl");
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  config.allowPatternRollback = false;
  return applyFullConversion(kernel, legality, std::move(patterns), config);
}
