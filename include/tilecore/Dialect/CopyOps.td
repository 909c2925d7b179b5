//===- CopyOps.td - Asynchronous copies -----------------------------------===//

#ifndef TILECORE_DIALECT_COPYOPS_TD
#define TILECORE_DIALECT_COPYOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "tilecore/Dialect/Interfaces.td"
include "tilecore/Dialect/Types.td"

def Tile_TmaOperand : AnyTypeOf<[Tile_GlobalView, Tile_TensorMapType]>;

class Tile_CopyOp<string mnemonic> : Tile_Op<mnemonic, [Tile_MemoryAccess]> {
  let hasVerifier = 1;
}

def Tile_TmaLoadOp : Tile_CopyOp<"tma_load"> {
  let summary = "Starts a TMA copy from global to shared memory";
  let description = [{
    Fills `buffer` as `tile.load` would fill a tile. One thread of the role
    issues it, and its bytes count on `signal`: the acquired slot that holds
    the buffer, or a barrier. The boxes follow from the buffer's layout.

    Along the contiguous dimension, the origin must be a multiple of 16 bytes.
    `tile-align-views` repacks a view that is not aligned.

    With `multicast`, all blocks of the cluster run the op with the same origin.
    Each loads a partition of the tile and delivers it to all. With
    `multicast_pairs`, the even blocks do so among themselves, and so do the odd
    ones. With `pair`, the bytes count on the barrier of the even block of the
    pair that receives them; a ring that feeds paired MMAs does this
    automatically.

    A buffer with the `scales` layout is filled as `tile.load_scales` would fill
    a tile. One with the `spread` layout requires `align = 64`, and an origin that
    is a multiple of 64 bytes. A tf32 buffer is filled from an f32 view, with
    the rounding of `arith.truncf`.

    ```mlir
    tile.tma_load %a[%i, %k], %buffer signal %slot
        : !tile.view<?x?xbf16>, !tile.view<128x64xbf16, shared>, !tile.slot
    ```
  }];
  let arguments = (ins Arg<Tile_TmaOperand, "", [MemRead]>:$view,
      Variadic<I32>:$origin, Arg<Tile_SharedView, "", [MemWrite]>:$buffer,
      AnyTypeOf<[Tile_SlotType, Tile_BarrierType]>:$signal,
      UnitAttr:$multicast, UnitAttr:$multicast_pairs, UnitAttr:$pair);
  let extraClassDeclaration = [{
    /// Returns the number of multicast blocks in a cluster of size `cluster`.
    int64_t getPartitionCount(int64_t cluster) {
      return getMulticast() ? cluster : getMulticastPairs() ? (cluster + 1) / 2 : 1;
    }
  }];
  let assemblyFormat = [{
    $view `[` $origin `]` `,` $buffer `signal` $signal (`multicast` $multicast^)?
    (`multicast_pairs` $multicast_pairs^)? (`pair` $pair^)?
    attr-dict `:` type($view) `,` qualified(type($buffer)) `,` type($signal)
  }];
}

def Tile_TmaStoreOp : Tile_CopyOp<"tma_store"> {
  let summary = "Starts a TMA copy from shared to global memory";
  let description = [{
    Writes `buffer` as `tile.store` would write a tile. The origin is as for
    `tile.tma_load`, and must not be negative. The data is in global memory when
    the launch ends. `tile-insert-syncs` adds the fences and waits that the
    buffer requires.

    With `each_warp`, the rows are divided into equal partitions, and each warp
    of the role stores its own. Warps that wrote only their own partitions then
    need not wait for one another. With `add`, it updates f16, bf16, f32 or i32
    elements as a relaxed `tile.atomic add` does.

    ```mlir
    tile.tma_store %buffer, %c[%i, %j]
        : !tile.view<128x64xbf16, shared>, !tile.view<?x?xbf16, align = 16>
    ```
  }];
  let arguments = (ins Arg<Tile_SharedView, "", [MemRead]>:$buffer,
      Arg<Tile_TmaOperand, "", [MemWrite]>:$view, Variadic<I32>:$origin,
      UnitAttr:$each_warp, UnitAttr:$add);
  let assemblyFormat = [{
    $buffer `,` $view `[` $origin `]` (`each_warp` $each_warp^)? (`add` $add^)?
    attr-dict `:` qualified(type($buffer)) `,` type($view)
  }];
  let useCustomPropertiesEncoding = 1;
  let extraClassDeclaration = [{
    /// Returns how many of a role's `warps` warps each store a partition.
    int64_t getPartitionCount(int64_t warps) { return getEachWarp() ? warps : 1; }
    /// Returns true if TMA can store the buffer as `count` row partitions.
    bool canPartitionRows(int64_t count);
  }];
}

def Tile_AsyncCopyOp : Tile_CopyOp<"async_copy"> {
  let summary = "Starts a `cp.async` copy from global to shared memory";
  let description = [{
    Like `tile.tma_load`, but all threads of the role take part. It completes
    through `tile.publish ... after copies`, in a ring whose producer and
    consumer are the same role.

    ```mlir
    tile.async_copy %a[%i, %k], %buffer
        : !tile.view<?x?xbf16>, !tile.view<128x64xbf16, shared>
    ```
  }];
  let arguments = (ins Arg<Tile_GlobalView, "", [MemRead]>:$view,
      Variadic<I32>:$origin, Arg<Tile_SharedView, "", [MemWrite]>:$buffer);
  let assemblyFormat = [{
    $view `[` $origin `]` `,` $buffer attr-dict
    `:` qualified(type($view)) `,` qualified(type($buffer))
  }];
}

#endif // TILECORE_DIALECT_COPYOPS_TD
