// Each thread has one element of the column, which is both extended and broadcast.

// RUN: %check %s --target '{sm_90a|gfx1201}'

!in = !tile.view<16x1xf8E5M2>
!out = !tile.view<32x16xf32>

func.func @extend_and_broadcast(%x: !in, %y: !out) {
  %c0 = arith.constant 0 : i32
  %c16 = arith.constant 16 : i32
  tile.launch {
    %column = tile.load %x[%c0, %c0] : !in -> tensor<16x1xf8E5M2>
    %square = tile.broadcast %column : tensor<16x1xf8E5M2> -> tensor<16x16xf8E5M2>
    %0 = arith.extf %square : tensor<16x16xf8E5M2> to tensor<16x16xf32>
    tile.store %0, %y[%c0, %c0] : tensor<16x16xf32>, !out
    %1 = arith.extf %column : tensor<16x1xf8E5M2> to tensor<16x1xf32>
    tile.store %1, %y[%c16, %c0] : tensor<16x1xf32>, !out
  }
  return
}

// The register comes from a conversion, and a scan of one element forwards it.
func.func @converted(%x: !tile.view<16x1xf32>, %y: !tile.view<16x16xf8E5M2>, %z: !tile.view<16x16xf8E5M2>) {
  %zero = arith.constant 0 : i32
  tile.launch {
    %column = tile.load %x[%zero, %zero] : !tile.view<16x1xf32> -> tensor<16x1xf32>
    %max = tile.reduce %column max along 0 : tensor<16x1xf32> -> tensor<1x1xf32>
    %rounded = arith.truncf %max : tensor<1x1xf32> to tensor<1x1xf8E5M2>
    %wide = arith.extf %rounded : tensor<1x1xf8E5M2> to tensor<1x1xf32>
    %same = tile.scan %wide along 0 exclusive : (tensor<1x1xf32>) -> (tensor<1x1xf32>) {
    ^bb0(%a: f32, %b: f32):
      %c = arith.maximumf %a, %b : f32
      tile.yield %c : f32
    }
    %narrow = arith.truncf %same : tensor<1x1xf32> to tensor<1x1xf8E5M2>
    %scalar = tile.item %narrow : tensor<1x1xf8E5M2>
    %tile = tile.splat %scalar : tensor<16x16xf8E5M2>
    tile.store %tile, %y[%zero, %zero] : tensor<16x16xf8E5M2>, !tile.view<16x16xf8E5M2>
    %row = tile.broadcast %same : tensor<1x1xf32> -> tensor<16x16xf32>
    %bytes = arith.truncf %row : tensor<16x16xf32> to tensor<16x16xf8E5M2>
    tile.store %bytes, %z[%zero, %zero] : tensor<16x16xf8E5M2>, !tile.view<16x16xf8E5M2>
  }
  return
}
