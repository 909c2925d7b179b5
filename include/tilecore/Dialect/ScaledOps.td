//===- ScaledOps.td - Low-precision operands and scales -------------------===//

#ifndef TILECORE_DIALECT_SCALEDOPS_TD
#define TILECORE_DIALECT_SCALEDOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "tilecore/Dialect/Interfaces.td"
include "tilecore/Dialect/Types.td"

def Tile_BlockAttr : ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>,
    DenseArrayNonNegative<DenseI64ArrayAttr>]>;

// A matrix, or a batch of them.
class Tile_Matrices<list<Type> elements> : TensorRankOf<elements, [2, 3]>;

def Tile_ScaledMatmulOp : Tile_Op<"scaled_matmul",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "Multiplies scaled matrices, at the tensor level";
  let description = [{
    Returns the MxN matrix `(a * a_scale) (b * b_scale)^T` in f32, for an MxK `a`
    and an NxK `b`. Each is fp8 (`f8E4M3FN` or `f8E5M2`), f16, bf16, or i8 for
    fp4: two e2m1 values in a byte, the even k in its low half, which makes K/2
    columns, rounded up. f16 does not go with bf16, and fp4 requires a scale.
    Elementwise ops on the result, such as a scaling or a cast, fuse into it.

    `block [L, B]` says that one scale covers L rows and B values of k. B is a
    power of two from 16 up, and 0 stands for the whole dimension. The scales
    are `f8E8M0FNU`, `f8E4M3FN` or f32, of shape ceil(rows / L) x ceil(K / B).
    `f8E4M3FN` scales are NVFP4's; a negative one fails an assertion where the MMA
    applies it, as the MMA ignores the sign.

    | Format | Operand | Scales | Block |
    |---|---|---|---|
    | MXFP8, MXFP4 | fp8, i8 | `f8E8M0FNU` | `[1, 32]` |
    | NVFP4 | i8 | `f8E4M3FN` | `[1, 16]` |
    | per tensor, per row | fp8 | f32 | `[0, 0]`, `[1, 0]` |
    | per 128 block | fp8 | f32 | `[1, 128]`, `[128, 128]` |

    8-bit scales with L = 1 can also come packed in atoms, as `tile.load_scales`
    describes, with shape ceil(rows / 128) x ceil(ceil(K / B) / 4) x 512. Their
    padding has no effect.

    ```mlir
    %c = tile.scaled_matmul %x, %w b_scale(%s : tensor<?x?xf8E8M0FNU>) block [1, 32]
        : tensor<?x?xbf16>, tensor<?x?xi8> -> tensor<?x?xf32>
    ```
  }];
  let arguments = (ins Tile_Matrices<[AnyType]>:$a, Tile_Matrices<[AnyType]>:$b,
      Optional<AnyRankedTensor>:$a_scale, Optional<AnyRankedTensor>:$b_scale,
      OptionalAttr<Tile_BlockAttr>:$a_block,
      OptionalAttr<Tile_BlockAttr>:$b_block);
  let results = (outs Tile_Matrices<[F32]>:$result);
  let assemblyFormat = [{
    $a `,` $b
    (`a_scale` `(` $a_scale^ `:` type($a_scale) `)` `block` $a_block)?
    (`b_scale` `(` $b_scale^ `:` type($b_scale) `)` `block` $b_block)?
    attr-dict `:` type($a) `,` type($b) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Return the scales of operand `index` or null, and their block shape.
    ::mlir::Value getScale(unsigned index) {
      return index == 0 ? getAScale() : getBScale();
    }
    Coord getScaleBlock(unsigned index) {
      return Coord(*(index == 0 ? getABlock() : getBBlock()));
    }
    Format getFormat(unsigned index);
  }];
}

def Tile_LoadScalesOp : Tile_Op<"load_scales", [Tile_MemoryAccess]> {
  let summary = "Reads a tile of block scales that are packed in atoms";
  let description = [{
    An atom holds 4 scales for each of 128 rows in 512 bytes. Scale `s` of row
    `r` is element `[r / 128, s / 4, 16 (r % 32) + 4 (r / 32 % 4) + s % 4]` of
    the view, as in cuBLAS and CUTLASS. The tile is made of whole atoms, and
    `origin` is that of the first, so it ends in 0. Atoms outside the view read
    as zero bytes. The view must be host-computable, and the launch must not
    write it.

    ```mlir
    %zero = arith.constant 0 : i32
    %s = tile.load_scales %atoms[%i, %k, %zero]
        : !tile.view<?x?x512xf8E8M0FNU> -> tensor<128x4xf8E8M0FNU>
    ```
  }];
  let arguments = (ins Arg<Tile_GlobalView, "", [MemRead]>:$view,
                       Variadic<I32>:$origin);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $view `[` $origin `]` attr-dict `:` qualified(type($view)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_DequantizeOp : Tile_Op<"dequantize", [Pure]> {
  let summary = "Widens a tile of fp8 or fp4 to 16 bits, and scales it";
  let description = [{
    k runs along the columns. `values` is fp8, or i8 for pairs of fp4, which
    give twice the columns. `scales` is as in `tile.mma`, but has 8 bits. The
    result is exact within its type's normal range. It is bf16, or f16 if that
    represents every product: with no scales, or for fp4 with `f8E4M3FN` scales.

    ```mlir
    %w = tile.dequantize %pairs scales(%s : tensor<128x4xf8E8M0FNU>)
        : tensor<128x64xi8> -> tensor<128x128xbf16>
    ```
  }];
  let arguments = (ins Tile_Tile:$values, Optional<Tile_Tile>:$scales);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $values (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict
    `:` type($values) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Returns true if `result` represents every product of `values` and
    /// `scale` exactly.
    static bool canRepresent(::mlir::Type result, Format values, ::mlir::Type scale);
    Format getFormat();
  }];
}

def Tile_CopyScalesOp : Tile_Op<"copy_scales",
    [Tile_MemoryAccess, MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts `tcgen05.cp` of block scales to tensor memory";
  let description = [{
    One thread of the role issues it, and that thread's later `tile.umma` ops
    see the scales. It completes with them. Where MMAs are paired, the even
    block issues the copies of both.

    ```mlir
    tile.copy_scales %shared, %tmem
        : !tile.view<128x4xf8E8M0FNU, shared, #tile.layout<scales<128x4>>>,
          !tile.view<128x4xf8E8M0FNU, tmem, #tile.layout<tmem_scales<128x4>>>
    ```
  }];
  let arguments = (ins Tile_SharedView:$source, Tile_TmemView:$destination);
  let assemblyFormat = [{
    $source `,` $destination attr-dict
    `:` qualified(type($source)) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}

#endif // TILECORE_DIALECT_SCALEDOPS_TD
