// Indices and lengths that a launch reads from memory. Random integers are from
// 1 to 8, so some indices are outside the table and some lengths too long.

// RUN: %check %s --target '{sm_90a|gfx1100|gfx942}'

!table = !tile.view<6x40xf16>
!list = !tile.view<16xi32>
!out = !tile.view<16x40xf16>
!tile = tensor<16x40xf16>
!ints = tensor<16x40xi32>

func.func @rows(%table: !table, %list: !list, %y: !out) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %0 = tile.load %list[%c0] : !list -> tensor<1x16xi32>
    %1 = tile.transpose %0 : tensor<1x16xi32> -> tensor<16x1xi32>
    %rows = tile.broadcast %1 : tensor<16x1xi32> -> !ints
    %columns = tile.iota 1 : !ints
    %2 = tile.gather %table[%rows, %columns] : (!table, !ints, !ints) -> !tile
    tile.store %2, %y[%c0, %c0] : !tile, !out
  }
  return
}

func.func @lengths(%table: !table, %list: !list, %y: !out) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  tile.launch {
    %rows = tile.gather %list[%c0] : (!list, i32) -> i32
    %columns = tile.gather %list[%c1] : (!list, i32) -> i32
    %from = tile.shrink %table, 0 to %rows : !table
    %to = tile.shrink %y, 1 to %columns : !out
    %0 = tile.load %from[%c0, %c0] : !tile.view<?x40xf16> -> !tile
    tile.store %0, %to[%c0, %c0] : !tile, !tile.view<16x?xf16>
  }
  return
}
