// RUN: kernel-opt %s --split-input-file --verify-diagnostics

func.func @types(%a: tensor<?x?xf16>, %b: tensor<?x?x?xbf16>, %offsets: tensor<?xi32>) {
  // expected-error @+2 {{cannot multiply 'f16' by 'bf16'}}
  // expected-error @+1 {{requires operands that a batched matmul accepts}}
  %c = tile.grouped_matmul %a, %b, %offsets
      : tensor<?x?xf16>, tensor<?x?x?xbf16>, tensor<?xi32> -> tensor<?x?xf32>
  return
}

// -----

func.func @encoding(%a: tensor<?x?xf16>, %b: tensor<?x?x?xi8>, %offsets: tensor<?xi32>) {
  // expected-error @+1 {{has 'encoding', which requires 'b_scale'}}
  %c = tile.grouped_matmul %a, %b, %offsets encoding "int4"
      : tensor<?x?xf16>, tensor<?x?x?xi8>, tensor<?xi32> -> tensor<?x?xf32>
  return
}

// -----

func.func @packing(%a: tensor<?x?xf16>, %b: tensor<?x?x?xf16>, %offsets: tensor<?xi32>) {
  // expected-error @+1 {{has 'b_zero_point' or 'packing', which require 'encoding'}}
  %c = tile.grouped_matmul %a, %b, %offsets packing 1
      : tensor<?x?xf16>, tensor<?x?x?xf16>, tensor<?xi32> -> tensor<?x?xf32>
  return
}
