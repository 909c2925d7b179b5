// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @encoding(%codes: tensor<16x16xi32>) {
  // expected-error @below {{supports the encodings int4 and uint4 with packing 0 or 1, int8 and uint8 with packing 0, and e2m1 with packing 1, but has "int4" with packing 2}}
  %w = tile.dequantize_groups %codes encoding "int4" packing 2 : tensor<16x16xi32> -> tensor<16x128xf16>
  return
}

// -----

func.func @code_type(%codes: tensor<16x16xi8>) {
  // expected-error @below {{codes with packing 1 must be i32, but are 'i8'}}
  %w = tile.dequantize_groups %codes encoding "int4" packing 1 : tensor<16x16xi8> -> tensor<16x32xf16>
  return
}

// -----

func.func @scale_type(%codes: tensor<16x16xi8>, %s: tensor<16x1xf8E8M0FNU>) {
  // expected-error @below {{scales of uint4 must be f16, bf16 or f32, but are 'f8E8M0FNU'}}
  %w = tile.dequantize_groups %codes encoding "uint4" scales(%s : tensor<16x1xf8E8M0FNU>) : tensor<16x16xi8> -> tensor<16x32xbf16>
  return
}

// -----

func.func @zero_points_of_floats(%codes: tensor<16x4xi32>, %z: tensor<16x1xi8>) {
  // expected-error @below {{zero points must be i8 and require an integer encoding, but are 'i8' for e2m1}}
  %w = tile.dequantize_groups %codes encoding "e2m1" packing 1 zero_points(%z : tensor<16x1xi8>) : tensor<16x4xi32> -> tensor<16x32xbf16>
  return
}

// -----

func.func @zero_point_shape(%codes: tensor<16x16xi8>, %s: tensor<16x1xf16>, %z: tensor<16x2xi8>) {
  // expected-error @below {{zero points must have the shape of the scales, 'tensor<16x1xf16>', but are 'tensor<16x2xi8>'}}
  %w = tile.dequantize_groups %codes encoding "uint4" scales(%s : tensor<16x1xf16>) zero_points(%z : tensor<16x2xi8>) : tensor<16x16xi8> -> tensor<16x32xf16>
  return
}

// -----

func.func @result_type(%codes: tensor<16x4xi32>, %s: tensor<16x1xf8E8M0FNU>) {
  // expected-error @below {{result must be bf16, or f16 unless the scales are f8E8M0FNU, but is 'f16'}}
  %w = tile.dequantize_groups %codes encoding "e2m1" packing 1 scales(%s : tensor<16x1xf8E8M0FNU>) : tensor<16x4xi32> -> tensor<16x32xf16>
  return
}

// -----

func.func @partial_block(%codes: tensor<16x2xi32>) {
  // expected-error @below {{result must have shape 16x16 and a multiple of 32 columns, but is 'tensor<16x16xf16>'}}
  %w = tile.dequantize_groups %codes encoding "int4" packing 1 : tensor<16x2xi32> -> tensor<16x16xf16>
  return
}

// -----

func.func @group_size(%codes: tensor<16x16xi8>, %s: tensor<16x2xf16>) {
  // expected-error @below {{each scale must cover whole rows and a multiple of 16 values along K, but there are 16x2 scales for 16x16 values}}
  %w = tile.dequantize_groups %codes encoding "int8" scales(%s : tensor<16x2xf16>) : tensor<16x16xi8> -> tensor<16x16xf16>
  return
}

// -----

func.func @fp4_activations(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %s: tensor<?x?xf16>) {
  // expected-error @below {{'a' must be f16, bf16 or fp8, but is 'i8'}}
  %c = tile.quantized_matmul %a, %b encoding "int4" b_scale(%s : tensor<?x?xf16>) block [1, 32] : tensor<?x?xi8>, tensor<?x?xi8> -> tensor<?x?xf32>
  return
}

// -----

func.func @scale_rank(%a: tensor<?x?xf16>, %b: tensor<?x?x?xi8>, %s: tensor<?x?xf16>) {
  // expected-error @below {{'b_scale' must have the rank of 'b', 3, but is 'tensor<?x?xf16>'}}
  %c = tile.quantized_matmul %a, %b encoding "int4" b_scale(%s : tensor<?x?xf16>) block [1, 32] : tensor<?x?xf16>, tensor<?x?x?xi8> -> tensor<?x?x?xf32>
  return
}

// -----

func.func @mxfp8_beside_packed_fp4(%a: tensor<?x?xf8E4M3FN>, %b: tensor<?x?xi32>, %s: tensor<?x?xf8E8M0FNU>) {
  // expected-error @below {{'a_scale' cannot be f8E8M0FNU if 'b' is packed e2m1}}
  %c = tile.quantized_matmul %a, %b encoding "e2m1" packing 1 a_scale(%s : tensor<?x?xf8E8M0FNU>) block [1, 32] b_scale(%s : tensor<?x?xf8E8M0FNU>) block [1, 32] : tensor<?x?xf8E4M3FN>, tensor<?x?xi32> -> tensor<?x?xf32>
  return
}

// -----

func.func @result_rank(%a: tensor<?x?x?xf16>, %b: tensor<?x?xf16>) {
  // expected-error @below {{result must have the higher rank of 'a' and 'b', 3, but is 'tensor<?x?xf32>'}}
  %c = tile.scaled_matmul %a, %b : tensor<?x?x?xf16>, tensor<?x?xf16> -> tensor<?x?xf32>
  return
}

// -----

func.func @batch_size(%a: tensor<2x?x?xf16>, %b: tensor<3x?x?xf16>) {
  // expected-error @below {{result dimension 0 must equal dimension 0 of 'b', 'tensor<3x?x?xf16>'}}
  %c = tile.scaled_matmul %a, %b : tensor<2x?x?xf16>, tensor<3x?x?xf16> -> tensor<2x?x?xf32>
  return
}

// -----

func.func @scales_without_batch(%a: tensor<?x?xf16>, %b: tensor<?x?x?xi8>, %s: tensor<?x?xf8E8M0FNU>) {
  // expected-error @below {{'b_scale' must be a batch of matrices, or ?x?x?x512 atoms}}
  %c = tile.scaled_matmul %a, %b b_scale(%s : tensor<?x?xf8E8M0FNU>) block [1, 32] : tensor<?x?xf16>, tensor<?x?x?xi8> -> tensor<?x?x?xf32>
  return
}
