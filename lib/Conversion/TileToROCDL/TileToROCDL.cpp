//===- TileToROCDL.cpp - Kernels for AMD GPUs -----------------------------===//

#include "../TileToThreads/Assertions.h"
#include "../TileToThreads/Kernels.h"
#include "../TileToThreads/Print.h"
#include "MmaScheduler.h"
#include "PackedVectors.h"
#include "Peepholes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "tilecore/Analysis/Barriers.h"
#include "tilecore/Conversion/Passes.h"
#include "tilecore/Dialect/PrefetchOps.h"

#include <numbers>

namespace tilecore {
#define GEN_PASS_DEF_CONVERTTILETOROCDL
#include "tilecore/Conversion/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

static Values lowerId(ThreadBuilder &b, IdOp op, Operands<IdOp>) {
  if (op.getKind() == IdKind::Lane)
    return {b.kernel.lane};
  if (op.getKind() == IdKind::Warp)
    return {b.kernel.warp};
  if (op.getKind() == IdKind::ClusterRank)
    return {b.createI32(0)};
  return {ROCDL::BlockIdXOp::create(b, b.getI32Type())};
}

static Values lowerShuffle(ThreadBuilder &b, ShuffleOp op,
                           Operands<ShuffleOp> in) {
  // RDNA swaps the halves of a wave without going through the LDS crossbar.
  // With `boundControl`, the result needs no copy of a previous value.
  if (op.getMask() == 16 && b.kernel.target.warpSize == 32)
    return {ROCDL::PermlaneX16Op::create(
        b, b.getI32Type(), in.getValue().front(), in.getValue().front(),
        b.createI32(0x76543210), b.createI32(int32_t(0xFEDCBA98)), /*fi=*/false,
        /*boundControl=*/true)};
  Value source = b.apply<arith::XOrIOp>(b.kernel.lane, int64_t(op.getMask()));
  return {ROCDL::DsBpermuteOp::create(b, b.getI32Type(),
                                      b.apply<arith::MulIOp>(source, 4),
                                      in.getValue().front())};
}

static Values lowerAny(ThreadBuilder &b, AnyOp, Operands<AnyOp> in) {
  Type mask = b.getIntegerType(b.kernel.target.warpSize);
  return {b.compare(arith::CmpIPredicate::ne,
                    ROCDL::BallotOp::create(b, mask, in.getValue().front()),
                    arith::ConstantIntOp::create(b, mask, 0))};
}

static Values lowerExp2(ThreadBuilder &b, math::Exp2Op,
                        Operands<math::Exp2Op> in) {
  return {ROCDL::ROCDLExp2::create(b, b.getF32Type(), in.getOperand().front())};
}

/// 1 - 2 / (e^2x + 1).
static Values lowerTanh(ThreadBuilder &b, math::TanhOp,
                        Operands<math::TanhOp> in) {
  auto createF32 = [&](float value) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
  };
  Value exponent = b.apply<arith::MulFOp>(
      in.getOperand().front(), createF32(2 * std::numbers::log2e_v<float>));
  Value power = ROCDL::ROCDLExp2::create(b, b.getF32Type(), exponent);
  Value inverse = ROCDL::ROCDLRcp::create(
      b, b.getF32Type(), b.apply<arith::AddFOp>(power, createF32(1)));
  return {math::FmaOp::create(b, inverse, createF32(-2), createF32(1))};
}

/// LLVM 22.1.8 folds conversions into both operands of a `copysign`, and then
/// cannot select one of an f16 and a bf16.
static void hideSignSource(math::CopySignOp op, const KernelState &state) {
  ThreadBuilder b(op, state);
  op.getRhsMutable().assign(b.emitOptimizationBarrier(op.getRhs()));
}

/// At some loop headers, LLVM 22.1.8 drops the waits of the barrier's release
/// fence (llvm-project#220357). It cannot drop inline assembly.
static void lowerSync(ThreadBuilder &b, SyncOp op, Operands<SyncOp>) {
  const Target &target = b.kernel.target;
  if (!op->hasAttr(kSharedOnlyAttrName) || target.sharedBarrierWaits.empty()) {
    b.emitInlineAsm(target.barrierWaits, "~{memory}", {});
    ROCDL::BarrierOp::create(b);
    return;
  }
  auto fenceShared = [&](LLVM::AtomicOrdering ordering) {
    LLVM::FenceOp::create(b, ordering, StringRef("workgroup"))
        ->setAttr(
            LLVM::LLVMDialect::getMmraAttrName(),
            b.getAttr<LLVM::MMRATagAttr>("amdgpu-synchronize-as", "local"));
  };
  b.emitInlineAsm(target.sharedBarrierWaits, "~{memory}", {});
  fenceShared(LLVM::AtomicOrdering::release);
  ROCDL::SBarrierOp::create(b);
  fenceShared(LLVM::AtomicOrdering::acquire);
}

/// Converts four e4m3 codes to the FNUZ codes of half their values. The codes
/// are identical, except that FNUZ has no -0 and uses that code for NaN.
static Value halveToFnuz(ThreadBuilder &b, Value codes) {
  using namespace arith;
  constexpr auto kSignBits = int32_t(0x80808080);
  Value magnitudes = b.apply<AndIOp>(codes, 0x7F7F7F7F);
  Value nonzero = b.apply<AddIOp>(magnitudes, 0x7F7F7F7F);
  Value nans =
      b.apply<AndIOp>(b.apply<AddIOp>(magnitudes, 0x01010101), kSignBits);
  Value signs = b.apply<AndIOp>(b.apply<AndIOp>(codes, nonzero), kSignBits);
  // Adding 1 turns the NaN code 0x7F into 0x80.
  return b.apply<OrIOp>(b.apply<AddIOp>(magnitudes, b.apply<ShRUIOp>(nans, 7)),
                        signs);
}

static Value packOperand(ThreadBuilder &b, const Atom &atom, Format format,
                         bool isHalved, ValueRange scalars) {
  if (atom.packing == RegisterPacking::Vector) {
    // The bf16 forms take integers.
    Type element = format == Format::F16    ? Type(b.getF16Type())
                   : format == Format::BF16 ? Type(b.getI16Type())
                                            : b.getF32Type();
    return b.pack(scalars, VectorType::get(int64_t(scalars.size()), element));
  }
  Values words = b.packWords(scalars);
  if (isHalved)
    for (Value &word : words)
      word = halveToFnuz(b, word);
  return b.pack(words, atom.packing == RegisterPacking::Int64 ? b.getI64Type()
                                                              : Type());
}

static Values lowerMma(ThreadBuilder &b, TiledMmaOp op,
                       Operands<TiledMmaOp> in) {
  const Atom &atom = *op.getTiling().atom;
  Format first = op.getOperandFormat(op.getSwapped() ? 1 : 0),
         second = op.getOperandFormat(op.getSwapped() ? 0 : 1);
  SmallVector<NamedAttribute, 2> signs;
  if (first == Format::S8 && atom.modifiers == 0)
    signs = {{"signA", b.getBoolAttr(true)}, {"signB", b.getBoolAttr(true)}};
  auto isHalved = [&](bool isB) {
    return atom.usesFnuz && isa<Float8E4M3FNType>(getElementTypeOrSelf(
                                isB ? op.getB() : op.getA()));
  };
  // Halved operands yield a fraction of the product, which is accumulated
  // separately.
  int factor = 1 << (int(isHalved(false)) + int(isHalved(true)));
  auto createF32 = [&](float value) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
  };
  Values acc = lowerTiledMma(
      op, in,
      factor != 1 ? Values(in.getAcc().size(), createF32(0))
                  : Values(in.getAcc()),
      [&](ValueRange lhs, ValueRange rhs, ValueRange c) {
        Values operands{
            packOperand(b, atom, first, isHalved(op.getSwapped()), lhs),
            packOperand(b, atom, second, isHalved(!op.getSwapped()), rhs),
            b.pack(c)};
        operands.append(atom.modifiers, b.createI32(0));
        Operation *mma = b.OpBuilder::create(
            b.getLoc(), b.getStringAttr(atom.findForm(first, second)->op),
            operands, operands[2].getType(), signs);
        // LLVM 22.1.8 sinks a gfx11 WMMA to its only use. In a divergent branch
        // it then runs with inactive lanes, and after a uniform one it keeps
        // its operands live. An immediate use prevents that.
        if (atom.sinksIntoBranches)
          b.emitInlineAsm("", "v", mma->getResult(0));
        return b.unpack(mma->getResult(0), c.front().getType());
      });
  if (factor != 1)
    for (auto [result, previous] : llvm::zip_equal(acc, in.getAcc()))
      result =
          math::FmaOp::create(b, result, createF32(float(factor)), previous);
  return acc;
}

static LogicalResult convertKernel(func::FuncOp kernel, KernelState &state) {
  if (state.target.vendor != Vendor::Amd)
    return success();
  applyPeepholes(kernel, state);
  kernel.walk([&](math::CopySignOp op) { hideSignSource(op, state); });
  TileBuilder b(&kernel.front().front());
  auto threads = int32_t(state.resources.getWarps() * state.target.warpSize);
  Value thread = ROCDL::ThreadIdXOp::create(b, b.getI32Type());
  state.lane = b.apply<arith::RemUIOp>(thread, state.target.warpSize);
  state.warp = b.apply<arith::DivUIOp>(thread, state.target.warpSize);
  declareSharedMemory(b, state);

  Lowerings lowerings(kernel.getContext(), state);
  lowerings.add<math::Exp2Op>(lowerExp2);
  lowerings.add<math::TanhOp>(lowerTanh);
  addViewLowerings(lowerings);
  addLowPrecisionLowerings(lowerings, {});
  addPrintLowering(lowerings, emitHostcallPrintf);
  lowerings.add<PrefetchOp>(Lowerings::Function<PrefetchOp>(
      [](ThreadBuilder &, PrefetchOp, Operands<PrefetchOp>) {
        return Values();
      }));
  lowerings.add<IdOp>(lowerId);
  lowerings.add<AnyOp>(lowerAny);
  lowerings.add<ShuffleOp>(lowerShuffle);
  lowerings.add<SyncOp>(lowerSync);
  lowerings.add<TiledMmaOp>(lowerMma);
  if (failed(lowerings.apply(kernel)))
    return failure();
  keepVectorsPacked(kernel, state);
  for (scf::ForOp loop : collectOps<scf::ForOp>(kernel))
    scheduleMmas(*loop.getBody(), state.target);
  lowerAssertions(kernel, emitTrap);

  auto *rocdl = b.getContext()->getLoadedDialect<ROCDL::ROCDLDialect>();
  rocdl->getKernelAttrHelper().setAttr(kernel, b.getUnitAttr());
  rocdl->getReqdWorkGroupSizeAttrHelper().setAttr(
      kernel, b.getDenseI32ArrayAttr({threads, 1, 1}));
  rocdl->getFlatWorkGroupSizeAttrHelper().setAttr(
      kernel, b.getStringAttr(Twine(threads) + "," + Twine(threads)));
  return finishKernel(kernel);
}

namespace {
struct ConvertTileToROCDLPass
    : tilecore::impl::ConvertTileToROCDLBase<ConvertTileToROCDLPass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), convertKernel)))
      signalPassFailure();
  }
};
} // namespace
