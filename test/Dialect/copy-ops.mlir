// RUN: kernel-opt %s --mlir-print-op-generic | kernel-opt | FileCheck %s
// RUN: kernel-opt %s --emit-bytecode | kernel-opt | FileCheck %s

!view = !tile.view<?x?xf16>
!map = !tile.tensor_map<!view>
!buffer = !tile.view<64x64xf16, shared>

func.func @ops(%view: !view, %map: !map, %buffer: !buffer, %slot: !tile.slot,
               %barrier: !tile.barrier, %i: i32) {
  // CHECK: tile.tma_load {{.*}}[{{.*}}], {{.*}} signal {{.*}}
  tile.tma_load %view[%i, %i], %buffer signal %slot : !view, !buffer, !tile.slot
  // CHECK: tile.tma_load {{.*}}[{{.*}}], {{.*}} signal {{.*}} multicast
  tile.tma_load %map[%i, %i], %buffer signal %barrier multicast : !map, !buffer, !tile.barrier
  // CHECK: tile.tma_store {{.*}}[{{.*}}]
  tile.tma_store %buffer, %view[%i, %i] : !buffer, !view
  // CHECK: tile.tma_store {{.*}}] each_warp :
  tile.tma_store %buffer, %view[%i, %i] each_warp : !buffer, !view
  // CHECK: tile.tma_store {{.*}}] add :
  tile.tma_store %buffer, %view[%i, %i] add : !buffer, !view
  // CHECK: tile.tma_store {{.*}}] each_warp add :
  tile.tma_store %buffer, %view[%i, %i] each_warp add : !buffer, !view
  // CHECK: tile.async_copy {{.*}}[{{.*}}], {{.*}}
  tile.async_copy %view[%i, %i], %buffer : !view, !buffer
  return
}
