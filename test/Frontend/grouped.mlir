// RUN: %check %s --target %primary --check-launch-count

// The offsets and indices are constants, as random ones would be invalid.

// Rows 0, 1 and 38 to 40 are in no group. The epilogue fuses: one launch prepares, and one multiplies.
func.func @transposed_result(%a: tensor<41x48xf16>, %b: tensor<4x24x48xf16>, %alpha: tensor<4xf32>,
                             %bias: tensor<4x24xbf16>, %addend: tensor<24x41xf32>)
    -> tensor<24x41xf32> attributes {launches = 2} {
  %offsets = arith.constant dense<[2, 2, 35, 36, 38]> : tensor<5xi32>
  %product = tile.grouped_matmul %a, %b, %offsets alpha(%alpha : tensor<4xf32>)
      bias(%bias : tensor<4x24xbf16>)
      : tensor<41x48xf16>, tensor<4x24x48xf16>, tensor<5xi32> -> tensor<41x24xf32>
  %transposed = linalg.transpose ins(%product : tensor<41x24xf32>)
      outs(%addend : tensor<24x41xf32>) permutation = [1, 0]
  %sum = arith.addf %transposed, %addend : tensor<24x41xf32>
  return %sum : tensor<24x41xf32>
}

#matrix = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (m)>

// An epilogue sees the row index after the scatter. Only one of two matmuls fuses with it.
func.func @scatter_and_two_matmuls(%a: tensor<3x64xf8E4M3FN>, %a_scale: tensor<3x1xf32>,
                                   %b: tensor<2x16x64xf8E4M3FN>, %x: tensor<6x16xf16>,
                                   %w: tensor<16x16xf16>, %factors: tensor<6xf32>)
    -> tensor<6x16xf32> {
  %offsets = arith.constant dense<[0, 1, 5]> : tensor<3xi64>
  %gather = arith.constant dense<[2, 2, 0, 1, 0, -1]> : tensor<6xi32>
  %scatter = arith.constant dense<[4, 0, 5, 2, 1, 3]> : tensor<6xi32>
  %zeros = arith.constant dense<0.0> : tensor<6x16xf32>
  %dense = linalg.matmul ins(%x, %w : tensor<6x16xf16>, tensor<16x16xf16>)
      outs(%zeros : tensor<6x16xf32>) -> tensor<6x16xf32>
  %grouped = tile.grouped_matmul %a, %b, %offsets
      gather(%gather : tensor<6xi32>) scatter(%scatter : tensor<6xi32>)
      a_scale(%a_scale : tensor<3x1xf32>) block [1, 0]
      : tensor<3x64xf8E4M3FN>, tensor<2x16x64xf8E4M3FN>, tensor<3xi64> -> tensor<6x16xf32>
  %result = linalg.generic {indexing_maps = [#matrix, #matrix, #column, #matrix],
                            iterator_types = ["parallel", "parallel"]}
      ins(%dense, %grouped, %factors : tensor<6x16xf32>, tensor<6x16xf32>, tensor<6xf32>)
      outs(%zeros : tensor<6x16xf32>) {
  ^bb0(%first: f32, %second: f32, %factor: f32, %unused: f32):
    %row = linalg.index 0 : index
    %integer = arith.index_cast %row : index to i32
    %number = arith.sitofp %integer : i32 to f32
    %scaled = math.fma %second, %factor, %number : f32
    %sum = arith.addf %first, %scaled : f32
    linalg.yield %sum : f32
  } -> tensor<6x16xf32>
  return %result : tensor<6x16xf32>
}

// Accumulates a gradient.
func.func @ragged_k(%a: tensor<7x16xbf16>, %b: tensor<4x24xbf16>, %sum: tensor<3x16x24xf32>)
    -> tensor<3x16x24xf32> attributes {launches = 2} {
  %offsets = arith.constant dense<[1, 4, 4, 7]> : tensor<4xi32>
  %gather = arith.constant dense<[9, 3, 0, 0, 2, 1, 3]> : tensor<7xi32>
  %products = tile.grouped_k_matmul %a, %b, %offsets b_gather(%gather : tensor<7xi32>)
      : tensor<7x16xbf16>, tensor<4x24xbf16>, tensor<4xi32> -> tensor<3x16x24xf32>
  %result = arith.addf %products, %sum : tensor<3x16x24xf32>
  return %result : tensor<3x16x24xf32>
}
