//===- Attention.h - Reference implementation of attention ----------------===//

#ifndef TILECORE_LIB_INTERPRETER_ATTENTION_H
#define TILECORE_LIB_INTERPRETER_ATTENTION_H

#include "Frame.h"
#include "tilecore/Dialect/AttentionOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/BitVector.h"

namespace tilecore::interpreter {

/// A batch element, or one sequence of a variable-length batch.
struct Sequence {
  /// The batch index for the regions and the block-sparse mask.
  int64_t index = 0;
  int64_t batch = 0;
  int64_t firstQuery = 0, queryCount = 0;
  int64_t firstKey = 0, keyCount = 0;
};

/// Consecutive queries of one head.
struct QueryRange {
  Sequence sequence;
  int64_t head, first, count;
};

/// For each query of a `QueryRange`, one bit per key that is set if unmasked.
using KeyMasks = llvm::SmallVector<llvm::BitVector>;

class Attention {
public:
  Attention(const Frame &frame, AttentionOp op);

  RuntimeValues run();

  /// Checks the operands, and calls `visit` with each range of queries and the
  /// keys and values of its sequence.
  void
  forEachQueryRange(llvm::function_ref<void(const QueryRange &, const Tensor &,
                                            const Tensor &)>
                        visit);
  /// Returns the argument of the `score_mod`.
  Tensor computeScores(const QueryRange &rows, const Tensor &keys);
  /// Returns the argument of the softmax.
  Tensor computeMaskedScores(const QueryRange &rows, const Tensor &keys);
  /// Runs `region` once in `inner`, on tensors of shape [queries, keys].
  Tensor runRegion(Frame &inner, mlir::Region &region, const QueryRange &rows,
                   const KeyMasks &unmasked, RuntimeValues arguments);
  /// Returns what dropout multiplies a probability by.
  double getDropoutFactor(const QueryRange &rows, int64_t row, int64_t key);

private:
  const Shape &getShape(mlir::Value value) const {
    return frame.getTensor(value).shape;
  }
  int64_t readInteger(mlir::Value tensor,
                      llvm::ArrayRef<int64_t> coordinates) const {
    return frame.getTensor(tensor).read(coordinates).integer;
  }
  /// Returns the maximum key count of a batch element.
  int64_t getKeyCapacity() {
    return getShape(op.getK())[2] *
           (op.getPageTable() ? getShape(op.getPageTable())[1] : 1);
  }
  void checkShapes();
  std::pair<int64_t, int64_t> getRange(mlir::Value offsets, int64_t index,
                                       int64_t rows);
  llvm::SmallVector<Sequence> getSequences();
  void applyScale(Tensor &tensor, mlir::Value scale, const Sequence &sequence,
                  int64_t keyHead);
  Tensor collectKeys(mlir::Value source, const Sequence &sequence,
                     int64_t head);
  llvm::BitVector getUnmaskedKeys(const QueryRange &rows, int64_t query);
  void checkPages(const Sequence &sequence, const llvm::BitVector &unmasked);
  void runRows(const QueryRange &rows, const Tensor &keys,
               const Tensor &values);

  const Frame &frame;
  AttentionOp op;
  const Tensor &q;
  Tensor out, lse;
};

/// Returns the index `dim` of `read` for each query and key, with negative
/// indices wrapped. Fails if it is out of range for a key in `unmasked`.
Tensor resolveIndex(const Frame &frame, mlir::tensor::ExtractOp read,
                    unsigned dim, const KeyMasks &unmasked);

} // namespace tilecore::interpreter

#endif // TILECORE_LIB_INTERPRETER_ATTENTION_H
