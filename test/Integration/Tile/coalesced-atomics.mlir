// A thread's eight elements of bf16 become two vectors of f32, which the atomic
// spreads so that each instruction updates whole sectors.

// RUN: %check %s --target %tma
// RUN: kernel-opt %s --tile-set-target=target=sm_90a --tile-choose-schedule --tile-assign-layouts \
// RUN:   | FileCheck %s

!input = !tile.view<1x2048xbf16, align = 16>
!sums = !tile.view<1x2048xf32, align = 16>

// CHECK: %[[SPREAD:.*]] = tile.convert_layout
// CHECK-NEXT: tile.atomic add %[[SPREAD]]
func.func @add(%x: !input, %sums: !sums) {
  %c0 = arith.constant 0 : i32
  tile.launch {
    %0 = tile.load %x[%c0, %c0] : !input -> tensor<1x2048xbf16>
    %1 = arith.extf %0 : tensor<1x2048xbf16> to tensor<1x2048xf32>
    %old = tile.atomic add %1, %sums[%c0, %c0] : tensor<1x2048xf32>, !sums
  }
  return
}
