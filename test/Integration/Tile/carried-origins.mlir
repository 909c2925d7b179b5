// A coordinate that a loop carries has the alignment, the sign and the dependence
// on the block of its own values, not those of the induction variable.
// RUN: %check %s --target '{sm_100a|sm_90a|sm_80|gfx1201}' --entry unaligned --shapes 64x512
// RUN: %check %s --target '{sm_100a|sm_90a|sm_80|gfx1201}' --entry negative --shapes 256x64
// RUN: %check %s --target '{sm_100a|sm_90a}' --entry per_block --shapes '256x256 1024x64' \
// RUN:   --options 'cluster={1|2}'

!halves = !tile.view<?x?xf16, align = 16>
!floats = !tile.view<?x?xf32, align = 16>

func.func @unaligned(%x: !floats) -> !floats {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %m = tile.dim %x, 0 : !floats
  %n = tile.dim %x, 1 : !floats
  %y = tile.alloc(%m, %n) : !floats
  tile.launch {
    %end = scf.for %j = %c0 to %n step %c64 iter_args(%column = %c1) -> i32 : i32 {
      %tile = tile.load %x[%c0, %column] : !floats -> tensor<64x64xf32>
      tile.store %tile, %y[%c0, %j] : tensor<64x64xf32>, !floats
      %next = arith.addi %column, %c1 : i32
      scf.yield %next : i32
    }
  }
  return %y : !floats
}

func.func @negative(%x: !floats) -> !floats {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %first = arith.constant -40 : i32
  %m = tile.dim %x, 0 : !floats
  %n = tile.dim %x, 1 : !floats
  %y = tile.alloc(%m, %n) : !floats
  %bound = arith.addi %m, %c64 : i32
  tile.launch {
    %end = scf.for %i = %c0 to %bound step %c64 iter_args(%row = %first) -> i32 : i32 {
      %tile = tile.load %x[%row, %c0] : !floats -> tensor<64x64xf32>
      %rows = arith.truncf %tile : tensor<64x64xf32> to tensor<64x64xf16>
      %product = tile.mma %rows, %rows, %tile : tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>
      tile.store %product, %y[%row, %c0] : tensor<64x64xf32>, !floats
      %next = arith.addi %row, %c64 : i32
      scf.yield %next : i32
    }
  }
  return %y : !floats
}

func.func @per_block(%a: !halves, %b: !halves) -> !floats {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %zeros = arith.constant dense<0.0> : tensor<128x64xf32>
  %m = tile.dim %a, 0 : !halves
  %k = tile.dim %a, 1 : !halves
  %n = tile.dim %b, 1 : !halves
  %c = tile.alloc(%m, %n) : !floats
  tile.launch {
    tile.for_tiles (%i, %j) to (%m, %n) step [128, 64] {
      %total:2 = scf.for %l = %c0 to %k step %c64 iter_args(%acc = %zeros, %row = %i)
          -> (tensor<128x64xf32>, i32) : i32 {
        %lhs = tile.load %a[%i, %l] : !halves -> tensor<128x64xf16>
        %rhs = tile.load %b[%row, %j] : !halves -> tensor<64x64xf16>
        %sum = tile.mma %lhs, %rhs, %acc : tensor<128x64xf16>, tensor<64x64xf16>, tensor<128x64xf32>
        %next = arith.addi %row, %c64 : i32
        scf.yield %sum, %next : tensor<128x64xf32>, i32
      }
      tile.store %total#0, %c[%i, %j] : tensor<128x64xf32>, !floats
    }
  }
  return %c : !floats
}
