// The third row starts 2^31 elements in. The run needs about 6 GiB.

// REQUIRES: full
// RUN: %check %s --target '{sm_80|gfx1100}' --padding 1073741808

!view = !tile.view<3x16xi8>

func.func @double(%x: !view) {
  %c0 = arith.constant 0 : i32
  %c8 = arith.constant 8 : i32
  %c16 = arith.constant 16 : i32
  tile.launch {
    %0 = tile.load %x[%c0, %c0] : !view -> tensor<4x16xi8>
    %1 = arith.addi %0, %0 : tensor<4x16xi8>
    tile.store %1, %x[%c0, %c0] : tensor<4x16xi8>, !view
    // On AMD, loads in loops try 32-bit offsets first.
    scf.for %j = %c0 to %c16 step %c8 : i32 {
      %2 = tile.load %x[%c0, %j] : !view -> tensor<4x8xi8>
      %3 = arith.addi %2, %2 : tensor<4x8xi8>
      tile.store %3, %x[%c0, %j] : tensor<4x8xi8>, !view
    }
  }
  return
}
