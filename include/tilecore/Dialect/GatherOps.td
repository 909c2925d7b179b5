//===- GatherOps.td - Asynchronous gathers of rows ------------------------===//

#ifndef TILECORE_DIALECT_GATHEROPS_TD
#define TILECORE_DIALECT_GATHEROPS_TD

include "tilecore/Dialect/CopyOps.td"
include "tilecore/Dialect/SyncOps.td"

def Tile_AsyncGatherOp : Tile_CopyOp<"async_gather"> {
  let summary = "Starts `cp.async` copies of rows from global to shared memory";
  let description = [{
    Fills each row of `buffer` with consecutive elements of `view`, whose last
    dimension must be the contiguous one. `origin` locates the first element of
    each row. A coordinate is an i32, or a tile with one i32 for each row. The
    last is an i32, and must be a multiple of 16 bytes. Elements outside the
    view are zero.

    All threads of the role take part. `buffer` belongs to a ring, and the copy
    completes through `tile.publish ... after copies`. On targets with
    mbarriers, the ring may have TMA loads too, and its consumer may be another
    role or an asynchronous MMA.

    ```mlir
    tile.async_gather %a[%rows, %k], %buffer
        : !tile.view<?x?xbf16>[tensor<128x1xi32>, i32], !tile.view<128x64xbf16, shared>
    ```
  }];
  let arguments = (ins Arg<Tile_GlobalView, "", [MemRead]>:$view,
      Variadic<AnyTypeOf<[I32, Tile_Tile]>>:$origin,
      Arg<Tile_SharedView, "", [MemWrite]>:$buffer);
  let assemblyFormat = [{
    $view `[` $origin `]` `,` $buffer attr-dict
    `:` qualified(type($view)) `` `[` type($origin) `]` `,` qualified(type($buffer))
  }];
}

def Tile_TmaGatherOp : Tile_CopyOp<"tma_gather"> {
  let summary = "Starts TMA copies of rows (`gather4`) from global to shared memory";
  let description = [{
    Like `tile.async_gather`, for a view of rank 2 whose first coordinate is a
    tile. It needs `sm_100a` or later. The warps of the role take equal shares
    of the rows, in groups of 4. The bytes count on `signal`, as for
    `tile.tma_load`. `buffer` has up to 256 rows, of a multiple of 32 bytes.

    ```mlir
    tile.tma_gather %a[%rows, %k], %buffer signal %slot
        : !tile.view<?x?xbf16>[tensor<128x1xi32>, i32], !tile.view<128x64xbf16, shared>, !tile.slot
    ```
  }];
  let arguments = (ins Arg<Tile_TmaOperand, "", [MemRead]>:$view,
      Variadic<AnyTypeOf<[I32, Tile_Tile]>>:$origin,
      Arg<Tile_SharedView, "", [MemWrite]>:$buffer,
      AnyTypeOf<[Tile_SlotType, Tile_BarrierType]>:$signal);
  let extraClassDeclaration = [{
    /// The number of rows that one instruction copies.
    static constexpr int64_t kRowsPerInstruction = 4;
    /// Returns true if TMA can gather rows of `view` into `buffer`.
    static bool supportsTypes(ViewType view, ViewType buffer);
  }];
  let assemblyFormat = [{
    $view `[` $origin `]` `,` $buffer `signal` $signal attr-dict
    `:` type($view) `` `[` type($origin) `]` `,` qualified(type($buffer)) `,` type($signal)
  }];
}

def Tile_AsyncArriveOp : Tile_SyncOpBase<"async_arrive"> {
  let summary = "Arrives once for each thread, when its `cp.async` copies have finished";
  let description = [{
    `tile-lower-rings` creates it for a ring that has mbarriers and a
    `tile.async_gather`.

    ```mlir
    tile.async_arrive %barrier
    ```
  }];
  let arguments = (ins Tile_BarrierType:$barrier);
  let assemblyFormat = "$barrier attr-dict";
}

#endif // TILECORE_DIALECT_GATHEROPS_TD
