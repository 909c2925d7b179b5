//===- QuantizedOps.td - Integer and packed weights -----------------------===//

#ifndef TILECORE_DIALECT_QUANTIZEDOPS_TD
#define TILECORE_DIALECT_QUANTIZEDOPS_TD

include "tilecore/Dialect/ScaledOps.td"

def Tile_QuantizedMatmulOp : Tile_Op<"quantized_matmul",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "Multiplies by integer or packed weights, at the tensor level";
  let description = [{
    Returns the MxN matrix `(a * a_scale) ((b - b_zero_point) * b_scale)^T` in
    f32. `a` is MxK, and f16, bf16 or fp8. `b` has N rows of K codes, with the
    `encoding` and `packing` of `tile.dequantize_groups`; K is rounded up to
    whole bytes, or in a packed row to 32 codes. The blocks, `a_scale` and the
    fusion of elementwise ops are those of `tile.scaled_matmul`.

    `b_scale` has a row for each block of rows, and `b_zero_point` has its shape.
    Each scaled weight may be rounded to the 16-bit type of `a`. If `a` is fp8,
    that type is bf16, or f16 if `b_scale` is and `a_scale` does not have 8 bits.

    In this op and in `tile.scaled_matmul`, `a`, `b` or both can have a leading
    batch dimension. Their scales and zero points, and the result, then have it
    too. An operand without it is shared by all batches.

    ```mlir
    %c = tile.quantized_matmul %x, %w encoding "uint4"
        b_scale(%s : tensor<?x?xf16>) block [1, 128]
        b_zero_point(%z : tensor<?x?xi8>)
        : tensor<?x?xf16>, tensor<?x?xi8> -> tensor<?x?xf32>
    ```
  }];
  let arguments = (ins Tile_Matrices<[AnyType]>:$a, Tile_Matrices<[I8, I32]>:$b,
      Optional<AnyRankedTensor>:$a_scale, AnyRankedTensor:$b_scale,
      Optional<Tile_Matrices<[I8]>>:$b_zero_point,
      OptionalAttr<Tile_BlockAttr>:$a_block, Tile_BlockAttr:$b_block,
      StrAttr:$encoding, DefaultValuedAttr<I64Attr, "0">:$packing);
  let results = (outs Tile_Matrices<[F32]>:$result);
  let assemblyFormat = [{
    $a `,` $b `encoding` $encoding (`packing` $packing^)?
    (`a_scale` `(` $a_scale^ `:` type($a_scale) `)` `block` $a_block)?
    `b_scale` `(` $b_scale `:` type($b_scale) `)` `block` $b_block
    (`b_zero_point` `(` $b_zero_point^ `:` type($b_zero_point) `)`)?
    attr-dict `:` type($a) `,` type($b) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    CodeFormat getCodeFormat() {
      return *CodeFormat::parse(getEncoding(), getPacking());
    }
  }];
}

def Tile_DequantizeGroupsOp : Tile_Op<"dequantize_groups",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "Widens a tile of integer or packed codes to 16 bits";
  let description = [{
    Returns `(codes - zero_points) * scales`, rounded to f16 or bf16. k runs
    along the columns. `scales` and `zero_points` have an element for each block
    of rows and of a multiple of 16 values of k.

    | `encoding` | Values | Default zero point | Scales |
    |---|---|---|---|
    | `"int4"`, `"int8"` | two's complement | 0 | f16, bf16 or f32 |
    | `"uint4"`, `"uint8"` | unsigned | 8, 128 | f16, bf16 or f32 |
    | `"e2m1"` | fp4; requires `packing` | none | as in `tile.dequantize` |

    A zero point is an i8 whose low 4 or 8 bits have the same encoding.

    With `packing 0`, the default, `codes` is i8, and a byte of 4-bit codes has
    the even k in its low half. With `packing 1`, four i32 words hold 32 codes
    of 4 bits: k = 8j + 2t + e is in word t, in its low half if e is 0 and else
    its high half. There, an integer takes bits 4j to 4j + 3. From the lowest,
    the bits of an e2m1 code are at (6, 7, 8, 15), (3, 4, 5, 12), (0, 1, 2, 9)
    and (13, 14, 10, 11) for j from 0 to 3.

    ```mlir
    %w = tile.dequantize_groups %codes encoding "uint4" packing 1
        scales(%s : tensor<128x1xf16>) zero_points(%z : tensor<128x1xi8>)
        : tensor<128x16xi32> -> tensor<128x128xf16>
    ```
  }];
  let arguments = (ins Tile_Tile:$codes, Optional<Tile_Tile>:$scales,
      Optional<Tile_Tile>:$zero_points, StrAttr:$encoding,
      DefaultValuedAttr<I64Attr, "0">:$packing);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $codes `encoding` $encoding (`packing` $packing^)?
    (`scales` `(` $scales^ `:` type($scales) `)`)?
    (`zero_points` `(` $zero_points^ `:` type($zero_points) `)`)?
    attr-dict `:` type($codes) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    CodeFormat getCodeFormat() {
      return *CodeFormat::parse(getEncoding(), getPacking());
    }
  }];
}

#endif // TILECORE_DIALECT_QUANTIZEDOPS_TD
