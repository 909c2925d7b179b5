// RUN: %check %s --target '{sm_90a|gfx1201}' --check-launch-count

func.func private @square(%x: f32) -> f32 {
  %y = arith.mulf %x, %x : f32
  return %y : f32
}

func.func private @squares(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) (%element: f32, %old: f32) {
    %square = func.call @square(%element) : (f32) -> f32
    linalg.yield %square : f32
  }
  return %y : tensor<?xf32>
}

func.func @calls(%x: tensor<?xf32>) -> tensor<?xf32> attributes {launches = 1} {
  %y = call @squares(%x) : (tensor<?xf32>) -> tensor<?xf32>
  %z = call @squares(%y) : (tensor<?xf32>) -> tensor<?xf32>
  return %z : tensor<?xf32>
}

func.func @pack(%x: tensor<29x40xf16>) -> tensor<3x4x16x8xf16> {
  %padding = arith.constant 2.0 : f16
  %empty = tensor.empty() : tensor<3x4x16x8xf16>
  %y = linalg.pack %x padding_value(%padding : f16) outer_dims_perm = [1, 0]
      inner_dims_pos = [1, 0] inner_tiles = [16, 8] into %empty : tensor<29x40xf16> -> tensor<3x4x16x8xf16>
  return %y : tensor<3x4x16x8xf16>
}

func.func @unpack(%x: tensor<3x4x16x8xf16>) -> tensor<29x40xf16> {
  %empty = tensor.empty() : tensor<29x40xf16>
  %y = linalg.unpack %x outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [16, 8]
      into %empty : tensor<3x4x16x8xf16> -> tensor<29x40xf16>
  return %y : tensor<29x40xf16>
}

func.func @dynamic_packing(%x: tensor<?x24xf32>) -> (tensor<?x3x7x8xf32>, tensor<?x24xf32>) {
  %c0 = arith.constant 0 : index
  %padding = arith.constant 2.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x24xf32>
  %tiles = affine.apply affine_map<()[rows] -> (rows ceildiv 7)>()[%rows]
  %empty = tensor.empty(%tiles) : tensor<?x3x7x8xf32>
  %y = linalg.pack %x padding_value(%padding : f32) inner_dims_pos = [0, 1] inner_tiles = [7, 8]
      into %empty : tensor<?x24xf32> -> tensor<?x3x7x8xf32>
  %z = linalg.unpack %y inner_dims_pos = [0, 1] inner_tiles = [7, 8]
      into %x : tensor<?x3x7x8xf32> -> tensor<?x24xf32>
  return %y, %z : tensor<?x3x7x8xf32>, tensor<?x24xf32>
}

func.func @unsigned_elements(%x: tensor<70xui8>) -> tensor<70xui16> attributes {launches = 1} {
  %signless = builtin.unrealized_conversion_cast %x : tensor<70xui8> to tensor<70xi8>
  %wide = arith.extui %signless : tensor<70xi8> to tensor<70xi16>
  %y = tensor.bitcast %wide : tensor<70xi16> to tensor<70xui16>
  return %y : tensor<70xui16>
}

func.func @rank_seven(%x: tensor<2x3x2x3x2x3x4xf32>) -> tensor<2x4x3x2x3x2x3xf32> {
  %empty = tensor.empty() : tensor<2x4x3x2x3x2x3xf32>
  %y = linalg.transpose ins(%x : tensor<2x3x2x3x2x3x4xf32>) outs(%empty : tensor<2x4x3x2x3x2x3xf32>)
      permutation = [0, 6, 5, 4, 3, 2, 1]
  return %y : tensor<2x4x3x2x3x2x3xf32>
}

// Floats compute a size on the host, as in an interpolation.
func.func @scaled_size(%x: tensor<?xf32>) -> tensor<?xf32> attributes {launches = 1} {
  %c0 = arith.constant 0 : index
  %factor = arith.constant 0.3 : f32
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %integer = arith.index_cast %size : index to i64
  %float = arith.sitofp %integer : i64 to f32
  %scaled = arith.mulf %float, %factor : f32
  %is_shorter = arith.cmpf ule, %scaled, %float : f32
  cf.assert %is_shorter, "the result must not be longer than the source"
  %rounded = math.ceil %scaled : f32
  %count = arith.fptosi %rounded : f32 to i64
  %length = arith.index_cast %count : i64 to index
  %y = tensor.extract_slice %x[0] [%length] [1] : tensor<?xf32> to tensor<?xf32>
  return %y : tensor<?xf32>
}

func.func @reversed_and_wrapped(%x: tensor<40xf32>, %y: tensor<9x20xf32>) -> tensor<9x20xf32>
    attributes {launches = 1} {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> ((39 - i + j * 3) mod 40)>,
                                        affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<40xf32>) outs(%y : tensor<9x20xf32>) {
  ^bb0(%element: f32, %old: f32):
    linalg.yield %element : f32
  } -> tensor<9x20xf32>
  return %r : tensor<9x20xf32>
}

func.func @independent_results(%x: tensor<9x64xf32>, %y: tensor<70x32xf32>)
    -> (tensor<9x64xf32>, tensor<70x32xf32>) attributes {launches = 1} {
  %u = math.exp %x : tensor<9x64xf32>
  %v = linalg.softmax dimension(1) ins(%y : tensor<70x32xf32>) outs(%y : tensor<70x32xf32>) -> tensor<70x32xf32>
  return %u, %v : tensor<9x64xf32>, tensor<70x32xf32>
}

func.func @scalar_results(%x: tensor<?xf32>) -> (f32, index, i1) {
  %zero = arith.constant 0 : index
  %first = tensor.extract %x[%zero] : tensor<?xf32>
  %size = tensor.dim %x, %zero : tensor<?xf32>
  %true = arith.constant true
  return %first, %size, %true : f32, index, i1
}

func.func @only_scalars(%x: f32) -> f32 {
  %y = math.exp %x : f32
  return %y : f32
}
