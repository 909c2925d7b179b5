//===- Dequantization.h - What the lowerings of dequantization share ------===//

#ifndef TILECORE_CONVERSION_TILETOTHREADS_DEQUANTIZATION_H
#define TILECORE_CONVERSION_TILETOTHREADS_DEQUANTIZATION_H

#include "ThreadBuilder.h"
#include "tilecore/Dialect/QuantizedOps.h"
#include "tilecore/Layout/Access.h"

namespace tilecore {

/// An operand of a dequantization. `tile` is null if it is absent.
struct DistributedTile {
  mlir::Value tile;
  mlir::ValueRange registers;

  explicit operator bool() const { return bool(tile); }
  mlir::Type getElementType() const { return mlir::getElementTypeOrSelf(tile); }
};

/// The base of the lowerings that build their result as vectors of two
/// adjacent elements of a row. A position is that of thread 0's element in the
/// result.
class PairBuilder {
protected:
  PairBuilder(ThreadBuilder &b, mlir::Operation *op);

  /// Returns the register of `operand` whose block contains `position`.
  mlir::Value findRegister(const DistributedTile &operand,
                           Coord position) const;
  /// Returns the word of the packed `codes` that holds the pair at `position`.
  mlir::Value findPackedWord(const DistributedTile &codes,
                             Coord position) const;
  /// The index j of a pair within its word is the sum of these two.
  static int64_t getStaticSlot(Coord position) { return position[1] / 8 % 4; }
  mlir::Value buildThreadSlot();
  /// Packs two f32 values that are exact in bf16 into a bf16 pair.
  mlir::Value packUpperHalves(mlir::ValueRange floats);
  /// Returns the result's registers, given a pair for each of `vectors`.
  Values scatterPairs(mlir::ValueRange pairs);

  ThreadBuilder &b;
  const Layout &layout;
  llvm::SmallVector<RegisterVector> vectors;
  mlir::FloatType element;
};

/// Lowers `op`, whose encoding is an integer.
Values dequantizeIntegers(ThreadBuilder &b, DequantizeGroupsOp op,
                          Operands<DequantizeGroupsOp> in);

} // namespace tilecore

#endif // TILECORE_CONVERSION_TILETOTHREADS_DEQUANTIZATION_H
