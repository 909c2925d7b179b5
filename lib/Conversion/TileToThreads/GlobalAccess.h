//===- GlobalAccess.h - Conditional accesses to global memory -------------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_GLOBALACCESS_H
#define TILECORE_CONVERSION_TILETOTHREADS_GLOBALACCESS_H

#include "ThreadBuilder.h"

namespace tilecore {

/// Returns the type in which a thread moves `bytes` bytes. It has integers,
/// because LLVM would split and repack 16-bit floats.
mlir::Type getAccessType(mlir::MLIRContext *context, unsigned bytes);

/// Returns the maximum number of `element`s that one atomic addition updates.
int64_t getMaxAtomicAddWidth(const Target &target, mlir::Type element);

/// Returns LLVM's name of `scope` on `target`.
inline llvm::StringRef getSyncScope(const Target &target, MemoryScope scope) {
  return target.syncScopes[std::to_underlying(scope)];
}

/// A relaxed atomic update of adjacent elements. There are several only in a
/// float addition whose result is unused, and only additions have floats.
struct AtomicUpdate {
  AtomicKind kind = AtomicKind::Add;
  MemoryScope scope = MemoryScope::Device;
  Values operands;
  mlir::Value expected;
  bool isResultUsed = false;
};

/// One thread's access to `bytes` aligned bytes at `pointer`, which happens
/// only if `condition` is true.
class GlobalAccess {
public:
  GlobalAccess(ThreadBuilder &b, mlir::Value pointer, unsigned bytes,
               mlir::Value condition)
      : b(b), pointer(pointer), condition(condition), bytes(bytes) {}

  /// Returns a value of `getAccessType`. Without the condition that is `zero`,
  /// or a new zero constant if that is null.
  mlir::Value load(mlir::Value zero = {});
  void store(mlir::ValueRange scalars);
  /// Returns the previous value, or zero without the condition. Returns null if
  /// the result is unused.
  mlir::Value applyAtomic(const AtomicUpdate &update);

private:
  bool hasPredicates() const { return b.kernel.target.hasPredicatedAccess; }
  mlir::Value buildIfElse(llvm::function_ref<mlir::Value()> build,
                          mlir::Value otherwise);
  mlir::Value buildLlvmAtomic(const AtomicUpdate &update);

  ThreadBuilder &b;
  mlir::Value pointer, condition;
  unsigned bytes;
};

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_GLOBALACCESS_H
