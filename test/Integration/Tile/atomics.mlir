// Atomics and polls against the interpreter. Random integers are from 1 to 8.

// RUN: %check %s --target %primary

!counts = !tile.view<4x8xi32>
!sums = !tile.view<64x64xf32, align = 16>
!operand = !tile.view<64x192xf16, align = 16>
!ints = tensor<4x32xi32>
!acc = tensor<64x64xf32>

func.func @histogram(%bins: !tile.view<24x32xi32>, %counts: !counts) {
  %c0 = arith.constant 0 : i32
  %c24 = arith.constant 24 : i32
  tile.launch {
    tile.for_tiles (%i) to (%c24) step [4] {
      %x = tile.load %bins[%i, %c0] : !tile.view<24x32xi32> -> !ints
      %rows = tile.iota 0 : !ints
      %old = tile.atomic_at add %x, %counts[%rows, %x] scope system : !ints, !counts, !ints, !ints
    }
  }
  return
}

// TMA performs this addition where there is one.
func.func @split_k(%a: !operand, %c: !sums) {
  %c0 = arith.constant 0 : i32
  %c192 = arith.constant 192 : i32
  %zero = arith.constant dense<0.0> : !acc
  tile.launch {
    tile.for_tiles (%p) to (%c192) step [64] {
      %x = tile.load %a[%c0, %p] : !operand -> tensor<64x64xf16>
      %product = tile.mma %x, %x, %zero : tensor<64x64xf16>, tensor<64x64xf16>, !acc
      %old = tile.atomic add %product, %c[%c0, %c0] : !acc, !sums
    }
  }
  return
}

// Each tile doubles the result of the previous one.
func.func @chain(%x: !tile.view<4x32xi32>) {
  %c0 = arith.constant 0 : i32
  %c6 = arith.constant 6 : i32
  %zero = arith.constant dense<0> : tensor<1x1xi32>
  %one = arith.constant dense<1> : tensor<1x1xi32>
  %counter = tile.alloc : !tile.view<1xi32>
  tile.launch {
    tile.store %zero, %counter[%c0] : tensor<1x1xi32>, !tile.view<1xi32>
  }
  tile.launch {
    tile.for_tiles (%i) to (%c6) step [1] {
      tile.poll %counter[%c0] until %i : !tile.view<1xi32>
      %0 = tile.load %x[%c0, %c0] : !tile.view<4x32xi32> -> !ints
      %1 = arith.addi %0, %0 : !ints
      tile.store %1, %x[%c0, %c0] : !ints, !tile.view<4x32xi32>
      %old = tile.atomic add %one, %counter[%c0] order release : tensor<1x1xi32>, !tile.view<1xi32>
    }
  }
  return
}

// Each tile waits for all the others.
func.func @grid_barrier(%counter: !tile.view<1xi32>, %x: !tile.view<4x32xi32>) {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %zero = arith.constant dense<0> : tensor<1x1xi32>
  %one = arith.constant dense<1> : tensor<1x1xi32>
  tile.launch {
    tile.store %zero, %counter[%c0] : tensor<1x1xi32>, !tile.view<1xi32>
  }
  tile.launch {
    tile.for_tiles (%i) to (%c32) step [1] {
      %old = tile.atomic add %one, %counter[%c0] order release : tensor<1x1xi32>, !tile.view<1xi32>
      tile.poll %counter[%c0] until %c32 : !tile.view<1xi32>
      %count = tile.load %counter[%c0] : !tile.view<1xi32> -> tensor<1x1xi32>
      tile.store %count, %x[%c0, %i] : tensor<1x1xi32>, !tile.view<4x32xi32>
    }
  }
  return
}
