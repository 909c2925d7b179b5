//===- Peepholes.cpp - Rewrites that save vector instructions -------------===//
//
// On RDNA, a vector instruction cannot overlap a WMMA.
//
//===----------------------------------------------------------------------===//

#include "Peepholes.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace tilecore;

/// Shows LLVM that an index into two buffers is 0 or 1, so that their stride is
/// selected. It would fuse a product into a quarter-rate 64-bit multiply-add
/// for each lane.
static void narrowBufferIndex(SelectBufferOp op) {
  auto alloc = op.getBuffers().getDefiningOp<AllocOp>();
  if (!alloc || alloc.getCount() != 2)
    return;
  TileBuilder b(op);
  op.getIndexMutable().assign(b.createOrFold<arith::ExtUIOp>(
      b.getI32Type(),
      b.compare(arith::CmpIPredicate::ne, op.getIndex(), b.createI32(0))));
}

/// Returns true if `condition` is `(lane & mask) == 0`.
static bool isLowerLaneTest(Value condition, int64_t mask) {
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq ||
      !matchPattern(compare.getRhs(), m_Zero()))
    return false;
  auto masked = compare.getLhs().getDefiningOp<arith::AndIOp>();
  auto id = masked ? masked.getLhs().getDefiningOp<IdOp>() : IdOp();
  return id && id.getKind() == IdKind::Lane &&
         getConstantIntValue(masked.getRhs()) == mask;
}

/// Where both lanes of a pair select the word of the same lane, reads it with
/// `ds_swizzle_b32`, which needs neither the vector ALU nor LDS memory.
static void broadcastWithinLanePairs(ShuffleOp shuffle) {
  constexpr int64_t kLaneMask = 31, kOrMaskShift = 5;
  auto mask = int64_t(shuffle.getMask());
  if (mask > kLaneMask || !llvm::isPowerOf2_64(mask))
    return;
  Value word = shuffle.getValue();
  for (Operation *user : llvm::to_vector(shuffle->getUsers())) {
    auto select = dyn_cast<arith::SelectOp>(user);
    if (!select || !isLowerLaneTest(select.getCondition(), mask) ||
        !llvm::is_contained({select.getTrueValue(), select.getFalseValue()},
                            word))
      continue;
    TileBuilder b(shuffle);
    int64_t pattern = select.getTrueValue() == word
                          ? kLaneMask & ~mask
                          : kLaneMask | mask << kOrMaskShift;
    select.replaceAllUsesWith(ROCDL::DsSwizzleOp::create(
                                  b, b.getI32Type(), word, b.createI32(pattern))
                                  .getResult());
    select.erase();
  }
  if (shuffle->use_empty())
    shuffle.erase();
}

/// Rounds the f32 values of MMA operands to f16 with `v_fma_mix`, which writes
/// half a register and so needs no `v_pack_b32_f16`. LLVM selects it for a
/// product, here with a 1 that it cannot fold. Only the sign of a zero changes.
static void roundOperandsInPlace(func::FuncOp kernel,
                                 const KernelState &state) {
  SetVector<Operation *> operands;
  kernel.walk([&](TiledMmaOp mma) {
    for (Value tile : std::array<Value, 2>{mma.getA(), mma.getB()})
      if (auto registers = tile.getDefiningOp<UnrealizedConversionCastOp>())
        operands.insert(registers);
  });
  Value one;
  for (Operation *registers : operands) {
    for (OpOperand &element : registers->getOpOperands()) {
      auto rounding = element.get().getDefiningOp<arith::TruncFOp>();
      if (!rounding || !rounding.getIn().getType().isF32() ||
          !rounding.getType().isF16() || rounding.getRoundingmode())
        continue;
      if (!one) {
        ThreadBuilder b(&kernel.front().front(), state);
        one = arith::ConstantOp::create(b, b.getF32FloatAttr(1));
        one = b.emitInlineAsm("", "=s,0", one, one.getType()).front();
      }
      TileBuilder b(rounding);
      element.set(arith::TruncFOp::create(
          b, b.getF16Type(), arith::MulFOp::create(b, rounding.getIn(), one)));
    }
  }
}

/// RDNA issues two FMAs with a constant factor as one instruction, if one of
/// their addends is in an even register and the other in an odd one. Where many
/// subtract one value, alternates between the halves of a register pair.
static void duplicateSharedAddends(func::FuncOp kernel,
                                   const KernelState &state) {
  constexpr size_t kMinUseCount = 8;
  llvm::MapVector<Operation *, SmallVector<math::FmaOp>> usersByAddend;
  kernel.walk([&](math::FmaOp fma) {
    if (auto addend = fma.getC().getDefiningOp<arith::NegFOp>();
        addend && fma.getType().isF32() &&
        matchPattern(fma.getB(), m_Constant()))
      usersByAddend[addend].push_back(fma);
  });
  for (auto &[addend, users] : usersByAddend) {
    if (users.size() < kMinUseCount)
      continue;
    ThreadBuilder b(addend->getNextNode(), state);
    Values copies(2, addend->getResult(0));
    copies =
        b.unpack(b.emitOptimizationBarrier(b.pack(copies)), b.getF32Type());
    for (auto [index, fma] : llvm::enumerate(users))
      fma.getCMutable().assign(copies[index % 2]);
  }
}

void tilecore::applyPeepholes(func::FuncOp kernel, const KernelState &state) {
  kernel.walk(narrowBufferIndex);
  llvm::for_each(collectOps<ShuffleOp>(kernel), broadcastWithinLanePairs);
  roundOperandsInPlace(kernel, state);
  if (state.target.warpSize == 32)
    duplicateSharedAddends(kernel, state);
}
