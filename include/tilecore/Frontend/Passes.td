//===- Passes.td - From linalg to launches --------------------------------===//

#ifndef TILECORE_FRONTEND_PASSES_TD
#define TILECORE_FRONTEND_PASSES_TD

include "tilecore/Dialect/PassBase.td"

def ReportIdleLaunches : Tile_Pass<"tile-report-idle-launches"> {
  let summary = "Emits a remark for a launch that leaves most of the GPU idle";
  let description = [{
    That is a launch with blocks for fewer than half of the target's
    multiprocessors, each of which runs at least 16 tiles or loop iterations.
    The counts must follow from static sizes, or from `sizes`. It runs before
    the tensor level is expanded, so it sees only the program's own launches.
  }];
  let options = [
    ListOption<"sizes", "sizes", "int64_t",
               "The dimensions of each view and each integer among a call's arguments">,
  ];
}

def PrepareLinalg : Tile_Pass<"tile-prepare-linalg"> {
  let summary = "Normalizes functions on tensors or memrefs";
  let description = [{
    Memrefs become tensors, and each argument that is written gains a result
    with the attribute `tile.writes`, the argument's index. `linalg.softmax`,
    `tensor.pad`, `tensor.generate`, `affine` ops and the `math` ops that
    kernels do not support are decomposed.
  }];
  let dependentDialects = [
    "::tilecore::TileDialect", "::mlir::linalg::LinalgDialect",
  ];
}

def ExpandComplex : Tile_Pass<"tile-expand-complex"> {
  let summary = "Replaces complex numbers with their real and imaginary parts";
  let description = [{
    Each complex tensor becomes two real ones, and `complex` ops become `arith`
    and `math` ops. A complex argument or result becomes a real tensor with a
    further last dimension of size 2, which has the same layout in memory.
    It runs after `tile-prepare-linalg`.
  }];
  let dependentDialects = [
    "::tilecore::TileDialect", "::mlir::complex::ComplexDialect",
    "::mlir::linalg::LinalgDialect",
  ];
}

def ExpandDerivatives : Tile_Pass<"tile-expand-derivatives"> {
  let summary = "Replaces each `tile.derivative` with `arith` and `math` ops";
  let description = [{
    Differentiates the op's region in reverse mode. It runs after
    `tile-prepare-linalg`, which decomposes the `math` ops that have no rule.
  }];
  let dependentDialects = ["::tilecore::TileDialect"];
}

def RecognizeAttention : Tile_Pass<"tile-recognize-attention"> {
  let summary = "Turns a matmul, a softmax and a matmul into `tile.attention`";
  let description = [{
    Requires the softmax to be decomposed, as by `tile-prepare-linalg`. Scales,
    soft caps, causal masks, windows and grouped heads become attributes and
    operands of the op, and other score modifications go into its regions.
  }];
  let dependentDialects = [
    "::tilecore::TileDialect", "::mlir::cf::ControlFlowDialect",
  ];
}

def OutlineLinalg : Tile_Pass<"tile-outline-linalg"> {
  let summary = "Outlines the supported ops into separate functions";
  let description = [{
    For a host compiler that runs the other ops itself; `tile-lower` does not
    include it. Each function keeps the ops that `tile-expand-linalg` would
    reject, and calls `NAME_tile0`, `NAME_tile1` and so on for the rest.
  }];
}

def ExpandLinalg : Tile_Pass<"tile-expand-linalg"> {
  let summary = "Turns functions on tensors into launches at the tile level";
  let description = [{
    Each materialized tensor becomes a tile loop, which computes its
    contractions or its reductions, and the elementwise ops before and after
    them. Reshapes and slices become views. `tile.attention` gets separate
    launches. Where sizes are dynamic, the host selects among the target's tiles.
  }];
  let options = [
    ListOption<"tile", "tile", "int64_t", "The M, N and K of the only tile">,
    Option<"split", "split", "int64_t", "0",
           "The split-K count of a matmul; by default the cost model selects it">,
    ListOption<"attentionTile", "attention-tile", "int64_t",
               "The query and key count of an attention tile">,
    Option<"fuseProducers", "fuse-producers", "bool", "true",
           "Compute elementwise operands of a contraction in its launch">,
    Option<"fastAccumulation", "fast-accumulation", "bool", "false",
           "Select tiles for this option of `tile-legalize-mma`">,
    Option<"cluster", "cluster", "int64_t", "0",
           "The blocks that take adjacent queries of attention, and share keys">,
  ];
  let dependentDialects = [
    "::tilecore::TileDialect", "::mlir::cf::ControlFlowDialect",
  ];
}

#endif // TILECORE_FRONTEND_PASSES_TD
