//===- TmTensor.h - torch-mlir's scan, scatter, sort and top-k ------------===//
//
// Linalg has none of these ops, so torch-mlir emits its dialect `tm_tensor`.
// They are matched by name, which works with torch-mlir's own dialect in a host
// that links it, and with the parser that `registerDialect` provides otherwise.
//
//===----------------------------------------------------------------------===//

#ifndef TILECORE_DIALECT_TMTENSOR_H
#define TILECORE_DIALECT_TMTENSOR_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/Operation.h"

namespace tilecore::tm_tensor {

inline constexpr llvm::StringLiteral kScanName = "tm_tensor.scan",
                                     kScatterName = "tm_tensor.scatter",
                                     kSortName = "tm_tensor.sort",
                                     kTopKName = "tm_tensor.topk",
                                     kYieldName = "tm_tensor.yield";

/// Registers a dialect that parses the ops of `tm_tensor`. A context cannot
/// have both it and torch-mlir's.
void registerDialect(mlir::DialectRegistry &registry);

/// Accessors for a scan, a scatter, a sort or a top-k. All but `findError`
/// require a valid op.
class OpView {
public:
  /// The view is null unless `op` is one of those ops.
  explicit OpView(mlir::Operation *op);

  explicit operator bool() const { return op != nullptr; }
  mlir::Operation *operator->() const { return op; }
  mlir::Operation *getOperation() const { return op; }
  bool isScan() const { return hasName(kScanName); }
  bool isScatter() const { return hasName(kScatterName); }
  bool isSort() const { return hasName(kSortName); }
  bool isTopK() const { return hasName(kTopKName); }

  /// Returns the rule of the op's definition that it violates, if any.
  std::optional<std::string> findError() const;

  /// A scan has its source, and a scatter its updates and its indices. A
  /// top-k has its values and optionally their indices.
  mlir::ValueRange getInputs() const {
    return op->getOperands().drop_back(op->getNumResults());
  }
  mlir::ValueRange getOutputs() const {
    return op->getOperands().take_back(op->getNumResults());
  }
  mlir::Block &getBody() const { return op->getRegion(0).front(); }
  mlir::Value getYieldedValue() const { return getBody().back().getOperand(0); }
  /// Returns the only op of the body if it combines the first two arguments
  /// into the yielded value, and null otherwise.
  mlir::Operation *getCombiner() const;

  /// Returns the dimension of any op but a scatter.
  unsigned getDimension() const;
  bool isInclusive() const;
  /// Returns the dimension of a scatter's output that each column of its
  /// indices offsets.
  llvm::ArrayRef<int64_t> getDimensionMap() const;
  bool hasUniqueIndices() const;

  struct SortOrder {
    bool isDescending = false, isUnsigned = false, isStrict = false;
  };
  /// Returns nullopt unless the body compares the keys, which are the elements
  /// of the first output.
  std::optional<SortOrder> getSortOrder() const;

private:
  bool hasName(llvm::StringRef name) const {
    return op && op->getName().getStringRef() == name;
  }

  mlir::Operation *op;
};

} // namespace tilecore::tm_tensor

#endif // TILECORE_DIALECT_TMTENSOR_H
