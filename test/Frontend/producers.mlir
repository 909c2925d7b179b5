// RUN: %check %s --target %all --check-launch-count
// RUN: kernel-run %s --entry both --target sm_90a --options fuse-producers=false --stats --check | FileCheck %s
// Both operands are materialized, by one launch.
// CHECK: launches: 2

!a = tensor<72x48xbf16>
!b = tensor<48x24xbf16>
!c = tensor<72x24xf32>

// exp(0) is not 0, so elements past the end of K must be masked.
func.func @both(%x: !a, %y: !b, %c: !c) -> !c attributes {launches = 1} {
  %a = math.exp %x : !a
  %b = math.exp %y : !b
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c) -> !c
  return %d : !c
}

func.func @dequantized(%a: !a, %w: tensor<24x48xi8>, %scales: tensor<24xbf16>, %c: !c) -> !c attributes {launches = 1} {
  %empty = tensor.empty() : !b
  %b = linalg.generic {indexing_maps = [affine_map<(k, n) -> (n, k)>, affine_map<(k, n) -> (n)>, affine_map<(k, n) -> (k, n)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%w, %scales : tensor<24x48xi8>, tensor<24xbf16>) outs(%empty : !b) {
  ^bb0(%quantized: i8, %scale: bf16, %old: bf16):
    %0 = arith.sitofp %quantized : i8 to bf16
    %1 = arith.mulf %0, %scale : bf16
    linalg.yield %1 : bf16
  } -> !b
  %d = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c) -> !c
  return %d : !c
}

// Several tiles read each element of A, so its costly producer is materialized. The cast is not.
func.func @costly(%x: tensor<8x48xbf16>, %y: tensor<48x264xf32>, %c: tensor<8x264xf32>) -> tensor<8x264xf32> attributes {launches = 2} {
  %a = math.exp %x : tensor<8x48xbf16>
  %b = arith.truncf %y : tensor<48x264xf32> to tensor<48x264xbf16>
  %d = linalg.matmul ins(%a, %b : tensor<8x48xbf16>, tensor<48x264xbf16>) outs(%c : tensor<8x264xf32>) -> tensor<8x264xf32>
  return %d : tensor<8x264xf32>
}
