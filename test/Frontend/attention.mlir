// The unit test Recognition compares each function before and after the pass.
// RUN: kernel-opt %s --tile-prepare-linalg --tile-recognize-attention | FileCheck %s
// RUN: %check %s --target sm_100a --check-launch-count
// RUN: %check %s --target gfx1201 --entry '{grouped|biased}'

#each = affine_map<(b, q, k) -> (b, q, k)>
#row = affine_map<(b, q, k) -> (b, q)>
#shared = affine_map<(b, q, k) -> (q, k)>
#q = affine_map<(b, q, k, d) -> (b, q, d)>
#k = affine_map<(b, q, k, d) -> (b, k, d)>
#s = affine_map<(b, q, k, d) -> (b, q, k)>
!x = tensor<2x20x16xf16>
!wide = tensor<2x20x16xf32>
!s = tensor<2x20x20xf32>
!p = tensor<2x20x20xf16>

// CHECK-LABEL: @plain
// CHECK-NOT: linalg.contract
// CHECK: tile.attention {{.*}} {scale = 2.500000e-01 : f32}
// CHECK-NOT: linalg.batch_matmul
func.func @plain(%q: !x, %k: !x, %v: !x) -> !x attributes {launches = 1} {
  %zeros = arith.constant dense<0.0> : !s
  %out_init = arith.constant dense<0.0> : !x
  %root = arith.constant dense<4.0> : !s
  %s = linalg.contract indexing_maps = [#q, #k, #s] ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %scaled = arith.divf %s, %root : !s
  %p = linalg.softmax dimension(2) ins(%scaled : !s) outs(%zeros : !s) -> !s
  %truncated = arith.truncf %p : !s to !p
  %o = linalg.batch_matmul ins(%truncated, %v : !p, !x) outs(%out_init : !x) -> !x
  return %o : !x
}

// All is in f32, q and k share the scale, and a fully masked row gives 0.
// CHECK-LABEL: @decomposed
// CHECK: tile.attention {{.*}} {causal, scale = 2.500000e-01 : f32, window = 7 : i64}
// CHECK-NOT: _mod
func.func @decomposed(%q: !x, %k: !x, %v: !x) -> !x attributes {launches = 1} {
  %zero = arith.constant 0.0 : f32
  %neg_inf = arith.constant 0xFF800000 : f32
  %zeros = arith.constant dense<0.0> : !s
  %half = arith.constant dense<0.5> : !wide
  %wq = arith.extf %q : !x to !wide
  %wk = arith.extf %k : !x to !wide
  %wv = arith.extf %v : !x to !wide
  %sq = linalg.mul ins(%wq, %half : !wide, !wide) outs(%half : !wide) -> !wide
  %sk = arith.mulf %half, %wk : !wide
  %s = linalg.contract indexing_maps = [#q, #k, #s] ins(%sq, %sk : !wide, !wide) outs(%zeros : !s) -> !s
  %masked = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel", "parallel"]} outs(%s : !s) {
  ^bb0(%score: f32):
    %seven = arith.constant 7 : index
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %distance = arith.subi %i, %j : index
    %is_causal = arith.cmpi ule, %j, %i : index
    %is_in_window = arith.cmpi slt, %distance, %seven : index
    %is_unmasked = arith.andi %is_causal, %is_in_window : i1
    %bias = arith.select %is_unmasked, %zero, %neg_inf : f32
    %0 = arith.addf %score, %bias : f32
    linalg.yield %0 : f32
  } -> !s
  %lowest = arith.constant dense<0xFF800000> : tensor<2x20xf32>
  %sum_init = arith.constant dense<0.0> : tensor<2x20xf32>
  %true = arith.constant dense<true> : tensor<2x20xi1>
  %maxima, %empty = linalg.generic {indexing_maps = [#each, #row, #row], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%masked : !s) outs(%lowest, %true : tensor<2x20xf32>, tensor<2x20xi1>) {
  ^bb0(%score: f32, %max: f32, %all: i1):
    %0 = arith.maximumf %score, %max : f32
    %1 = arith.cmpf oeq, %score, %neg_inf : f32
    %2 = arith.andi %1, %all : i1
    linalg.yield %0, %2 : f32, i1
  } -> (tensor<2x20xf32>, tensor<2x20xi1>)
  %sum = linalg.generic {indexing_maps = [#each, #row, #row], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%masked, %maxima : !s, tensor<2x20xf32>) outs(%sum_init : tensor<2x20xf32>) {
  ^bb0(%score: f32, %max: f32, %out: f32):
    %0 = arith.subf %score, %max : f32
    %1 = math.exp %0 : f32
    %2 = arith.addf %1, %out : f32
    linalg.yield %2 : f32
  } -> tensor<2x20xf32>
  %p = linalg.generic {indexing_maps = [#row, #row, #row, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%maxima, %sum, %empty : tensor<2x20xf32>, tensor<2x20xf32>, tensor<2x20xi1>) outs(%masked : !s) {
  ^bb0(%max: f32, %total: f32, %all: i1, %score: f32):
    %0 = arith.subf %score, %max : f32
    %1 = math.exp %0 : f32
    %2 = arith.divf %1, %total : f32
    %3 = arith.select %all, %zero, %2 : f32
    linalg.yield %3 : f32
  } -> !s
  %out_init = arith.constant dense<0.0> : !wide
  %o = linalg.batch_matmul ins(%p, %wv : !s, !wide) outs(%out_init : !wide) -> !wide
  %result = arith.truncf %o : !wide to !x
  return %result : !x
}

// The keys are repeated for each group, and the result is [batch, query, heads * head_dim].
// CHECK-LABEL: @grouped
// CHECK: tile.attention {{.*}} : (tensor<?x4x20x16xbf16>, tensor<?x2x12x16xbf16>, tensor<?x2x12x16xbf16>)
func.func @grouped(%q: tensor<?x20x4x16xbf16>, %kv: tensor<?x12x2x16xbf16>) -> tensor<?x20x64xbf16> attributes {launches = 1} {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %q, %c0 : tensor<?x20x4x16xbf16>
  %0 = tensor.empty(%batch) : tensor<?x12x2x2x16xbf16>
  %1 = linalg.broadcast ins(%kv : tensor<?x12x2x16xbf16>) outs(%0 : tensor<?x12x2x2x16xbf16>) dimensions = [3]
  %repeated = tensor.collapse_shape %1 [[0], [1], [2, 3], [4]] : tensor<?x12x2x2x16xbf16> into tensor<?x12x4x16xbf16>
  %2 = tensor.empty(%batch) : tensor<?x4x20x12xf32>
  %3 = linalg.fill ins(%zero : f32) outs(%2 : tensor<?x4x20x12xf32>) -> tensor<?x4x20x12xf32>
  %s = linalg.contract indexing_maps = [affine_map<(b, h, q, k, d) -> (b, q, h, d)>, affine_map<(b, h, q, k, d) -> (b, k, h, d)>,
                                        affine_map<(b, h, q, k, d) -> (b, h, q, k)>]
      ins(%q, %repeated : tensor<?x20x4x16xbf16>, tensor<?x12x4x16xbf16>) outs(%3 : tensor<?x4x20x12xf32>) -> tensor<?x4x20x12xf32>
  %p = linalg.softmax dimension(3) ins(%s : tensor<?x4x20x12xf32>) outs(%2 : tensor<?x4x20x12xf32>) -> tensor<?x4x20x12xf32>
  %out_init = arith.constant 0.0 : bf16
  %4 = linalg.fill ins(%out_init : bf16) outs(%q : tensor<?x20x4x16xbf16>) -> tensor<?x20x4x16xbf16>
  %truncated = arith.truncf %p : tensor<?x4x20x12xf32> to tensor<?x4x20x12xbf16>
  %o = linalg.contract indexing_maps = [affine_map<(b, h, q, k, d) -> (b, h, q, k)>, affine_map<(b, h, q, k, d) -> (b, k, h, d)>,
                                        affine_map<(b, h, q, k, d) -> (b, q, h, d)>]
      ins(%truncated, %repeated : tensor<?x4x20x12xbf16>, tensor<?x12x4x16xbf16>) outs(%4 : tensor<?x20x4x16xbf16>) -> tensor<?x20x4x16xbf16>
  %rows = tensor.collapse_shape %o [[0], [1], [2, 3]] : tensor<?x20x4x16xbf16> into tensor<?x20x64xbf16>
  return %rows : tensor<?x20x64xbf16>
}

// CHECK-LABEL: @biased
// CHECK: tile.attention
// CHECK-SAME: score_mod
// CHECK: tensor.extract
// CHECK: mask_mod
// CHECK: tensor.extract
func.func @biased(%q: !x, %k: !x, %v: !x, %bias: tensor<20x20xf32>, %padding_mask: tensor<2x20xi1>) -> !x attributes {launches = 2} {
  %zeros = arith.constant dense<0.0> : !s
  %out_init = arith.constant dense<0.0> : !x
  %s = linalg.contract indexing_maps = [#q, #k, #s] ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %masked = linalg.generic {indexing_maps = [#shared, affine_map<(b, q, k) -> (b, k)>, #each],
                            iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%bias, %padding_mask : tensor<20x20xf32>, tensor<2x20xi1>) outs(%s : !s) {
  ^bb0(%shift: f32, %is_unmasked: i1, %score: f32):
    %neg_inf = arith.constant 0xFF800000 : f32
    %0 = arith.addf %score, %shift : f32
    %1 = arith.select %is_unmasked, %0, %neg_inf : f32
    linalg.yield %1 : f32
  } -> !s
  %p = linalg.softmax dimension(2) ins(%masked : !s) outs(%zeros : !s) -> !s
  %truncated = arith.truncf %p : !s to !p
  %o = linalg.batch_matmul ins(%truncated, %v : !p, !x) outs(%out_init : !x) -> !x
  return %o : !x
}

// The mask is a constant, with a low score in place of -inf.
// CHECK-LABEL: @capped
// CHECK: tile.attention {{.*}} {causal, scale = 1.500000e+00 : f32, softcap = 3.000000e+00 : f32}
// CHECK-NOT: _mod
func.func @capped(%q: tensor<3x16xf16>, %k: tensor<16x3xf16>) -> tensor<3x16xf16> {
  %zeros = arith.constant dense<0.0> : tensor<3x3xf16>
  %out_init = arith.constant dense<0.0> : tensor<3x16xf16>
  %half = arith.constant dense<0.5> : tensor<3x3xf16>
  %cap = arith.constant dense<3.0> : tensor<3x3xf16>
  %mask = arith.constant dense<[[0.0, -1.0e4, -1.0e4], [0.0, 0.0, -1.0e4], [0.0, 0.0, 0.0]]> : tensor<3x3xf16>
  %s = linalg.matmul ins(%q, %k : tensor<3x16xf16>, tensor<16x3xf16>) outs(%zeros : tensor<3x3xf16>) -> tensor<3x3xf16>
  %0 = arith.mulf %s, %half : tensor<3x3xf16>
  %1 = math.tanh %0 : tensor<3x3xf16>
  %2 = arith.mulf %1, %cap : tensor<3x3xf16>
  %3 = arith.addf %2, %mask : tensor<3x3xf16>
  %p = linalg.softmax dimension(1) ins(%3 : tensor<3x3xf16>) outs(%zeros : tensor<3x3xf16>) -> tensor<3x3xf16>
  %o = linalg.matmul ins(%p, %q : tensor<3x3xf16>, tensor<3x16xf16>) outs(%out_init : tensor<3x16xf16>) -> tensor<3x16xf16>
  return %o : tensor<3x16xf16>
}

// Each query also attends to the last key.
// CHECK-LABEL: @not_causal
// CHECK: tile.attention
// CHECK-NOT: causal
// CHECK-SAME: tile.nan_for_masked_rows
// CHECK-SAME: mask_mod
func.func @not_causal(%q: !x, %k: !x, %v: !x) -> !x attributes {launches = 2} {
  %zeros = arith.constant dense<0.0> : !s
  %out_init = arith.constant dense<0.0> : !x
  %s = linalg.contract indexing_maps = [#q, #k, #s] ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %masked = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel", "parallel"]} outs(%s : !s) {
  ^bb0(%score: f32):
    %neg_inf = arith.constant 0xFF800000 : f32
    %last = arith.constant 19 : index
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %is_after = arith.cmpi sgt, %j, %i : index
    %is_not_last = arith.cmpi ne, %j, %last : index
    %is_future_key = arith.andi %is_after, %is_not_last : i1
    %0 = arith.select %is_future_key, %neg_inf, %score : f32
    linalg.yield %0 : f32
  } -> !s
  %p = linalg.softmax dimension(2) ins(%masked : !s) outs(%zeros : !s) -> !s
  %truncated = arith.truncf %p : !s to !p
  %o = linalg.batch_matmul ins(%truncated, %v : !p, !x) outs(%out_init : !x) -> !x
  return %o : !x
}

// No product of f16 comes near the lowest f32, so its blocks are skipped.
// CHECK-LABEL: @lowest_mask
// CHECK: tile.attention {{.*}} {causal, scale = 1.000000e+00 : f32}
// CHECK-NOT: _mod
func.func @lowest_mask(%q: !x, %k: !x, %v: !x) -> !x attributes {launches = 1} {
  %zeros = arith.constant dense<0.0> : !s
  %out_init = arith.constant dense<0.0> : !x
  %s = linalg.contract indexing_maps = [#q, #k, #s] ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %masked = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel", "parallel"]} outs(%s : !s) {
  ^bb0(%score: f32):
    %low = arith.constant 0xFF7FFFFF : f32
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %is_masked = arith.cmpi sgt, %j, %i : index
    %0 = arith.select %is_masked, %low, %score : f32
    linalg.yield %0 : f32
  } -> !s
  %p = linalg.softmax dimension(2) ins(%masked : !s) outs(%zeros : !s) -> !s
  %truncated = arith.truncf %p : !s to !p
  %o = linalg.batch_matmul ins(%truncated, %v : !p, !x) outs(%out_init : !x) -> !x
  return %o : !x
}

// A product of f16 can be below -1e9, so that stays a score.
// CHECK-LABEL: @finite_mask
// CHECK: tile.attention
// CHECK-NOT: causal
// CHECK-SAME: score_mod
func.func @finite_mask(%q: !x, %k: !x, %v: !x) -> !x attributes {launches = 1} {
  %zeros = arith.constant dense<0.0> : !s
  %out_init = arith.constant dense<0.0> : !x
  %s = linalg.contract indexing_maps = [#q, #k, #s] ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %masked = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel", "parallel"]} outs(%s : !s) {
  ^bb0(%score: f32):
    %low = arith.constant -1.0e9 : f32
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %is_masked = arith.cmpi sgt, %j, %i : index
    %0 = arith.select %is_masked, %low, %score : f32
    linalg.yield %0 : f32
  } -> !s
  %p = linalg.softmax dimension(2) ins(%masked : !s) outs(%zeros : !s) -> !s
  %truncated = arith.truncf %p : !s to !p
  %o = linalg.batch_matmul ins(%truncated, %v : !p, !x) outs(%out_init : !x) -> !x
  return %o : !x
}

// The softmax is over the queries, so this stays three launches.
// CHECK-LABEL: @over_queries
// CHECK-NOT: tile.attention
func.func @over_queries(%q: !x, %k: !x, %v: !x) -> !x {
  %zeros = arith.constant dense<0.0> : !s
  %out_init = arith.constant dense<0.0> : !x
  %s = linalg.contract indexing_maps = [#q, #k, #s] ins(%q, %k : !x, !x) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%zeros : !s) -> !s
  %truncated = arith.truncf %p : !s to !p
  %o = linalg.batch_matmul ins(%truncated, %v : !p, !x) outs(%out_init : !x) -> !x
  return %o : !x
}

// CHECK-LABEL: @two_head_dimensions
// CHECK: tile.attention {{.*}}x20x12xf16>, tensor<{{.*}}x20x16xf16>) -> tensor<{{.*}}x20x16xf16>
func.func @two_head_dimensions(%q: tensor<2x20x12xf16>, %k: tensor<2x20x12xf16>, %v: !x) -> !x {
  %zeros = arith.constant dense<0.0> : !s
  %out_init = arith.constant dense<0.0> : !x
  %s = linalg.contract indexing_maps = [#q, #k, #s]
      ins(%q, %k : tensor<2x20x12xf16>, tensor<2x20x12xf16>) outs(%zeros : !s) -> !s
  %p = linalg.softmax dimension(2) ins(%s : !s) outs(%zeros : !s) -> !s
  %truncated = arith.truncf %p : !s to !p
  %o = linalg.batch_matmul ins(%truncated, %v : !p, !x) outs(%out_init : !x) -> !x
  return %o : !x
}
