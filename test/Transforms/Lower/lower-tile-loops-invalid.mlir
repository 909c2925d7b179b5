// RUN: kernel-opt %s --tile-lower-tile-loops --verify-diagnostics

!view = !tile.view<?x?xf16, align = 16>
!buffer = !tile.view<64x64xf16, shared>
!ring = !tile.ring<!buffer>
module attributes {tile.target = "sm_90a"} {
  func.func @multicast_in_while(%view: !view, %rows: i32, %continues: i1) {
    tile.launch schedule <warps = 4, cluster = 2> {
      %ring = tile.ring depth 1 : !ring
      tile.for_tiles (%i, %j) to (%rows, %rows) step [64, 64] {
        scf.while : () -> () {
          scf.condition(%continues)
        } do {
          %free, %to = tile.acquire %ring : !ring
          // expected-error @below {{cannot multicast inside an scf.while}}
          tile.tma_load %view[%j, %j], %to signal %free multicast : !view, !buffer, !tile.slot
          tile.publish %free after copies
          %full, %from = tile.wait %ring : !ring
          tile.release %full
          scf.yield
        }
      }
    }
    return
  }
}
