// RUN: %check %s --target %nvidia --entry async_gather
// RUN: %check %s --target sm_100a --entry tma_gather

// DEFINE: %{expect-error} = not kernel-compile %s -o /dev/null 2>> %t
// RUN: rm -f %t
// RUN: %{expect-error} --target gfx942 --entry async_gather
// RUN: %{expect-error} --target sm_90a --entry tma_gather
// RUN: %{expect-error} --target sm_100a --entry three_warps
// RUN: %{expect-error} --target sm_90a --entry no_ring
// RUN: FileCheck %s < %t
// CHECK: error: 'tile.async_gather' op cannot run on gfx942, which has no asynchronous copies
// CHECK: error: 'tile.tma_gather' op cannot run on sm_90a, which has no TMA gathers
// CHECK: error: 'tile.tma_gather' op gathers 32 rows with 3 warps, but each warp requires a multiple of 4 rows
// CHECK: error: 'tile.async_gather' op requires a buffer from tile.acquire

!list = !tile.view<32x1xi32>
!pages = !tile.view<6x20x56xf16>
!table = !tile.view<7x56xf16>
!out = !tile.view<32x48xf16>
!rows = tensor<32x1xi32>
!tile = tensor<32x48xf16>
!buffer = !tile.view<32x48xf16, shared>
!ring = !tile.ring<!buffer>

func.func @async_gather(%x: !pages, %list: !list, %y: !out) {
  %c0 = arith.constant 0 : i32
  %c16 = arith.constant 16 : i32
  tile.launch {
    %ring = tile.ring : !ring
    %pages = tile.load %list[%c0, %c0] : !list -> !rows
    %rows = tile.iota 0 : !rows
    %empty, %to = tile.acquire %ring : !ring
    tile.async_gather %x[%pages, %rows, %c16], %to : !pages[!rows, !rows, i32], !buffer
    tile.publish %empty after copies
    %full, %from = tile.wait %ring : !ring
    %tile = tile.load %from[%c0, %c0] : !buffer -> !tile
    tile.release %full
    tile.store %tile, %y[%c0, %c0] : !tile, !out
  }
  return
}

func.func @tma_gather(%x: !table, %list: !list, %y: !out) {
  %c0 = arith.constant 0 : i32
  %c16 = arith.constant 16 : i32
  tile.launch {
    %buffer = tile.alloc : !buffer
    %full = tile.barrier_alloc arrivals 1
    %rows = tile.load %list[%c0, %c0] : !list -> !rows
    tile.barrier_expect %full bytes 3072
    tile.tma_gather %x[%rows, %c16], %buffer signal %full : !table[!rows, i32], !buffer, !tile.barrier
    tile.barrier_wait %full parity %c0
    %tile = tile.load %buffer[%c0, %c0] : !buffer -> !tile
    tile.store %tile, %y[%c0, %c0] : !tile, !out
  }
  return
}

func.func @three_warps(%x: !table) {
  %c0 = arith.constant 0 : i32
  tile.launch schedule <warps = 3> {
    %buffer = tile.alloc : !buffer
    %full = tile.barrier_alloc arrivals 1
    %rows = tile.iota 0 : !rows
    tile.tma_gather %x[%rows, %c0], %buffer signal %full : !table[!rows, i32], !buffer, !tile.barrier
  }
  return
}

func.func @no_ring(%x: !table) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %buffer = tile.alloc : !buffer
    %rows = tile.iota 0 : !rows
    tile.async_gather %x[%rows, %c0], %buffer : !table[!rows, i32], !buffer
  }
  return
}
