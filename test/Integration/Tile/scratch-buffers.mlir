// Rearrangements whose scratch buffers exceed AMD's LDS together share one.

// RUN: %check %s --target %primary
// RUN: kernel-opt %s --tile-lower="target=gfx1201 print-plan=true" -o %t 2>&1 | FileCheck %s
// CHECK: shared memory: 32768 of 65536 bytes

!input = !tile.view<128x64xf32>
!output = !tile.view<3x64x64xf32>

func.func @extracts(%x: !input, %out: !output) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  tile.launch {
    %a = tile.load %x[%c0, %c0] : !input -> tensor<128x64xf32>
    %b = tile.load %x[%c0, %c0] : !input -> tensor<112x64xf32>
    %c = tile.load %x[%c0, %c0] : !input -> tensor<96x64xf32>
    %d = tile.extract %a [1, 0] : tensor<128x64xf32> -> tensor<64x64xf32>
    %e = tile.extract %b [3, 0] : tensor<112x64xf32> -> tensor<64x64xf32>
    %f = tile.extract %c [5, 0] : tensor<96x64xf32> -> tensor<64x64xf32>
    tile.store %d, %out[%c0, %c0, %c0] : tensor<64x64xf32>, !output
    tile.store %e, %out[%c1, %c0, %c0] : tensor<64x64xf32>, !output
    tile.store %f, %out[%c2, %c0, %c0] : tensor<64x64xf32>, !output
  }
  return
}
