// DEFINE: %{run} = kernel-run %s --target sm_80 --device sim

// Default sizes are ragged, and meet the function's requirements.
// RUN: %{run} --entry add_in_place --check | FileCheck %s
// CHECK: device: simulator (sm_80)
// CHECK: call: add_in_place(200x[[N:[0-9]+]]xf32, 24x[[N]]xf32, f32)
// CHECK: check passed: argument 0 (200x[[N]]xf32)

// RUN: %{run} --entry add_in_place --check --shape 5x9 --shape 24x9 --offset 1 --padding 2 \
// RUN:   | FileCheck %s --check-prefix=STRIDED
// STRIDED: check passed: argument 0 (5x9xf32)

// The seed alone determines the inputs.
// RUN: %{run} --entry add_in_place --seed 1 --output %t.first
// RUN: %{run} --entry add_in_place --seed 1 --output %t.again
// RUN: %{run} --entry add_in_place --seed 2 --output %t.other
// RUN: cmp %t.first %t.again
// RUN: not cmp -s %t.first %t.other
func.func @add_in_place(%x: !tile.view<?x?xf32>, %y: !tile.view<24x?xf32>, %scale: f32) {
  %m = tile.dim %x, 0 : !tile.view<?x?xf32>
  %n = tile.dim %x, 1 : !tile.view<?x?xf32>
  %other = tile.dim %y, 1 : !tile.view<24x?xf32>
  %same = arith.cmpi eq, %n, %other : i32
  cf.assert %same, "the rows must be equally long"
  tile.launch {
    tile.for_tiles (%i, %j) to (%m, %n) step [32, 32] {
      %a = tile.load %x[%i, %j] : !tile.view<?x?xf32> -> tensor<32x32xf32>
      %b = tile.load %y[%i, %j] : !tile.view<24x?xf32> -> tensor<32x32xf32>
      %factor = tile.splat %scale : tensor<32x32xf32>
      %sum = math.fma %b, %factor, %a : tensor<32x32xf32>
      tile.store %sum, %x[%i, %j] : tensor<32x32xf32>, !tile.view<?x?xf32>
    }
  }
  return
}

// A check fails if every element is undefined.
// RUN: not %{run} --entry unwritten --check 2>&1 | FileCheck %s --check-prefix=UNWRITTEN
// UNWRITTEN: check failed: the program leaves all of result 0 (32x32xf32) undefined
func.func @unwritten(%x: !tile.view<32x32xf32>) -> !tile.view<32x32xf32> {
  %far = arith.constant 64 : i32
  %y = tile.alloc : !tile.view<32x32xf32>
  tile.launch {
    %a = tile.load %x[%far, %far] : !tile.view<32x32xf32> -> tensor<32x32xf32>
    tile.store %a, %y[%far, %far] : tensor<32x32xf32>, !tile.view<32x32xf32>
  }
  return %y : !tile.view<32x32xf32>
}

// The divisor's bound contains 0, so the quotient has none.
// RUN: not %{run} --entry pole --check 2>&1 | FileCheck %s --check-prefix=POLE
// POLE: check failed: the program leaves all of result 0 (8xf32) undefined
func.func @pole(%x: tensor<8xf32>) -> tensor<8xf32> {
  %tiny = arith.constant dense<1.0e-12> : tensor<8xf32>
  %exp = math.exp %x : tensor<8xf32>
  %sum = arith.addf %exp, %tiny : tensor<8xf32>
  %difference = arith.subf %sum, %exp : tensor<8xf32>
  %quotient = arith.divf %exp, %difference : tensor<8xf32>
  return %quotient : tensor<8xf32>
}

// The kernel scales the sum, which gives an infinity where scaled terms give NaN.
// RUN: not %{run} --entry infinite_scale --check 2>&1 | FileCheck %s --check-prefix=INFINITE
// INFINITE: check failed: the program leaves all of result 0 (16x16xf32) undefined
!a = tensor<16x32xf8E4M3FN>
!b = tensor<32x16xf16>
!c = tensor<16x16xf32>
func.func @infinite_scale(%x: !tile.view<16x32xf8E4M3FN>, %y: !tile.view<32x16xf16>) -> !tile.view<16x16xf32> {
  %i = arith.constant 0 : i32
  %z = tile.alloc : !tile.view<16x16xf32>
  tile.launch {
    %a = tile.load %x[%i, %i] : !tile.view<16x32xf8E4M3FN> -> !a
    %b = tile.load %y[%i, %i] : !tile.view<32x16xf16> -> !b
    %zeros = arith.constant dense<0.0> : !c
    %scale = arith.constant dense<0x7F800000> : tensor<16x1xf32>
    %c = tile.mma %a, %b, %zeros a_scale(%scale : tensor<16x1xf32>) : !a, !b, !c
    tile.store %c, %z[%i, %i] : !c, !tile.view<16x16xf32>
  }
  return %z : !tile.view<16x16xf32>
}
