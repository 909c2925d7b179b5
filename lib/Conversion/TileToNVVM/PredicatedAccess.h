//===- PredicatedAccess.h - Predicated global accesses in PTX -------------===//

#ifndef TILECORE_CONVERSION_TILETONVVM_PREDICATEDACCESS_H
#define TILECORE_CONVERSION_TILETONVVM_PREDICATEDACCESS_H

#include "../TileToThreads/GlobalAccess.h"

namespace tilecore {

/// Builds an access to global memory under a PTX predicate. With a branch
/// around each access, LLVM takes several times as long to compile the kernel.
class PredicatedAccess {
public:
  /// `bytes` is the size and the alignment of the access at `pointer`.
  PredicatedAccess(ThreadBuilder &b, mlir::Value pointer, unsigned bytes);

  /// Loads a value of `type` if `predicate` is true, and otherwise returns
  /// zeros.
  mlir::Value load(mlir::Type type, mlir::Value predicate);
  /// Stores `scalars` if `predicate` is true.
  void store(mlir::ValueRange scalars, mlir::Value predicate);
  /// Like `GlobalAccess::applyAtomic`.
  mlir::Value applyAtomic(const AtomicUpdate &update, mlir::Value predicate);

private:
  /// Returns the inline assembly constraint of one word, followed by a comma.
  std::string getWordConstraint() const { return bytes < 4 ? "h," : "r,"; }
  /// The predicate is the assembly operand that follows `addressIndex`.
  std::string formatOpcode(llvm::StringRef name, unsigned addressIndex) const;
  std::string formatAddress(unsigned addressIndex) const;
  std::string formatWords() const;

  ThreadBuilder &b;
  unsigned bytes, wordCount;
  mlir::IntegerType wordType;
  mlir::Value base;
  int64_t offset = 0;
};

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETONVVM_PREDICATEDACCESS_H
