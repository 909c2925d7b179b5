// Each function is checked numerically, and `launches` is its expected launch count.
// RUN: %check %s --target '{sm_100a|gfx1201}' --check-launch-count
// Padded rows cannot be merged, so these runs use packed copies.
// RUN: %check %s --target sm_90a --padding 3 --offset 1

#each2 = affine_map<(i, j) -> (i, j)>
#each3 = affine_map<(b, i, j) -> (b, i, j)>
#last3 = affine_map<(b, i, j) -> (j)>

// A linear layer on a batch: the bias and the residual follow the reshape.
func.func @linear(%x: tensor<3x20x32xf16>, %w: tensor<32x32xf16>, %bias: tensor<32xf32>)
    -> tensor<3x20x32xf16> attributes {launches = 1} {
  %zeros = arith.constant dense<0.0> : tensor<60x32xf32>
  %rows = tensor.collapse_shape %x [[0, 1], [2]] : tensor<3x20x32xf16> into tensor<60x32xf16>
  %permuted = linalg.transpose ins(%w : tensor<32x32xf16>) outs(%w : tensor<32x32xf16>) permutation = [1, 0]
  %a = arith.extf %rows : tensor<60x32xf16> to tensor<60x32xf32>
  %b = arith.extf %permuted : tensor<32x32xf16> to tensor<32x32xf32>
  %c = linalg.matmul ins(%a, %b : tensor<60x32xf32>, tensor<32x32xf32>) outs(%zeros : tensor<60x32xf32>) -> tensor<60x32xf32>
  %batches = tensor.expand_shape %c [[0, 1], [2]] output_shape [3, 20, 32] : tensor<60x32xf32> into tensor<3x20x32xf32>
  %y = linalg.generic {indexing_maps = [#each3, #last3, #each3], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%batches, %bias : tensor<3x20x32xf32>, tensor<32xf32>) outs(%x : tensor<3x20x32xf16>) {
  ^bb0(%sum: f32, %shift: f32, %old: f16):
    %0 = arith.addf %sum, %shift : f32
    %1 = arith.truncf %0 : f32 to f16
    %2 = arith.addf %1, %old : f16
    linalg.yield %2 : f16
  } -> tensor<3x20x32xf16>
  return %y : tensor<3x20x32xf16>
}

// Sizes as a front end computes them, with a division for the inferred size.
func.func @dynamic(%x: tensor<?x5x16xbf16>, %w: tensor<16x24xbf16>) -> tensor<?x5x24xf32> attributes {launches = 1} {
  %c0 = arith.constant 0 : index
  %zero_i64 = arith.constant 0 : i64
  %five = arith.constant 5 : i64
  %width = arith.constant 24 : i64
  %zero = arith.constant 0.0 : f32
  %rows = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x5x16xbf16> into tensor<?x16xbf16>
  %m = tensor.dim %rows, %c0 : tensor<?x16xbf16>
  %empty = tensor.empty(%m) : tensor<?x24xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x24xf32>) -> tensor<?x24xf32>
  %c = linalg.matmul ins(%rows, %w : tensor<?x16xbf16>, tensor<16x24xbf16>) outs(%zeros : tensor<?x24xf32>) -> tensor<?x24xf32>
  %wide = arith.index_cast %m : index to i64
  %quotient = arith.divsi %wide, %five : i64
  %valid = arith.cmpi sge, %quotient, %zero_i64 : i64
  cf.assert %valid, "a size is negative"
  %batch = arith.select %valid, %quotient, %five : i64
  %shape = tensor.from_elements %batch, %five, %width : tensor<3xi64>
  %y = tensor.reshape %c(%shape) : (tensor<?x24xf32>, tensor<3xi64>) -> tensor<?x5x24xf32>
  %z = math.tanh %y : tensor<?x5x24xf32>
  return %z : tensor<?x5x24xf32>
}

// The epilogue combines the two halves of one matmul.
func.func @halves(%a: tensor<40x24xf16>, %b: tensor<24x48xf16>) -> tensor<40x24xf32> attributes {launches = 1} {
  %zeros = arith.constant dense<0.0> : tensor<40x48xf32>
  %c = linalg.matmul ins(%a, %b : tensor<40x24xf16>, tensor<24x48xf16>) outs(%zeros : tensor<40x48xf32>) -> tensor<40x48xf32>
  %left = tensor.extract_slice %c[0, 0] [40, 24] [1, 1] : tensor<40x48xf32> to tensor<40x24xf32>
  %right = tensor.extract_slice %c[0, 24] [40, 24] [1, 1] : tensor<40x48xf32> to tensor<40x24xf32>
  %y = arith.mulf %left, %right : tensor<40x24xf32>
  return %y : tensor<40x24xf32>
}

// The heads of A are its outermost dimension, so there are two reduction loops.
func.func @two_reduction_loops(%a: tensor<3x20x24xf16>, %b: tensor<3x24x16xf16>, %c: tensor<20x16xf32>)
    -> tensor<20x16xf32> attributes {launches = 1} {
  %d = linalg.contract indexing_maps = [affine_map<(m, n, h, k) -> (h, m, k)>, affine_map<(m, n, h, k) -> (h, k, n)>,
                                        affine_map<(m, n, h, k) -> (m, n)>]
      ins(%a, %b : tensor<3x20x24xf16>, tensor<3x24x16xf16>) outs(%c : tensor<20x16xf32>) -> tensor<20x16xf32>
  return %d : tensor<20x16xf32>
}

func.func @unit_sizes(%a: tensor<1x1xf16>, %b: tensor<1x9xf16>, %c: tensor<1x9xf32>, %d: tensor<9x1xf16>, %e: tensor<1x1xf32>)
    -> (tensor<1x9xf32>, tensor<1x1xf32>) {
  %row = linalg.matmul ins(%a, %b : tensor<1x1xf16>, tensor<1x9xf16>) outs(%c : tensor<1x9xf32>) -> tensor<1x9xf32>
  %one = linalg.matmul ins(%b, %d : tensor<1x9xf16>, tensor<9x1xf16>) outs(%e : tensor<1x1xf32>) -> tensor<1x1xf32>
  return %row, %one : tensor<1x9xf32>, tensor<1x1xf32>
}

// With K = 1 the op is elementwise, so f32 is supported.
func.func @outer_product(%a: tensor<5x1xf32>, %b: tensor<1x9xf32>, %c: tensor<5x9xf32>) -> tensor<5x9xf32> attributes {launches = 1} {
  %d = linalg.matmul ins(%a, %b : tensor<5x1xf32>, tensor<1x9xf32>) outs(%c : tensor<5x9xf32>) -> tensor<5x9xf32>
  return %d : tensor<5x9xf32>
}

// No split of the loops is compatible with both 6x4 and 4x6.
func.func @incompatible_reshape(%x: tensor<4x6xf32>) -> tensor<4x6xf32> attributes {launches = 2} {
  %shape = arith.constant dense<[4, 6]> : tensor<2xindex>
  %empty = tensor.empty() : tensor<6x4xf32>
  %permuted = linalg.transpose ins(%x : tensor<4x6xf32>) outs(%empty : tensor<6x4xf32>) permutation = [1, 0]
  %back = tensor.reshape %permuted(%shape) : (tensor<6x4xf32>, tensor<2xindex>) -> tensor<4x6xf32>
  %y = arith.addf %back, %x : tensor<4x6xf32>
  return %y : tensor<4x6xf32>
}

func.func @strided(%x: tensor<9x3x40xf32>, %first: index) -> tensor<4x10xf32> attributes {launches = 1} {
  %y = tensor.extract_slice %x[1, 2, %first] [4, 1, 10] [2, 1, 3] : tensor<9x3x40xf32> to tensor<4x10xf32>
  return %y : tensor<4x10xf32>
}

func.func @rotated(%x: tensor<2x7x16xf32>) -> tensor<2x7x16xf32> attributes {launches = 1} {
  %low = tensor.extract_slice %x[0, 0, 0] [2, 7, 8] [1, 1, 1] : tensor<2x7x16xf32> to tensor<2x7x8xf32>
  %high = tensor.extract_slice %x[0, 0, 8] [2, 7, 8] [1, 1, 1] : tensor<2x7x16xf32> to tensor<2x7x8xf32>
  %negated = arith.negf %high : tensor<2x7x8xf32>
  %permuted = tensor.concat dim(2) %negated, %low : (tensor<2x7x8xf32>, tensor<2x7x8xf32>) -> tensor<2x7x16xf32>
  %y = arith.addf %permuted, %x : tensor<2x7x16xf32>
  return %y : tensor<2x7x16xf32>
}

func.func @concat_and_pad(%past: tensor<2x?x8xf16>, %new: tensor<2x1x8xf16>, %x: tensor<5x6xi32>)
    -> (tensor<2x?x8xf16>, tensor<8x9xi32>) attributes {launches = 3} {
  %all = tensor.concat dim(1) %past, %new : (tensor<2x?x8xf16>, tensor<2x1x8xf16>) -> tensor<2x?x8xf16>
  %fill = arith.constant -7 : i32
  %padded = tensor.pad %x low[1, 0] high[2, 3] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : i32
  } : tensor<5x6xi32> to tensor<8x9xi32>
  return %all, %padded : tensor<2x?x8xf16>, tensor<8x9xi32>
}

// An embedding lookup, plus a term that depends on the index.
func.func @lookup(%table: tensor<9x24xf32>, %ids: tensor<2x5xi64>, %shift: tensor<f32>)
    -> tensor<2x5x24xf32> attributes {launches = 1} {
  %empty = tensor.empty() : tensor<2x5x24xf32>
  %extra = tensor.extract %shift[] : tensor<f32>
  %y = linalg.generic {indexing_maps = [affine_map<(b, i, j) -> (b, i)>, #each3], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%ids : tensor<2x5xi64>) outs(%empty : tensor<2x5x24xf32>) {
  ^bb0(%id: i64, %old: f32):
    %row = arith.index_cast %id : i64 to index
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %word = tensor.extract %table[%row, %j] : tensor<9x24xf32>
    %index = arith.index_cast %i : index to i64
    %position = arith.sitofp %index : i64 to f32
    %0 = math.fma %position, %extra, %word : f32
    linalg.yield %0 : f32
  } -> tensor<2x5x24xf32>
  return %y : tensor<2x5x24xf32>
}
