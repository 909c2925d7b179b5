// RUN: %check %s --target '{sm_90a|gfx1201}'

// Adds constant data to the odd rows of the second half of an array.
func.func @odd_rows(%x: !tile.view<256xf32>) -> !tile.view<4x16xf32> {
  %zero = arith.constant 0 : i32
  %rows = arith.constant 4 : i32
  %columns = arith.constant 16 : i32
  %first = arith.constant 144 : i64
  %row = arith.constant 32 : i64
  %one = arith.constant 1 : i64
  %odd = tile.reinterpret %x offset %first sizes [%rows, %columns] strides [%row, %one]
      : !tile.view<256xf32> to !tile.view<4x16xf32>
  %data = tile.data dense<0.5> : tensor<3x16xf32> -> !tile.view<3x16xf32>
  %y = tile.alloc : !tile.view<4x16xf32>
  tile.launch {
    %a = tile.load %odd[%zero, %zero] : !tile.view<4x16xf32> -> tensor<4x16xf32>
    %b = tile.load %data[%zero, %zero] : !tile.view<3x16xf32> -> tensor<4x16xf32>
    %sum = arith.addf %a, %b : tensor<4x16xf32>
    tile.store %sum, %y[%zero, %zero] : tensor<4x16xf32>, !tile.view<4x16xf32>
  }
  return %y : !tile.view<4x16xf32>
}
