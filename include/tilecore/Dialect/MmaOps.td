//===- MmaOps.td - Tensor core instructions -------------------------------===//

#ifndef TILECORE_DIALECT_MMAOPS_TD
#define TILECORE_DIALECT_MMAOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/ViewLikeInterface.td"
include "tilecore/Dialect/Interfaces.td"
include "tilecore/Dialect/Types.td"

def Tile_TiledMmaOp : Tile_Op<"tiled_mma",
    [Pure, Tile_MmaOpInterface, AllTypesMatch<["acc", "result"]>]> {
  let summary = "`tile.mma` as a grid of warps that repeat one instruction";
  let description = [{
    The operands are in registers. `atom` names the instruction: `wmma.gfx11`,
    `wmma.gfx12`, `mfma.16x16x16`, `mfma.32x32x8` or `mma.16x8x16` for 16 bits;
    `wmma.gfx11.b8`, `wmma.gfx12.b8`, `mfma.16x16x32`, `mma.16x8x32` or
    `mma.16x8x32.fp8` for 8; `mfma.16x16x8` or `mma.16x8x8` for tf32. `warps` is
    the grid along M and N. A lane holds the values of `group_size` k-steps
    contiguously, so that one vector load reads them all. With `swapped`, B is
    the instruction's first operand, and a lane gets vectors along a row of the
    result.

    `wmma.gfx11.permuted` and `wmma.gfx11.b8.permuted` are the same instructions
    with the rows of A and the columns of B assigned to other lanes, so that a
    lane's eight results are adjacent.

    These fix the operands' layouts, which `tile-assign-layouts` fills in.

    ```mlir
    %d = tile.tiled_mma %x, %y, %acc atom "wmma.gfx12" warps [2, 2] swapped
        : tensor<128x64xbf16>, tensor<64x128xbf16>, tensor<128x128xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc,
      StrAttr:$atom,
      ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>,
          DenseArrayStrictlyPositive<DenseI64ArrayAttr>]>:$warps,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<16>]>,
                        "1">:$group_size,
      UnitAttr:$swapped);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc `atom` $atom `warps` $warps (`group_size` $group_size^)?
    (`swapped` $swapped^)? attr-dict `:` type($a) `,` type($b) `,` type($acc)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MmaShape getShape();
    WarpTiling getTiling();
  }];
}

def Tile_DescriptorOp : Tile_Op<"descriptor", [Pure, ViewLikeOpInterface,
    TypesMatchWith<"the descriptor is of the view", "result", "view",
                   "::llvm::cast<DescriptorType>($_self).getView()">]> {
  let summary = "Makes a shared-memory descriptor from a view";
  let description = [{
    ```mlir
    %d = tile.descriptor %buffer
        : !tile.descriptor<!tile.view<128x64xbf16, shared>, k = 1>
    ```
  }];
  let arguments = (ins Tile_SharedView:$view);
  let results = (outs Tile_DescriptorType:$result);
  let assemblyFormat = "$view attr-dict `:` qualified(type($result))";
  let extraClassDeclaration = [{
    ::mlir::Value getViewSource() { return getView(); }
  }];
}

class Tile_HoldsTile<string pending, string tile> : TypesMatchWith<
    "the pending value holds the tile", pending, tile,
    "::llvm::cast<PendingType>($_self).getTile()">;

def Tile_PendingOp : Tile_Op<"pending", [Tile_HoldsTile<"result", "tile">,
    MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Converts a tile to a pending wgmma accumulator";
  let description = [{
    ```mlir
    %pending = tile.pending %zeros : !tile.pending<tensor<128x128xf32>>
    ```
  }];
  let arguments = (ins Tile_Tile:$tile);
  let results = (outs Tile_PendingType:$result);
  let assemblyFormat = "$tile attr-dict `:` qualified(type($result))";
}

def Tile_WgmmaOp : Tile_Op<"wgmma", [AllTypesMatch<["acc", "result"]>,
    Tile_MmaOpInterface, Tile_MemoryAccess, MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts `acc + a * b` on Hopper's tensor cores";
  let description = [{
    All warpgroups of the role take part, each for its own rows (or, if those
    are too few, columns). A is a descriptor or a tile. The operands are in use
    until `tile.await` returns, or a `tile.release ... after mma` takes effect.

    Only 16-bit operands can be MN-major. fp8 accumulates with about 14 bits of
    precision, so promote to another accumulator every 128 values of k.

    ```mlir
    %next = tile.wgmma %da, %db, %pending
        : !tile.descriptor<!tile.view<128x64xbf16, shared>, k = 1>,
          !tile.descriptor<!tile.view<64x128xbf16, shared>, k = 0>,
          !tile.pending<tensor<128x128xf32>>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_DescriptorType, Tile_Tile]>:$a,
                       Tile_DescriptorType:$b, Tile_PendingType:$acc);
  let results = (outs Tile_PendingType:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc attr-dict
    `:` type($a) `,` qualified(type($b)) `,` qualified(type($acc))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MmaShape getShape();
    MmaCompletion getCompletion() { return MmaCompletion::WaitGroup; }
    /// Returns the row of the MMA table that implements this op.
    const Atom &getTableRow();
    int64_t getInstructionK() { return getTableRow().getK(); }
  }];
}

def Tile_AwaitOp : Tile_Op<"await", [Tile_HoldsTile<"pending", "result">,
    MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits for the role's wgmma and returns an accumulator";
  let description = [{
    ```mlir
    %acc = tile.await %pending : !tile.pending<tensor<128x128xf32>>
    ```
  }];
  let arguments = (ins Tile_PendingType:$pending);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$pending attr-dict `:` qualified(type($pending))";
}

def Tile_UmmaOp : Tile_Op<"umma", [SameVariadicOperandSize,
    Tile_MmaOpInterface, Tile_MemoryAccess, MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts `tcgen05.mma` into an accumulator in tensor memory";
  let description = [{
    Sets `acc` to `a * b`, plus its old value if `accumulate` is true. A is a
    descriptor or a view of tensor memory. One thread of the role issues it, and
    it runs after that thread's earlier MMAs. It completes through
    `after mma` on a slot, or through `tile.umma_commit`.

    `instruction` may pick a narrower N than the accumulator has; by default it
    is derived from the operands.

    `scales` are A's and B's block scales, which `tile.copy_scales` has put in
    tensor memory: `f8E8M0FNU` for every 32 values of k, or with two fp4 operands
    that or `f8E4M3FN` for every 16. The operands are then K-major fp8 or fp4,
    as in `tile.mma`, and an fp4 operand of an fp8 one has the `spread` layout.

    With `pair` (`cta_group::2`), blocks 2i and 2i + 1 of the cluster run one
    MMA, which the even block issues. Each has its own 128 rows of A and of
    `acc`, its half of B's columns, and all of B's scales. Either all MMAs of a
    launch are paired or none is.

    ```mlir
    tile.umma %da, %db, %tmem accumulate %flag
        : !tile.descriptor<!tile.view<128x64xbf16, shared>, k = 1>,
          !tile.descriptor<!tile.view<64x128xbf16, shared>, k = 0>,
          !tile.view<128x128xf32, tmem>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_DescriptorType, Tile_TmemView]>:$a,
      Tile_DescriptorType:$b, Tile_TmemView:$acc, I1:$accumulate,
      Optional<Tile_TmemView>:$a_scale, Optional<Tile_TmemView>:$b_scale,
      UnitAttr:$pair, OptionalAttr<Tile_InstrDescAttr>:$instruction);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$a, "::mlir::Value":$b, "::mlir::Value":$acc,
                   "::mlir::Value":$accumulate, "InstrDescAttr":$instruction), [{
      build($_builder, $_state, a, b, acc, accumulate, ::mlir::Value(),
            ::mlir::Value(), false, instruction);
    }]>
  ];
  let assemblyFormat = [{
    $a `,` $b `,` $acc `accumulate` $accumulate
    (`scales` `(` $a_scale^ `,` $b_scale `:` qualified(type($a_scale)) `,`
     qualified(type($b_scale)) `)`)?
    (`pair` $pair^)? (`instruction` $instruction^)?
    attr-dict `:` type($a) `,` qualified(type($b)) `,` qualified(type($acc))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    MmaShape getShape();
    MmaCompletion getCompletion() { return MmaCompletion::Mbarrier; }
    ::mlir::Value getScale(unsigned index) {
      return index == 0 ? getAScale() : getBScale();
    }
    /// Returns the row of the MMA table that implements this op.
    const Atom &getTableRow();
    int64_t getInstructionK() { return getTableRow().getK(); }
    /// Returns `instruction`, or else the widest that the operands allow.
    InstrDescAttr getEffectiveInstruction();
  }];
}

#endif // TILECORE_DIALECT_MMAOPS_TD
