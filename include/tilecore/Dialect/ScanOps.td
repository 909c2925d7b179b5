//===- ScanOps.td - Scans, reductions with a combiner, and sorting --------===//

#ifndef TILECORE_DIALECT_SCANOPS_TD
#define TILECORE_DIALECT_SCANOPS_TD

include "tilecore/Dialect/ValueOps.td"

class Tile_CombiningOp<string mnemonic, dag attributes, string format>
    : Tile_Op<mnemonic, [Pure, IsolatedFromAbove, SingleBlock]> {
  let arguments = !con((ins Variadic<Tile_Tile>:$sources, Tile_DimAttr:$dim),
                       attributes);
  let results = (outs Variadic<Tile_Tile>:$outputs);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$sources `along` $dim " # format # [{
    attr-dict `:` functional-type($sources, $outputs) $combiner
  }];
  let hasVerifier = 1;
}

def Tile_GenericReduceOp : Tile_CombiningOp<"generic_reduce",
    (ins UnitAttr:$commutative), "(`commutative` $commutative^)?"> {
  let summary = "Reduces tiles along one dimension with a combiner";
  let description = [{
    The sources have one shape. The combiner takes an element of each source at
    a lower index, then one of each at a higher index, and yields one of each. It
    consists of `arith` and `math` ops, and must be associative. With
    `commutative`, its arguments may come in either order, which is faster.

    The outputs' size in `dim` divides the sources', and each of their elements
    combines one segment of adjacent elements. Usually that size is 1. Once tiles
    have layouts, a commutative reduction can keep a partial result for each warp.

    ```mlir
    %products = tile.generic_reduce %x along 1 commutative
        : (tensor<8x128xf32>) -> tensor<8x1xf32> {
    ^bb0(%left: f32, %right: f32):
      %product = arith.mulf %left, %right : f32
      tile.yield %product : f32
    }
    ```
  }];
}

def Tile_ScanOp : Tile_CombiningOp<"scan",
    (ins OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$segment,
         UnitAttr:$reverse, UnitAttr:$exclusive),
    [{ (`segment` $segment^)? (`reverse` $reverse^)? (`exclusive` $exclusive^)? }]> {
  let summary = "Combines each element with all that precede it along one dimension";
  let description = [{
    The combiner is as for `tile.generic_reduce`, and need not be commutative.
    The scan restarts after every `segment` elements. With `reverse` it starts at
    the last element, and the combiner's first arguments are those at the higher
    index. With `exclusive`, an output omits its own element, except for the
    first of a segment, which is unchanged.

    ```mlir
    %sums = tile.scan %x along 1 : (tensor<8x128xf32>) -> tensor<8x128xf32> {
    ^bb0(%left: f32, %right: f32):
      %sum = arith.addf %left, %right : f32
      tile.yield %sum : f32
    }
    ```
  }];
  let extraClassDeclaration = [{
    int64_t getSegmentLength();
  }];
}

def Tile_SortOp : Tile_Op<"sort", [Pure, AllTypesMatch<["source", "values"]>,
    TypesMatchWith<"the indices have the source's shape", "source", "indices",
        "::llvm::cast<::mlir::RankedTensorType>($_self).clone("
        "::mlir::IntegerType::get($_self.getContext(), 32))">]> {
  let summary = "Sorts each column (0) or row (1) of a tile";
  let description = [{
    Returns the sorted elements, and the index that each had. The sort is stable.
    Elements are signed integers of at least 8 bits, or floats of at least 16.
    NaN is greater than every number, and -0 equals 0; `values` has a NaN and a
    zero for them, but not necessarily their bits.

    ```mlir
    %values, %indices = tile.sort %x along 1 descending : tensor<8x128xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Tile_DimAttr:$dim, UnitAttr:$descending);
  let results = (outs Tile_Tile:$values, Tile_Tile:$indices);
  let assemblyFormat = [{
    $source `along` $dim (`descending` $descending^)? attr-dict `:` type($source)
  }];
  let hasVerifier = 1;
}

def Tile_ButterflyOp : Tile_Op<"butterfly",
    [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Exchanges the elements whose indices differ by a mask";
  let description = [{
    Along `dim`, element `i` of the result is element `i ^ mask` of the source.
    That size must be a power of two above `mask`.

    ```mlir
    %swapped = tile.butterfly %x along 1 xor 1 : tensor<8x128xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Tile_DimAttr:$dim, I64Attr:$mask);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat =
      "$source `along` $dim `xor` $mask attr-dict `:` type($source)";
  let hasVerifier = 1;
}

#endif // TILECORE_DIALECT_SCANOPS_TD
