//===- SchedulerOps.td - Queries of the tile scheduler --------------------===//

#ifndef TILECORE_DIALECT_SCHEDULEROPS_TD
#define TILECORE_DIALECT_SCHEDULEROPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tilecore/Dialect/Types.td"

def Tile_StreamKRangeOp : Tile_Op<"stream_k_range", [Pure]> {
  let summary = "The K steps that stream-K assigns to this visit of a tile";
  let description = [{
    `tile-expand-stream-k` creates this op in a tile loop with the scheduler
    `stream_k`. Such a loop may visit a tile several times, in consecutive
    clusters, with ranges [`first`, `end`) that partition [0, `count`). `count`
    is defined on the host, and `coordinate` is the tile's last one.

    `block` is the index of this block, and `predecessor` that of the block
    whose range ends at `first`. If there is none, it is out of every view's
    bounds. The reference interpreter visits each tile once.

    ```mlir
    %first, %end, %block, %predecessor = tile.stream_k_range %steps at %j
    ```
  }];
  let arguments = (ins I32:$count, I32:$coordinate);
  let results = (outs I32:$first, I32:$end, I32:$block, I32:$predecessor);
  let assemblyFormat = "$count `at` $coordinate attr-dict";
}

#endif // TILECORE_DIALECT_SCHEDULEROPS_TD
