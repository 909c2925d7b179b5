// On AMD, a loop checks the bounds of a whole tile in the dimensions along
// which it moves the tile. These tiles are before, across the start of, inside,
// across the end of and after the view, in one dimension or in several.

// RUN: %check %s --target %amd --define 'ROW={fixed|i} COLUMN={fixed|i} BATCH=c0'
// RUN: %check %s --target %amd --define 'ROW=fixed COLUMN=fixed BATCH=i'

// The lanes' offsets are computed before the loop.
// RUN: sed 's/$ROW/fixed/; s/$COLUMN/i/; s/$BATCH/c0/' %s \
// RUN:   | kernel-compile - --target gfx1201 | FileCheck %s
// CHECK: Inner Loop Header
// CHECK-NOT: v_cndmask
// CHECK: buffer_load

!in = !tile.view<3x37x41xf32>
!out = !tile.view<16x16xf32>
!tile = tensor<16x16xf32>

func.func @sum_tiles(%x: !in) -> !out {
  %out = tile.alloc : !out
  tile.launch {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %fixed = arith.constant 30 : i32
    %from = arith.constant -18 : i32
    %to = arith.constant 44 : i32
    %zeros = arith.constant dense<0.0> : !tile
    %total = scf.for %i = %from to %to step %c1 iter_args(%sum = %zeros) -> !tile : i32 {
      %loaded = tile.load %x[%$BATCH, %$ROW, %$COLUMN] : !in -> !tile
      %next = arith.addf %sum, %loaded : !tile
      scf.yield %next : !tile
    }
    tile.store %total, %out[%c0, %c0] : !tile, !out
  }
  return %out : !out
}
