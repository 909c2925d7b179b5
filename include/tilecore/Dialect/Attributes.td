//===- Attributes.td - Attributes of the tile dialect ---------------------===//

#ifndef TILECORE_DIALECT_ATTRIBUTES_TD
#define TILECORE_DIALECT_ATTRIBUTES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/TensorEncoding.td"
include "tilecore/Dialect/TileDialect.td"

class Tile_Attr<string name, string attrMnemonic, list<Trait> traits = []>
    : AttrDef<Tile_Dialect, name, traits> {
  let mnemonic = attrMnemonic;
}

class Tile_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::tilecore";
}

def Tile_MemorySpace : Tile_Enum<"MemorySpace", "memory space", [
  I32EnumAttrCase<"Global", 0, "global">,
  I32EnumAttrCase<"Shared", 1, "shared">,
  I32EnumAttrCase<"Tmem", 2, "tmem">,
]>;

def Tile_ReduceKind : Tile_Enum<"ReduceKind", "reduction", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Max", 1, "max">,
  I32EnumAttrCase<"Min", 2, "min">,
  I32EnumAttrCase<"MaxNumber", 3, "max_number">,
]>;

def Tile_AtomicKind : Tile_Enum<"AtomicKind", "atomic update", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Min", 1, "min">,
  I32EnumAttrCase<"Max", 2, "max">,
  I32EnumAttrCase<"UMin", 3, "umin">,
  I32EnumAttrCase<"UMax", 4, "umax">,
  I32EnumAttrCase<"And", 5, "and">,
  I32EnumAttrCase<"Or", 6, "or">,
  I32EnumAttrCase<"Xor", 7, "xor">,
  I32EnumAttrCase<"Exchange", 8, "exchange">,
  I32EnumAttrCase<"CompareExchange", 9, "compare_exchange">,
]>;

def Tile_MemoryOrder : Tile_Enum<"MemoryOrder", "memory order", [
  I32EnumAttrCase<"Relaxed", 0, "relaxed">,
  I32EnumAttrCase<"Acquire", 1, "acquire">,
  I32EnumAttrCase<"Release", 2, "release">,
  I32EnumAttrCase<"AcquireRelease", 3, "acq_rel">,
]>;

def Tile_MemoryScope : Tile_Enum<"MemoryScope", "memory scope", [
  I32EnumAttrCase<"Block", 0, "block">,
  I32EnumAttrCase<"Device", 1, "device">,
  I32EnumAttrCase<"System", 2, "system">,
]>;

def Tile_Completion : Tile_Enum<"Completion", "completion mechanism", [
  I32EnumAttrCase<"Threads", 0, "threads">,
  I32EnumAttrCase<"Copies", 1, "copies">,
  I32EnumAttrCase<"Mma", 2, "mma">,
]>;

def Tile_FenceKind : Tile_Enum<"FenceKind", "fence", [
  I32EnumAttrCase<"AsyncProxy", 0, "async_proxy">,
  I32EnumAttrCase<"BeforeSync", 1, "before_sync">,
  I32EnumAttrCase<"AfterSync", 2, "after_sync">,
]>;

def Tile_IdKind : Tile_Enum<"IdKind", "index", [
  I32EnumAttrCase<"Lane", 0, "lane">,
  I32EnumAttrCase<"Warp", 1, "warp">,
  I32EnumAttrCase<"Block", 2, "block">,
  I32EnumAttrCase<"BlockCount", 3, "block_count">,
  I32EnumAttrCase<"ClusterRank", 4, "cluster_rank">,
  I32EnumAttrCase<"Replica", 5, "replica">,
  I32EnumAttrCase<"Slice", 6, "slice">,
]>;

def Tile_Packing : Tile_Enum<"Packing", "element packing", [
  I32EnumAttrCase<"None", 0, "none">,
  I32EnumAttrCase<"ScaleAtoms", 1, "scale_atoms">,
  I32EnumAttrCase<"SpreadFp4", 2, "spread_fp4">,
  I32EnumAttrCase<"Tf32", 3, "tf32">,
  I32EnumAttrCase<"Float", 4, "float">,
]>;

def Tile_WarpPartition : Tile_Enum<"WarpPartition", "warp partition", [
  I32EnumAttrCase<"Auto", 0, "auto">,
  I32EnumAttrCase<"Grid", 1, "grid">,
  I32EnumAttrCase<"Rows", 2, "rows">,
]>;

def Tile_TransferEngine : Tile_Enum<"TransferEngine", "transfer engine", [
  I32EnumAttrCase<"Auto", 0, "auto">,
  I32EnumAttrCase<"Threads", 1, "threads">,
  I32EnumAttrCase<"TmaPerWarp", 2, "tma_per_warp">,
]>;

def Tile_SchedulerKind : Tile_Enum<"SchedulerKind", "tile scheduler", [
  I32EnumAttrCase<"Static", 0, "static">,
  I32EnumAttrCase<"Persistent", 1, "persistent">,
  I32EnumAttrCase<"LaunchControl", 2, "launch_control">,
  I32EnumAttrCase<"StreamK", 3, "stream_k">,
]>;

def Tile_LayoutAttr : Tile_Attr<"Layout", "layout",
    [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let summary = "A map from the elements of a tile to hardware positions";
  let description = [{
    Lists the modes `size:stride@axis` of the row and of the column, least
    significant first. The axes are `reg`, `lane` and `warp` for registers,
    `offset` for shared memory, and `tmem_lane` and `tmem_column` for tensor
    memory. `replicas` are lanes and warps that hold copies. `swizzle` is the
    width in bytes of a shared-memory swizzle mode.

    `accumulator<...>` is short for Modular's `RegisterAccumulatorLayout`.
    `scales<...>` and `tmem_scales<...>` are the layouts of block scales in
    shared and in tensor memory. `spread<...>` is padded fp4, with k along
    the columns, that `tile.umma` multiplies by fp8.

    ```mlir
    #tile.layout<(8:4@lane, 2:2@reg, 4:1@warp), (2:1@reg, 4:1@lane, 22:4@reg)>
    #tile.layout<(128:64@offset), (64:1@offset), swizzle = 128>
    #tile.layout<accumulator<mma = 64x128, tiles = 2x1, threads = 128>>
    #tile.layout<scales<128x4>>
    ```
  }];
  let parameters = (ins AttrParameter<"::tilecore::Layout", "",
                                      "const ::tilecore::Layout &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Tile_ScheduleAttr : Tile_Attr<"Schedule", "schedule"> {
  let summary = "The schedule of a launch";
  let description = [{
    `tile-choose-schedule` fills in the fields that are omitted.

    | Field | Meaning |
    |---|---|
    | `warps` | The warps of the compute role, which hold the tiles. Other roles are additional. |
    | `stages` | The stage count of the operand rings. Default: the largest that fits. |
    | `cluster` | The blocks that take adjacent tiles along the rows and share loads by multicast. |
    | `group` | The rasterization group: rows of tiles that are traversed together, for L2 locality. |
    | `persistent` | Whether the resident blocks loop over all the tiles. |
    | `launch_control` | Whether those get each tile by cancelling a cluster that has not started. |
    | `pair` | Whether a CTA pair runs each MMA together, with half of B in each block. |
    | `replicas` | Copies of the compute role, each with `warps` warps, that take a block's tiles in rotation. 2 gives a ping-pong GEMM. |
    | `slices` | Copies of the compute role, each with `warps` warps, that divide the rows of each tile and have their own MMAs. 2 gives FlashAttention-4's schedule. |
    | `partition` | `rows` gives each warp whole rows of the accumulators, and `grid` a rectangle. |
    | `dependent_launch` | `false` keeps the next launch from starting before this one has ended. |
    | `roles` | A `#tile.role` for each role whose size is given. |

    ```mlir
    #tile.schedule<warps = 4, stages = 4, cluster = 2, replicas = 2>
    ```
  }];
  let parameters = (ins
    OptionalParameter<"int64_t">:$warps,
    OptionalParameter<"int64_t">:$stages,
    OptionalParameter<"int64_t">:$cluster,
    OptionalParameter<"int64_t">:$group,
    OptionalParameter<"::mlir::BoolAttr">:$persistent,
    OptionalParameter<"::mlir::BoolAttr">:$launch_control,
    OptionalParameter<"::mlir::BoolAttr">:$pair,
    OptionalParameter<"int64_t">:$replicas,
    OptionalParameter<"int64_t">:$slices,
    DefaultValuedParameter<"WarpPartition", "WarpPartition::Auto">:$partition,
    OptionalParameter<"::mlir::BoolAttr">:$dependent_launch,
    OptionalParameter<"::mlir::ArrayAttr">:$roles
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Tile_RoleAttr : Tile_Attr<"Role", "role"> {
  let summary = "An entry in a schedule's table of roles";
  let description = [{
    The warps of the role `role_name`, and the register budget of each of its
    threads. The compute role has the schedule's `warps`.

    ```mlir
    #tile.role<role_name = "load", warps = 4, registers = 40>
    ```
  }];
  let parameters = (ins
    "::mlir::StringAttr":$role_name,
    OptionalParameter<"int64_t">:$warps,
    OptionalParameter<"int64_t">:$registers
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Tile_OpScheduleAttr : Tile_Attr<"OpSchedule", "op_schedule"> {
  let summary = "The schedule of a load, an MMA or a store";
  let description = [{
    The value of an op's `tile.schedule` attribute. It changes the speed and not
    the result. `tile-choose-schedule` fills in the fields that are omitted.

    | Field | Ops | Meaning |
    |---|---|---|
    | `role` | all | The role that executes the op. `"compute"` is the one that holds the tiles. |
    | `stage` | loads, MMAs | In a loop, -n issues a load n iterations early, and 1 issues an MMA one iteration late. |
    | `order` | MMAs | A late MMA is issued after the last MMA of stage 0 with a lower `order`. |
    | `ordered` | MMAs | Whether warpgroups issue the MMA in rotation, in an ordered section. |
    | `engine` | loads, stores | `threads` accesses the view in place and without TMA. With `tma_per_warp`, each warp stores its own rows. |
    | `subtile` | stores | The columns that pass through shared memory at a time. |

    ```mlir
    #tile.op_schedule<role = "mma", stage = 1, order = 1>
    ```
  }];
  let parameters = (ins
    OptionalParameter<"::mlir::StringAttr">:$role,
    OptionalParameter<"std::optional<int64_t>">:$stage,
    OptionalParameter<"std::optional<int64_t>">:$order,
    OptionalParameter<"::mlir::BoolAttr">:$ordered,
    DefaultValuedParameter<"TransferEngine", "TransferEngine::Auto">:$engine,
    OptionalParameter<"int64_t">:$subtile
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Tile_SchedulerAttr : Tile_Attr<"Scheduler", "scheduler"> {
  let summary = "How a tile loop assigns its tiles to blocks";
  let description = [{
    The value of the `tile.scheduler` attribute of `tile.for_tiles`. Without it,
    the launch's schedule decides.

    | Kind | Grid | Next tile of a block |
    |---|---|---|
    | `static` | a block for each tile | none |
    | `persistent` | the resident blocks | one wave further on |
    | `launch_control` | a block for each tile | that of a cluster which it cancels |
    | `stream_k` | a block for each multiprocessor | one wave further on, and then an equal share of the remaining K steps |

    ```mlir
    #tile.scheduler<persistent>
    ```
  }];
  let parameters = (ins "SchedulerKind":$kind);
  let assemblyFormat = "`<` $kind `>`";
}

def Tile_KernelAttr : Tile_Attr<"Kernel", "kernel"> {
  let summary = "The per-block resource requirements of an outlined kernel";
  let description = [{
    `tile-allocate` puts it on each launch.

    ```mlir
    #tile.kernel<warps = 4, cluster = 1, shared_bytes = 0, tmem_columns = 0>
    ```
  }];
  let parameters = (ins
    "int64_t":$warps,
    "int64_t":$cluster,
    "int64_t":$shared_bytes,
    "int64_t":$tmem_columns
  );
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_InstrDescAttr : Tile_Attr<"InstrDesc", "instr_desc"> {
  let summary = "The instruction descriptor of `tcgen05.mma`";
  let description = [{
    The shape, operand types and majors of each instruction of a `tile.umma`.
    `b_type` is given only if it is not `type`, and `scale_type` only with block
    scales. A CTA pair has an `m` of 256.

    ```mlir
    #tile.instr_desc<m = 128, n = 256, type = bf16, a_k_major = true, b_k_major = false>
    ```
  }];
  let parameters = (ins
    "int64_t":$m,
    "int64_t":$n,
    "::mlir::Type":$type,
    "bool":$a_k_major,
    "bool":$b_k_major,
    OptionalParameter<"::mlir::Type">:$b_type,
    OptionalParameter<"::mlir::Type">:$scale_type
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    UmmaInstruction getFields() const;
    uint32_t encode() const { return getFields().encode(); }
  }];
}

#endif // TILECORE_DIALECT_ATTRIBUTES_TD
