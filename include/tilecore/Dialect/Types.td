//===- Types.td - Types of the tile dialect -------------------------------===//

#ifndef TILECORE_DIALECT_TYPES_TD
#define TILECORE_DIALECT_TYPES_TD

include "tilecore/Dialect/Attributes.td"

class Tile_Type<string name, string typeMnemonic>
    : TypeDef<Tile_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def Tile_ViewType : Tile_Type<"View", "view"> {
  let summary = "TileTensor view";
  let description = [{
    A view of memory: a shape, an element type, a space and a layout.

    A `global` view (the default) has rank 1 to 5, and its sizes may be dynamic.
    One dimension, by default the last, is `contiguous`; the strides of the
    others are known only at run time. `align = N` is the precondition that the
    address, those strides and the length of the contiguous dimension are
    multiples of N bytes, 16 or 64, and that the view is not empty.

    A `shared` or `tmem` view has rank 2, a static shape and a layout. Without a
    layout it has the one that TMA and the MMA instructions use.

    ```mlir
    !tile.view<?x?xbf16>
    !tile.view<?x4096xbf16, contiguous = 0, align = 16>
    !tile.view<128x64xbf16, shared>
    !tile.view<64x128xbf16, shared, contiguous = 0>
    !tile.view<8x8xf32, shared, #tile.layout<(8:9@offset), (8:1@offset)>>
    !tile.view<128x256xf32, tmem>
    ```
  }];
  let parameters = (ins
    ArrayRefParameter<"int64_t">:$shape,
    "::mlir::Type":$elementType,
    "::tilecore::MemorySpace":$space,
    "::tilecore::LayoutAttr":$layoutAttr,
    "unsigned":$contiguousDim,
    "int64_t":$alignment
  );
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr unsigned kMaxRank = 5;

    static ViewType getGlobal(::llvm::ArrayRef<int64_t> shape,
                              ::mlir::Type elementType, unsigned contiguousDim,
                              int64_t alignment = 1);
    /// Returns a view of shared or tensor memory with `layout`.
    static ViewType getLocal(::mlir::Type elementType, const Layout &layout,
                             MemorySpace space = MemorySpace::Shared);

    unsigned getRank() const { return getShape().size(); }
    bool isGlobal() const { return getSpace() == MemorySpace::Global; }
    bool isShared() const { return getSpace() == MemorySpace::Shared; }
    bool isTmem() const { return getSpace() == MemorySpace::Tmem; }
    const Layout &getLayout() const { return getLayoutAttr().getValue(); }
    int64_t getElementBytes() const;
    /// Returns true if TMA and 16-byte accesses can address this view.
    bool isAligned() const { return getAlignment() != 1; }
    /// Returns true if this buffer has the layout of block scales.
    bool hasScaleLayout() const;
    /// Returns the tile dimension that is contiguous in this view, if any.
    std::optional<unsigned> getContiguousTileDim() const;
    /// Returns the contiguous dimension, then the others from last to first.
    ::llvm::SmallVector<int64_t> getDimsInnermostFirst() const;
    /// Returns the alignment in bytes of shared memory, or TMEM columns.
    int64_t getBufferAlignment() const;
    /// Returns the size in the same unit, rounded up to the alignment.
    int64_t getBufferSize() const;
  }];
}

class Tile_ViewIn<string space, string name> : Type<
    And<[Tile_ViewType.predicate,
         CPred<"::llvm::cast<::tilecore::ViewType>($_self).is" # space # "()">]>,
    "view of " # name # " memory", "::tilecore::ViewType">;
def Tile_GlobalView : Tile_ViewIn<"Global", "global">;
def Tile_SharedView : Tile_ViewIn<"Shared", "shared">;
def Tile_TmemView : Tile_ViewIn<"Tmem", "tensor">;

def Tile_Tile : Type<CPred<"::tilecore::isTileType($_self)">,
    "tile (a tensor of rank 2 with a static shape of at most 2^18 elements)",
    "::mlir::RankedTensorType">;

def Tile_Index : AnyTypeOf<[I32, TensorOf<[I32]>]>;

def Tile_DescriptorType : Tile_Type<"Descriptor", "descriptor"> {
  let summary = "shared-memory descriptor";
  let description = [{
    An operand of wgmma or `tcgen05.mma` in shared memory. `k` is the dimension
    that is reduced: 1 for A and 0 for B. The major, the swizzle mode and
    the leading and stride offsets follow from the view's layout.

    ```mlir
    !tile.descriptor<!tile.view<128x64xbf16, shared>, k = 1>
    ```
  }];
  let parameters = (ins "::tilecore::ViewType":$view, "unsigned":$kDim);
  let assemblyFormat = "`<` qualified($view) `,` `k` `=` $kDim `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    SharedDescriptor getFields() const;
  }];
}

def Tile_PendingType : Tile_Type<"Pending", "pending"> {
  let summary = "pending accumulator";
  let description = [{
    Registers that wgmma may still be writing. Only `tile.wgmma`, `tile.await`
    and `scf.for` take one, and each value is used once.

    ```mlir
    !tile.pending<tensor<128x256xf32>>
    ```
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
  let genVerifyDecl = 1;
}

def Tile_SoftmaxType : Tile_Type<"Softmax", "softmax"> {
  let summary = "state of an online softmax";
  let description = [{
    The running maximum and sum of each row of scores, in base e or,
    with `base2`, in base 2. Only the softmax ops, `scf.for` and `scf.if` take it.

    ```mlir
    !tile.softmax<128>
    !tile.softmax<64, base2 = true>
    ```
  }];
  let parameters = (ins "int64_t":$rows,
                        DefaultValuedParameter<"bool", "false">:$base2);
  let assemblyFormat = "`<` $rows (`,` `base2` `=` $base2^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Returns a tile type with one f32 for each row.
    ::mlir::RankedTensorType getColumnType() const;
  }];
}

def Tile_RingType : Tile_Type<"Ring", "ring"> {
  let summary = "ring";
  let description = [{
    A queue of slots, each of which holds one buffer of every listed type.

    ```mlir
    !tile.ring<!tile.view<128x64xbf16, shared>, !tile.view<64x128xbf16, shared>>
    ```
  }];
  let parameters = (ins OptionalArrayRefParameter<"::mlir::Type">:$buffers);
  let assemblyFormat = "`<` (`>`) : ($buffers^ `>`)?";
  let genVerifyDecl = 1;
}

def Tile_SlotType : Tile_Type<"Slot", "slot"> {
  let summary = "slot of a ring";
  let description = [{
    Ownership of one slot, from `tile.acquire` to `tile.publish` or from
    `tile.wait` to `tile.release`.

    ```mlir
    !tile.slot
    ```
  }];
}

def Tile_BarrierType : Tile_Type<"Barrier", "barrier"> {
  let summary = "mbarrier";
  let description = [{
    An mbarrier in shared memory, from `tile.barrier_alloc`.

    ```mlir
    !tile.barrier
    ```
  }];
}

def Tile_TensorMapType : Tile_Type<"TensorMap", "tensor_map"> {
  let summary = "tensor map";
  let description = [{
    A `CUtensorMap` of a global view. `tile-outline-kernels` makes these.

    ```mlir
    !tile.tensor_map<!tile.view<?x?xbf16, align = 16>>
    ```
  }];
  let parameters = (ins "::tilecore::ViewType":$view);
  let assemblyFormat = "`<` qualified($view) `>`";
}

#endif // TILECORE_DIALECT_TYPES_TD
