//===- GenericBuilder.h - Building linalg.generic ops ---------------------===//

#ifndef TILECORE_FRONTEND_IMPORT_GENERICBUILDER_H
#define TILECORE_FRONTEND_IMPORT_GENERICBUILDER_H

#include "../Analysis/Structure.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "tilecore/Dialect/TileBuilder.h"

namespace tilecore {

using MixedSizes = llvm::SmallVector<mlir::OpFoldResult>;
using Values = llvm::SmallVector<mlir::Value>;

/// Builds the ops on tensors that replace an op of the tensor level.
class GenericBuilder : public TileBuilder {
public:
  using TileBuilder::TileBuilder;
  /// Takes the block arguments and the index of each loop, and returns the
  /// values to yield.
  using BodyBuilder = llvm::function_ref<Values(mlir::ValueRange arguments,
                                                mlir::ValueRange indices)>;

  MixedSizes getShape(mlir::Value tensor);
  mlir::Value createIndex(mlir::OpFoldResult index);
  mlir::Value createConstant(mlir::TypedAttr value) {
    return mlir::arith::ConstantOp::create(*this, value);
  }
  /// Converts between integers and indices, or between floats.
  mlir::Value convert(mlir::Value scalar, mlir::Type type);
  mlir::Value createIsNan(mlir::Value scalar);
  mlir::Value createExtract(mlir::Value tensor, mlir::ValueRange indices) {
    return mlir::tensor::ExtractOp::create(*this, tensor, indices);
  }

  mlir::Value createEmpty(const MixedSizes &shape, mlir::Type element);
  mlir::Value createFill(const MixedSizes &shape, mlir::TypedAttr value);
  mlir::Value createReshape(mlir::Value tensor, const MixedSizes &shape);
  /// Returns the element count of `tensor`.
  mlir::OpFoldResult countElements(mlir::Value tensor);
  /// `maps` has those of `inputs` and then of `inits`. The loops that the last
  /// map lacks are reductions.
  mlir::linalg::GenericOp createGeneric(mlir::ValueRange inputs,
                                        mlir::ValueRange inits,
                                        llvm::ArrayRef<mlir::AffineMap> maps,
                                        BodyBuilder buildBody);
  /// Builds an elementwise op whose `inputs` all have `shape`.
  mlir::Value createMap(const MixedSizes &shape, mlir::Type element,
                        mlir::ValueRange inputs, BodyBuilder buildBody);
  /// Returns `tensor` with each element converted to `element`.
  mlir::Value convertElements(mlir::Value tensor, mlir::Type element);

  /// Clones the ops of `body` for `arguments`, with `indices` in place of
  /// `linalg.index`. Returns the clones of its values.
  mlir::IRMapping cloneBody(mlir::Block &body, mlir::ValueRange arguments,
                            mlir::ValueRange indices = {});
  /// Like `cloneBody`, but returns the yielded values.
  Values evaluateBody(mlir::Block &body, mlir::ValueRange arguments,
                      mlir::ValueRange indices = {});
};

/// Replaces the uses of the results of `op` with `values`, and erases it.
void replaceOp(mlir::Operation *op, mlir::ValueRange values);

} // namespace tilecore

#endif // TILECORE_FRONTEND_IMPORT_GENERICBUILDER_H
