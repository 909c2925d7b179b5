// A scalar of each kind, a static size, and an array whose columns are contiguous.
func.func @scale(%x: !tile.view<?x32xf32, contiguous = 0>, %factor: f32, %shift: i32)
    -> !tile.view<?x32xf32> {
  %rows = tile.dim %x, 0 : !tile.view<?x32xf32, contiguous = 0>
  %y = tile.alloc(%rows) : !tile.view<?x32xf32>
  tile.launch {
    %c0 = arith.constant 0 : i32
    %offset = arith.sitofp %shift : i32 to f32
    %factors = tile.splat %factor : tensor<32x32xf32>
    %offsets = tile.splat %offset : tensor<32x32xf32>
    %0 = tile.load %x[%c0, %c0] : !tile.view<?x32xf32, contiguous = 0> -> tensor<32x32xf32>
    %1 = math.fma %0, %factors, %offsets : tensor<32x32xf32>
    tile.store %1, %y[%c0, %c0] : tensor<32x32xf32>, !tile.view<?x32xf32>
  }
  return %y : !tile.view<?x32xf32>
}
