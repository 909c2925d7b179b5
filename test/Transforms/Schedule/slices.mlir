// DEFINE: %{opt} = kernel-opt %s --split-input-file --verify-diagnostics \
// DEFINE:   --tile-set-target=target=sm_100a --tile-slice-rows
// RUN: %{opt} | FileCheck %s --check-prefix SLICE
// RUN: %{opt} --tile-stage-operands --tile-select-mma --tile-interleave-slices \
// RUN:   | FileCheck %s --check-prefix INTERLEAVE

!in = !tile.view<?x?xf16, align = 16>
!out = !tile.view<?x?xf32, align = 16>

// SLICE: %[[SLICE:.*]] = tile.id slice
// SLICE: %[[FIRST:.*]] = arith.muli %[[SLICE]], %c128
// SLICE: tile.load %arg0[%[[FIRST]], {{.*}} tensor<128x64xf16>
// SLICE: tile.load %arg1{{.*}} tensor<64x32xf16>
// SLICE: tile.mma {{.*}} tensor<128x32xf32>
// SLICE: tile.store {{.*}}[%[[FIRST]], {{.*}} tensor<128x32xf32>

// B is loaded once, and held until the second slice's MMA.
// INTERLEAVE: scf.for
// INTERLEAVE: tile.tma_load %arg1
// INTERLEAVE: %[[B:.*]], %{{.*}} = tile.wait
// INTERLEAVE: tile.umma {{.*}}tile.slice = 0
// INTERLEAVE-NOT: tile.tma_load
// INTERLEAVE: tile.umma {{.*}}tile.slice = 1
// INTERLEAVE: tile.release %[[B]] after mma
func.func @rows(%a: !in, %b: !in, %c: !out, %count: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : tensor<256x32xf32>
  tile.launch schedule <slices = 2> {
    %x = tile.load %a[%c0, %c0] : !in -> tensor<256x64xf16>
    %total = scf.for %i = %c0 to %count step %c1 iter_args(%acc = %zeros) -> tensor<256x32xf32> : i32 {
      %y = tile.load %b[%i, %c0] : !in -> tensor<64x32xf16>
      %next = tile.mma %x, %y, %acc : tensor<256x64xf16>, tensor<64x32xf16>, tensor<256x32xf32>
      scf.yield %next : tensor<256x32xf32>
    }
    tile.store %total, %c[%c0, %c0] : tensor<256x32xf32>, !out
  }
  return
}

// -----

!in = !tile.view<?x?xf16, align = 16>
!out = !tile.view<?x?xf32, align = 16>

func.func @column_sums(%a: !in, %c: !out) {
  %c0 = arith.constant 0 : i32
  %zeros = arith.constant dense<0.0> : tensor<256x32xf32>
  // expected-error @below {{cannot apply slices = 2: 'tile.reduce' combines different rows}}
  tile.launch schedule <slices = 2> {
    %x = tile.load %a[%c0, %c0] : !in -> tensor<256x64xf16>
    %y = tile.load %a[%c0, %c0] : !in -> tensor<64x32xf16>
    %z = tile.mma %x, %y, %zeros : tensor<256x64xf16>, tensor<64x32xf16>, tensor<256x32xf32>
    %sums = tile.reduce %z add along 0 : tensor<256x32xf32> -> tensor<1x32xf32>
    tile.store %sums, %c[%c0, %c0] : tensor<1x32xf32>, !out
  }
  return
}

// -----

!in = !tile.view<?x?xf16, align = 16>
!out = !tile.view<?x?xf32, align = 16>

func.func @in_place(%a: !in, %c: !out) {
  %c0 = arith.constant 0 : i32
  // expected-error @below {{'tile.store' must store the rows of an MMA, to a view that no other op accesses}}
  tile.launch schedule <slices = 2> {
    %x = tile.load %a[%c0, %c0] : !in -> tensor<256x64xf16>
    %y = tile.load %a[%c0, %c0] : !in -> tensor<64x32xf16>
    %acc = tile.load %c[%c0, %c0] : !out -> tensor<256x32xf32>
    %z = tile.mma %x, %y, %acc : tensor<256x64xf16>, tensor<64x32xf16>, tensor<256x32xf32>
    tile.store %z, %c[%c0, %c0] : tensor<256x32xf32>, !out
  }
  return
}
