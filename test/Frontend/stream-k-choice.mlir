// RUN: kernel-opt %s --tile-set-target=target=sm_100a --tile-expand-linalg | FileCheck %s
// RUN: kernel-opt %s --tile-set-target=target=sm_100a --tile-expand-linalg=split=1 \
// RUN:   | FileCheck %s --check-prefix=UNSPLIT

// UNSPLIT-NOT: #tile.scheduler

!c = tensor<1200x4096xf32>

// 160 tiles on 148 multiprocessors.
// CHECK-LABEL: @long_k
// CHECK: #tile.scheduler<stream_k>
func.func @long_k(%a: tensor<1200x14336xbf16>, %b: tensor<14336x4096xbf16>) -> !c {
  %zeros = arith.constant dense<0.0> : !c
  %0 = linalg.matmul ins(%a, %b : tensor<1200x14336xbf16>, tensor<14336x4096xbf16>)
      outs(%zeros : !c) -> !c
  return %0 : !c
}

// Passing the partial accumulators on would cost more than the idle wave.
// CHECK-LABEL: @short_k
// CHECK-NOT: #tile.scheduler
func.func @short_k(%a: tensor<1200x512xbf16>, %b: tensor<512x4096xbf16>) -> !c {
  %zeros = arith.constant dense<0.0> : !c
  %0 = linalg.matmul ins(%a, %b : tensor<1200x512xbf16>, tensor<512x4096xbf16>)
      outs(%zeros : !c) -> !c
  return %0 : !c
}
