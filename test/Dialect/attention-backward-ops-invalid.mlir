// RUN: kernel-opt %s --split-input-file --verify-diagnostics

!heads = tensor<?x?x?x64xf16>
!rows = tensor<?x?x?xf32>
func.func @f(%x: !heads, %lse: !rows) {
  // expected-error @below {{only yields the result of one 'tile.attention'}}
  %0:3 = tile.attention_backward %x, %lse, %x
      : (!heads, !rows, !heads) -> (!heads, !heads, !heads) {
    tile.yield %x : !heads
  }
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
!rows = tensor<?x?x?xf32>
func.func @f(%x: !heads, %lse: !rows, %gradient: tensor<?x?x?x64xbf16>) {
  // expected-error @below {{'out_gradient' must have the type 'tensor<?x?x?x64xf16>', but has 'tensor<?x?x?x64xbf16>'}}
  %0:3 = tile.attention_backward %x, %lse, %gradient
      : (!heads, !rows, tensor<?x?x?x64xbf16>) -> (!heads, !heads, !heads) {
    %out = tile.attention %x, %x, %x : (!heads, !heads, !heads) -> !heads
    tile.yield %out : !heads
  }
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
!rows = tensor<?x?x?xf32>
func.func @f(%x: !heads, %lse: !rows, %sinks: tensor<?xf32>) {
  // expected-error @below {{must have 4 results, for q, k, v, any sinks and each captured tensor, but has 3}}
  %0:3 = tile.attention_backward %x, %lse, %x
      : (!heads, !rows, !heads) -> (!heads, !heads, !heads) {
    %out = tile.attention %x, %x, %x sinks %sinks
        : (!heads, !heads, !heads, tensor<?xf32>) -> !heads
    tile.yield %out : !heads
  }
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
!rows = tensor<?x?x?xf32>
func.func @f(%x: !heads, %lse: !rows) {
  // expected-error @below {{result #1 must have the type 'tensor<?x?x?x64xf16>', but has 'tensor<?x?x?x32xf16>'}}
  %0:3 = tile.attention_backward %x, %lse, %x
      : (!heads, !rows, !heads) -> (!heads, tensor<?x?x?x32xf16>, !heads) {
    %out = tile.attention %x, %x, %x : (!heads, !heads, !heads) -> !heads
    tile.yield %out : !heads
  }
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
!rows = tensor<?x?x?xf32>
func.func @f(%x: !heads, %lse: !rows) {
  // expected-error @below {{has 'captured' tensors, which require a 'score_mod'}}
  %0:4 = tile.attention_backward %x, %lse, %x captured %lse
      : (!heads, !rows, !heads, !rows) -> (!heads, !heads, !heads, !rows) {
    %out = tile.attention %x, %x, %x : (!heads, !heads, !heads) -> !heads
    tile.yield %out : !heads
  }
  return
}

// -----

!heads = tensor<?x?x?x64xf16>
!cache = tensor<?x?x?x64xf8E4M3FN>
!rows = tensor<?x?x?xf32>
func.func @f(%x: !heads, %cache: !cache, %lse: !rows) {
  // expected-error @below {{cannot differentiate attention with fp8 operands}}
  %0:3 = tile.attention_backward %x, %lse, %x
      : (!heads, !rows, !heads) -> (!heads, !heads, !heads) {
    %out = tile.attention %x, %cache, %cache : (!heads, !cache, !cache) -> !heads
    tile.yield %out : !heads
  }
  return
}
