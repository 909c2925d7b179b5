// Operands that are in registers. select-mma.test covers operands in rings.

// DEFINE: %{opt} = kernel-opt %s --tile-set-target=target
// DEFINE: %{check} = FileCheck %s --implicit-check-not=tile.mma --check-prefix

// RUN: %{opt}=gfx1100 --tile-select-mma | %{check}=WARP
// WARP: tile.tiled_mma {{.*}} atom "wmma.gfx11.permuted"

// wgmma reads A from registers and B from shared memory.
// RUN: %{opt}=sm_90a --tile-select-mma | %{check}=WGMMA
// WGMMA: %[[A:.*]] = tile.load {{.*}} -> tensor<128x32xf16>
// WGMMA: tile.store {{.*}} !tile.view<32x64xf16, shared
// WGMMA: %[[B:.*]] = tile.descriptor
// WGMMA: %[[PENDING:.*]] = tile.wgmma %[[A]], %[[B]]
// WGMMA: tile.await %[[PENDING]]

// tcgen05.mma reads B from shared memory, and accumulates in tensor memory.
// RUN: %{opt}=sm_100a --tile-select-mma | %{check}=UMMA
// UMMA: tile.store {{.*}} !tile.view<32x64xf16, shared
// UMMA: tile.umma
// UMMA: tile.publish {{.*}} after mma
// UMMA: tile.load {{.*}} !tile.view<128x64xf32, tmem>

!in = !tile.view<?x?xf16>
!out = !tile.view<?x?xf32>
!a = tensor<128x32xf16>
!b = tensor<32x64xf16>
!acc = tensor<128x64xf32>

func.func @register_operands(%in: !in, %out: !out, %i: i32) {
  tile.launch schedule <warps = 4> {
    %zeros = arith.constant dense<0.0> : !acc
    %a = tile.load %in[%i, %i] : !in -> !a
    %b = tile.load %in[%i, %i] : !in -> !b
    %result = tile.mma %a, %b, %zeros : !a, !b, !acc
    tile.store %result, %out[%i, %i] : !acc, !out
  }
  return
}
