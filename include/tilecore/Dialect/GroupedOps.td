//===- GroupedOps.td - Matmuls over groups of rows ------------------------===//

#ifndef TILECORE_DIALECT_GROUPEDOPS_TD
#define TILECORE_DIALECT_GROUPEDOPS_TD

include "tilecore/Dialect/ScaledOps.td"

def Tile_RowIndices : 1DTensorOf<[I32, I64]>;

def Tile_GroupedMatmulOp : Tile_Op<"grouped_matmul",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "Multiplies each group of rows by its own matrix, at the tensor level";
  let description = [{
    `a` is MxK, `b` is GxNxK, and `offsets` has G + 1 entries. Group g has the
    rows from `offsets[g]` up to `offsets[g + 1]`. For each such row r, row r of
    the MxN result is `alpha[g] * (a[r] b[g]^T) + bias[g]`. Rows of no group are
    0. Elementwise ops on the result fuse into the op.

    With `gather`, M is its size, and `a[gather[r]]` replaces `a[r]`. With
    `scatter`, a permutation of the M rows, row r is stored at `scatter[r]`.

    The formats, scales and blocks are those of `tile.scaled_matmul` with a batch
    dimension on `b`, or with `encoding` those of `tile.quantized_matmul`.

    Assertions on the device require that the offsets ascend from at least 0 to
    at most M, that `gather` has rows of `a` within the groups, and that
    `scatter` is a permutation.

    ```mlir
    %c = tile.grouped_matmul %x, %experts, %offsets gather(%tokens : tensor<?xi32>)
        : tensor<?x?xbf16>, tensor<?x?x?xbf16>, tensor<?xi32> -> tensor<?x?xf32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[AnyType]>:$a, 3DTensorOf<[AnyType]>:$b,
      Tile_RowIndices:$offsets, Optional<Tile_RowIndices>:$gather,
      Optional<Tile_RowIndices>:$scatter, Optional<AnyRankedTensor>:$a_scale,
      Optional<AnyRankedTensor>:$b_scale, Optional<3DTensorOf<[I8]>>:$b_zero_point,
      Optional<1DTensorOf<[F32]>>:$alpha,
      Optional<2DTensorOf<[F16, BF16, F32]>>:$bias,
      OptionalAttr<Tile_BlockAttr>:$a_block,
      OptionalAttr<Tile_BlockAttr>:$b_block, OptionalAttr<StrAttr>:$encoding,
      DefaultValuedAttr<I64Attr, "0">:$packing);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $offsets
    oilist(`gather` `(` $gather `:` type($gather) `)`
         | `scatter` `(` $scatter `:` type($scatter) `)`
         | `alpha` `(` $alpha `:` type($alpha) `)`
         | `bias` `(` $bias `:` type($bias) `)`)
    (`encoding` $encoding^)? (`packing` $packing^)?
    (`a_scale` `(` $a_scale^ `:` type($a_scale) `)` `block` $a_block)?
    (`b_scale` `(` $b_scale^ `:` type($b_scale) `)` `block` $b_block)?
    (`b_zero_point` `(` $b_zero_point^ `:` type($b_zero_point) `)`)?
    attr-dict `:` type($a) `,` type($b) `,` type($offsets) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Returns a detached `tile.scaled_matmul` or `tile.quantized_matmul` that
    /// multiplies all rows of `a` by each matrix of `b`.
    ::mlir::OwningOpRef<::mlir::Operation *> createBatchedMatmul();
  }];
}

def Tile_GroupedKMatmulOp : Tile_Op<"grouped_k_matmul",
    [Pure, AttrSizedOperandSegments, AllElementTypesMatch<["a", "b"]>]> {
  let summary = "A matmul for each group of the reduced dimension, at the tensor level";
  let description = [{
    `a` is KxM, `b` is KxN, and `offsets` has G + 1 entries. Matrix g of the
    GxMxN result is `a[rows]^T b[rows]`, for the rows from `offsets[g]` up to
    `offsets[g + 1]`. It has the same bits on every run, and no other row
    affects it. This is the gradient of the weights of a `tile.grouped_matmul`.

    With `a_gather`, K is its size, and `a[a_gather[r]]` replaces `a[r]`;
    likewise for `b_gather`. The assertions and the fusion of elementwise ops are
    those of `tile.grouped_matmul`.

    ```mlir
    %gradient = tile.grouped_k_matmul %x, %x, %offsets
        : tensor<?x?xbf16>, tensor<?x?xbf16>, tensor<?xi32> -> tensor<?x?x?xf32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F16, BF16]>:$a, 2DTensorOf<[F16, BF16]>:$b,
      Tile_RowIndices:$offsets, Optional<Tile_RowIndices>:$a_gather,
      Optional<Tile_RowIndices>:$b_gather);
  let results = (outs 3DTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $offsets
    oilist(`a_gather` `(` $a_gather `:` type($a_gather) `)`
         | `b_gather` `(` $b_gather `:` type($b_gather) `)`)
    attr-dict `:` type($a) `,` type($b) `,` type($offsets) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Returns the row indices of operand `index`, or null.
    ::mlir::Value getGather(unsigned index) {
      return index == 0 ? getAGather() : getBGather();
    }
    /// Returns the tensor whose dimension 0 is the K of operand `index`.
    ::mlir::Value getRowSource(unsigned index) {
      return getGather(index) ? getGather(index) : getOperand(index);
    }
  }];
}

#endif // TILECORE_DIALECT_GROUPEDOPS_TD
