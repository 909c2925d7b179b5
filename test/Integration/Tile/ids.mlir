// RUN: %check %s --target %tma --define 'CLUSTER=2 ID={cluster_rank|block_count}'
// RUN: %check %s --target %warp --define 'CLUSTER=1 ID=cluster_rank'

!view = !tile.view<6x8xi32>

func.func @ids() -> !view {
  %c0 = arith.constant 0 : i32
  %c6 = arith.constant 6 : i32
  %y = tile.alloc : !view
  tile.launch blocks %c6 schedule <cluster = $CLUSTER> {
    %block = tile.id block
    %id = tile.id $ID
    %0 = tile.splat %id : tensor<1x8xi32>
    tile.store %0, %y[%block, %c0] : tensor<1x8xi32>, !view
  }
  return %y : !view
}
