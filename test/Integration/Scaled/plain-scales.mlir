// On tcgen05, the matmul's own threads rearrange plain scales into atoms.

// A loop may start and end within a chunk of scales, and its role may have other work.
// DEFINE: %{check} = %check %s --target sm_100a --strict --check-launch-count
// RUN: %{check} --define 'FIRST={0|3} END={3|4|18} ENGINE=auto' --options 'cluster=2'
// RUN: %{check} --define 'FIRST=5 END=18 ENGINE=auto' --options '{warps=8|warps=16|stages=1}'
// A load that does not use TMA.
// RUN: %{check} --define 'FIRST=5 END=9 ENGINE=threads' --options 'cluster=2'

// RUN: %compile %s --target sm_100a --define 'FIRST=0 END=18 ENGINE=auto' --options cluster=2 \
// RUN:   --emit asm | FileCheck %s
// CHECK-DAG: fence.release.sync_restrict::shared::cta.cluster
// CHECK-DAG: tcgen05.cp.cta_group::2

!a = !tile.view<250x2304xf8E4M3FN>
!b = !tile.view<100x2304xf8E4M3FN>
!a_scales = !tile.view<250x80xf8E8M0FNU>
!b_scales = !tile.view<100x80xf8E8M0FNU>
!c = !tile.view<250x100xf32>
!operand = tensor<128x128xf8E4M3FN>
!scales = tensor<128x4xf8E8M0FNU>
!acc = tensor<128x128xf32>

func.func @steps(%a: !a, %b: !b, %a_scales: !a_scales, %b_scales: !b_scales) -> !c
    attributes {launches = 1} {
  %c1 = arith.constant 1 : i32
  %c4 = arith.constant 4 : i32
  %c128 = arith.constant 128 : i32
  %first = arith.constant $FIRST : i32
  %end = arith.constant $END : i32
  %m = tile.dim %a, 0 : !a
  %n = tile.dim %b, 0 : !b
  %c = tile.alloc : !c
  tile.launch {
    tile.for_tiles (%i, %j) to (%m, %n) step [128, 128] {
      %zeros = arith.constant dense<0.0> : !acc
      %sum = scf.for %step = %first to %end step %c1 iter_args(%acc = %zeros) -> !acc : i32 {
        %k = arith.muli %step, %c128 : i32
        %column = arith.muli %step, %c4 : i32
        %x = tile.load %a[%i, %k] : !a -> !operand
        %y = tile.load %b[%j, %k] : !b -> !operand
        %x_scales = tile.load %a_scales[%i, %column] : !a_scales -> !scales
        %y_scales = tile.load %b_scales[%j, %column] {tile.schedule = #tile.op_schedule<engine = $ENGINE>}
            : !b_scales -> !scales
        %transposed = tile.transpose %y : !operand -> !operand
        %next = tile.mma %x, %transposed, %acc a_scale(%x_scales : !scales) b_scale(%y_scales : !scales)
            : !operand, !operand, !acc
        scf.yield %next : !acc
      }
      tile.store %sum, %c[%i, %j] : !acc, !c
    }
  }
  return %c : !c
}
