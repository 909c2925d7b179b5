// RUN: kernel-opt %s --split-input-file --verify-diagnostics --mlir-print-op-generic \
// RUN:   | kernel-opt --split-input-file | FileCheck %s

!view = !tile.view<?x?xf16>
!rows = tensor<64x1xi32>
!buffer = !tile.view<64x64xf16, shared>
func.func @ops(%view: !view, %rows: !rows, %buffer: !buffer, %barrier: !tile.barrier, %i: i32) {
  // CHECK: tile.async_gather {{.*}} : !tile.view<?x?xf16>[tensor<64x1xi32>, i32], !tile.view<64x64
  tile.async_gather %view[%rows, %i], %buffer : !view[!rows, i32], !buffer
  // CHECK: tile.tma_gather {{.*}} signal {{.*}}, !tile.barrier
  tile.tma_gather %view[%rows, %i], %buffer signal %barrier : !view[!rows, i32], !buffer, !tile.barrier
  // CHECK: tile.async_arrive
  tile.async_arrive %barrier
  return
}

// -----

!view = !tile.view<?x?xf16>
!rows = tensor<32x1xi32>
!buffer = !tile.view<64x64xf16, shared>
func.func @row_count(%view: !view, %rows: !rows, %buffer: !buffer, %i: i32) {
  // expected-error @below {{origin coordinate #0 must be an i32 or a column of one i32 for each row of 'buffer', but is 'tensor<32x1xi32>'}}
  tile.async_gather %view[%rows, %i], %buffer : !view[!rows, i32], !buffer
  return
}

// -----

!view = !tile.view<?x?xf16>
!rows = tensor<64x1xi32>
!buffer = !tile.view<64x64xf16, shared>
func.func @column_tile(%view: !view, %rows: !rows, %buffer: !buffer) {
  // expected-error @below {{origin coordinate #1 must be an i32, but is 'tensor<64x1xi32>'}}
  tile.async_gather %view[%rows, %rows], %buffer : !view[!rows, !rows], !buffer
  return
}

// -----

!view = !tile.view<?x?xf16, contiguous = 0>
!rows = tensor<64x1xi32>
!buffer = !tile.view<64x64xf16, shared>
func.func @column_major(%view: !view, %rows: !rows, %buffer: !buffer, %i: i32) {
  // expected-error @below {{'view' and 'buffer' must have 16-byte vectors along their last dimension}}
  tile.async_gather %view[%rows, %i], %buffer : !view[!rows, i32], !buffer
  return
}

// -----

!view = !tile.view<?x?xf16>
!rows = tensor<64x1xi32>
!buffer = !tile.view<64x8xf16, shared>
func.func @narrow_rows(%view: !view, %rows: !rows, %buffer: !buffer, %slot: !tile.slot, %i: i32) {
  // expected-error @below {{up to 256 rows of a multiple of 32 bytes, but has}}
  tile.tma_gather %view[%rows, %i], %buffer signal %slot : !view[!rows, i32], !buffer, !tile.slot
  return
}
