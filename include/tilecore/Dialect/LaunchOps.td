//===- LaunchOps.td - Launches, tile loops and roles ----------------------===//

#ifndef TILECORE_DIALECT_LAUNCHOPS_TD
#define TILECORE_DIALECT_LAUNCHOPS_TD

include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/ViewLikeInterface.td"
include "tilecore/Dialect/Types.td"

class Tile_RegionOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits,
              [RecursiveMemoryEffects, SingleBlock, NoTerminator])> {
  let regions = (region SizedRegion<1>:$region);
  let hasVerifier = 1;
}

def Tile_LaunchOp : Tile_RegionOp<"launch", [NoRegionArguments]> {
  let summary = "Runs its body on the GPU";
  let description = [{
    Every block runs the body, which can use the host's views and scalars.
    Launches run in order. Without `blocks`, the body's `tile.for_tiles` decides
    how many blocks there are, and with neither there is one cluster.

    ```mlir
    tile.launch schedule <warps = 4> {
      tile.for_tiles (%i, %j) to (%m, %n) step [128, 128] {
        %x = tile.load %a[%i, %j] : !tile.view<?x?xf32> -> tensor<128x128xf32>
        tile.store %x, %c[%i, %j] : tensor<128x128xf32>, !tile.view<?x?xf32>
      }
    }
    ```
  }];
  let arguments = (ins Optional<I32>:$blocks,
                       OptionalAttr<Tile_ScheduleAttr>:$schedule);
  let assemblyFormat = [{
    (`blocks` $blocks^)? (`schedule` $schedule^)? attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    /// Returns the schedule, or one with no field set.
    ScheduleAttr getScheduleOrEmpty();
    int64_t getClusterSize();
    bool isPersistent();
    bool usesLaunchControl();
  }];
}

def Tile_ForTilesOp : Tile_RegionOp<"for_tiles"> {
  let summary = "Distributes the tiles of a problem over the blocks";
  let description = [{
    Runs the body once for each multiple of `steps` below `bounds`, in some
    block and in an unspecified order, so iterations must be independent. The
    attribute `tile.scheduler` selects how blocks get their tiles. Each role has
    its own copy of the loop, with the same bounds and steps, and all copies
    visit the same tiles in the same order.

    The bounds are host-computable, or are computed from scalars that
    `tile.gather` reads from device memory. The latter needs the persistent
    scheduler, which is then the default.

    The blocks of a cluster take adjacent tiles along the last dimension but
    one. For a tile past the bound, the body's stores to global memory are
    dropped.

    ```mlir
    tile.for_tiles (%i, %j) to (%m, %n) step [128, 256] {
    }
    ```
  }];
  let arguments = (ins Variadic<I32>:$bounds, DenseI64ArrayAttr:$steps);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// Creates the op with an empty body and moves the builder into it.
    static ForTilesOp createAndEnter(::mlir::OpBuilder &builder,
                                     ::mlir::Location location,
                                     ::mlir::ValueRange bounds,
                                     ::llvm::ArrayRef<int64_t> steps);
    ::mlir::Block::BlockArgListType getOrigin() {
      return getBody()->getArguments();
    }
  }];
}

def Tile_RolesOp : Tile_RegionOp<"roles",
    [NoRegionArguments, ParentOneOf<["LaunchOp", "::mlir::func::FuncOp"]>]> {
  let summary = "Warp specialization: runs a separate program on each group of warps";
  let description = [{
    Holds only `tile.role` ops, which run at the same time and take the block's
    warps in order. It is the last op of its launch, and only scalars, views,
    rings and barriers are made before it. Roles communicate through rings or
    barriers.

    ```mlir
    tile.roles {
      tile.role "compute" warps 8 registers 232 {
      }
      tile.role "load" warps 4 registers 40 solo {
      }
    }
    ```
  }];
  let assemblyFormat = "attr-dict-with-keyword $region";
}

// A role occupies its warps and releases registers even if its body is
// empty, so it is never dead.
def Tile_RoleOp : Tile_RegionOp<"role",
    [NoRegionArguments, HasParent<"RolesOp">, MemoryEffects<[MemWrite]>]> {
  let summary = "The program of one group of warps";
  let description = [{
    In a `solo` role only one elected thread runs, so it holds no tiles.
    `registers` is the budget of each thread; if one role has it, all must, and
    each must consist of whole warpgroups.

    With the attribute `tile.replicas = n`, the role has n copies of `warps`
    warps, which take the tiles of its `tile.for_tiles` in rotation. Each copy
    has its own `tile.alloc` buffers, and waits for a tile's ring slots inside
    an ordered section. Such a role consumes rings, and fills none.

    ```mlir
    tile.roles {
      tile.role "compute" warps 4 {
      }
      tile.role "mma" warps 1 solo {
      }
    }
    ```
  }];
  let arguments = (ins StrAttr:$name,
      ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<32>]>:$warps,
      OptionalAttr<I64Attr>:$registers, UnitAttr:$solo);
  let assemblyFormat = [{
    $name `warps` $warps (`registers` $registers^)? (`solo` $solo^)?
    attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    int64_t getFirstWarp();
  }];
}

def Tile_IdOp : Tile_Op<"id", [Pure]> {
  let summary = "The index of the current block, warp or lane";
  let description = [{
    Programs use `block`, `block_count` and `cluster_rank`. `slice` appears
    between `tile-slice-rows` and `tile-interleave-slices`, `replica` (within
    the role) once tile loops have been lowered, and `lane` and `warp` (within
    the block) once tiles have been distributed to threads.

    ```mlir
    %block = tile.id block
    ```
  }];
  let arguments = (ins Tile_IdKind:$kind);
  let results = (outs I32:$result);
  let assemblyFormat = "$kind attr-dict";
}

def Tile_MultiprocessorCountOp : Tile_Op<"multiprocessor_count", [Pure]> {
  let summary = "The number of multiprocessors of the device that runs the call";
  let description = [{
    Runs on the host. On RDNA it counts workgroup processors. The simulator and
    the interpreter return `nominal`.

    ```mlir
    %count = tile.multiprocessor_count nominal 132
    ```
  }];
  let arguments = (ins
      ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<65536>]>:$nominal);
  let results = (outs I32:$result);
  let assemblyFormat = "`nominal` $nominal attr-dict";
}

def Tile_ShuffleOp : Tile_Op<"shuffle", [AllTypesMatch<["value", "result"]>,
    MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Reads a value from lane `lane ^ mask`";
  let description = [{
    Appears once tiles have been distributed to threads.

    ```mlir
    %other = tile.shuffle %value xor 16
    ```
  }];
  let arguments = (ins I32:$value, I64Attr:$mask);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `xor` $mask attr-dict";
}

def Tile_AnyOp : Tile_Op<"any", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Whether any value that the warp holds is true";
  let description = [{
    `value` is a tile or each thread's scalar. Warps can get different results,
    so until barriers have been inserted the result, or its negation by
    `arith.xori`, may only be asserted or guard a branch of assertions.

    ```mlir
    %any = tile.any %differs : i1
    ```
  }];
  let arguments = (ins AnyTypeOf<[I1, TensorOf<[I1]>]>:$value);
  let results = (outs I1:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Tile_TensorMapOp : Tile_Op<"tensor_map", [Pure, ViewLikeOpInterface,
    TypesMatchWith<"the map is of the view", "result", "view",
                   "::llvm::cast<TensorMapType>($_self).getView()">]> {
  let summary = "Encodes a tensor map on the host";
  let description = [{
    `box` has a size for each dimension of the view. `packing` says how the
    buffer's layout rearranges the view's bytes, if it does; with `tf32`, loads
    round f32 elements to that type, and with `float`, stores can add floats.

    ```mlir
    %map = tile.tensor_map %a box [128, 64] swizzle 128
        : !tile.tensor_map<!tile.view<?x?xbf16, align = 16>>
    ```
  }];
  let arguments = (ins Tile_GlobalView:$view, DenseI64ArrayAttr:$box,
                       I64Attr:$swizzle, DefaultValuedAttr<Tile_Packing, "Packing::None">:$packing);
  let results = (outs Tile_TensorMapType:$result);
  let assemblyFormat = [{
    $view `box` $box `swizzle` $swizzle (`packing` $packing^)? attr-dict
    `:` qualified(type($result))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Value getViewSource() { return getView(); }
  }];
}

def Tile_CallOp : Tile_Op<"call", [AttrSizedOperandSegments]> {
  let summary = "Launches an outlined kernel";
  let description = [{
    `tile-outline-kernels` replaces each `tile.launch` with this op. `needs`
    holds the kernel's resource requirements, and `written` lists the views that
    the kernel writes.

    ```mlir
    tile.call @kernels::@fill
        #tile.kernel<warps = 4, cluster = 1, shared_bytes = 0, tmem_columns = 0>
        blocks %blocks (%address, %n : i64, i32) writes(%c : !tile.view<?xf32>)
    ```
  }];
  let arguments = (ins SymbolRefAttr:$kernel, Tile_KernelAttr:$needs,
      UnitAttr:$persistent, I32:$blocks, Variadic<AnyType>:$parameters,
      Variadic<Tile_GlobalView>:$written);
  let assemblyFormat = [{
    $kernel $needs (`persistent` $persistent^)? `blocks` $blocks
    `(` ($parameters^ `:` type($parameters))? `)`
    (`writes` `(` $written^ `:` type($written) `)`)? attr-dict
  }];
}

#endif // TILECORE_DIALECT_LAUNCHOPS_TD
