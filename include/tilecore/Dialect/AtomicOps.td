//===- AtomicOps.td - Atomic updates and dependences between blocks -------===//

#ifndef TILECORE_DIALECT_ATOMICOPS_TD
#define TILECORE_DIALECT_ATOMICOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tilecore/Dialect/Interfaces.td"
include "tilecore/Dialect/Types.td"

class Tile_AtomicUpdateOp<string mnemonic, dag coordinates>
    : Tile_Op<mnemonic, [Tile_MemoryAccess, Tile_AtomicOpInterface,
              AttrSizedOperandSegments, AllTypesMatch<["value", "result"]>]> {
  let arguments = !con((ins Tile_AtomicKind:$kind, Tile_Tile:$value,
          Arg<Tile_GlobalView, "", [MemRead, MemWrite]>:$view),
      coordinates,
      (ins Optional<Tile_Tile>:$expected,
           DefaultValuedAttr<Tile_MemoryOrder, "MemoryOrder::Relaxed">:$order,
           DefaultValuedAttr<Tile_MemoryScope, "MemoryScope::Device">:$scope));
  let results = (outs Tile_Tile:$result);
  let hasVerifier = 1;
  string suffixFormat = [{
    (`expected` `(` $expected^ `:` type($expected) `)`)? (`order` $order^)?
    (`scope` $scope^)? attr-dict `:` type($value) `,` qualified(type($view))
  }];
}

def Tile_AtomicOp : Tile_AtomicUpdateOp<"atomic", (ins Variadic<I32>:$origin)> {
  let summary = "Updates a tile of global memory atomically";
  let description = [{
    Updates each element that `tile.store` would write, and returns its previous
    value. Each element's update is atomic by itself. Elements outside the view
    are not updated, and return zero.

    | Kind | Element types |
    |---|---|
    | `add` | i32, i64, f16, bf16, f32, f64 |
    | `min`, `max` | signed i32 and i64, f32, f64 |
    | `umin`, `umax`, `and`, `or`, `xor` | i32, i64 |
    | `exchange`, `compare_exchange` | i32, i64, f32, f64 |

    `compare_exchange` writes where the bits in memory equal those of
    `expected`. An f32 `add` may flush subnormals to zero. For floats, `min` and
    `max` store a NaN operand, and order a NaN in memory by its sign.

    With the order `release`, the update is visible only after all earlier
    accesses of the block, or of the role. With `acquire`, their later accesses
    follow it. `scope` gives the threads for which atomicity and order hold.

    ```mlir
    %old = tile.atomic add %x, %c[%i, %j] : tensor<128x128xf32>, !tile.view<?x?xf32>
    ```
  }];
  let assemblyFormat = "$kind $value `,` $view `[` $origin `]`" # suffixFormat;
}

def Tile_AtomicAtOp
    : Tile_AtomicUpdateOp<"atomic_at", (ins Variadic<Tile_Index>:$indices)> {
  let summary = "Updates single elements of global memory atomically";
  let description = [{
    Like `tile.atomic`, at indices as for `tile.scatter`. Updates of the same
    element all take effect, in an unspecified order.

    ```mlir
    %old = tile.atomic_at add %ones, %counts[%bins] order acq_rel
        : tensor<1x128xi32>, !tile.view<?xi32>, tensor<1x128xi32>
    ```
  }];
  let assemblyFormat = "$kind $value `,` $view `[` $indices `]`" # suffixFormat #
                       " `,` type($indices)";
}

def Tile_PollOp : Tile_Op<"poll", [Tile_MemoryAccess]> {
  let summary = "Waits until a counter in global memory reaches a value";
  let description = [{
    Reads an i32 until it is at least `minimum`, with the order `acquire`. Atomic
    ops must update it, and must not decrease it meanwhile. It does not wait for
    an element outside the view.

    A launch with this op starts the tiles of `tile.for_tiles` in row-major
    order, so a tile may wait for those that precede it. Up to 32 consecutive
    tiles may also wait for each other, if the GPU holds that many blocks at once.

    ```mlir
    tile.poll %flags[%i] until %count : !tile.view<?xi32>
    ```
  }];
  let arguments = (ins Arg<Tile_GlobalView, "", [MemRead, MemWrite]>:$view,
      Variadic<I32>:$indices, I32:$minimum,
      DefaultValuedAttr<Tile_MemoryScope, "MemoryScope::Device">:$scope);
  let assemblyFormat = [{
    $view `[` $indices `]` `until` $minimum (`scope` $scope^)? attr-dict
    `:` qualified(type($view))
  }];
  let hasVerifier = 1;
}

#endif // TILECORE_DIALECT_ATOMICOPS_TD
