// DEFINE: %{math} = %check %s --shapes '16x64 16x64' --target '{sm_80|gfx1100}'
// RUN: %{math} --entry signed --define 'T=f32 OP={absf|ceil|floor|roundeven|trunc|erf|exp|exp2|expm1|tanh|sin|cos}'
// RUN: %{math} --entry positive --define 'T=f32 OP={log|log2|log1p|sqrt|rsqrt}'
// RUN: %{math} --entry signed --define 'T={f16|bf16} OP={exp|floor}'
// RUN: %check %s --shapes '16x64 16x64' --target %all --entry binary --define 'T={f32|f16|bf16} OP=absf'

!view = !tile.view<?x?x$T>
!tile = tensor<16x64x$T>

func.func @signed(%x: !view, %y: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %scale = arith.constant dense<8.0> : !tile
    %0 = tile.load %x[%c0, %c0] : !view -> !tile
    %1 = arith.mulf %0, %scale : !tile
    %2 = math.$OP %1 : !tile
    tile.store %2, %y[%c0, %c0] : !tile, !view
  }
  return
}

func.func @positive(%x: !view, %y: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %scale = arith.constant dense<8.0> : !tile
    %0 = tile.load %x[%c0, %c0] : !view -> !tile
    %1 = math.copysign %0, %scale : !tile
    %2 = arith.mulf %1, %scale : !tile
    %3 = math.$OP %2 : !tile
    tile.store %3, %y[%c0, %c0] : !tile, !view
  }
  return
}

func.func @binary(%x: !view, %y: !view) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %three = arith.constant dense<3.0> : !tile
    %a = tile.load %x[%c0, %c0] : !view -> !tile
    %b = tile.load %y[%c0, %c0] : !view -> !tile
    %0 = arith.maximumf %a, %b : !tile
    %1 = arith.minnumf %a, %b : !tile
    %2 = arith.addf %1, %three : !tile
    %3 = arith.divf %0, %2 : !tile
    %4 = arith.minimumf %a, %b : !tile
    %5 = arith.maxnumf %a, %b : !tile
    %6 = arith.negf %5 : !tile
    %7 = math.copysign %6, %b : !tile
    %8 = math.fma %4, %7, %a : !tile
    tile.store %3, %x[%c0, %c0] : !tile, !view
    tile.store %8, %y[%c0, %c0] : !tile, !view
  }
  return
}
