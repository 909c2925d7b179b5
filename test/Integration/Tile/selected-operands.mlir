// A scalar from memory selects the operand of an MMA.

// RUN: %check %s --target %primary

!operand = !tile.view<64x64xf16, align = 16>
!tile = tensor<64x64xf16>

func.func @select(%a: !operand, %b: !operand, %flags: !tile.view<1xi32>)
    -> !tile.view<64x64xf32> {
  %c0 = arith.constant 0 : i32
  %c = tile.alloc : !tile.view<64x64xf32>
  tile.launch {
    %flag = tile.gather %flags[%c0] : (!tile.view<1xi32>, i32) -> i32
    %is_positive = arith.cmpi sgt, %flag, %c0 : i32
    %x = tile.load %a[%c0, %c0] : !operand -> !tile
    %y = tile.load %b[%c0, %c0] : !operand -> !tile
    %selected = arith.select %is_positive, %x, %y : !tile
    %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
    %product = tile.mma %x, %selected, %zeros : !tile, !tile, tensor<64x64xf32>
    tile.store %product, %c[%c0, %c0] : tensor<64x64xf32>, !tile.view<64x64xf32>
  }
  return %c : !tile.view<64x64xf32>
}
