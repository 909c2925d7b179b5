// Four warps have interleaved rows, and the four sums are of adjacent ones. The
// result must not be taken for the warps' partial sums, which have its shape.

// RUN: %check %s --target '{sm_100a|gfx1201}'

!unaligned = !tile.view<80x65xf32>
!aligned = !tile.view<80x64xf32, align = 16>
!tile = tensor<80x64xf32>

func.func @sum(%x: !unaligned, %y: !aligned) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %addend = tile.load %y[%c0, %c0] : !aligned -> !tile
    %0 = tile.load %x[%c0, %c0] : !unaligned -> !tile
    %1 = tile.generic_reduce %0 along 0 commutative : (!tile) -> tensor<4x64xf32> {
    ^bb0(%lhs: f32, %rhs: f32):
      %sum = arith.addf %lhs, %rhs : f32
      tile.yield %sum : f32
    }
    %2 = tile.broadcast %1 : tensor<4x64xf32> -> !tile
    %3 = arith.addf %addend, %2 : !tile
    tile.store %3, %y[%c0, %c0] : !tile, !aligned
  }
  return
}
