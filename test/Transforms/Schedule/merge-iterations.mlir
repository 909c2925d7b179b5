// RUN: kernel-opt %s --tile-set-target=target=sm_90a --tile-merge-iterations --canonicalize | FileCheck %s
// RUN: kernel-opt %s --tile-set-target=target=gfx1201 --tile-merge-iterations | FileCheck %s --check-prefix=WMMA

// WMMA-NOT: scf.if

!view = !tile.view<?x?xf16>
!acc = tensor<64x64xf32>

// CHECK-LABEL: @dynamic_trip_count
// CHECK: scf.if
// CHECK: scf.for {{.*}} step %c64_i32
// CHECK-NEXT: tile.load {{.*}} -> tensor<64x64xf16>
// CHECK-NEXT: tile.load {{.*}} -> tensor<64x64xf16>
// CHECK: } else {
// CHECK: scf.for {{.*}} step %c16_i32
func.func @dynamic_trip_count(%a: !view, %c: !tile.view<?x?xf32>, %i: i32, %k: i32) {
  %zero = arith.constant dense<0.0> : !acc
  %step = arith.constant 16 : i32
  tile.launch {
    %0 = scf.for %p = %i to %k step %step iter_args(%acc = %zero) -> !acc : i32 {
      %x = tile.load %a[%i, %p] : !view -> tensor<64x16xf16>
      %y = tile.load %a[%p, %i] : !view -> tensor<16x64xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x16xf16>, tensor<16x64xf16>, !acc
      scf.yield %next : !acc
    }
    tile.store %0, %c[%i, %i] : !acc, !tile.view<?x?xf32>
  }
  return
}

// The first loop has 4 iterations, and the second 3.
// CHECK-LABEL: @constant_trip_counts
// CHECK-NOT: scf.if
// CHECK: scf.for {{.*}} to %c100_i32 step %c64_i32
// CHECK-NOT: scf.if
// CHECK: scf.for {{.*}} to %c96_i32 step %c32_i32
func.func @constant_trip_counts(%a: !view, %c: !tile.view<?x?xf32>, %i: i32) {
  %zero = arith.constant dense<0.0> : !acc
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %c96 = arith.constant 96 : i32
  %c100 = arith.constant 100 : i32
  tile.launch {
    %0 = scf.for %p = %c0 to %c100 step %c32 iter_args(%acc = %zero) -> !acc : i32 {
      %x = tile.load %a[%i, %p] : !view -> tensor<64x32xf16>
      %y = tile.transpose %x : tensor<64x32xf16> -> tensor<32x64xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x32xf16>, tensor<32x64xf16>, !acc
      scf.yield %next : !acc
    }
    tile.store %0, %c[%i, %i] : !acc, !tile.view<?x?xf32>
  }
  tile.launch {
    %0 = scf.for %p = %c0 to %c96 step %c32 iter_args(%acc = %zero) -> !acc : i32 {
      %x = tile.load %a[%i, %p] : !view -> tensor<64x32xf16>
      %y = tile.load %a[%p, %i] : !view -> tensor<32x64xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x32xf16>, tensor<32x64xf16>, !acc
      scf.yield %next : !acc
    }
    tile.store %0, %c[%i, %i] : !acc, !tile.view<?x?xf32>
  }
  return
}

// CHECK-LABEL: @unchanged
// CHECK-NOT: scf.if
// CHECK: return
func.func @unchanged(%a: !view, %c: !tile.view<?x?xf32>, %i: i32, %k: i32) {
  %zero = arith.constant dense<0.0> : !acc
  %c32 = arith.constant 32 : i32
  %c16 = arith.constant 16 : i32
  // The slices overlap.
  tile.launch {
    %0 = scf.for %p = %i to %k step %c16 iter_args(%acc = %zero) -> !acc : i32 {
      %x = tile.load %a[%i, %p] : !view -> tensor<64x32xf16>
      %y = tile.load %a[%p, %i] : !view -> tensor<32x64xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x32xf16>, tensor<32x64xf16>, !acc
      scf.yield %next : !acc
    }
    tile.store %0, %c[%i, %i] : !acc, !tile.view<?x?xf32>
  }
  // B's origin moves along both dimensions.
  tile.launch {
    %0 = scf.for %p = %i to %k step %c32 iter_args(%acc = %zero) -> !acc : i32 {
      %column = arith.addi %p, %i : i32
      %x = tile.load %a[%i, %p] : !view -> tensor<64x32xf16>
      %y = tile.load %a[%p, %column] : !view -> tensor<32x64xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x32xf16>, tensor<32x64xf16>, !acc
      scf.yield %next : !acc
    }
    tile.store %0, %c[%i, %i] : !acc, !tile.view<?x?xf32>
  }
  // The program sets the stage count.
  tile.launch schedule <stages = 3> {
    %0 = scf.for %p = %i to %k step %c32 iter_args(%acc = %zero) -> !acc : i32 {
      %x = tile.load %a[%i, %p] : !view -> tensor<64x32xf16>
      %y = tile.load %a[%p, %i] : !view -> tensor<32x64xf16>
      %next = tile.mma %x, %y, %acc : tensor<64x32xf16>, tensor<32x64xf16>, !acc
      scf.yield %next : !acc
    }
    tile.store %0, %c[%i, %i] : !acc, !tile.view<?x?xf32>
  }
  return
}
