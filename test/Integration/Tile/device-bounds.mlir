// With a bound from device memory, a block on AMD takes several tiles although its launch is not
// `persistent`. A barrier must separate their uses of the ring. Random integers are from 1 to 8.

// RUN: %check %s --target '{gfx1100|gfx1201}'

!in = !tile.view<32x64xf16, align = 16>
!out = !tile.view<25600x32xf32, align = 16>
!x = tensor<32x32xf16>
!acc = tensor<32x32xf32>

func.func @many_tiles(%a: !in, %sizes: !tile.view<1xi32>, %c: !out) {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %c64 = arith.constant 64 : i32
  %rows = arith.constant 25600 : i32
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    %size = tile.gather %sizes[%c0] : (!tile.view<1xi32>, i32) -> i32
    %bound = arith.subi %rows, %size : i32
    tile.for_tiles (%i) to (%bound) step [32] {
      %sum = scf.for %p = %c0 to %c64 step %c32 iter_args(%acc = %zeros) -> !acc : i32 {
        %x = tile.load %a[%c0, %p] : !in -> !x
        %y = tile.load %a[%p, %c0] : !in -> !x
        %next = tile.mma %x, %y, %acc : !x, !x, !acc
        scf.yield %next : !acc
      }
      tile.store %sum, %c[%i, %c0] : !acc, !out
    }
  }
  return
}
