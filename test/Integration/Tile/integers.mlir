// RUN: %check %s --shapes '8x32 8x32 8x32' --target '{sm_80|gfx942}' --define 'T={i8|i16|i32}'

!view = !tile.view<?x?x$T>
!tile = tensor<8x32x$T>
!floats = tensor<8x32xf32>

func.func @arithmetic(%x: !view, %y: !view, %z: !tile.view<?x?xf32>, %scalar: $T) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    // Divisors are odd, and from 1 to 15.
    %low = arith.constant dense<15> : !tile
    %odd = arith.constant dense<1> : !tile
    %any_a = tile.load %x[%c0, %c0] : !view -> !tile
    %any_b = tile.load %y[%c0, %c0] : !view -> !tile
    %small_a = arith.andi %any_a, %low : !tile
    %small_b = arith.andi %any_b, %low : !tile
    %a = arith.ori %small_a, %odd : !tile
    %b = arith.ori %small_b, %odd : !tile
    %s = tile.splat %scalar : !tile
    %0 = arith.subi %a, %b : !tile
    %n = arith.muli %0, %s : !tile
    %1 = arith.divsi %n, %b : !tile
    %2 = arith.remsi %n, %a : !tile
    %3 = arith.ceildivsi %n, %a : !tile
    %4 = arith.floordivsi %n, %b : !tile
    %5 = arith.divui %n, %a : !tile
    %6 = math.absi %n : !tile
    %one = arith.constant dense<1> : !tile
    %7 = arith.shrsi %n, %one : !tile
    %8 = arith.shli %2, %one : !tile
    %9 = arith.maxui %1, %3 : !tile
    %10 = arith.minsi %4, %5 : !tile
    %bits = arith.andi %n, %5 : !tile
    %rest = arith.remui %n, %b : !tile
    %11 = arith.xori %6, %7 : !tile
    %12 = arith.addi %8, %9 : !tile
    %13 = arith.addi %10, %rest : !tile
    %14 = arith.xori %11, %12 : !tile
    %15 = arith.addi %13, %bits : !tile
    %16 = arith.sitofp %n : !tile to !floats
    %17 = arith.uitofp %n : !tile to !floats
    %18 = arith.fptosi %16 : !floats to !tile
    %19 = arith.addi %15, %18 : !tile
    tile.store %14, %x[%c0, %c0] : !tile, !view
    tile.store %19, %y[%c0, %c0] : !tile, !view
    tile.store %17, %z[%c0, %c0] : !floats, !tile.view<?x?xf32>
  }
  return
}
