// RUN: %check %s --target %all --entry different_regions --shapes '192x96 96x64'
// RUN: %check %s --target %tma --entry different_regions --shapes '192x96 96x64' --options cluster=2
// RUN: %check %s --target %primary --entry nested_matmul --shapes '192x96 96x64'
// RUN: %check %s --target %tma --entry row_in_one_role --shapes '192x96 96x64' --options cluster=2
// RUN: %check %s --target '{sm_80|gfx1201}' --entry hazards --shapes 64x64

!operand = !tile.view<?x?xf16, align = 16>
!result = !tile.view<?x?xf32>
!acc = tensor<64x64xf32>
!a = tensor<64x32xf16>
!b = tensor<32x64xf16>

// The two regions have different arguments, and each has a load.
func.func @different_regions(%a: !operand, %b: !operand) -> !result {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %m = tile.dim %a, 0 : !operand
  %n = tile.dim %b, 1 : !operand
  %c = tile.alloc(%m, %n) : !result
  tile.launch {
    tile.for_tiles (%i, %j) to (%m, %n) step [64, 64] {
      %zeros = arith.constant dense<0.0> : !acc
      %end:3 = scf.while (%acc = %zeros, %k = %c0) : (!acc, i32) -> (i32, !a, !acc) {
        %x = tile.load %a[%i, %k] : !operand -> !a
        %continues = arith.cmpi slt, %k, %i : i32
        scf.condition(%continues) %k, %x, %acc : i32, !a, !acc
      } do {
      ^bb0(%k: i32, %x: !a, %acc: !acc):
        %y = tile.load %b[%k, %j] : !operand -> !b
        %next_acc = tile.mma %x, %y, %acc : !a, !b, !acc
        %next_k = arith.addi %k, %c32 : i32
        scf.yield %next_acc, %next_k : !acc, i32
      }
      %y = tile.load %b[%c0, %j] : !operand -> !b
      %total = tile.mma %end#1, %y, %end#2 : !a, !b, !acc
      tile.store %total, %c[%i, %j] : !acc, !result
    }
  }
  return %c : !result
}

// Only the loads use the row, but every role ends the loop in the block that pads the cluster.
func.func @row_in_one_role(%a: !operand, %b: !operand) -> !result {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %m = tile.dim %a, 0 : !operand
  %k_extent = tile.dim %a, 1 : !operand
  %n = tile.dim %b, 1 : !operand
  %c = tile.alloc(%m, %n) : !result
  tile.launch {
    tile.for_tiles (%i, %j) to (%m, %n) step [64, 64] {
      %zeros = arith.constant dense<0.0> : !acc
      %end:2 = scf.while (%acc = %zeros, %k = %c0) : (!acc, i32) -> (!acc, i32) {
        %continues = arith.cmpi slt, %k, %k_extent : i32
        scf.condition(%continues) %acc, %k : !acc, i32
      } do {
      ^bb0(%acc: !acc, %k: i32):
        %x = tile.load %a[%i, %k] : !operand -> !a
        %y = tile.load %b[%k, %j] : !operand -> !b
        %next_acc = tile.mma %x, %y, %acc : !a, !b, !acc
        %next_k = arith.addi %k, %c32 : i32
        scf.yield %next_acc, %next_k : !acc, i32
      }
      tile.store %end#0, %c[%i, %j] : !acc, !result
    }
  }
  return %c : !result
}

// A pipelined loop and its store are in the region of the condition.
func.func @nested_matmul(%a: !operand, %b: !operand) -> !result {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %c64 = arith.constant 64 : i32
  %m = tile.dim %a, 0 : !operand
  %k_extent = tile.dim %a, 1 : !operand
  %c = tile.alloc(%m, %c64) : !result
  tile.launch {
    %end = scf.while (%i = %c0) : (i32) -> i32 {
      %zeros = arith.constant dense<0.0> : !acc
      %total = scf.for %k = %c0 to %k_extent step %c32 iter_args(%acc = %zeros) -> !acc : i32 {
        %x = tile.load %a[%i, %k] : !operand -> !a
        %y = tile.load %b[%k, %c0] : !operand -> !b
        %next_acc = tile.mma %x, %y, %acc : !a, !b, !acc
        scf.yield %next_acc : !acc
      }
      tile.store %total, %c[%i, %c0] : !acc, !result
      %next_i = arith.addi %i, %c64 : i32
      %continues = arith.cmpi slt, %next_i, %m : i32
      scf.condition(%continues) %next_i : i32
    } do {
    ^bb0(%i: i32):
      scf.yield %i : i32
    }
  }
  return %c : !result
}

// Each region reads what other threads wrote in the other, and in the iteration before.
func.func @hazards(%x: !result) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  tile.launch {
    %end = scf.while (%row = %c0) : (i32) -> i32 {
      %next_row = arith.addi %row, %c1 : i32
      %rows = tile.load %x[%row, %c0] : !result -> tensor<1x64xf32>
      tile.store %rows, %x[%next_row, %c0] : tensor<1x64xf32>, !result
      %continues = arith.cmpi slt, %row, %c3 : i32
      scf.condition(%continues) %next_row : i32
    } do {
    ^bb0(%row: i32):
      %tile = tile.load %x[%c0, %c0] : !result -> !acc
      %transposed = tile.transpose %tile : !acc -> !acc
      tile.store %transposed, %x[%c0, %c0] : !acc, !result
      scf.yield %row : i32
    }
    %last = tile.load %x[%end, %c1] : !result -> tensor<1x64xf32>
    tile.store %last, %x[%c0, %c0] : tensor<1x64xf32>, !result
  }
  return
}
