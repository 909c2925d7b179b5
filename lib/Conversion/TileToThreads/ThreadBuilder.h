//===- ThreadBuilder.h - Building per-thread code -------------------------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_THREADBUILDER_H
#define TILECORE_CONVERSION_TILETOTHREADS_THREADBUILDER_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"
#include "tilecore/Analysis/Execution.h"
#include "tilecore/Dialect/TileBuilder.h"

namespace tilecore {

using Values = llvm::SmallVector<mlir::Value>;

/// These address spaces have the same numbers on NVIDIA and AMD.
inline constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

/// The properties of a kernel, and the values that are computed at its entry.
struct KernelState {
  const Target &target;
  KernelAttr resources;
  mlir::Value lane, warp;
  mlir::Value sharedBase, tmemBase;
  /// True if a CTA pair executes each `tile.umma`.
  bool paired = false;
};

/// Returns the register type of an element of `type`. Storage-only floats are
/// integers in registers.
mlir::Type getRegisterType(mlir::Type type);

/// Converts a tile to one scalar per register, and a global view to its
/// address, sizes and strides. Shared views and barriers become pointers, and
/// tensor memory views become i32 addresses.
class ThreadTypeConverter : public mlir::TypeConverter {
public:
  ThreadTypeConverter();
};

/// Builds code before `op` for the threads that execute it.
class ThreadBuilder : public TileBuilder {
public:
  ThreadBuilder(mlir::Operation *op, const KernelState &kernel)
      : TileBuilder(op), kernel(kernel), warpRange(getWarpRange(op)) {}

  /// Returns the index of the warp within its replica of `warpRange`.
  mlir::Value getRelativeWarpIndex();
  mlir::Value getReplicaIndex();
  /// Returns the coordinates of the element in the thread's first register.
  /// Adding thread 0's element in another register yields this thread's element
  /// there.
  std::array<mlir::Value, 2> getThreadElement(const Layout &layout,
                                              bool withLane = true);
  /// Returns a condition that is true if the thread holds the first replica.
  mlir::Value isFirstReplica(const Layout &layout);
  /// Returns the contribution to `axis` of `coordinate` in dimension `dim`.
  mlir::Value getAxisOffset(const Layout &layout, unsigned dim, Axis axis,
                            mlir::Value coordinate);

  mlir::Value addBytes(mlir::Value pointer, mlir::Value bytes);
  mlir::Value addBytes(mlir::Value pointer, int64_t bytes) {
    return bytes == 0 ? pointer : addBytes(pointer, createI32(bytes));
  }

  /// Returns a vector of `scalars`, or the only scalar, bitcast to `type` if
  /// that is non-null.
  mlir::Value pack(mlir::ValueRange scalars, mlir::Type type = {});
  /// Splits the bits of `packed` into scalars of type `element`.
  Values unpack(mlir::Value packed, mlir::Type element);
  /// Returns `scalar`, of any register type, from the lane `lane ^ mask`.
  mlir::Value shuffle(mlir::Value scalar, int64_t mask);
  /// Packs `scalars` into 32-bit words.
  Values packWords(mlir::ValueRange scalars);
  /// Returns the fields of `value`, or `value` itself if it is not a struct.
  Values unpackStruct(mlir::Value value);
  /// Returns a struct of `types`, or the only type.
  mlir::Type getStructOrType(mlir::TypeRange types);

  /// Emits inline assembly with side effects, and returns its results.
  Values emitInlineAsm(const llvm::Twine &text, llvm::StringRef constraints,
                       mlir::ValueRange operands, mlir::TypeRange results = {});
  /// Returns a copy of `value` that LLVM can neither analyze nor hoist. AMD
  /// only.
  mlir::Value emitOptimizationBarrier(mlir::Value value) {
    return emitInlineAsm("", "=v,0", value, value.getType()).front();
  }

  const KernelState &kernel;
  WarpRange warpRange;
};

Values gather(mlir::ValueRange values, llvm::ArrayRef<int64_t> indices);
void scatter(mlir::ValueRange values, llvm::ArrayRef<int64_t> indices,
             Values &into);

/// A set of lowering functions. Each returns the values that replace the single
/// result of its op, if it has one.
class Lowerings {
public:
  template <typename OpT>
  using Operands = typename mlir::OpConversionPattern<OpT>::OneToNOpAdaptor;

  Lowerings(mlir::MLIRContext *context, const KernelState &kernel)
      : patterns(context), legality(*context), kernel(kernel) {
    legality.markUnknownOpDynamicallyLegal(
        [](mlir::Operation *) { return true; });
  }

  template <typename OpT>
  using Function = std::function<Values(ThreadBuilder &, OpT, Operands<OpT>)>;

  template <typename OpT>
  void add(Function<OpT> lower) {
    legality.addIllegalOp<OpT>();
    patterns.add<Pattern<OpT>>(types, kernel, std::move(lower),
                               patterns.getContext());
  }
  template <typename OpT>
  void add(Values (*lower)(ThreadBuilder &, OpT, Operands<OpT>)) {
    add<OpT>(Function<OpT>(lower));
  }
  /// For an op with no result.
  template <typename OpT>
  void add(void (*lower)(ThreadBuilder &, OpT, Operands<OpT>)) {
    add<OpT>([lower](ThreadBuilder &b, OpT op, Operands<OpT> in) {
      lower(b, op, in);
      return Values();
    });
  }

  mlir::LogicalResult apply(mlir::Operation *root) {
    return applyPartialConversion(root, legality, std::move(patterns));
  }

  ThreadTypeConverter types;
  mlir::RewritePatternSet patterns;
  mlir::ConversionTarget legality;

private:
  template <typename OpT>
  struct Pattern : mlir::OpConversionPattern<OpT> {
    Pattern(const mlir::TypeConverter &types, const KernelState &kernel,
            Function<OpT> lower, mlir::MLIRContext *context)
        : mlir::OpConversionPattern<OpT>(types, context), kernel(kernel),
          lower(std::move(lower)) {}

    mlir::LogicalResult
    matchAndRewrite(OpT op, Operands<OpT> operands,
                    mlir::ConversionPatternRewriter &rewriter) const override {
      ThreadBuilder b(op, kernel);
      b.setListener(rewriter.getListener());
      Values results = lower(b, op, operands);
      if (op->getNumResults() == 0)
        rewriter.eraseOp(op);
      else
        rewriter.replaceOpWithMultiple(op, {results});
      return mlir::success();
    }

    const KernelState &kernel;
    Function<OpT> lower;
  };

  const KernelState &kernel;
};

template <typename OpT>
using Operands = Lowerings::Operands<OpT>;

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_THREADBUILDER_H
