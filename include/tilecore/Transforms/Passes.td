//===- Passes.td - From launches to scheduled kernels ---------------------===//

#ifndef TILECORE_TRANSFORMS_PASSES_TD
#define TILECORE_TRANSFORMS_PASSES_TD

include "tilecore/Dialect/PassBase.td"

def SetTarget : Tile_Pass<"tile-set-target"> {
  let summary = "Sets the GPU that the other passes compile for";
  let description = [{
    Sets `tile.target` on the module. Without the option, the module must
    already have that attribute.
  }];
  let options = [Option<"target", "target", "std::string", "", "The target">];
}

def PlanWorkspace : Tile_Pass<"tile-plan-workspace"> {
  let summary = "Shares memory between temporaries with disjoint lifetimes";
  let description = [{
    Such host allocations become views of one buffer, sized for the largest.
  }];
}

def ExpandSoftmax : Tile_Pass<"tile-expand-softmax"> {
  let summary = "Turns the online softmax ops into reductions and arithmetic";
  let description = [{
    Each state becomes two columns: the row maxima, and the row sums of the
    unnormalized probabilities.
  }];
}

def ExpandSort : Tile_Pass<"tile-expand-sort"> {
  let summary = "Turns `tile.sort` into a bitonic network of `tile.butterfly` ops";
  let description = [{
    The sorted dimension is padded to a power of two.
  }];
}

def PadMmas : Tile_Pass<"tile-pad-mmas"> {
  let summary = "Pads each `tile.mma` to a shape that the target's instructions cover";
  let description = [{
    Operands are extended with zeros, and the result is cut back to its shape.
    Loads and accumulation loops take the padded shape where they can, so that
    they are pipelined as usual.
  }];
}

def EnforceLimits : Tile_Pass<"tile-enforce-limits"> {
  let summary = "Rejects programs that would not compile or run in bounded time";
  let description = [{
    Checks the documented limits on nesting depth, dependence chain length,
    launch size and tile count. A loop whose step may be non-positive gets a host
    assertion if its range is host-computable; otherwise it runs zero iterations
    for such a step.
  }];
  let dependentDialects = [
    "::tilecore::TileDialect", "::mlir::cf::ControlFlowDialect",
  ];
}

def LegalizeMma : Tile_Pass<"tile-legalize-mma"> {
  let summary = "Rewrites `tile.mma` ops to formats that the target supports";
  let description = [{
    Unsupported operands are dequantized to 16 bits in registers, and scaled there
    if that type represents the scaled values. The remaining scales are applied to
    partial accumulators in f32 (two-level accumulation). fp8 uses two-level
    accumulation too if the target accumulates it with reduced precision. Packed
    block scales are unpacked unless the MMA applies them.
  }];
  let options = [
    Option<"fastAccumulation", "fast-accumulation", "bool", "false",
           "Accumulate fp8 in the tensor cores even if they have reduced precision">,
  ];
}

def Check : Tile_Pass<"tile-check"> {
  let summary = "Checks the rules that span ops or depend on the target";
  let description = [{
    Accepts the tile level, the scheduled level or a mix, and does not modify the
    IR. Later passes rely on these rules. For example, a launch must access an array
    that it writes through at most one host-selected view.
  }];
}

def AlignViews : Tile_Pass<"tile-align-views"> {
  let summary = "Provides launches with aligned views where that is profitable";
  let description = [{
    Views that are copied to shared memory are repacked if they are unaligned at
    run time. For the other views the launch gets two variants, and the host selects
    the aligned one when possible.
  }];
  let options = [
    ListOption<"aligned", "aligned", "unsigned",
               "Indices of the arrays that are aligned in every call, counting arguments and then results">,
  ];
}

def ChooseSchedule : Tile_Pass<"tile-choose-schedule"> {
  let summary = "Fills in the schedule fields that a program omits";
  let description = [{
    Holds the scheduling heuristics, and changes only attributes. It runs once
    for each `scope`, on the IR that shows the cost of that scope's decisions.

    | Scope | Runs before | Chooses |
    |---|---|---|
    | `launch` | `tile-check` | warps, partition, slices, cluster, rasterization group, scheduler |
    | `ops` | `tile-stage-stores` | stages of MMAs, ordered sections, engines and roles of stores |
    | `roles` | `tile-assign-roles` | roles, their warps and registers, prefetched loads |

    The other options apply to launches that have an MMA and no `tile.roles`.
  }];
  let options = [
    Option<"scope", "scope", "std::string", "\"launch\"",
           "The decisions to make: launch, ops or roles">,
    Option<"warps", "warps", "int64_t", "0", "The warps of the compute role">,
    Option<"stages", "stages", "int64_t", "0", "The stage count of operand rings">,
    Option<"cluster", "cluster", "int64_t", "0", "The blocks in a cluster">,
    Option<"group", "group", "int64_t", "0", "The rows of tiles in a rasterization group">,
    Option<"pair", "pair", "std::string", "",
           "Whether a CTA pair shares each MMA: true or false">,
    Option<"launchControl", "launch-control", "std::string", "",
           "Whether blocks get tiles by cluster launch control: true or false">,
    Option<"replicas", "replicas", "int64_t", "0", "The copies of the compute role">,
    Option<"slices", "slices", "int64_t", "0", "The slices of each tile's rows">,
    Option<"scheduler", "scheduler", "std::string", "",
           "The tile scheduler: static, persistent, launch_control or stream_k">,
  ];
}

def MergeIterations : Tile_Pass<"tile-merge-iterations"> {
  let summary = "Lengthens a short K step to a cache line";
  let description = [{
    With TMA, applies to a loop that only loads consecutive slices along K and
    accumulates their products, if a step has under 128 bytes. The host selects
    the launch with merged iterations if their number divides the trip count, and
    the original launch otherwise. A launch that sets `stages` is unchanged.
  }];
}

def ExpandStreamK : Tile_Pass<"tile-expand-stream-k"> {
  let summary = "Lets several blocks share the K loop of a tile";
  let description = [{
    Applies to tile loops with the scheduler `stream_k`. The K loop runs the
    steps that `tile.stream_k_range` gives. A block adds the partial accumulators
    of its predecessor, and then passes the sum on through workspace or runs the
    epilogue. A launch before it clears the flags that order the blocks.
  }];
}

def StageOperands : Tile_Pass<"tile-stage-operands"> {
  let summary = "Stages the loads that feed `tile.mma` in ring buffers";
  let description = [{
    Uses the target's copy engine, and multicasts the loads that the blocks of a
    cluster have in common. The program stays sequential: each slot is consumed
    immediately after it is produced. A loop's auxiliary loads, such as scales, use
    TMA too. Threads rearrange plain block scales into atoms.
  }];
}

def SelectMma : Tile_Pass<"tile-select-mma"> {
  let summary = "Turns `tile.mma` into the target's instructions";
  let description = [{
    Produces `tile.tiled_mma`, `tile.wgmma` or `tile.umma`. An accumulator that a
    loop only adds to stays pending, or in tensor memory, until the loop ends.
  }];
}

def PairMmas : Tile_Pass<"tile-pair-mmas"> {
  let summary = "Executes each `tile.umma` on a CTA pair";
  let description = [{
    Each block then loads and holds half of B. This is the default in an even
    cluster, if TMA loads B, and A unless that is in tensor memory, for all MMAs.
  }];
}

def StageStores : Tile_Pass<"tile-stage-stores"> {
  let summary = "Stages the stores of MMA results in shared memory";
  let description = [{
    On targets with TMA, computes each stored tile in epilogue subtiles, which
    alternate between two buffers and are written by TMA or by coalesced stores.
  }];
}

def SliceRows : Tile_Pass<"tile-slice-rows"> {
  let summary = "Restricts a launch with `slices` to one slice of its rows";
  let description = [{
    Divides the rows of each MMA, and of the tiles that correspond to them, by
    the schedule's `slices`. Their origins then depend on `tile.id slice`.
  }];
}
def InterleaveSlices : Tile_Pass<"tile-interleave-slices"> {
  let summary = "Repeats the ops that depend on `tile.id slice` for each slice";
  let description = [{
    Each slice gets its own copy of those ops and of the rings that they write.
    Loops and the other rings are shared, so an operand that all slices use is
    loaded once. `tile-assign-roles` gives each slice a compute role.
  }];
}
def AliasRings : Tile_Pass<"tile-alias-rings"> {
  let summary = "Reuses a ring's slot for the tile that is computed from it";
  let description = [{
    Where threads consume a ring in tensor memory and then produce another, the
    second becomes an `alias` of the first, which gets one slot more than the program
    holds at once. Accumulators that do not fit otherwise, and are live in turn, share one
    slot. Applies only to rings without a `depth`, in launches without roles.
  }];
}

def AssignRoles : Tile_Pass<"tile-assign-roles"> {
  let summary = "Applies warp specialization to a sequential launch";
  let description = [{
    Creates a `tile.role` for each entry in the schedule's table of roles. It
    gets the ops that name it, with their ring endpoints and the users of their
    tiles; tiles from the compute role reach it through a new ring. Each role
    keeps the original order, so the rings cannot deadlock.
  }];
}

def AssignLayouts : Tile_Pass<"tile-assign-layouts"> {
  let summary = "Assigns a register layout to every tile";
  let description = [{
    Layouts propagate from the ops that require one. Where two conflict, the pass
    inserts
    `tile.convert_layout`.
  }];
}

def LowerConversions : Tile_Pass<"tile-lower-conversions"> {
  let summary = "Moves tiles between threads through shared memory";
  let description = [{
    Emits a remark for each such conversion. Reductions and scans are split into
    steps within each warp. The remaining ops only rename registers or exchange
    values between lanes.
  }];
}

def SizeRings : Tile_Pass<"tile-size-rings"> {
  let summary = "Chooses the largest stage count that fits for each ring without a `depth`";
  let description = [{
    Rings that a loop streams through have priority, and use the schedule's `stages`
    if it is set. Other rings between two roles get a second slot if it fits. For an
    accumulator to get one, scales give up columns, and its slots may overlap.
  }];
}

def PipelineLoops : Tile_Pass<"tile-pipeline-loops"> {
  let summary = "Moves ops to the loop iterations that their stages give";
  let description = [{
    Applies and removes the fields `stage`, `order` and `ordered` of op
    schedules. Where one role fills a ring and consumes it in the same loop, the
    producer's stage follows from the ring's depth.
  }];
}

def InsertSyncs : Tile_Pass<"tile-insert-syncs"> {
  let summary = "Inserts the barriers, fences and waits that resolve memory hazards";
  let description = [{
    Covers the accesses within each role, and the fences around rings. Rings
    must have a `depth`, and tiles must have layouts.
  }];
}

def LowerTileLoops : Tile_Pass<"tile-lower-tile-loops"> {
  let summary = "Lowers `tile.for_tiles` to a grid size and tile coordinates";
  let description = [{
    The loop's scheduler gives the grid size and the indices of a block's tiles,
    and the schedule's `group` their coordinates. The replicas of a role take
    those tiles in rotation.
  }];
}

def LowerRings : Tile_Pass<"tile-lower-rings"> {
  let summary = "Turns rings into buffers, mbarriers and loop-carried pipeline state";
  let description = [{
    Runs after `tile-insert-syncs` and `tile-lower-tile-loops`.
  }];
}

def SkipRescales : Tile_Pass<"tile-skip-rescales"> {
  let summary = "Skips an accumulator rescale in warps whose factors are all 1";
  let description = [{
    Inserts a branch around each multiplication by the correction of a `lazy`
    `tile.softmax_step`. If the accumulator is in tensor memory, its load and
    its store are skipped too. Runs after `tile-insert-syncs`.
  }];
}

def Allocate : Tile_Pass<"tile-allocate"> {
  let summary = "Assigns shared and tensor memory offsets to buffers and barriers";
  let description = [{
    Sets each allocation's `offset`, and `tile.kernel` on the launch.
  }];
  let options = [
    Option<"printPlan", "print-plan", "bool", "false",
           "Emit a remark with the memory plan of each launch">,
  ];
}

def OutlineKernels : Tile_Pass<"tile-outline-kernels"> {
  let summary = "Moves launches into functions of the nested module `@kernels`";
  let description = [{
    Their parameters are scalars and tensor maps, and equivalent launches share one.
    Runs after `tile-allocate`.
  }];
}

#endif // TILECORE_TRANSFORMS_PASSES_TD
