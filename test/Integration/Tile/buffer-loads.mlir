// On AMD, a loop loads at 32-bit offsets if its tile spans at most 2^29 bytes
// along each dimension. With 256 rows of f32 that is a stride of 2^19 elements;
// the rows here are 40 long, so the paddings of the second line are on
// either side of it.

// RUN: %check %s --target %amd --define 'INNER={0|1} FROM={0|-3} ROWS=256' --padding 0
// RUN: %check %s --target %amd --define 'INNER=1 FROM={0|-3} ROWS=256' --padding '{524248|524249}'

// With over 32 loads in a thread, the path for large strides has no branches.
// RUN: %check %s --target %amd --define 'INNER=1 FROM=-3 ROWS=1024' --padding 524249

// RUN: sed 's/${ROWS}/256/; s/$INNER/1/; s/$FROM/0/' %s > %t.mlir
// RUN: kernel-compile %t.mlir --target gfx1201 | FileCheck %s -DFLAGS=0x31027000
// RUN: kernel-compile %t.mlir --target gfx942 | FileCheck %s -DFLAGS=0x27000
// CHECK: s_mov_b32 {{.*}}, [[FLAGS]]
// CHECK: buffer_load

!in = !tile.view<5x40xf32, contiguous = $INNER>
!out = !tile.view<8x16xf32>
!tile = tensor<${ROWS}x16xf32>

func.func @sum_tiles(%x: !in) -> !out {
  %out = tile.alloc : !out
  tile.launch {
    %c0 = arith.constant 0 : i32
    %c16 = arith.constant 16 : i32
    %c40 = arith.constant 40 : i32
    %from = arith.constant $FROM : i32
    %zeros = arith.constant dense<0.0> : !tile
    %total = scf.for %j = %from to %c40 step %c16 iter_args(%sum = %zeros) -> !tile : i32 {
      %loaded = tile.load %x[%from, %j] : !in -> !tile
      %next = arith.addf %sum, %loaded : !tile
      scf.yield %next : !tile
    }
    tile.store %total, %out[%c0, %c0] : !tile, !out
  }
  return %out : !out
}
