// RUN: kernel-opt %s --tile-set-target=target=sm_90a --tile-assign-layouts --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=tile.convert_layout

!view = !tile.view<?x?xf32, align = 16>
!tile = tensor<64x64xf32>
!half = tensor<64x64xf16>

// CHECK-LABEL: @coalesced
// CHECK: tile.load {{.*}} #tile.layout<({{.*}}), (4:1@reg, 16:1@lane)>
func.func @coalesced(%x: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %0 = tile.load %x[%c0, %c0] : !view -> !tile
    tile.store %0, %x[%c0, %c0] : !tile, !view
  }
  return
}

// The MMA's layout propagates to its loop, its reduction and the bias.
// CHECK-LABEL: @propagation
// CHECK: tile.load {{.*}} tensor<1x64xf32, #tile.layout<(), [[COLUMNS:\(2:1@reg, 4:1@lane, 8:]]
// CHECK: scf.for {{.*}} #tile.layout<(8:4@lane, 2:2@reg, 4:1@warp), [[COLUMNS]]
// CHECK: tile.reduce {{.*}} -> tensor<64x1xf32, #tile.layout<(8:4@lane, 2:1@reg, 4:1@warp), (), replicas = (4:1@lane)>>
func.func @propagation(%x: !view, %n: i32) {
  tile.launch {
    %ones = arith.constant dense<1.0> : !half
    %bias = tile.load %x[%n, %n] : !view -> tensor<1x64xf32>
    %start = tile.broadcast %bias : tensor<1x64xf32> -> !tile
    %result = scf.for %p = %n to %n step %n iter_args(%acc = %start) -> !tile : i32 {
      %0 = tile.tiled_mma %ones, %ones, %acc atom "mma.16x8x16" warps [4, 1] : !half, !half, !tile
      scf.yield %0 : !tile
    }
    %rows = tile.reduce %result add along 1 : !tile -> tensor<64x1xf32>
    tile.store %rows, %x[%n, %n] : tensor<64x1xf32>, !view
  }
  return
}

// CHECK-LABEL: @conflicting_layouts
// CHECK: tile.convert_layout
func.func @conflicting_layouts(%x: !view, %n: i32) {
  tile.launch {
    %0 = tile.load %x[%n, %n] : !view -> !tile
    %1 = tile.transpose %0 : !tile -> !tile
    %2 = arith.addf %0, %1 : !tile
    tile.store %2, %x[%n, %n] : !tile, !view
  }
  return
}

// A row that is broadcast to two shapes is loaded once for each layout.
// CHECK-LABEL: @two_broadcasts
// CHECK-DAG: tile.load {{.*}} -> tensor<1x64xf32, #tile.layout<(), (4:1@reg, 16:1@lane)
// CHECK-DAG: tile.load {{.*}} -> tensor<1x64xf32, #tile.layout<(), (2:1@reg, 32:1@lane)
func.func @two_broadcasts(%x: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %row = tile.load %x[%c0, %c0] : !view -> tensor<1x64xf32>
    %large = tile.broadcast %row : tensor<1x64xf32> -> !tile
    tile.store %large, %x[%c0, %c0] : !tile, !view
    %small = tile.broadcast %row : tensor<1x64xf32> -> tensor<4x64xf32>
    tile.store %small, %x[%c0, %c0] : tensor<4x64xf32>, !view
  }
  return
}
