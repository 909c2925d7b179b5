// Stream-K against the interpreter. `blocks` makes a few tiles fill several waves.

// Fewer tiles than blocks; more; whole waves; fewer steps than blocks; K = 0; no tile.
// RUN: %check %s --entry matmul --target %primary --define 'BLOCKS=6' \
// RUN:   --mnk '{100x60x520|250x200x200|384x128x72|8x8x70|200x260x0|0x8x8}'
// RUN: %check %s --entry matmul --target %tma --define 'BLOCKS=6' --mnk 600x136x200 --strict \
// RUN:   --check-launch-count --options '{cluster=2|replicas=2}'
// RUN: %check %s --entry two_accumulators --target %primary --define 'BLOCKS=3' --check-launch-count

!in = !tile.view<?x?xf16>
!out = !tile.view<?x?xf32>
!acc = tensor<128x64xf32>

func.func @matmul(%a: !in, %b: !in) -> !out attributes {launches = 2} {
  %m = tile.dim %a, 0 : !in
  %k = tile.dim %a, 1 : !in
  %n = tile.dim %b, 1 : !in
  %c = tile.alloc(%m, %n) : !out
  %blocks = arith.constant $BLOCKS : i32
  tile.launch blocks %blocks {
    %c0 = arith.constant 0 : i32
    %c32 = arith.constant 32 : i32
    %zeros = arith.constant dense<0.0> : !acc
    tile.for_tiles (%i, %j) to (%m, %n) step [128, 64] attributes {tile.scheduler = #tile.scheduler<stream_k>} {
      %sum = scf.for %p = %c0 to %k step %c32 iter_args(%acc = %zeros) -> !acc : i32 {
        %x = tile.load %a[%i, %p] : !in -> tensor<128x32xf16>
        %y = tile.load %b[%p, %j] : !in -> tensor<32x64xf16>
        %next = tile.mma %x, %y, %acc : tensor<128x32xf16>, tensor<32x64xf16>, !acc
        scf.yield %next : !acc
      }
      tile.store %sum, %c[%i, %j] : !acc, !out
    }
  }
  return %c : !out
}

// One accumulator starts from the array that the epilogue overwrites, and the loop starts at 32.
func.func @two_accumulators(%a: !tile.view<256x200xf16>, %b: !tile.view<2x200x128xf16>,
                            %c: !tile.view<256x128xf32>) attributes {launches = 2} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c32 = arith.constant 32 : i32
  %c128 = arith.constant 128 : i32
  %c200 = arith.constant 200 : i32
  %c256 = arith.constant 256 : i32
  %blocks = arith.constant $BLOCKS : i32
  tile.launch blocks %blocks {
    %zeros = arith.constant dense<0.0> : !acc
    tile.for_tiles (%i, %j) to (%c256, %c128) step [128, 64] attributes {tile.scheduler = #tile.scheduler<stream_k>} {
      %old = tile.load %c[%i, %j] : !tile.view<256x128xf32> -> !acc
      %sums:2 = scf.for %p = %c32 to %c200 step %c32 iter_args(%u = %old, %v = %zeros) -> (!acc, !acc) : i32 {
        %x = tile.load %a[%i, %p] : !tile.view<256x200xf16> -> tensor<128x32xf16>
        %y = tile.load %b[%c0, %p, %j] : !tile.view<2x200x128xf16> -> tensor<32x64xf16>
        %z = tile.load %b[%c1, %p, %j] : !tile.view<2x200x128xf16> -> tensor<32x64xf16>
        %next_u = tile.mma %x, %y, %u : tensor<128x32xf16>, tensor<32x64xf16>, !acc
        %next_v = tile.mma %x, %z, %v : tensor<128x32xf16>, tensor<32x64xf16>, !acc
        scf.yield %next_u, %next_v : !acc, !acc
      }
      %product = arith.mulf %sums#0, %sums#1 : !acc
      tile.store %product, %c[%i, %j] : !acc, !tile.view<256x128xf32>
    }
  }
  return
}
