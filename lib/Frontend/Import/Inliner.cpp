//===- Inliner.cpp - Inlining calls at the tensor level -------------------===//
//
// Upstream's inliner would require an extension of the `func` dialect in the
// host's context, and the consent of each op's dialect.
//
//===----------------------------------------------------------------------===//

#include "Inliner.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tilecore/Analysis/Execution.h"

using namespace mlir;
using namespace tilecore;

/// Nested calls can grow a function exponentially.
static constexpr int64_t kMaxInlinedOps = int64_t{1} << 20;
static constexpr size_t kMaxCallDepth = 64;

namespace {
class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  LogicalResult inlineInto(func::FuncOp function);

  llvm::SetVector<func::FuncOp> callees;

private:
  SymbolTable symbols;
  SmallVector<func::FuncOp> callStack;
  int64_t inlinedOpCount = 0;
};
} // namespace

LogicalResult Inliner::inlineInto(func::FuncOp function) {
  callStack.push_back(function);
  for (func::CallOp call : collectOps<func::CallOp>(function)) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || !callee.getBody().hasOneBlock())
      continue;
    if (llvm::is_contained(callStack, callee))
      return call.emitOpError("calls '")
             << callee.getName() << "' recursively, so it cannot be inlined";
    if (callStack.size() > kMaxCallDepth)
      return call.emitOpError("is nested in more than ")
             << kMaxCallDepth << " calls";
    if (failed(inlineInto(callee)))
      return failure();
    callee.walk([&](Operation *) { ++inlinedOpCount; });
    if (inlinedOpCount > kMaxInlinedOps)
      return call.emitOpError("makes the inlined ops exceed the limit of ")
             << kMaxInlinedOps;
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      builder.clone(op, mapping);
    for (auto [result, returned] : llvm::zip_equal(
             call.getResults(), callee.front().getTerminator()->getOperands()))
      result.replaceAllUsesWith(mapping.lookup(returned));
    call.erase();
    callees.insert(callee);
  }
  callStack.pop_back();
  return success();
}

LogicalResult tilecore::inlineCalls(ModuleOp module) {
  Inliner inliner(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (llvm::any_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                              function.getResultTypes()),
                     llvm::IsaPred<TensorType, BaseMemRefType>) &&
        failed(inliner.inlineInto(function)))
      return failure();
  for (func::FuncOp callee : inliner.callees)
    if (callee.isPrivate() && callee.symbolKnownUseEmpty(module))
      callee.erase();
  return success();
}
