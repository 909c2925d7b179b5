//===- GlobalAccess.cpp - Conditional accesses to global memory -----------===//

#include "GlobalAccess.h"
#include "../TileToNVVM/PredicatedAccess.h"

using namespace mlir;
using namespace tilecore;

Type tilecore::getAccessType(MLIRContext *context, unsigned bytes) {
  if (bytes <= 4)
    return IntegerType::get(context, 8 * bytes);
  return VectorType::get(bytes / 4, IntegerType::get(context, 32));
}

int64_t tilecore::getMaxAtomicAddWidth(const Target &target, Type element) {
  int64_t bytes = getElementBytes(element);
  if (!element.isFloat() || bytes > 4)
    return 1;
  return (target.hasVectorAtomics ? kVectorBytes : 4) / bytes;
}

Value GlobalAccess::buildIfElse(function_ref<Value()> build, Value otherwise) {
  auto branch = scf::IfOp::create(b, otherwise.getType(), condition,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, build());
  return branch.getResult(0);
}

Value GlobalAccess::load(Value zero) {
  Type type = getAccessType(b.getContext(), bytes);
  if (hasPredicates())
    return PredicatedAccess(b, pointer, bytes).load(type, condition);
  return buildIfElse(
      [&]() -> Value { return LLVM::LoadOp::create(b, type, pointer, bytes); },
      zero ? zero : LLVM::ZeroOp::create(b, type));
}

void GlobalAccess::store(ValueRange scalars) {
  if (hasPredicates())
    return PredicatedAccess(b, pointer, bytes).store(scalars, condition);
  Value bits = b.pack(scalars, getAccessType(b.getContext(), bytes));
  b.createIf(condition,
             [&] { LLVM::StoreOp::create(b, bits, pointer, bytes); });
}

Value GlobalAccess::buildLlvmAtomic(const AtomicUpdate &update) {
  using enum LLVM::AtomicBinOp;
  constexpr auto kRelaxed = LLVM::AtomicOrdering::monotonic;
  StringRef scope = getSyncScope(b.kernel.target, update.scope);
  Value operand = b.pack(update.operands);
  if (update.expected)
    return LLVM::ExtractValueOp::create(
        b,
        LLVM::AtomicCmpXchgOp::create(b, pointer, update.expected, operand,
                                      kRelaxed, kRelaxed, scope, bytes),
        0);
  // Indexed by `AtomicKind`.
  constexpr std::array kOperations{add,  min, max,  umin, umax,
                                   _and, _or, _xor, xchg};
  auto atomic = LLVM::AtomicRMWOp::create(
      b,
      getElementTypeOrSelf(operand).isFloat()
          ? fadd
          : kOperations[std::to_underlying(update.kind)],
      pointer, operand, kRelaxed, scope, bytes);
  // Without these, LLVM emits a loop of compare-and-swap instructions, which
  // host memory requires.
  if (!hasPredicates() && update.scope != MemoryScope::System)
    for (StringRef name :
         {"rocdl.no_fine_grained_memory", "rocdl.no_remote_memory",
          "rocdl.ignore_denormal_mode"})
      atomic->setAttr(name, b.getUnitAttr());
  return atomic;
}

Value GlobalAccess::applyAtomic(const AtomicUpdate &update) {
  Type type = update.operands.front().getType();
  // LLVM's PTX back end drops the scope of native atomics. It keeps that of the
  // loop that adds bf16 before sm_90.
  if (hasPredicates() && (!type.isBF16() || b.kernel.target.hasVectorAtomics))
    return PredicatedAccess(b, pointer, bytes).applyAtomic(update, condition);
  if (update.isResultUsed)
    return buildIfElse([&] { return buildLlvmAtomic(update); },
                       LLVM::ZeroOp::create(b, type));
  b.createIf(condition, [&] { buildLlvmAtomic(update); });
  return {};
}
