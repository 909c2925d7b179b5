// RUN: kernel-opt %s --split-input-file --verify-diagnostics \
// RUN:   --tile-set-target=target=sm_90a --tile-report-idle-launches=sizes=256,8192,3 -o /dev/null

!view = !tile.view<?x?xf32>
func.func @long_loop(%x: !view, %count: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c128 = arith.constant 128 : i32
  %transposed = tile.permute %x [1, 0] : !view
  %columns = tile.dim %transposed, 0 : !tile.view<?x?xf32, contiguous = 0>
  %rows = tile.dim %x, 0 : !view
  // expected-remark @below {{it has work for 4 of the 132 multiprocessors of sm_90a, and each block runs 195 loop iterations; use smaller tiles, or make the loop a dimension of the tile loop}}
  tile.launch {
    tile.for_tiles (%i) to (%rows) step [64] {
      scf.for %j = %c0 to %count step %c1 : i32 {
      }
      // expected-note @below {{the longest loop is here}}
      scf.for %j = %i to %columns step %c128 : i32 {
        scf.for %k = %c0 to %count step %c1 : i32 {
        }
      }
    }
  }
  // Enough blocks.
  tile.launch {
    tile.for_tiles (%i) to (%rows) step [2] {
      scf.for %j = %c0 to %columns step %c128 : i32 {
      }
    }
  }
  // Too little work.
  tile.launch {
    scf.for %j = %c0 to %count step %c1 : i32 {
    }
  }
  // The call does not take this branch.
  %is_wide = arith.cmpi slt, %columns, %rows : i32
  scf.if %is_wide {
    tile.launch {
      scf.for %j = %c0 to %columns step %c128 : i32 {
      }
    }
  }
  // expected-remark @below {{it has work for 3 of the 132 multiprocessors of sm_90a, and each block runs 43 tiles; raise `blocks`, or omit it}}
  tile.launch blocks %count {
    tile.for_tiles (%j) to (%columns) step [64] {
    }
  }
  return
}

// -----

// expected-error @below {{the option 'sizes' has 3 entries, but the arguments have 2 dimensions and integers}}
func.func @wrong_count(%x: !tile.view<?x?xf32>, %scale: f32) {
  tile.launch {
  }
  return
}
