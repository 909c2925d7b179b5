// The role that rescales the accumulator also reduces it to a scalar, and so
// must execute the users of that scalar.

// RUN: %check %s --target %tma

!operand = !tile.view<64x192xf16, align = 16>
!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>
!out = !tile.view<64x16xf32, align = 16>

func.func @scalar(%a: !operand) -> !out {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c192 = arith.constant 192 : i32
  %out = tile.alloc : !out
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    %half = arith.constant dense<0.5> : !acc
    %acc = scf.for %k = %c0 to %c192 step %c64 iter_args(%sum = %zeros) -> (!acc) : i32 {
      %x = tile.load %a[%c0, %k] : !operand -> !tile
      %scaled = arith.mulf %sum, %half : !acc
      %next = tile.mma %x, %x, %scaled : !tile, !tile, !acc
      scf.yield %next : !acc
    }
    %rows = tile.reduce %acc max along 1 : !acc -> tensor<64x1xf32>
    %max = tile.reduce %rows max along 0 : tensor<64x1xf32> -> tensor<1x1xf32>
    %scalar = tile.item %max : tensor<1x1xf32>
    %result = tile.splat %scalar : tensor<64x16xf32>
    tile.store %result, %out[%c0, %c0] : tensor<64x16xf32>, !out
  }
  return %out : !out
}
