//===- Matrix.cpp - The WMMA and MFMA intrinsics --------------------------===//

#include "Amdgpu/MatrixOp.h"
#include "Amdgpu/Translator.h"

namespace tilecore::sim::amdgpu {

static void takeWmmaOperands(Translator &translator, const llvm::CallInst &call,
                             MatrixOp &op) {
  unsigned next = 0;
  for (auto [type, words] :
       {std::pair(&op.typeA, &op.a), std::pair(&op.typeB, &op.b)}) {
    if (!type->isFloat())
      type->isSigned = translator.getImmediate(call.getArgOperand(next++));
    *words = translator.getWords(call.getArgOperand(next++));
  }
  op.c = translator.getWords(call.getArgOperand(next++));
  bool flag = next < call.arg_size() &&
              translator.getImmediate(call.getArgOperand(next));
  op.saturate = flag;
  if (op.family == Family::Rdna3 && op.result.bits == 16 && flag)
    op.resultOffset = 16;
}

static void takeMfmaOperands(Translator &translator, const llvm::CallInst &call,
                             MatrixOp &op) {
  op.a = translator.getWords(call.getArgOperand(0));
  op.b = translator.getWords(call.getArgOperand(1));
  op.c = translator.getWords(call.getArgOperand(2));
  for (const llvm::Value *modifier : llvm::drop_begin(call.args(), 3))
    if (translator.getImmediate(modifier))
      translator.fail("the broadcast modifiers of MFMA are unsupported");
  if (op.a.size() > 2)
    translator.fail("gfx942 does not have this MFMA");
}

bool translateMatrixIntrinsic(Translator &translator,
                              const llvm::CallInst &call, StringRef name) {
  bool isWmma = name.consume_front("wmma.");
  if (!isWmma && !name.consume_front("mfma."))
    return false;
  MatrixOp op{translator.module.family};
  unsigned waveSize = translator.program.warpSize;
  if (std::optional<std::string> error = op.parseName(name, isWmma, waveSize))
    translator.fail(*error);
  (isWmma ? takeWmmaOperands : takeMfmaOperands)(translator, call, op);
  op.d = translator.defineWords();
  if (std::optional<std::string> error = op.findOperandError(waveSize))
    translator.fail(*error);
  translator.emit(std::move(op));
  return true;
}

} // namespace tilecore::sim::amdgpu
