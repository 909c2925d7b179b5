// Kernels that need the workarounds for LLVM's AMDGPU back end.

// RUN: %check %s --target %amd --entry '{byte_products|mixed_signs}'

!bytes = !tile.view<4x64xi8>
!byte_tile = tensor<1x64xi8>

// Not a dot product, as the second product is an operand of an xor.
func.func @byte_products(%x: !bytes) -> !tile.view<1x64xi8> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c3 = arith.constant 3 : i32
  %y = tile.alloc : !tile.view<1x64xi8>
  tile.launch {
    %a = tile.load %x[%c0, %c0] : !bytes -> !byte_tile
    %b = tile.load %x[%c1, %c0] : !bytes -> !byte_tile
    %c = tile.load %x[%c2, %c0] : !bytes -> !byte_tile
    %d = tile.load %x[%c3, %c0] : !bytes -> !byte_tile
    %mask = arith.constant dense<85> : !byte_tile
    %ab = arith.muli %a, %b : !byte_tile
    %cd = arith.muli %c, %d : !byte_tile
    %flipped = arith.xori %cd, %mask : !byte_tile
    %sum = arith.addi %ab, %flipped : !byte_tile
    tile.store %sum, %y[%c0, %c0] : !byte_tile, !tile.view<1x64xi8>
  }
  return %y : !tile.view<1x64xi8>
}

// The sign of the f16 result is that of a bf16.
func.func @mixed_signs(%x: !tile.view<1x64xbf16>) -> !tile.view<1x64xf16> {
  %c0 = arith.constant 0 : i32
  %y = tile.alloc : !tile.view<1x64xf16>
  tile.launch {
    %0 = tile.load %x[%c0, %c0] : !tile.view<1x64xbf16> -> tensor<1x64xbf16>
    %1 = arith.extf %0 : tensor<1x64xbf16> to tensor<1x64xf32>
    %2 = math.tanh %1 : tensor<1x64xf32>
    %3 = arith.truncf %2 : tensor<1x64xf32> to tensor<1x64xf16>
    tile.store %3, %y[%c0, %c0] : tensor<1x64xf16>, !tile.view<1x64xf16>
  }
  return %y : !tile.view<1x64xf16>
}
