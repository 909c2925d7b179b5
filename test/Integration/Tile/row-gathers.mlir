// Gathered rows that feed an MMA. Random integers are from 1 to 8, so the row
// indices repeat, and some are outside the view.

// RUN: %check %s --target %all --define 'FIELD=warps VALUE=4' --entry '{gather_m|gather_k}'
// RUN: %check %s --target %tma --define '{FIELD=cluster VALUE=2|FIELD=replicas VALUE=2|FIELD=stages VALUE=1}' --entry gather_m
// RUN: %check %s --target sm_90a --define 'FIELD=warps VALUE=4' --entry gather_m --offset 1

// DEFINE: %{emit} = sed 's/$FIELD = $VALUE/warps = 4/' %s | kernel-compile - --entry gather_m --emit asm --target
// RUN: %{emit} sm_100a | FileCheck %s --check-prefix=TMA
// RUN: %{emit} sm_90a | FileCheck %s --check-prefix=MBARRIER
// RUN: %{emit} sm_80 | FileCheck %s --check-prefix=LOCAL
// TMA-COUNT-8: tile::gather4
// MBARRIER-DAG: cp.async.cg.shared.global
// MBARRIER-DAG: cp.async.mbarrier.arrive.noinc
// MBARRIER-DAG: wgmma.wait_group.sync.aligned {{.*}}1;
// LOCAL: cp.async.wait_group {{.*}}{{[1-9]}};

!x = !tile.view<200x328xf16>
!w = !tile.view<328x64xf16>
!y = !tile.view<300x64xf32>
!list = !tile.view<299xi32>
!rows = tensor<128x1xi32>
!indices = tensor<128x64xi32>
!acc = tensor<128x64xf32>

// The first matmul of a mixture of experts. The indices also scale the result.
func.func @gather_m(%x: !x, %w: !w, %list: !list, %y: !y) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c300 = arith.constant 300 : i32
  %c328 = arith.constant 328 : i32
  tile.launch schedule <$FIELD = $VALUE> {
    tile.for_tiles (%i, %j) to (%c300, %c64) step [128, 64] {
      %zero = arith.constant dense<0.0> : !acc
      %c37 = arith.constant dense<37> : !rows
      %0 = tile.load %list[%i] : !list -> tensor<1x128xi32>
      %1 = tile.transpose %0 : tensor<1x128xi32> -> !rows
      %2 = arith.muli %1, %c37 : !rows
      %3 = tile.iota 0 : !rows
      %4 = arith.subi %2, %3 : !rows
      %rows = tile.broadcast %4 : !rows -> !indices
      %sum = scf.for %k = %c0 to %c328 step %c64 iter_args(%acc = %zero) -> !acc : i32 {
        %5 = tile.iota 1 : !indices
        %6 = tile.splat %k : !indices
        %columns = arith.addi %5, %6 : !indices
        %a = tile.gather %x[%rows, %columns] : (!x, !indices, !indices) -> tensor<128x64xf16>
        %b = tile.load %w[%k, %j] : !w -> tensor<64x64xf16>
        %next = tile.mma %a, %b, %acc : tensor<128x64xf16>, tensor<64x64xf16>, !acc
        scf.yield %next : !acc
      }
      %scales = arith.sitofp %rows : !indices to !acc
      %scaled = arith.mulf %sum, %scales : !acc
      tile.store %scaled, %y[%i, %j] : !acc, !y
    }
  }
  return
}

// Its weight gradient: both operands are gathered, with new rows in each iteration.
!k_indices = tensor<32x64xi32>
!square = tensor<64x64xf32>
func.func @gather_k(%x: !x, %w: !w, %list: !list, %y: !y) {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %c128 = arith.constant 128 : i32
  %c300 = arith.constant 300 : i32
  tile.launch schedule <$FIELD = $VALUE> {
    tile.for_tiles (%i) to (%c128) step [64] {
      %zero = arith.constant dense<0.0> : !square
      %sum = scf.for %k = %c0 to %c300 step %c32 iter_args(%acc = %zero) -> !square : i32 {
        %0 = tile.load %list[%k] : !list -> tensor<1x32xi32>
        %1 = tile.transpose %0 : tensor<1x32xi32> -> tensor<32x1xi32>
        %2 = tile.broadcast %1 : tensor<32x1xi32> -> !k_indices
        %3 = tile.splat %k : !k_indices
        %rows = arith.addi %2, %3 : !k_indices
        %iota = tile.iota 1 : !k_indices
        %4 = tile.splat %i : !k_indices
        %columns = arith.addi %iota, %4 : !k_indices
        %5 = tile.gather %x[%rows, %columns] : (!x, !k_indices, !k_indices) -> tensor<32x64xf16>
        %a = tile.transpose %5 : tensor<32x64xf16> -> tensor<64x32xf16>
        %b = tile.gather %w[%rows, %iota] : (!w, !k_indices, !k_indices) -> tensor<32x64xf16>
        %next = tile.mma %a, %b, %acc : tensor<64x32xf16>, tensor<32x64xf16>, !square
        scf.yield %next : !square
      }
      tile.store %sum, %y[%i, %c0] : !square, !y
    }
  }
  return
}
