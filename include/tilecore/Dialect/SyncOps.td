//===- SyncOps.td - Rings, barriers, fences and waits ---------------------===//

#ifndef TILECORE_DIALECT_SYNCOPS_TD
#define TILECORE_DIALECT_SYNCOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tilecore/Dialect/Types.td"

// These read and write, so that CSE and DCE move nothing across them.
class Tile_SyncOpBase<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic,
              !listconcat(traits, [MemoryEffects<[MemRead, MemWrite]>])>;

def Tile_RingOp : Tile_Op<"ring", [HasParent<"LaunchOp">]> {
  let summary = "Allocates a ring of buffers";
  let description = [{
    One role produces slots with `tile.acquire` and `tile.publish`. The same
    role or another consumes them in the same order with `tile.wait` and
    `tile.release`. The barriers and their counts are derived. `depth` is the
    stage count; without it, `tile-size-rings` picks the maximum that fits. A
    buffer keeps its contents from one use of its slot to the next, unless rings
    share it.

    A ring with `alias` has no memory and no depth of its own. Each of its
    buffers starts where the other ring's does, and the two use each slot
    alternately: this ring acquires it once the other has released it, and the
    other acquires it again once this one has released it.

    With the attribute `tile.overlap = n`, the two slots of an accumulator's
    ring share n columns of tensor memory. The consumer reads those first, and
    the producer can then acquire the other slot. With `tile.scale_slots = 2`,
    the slots alternate between two copies of their buffers in tensor memory,
    and `tile.wait` also waits for the MMAs that last read that copy.

    ```mlir
    %ring = tile.ring depth 4 : !tile.ring<!tile.view<128x64xbf16, shared>>
    %scores = tile.ring depth 2 : !tile.ring<!tile.view<128x128xf32, tmem>>
    %probabilities = tile.ring alias(%scores : !tile.ring<!tile.view<128x128xf32, tmem>>)
        : !tile.ring<!tile.view<128x128xbf16, tmem>>
    ```
  }];
  let arguments = (ins
      OptionalAttr<ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<64>]>>:$depth,
      Optional<Tile_RingType>:$alias);
  let results = (outs Res<Tile_RingType, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    (`depth` $depth^)? (`alias` `(` $alias^ `:` qualified(type($alias)) `)`)?
    attr-dict `:` qualified(type($result))
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::IntegerAttr":$depth), [{
      build($_builder, $_state, type, depth, ::mlir::Value());
    }]>
  ];
  let hasVerifier = 1;
}

class Tile_AcquireSlotOp<string mnemonic>
    : Tile_SyncOpBase<mnemonic, [InferTypeOpAdaptor]> {
  let arguments = (ins Tile_RingType:$ring);
  let results = (outs Tile_SlotType:$slot, Variadic<Tile_ViewType>:$buffers);
  let assemblyFormat = [{
    $ring attr-dict `:`
    custom<RingResults>(type($ring), type($slot), type($buffers))
  }];
  let hasVerifier = 1;
}

class Tile_ReleaseSlotOp<string mnemonic> : Tile_SyncOpBase<mnemonic> {
  let arguments = (ins Tile_SlotType:$slot,
      DefaultValuedAttr<Tile_Completion, "Completion::Threads">:$after);
  let assemblyFormat = "$slot (`after` $after^)? attr-dict";
  let hasVerifier = 1;
}

def Tile_AcquireOp : Tile_AcquireSlotOp<"acquire"> {
  let summary = "Waits until the next slot of a ring is free";
  let description = [{
    Returns the slot and its buffers. One `tile.publish` in the same block ends
    their use.

    ```mlir
    %ring = tile.ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    %slot, %buffer = tile.acquire %ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    tile.publish %slot after copies
    ```
  }];
}

def Tile_PublishOp : Tile_ReleaseSlotOp<"publish"> {
  let summary = "Producer commit: marks a slot as full";
  let description = [{
    The slot is full once the role's threads have reached this op (the default),
    once the asynchronous `copies` into it have completed, or once the `mma` ops
    that the role has started have finished. The op itself does not block.

    With the attribute `tile.retain`, the slot does not become full, and the
    next `tile.acquire` returns it again, with its contents.

    ```mlir
    %ring = tile.ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    %slot, %buffer = tile.acquire %ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    tile.publish %slot
    ```
  }];
}

def Tile_WaitOp : Tile_AcquireSlotOp<"wait"> {
  let summary = "Waits until the next slot of a ring is full";
  let description = [{
    Returns the slot and its buffers. One `tile.release` in the same block ends
    their use.

    ```mlir
    %ring = tile.ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    %slot, %buffer = tile.wait %ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    tile.release %slot after mma
    ```
  }];
}

def Tile_ReleaseOp : Tile_ReleaseSlotOp<"release"> {
  let summary = "Consumer release: marks a slot as free";
  let description = [{
    The slot is free once the role's threads have reached this op (the default),
    or once the `mma` ops that the role has started have finished.

    ```mlir
    %ring = tile.ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    %slot, %buffer = tile.wait %ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    tile.release %slot
    ```
  }];
}

def Tile_SkipSlotOp : Tile_SyncOpBase<"skip_slot"> {
  let summary = "Advances a ring's consumer past a slot of another replica";
  let description = [{
    Neither waits for the slot nor releases it. `tile-lower-tile-loops` creates
    it in a role with replicas.

    ```mlir
    %ring = tile.ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    tile.skip_slot %ring : !tile.ring<!tile.view<128x64xbf16, shared>>
    ```
  }];
  let arguments = (ins Tile_RingType:$ring);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

def Tile_SyncOp : Tile_SyncOpBase<"sync"> {
  let summary = "Waits for all threads of the role";
  let description = [{
    Orders their earlier loads and stores before their later ones.
    `tile-insert-syncs` adds those that a program needs.

    ```mlir
    tile.sync
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_TakeTurnOp : Tile_SyncOpBase<"take_turn"> {
  let summary = "Waits on the role's ordered barrier";
  let description = [{
    The role's warpgroups run the ops from here to the next `tile.pass_turn` one
    at a time, in cyclic order. Around MMA issues, this ping-pong schedule lets
    one warpgroup use the tensor cores while the others compute.

    ```mlir
    tile.take_turn
    tile.pass_turn
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_PassTurnOp : Tile_SyncOpBase<"pass_turn"> {
  let summary = "Arrives on the ordered barrier of the role's next warpgroup";
  let description = [{
    ```mlir
    tile.take_turn
    tile.pass_turn
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_FenceOp : Tile_SyncOpBase<"fence"> {
  let summary = "Orders a thread's accesses with an asynchronous engine's";
  let description = [{
    `async_proxy` goes between a thread's accesses to shared memory and those of
    TMA or an MMA. `before_sync` and `after_sync` surround a barrier that orders
    accesses to tensor memory.

    ```mlir
    tile.fence async_proxy
    ```
  }];
  let arguments = (ins Tile_FenceKind:$kind);
  let assemblyFormat = "$kind attr-dict";
}

class Tile_GroupWaitOp<string mnemonic> : Tile_SyncOpBase<mnemonic> {
  let arguments = (ins
      ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<64>]>:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Tile_TmaStoreWaitOp : Tile_GroupWaitOp<"tma_store_wait"> {
  let summary = "Waits until all but the latest TMA stores have read their buffers";
  let description = [{
    ```mlir
    tile.tma_store_wait pending 1
    ```
  }];
}

def Tile_WgmmaWaitOp : Tile_GroupWaitOp<"wgmma_wait"> {
  let summary = "Waits for all but the latest `tile.wgmma` ops";
  let description = [{
    ```mlir
    tile.wgmma_wait pending 1
    ```
  }];
}

def Tile_AsyncWaitOp : Tile_GroupWaitOp<"async_wait"> {
  let summary = "Waits for all but the thread's latest groups of `tile.async_copy`";
  let description = [{
    ```mlir
    tile.async_wait pending 2
    ```
  }];
}

def Tile_AsyncCommitOp : Tile_SyncOpBase<"async_commit"> {
  let summary = "Ends a group of `tile.async_copy`";
  let description = [{
    ```mlir
    tile.async_commit
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_BarrierAllocOp : Tile_Op<"barrier_alloc"> {
  let summary = "Allocates and initialises mbarriers";
  let description = [{
    Comes before the launch's roles and loops. A phase ends after `arrivals`
    arrivals and all the bytes that they expect. `count` and `offset` are as
    in `tile.alloc`.

    ```mlir
    %full = tile.barrier_alloc arrivals 1 {count = 4}
    ```
  }];
  let arguments = (ins
      ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<1048575>]>:$arrivals,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<64>]>,
                        "1">:$count,
      OptionalAttr<I64Attr>:$offset);
  let results = (outs Res<Tile_BarrierType, "", [MemAlloc]>:$result);
  let assemblyFormat = "`arrivals` $arrivals attr-dict";
  let hasVerifier = 1;
}

def Tile_BarrierWaitOp : Tile_SyncOpBase<"barrier_wait"> {
  let summary = "Waits for the phase with the given parity to end";
  let description = [{
    On a newly initialised barrier, a wait for parity 1 returns immediately.
    With `leader`, only the thread that issues the role's TMA and `tile.umma`
    ops waits.

    ```mlir
    tile.barrier_wait %barrier parity %parity
    ```
  }];
  let arguments = (ins Tile_BarrierType:$barrier, I32:$parity, UnitAttr:$leader);
  let assemblyFormat = "$barrier `parity` $parity (`leader` $leader^)? attr-dict";
}

def Tile_BarrierArriveOp : Tile_SyncOpBase<"barrier_arrive"> {
  let summary = "Arrives once for each warp of the role";
  let description = [{
    A solo role arrives once. With `cluster`, it arrives on this barrier in
    every block of the cluster, and with `pair` in the even block of its pair.
    Both order only the role's earlier reads, and what `tile.fence before_sync`
    has ordered. If threads write shared memory that a paired MMA reads,
    `tile-lower-rings` marks the program's arrivals and waits to order writes
    across the cluster too.

    ```mlir
    tile.barrier_arrive %barrier
    ```
  }];
  let arguments = (ins Tile_BarrierType:$barrier, UnitAttr:$cluster,
                       UnitAttr:$pair);
  let assemblyFormat =
      "$barrier (`cluster` $cluster^)? (`pair` $pair^)? attr-dict";
}

def Tile_UmmaCommitOp : Tile_SyncOpBase<"umma_commit"> {
  let summary = "Arrives once, when the role's `tile.umma` ops have finished";
  let description = [{
    With `cluster`, it arrives on this barrier in every block of the cluster.
    Where MMAs are paired, only the even block commits, to both of the pair.

    ```mlir
    tile.umma_commit %barrier
    ```
  }];
  let arguments = (ins Tile_BarrierType:$barrier, UnitAttr:$cluster);
  let assemblyFormat = "$barrier (`cluster` $cluster^)? attr-dict";
}

def Tile_TryCancelOp : Tile_SyncOpBase<"try_cancel"> {
  let summary = "Requests the cancellation of a cluster that has not started";
  let description = [{
    One thread of the role issues the request, in the cluster's first block. The
    response goes to every block of the cluster, where its 16 bytes count on
    `signal`. Once a response has named no block, the cluster must not issue
    another request.

    ```mlir
    tile.try_cancel %response signal %barrier : !tile.view<1x4xi32, shared>
    ```
  }];
  let arguments = (ins Tile_SharedView:$response, Tile_BarrierType:$signal);
  let assemblyFormat =
      "$response `signal` $signal attr-dict `:` qualified(type($response))";
  let hasVerifier = 1;
}

def Tile_CancelledBlockOp : Tile_SyncOpBase<"cancelled_block"> {
  let summary = "The first block of the cluster that was cancelled, or -1";
  let description = [{
    ```mlir
    %block = tile.cancelled_block %response : !tile.view<1x4xi32, shared>
    ```
  }];
  let arguments = (ins Tile_SharedView:$response);
  let results = (outs I32:$result);
  let assemblyFormat = "$response attr-dict `:` qualified(type($response))";
  let hasVerifier = 1;
}

def Tile_BarrierExpectOp : Tile_SyncOpBase<"barrier_expect"> {
  let summary = "Arrives once, and expects the bytes that TMA will deliver";
  let description = [{
    ```mlir
    tile.barrier_expect %barrier bytes 16384
    ```
  }];
  let arguments = (ins Tile_BarrierType:$barrier,
      ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1048575>]>:$bytes);
  let assemblyFormat = "$barrier `bytes` $bytes attr-dict";
}

#endif // TILECORE_DIALECT_SYNCOPS_TD
