// On AMD, a long sequence of stores uses 32-bit offsets, under the same
// condition as the loads in buffer-loads.mlir. Elements before and after the
// view are dropped, and the last two runs are on either side of the limit.

// RUN: %check %s --target %amd --define 'INNER={0|1} FROM={0|-3} COLUMNS={13|40}'
// RUN: %check %s --target %amd --define 'INNER=1 FROM={0|-3} COLUMNS=40' --padding '{524248|524249}'

// RUN: sed 's/$INNER/1/; s/$FROM/0/; s/${COLUMNS}/40/' %s > %t.mlir
// RUN: kernel-compile %t.mlir --target gfx1201 --entry write_only | FileCheck %s
// CHECK: buffer_store
// RUN: kernel-compile %t.mlir --target gfx1201 --entry read_back | FileCheck %s --check-prefix=READ
// READ-NOT: buffer_store

!view = !tile.view<5x${COLUMNS}xf32, contiguous = $INNER>
!tile = tensor<256x16xf32>

func.func @write_only(%x: !view, %out: !view) {
  tile.launch {
    %c0 = arith.constant 0 : i32
    %from = arith.constant $FROM : i32
    %loaded = tile.load %x[%c0, %c0] : !view -> !tile
    tile.store %loaded, %out[%from, %from] : !tile, !view
  }
  return
}

// Loads in a loop use a buffer resource too, and must see the store.
func.func @read_back(%x: !view, %out: !view) {
  tile.launch {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c3 = arith.constant 3 : i32
    scf.for %i = %c0 to %c3 step %c1 : i32 {
      %loaded = tile.load %out[%c0, %i] : !view -> !tile
      %sum = arith.addf %loaded, %loaded : !tile
      tile.store %sum, %out[%c1, %i] : !tile, !view
    }
  }
  return
}
