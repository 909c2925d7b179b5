//===- PrefetchOps.td - Prefetching into the L2 cache ---------------------===//

#ifndef TILECORE_DIALECT_PREFETCHOPS_TD
#define TILECORE_DIALECT_PREFETCHOPS_TD

include "tilecore/Dialect/Types.td"

def Tile_PrefetchOp : Tile_Op<"prefetch"> {
  let summary = "Starts loading rows of global memory into the L2 cache";
  let description = [{
    Each of `rows` rows has `bytes` bytes. The first is at `address`, and each
    is `stride` bytes after the previous. All threads take part, and no value
    changes. It does nothing on AMD.

    With programmatic dependent launch, prefetches that precede all other side
    effects of a launch without barriers run before the previous kernel ends.

    ```mlir
    tile.prefetch %address stride %stride rows %rows bytes %bytes
    ```
  }];
  let arguments = (ins I64:$address, I64:$stride, I32:$rows, I32:$bytes);
  let assemblyFormat =
      "$address `stride` $stride `rows` $rows `bytes` $bytes attr-dict";
}

#endif // TILECORE_DIALECT_PREFETCHOPS_TD
