// Operands for which LLVM's instructions give poison or undefined behaviour.

// RUN: %check %s --target '{sm_100a|sm_90a|gfx1100|gfx1201}'

!ints = tensor<8x16xi32>
!floats = tensor<8x16xf64>
!results = !tile.view<120x16xi32>

func.func @defined(%flag: i1, %unused: f64) -> !results {
  %out = tile.alloc : !results
  tile.launch {
    %c0 = arith.constant 0 : i32
    %three = arith.constant dense<3> : !ints
    %large = arith.constant dense<536870912> : !ints
    %row = tile.iota 0 : !ints
    %column = tile.iota 1 : !ints
    // x includes the minimum integer, and y includes -3, -1, 0 and 33.
    %x = arith.muli %row, %large overflow<nsw> : !ints
    %centered = arith.subi %column, %three overflow<nuw> : !ints
    %tripled = arith.muli %centered, %three : !ints
    %isFar = arith.cmpi sgt, %centered, %three : !ints
    %y = arith.select %isFar, %tripled, %centered : tensor<8x16xi1>, !ints
    %shli = arith.shli %x, %y : !ints
    %shrsi = arith.shrsi %x, %y : !ints
    %shrui = arith.shrui %x, %y : !ints
    %divsi = arith.divsi %x, %y : !ints
    %divui = arith.divui %x, %y : !ints
    %ceildivsi = arith.ceildivsi %x, %y : !ints
    %ceildivui = arith.ceildivui %x, %y : !ints
    %floordivsi = arith.floordivsi %x, %y : !ints
    %remsi = arith.remsi %x, %y : !ints
    %remui = arith.remui %x, %y : !ints
    %exact = arith.divsi %x, %three exact : !ints

    // These include NaN, and finite values outside the range of i32.
    %xReal = arith.sitofp %x : !ints to !floats
    %yReal = arith.sitofp %y : !ints to !floats
    %product = arith.mulf %xReal, %yReal : !floats
    %remainder = arith.remf %xReal, %yReal fastmath<nnan, ninf> : !floats
    %fptosi = arith.fptosi %product : !floats to !ints
    %fptoui = arith.fptoui %product : !floats to !ints
    %remf = arith.fptosi %remainder : !floats to !ints
    %select = arith.select %flag, %x, %y : !ints

    tile.store %shli, %out[%c0, %c0] : !ints, !results
    %c8 = arith.constant 8 : i32
    tile.store %shrsi, %out[%c8, %c0] : !ints, !results
    %c16 = arith.constant 16 : i32
    tile.store %shrui, %out[%c16, %c0] : !ints, !results
    %c24 = arith.constant 24 : i32
    tile.store %divsi, %out[%c24, %c0] : !ints, !results
    %c32 = arith.constant 32 : i32
    tile.store %divui, %out[%c32, %c0] : !ints, !results
    %c40 = arith.constant 40 : i32
    tile.store %ceildivsi, %out[%c40, %c0] : !ints, !results
    %c48 = arith.constant 48 : i32
    tile.store %ceildivui, %out[%c48, %c0] : !ints, !results
    %c56 = arith.constant 56 : i32
    tile.store %floordivsi, %out[%c56, %c0] : !ints, !results
    %c64 = arith.constant 64 : i32
    tile.store %remsi, %out[%c64, %c0] : !ints, !results
    %c72 = arith.constant 72 : i32
    tile.store %remui, %out[%c72, %c0] : !ints, !results
    %c80 = arith.constant 80 : i32
    tile.store %exact, %out[%c80, %c0] : !ints, !results
    %c88 = arith.constant 88 : i32
    tile.store %fptosi, %out[%c88, %c0] : !ints, !results
    %c96 = arith.constant 96 : i32
    tile.store %fptoui, %out[%c96, %c0] : !ints, !results
    %c104 = arith.constant 104 : i32
    tile.store %remf, %out[%c104, %c0] : !ints, !results
    %c112 = arith.constant 112 : i32
    tile.store %select, %out[%c112, %c0] : !ints, !results
  }
  return %out : !results
}

func.func @to_bool(%x: tensor<512xbf16>, %y: tensor<512xf16>) -> (tensor<512xi32>, tensor<512xi32>) {
  %signed = arith.fptosi %x : tensor<512xbf16> to tensor<512xi1>
  %unsigned = arith.fptoui %y : tensor<512xf16> to tensor<512xi1>
  %first = arith.extui %signed : tensor<512xi1> to tensor<512xi32>
  %second = arith.extui %unsigned : tensor<512xi1> to tensor<512xi32>
  return %first, %second : tensor<512xi32>, tensor<512xi32>
}
