//===- ValueOps.td - Portable ops on tiles --------------------------------===//

#ifndef TILECORE_DIALECT_VALUEOPS_TD
#define TILECORE_DIALECT_VALUEOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tilecore/Dialect/Interfaces.td"
include "tilecore/Dialect/Types.td"

def Tile_DimAttr : ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<1>]>;

def Tile_LoadOp : Tile_Op<"load", [Tile_MemoryAccess]> {
  let summary = "Reads a tile from memory";
  let description = [{
    Reads the tile whose first element is at `origin`. The tile spans the view's
    last two dimensions; a view of rank 1 is a single row. Elements outside a
    global view read as zero. In shared and tensor memory the origin is constant
    and the tile lies inside the view. Along a dimension of a shared view that
    has a single mode, it can also be an `arith.andi` with such a constant, if
    that moves the tile by whole periods of any swizzle.

    ```mlir
    %x = tile.load %a[%i, %k] : !tile.view<?x?xbf16> -> tensor<128x64xbf16>
    ```
  }];
  let arguments = (ins Arg<Tile_ViewType, "", [MemRead]>:$view,
                       Variadic<I32>:$origin);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $view `[` $origin `]` attr-dict `:` qualified(type($view)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store", [Tile_MemoryAccess]> {
  let summary = "Writes a tile to memory";
  let description = [{
    The counterpart of `tile.load`. Elements outside a global view are dropped.

    ```mlir
    tile.store %x, %c[%i, %j] : tensor<128x128xf32>, !tile.view<?x?xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$value,
      Arg<Tile_ViewType, "", [MemWrite]>:$view, Variadic<I32>:$origin);
  let assemblyFormat = [{
    $value `,` $view `[` $origin `]` attr-dict
    `:` type($value) `,` qualified(type($view))
  }];
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [Elementwise, Tile_MemoryAccess]> {
  let summary = "Reads single elements from memory";
  let description = [{
    Each index is an i32 or a tile of them. With only scalars, the result is a
    scalar, which can be a loop bound or a coordinate. Elements outside a global
    view read as zero. In a shared view, the indices must lie inside it.

    ```mlir
    %length = tile.gather %lengths[%i] : (!tile.view<?xi32>, i32) -> i32
    ```
  }];
  let arguments = (ins
      Arg<AnyTypeOf<[Tile_GlobalView, Tile_SharedView], "",
                    "::tilecore::ViewType">, "", [MemRead]>:$view,
      Variadic<Tile_Index>:$indices);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $view `[` $indices `]` attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tile_ScatterOp : Tile_Op<"scatter", [Tile_MemoryAccess]> {
  let summary = "Writes single elements to global memory";
  let description = [{
    The counterpart of `tile.gather`. Each index is an i32, or a tile of them
    with the shape of `value`. Elements outside the view are dropped. Two elements
    with the same indices are a data race; `tile.atomic_at exchange` allows them.

    ```mlir
    tile.scatter %x, %c[%rows, %j]
        : tensor<128x1xf32>, !tile.view<?x?xf32>, tensor<128x1xi32>, i32
    ```
  }];
  let arguments = (ins Tile_Tile:$value,
      Arg<Tile_GlobalView, "", [MemWrite]>:$view, Variadic<Tile_Index>:$indices);
  let assemblyFormat = [{
    $value `,` $view `[` $indices `]` attr-dict
    `:` type($value) `,` qualified(type($view)) `,` type($indices)
  }];
  let hasVerifier = 1;
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Prints values to the host's standard output";
  let description = [{
    Each value is a scalar, or a tile of one common shape. It prints a line for
    each element, in an unspecified order: the block's index, the element's row
    and column if there is a tile, `label`, and the values. Integers are signed.

    ```mlir
    tile.print "scores" (%i, %x : i32, tensor<8x32xf32>)
    ```
  }];
  let arguments = (ins StrAttr:$label, Variadic<AnyType>:$values);
  let assemblyFormat = "$label (` ` `(` $values^ `:` type($values) `)`)? attr-dict";
  let hasVerifier = 1;
}

def Tile_MmaOp : Tile_Op<"mma", [Pure, Tile_MmaOpInterface,
    AttrSizedOperandSegments, AllTypesMatch<["acc", "result"]>]> {
  let summary = "Multiplies two tiles and adds a third";
  let description = [{
    `acc + a * b`, for an MxK `a`, a KxN `b` and an MxN `acc`. The order of the
    additions is not specified.

    | `a` and `b` | `acc` |
    |---|---|
    | both f16, both bf16 or both tf32 | f32 |
    | one fp8 or fp4, and the other fp8, fp4, f16 or bf16 | f32 |
    | both i8 | i32 |

    fp8 is `f8E4M3FN` or `f8E5M2`. An i8 operand with an f32 accumulator is fp4:
    each byte holds two e2m1 values, the even k in its low half, so the tile has
    K/2 columns (or rows). It requires a scale.

    A scale tile has a row for each block of rows of `a`, or of columns of `b`,
    and a column for each block of a multiple of 16 values of k. Each element is
    multiplied by its block's scale, which is `f8E8M0FNU`, `f8E4M3FN` or f32. A
    scaled element outside the normal range of f32 may overflow, or lose bits.
    `f8E4M3FN` scales must not be negative.

    ```mlir
    %d = tile.mma %x, %y, %acc
        : tensor<128x64xbf16>, tensor<64x128xbf16>, tensor<128x128xf32>
    %e = tile.mma %fp8, %fp4, %acc
        a_scale(%s : tensor<128x4xf8E8M0FNU>) b_scale(%t : tensor<128x4xf8E8M0FNU>)
        : tensor<128x128xf8E4M3FN>, tensor<64x128xi8>, tensor<128x128xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc,
      Optional<Tile_Tile>:$a_scale, Optional<Tile_Tile>:$b_scale);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc (`a_scale` `(` $a_scale^ `:` type($a_scale) `)`)?
    (`b_scale` `(` $b_scale^ `:` type($b_scale) `)`)? attr-dict
    `:` type($a) `,` type($b) `,` type($acc)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$a, "::mlir::Value":$b,
                   "::mlir::Value":$acc), [{
      build($_builder, $_state, acc.getType(), a, b, acc, {}, {});
    }]>
  ];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Returns the scales of operand `index`, or null.
    ::mlir::Value getScale(unsigned index) {
      return index == 0 ? getAScale() : getBScale();
    }
    MmaShape getShape();
  }];
}

def Tile_SplatOp : Tile_Op<"splat", [Pure,
    TypesMatchWith<"the scalar is an element", "result", "value",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Broadcasts a scalar to a tile";
  let description = [{
    ```mlir
    %limit = tile.splat %n : tensor<128x128xi32>
    ```
  }];
  let arguments = (ins AnyType:$value);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Tile_ItemOp : Tile_Op<"item", [Pure,
    TypesMatchWith<"the result is an element", "source", "result",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "The element of a 1x1 tile, as a scalar";
  let description = [{
    ```mlir
    %total = tile.item %sum : tensor<1x1xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "A tile of each element's row (0) or column (1)";
  let description = [{
    With `arith.cmpi` and `arith.select`, this makes masks.

    ```mlir
    %columns = tile.iota 1 : tensor<128x128xi32>
    ```
  }];
  let arguments = (ins Tile_DimAttr:$dim);
  let results = (outs AllOfType<[Tile_Tile, TensorOf<[I32]>], "tile of i32",
                                "::mlir::RankedTensorType">:$result);
  let assemblyFormat = "$dim attr-dict `:` type($result)";
}

class Tile_ReshapingOp<string mnemonic, dag extraArguments = (ins), string format = "">
    : Tile_Op<mnemonic, [Pure, SameOperandsAndResultElementType]> {
  let arguments = !con((ins Tile_Tile:$source), extraArguments);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat =
      "$source " # format # " attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_BroadcastOp : Tile_ReshapingOp<"broadcast"> {
  let summary = "Repeats each element of a tile";
  let description = [{
    Each size of the result is a multiple of the source's. Usually that is 1;
    otherwise each element fills a block.
    ```mlir
    %rows = tile.broadcast %bias : tensor<1x128xf32> -> tensor<128x128xf32>
    ```
  }];
}

def Tile_TransposeOp : Tile_ReshapingOp<"transpose"> {
  let summary = "Swaps rows and columns";
  let description = [{
    ```mlir
    %t = tile.transpose %x : tensor<128x64xbf16> -> tensor<64x128xbf16>
    ```
  }];
}

def Tile_ExtractOp : Tile_ReshapingOp<"extract",
    (ins ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$origin),
    "$origin"> {
  let summary = "Extracts the subtile at a constant origin";
  let description = [{
    ```mlir
    %right = tile.extract %x [0, 32] : tensor<128x64xbf16> -> tensor<128x32xbf16>
    ```
  }];
}

def Tile_InsertOp : Tile_Op<"insert", [Pure, SameOperandsAndResultElementType,
    AllTypesMatch<["destination", "result"]>]> {
  let summary = "Replaces the subtile at a constant origin";
  let description = [{
    The counterpart of `tile.extract`. It concatenates and pads tiles of any sizes.

    ```mlir
    %both = tile.insert %x into %y [0, 64] : tensor<128x32xf32> into tensor<128x96xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Tile_Tile:$destination,
      ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$origin);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `into` $destination $origin attr-dict
    `:` type($source) `into` type($destination)
  }];
  let hasVerifier = 1;
}

def Tile_ReshapeOp : Tile_ReshapingOp<"reshape"> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    ```mlir
    %groups = tile.reshape %x : tensor<8x128xf32> -> tensor<32x32xf32>
    ```
  }];
  let hasFolder = 1;
}

def Tile_ConcatOp : Tile_Op<"concat", [Pure, SameOperandsAndResultElementType,
    AllTypesMatch<["left", "right"]>]> {
  let summary = "Concatenates two tiles along the columns";
  let description = [{
    ```mlir
    %both = tile.concat %x, %y : tensor<128x64xf32> -> tensor<128x128xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$left, Tile_Tile:$right);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat =
      "$left `,` $right attr-dict `:` type($left) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_ReshapingOp<"reduce",
    (ins Tile_ReduceKind:$kind, Tile_DimAttr:$dim), "$kind `along` $dim"> {
  let summary = "Combines the elements along one dimension";
  let description = [{
    The result has size 1 in that dimension. Elements are f32, f64, or signed
    i32 or i64, and the order in which they are combined is not specified. `max`
    and `min` propagate NaN, and `max_number` ignores it.

    Once tiles have layouts, the result can keep a partial result for each thread
    or for each warp that holds inputs of the same result.

    ```mlir
    %sums = tile.reduce %acc add along 1 : tensor<128x128xf32> -> tensor<128x1xf32>
    ```
  }];
}

def Tile_ConvertLayoutOp : Tile_ReshapingOp<"convert_layout"> {
  let summary = "Converts a tile to another layout";
  let description = [{
    Renames registers if every thread keeps its elements. Otherwise pairs of
    lanes exchange them, or they go through shared memory.

    ```mlir
    %y = tile.convert_layout %x
        : tensor<32x4xf32, #tile.layout<(32:1@lane), (4:1@reg)>>
        -> tensor<32x4xf32, #tile.layout<(8:4@lane, 4:1@reg), (4:1@lane)>>
    ```
  }];
}

#endif // TILECORE_DIALECT_VALUEOPS_TD
