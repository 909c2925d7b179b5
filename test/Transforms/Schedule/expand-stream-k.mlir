// RUN: kernel-opt %s --tile-set-target=target=sm_90a --tile-choose-schedule=scheduler=stream_k \
// RUN:   --tile-expand-stream-k --verify-diagnostics | FileCheck %s

!in = !tile.view<256x512xf16, align = 16>
!out = !tile.view<256x64xf32>
!x = tensor<64x64xf16>
!acc = tensor<64x64xf32>

// The workspace is allocated outside the branch, and is empty if that is not taken.
// CHECK-LABEL: @accumulates
// CHECK: %[[COUNT:.*]] = arith.select %arg2
// CHECK: tile.alloc(%[[COUNT]]) : !tile.view<?x8xi32>
// CHECK: tile.alloc(%[[COUNT]]) : !tile.view<?x64x64xf32>
// CHECK: scf.if %arg2
// CHECK: tile.launch
// CHECK: tile.store %{{.*}} : tensor<128x8xi32>
// CHECK: tile.launch
// CHECK: %[[FIRST:.*]], %[[END:.*]], %[[BLOCK:.*]], %[[SOURCE:.*]] = tile.stream_k_range
// CHECK: scf.for
// CHECK: tile.poll %[[FLAGS:.*]][%[[SOURCE]],
// CHECK: tile.load %[[PARTIALS:.*]][%[[SOURCE]],
// CHECK: tile.store %[[SUM:.*]], %[[PARTIALS]][%[[BLOCK]],
// CHECK: tile.atomic add %{{.*}}, %[[FLAGS]][%[[BLOCK]], %{{.*}}] order release
// CHECK-NEXT: else
// CHECK-NEXT: tile.store %[[SUM]], %arg1
func.func @accumulates(%a: !in, %c: !out, %is_enabled: i1) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c256 = arith.constant 256 : i32
  scf.if %is_enabled {
    tile.launch {
      %zeros = arith.constant dense<0.0> : !acc
      tile.for_tiles (%i) to (%c256) step [64] {
        %sum = scf.for %p = %c0 to %c256 step %c64 iter_args(%acc = %zeros) -> !acc : i32 {
          %x = tile.load %a[%i, %p] : !in -> !x
          %next = tile.mma %x, %x, %acc : !x, !x, !acc
          scf.yield %next : !acc
        }
        tile.store %sum, %c[%i, %c0] : !acc, !out
      }
    }
  }
  return
}

// CHECK-LABEL: @unsupported
// CHECK-COUNT-3: #tile.scheduler<persistent>
func.func @unsupported(%a: !in, %c: !out) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c256 = arith.constant 256 : i32
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    // expected-remark @+1 {{the K loop must carry only tiles that it adds to}}
    tile.for_tiles (%i) to (%c256) step [64] {
      %sum = scf.for %p = %c0 to %c256 step %c64 iter_args(%acc = %zeros) -> !acc : i32 {
        %x = tile.load %a[%i, %p] : !in -> !x
        %doubled = arith.addf %acc, %acc : !acc
        %next = tile.mma %x, %x, %doubled : !x, !x, !acc
        scf.yield %next : !acc
      }
      tile.store %sum, %c[%i, %c0] : !acc, !out
    }
  }
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    // expected-remark @+1 {{signed i32 bounds that the host can compute}}
    tile.for_tiles (%i) to (%c256) step [64] {
      %sum = scf.for %p = %c0 to %i step %c64 iter_args(%acc = %zeros) -> !acc : i32 {
        %x = tile.load %a[%i, %p] : !in -> !x
        %next = tile.mma %x, %x, %acc : !x, !x, !acc
        scf.yield %next : !acc
      }
      tile.store %sum, %c[%i, %c0] : !acc, !out
    }
  }
  tile.launch {
    %zeros = arith.constant dense<0.0> : !acc
    // expected-remark @+1 {{the K loop, and the ops before it, must not write or print}}
    tile.for_tiles (%i) to (%c256) step [64] {
      tile.store %zeros, %c[%i, %c0] : !acc, !out
      %sum = scf.for %p = %c0 to %c256 step %c64 iter_args(%acc = %zeros) -> !acc : i32 {
        %x = tile.load %a[%i, %p] : !in -> !x
        %next = tile.mma %x, %x, %acc : !x, !x, !acc
        scf.yield %next : !acc
      }
      tile.store %sum, %c[%i, %c0] : !acc, !out
    }
  }
  return
}
