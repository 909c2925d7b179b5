// RUN: kernel-compile %s --target sm_90a --options aligned=0,1,2 --emit asm | FileCheck %s
// RUN: %check %s --target '{sm_90a|gfx1201}'

// A matrix-vector product requests its matrix before the previous kernel has ended.
// CHECK-NOT: ld.global
// CHECK: prefetch.global.L2
// CHECK-NOT: ld.global
// CHECK: griddepcontrol.wait
// CHECK: ld.global
func.func @f(%x: tensor<2x256xbf16>, %w: tensor<40x256xbf16>) -> tensor<2x40xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x40xf32>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
      affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : tensor<2x256xbf16>, tensor<40x256xbf16>) outs(%zeros : tensor<2x40xf32>) -> tensor<2x40xf32>
  return %y : tensor<2x40xf32>
}
