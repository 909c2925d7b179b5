// RUN: kernel-opt %s --tile-set-target=target=sm_90a --tile-align-views | FileCheck %s

!view = !tile.view<?x?xf16>
!f32_view = !tile.view<?x?xf32, align = 16>
!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>

// CHECK-LABEL: @repacks_operands
// CHECK: %[[ALIGNED:.*]] = tile.is_aligned
// CHECK: %[[VIEW:.*]] = scf.if %[[ALIGNED]] -> (!tile.view<?x?xf16, align = 16>)
// CHECK: tile.assume_aligned
// CHECK: } else {
// CHECK: tile.alloc
// CHECK: tile.launch
// CHECK: tile.launch
// CHECK: tile.load %[[VIEW]]
func.func @repacks_operands(%a: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    %0 = tile.load %a[%c0, %c0] : !view -> !tile
    %1 = tile.mma %0, %0, %zeros : !tile, !tile, !acc
  }
  return
}

// CHECK-LABEL: @adds_aligned_variant
// CHECK: scf.if
// CHECK: tile.store {{.*}} !tile.view<?x?xf16, align = 16>
// CHECK: } else {
// CHECK: tile.store {{.*}} !tile.view<?x?xf16>
func.func @adds_aligned_variant(%x: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %zeros = arith.constant dense<0.0> : !tile
    tile.store %zeros, %x[%c0, %c0] : !tile, !view
  }
  return
}

// CHECK-LABEL: @unalignable_accesses
// CHECK-NOT: scf.if
func.func @unalignable_accesses(%x: !view, %odd: !tile.view<?x63xf16>, %any: i32) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %0 = tile.load %x[%c0, %any] : !view -> !tile
    tile.store %0, %odd[%c0, %c0] : !tile, !tile.view<?x63xf16>
  }
  return
}

// A gather never causes a repack, but follows its view to the repacked copy.
// CHECK-LABEL: @redirects_gathers
// CHECK-SAME: %[[TABLE:[^:]*]]: !tile.view<?xi32>
// CHECK-NOT: tile.is_aligned %[[TABLE]]
// CHECK: %[[VIEW:.*]] = scf.if
// CHECK-NOT: tile.is_aligned %[[TABLE]]
// CHECK: tile.gather %[[TABLE]]
// CHECK: tile.gather %[[VIEW]]
// CHECK: tile.load %[[VIEW]]
func.func @redirects_gathers(%table: !tile.view<?xi32>, %a: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    %row = tile.gather %table[%c0] : (!tile.view<?xi32>, i32) -> i32
    %element = tile.gather %a[%row, %row] : (!view, i32, i32) -> f16
    %0 = tile.load %a[%row, %c0] : !view -> !tile
    %1 = tile.mma %0, %0, %zeros : !tile, !tile, !acc
  }
  return
}

// A B that is rounded to tf32 is transposed for 128 rows of A, but not for 64.
// CHECK-LABEL: @transposes_tf32
// CHECK: tile.alloc{{.*}}contiguous = 0
// CHECK: tile.mma {{.*}}tensor<128x32xtf32>
// CHECK-NOT: contiguous = 0
// CHECK: tile.mma {{.*}}tensor<64x32xtf32>
func.func @transposes_tf32(%b: !f32_view, %c: !f32_view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %a = arith.constant dense<1.0> : tensor<128x32xtf32>
    %zeros = arith.constant dense<0.0> : tensor<128x64xf32>
    %loaded = tile.load %b[%c0, %c0] : !f32_view -> tensor<32x64xf32>
    %rounded = arith.truncf %loaded : tensor<32x64xf32> to tensor<32x64xtf32>
    %result = tile.mma %a, %rounded, %zeros : tensor<128x32xtf32>, tensor<32x64xtf32>, tensor<128x64xf32>
    tile.store %result, %c[%c0, %c0] : tensor<128x64xf32>, !f32_view
  }
  tile.launch {
    %a = arith.constant dense<1.0> : tensor<64x32xtf32>
    %zeros = arith.constant dense<0.0> : !acc
    %loaded = tile.load %b[%c0, %c0] : !f32_view -> tensor<32x64xf32>
    %rounded = arith.truncf %loaded : tensor<32x64xf32> to tensor<32x64xtf32>
    %result = tile.mma %a, %rounded, %zeros : tensor<64x32xtf32>, tensor<32x64xtf32>, !acc
    tile.store %result, %c[%c0, %c0] : !acc, !f32_view
  }
  return
}
