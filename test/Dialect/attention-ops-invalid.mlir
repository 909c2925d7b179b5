// RUN: kernel-opt %s --split-input-file --verify-diagnostics

!heads = tensor<?x?x?x?xf16>
func.func @f(%x: !heads) {
  // expected-error @below {{head dimension (dimension 3 of 'q') must be static and in [1, 576], but is dynamic}}
  %0 = tile.attention %x, %x, %x
      : (!heads, !heads, !heads) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %v: tensor<?x?x?x64xbf16>) {
  // expected-error @below {{'v' must be fp8 or have the element type of 'out', 'f16', but has 'bf16'}}
  %0 = tile.attention %x, %x, %v
      : (!heads, !heads, tensor<?x?x?x64xbf16>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads) {
  // expected-error @below {{result 'out' must have the first three sizes of 'q'}}
  %0 = tile.attention %x, %x, %x
      : (!heads, !heads, !heads) -> tensor<1x?x?x64xf16>
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads) {
  // expected-error @below {{'window' requires 'causal'}}
  %0 = tile.attention %x, %x, %x {window = 8}
      : (!heads, !heads, !heads) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads) {
  // expected-error @below {{'softcap' must be positive and finite, but is 0.0}}
  %0 = tile.attention %x, %x, %x {softcap = 0.0 : f32}
      : (!heads, !heads, !heads) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads) {
  // expected-error @below {{'scale' must be finite, but is}}
  %0 = tile.attention %x, %x, %x {scale = 0x7F800000 : f32}
      : (!heads, !heads, !heads) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %table: tensor<?x?xi32>) {
  // expected-error @below {{'page_table' requires 'kv_lengths'}}
  %0 = tile.attention %x, %x, %x page_table %table
      : (!heads, !heads, !heads, tensor<?x?xi32>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %list: tensor<?xi32>, %table: tensor<?x?xi32>) {
  // expected-error @below {{page size (dimension 2 of 'k') must be static and positive, but is dynamic}}
  %0 = tile.attention %x, %x, %x kv_lengths %list page_table %table
      : (!heads, !heads, !heads, tensor<?xi32>, tensor<?x?xi32>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %list: tensor<?xi32>) {
  // expected-error @below {{'q_offsets' requires 'kv_offsets' or 'kv_lengths'}}
  %0 = tile.attention %x, %x, %x q_offsets %list
      : (!heads, !heads, !heads, tensor<?xi32>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %list: tensor<?xi32>) {
  // expected-error @below {{'kv_lengths' must be absent}}
  %0 = tile.attention %x, %x, %x kv_lengths %list q_offsets %list kv_offsets %list
      : (!heads, !heads, !heads, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads) {
  // expected-error @below {{'block_counts', 'block_indices' and 'block_size' must all be present}}
  %0 = tile.attention %x, %x, %x {block_size = array<i64: 64, 16>}
      : (!heads, !heads, !heads) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %counts: tensor<?x?x?xi32>, %indices: tensor<?x?x?x?xi32>) {
  // expected-error @below {{multiple of 64 queries and of 16 keys, up to 65536, but is [32, 16]}}
  %0 = tile.attention %x, %x, %x block_counts %counts block_indices %indices {block_size = array<i64: 32, 16>}
      : (!heads, !heads, !heads, tensor<?x?x?xi32>, tensor<?x?x?x?xi32>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads) {
  // expected-error @below {{'mask_mod' must take four i32 arguments and yield i1}}
  %0 = tile.attention %x, %x, %x
      : (!heads, !heads, !heads) -> !heads mask_mod {
  ^bb0(%flag: i1):
    tile.yield %flag : i1
  }
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads) {
  // expected-error @below {{'score_mod' must take an f32 and four i32 arguments}}
  %0 = tile.attention %x, %x, %x
      : (!heads, !heads, !heads) -> !heads score_mod {
  ^bb0(%score: f32):
    tile.yield %score : f32
  }
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %list: tensor<?xi32>) {
  // expected-error @below {{'kv_offsets' requires 'q_offsets'}}
  %0 = tile.attention %x, %x, %x kv_offsets %list
      : (!heads, !heads, !heads, tensor<?xi32>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %k: tensor<?x?x?x32xf16>) {
  // expected-error @below {{'k' must have the head dimension of 'q'}}
  %0 = tile.attention %x, %k, %x
      : (!heads, tensor<?x?x?x32xf16>, !heads) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %v: tensor<?x?x?x576xf16>) {
  // expected-error @below {{head dimension (dimension 3 of 'out') must be static and in [1, 512], but is 576}}
  %0 = tile.attention %x, %x, %v
      : (!heads, !heads, tensor<?x?x?x576xf16>) -> tensor<?x?x?x576xf16>
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %v: tensor<?x?x?x512xf16>, %counts: tensor<?x?x?xi32>, %indices: tensor<?x?x?x?xi32>) {
  // expected-error @below {{'block_size' requires head dimensions of at most 256, but one is 512}}
  %0 = tile.attention %x, %x, %v block_counts %counts block_indices %indices {block_size = array<i64: 64, 16>}
      : (!heads, !heads, tensor<?x?x?x512xf16>, tensor<?x?x?xi32>, tensor<?x?x?x?xi32>) -> tensor<?x?x?x512xf16>
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %seed: tensor<1xi64>) {
  // expected-error @below {{'dropout' and 'dropout_seed' must both be present}}
  %0 = tile.attention %x, %x, %x dropout_seed %seed
      : (!heads, !heads, !heads, tensor<1xi64>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %seed: tensor<1xi64>) {
  // expected-error @below {{'dropout' must be in [0, 1], but is 1.5}}
  %0 = tile.attention %x, %x, %x dropout_seed %seed {dropout = 1.5 : f32}
      : (!heads, !heads, !heads, tensor<1xi64>) -> !heads
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
func.func @f(%x: !heads, %v: tensor<?x?x?x32xf16>) {
  // expected-error @below {{head dimension of 'v' must be static and at least that of 'out', 64, but is 32}}
  %0 = tile.attention %x, %x, %v
      : (!heads, !heads, tensor<?x?x?x32xf16>) -> !heads
  return
}
