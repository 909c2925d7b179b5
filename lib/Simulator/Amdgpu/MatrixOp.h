//===- MatrixOp.h - WMMA and MFMA -----------------------------------------===//

#ifndef TILECORE_LIB_SIMULATOR_AMDGPU_MATRIXOP_H
#define TILECORE_LIB_SIMULATOR_AMDGPU_MATRIXOP_H

#include "Amdgpu/Target.h"
#include "Engine/Matmul.h"
#include "Engine/Program.h"

namespace tilecore::sim::amdgpu {

/// D = A * B + C, where M and N both equal `size`.
struct MatrixOp {
  /// Sets the shape and the types from `name`, as in "f32.32x32x8bf16.1k", for
  /// WMMA or MFMA. Returns an error message if it is unsupported.
  std::optional<std::string> parseName(llvm::StringRef name, bool isWmma,
                                       unsigned waveSize);
  /// Returns an error message if the register counts do not match the shape.
  std::optional<std::string> findOperandError(unsigned waveSize) const;

  void operator()(Warp &warp, LaneMask lanes) const;
  void readOperand(Warp &warp, const std::vector<Reg> &words,
                   MatrixOperand &matrix) const;
  /// Returns the K index of element `e` of A or B in lane group `group`. Each
  /// group has `size` lanes, and each lane `count` elements.
  unsigned getKIndex(unsigned group, unsigned e, unsigned count) const;
  /// Returns the row of element `e` of C and D in lane group `group`.
  unsigned getRow(unsigned group, unsigned e) const;

  Family family;
  unsigned size = 0, extentK = 0;
  Format typeA, typeB, result;
  std::vector<Reg> a, b, c, d;
  /// The stride and the offset, in bits, of the elements of C and D in a lane.
  unsigned resultStride = 32, resultOffset = 0;
  bool saturate = false;
};

} // namespace tilecore::sim::amdgpu

#endif // TILECORE_LIB_SIMULATOR_AMDGPU_MATRIXOP_H
