// A scheduler warp makes the requests of cluster launch control. The ring without
// buffers is its throttle: it requests a tile once the load role has begun the
// previous one.
// RUN: %check %s --target sm_100a --shapes '{700x264|1x8}' --seed '{0..2}'
// RUN: kernel-opt %s --tile-set-target=target=sm_100a --tile-choose-schedule \
// RUN:   --tile-lower-tile-loops | FileCheck %s --implicit-check-not tile.try_cancel

// CHECK: tile.role "scheduler"
// CHECK: tile.wait
// CHECK: tile.release
// CHECK: tile.try_cancel
// CHECK: tile.role "load"

!view = !tile.view<?x?xf32>
!buffer = !tile.view<64x32xf32, shared>

func.func @twice(%x: !view) -> !view {
  %c0 = arith.constant 0 : i32
  %m = tile.dim %x, 0 : !view
  %n = tile.dim %x, 1 : !view
  %y = tile.alloc(%m, %n) : !view
  tile.launch schedule <cluster = 2, persistent = true, launch_control = true> {
    %tiles = tile.ring depth 2 : !tile.ring<!buffer>
    %throttle = tile.ring depth 2 : !tile.ring<>
    tile.roles {
      tile.role "compute" warps 4 {
        tile.for_tiles (%i, %j) to (%m, %n) step [64, 32] {
          %slot, %buffer = tile.wait %tiles : !tile.ring<!buffer>
          %values = tile.load %buffer[%c0, %c0] : !buffer -> tensor<64x32xf32>
          tile.release %slot
          %twice = arith.addf %values, %values : tensor<64x32xf32>
          tile.store %twice, %y[%i, %j] : tensor<64x32xf32>, !view
        }
      }
      tile.role "scheduler" warps 1 solo {
        tile.for_tiles (%i, %j) to (%m, %n) step [64, 32] {
          %slot = tile.wait %throttle : !tile.ring<>
          tile.release %slot
        }
      }
      tile.role "load" warps 1 solo {
        tile.for_tiles (%i, %j) to (%m, %n) step [64, 32] {
          %ticket = tile.acquire %throttle : !tile.ring<>
          tile.publish %ticket
          %slot, %buffer = tile.acquire %tiles : !tile.ring<!buffer>
          tile.tma_load %x[%i, %j], %buffer signal %slot : !view, !buffer, !tile.slot
          tile.publish %slot after copies
        }
      }
    }
  }
  return %y : !view
}
