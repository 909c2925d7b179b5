// RUN: kernel-opt %s --tile-set-target=target=sm_100a --tile-check --split-input-file --verify-diagnostics

!tmem = !tile.view<128x64xf32, tmem>
func.func @f() {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %acc = tile.alloc : !tmem
    // expected-error @below {{accesses 32x64 elements of tensor memory at [0, 0] with 4 warps starting at warp 0, but requires}}
    %0 = tile.load %acc[%c0, %c0] : !tmem -> tensor<32x64xf32>
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
func.func @f(%view: !view, %n: i32) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %buffer = tile.alloc : !buffer
    // expected-error @below {{origin coordinate #1 (the contiguous dimension) must provably be a multiple of 8, but is a run-time value}}
    tile.tma_store %buffer, %view[%c0, %n] : !buffer, !view
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
!tile = tensor<64x64xf16>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %buffer = tile.alloc : !buffer
    // expected-error @below {{writes its view asynchronously, but 'tile.load' in the same launch reads the same array}}
    tile.tma_store %buffer, %view[%c0, %c0] : !buffer, !view
    // expected-note @below {{the conflicting access is here}}
    %0 = tile.load %view[%c0, %c0] : !view -> !tile
  }
  return
}

// -----

!small = !tile.view<8x64xf16, shared>
!view = !tile.view<?x?xf16>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch schedule <cluster = 2> {
    %buffer = tile.alloc : !small
    %full = tile.barrier_alloc arrivals 1
    // expected-error @below {{multicasts to 2 blocks, but its buffer of 8x64 elements cannot be split}}
    tile.tma_load %view[%c0, %c0], %buffer signal %full multicast : !view, !small, !tile.barrier
  }
  return
}

// -----

!view = !tile.view<?xi32>
func.func @f(%view: !view, %n: i32) {
  tile.launch {
    // expected-note @below {{the dependence is here}}
    %0 = tile.gather %view[%n] : (!view, i32) -> i32
    // expected-error @below {{has a bound that depends on 'tile.gather'}}
    tile.for_tiles (%i) to (%0) step [8] {
      %1 = tile.splat %0 : tensor<1x8xi32>
      tile.store %1, %view[%i] : tensor<1x8xi32>, !view
    }
  }
  return
}

// -----

!view = !tile.view<?xi32>
func.func @f(%view: !view, %n: i32) {
  tile.launch schedule <cluster = 2> {
    // expected-error @below {{has a 'tile.poll', which requires tiles in row-major order}}
    tile.for_tiles (%i) to (%n) step [1] {
      tile.poll %view[%i] until %n : !view
    }
  }
  return
}

// -----

!view = !tile.view<?x?xf16, align = 16>
!buffer = !tile.view<64x64xf16, shared>
func.func @f(%view: !view, %flags: !tile.view<?xi32>, %x: i32) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %buffer = tile.alloc : !buffer
    // expected-error @below {{completes asynchronously, so the atomics of this launch cannot order it}}
    tile.tma_store %buffer, %view[%c0, %c0] : !buffer, !view
    %one = tile.splat %x : tensor<1x1xi32>
    %old = tile.atomic add %one, %flags[%c0] order release : tensor<1x1xi32>, !tile.view<?xi32>
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %buffer = tile.alloc : !buffer
    %block = tile.id block
    %clamped = tile.shrink %view, 0 to %block : !view
    // expected-error @below {{requires a host-computable view}}
    tile.tma_store %buffer, %clamped[%c0, %c0] : !buffer, !view
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<8x64xf16, shared>
func.func @f(%view: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch schedule <warps = 3> {
    %buffer = tile.alloc : !buffer
    // expected-error @below {{whole TMA boxes per warp, but stores 8 rows with 3 warps}}
    tile.tma_store %buffer, %view[%c0, %c0] each_warp : !buffer, !view
  }
  return
}

// -----

func.func @f() {
  %zero = arith.constant 0 : i32
  %data = tile.data dense<1.0> : tensor<8xf32> -> !tile.view<8xf32>
  tile.launch {
    %x = tile.load %data[%zero] : !tile.view<8xf32> -> tensor<1x8xf32>
    // expected-error @below {{writes a view of tile.data, which is read-only}}
    tile.store %x, %data[%zero] : tensor<1x8xf32>, !tile.view<8xf32>
  }
  return
}

// -----

!view = !tile.view<?x?xf16>
!buffer = !tile.view<64x64xf16, shared>
func.func @f(%view: !view) {
  tile.launch {
    %c0 = arith.constant 0 : i32
    %row = arith.constant -8 : i32
    %buffer = tile.alloc : !buffer
    // expected-error @below {{origin coordinate #0 must provably be non-negative, but is -8}}
    tile.tma_store %buffer, %view[%row, %c0] : !buffer, !view
  }
  return
}
