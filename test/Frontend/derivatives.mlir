// RUN: %check %s --target '{sm_90a|gfx1201}'
// RUN: kernel-opt %s --tile-expand-derivatives | FileCheck %s --implicit-check-not=tile.derivative

#matrix = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (n)>

// The interpreter takes difference quotients, which share no rule with the compiler.
// CHECK-LABEL: func.func @gradient_of_epilogue
// CHECK: math.tanh
func.func @gradient_of_epilogue(%x: tensor<9x40xf16>, %bias: tensor<40xf32>,
                                %gradient: tensor<9x40xf32>) -> tensor<9x40xf32> {
  %result = linalg.generic {indexing_maps = [#matrix, #row, #matrix, #matrix],
                            iterator_types = ["parallel", "parallel"]}
      ins(%x, %bias, %gradient : tensor<9x40xf16>, tensor<40xf32>, tensor<9x40xf32>)
      outs(%gradient : tensor<9x40xf32>) {
  ^bb0(%element: f16, %offset: f32, %seed: f32, %unused: f32):
    %derivative = tile.derivative at %element : f16 times %seed {
    ^bb0(%argument: f16):
      %wide = arith.extf %argument : f16 to f32
      %sum = arith.addf %wide, %offset : f32
      %tanh = math.tanh %sum : f32
      %product = arith.mulf %tanh, %wide : f32
      tile.yield %product : f32
    }
    %zero = tile.derivative at %offset : f32 times %seed {
    ^bb0(%argument: f32):
      tile.yield %seed : f32
    }
    %total = arith.addf %derivative, %zero : f32
    linalg.yield %total : f32
  } -> tensor<9x40xf32>
  return %result : tensor<9x40xf32>
}
