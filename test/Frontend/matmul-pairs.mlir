// Two matmuls with equal K share one loop.

// RUN: %check %s --entry gated --target %all --shape 150x200 --shape 200x264 --shape 200x264
// RUN: %check %s --entry gated --target '{sm_100a|sm_90a|gfx1201}' --shape '{8|70}x4104' --shape 4104x24 --shape 4104x24
// RUN: %check %s --entry gated --target sm_100a --shape 2310x136 --shape 136x1040 --shape 136x1040
// RUN: %check %s --entry sum --target %all

// DEFINE: %{expand} = --tile-prepare-linalg --tile-expand-linalg=tile=64,64,32 --canonicalize --cse
// RUN: kernel-opt %s --tile-set-target=target=sm_100a %{expand} | FileCheck %s --check-prefixes=CHECK,TMA
// RUN: kernel-opt %s --tile-set-target=target=gfx1201 %{expand} | FileCheck %s --check-prefixes=CHECK,THREADS

!in = tensor<?x?xbf16>
!out = tensor<?x?xf32>

// The common operand is loaded once.
// CHECK-LABEL: @gated
// CHECK: scf.for
// CHECK-COUNT-3: tile.load
// CHECK-NEXT: tile.mma
// CHECK-NEXT: scf.yield
func.func @gated(%x: !in, %gate: !in, %up: !in) -> !out {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : !in
  %n = tensor.dim %gate, %c1 : !in
  %zeros = tensor.splat %zero[%m, %n] : !out
  %g = linalg.matmul ins(%x, %gate : !in, !in) outs(%zeros : !out) -> !out
  %u = linalg.matmul ins(%x, %up : !in, !in) outs(%zeros : !out) -> !out
  %y = arith.mulf %g, %u : !out
  return %y : !out
}

!a = tensor<72x136xbf16>
!b = tensor<136x88xbf16>
!c = tensor<72x88xf32>

// Four operands in flight would take too many registers.
// CHECK-LABEL: @sum
// CHECK: scf.for
// TMA-NOT: scf.for
// THREADS: scf.for
func.func @sum(%a: !a, %b: !b, %c: !a, %d: !b) -> !c {
  %zeros = arith.constant dense<0.0> : !c
  %ab = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !c) -> !c
  %cd = linalg.matmul ins(%c, %d : !a, !b) outs(%ab : !c) -> !c
  return %cd : !c
}
