// RUN: kernel-opt %s --tile-set-target=target=sm_90a --tile-pad-mmas | FileCheck %s

!view = !tile.view<?x?xf16>

// The loads and the loop take the padded shape, so the MMA is pipelined as usual.
// CHECK-LABEL: @rows
// CHECK: scf.for {{.*}} -> (tensor<64x8xf32>)
// CHECK-NEXT: tile.load {{.*}} -> tensor<64x32xf16>
// CHECK-NEXT: tile.load {{.*}} -> tensor<32x8xf16>
// CHECK-NEXT: tile.mma
// CHECK: tile.extract {{.*}} -> tensor<16x5xf32>
func.func @rows(%a: !view, %c: !tile.view<?x?xf32>, %k: i32) {
  %zero = arith.constant dense<0.0> : tensor<16x5xf32>
  tile.launch {
    %0 = scf.for %p = %k to %k step %k iter_args(%acc = %zero) -> tensor<16x5xf32> : i32 {
      %x = tile.load %a[%k, %p] : !view -> tensor<16x32xf16>
      %y = tile.load %a[%p, %k] : !view -> tensor<32x5xf16>
      %next = tile.mma %x, %y, %acc : tensor<16x32xf16>, tensor<32x5xf16>, tensor<16x5xf32>
      scf.yield %next : tensor<16x5xf32>
    }
    tile.store %0, %c[%k, %k] : tensor<16x5xf32>, !tile.view<?x?xf32>
  }
  return
}

// The padding of K is zero, and N beyond the instruction's maximum is split.
// CHECK-LABEL: @depth_and_columns
// CHECK-COUNT-2: arith.select
// CHECK: tile.mma {{.*}} tensor<64x16xf16>, tensor<16x144xf16>
// CHECK: tile.mma {{.*}} tensor<64x16xf16>, tensor<16x144xf16>
func.func @depth_and_columns(%a: !view, %c: !tile.view<?x?xf32>, %k: i32) {
  %zero = arith.constant dense<0.0> : tensor<64x288xf32>
  tile.launch {
    %x = tile.load %a[%k, %k] : !view -> tensor<64x8xf16>
    %y = tile.load %a[%k, %k] : !view -> tensor<8x288xf16>
    %0 = tile.mma %x, %y, %zero : tensor<64x8xf16>, tensor<8x288xf16>, tensor<64x288xf32>
    tile.store %0, %c[%k, %k] : tensor<64x288xf32>, !tile.view<?x?xf32>
  }
  return
}
