//===- Frame.h - The values of one thread of control ----------------------===//

#ifndef TILECORE_LIB_INTERPRETER_FRAME_H
#define TILECORE_LIB_INTERPRETER_FRAME_H

#include "Tensor.h"
#include "tilecore/Interpreter/Interpreter.h"

#include <variant>

namespace tilecore::interpreter {

class BlockState;
struct Ring;
struct Slot;
struct Barrier;

/// The value of an SSA value. A barrier is the first element of the range that
/// `tile.select_buffer` can index.
using RuntimeValue =
    std::variant<Tensor, Ring *, Slot *, llvm::MutableArrayRef<Barrier>>;
using RuntimeValues = llvm::SmallVector<RuntimeValue, 2>;

/// Runs the host function, one block of a launch, or one role.
class Frame {
public:
  explicit Frame(ErrorModel errorModel) : errorModel(errorModel) {}
  /// `parent` must not change while this frame lives.
  explicit Frame(const Frame *parent, BlockState *block = nullptr)
      : errorModel(parent->errorModel), parent(parent), block(block) {}

  const RuntimeValue &get(mlir::Value value) const;
  const Tensor &getTensor(mlir::Value value) const {
    return std::get<Tensor>(get(value));
  }
  int64_t getInteger(mlir::Value value) const {
    return getTensor(value).data()->integer;
  }
  Shape getIntegers(mlir::ValueRange range) const;
  llvm::SmallVector<Tensor> getTensors(mlir::ValueRange range) const;
  RuntimeValues getAll(mlir::ValueRange range) const;
  void set(mlir::Value value, RuntimeValue runtimeValue) {
    values[value] = std::move(runtimeValue);
  }
  void setAll(mlir::ValueRange range, llvm::ArrayRef<RuntimeValue> data);

  /// Runs a region of one block, and returns the operands of its terminator.
  RuntimeValues run(mlir::Region &region,
                    llvm::ArrayRef<RuntimeValue> arguments = {});

  /// Runs the ops in the backward slice of `value` that have not run yet.
  void compute(mlir::Value value);

  /// Returns the block that runs `op`; fails on the host.
  BlockState &getBlock(mlir::Operation *op) const;

  const ErrorModel errorModel;

private:
  const Frame *parent = nullptr;
  BlockState *block = nullptr;
  llvm::DenseMap<mlir::Value, RuntimeValue> values;
};

inline Tensor makeInteger(int64_t value) {
  return Tensor::splat(Number::ofInteger(value));
}

/// Returns `shape` with its dynamic sizes taken from `sizes`.
Shape resolveShape(mlir::Operation *op, llvm::ArrayRef<int64_t> shape,
                   llvm::ArrayRef<int64_t> sizes);

/// Copies the elements of `source` into the storage that `destination` views.
void assign(mlir::Operation *op, const Tensor &destination,
            const Tensor &source);
/// Calls `visit` with each index of `shape`, in row-major order.
void forEachIndex(llvm::ArrayRef<int64_t> shape,
                  llvm::function_ref<void(llvm::ArrayRef<int64_t>)> visit);
/// Returns the elements of a dense constant or of a resource.
Tensor readElements(mlir::Operation *op, mlir::ElementsAttr data);

// Each of these returns false, having done nothing, for an op of another kind.
bool runTensorOp(Frame &frame, mlir::Operation *op);
bool runStorageOp(Frame &frame, mlir::Operation *op);
bool runRearrangingOp(Frame &frame, mlir::Operation *op);
bool runLinalgOp(Frame &frame, mlir::Operation *op);
bool runTileOp(Frame &frame, mlir::Operation *op);
bool runIndexedOp(Frame &frame, mlir::Operation *op);
bool runScanOp(Frame &frame, mlir::Operation *op);
bool runScaledOp(Frame &frame, mlir::Operation *op);
bool runSoftmaxOp(Frame &frame, mlir::Operation *op);
bool runAttentionOp(Frame &frame, mlir::Operation *op);
bool runAttentionBackwardOp(Frame &frame, mlir::Operation *op);
bool runLaunchOp(Frame &frame, mlir::Operation *op);
bool runSyncOp(Frame &frame, mlir::Operation *op);

} // namespace tilecore::interpreter

#endif // TILECORE_LIB_INTERPRETER_FRAME_H
